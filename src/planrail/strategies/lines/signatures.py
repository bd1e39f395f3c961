"""Tools as the line notation sees them: functions whose parameters and results each have a kind."""

import keyword
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from planrail._json import dumps
from planrail._text import clip
from planrail.language.words import name_parts, word_set
from planrail.messages import ToolSpec
from planrail.strategies.framing import tells_time

Holds = Literal["number", "text", "record", "list", "anything", "clock"]
Kind = Literal[
    "number", "boolean", "choice", "list", "object", "moment", "email", "phone", "url", "code", "prose", "name"
]

MATH = ("abs", "avg", "ceil", "floor", "len", "max", "min", "round", "sqrt", "sum")
RESERVED = frozenset({"answer", "ask", "explain", "explore", "print", "say", *MATH, *keyword.kwlist})

_PROSE = word_set(
    "body message msg text content note notes comment description summary subject title query question prompt reason "
    "task sql command expression pattern keywords 内容 正文 标题 主题 备注 消息 问题"
)
_VAGUE_WORDS = word_set("name type kind id code")
_TEXT_FIELDS = _PROSE | word_set(
    "name customer client guest owner member user city country destination origin status state type kind category email"
)
_SHAPES: dict[Kind, str] = {
    "email": r"e-?mail address|^e-?mail\b|邮箱|邮件地址",
    "phone": r"(?:phone|mobile|cell)(?: number|\b.* number)|^(?:phone|mobile|tel)\b|手机号|电话",
    "url": r"\b(?:url|uri)\b|网址|链接",
    "code": r"^\S*(?:\b|_)(?:id|no|number|code|sku|ref)\b|编号|单号",
}
_HAS_OWN_FORM = re.compile(
    r"(?i:\biso\b|\biana\b|format|格式)|(?:e\.g\.|such as|[Ff]or example|例如).*(?:\w[/_]\w|\d|[A-Z]{2})"
)
"""A value that is not written as a user would say it. Plain words as examples are no sign of that."""
_ADDRESSES = word_set("extension pager handle account channel contact address number username")
_LAYOUT = re.compile(r"(?:YYYY|MM|DD)[-/.](?:MM|DD)[-/.](?:DD|YYYY)(?:[ T]HH:MM(?::SS)?)?|HH:MM(?::SS)?", re.IGNORECASE)
_LAYOUT_CODES = {"HH:MM": "%H:%M", "SS": "%S", "YYYY": "%Y", "MM": "%m", "DD": "%d"}
_DAY, _TIME = "%Y-%m-%d", "%H:%M"
_FORMATS = {"date": _DAY, "time": _TIME, "date-time": f"{_DAY}T%H:%M:%S"}
_LISTED = re.compile(r"[a-z_]+(?:, [a-z_]+)*,? and [a-z_]+|[a-z_]+(?:, [a-z_]+){2,}")
_SOURCE_WORDS = {
    "email": "mail|address|contact|邮",
    "phone": "phone|mobile|tel|number|contact|电话|手机",
    "url": "url|link|address|链接|网址",
    "moment": "date|time|day|when|slot|start|end|due|deadline|日期|时间",
}
_PYTHON_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "array": "list"}
_HOLDS: dict[str, Holds] = {"integer": "number", "number": "number", "string": "text", "object": "record"}


@dataclass(frozen=True)
class Parameter:
    key: str
    name: str
    """The key as a Python name."""
    kind: Kind
    required: bool
    schema: dict[str, Any]
    description: str = ""
    layout: str = ""
    """For a moment, its `strftime` form."""
    item: "Parameter | None" = None

    @property
    def is_label(self) -> bool:
        """Whether it is a number that names something, such as a room, and so is never computed."""
        return self.kind == "number" and name_parts(self.key)[-1:] in (("number",), ("no",), ("id",))


@dataclass(frozen=True)
class Signature:
    spec: ToolSpec
    name: str
    """The tool's name as a Python name."""
    parameters: tuple[Parameter, ...]
    """Those that are required come first."""
    holds: Holds
    fields: tuple[str, ...]
    """The fields of its result, declared or else listed in its description."""
    text_fields: frozenset[str]
    """Those that hold words, by their type or else by their name."""

    @property
    def writes(self) -> bool:
        return self.spec.effect == "write"

    @property
    def summary(self) -> str:
        return clip(" ".join(self.spec.description.partition("\n\n")[0].split()), 200)

    @property
    def required(self) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.required]

    def __str__(self) -> str:
        shown = ", ".join(_show(parameter) for parameter in self.parameters)
        fields = f" Fields: {', '.join(self.fields[:12])}." if any(f not in self.summary for f in self.fields) else ""
        return f"{self.name}({shown})  # {self.summary}{fields}"


