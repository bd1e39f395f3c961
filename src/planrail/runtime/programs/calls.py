"""A program's calls as effects of the run, which its rehearsal and its real pass share."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from planrail import _keys
from planrail._json import as_text, digest, jsonable
from planrail.errors import ToolError
from planrail.events import DEFINED_IN, RoutineCalled, ToolFinished, ToolStarted, ValueRecorded
from planrail.messages import ToolCall
from planrail.runtime.false_results import lost_result
from planrail.runtime.pausing import pausing
from planrail.runtime.programs.ask_model import ask_model
from planrail.runtime.programs.computed import Computed
from planrail.runtime.programs.leaving import as_data
from planrail.runtime.programs.routines import Routines
from planrail.runtime.questions import ask_user
from planrail.runtime.scope import Scope
from planrail.runtime.tool_calls import call_tool
from planrail.runtime.writes.proposal import NO_CONSENT, Caller, Consent, Guesses
from planrail.runtime.writes.rules import Rules
from planrail.sandbox.compiler import Line, ProgramError
from planrail.sandbox.interpreter import PendingCall
from planrail.sandbox.queries import ModelQuery
from planrail.sandbox.stubs import bind, functions_of, stub
from planrail.tools import Tool

_FOUND_TOOLS = 8


@dataclass(frozen=True)
class Bound:
    """A program's call of a tool, with its arguments by name."""

    tool: Tool
    args: dict[str, Any]
    line: int

    @cached_property
    def valid_args(self) -> dict[str, Any]:
        """As an approval shows them. Those that are not valid stay as they are, and the call will fail on them."""
        try:
            return self.tool.validate(self.args)
        except ToolError:
            return self.args

    @cached_property
    def digest(self) -> str:
        """That of the tool and the arguments, by which equal calls are counted."""
        return digest_of(self.tool.name, self.valid_args)

    async def asks_approval(self, rules: Rules) -> bool:
        try:
            args = self.tool.validate(self.args) if callable(self.tool.approve) else self.args
            return await rules.asks_first(self.tool, args)
        except ToolError:
            return False  # Its rule cannot judge these arguments, and the call will fail on them.

    def is_finished_in(self, scope: Scope) -> bool:
        return scope.log.stored(ToolFinished, self._key_in(scope)) is not None

    def has_begun_in(self, scope: Scope) -> bool:
        return self.is_finished_in(scope) or scope.log.stored(ToolStarted, self._key_in(scope)) is not None

    def _key_in(self, scope: Scope) -> str:
        return _keys.child(scope.path, _keys.safe_name(f"tool:{self.tool.name}"), 0)


def digest_of(tool: str, args: dict[str, Any]) -> str:
    """What two calls share if they are the same. Stored rehearsals hold these digests."""
    return digest([tool, args])


def line_scope(program: Scope, line: int) -> Scope:
    scope = program.child(f"line:{line}")
    if earlier := earlier_program(program, line):
        key = _keys.child(scope.path, "record:defined_in", 0)
        if scope.log.stored(ValueRecorded, key) is None:
            scope.log.defer(ValueRecorded(key=key, name=DEFINED_IN, value=earlier))
    return scope


def earlier_program(running: Scope, line: int | None) -> str:
    """The key of the program that has this line, or "" for the one that is running or being rehearsed."""
    program = line.program if isinstance(line, Line) else ""
    return "" if _keys.is_within(running.path, program) else program


def only_argument(scope: Scope, call: PendingCall) -> Any:
    values = [*call.args, *call.kwargs.values()]
    if len(values) != 1:
        raise ProgramError(f"{call.site.function} takes one argument.")
    return as_data(scope, values[0])


def value_of(scope: Scope, finished: ToolFinished) -> Any:
    """What the program gets from a call. Raises `ProgramError` if it failed."""
    if finished.error:
        raise ProgramError(f"{finished.tool} failed: {finished.message}", code=finished.error)
    return lost_result(scope.say, finished) if finished.lost else finished.value


def guess_notice(guesses: Sequence[str]) -> str:
    return (
        f"Neither the user nor any result gave {', '.join(guesses[:10])}. "
        'Do not guess: look it up with a function, or get it from the user with ask("...").'
    )


class Calls:
    """Binds and makes the calls of a sandbox's programs."""

    def __init__(self, scope: Scope, variables: Collection[str], *, strict: bool) -> None:
        """With `strict`, a number that nobody gave is sent back even where it could be marked or reported."""
        self._scope = scope
        self._tools = scope.setup.tools
        tools = {each.name: each for each in scope.setup.tools}
        self.functions = {name: tools[spec.name] for name, spec in functions_of(t.spec for t in tools.values()).items()}
        self.routines = Routines(scope)
        untrusted = [name for name, tool in self.functions.items() if tool.untrusted]
        if untrusted:  # Nothing says where a given variable came from, so it counts as the least trusted of the tools.
            untrusted += variables
        self.computed = Computed(scope, [*self.functions, *variables, "ask"], untrusted, self.routines)
        self.strict = strict and scope.setup.guards.provenance == "ask"
        self.guesses: Guesses = "ask" if self.strict else "mark"
        self.told: set[str] = set()
        """The guesses that were sent back to the model. One that it makes again goes to the user."""

    def bind(self, call: PendingCall) -> Bound:
        tool = self.functions[call.site.function]
        return Bound(tool, as_data(self._scope, bind(tool.spec, call.args, call.kwargs)), call.site.line)

    def bind_in(self, program: Scope, call: PendingCall) -> Bound:
        try:
            return self.bind(call)
        except ProgramError:
            line_scope(program, call.site.line)  # Stored keys count a call that could not be bound too.
            raise

    async def make(self, scope: Scope, call: Bound, caller: Caller, consent: Consent = NO_CONSENT) -> ToolFinished:
        await self.computed.store(scope)
        if caller.repeats == "meant":  # A loop may be polling, so it gets no remembered result.
            scope.call_memory.forget_results()
        return await pausing(scope, partial(call_tool, scope, ToolCall(call.tool.name, call.args), caller, consent))

    async def enter_routine(self, scope: Scope, call: PendingCall) -> tuple[RoutineCalled, dict[str, Any]]:
        """The call's event, and the arguments that the routine's body is then run with."""
        self.computed.note(call)
        await self.computed.store(scope)
        return self.routines.enter(call)

    async def ask(self, scope: Scope, text: str) -> Any:
        return jsonable((await pausing(scope, partial(ask_user, scope, text, "value", {}))).answer)

    async def ask_model(self, scope: Scope, query: ModelQuery) -> list[Any]:
        answers = await ask_model(scope, query)
        self.computed.note_model_answers(answers, were_choices=query.choices is not None)
        return answers

    def find(self, query: str) -> str:
        """The stubs of the tools that best match a query."""
        found = [each.name for each in self._tools.search(query, _FOUND_TOOLS)]
        return "".join(f"{stub(name, tool.spec)}\n" for name, tool in self.functions.items() if tool.name in found)

    async def objection_to(self, scope: Scope, guesses: Sequence[float]) -> str | None:
        """What to tell the model about a calculation with numbers that nobody gave, if it has not been told."""
        if not self.strict:
            return None
        # Recorded, because a resume may know these numbers from a later result.
        untold = [text for text in map(as_text, guesses) if text not in self.told]
        if not (untold := await scope.record("planrail:guesses", lambda: untold, if_any=True)):
            return None
        self.told.update(untold)
        return guess_notice(untold)
