"""A Monty worker that runs one program after another, and pauses at each call that a program makes."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from importlib.resources import files
from typing import Any

import pydantic_monty as monty

from planrail._text import clip
from planrail.sandbox.compiler import Compiled, ProgramError, Site, compile_program

MAX_SECONDS = 10
"""Of one program's own computing. The time that its tools take does not count."""
MAX_BYTES = 512_000_000
PENDING = ...
"""What a rehearsal gives a program as the result of a write."""

_PENDING_AS_TEXT = "\ufdd0"
_MAX_PAUSES = 200_000
_LIMITS: monty.ResourceLimits = {
    "max_feed_duration_secs": MAX_SECONDS,
    "max_memory": MAX_BYTES,
    "max_suspensions": _MAX_PAUSES,
}


@dataclass(frozen=True)
class Call:
    """A program waits for this call's result."""

    site: Site
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    _snapshot: monty.AsyncFunctionSnapshot

    @property
    def uses_pending(self) -> bool:
        """Whether an argument rests on a write that has only been rehearsed."""
        text = repr((self.args, self.kwargs))
        return "__Pending" in text or repr(_PENDING_AS_TEXT).strip("'") in text


Handler = Callable[[Call], Awaitable[Any]]
"""Gives a call's result. A `ProgramError` is raised inside the program, and anything else ends it."""


class Interpreter:
    """Variables last from one program to the next. The clock stands still and `random` is seeded, for replay."""

    def __init__(self, tools: Collection[str], now: datetime, seed: str) -> None:
        self._tools = tools
        self._policy: monty.OSPolicy = {"datetime": now, "sleep": "zero", "random_start": {"seed": seed}}
        self._sites: list[Site] = []
        self._exits = AsyncExitStack()
        self._session: monty.AsyncMontySession | None = None
        self._feeds = 0
        self._lines: dict[int, int] = {}

    def compile(self, source: str) -> Compiled:
        return compile_program(source, self._tools, self._sites)

    async def run(self, program: Compiled, handle: Handler) -> None:
        """Run a program to its end. Raises `ProgramError`."""
        if self._session is None:
            self._session = await self._exits.enter_async_context(self._worker())
            await self._session.feed_run(files(__package__).joinpath("prelude.txt").read_text("utf-8"))
            self._feeds = 0
        self._feeds, self._lines = self._feeds + 1, program.lines
        try:
            await self._drive(self._session.feed_start(program.code, print_callback=_ignore), handle)
        except _Exhausted:
            await self.close()  # A limit stops the worker in mid-operation, so its variables cannot be trusted.
            raise

    async def rehearse(self, call: Call, handle: Handler) -> None:
        """Run a copy of the program from this call on. The program itself stays where it is."""
        async with self._worker() as session:
            await self._drive(session.load_snapshot(call._snapshot.dump(), print_callback=_ignore), handle)

    async def close(self) -> None:
        self._session = None
        await self._exits.aclose()

    @asynccontextmanager
    async def _worker(self) -> AsyncIterator[monty.AsyncMontySession]:
        async with (
            monty.AsyncMonty(max_processes=1) as pool,
            pool.checkout(limits=_LIMITS, os_policy=self._policy) as session,
        ):
            yield session

    async def _drive(self, going: Awaitable[Any], handle: Handler) -> None:
        try:
            while not isinstance(paused := await going, monty.MontyComplete):
                if isinstance(paused, monty.AsyncFunctionSnapshot) and paused.function_name == "__host":
                    site, args, kwargs = paused.args
                    try:
                        result = await handle(Call(self._sites[site], args, kwargs, paused))
                        going = paused.resume({"return_value": result})
                    except ProgramError as error:
                        going = paused.resume({"exception": RuntimeError(str(error))})
                else:  # An unknown name, a file or the environment: with nothing to serve it, it is an error.
                    going = paused.resume_auto()
        except monty.MontyError as error:
            raise self._explained(error) from error

    def _explained(self, error: monty.MontyError) -> ProgramError:
        frames = error.traceback() if isinstance(error, monty.MontyRuntimeError | monty.MontySyntaxError) else []
        own = [frame.line for frame in frames if frame.filename == f"<python-input-{self._feeds}>"]
        line = self._lines.get(own[-1]) if own else None
        cause = error.exception()
        if isinstance(error, monty.MontyCrashedError) or isinstance(cause, TimeoutError | MemoryError):
            limits = f"{MAX_SECONDS} seconds and {MAX_BYTES // 1_000_000} MB"
            return _Exhausted(f"{type(cause).__name__}: a program gets {limits}. Its variables are lost.", line)
        kind = UnknownName if isinstance(cause, NameError) else ProgramError
        return kind(clip(str(error), 2000), line)


class UnknownName(ProgramError):
    """A mistake that no result can be the cause of."""


class _Exhausted(ProgramError):
    """The program ran out of time or memory."""


def _ignore(stream: str, text: str) -> None:
    """`print` is a call to the host. What reaches the worker's own output in another way is dropped."""
