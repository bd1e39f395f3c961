"""Chooses the routine for a request."""
