"""A call that somebody proposes: who it is, and what the user has already agreed to."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from planrail import _keys
from planrail.journal.ledger import fingerprint
from planrail.questions.kinds import ShownCall
from planrail.results import Source
from planrail.tools import Tool

FindTool = Callable[[str], Tool | None]
"""Gives the tool that the agent at work has under a name."""

Author = Literal["model", "plan", "code"]
"""Who wrote a call, which decides who hears of its guesses first.

`model`: a model that can still correct it, so a guess is sent back before the user is asked.
`plan`: a model whose work was checked ahead, as a plan or a program's rehearsed write is, so a guess goes to the user.
`code`: the application, in a workflow or a plan of its own, whose values need no source.
"""

Guesses = Literal["mark", "ask", "mark_all", "report"]
"""What becomes of a value that traces to nothing.

`mark`: an approval that is due anyway marks a quantity or a date, and any other guess gets a question.
`ask`: every guess gets a question. `mark_all`: none does yet, since a step before the call may still find the value.
`report`: it is only a finding.
"""

Repeats = Literal["after_another", "never", "meant"]
"""When a write that was done in this run may be put to the user again, rather than answered with its old result.

`after_another`: once another call has run since. `meant`: at once, as in a program's loop.
`never`: it is taken for the old write, as when a failed program is sent again.
"""

Undeclared = Literal["runs", "is_reused", "asks"]
"""What becomes of a call that this run has made before, if its tool declares no effect and so may be a write."""


@dataclass(frozen=True)
class Caller:
    """Who makes a call, and how its guesses and repeats are to be read."""

    author: Author
    guesses: Guesses = "mark"
    repeats: Repeats = "after_another"
    undeclared: Undeclared = "runs"
    heard: int | None = None
    """How many steers its author had heard, if that is not the model of the call's own scope."""


@dataclass(frozen=True)
class Consent:
    """What the user agreed to about a call before it was made. It never covers a repeat."""

    approved: bool = False
    """They approved exactly these arguments, with the others of a plan or a program."""
    values_key: str = ""
    """Where they were asked about its guesses. `approved` is then for the call as they answered."""


MODEL = Caller("model")
CODE = Caller("code")
NO_CONSENT = Consent()


@dataclass(frozen=True)
class Proposal:
    """A call with valid arguments that has not run."""

    tool: Tool
    args: dict[str, Any]
    owner: str
    caller: Caller
    consent: Consent = NO_CONSENT
    key: str = ""
    """That of its effect. A write that is vetted ahead, for a batch, has none yet."""
    sources: list[Source] = field(default_factory=list)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the tool and the arguments, which equal calls share."""
        return fingerprint(self.tool.name, essential_args(self.tool, self.args), self.owner)

    @cached_property
    def fingerprints(self) -> tuple[str, ...]:
        """With the digest of the arguments as they are spelt, which formats 1 and 2 stored, and an edit still does."""
        if self.tool.has_plain_parameters:
            return (self.fingerprint,)
        as_spelt = fingerprint(self.tool.name, without_defaults(self.tool, self.args), self.owner)
        return tuple(dict.fromkeys([self.fingerprint, as_spelt]))

    def shown(self, *, line: int | None = None, step: str | None = None, routine: str = "") -> ShownCall:
        call = ShownCall(self.tool.name, self.args, self.sources, line, step, can_undo(self.tool), routine=routine)
        return replace(call, defaults=defaults_used(self.tool.spec.parameters, self.args))


def can_undo(tool: Tool) -> bool | None:
    """`None` for a tool that changes nothing itself."""
    return None if tool.effect == "read" or tool.nested else tool.undo is not None


def heeds_steers(tool: Tool) -> bool:
    """Whether a steer holds it back. A tool with no declared effect may write, and a rollback must always finish."""
    return tool.effect != "read" and not _keys.is_undo_tool(tool.name)


def defaults_used(parameters: dict[str, Any], args: dict[str, Any]) -> dict[str, Any]:
    """The values that a tool with this schema gives to what `args` leave out. `None` is no value."""
    declared = parameters.get("properties") or {}
    defaults = {name: each.get("default") for name, each in declared.items() if isinstance(each, dict)}
    return {name: value for name, value in defaults.items() if value is not None and name not in args}


def without_defaults(tool: Tool, args: dict[str, Any]) -> dict[str, Any]:
    return _without(defaults_used(tool.spec.parameters, {}), args)


def essential_args(tool: Tool, args: dict[str, Any]) -> dict[str, Any]:
    """What is equal for any two calls that give the tool equal values."""
    return _without(tool.normal_args(defaults_used(tool.spec.parameters, {})), tool.normal_args(args))


def _without(defaults: dict[str, Any], args: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in args.items() if value is not None and (name, value) not in defaults.items()}
