"""A program's calls as effects of the run, which its rehearsal and its real pass share."""

import ast
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice
from typing import Any, TypedDict

from planrail._json import as_text, digest, jsonable, scalars_in
from planrail.errors import ToolError
from planrail.events import Progress, RoutineCalled, ToolFinished
from planrail.guards.provenance import trace_literal
from planrail.journal.sources import COMPUTED
from planrail.language.numbers import numbers_in
from planrail.messages import ToolCall
from planrail.runtime.programs.routines import Routines
from planrail.runtime.questions import ask_user
from planrail.runtime.scope import Scope
from planrail.runtime.tool_calls import call_tool
from planrail.runtime.writes.proposal import Author, Caller, Consent, Guesses, Repeats, Undeclared
from planrail.runtime.writes.rules import asks_first
from planrail.sandbox.compiler import ProgramError
from planrail.sandbox.dataflow import Dataflow, Origins
from planrail.sandbox.interpreter import Call, plain
from planrail.sandbox.stubs import bind, functions_of, stub
from planrail.tools import Tool
from planrail.tools.expressions import is_numeric

_MAX_NAME_CHARS = 200
"""A longer text is prose, of which only the figures count."""
_MAX_SCALARS = 2_000
_MAX_PROSE_CHARS = 30_000

_FOUND_TOOLS = 8


class Computed:
    """Turns what a program computes from results into evidence, and nothing that the model only typed."""

    def __init__(
        self, scope: Scope, functions: Collection[str], untrusted: Collection[str], routines: Routines
    ) -> None:
        self._routines = routines
        self._evidence = scope.state.knowledge.evidence
        self._flow = Dataflow(functions)
        self._untrusted = untrusted
        self._origins: dict[Sequence[ast.expr], Origins] = {}
        self._values: dict[Any, None] = {}

    def add_program(self, tree: ast.Module) -> None:
        self._flow.add(tree)
        self._origins.clear()

    def note(self, call: Call, tool: Tool | None = None) -> list[float]:
        """Keep what this call's arguments have computed. Gives the numbers of its calculations that nobody gave."""
        if self._routines.vouches_for(call.site):
            self._values |= dict.fromkeys(self._routines.own_values(tool, call) if tool else ())
            return []
        values, written = [*call.args, *call.kwargs.values()], call.site.arguments
        is_spread = len(values) != len(written) or any(isinstance(each, ast.Starred) for each in written)
        pairs = (
            [(values, written)]
            if is_spread
            else [(value, (each,)) for value, each in zip(values, written, strict=True)]
        )
        guesses: list[float] = []
        for value, expressions in pairs:
            if expressions not in self._origins:
                self._origins[expressions] = self._flow.origins(expressions)
            if (origins := self._origins[expressions]).is_computed:
                guesses += self._note(plain(value), origins)
        return list(dict.fromkeys(guesses))

    async def store(self, scope: Scope) -> None:
        """Make what was noted evidence."""
        values = [value for value in self._values if value not in self._routines.doubted]
        self._values = {}
        await scope.record(COMPUTED, lambda: values, if_any=True)

    def _note(self, value: Any, origins: Origins) -> list[float]:
        operands = [float(each) for each in origins.parts if is_numeric(each)]
        sources = [trace_literal(self._evidence, int(each) if each.is_integer() else each) for each in operands]
        if guesses := sorted(source.value for source in sources if source.origin == "untraced"):
            return guesses
        if not origins.tools and all(source.origin == "free" for source in sources):
            return []  # Such as 1 + 1, or a count of things that the model typed.
        texts = [each for each in origins.whole | origins.parts if isinstance(each, str)]
        typed = {float(number) for text in texts for number in numbers_in(text)}
        typed |= {each for each in origins.whole if not isinstance(each, str)}
        # An address joined from a result and a typed domain is still the model's guess.
        is_pure = not any(isinstance(each, str) and any(map(str.isalnum, each)) for each in origins.parts)
        is_pure = is_pure and bool(origins.tools) and origins.tools.isdisjoint(self._untrusted)
        for scalar in islice(scalars_in(value), _MAX_SCALARS):
            is_name = isinstance(scalar, str) and len(scalar) <= _MAX_NAME_CHARS
            if is_name and is_pure and not any(scalar.casefold() in text.casefold() for text in texts):
                self._values[scalar] = None
                continue
            for number in map(float, numbers_in(scalar[:_MAX_PROSE_CHARS])) if isinstance(scalar, str) else [scalar]:
                if number not in typed and (number < 0 or self._evidence.find_stated(number) is None):
                    self._values[number] = None
        return []


class Settled(TypedDict):
    """A write whose guesses the user was asked about in a rehearsal."""

    key: str
    """That of its questions, whose answers the real call reads again."""
    name: str
    """What identifies the write with those answers in it."""


