"""JSON: records to and from it, finding it in a model's text, and walking its values."""

import hashlib
import json
import math
import re
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Set, ValuesView
from contextlib import suppress
from dataclasses import fields, is_dataclass
from decimal import Decimal
from enum import Enum
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")

# `json.dumps` with options would build an encoder at every call.
_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_sorted = json.JSONEncoder(sort_keys=True, default=str).encode

_MAX_NESTING = 120
_MAX_ITEMS = 5_000_000
"""Where reading an iterator stops, since it may never end."""
_DATA_METHODS = ("to_dicts", "to_pylist", "as_py", "tolist", "to_list", "_asdict")
"""How polars, Arrow, NumPy and SQLAlchemy hand over their data."""
_QUERY_METHODS = {"polars": "collect", "sqlalchemy": "all", "pyarrow": "read_all"}
"""How a query that has not run yet gives its rows. Its `str()` would pass for a result."""


class LostResult(str):
    """A note that stands where a call's result should be. People and models may read it, but code must not use it."""


class Scaled(float):
    """A number that was a `Decimal`. It is stored and compared as a float, and keeps its digits for a text."""

    digits: str

    def __new__(cls, digits: str) -> "Scaled":
        number = super().__new__(cls, digits)
        number.digits = digits
        return number

    def __getnewargs__(self) -> tuple[Any]:
        return (self.digits,)


class NotData(ValueError):
    """A value has no JSON form that keeps its content."""


class Large:
    """A result that carries its JSON and its digest, made in a thread: making them again would stall every run."""

    json: str
    digest: str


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


def jsonable(value: Any, *, strict: bool = False) -> Any:
    """A copy of any value as plain JSON values, so that a live run and a resumed one see the same thing.

    A part that holds no readable data, such as a connection, becomes a note. With `strict` it raises `NotData`.
    """
    return _plain(value, strict, set())


def _plain(value: Any, strict: bool, within: set[int]) -> Any:
    kind = type(value)
    if kind is str:
        return value if value.isascii() else value.encode(errors="replace").decode()
    if value is None or kind is int or kind is bool:
        return value
    if kind is float:
        if math.isfinite(value):
            return value
        return None if math.isnan(value) else json.dumps(value)  # "Infinity"
    if isinstance(value, Large):  # It is plain already, and may be changed only as a copy.
        return kind.__bases__[-1](value)
    if id(value) in within:
        return "<a reference to an enclosing value>"
    within.add(id(value))
    try:
        if len(within) > _MAX_NESTING:
            raise NotData(f"data nested more than {_MAX_NESTING} levels deep")
        if kind is list or kind is tuple:
            return [_plain(item, strict, within) for item in (sharing_gil(value) if len(value) > 5000 else value)]
        if kind is not dict:
            return _plain(_unwrapped(value), strict, within)
        plain = {as_text(_plain(key, strict, within)): _plain(item, strict, within) for key, item in value.items()}
        # Keys such as 1 and "1" are the same in JSON.
        return plain if len(plain) == len(value) else _plain(list(value.items()), strict, within)
    except NotData as error:
        if strict:
            raise
        return f"<{error}, not shown>"
    finally:
        within.discard(id(value))


def sharing_gil(items: Iterable[T], every: int = 200) -> Iterator[T]:
    """Yield the items, and give up the GIL every so often.

    For long work in a thread. Otherwise the event loop waits 5 ms for the GIL after each of its system calls.
    """
    for number, item in enumerate(items, 1):
        yield item
        if number % every == 0:
            time.sleep(0)


