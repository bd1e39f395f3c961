"""Runtime cost: the CPU that the client's process spends on a run whose model and tool cost nothing."""

import asyncio
import gc
import json
import os
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import endpoint, script
from benchmarks.environments import BASELINES, CACHE, PRODUCTS, Product
from benchmarks.products import Setup, builder
from benchmarks.rows import Row
from benchmarks.worker import Worker, WorkerStalledError

SHAPES = {"20": (1, 20), "200": (1, 200), "2000": (1, 2000), "200x5": (200, 5)}
"""Concurrent runs, and the turns of each. A turn is one model call; all but the last also call the tool."""
COMPARED = [*(name for name, product in PRODUCTS.items() if product.persists), *BASELINES]
CPU_BUDGET = 15.0
"""The seconds after which a single run is ended. A turn costs more as the history grows, so this favours the slow."""
LAST_PAGE = "This is the last page."
ANSWER = "The report is read."
WORDS = "the quarterly report lists orders by region and notes which of them were late "


@dataclass
class Reader:
    """A model that reads a report a page a turn."""

    turns: Counter[str] = field(default_factory=Counter)
    last_request: endpoint.Json = field(default_factory=dict)

    def complete(self, request: endpoint.Json) -> endpoint.Json:
        if not (script.offered(request) or script.wants_code(request)):  # Notes for a compaction are no turn.
            return script.completion(request, "The pages so far list late orders by region.")
        asked = re.search(r"Read report (\w+) up to page (\d+)", json.dumps(request["messages"][:3]))
        assert asked, "the product dropped the request from its prompt"
        report, pages = asked[1], int(asked[2])
        self.turns[report] += 1
        self.last_request = request
        page = self.turns[report]
        finished = page > pages or LAST_PAGE in str(request["messages"][-1])
        reply: script.Reply = ANSWER if finished else [script.Call("read_page", {"page": page})]
        return script.completion(request, reply, input_tokens=300 * len(request["messages"]) // 2)


async def spend(product: Product, *, base_url: str, runs: int, turns: int, store: str | None) -> Row:
    deadline = float("inf")
    pages_read = []

    def read_page(page: int) -> str:
        """Read one page of the report.

        Args:
            page: The page's number.
        """
        pages_read.append(page)
        out_of_time = runs == 1 and time.process_time() > deadline
        return f"{LAST_PAGE if out_of_time else ''}Page {page}: {WORDS * 14}"[:1024]

    setup = Setup(base_url, [read_page], max_calls=2 * turns, store=store, variant=product.variant)
    run = await builder(product.adapter)(setup)
    await run("Read report warm up to page 2.", "warm")
    pages_read.clear()
    gc.collect()
    cpu, wall = time.process_time(), time.perf_counter()
    deadline = cpu + CPU_BUDGET
    outcomes = await asyncio.gather(*(run(f"Read report r{n} up to page {turns - 1}.", f"r{n}") for n in range(runs)))
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    assert all(outcome.answer == ANSWER and not outcome.flagged for outcome in outcomes), outcomes[0]
    assert store is None or Path(store).stat().st_size, "nothing was stored"
    return {"turns": len(pages_read) + runs, "cpu_seconds": round(cpu, 4), "wall_seconds": round(wall, 3)}


def sample(worker: Worker, shape: str) -> Row:
    runs, turns = SHAPES[shape]
    if runs > 1:  # In a process that still held an earlier round's connections, peers stalled until their timeout.
        worker.restart()
    model = Reader()
    with endpoint.serve(model.complete) as base_url, tempfile.TemporaryDirectory(dir=CACHE) as folder:
        store = str(Path(folder, "store.db")) if worker.product.persists else None
        result = worker.call(spend, base_url=base_url, runs=runs, turns=turns, store=store)
    return {
        **result,
        "last_request_kb": len(json.dumps(model.last_request)) // 1024,
        "load": round(os.getloadavg()[0], 1),
    }


def measure(names: list[str], shapes: list[str], rounds: int, *, timeout: float) -> Iterator[Row]:
    """Products take turns within each round, so that a change in the machine's load falls on all of them."""
    with ExitStack() as stack:
        workers = {name: stack.enter_context(Worker((PRODUCTS | BASELINES)[name], timeout)) for name in names}
        for shape in shapes:
            # The shortest run varies most and costs least.
            for _ in range({"20": 4 * rounds, "2000": 1}.get(shape, rounds)):
                for name, worker in workers.items():
                    try:
                        row = sample(worker, shape)
                    except WorkerStalledError as error:
                        print(f"Left out a sample of {name} in the shape {shape}: {error}", file=sys.stderr)
                    else:
                        yield {"product": name, "shape": shape, **row}
