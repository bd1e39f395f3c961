"""What ten times the work costs, through the library (with `ask=` or with `resume`), the command and HTTP.

    python -m benchmarks.scaling                       # every job by every way in
    python -m benchmarks.scaling writes --ways library # 500 and 5,000 approved writes

The figures are CPU seconds, with those of the sandbox's workers, on SQLite and with a scripted model. Those of the
command include its start. It exits with 1 if any job's cost grew more than twelvefold.
"""

import argparse
import asyncio
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import httpx2

from planrail import Agent, Image, Limits, tool
from planrail.testing import ScriptedModel, call

MAX_GROWTH = 12

_PICTURE_BYTES = 100_000
_JOB = "SCALING_JOB"
_SIZE = "SCALING_SIZE"


_CHAIN = "last = 'INV-0'\nfor r in list_rows():\n    last = pay(last, r['price'])"
"""Each write needs the result of the one before, so each has an approval of its own."""


@dataclass(frozen=True)
class Job:
    size: int
    """The smaller of its two sizes."""
    source: str = ""
    """The program of its run, if it has one."""
    is_session: bool = False
    """Whether the size is a number of turns, each of which is a run."""


JOBS = {
    "rows": Job(400, "bill([{'id': r['id'], 'amount': r['qty'] * r['price']} for r in list_rows()])"),
    "reads": Job(200, "prices = [get_price(r['id']) for r in list_rows()]"),
    "writes": Job(500, "for r in list_rows():\n    pay(r['id'], r['price'])"),
    "approvals": Job(20, _CHAIN),
    "data_approvals": Job(
        20, f"data = [{{'n': n, 'text': f'row {{n}}'}} for n in range(500 * len(list_rows()))]\n{_CHAIN}"
    ),
    "loop_approvals": Job(20),
    "plan_approvals": Job(20),
    "turns": Job(20, is_session=True),
    "lookups": Job(20, is_session=True),
    "pictures": Job(20, is_session=True),
}


@tool(effect="read")
def list_rows() -> list[dict[str, Any]]:
    """List the rows."""
    count = int(os.environ[_SIZE])
    return [{"id": f"INV-{n}", "qty": n % 7 + 1, "price": round(1.05 + n % 997 * 0.37, 2)} for n in range(count)]


@tool(effect="read")
async def get_price(row_id: str) -> float:
    """Get a row's price."""
    return 1.5


@tool(effect="read")
async def get_order(row_id: str) -> dict[str, Any]:
    """Get the order of a row, with the row to pay for it."""
    number = int(row_id.removeprefix("INV-"))
    return {
        "pay_row": f"INV-{number + 50_000}",
        "amount": number + 100.5,
        "note": f"{number + 3} boxes by 2027-03-01",
    }


@tool(effect="write")
async def bill(lines: list[dict[str, Any]]) -> str:
    """Bill these lines."""
    return "billed"


@tool(effect="write")
async def pay(row_id: str, amount: float) -> str:
    """Pay a row, and give the id of the next."""
    return f"INV-{int(row_id.removeprefix('INV-')) + 1}"


def _reply(request: Any) -> Any:
    size = int(os.environ[_SIZE])
    last = request.messages[-1]
    name, _, number = last.content.split("\n")[0].partition(" INV-")
    if last.role == "tool" and os.environ[_JOB] == "loop_approvals" and last.content != f"INV-{size}":
        return call("pay", row_id=last.content, amount=12)
    if last.role == "tool" and last.content.startswith('{"pay_row"'):
        order = json.loads(last.content)
        return call("pay", row_id=order["pay_row"], amount=order["amount"])
    if name == "lookups":
        return call("get_order", row_id=f"INV-{number.split()[0]}")
    if last.role != "user" or name == "pictures":
        return "Done."
    if name in ("turns", "loop_approvals"):
        return call("pay", row_id=f"INV-{number.split()[0]}", amount=12)
    if name == "plan_approvals":
        rows = ["INV-0", *(f"{{{{s{n}}}}}" for n in range(size - 1))]
        steps = [{"id": f"s{n}", "tool": "pay", "args": {"row_id": row, "amount": 12}} for n, row in enumerate(rows)]
        return json.dumps({"steps": steps, "output": "Done."})
    return f"```python run\n{JOBS[name].source}\nanswer('Done.')\n```"


class _Model(ScriptedModel):
    async def complete(self, request: Any, on_delta: Any = None) -> Any:
        self.requests.clear()
        return await super().complete(request, on_delta)


