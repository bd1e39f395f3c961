"""Keeps what a server was given (headers, tokens, environment values) out of journals and logs."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from planrail._secrets import AUTH_SCHEME, CREDENTIAL_NAME, HIDDEN, ORDINARY, URL_PASSWORD, any_of, is_credential

_LIBRARIES = ("mcp", "client", "a2a", "httpx2", "httpcore2")

_log = logging.getLogger("planrail.peers")
_speaking: ContextVar["Secrets | None"] = ContextVar("planrail_peer_secrets", default=None)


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
        token = _speaking.set(self)
        try:
            yield
        finally:
            _speaking.reset(token)


def _divert(record: logging.LogRecord) -> bool:
    if (secrets := _speaking.get()) is not None:
        secrets.log(record.name, record.getMessage())
    return secrets is None
