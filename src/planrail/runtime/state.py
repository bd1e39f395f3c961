"""Puts together the parts that all the scopes of one attempt share, and keeps them up with the run's events."""

import asyncio
from collections.abc import Collection, Sequence
from datetime import datetime

from planrail import events as ev
from planrail._phrases import phrase
from planrail._text import is_chinese
from planrail.guards.loops import CallMemory
from planrail.journal import Attempt, Journal, RunView
from planrail.journal.loans import Loans
from planrail.journal.steers import Steers
from planrail.messages import Message, ModelRequest
from planrail.runtime.event_log import EventLog
from planrail.runtime.knowledge import Knowledge
from planrail.runtime.limits import Budget, Guards, Limits
from planrail.runtime.listeners import OnEvent
from planrail.runtime.session import Family, Turn, history_of
from planrail.runtime.under_way import Ask, Asking, CallsUnderWay
from planrail.tools.registry import Registry


class State:
    """One attempt at a run. The driver makes it; an effect takes the parts that it needs from its `Scope`.

    `log` holds the events. `view`, `ledger`, `steers` and `knowledge` are folds of them: what to show, what was
    written, what the user has added, and what the guards know. `under_way` and `asking` are in memory only.
    """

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
        self.offline = offline
        self.under_way = CallsUnderWay()
        self.asking = Asking(ask)
        self.last_exchange: tuple[ModelRequest, Message] | None = None
        self.stop: BaseException | None = None
        self.task: asyncio.Task[object] | None = None

        self.steers = Steers()
        self.family = Family(journal, attempt, earlier, on_news=lambda: self.call_memory.forget_results())
        self.ledger = self.family.ledger
        self.view = RunView()
        blank = Knowledge(tools, others_untrusted, max_faults=guards.tool_failures or 1)
        self.knowledge = blank.after(journal, started, earlier)
        self.evidence = self.knowledge.evidence
        self.call_memory: CallMemory = self.knowledge.calls

        self.log = EventLog(attempt, on_event, fold=self._fold, on_failure=self.abort)
        if earlier:
            self.log.requests.borrow(Loans([turn.loan for turn in earlier]))
        self.log.read(attempt.events)
        self.budget = Budget(
            limits, self.view.usage, self.view.known_cost, self.log.finished_calls, chinese=self.chinese
        )

    def pass_to(
        self, attempt: Attempt, answers: Sequence[ev.Event], *, ask: Ask | None, on_event: OnEvent | None
    ) -> None:
        """Go on under a new claim after a pause, perhaps on another event loop. `answers` were stored meanwhile."""
        self.under_way.after_pause()
        self.asking.after_pause(ask)
        self.log.pass_to(attempt, on_event)
        self.log.read(answers)

    def say(self, key: str, /, **values: object) -> str:
        return phrase(key, self.chinese, **values)

    def abort(self, reason: BaseException) -> None:
        """End the attempt from outside the strategy."""
        if self.stop is None:
            self.stop = reason
            if self.task and self.task is not asyncio.current_task():  # Its own caller is about to raise.
                self.task.cancel()

    def _fold(self, event: ev.Event, stored: bool) -> None:
        self.view.apply(event)
        self.ledger.apply(event)
        self.steers.apply(event)
        self.knowledge.learn(event, stored=stored)
