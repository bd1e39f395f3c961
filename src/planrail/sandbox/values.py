"""A value on its way out of the sandbox."""

import math
from datetime import timedelta
from decimal import Decimal
from typing import Any

import pydantic_monty as monty

from planrail._decimals import with_scales
from planrail._json import Scaled, dumps, jsonable
from planrail.sandbox.compiler import ProgramError

MAX_VALUE_CHARS = 20_000_000
_MAX_SCALE = 40

RECURSION = "RecursionError: maximum recursion depth exceeded. A function may be calling itself without end."

_PENDING_AS_TEXT = "\ufdd0"
_AS_TEXT = {"__Pending": _PENDING_AS_TEXT, "__Lost": "<lost result>"}
_CUT_SHORT = '"<deeply nested>"'
"""What Monty sends in place of a value when the program's stack is nearly full."""
_ITERATORS = ("__Generator", "__Flattened", "__Zip")


def plain(value: Any) -> Any:
    """A program's value as JSON values, with its own objects as mappings and its decimals as numbers."""
    try:
        data = jsonable(_unwrapped(value))
        text = dumps(data)
    except (RecursionError, ValueError) as error:
        raise ProgramError("That value is nested too deeply, or holds a number that is too long.") from error
    if _CUT_SHORT in text:
        raise ProgramError(RECURSION)
    if len(text) > MAX_VALUE_CHARS:
        raise ProgramError(f"That value is over {MAX_VALUE_CHARS:,} characters. Pass on a part of it.")
    return data


def plain_with_scales(value: Any) -> Any:
    """As `plain`, with each decimal as a `Scaled`."""
    return with_scales(plain(value), _unwrapped(value))


def holds_pending(value: Any) -> bool:
    return _PENDING_AS_TEXT in dumps(plain(value))


def holds_lost(value: Any) -> bool:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, monty.MontyClassProxy):
            if item.name == "__Lost":
                return True
            pending.append(item.attributes)
        elif isinstance(item, dict):
            pending += item.values()
        elif isinstance(item, list | tuple):
            pending += item
    return False


def _unwrapped(value: Any) -> Any:
    if isinstance(value, monty.MontyClassProxy):
        if value.name in _ITERATORS:
            raise ProgramError("That value holds an iterator. Put list(...) around it.")
        value = _AS_TEXT.get(value.name, value.attributes)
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
    if not value.is_finite() or Decimal(repr(float(value))) != value:
        return str(value)
    return Scaled(f"{value:f}") if -_MAX_SCALE <= int(value.as_tuple().exponent) <= 0 else float(value)
