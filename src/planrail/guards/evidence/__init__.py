"""What a run has been told, indexed for the checks."""
