"""Delivers a run's events as they happen: to `on_event`, to process-wide observers and to `agent.stream`."""

import asyncio
import inspect
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from planrail._secrets import error_trace
from planrail.errors import UsageError
from planrail.events import Event, ModelReplied, RunEnded, TextDelta
from planrail.journal import Journal
from planrail.results import Result
from planrail.runtime.session import stored_result

OnEvent = Callable[[Event], object]

observers: list[OnEvent] = []
_listening: set[object] = set()
"""Async listeners under way, which the event loop alone would not keep alive."""
_log = logging.getLogger("planrail")

_closing: set[asyncio.Task[None]] = set()
"""The event loop alone would not keep these alive once their caller is cancelled."""


def add_observer(callback: OnEvent) -> None:
    """Hear every event of every run in this process, with the run's `RunStarted` at the start of each attempt."""
    if callback not in observers:
        observers.append(callback)


def remove_observer(callback: OnEvent) -> None:
    if callback in observers:
        observers.remove(callback)


def notify(listener: OnEvent, event: Event) -> None:
    """Call a listener and log its errors. A broken display must not stop a run between a write and its record."""
    try:
        outcome = listener(event)
        if inspect.isawaitable(outcome):
            task = asyncio.ensure_future(outcome)
            _listening.add(task)
            task.add_done_callback(_listening.discard)
    except Exception as error:
        _log.error("An event listener failed on %s\n%s", event.type, error_trace(error))


class Drafts:
    """A listener that passes events on, and sends a `reset` for a reply's text once something else takes its place."""

    def __init__(self, listener: OnEvent) -> None:
        self._listener = listener
        self._texts: dict[str, list[str]] = {}
        self._finished: set[str] = set()

    def __call__(self, event: Event) -> None:
        match event:
            case TextDelta(channel="reset"):
                self._texts.pop(event.key, None)
            case TextDelta(channel="text"):
                if event.key not in self._texts:
                    self._withdraw([key for key in self._texts if key in self._finished], event.run_id)
                self._texts.setdefault(event.key, []).append(event.text)
            case ModelReplied() if event.key in self._texts:
                self._finished.add(event.key)
            case RunEnded(output=str() | None):
                if ["".join(pieces).strip() for pieces in self._texts.values()] != [(event.output or "").strip()]:
                    self._withdraw(list(self._texts), event.run_id)
        notify(self._listener, event)

    def _withdraw(self, keys: list[str], run_id: str) -> None:
        for key in keys:
            self(TextDelta(run_id=run_id, key=key, time=time.time(), channel="reset"))


class RunStream:
    """The events of a run, to read once with `async for`. `id` is the run's, and `result` says how it ended."""

    def __init__(self, run_id: str, drive: Callable[[OnEvent], Awaitable[Result]], on_event: OnEvent | None) -> None:
        self.id = run_id
        self._on_event = on_event
        self._events: asyncio.Queue[Event | None] = asyncio.Queue()
        self._speaking: set[str] = set()
        self._has_ended = False
        self._result: Result | None = None
        self._task = asyncio.ensure_future(drive(self._hear))
        self._task.add_done_callback(lambda _: self._events.put_nowait(None))

    @property
    def result(self) -> Result:
        if self._result is None and not self._task.done():
            raise UsageError("The run is still going. Read stream.result after the loop over its events.")
        return self._result or self._task.result()

    def __aiter__(self) -> "RunStream":
        return self

    async def __anext__(self) -> Event:
        event = await self._events.get()
        if event is None or isinstance(event, RunEnded):
            await asyncio.shield(self._task)  # So that `result` is there, or its error is raised.
        if event is None:
            self._events.put_nowait(None)
            raise StopAsyncIteration
        return event

    def _hear(self, event: Event) -> None:
        match event:
            case TextDelta(channel="text"):
                self._speaking.add(event.key)
            case TextDelta(channel="reset"):
                self._speaking.discard(event.key)
            case RunEnded():
                self._has_ended = True
                if isinstance(event.answer, str) and not self._speaking:  # A plan or a workflow wrote it.
                    self._hear(TextDelta(run_id=self.id, time=event.time, text=event.answer))
        if self._on_event:
            notify(self._on_event, event)
        self._events.put_nowait(event)

    async def _close(self, journal: Journal) -> None:
        if not self._has_ended:
            self._task.cancel()
        await asyncio.wait([self._task])
        if self._task.cancelled():
            await journal.cancel(self.id)  # It may not have begun.
            self._result = await stored_result(journal, await journal.events(self.id))
        else:
            self._task.exception()  # The loop or `result` raises it; asyncio need not log it too.


@asynccontextmanager
async def cancelling(stream: RunStream, journal: Journal) -> AsyncIterator[RunStream]:
    """Cancel the run on leaving. A web server cancels every `await` once its client has gone, hence the task."""
    try:
        yield stream
    finally:
        closing = asyncio.ensure_future(stream._close(journal))
        _closing.add(closing)
        closing.add_done_callback(_closing.discard)
        await asyncio.shield(closing)
