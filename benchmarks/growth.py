"""What large results cost: a long session's memory, and how long one result holds up other runs.

python -m benchmarks.growth session     # 20 turns with 1 MB each
python -m benchmarks.growth rows        # one result of 50 MB; or: text
"""

import argparse
import asyncio
import json
import resource
import tempfile
import time
from pathlib import Path
from typing import Any

from planrail import Agent, tool
from planrail.testing import ScriptedModel, call

_BYTES_PER_ROW = 88


def rows(megabytes: float) -> list[dict[str, Any]]:
    count = int(megabytes * 1e6 / _BYTES_PER_ROW)
    return [{"id": f"ord_{n}", "amount": n * 3.17, "date": "2030-01-05", "name": f"Customer {n}"} for n in range(count)]


def agent_for(value: Any, journal: Path) -> Agent:
    """It reads the value, passes an id from it to another tool, and states a figure: each guard reads the result."""

    async def get_order(order_id: str) -> float:
        return 9.51

    replies = [call("get_orders"), call("get_order", order_id="ord_3"), "Order ord_3 is for 9.51."]
    tools = [tool(lambda: value, name="get_orders", effect="read"), tool(get_order, effect="read")]
    return Agent(ScriptedModel(*replies), tools=tools, journal=journal, strategy="react")


async def session(journal: Path) -> dict[str, Any]:
    value, seconds = rows(1), []
    for _ in range(20):
        began = time.process_time()
        result = await agent_for(value, journal).run("Show my orders", session="s")
        assert result.status == "completed", result
        seconds.append(round(time.process_time() - began, 2))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return {"CPU s, turn 2": seconds[1], "CPU s, turn 20": seconds[-1], "peak MB": peak}


async def stall(value: Any, journal: Path) -> dict[str, Any]:
    await agent_for(rows(0.01), journal).run("Warm up")
    large = asyncio.ensure_future(agent_for(value, journal).run("Show my orders"))
    pauses, busy, others = [], [], []

    async def tick() -> None:
        while not large.done():
            began, cpu = time.perf_counter(), time.thread_time()
            await asyncio.sleep(0.002)
            pauses.append(time.perf_counter() - began)
            busy.append(time.thread_time() - cpu)

    async def other_runs() -> None:
        while not large.done():
            began = time.perf_counter()
            await Agent(ScriptedModel("Hello."), journal=journal).run("Hello")
            others.append(time.perf_counter() - began)
            await asyncio.sleep(0.02)

    await asyncio.gather(tick(), other_runs())
    assert large.result().status == "completed", large.result()
    figures = {"longest pause of the loop, s": pauses, "of which its own CPU, s": busy, "slowest other run, s": others}
    return {name: round(max(each), 2) for name, each in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["session", "rows", "text"])
    what = parser.parse_args().what
    with tempfile.TemporaryDirectory() as folder:
        journal = Path(folder) / "journal.db"
        if what == "session":
            work = session(journal)
        else:
            work = stall(rows(50) if what == "rows" else "Order ord_3 is on its way. " * 1_850_000, journal)
        print(json.dumps(asyncio.run(work)))


if __name__ == "__main__":
    main()
