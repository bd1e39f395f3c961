"""A Monty worker that runs one program after another, and pauses at each call that a program makes."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Callable, Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from importlib.resources import files
from typing import Any, ClassVar, TypeVar

import pydantic_monty as monty

from planrail._json import dumps, jsonable
from planrail._text import clip
from planrail._threads import in_thread
from planrail.errors import UsageError
from planrail.sandbox.compiler import SLEEP, Compiled, ProgramError, Site, compile_program, compile_variable

T = TypeVar("T")

MAX_SECONDS = 10
"""Of one program's own computing. The time that its tools take does not count."""
MAX_SLEEP = 30
"""The seconds that one program may sleep."""
MAX_BYTES = 512_000_000
MAX_CALLS = 20_000
"""Of one program, with those of `print`."""
MAX_VALUE_CHARS = 20_000_000
"""Of a value that leaves the sandbox."""
PENDING = ...
"""What a rehearsal gives a program as the result of a write."""

_PENDING_AS_TEXT = "\ufdd0"
_MAX_CAUGHT_HALTS = 20
_LIMITS: monty.ResourceLimits = {
    "max_feed_duration_secs": MAX_SECONDS,
    "max_memory": MAX_BYTES,
    "max_suspensions": 10**9,  # Monty counts them for a whole session, and `_drive` for each program.
}


class UnknownName(ProgramError):
    """A mistake that no result can be the cause of."""


class Halt(Exception):
    """Raised by a handler to end the program where it stands. Its variables stay."""


class _Exhausted(ProgramError):
    """The worker stopped in mid-operation, so its variables cannot be trusted."""


@dataclass(frozen=True)
class Call:
    """A program waits for this call's result."""

    site: Site
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    _snapshot: monty.FunctionSnapshot

    @property
    def uses_pending(self) -> bool:
        """Whether an argument rests on a write that has only been rehearsed."""
        return _PENDING_AS_TEXT in dumps(plain([self.args, self.kwargs]))


Handler = Callable[[Call], Awaitable[Any]]
"""Gives a call's result. A `ProgramError` is raised inside the program, which may catch it."""


