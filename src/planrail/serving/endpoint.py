"""A remote MCP server or A2A agent: its URL and HTTP client, and the secrets to keep out of journals and logs."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlsplit

from planrail._hosts import is_this_machine
from planrail._secrets import Secrets
from planrail.errors import UsageError

if TYPE_CHECKING:
    import ssl

    import httpx2


CONNECT_SECONDS = 10

_HEADER_NAME = re.compile(r"[\w.-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[ -~]*")
_LONG_SEGMENT = re.compile(r"[\w=%-]{20,}")

_LIBRARIES = ("mcp", "client", "a2a", "httpx2", "httpcore2")

_log = logging.getLogger("planrail.peers")
_current: ContextVar[Secrets | None] = ContextVar("planrail_peer_secrets", default=None)


class Endpoint:
    """A URL and its headers. Any part of them but the host may be a secret."""

    def __init__(self, url: str, headers: Mapping[str, str] | None, token: str | None) -> None:
        self.url = url.strip()
        try:
            self.parts = urlsplit(self.url)
            usable = self.parts.scheme in ("http", "https") and self.parts.hostname and self.parts.port != 0
        except ValueError:
            usable = False
        if not usable or not self.url.isprintable():
            raise UsageError("The URL cannot be used. Write it as http://HOST:PORT/PATH or https://HOST/PATH.")
        self.host = self.parts.netloc.rpartition("@")[2]
        self.headers = {name: str(value).strip() for name, value in (headers or {}).items()}
        if token:
            self.headers["Authorization"] = f"Bearer {token.strip()}"
        for name, value in self.headers.items():
            if not (_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)):
                raise UsageError(f"The header {name[:20]!r} holds a character that a header cannot carry. Check it.")

    def secrets(self) -> list[tuple[str, str]]:
        in_path = [("", segment) for segment in _LONG_SEGMENT.findall(self.parts.path)]
        return [*self.headers.items(), *parse_qsl(self.parts.query), ("password", self.parts.password or ""), *in_path]

    def client(self, **options: Any) -> "httpx2.AsyncClient":
        """A new HTTP client. Only connecting has a timeout, since callers put a deadline on each whole operation."""
        import httpx2

        return httpx2.AsyncClient(
            verify=_tls(),
            headers=self.headers,
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            trust_env=not is_this_machine(self.parts.hostname or ""),  # A proxy cannot reach our loopback.
            **options,
        )


@cache
def _tls() -> "ssl.SSLContext":
    """One shared TLS context, since loading the certificates takes longer than most calls."""
    import httpx2

    return httpx2.create_ssl_context()


def never_left(cause: BaseException | None) -> bool:
    """Whether a request failed before any of it was sent."""
    import httpx2

    return isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError)


def checked_seconds(name: str, seconds: float) -> float:
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds > 0:
        raise UsageError(f"The {name} is {seconds!r}. Give seconds, above zero.")
    return seconds


def log_cleaned(secrets: Secrets, source: str, text: str) -> None:
    if _log.isEnabledFor(logging.DEBUG):
        _log.debug("%s: %s", source, secrets.from_text(text))


@contextmanager
def filtering_logs(secrets: Secrets) -> Iterator[None]:
    """Within the block and its tasks, the libraries' records go to our debug log, cleaned.

    They quote whole URLs and messages, and print a traceback for each stray line that a server writes.
    """
    for name, logger in list(logging.root.manager.loggerDict.items()):
        if isinstance(logger, logging.Logger) and name.partition(".")[0] in _LIBRARIES:
            logger.addFilter(_divert)
    token = _current.set(secrets)
    try:
        yield
    finally:
        _current.reset(token)


def _divert(record: logging.LogRecord) -> bool:
    if (secrets := _current.get()) is not None:
        log_cleaned(secrets, record.name, record.getMessage())
    return secrets is None
