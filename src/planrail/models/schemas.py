"""Schemas as endpoints take them. Arguments are still checked against the original."""

from typing import Any

from planrail._json import dumps

Schema = dict[str, Any]

_UNIONS = ("anyOf", "oneOf")
_MAPS = ("properties", "patternProperties")
_NESTED = ("items", "additionalProperties", "not", "prefixItems", "allOf", *_UNIONS)
_DROPPED = {"title", "$schema", "$id", "$comment", "$defs", "definitions", "$ref", "discriminator"}
_PLAIN = {"type", "description", "properties", "required", "items", "enum", "anyOf", "nullable", "minimum", "maximum"}
_WORTH_SAYING = ("format", "pattern", "default", "enum", "minItems", "maxItems")
_MAX_EXPANSIONS = 200
_MAX_DEPTH = 32


def tool_schema(schema: Schema, *, plain: bool) -> Schema:
    """An object schema with no references and no union at its root. `plain` keeps only the commonest keywords."""
    root = _Inliner(schema).inline(schema, ())
    root = _without_root_unions(root if isinstance(root, dict) else {})
    return _plain(root) if plain else root


class _Inliner:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._expansions = 0

    def inline(self, node: Any, trail: tuple[str, ...], depth: int = 0) -> Any:
        if isinstance(node, list):
            return [self.inline(item, trail, depth) for item in node]
        if not isinstance(node, dict):
            return node
        if depth > _MAX_DEPTH:
            return {}
        result = self._follow(node["$ref"], trail, depth) if isinstance(node.get("$ref"), str) else {}
        for key, value in node.items():
            if key in _MAPS and isinstance(value, dict):
                result[key] = {name: self.inline(item, trail, depth + 1) for name, item in value.items()}
            elif key not in _DROPPED:
                result[key] = self.inline(value, trail, depth + 1) if key in _NESTED else value
        if result.get("type") == "array":
            result.setdefault("items", {})
        return result

    def _follow(self, reference: str, trail: tuple[str, ...], depth: int) -> Schema:
        target: Any = self._root
        for part in reference.split("/")[1:]:
            part = part.replace("~1", "/").replace("~0", "~")
            if isinstance(target, list):
                target = {str(position): item for position, item in enumerate(target)}
            target = target.get(part) if isinstance(target, dict) else None
        if not (reference.startswith("#") and isinstance(target, dict)):
            return {}
        self._expansions += 1
        if reference in trail or self._expansions > _MAX_EXPANSIONS:
            return {key: target[key] for key in ("type", "description") if key in target}
        return dict(self.inline(target, (*trail, reference), depth + 1))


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
