"""One spelling for a value that JSON can write in several ways, so that "12.50" and 12.5 are the same payment."""

import re
from contextlib import suppress
from datetime import UTC, datetime, time
from decimal import Decimal, InvalidOperation
from typing import Any
from uuid import UUID

from planrail._json import number_or_digits
from planrail._schema import Schema, alternatives, declared_properties, first_given, types_of

_MAX_DIGITS = 100
_PADDED = re.compile(r"0[0-9]+")
_SIMPLE_TYPES = ("string", "integer", "number", "boolean")


def has_one_spelling(schema: Any) -> bool:
    """Whether it is plain at a glance, as most parameters are, that `normal_form` would change nothing."""
    return isinstance(schema, dict) and schema.get("type") in _SIMPLE_TYPES and "format" not in schema


def normal_form(value: Any, schema: Any, root: Schema) -> Any:
    """Only what the schema declares to be a number, a moment or a UUID is changed. The text 1.10 is not 1.1."""
    if not isinstance(value, str | list | dict) or has_one_spelling(schema):
        return value
    shapes = alternatives(schema, root)
    if isinstance(value, str):
        return _normal_text(value, shapes)
    if isinstance(value, list):
        leading = first_given(shapes, "prefixItems")
        schemas = dict(enumerate(leading)) if isinstance(leading, list) else {}
        others = first_given(shapes, "items")
        return [normal_form(item, schemas.get(at, others), root) for at, item in enumerate(value)]
    properties = {name: each for listed in declared_properties(shapes) for name, each in listed.items()}
    others = first_given(shapes, "additionalProperties")
    return {name: normal_form(item, properties.get(name, others), root) for name, item in value.items()}


def _normal_text(text: str, shapes: tuple[Schema, ...]) -> Any:
    declared = first_given(shapes, "format")
    if declared == "date-time":
        return normal_moment(text)
    if declared == "decimal" or any("number" in types_of(each) for each in shapes):
        return normal_number(text)
    if isinstance(declared, str) and declared.startswith("uuid"):
        return normal_uuid(text)
    with suppress(ValueError):
        return time.fromisoformat(text.upper()).isoformat() if declared == "time" else text
    return text


def normal_number(text: str) -> int | float | str:
    """Any other text stays as it is, and so does "007", which may be an id."""
    with suppress(InvalidOperation):
        number = Decimal(text)
        if number.is_finite() and abs(number.adjusted()) < _MAX_DIGITS and not _PADDED.fullmatch(text):
            whole, _, fraction = f"{number:f}".partition(".")
            fraction = fraction.rstrip("0")
            return number_or_digits(f"{whole}.{fraction}") if fraction else int(whole)
    return text


def normal_uuid(text: str) -> str:
    """Any other text stays as it is."""
    with suppress(ValueError):
        return str(UUID(text))
    return text


def normal_moment(text: str) -> str:
    """Any other text stays as it is."""
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text.upper())
        return (moment.astimezone(UTC) if moment.tzinfo else moment).isoformat()
    return text
