"""Runs with writes on three workers, while workers are killed, one is frozen and PostgreSQL crashes."""

import asyncio
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import Any

from benchmarks.endpoint import serve
from benchmarks.fleet_rig import script, shop
from benchmarks.fleet_rig.services import Postgres, Temporal
from planrail.events import RunResumed
from planrail.fleet import Fleet
from planrail.journal import RunView

WORKERS = 3
CONCURRENCY = 25
KILL_SECONDS = 5
HEARTBEAT_SECONDS = 6
FROZEN_SECONDS = 15
SUBMITTING_SECONDS = 75
"""Runs arrive over this long, so that every fault meets some."""
PATIENCE_SECONDS = 900


class Workers:
    """Real `planrail worker` processes."""

    def __init__(self, folder: Path, environment: dict[str, str]) -> None:
        self._folder = folder
        self._environment = {**os.environ, **environment, "PYTHONPATH": str(Path(__file__).parents[2])}
        self.processes = [self._start(slot) for slot in range(WORKERS)]

    def _start(self, slot: int) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-m", "planrail", "worker", "--agent", str(Path(__file__).with_name("served.py"))]
        command += ["--concurrency", str(CONCURRENCY)]
        with self._log(slot).open("wb") as log:
            return subprocess.Popen(command, env=self._environment, cwd=self._folder, stderr=log)

    def _log(self, slot: int) -> Path:
        return self._folder / f"worker{slot}.log"

    async def until_serving(self, slot: int) -> None:
        while "Serving" not in (log := self._log(slot).read_text()):
            if self.processes[slot].poll() is not None:
                if "cannot be used" not in log:
                    raise RuntimeError(f"A worker did not start:\n{log}")
                self.replace(slot)  # It started while PostgreSQL was down; a supervisor would do the same.
            await asyncio.sleep(0.2)

    def replace(self, slot: int) -> None:
        self.processes[slot].kill()
        self.processes[slot].wait()
        self.processes[slot] = self._start(slot)

    def close(self) -> None:
        for process in self.processes:
            process.kill()
            process.wait()


class Trial:
    def __init__(self, fleet: Fleet, workers: Workers, postgres: Postgres, ledger: Path, runs: int) -> None:
        self._fleet, self._workers, self._postgres, self._ledger = fleet, workers, postgres, ledger
        self._journal = fleet.agent.journal
        self._orders = [f"order-{number}" for number in range(runs)]
        self._faults: Counter[str] = Counter()
        self._frozen: int | None = None

    async def run(self) -> dict[str, Any]:
        for slot in range(WORKERS):
            await self._workers.until_serving(slot)
        began = time.monotonic()
        async with asyncio.TaskGroup() as group:
            background = [group.create_task(self._kill_workers()), group.create_task(self._answer_questions())]
            await asyncio.gather(self._submit(), self._freeze_then_crash_postgres())
            while await self._count_over() < len(self._orders) and time.monotonic() - began < PATIENCE_SECONDS:
                await asyncio.sleep(1)
            for task in background:
                task.cancel()
        return {"runs": len(self._orders), "seconds": round(time.monotonic() - began), **await self._audit()}

    async def _submit(self) -> None:
        began = time.monotonic()
        for number, order in enumerate(self._orders):
            await asyncio.sleep(began + SUBMITTING_SECONDS * number / len(self._orders) - time.monotonic())
            # One run in four waits for an approval before each write.
            await self._fleet.submit(f"Settle {order}", id=order, approve=number % 4 != 0)

    async def _kill_workers(self) -> None:
        while True:
            for slot in range(WORKERS):
                if slot != self._frozen:
                    await self._workers.until_serving(slot)
                    await asyncio.sleep(KILL_SECONDS)
                if slot != self._frozen:
                    self._workers.replace(slot)
                    self._faults["workers_killed"] += 1

    async def _freeze_then_crash_postgres(self) -> None:
        await asyncio.sleep(SUBMITTING_SECONDS / 5)
        self._frozen = WORKERS - 1
        await self._workers.until_serving(self._frozen)
        await asyncio.sleep(KILL_SECONDS)
        frozen = self._workers.processes[self._frozen]
        frozen.send_signal(signal.SIGSTOP)
        await asyncio.sleep(FROZEN_SECONDS)
        frozen.send_signal(signal.SIGCONT)
        self._faults["workers_frozen"] += 1
        await asyncio.sleep(2 * KILL_SECONDS)  # Long enough to do harm, if it could.
        self._frozen = None
        self._faults["running_at_postgres_crash"] = len(await self._journal.runs(status="running", limit=10**6))
        await asyncio.to_thread(self._postgres.stop)
        await asyncio.to_thread(self._postgres.start)

    async def _answer_questions(self) -> None:
        """Approves each write, and settles an unknown outcome as a person would: by looking in the ledger."""
        while True:
            await asyncio.sleep(1)
            for run in await self._journal.runs(status="waiting", limit=10**6):
                outcome = "done" if f"charge {run.id} " in self._ledger.read_text() else "retry"
                questions = RunView.fold(await self._journal.events(run.id)).questions
                await self._fleet.answer(run.id, {q.id: outcome if q.kind == "outcome" else True for q in questions})

    async def _count_over(self) -> int:
        runs = await self._journal.runs(limit=10**6)
        return sum(run.status in ("completed", "partial", "failed", "cancelled") for run in runs)

    async def _audit(self) -> dict[str, int]:
        entries = [line.split() for line in self._ledger.read_text().splitlines()]
        counts = Counter(self._faults)
        for order in self._orders:
            events = await self._journal.events(order)
            view = RunView.fold(events)
            charges = sum(entry[:2] == ["charge", order] for entry in entries)
            keys = [entry[2] for entry in entries if entry[:2] == ["receipt", order]]
            outcomes = [view.answers.get(question.id) for question in view.asked.values() if question.kind == "outcome"]
            repeats = max(charges - 1, 0)
            counts["lost"] += not (view.result and view.result.output == script.ANSWER and charges and keys)
            counts["undecided_repeats"] += max(repeats - outcomes.count("retry"), 0) + max(len(set(keys)) - 1, 0)
            counts["decided_repeats"] += min(repeats, outcomes.count("retry"))
            counts["outcome_questions"] += len(outcomes)
            counts["same_key_retries"] += len(keys) - len(set(keys))
            counts["takeovers"] += sum(
                isinstance(event, RunResumed) and earlier.type not in ("question_answered", "run_ended")
                for earlier, event in pairwise(events)
            )
        return dict(counts)


def measure(runs: int) -> dict[str, Any]:
    def complete(request: dict[str, Any]) -> dict[str, Any]:
        time.sleep(0.3)
        return script.reply(request, ["look_up", "charge", "send_receipt"])

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres, temporal = stack.enter_context(Postgres()), stack.enter_context(Temporal())
        url = stack.enter_context(serve(complete))
        ledger = folder / "ledger"
        ledger.touch()
        settings = {"SHOP_ENDPOINT": url, "SHOP_LEDGER": str(ledger)}
        workers = Workers(folder, settings | {"PLANRAIL_JOURNAL": postgres.url(), "TEMPORAL_ADDRESS": temporal.address})
        stack.callback(workers.close)
        fleet = Fleet(shop.build(url, postgres.url()), temporal=temporal.address, heartbeat_seconds=HEARTBEAT_SECONDS)
        return asyncio.run(Trial(fleet, workers, postgres, ledger, runs).run())
