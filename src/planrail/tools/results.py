"""What a tool returned, as the JSON values that the journal keeps."""

import hashlib
import json
from collections.abc import Iterator, Sized
from itertools import islice
from typing import Any

from planrail._json import Large, NotData, jsonable, sharing_gil
from planrail._secrets import error_message
from planrail.errors import ToolError
from planrail.tools.pictures import lift_pictures

MAX_RESULT_BYTES = 100_000_000

_LARGE_CHARS = 500_000
_PIECE_CHARS = 20_000
_CHARS_PER_ITEM = 20


class _TooLarge(ValueError):
    """A result's JSON is over `MAX_RESULT_BYTES`."""


class _LargeList(Large, list[Any]):
    pass


class _LargeDict(Large, dict[str, Any]):
    pass


class _LargeText(Large, str):
    pass


def as_data(value: Any, name: str, is_read: bool) -> Any:
    """A read is of no use without its data. Any other tool that returned has done its work, so it never fails here."""
    try:
        _refuse_if_huge(value)
        return lift_pictures(value, _measured(jsonable(value, strict=is_read)))
    except _TooLarge:
        problem = f"is over the limit of {MAX_RESULT_BYTES // 10**6} MB"
        if is_read:
            raise ToolError(f"The result of {name} {problem}. Ask for less at a time.", code="too_large") from None
        return f"<{name} succeeded, but what it returned {problem} and was not kept.>"
    except NotData as error:
        advice = "The tool must return dicts, lists, dataclasses or text."
        raise ToolError(f"{name} returned {error}, which JSON cannot hold. {advice}", code="unsupported") from None
    except Exception as error:
        if is_read:
            raise
        return f"<{name} succeeded, but what it returned cannot be read. {error_message(error)}>"


def is_large(value: Any) -> bool:
    """A guess, which costs little however large the value is."""
    room, pending = _LARGE_CHARS, [value]
    while pending and room > 0:
        item = pending.pop()
        if isinstance(item, str | bytes):
            room -= len(item)
        elif isinstance(item, Sized) and not isinstance(item, type) and getattr(item, "ndim", None) != 0:
            room -= len(item) * _CHARS_PER_ITEM
            if room > 0 and isinstance(item, dict | list | tuple):
                pending += item.values() if isinstance(item, dict) else item
    return room <= 0


def _refuse_if_huge(value: Any) -> None:
    """Raise `_TooLarge` at once where the length alone tells, or a sample of a list's items."""
    size = len(value) if isinstance(value, str | bytes) else 0
    if isinstance(value, list | tuple) and len(value) > 100_000:
        sample = sorted(len(repr(item)) for item in value[:: len(value) // 100])
        size = sample[len(sample) // 2] * len(value) // 2
    if size > MAX_RESULT_BYTES:
        raise _TooLarge


def _measured(data: Any) -> Any:
    """JSON values as they are or, if they are large, with their JSON attached. Raises `_TooLarge`."""
    if not is_large(data):
        return data
    pieces, size, hashed = [], 0, hashlib.sha256()
    for piece in sharing_gil(_pieces(data), every=1):
        encoded = piece.encode()
        if (size := size + len(encoded)) > MAX_RESULT_BYTES:
            raise _TooLarge
        pieces.append(piece)
        hashed.update(encoded)
    kind = _LargeList if isinstance(data, list) else _LargeDict if isinstance(data, dict) else _LargeText
    large: Large = kind(data)
    large.json, large.digest = "".join(pieces), hashed.hexdigest()[:16]
    return large


def _pieces(data: Any) -> Iterator[str]:
    """What `json.dumps` gives, in pieces: one call of it would hold the GIL."""
    if not is_large(data):
        yield _dumps(data)
    elif isinstance(data, str):
        yield '"'
        yield from (_dumps(data[at : at + _PIECE_CHARS])[1:-1] for at in range(0, len(data), _PIECE_CHARS))
        yield '"'
    else:
        is_dict = isinstance(data, dict)
        yield "{" if is_dict else "["
        items, count, separator = iter(data.items() if is_dict else data), 1, ""
        while batch := list(islice(items, count)):
            yield separator
            if count == 1 and is_large(batch):
                yield f"{_dumps(batch[0][0])}: " if is_dict else ""
                yield from _pieces(batch[0][1] if is_dict else batch[0])
            else:
                yield (piece := _dumps(dict(batch) if is_dict else batch)[1:-1])
                # The few fields of a record differ in size, and the many items of a collection seldom do.
                count = 1 if len(data) < 100 else max(min(2 * count, count * _PIECE_CHARS // (len(piece) + 1)), 1)
            separator = ", "
        yield "}" if is_dict else "]"


def _dumps(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False)
