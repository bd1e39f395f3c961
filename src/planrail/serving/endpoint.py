"""The URL, headers and HTTP client of a remote MCP server or A2A agent."""

import re
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlsplit

from planrail._hosts import is_this_machine
from planrail.errors import UsageError

if TYPE_CHECKING:
    import ssl

    import httpx2

CONNECT_SECONDS = 10

_HEADER_NAME = re.compile(r"[\w.-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[ -~]*")
_LONG_SEGMENT = re.compile(r"[\w=%-]{20,}")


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
        """Only connecting has a time limit here, since callers put a deadline on each whole operation."""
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
    """Loading the certificates takes longer than most calls."""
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
