"""A session is a chain of runs. Each turn reads the others from the journal, so nothing is stored twice."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from planrail import _keys
from planrail import events as ev
from planrail._text import is_chinese
from planrail.conversation import answer_of, conversation_of
from planrail.errors import RunNotFound
from planrail.journal import Attempt, Journal, RunView
from planrail.journal.exchanges import Numbered, exchanges_of
from planrail.journal.family import ALWAYS_APPROVED, REMEMBERED_RUNS, DistantRuns, Relative, Version
from planrail.journal.ledger import Ledger, Write
from planrail.journal.loans import Loan
from planrail.journal.superseding import withdrawal
from planrail.journal.transcripts import AsSent, as_sent
from planrail.messages import Message
from planrail.results import APPROVALS, Result
from planrail.runtime.carried import Carried, copied
from planrail.runtime.recent import MAX_KEPT_BYTES, Recent

_RECALLED_RUNS = 3
"""One older run is enough to mark a repeat, unless its call came to nothing."""
_UNKNOWN = "It was started and no result came, so it may have taken effect."


@dataclass(frozen=True)
class Turn:
    """An earlier run of the session, with an excerpt for each large result."""

    events: list[ev.Event]
    withdrawn: str = ""
    """What to say of the approvals that it still waited for when a newer turn began."""

    @cached_property
    def started(self) -> ev.RunStarted:
        assert isinstance(self.events[0], ev.RunStarted)
        return self.events[0]

    @cached_property
    def speakers(self) -> list[ev.SpeakerChanged]:
        return [each for each in self.events if isinstance(each, ev.SpeakerChanged) and not _keys.parent(each.key)]

    @property
    def model(self) -> str:
        """The model that answered, which after a handoff may not be the run's."""
        return (self.speakers[-1].model if self.speakers else "") or self.started.model

    @cached_property
    def is_over(self) -> bool:
        return isinstance(last := self.events[-1], ev.RunEnded) and last.status in ("completed", "partial")

    @cached_property
    def attached_bytes(self) -> int:
        pictures = sum(len(each.url) for each in self.started.images)
        return pictures + sum(len(each.url) for each in self.started.documents)

    @cached_property
    def messages(self) -> list[Message]:
        return conversation_of([self.told])

    @cached_property
    def loan(self) -> Loan:
        """Its plain messages, which a strategy may send from `run.history`."""
        return Loan((self.started.run_id,), self.messages)

    @cached_property
    def exchanges(self) -> Numbered:
        return exchanges_of(self.events)

    @cached_property
    def as_sent(self) -> AsSent | None:
        return as_sent(self.told)

    @property
    def loaded_in_part(self) -> list[ev.ToolFinished]:
        """The calls with results so large that only their ends are here."""
        return [each for each in self.events if isinstance(each, ev.ToolFinished) and each.excerpt and not each.error]

    @cached_property
    def evidence(self) -> list[ev.Event]:
        """Its events, under keys that no later turn has."""
        return [replace(event, key=f"{event.run_id}/{event.key}") for event in self.events]

    @cached_property
    def answer(self) -> str:
        return self.withdrawn or answer_of(self.events)

    @property
    def told(self) -> list[ev.Event]:
        """Its events, with a result for each write that has none, so that a model hears of those too."""
        events = list(self.events)
        finished = {event.key for event in events if isinstance(event, ev.ToolFinished)}
        for write in Ledger.fold(events):
            if write.key not in finished and write.may_have_happened:
                call = ev.ToolFinished(run_id=write.run_id, key=write.key, tool=write.tool, args=write.args)
                events.append(replace(call, error="unknown_outcome", message=_UNKNOWN))
        return [*events, ev.RunEnded(status="cancelled", output=self.withdrawn)] if self.withdrawn else events


_turns = Recent[dict[tuple[str, Version], Turn]]()
_distant = Recent[DistantRuns]()


async def load_turns(journal: Journal, started: ev.RunStarted, *, withdraw: bool = False) -> list[Turn]:
    """The turns before this one. With `withdraw`, one that only waits for an approval from before is cancelled."""
    turns = []
    for turn in await _read_turns(journal, started):
        if turn.is_over or turn.started.session != started.session:
            turns.append(turn)
            continue
        events = turn.events
        first = turn.started
        last = events[-1]
        answered = {event.key for event in events if isinstance(event, ev.QuestionAnswered)}
        asked = [event for event in events if isinstance(event, ev.QuestionAsked) and event.key not in answered]
        stale = [each.question for each in asked if each.question.kind in APPROVALS and each.time < started.time]
        if not stale:
            turns.append(turn)
            continue
        turns.append(Turn(events, withdrawal(stale, is_chinese(first.task))))
        waits = isinstance(last, ev.QuestionAnswered) or (isinstance(last, ev.RunEnded) and last.status == "waiting")
        if withdraw and waits and all(each.question.kind != "outcome" for each in asked):
            with suppress(RunNotFound):
                await journal.store.withdraw(first.run_id, last.seq, turns[-1].withdrawn)
    return turns


async def _read_turns(journal: Journal, started: ev.RunStarted) -> list[Turn]:
    """A deleted turn is forgotten. One that has not changed since this process read it is not read again."""
    if not started.earlier:
        return []
    current = await journal.store.turns_before(started.run_id, started.earlier)
    known = _turns.get(journal, started.session) or {}
    names = [(run_id, current[run_id]) for run_id in started.earlier if run_id in current]
    read = await journal.store.excerpts(name[0] for name in names if name not in known)
    new = {turn.started.run_id: turn for turn in map(Turn, read) if turn.started.user == started.user}
    turns = {name: known.get(name) or new[name[0]] for name in names if name in known or name[0] in new}
    kept = dict(turns)
    size = sum(turn.attached_bytes for turn in turns.values())
    for name, turn in turns.items():
        if size > MAX_KEPT_BYTES and turn.attached_bytes:
            size -= kept.pop(name).attached_bytes
    _turns.put(journal, started.session, kept, size=size)
    return list(turns.values())


