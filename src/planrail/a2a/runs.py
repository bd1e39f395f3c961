"""Drives runs in the background, whether or not anyone listens. The journal is their only state."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from planrail._secrets import error_message, error_trace
from planrail.errors import PlanrailError, RunConflict
from planrail.events import Event, RunEnded
from planrail.journal import RunSummary
from planrail.journal.questions import checked_answers
from planrail.serving.attempts import interrupt, let_return, record_failure
from planrail.serving.served_agent import ServedAgent

POLL_SECONDS = 0.3
"""How often to look at a run that another process drives."""
UNDRIVEN = ("queued", "interrupted")

_PAGE = 500
_log = logging.getLogger("planrail")


class Runs:
    def __init__(self, served: ServedAgent) -> None:
        self.served = served
        self._journal = served.agent.journal
        self._attempts: dict[str, asyncio.Task[None]] = {}
        self._listeners: dict[str, set[asyncio.Queue[Event | None]]] = {}
        self._unstored: dict[str, tuple[list[Event], RunEnded]] = {}
        """Failures that the journal could not take either, each after its run's last known events."""
        self._cancelling: set[str] = set()
        self._stopping = False

    async def recover(self) -> None:
        """Go on with the runs that an earlier server left unfinished."""
        for status in UNDRIVEN:
            for summary in await self.summaries(status=status):
                await self.events(summary.id)

    async def stop(self) -> None:
        """Leave the runs in hand "interrupted", for the next server."""
        self._stopping = True
        await interrupt(self._attempts.values())

    async def summaries(self, *, status: str | None = None, session: str | None = None) -> list[RunSummary]:
        found: list[RunSummary] = []
        before = None
        while page := await self._journal.runs(limit=_PAGE, status=status, session=session, before=before):
            found += [summary for summary in page if self.served.owns(summary.session)]
            before = page[-1].id
        return found

    async def events(self, run_id: str) -> list[Event]:
        """A run's events. One that should be at work but that nobody drives is taken up."""
        if run_id in self._unstored:
            events, ended = self._unstored[run_id]
            return [*events, ended]
        events = await self.served.events(run_id)
        if not isinstance(events[-1], RunEnded) and (await self._journal.summary(run_id)).status in UNDRIVEN:
            self._drive(run_id, events)
        return events

    async def answer(self, run_id: str, answers: Mapping[str, Any]) -> None:
        if new := checked_answers(await self.served.events(run_id), answers):
            await let_return(self._attempts.get(run_id))
            await self._journal.answer(run_id, new)

    async def cancel(self, run_id: str) -> None:
        self._cancelling.add(run_id)
        try:
            if attempt := self._attempts.get(run_id):
                attempt.cancel()
                await asyncio.wait([attempt])
            await self._journal.cancel(run_id)
        finally:
            self._cancelling.discard(run_id)

    @contextmanager
    def listening(self, run_id: str) -> Iterator[AsyncIterator[Event]]:
        """The events of attempts in this process from now on, until the run ends or waits, wherever that is."""
        queue: asyncio.Queue[Event | None] = asyncio.Queue()
        self._listeners.setdefault(run_id, set()).add(queue)
        try:
            yield self._follow(run_id, queue)
        finally:
            self._listeners[run_id].discard(queue)
            if not self._listeners[run_id]:
                del self._listeners[run_id]

    async def _follow(self, run_id: str, queue: "asyncio.Queue[Event | None]") -> AsyncIterator[Event]:
        while not self._stopping:
            if run_id in self._attempts or not queue.empty():
                if event := await queue.get():
                    yield event
                continue
            status = "failed" if run_id in self._unstored else (await self._journal.summary(run_id)).status
            if status in UNDRIVEN:
                self._drive(run_id, await self._journal.events(run_id))
            elif status != "running":
                return
            if run_id not in self._attempts:
                await asyncio.sleep(POLL_SECONDS)

    def _publish(self, run_id: str, event: Event | None) -> None:
        for queue in self._listeners.get(run_id, ()):
            queue.put_nowait(event)

    def _drive(self, run_id: str, known: list[Event]) -> None:
        def forget(_: object) -> None:
            del self._attempts[run_id]
            self._publish(run_id, None)

        if not (run_id in self._attempts or run_id in self._cancelling or self._stopping):
            self._attempts[run_id] = asyncio.create_task(self._attempt(run_id, known))
            self._attempts[run_id].add_done_callback(forget)

    async def _attempt(self, run_id: str, known: list[Event]) -> None:
        try:
            with suppress(RunConflict):  # Another process has it.
                # A resume would also revive a run that has ended since the caller looked.
                if (await self._journal.summary(run_id)).status in UNDRIVEN:
                    await self.served.agent.resume(run_id, on_event=lambda event: self._publish(run_id, event))
        except Exception as error:
            expected = isinstance(error, PlanrailError)
            _log.error("The run %s cannot go on. %s", run_id, error_message(error) if expected else error_trace(error))
            reason = (
                error_message(error) if expected else f"The server failed with {type(error).__name__}. See its log."
            )
            await self._fail(run_id, known, reason)

    async def _fail(self, run_id: str, known: list[Event], reason: str) -> None:
        try:
            await record_failure(self._journal, run_id, reason)
        except Exception as error:
            _log.error("The failure of the run %s cannot be stored. %s", run_id, error)
            self._unstored[run_id] = (known, RunEnded(status="failed", error=reason, time=known[-1].time))
