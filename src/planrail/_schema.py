"""Walking JSON Schemas. Only references into the schema itself are followed, and nothing is changed in place."""

from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

COMBINATIONS = ("anyOf", "oneOf", "allOf")
_DEFINITIONS = ("$defs", "definitions")
_NAMED_SUBSCHEMAS = ("properties", "patternProperties", *_DEFINITIONS)
_SUBSCHEMAS = ("items", "prefixItems", "additionalProperties", "propertyNames", "not", *COMBINATIONS)
_MAX_DEPTH = 32
_MAX_EXPANSIONS = 200


def resolve(node: Any, root: Schema) -> Schema:
    """The schema with its `$ref` replaced by what that names. Anything unreadable becomes `{}`, which allows all."""
    for _ in range(_MAX_DEPTH):
        if not isinstance(node, dict):
            break
        if not isinstance(reference := node.get("$ref"), str):
            return node
        node = _target(reference, root) | {key: value for key, value in node.items() if key != "$ref"}
    return {}


def _target(reference: str, root: Schema) -> Schema:
    document, _, pointer = reference.partition("#")
    target: Any = None if document or pointer[:1] not in ("", "/") else root
    for part in unquote(pointer).split("/")[1:]:
        if isinstance(target, list):
            target = {str(position): item for position, item in enumerate(target)}
        target = target.get(part.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
    return target if isinstance(target, dict) else {}


def alternatives(node: Any, root: Schema) -> tuple[Schema, ...]:
    """The schema and each branch of its `anyOf`, `oneOf` and `allOf`, at any depth, all resolved."""
    found: list[Schema] = []
    seen: set[int] = set()
    pending = [node]
    while pending:
        node = pending.pop()
        if isinstance(node, dict) and id(node) not in seen:
            seen.add(id(node))
            found.append(schema := resolve(node, root))
            lists = [schema[key] for key in COMBINATIONS if isinstance(schema.get(key), list)]
            pending += reversed([branch for branches in lists for branch in branches])
    return tuple(found)


def first_given(shapes: Iterable[Schema], keyword: str) -> Any:
    """The keyword's value in the first of the schemas that has it, or `None`."""
    return next((each[keyword] for each in shapes if keyword in each), None)


def declared_properties(shapes: Iterable[Schema]) -> list[dict[str, Any]]:
    return [each["properties"] for each in shapes if isinstance(each.get("properties"), dict)]


def types_of(schema: Schema) -> list[str]:
    """The names in its `type`, which may be one name or a list."""
    declared = schema.get("type")
    return [kind for kind in (declared if isinstance(declared, list) else [declared]) if isinstance(kind, str)]


def rewrite(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """A copy with `change` applied to each subschema, innermost first."""
    return change(_map_subschemas(schema, lambda inner: rewrite(inner, change)))


def inline(schema: Schema, root: Schema | None = None) -> Schema:
    """A copy without references or definitions. Where a type holds itself, only its type and description stay."""
    expansions = 0

    def expand(node: Schema, trail: tuple[str, ...], depth: int) -> Schema:
        nonlocal expansions
        if depth > _MAX_DEPTH:
            return {}
        if isinstance(reference := node.get("$ref"), str):
            node = resolve(node, root or schema)
            expansions = expansions + 1
            if reference in trail or expansions > _MAX_EXPANSIONS:
                return {key: node[key] for key in ("type", "nullable", "description") if key in node}
            trail = (*trail, reference)
        node = {key: value for key, value in node.items() if key not in _DEFINITIONS}
        return _map_subschemas(node, lambda inner: expand(inner, trail, depth + 1))

    return expand(schema, (), 0)


def _map_subschemas(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """One level down. A default, or a property that is named like a keyword, is not taken for one."""

    def apply(value: Any) -> Any:
        if isinstance(value, list):
            return [change(item) if isinstance(item, dict) else item for item in value]
        return change(value) if isinstance(value, dict) else value

    copy = dict(schema)
    for key, value in schema.items():
        if key in _NAMED_SUBSCHEMAS and isinstance(value, dict):
            copy[key] = {name: apply(item) for name, item in value.items()}
        elif key in _SUBSCHEMAS:
            copy[key] = apply(value)
    return copy