def signatures(tools: Sequence[ToolSpec], seen: Mapping[str, Collection[str]] | None = None) -> list[Signature]:
    """The tools that a plan may call. Arithmetic and questions are part of the notation, so they need none.

    `seen` holds the fields of the records that tools have given so far.
    """
    found: dict[str, Signature] = {}
    for tool in tools:
        keys = list(tool.parameters.get("properties", ()))
        if (tool.name, keys) == ("ask_user", ["question"]) or (tool.name.startswith("calc") and keys == ["expression"]):
            continue
        name = _python_name(tool.name)
        while name in found or name in RESERVED:
            name += "_"
        found[name] = _signature(tool, name, (seen or {}).get(tool.name, ()))
    directories = {name_parts(tool.name)[-1:] for tool in found.values() if not tool.writes and tool.holds == "text"}
    return [_with_addresses(tool, directories) if tool.writes else tool for tool in found.values()]


def _with_addresses(write: Signature, directories: set[tuple[str, ...]]) -> Signature:
    """Beside a `get_pager`, a `pager` is what that gives, and not the name of whoever carries it."""

    def is_address(parameter: Parameter) -> bool:
        noun = name_parts(parameter.key)[-1:]
        return parameter.kind == "name" and noun in directories and _ADDRESSES.issuperset(noun)

    return replace(write, parameters=tuple(replace(p, kind="code") if is_address(p) else p for p in write.parameters))


def address_kind(tool: Signature) -> str | None:
    """For a lookup that gives a way to reach somebody, the kind of parameter that takes it."""
    about = f"{' '.join(name_parts(tool.name))} {tool.summary}".lower()
    if tool.writes or tool.holds != "text" or [parameter.kind for parameter in tool.required] != ["name"]:
        return None
    kinds: tuple[Kind, ...] = ("email", "phone")
    found = [kind for kind in kinds if re.search(_SHAPES[kind], about) or kind in name_parts(tool.name)]
    return "code" if {"extension", "pager", "handle"} & {*name_parts(tool.name)[-1:]} else next(iter(found), None)


def field_for(key: str, record: Signature) -> str | None:
    """The field of a record that a parameter takes: the one of its own name, or `city` for `city_name`."""
    if key in record.fields:
        return key
    wanted = set(name_parts(key)) - _VAGUE_WORDS
    return next((field for field in record.fields if wanted and set(name_parts(field)) - _VAGUE_WORDS == wanted), None)


def may_give(kind: str, about: str) -> bool:
    """Whether a tool or field so described could give this kind of value. Only addresses and times are told apart."""
    if kind == "name":
        return not any(re.search(_SHAPES[shape], about.lower()) for shape in ("email", "phone"))
    return kind not in _SOURCE_WORDS or bool(re.search(_SOURCE_WORDS[kind], about.lower()))


def _python_name(name: str) -> str:
    # Python reads names in this form, so a name in any other would not be found again.
    plain = "".join(c if f"_{c}".isidentifier() else "_" for c in unicodedata.normalize("NFKC", name))
    return plain if plain.isidentifier() and not keyword.iskeyword(plain) else f"_{plain}"


def _signature(tool: ToolSpec, name: str, seen: Collection[str]) -> Signature:
    required = tool.parameters.get("required", ())
    parameters = [
        _parameter(tool, key, schema, key in required) for key, schema in tool.parameters.get("properties", {}).items()
    ]
    result = _plain(tool.returns or {}, tool.returns or {})
    holds: Holds = "list" if result.get("type") == "array" else _HOLDS.get(result.get("type", ""), "anything")
    if tells_time(tool) and holds in ("text", "anything"):
        holds = "clock"
    row = _plain(result.get("items", {}), tool.returns or {}) if holds == "list" else result
    ordered = sorted(parameters, key=lambda parameter: not parameter.required)
    fields = tuple(row.get("properties", ()))
    if not fields and holds in ("record", "anything"):
        fields = tuple(seen) or _listed_fields(tool.description)
        holds = "record" if seen or len(fields) > 2 else holds
    types = {key: _plain(each, tool.returns or {}).get("type") for key, each in row.get("properties", {}).items()}
    texts = (f for f in fields if (types[f] == "string" if f in types else _TEXT_FIELDS & {*name_parts(f)[-1:]}))
    return Signature(tool, name, tuple(ordered), holds, fields, frozenset(texts))


def _listed_fields(description: str) -> tuple[str, ...]:
    """The words that a description lists: under "Returns", or else in its first paragraph."""
    plain = re.sub(r" ?\([^)]*\)|[`'\"](?!s\b)", "", description)
    texts = (plain.partition("Returns:")[2], plain.partition("\n\n")[0])
    listed = next((found[0] for text in texts if (found := _LISTED.search(text))), "")
    return tuple(word for word in re.findall(r"\w+", listed) if word != "and")


