"""Whole tasks on a real small model: Planrail on its defaults, and pydantic-ai beside it."""
