"""Runs one program after another, and pauses at each call that a program makes."""

import ast
import os
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from importlib.resources import files
from typing import Any, Literal
from zoneinfo import ZoneInfo

import pydantic_monty as monty

from planrail._json import LostResult
from planrail._text import clip
from planrail.sandbox.compiler import (
    SHOW,
    SLEEP,
    Compiled,
    Line,
    ProgramError,
    Site,
    compile_program,
    compile_variable,
    parse,
)
from planrail.sandbox.gaps import advice_on
from planrail.sandbox.syntax import names_in, parameters_in
from planrail.sandbox.values import RECURSION, holds_lost, holds_pending
from planrail.sandbox.values import plain as plain
from planrail.sandbox.values import plain_with_scales as plain_with_scales
from planrail.sandbox.workers import MAX_BYTES, MAX_SECONDS, InterpreterSession, is_exhaustion
from planrail.sandbox.workers import SandboxCrashed as SandboxCrashed

MAX_SLEEP = 30
"""The seconds that one program may sleep."""
MAX_CALLS = 100_000
"""Of one program, with those of `print`."""
VARIABLES_LOST = "Its variables are lost."
"""How the error of a program ends if the next one starts afresh. A replay reads that from the journal."""
PENDING = ...
"""What a copy of a program is given in place of a result that is not known."""

_PRELUDE = ("calls", "arithmetic", "iterators", "patterns", "modules")
_STOP: monty.ExternalResult = {"exception": SystemExit("__stop")}
"""No `except` of a program catches this."""

_Caution = Literal["skip", "repeat", "stop"]
"""Which statements a copy may skip for want of a result: any, those that hide no call, or only those that also cannot
leave a loop, a function or the program."""


class UnknownName(ProgramError):
    """A mistake that no result can be the cause of."""


class Raised(ProgramError):
    """The program's own `raise ValueError`, as opposed to one from something that it called."""

    def __init__(self, words: str, line: int | None) -> None:
        super().__init__(f"ValueError: {words}", line)
        self.words = words


class Halt(Exception):
    """Raised by a handler to end the program where it stands. It makes no more calls, and its variables stay."""


class _Exhausted(ProgramError):
    """The worker stopped in mid-operation, so its variables cannot be trusted."""


@dataclass(frozen=True)
class PendingCall:
    """A program waits for this call's result."""

    site: Site
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def uses_pending(self) -> bool:
        """Whether an argument rests on a result that a copy of the program was not given."""
        return holds_pending([self.args, self.kwargs])


CallHandler = Callable[[PendingCall], Awaitable[Any]]
"""Gives a call's result. A `ProgramError` is raised inside the program, which may catch it.

After a `LostResult` the program goes on, and ends with that note as its error if it uses the value.
It gets the call of `answer` last, after those of any `finally` around it.
"""


