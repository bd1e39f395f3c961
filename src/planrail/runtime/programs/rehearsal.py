"""Runs a copy of a program with its reads but without its writes, to find out which writes it would make."""

from typing import Any, TypedDict

from planrail._json import as_text, dumps, jsonable, to_data
from planrail._text import clip
from planrail.errors import ToolError
from planrail.guards.provenance import trace_call
from planrail.runtime.programs.calls import Calls, guess_notice
from planrail.runtime.scope import Scope
from planrail.runtime.tool_calls import would_repeat
from planrail.sandbox.compiler import SHOW, ProgramError
from planrail.sandbox.interpreter import PENDING, Call, Halt, Interpreter, UnknownName, plain
from planrail.tools import Tool


class Rehearsed(TypedDict):
    """As the journal stores it."""

    calls: list[dict[str, Any]]
    """The writes to approve, each with its `tool`, `args`, `sources` and `line`."""
    seen: list[str]
    """All the writes that were reached, with those that will ask a question of their own."""
    answers: list[tuple[str, Any]]
    problem: str
    """A mistake that the model should mend before anything is written."""
    line: int | None
    guesses: list[str]


async def rehearse(scope: Scope, interpreter: Interpreter, calls: Calls, first: Call) -> Rehearsed:
    """It ends early where an argument needs the result of a write. The program is rehearsed again from there."""
    rehearsal = _Rehearsal(scope, calls)
    try:
        await interpreter.rehearse(first, rehearsal.handle)
    except UnknownName as error:
        rehearsal.found.update({"problem": f"{error} Nothing from its first write on was run.", "line": error.line})
    except ProgramError:
        pass  # It may have failed only because the writes before it were not made.
    return rehearsal.found


class _Rehearsal:
    def __init__(self, scope: Scope, calls: Calls) -> None:
        self._scope, self._calls = scope, calls
        self.found = Rehearsed(calls=[], seen=[], answers=[], problem="", line=None, guesses=[])

    async def handle(self, call: Call) -> Any:
        function = call.site.function
        if function in ("print", "find_tools", SHOW):
            return None
        if function == "answer" or call.uses_pending:
            raise Halt
        scope = self._scope.child(f"line:{call.site.line}")
        if function == "ask":
            text = as_text(jsonable(plain(Calls.only_argument(call))))
            self.found["answers"].append((text, await self._calls.ask(scope, text)))
            return self.found["answers"][-1][1]
        tool, args = self._calls.bind(call)
        guesses = self._calls.computed.note(call)
        if tool.effect == "read" and not Calls.asks_approval(tool):
            finished = await self._calls.make(scope, tool, args)
            if finished.error:
                raise ProgramError(f"{tool.name} failed: {finished.message}")
            return finished.value
        if Calls.asks_approval(tool):
            await self._calls.computed.store(scope)
            await self._collect(tool, args, call.site.line, [*map(as_text, guesses)] if self._calls.strict else [])
        return PENDING

    async def _collect(self, tool: Tool, args: dict[str, Any], line: int, operands: list[str]) -> None:
        found, calls, limit = self.found, self._calls, self._scope.state.budget.limits.tool_calls
        try:
            args = tool.validate(args)
        except ToolError as error:
            raise self._send_back(f"{tool.name} was not called. {error.message}", line) from error
        if limit is not None and len(found["seen"]) >= limit:
            raise Halt
        found["seen"].append(calls.identify(tool, args))
        evidence, policy = self._scope.state.knowledge.evidence, self._scope.setup.guards.provenance
        sources = [] if policy == "off" else trace_call(evidence, tool.spec, args)
        guesses = [
            f"{source.parameter}={clip(dumps(source.value), 120)}"
            for source in sources
            if source.origin == "untraced" and policy == "ask" and (source.identifies or calls.strict)
        ]
        if untold := [each for each in operands or guesses if each.partition("=")[0] not in calls.told]:
            found["guesses"] = [each.partition("=")[0] for each in untold]
            raise self._send_back(f"{tool.name} was not called. {guess_notice(untold)}", line)
        if not guesses and not await would_repeat(self._scope, tool.name, args):
            traced = [to_data(source) for source in sources]
            found["calls"].append({"tool": tool.name, "args": args, "sources": traced, "line": line})

    def _send_back(self, problem: str, line: int) -> Halt:
        self.found.update({"problem": problem, "line": line})
        return Halt()
