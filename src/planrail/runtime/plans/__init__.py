"""The runtime's enforcement of a plan: checks, approval, scheduling and steps. `executor.py` is the way in."""
