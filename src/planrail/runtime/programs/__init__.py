"""Runs a model's programs as effects of a run: `execution` their calls, `rehearsal` their one approval."""
