"""Plan-and-Solve: the model lays out the arithmetic, and the runtime does it."""

from typing import Any

from planrail.runtime.run import Run
from planrail.strategies.plan import plan_and_follow

SOLVE = """\
Solve the problem with a plan that a calculator will run. First list each quantity and what it is a part of, then give \
one JSON object:
{"goal": "...", "steps": [{"id": "a", "description": "what this is", "expr": "12 * 3"}, \
{"id": "b", "description": "...", "expr": "{{a}} - 4"}], "output": "The answer, with {{b}} in it"}
Each step is one small calculation. Do none yourself, and refer to earlier results as {{id}}."""


async def solve(run: Run, task: str) -> Any:
    """For reasoning with no outside facts, such as a word problem. The planner is shown no tools."""
    run = run.child("solve")
    return await plan_and_follow(run, task, run.executor(task, common_knowledge=True), SOLVE)
