"""Typed questions. `Question.data` is the stored and public form, and only this module knows its keys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

from planrail._json import from_data, to_data
from planrail.results import Question, QuestionKind, Source

_MARKS = ("untraced", "untrusted")


def marked(sources: list[Source]) -> list[Source]:
    """The values that only a person may let through."""
    return [source for source in sources if source.origin in _MARKS]


@dataclass(frozen=True)
class Target:
    """A thing that a call names. Its record is in the source of `parameter`."""

    parameter: str
    tool: str
    """The tool whose result holds the record."""
    untrusted: bool = False
    is_from_earlier_turn: bool = False
    rivals: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    """Every record that could be meant, each with its tool, if there are several. The source then has none."""
    held_as: str | None = None
    """Set if the record may not be the thing's own: the field that holds the value, or "" if none does."""
    outdated: list[str] = field(default_factory=list)
    """The fields that the call sets, and that a write has changed since the record was read."""
    selected: dict[str, str] = field(default_factory=dict)
    """For `update(id, "status", new)`: by the path of the new value, the field that another argument names."""


@dataclass(frozen=True)
class ShownCall:
    """A call as a question shows it."""

    tool: str
    args: dict[str, Any]
    sources: list[Source] = field(default_factory=list)
    line: int | None = None
    """Where a program makes it."""
    step: str | None = None
    """Which step of a plan makes it."""
    can_undo: bool | None = None
    """`None` where that does not apply, as for a read, or was not stored."""
    targets: list[Target] = field(default_factory=list)
    old: dict[str, Any] = field(default_factory=dict)
    """The value that an argument would replace in its record, by the argument's path."""
    routine: str = ""
    """The routine in whose code `line` is, if any."""
    defaults: dict[str, Any] = field(default_factory=dict)
    """The values that the tool gives to the arguments which the call leaves out. Formats 1 and 2 did not store them."""

    def to_data(self) -> dict[str, Any]:
        data = {"tool": self.tool, "args": self.args, "sources": [to_data(each) for each in self.sources]}
        optional = {
            "line": self.line,
            "step": self.step,
            "can_undo": self.can_undo,
            "targets": [to_data(each, defaults=False) for each in self.targets] or None,
            "old": self.old or None,
            "routine": self.routine or None,
            "defaults": self.defaults or None,
        }
        return data | {name: value for name, value in optional.items() if value is not None}

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        sources = [from_data(Source, each) for each in _objects(data, "sources") if {"value", "origin"} <= each.keys()]
        targets = [
            from_data(Target, each) for each in _objects(data, "targets") if {"parameter", "tool"} <= each.keys()
        ]
        return cls(
            _get(data, "tool", str),
            _get(data, "args", dict),
            sources,
            line=data.get("line"),
            step=data.get("step"),
            can_undo=data.get("can_undo"),
            targets=targets,
            old=_get(data, "old", dict),
            routine=_get(data, "routine", str),
            defaults=_get(data, "defaults", dict),
        )


@dataclass(frozen=True)
class CallApproval:
    """May this call run?"""

    kind: ClassVar[QuestionKind] = "approve"
    call: ShownCall
    repeat: bool = False
    earlier: list[str] | None = None
    """The ids of the attempts that it would repeat. Format 1 did not store them."""
    parameters: dict[str, Any] = field(default_factory=dict)
    owner: str = ""
    """The nested agent whose tool it is."""

    @property
    def takes_a_value(self) -> bool:
        """Whether a bare value can answer it, by replacing the one value that it marks."""
        return len(marked(self.call.sources)) == 1

    def to_data(self) -> dict[str, Any]:
        data = self.call.to_data() | {"repeat": self.repeat, "parameters": self.parameters}
        optional = {"earlier": self.earlier, "owner": self.owner}
        return data | {name: value for name, value in optional.items() if value}