class Interpreter:
    """Variables last from one program to the next. The clock stands still and `random` is seeded, for replay.

    A worker that dies or stalls is replaced, and no handler is called twice. If that fails, any method may raise
    `SandboxCrashed`. Give `now` a `ZoneInfo`, so that programs know its summer time.
    """

    def __init__(
        self,
        tools: Collection[str],
        now: datetime,
        seed: str,
        variables: dict[str, Any],
        *,
        follows_aliases: bool = True,
    ) -> None:
        """Without `follows_aliases`, a call through a variable stands at the line that names its tool."""
        self._holders: set[str] | None = set() if follows_aliases else None
        self._tools = tools
        self._variables = variables
        self._policy: monty.OSPolicy = {"datetime": now, "sleep": "call_host", "random_start": {"seed": seed}}
        if zone := _zone_of(now):
            self._policy["timezone"] = zone
        self._sites: list[Site] = []
        self._programs: list[str] = []
        self._session: InterpreterSession | None = None
        self._copies: list[InterpreterSession] = []
        """Those that are running. A rehearsal may look ahead, in a copy of its copy."""
        self._lost: list[str] = []
        """The note of each result that was lost."""
        self._feeds = 0
        self._lines: dict[int, int] = {}
        self.copied_bytes = 0
        """The size of the latest copy."""
        self._lone_reads: Counter[int] = Counter()
        """By line, how many reads in a row had none to go with them."""

    def compile(
        self, program: str | ast.Module, routines: Mapping[str, range] | None = None, name: str = ""
    ) -> Compiled:
        """Each `Line` of the program will have its `name`."""
        self._programs.append(name)
        tree = parse(program) if isinstance(program, str) else program
        if self._holders is not None:
            self._holders |= names_in(tree, ast.Store) | parameters_in(tree)
        return compile_program(tree, self._tools, self._sites, routines or {}, self._programs, self._holders)

    def compile_variable(self, name: str) -> Compiled:
        return compile_variable(name, self._sites)

    async def run(self, program: Compiled, handle: CallHandler) -> None:
        """Run a program to its end. Raises `ProgramError`."""
        if self._session is None:
            self._session = InterpreterSession(self._policy)
            self._feeds = 0
            await self._session.feed(_prelude(), self._variables)
        self._feeds += 1
        self._lines = program.lines
        self._lone_reads.clear()
        try:
            await self._drive(self._session, self._session.feed(program.code), handle)
        except _Exhausted:
            await self.close()
            raise

    async def rehearse(self, call: PendingCall, handle: CallHandler, *, is_first: bool = True) -> int | None:
        """Run a copy of the program from the call at which it waits. The program itself stays where it is.

        The copy takes no branch that depends on a `PENDING` result. If that hid a call, or may have ended the program
        or a loop early, this gives the line: the calls that `handle` saw may then not be all, and those after that
        line may not all come. The first rehearsal of a program goes on past such a line. A later one ends at a
        hidden call, or a loop of them would take quadratic time.
        """
        return await self._run_copy(call, handle, "skip" if is_first else "repeat")

    async def look_ahead(
        self, call: PendingCall, is_read: Callable[[PendingCall], bool], limit: int
    ) -> list[PendingCall]:
        """Up to `limit` reads that come next after the read at which the program waits, in order, unless one fails.

        None of them needs the result of another, and nothing but `print` stands between them. No call is made, and
        the list depends only on the program and its results so far. Where a line's reads keep turning out to be alone,
        it looks only at the 1st, 2nd, 4th, 8th and so on, since each look copies all that the program holds.
        """
        line = call.site.line
        self._lone_reads[line] += 1
        if self._lone_reads[line].bit_count() > 1:
            return []
        reads: list[PendingCall] = []

        async def collect(each: PendingCall) -> Any:
            if each.site.function in ("print", SHOW):
                return None
            if len(reads) > limit or each.site.function not in self._tools or each.uses_pending or not is_read(each):
                raise Halt
            reads.append(each)
            return PENDING

        with suppress(ProgramError):  # The program meets its own mistakes when it gets there.
            await self._run_copy(call, collect, "stop")
        if reads[1:]:
            del self._lone_reads[line]
        return reads[1:]

    async def close(self) -> None:
        session = self._session
        self._session = None
        if session is not None:
            await session.close()

    async def _run_copy(self, call: PendingCall, handle: CallHandler, caution: _Caution) -> int | None:
        original = self._copies[-1] if self._copies else self._session
        assert original is not None
        copy = await original.copy()
        self.copied_bytes = copy.first_bytes
        self._copies.append(copy)
        try:
            # This answer is for `__call`, which notes that it is in a copy and makes the call again.
            await self._drive(copy, copy.resume({"return_value": (PENDING, caution)}), handle)
        except ProgramError as error:
            if isinstance(error, UnknownName) or "undecided" not in copy.notes:  # Else a skipped branch may be why.
                raise
        finally:
            await self._copies.pop().close()
        return self._noted_line(copy, "undecided")

    async def _drive(self, session: InterpreterSession, step: Awaitable[Any], handle: CallHandler) -> None:
        ending = _Ending()
        for _ in range(MAX_CALLS):
            try:
                paused = await step
            except monty.MontyError as error:
                if not isinstance(error.exception(), SystemExit) or str(error.exception()) not in ("", "__stop"):
                    ending.fail(self._with_caller(self._explained(error, session, ending.thrown), session))
                return await ending.finish(handle)
            if isinstance(paused, monty.MontyComplete):
                return await ending.finish(handle)
            step = session.resume(await self._result_for(paused, session, ending, handle))
        with suppress(monty.MontyError):
            await step
        raise _Exhausted(f"A program can make {MAX_CALLS:,} calls, with those of print. {VARIABLES_LOST}")

    async def _result_for(
        self, paused: monty.FunctionSnapshot, session: InterpreterSession, ending: "_Ending", handle: CallHandler
    ) -> monty.ExternalResult:
        if ending.is_halted:
            return _STOP
        match (paused.function_name, *paused.args):
            case "__host", int(site), tuple(args), dict(kwargs) if 0 <= site < len(self._sites):
                call = PendingCall(self._sites[site], args, kwargs)
            case "__host", (int(named), int(called)), tuple(args), dict(kwargs):
                call = PendingCall(replace(self._sites[called], function=self._sites[named].function), args, kwargs)
            case "__host", *_:  # The stack is so full that Monty could not send the call.
                return ending.halt(ProgramError(RECURSION))
            case "time.sleep" | "asyncio.sleep", seconds:
                call = PendingCall(Site(SLEEP, 0, ()), (seconds,), {})
            case "__stop", str(refusal):
                return ending.halt(ProgramError(clip(refusal, 2000), self._noted_line(session, "line")))
            case _:  # A copy has reached what it cannot know.
                ending.is_halted = True
                return _STOP
        if self._lost and call.site.function not in ("print", SHOW) and holds_lost([call.args, call.kwargs]):
            return ending.halt(self._use_of_lost(call.site.line))
        if call.site.function == "answer":
            ending.answer = ending.answer or call
            return _STOP
        try:
            result = await handle(call)
        except ProgramError as error:
            error.line = call.site.line or None
            ending.thrown = error
            return {"exception": RuntimeError(str(error))}
        except Halt:
            ending.is_halted = True
            return _STOP
        if isinstance(result, LostResult):
            self._lost.append(result)
            return {"return_value": (PENDING, "lost")}
        return {"return_value": result}

    def _use_of_lost(self, line: int | None) -> ProgramError:
        """The error does not say which result was used, so this names the latest few."""
        return ProgramError(" ".join(dict.fromkeys(self._lost[-3:])), line, code="result_lost")

    def _noted_line(self, session: InterpreterSession, kind: str) -> Line | None:
        with suppress(ValueError, IndexError):
            program, number = map(int, session.notes.get(kind, "").split(":"))
            return Line.of(self._programs[program], number)
        return None

    def _with_caller(self, error: ProgramError, session: InterpreterSession) -> ProgramError:
        lines = (self._noted_line(session, kind) for kind in ("caller", "line"))
        error.called_from = next((line for line in lines if line and line.program == self._programs[-1]), None)
        return error

    def _explained(
        self, error: monty.MontyError, session: InterpreterSession, thrown: ProgramError | None
    ) -> ProgramError:
        cause = error.exception()
        if thrown and type(cause) is RuntimeError and cause.args == thrown.args:  # The program let it through.
            return thrown
        frames = error.traceback() if isinstance(error, monty.MontyRuntimeError | monty.MontySyntaxError) else []
        own = [frame.line for frame in frames if frame.filename == f"<python-input-{self._feeds}>"]
        line = self._lines.get(own[-1]) if own else None
        if is_exhaustion(error):
            kind = "MemoryError" if isinstance(cause, MemoryError) else "TimeoutError"
            limits = f"{MAX_SECONDS} seconds and {MAX_BYTES // 1_000_000} MB"
            return _Exhausted(f"{kind}: a program gets {limits}. {VARIABLES_LOST}", line)
        line = self._noted_line(session, "line") or line
        if self._lost and "__Lost" in str(cause):
            return self._use_of_lost(line)
        if type(cause) is ValueError and str(cause) and "raised" in session.notes:
            return Raised(clip(str(cause), 2000), line)
        message = str(error).removeprefix("RuntimeError: ")
        if isinstance(cause, KeyError) and "fields" in session.notes:
            message += f" (the fields are {session.notes['fields']})"
        message = advice_on(type(cause).__name__, str(cause)) or message
        mistake = UnknownName if isinstance(cause, NameError | ImportError) else ProgramError
        return mistake(clip(message, 2000), line)


