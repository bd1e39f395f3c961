"""What a call leaves for its undo, such as a file's old content. The journal stores it, and no model sees it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

_memo: ContextVar[dict[str, Any]] = ContextVar("planrail_memo")


def memo() -> dict[str, Any]:
    """In a tool, a place for JSON values. In its undo, those values, or none if the call's result was lost."""
    return _memo.get({})


@contextmanager
def holding(values: dict[str, Any]) -> Iterator[None]:
    token = _memo.set(values)
    try:
        yield
    finally:
        with suppress(ValueError):  # An abandoned coroutine is closed in another context.
            _memo.reset(token)
