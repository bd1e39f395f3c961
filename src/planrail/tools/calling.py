"""Makes one call of a tool: in time, off the event loop if it blocks, and with every failure as a `ToolError`."""

import asyncio
import inspect
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

from planrail._threads import in_thread
from planrail.errors import PlanrailError, ToolError, UsageError
from planrail.tools.failures import as_tool_error
from planrail.tools.forms import InputRequired
from planrail.tools.results import as_data, is_large

_deadline: ContextVar[asyncio.Timeout | None] = ContextVar("planrail_deadline", default=None)
_key: ContextVar[str] = ContextVar("planrail_idempotency_key")
_threads: ContextVar[list["Future[Any]"]] = ContextVar("planrail_tool_threads")


def idempotency_key() -> str:
    """Inside a tool, a key for this call that stays the same across retries and resumes."""
    try:
        return _key.get()
    except LookupError:
        raise UsageError("idempotency_key() has a value only inside a tool that an agent is calling.") from None


def current_key() -> str:
    """As `idempotency_key`, but empty where a tool is called as a plain function."""
    return _key.get("")


@contextmanager
def watch_threads(threads: list["Future[Any]"]) -> Iterator[None]:
    """A sync tool called here adds a future to the list. It ends with the thread, which may outlive the call."""
    token = _threads.set(threads)
    try:
        yield
    finally:
        with suppress(ValueError):
            _threads.reset(token)


def lift_timeout() -> None:
    """The tool at work has returned, or has begun to drive the run and may wait for a person. The run's limits hold."""
    if deadline := _deadline.get():
        with suppress(RuntimeError):  # It has already run out.
            deadline.reschedule(None)


async def call(
    bound: "partial[Any]", *, name: str, key: str, timeout: float | None, drives_run: bool, fn: object, is_read: bool
) -> Any:
    deadline = asyncio.timeout(timeout)
    key_token, deadline_token = _key.set(key), _deadline.set(deadline)
    try:
        async with deadline:
            return await _result(bound, name, is_read)
    except asyncio.CancelledError as error:
        task = asyncio.current_task()
        if drives_run or task is None or task.cancelling():
            raise
        raise ToolError(f"{name} was cancelled from inside.", code="crashed") from error
    except (Exception, SystemExit) as error:
        if deadline.expired():
            raise ToolError(f"{name} gave no result within {timeout:g} s.", code="timeout", transient=True) from None
        is_runs_own = drives_run and isinstance(error, PlanrailError) and not isinstance(error, ToolError)
        if is_runs_own or isinstance(error, InputRequired):
            raise
        if (failure := as_tool_error(error, fn)) is error:
            raise
        raise failure from error
    finally:
        with suppress(ValueError):  # An abandoned coroutine is closed in another context.
            _key.reset(key_token)
            _deadline.reset(deadline_token)


async def _result(bound: "partial[Any]", name: str, is_read: bool) -> Any:
    loop = asyncio.get_running_loop()

    def as_result(value: Any) -> Any:
        # The tool has returned, so the time that its data takes to store is not held against it.
        if isinstance(value, list | tuple | dict | str) and is_large(value):
            loop.call_soon_threadsafe(lift_timeout)
        return as_data(value, name, is_read)

    def in_its_thread() -> Any:
        # A generator works as it is read, and a cursor can be read only in the thread that made it.
        value = bound()
        if _is_pending(value):
            return value
        return as_result(list(value) if inspect.isgenerator(value) else value)

    if inspect.iscoroutinefunction(bound):
        value = bound()
    else:
        _threads.get([]).append(thread := Future[Any]())
        value, error = await in_thread(partial(_reporting, in_its_thread, thread), f"tool-{name}")
        if isinstance(error, StopIteration):  # It cannot be raised through a coroutine.
            raise LookupError("nothing matched") from error
        if error is not None:
            raise error
        if not _is_pending(value):
            return value
    if inspect.isawaitable(value):
        value = await value
    if inspect.isasyncgen(value):
        value = [item async for item in value]
    if not is_large(value):
        return as_data(value, name, is_read)
    data, error = await in_thread(partial(as_result, value), f"tool-{name}")
    if error is not None:
        raise error
    return data


def _reporting(work: Callable[[], Any], thread: "Future[Any]") -> Any:
    try:
        value = work()
    except BaseException as error:
        thread.set_exception(error)
        raise
    if _is_pending(value):
        thread.set_exception(RuntimeError("The thread only started the work."))
    else:
        thread.set_result(value)
    return value


def _is_pending(value: Any) -> bool:
    return inspect.isawaitable(value) or inspect.isasyncgen(value)
