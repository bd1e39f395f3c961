"""Runs the Python that a model writes, with no files, network or environment. It knows nothing of runs or guards."""
