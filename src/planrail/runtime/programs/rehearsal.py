"""Runs a copy of a program with its reads but without its writes, to find out which writes it would make."""

from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from planrail._json import as_text, dumps
from planrail._text import clip
from planrail.errors import ToolError
from planrail.events import ToolFinished
from planrail.guards.provenance import trace_call
from planrail.runtime.programs.calls import (
    Bound,
    Calls,
    digest_of,
    earlier_program,
    guess_notice,
    line_scope,
    only_argument,
    value_of,
)
from planrail.runtime.programs.reads import Reads, is_plain_read
from planrail.runtime.programs.resending import Resending
from planrail.runtime.scope import Scope
from planrail.runtime.writes.proposal import Caller, Consent, Proposal
from planrail.sandbox.compiler import ASK_MODEL, SHOW, SLEEP, ProgramError
from planrail.sandbox.interpreter import PENDING, Halt, Interpreter, PendingCall, UnknownName
from planrail.sandbox.queries import ModelQuery

_MAX_SAME_READS = 5

Gap = Literal["needs_result", "reads_after_write", "fails", "repeats", "keeps_changing", "delegates", "unseen"]
"""Why a rehearsal's list may not be all the writes."""


@dataclass
class Settled:
    """A write whose guesses the user was asked about in a rehearsal."""

    key: str
    """That of its questions, whose answers the real call reads again."""
    name: str
    """The digest of the write with those answers in it."""


@dataclass
class Rehearsed:
    """What a rehearsal found. The journal stores it under these names."""

    calls: list[dict[str, Any]] = field(default_factory=list)
    """The writes to approve, each with its `tool`, `args`, `sources` and `line`."""
    agreed: list[int] = field(default_factory=list)
    """The places in `calls` of those that the user agreed to along with their values, which need no other question."""
    unasked: list[dict[str, Any]] = field(default_factory=list)
    """Likewise, the new writes that need no approval."""
    seen: list[str] = field(default_factory=list)
    """The digests of all the writes that were reached, with those that will ask a question of their own."""
    gaps: dict[Gap, int] = field(default_factory=dict)
    """Each with the line at which it first arose."""
    gaps_in: dict[Gap, str] = field(default_factory=dict)
    """Where that line is an earlier program's, the key of that program."""
    tool_calls: int = 0
    """How many the program will make on this path, with its reads."""
    answers: list[tuple[str, Any]] = field(default_factory=list)
    """What the user has told this rehearsal or an earlier one, by the question, and the program has not used yet."""
    paid: list[tuple[str, str]] = field(default_factory=list)
    """The digest and the scope of each read that may have called a model."""
    settled: dict[str, Settled] = field(default_factory=dict)
    """By the digest of each write as the model wrote it."""
    sentences: list[str] = field(default_factory=list)
    """Those of the routines that it went on to call."""
    problem: str = ""
    """A mistake that the model should fix before anything is written."""
    code: str = "objection"
    line: int | None = None
    line_in: str = ""
    """The key of the earlier program that has the line, if this one does not."""
    tools: list[str] = field(default_factory=list)
    """That of the write which has the problem."""
    guesses: list[str] = field(default_factory=list)


@dataclass
class Handover:
    """What a program's rehearsals have been told or have paid for, and the program does not get again."""

    answers: list[tuple[str, Any]] = field(default_factory=list)
    paid: dict[str, deque[str]] = field(default_factory=dict)
    settled: dict[str, Settled] = field(default_factory=dict)

    def add(self, found: Rehearsed) -> None:
        self.answers = found.answers
        self.settled |= found.settled
        for digest, scope in found.paid:
            self.paid.setdefault(digest, deque()).append(scope)


def take_answer(answers: list[tuple[str, Any]], text: str) -> list[Any]:
    """The first answer to this question, if there is one. It is removed."""
    found = next((each for each in answers if each[0] == text), None)
    return [answers.pop(answers.index(found))[1]] if found else []


Reach = Literal["all", "known", "one", "nowhere"]
"""How far a rehearsal goes: past the calls that need a write's result, up to the first of them, or one write.

One that goes nowhere makes no copy, and only checks the write at which the program waits.
"""


