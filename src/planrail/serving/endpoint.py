"""A remote MCP server or A2A agent: its URL and HTTP client, and the secrets to keep out of journals and logs."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlsplit

from planrail._hosts import is_this_machine
from planrail._secrets import AUTH_SCHEME, CREDENTIAL_NAME, HIDDEN, ORDINARY, URL_PASSWORD, any_of, is_credential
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
_current: ContextVar["Secrets | None"] = ContextVar("planrail_peer_secrets", default=None)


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


class Secrets:
    """Named values, such as a server's environment, some of which are credentials.

    A result must stay as it is, so it loses a credential only where that cannot be chance: a password such as
    `postgres` is hidden beside its name, and nowhere else. Errors and logs lose every value that might be one.
    """

    def __init__(self, named: Iterable[tuple[str, str]] = ()) -> None:
        self._suspects: set[str] = set()
        self._credentials: set[str] = set()
        self._weak: set[tuple[str, str]] = set()
        self.add(named)

    def add(self, named: Iterable[tuple[str, str]]) -> None:
        for name, text in named:
            value = AUTH_SCHEME.sub("", text.strip())
            for label, part in [(name, value), *(("password", found) for found in URL_PASSWORD.findall(value))]:
                if is_credential(label, part):
                    self._credentials.add(part)
                elif CREDENTIAL_NAME.search(label) and part:
                    self._weak.add((label, part))
                if CREDENTIAL_NAME.search(label) or not ORDINARY.fullmatch(part):
                    self._suspects.add(part)
        self._any_suspect, self._any_credential = any_of(self._suspects), any_of(self._credentials)

    def from_text(self, text: str) -> str:
        """An error message or a log line without any value that might be a credential."""
        return self._any_suspect.sub(HIDDEN, text)

    def from_result(self, value: Any) -> Any:
        """JSON values without the credentials."""
        if isinstance(value, dict):
            return {
                self.from_result(name): HIDDEN if self._is_weak(name, item) else self.from_result(item)
                for name, item in value.items()
            }
        if isinstance(value, list):
            return [self.from_result(item) for item in value]
        if not isinstance(value, str):
            return value
        for name, weak in self._weak:
            beside_name = rf"""({re.escape(name)}["']? ?[:=] ?["']?|://[^/:@\s]*:){re.escape(weak)}(?!\w)"""
            value = re.sub(beside_name, rf"\1{HIDDEN}", value) if weak in value else value
        return self._any_credential.sub(HIDDEN, value)

    def _is_weak(self, name: str, item: Any) -> bool:
        return isinstance(item, str) and (name, item) in self._weak

    def log(self, source: str, text: str) -> None:
        _log.debug("%s: %s", source, self.from_text(text))

    @contextmanager
    def filtering_logs(self) -> Iterator[None]:
        """Within the block and its tasks, the libraries' records go to our debug log, cleaned.

        They quote whole URLs and messages, and print a traceback for each stray line that a server writes.
        """
        for name, logger in list(logging.root.manager.loggerDict.items()):
            if isinstance(logger, logging.Logger) and name.partition(".")[0] in _LIBRARIES:
                logger.addFilter(_divert)
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


def _divert(record: logging.LogRecord) -> bool:
    if (secrets := _current.get()) is not None:
        secrets.log(record.name, record.getMessage())
    return secrets is None
