"""Runs a copy of a program with its reads but without its writes, to find out which writes it would make."""

from collections import Counter
from typing import Any, NotRequired, TypedDict

from planrail._json import as_text, dumps
from planrail._text import clip
from planrail.errors import ToolError
from planrail.guards.provenance import trace_call
from planrail.runtime.programs.calls import Calls, Settled, guess_notice
from planrail.runtime.scope import Scope
from planrail.runtime.writes.path import vet
from planrail.runtime.writes.proposal import Caller, Consent, propose
from planrail.sandbox.compiler import SHOW, SLEEP, ProgramError
from planrail.sandbox.interpreter import PENDING, Call, Halt, Interpreter, UnknownName
from planrail.tools import Tool

_MAX_SAME_READS = 5

Answers = list[tuple[str, Any]]
"""What the user told a rehearsal, by the question, and need not be asked again."""


class Rehearsed(TypedDict):
    """What a rehearsal found, as the journal stores it."""

    calls: list[dict[str, Any]]
    """The writes to approve, each with its `tool`, `args`, `sources` and `line`."""
    seen: list[str]
    """All the writes that were reached, with those that will ask a question of their own."""
    tools: list[str]
    """Those of the writes that were reached, with one that was sent back."""
    answers: Answers
    problem: str
    """A mistake that the model should fix before anything is written."""
    line: int | None
    guesses: list[str]
    code: NotRequired[str]
    """That of a problem which is not an objection."""
    sentences: NotRequired[list[str]]
    """Those of the routines that it went on to call."""
    settled: NotRequired[dict[str, Settled]]


async def rehearse(
    scope: Scope, interpreter: Interpreter, calls: Calls, first: Call, answers: Answers, *, is_first: bool
) -> Rehearsed:
    """Run a copy of the program from its first write, and collect the writes that it would make.

    A call that needs the result of a write is left for another rehearsal, when the program gets there.

    The first rehearsal goes on past such a call. A later one ends at it, or a loop of them would take quadratic time.
    `answers` are those that an earlier rehearsal got and the program has not used yet.
    """
    rehearsal = _Rehearsal(scope, calls, answers, goes_on=is_first)
    try:
        await interpreter.rehearse(first, rehearsal.handle)
    except UnknownName as error:
        rehearsal.found.update({"problem": f"{error}. Nothing from line {first.site.line} on was run."})
        rehearsal.found["line"] = error.line
    except ProgramError:
        pass  # It may have failed only because the writes before it were not made.
    return rehearsal.found


def take_answer(answers: Answers, text: str) -> list[Any]:
    """The first answer to this question, if there is one. It is removed."""
    found = next((each for each in answers if each[0] == text), None)
    return [answers.pop(answers.index(found))[1]] if found else []


class _Rehearsal:
    """Serves the calls of a rehearsal: reads run, and writes are only noted."""

    def __init__(self, scope: Scope, calls: Calls, answers: Answers, *, goes_on: bool) -> None:
        self._scope, self._calls, self._unused, self._goes_on = scope, calls, list(answers), goes_on
        self.found = Rehearsed(calls=[], seen=[], tools=[], answers=list(answers), problem="", line=None, guesses=[])
        self._reads: Counter[str] = Counter()
        """Those since the latest write."""
        self._read_count = 0
        self._written_at: dict[str, int] = {}
        """How many reads had been made at each write."""

    async def handle(self, call: Call) -> Any:
        function = call.site.function
        if function in ("print", "find_tools", SHOW, SLEEP):
            return None
        if function == "answer" or (call.uses_pending and (function == "ask" or not self._goes_on)):
            raise Halt
        if call.uses_pending:
            self._halt_if_stuck(str(call.site.line), is_read=True)
            return PENDING
        scope = self._scope.child(f"line:{call.site.line}")
        if function == "ask":
            text = as_text(Calls.only_argument(call))
            if known := take_answer(self._unused, text):
                return known[0]
            self.found["answers"].append((text, await self._calls.ask(scope, text)))
            return self.found["answers"][-1][1]
        if function in self._calls.routines:
            called, values = await self._calls.enter_routine(scope, call)
            self.found.setdefault("sentences", []).extend([] if call.site.routine else [called.sentence])
            return values
        tool, args = self._calls.bind(call)
        guesses, asks = self._calls.computed.note(call, tool), await Calls.asks_approval(scope, tool, args)
        self._halt_if_stuck(self._calls.identify(tool, args), is_read=tool.effect != "write" and not asks)
        if tool.effect == "read" and not asks:
            return (await self._calls.make(scope, tool, args)).value
        if asks or tool.effect == "write":
            await self._calls.computed.store(scope)
            operands = [*map(as_text, guesses)] if self._calls.strict else []
            await self._collect(scope, tool, args, call.site.line, operands, asks=asks)
        return PENDING

    def _halt_if_stuck(self, name: str, *, is_read: bool) -> None:
        """Halt a loop that waits for a read to show a write's effect, which never comes in a rehearsal."""
        if is_read:
            self._reads[name] += 1
            self._read_count += 1
            is_stuck = self._reads[name] > _MAX_SAME_READS
        else:
            self._reads.clear()
            is_stuck = self._written_at.setdefault(name, self._read_count) < self._read_count
        if is_stuck:
            raise Halt

    async def _collect(
        self, scope: Scope, tool: Tool, args: dict[str, Any], line: int, operands: list[str], *, asks: bool
    ) -> None:
        """Put a write through the guards that its real call will meet, and list it if it needs the approval."""
        found, calls, limit = self.found, self._calls, self._scope.state.budget.limits.tool_calls
        found["tools"] += [tool.name] if tool.effect == "write" and tool.name not in found["tools"] else []
        try:
            args = tool.validate(args)
        except ToolError as error:
            raise self._send_back(f"{tool.name} was not called. {error.message}", line) from error
        if limit is not None and len(found["seen"]) >= limit:
            raise Halt
        found["seen"].append(name := calls.identify(tool, args))
        evidence, policy = self._scope.state.knowledge.evidence, self._scope.setup.guards.provenance
        sources = [] if policy == "off" else trace_call(evidence, tool.spec, args)
        guesses = [
            f"{source.parameter}={clip(dumps(source.value), 120)}"
            for source in sources
            if source.origin == "untraced" and policy == "ask" and (source.identifies or calls.strict or not asks)
        ]
        if untold := [each for each in operands or guesses if each.partition("=")[0] not in calls.told]:
            found["guesses"] = [each.partition("=")[0] for each in untold]
            raise self._send_back(f"{tool.name} was not called. {guess_notice(untold)}", line)
        key = calls.settled[name]["key"] if name in calls.settled else scope.key("values")
        proposal = propose(scope, tool, args, Caller("plan", calls.guesses), Consent(values_key=key))
        try:
            vetted = await vet(self._scope, proposal)
        except ToolError as error:
            found["code"] = error.code
            raise self._send_back(f"{tool.name} failed: {error.message}", line) from error
        if scope.state.questions_under(key):
            calls.settled[name] = Settled(key=key, name=calls.identify(tool, vetted.proposal.args))
            found["settled"] = calls.settled
        if vetted.objection:  # As the real call will fail, so the writes that this cuts off are not listed.
            raise ProgramError(f"{tool.name} failed: {vetted.objection}", code="blocked")
        if asks and vetted.joins_a_batch:
            found["calls"].append(vetted.proposal.shown(line=line).to_data())

    def _send_back(self, problem: str, line: int) -> Halt:
        self.found.update({"problem": problem, "line": line})
        return Halt()
