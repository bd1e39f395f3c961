"""Makes one call of a tool: in time, off the event loop if it blocks, and with every failure as a `ToolError`."""

import asyncio
import errno
import inspect
import json
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dis import opname
from functools import partial
from traceback import walk_tb
from typing import Any

from planrail._secrets import error_message
from planrail._threads import first_error, in_thread
from planrail.errors import PlanrailError, ToolError, UsageError
from planrail.tools.forms import InputRequired
from planrail.tools.results import as_data, is_large

# By name, so that no HTTP client has to be imported: httpx, requests, urllib, urllib3, aiohttp and the vendors' SDKs.
_NETWORK_ERRORS = {
    "APIConnectionError",
    "ClientConnectionError",
    "ConnectionError",
    "ChunkedEncodingError",
    "MaxRetryError",
    "SMTPServerDisconnected",
    "Timeout",
    "TimeoutError",
    "TransportError",
    "URLError",
    "gaierror",
}
_NETWORK_ERRNOS = (errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH)
_NEVER_SENT = {
    "ClientConnectorError",
    "ConnectError",
    "ConnectTimeout",
    "ConnectTimeoutError",
    "ConnectionRefusedError",
    "ConnectionTimeoutError",
    "NewConnectionError",
    "PoolTimeout",
    "SSLCertVerificationError",
    "UnsupportedProtocol",
    "gaierror",
}
_CUT_OFF = {"ClientPayloadError", "HTTPClientError", "IncompleteRead", "BadStatusLine", "ProtocolError", "SSLError"}
_WRAPPERS = ("APIConnectionError", "APITimeoutError", "ConnectionError", "MaxRetryError", "SSLError", "URLError")
"""Clients raise these before and after sending alike. The error that they wrap tells which."""
_TURNED_AWAY = (501, 503)
_REFUSALS = {
    400: "invalid_arguments",
    401: "unauthorized",
    403: "unauthorized",
    404: "not_found",
    410: "not_found",
    422: "invalid_arguments",
}
_CLIENT_MODULES = ("httpx._client", "httpx2._client")

_deadline: ContextVar[asyncio.Timeout | None] = ContextVar("planrail_deadline", default=None)
_key: ContextVar[str] = ContextVar("planrail_idempotency_key")
_threads: ContextVar[list["Future[Any]"]] = ContextVar("planrail_tool_threads")


class Unforeseen(ToolError):
    """An error whose type reads as a refusal, but which the tool did not raise itself, so it may have got halfway."""


def may_have_arrived(error: ToolError, *, is_write: bool) -> bool:
    """Whether a call failed after its request may have left, so that it may have taken effect all the same."""
    if error.code == "timeout":
        return True
    is_suspect = False
    for cause in _causes(error):
        names = {kind.__name__ for kind in type(cause).__mro__}
        if status := _http_status(cause):
            return status >= 500 and status not in _TURNED_AWAY
        if names & _NEVER_SENT:
            return False
        if names & (_NETWORK_ERRORS | _CUT_OFF) or any("Timeout" in name for name in names):
            if type(cause).__name__ not in _WRAPPERS:
                return True
            # No socket or client raises a plain ConnectionError. It is the tool's own way to say "down".
            is_suspect = is_suspect or is_write or type(cause) is not ConnectionError
        is_suspect = is_suspect or _broke_while_sending(cause)
    return is_suspect


def _broke_while_sending(error: BaseException) -> bool:
    """A client can fail with any type of error, as in a hook, a decoder or a connection of a closed event loop.

    What `send` raises itself, such as that the client is closed, comes before the request.
    """
    callers = [frame for frame, _ in walk_tb(error.__traceback__)][:-1]
    return any(each.f_code.co_name == "send" and each.f_globals.get("__name__") in _CLIENT_MODULES for each in callers)


def _causes(error: BaseException) -> list[BaseException]:
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and first_error(cause) not in chain:
        chain.append(first_error(cause))
    return chain


def as_tool_error(error: BaseException, fn: object = None) -> ToolError:
    """What `fn` raised, as a `ToolError` with no key in its message."""
    error = first_error(error)
    message = error_message(error, fn)
    if isinstance(error, ToolError):
        error.message = message
        error.args = (message,)
        return error
    if type(error) in (ValueError, LookupError):  # Raised by hand, in words that need no label.
        message = message.removeprefix(f"{type(error).__name__}: ")
    code = _code(error)
    if code in ("not_found", "invalid_arguments") and not (_http_status(error) or _was_raised_on_purpose(error)):
        return Unforeseen(message, code=code)
    return ToolError(message, code=code, transient=code == "unavailable")


def _was_raised_on_purpose(error: BaseException) -> bool:
    """`raise ValueError("too much")` turns a call down. `reply["id"]` or `reply.json()` may fail after the work."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    if trace is None or isinstance(error, json.JSONDecodeError):  # Some clients raise their own kind of it.
        return False
    package = trace.tb_frame.f_globals.get("__name__", "").partition(".")[0]
    instruction = opname[trace.tb_frame.f_code.co_code[trace.tb_lasti]]
    return instruction == "RAISE_VARARGS" and package not in sys.stdlib_module_names


def _code(error: BaseException) -> str:
    if status := _http_status(error):
        if status in (408, 429) or status >= 500:
            return "unavailable"
        return _REFUSALS.get(status, "tool_error")  # Never "crashed", which says that a write may have got halfway.
    if any(kind.__name__ in _NETWORK_ERRORS for kind in type(error).__mro__):
        return "unavailable"
    if isinstance(error, OSError) and error.errno in _NETWORK_ERRNOS:
        return "unavailable"
    if isinstance(error, LookupError | FileNotFoundError):
        return "not_found"
    return "invalid_arguments" if isinstance(error, ValueError) else "crashed"


def _http_status(error: BaseException) -> int | None:
    for holder in (getattr(error, "response", None), error):
        for attribute in ("status_code", "status"):
            status = getattr(holder, attribute, None)
            if isinstance(status, int) and 400 <= status < 600:
                return status
    return None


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
    """Cancel the current tool's timeout: it has returned, or it drives the run and may wait for a person."""
    if deadline := _deadline.get():
        with suppress(RuntimeError):  # It has already run out.
            deadline.reschedule(None)


async def call(
    bound: "partial[Any]", *, name: str, key: str, timeout: float | None, drives_run: bool, fn: object, is_read: bool
) -> Any:
    deadline = asyncio.timeout(timeout)
    key_token = _key.set(key)
    deadline_token = _deadline.set(deadline)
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
            raise Unforeseen("nothing matched", code="not_found") from error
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
