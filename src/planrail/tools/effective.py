"""A call's arguments as its tool will get them, for the user's checks and rules. All but a `Decimal` stay JSON."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from planrail._json import jsonable
from planrail._objects import is_record, is_root_model, keyed_fields
from planrail._schema import Schema, alternatives, declared_properties, first_given

_ABSENT = object()


class _Fields(dict[str, Any]):
    """What is left out and defaults to `None` reads as `None`, but is not a key.

    So `args["note"]`, `args.get("amount", 0)` and `"note" in args` all mean what their author expects.
    """

    def __init__(self, *items: Any) -> None:
        super().__init__(*items)
        self.left_out: set[str] = set()

    def __missing__(self, name: str) -> None:
        if name not in self.left_out:
            raise KeyError(name)


def as_received(given: Any, received: Any) -> Any:
    """The JSON that was `given`, with the defaults and the validators' changes of the value that was made of it."""
    if is_root_model(received):
        return as_received(given, received.root)
    if is_record(received) and (given is _ABSENT or isinstance(given, dict)):
        return _as_fields(given if isinstance(given, dict) else {}, keyed_fields(received))
    if isinstance(received, Mapping) and isinstance(given, dict):
        is_keyed_alike = all(type(key) is str for key in received) or len(given) != len(received)
        keys = map(str, received) if is_keyed_alike else given
        return _as_fields(given, (([key], each) for key, each in zip(keys, received.values(), strict=True)))
    if isinstance(received, list | tuple) and isinstance(given, list):
        items = given if len(given) == len(received) else [_ABSENT] * len(received)
        return list(map(as_received, items, received))
    if isinstance(received, Decimal):  # Its JSON may be a text, which no rule could compare, or an inexact float.
        return received
    if given is _ABSENT:
        return jsonable(received)
    is_changed = type(received) in (str, int, float, bool, type(None)) and received != given
    return received if is_changed else jsonable(given)


def _as_fields(given: dict[str, Any], received: Iterable[tuple[list[str], Any]]) -> _Fields:
    fields = _Fields()
    for keys, value in received:
        key = next((each for each in keys if each in given), keys[0])
        if key in given or value is not None:
            fields[key] = as_received(given.get(key, _ABSENT), value)
        else:
            fields.left_out.add(key)
    fields.update({key: jsonable(value) for key, value in given.items() if key not in fields})
    return fields


def with_schema_defaults(value: Any, schema: Any, root: Schema) -> Any:
    """The value with the defaults that a ready-made schema declares, at any depth."""
    if not isinstance(value, dict | list):
        return value
    shapes = alternatives(schema, root)
    if isinstance(value, list):
        items = first_given(shapes, "items")
        return [with_schema_defaults(item, items, root) for item in value]
    declared = declared_properties(shapes)
    if len(declared) > 1 and any("anyOf" in each or "oneOf" in each for each in shapes):
        declared = [shapes[0]["properties"]] if declared[0] is shapes[0].get("properties") else []  # Its server picks.
    properties = {name: each for listed in declared for name, each in listed.items()}
    fields = _Fields({name: with_schema_defaults(item, properties.get(name), root) for name, item in value.items()})
    for name in (name for name in properties if name not in value):
        default = first_given(alternatives(properties[name], root), "default")
        if default is None:
            fields.left_out.add(name)
        else:
            fields[name] = jsonable(default)
    return fields