@dataclass(frozen=True)
class PlanApproval:
    """May this plan run?"""

    kind: ClassVar[QuestionKind] = "plan"
    plan: dict[str, Any]
    diff: dict[str, list[str]]
    writes: list[str]
    """The ids of the steps that write."""
    calls: list[ShownCall]
    also: list[ShownCall] = field(default_factory=list)
    """As for a batch."""

    def to_data(self) -> dict[str, Any]:
        calls = [call.to_data() for call in self.calls]
        return {"plan": self.plan, "diff": self.diff, "writes": self.writes, "calls": calls} | _also_data(self.also)


@dataclass(frozen=True)
class BatchApproval:
    """May these calls run? They cannot be edited."""

    kind: ClassVar[QuestionKind] = "plan"
    calls: list[ShownCall]
    program: str | None = None
    """The source of the program that makes them, if one does."""
    staying: list[ShownCall] = field(default_factory=list)
    """For an undo, the writes that it will not reverse."""
    also: list[ShownCall] = field(default_factory=list)
    """The other writes that wait for this answer, such as those that need no approval. It grants them nothing."""
    later: list[str] = field(default_factory=list)
    """For an undo, the ids of the attempts by which other runs have since written to the same things."""

    def to_data(self) -> dict[str, Any]:
        calls = {"calls": [call.to_data() for call in self.calls]} | _also_data(self.also)
        if self.staying:
            calls["staying"] = [call.to_data() for call in self.staying]
        if self.later:
            calls["later"] = self.later
        return calls if self.program is None else {"program": self.program} | calls


@dataclass(frozen=True)
class Guess:
    """What should a value be that nobody gave?"""

    kind: ClassVar[QuestionKind] = "value"
    call: ShownCall
    parameter: str
    guess: Any

    @property
    def guesses(self) -> list[Source]:
        """Format 1 stored no sources, and so only the first guess."""
        found = [Source(each.value, "untraced", each.parameter) for each in marked(self.call.sources)]
        return found or [Source(self.guess, "untraced", self.parameter)]

    def to_data(self) -> dict[str, Any]:
        return self.call.to_data() | {"parameter": self.parameter, "guess": self.guess}


@dataclass(frozen=True)
class UnknownOutcome:
    """What became of a call that has no result?"""

    kind: ClassVar[QuestionKind] = "outcome"
    call: ShownCall

    def to_data(self) -> dict[str, Any]:
        return {"tool": self.call.tool, "args": self.call.args}


@dataclass(frozen=True)
class StepReview:
    """Should a step that its plan marks for review run?"""

    kind: ClassVar[QuestionKind] = "value"
    step: str
    review: str

    def to_data(self) -> dict[str, Any]:
        return {"step": self.step, "review": self.review}


@dataclass(frozen=True)
class FormToFill:
    """A tool asks for the fields of a schema."""

    kind: ClassVar[QuestionKind] = "value"
    schema: dict[str, Any]

    def to_data(self) -> dict[str, Any]:
        return {"form": self.schema}


@dataclass(frozen=True)
class OpenQuestion:
    """A workflow, a plan or a program asks for a fact in its own words."""

    kind: ClassVar[QuestionKind] = "value"

    def to_data(self) -> dict[str, Any]:
        return {}


Approval = CallApproval | PlanApproval | BatchApproval
AboutCalls = Approval | Guess
Subject = Approval | Guess | UnknownOutcome | StepReview | FormToFill | OpenQuestion


def subject_of(question: Question) -> Subject:
    """What a question is about. Workflows and remote agents ask too, so any part of `data` may be missing."""
    data = question.data
    if question.kind == "approve":
        earlier = repeated_attempts(question) or None
        parameters = _get(data, "parameters", dict)
        call = ShownCall.from_data(data)
        return CallApproval(call, bool(data.get("repeat")), earlier, parameters, _get(data, "owner", str))
    if question.kind == "plan":
        calls = [ShownCall.from_data(each) for each in _objects(data, "calls")]
        also = [ShownCall.from_data(each) for each in _objects(data, "also")]
        if "program" in data:
            return BatchApproval(calls, _get(data, "program", str), also=also)
        if calls and "plan" not in data:
            staying = [ShownCall.from_data(each) for each in _objects(data, "staying")]
            return BatchApproval(calls, staying=staying, also=also, later=_get(data, "later", list))
        return PlanApproval(_get(data, "plan", dict), _get(data, "diff", dict), _get(data, "writes", list), calls, also)
    if question.kind == "outcome":
        return UnknownOutcome(ShownCall.from_data(data))
    if "guess" in data:
        return Guess(ShownCall.from_data(data), _get(data, "parameter", str), data["guess"])
    if "form" in data:
        return FormToFill(_get(data, "form", dict))
    if "review" in data:
        return StepReview(_get(data, "step", str), _get(data, "review", str))
    return OpenQuestion()


