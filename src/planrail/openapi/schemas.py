"""OpenAPI's schemas as JSON Schema."""

from collections import deque
from dataclasses import dataclass
from typing import Any

from planrail._json import jsonable
from planrail._schema import COMBINATIONS, Schema, alternatives, declared_properties, resolve, rewrite, types_of
from planrail.openapi.documents import is_set
from planrail.tools.arguments import mentions_null, with_numeric_limits

_MAX_EXPANSIONS = 200
_MAX_NESTED_REFERENCES = 16
_MAX_NESTED_BRANCHES = 6
_DROPPED = ("title", "discriminator", "xml", "$defs", "definitions")

_Places = dict[Any, Any]
"""The keys and positions that lead to references. An empty one is a reference."""


class _Reference(dict[str, Any]):
    """A `$ref` in the place of a schema, unlike one in an example."""


@dataclass(frozen=True)
class _Template:
    """A schema that is converted but for its references."""

    source: Schema
    schema: Schema
    references: _Places
    outline: Schema
    """What stands for it where it holds itself, or lies too far away."""


class Schemas:
    """A document's schemas as JSON Schema. Each is converted once, so the results share parts: do not change those.

    `hide` is `readOnly` for requests and `writeOnly` for responses.
    """

    def __init__(self, document: Schema, *, hide: str) -> None:
        self.document = document
        self._hide = hide
        self._templates: dict[str | int, _Template] = {}

    def converted(self, schema: Any) -> Schema:
        """A self-contained schema. The nearest references are filled in first, so a limit costs only the farthest."""
        top = [schema if isinstance(schema, dict) else {}]
        pending: deque[tuple[Any, Any, tuple[Any, ...]]] = deque([(top, 0, ())])

        def copied(node: Any, places: _Places, trail: tuple[Any, ...]) -> Any:
            node = node.copy()
            for key, inner in places.items():
                if inner:
                    node[key] = copied(node[key], inner, trail)
                else:
                    pending.append((node, key, trail))
            return node

        expansions = 0
        while pending:
            holder, key, trail = pending.popleft()
            template = self._template(holder[key])
            reference = holder[key].get("$ref")
            expansions += 1
            if expansions > _MAX_EXPANSIONS or len(trail) > _MAX_NESTED_REFERENCES or reference in trail:
                holder[key] = template.outline
            else:
                holder[key] = copied(template.schema, template.references, (*trail, reference))
        return top[0]

    def _template(self, node: Schema) -> _Template:
        key = node["$ref"] if len(node) == 1 and isinstance(node.get("$ref"), str) else id(node)
        if key not in self._templates:
            plain = jsonable(resolve(node, self.document))
            schema = rewrite(rewrite(plain, self._without_hidden_required), self._convert)
            outline = self._convert({key: plain[key] for key in ("type", "nullable", "description") if key in plain})
            self._templates[key] = _Template(node, schema, _places(schema), outline)
        return self._templates[key]

    def _convert(self, node: Schema) -> Schema:
        """OpenAPI 3.0 has its own words for null and for exclusive bounds."""
        if isinstance(node.get("$ref"), str):
            return _Reference(node)
        node = with_numeric_limits({key: value for key, value in node.items() if key not in _DROPPED})
        if isinstance(fields := node.get("properties"), dict):
            node["properties"] = {name: each for name, each in fields.items() if not self._is_hidden(each)}
        is_nullable = is_set(node.pop("nullable", False)) or is_set(node.get("x-nullable"))
        # A null that fits two branches would fail `oneOf`, though each means to allow it.
        is_ambiguous = sum(mentions_null(each, self.document) for each in node.get("oneOf") or ()) > 1
        return _or_null(node) if is_nullable or is_ambiguous or "null" in types_of(node) else node

    def _is_hidden(self, field: Any) -> bool:
        return any(is_set(each.get(self._hide)) for each in self._all_of(field))

    def _all_of(self, node: Any) -> list[Schema]:
        """The schema, and those that hold together with it."""
        found = {}
        pending = [node]
        while pending:
            each = pending.pop()
            if id(each) not in found:
                found[id(each)] = resolve(each, self.document)
                pending += found[id(each)].get("allOf") or ()
        return list(found.values())

    def _without_hidden_required(self, node: Schema) -> Schema:
        """One branch of an `allOf` may require a field that another hides."""
        if "required" not in node and node.keys().isdisjoint(COMBINATIONS):
            return node
        fields = declared_properties(self._all_of(node))
        hidden = {name for each in fields for name, field in each.items() if self._is_hidden(field)}
        freed: Schema = self._not_requiring(node, hidden, ()) if hidden else node
        return freed

    def _not_requiring(self, node: Any, names: set[str], trail: tuple[Any, ...]) -> Any:
        if not isinstance(node, dict) or node.get("$ref", "") in trail or len(trail) > _MAX_NESTED_BRANCHES:
            return node
        trail = (*trail, node.get("$ref"))
        schema = resolve(node, self.document)
        freed = dict(schema)
        if isinstance(schema.get("required"), list):
            freed["required"] = [name for name in schema["required"] if name not in names]
        for keyword in schema.keys() & COMBINATIONS:
            freed[keyword] = [self._not_requiring(each, names, trail) for each in schema[keyword]]
        if freed == schema:
            return node
        # It stays a reference, whose siblings replace those of its target.
        return node | {key: value for key, value in freed.items() if value != schema[key]}