def history_of(turns: Sequence[Turn]) -> list[Message]:
    """A turn's own `history` stands for all that came before it."""
    messages: list[Message] = []
    for turn in turns:
        if turn.started.history:
            messages.clear()
        messages += turn.messages
    return messages


def with_history(result: Result, started: ev.RunStarted, history: Sequence[Message]) -> Result:
    """A turn's result, with the session's earlier turns in its `messages`."""
    return result if started.history else replace(result, messages=[*history, *result.messages])


async def stored_result(journal: Journal, events: Sequence[ev.Event]) -> Result:
    """The result of a run that is over or waits."""
    view = RunView.fold(events)
    result = view.result
    assert result is not None
    return with_history(result, view.started, history_of(await load_turns(journal, view.started)))


@dataclass
class _Writes:
    """What is known of the writes of other runs."""

    ledger: Ledger = field(default_factory=lambda: Ledger(""))
    seen: dict[str, int] = field(default_factory=dict)
    """The last seq that the ledger has of each."""
    starts: dict[str, tuple[str | None, float]] = field(default_factory=dict)
    settled: dict[int, object] = field(default_factory=dict)
    """By id, the ledger's entries for turns that can never go on. Only an undo changes one, and that holds for all."""

    def add_turn(self, turn: Turn) -> None:
        first = turn.started
        self.starts[first.run_id] = (first.session, first.time)
        self.take(first.run_id, turn.events)
        writes = self.ledger.of_run(first.run_id)
        is_completed = isinstance(last := turn.events[-1], ev.RunEnded) and last.status == "completed"
        if writes and is_completed and all(write.has_result for write in writes):
            series = [each for each in self.ledger.series if each.run_id == first.run_id]
            self.settled |= {id(each): each for each in [*writes, *series]}

    def take(self, run_id: str, events: Sequence[ev.Event]) -> None:
        for event in events:
            if event.seq > self.seen.get(run_id, 0):
                self.ledger.apply(event)
                self.seen[run_id] = event.seq

    def copy(self) -> "_Writes":
        return _Writes(copied(self.ledger, set(self.settled)), dict(self.seen), dict(self.starts))


_writes = Carried[_Writes, Turn](_Writes.add_turn)


class Family:
    """Keeps a run's ledger up with what its session's other turns and its forks do meanwhile."""

    def __init__(
        self, journal: Journal, attempt: Attempt, earlier: Sequence[Turn], on_news: Callable[[], None]
    ) -> None:
        self._journal = journal
        self._attempt = attempt
        self._on_news = on_news
        started = attempt.events[0]
        assert isinstance(started, ev.RunStarted)
        self._session = started.session
        self._older: DistantRuns | None = None
        self.distant: set[str] = set()
        """The runs from before the latest ones that the ledger has been told of."""
        self._others = _writes.fold(journal, started, earlier, begin=_Writes, take=_Writes.copy)
        self._starts = self._others.starts
        self.seen = self._others.seen
        self.ledger = self._others.ledger
        self.ledger.hand_to(started.run_id)

    def own_write(self, key: str) -> Write | None:
        """The entry of this run's call, which it has once its intent is stored, unless it is a read."""
        return self.ledger.get(self._attempt.run_id, key)

    async def catch_up(self) -> None:
        for each in await self._attempt.relatives(dict(self.seen)):
            self._learn(each)

    async def recall(self, *fingerprints: str) -> None:
        """After `catch_up`, tell the ledger of the older runs that bear on this call. The rest are never loaded."""
        if len(self.seen) < REMEMBERED_RUNS:
            return
        store = self._journal.store
        if self._older is None:
            known = _distant.get(self._journal, self._session)
            self._older = await store.distant_runs(self._attempt.run_id, known)
            _distant.put(self._journal, self._session, self._older)
        same = [run_id for each in fingerprints for run_id in list(self._older.runs.get(each, ()))[-_RECALLED_RUNS:]]
        for run_id in [*self._older.runs.get(ALWAYS_APPROVED, ()), *same]:
            if run_id not in self.seen and run_id != self._attempt.run_id:
                for each in await store.relative(self._attempt.run_id, run_id):
                    self.distant.add(run_id)
                    self._learn(each)

    def is_of_session(self, run_id: str) -> bool:
        """Whether it is this run or a turn of its session, as opposed to a fork or a fork's source."""
        session, _ = self._starts.get(run_id, (None, 0.0))
        return run_id == self._attempt.run_id or (session is not None and session == self._session)

    def _learn(self, news: Relative) -> None:
        run = news.summary
        if run.last_seq < self.seen.get(run.id, 0):
            return  # A later call has overtaken this one.
        if any(isinstance(event, ev.ToolStarted | ev.ToolFinished) and event.effect != "read" for event in news.events):
            self._on_news()
        self._others.take(run.id, news.events)
        self.seen[run.id] = run.last_seq
        self._starts[run.id] = (run.session, run.created)
        if run.status != "running":
            self.ledger.end_attempt(run.id)

    def has_turn_between(self, session: str, start: float, end: float) -> bool:
        return any(other == session and start < created < end for other, created in self._starts.values())
