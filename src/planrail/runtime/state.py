"""What all the scopes of one attempt share: the journal, what it already holds, and what the guards know."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import TypeVar

from planrail import _keys
from planrail import events as ev
from planrail._phrases import phrase
from planrail._text import is_chinese
from planrail.errors import JournalError, Stopped
from planrail.journal import Attempt, Journal, RunView
from planrail.journal.attempt import Outdated
from planrail.journal.family import Overtaken
from planrail.journal.loans import Loans
from planrail.journal.steers import Steers
from planrail.messages import Message, ModelRequest
from planrail.results import Finding, Question
from planrail.runtime.concurrency import Gate
from planrail.runtime.knowledge import Knowledge
from planrail.runtime.limits import Budget, Guards, Limits
from planrail.runtime.listeners import OnEvent, notify, observers
from planrail.runtime.session import Family, Turn, history_of
from planrail.tools.registry import Registry

_PASSING = ("unavailable", "timeout", "circuit_open", "crashed")

E = TypeVar("E", bound=ev.Event)
Ask = Callable[[Question], object]


class Retries:
    """Resuming a failed run retries its transient failures. This tracks which stored events that invalidates."""

    def __init__(self) -> None:
        self.keys: set[str] = set()
        self.due: tuple[str, ...] = ()
        """What the last attempt's end left for the next one to try again."""
        self.time = 0.0
        """When calls were last tried again."""
        self._finished_at: dict[str, int] = {}
        self._void: set[int] = set()
        self._stretches: list[tuple[int, int]] = []

    def apply(self, event: ev.Event) -> None:
        if isinstance(event, ev.ToolFinished):
            self._finished_at[event.key] = event.seq
        elif isinstance(event, ev.RunEnded):
            self.due = event.retry
        elif isinstance(event, ev.RunResumed) and (keys := self._finished_at.keys() & event.retry):
            failures = [self._finished_at[key] for key in keys]
            self.due = ()
            self.time = event.time
            self.keys |= keys
            self._void.update(failures)
            self._stretches.append((min(failures), event.seq))

    def is_void(self, finished: ev.ToolFinished) -> bool:
        return finished.seq in self._void

    def is_provisional(self, event: ev.Event) -> bool:
        """Whether it came after a failure that has since been tried again. It stands only if its input is the same."""
        return any(failure < event.seq < resume for failure, resume in self._stretches)

    def encloses_one(self, key: str) -> bool:
        return any(_keys.is_inside(other, key) for other in self.keys)

    def keys_to_retry(self, events: Sequence[ev.Event]) -> tuple[str, ...]:
        """The keys of the failed calls that nothing has made good, and of the calls that enclose them."""
        calls = [event for event in events if isinstance(event, ev.ToolFinished) and not self.is_void(event)]
        nested = {event.key for event in events if isinstance(event, ev.ToolStarted) and event.nested}
        last_success = {call.fingerprint: call.seq for call in calls if not call.error}
        writes = [call for call in calls if call.effect == "write" and call.ran and not call.error]
        choices = [*writes, *(event for event in events if isinstance(event, ev.ModelReplied))]
        last_write = max((write.seq for write in writes), default=0)

        def is_worth_it(call: ev.ToolFinished) -> bool:
            if not (call.error in _PASSING or (call.error and call.faults)) or call.key in nested:
                return False
            if last_success.get(call.fingerprint, 0) > call.seq or any(_is_in(each, call.key) for each in events):
                return False
            # If the run went another way and wrote there, trying again would do the same job twice.
            return not any(call.seq < each.seq <= last_write and _is_around(each, call) for each in choices)

        failed = [call for call in calls if is_worth_it(call)]
        around = [call for call in calls if call.effect != "write" and any(_is_in(each, call.key) for each in failed)]
        return tuple(call.key for call in [*failed, *around])


def _is_in(event: ev.Event, call: str) -> bool:
    """Whether it is work that the call did through the run, as opposed to a question about the call."""
    return _keys.is_inside(event.key, call) and isinstance(event, ev.ToolFinished | ev.ModelReplied | ev.ValueRecorded)


def _is_around(event: ev.Event, call: ev.Event) -> bool:
    return _keys.is_inside(call.key, _keys.parent(event.key))