@dataclass
class _Ending:
    """How a program is ending, while its `finally` blocks still run."""

    answer: PendingCall | None = None
    is_halted: bool = False
    error: ProgramError | None = None
    thrown: ProgramError | None = None
    """The latest failure of a call, which the program may have caught."""

    def fail(self, error: ProgramError) -> None:
        if self.error is None or isinstance(error, _Exhausted):
            self.error = error

    def halt(self, error: ProgramError) -> monty.ExternalResult:
        """End the program with an error that it cannot catch."""
        self.is_halted = True
        self.fail(error)
        return _STOP

    async def finish(self, handle: CallHandler) -> None:
        if self.error:
            raise self.error
        if self.answer and not self.is_halted:
            try:
                with suppress(Halt):
                    await handle(self.answer)
            except ProgramError as error:
                error.line = self.answer.site.line
                raise


@cache
def _prelude() -> str:
    folder = files(__package__).joinpath("prelude")
    return "\n".join(folder.joinpath(f"{name}.txt").read_text("utf-8") for name in _PRELUDE)


def _zone_of(now: datetime) -> str | None:
    """The name of the zone of `now`. A bare offset counts as this machine's zone, if that has the offset then."""
    if isinstance(now.tzinfo, ZoneInfo):
        return now.tzinfo.key
    name = os.environ.get("TZ", "").removeprefix(":") or os.path.realpath("/etc/localtime")
    name = name.rpartition("zoneinfo/")[2]
    with suppress(KeyError, ValueError, OSError):
        if now.tzinfo and now.astimezone(ZoneInfo(name)).utcoffset() == now.utcoffset():
            return name
    return None
