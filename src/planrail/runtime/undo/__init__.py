"""Reversing the writes of a run."""
