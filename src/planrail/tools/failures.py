"""Sorts a tool's exception into a code that tells the runtime whether trying again can help."""

import errno

from planrail._secrets import error_message
from planrail._threads import first_error
from planrail.errors import ToolError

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


def as_tool_error(error: BaseException, fn: object = None) -> ToolError:
    """What `fn` raised, as a `ToolError` with no key in its message."""
    error = first_error(error)
    message = error_message(error, fn)
    if isinstance(error, ToolError):
        error.message, error.args = message, (message,)
        return error
    if type(error) in (ValueError, LookupError):  # Raised by hand, in words that need no label.
        message = message.removeprefix(f"{type(error).__name__}: ")
    code = _code(error)
    return ToolError(message, code=code, transient=code == "unavailable")


def _code(error: BaseException) -> str:
    if status := _http_status(error):
        if status in (408, 429) or status >= 500:
            return "unavailable"
        return {400: "invalid_arguments", 422: "invalid_arguments", 404: "not_found"}.get(status, "crashed")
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
