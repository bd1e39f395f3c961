"""OpenAPI's schemas as JSON Schema."""

from typing import Any

from planrail._json import jsonable
from planrail._schema import COMBINATIONS, Schema, alternatives, inline, resolve, rewrite, types_of
from planrail.openapi.documents import is_set
from planrail.tools.arguments import mentions_null, with_numeric_limits


def json_schema(schema: Any, document: Schema, *, hide: str = "readOnly") -> Schema:
    """A self-contained JSON Schema. OpenAPI 3.0 has its own words for null and for exclusive bounds."""

    def convert(node: Schema) -> Schema:
        node = {key: value for key, value in node.items() if key not in ("title", "discriminator", "xml")}
        node = with_numeric_limits(node)
        if isinstance(fields := node.get("properties"), dict):
            left_out = {name for name, each in fields.items() if isinstance(each, dict) and is_set(each.get(hide))}
            node["properties"] = {name: each for name, each in fields.items() if name not in left_out}
            if isinstance(node.get("required"), list):
                node["required"] = [name for name in node["required"] if name not in left_out]
        is_nullable = is_set(node.pop("nullable", False)) or is_set(node.get("x-nullable"))
        # A null that fits two branches would fail `oneOf`, though each means to allow it.
        is_ambiguous = sum(map(mentions_null, node.get("oneOf") or ())) > 1
        return _or_null(node) if is_nullable or is_ambiguous or "null" in types_of(node) else node

    converted: Schema = jsonable(rewrite(inline(schema if isinstance(schema, dict) else {}, document), convert))
    return converted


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


def result_schema(details: Schema, document: Schema) -> Schema | None:
    for response in successes(details, document):
        for kind, content in (response.get("content") or {}).items():
            if "json" in kind:
                return json_schema((content or {}).get("schema"), document, hide="writeOnly") or None
    return None


def is_file(schema: Any) -> bool:
    nodes = [inner for each in alternatives(schema, {}) for inner in (each, *alternatives(each.get("items"), {}))]
    return any(each.get("format") == "binary" or "contentMediaType" in each for each in nodes)
