"""The events of the run under way. This is the one way by which an effect reads or writes them."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from planrail import _keys
from planrail import events as ev
from planrail.errors import JournalError, Stopped
from planrail.journal import Attempt
from planrail.journal.attempt import UnheardSteer
from planrail.journal.family import UnseenWrite
from planrail.results import Finding
from planrail.runtime.listeners import OnEvent, notify, observers
from planrail.runtime.retries import Retries

E = TypeVar("E", bound=ev.Event)


class EventLog:
    """Finds a stored event by its key, and stores a new one under the attempt's claim."""

    def __init__(
        self,
        attempt: Attempt,
        started: ev.RunStarted,
        on_event: OnEvent | None,
        *,
        fold: Callable[[ev.Event, bool], None],
        on_failure: Callable[[JournalError], None],
    ) -> None:
        """`fold` gets each event in order, and whether it was stored before this attempt."""
        self.started = started
        self.run_id = attempt.run_id
        self._fold = fold
        self._on_failure = on_failure
        self.requests = attempt.requests
        self._attempt = attempt
        self._on_event = on_event
        self._stored: dict[tuple[str, str], ev.Event] = {}
        self._under: defaultdict[str, list[ev.Event]] = defaultdict(list)
        self._deferred: list[ev.Event] = []
        self._forked_at = 0
        self._superseded_at = 0
        self.finished_calls = 0
        """Those that count against the limit."""
        self.findings: dict[str, Finding] = {}
        """Those raised along the way, by message."""
        self.has_routines = False
        self.retries = Retries()

    def read(self, events: Sequence[ev.Event]) -> None:
        """Take in events that are stored already."""
        for event in events:
            self._absorb(event, stored=True)

    def pass_to(self, attempt: Attempt, on_event: OnEvent | None) -> None:
        """Go on under a new claim."""
        attempt.requests = self.requests
        self._attempt = attempt
        self._on_event = on_event

    def stored(self, kind: type[E], key: str) -> E | None:
        """The latest event of this kind and key."""
        event = self._stored.get((kind.type, key))
        return event if isinstance(event, kind) else None

    @property
    def events(self) -> list[ev.Event]:
        """The latest event of each kind and key."""
        return list(self._stored.values())

    def intents(self, key: str) -> list[ev.ToolStarted]:
        return [event for event in self._under.get(key, ()) if isinstance(event, ev.ToolStarted)]

    def questions_under(self, key: str) -> list[ev.QuestionAsked]:
        """Each once, in its latest wording."""
        latest = {each.key: each for each in self._under.get(key, ()) if isinstance(each, ev.QuestionAsked)}
        return list(latest.values())

    def predates_fork(self, event: ev.Event) -> bool:
        return event.seq < self._forked_at

    def predates_newer_turn(self, event: ev.Event) -> bool:
        """Whether a newer turn of the session has stopped this run since the event."""
        return event.seq < self._superseded_at

    async def append(
        self, event: ev.Event, *, durable: bool = False, seen: Mapping[str, int] | None = None, heard: int | None = None
    ) -> None:
        """Store an event and tell the listeners.

        With `seen`, raises `UnseenWrite` if the family has started a write since.
        With `heard`, raises `UnheardSteer` if the run has more steers than that.
        """
        await self._commit(event, durable=durable, seen=seen, heard=heard)
        self._absorb(event, stored=False)
        self.publish(event)

    async def append_once(self, event: ev.Event) -> None:
        """Store an event, unless an earlier attempt has stored it."""
        old = self.stored(type(event), event.key)
        if old is None or (self.retries.is_provisional(old) and replace(old, run_id="", seq=0, time=0) != event):
            await self.append(event)

    async def report(self, key: str, finding: Finding) -> None:
        if finding.message not in self.findings:
            await self.append(ev.FindingRaised(key=key, finding=finding))

    def defer(self, event: ev.Event) -> None:
        """Let an event share the next one's commit. Whatever may take time before that must `flush` first."""
        event.run_id = self.run_id
        event.time = time.time()
        self._deferred.append(event)
        self._absorb(event, stored=False)

    async def flush(self) -> None:
        if self._deferred:
            await self._commit()

    async def wait_for_news(self) -> None:
        """Return once another process may have steered the run. Each append takes such news in as well."""
        await self._attempt.wait_for_news()
        self._take_news()

    @property
    def has_listeners(self) -> bool:
        return bool(self._on_event or observers)

    def publish(self, event: ev.Event) -> None:
        event.run_id = self.run_id
        for listener in [*observers, self._on_event] if self._on_event else observers:
            notify(listener, event)

    async def _commit(
        self, *events: ev.Event, durable: bool = False, seen: Mapping[str, int] | None = None, heard: int | None = None
    ) -> None:
        deferred = self._deferred
        self._deferred = []
        try:
            await self._attempt.append(*deferred, *events, durable=durable, seen=seen, heard=heard)
        except (UnseenWrite, UnheardSteer, Stopped):
            self._take_news()
            self._deferred[:0] = deferred
            await self.flush()
            raise
        except JournalError as error:
            self._on_failure(error)  # Even if the strategy catches it: nothing may run unrecorded.
            raise
        self._take_news()
        for event in deferred:
            self.publish(event)

    def _take_news(self) -> None:
        for event in self._attempt.take_news():
            if isinstance(event, ev.QuestionAnswered) and not self.stored(ev.QuestionAsked, event.key):
                continue  # The question's append was cancelled, and committed all the same.
            self._absorb(event, stored=False)
            self.publish(event)

    def _absorb(self, event: ev.Event, *, stored: bool) -> None:
        self._stored[event.type, event.key] = event
        if isinstance(event, ev.ToolStarted):
            self._under[event.key].append(event)
        elif isinstance(event, ev.ToolFinished):
            self.finished_calls += not _keys.is_rehearsed_read(event.key)
        elif isinstance(event, ev.QuestionAsked):
            self._under[_keys.parent(event.key)].append(event)
        elif isinstance(event, ev.FindingRaised):
            self.findings[event.finding.message] = event.finding
        elif isinstance(event, ev.ProgramStarted):
            self.has_routines |= bool(event.routines)
        elif isinstance(event, ev.RunForked):
            self._forked_at = event.seq
            self._superseded_at = 0  # A fork has a session of its own.
        elif isinstance(event, ev.Superseded):
            self._superseded_at = event.seq
        self.retries.apply(event)
        self._fold(event, stored)
