"""Tools as Python functions: their names, their signatures, and the arguments of a call."""

import keyword
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from planrail._json import dumps
from planrail._schema import alternatives
from planrail.messages import ToolSpec
from planrail.sandbox.compiler import BUILT_IN, ProgramError

_MAX_DEPTH = 4
_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}


def identifier(name: str) -> str:
    name = re.sub(r"\W", "_", name)
    if keyword.iskeyword(name):
        return f"{name}_"
    return name if name.isidentifier() else f"_{name}"


def functions_of(tools: Iterable[ToolSpec]) -> dict[str, ToolSpec]:
    """The tools by the names that a program calls them."""
    functions: dict[str, ToolSpec] = {}
    for spec in sorted(tools, key=lambda spec: identifier(spec.name) != spec.name):
        name = identifier(spec.name)
        while name in functions or name in BUILT_IN:
            name += "_"
        functions[name] = spec
    return functions


def parameters_of(spec: ToolSpec) -> dict[str, Any]:
    """The schema of each parameter, in the order of the signature: the required ones first."""
    declared = spec.parameters.get("properties") or {}
    required = spec.parameters.get("required") or ()
    return dict(sorted(declared.items(), key=lambda item: item[0] not in required))


def bind(spec: ToolSpec, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """A call's arguments by the tool's own names for them."""
    names = list(parameters_of(spec))
    if len(args) > len(names):
        raise ProgramError(f"{spec.name} takes at most {len(names)} arguments: {', '.join(names) or 'none'}.")
    bound = dict(zip(names, args, strict=False))
    real = {identifier(name): name for name in names}
    for name, value in kwargs.items():
        if real.get(name, name) in bound:
            raise ProgramError(f"{spec.name} got two values for {name}.")
        bound[real.get(name, name)] = value
    return bound


def describe_functions(tools: Iterable[ToolSpec], offered: Sequence[ToolSpec]) -> str:
    """The stubs of the tools on offer, with that of `find_tools` if it is among them."""
    return "Functions:\n" + ("\n".join(stubs_by_tool(tools, offered).values()) or "(none)")


def stubs_by_tool(tools: Iterable[ToolSpec], wanted: Sequence[ToolSpec]) -> dict[str, str]:
    """The stubs of some of the tools. A function's name depends on all of them, since two may be spelt alike."""
    names = {spec.name: name for name, spec in functions_of(tools).items()}
    return {spec.name: stub(names.get(spec.name, spec.name), spec) for spec in wanted}


def describe_returns(tools: Iterable[ToolSpec], offered: Sequence[ToolSpec]) -> str:
    """What a model that has the tools' schemas still lacks to call them from Python."""
    return "\n".join(
        f"{name}(...) -> {_type(spec.returns, spec.returns or {})}"
        for name, spec in functions_of(tools).items()
        if spec in offered and (spec.returns or name != spec.name)
    )


def stub(name: str, spec: ToolSpec) -> str:
    """A function's signature with its types, and what the tool's author says of it."""
    required = spec.parameters.get("required") or ()
    parts = []
    notes = []
    for parameter, schema in parameters_of(spec).items():
        about = schema if isinstance(schema, dict) else {}
        default = "" if parameter in required else f" = {_literal(about.get('default'))}"
        parts.append(f"{identifier(parameter)}: {_type(schema, spec.parameters)}{default}")
        if about.get("description"):
            notes.append(f"{identifier(parameter)}: {about['description']}")
    returns = f" -> {_type(spec.returns, spec.returns)}" if spec.returns else ""
    text = "\n".join(filter(None, [spec.description, *notes])).replace("\n", "\n    ")
    return f'def {name}({", ".join(parts)}){returns}:\n    """{text}"""'


def _literal(value: Any) -> str:
    return dumps(value) if isinstance(value, str) else repr(value)


def _type(schema: Any, root: dict[str, Any], depth: int = 0) -> str:
    if not isinstance(schema, dict) or depth > _MAX_DEPTH:
        return "Any"
    kinds = dict.fromkeys(_one_type(each, root, depth) for each in alternatives(schema, root))
    return " | ".join(kind for kind in kinds if kind != "Any") or "Any"


def _one_type(schema: dict[str, Any], root: dict[str, Any], depth: int) -> str:
    if choices := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        return f"Literal[{', '.join(map(_literal, choices))}]"
    kind = schema.get("type")
    if isinstance(kind, list):
        return " | ".join(_one_type({**schema, "type": each}, root, depth) for each in kind)
    if kind == "array":
        return f"list[{_type(schema.get('items'), root, depth + 1)}]".removesuffix("[Any]")
    if fields := schema.get("properties"):
        return "{" + ", ".join(f"{dumps(name)}: {_type(each, root, depth + 1)}" for name, each in fields.items()) + "}"
    if kind == "object":
        return f"dict[str, {_type(schema.get('additionalProperties'), root, depth + 1)}]".removesuffix("[str, Any]")
    return f"str ({schema['format']})" if kind == "string" and "format" in schema else _SCALARS.get(str(kind), "Any")
