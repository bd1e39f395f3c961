"""Takes out of a later turn's events what they only copied from a deleted turn: quotes, records and calls."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

from planrail import _keys
from planrail import events as ev
from planrail._json import from_data, to_data
from planrail._phrases import Phrases
from planrail.conversation import describe_call
from planrail.journal.ledger import attempt_of
from planrail.questions.kinds import (
    AboutCalls,
    CallApproval,
    ShownCall,
    UnknownOutcome,
    calls_in,
    split_text,
    subject_of,
    with_calls,
    with_details,
)
from planrail.questions.rendering import details_of
from planrail.results import Question, Source

ERASED = "[deleted]"

T = TypeVar("T")


@dataclass(frozen=True)
class Cited:
    """How later turns may name a turn and its calls."""

    key_prefix: str
    tools: set[str]
    writes: set[str]
    attempts: set[str]

    @classmethod
    def of(cls, events: list[ev.Event]) -> Self:
        calls = [event for event in events if isinstance(event, ev.ToolStarted | ev.ToolFinished)]
        writes = [call for call in calls if call.effect != "read"]
        described = {describe_call(call.tool, call.args) for call in writes}
        return cls(f"{events[0].run_id}/", {call.tool for call in calls}, described, set(map(attempt_of, writes)))


class Citations:
    """What one later turn holds of the deleted ones. A value that it used is its own, and stays."""

    def __init__(self, deleted: list[Cited], later: list[ev.Event]) -> None:
        """`later` are that turn's start and its questions."""
        started, *asked = later
        assert isinstance(started, ev.RunStarted)
        self._say = Phrases.for_task(started.task)
        self._prefixes = tuple(turn.key_prefix for turn in deleted)
        self._tools = {tool for turn in deleted for tool in turn.tools}
        self._writes = {write for turn in deleted for write in turn.writes}
        attempts = {attempt for turn in deleted for attempt in turn.attempts}
        self._about_their_writes = {
            each.question.id
            for each in asked
            if isinstance(each, ev.QuestionAsked) and _keys.earlier_attempt(each.key) in attempts
        }

    def remove(self, event: Any) -> Any:
        """From the JSON of an event."""
        if not isinstance(event, dict):
            return event
        changed = dict(event)
        if "sources" in event:
            changed["sources"] = [_changed(Source, each, self._source) for each in event["sources"]]
        if "questions" in event:
            changed["questions"] = [_changed(Question, each, self._question) for each in event["questions"]]
        if "question" in event:
            changed["question"] = _changed(Question, event["question"], self._question)
        if event.get("name") == "planrail:rehearsal":
            changed["value"] = self._in_rehearsal(event["value"])
        if "ending" in event:
            changed["ending"] = self.remove(event["ending"])
        return changed

    def _in_rehearsal(self, found: dict[str, Any]) -> dict[str, Any]:
        """It lists calls with their sources."""
        lists = {name: each for name, each in found.items() if isinstance(each, list)}
        return found | {name: [self._in_listed(item) for item in each] for name, each in lists.items()}

    def _in_listed(self, item: Any) -> Any:
        is_call = isinstance(item, dict) and {"tool", "args", "sources"} <= item.keys()
        return self.remove(item) if is_call else item

    def _source(self, source: Source) -> Source:
        if source.key.startswith(self._prefixes):
            source = replace(source, quote=ERASED)
        return replace(source, record=None) if self._has_cited_record(source) else source

    def _has_cited_record(self, source: Source) -> bool:
        return source.record is not None and (source.record_key or source.key).startswith(self._prefixes)

    def _call(self, call: ShownCall) -> ShownCall:
        gone = {source.parameter for source in call.sources if self._has_cited_record(source)}
        gone |= {each.parameter for each in call.targets if any(tool in self._tools for tool, _ in each.rivals)}
        return replace(
            call,
            sources=[self._source(source) for source in call.sources],
            targets=[target for target in call.targets if target.parameter not in gone],
            old={} if gone else call.old,
        )

    def _question(self, question: Question) -> Question:
        subject = subject_of(question)
        words, details = split_text(question)
        calls = calls_in(subject)
        if isinstance(subject, UnknownOutcome) and question.id in self._about_their_writes:
            text = question.text.replace(describe_call(subject.call.tool, subject.call.args), ERASED)
            return replace(question, text=text, data=question.data | {"args": {}})
        if not isinstance(subject, AboutCalls):
            return question
        if isinstance(subject, CallApproval) and subject.repeat:
            for repeated in self._writes - {describe_call(subject.call.tool, subject.call.args)}:
                words = words.replace(repeated, ERASED)
        data = question.data
        left = [self._call(call) for call in calls]
        if left != calls or _records(left) != _records(calls):
            stale = {*subject.to_data(), *with_details("", details)[1]}
            subject = with_calls(subject, left)
            details = details_of(subject, self._say) if details else []
            data = {name: value for name, value in data.items() if name not in stale} | subject.to_data()
        text, about = with_details(words, details)
        return replace(question, text=text, data=data | about)


def _records(calls: list[ShownCall]) -> list[Any]:
    """Sources compare equal whatever their records."""
    return [source.record for call in calls for source in call.sources]


def _changed(kind: type[T], data: Any, change: Callable[[T], T]) -> Any:
    """The JSON as it was stored, unless the change makes a difference."""
    before = from_data(kind, data)
    after = to_data(change(before))
    return data if after == to_data(before) else after
