"""What only the process that drives a run knows: the replies that are still streaming, and who listens to them."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from planrail.events import Event, ModelFailed, ModelReplied, ModelStarted, TextDelta

MAX_UNREAD = 10_000
"""A reader further behind than this loses deltas. It never loses a stored event."""


@dataclass
class LiveReply:
    """A reply so far."""

    started: ModelStarted
    text: str = ""
    reasoning: str = ""


@dataclass
class LiveRun:
    drafts: dict[str, LiveReply] = field(default_factory=dict)
    last_reply: LiveReply | None = None
    """Stays on the page between the end of a reply and the run's next move."""
    last_seq: int = 0
    revision: int = 0
    error: str | None = None
    """Why the last attempt here broke off with no end stored."""

    def apply(self, event: Event) -> None:
        self.revision += 1
        self.last_seq = max(self.last_seq, event.seq)
        if isinstance(event, ModelStarted):
            self.drafts[event.key] = LiveReply(event)
            self.last_reply = None
        elif isinstance(event, ModelReplied):
            draft = self.drafts.pop(event.key, None)
            self.last_reply = draft if draft and draft.text and not event.reply.message.calls else None
        elif isinstance(event, ModelFailed):
            self.drafts.pop(event.key, None)
        elif isinstance(event, TextDelta) and (draft := self.drafts.get(event.key)):
            if event.channel == "reset":
                draft.text = draft.reasoning = ""
            elif event.channel == "text":
                draft.text += event.text
            else:
                draft.reasoning += event.text


class Subscription:
    """One open stream's share of a run's news."""

    def __init__(self) -> None:
        self._news = asyncio.Event()
        self._unstored: deque[tuple[int, Event]] = deque(maxlen=MAX_UNREAD)

    def hear(self, event: Event, last_seq: int) -> None:
        if isinstance(event, ModelStarted | TextDelta):
            self._unstored.append((last_seq, event))
        self.wake()

    def wake(self) -> None:
        self._news.set()

    def take_unstored(self, seq: int) -> Iterator[Event]:
        """The unstored events that came before the stored event after `seq`."""
        while self._unstored and self._unstored[0][0] <= seq:
            yield self._unstored.popleft()[1]

    async def wait(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._news.wait()
        self._news.clear()


class Live:
    """The live state of each run that this server drives, and those who listen to it."""

    def __init__(self) -> None:
        self._runs: dict[str, LiveRun] = {}
        self._listeners: dict[str, set[Subscription]] = {}

    def of(self, run_id: str) -> LiveRun:
        return self._runs.get(run_id) or LiveRun()

    def begin(self, run_id: str, last_seq: int) -> None:
        self._runs[run_id] = LiveRun(last_seq=last_seq)

    def end(self, run_id: str) -> None:
        if error := self._runs.pop(run_id).error:
            self._runs[run_id] = LiveRun(error=error)
        for listener in self._listeners.get(run_id, ()):
            listener.wake()

    def publish(self, run_id: str, event: Event) -> None:
        run = self._runs[run_id]
        run.apply(event)
        for listener in self._listeners.get(run_id, ()):
            listener.hear(event, run.last_seq)

    @contextmanager
    def listening(self, run_id: str) -> Iterator[Subscription]:
        listener = Subscription()
        self._listeners.setdefault(run_id, set()).add(listener)
        try:
            yield listener
        finally:
            self._listeners[run_id].remove(listener)
            if not self._listeners[run_id]:
                del self._listeners[run_id]