agent = Agent(
    _Model(_reply), tools=[list_rows, get_price, get_order, bill, pay], limits=Limits(model_calls=None, tool_calls=None)
)


def _requests(name: str, size: int) -> list[tuple[str, bytes | None]]:
    """The task of each run, and its picture."""
    runs = range(size if JOBS[name].is_session else 1)
    pictures = [b"\x89PNG\r\n\x1a\n" + random.randbytes(_PICTURE_BYTES) if name == "pictures" else None for _ in runs]
    return [(f"{name} INV-{n} for 12", picture) for n, picture in zip(runs, pictures, strict=True)]


async def by_library(name: str, size: int, folder: Path, ask: Callable[[Any], bool] | None = None) -> None:
    """Without `ask`, the run waits at each question and is resumed with the answer."""
    own = agent.replace(journal=folder / "runs.db")
    for task, picture in _requests(name, size):
        images = [Image.from_bytes(picture)] if picture else []
        result = await own.run(task, session="s", images=images, ask=ask)
        while result.questions:
            result = await own.resume(result.id, answers={question.id: True for question in result.questions})
        assert (result.output, result.findings) == ("Done.", []), result


async def by_command(name: str, size: int, folder: Path) -> None:
    """Each run is a process of its own."""
    for task, picture in _requests(name, size):
        flags = ["--agent", f"{__file__}:agent", "--journal", str(folder / "runs.db"), "--session", "s", "--yes"]
        if picture:
            (folder / "a.png").write_bytes(picture)
            flags += ["--image", str(folder / "a.png")]
        command = [sys.executable, "-m", "planrail", "run", task, *flags]
        done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True, cwd=folder)
        assert done.stdout == "Done.\n", done.stderr[-2000:]


async def by_http(name: str, size: int, folder: Path) -> None:
    """The server's app is called with no socket between. Each answer is a request, and resumes the run."""
    from planrail.web import create_app

    own = agent.replace(journal=folder / "runs.db")
    transport = httpx2.ASGITransport(create_app(own, token="secret"))
    headers = {"authorization": "Bearer secret"}
    async with httpx2.AsyncClient(transport=transport, base_url="http://localhost/api", headers=headers) as client:
        for task, picture in _requests(name, size):
            body = {"task": task, "session": "s", "images": [Image.from_bytes(picture).url] if picture else []}
            run_id = (await client.post("/runs", json=body)).raise_for_status().json()["id"]
            seen = 0
            while True:
                await asyncio.sleep(0.05)
                events = (await client.get(f"/runs/{run_id}/events", params={"after": seen})).json()["events"]
                seen = events[-1]["seq"] if events else seen
                ended = next((each for each in events if each["type"] == "run_ended"), None)
                if ended and ended["status"] != "waiting":
                    assert ended["output"] == "Done.", ended
                    break
                if ended:
                    answers = {question["id"]: True for question in ended["questions"]}
                    (await client.post(f"/runs/{run_id}/answers", json={"answers": answers})).raise_for_status()


_WAYS: dict[str, Callable[[str, int, Path], Coroutine[Any, Any, None]]] = {
    "library": partial(by_library, ask=lambda question: True),
    "resume": by_library,
    "command": by_command,
    "http": by_http,
}


def cpu_seconds(way: str, name: str, size: int) -> float:
    os.environ[_JOB] = name
    os.environ[_SIZE] = str(size)
    work = _WAYS[way]
    with tempfile.TemporaryDirectory() as folder:
        before = sum(os.times()[:4])
        asyncio.run(work(name, size, Path(folder)))
        return round(sum(os.times()[:4]) - before, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", help=f"any of: {', '.join(JOBS)}")
    parser.add_argument("--ways", nargs="+", choices=list(_WAYS), default=list(_WAYS))
    parser.add_argument("--size", type=int, help="the smaller size, in place of each job's own")
    options = parser.parse_args()
    growths = []
    for way in options.ways:
        for name in options.jobs or JOBS:
            size = options.size or JOBS[name].size
            if way != "command":
                cpu_seconds(way, name, 2)  # Imports are not counted.
            seconds = {count: cpu_seconds(way, name, count) for count in (size, 10 * size)}
            growths.append(round(seconds[10 * size] / max(seconds[size], 0.01), 1))
            print(json.dumps({"job": name, "way": way, "CPU s": seconds, "growth": growths[-1]}), flush=True)
    sys.exit(max(growths) > MAX_GROWTH)


if __name__ == "__main__":
    main()