class Rehearsal:
    """Serves the calls of the copy: reads run, and writes are only noted."""

    def __init__(
        self,
        scope: Scope,
        interpreter: Interpreter,
        calls: Calls,
        handover: Handover,
        reach: Reach,
        resending: Resending,
    ) -> None:
        self._resending = resending.for_rehearsal()
        self._scope = scope
        self._interpreter = interpreter
        self._reads = Reads(scope, interpreter, calls, self._is_unread)
        self._calls = calls
        self._handover = handover
        self._reach = reach
        self._found = Rehearsed(answers=list(handover.answers))
        self._unused_answers = list(handover.answers)
        self._results: dict[str, ToolFinished] = {}
        self._paid_reads: Counter[str] = Counter()
        self._reads_since_write: Counter[str] = Counter()
        self._read_count = 0
        self._written_at: dict[str, int] = {}
        """How many reads had been made at each write."""

    async def run(self, first: PendingCall) -> Rehearsed:
        """Go on from the write at which the program waits. Raises `Stopped` if the limits leave too little for it."""
        try:
            if self._reach == "nowhere":
                self._note_gap("unseen", first.site.line)
                with suppress(Halt):
                    await self._handle(first)
            elif undecided := await self._interpreter.rehearse(first, self._handle, is_first=self._reach == "all"):
                self._note_gap("needs_result", undecided)
        except UnknownName as error:
            self._send_back(f"{error}. Nothing from line {first.site.line} on was run.", error.line)
        except ProgramError as error:  # It may have failed only because the writes before it were not made.
            self._note_gap("fails", error.line or first.site.line)
        return self._found

    async def _handle(self, call: PendingCall) -> Any:
        function = call.site.function
        if function in ("print", "find_tools", SHOW, SLEEP):
            return None
        if function == "answer":
            raise Halt
        if self._reach == "one" and self._found.seen:
            raise self._stop("keeps_changing", call.site.line)
        if call.uses_pending:
            return self._pass_over(call)
        if function in self._calls.functions and function not in self._calls.routines:
            return await self._call_tool(call)
        scope = line_scope(self._scope, call.site.line)
        if function == "ask":
            return await self._ask(scope, as_text(only_argument(scope, call)))
        if function == ASK_MODEL:
            return await self._calls.ask_model(scope, ModelQuery.from_call(call))
        called, values = await self._calls.enter_routine(scope, call)
        self._found.sentences += [] if call.site.routine else [called.sentence]
        return values

    def _pass_over(self, call: PendingCall) -> Any:
        """A call that needs the result of a write is left for another rehearsal, when the program gets there."""
        line = call.site.line
        function = call.site.function
        if function == "ask" or self._reach != "all":
            raise self._stop("needs_result", line)
        tool = self._calls.functions.get(function)
        if tool and tool.effect != "read":
            self._note_gap("needs_result", line)
        if tool and function not in self._calls.routines:
            self._count_call()
        if self._is_stuck(str(line), is_read=True):
            raise self._stop("needs_result", line)
        return PENDING

    async def _ask(self, scope: Scope, text: str) -> Any:
        if known := take_answer(self._unused_answers, text):
            return known[0]
        answer = await self._calls.ask(scope, text)
        self._found.answers.append((text, answer))
        return answer

    async def _call_tool(self, call: PendingCall) -> Any:
        bound = self._calls.bind_in(self._scope, call)
        ahead = self._reads.take(bound)
        if ahead:
            self._results[bound.digest] = ahead
        scope = self._scope if ahead else line_scope(self._scope, bound.line)  # A read made ahead has had its own.
        effect = bound.tool.effect
        operands = self._calls.computed.note(call, bound.tool)
        asks = await bound.asks_approval(scope.rules)
        if self._is_stuck(bound.digest, is_read=effect != "write" and not asks):
            raise self._stop("reads_after_write" if self._results else "needs_result", bound.line)
        self._count_call()
        if old := self._resending.reuse_repeatable(bound):
            return value_of(scope, old)
        self._resending.foresee(bound)
        if bound.tool.nested and effect != "read":
            self._note_gap("delegates", bound.line)
        if asks or effect == "write":
            await self._calls.computed.store(scope)
            await self._collect(scope, bound, operands, call.site.routine, asks=asks)
        elif effect == "read":
            return await self._read(scope, call, bound)
        return PENDING

    def _count_call(self) -> None:
        self._found.tool_calls += 1
        self._scope.budget.require_room_for(self._found.tool_calls)

    def _is_stuck(self, call: str, *, is_read: bool) -> bool:
        """Whether this is a loop that waits for a read to show a write's effect, which never comes in a rehearsal."""
        if is_read:
            self._reads_since_write[call] += 1
            self._read_count += 1
            return self._reads_since_write[call] > _MAX_SAME_READS
        self._reads_since_write.clear()
        return self._written_at.setdefault(call, self._read_count) < self._read_count

    async def _read(self, scope: Scope, call: PendingCall, read: Bound) -> Any:
        self._note_gap("reads_after_write", read.line)
        if read.tool.takes_run:
            self._share_replies(scope, read)
            self._results[read.digest] = await self._calls.make(scope, read, self._caller_of(read))
        elif read.digest not in self._results:  # Nothing changes during a rehearsal.
            if is_plain_read(read.tool):
                await self._reads.start_with(scope, call, read, self._caller_of)
            finished = self._reads.take(read) or await self._calls.make(scope, read, self._caller_of(read))
            self._results[read.digest] = finished
        finished = self._results[read.digest]
        if finished.faults:  # An outage says nothing of the path that the program will take.
            raise self._stop("fails", read.line)
        return value_of(scope, finished)

    def _is_unread(self, read: Bound) -> bool:
        return not (read.tool.takes_run or read.digest in self._results)

    def _caller_of(self, read: Bound) -> Caller:
        return Caller("model", self._calls.guesses, "meant" if read.digest in self._results else "after_another")

    def _share_replies(self, scope: Scope, read: Bound) -> None:
        earlier = self._handover.paid.get(read.digest, ())
        occurrence = self._paid_reads[read.digest]
        self._paid_reads[read.digest] += 1
        if occurrence < len(earlier):
            scope.knowledge.rehearsed_in[scope.path] = earlier[occurrence]
        else:
            self._found.paid.append((read.digest, scope.path))

    async def _collect(self, scope: Scope, write: Bound, operands: list[float], routine: str, *, asks: bool) -> None:
        """Put a write through the guards that its real call will meet, and list it."""
        tool = write.tool
        try:
            args = tool.validate(write.args)
        except ToolError as error:
            raise self._refuse(write, f"{tool.name} was not called. {error.message}") from error
        self._found.seen.append(write.digest)
        if guesses := self._untold_guesses(write, operands, asks=asks):
            self._found.guesses = [each.partition("=")[0] for each in guesses]
            raise self._refuse(write, f"{tool.name} was not called. {guess_notice(guesses)}")
        settled = self._found.settled.get(write.digest) or self._handover.settled.get(write.digest)
        key = settled.key if settled else scope.key("values")
        proposal = Proposal(
            tool, args, scope.owner_of(tool), Caller("plan", self._calls.guesses), Consent(values_key=key)
        )
        try:
            vetted = await self._scope.vetting.vet(proposal)
        except ToolError as error:
            self._found.code = error.code
            raise self._refuse(write, f"{tool.name} failed: {error.message}") from error
        if scope.log.questions_under(key):
            self._found.settled[write.digest] = Settled(key, digest_of(tool.name, vetted.proposal.args))
        if vetted.objection:  # As the real call will fail, so the writes that this cuts off are not listed.
            raise ProgramError(f"{tool.name} failed: {vetted.objection}", code="blocked")
        line = None if earlier_program(self._scope, write.line) else write.line  # The question shows only this program.
        shown = vetted.proposal.shown(line=line, routine=routine)
        if vetted.is_repeat:
            self._note_gap("repeats", write.line)
        elif asks and vetted.joins_a_batch:
            self._found.calls.append(shown.to_data())
        elif asks and vetted.proposal.consent.approved:
            self._found.agreed.append(len(self._found.calls))
            self._found.calls.append(shown.to_data())
        elif tool.effect == "write":
            self._found.unasked.append(shown.to_data())

    def _untold_guesses(self, write: Bound, operands: list[float], *, asks: bool) -> list[str]:
        """The values from nowhere that an approval cannot just mark, unless the model has been told of them."""
        calls = self._calls
        if self._scope.setup.guards.provenance != "ask":
            return []
        sources = trace_call(self._scope.evidence, write.tool.spec, write.valid_args)
        guesses = [
            f"{source.parameter}={clip(dumps(source.value), 120)}"
            for source in sources
            if source.origin == "untraced" and (source.identifies or calls.strict or not asks)
        ]
        if calls.strict and operands:
            guesses = [as_text(each) for each in operands]
        return [each for each in guesses if each.partition("=")[0] not in calls.told]

    def _note_gap(self, gap: Gap, line: int) -> None:
        if gap not in self._found.gaps and (program := earlier_program(self._scope, line)):
            self._found.gaps_in[gap] = program
        self._found.gaps.setdefault(gap, line)

    def _stop(self, gap: Gap, line: int) -> Halt:
        self._note_gap(gap, line)
        return Halt()

    def _send_back(self, problem: str, line: int | None) -> None:
        self._found.problem = problem
        self._found.line = line
        self._found.line_in = earlier_program(self._scope, line)

    def _refuse(self, write: Bound, problem: str) -> Halt:
        self._send_back(problem, write.line)
        self._found.tools = [write.tool.name] if write.tool.effect == "write" else []
        return Halt()
