"""Walking JSON Schemas."""

from typing import Any


def pointed_at(schema: dict[str, Any], reference: str) -> Any:
    """The part of a JSON Schema that a `$ref` such as `#/$defs/Order` names, or `None`."""
    target: Any = schema
    for part in reference.split("/")[1:]:
        target = target.get(part) if isinstance(target, dict) else None
    return target
