"""Sorts a tool's exception into a code that tells the runtime whether trying again can help."""

import errno
import re

from planrail._text import clip
from planrail._threads import first_error
from planrail.errors import ToolError

MAX_MESSAGE_CHARS = 2000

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
_URL_PASSWORD = re.compile(r"(?<=://)[^\s/@]+@")
_URL_QUERY = re.compile(r"\?[\w.%\[\]-]+=[^\s'\"]*")


def as_tool_error(error: BaseException) -> ToolError:
    error = first_error(error)
    if isinstance(error, ToolError):
        return error
    code = _code(error)
    # Clients quote the URL that failed, and with it any key or password that it holds.
    text = _URL_QUERY.sub("?…", _URL_PASSWORD.sub("…@", clip(str(error), MAX_MESSAGE_CHARS)))
    if not text or type(error) not in (ValueError, LookupError):
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    return ToolError(text, code=code, transient=code == "unavailable")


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
