"""JSON Schemas from type hints, kept short: every word of one is sent with every model call."""

from collections.abc import Callable
from functools import lru_cache, partial, reduce
from operator import or_
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, get_args, get_origin, get_type_hints, is_typeddict

from planrail._json import dumps
from planrail._schema import Schema, resolve, rewrite

if TYPE_CHECKING:
    from pydantic import TypeAdapter

MAX_REPEATED_CHARS = 600
"""A definition that is used more than once is inlined only up to this size."""

_DEFS = "#/$defs/"


class Shape(NamedTuple):
    """One type hint. Shapes are shared between tools, so the schema must not be changed in place."""

    adapter: "TypeAdapter[Any]"
    schema: Schema


def _cached(build: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Remember by hint, so that tools made anew for each request cost little."""
    # The text is part of the key because Literal["a", "b"] equals Literal["b", "a"].
    remembered = lru_cache(maxsize=2048)(lambda hint, text: build(hint))

    def look_up(hint: Any) -> Any:
        try:
            hash(hint)
        except TypeError:
            return build(hint)
        return remembered(hint, repr(hint))

    return look_up


def _build_shape(hint: Any) -> Shape:
    from pydantic import TypeAdapter

    notes = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
    adapter: TypeAdapter[Any] = TypeAdapter(hint)
    schema = _shorten(adapter.json_schema())
    if description := next((note for note in notes if isinstance(note, str)), None):
        schema["description"] = description
    return Shape(adapter, schema)


def _build_result_schema(hint: Any) -> Schema | None:
    from pydantic import TypeAdapter

    if hint in (Any, None, type(None)):
        return None
    schema = _shorten(TypeAdapter(_portable(hint)).json_schema(mode="serialization"))
    return None if schema in ({}, {"type": "object", "additionalProperties": True}) else schema


def _portable(hint: Any) -> Any:
    """On Python 3.11 pydantic takes a `TypedDict` only from typing_extensions."""
    import typing_extensions

    if is_typeddict(hint):
        fields = {name: _portable(each) for name, each in get_type_hints(hint, include_extras=True).items()}
        make: Any = typing_extensions.TypedDict
        return make(hint.__name__, fields, total=hint.__total__)
    parts = tuple(map(_portable, get_args(hint)))
    if parts == get_args(hint):
        return hint
    return reduce(or_, parts) if get_origin(hint) is UnionType else get_origin(hint)[parts if parts[1:] else parts[0]]


shape_of: Callable[[Any], Shape] = _cached(_build_shape)
result_schema: Callable[[Any], Schema | None] = _cached(_build_result_schema)


def object_schema(properties: dict[str, Schema], required: list[str], extra: Schema | None) -> Schema:
    """Join the parameters' schemas, with the definitions that they still need at the root."""
    definitions: Schema = {}

    def hoist(name: str, schema: Schema) -> Schema:
        own = schema.get("$defs")
        if not own:
            return schema
        clash = any(definitions.get(key, value) != value for key, value in own.items())
        prefix = f"{name}_" if clash else ""

        def rename(node: Schema) -> Schema:
            return {**node, "$ref": node["$ref"].replace(_DEFS, _DEFS + prefix)} if "$ref" in node else node

        renamed = rewrite(schema, rename)
        definitions.update({prefix + key: value for key, value in renamed.pop("$defs").items()})
        return renamed

    joined: Schema = {"type": "object", "properties": {name: hoist(name, s) for name, s in properties.items()}}
    if required:
        joined["required"] = required
    if extra is not None:
        joined["additionalProperties"] = hoist("extra", extra) or True
    if definitions:
        joined["$defs"] = definitions
    return joined


def _with_required_tag(node: Schema, root: Schema) -> Schema:
    """pydantic calls a union's tag optional where it has a default, yet refuses a value without it."""
    if not (tag := node.get("discriminator", {}).get("propertyName")):
        return node
    branches = [
        {**branch, "required": list(dict.fromkeys([tag, *resolve(branch, root).get("required", ())]))}
        for branch in node["oneOf"]
    ]
    return {**node, "oneOf": branches}


def _without_noise(node: Schema) -> Schema:
    # A discriminator's mapping points at definitions that may be inlined; the `const` fields say the same.
    noise = ("title", "discriminator", "default") if node.get("default") is None else ("title", "discriminator")
    return {key: value for key, value in node.items() if key not in noise}


def _shorten(schema: Schema) -> Schema:
    schema = rewrite(rewrite(schema, partial(_with_required_tag, root=schema)), _without_noise)
    for name in list(schema.get("$defs", ())):
        text, reference = dumps(schema["$defs"][name]), dumps(_DEFS + name)
        recursive = reference in text
        if not recursive and (len(text) <= MAX_REPEATED_CHARS or dumps(schema).count(reference) <= 1):
            schema = _inline(schema, name)
    if not schema.get("$defs"):
        schema.pop("$defs", None)
    return schema


def _inline(schema: Schema, name: str) -> Schema:
    """With one definition written out wherever it is used."""
    inlined = rewrite(schema, lambda node: resolve(node, schema) if node.get("$ref") == _DEFS + name else node)
    del inlined["$defs"][name]
    return inlined
