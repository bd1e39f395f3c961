"""Everything that happens in a run. Stored events are the journal's format, so fields are only ever added."""

from collections.abc import Container
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

from planrail import _keys
from planrail._json import from_data, to_data
from planrail.messages import Billed, Document, Effect, FailedTry, Image, Message, ModelReply, ModelRequest
from planrail.results import Finding, Question, Source, Status, Usage

__all__ = [
    "Event",
    "FindingRaised",
    "ModelFailed",
    "ModelReplied",
    "ModelStarted",
    "PlanProposed",
    "ProgramEnded",
    "ProgramStarted",
    "QuestionAnswered",
    "QuestionAsked",
    "RoutineCalled",
    "RunEnded",
    "RunForked",
    "RunResumed",
    "RunStarted",
    "RunUndone",
    "SpeakerChanged",
    "Steered",
    "StepChanged",
    "StrategyChosen",
    "SubtaskChanged",
    "Superseded",
    "TextDelta",
    "Thought",
    "TodosChanged",
    "ToolFinished",
    "ToolStarted",
    "UndoEnded",
    "UndoStarted",
    "ValueRecorded",
    "WriteUndone",
]

StepState = Literal["waiting", "running", "done", "failed", "skipped"]
Progress = Literal["new", "neutral", "none"]
"""Whether a call taught the model something: a new result, a first mistake of its kind, or nothing."""
SpeakerCause = Literal["start", "transfer", "route", "gone"]
"""Why an agent speaks: it begins the turn, was handed it, was picked by `route`, or replaces one that was removed."""

BRIEFING = "planrail:briefing"
LOADED_SKILL = "planrail:skill"
"""The names of the records that hold what an agent was told of its skills and memories, and a skill that it loaded."""

DEFINED_IN = "planrail:defined_in"
"""The name of a record in a scope `line:N`, with the key of the earlier program whose line N that is."""
ITEMS = "planrail:items"
"""The name of the record that has the `scope` of each item of a `for_each`, and the start of its `text`."""

_KINDS: dict[str, type["Event"]] = {}


@dataclass(kw_only=True)
class Event:
    """`key` is a path of scopes, such as `plan#0/step:price#0/tool:quote#0`. `seq` counts from 1 within a run."""

    type: ClassVar[str]

    run_id: str = ""
    seq: int = 0
    time: float = 0.0
    key: str = ""

    def __init_subclass__(cls, *, name: str) -> None:
        cls.type = name
        _KINDS[name] = cls


@dataclass(kw_only=True)
class RunStarted(Event, name="run_started"):
    task: str
    now: str = ""
    """The local date and time, in ISO form, against which "tomorrow" is read."""
    timezone: str | None = None
    """The zone of `now`, as an IANA name or an offset, unless it is only that of the machine."""
    agent: str | None = None
    model: str = ""
    strategy: str = ""
    """The strategy's name and version, such as `react@1`."""
    instructions: str = ""
    session: str | None = None
    user: str | None = None
    """Whose run it is. Its forks and its undo are that user's too."""
    earlier: tuple[str, ...] = ()
    """The ids of the session's earlier runs that this one remembers."""
    history: tuple[Message, ...] = ()
    """Earlier turns that the caller brought."""
    context: Any = None
    context_type: str = ""
    """For a pydantic model, its class's name and required fields. It is looked for among loaded classes."""
    images: tuple[Image, ...] = ()
    documents: tuple[Document, ...] = ()
    plan: dict[str, Any] | None = None
    """A plan that the user supplied."""
    output_schema: dict[str, Any] | None = None
    output_type: str = ""
    """`module:name` of the output's class. It is looked up among loaded modules, never imported."""
    review_plan: bool = False
    """Whether every plan is put to the user, not only one that writes."""
    atomic: bool = False
    """Whether its writes are undone if it ends partial, failed or cancelled."""
    undoes: str | None = None
    """The run whose writes this one reverses."""
    key_scheme: int = 1
    """The rules that the run began under, and must be replayed under. A release that changes them adds one.

    From 2, the keys of a workflow's questions and of unordered model calls hold a digest of what they ask.

    From 3:

    - Earlier turns are shown as they were sent. Such a digest covers them, and so do the places in stored notes.
    - A failure that a write returns can fail its step or its program.
    - The pydantic models that a workflow gives a tool are stored without their unset fields.
    - A `Decimal` keeps its scale when it leaves a program.
    """
    launch: dict[str, Any] = field(default_factory=dict)
    """How a command built the agent, so that `planrail resume` can do the same. Never holds a key."""


@dataclass(kw_only=True)
class RunResumed(Event, name="run_resumed"):
    epoch: int
    model: str = ""
    retry: tuple[str, ...] = ()
    """The keys of failed calls that are now made again."""


