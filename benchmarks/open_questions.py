"""What it costs to answer approvals one by one where each resume has work for all of them.

python -m benchmarks.open_questions
"""

import asyncio
import tempfile
import time
from functools import partial
from pathlib import Path

from planrail import Agent, Run, tool
from planrail.testing import ScriptedModel, call

SIZES = (10, 100)


@tool(effect="write")
async def pay(order: str) -> str:
    """Pay an order."""
    return "ok"


async def in_a_loop(run: Run, task: str) -> str:
    for order in task.split():
        await run.tool("pay", {"order": order})
    return "Done."


async def in_branches(run: Run, task: str) -> str:
    async def pay_for(order: str, branch: Run) -> None:
        await branch.tool("pay", {"order": order})

    await run.parallel({order: partial(pay_for, order) for order in task.split()})
    return "Done."


async def cpu_seconds(shape: str, size: int, way: str) -> float:
    orders = [f"A-{1000 + number}" for number in range(size)]
    model = ScriptedModel([call("pay", order=order) for order in orders], "Done.")
    strategy = {"one reply": None, "workflow": in_a_loop, "branches": in_branches}[shape]
    with tempfile.TemporaryDirectory() as folder:
        agent = Agent(model, tools=[pay], strategy=strategy or "auto", journal=Path(folder) / "journal.db")
        began = time.process_time()
        result = await agent.run(" ".join(orders), ask=(lambda question: True) if way == "ask" else None)
        while result.questions:
            result = await agent.resume(result.id, answers={result.questions[0].id: True})
        seconds = time.process_time() - began
        agent.journal.close()
    assert len(result.changes) == size
    return seconds


async def main() -> None:
    await cpu_seconds("one reply", 2, "resume")  # Imports and caches are no part of the figures.
    for shape in ("one reply", "workflow", "branches"):
        for way in ("ask", "resume"):
            few, many = [await cpu_seconds(shape, size, way) for size in SIZES]
            print(f"{shape}, {way}: {few:.2f}, {many:.2f} ({many / few:.0f}×)")


if __name__ == "__main__":
    asyncio.run(main())
