"""A user's pydantic models and dataclasses, and whether the JSON in the journal gives them back as they were."""

from collections import deque
from collections.abc import Iterator, Mapping, Set, ValuesView
from dataclasses import fields, is_dataclass
from functools import cached_property
from typing import Any, Literal, get_args, get_origin

from planrail._json import strings_in

_SEQUENCES = (list, tuple, deque, ValuesView)
_SCALARS = (str, int, float, bool, type(None))
_ABSENT = object()
_MASK = "**********"
"""What pydantic writes in place of a secret."""


def is_model(value: Any) -> bool:
    return hasattr(type(value), "__pydantic_fields_set__")


def is_record(value: Any) -> bool:
    return is_model(value) or is_dataclass(type(value))


def is_secret(value: Any) -> bool:
    return hasattr(type(value), "get_secret_value")


def attributes(record: Any) -> dict[str, Any]:
    """Its fields by name. A model's include its extra ones, and its private attributes, which are never stored."""
    if not is_model(record):
        return {each.name: getattr(record, each.name, None) for each in fields(record)}
    kind = type(record)
    held = {name: each for name, each in vars(record).items() if not _is_cached_property(kind, name)}
    return held | (record.model_extra or {}) | (record.__pydantic_private__ or {})


def _is_cached_property(kind: type, name: str) -> bool:
    return any(isinstance(vars(parent).get(name), cached_property) for parent in kind.__mro__)


def keyed_fields(record: Any) -> Iterator[tuple[list[str], Any]]:
    """Each field's value, after the keys that it may have in JSON. Its schema has the first, and its name is last."""
    declared = getattr(type(record), "__pydantic_fields__", {})
    for name, value in attributes(record).items():
        alias = getattr(declared.get(name), "validation_alias", None)
        if not name.startswith("_") or not is_model(record):
            yield [*(each for each in getattr(alias, "choices", [alias]) if isinstance(each, str)), name], value


def is_root_model(value: Any) -> bool:
    return bool(getattr(type(value), "__pydantic_root_model__", False))


def objects_in(value: Any) -> Iterator[Any]:
    """Every model, dataclass and secret in a value, at any depth."""
    pending = [value]
    seen: set[int] = set()
    while pending:
        each = pending.pop()
        if type(each) in _SCALARS or id(each) in seen:
            continue
        seen.add(id(each))
        if isinstance(each, Mapping):
            pending += each.values()
        elif isinstance(each, (*_SEQUENCES, Set)):
            pending += each
        elif is_record(each):
            yield each
            pending += attributes(each).values()
        elif is_secret(each):
            yield each


def holds_objects(value: Any) -> bool:
    return any(True for _ in objects_in(value))


def tags_of(model: Any) -> set[str]:
    """The fields that can have only one value. They tell the members of a union apart."""
    hints = {name: each.annotation for name, each in type(model).model_fields.items()}
    return {name for name, hint in hints.items() if get_origin(hint) is Literal and len(get_args(hint)) == 1}


def first_change(given: Any, restored: Any, path: str, *, set_fields: bool) -> str | None:
    """The path of the first part of a model, a dataclass or a secret that has not come back as it was given.

    With `set_fields`, a field that was unset must still be. Plain values outside those objects may be converted.
    """
    if is_record(given):
        return _change_in_record(given, restored, path, set_fields=set_fields)
    if not holds_objects(given):
        return None
    if isinstance(given, Mapping) and is_record(restored):  # A dict in place of a model may still hold models.
        fields_by_key = {keys[0]: value for keys, value in keyed_fields(restored)} | attributes(restored)
        parts = [(f"{path}.{name}", each, fields_by_key.get(name)) for name, each in given.items()]
    elif isinstance(given, Mapping) and isinstance(restored, Mapping) and len(given) == len(restored):
        pairs = zip(given, restored.values(), strict=True)  # Its keys may have become text.
        parts = [(f"{path}[{key!r}]", given[key], restored.get(key, each)) for key, each in pairs]
    elif isinstance(given, (*_SEQUENCES, Set)) and isinstance(restored, _SEQUENCES) and len(given) == len(restored):
        parts = [(f"{path}[{at}]", *pair) for at, pair in enumerate(zip(given, restored, strict=True))]
    else:
        return None if given == restored else path
    changes = (first_change(one, other, at, set_fields=set_fields) for at, one, other in parts)
    return next(filter(None, changes), None)


def _change_in_record(given: Any, restored: Any, path: str, *, set_fields: bool) -> str | None:
    if not holds_objects(restored):  # It is wanted as JSON, which is all there is to it unless that hides a secret.
        is_masked = any(map(is_secret, objects_in(given))) and _MASK in strings_in(restored)
        return path if is_masked else None
    if isinstance(restored, list) and len(restored) == 1:  # One item stands for a list of one.
        [restored] = restored
    if not (is_record(restored) and (isinstance(given, type(restored)) or isinstance(restored, type(given)))):
        return path
    back = attributes(restored)
    for name, value in attributes(given).items():
        other = back.get(name, _ABSENT)
        if change := first_change(value, other, f"{path}.{name}", set_fields=set_fields):
            return change
        if value != other:
            return f"{path}.{name}"
    if set_fields and is_model(given) and (differing := given.model_fields_set ^ restored.model_fields_set):
        return next((f"{path}.{name}" for name in sorted(differing - tags_of(given))), None)
    return None


def as_fields(value: Any) -> Any:
    """The value with each model and dataclass as a dict of its fields, even those that its JSON leaves out."""
    if is_root_model(value):
        return as_fields(value.root)
    if is_record(value):
        return {keys[-1]: as_fields(each) for keys, each in keyed_fields(value)}
    if isinstance(value, Mapping):
        return {key: as_fields(each) for key, each in value.items()}
    return list(map(as_fields, value)) if isinstance(value, _SEQUENCES) else value
