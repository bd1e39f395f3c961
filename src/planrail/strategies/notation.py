"""The seam between planning and the language that a model writes its plans in."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Protocol

from planrail.guards.evidence.store import Evidence
from planrail.messages import Document, Image, Message, ModelRequest, ToolSpec
from planrail.plans import Plan, Step


@dataclass(frozen=True)
class StepReport:
    """What became of one step, as a replanning model is told."""

    step: Step
    state: Literal["done", "failed", "pending"]
    value: Any = None
    code: str = ""
    error: str = ""


@dataclass(frozen=True)
class Rejection:
    """A reply that was sent back, and why."""

    reply: str
    problems: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Brief:
    """All that a planner may know."""

    task: str
    mode: Literal["auto", "plan", "solve"]
    """`auto` may also answer, explore or split. `solve` has no tools, only arithmetic."""
    tools: Sequence[ToolSpec]
    now: datetime
    evidence: Evidence
    instructions: str = ""
    context: str = ""
    """For a part of a larger task: the user's original words and the results that the part builds on."""
    history: Sequence[Message] = ()
    """The session's earlier turns."""
    images: tuple[Image, ...] = ()
    documents: tuple[Document, ...] = ()
    progress: Sequence[StepReport] = ()
    """When replanning, the steps so far. The new plan holds only the remainder and may refer to those done."""
    previous: Plan | None = None
    """When replanning, the plan that is being replaced."""
    rejections: Sequence[Rejection] = ()
    calls_left: int = 0
    mentions_dates: bool = False
    traces_values: bool = True
    """False when the user has turned the provenance guard down."""
    strategies: Sequence[str] = ()
    """Those that a step may nest."""


@dataclass(frozen=True)
class Answer:
    """The request needs no plan. When replanning: there is no way forward, and this says why."""

    text: str


@dataclass(frozen=True)
class Explore:
    """The path depends on what is found, so go step by step."""

    reason: str
    opening: Message | None = None
    """The reply, if it already holds the first calls."""


@dataclass(frozen=True)
class Split:
    """The request is too big for one plan."""

    reason: str
    subtasks: Sequence[Any] = ()


Decision = Plan | Answer | Explore | Split


class Notation(Protocol):
    """How to ask one kind of model for a plan, and how to read what it writes."""

    def request(self, brief: Brief) -> ModelRequest: ...

    def read(self, reply: Message, brief: Brief) -> Decision:
        """Raise `PlanError` to send the reply back for repair."""

    def doubts(self, plan: Plan, brief: Brief) -> list[str]:
        """Reasons to ask for a better plan, beyond the checks that every plan gets. They never reject one for good."""
