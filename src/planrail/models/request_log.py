"""Keeps a key in a model's base URL out of the lines that httpx2 and Anthropic's SDK log for each request."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import httpx2

from planrail._secrets import without_credentials

_is_sending = ContextVar("planrail_is_sending", default=False)


@contextmanager
def logged_without_credentials(url: str) -> Iterator[None]:
    """Only this task's requests are affected, so the application's own are logged as they are."""
    if "?" in url or "@" in url:
        for name in ("httpx2", "anthropic._base_client"):
            logging.getLogger(name).addFilter(_hide_credentials)
    token = _is_sending.set(True)
    try:
        yield
    finally:
        _is_sending.reset(token)


def _hide_credentials(record: logging.LogRecord) -> bool:
    if _is_sending.get() and isinstance(record.args, tuple):
        record.args = tuple(
            without_credentials(str(each)) if isinstance(each, httpx2.URL) else each for each in record.args
        )
    return True
