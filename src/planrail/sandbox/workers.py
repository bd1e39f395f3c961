"""Monty's processes: how few of them all the programs share, and how a session outlives the loss of its own."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, ClassVar, TypeVar

import pydantic_monty as monty

from planrail._threads import in_thread
from planrail.errors import PlanrailError, UsageError
from planrail.sandbox.services import serve

T = TypeVar("T")

MAX_SECONDS = 10
"""The CPU time of one program. The time that its tools take does not count."""
MAX_BYTES = 512_000_000
MAX_WORKERS = 12
STALL_SECONDS = (20, 80, 320)
"""How long each try waits for a worker that says nothing. A later one waits longer, in case the machine is busy."""

_STAY_PER_MOVE = 10
"""A session keeps a worker this many times as long as moving it in took, so that moves cost little in all."""
_LIMITS: monty.ResourceLimits = {
    "max_feed_duration_secs": MAX_SECONDS,
    "max_memory": MAX_BYTES,
    "max_suspensions": 10**9,  # Monty counts them for a whole session, and `Interpreter` for each program.
}

_Advance = Callable[[monty.MontySession, Any], Any]
"""Takes a session and where it is paused to its next pause. It gives the same result each time that it is taken."""


class SandboxCrashed(PlanrailError):
    """The sandbox died or stalled on every try. That is no mistake of the program's, which can be run again."""


class InterpreterSession:
    """The state of an interpreter, which needs a process only while it computes.

    That state is always the latest dump plus the steps since. So a dead worker is replaced by taking those steps again
    in a new one, and an idle session can give its worker to another. No session waits for anything but a worker's CPU
    while it keeps others from that worker, so programs can nest and wait without a deadlock.

    It uses Monty's blocking API in threads, because the async one can abort the process as Python exits.
    """

    def __init__(self, policy: monty.OSPolicy) -> None:
        self.notes: dict[str, str] = {}
        """What the prelude printed, by each line's first word. The first stands until a bare word clears it."""
        self.lock = threading.Lock()
        """Held by the thread that is using the worker."""
        self.stays_until = 0.0
        self.first_bytes = 0
        """For a copy, the size of the state with which it began."""
        self._policy = policy
        self._load: _Advance | None = None
        self._steps: list[_Advance] = []
        self._worker: monty.MontySession | None = None
        self._exits = ExitStack()
        self._pid: int | None = None
        self._paused: Any = None
        self._partial_line = ""
        self._is_replaying = False
        self._is_closed = False

    async def feed(self, code: str, inputs: dict[str, Any] | None = None) -> Any:
        """Start some code, and give its first pause. Raises Monty's error if the code fails."""
        self.notes.clear()
        return await self._take(lambda worker, _: worker.feed_start(code, inputs=inputs, print_callback=self._hear))

    async def resume(self, result: monty.ExternalResult) -> Any:
        return await self._take(lambda _, paused: paused.resume(result))

    async def copy(self) -> "InterpreterSession":
        """A session that goes on by itself from this pause."""
        copy = InterpreterSession(self._policy)
        state = await self._with_worker(lambda worker: worker.dump())
        copy.first_bytes = len(state)
        copy._load = lambda worker, _: worker.load_snapshot(state, print_callback=copy._hear)
        return copy

    async def close(self) -> None:
        self._is_closed = True
        if self.lock.locked() and (pid := self._pid):  # Else we would wait until the program has used up its time.
            with suppress(OSError):
                os.kill(pid, signal.SIGTERM)

        def leave() -> None:
            with self.lock:
                self._stop_worker()
                _POOL.leave(self)

        if not isinstance(sys.exception(), GeneratorExit):
            await _off_loop(leave)
        elif _Pool._process == os.getpid():  # A paused run is being dropped, with no event loop to wait on.
            leave()

    def move_out(self) -> None:
        """Give up the worker. The caller holds `lock`."""
        if self._worker is not None and self._steps:
            with suppress(monty.MontyError):  # Without a new dump, the steps are taken again.
                state = self._worker.dump()
                if self._paused is None or isinstance(self._paused, monty.MontyComplete):
                    self._load = lambda worker, _: worker.load_session(state)
                else:
                    self._load = lambda worker, _: worker.load_snapshot(state, print_callback=self._hear)
                self._steps = []
        self._stop_worker()

    async def _take(self, step: _Advance) -> Any:
        def take(worker: monty.MontySession) -> Any:
            try:
                self._advance(worker, step)
            except (monty.MontyRuntimeError, monty.MontySyntaxError):  # What the code did until then stays.
                self._steps.append(step)
                raise
            self._steps.append(step)
            return self._paused

        return await self._with_worker(take)

    def _advance(self, worker: monty.MontySession, step: _Advance) -> None:
        """Take a step, and go on to the next pause that only `Interpreter` can answer."""
        before = self._paused
        self._paused = None
        paused = step(worker, before)
        while not isinstance(paused, monty.MontyComplete):
            name = paused.function_name if isinstance(paused, monty.FunctionSnapshot) else None
            if name in ("__host", "__stop", "time.sleep", "asyncio.sleep"):
                break
            # Anything else is an unknown name, a file or the environment, and nothing serves those.
            paused = paused.resume(serve(*paused.args)) if name == "__service" else paused.resume_auto()
        self._paused = paused

    async def _with_worker(self, work: Callable[[monty.MontySession], T]) -> T:
        def try_until_done() -> T:
            failure: Exception | None = None
            for patience in STALL_SECONDS:
                if self._is_closed:
                    break
                _POOL.enter(self)
                try:
                    return work(self._worker or self._move_in(patience))
                except (monty.MontyCrashedError, SandboxCrashed) as error:
                    self._stop_worker()
                    if _has_used_its_time(error):
                        raise
                    failure = error
            raise SandboxCrashed(f"The sandbox stopped ({failure}). Resume the run to go on with its program.")

        def locked() -> T:
            try:
                with self.lock:
                    return try_until_done()
            finally:
                _POOL.note_idle()

        _POOL.check_process()
        return await _off_loop(locked)

    def _move_in(self, patience: float) -> monty.MontySession:
        started = time.monotonic()
        self._is_replaying = True
        try:
            clock: Any = "cpu" if sys.platform == "linux" else "wall"  # Monty has its CPU clock only there.
            pool = monty.Monty(max_processes=1, execution_clock=clock, request_timeout=patience)
            checkout = self._exits.enter_context(pool).checkout(
                limits=_LIMITS, os_policy=self._policy, assert_message_annotations=False
            )
            worker = self._exits.enter_context(checkout)
            self._pid = worker.worker_pid
            self._paused = self._load(worker, None) if self._load else None
            for step in self._steps:
                self._replay(worker, step)
        except (monty.MontyError, OSError, RuntimeError) as error:
            raise SandboxCrashed(str(error)) from error
        finally:
            self._is_replaying = False
        self._worker = worker
        self.stays_until = started + _STAY_PER_MOVE * (time.monotonic() - started)
        return worker

    def _replay(self, worker: monty.MontySession, step: _Advance) -> None:
        try:
            self._advance(worker, step)
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
            if is_exhaustion(error):  # Any other error is the one that this step met before.
                raise

    def _stop_worker(self) -> None:
        self._worker = None
        self._pid = None
        self._partial_line = ""
        self._exits.close()

    def _hear(self, stream: str, text: str) -> None:
        if not self._is_replaying:
            *lines, self._partial_line = (self._partial_line + text).split("\n")
            for line in lines:
                kind, _, note = line.partition(" ")
                if note:
                    self.notes.setdefault(kind, note)
                else:
                    self.notes.pop(kind, None)