@dataclass(kw_only=True)
class RunForked(Event, name="run_forked"):
    """The events before this one were copied from another run. Its approvals do not carry over."""

    source: str
    at: str = ""


@dataclass(frozen=True)
class StoredOutput:
    """JSON from which an output's type gives that output again, and the keys by which the type must read it."""

    read_by: Literal["aliases", "names", "both", "nothing"]
    data: Any = None


@dataclass(kw_only=True)
class RunEnded(Event, name="run_ended"):
    """The end of one attempt. A run that waits, fails or is cancelled can be resumed after it."""

    status: Status
    output: Any = None
    error: str | None = None
    questions: list[Question] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    """Where each figure of the answer came from."""
    retry: tuple[str, ...] = ()
    """The keys of calls that failed for a cause that may pass, which a resume makes again."""
    usage: Usage = field(default_factory=Usage)
    typed: StoredOutput | None = None
    """Set where the output's type would not read `output` back as the same value."""
    partial_answer: str = ""
    """What a strategy that fell short had to tell the user, without the runtime's report."""

    @property
    def answer(self) -> Any:
        """What an end user may be shown, or `None`. Never a report, which quotes results and advises the developer."""
        return self.output if self.status == "completed" else self.partial_answer or None


@dataclass(kw_only=True)
class Steered(Event, name="steered"):
    """Words that the user added while the run was under way. Any process may store one."""

    text: str


@dataclass(kw_only=True)
class Superseded(Event, name="superseded"):
    """A newer turn of the session has stopped the run. If it is resumed, each further write needs a new approval."""

    by: str


@dataclass(kw_only=True)
class ModelStarted(Event, name="model_started"):
    """Passed to `on_event` but not stored."""

    model: str
    purpose: str
    request: ModelRequest | None = None
    """What the model is sent. The event's JSON form leaves it out."""


@dataclass(kw_only=True)
class TextDelta(Event, name="text_delta"):
    """A piece of a reply as it streams; passed to `on_event` but not stored. `reset` withdraws this key's text."""

    text: str = ""
    channel: Literal["text", "reasoning", "reset"] = "text"


Reference = str | tuple[int, int]
"""The digest of a part, or a slice of the same list in the base request."""


@dataclass(kw_only=True)
class StoredRequest:
    """What a model was sent, with each part stored once. `journal/requests.py` writes and reads it."""

    number: int
    """Counts from 1 within a run."""
    base: int | None = None
    messages: list[Reference] = field(default_factory=list)
    tools: list[Reference] = field(default_factory=list)
    settings: str = ""
    parts: dict[str, Any] = field(default_factory=dict)
    """The messages, tools and settings that the run had not stored before, by digest."""
    borrowed: dict[str, str] = field(default_factory=dict)
    """In format 2, for a message that an earlier turn of the session holds, the id of that run."""
    opening: int | None = None
    """If it goes on with the turn's own conversation, which of the messages opens that."""
    reply: str = ""
    """The digest by which later requests name the reply."""


Piece = str | tuple[int, int] | int
"""Of a body: its own text, a range of the bytes of its base, or how many bytes of an attachment were left out."""


@dataclass(kw_only=True)
class StoredExchange:
    """One try of a model call, as it went over the wire. `journal/exchanges.py` writes and reads it."""

    number: int
    """Counts from 1 within a run."""
    model: str
    url: str
    status: int | None = None
    error: str = ""
    sent: list[Piece] = field(default_factory=list)
    """Empty once the bodies have been erased."""
    base: int = 0
    base_run: str = ""
    """The earlier turn that holds the exchange numbered `base`, if this run does not."""
    received: str = ""
    packed: str = ""
    """In place of a long `received`: its bytes, compressed with zlib and written in base64."""
    unkept: int = 0


@dataclass(kw_only=True)
class ModelReplied(Event, name="model_replied"):
    reply: ModelReply
    purpose: str = "act"
    input_hash: str = ""
    seconds: float = 0.0
    request: StoredRequest | None = None
    retries: tuple[FailedTry, ...] = ()
    steers: int = 0
    """How many of the run's steers the request held."""
    billed: tuple[Billed, ...] = ()
    """What the models that failed before a fallback answered have charged."""
    exchanges: tuple[StoredExchange, ...] = ()


@dataclass(kw_only=True)
class ModelFailed(Event, name="model_failed"):
    """A model call that gave no reply. A compaction or a resume may try it again, under the same key."""

    model: str
    error: str = ""
    """Empty if the run was stopped during the call."""
    purpose: str = "act"
    seconds: float = 0.0
    request: StoredRequest | None = None
    retries: tuple[FailedTry, ...] = ()
    billed: tuple[Billed, ...] = ()
    """What was charged for replies that could not be used."""
    exchanges: tuple[StoredExchange, ...] = ()


