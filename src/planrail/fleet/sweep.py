"""Finds runs that are due although Temporal was not told.

The web page may store answers without a signal, a submitter can die between the journal and Temporal,
and Temporal can lose its data.
"""

import asyncio
import time
from contextlib import suppress

from planrail.errors import JournalError, PlanrailError
from planrail.fleet.jobs import Posting
from planrail.fleet.remote import log
from planrail.fleet.temporal import Temporal
from planrail.journal import Journal, RunSummary, RunView

PAUSE_SECONDS = 2.0
FORGOTTEN_SECONDS = 30.0
BATCH = 100


class Sweep:
    def __init__(self, journal: Journal, temporal: Temporal, queue: str) -> None:
        self._journal = journal
        self._temporal = temporal
        self._queue = queue
        self._next_look: dict[tuple[str, int], float] = {}

    async def run(self) -> None:
        while True:
            began = time.monotonic()
            try:
                await self._sweep()
            except PlanrailError as error:
                log.warning("Could not look for forgotten runs: %s", error)
            # With a long backlog it runs less often, so that it never takes much of the worker's time.
            await asyncio.sleep(min(max(PAUSE_SECONDS, 20 * (time.monotonic() - began)), FORGOTTEN_SECONDS))

    async def _sweep(self) -> None:
        runs = [
            run for status in ("interrupted", "queued") for run in await self._journal.runs(status=status, limit=20_000)
        ]
        self._next_look = {_state(run): self._next_look.get(_state(run), _first_look(run)) for run in runs}
        due = [run for run in runs if self._next_look[_state(run)] <= time.time()]
        for run in sorted(due, key=lambda run: (not _was_answered(run), self._next_look[_state(run)]))[:BATCH]:
            posting = None
            with suppress(JournalError):  # Deleted meanwhile, or damaged.
                posting = Posting.of(RunView.fold(await self._journal.events(run.id)))
            if posting and posting.queue == self._queue:
                await self._temporal.wake(run.id, posting, signal=_was_answered(run))
                self._next_look[_state(run)] = time.time() + 4 * FORGOTTEN_SECONDS
            else:
                self._next_look[_state(run)] = float("inf")


def _state(run: RunSummary) -> tuple[str, int]:
    return run.id, run.last_seq


def _was_answered(run: RunSummary) -> bool:
    return run.status == "queued" and run.last_seq > 1


def _first_look(run: RunSummary) -> float:
    """Late enough that the usual way has had its chance."""
    return run.updated + (PAUSE_SECONDS if _was_answered(run) else FORGOTTEN_SECONDS)