class State:
    """One attempt's view of its run. Every event is stored through it, and is folded in as it is."""

    def __init__(
        self,
        attempt: Attempt,
        earlier: Sequence[Turn],
        *,
        journal: Journal,
        tools: Registry,
        others_untrusted: Collection[str],
        limits: Limits,
        guards: Guards,
        ask: Ask | None,
        on_event: OnEvent | None,
        offline: bool,
    ) -> None:
        started = attempt.events[0]
        assert isinstance(started, ev.RunStarted)
        self.started = started
        self.now = datetime.fromisoformat(started.now)
        self.chinese = is_chinese(started.task)
        self.earlier = earlier
        self.history = history_of(earlier)
        self.journal = journal
        self.tools = tools
        self.ask = ask
        self.offline = offline
        self.gate = Gate()
        self.asking = asyncio.Lock()
        self.calling: dict[str, asyncio.Future[None]] = {}
        """The calls under way, by fingerprint, so that an identical one waits for the first."""
        self.settling: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        """By attempt, so that one call at a time asks what became of it."""
        self.held: set[str] = set()
        """The fingerprints of calls that wait for an answer."""
        self.open_questions: dict[str, Question] = {}
        self.changed_defaults: dict[tuple[str, str], object] = {}
        """By tool and parameter, the new defaults that have put an approval out of date."""
        self.before_pause: list[Callable[[], Awaitable[None]]] = []
        """What the code under way would do on a `Waiting`, which does not reach it if the run pauses."""
        self.last_exchange: tuple[ModelRequest, Message] | None = None
        self.stop: BaseException | None = None
        self.task: asyncio.Task[object] | None = None

        self.requests = attempt.requests
        if earlier:
            self.requests.borrow(Loans([turn.loan for turn in earlier]))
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
        self.retries = Retries()
        self.steers = Steers()
        self.family = Family(journal, attempt, earlier, on_news=lambda: self.knowledge.calls.forget_results())
        self.ledger = self.family.ledger
        self.view = RunView()
        self.knowledge = Knowledge(tools, others_untrusted, max_faults=guards.tool_failures or 1)
        self.knowledge = self.knowledge.after(journal, started, earlier)
        for event in attempt.events:
            self._absorb(event, stored=True)
        self.budget = Budget(limits, self.view.usage, self.view.known_cost, self.finished_calls, chinese=self.chinese)

    def pass_to(
        self, attempt: Attempt, answers: Sequence[ev.Event], *, ask: Ask | None, on_event: OnEvent | None
    ) -> None:
        """Go on under a new claim after a pause, perhaps on another event loop. `answers` were stored meanwhile."""
        attempt.requests = self.requests
        self._attempt = attempt
        self.ask = ask
        self._on_event = on_event
        self.asking = asyncio.Lock()
        self.settling.clear()
        self.held.clear()
        self.open_questions.clear()
        for event in answers:
            self._absorb(event, stored=True)

    def say(self, key: str, /, **values: object) -> str:
        return phrase(key, self.chinese, **values)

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
        return [event for event in self._under.get(key, ()) if isinstance(event, ev.QuestionAsked)]

    def predates_fork(self, event: ev.Event) -> bool:
        return event.seq < self._forked_at

    def predates_newer_turn(self, event: ev.Event) -> bool:
        """Whether a newer turn of the session has stopped this run since the event."""
        return event.seq < self._superseded_at

    async def append(
        self, event: ev.Event, *, durable: bool = False, seen: Mapping[str, int] | None = None, heard: int | None = None
    ) -> None:
        """Store an event and tell the listeners.

        With `seen`, raises `Overtaken` if the family has started a write since. With `heard`, raises `Outdated` if
        the run has more steers than that.
        """
        await self._commit(event, durable=durable, seen=seen, heard=heard)
        self._absorb(event, stored=False)
        self.publish(event)

    def defer(self, event: ev.Event) -> None:
        """Let an event share the next one's commit. Whatever may take time before that must `flush` first."""
        event.run_id = self.started.run_id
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

    def _take_news(self) -> None:
        for event in self._attempt.take_news():
            if isinstance(event, ev.QuestionAnswered) and not self.stored(ev.QuestionAsked, event.key):
                continue  # The question's append was cancelled, and committed all the same.
            self._absorb(event, stored=False)
            self.publish(event)

    async def _commit(
        self, *events: ev.Event, durable: bool = False, seen: Mapping[str, int] | None = None, heard: int | None = None
    ) -> None:
        deferred = self._deferred
        self._deferred = []
        try:
            await self._attempt.append(*deferred, *events, durable=durable, seen=seen, heard=heard)
        except (Overtaken, Outdated, Stopped):
            self._take_news()
            self._deferred[:0] = deferred
            await self.flush()
            raise
        except JournalError as error:
            self.abort(error)  # Even if the strategy catches it: nothing may run unrecorded.
            raise
        self._take_news()
        for event in deferred:
            self.publish(event)

    async def append_once(self, event: ev.Event) -> None:
        """Store an event, unless an earlier attempt has stored it."""
        old = self.stored(type(event), event.key)
        if old is None or (self.retries.is_provisional(old) and replace(old, run_id="", seq=0, time=0) != event):
            await self.append(event)

    async def report(self, key: str, finding: Finding) -> None:
        if finding.message not in self.findings:
            await self.append(ev.FindingRaised(key=key, finding=finding))

    @property
    def has_listeners(self) -> bool:
        return bool(self._on_event or observers)

    def publish(self, event: ev.Event) -> None:
        event.run_id = self.started.run_id
        for listener in [*observers, self._on_event] if self._on_event else observers:
            notify(listener, event)

    def abort(self, reason: BaseException) -> None:
        """End the attempt from outside the strategy."""
        if self.stop is None:
            self.stop = reason
            if self.task and self.task is not asyncio.current_task():  # Its own caller is about to raise.
                self.task.cancel()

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
        elif isinstance(event, ev.RunForked):
            self._forked_at = event.seq
            self._superseded_at = 0  # A fork has a session of its own.
        elif isinstance(event, ev.Superseded):
            self._superseded_at = event.seq
        self.view.apply(event)
        self.ledger.apply(event)
        self.retries.apply(event)
        self.steers.apply(event)
        self.knowledge.learn(event, stored=stored)
