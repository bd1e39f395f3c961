"""The runs behind A2A tasks. Nobody can resume a task, so each one is seen through, and a failure ends it."""

import logging
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any

from a2a import types

from planrail.a2a.conversion import Update, Updates, task_of
from planrail.errors import JournalError, RunConflict, RunNotFound
from planrail.events import Event, RunEnded
from planrail.journal import RunSummary, RunView
from planrail.journal.changes import changes_in
from planrail.journal.ownership import ANYONE, Whose
from planrail.journal.questions import checked_answers
from planrail.serving.runner import UNDRIVEN, Runner, reason_for
from planrail.serving.served_agent import ServedAgent, failure_of, record_failure

_PAGE = 500
_log = logging.getLogger("planrail")


@dataclass(frozen=True)
class _Unstored:
    """A failure that is not in the journal, after the last events that its run is known to have."""

    events: list[Event]
    ended: RunEnded
    may_pass: bool
    """Whether the journal gave out after a write. The run goes on when it can, so that nobody sends the task again."""


class Runs(Runner):
    def __init__(self, served: ServedAgent) -> None:
        super().__init__(served.agent)
        self.served = served
        self._journal = served.agent.journal
        self._unstored: dict[str, _Unstored] = {}

    async def recover(self) -> None:
        """Go on with the runs that an earlier server left unfinished."""
        for status in UNDRIVEN:
            for summary in await self.summaries(status=status):
                await self.events(summary.id, summary.user)

    async def summaries(
        self, *, status: str | None = None, session: str | None = None, user: Whose = ANYONE
    ) -> list[RunSummary]:
        found: list[RunSummary] = []
        before = None
        while page := await self._journal.runs(limit=_PAGE, status=status, session=session, user=user, before=before):
            found += [summary for summary in page if self.served.owns(summary.session)]
            before = page[-1].id
        return found

    async def events(self, run_id: str, user: str | None) -> list[Event]:
        """A run's events. One that should be at work but that nobody drives is taken up."""
        failure = self._unstored.get(run_id)
        if failure is None or RunView.fold(failure.events[:1]).started.user != user:
            return await self._read_and_take_up(run_id, user)
        try:
            if failure.may_pass:
                events = await self._read_and_take_up(run_id, user)
            else:
                events = await self.served.events(run_id, user=user)
        except RunNotFound:
            raise
        except JournalError:
            events = failure.events
        if events[-1].seq > failure.events[-1].seq:  # It has gone on since, here or elsewhere.
            self._unstored.pop(run_id, None)
            return events
        return [*failure.events, failure.ended]

    async def task(self, run_id: str, user: str | None) -> types.Task:
        return self._task_of(run_id, await self.events(run_id, user))

    async def settled(self, run_id: str, user: str | None) -> types.Task:
        """The task, once it has ended or waits."""
        with suppress(JournalError):  # The task says what became of it.
            await self.finish(run_id, user)
        return await self._last_word(run_id, user)

    async def updates(self, run_id: str, user: str | None) -> AsyncGenerator[types.Task | Update]:
        """The task, and then what happens to it until it has ended or waits."""
        events = await self.events(run_id, user)
        task = self._task_of(run_id, events)
        updates = Updates(task)
        unsent = [task]  # It waits until the run is being listened to, so that no text is missed meanwhile.
        with suppress(JournalError):
            async with aclosing(self.follow(run_id, max(event.seq for event in events), user)) as batches:
                async for batch in batches:
                    for update in filter(None, [*unsent, *map(updates.during, batch)]):
                        yield update
                    unsent = []
        for update in [*unsent, *updates.at_end(await self._last_word(run_id, user))]:
            yield update

    async def take_up(self, run_id: str) -> bool:
        """After a failure that is not stored, only `events` decides whether to try again."""
        return self.is_driving(run_id) if run_id in self._unstored else await super().take_up(run_id)

    async def _last_word(self, run_id: str, user: str | None) -> types.Task:
        await self.settle(run_id)  # If the journal gave out, the attempt is about to fail too.
        return await self.task(run_id, user)

    def _task_of(self, run_id: str, events: list[Event]) -> types.Task:
        failure = self._unstored.get(run_id)
        is_stalled = failure is not None and failure.may_pass and events[-1] is failure.ended
        return task_of(self.served, events, is_stalled=is_stalled)

    async def _read_and_take_up(self, run_id: str, user: str | None) -> list[Event]:
        events = await self.served.events(run_id, user=user)
        if not isinstance(events[-1], RunEnded):
            await super().take_up(run_id)
        return events

    async def answer(self, run_id: str, answers: Mapping[str, Any], user: str | None) -> None:
        if new := checked_answers(await self.served.events(run_id, user=user), answers):
            await self.settle(run_id)
            await self._journal.answer(run_id, new, user=user)

    async def _resume(self, run_id: str) -> None:
        known = await self.served.events(run_id)

        def hear(event: Event) -> None:
            if event.seq:
                known.append(event)
            self.live.publish(run_id, event)

        try:
            await self.agent.resume(run_id, on_event=hear)
        except RunConflict:
            raise
        except Exception as error:
            await self._fail(run_id, known, error)
            raise

    async def _fail(self, run_id: str, known: list[Event], error: Exception) -> None:
        reason = reason_for(error)
        may_pass = isinstance(error, JournalError) and bool(changes_in(known))
        if not may_pass:
            try:
                await record_failure(self._journal, run_id, reason)
                return
            except Exception as problem:
                _log.error("The failure of the run %s cannot be stored. %s", run_id, problem)
        with suppress(JournalError):  # A journal that cannot be written can often still be read.
            known = await self._journal.events(run_id)
        self._unstored[run_id] = _Unstored(known, failure_of(known, reason), may_pass)
