"""The short copy of a large result that later turns read, so that a turn's cost does not grow with earlier results."""

from dataclasses import replace
from itertools import islice
from typing import Any

from planrail._json import dumps
from planrail.events import Event, ToolFinished, ValueRecorded

LARGE_CHARS = 24_000
_EXCERPT_CHARS = 8000
_LEAST_CHARS = 200
_MAX_DEPTH = 8


def excerpt_of(event: Event) -> Event | None:
    """`None` for an event that must stay whole. A result with pictures must, since their markers stand in it."""
    if isinstance(event, ToolFinished) and not event.images:
        return replace(event, value=_ends(event.value, _EXCERPT_CHARS), excerpt=True)
    return replace(event, value=_ends(event.value, _EXCERPT_CHARS)) if isinstance(event, ValueRecorded) else None


def _ends(value: Any, room: int, depth: int = 0) -> Any:
    """About `room` characters of a value, in its own shape. What is left out is never read."""
    if isinstance(value, str) and len(value) > room:
        return f"{value[: room * 2 // 3]}\n{_gap(len(value) - room, 'characters')}\n{value[-room // 3 :]}"
    if not isinstance(value, list | dict) or not value:
        return value
    if depth == _MAX_DEPTH:
        return _gap(len(value), "items")
    each = max(room // len(value), _LEAST_CHARS if isinstance(value, dict) else room // 4)
    entries: Any = value.items() if isinstance(value, dict) else value

    def take(items: Any, left: int) -> list[Any]:
        taken = []
        for item in items:
            if left <= 0:
                break
            if isinstance(value, dict):
                taken.append((item[0], _ends(item[1], each, depth + 1)))
            else:
                taken.append(_ends(item, each, depth + 1))
            left -= len(dumps(taken[-1])) + 1
        return taken

    head = take(entries, room * 2 // 3)
    tail = take(islice(reversed(entries), len(value) - len(head)), room // 3)[::-1]
    missing = len(value) - len(head) - len(tail)
    if isinstance(value, dict):
        return dict([*head, *([("…", _gap(missing, "items"))] if missing else []), *tail])
    return [*head, *([_gap(missing, "items")] if missing else []), *tail]


def _gap(count: int, what: str) -> str:
    return f"[{count} {what} are left out]"