class Interpreter:
    """Variables last from one program to the next. The clock stands still and `random` is seeded, for replay.

    It uses Monty's blocking API in threads, because the async one can abort the process as Python exits.
    """

    _process: ClassVar[int | None] = None

    def __init__(self, tools: Collection[str], now: datetime, seed: str, variables: dict[str, Any]) -> None:
        self._tools, self._variables = tools, variables
        self._policy: monty.OSPolicy = {"datetime": now, "sleep": "call_host", "random_start": {"seed": seed}}
        self._sites: list[Site] = []
        self._exits = ExitStack()
        self._session: monty.MontySession | None = None
        self._workers: list[int | None] = []
        """The process of the program, and then that of its rehearsal."""
        self._feeds = 0
        self._lines: dict[int, int] = {}
        self._failed_at: int | None = None

    def compile(self, source: str) -> Compiled:
        return compile_program(source, self._tools, self._sites)

    def compile_variable(self, name: str) -> Compiled:
        return compile_variable(name, self._sites)

    async def run(self, program: Compiled, handle: Handler) -> None:
        """Run a program to its end. Raises `ProgramError`."""
        if self._session is None:
            self._session, self._feeds = await _off_loop(self._start), 0
        self._feeds, self._lines = self._feeds + 1, program.lines
        try:
            await self._drive(partial(self._session.feed_start, program.code, print_callback=self._note_line), handle)
        except _Exhausted:
            await self.close()
            raise

    async def rehearse(self, call: Call, handle: Handler) -> None:
        """Run a copy of the program from this call on. The program itself stays where it is."""
        exits = ExitStack()
        try:
            await self._drive(
                lambda: self._worker(exits).load_snapshot(call._snapshot.dump(), print_callback=self._note_line), handle
            )
        finally:
            await _off_loop(exits.close)

    async def close(self) -> None:
        if self._session is not None:
            self._session = None
            await _off_loop(self._exits.close)

    def _start(self) -> monty.MontySession:
        if Interpreter._process not in (None, os.getpid()):  # Monty's threads do not survive a fork, and it would hang.
            raise UsageError(
                "Programs cannot run in a process that was forked after its parent ran one. "
                'Start it with multiprocessing.get_context("spawn"), or fork earlier.'
            )
        Interpreter._process = os.getpid()
        session = self._worker(self._exits)
        session.feed_run(files(__package__).joinpath("prelude.txt").read_text("utf-8"), inputs=self._variables)
        return session

    def _worker(self, exits: ExitStack) -> monty.MontySession:
        pool = exits.enter_context(monty.Monty(max_processes=1))
        session = exits.enter_context(pool.checkout(limits=_LIMITS, os_policy=self._policy))
        self._workers.append(session.worker_pid)
        exits.callback(self._workers.pop)
        return session

    async def _drive(self, go_on: Callable[[], Any], handle: Handler) -> None:
        halts, thrown, self._failed_at = 0, None, None
        for _ in range(MAX_CALLS):
            try:
                paused = await _off_loop(go_on)
            except asyncio.CancelledError:  # Closing would wait until the program has used up its time.
                for worker in filter(None, self._workers[-1:]):
                    with suppress(OSError):
                        os.kill(worker, signal.SIGTERM)
                raise
            except monty.MontyError as error:
                cause = error.exception()
                if isinstance(cause, SystemExit) and not str(cause):
                    return
                if thrown and type(cause) is RuntimeError and cause.args == thrown.args:  # The program let it through.
                    raise thrown from error
                raise self._explained(error) from error
            if isinstance(paused, monty.MontyComplete):
                return
            if (call := self._call_at(paused)) is None:
                go_on = paused.resume_auto  # An unknown name, a file or the environment. Nothing serves it.
                continue
            if halts > _MAX_CAUGHT_HALTS:
                break
            try:
                if halts:  # A bare `except` caught the last one.
                    raise Halt
                go_on = partial(paused.resume, {"return_value": await handle(call)})
            except ProgramError as error:
                thrown, error.line = error, call.site.line or None
                go_on = partial(paused.resume, {"exception": RuntimeError(str(error))})
            except Halt:
                halts += 1
                go_on = partial(paused.resume, {"exception": SystemExit()})
        raise _Exhausted(f"A program can make {MAX_CALLS:,} calls, with those of print. Its variables are lost.")

    def _note_line(self, stream: str, text: str) -> None:
        if (words := text.split()) and words[-1].isdecimal():
            self._failed_at = int(words[-1][:9])

    def _call_at(self, paused: Any) -> Call | None:
        match isinstance(paused, monty.FunctionSnapshot) and (paused.function_name, *paused.args):
            case "__host", int(site), tuple(args), dict(kwargs) if 0 <= site < len(self._sites):
                return Call(self._sites[site], args, kwargs, paused)
            case "time.sleep" | "asyncio.sleep", seconds:
                return Call(Site(SLEEP, 0, ()), (seconds,), {}, paused)
        return None

    def _explained(self, error: monty.MontyError) -> ProgramError:
        frames = error.traceback() if isinstance(error, monty.MontyRuntimeError | monty.MontySyntaxError) else []
        own = [frame.line for frame in frames if frame.filename == f"<python-input-{self._feeds}>"]
        line = self._lines.get(own[-1]) if own else None
        cause = error.exception()
        if isinstance(error, monty.MontyCrashedError) or isinstance(cause, TimeoutError | MemoryError):
            limits = f"{MAX_SECONDS} seconds and {MAX_BYTES // 1_000_000} MB"
            return _Exhausted(f"{type(cause).__name__}: a program gets {limits}. Its variables are lost.", line)
        kind = UnknownName if isinstance(cause, NameError | ImportError) else ProgramError
        return kind(clip(str(error).removeprefix("RuntimeError: "), 2000), self._failed_at or line)


def plain(value: Any) -> Any:
    """A program's value as JSON values, with its own objects as mappings and its decimals as numbers."""
    try:
        data = jsonable(_unwrapped(value))
        size = len(dumps(data))
    except (RecursionError, ValueError) as error:
        raise ProgramError("That value is nested too deeply, or holds a number that is too long.") from error
    if size > MAX_VALUE_CHARS:
        raise ProgramError(f"That value is over {MAX_VALUE_CHARS:,} characters. Pass on a part of it.")
    return data


def _unwrapped(value: Any) -> Any:
    if isinstance(value, monty.MontyClassProxy):
        value = _PENDING_AS_TEXT if value.name == "__Pending" else value.attributes
    if isinstance(value, dict):
        return {name: _unwrapped(item) for name, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value  # The same in every process.
        return [_unwrapped(item) for item in items]
    return float(value) if isinstance(value, Decimal) else str(value) if isinstance(value, type | timedelta) else value


async def _off_loop(work: Callable[[], T]) -> T:
    value, error = await in_thread(work, "sandbox")
    if error is not None:
        raise error
    result: T = value
    return result
