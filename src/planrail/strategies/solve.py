"""Plan-and-Solve: the model lays out the arithmetic, and the runtime does it."""

from typing import Any

from planrail.runtime.run import Run
from planrail.strategies.examples import sum_examples
from planrail.strategies.plan import Briefing, plan_and_follow
from planrail.strategies.plan_grammar import sums_grammar

SOLVE = """\
Solve the problem with a plan that a calculator will run. First list each quantity and what it is a part of, then give \
one JSON object:
{"goal": "...", "steps": [{"id": "a", "description": "eggs in 3 boxes", "expr": "12 * 3"}, \
{"id": "b", "description": "eggs left", "expr": "{{a}} - 4"}], "output": "{{b}} eggs are left."}
Each step is one small calculation. Do none yourself, and refer to earlier results as {{id}}."""
SMALL_SOLVE = (
    "Solve the problem with a JSON plan that a calculator will run. Each step is one small calculation. "
    "Ask for a quantity that is not given."
)


async def solve(run: Run, task: str) -> Any:
    """For reasoning with no outside facts, such as a word problem. The planner is shown no tools."""
    run = run.child("solve")
    briefing = Briefing(SOLVE)
    if run.takes_grammar:
        briefing = Briefing(SMALL_SOLVE, sum_examples(), lambda _: sums_grammar())
    return await plan_and_follow(run, task, run.executor(task, common_knowledge=True), briefing)
