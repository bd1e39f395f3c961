"""Many runs with programs at once, under the usual limit on open files: `python -m benchmarks.concurrent_programs`.

Memory is the peak of the resident sizes of this process and its workers, added up. It needs Linux.
With `--waits`, each run waits twice and is resumed with the answer, so the process keeps some of them paused.
"""

import asyncio
import json
import resource
import sys
import time
from contextlib import suppress
from pathlib import Path

from planrail import Agent, Result, tool
from planrail.testing import ScriptedModel

RUNS = 500
OPEN_FILES = 1024
PROGRAM = "```python\nfor each in list_invoices():\n    archive(each)\nanswer('Done.')\n```"
CHAINED_PROGRAM = (
    "```python\nfirst, second = list_invoices()\nif archive(first):\n    archive(second)\nanswer('Done.')\n```"
)


@tool(effect="read")
async def list_invoices() -> list[str]:
    """List the invoices."""
    await asyncio.sleep(0.2)
    return ["INV-1", "INV-2"]


@tool(effect="write")
async def archive(invoice_id: str) -> str:
    """Archive an invoice."""
    return "archived"


def resident_bytes() -> int:
    processes = ["self"]
    for children in Path("/proc/self/task").glob("*/children"):
        with suppress(OSError):  # The thread has ended.
            processes += children.read_text().split()
    pages = 0
    for process in set(processes):
        with suppress(OSError):
            pages += int(Path(f"/proc/{process}/statm").read_text().split()[1])
    return pages * resource.getpagesize()


async def finish(agent: Agent, *, waits: bool) -> Result:
    result = await agent.run("Archive the invoices", ask=None if waits else lambda question: True)
    while result.questions:
        result = await agent.resume(result.id, answers={question.id: True for question in result.questions})
    return result


async def measure(*, waits: bool) -> dict[str, float]:
    model = ScriptedModel(lambda request: CHAINED_PROGRAM if waits else PROGRAM)
    agent = Agent(model, tools=[list_invoices, archive], strategy="program", journal=":memory:")
    started = time.monotonic()
    runs = asyncio.gather(*(finish(agent, waits=waits) for _ in range(RUNS)))
    peak = 0
    while not runs.done():
        peak = max(peak, resident_bytes())
        await asyncio.wait([runs], timeout=0.5)
    completed = sum(result.output == "Done." for result in runs.result())
    return {
        "runs": RUNS,
        "completed": completed,
        "peak_mb": peak // 10**6,
        "seconds": round(time.monotonic() - started),
    }


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
    print(json.dumps(asyncio.run(measure(waits="--waits" in sys.argv))))
