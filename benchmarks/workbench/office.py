"""The benchmark's office and its tasks, which are kept in the folder `shared` beside the checkout."""

import importlib
import sys

from benchmarks.environments import CACHE, SHARED
from planrail import Question

sys.path.append(str(SHARED / "bench"))
bench = importlib.import_module("workbench")

FOLDER = CACHE / "workbench"
"""Routines and rewordings quote the public requests, so they are kept outside the checkout."""

TOOLS = bench.Office().tools()
"""For `planrail learn --tools`, which reads their signatures and calls none."""


def approve_writes(question: Question) -> bool | None:
    """The benchmark's user approves every write, and answers nothing else."""
    return True if question.kind in ("plan", "approve") else None
