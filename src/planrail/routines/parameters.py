"""A routine's parameters: the types that they may have, and the values that fit them."""

import ast
from dataclasses import dataclass
from datetime import date
from typing import Any

from planrail._json import dumps
from planrail._text import clip

TYPES = "str, int, float, bool, date, a Literal, or a list of those"

_SCHEMAS: dict[str, dict[str, Any]] = {
    "str": {"type": "string"},
    "int": {"type": "integer"},
    "float": {"type": "number"},
    "bool": {"type": "boolean"},
    "date": {"type": "string", "format": "date"},
}
_PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
}


@dataclass(frozen=True)
class Parameter:
    name: str
    annotation: str
    schema: dict[str, Any]
    """The JSON Schema of its values. It has a `default` if the parameter has one."""
    takes_none: bool = False

    @property
    def is_required(self) -> bool:
        return "default" not in self.schema

    @property
    def value_schema(self) -> dict[str, Any]:
        """That of its value or, for a list, of each item."""
        return dict(self.schema.get("items", self.schema))

    @property
    def choices(self) -> list[Any]:
        return list(self.value_schema.get("enum", ()))

    def read(self, value: Any) -> Any:
        """A JSON value as the routine gets it. Raises `ValueError` if it does not fit."""
        if value is None and self.takes_none:
            return None
        try:
            return _typed(value, self.schema)
        except (TypeError, ValueError):
            layout = " (YYYY-MM-DD)" if self.value_schema.get("format") == "date" else ""
            raise ValueError(f"{self.name} takes {self.annotation}{layout}, not {clip(dumps(value), 80)}") from None


def _typed(value: Any, schema: dict[str, Any]) -> Any:
    if "enum" in schema:
        if not any(value == choice and type(value) is type(choice) for choice in schema["enum"]):
            raise ValueError
        return value
    if schema["type"] == "array":
        if not isinstance(value, list):
            raise TypeError
        return [_typed(item, schema["items"]) for item in value]
    if type(value) not in _PYTHON_TYPES[schema["type"]]:
        raise TypeError
    return date.fromisoformat(value) if schema.get("format") == "date" else value


def parameter_of(argument: ast.arg, default: ast.expr | None) -> Parameter:
    """Raises `ValueError` for a type or a default that a routine cannot have."""
    if argument.annotation is None:
        raise ValueError(f"the parameter {argument.arg} has no type. Give it one of {TYPES}")
    annotation = argument.annotation
    if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
        annotation = ast.parse(annotation.value, mode="eval").body
    inner = _without_none(annotation)
    schema = _schema_of(inner)
    if schema is None:
        raise ValueError(f"the parameter {argument.arg} cannot be {ast.unparse(annotation)}. Use {TYPES}")
    if default is not None:
        schema = schema | {"default": literal(default)}
    parameter = Parameter(argument.arg, ast.unparse(annotation), schema, takes_none=inner is not annotation)
    if default is not None:
        parameter.read(schema["default"])
    return parameter


def _without_none(annotation: ast.expr) -> ast.expr:
    match annotation:
        case ast.BinOp(inner, ast.BitOr(), ast.Constant(None)):
            return inner
        case ast.Subscript(generic, inner) if _last_name(generic) == "Optional":
            return inner
    return annotation


def _schema_of(annotation: ast.expr) -> dict[str, Any] | None:
    match annotation:
        case ast.Subscript(generic, inner) if _last_name(generic) == "Literal":
            return _choices([literal(each) for each in (inner.elts if isinstance(inner, ast.Tuple) else [inner])])
        case ast.Subscript(generic, inner) if _last_name(generic) in ("list", "List"):
            items = _schema_of(inner)
            return None if items is None or "items" in items else {"type": "array", "items": items}
    return _SCHEMAS.get(_last_name(annotation))


def _choices(choices: list[Any]) -> dict[str, Any] | None:
    kinds = {type(choice).__name__ for choice in choices}
    if not choices or not kinds <= _SCHEMAS.keys():
        return None
    return {**(_SCHEMAS[kinds.pop()] if len(kinds) == 1 else {}), "enum": choices}


def _last_name(node: ast.expr) -> str:
    """`date` for both `date` and `datetime.date`."""
    if isinstance(node, ast.Name):
        return node.id
    return node.attr if isinstance(node, ast.Attribute) else ""


def literal(node: ast.expr) -> Any:
    """The JSON value of a default or an argument, as it is written. Raises `ValueError` for anything computed."""
    try:
        match node:
            case ast.List(items) | ast.Tuple(items):
                return [literal(item) for item in items]
            case ast.Call(function, parts, []) if _last_name(function) == "date":
                return date(*map(literal, parts)).isoformat()
        value = ast.literal_eval(node)
    except (TypeError, ValueError, OverflowError):
        value = ...
    if not isinstance(value, str | int | float | None):
        raise ValueError(
            f"{clip(ast.unparse(node), 60)} is not a plain value. Write a text, a number, a date or a list"
        )
    return value


def as_python(value: Any) -> str:
    """A JSON value as it is written in a call."""
    if isinstance(value, list):
        return f"[{', '.join(map(as_python, value))}]"
    return dumps(value) if isinstance(value, str) else repr(value)
