"""Turns a finished run into a routine: a model writes it, and the runtime checks it against what the run did."""
