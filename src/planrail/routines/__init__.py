"""Routines: reviewed Python functions over an agent's tools. Their files are parsed, and never imported."""
