"""A value on its way out of the sandbox."""

import math
from datetime import timedelta
from decimal import Decimal
from typing import Any

import pydantic_monty as monty

from planrail._json import dumps, jsonable
from planrail.sandbox.compiler import ProgramError

MAX_VALUE_CHARS = 20_000_000

_PENDING_AS_TEXT = "\ufdd0"
_ITERATORS = ("__Generator", "__Flattened", "__Zip")


def plain(value: Any) -> Any:
    """A program's value as JSON values, with its own objects as mappings and its decimals as numbers."""
    try:
        data = jsonable(_unwrapped(value))
        size = len(dumps(data))
    except (RecursionError, ValueError) as error:
        raise ProgramError("That value is nested too deeply, or holds a number that is too long.") from error
    if size > MAX_VALUE_CHARS:
        raise ProgramError(f"That value is over {MAX_VALUE_CHARS:,} characters. Pass on a part of it.")
    return data


def holds_pending(value: Any) -> bool:
    return _PENDING_AS_TEXT in dumps(plain(value))


def _unwrapped(value: Any) -> Any:
    if isinstance(value, monty.MontyClassProxy):
        if value.name in _ITERATORS:
            raise ProgramError("That value holds an iterator. Put list(...) around it.")
        value = _PENDING_AS_TEXT if value.name == "__Pending" else value.attributes
    if isinstance(value, dict):
        return {name: _unwrapped(item) for name, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value  # The same in every process.
        return [_unwrapped(item) for item in items]
    if isinstance(value, Decimal):
        return _with_all_digits(value)
    if isinstance(value, float) and math.isnan(value):
        return "NaN"  # JSON has none, and null would pass for a missing value.
    return str(value) if isinstance(value, type | timedelta) else value


def _with_all_digits(value: Decimal) -> float | str:
    """A float where that is the same number, and otherwise text, from which a tool's parameter is read exactly."""
    return float(value) if value.is_finite() and Decimal(repr(float(value))) == value else str(value)
