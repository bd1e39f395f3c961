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
    return is_suspect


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
