"""Checks a model's arguments against a JSON Schema, and converts values that have only one reading, such as "5".

No library does this: pydantic converts only to Python types, which MCP and OpenAPI tools lack, and jsonschema only
validates. Each refusal would cost the user a model call.
"""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from planrail._decimals import with_scales
from planrail._json import Scaled, as_text, jsonable, number_or_digits
from planrail._schema import alternatives, resolve, rewrite, types_of
from planrail._text import clip
from planrail.errors import ToolError

MAX_DEPTH = 64
MAX_PROBLEMS = 6

_NUMBER = re.compile(r"[+-]?(\d{1,400}\.?\d{0,400}|\.\d{1,400})([eE][+-]?\d{1,3})?")
_SEPARATOR = re.compile(r"[,;，；、\n]|^\s*[\[{]")
_PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}
_TYPE_WORDS = {"integer": "a whole number", "boolean": "true or false", "array": "a list", "object": "an object"}
_TIME_FORMATS = {
    "date": "a date such as 2030-01-31",
    "date-time": "a date and time such as 2030-01-31T14:30",
    "time": "a time such as 14:30",
}
_BOUNDS = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}
_SIZES = [f"{end}{size}" for end in ("min", "max") for size in ("Length", "Items", "Properties")]
_LIMITS = {*_BOUNDS, *_BOUNDS.values(), *_SIZES, "multipleOf"}
_NEEDS_SIBLINGS = {"additionalProperties", "unevaluatedProperties", "items", "unevaluatedItems", "contains"}


class _Mismatch(Exception):
    """Its arguments are the problems, each a phrase for the model."""


def show(value: Any) -> str:
    return clip(json.dumps(value, ensure_ascii=False, default=str), 80)


def invalid_arguments(tool: str, problems: Sequence[str]) -> ToolError:
    listed = "; ".join(clip(problem, 600) for problem in problems[:MAX_PROBLEMS])
    more = f"; and {len(problems) - MAX_PROBLEMS} more" if len(problems) > MAX_PROBLEMS else ""
    return ToolError(f"Wrong arguments for {tool}: {listed}{more}.", code="invalid_arguments")


def coerce_arguments(tool: str, schema: dict[str, Any], args: Any, *, closed: bool) -> dict[str, Any]:
    """Arguments of the schema's types. With `closed`, nested objects refuse unknown fields as the top one does."""
    try:
        _check_json(args, "", 0)
        data = with_scales(jsonable(args), args)
        coerced: dict[str, Any] = _Coercion(schema, closed).coerce(data, schema, "")
    except _Mismatch as mismatch:
        raise invalid_arguments(tool, mismatch.args) from None
    except RecursionError:
        raise invalid_arguments(tool, ["they, or the tool's schema, are nested too deeply"]) from None
    return coerced


def check_against_schema(tool: str, schema: dict[str, Any], args: dict[str, Any]) -> None:
    """Apply the rest of a ready-made schema: ranges, patterns, lengths and so on."""
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    problems = []
    with suppress(Exception):  # What is no schema at all is left to its server.
        dialect = validators.validator_for(schema, Draft202012Validator)
        if "exclusiveMaximum" in dialect.VALIDATORS:  # Draft 4 has only the flag.
            schema = rewrite(schema, with_numeric_limits)
        # The empty registry keeps a `$ref` from being fetched over the network.
        for error in _errors(dialect(schema, registry=Registry()), schema, args):
            problems.append(f"{_label(error.json_path.lstrip('$.'))}: {clip(error.message, 200)}")
    if problems:
        raise invalid_arguments(tool, problems)


def _errors(validator: Any, schema: Any, value: Any) -> list[Any]:
    """A keyword that we cannot apply, such as a JavaScript-only pattern, is left to its server. The others hold."""
    with suppress(Exception):
        return list(validator.descend(value, schema))
    errors = []
    for keyword in sorted(schema.keys() - _NEEDS_SIBLINGS) if isinstance(schema, dict) else ():
        with suppress(Exception):
            if keyword != "properties":
                errors += list(validator.descend(value, {keyword: schema[keyword]}))
                continue
            for name in sorted(schema[keyword].keys() & value.keys()):
                for error in _errors(validator, schema[keyword][name], value[name]):
                    error.path.appendleft(name)
                    errors.append(error)
    return errors


