"""Tools' names and schemas in a form that every endpoint takes. Arguments are still checked against the original."""

import re
from collections.abc import Mapping
from typing import Any

from planrail._json import digest, dumps
from planrail._schema import Schema, alternatives, inline, rewrite

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_PARAMETER = re.compile(r"[A-Za-z0-9_.-]{1,64}")
"""Claude refuses a whole request over any other name at the top of a schema, also from behind a gateway."""
_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_UNIONS = ("anyOf", "oneOf")
_DROPPED = {"title", "$schema", "$id", "$comment", "discriminator"}
_PLAIN = {"type", "description", "properties", "required", "items", "enum", "anyOf", "nullable", "minimum", "maximum"}
_WORTH_SAYING = ("format", "pattern", "default", "enum", "minItems", "maxItems")


def wire_name(name: str, reserved: tuple[str, ...] = ()) -> str:
    """A tool name that every endpoint takes. It depends on no other tool, so it is stable as the list changes."""
    if _NAME.fullmatch(name) and name not in reserved:
        return name
    stem = re.sub(r"[^A-Za-z0-9_-]+", "_", name).lstrip("0123456789_-").rstrip("_")
    return f"{stem[:55] or 'tool'}_{digest(name)[:8]}"


def _wire_parameter(name: str) -> str:
    """It depends on no schema, so an earlier call can be written without its tool."""
    if _PARAMETER.fullmatch(name):
        return name
    from anyascii import anyascii

    stem = re.sub(r"[^A-Za-z0-9_]+", "_", anyascii(name)).strip("_")
    return f"{stem[:55] or 'parameter'}_{digest(name)[:8]}"


def with_wire_parameters(schema: Schema) -> Schema:
    """The result of `tool_schema`, with parameters' names that every endpoint takes."""
    properties = {}
    for name, each in schema["properties"].items():
        sent = _wire_parameter(name)
        if sent != name:  # Prompts and errors use the real name, so the model must be able to connect the two.
            each = each if isinstance(each, dict) else {}
            each = each | {"description": f"{name}: {each['description']}" if each.get("description") else name}
        properties[sent] = each
    required = [_wire_parameter(name) for name in _required(schema)]
    return schema | {"properties": properties} | ({"required": required} if required else {})


def wire_arguments(args: Mapping[str, Any]) -> dict[str, Any]:
    """An earlier call's arguments, under the names that the model is shown."""
    return {_wire_parameter(name): value for name, value in args.items()}


def real_arguments(args: dict[str, Any], schema: Schema) -> dict[str, Any]:
    """A model's arguments under the tool's own names. One given under both names keeps both, and so is refused."""
    names = [name for each in alternatives(schema, schema) for name in each.get("properties") or ()]
    real = {_wire_parameter(name): name for name in names if name not in args}
    return {real.get(name, name): value for name, value in args.items()}


def plain_id(id: str) -> str:
    """A call id that every endpoint takes, for a call that another endpoint wrote."""
    return id if _ID.fullmatch(id) else digest(id)


def tool_schema(schema: Schema, *, plain: bool) -> Schema:
    """An object schema with no references and no union at its root. `plain` keeps only the commonest keywords."""
    root = _without_root_unions(rewrite(inline(schema), _tidy))
    return _plain(root) if plain else root


def _tidy(node: Schema) -> Schema:
    kept = {key: value for key, value in node.items() if key not in _DROPPED}
    return kept | {"items": {}} if kept.get("type") == "array" and "items" not in kept else kept


def _without_root_unions(root: Schema) -> Schema:
    properties = dict(root.get("properties") or {})
    required = _required(root)
    for keyword in ("allOf", *_UNIONS):
        branches = [_without_root_unions(branch) for branch in root.get(keyword) or () if isinstance(branch, dict)]
        for branch in branches:
            for name, schema in branch["properties"].items():
                differs = keyword != "allOf" and properties.get(name, schema) != schema
                properties[name] = {"anyOf": [properties[name], schema]} if differs else schema
            required += [n for n in _required(branch) if keyword == "allOf" or all(n in _required(b) for b in branches)]
    rest = {key: value for key, value in root.items() if key not in ("allOf", "not", "enum", "required", *_UNIONS)}
    result = rest | {"type": "object", "properties": properties}
    return result | ({"required": list(dict.fromkeys(required))} if required else {})


def _required(schema: Schema) -> list[str]:
    required = schema.get("required")
    return list(required) if isinstance(required, list) else []


def _plain(node: Any) -> Schema:
    if not isinstance(node, dict):
        return {}
    node = _without_null(node)
    if "const" in node:
        node["enum"] = [node["const"]]
    if node.get("nullable") and isinstance(node.get("enum"), list):
        node["enum"] = [value for value in node["enum"] if value is not None]
    kept = {key: value for key, value in node.items() if key in _PLAIN}
    if "enum" in kept and all(isinstance(value, str) for value in kept["enum"]):
        kept["type"] = "string"
    else:
        kept.pop("enum", None)
    if notes := [
        f"{key}: {dumps(node[key])}" for key in _WORTH_SAYING if node.get(key) is not None and key not in kept
    ]:
        kept["description"] = f"{node.get('description', '')} ({'; '.join(notes)})".lstrip()
    if "properties" in kept:
        kept["properties"] = {name: _plain(schema) for name, schema in kept["properties"].items()}
    if "required" in kept:
        kept["required"] = [name for name in _required(node) if name in kept.get("properties", ())]
    if kept.get("type") == "array":
        kept["items"] = _plain(node.get("items") or next(iter(node.get("prefixItems", ())), None)) or {"type": "string"}
    if "anyOf" in kept:
        kept["anyOf"] = [_plain(branch) for branch in kept["anyOf"]]
    return kept


def _without_null(node: Schema) -> Schema:
    """Every kind of union as one `anyOf`, or as its only branch."""
    rest = {key: value for key, value in node.items() if key not in ("allOf", *_UNIONS)}
    for part in node.get("allOf") or ():
        rest = (part if isinstance(part, dict) else {}) | rest
    branches = [branch for keyword in _UNIONS for branch in node.get(keyword) or () if isinstance(branch, dict)]
    if isinstance(rest.get("type"), list):
        branches += [{"type": kind} for kind in rest.pop("type")]
    real = [branch for branch in branches if branch.get("type") != "null"]
    if len(real) < len(branches):
        rest["nullable"] = True
    if len(real) == 1:
        return _without_null(real[0]) | rest
    return rest | ({"anyOf": real} if real else {})


def has_open_object(node: Any) -> bool:
    """Whether a schema allows keys that it does not name, which constrained decoding would forbid."""
    if isinstance(node, list):
        return any(map(has_open_object, node))
    if not isinstance(node, dict):
        return False
    if node.get("type") == "object" and (node.get("additionalProperties") or not node.get("properties")):
        return True
    return any(map(has_open_object, node.values()))
