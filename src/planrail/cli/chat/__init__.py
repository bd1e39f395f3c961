"""The conversation behind `planrail chat`."""