def with_numeric_limits(schema: dict[str, Any]) -> dict[str, Any]:
    """One schema's limits as numbers. Generators quote them, and older dialects make "exclusive" a flag."""
    schema = dict(schema)
    for keyword in schema.keys() & _LIMITS:
        if isinstance(schema[keyword], str):
            with suppress(ValueError):
                schema[keyword] = _convert(schema[keyword], "number")
    for bound, exclusive in _BOUNDS.items():
        flag = str(schema.get(exclusive)).lower()
        if flag in ("true", "false"):
            del schema[exclusive]
        if flag == "true" and bound in schema:
            schema[exclusive] = schema.pop(bound)
    return schema


def mentions_null(schema: Any, root: dict[str, Any] | None = None) -> bool:
    """Whether the schema, or a branch of it, gives null a meaning."""
    return any("null" in types_of(each) or each.get("nullable") is True for each in alternatives(schema, root or {}))


def _check_json(value: Any, path: str, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise _Mismatch(f"they are nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, float) and not math.isfinite(value):
        raise _Mismatch(f"{_label(path)} must be a finite number, not {value}")
    if isinstance(value, dict):
        for name, item in value.items():
            _check_json(item, path or str(name), depth + 1)
    elif isinstance(value, list | tuple):
        for item in value:
            _check_json(item, path, depth + 1)


def _label(path: str) -> str:
    return f"'{path}'" if path else "the arguments"


def _types(schema: dict[str, Any]) -> list[str]:
    return [kind for kind in types_of(schema) if kind in _PYTHON_TYPES]


def _choices(schema: dict[str, Any]) -> list[Any] | None:
    choices = [schema["const"]] if "const" in schema else schema.get("enum")
    return choices if isinstance(choices, list) else None


def _branches(schema: dict[str, Any]) -> list[Any]:
    branches = schema.get("anyOf") or schema.get("oneOf")
    return branches if isinstance(branches, list) else []


class _Coercion:
    """Walks a value beside its schema, and converts it or collects what is wrong."""

    def __init__(self, root: dict[str, Any], closed: bool) -> None:
        self._root = root
        self._closed = closed

    def coerce(self, value: Any, schema: Any, path: str) -> Any:
        schema = resolve(schema, self._root)
        if _branches(schema) and "properties" not in schema:
            return self._best_branch(value, schema, path)
        try:
            value = _as_choice(_as_type(value, schema), _choices(schema))
        except ValueError:
            raise self._wrong(value, schema, path) from None
        if isinstance(value, dict):
            return self._object(value, schema, path)
        if isinstance(value, list):
            leading = schema.get("prefixItems") or ()
            return [
                self.coerce(item, leading[at] if at < len(leading) else schema.get("items"), f"{path}[{at}]")
                for at, item in enumerate(value)
            ]
        return value

    def _best_branch(self, value: Any, schema: dict[str, Any], path: str) -> Any:
        """The first branch that takes the value as it is, or else the first that can convert it."""
        mended = []
        near_misses = []
        for branch in _branches(schema):
            try:
                result = self.coerce(value, branch, path)
            except _Mismatch as mismatch:
                if mismatch.args != self._wrong(value, resolve(branch, self._root), path).args:
                    near_misses.append(mismatch)
                continue
            if result == value and isinstance(value, type(result)):
                return result
            mended.append(result)
        if mended:
            return mended[0]
        raise min(near_misses, key=lambda miss: len(miss.args), default=self._wrong(value, schema, path))

    def _object(self, value: dict[str, Any], schema: dict[str, Any], path: str) -> dict[str, Any]:
        properties = schema.get("properties")
        extra = schema.get("additionalProperties")
        composed = schema.keys() & {"patternProperties", "allOf", "anyOf", "oneOf", "if"}
        is_open = extra or composed or properties is None or (path and not self._closed and extra is None)
        properties = properties if isinstance(properties, dict) else {}
        required = schema["required"] if isinstance(schema.get("required"), list) else []
        prefix = f"{path}." if path else ""
        result: dict[str, Any] = {}
        problems: list[str] = []
        for name, item in value.items():
            if name not in properties and name not in required and not is_open:
                known = f"use {', '.join(properties)}" if properties else "it takes none"
                problems.append(f"there is no argument '{clip(prefix + name, 80)}' ({known})")
                continue
            try:
                result[name] = self.coerce(item, properties.get(name, None if composed else extra), prefix + name)
            except _Mismatch as mismatch:
                # Models send null for an optional argument that they mean to leave out, unless null has a meaning.
                if item is not None or name in required or mentions_null(properties.get(name), self._root):
                    problems += mismatch.args
        for name in required:
            if name not in value:
                problems.append(f"'{prefix}{name}' is missing ({self._expected(properties.get(name))})")
        if problems:
            raise _Mismatch(*problems)
        return result

    def _wrong(self, value: Any, schema: dict[str, Any], path: str) -> _Mismatch:
        return _Mismatch(f"{_label(path)} must be {self._expected(schema)}, not {show(value)}")

    def _expected(self, schema: Any) -> str:
        schema = resolve(schema, self._root)
        if choices := _choices(schema):
            return clip(("one of " if len(choices) > 1 else "") + ", ".join(map(show, choices)), 400)
        if _branches(schema):
            return " or ".join(dict.fromkeys(map(self._expected, _branches(schema))))
        if schema.get("format") in _TIME_FORMATS:
            return _TIME_FORMATS[schema["format"]]
        words = ["null" if kind == "null" else _TYPE_WORDS.get(kind, f"a {kind}") for kind in _types(schema)]
        return " or ".join(words) or "any value"


def _as_type(value: Any, schema: dict[str, Any]) -> Any:
    if isinstance(value, Scaled):
        converted = _as_type(float(value), schema)
        if isinstance(converted, str):
            return value.digits
        return [value] if isinstance(converted, list) else converted
    kinds = _types(schema)
    # pydantic would read a bare number as seconds since 1970.
    if schema.get("format") in _TIME_FORMATS and _NUMBER.fullmatch(as_text(value)):
        raise ValueError(value)
    if not kinds or any(type(value) in _PYTHON_TYPES[kind] for kind in kinds):
        return value
    for kind in kinds:
        with suppress(ValueError):
            return _convert(value, kind)
    raise ValueError(value)


def _convert(value: Any, kind: str) -> Any:
    is_number = type(value) in (int, float)
    text = value.strip() if isinstance(value, str) else ""
    if kind == "string" and is_number:
        return as_text(value)
    if kind in ("integer", "number") and (is_number or _NUMBER.fullmatch(text)):
        number = Decimal(str(value).strip())
        if number == number.to_integral_value():
            return int(number)
        if kind == "number" and math.isfinite(number):
            return float(number)
    if kind == "boolean" and text.lower() in ("true", "false"):
        return text.lower() == "true"
    if kind == "null" and text in ("null", "None"):
        return None
    if (kind, text[:1]) in (("array", "["), ("object", "{")):
        return _decode(text)
    # One item stands for a list of one, unless it may be several items run together.
    if kind == "array" and (is_number or isinstance(value, dict) or (text and not _SEPARATOR.search(text))):
        return [value]
    raise ValueError(value)


def _decode(text: str) -> Any:
    try:
        decoded = json.loads(text, parse_float=number_or_digits)
    except json.JSONDecodeError:
        from ast import literal_eval

        try:
            decoded = literal_eval(text)  # Small models write lists as Python does.
        except (SyntaxError, TypeError, MemoryError):
            raise ValueError(text) from None
    if not isinstance(decoded, list | dict):
        raise ValueError(text)
    _check_json(decoded, "", 0)
    return jsonable(decoded)


def _as_choice(value: Any, choices: list[Any] | None) -> Any:
    if choices is None or any(value == c and isinstance(value, bool) == isinstance(c, bool) for c in choices):
        return value
    alike = [choice for choice in choices if as_text(choice).casefold() == as_text(value).strip().casefold()]
    if len(alike) != 1:
        raise ValueError(value)
    return alike[0]