def _unwrapped(value: Any) -> Any:
    """The data in an object, one level down."""
    kind = type(value)
    if isinstance(value, bytes | bytearray | memoryview):
        try:
            return str(value, "utf-8")
        except UnicodeDecodeError:
            return f"<{len(value):,} bytes of binary data>"
    library = kind.__module__.partition(".")[0]
    if library == "pandas" or hasattr(kind, "iloc"):
        return _from_pandas(value)
    if hasattr(kind, "__pydantic_serializer__"):
        try:
            return kind.__pydantic_serializer__.to_python(value, mode="json", by_alias=True, fallback=jsonable)
        except ValueError:  # A field holds binary data.
            return kind.__pydantic_serializer__.to_python(value, by_alias=True)
    if is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in fields(kind)}
    if isinstance(value, Enum):
        return value.value
    if hasattr(kind, "fetchall") and not getattr(value, "description", getattr(value, "returns_rows", True)):
        return {name: getattr(value, name, None) for name in ("rowcount", "lastrowid")}  # It selected nothing.
    if hasattr(kind, method := _QUERY_METHODS.get(library, "")) and not hasattr(kind, "dtype"):
        return getattr(value, method)()
    # Their own methods keep only the last of two columns with one name, as a join's ids have.
    if library == "sqlalchemy" and hasattr(kind, "_fields"):
        return _pairs(value._fields, value)
    if library == "pyarrow" and hasattr(kind, "column_names"):
        return [_pairs(value.column_names, row) for row in zip(*map(_unwrapped, value.columns), strict=True)]
    if hasattr(kind, "dtype") and getattr(value.dtype, "kind", "") in ("m", "M"):  # `tolist` may give nanoseconds.
        return value.astype(str).tolist()
    for method in _DATA_METHODS:
        if hasattr(kind, method) and not isinstance(value, tuple):
            return getattr(value, method)()
    if hasattr(kind, "keys") and hasattr(kind, "__getitem__"):  # A mapping, or a database's row.
        names = list(value.keys())
        return {name: value[name] for name in names} if len(set(names)) == len(names) else _pairs(names, value)
    if isinstance(value, Iterator | Set | ValuesView | list | tuple | range | deque):
        return _items(value)
    for builtin in (str, int, float):
        if isinstance(value, builtin):
            return builtin.__str__(value) if builtin is str else builtin(value)
    return _scalar(value)


def _from_pandas(value: Any) -> Any:
    if not hasattr(value, "iloc"):
        if type(value).__name__ in ("NAType", "NaTType"):
            return None
        return list(value) if hasattr(value, "tolist") else _scalar(value)
    index = value.index
    is_labelled = any(name is not None for name in index.names) or list(index) != list(range(len(index)))
    if value.ndim == 1:
        return _pairs(index, value) if is_labelled else list(value)
    table = value.reset_index(allow_duplicates=True) if is_labelled else value
    return [_pairs(table.columns, row) for row in table.itertuples(index=False, name=None)]


def _pairs(names: Iterable[Any], values: Iterable[Any]) -> Any:
    """A dict, or a list of pairs where a name stands twice."""
    pairs = list(zip(names, values, strict=True))
    return named if len(named := dict(pairs)) == len(pairs) else pairs


def _items(values: Iterable[Any]) -> list[Any]:
    items = list(islice(values, _MAX_ITEMS + 1))
    if len(items) > _MAX_ITEMS:
        raise NotData(f"more than {_MAX_ITEMS:,} items")
    return items


def _scalar(value: Any) -> Any:
    """A date, a `Decimal`, a path and the like as pydantic writes them, and anything else as its `str()`."""
    from pydantic_core import to_jsonable_python

    with suppress(ValueError):
        return to_jsonable_python(value)
    kind = type(value)
    has_own_text = any("__str__" in vars(parent) for parent in kind.__mro__[:-1])
    if hasattr(kind, "__iter__") and not has_own_text:
        return _items(value)
    text = str(value)
    if not has_own_text and text.startswith("<"):  # Python's mark of a repr that does not show the value.
        raise NotData(f"an object of the type {kind.__name__}")
    return text


def dumps(data: Any) -> str:
    """Compact JSON that keeps Chinese readable."""
    return data.json if isinstance(data, Large) else _compact(data)


def as_text(value: Any) -> str:
    """A result as it reads inside a sentence or a prompt: 600 rather than 600.0, and a string without quotes."""
    if isinstance(value, str):
        return value
    if isinstance(value, Scaled):
        return value.digits
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return value.json if isinstance(value, Large) else json.dumps(value, ensure_ascii=False)


def digest(data: Any) -> str:
    """A short fingerprint of JSON values that ignores the order of keys."""
    if isinstance(data, Large):
        return data.digest
    return hashlib.sha256(_sorted(data).encode()).hexdigest()[:16]