def _plain(schema: Any, root: dict[str, Any]) -> dict[str, Any]:
    """A schema without its reference and its `null` alternative."""
    if not isinstance(schema, dict):
        return {}
    options = [o for o in schema.get("anyOf") or schema.get("oneOf") or () if o != {"type": "null"}]
    if len(options) == 1 and isinstance(options[0], dict):
        schema = {**options[0], **{key: value for key, value in schema.items() if key not in ("anyOf", "oneOf")}}
    if target := root.get("$defs", {}).get(schema.get("$ref", "").rpartition("/")[2]):
        schema = {**target, **{key: value for key, value in schema.items() if key != "$ref"}}
    if isinstance(schema.get("type"), list):
        schema = {**schema, "type": next((kind for kind in schema["type"] if kind != "null"), "string")}
    return {**schema, "enum": [schema["const"]]} if "const" in schema else schema


def _parameter(tool: ToolSpec, key: str, schema: Any, required: bool, *, nested: bool = False) -> Parameter:
    schema = _plain(schema, tool.parameters)
    description = " ".join(str(schema.get("description") or _said_of(key, tool)).split())
    kind, layout, item = _kind(tool, key, schema, description), "", None
    if kind in ("name", "code", "prose") and (layout := _layout(tool, key, schema, description)):
        kind = "moment"
    elif kind == "list" and nested:
        kind = "object"
    elif kind == "list":
        items = schema.get("items") if isinstance(schema.get("items"), dict) else {}
        item = _parameter(tool, key, {"description": description, **(items or {})}, True, nested=True)
    return Parameter(key, _python_name(key), kind, required, schema, description, layout, item)


def _said_of(key: str, tool: ToolSpec) -> str:
    """What the tool's own description says of a parameter, as in "`day` is YYYY-MM-DD"."""
    link = r"(?: is | must be | should be |,? which (?:is|must be) | as |: |[ ,]*(?=\())"
    said = re.search(rf"\b{re.escape(key)}`?{link}((?:e\.g\.|[^.;。；\n])+)", tool.description)
    return said[1] if said else ""


def _kind(tool: ToolSpec, key: str, schema: dict[str, Any], description: str) -> Kind:
    if schema.get("enum"):
        return "choice"
    typed: dict[str, Kind] = {"integer": "number", "number": "number", "boolean": "boolean", "array": "list"}
    if schema.get("type") == "object":
        return "object"
    if kind := typed.get(schema.get("type", "")):
        return kind
    words = name_parts(key)
    if key in tool.free or (key not in tool.strict and words and words[-1] in _PROSE):
        return "prose"
    for shape, pattern in _SHAPES.items():
        places = ["_".join(words), schema.get("format", ""), *([] if shape == "code" else [description.lower()])]
        if any(re.search(pattern, place) for place in places):
            return shape
    if not description and key in ("to", "recipient", "addr", "address") and "mail" in tool.name.lower():
        return "email"
    has_own_form = "pattern" in schema or _HAS_OWN_FORM.search(description)
    return "prose" if has_own_form and tool.effect != "write" and key not in tool.strict else "name"


def _layout(tool: ToolSpec, key: str, schema: dict[str, Any], description: str) -> str:
    if stated := _LAYOUT.search(description):
        return re.sub("|".join(_LAYOUT_CODES), lambda code: _LAYOUT_CODES[code[0]], stated[0].upper())
    if schema.get("format") in _FORMATS:
        return _FORMATS[schema["format"]]
    words = set(name_parts(key))
    if words & {"date", "day", "日期"}:
        return _DAY
    is_time = name_parts(key)[-1:] in (("time",), ("datetime",), ("when",), ("deadline",), ("时间",))
    if is_time or (words & {"start", "end", "due", "at"} and re.search(r"(?i)when|time|date|时间", description)):
        has_day = any({"date", "day", "日期"} & set(name_parts(other)) for other in tool.parameters["properties"])
        return _TIME if has_day else f"{_DAY} {_TIME}"
    return ""


def _show(parameter: Parameter) -> str:
    shown = parameter.name
    if parameter.kind == "choice":
        shown += ": " + clip("|".join(map(dumps, parameter.schema["enum"])), 120)
    elif parameter.kind == "object" or (parameter.item and parameter.item.kind == "object"):
        fields = "{" + ", ".join((parameter.item or parameter).schema.get("properties", ())) + "}"
        shown += f": [{fields}]" if parameter.item else f": {fields}"
    elif parameter.kind in ("email", "phone") and parameter.kind not in parameter.name:
        shown += f": {parameter.kind}"
    elif parameter.kind in ("list", "boolean"):
        shown += f": {_PYTHON_TYPES[parameter.schema['type']]}"
    elif parameter.kind == "prose" and _HAS_OWN_FORM.search(parameter.description):
        shown += f": {dumps(clip(parameter.description, 100))}"
    return shown if parameter.required else f"{shown}=None"
