"""Drives a server's runs in the background, whether or not anyone listens. The journal is their only state."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress

from planrail._secrets import error_message, error_trace
from planrail.agent import Agent
from planrail.errors import PlanrailError, RunConflict
from planrail.events import Event, TextDelta
from planrail.runtime.driver import INTERRUPTED
from planrail.serving.live import Live, Subscription

POLL_SECONDS = 0.3
"""How often the journal is read for what other processes have stored."""
UNDRIVEN = ("queued", "interrupted")
"""The statuses of a run that should be at work, and that no process drives."""

AttemptTask = asyncio.Task[Exception | None]
"""Gives the error, if it broke off with no end stored. The run then stays as it is, and can be tried again."""

_RETURN_SECONDS = 5
_log = logging.getLogger("planrail")


class Runner:
    """Each attempt has a task of its own, so that it outlives the request that began it."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.live = Live()
        self._attempts: dict[str, AttemptTask] = {}
        self._cancelling: set[str] = set()
        self._is_stopping = False

    def is_driving(self, run_id: str) -> bool:
        return run_id in self._attempts

    def drive(self, run_id: str, last_seq: int) -> AttemptTask | None:
        """Go on with a run, even one that has failed or was cancelled. Returns the attempt, if it began one."""
        if self.is_driving(run_id) or run_id in self._cancelling or self._is_stopping:
            return None
        self.live.begin(run_id, last_seq)
        attempt = self._attempts[run_id] = asyncio.create_task(self._attempt(run_id))
        attempt.add_done_callback(lambda _: self._forget(run_id))
        return attempt

    async def take_up(self, run_id: str) -> bool:
        """Drive a run that should be at work and that nobody drives. Returns whether it is at work, anywhere."""
        if self.is_driving(run_id):
            return True
        summary = await self.agent.journal.summary(run_id)
        if summary.status in UNDRIVEN:
            self.drive(run_id, summary.last_seq)
        return summary.status in ("running", *UNDRIVEN)

    async def settle(self, run_id: str) -> None:
        """Wait briefly for an attempt to return. A quick client can act on its last event before that."""
        if attempt := self._attempts.get(run_id):
            await asyncio.wait([attempt], timeout=_RETURN_SECONDS)

    async def finish(self, run_id: str, user: str | None) -> None:
        """Wait until a run has ended or waits, wherever it is driven."""
        summary = await self.agent.journal.summary(run_id, user=user)
        async for _ in self.follow(run_id, summary.last_seq, user):
            pass

    async def cancel(self, run_id: str) -> None:
        self._cancelling.add(run_id)
        try:
            if attempt := self._attempts.get(run_id):
                attempt.cancel()
                await asyncio.wait([attempt])
            await self.agent.journal.cancel(run_id)
        finally:
            self._cancelling.discard(run_id)

    async def stop(self) -> None:
        """Leave the runs in hand "interrupted", for whoever goes on with them."""
        self._is_stopping = True
        attempts = list(self._attempts.values())
        for attempt in attempts:
            attempt.cancel(INTERRUPTED)
        await asyncio.gather(*attempts, return_exceptions=True)

    @asynccontextmanager
    async def lifespan(self, app: object) -> AsyncIterator[None]:
        self._is_stopping = False
        try:
            yield
        finally:
            await self.stop()

    async def watch(self, run_id: str, after: int, user: str | None) -> AsyncGenerator[list[Event]]:
        """The events after a seq, with deltas in their places, until the run is neither running nor queued.

        They come in batches, with an empty one now and then while nothing happens.
        """
        journal = self.agent.journal
        with self.live.listening(run_id) as listener:
            while True:
                is_going = self.is_driving(run_id) or (await journal.summary(run_id)).status in ("running", "queued")
                events, after = await self._news(run_id, after, user, listener)
                yield events
                if not is_going:
                    return
                await listener.wait(POLL_SECONDS)

    async def follow(self, run_id: str, after: int, user: str | None) -> AsyncGenerator[list[Event]]:
        """Like `watch`, but begins with the text that is streaming, and takes the run up if its process dies."""
        with self.live.listening(run_id) as listener:
            live = self.live.of(run_id)
            for key, draft in live.drafts.items():
                if draft.text:
                    listener.hear(TextDelta(run_id=run_id, key=key, text=draft.text), live.last_seq)
            is_going = await self.take_up(run_id)
            while True:
                events, after = await self._news(run_id, after, user, listener)
                yield events
                if not is_going:
                    return
                await listener.wait(POLL_SECONDS)
                is_going = not (self._is_stopping or self.live.of(run_id).error) and await self.take_up(run_id)

    async def _news(self, run_id: str, after: int, user: str | None, listener: Subscription) -> tuple[list[Event], int]:
        """What has happened since a seq, and the seq to ask with next."""
        has_all = self.is_driving(run_id) and self.live.of(run_id).last_seq <= after
        events: list[Event] = []
        for event in [] if has_all else await self.agent.journal.events(run_id, after=after, user=user):
            events += [*listener.take_unstored(after), event]
            after = event.seq
        return [*events, *listener.take_unstored(after)], after

    async def _attempt(self, run_id: str) -> Exception | None:
        try:
            with suppress(RunConflict):  # Another process has it.
                await self._resume(run_id)
        except Exception as error:
            detail = error_message(error) if isinstance(error, PlanrailError) else error_trace(error)
            _log.error("The run %s cannot go on. %s", run_id, detail)
            self.live.of(run_id).error = reason_for(error)
            return error
        return None

    async def _resume(self, run_id: str) -> None:
        agent = await self._agent_for(run_id)
        await agent.resume(run_id, on_event=lambda event: self.live.publish(run_id, event))

    async def _agent_for(self, run_id: str) -> Agent:
        return self.agent

    def _forget(self, run_id: str) -> None:
        del self._attempts[run_id]
        self.live.end(run_id)


def reason_for(error: Exception) -> str:
    """What a caller is told. The words of an error that nobody expected stay in the log."""
    if isinstance(error, PlanrailError):
        return error_message(error)
    return f"The server failed with {type(error).__name__}. See its log."
