"""A session is a chain of runs. Each turn reads the others from the journal, so nothing is stored twice."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from planrail import events as ev
from planrail._phrases import phrase
from planrail._text import is_chinese
from planrail.conversation import answer_of, conversation_of, describe_call
from planrail.errors import RunNotFound
from planrail.journal import Attempt, Journal, RunView
from planrail.journal.family import REMEMBERED_RUNS
from planrail.journal.ledger import Ledger
from planrail.messages import Message
from planrail.results import Question, Result

APPROVALS = ("approve", "plan")

_UNKNOWN = "It was started and no result came, so it may have taken effect."


@dataclass(frozen=True)
class Turn:
    """An earlier run of the session, with an excerpt for each large result."""

    events: list[ev.Event]
    withdrawn: str = ""
    """What to say of the approvals that it still waited for when a newer turn began."""

    @property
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


async def earlier_ids(journal: Journal, session: str | None) -> tuple[str, ...]:
    if session is None:
        return ()
    ids = [run.id for run in reversed(await journal.runs(session=session, limit=REMEMBERED_RUNS))]
    if ids[:1] == [session]:  # A fork is the first turn of a session of its own, and remembers what its source did.
        for started, *_ in await journal._excerpts([session]):
            assert isinstance(started, ev.RunStarted)
            ids[:0] = started.earlier
    return tuple(ids[-REMEMBERED_RUNS:])


async def load_turns(journal: Journal, started: ev.RunStarted, *, withdraw: bool = False) -> list[Turn]:
    """The turns before this one. With `withdraw`, one that only waits for an approval from before is cancelled."""
    turns = []
    for events in await journal._excerpts(started.earlier):  # A deleted turn is forgotten.
        first = events[0]
        assert isinstance(first, ev.RunStarted)
        answered = {event.key for event in events if isinstance(event, ev.QuestionAnswered)}
        asked = [event for event in events if isinstance(event, ev.QuestionAsked) and event.key not in answered]
        stale = [each.question for each in asked if each.question.kind in APPROVALS and each.time < started.time]
        is_over = isinstance(last := events[-1], ev.RunEnded) and last.status in ("completed", "partial")
        if is_over or not stale or first.session != started.session:
            turns.append(Turn(events))
            continue
        turns.append(Turn(events, withdrawal(stale, is_chinese(first.task))))
        waits = isinstance(last, ev.QuestionAnswered) or (isinstance(last, ev.RunEnded) and last.status == "waiting")
        if withdraw and waits and all(each.question.kind != "outcome" for each in asked):
            with suppress(RunNotFound):
                await journal._withdraw(first.run_id, last.seq, turns[-1].withdrawn)
    return turns


def withdrawal(questions: Sequence[Question], chinese: bool) -> str:
    pending = []
    for question in questions:
        data = question.data
        steps = data["plan"].get("steps", ()) if isinstance(data.get("plan"), dict) else ()
        calls = [step for step in steps if step.get("id") in data.get("writes", ())] or data.get("calls") or [data]
        pending += [
            describe_call(call["tool"], call.get("args") or {}) if "tool" in call else question.text for call in calls
        ]
    return phrase("superseded", chinese, pending="; ".join(pending))


def history_of(turns: Sequence[Turn]) -> list[Message]:
    return conversation_of(turn.told for turn in turns)


def with_history(result: Result, started: ev.RunStarted, history: Sequence[Message]) -> Result:
    """A turn's result, with the session's earlier turns in its `messages`."""
    return result if started.history else replace(result, messages=[*history, *result.messages])


async def stored_result(journal: Journal, events: Sequence[ev.Event]) -> Result:
    """The result of a run that is over or waits."""
    view = RunView.fold(events)
    result = view.result
    assert result is not None
    return with_history(result, view.started, history_of(await load_turns(journal, view.started)))


class Family:
    """Keeps a run's ledger up with what its session's other turns and its forks do meanwhile."""

    def __init__(self, attempt: Attempt, earlier: Sequence[Turn], ledger: Ledger, on_news: Callable[[], None]) -> None:
        self._attempt, self._ledger, self._on_news = attempt, ledger, on_news
        self._starts: dict[str, tuple[str | None, float]] = {}
        self.seen: dict[str, int] = {}
        """The last seq that the ledger has of each other run."""
        for turn in earlier:
            self._take(turn.events[0].run_id, turn.events)

    async def catch_up(self) -> None:
        for relative in await self._attempt.relatives(dict(self.seen)):
            run = relative.summary
            if run.last_seq < self.seen.get(run.id, 0):
                continue  # A later call has overtaken this one.
            if any(
                isinstance(event, ev.ToolStarted | ev.ToolFinished) and event.effect != "read"
                for event in relative.events
            ):
                self._on_news()
            self._take(run.id, relative.events)
            self.seen[run.id], self._starts[run.id] = run.last_seq, (run.session, run.created)
            if run.status != "running":
                self._ledger.end_attempt(run.id)

    def has_turn_between(self, session: str, start: float, end: float) -> bool:
        return any(other == session and start < created < end for other, created in self._starts.values())

    def _take(self, run_id: str, events: Sequence[ev.Event]) -> None:
        for event in events:
            if event.seq > self.seen.get(run_id, 0):
                self._ledger.apply(event)
                self.seen[run_id] = event.seq