@dataclass(kw_only=True)
class Thought(Event, name="thought"):
    """A section of a reply that a planner set apart, such as `planning` or `reasoning`."""

    section: str
    text: str


@dataclass(kw_only=True)
class ToolStarted(Event, name="tool_started"):
    """The intent to run a tool. For a write it is on disk before the tool starts."""

    tool: str
    args: dict[str, Any] = field(default_factory=dict)
    effect: Effect | None = None
    call_id: str = ""
    """The id that the model gave the call, if a model made it."""
    sources: list[Source] = field(default_factory=list)
    proposed: dict[str, Any] | None = None
    """The original arguments, where the user changed them."""
    idempotent: bool = False
    nested: bool = False
    """The tool only works through effects of the run, as another agent does."""
    owner: str = ""
    """The nested agent whose tool this is, if the run's own agent does not have it."""
    fingerprint: str = ""
    """The same for calls that differ only in spelling, such as a default that is stated."""
    input_hash: str = ""
    attempt: str = ""
    """A random name for this start of a call that is not a read. A fork's copy has the same."""


@dataclass(kw_only=True)
class ToolFinished(Event, name="tool_finished"):
    """The end of a call. One that a guard answered or stopped has no `ToolStarted` and `ran` is false."""

    tool: str
    args: dict[str, Any] = field(default_factory=dict)
    effect: Effect | None = None
    call_id: str = ""
    value: Any = None
    images: tuple[Image, ...] = ()
    """The pictures whose markers stand in `value`, less those that the run has stored already."""
    error: str | None = None
    """An error code, such as `not_found`, `timeout`, `refused` or `unknown_tool`."""
    message: str = ""
    """The error in words, or a note to the model about a result."""
    ran: bool = True
    in_doubt: bool = False
    """The error came after a request may have left, so the call may have taken effect."""
    unforeseen: bool = False
    """The write did not raise the error itself, as with a missing key. Whatever its code, it may have got halfway."""
    untrusted: bool = False
    """The result comes from outsiders."""
    shadows: bool = False
    """The tool is the user's, though one of the runtime's has its name."""
    excerpt: bool = False
    """`value` holds only the ends of a large result. Later turns of a session read such a copy."""
    lost: bool = False
    """The call took effect, but `value` only stands in for what it returned."""
    faults: int = 0
    """How many executions found the tool's service down."""
    retries: list[str] = field(default_factory=list)
    """The error of each execution that was tried again."""
    reused: str | None = None
    """The key of the earlier call whose result stands for this one. `value` is not stored again."""
    proposed: dict[str, Any] | None = None
    """The original arguments, where the user changed them."""
    memo: dict[str, Any] = field(default_factory=dict)
    """What a tool of the toolbox has kept for its undo, such as a file's old content."""
    progress: Progress = "new"
    owner: str = ""
    fingerprint: str = ""
    input_hash: str = ""
    seconds: float = 0.0


@dataclass(kw_only=True)
class UndoStarted(Event, name="undo_started"):
    """A pass over the writes to undo. Until it has ended, a resume goes on with it and runs no strategy."""

    ending: RunEnded | None = None
    """How an atomic run had come to end, before it began to undo its own writes."""


@dataclass(kw_only=True)
class UndoEnded(Event, name="undo_ended"):
    """Has the key of its `UndoStarted`."""


@dataclass(kw_only=True)
class RunUndone(Event, name="run_undone"):
    """Another run has begun to undo this one's writes, so this one can never go on. It may follow the last end."""

    by: str


@dataclass(kw_only=True)
class WriteUndone(Event, name="write_undone"):
    """Has the key of the call that was reversed, and is stored in that call's run. It may follow the last end."""

    tool: str
    args: dict[str, Any] = field(default_factory=dict)
    attempt: str = ""
    """Names the call's execution, as the copy of it in a fork does too."""


@dataclass(kw_only=True)
class QuestionAsked(Event, name="question_asked"):
    question: Question


@dataclass(kw_only=True)
class QuestionAnswered(Event, name="question_answered"):
    """Has the key of its `QuestionAsked`."""

    question_id: str
    answer: Any = None
    reason: str = ""
    """Why the user said no, from a `Reject`. `answer` is then `False`."""
    always: bool = False
    """Whether the user said "always", which also approves the tool for the session. `answer` is then `True`."""
    withdrawn: bool = False
    """Whether nobody answered, and a steer closed the approval. `answer` is then `False`."""