def is_exhaustion(error: monty.MontyError) -> bool:
    """Whether a program went past its time or memory. A program may also raise these errors itself."""
    is_limit = isinstance(error.exception(), TimeoutError | MemoryError) and " limit " in str(error)
    return is_limit or isinstance(error, monty.MontyCrashedError)


def _has_used_its_time(error: Exception) -> bool:
    """Monty kills a worker that overruns its CPU time inside one operation. Only the words tell that from a stall."""
    return isinstance(error, monty.MontyCrashedError) and error.timed_out and "request timeout" not in str(error)


class _Pool:
    """Which sessions may have a worker. It serves every thread and event loop of the process."""

    _process: ClassVar[int | None] = None

    def __init__(self) -> None:
        self._members: dict[InterpreterSession, None] = {}
        """The one that computed longest ago comes first."""
        self._changed = threading.Condition()
        self._queue = threading.Lock()
        """Only the thread at its head watches for a place, so that a change wakes one thread and not all."""

    def check_process(self) -> None:
        if _Pool._process not in (None, os.getpid()):  # Monty's threads do not survive a fork, and it would hang.
            raise UsageError(
                "Programs cannot run in a process that was forked after its parent ran one. "
                'Start it with multiprocessing.get_context("spawn"), or fork earlier.'
            )
        _Pool._process = os.getpid()

    def enter(self, session: InterpreterSession) -> None:
        """Wait for a place, and take that of an idle session if none is free."""
        with self._changed:
            if session in self._members:
                self._members[session] = self._members.pop(session)
                return
        with self._queue, self._changed:
            idle = None
            while len(self._members) >= MAX_WORKERS and (idle := self._take_idle()) is None:
                self._changed.wait(0.01)  # Nothing announces that a session's stay is over.
            self._members[session] = None
        if idle is not None:
            try:
                idle.move_out()
            finally:
                idle.lock.release()

    def _take_idle(self) -> InterpreterSession | None:
        now = time.monotonic()
        for member in self._members:
            if member.stays_until <= now and member.lock.acquire(blocking=False):
                del self._members[member]
                return member
        return None

    def note_idle(self) -> None:
        with self._changed:
            self._changed.notify()

    def leave(self, session: InterpreterSession) -> None:
        with self._changed:
            self._members.pop(session, None)
            self._changed.notify()


_POOL = _Pool()


async def _off_loop(work: Callable[[], T]) -> T:
    value, error = await in_thread(work, "sandbox")
    if error is not None:
        raise error
    result: T = value
    return result
