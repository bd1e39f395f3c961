"""Runs a model's programs as effects of a run.

`execution` has the sandbox that they share, and `program` serves one program's calls. At its first write, `batch` has
`rehearsal` collect the writes to come, and puts them to the user at once.
"""