class Calls:
    """Binds and makes the calls of a sandbox's programs, and remembers which were made."""

    def __init__(self, scope: Scope, variables: Collection[str], *, strict: bool) -> None:
        """With `strict`, a number that nobody gave is sent back even where it could be marked or reported."""
        self._tools = scope.setup.tools
        tools = {each.name: each for each in scope.setup.tools}
        self.functions = {name: tools[spec.name] for name, spec in functions_of(t.spec for t in tools.values()).items()}
        untrusted = [name for name, tool in self.functions.items() if tool.untrusted]
        # Nothing says where a given variable came from, so it counts as the least trusted of the tools.
        self.routines = Routines(scope)
        sources = [*self.functions, *variables, "ask"]
        self.computed = Computed(scope, sources, untrusted and [*untrusted, *variables], self.routines)
        self.checks_values = scope.setup.guards.provenance != "off"
        self.strict = strict and scope.setup.guards.provenance == "ask"
        self.guesses: Guesses = "ask" if self.strict else "mark"
        self.told: set[str] = set()
        """The guesses that were sent back to the model. One that it makes again goes to the user."""
        self.settled: dict[str, Settled] = {}
        """For the current program, by what identifies each write as the model wrote it."""
        self.unmade: dict[str, str] = {}
        """The tools whose rehearsed writes were rejected or stopped, with the phrase for that, until they write."""
        self._made: set[str] = set()
        self._made_before_error: set[str] = set()
        self._undeclared: Counter[str] = Counter()
        """How often the current program has made each call of a tool that declares no effect."""
        self._undeclared_before_error: Counter[str] = Counter()
        self._has_new_effect = False
        """Whether the current program has run anything but reads."""
        self._outputs: set[str] = set()

    @staticmethod
    async def asks_approval(scope: Scope, tool: Tool, args: dict[str, Any]) -> bool:
        try:
            return await asks_first(scope, tool, tool.validate(args) if callable(tool.approve) else args)
        except ToolError:
            return False  # Its rule cannot judge these arguments, and the call will fail on them.

    @staticmethod
    def only_argument(call: Call) -> Any:
        values = [*call.args, *call.kwargs.values()]
        if len(values) != 1:
            raise ProgramError(f"{call.site.function} takes one argument.")
        return plain(values[0])

    def bind(self, call: Call) -> tuple[Tool, dict[str, Any]]:
        tool = self.functions[call.site.function]
        return tool, plain(bind(tool.spec, call.args, call.kwargs))

    async def enter_routine(self, scope: Scope, call: Call) -> tuple[RoutineCalled, dict[str, Any]]:
        """The call's event, and the arguments that the routine's body is then run with."""
        self.computed.note(call)
        await self.computed.store(scope)
        return self.routines.enter(call)

    def find(self, query: str) -> str:
        """The stubs of the tools that best match a query."""
        found = [each.name for each in self._tools.search(query, _FOUND_TOOLS)]
        return "".join(f"{stub(name, tool.spec)}\n" for name, tool in self.functions.items() if tool.name in found)

    def identify(self, tool: Tool, args: dict[str, Any]) -> str:
        """A digest of a call with validated arguments, so that it matches its row in an approval."""
        try:
            return digest([tool.name, tool.validate(args)])
        except ToolError:
            return digest([tool.name, args])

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

    async def ask(self, scope: Scope, text: str) -> Any:
        return jsonable((await ask_user(scope, text, "value", {})).answer)

    async def make(
        self, scope: Scope, tool: Tool, args: dict[str, Any], *, rehearsed: bool = False, approved: bool = False
    ) -> ToolFinished:
        """Make one of a program's calls. Raises `ProgramError` if it fails."""
        name = self.identify(tool, args)
        # After an error, a model sends the whole program again, with the writes that were made before it.
        repeats: Repeats = (
            "meant" if name in self._made else "never" if name in self._made_before_error else "after_another"
        )
        if repeats == "meant":  # A loop may be polling, so it gets no remembered result.
            scope.state.knowledge.calls.forget_results()
        await self.computed.store(scope)
        # A rehearsal has already told the model of the guesses in a write.
        author: Author = "plan" if rehearsed else "model"
        caller = Caller(author, self.guesses, repeats, self._if_undeclared(name))
        consent = Consent(approved, self.settled[name]["key"] if name in self.settled else "")
        finished = await call_tool(scope, ToolCall(tool.name, args), caller, consent)
        self._has_new_effect |= finished.ran and tool.effect != "read"
        if finished.error:
            raise ProgramError(f"{tool.name} failed: {finished.message}", code=finished.error)
        if name not in self._made_before_error:
            self._made.add(name)
        if tool.effect is None:
            self._undeclared[name] += 1
        return finished

    def _if_undeclared(self, name: str) -> Undeclared:
        """Such a call may be a write, so a program that is sent again does not just make it again.

        It may also be a read, whose old result is of no use once the program has changed something.
        """
        if self._undeclared[name] >= self._undeclared_before_error[name]:
            return "runs"
        return "asks" if self._has_new_effect else "is_reused"

    def close_program(self, output: str, *, failed: bool) -> Progress:
        """Note that a program has ended, and return whether its output was progress."""
        self._made_before_error = self._made_before_error | self._made if failed else set()
        self._made, self.settled = set(), {}
        self._undeclared_before_error = self._undeclared_before_error | self._undeclared if failed else Counter()
        self._undeclared = Counter()
        self._has_new_effect = False
        is_new = output not in self._outputs
        self._outputs.add(output)
        return "none" if not is_new else "neutral" if failed else "new"


def guess_notice(guesses: Sequence[str]) -> str:
    return (
        f"Neither the user nor any result gave {', '.join(guesses[:10])}. "
        'Do not guess: look it up with a function, or get it from the user with ask("...").'
    )
