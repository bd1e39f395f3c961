"""What all the scopes of one attempt share: the journal, what it already holds, and what the guards know."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import TypeVar

from planrail import events as ev
from planrail._phrases import phrase
from planrail._text import is_chinese
from planrail.errors import JournalError
from planrail.journal import Attempt, Journal, RunView
from planrail.journal.family import Overtaken
from planrail.journal.writes import Ledger
from planrail.messages import Message, ModelRequest
from planrail.results import Finding, Question
from planrail.runtime.budget import Budget
from planrail.runtime.gate import Gate
from planrail.runtime.knowledge import Knowledge
from planrail.runtime.observers import OnEvent, notify, observers
from planrail.runtime.retries import Retries
from planrail.runtime.session import Family, Turn, history_of
from planrail.runtime.settings import Guards, Limits
from planrail.tools.registry import Registry

E = TypeVar("E", bound=ev.Event)
Ask = Callable[[Question], object]


class State:
    def __init__(
        self,
        attempt: Attempt,
        earlier: Sequence[Turn],
        *,
        journal: Journal,
        tools: Registry,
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
        self.history = history_of(earlier)
        self.journal = journal
        self.tools = tools
        self.ask = ask
        self.offline = offline
        self.gate = Gate()
        self.asking = asyncio.Lock()
        self.calling: dict[str, asyncio.Future[None]] = {}
        """The calls under way, by fingerprint, so that an identical one waits for the first."""
        self.held: set[str] = set()
        """The fingerprints of calls that wait for an answer."""
        self.open_questions: dict[str, Question] = {}
        self.last_exchange: tuple[ModelRequest, Message] | None = None
        self.stop: BaseException | None = None
        self.task: asyncio.Task[object] | None = None

        self.requests = attempt.requests
        self._attempt = attempt
        self._on_event = on_event
        self._stored: dict[tuple[str, str], ev.Event] = {}
        self._under: defaultdict[str, list[ev.Event]] = defaultdict(list)
        self._deferred: list[ev.Event] = []
        self._forked_at = 0
        self.findings: dict[str, Finding] = {}
        """Those raised along the way, by message."""
        self.retries = Retries()
        self.ledger = Ledger(started.run_id)
        self.family = Family(attempt, earlier, self.ledger, on_news=lambda: self.knowledge.calls.forget_results())
        self.view = RunView()
        self.knowledge = Knowledge(tools, max_faults=guards.tool_failures or 1)
        for turn in earlier:
            for event in turn.events:
                self.knowledge.learn(replace(event, key=f"{event.run_id}/{event.key}"), stored=True)
            self.knowledge.evidence.add_assistant(turn.answer)
        for event in attempt.events:
            self._absorb(event, stored=True)
        proposed = sum(isinstance(event, ev.ToolFinished) for event in attempt.events)
        self.budget = Budget(limits, self.view.usage, self.view.known_cost, proposed, chinese=self.chinese)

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

    def is_answered(self, key: str) -> bool:
        return self.stored(ev.QuestionAnswered, key) is not None

    def predates_fork(self, event: ev.Event) -> bool:
        return event.seq < self._forked_at

    async def append(self, event: ev.Event, *, durable: bool = False, seen: Mapping[str, int] | None = None) -> None:
        """With `seen`, raises `Overtaken` if the family has started a write since."""
        await self._commit(event, durable=durable, seen=seen)
        self._absorb(event, stored=False)
        self.publish(event)

    def defer(self, event: ev.Event) -> None:
        """Let an event share the next one's commit. Whatever may take time before that must `flush` first."""
        event.run_id, event.time = self.started.run_id, time.time()
        self._deferred.append(event)
        self._absorb(event, stored=False)

    async def flush(self) -> None:
        if self._deferred:
            await self._commit()

    async def _commit(self, *events: ev.Event, durable: bool = False, seen: Mapping[str, int] | None = None) -> None:
        deferred, self._deferred = self._deferred, []
        try:
            await self._attempt.append(*deferred, *events, durable=durable, seen=seen)
        except Overtaken:
            self._deferred[:0] = deferred
            await self.flush()
            raise
        except JournalError as error:
            self.abort(error)  # Even if the strategy catches it: nothing may run unrecorded.
            raise
        for event in deferred:
            self.publish(event)

    async def append_once(self, event: ev.Event) -> None:
        """For an event that a replay produces again."""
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
        elif isinstance(event, ev.QuestionAsked):
            self._under[event.key.rpartition("/")[0]].append(event)
        elif isinstance(event, ev.FindingRaised):
            self.findings[event.finding.message] = event.finding
        elif isinstance(event, ev.RunForked):
            self._forked_at = event.seq
        self.view.apply(event)
        self.ledger.apply(event)
        self.retries.apply(event)
        self.knowledge.learn(event, stored=stored)