def _places(node: Any) -> _Places:
    places: _Places = {}
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(value, _Reference):
            places[key] = {}
        elif isinstance(value, dict | list) and (inner := _places(value)):
            places[key] = inner
    return places


def _or_null(node: Schema) -> Schema:
    if node.keys() & {*COMBINATIONS, "const", "not"}:
        if {"type": "null"} in node.get("anyOf", ()) and "type" not in node:
            return node
        about: Schema = {key: node[key] for key in ("description", "default", "readOnly", "writeOnly") if key in node}
        rest = {key: value for key, value in node.items() if key not in about}
        return {"anyOf": [rest, {"type": "null"}], **about}
    node = dict(node)
    if "type" in node and "null" not in types_of(node):
        node["type"] = [*types_of(node), "null"]
    if "enum" in node and None not in node["enum"]:
        node["enum"] = [*node["enum"], None]
    return node


def as_merge_patch(schema: Schema) -> Schema:
    """In a merge patch (RFC 7396), a null removes a field at any depth. A list is replaced whole."""

    def removable(field: Any) -> Any:
        return _or_null(as_merge_patch(field)) if isinstance(field, dict) else field

    patch = dict(schema)
    if "properties" in schema:
        patch["properties"] = {name: removable(each) for name, each in schema["properties"].items()}
    if "additionalProperties" in schema:
        patch["additionalProperties"] = removable(schema["additionalProperties"])
    for keyword in schema.keys() & COMBINATIONS:
        patch[keyword] = [as_merge_patch(each) if isinstance(each, dict) else each for each in schema[keyword]]
    return patch


def successes(details: Schema, document: Schema) -> list[Schema]:
    """An operation's responses with a 2xx status."""
    responses = details.get("responses") or {}
    return [resolve(response, document) for status, response in responses.items() if str(status).startswith("2")]


def declared_headers(details: Schema, document: Schema) -> set[str]:
    return {name.lower() for response in successes(details, document) for name in response.get("headers") or ()}


def result_schema(details: Schema, schemas: Schemas) -> Schema | None:
    for response in successes(details, schemas.document):
        for kind, content in (response.get("content") or {}).items():
            if "json" in kind:
                return schemas.converted((content or {}).get("schema")) or None
    return None


def is_file(schema: Any) -> bool:
    nodes = [inner for each in alternatives(schema, {}) for inner in (each, *alternatives(each.get("items"), {}))]
    return any(each.get("format") == "binary" or "contentMediaType" in each for each in nodes)
