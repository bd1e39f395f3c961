"""Makes one call of a tool: in time, off the event loop if it blocks, and with every failure as a `ToolError`."""

import asyncio
import inspect
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

from planrail._json import jsonable
from planrail._threads import in_thread
from planrail.errors import PlanrailError, ToolError, UsageError
from planrail.tools.failures import as_tool_error
from planrail.tools.pictures import lift_pictures

_key: ContextVar[str] = ContextVar("planrail_idempotency_key")


def idempotency_key() -> str:
    """Inside a tool, a key for this call that stays the same across retries and resumes."""
    try:
        return _key.get()
    except LookupError:
        raise UsageError("idempotency_key() has a value only inside a tool that an agent is calling.") from None


async def call(bound: "partial[Any]", *, name: str, key: str, timeout: float | None, drives_run: bool) -> Any:
    token = _key.set(key)
    deadline = asyncio.timeout(timeout)
    try:
        async with deadline:
            return await _result(bound, name)
    except asyncio.CancelledError as error:
        task = asyncio.current_task()
        if drives_run or task is None or task.cancelling():
            raise
        raise ToolError(f"{name} was cancelled from inside.", code="crashed") from error
    except (Exception, SystemExit) as error:
        if deadline.expired():
            raise ToolError(f"{name} gave no result within {timeout:g} s.", code="timeout", transient=True) from None
        if isinstance(error, ToolError) or (drives_run and isinstance(error, PlanrailError)):
            raise
        raise as_tool_error(error) from error
    finally:
        with suppress(ValueError):  # An abandoned coroutine is closed in another context.
            _key.reset(token)


async def _result(bound: "partial[Any]", name: str) -> Any:
    if inspect.iscoroutinefunction(bound):
        value = bound()
    else:
        value, error = await in_thread(lambda: _drained(bound()), f"tool-{name}")
        if isinstance(error, StopIteration):  # It cannot be raised through a coroutine.
            raise LookupError("nothing matched") from error
        if error is not None:
            raise error
    if inspect.isawaitable(value):
        value = await value
    if inspect.isasyncgen(value):
        value = [item async for item in value]
    return lift_pictures(value, jsonable(value))


def _drained(value: Any) -> Any:
    """A generator does its work as it is read, so that belongs in the thread too."""
    return list(value) if inspect.isgenerator(value) else value
