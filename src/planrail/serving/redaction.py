"""Keeps what a server was given (headers, tokens, environment values) out of journals and logs."""

import json
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from urllib.parse import quote, unquote

HIDDEN = "[hidden]"

_MIN_CHARS = 4
_SECRET_NAME = re.compile(r"key|token|secret|passw|pwd|auth|credential|cookie|signature|(?:^|_)(?:pat|pass)$", re.I)
_RANDOM_LOOKING = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\w[\w+/=.-]{19,}", re.ASCII)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_AUTH_SCHEME = re.compile(r"^(?:Bearer|Basic|Token) +", re.I)
_LIBRARIES = ("mcp", "client", "a2a", "httpx2", "httpcore2")

_log = logging.getLogger("planrail.peers")
_speaking: ContextVar["Secrets | None"] = ContextVar("planrail_peer_secrets", default=None)


class Secrets:
    """Named values that must not be stored.

    Errors and logs lose all of them. Results lose those that are credentials by name or by look: a setting such as
    `NODE_ENV=production` must not blank that word in every file that a server reads.
    """

    def __init__(self, named: Iterable[tuple[str, str]] = ()) -> None:
        self._values: set[str] = set()
        self._credentials: set[str] = set()
        self.add(named)

    def add(self, named: Iterable[tuple[str, str]]) -> None:
        for name, value in named:
            bare = _AUTH_SCHEME.sub("", value.strip())
            passwords = _URL_PASSWORD.findall(bare)
            self._values.update([bare, *passwords])
            self._credentials.update(passwords)
            if _SECRET_NAME.search(name) or _RANDOM_LOOKING.fullmatch(bare):
                self._credentials.add(bare)
        self._any_value, self._any_credential = _pattern(self._values), _pattern(self._credentials)

    def from_text(self, text: str) -> str:
        """An error message or a log line without any of the values."""
        return self._any_value.sub(HIDDEN, text)

    def from_result(self, value: Any) -> Any:
        """JSON values without the credentials."""
        if isinstance(value, str):
            return self._any_credential.sub(HIDDEN, value)
        if isinstance(value, dict):
            return {self.from_result(key): self.from_result(item) for key, item in value.items()}
        return [self.from_result(item) for item in value] if isinstance(value, list) else value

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
        token = _speaking.set(self)
        try:
            yield
        finally:
            _speaking.reset(token)


def _divert(record: logging.LogRecord) -> bool:
    if (secrets := _speaking.get()) is not None:
        secrets.log(record.name, record.getMessage())
    return secrets is None


def _pattern(values: set[str]) -> re.Pattern[str]:
    forms = {
        form
        for value in values
        if len(value) >= _MIN_CHARS and value.lower() not in ("true", "false", "none", "null")
        for form in (value, quote(value, safe=""), unquote(value), json.dumps(value)[1:-1], *_long_lines(value))
    }
    return re.compile("|".join(map(re.escape, sorted(forms, key=len, reverse=True))) or "(?!)")


def _long_lines(value: str) -> list[str]:
    """A private key reaches a log one line at a time."""
    return [line for line in value.splitlines() if len(line) >= 16]