def repeated_attempts(question: Question) -> list[str]:
    """An approval's `earlier`, without the cost of reading its call."""
    attempts: list[str] = _get(question.data, "earlier", list)
    return attempts


def calls_in(subject: Subject) -> list[ShownCall]:
    if isinstance(subject, PlanApproval | BatchApproval):
        return subject.calls
    return [subject.call] if isinstance(subject, CallApproval | Guess | UnknownOutcome) else []


def also_in(subject: Subject) -> list[ShownCall]:
    return subject.also if isinstance(subject, PlanApproval | BatchApproval) else []


def with_calls(subject: AboutCalls, calls: list[ShownCall]) -> AboutCalls:
    if isinstance(subject, PlanApproval | BatchApproval):
        return replace(subject, calls=calls)
    return replace(subject, call=calls[0])


def with_details(text: str, details: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """A question's text with lines about its calls below the asker's words, and the data that tells them apart."""
    return "\n".join([text, *details]), {"detail_lines": len(details)} if details else {}


def with_warning(question: Question, warning: str) -> Question:
    """The question after a line about something that has gone wrong beside it."""
    return replace(question, text=f"{warning}\n{question.text}", data=question.data | {"warning": warning})


def warning_in(question: Question) -> str:
    """The line that `with_warning` has put first, with its line break, or nothing."""
    line = f"{question.data.get('warning')}\n"
    return line if question.text.startswith(line) else ""


def split_text(question: Question) -> tuple[str, list[str]]:
    """The asker's words, and the lines below them, which a front end that draws the calls itself leaves out."""
    words, *details = question.text.rsplit("\n", max(_get(question.data, "detail_lines", int), 0))
    return words, details


def can_approve_in_advance(question: Question) -> bool:
    """Whether `--yes` or an earlier "always" may answer it.

    Neither approves a marked value, a repeated write, or an undo that may wipe out a later write.
    """
    subject = subject_of(question)
    if not isinstance(subject, Approval) or (isinstance(subject, CallApproval) and subject.repeat):
        return False
    if isinstance(subject, BatchApproval) and subject.later:
        return False
    return not any(marked(call.sources) for call in calls_in(subject))


def is_about_the_same(question: Question, data: Mapping[str, Any]) -> bool:
    """Whether an answer to the question would stand for one with this data."""
    if any(question.data.get(name) != data.get(name) for name in ("tool", "args", "plan", "program")):
        return False
    # A plan or a program fixes its calls, although what is listed of them depends on what is known at the time.
    return "plan" in data or "program" in data or _bare_calls(question.data) == _bare_calls(data)


def _also_data(calls: list[ShownCall]) -> dict[str, Any]:
    """Without sources: nobody is asked to judge these values, and so there is no quote to erase later."""
    return {"also": [replace(call, sources=[]).to_data() for call in calls]} if calls else {}


def _bare_calls(data: Mapping[str, Any]) -> list[tuple[Any, Any]]:
    return [(each.get("tool"), each.get("args")) for each in _objects(data, "calls")]


def _get(data: Mapping[str, Any], name: str, kind: type) -> Any:
    value = data.get(name)
    return value if isinstance(value, kind) else kind()


def _objects(data: Mapping[str, Any], name: str) -> list[dict[str, Any]]:
    return [each for each in _get(data, name, list) if isinstance(each, dict)]
