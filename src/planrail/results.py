"""What a run gives back: its result, its questions and what the guards found."""

from dataclasses import dataclass, field
from typing import Any, Literal

from planrail.messages import Effect, Message

Status = Literal["completed", "partial", "waiting", "failed", "cancelled"]
OVER = ("completed", "partial", "failed", "cancelled")
"""The statuses of a run that neither works nor waits."""
APPROVALS = ("approve", "plan")
"""The kinds of question that a later message of the user withdraws."""

YES_OR_NO = dict.fromkeys(("y", "yes", "true", "ok", "approve", "是", "是的", "好", "好的", "同意", "可以"), True)
YES_OR_NO |= dict.fromkeys(("confirm", "确认", "确定"), True)
YES_OR_NO |= dict.fromkeys(("n", "no", "false", "reject", "否", "不", "不要", "不同意", "拒绝"), False)
"""The words that count as `True` or `False` in an answer."""

QuestionKind = Literal["plan", "approve", "value", "outcome"]
Origin = Literal[
    "user", "instructions", "tool", "default", "derived", "code", "free", "assumed", "untraced", "untrusted"
]


@dataclass
class Usage:
    """What a run has spent, over all its attempts and everything nested in it."""

    model_calls: int = 0
    tool_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost: float | None = None
    """`None` if the price of any model call is unknown."""
    seconds: float = 0.0
    """Time at work. Waiting for a person does not count."""

    def __post_init__(self) -> None:
        if self.cost is None and not self.model_calls:
            self.cost = 0.0


@dataclass(frozen=True)
class Place:
    """One place in the evidence that holds a figure, in any form."""

    origin: Origin
    key: str = ""
    path: str = ""
    """Where in a result, such as `items[2].price`."""
    written: str = ""
    """The figure as it is written there: `0.18` for 18%."""
    quote: str = ""
    """The words around it. Empty for an earlier turn or a memory, since those can be deleted."""
    line: int | None = None
    """For a figure that a program calculated, the line."""


@dataclass(frozen=True)
class Source:
    """Where one argument, or one figure of an answer, came from."""

    value: Any
    origin: Origin
    parameter: str = ""
    """The argument's path, such as `flights[0].date`. Empty for a figure of an answer."""
    key: str = ""
    """The key of the event that holds the evidence: a tool's result or an answer. Empty for the task."""
    quote: str = ""
    """The evidence in a few words, or the derivation."""
    span: tuple[int, int] | None = None
    """Where a figure stands in the answer, or in a text that a call saves or sends."""
    identifies: bool = False
    """For an untraced or untrusted value: whether it says who or what the call acts on."""
    also: tuple[str, ...] = ()
    """The keys of other evidence that holds the same figure. `key` is then no likelier than they are."""
    record: dict[str, Any] | None = field(default=None, compare=False)
    """The object of a tool's result in which the value stands. Approvals have it, and calls that can be undone."""
    record_key: str = field(default="", compare=False)
    """The key of that result, if it is not `key`."""
    places: tuple[Place, ...] = ()
    """For a figure of an answer, the places that hold it, in the order in which they came. Up to 30 are kept."""


@dataclass(frozen=True)
class Finding:
    """Something that the user should know before trusting a result."""

    kind: str
    message: str
    tool: str | None = None
    parameter: str | None = None
    value: Any = None


@dataclass(frozen=True)
class Question:
    """Something that only a person can settle.

    `"plan"` and `"approve"` take `True`, `False`, a `Reject` or an edit, and `"approve"` also `"always"`.
    `"value"` takes the missing fact. `"outcome"` takes `"done"`, `"retry"` or `"skip"`.
    For a call, `data` holds `tool` and `args`.
    """

    id: str
    kind: QuestionKind
    text: str
    data: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Reject:
    """A no to a `"plan"` or `"approve"` question, with a reason that the model hears. In JSON: `{"reject": reason}`.

    ```python
    await agent.resume(result.id, answers={question.id: Reject("Refund only the postage.")})
    ```
    """

    reason: str

    def __bool__(self) -> bool:
        return False


@dataclass(kw_only=True)
class CallView:
    """One call of a tool, as the journal has it."""

    key: str
    seq: int
    tool: str
    args: dict[str, Any] = field(default_factory=dict)
    effect: Effect | None = None
    state: Literal["running", "done", "failed", "unknown"] = "running"
    """`unknown`: its attempt ended before a result was stored."""
    value: Any = None
    error: str | None = None
    message: str = ""
    ran: bool = True
    reused: str | None = None
    proposed: dict[str, Any] | None = None
    sources: list[Source] = field(default_factory=list)
    started: float = 0.0
    seconds: float = 0.0
    undone: bool = False


@dataclass(frozen=True)
class Change:
    """A call that changed something, or may have."""

    key: str
    tool: str
    args: dict[str, Any]
    certain: bool
    """False if its outcome is unknown, if it crashed, if its tool declares no effect, or if it is a remote agent."""


@dataclass(frozen=True)
class Result:
    """How a run ended, or what it waits for."""

    id: str
    status: Status
    output: Any = None
    questions: list[Question] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    error: str | None = None
    usage: Usage = field(default_factory=Usage)
    messages: list[Message] = field(default_factory=list, repr=False)
    """The whole conversation, with earlier turns and without the instructions: the `history=` of a next run."""
    calls: list[CallView] = field(default_factory=list, repr=False)
    """Every call of this run, in order, those that a guard answered or stopped included."""
    changes: list[Change] = field(default_factory=list, repr=False)
    """What the run changed according to its journal, whatever `output` says. Empty if it changed nothing."""
    agent: str | None = None
    """The name of the agent that answered or asks. After a handoff it is not the one that was run."""


@dataclass(frozen=True)
class ProgramResult:
    """What one program came to."""

    output: str
    """For the model: what it printed, the writes that it made, and its error with the line."""
    error: str | None = None
    """The code of the failed call that ended it, `"refused"` after a `Reject`, `"objection"` from a guard, or else
    `"mistake"`."""
    answered: bool = False
    answer: Any = None
    line: int | None = None
    """Where the error was."""
