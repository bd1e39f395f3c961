"""What large results cost: a long session's memory, and how long one result holds up other runs.

python -m benchmarks.growth session     # 20 turns with 1 MB each
python -m benchmarks.growth rows        # one result of 50 MB; or: text. --strategy plan or program
python -m benchmarks.growth limit       # results past the limit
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


def agent_for(value: Any, journal: Path, strategy: str = "react") -> Agent:
    """It reads the value, passes an id from it to another tool, and states a figure: each guard reads the result."""

    async def get_order(order_id: str) -> float:
        return 9.51

    steps = [{"id": "a", "tool": "get_orders", "args": {}}]
    steps += [{"id": "b", "tool": "get_order", "args": {"order_id": "ord_3"}, "after": ["a"]}]
    replies = {
        "react": [call("get_orders"), call("get_order", order_id="ord_3")],
        "plan": [{"steps": steps}],
        "program": ["```python\nprint(len(get_orders()), get_order('ord_3'))\n```"],
    }[strategy]
    tools = [tool(lambda: value, name="get_orders", effect="read"), tool(get_order, effect="read")]
    return Agent(ScriptedModel(*replies, "Order ord_3 is for 9.51."), tools=tools, journal=journal, strategy=strategy)


async def session(journal: Path) -> dict[str, Any]:
    value, seconds = rows(1), []
    for _ in range(20):
        began = time.process_time()
        result = await agent_for(value, journal).run("Show my orders", session="s")
        assert result.status == "completed", result
        seconds.append(round(time.process_time() - began, 2))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return {"CPU s, turn 2": seconds[1], "CPU s, turn 20": seconds[-1], "peak MB": peak}


async def limit(journal: Path) -> dict[str, Any]:
    figures = {}
    for name, value in {"rows": rows(0.01) * 25_000, "text": "x" * 250_000_000}.items():
        agent = agent_for(value, journal)
        finished = (await agent.run("Show order ord_3")).calls[0]
        assert finished.error == "too_large", finished
        figures[f"s to refuse 250 MB of {name}"] = finished.seconds
    return figures


async def stall(value: Any, journal: Path, strategy: str) -> dict[str, Any]:
    task = "Show my orders, and ord_3" if strategy == "plan" else "Show my orders"  # A plan may not guess the id.
    await agent_for(rows(0.01), journal, strategy).run(task)
    large = asyncio.ensure_future(agent_for(value, journal, strategy).run(task))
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
    parser.add_argument("what", choices=["session", "rows", "text", "limit"])
    parser.add_argument("--strategy", choices=["react", "plan", "program"], default="react")
    what, strategy = vars(parser.parse_args()).values()
    with tempfile.TemporaryDirectory() as folder:
        journal = Path(folder) / "journal.db"
        if what == "session":
            work = session(journal)
        elif what == "limit":
            work = limit(journal)
        else:
            work = stall(rows(50) if what == "rows" else "Order ord_3 is on its way. " * 1_850_000, journal, strategy)
        print(json.dumps(asyncio.run(work)))


if __name__ == "__main__":
    main()