@dataclass(kw_only=True)
class ValueRecorded(Event, name="value_recorded"):
    name: str
    value: Any = None


@dataclass(kw_only=True)
class StrategyChosen(Event, name="strategy_chosen"):
    """What `"auto"` or a router chose, and why."""

    strategy: str
    reason: str = ""


@dataclass(kw_only=True)
class SpeakerChanged(Event, name="speaker_changed"):
    """The text and the calls that follow are this agent's. One whose key has no `/` is speaking to the user."""

    agent: str | None
    cause: SpeakerCause
    previous: str | None = None
    """Who spoke before. At a start it is the same agent if the session was left with that one, and else `None`."""
    reason: str = ""
    """What the previous agent's model gave as its reason."""
    strategy: str = ""
    model: str = ""
    """The agent's own model. Empty if it uses the run's."""


@dataclass(kw_only=True)
class PlanProposed(Event, name="plan_proposed"):
    """A plan, or a new version of one. All versions and their steps share `plan_id`, the scope that runs them."""

    plan_id: str
    plan: dict[str, Any]
    version: int = 1
    reason: str = ""
    diff: dict[str, list[str]] = field(default_factory=dict)
    """Step ids under `added`, `removed` and `changed`, against the version before."""
    kept: list[str] | None = None
    """The steps whose earlier results stand, so that they do not run again."""


@dataclass(kw_only=True)
class StepChanged(Event, name="step_changed"):
    """The keys of the step's own effects start with `scope`."""

    plan_id: str
    step: str
    state: StepState
    scope: str = ""
    detail: str = ""
    """Its result, or why it failed or was skipped. Of a tool's result, which its call has whole, only the start."""
    unexpected: str = ""
    """Why the result of a step that is done contradicts its `expect`."""


@dataclass(kw_only=True)
class ProgramStarted(Event, name="program_started"):
    """The keys of the program's effects start with its own. A call's also holds `line:N#k`, which gives its line."""

    source: str
    """The program, and after it the source of each routine that it uses."""
    routines: dict[str, int] = field(default_factory=dict)
    """The line at which each of those starts."""
    files: dict[str, str] = field(default_factory=dict)
    """The name of each one's file, unless that has changed since the run took its copy."""
    file_lines: dict[str, list[int]] = field(default_factory=dict)
    """For each line of those, its line in that file, or 0 for a blank one between two parts."""

    @property
    def own_source(self) -> str:
        """The program without the routines that stand after it."""
        if not self.routines:
            return self.source
        return "\n".join(self.source.split("\n")[: min(self.routines.values()) - 1])


@dataclass(kw_only=True)
class ProgramEnded(Event, name="program_ended"):
    """Has the key of its `ProgramStarted`."""

    printed: str = ""
    error: str | None = None
    line: int | None = None
    """Where the error arose or, if that was in a function of an earlier program, the line that called it."""
    arose_in: str | None = None
    """The key of that earlier program."""
    arose_at: int | None = None
    """The line there."""
    file: str | None = None
    """The name of the routine's file, if `line` is in a routine."""
    file_line: int | None = None
    raised: str | None = None
    """The words of a `raise ValueError` in its own code, if that was the error."""


@dataclass(kw_only=True)
class RoutineCalled(Event, name="routine_called"):
    """Its key starts with that of the program in which the routine runs."""

    name: str
    args: dict[str, Any] = field(default_factory=dict)
    sentence: str = ""
    """The routine's first line, with these values in it."""


@dataclass(kw_only=True)
class SubtaskChanged(Event, name="subtask_changed"):
    """A node of a decomposition. `scope` identifies it, and the root's `parent` is `None`."""

    scope: str
    task: str
    state: StepState
    parent: str | None = None
    detail: str = ""


@dataclass(kw_only=True)
class TodosChanged(Event, name="todos_changed"):
    items: list[dict[str, str]]
    """Each has `text` and a `state`: `pending`, `doing` or `done`."""


@dataclass(kw_only=True)
class FindingRaised(Event, name="finding_raised"):
    finding: Finding


def event_to_data(event: Event) -> dict[str, Any]:
    """An event as a JSON object with its `type`."""
    if isinstance(event, ModelStarted):  # A stream of events would carry the whole conversation at every turn.
        event = replace(event, request=None)
    return {"type": event.type, **to_data(event)}


def event_from_data(data: dict[str, Any]) -> Event:
    """The inverse of `event_to_data`. Raises `KeyError` or `ValueError` for anything else."""
    return from_data(_KINDS[data["type"]], data)


def enclosing(key: str, scopes: Container[str]) -> str:
    """The innermost of these scopes that holds a key, or ""."""
    while key and key not in scopes:
        key = _keys.parent(key)
    return key
