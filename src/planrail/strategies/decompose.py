"""Decomposition: split the task first, then try each part whole, as `auto` would."""

from typing import Any

from planrail.runtime.run import Run
from planrail.strategies.auto import attempt
from planrail.strategies.planning import Split
from planrail.strategies.subtasks import Node


async def decompose(run: Run, task: str) -> Any:
    """Split a task into subtasks, run independent ones at once, and roll their results up."""
    return await Node(run.child("decompose"), task, attempt).solve(Split())
