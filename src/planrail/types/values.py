"""Walking JSON values."""

from collections.abc import Callable, Iterator
from typing import Any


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


def pointed_at(schema: dict[str, Any], reference: str) -> Any:
    """The part of a JSON Schema that a `$ref` such as `#/$defs/Order` names, or `None`."""
    target: Any = schema
    for part in reference.split("/")[1:]:
        target = target.get(part) if isinstance(target, dict) else None
    return target
