"""The benchmark's office and its tasks, which are kept in the folder `shared` beside the checkout."""

import importlib
import sys
from pathlib import Path

from planrail import Question

sys.path.append(str(Path(__file__).resolve().parents[3] / "shared" / "bench"))
bench = importlib.import_module("workbench")

TOOLS = bench.Office().tools()
"""For `planrail learn --tools`, which reads their signatures and calls none."""


def approve_writes(question: Question) -> bool | None:
    """The benchmark's user approves every write, and answers nothing else."""
    return True if question.kind in ("plan", "approve") else None
