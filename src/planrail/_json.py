"""JSON: records to and from it, finding it in a model's text, and walking its values."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")

_MAX_MENDED_DEPTH = 4
"""How far into a value the part that JSON cannot hold is looked for, so that the rest keeps its shape."""


def _encoder(**options: Any) -> Callable[[Any], str]:
    """Like `json.dumps` with these options, which spends most of a small value's time on setting up its C encoder."""
    slow = json.JSONEncoder(**options)
    if (make := getattr(json.encoder, "c_make_encoder", None)) is None:
        return slow.encode
    quote = json.encoder.encode_basestring_ascii if slow.ensure_ascii else json.encoder.encode_basestring
    fast = make(None, slow.default, quote, None, slow.key_separator, slow.item_separator, slow.sort_keys, False, True)

    def encode(value: Any) -> str:
        try:
            return "".join(fast(value, 0))
        except RecursionError:  # Only the slow one tells a value that holds itself from a deep one.
            return slow.encode(value)

    return encode


_compact = _encoder(ensure_ascii=False, separators=(",", ":"))
_spaced = _encoder(ensure_ascii=False)
_sorted = _encoder(sort_keys=True, default=str)


@cache
def _adapter(kind: type) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def to_data(record: object, *, defaults: bool = True) -> Any:
    """A dataclass as plain JSON values. With `defaults=False`, fields at their default are left out."""
    kind: type = type(record)
    return _adapter(kind).dump_python(record, mode="json", exclude_defaults=not defaults, warnings=False)


def to_json(record: object, *, without: set[str]) -> str:
    """A dataclass as compact JSON, less these fields and those at their default."""
    kind: type = type(record)
    serializer = _adapter(kind).serializer
    try:
        return serializer.to_json(record, exclude=without, exclude_defaults=True, warnings=False).decode()
    except ValueError:  # Half of a surrogate pair can be written only as an escape.
        data = serializer.to_python(record, mode="json", exclude=without, exclude_defaults=True, warnings=False)
        return json.dumps(data, separators=(",", ":"))


def from_data(kind: type[T], data: Any) -> T:
    """The inverse of `to_data`. Unknown fields are ignored."""
    plain_kind: type = kind
    record: T = _adapter(plain_kind).validate_python(data)
    return record


def jsonable(value: Any, within: tuple[int, ...] = ()) -> Any:
    """Any value as plain JSON values, so that a live run and a resumed one see the same thing."""
    if value is None or type(value) in (bool, int):
        return value
    if type(value) is str:
        return value if value.isascii() else value.encode(errors="replace").decode()
    from pydantic_core import to_jsonable_python

    try:
        return to_jsonable_python(value, fallback=_unknown_as_data, inf_nan_mode="null")
    except ValueError:  # Binary data, a lone surrogate or a structure that contains itself.
        if isinstance(value, bytes | bytearray):
            return f"<{len(value):,} bytes of binary data>"
        if id(value) in within or len(within) > _MAX_MENDED_DEPTH or not isinstance(value, dict | list | tuple):
            return jsonable(repr(value))
        mend = partial(jsonable, within=(*within, id(value)))
        if isinstance(value, dict):
            return {as_text(mend(key)): mend(item) for key, item in value.items()}
        return [mend(item) for item in value]


def _unknown_as_data(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def dumps(data: Any) -> str:
    """Compact JSON that keeps Chinese readable."""
    return _compact(data)


def as_text(value: Any) -> str:
    """A result as it reads inside a sentence or a prompt: 600 rather than 600.0, and a string without quotes."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return _spaced(value)


def digest(data: Any) -> str:
    """A short fingerprint of JSON values that ignores the order of keys."""
    return hashlib.sha256(_sorted(data).encode()).hexdigest()[:16]


MAX_DEPTH = 40
_MAX_CANDIDATES = 50
_MAX_REPAIR_CHARS = 100_000

_OPENING = re.compile(r"""\{\s*(?:["'“}]|//|\w+\s*:)|\[\s*[{"\]\d]""")
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[][{}]', re.DOTALL)


def json_values(text: str) -> Iterator[Any]:
    """Each object or list in the text. One that is cut off is never completed, and ends the search."""
    position = 0
    for _ in range(_MAX_CANDIDATES):
        opening = _OPENING.search(text, position)
        end = _closing(text, opening.start()) if opening else None
        if opening is None or end is None:
            return
        position = end
        candidate = text[opening.start() : end]
        try:
            yield json.loads(candidate, strict=False, parse_constant=lambda _: None)
        except ValueError:
            if len(candidate) <= _MAX_REPAIR_CHARS:
                yield _repaired(candidate)


def _repaired(candidate: str) -> Any:
    from json_repair import loads

    try:
        return loads(candidate, skip_json_loads=True)
    except (ValueError, RecursionError):
        return None


def _closing(text: str, start: int) -> int | None:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += {"{": 1, "[": 1, "}": -1, "]": -1}.get(token[0], 0)
        if depth == 0:
            return token.end()
        if depth > MAX_DEPTH:
            break
    return None


def scalars_in(value: Any) -> Iterator[Any]:
    """Every string and number inside JSON values, at any depth."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict | list | tuple):
            pending.extend(reversed(item.values() if isinstance(item, dict) else item))
        elif isinstance(item, str | int | float) and not isinstance(item, bool):
            yield item


def strings_in(value: Any) -> Iterator[str]:
    """Every string inside JSON values, at any depth."""
    return (scalar for scalar in scalars_in(value) if isinstance(scalar, str))


def map_strings(value: Any, change: Callable[[str], Any]) -> Any:
    """A copy of JSON values with every string changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {name: map_strings(item, change) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_strings(item, change) for item in value]
    return value