MAX_DEPTH = 40
_MAX_CANDIDATES = 50
_MAX_REPAIR_CHARS = 100_000

_OPENING = re.compile(r"""\{\s*(?:["'“}]|//|\w+\s*:)|\[\s*[{"\]\d]""")
_FENCE = re.compile(r"`{1,3}(?:json)?(.*?)`{1,3}", re.DOTALL | re.IGNORECASE)
_TOKEN = re.compile(r"""(?s)"(?:[^"\\]|\\.)*+"|(?<!\w)'(?:[^'\\]|\\.)*+'|["{}\[\]]""")
_DIGITS = re.compile(r"\\u[0-9a-fA-F]{4}|(\d+)")
_COMMENT = re.compile(r'(?s)("(?:[^"\\]|\\.)*+")|(?://|#)[^\n]*|/\*.*?\*/')


def json_problem(error: json.JSONDecodeError) -> str:
    """What is wrong, in the words of someone who typed the file."""
    before = error.doc[: error.pos].rstrip()
    rest = error.doc[error.pos :].lstrip()
    if not error.doc.strip():
        return "it is empty"
    if rest.startswith("```"):
        return "a Markdown fence must go"
    if rest.startswith(("//", "/*", "#")):
        return "comments are not allowed"
    if before.endswith(",") and rest.startswith(("]", "}")):
        return "a comma follows the last item"
    if rest.startswith(("'", "“", "”", "‘")):
        return "text needs straight double quotes"
    return error.msg.removesuffix(" at")


def number_or_digits(written: str) -> float | str:
    """A JSON number with a fraction or an exponent. Where a float would lose digits, they are kept as text."""
    number = float(written)
    if len(written) <= 15 or not math.isfinite(number):
        return number
    exact = Decimal(written)
    # C writes the float 0.1 with 17 digits, as 0.10000000000000001.
    return number if exact in (Decimal(repr(number)), Decimal(f"{number:.17g}")) else written


def json_values(text: str) -> Iterator[Any]:
    """Each object or list in the text. One that is cut off is never completed, and ends the search."""
    position = 0
    for _ in range(_MAX_CANDIDATES):
        opening = _OPENING.search(text, position)
        end = end_of_json(text, opening.start()) if opening else None
        if opening is None or end is None:
            return
        position = end
        try:
            yield jsonable(read_json(text[opening.start() : end]))
        except ValueError:
            yield None


def whole_json(text: str) -> Iterator[Any]:
    """The value that is the whole of the text, in a code fence or not. Nothing if the text is anything more."""
    fenced = _FENCE.fullmatch(text.strip())
    bare = (fenced[1] if fenced else text).strip()
    try:
        yield json.loads(bare, strict=False, parse_constant=lambda _: None, parse_float=number_or_digits)
    except (ValueError, RecursionError):
        if _OPENING.match(bare) and end_of_json(bare, 0) == len(bare):
            yield from json_values(bare)


def read_json(text: str) -> Any:
    """One whole JSON value, with slips such as single quotes and trailing commas repaired. Raises `ValueError`."""
    with suppress(ValueError, RecursionError):
        return json.loads(text, strict=False, parse_float=number_or_digits)
    from json_repair import loads

    with suppress(RecursionError):
        value = loads(text, skip_json_loads=True) if len(text) <= _MAX_REPAIR_CHARS else None
        if value and _keeps_figures(text, value):
            return value
    raise ValueError("not JSON")


def _keeps_figures(text: str, repaired: Any) -> bool:
    """Whether a repair kept every number. One that changes `3*4` or `1,000` would be a guess."""
    written = [_figures(text), _figures(_COMMENT.sub(r"\1", text))]
    return _figures(dumps(repaired)) in written and not re.search(r":\s*-?\d+,\d", text)


def _figures(text: str) -> list[str]:
    return [digits.strip("0") for digits in _DIGITS.findall(text) if digits.strip("0")]


def end_of_json(text: str, start: int = 0) -> int | None:
    """Where the object or array that opens at `start` closes. `None` if it never does, or nests too deeply."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += (token[0] in "{[") - (token[0] in "}]")
        if token[0] == '"' or depth > MAX_DEPTH:
            return None
        if depth <= 0:
            return token.end()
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
