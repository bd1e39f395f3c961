"""Keeping a `Decimal`'s scale, as in 100.10, among JSON values, whose numbers have none."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from planrail._json import Scaled, as_text, dumps, scalars_in

WITH_POINT = re.compile(r"-?[0-9]+\.[0-9]+")


def scaled_in(value: Any) -> list[Scaled]:
    return [each for each in scalars_in(value) if isinstance(each, Scaled)]


def with_scales(data: Any, original: Any) -> Any:
    """`data` was made from `original`. Each number that is still the same gets its scale back."""
    if isinstance(original, Scaled):
        if isinstance(data, list):  # One item may stand for a list of one.
            return [with_scales(item, original) for item in data]
        return original if type(data) in (int, float) and data == original else data
    if isinstance(data, dict) and isinstance(original, dict):
        named = {as_text(name): item for name, item in original.items()}
        return {name: with_scales(item, named.get(name)) for name, item in data.items()}
    if isinstance(data, list) and isinstance(original, list | tuple) and len(data) == len(original):
        return list(map(with_scales, data, original))
    return data


def decimals_as_text(value: Any) -> Any:
    """With each `Scaled` as its digits, which is how a tool's own `Decimal` is stored."""
    if isinstance(value, dict):
        return {name: decimals_as_text(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(decimals_as_text, value))
    return value.digits if isinstance(value, Scaled) else value


def best_form(value: Any, read: Callable[[Any], object]) -> Any:
    """The value with its decimals as text if `read` makes the same of that, and otherwise as it is.

    A `Decimal` is read from text with its scale. A type such as `Any` would keep the text, and must get the number.
    """
    if scaled_in(value):
        as_digits = decimals_as_text(value)
        with suppress(Exception):  # A user's validator may raise anything at a form that it never expected.
            if read(as_digits) == read(value):
                return as_digits
    return value


def text_with_scales(value: Any) -> str:
    """As `as_text`, which keeps the scale only of a bare number."""
    return _json_text(value) if isinstance(value, dict | list) and scaled_in(value) else as_text(value)


def _json_text(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{dumps(name)}: {_json_text(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_json_text, value)) + "]"
    return value.digits if isinstance(value, Scaled) else dumps(value)
