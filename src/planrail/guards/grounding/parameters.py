"""The scalars of a call's arguments, each with what its schema says about it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from planrail._schema import alternatives
from planrail.guards.grounding.roles import Role, role_of
from planrail.language.words import fold, name_parts
from planrail.messages import ToolSpec

MAX_DEPTH = 32

_PRESCRIBED = re.compile(
    r"(?:(?:default(?:s| value)?|always|typically|usually|normally|commonly|in this case|must be|should be)"
    r"(?: is set to| is| to| of| use| be| set to|:|=|,)?|默认值?[为是:]?|通常[为是]|固定为)"
    r" ?[\"'`]?((?<=[\"'`])[^\"'`]+|[\w.:/-]+)"
    r"|([\w./-]+)[\"'`]? (?:by default|\(default)"
)
_SCALE = re.compile(r"(?<![\w.])([0-9]+(?:\.[0-9]+)?)(?: ?\([^)]*\))? ?(?:to|and|-|~|到|至) ?([0-9]+(?:\.[0-9]+)?)")
_QUOTED_LIST = re.compile(r"['\"`][\w -]+['\"`](?:(?:,? or |,? and |[,/|、，或] ?)['\"`][\w -]+['\"`])+")
_PLAIN_LIST = re.compile(r"\b\w+(?:(?:,? or |[,/|] ?)\w+)+", re.ASCII)
_EXPLAINED = re.compile(r"['\"`]([\w -]+)['\"`] ?(?:for|to|means|if|\()")
_EXAMPLE = re.compile(r"e\.g|such as|example|instance|\blike\b|format|如")


@dataclass(frozen=True)
class Argument:
    """One string, number, boolean or null."""

    path: str
    names: tuple[str, ...]
    """The names on its path, outermost first."""
    value: Any
    schemas: tuple[dict[str, Any], ...]
    """Its own schema, the alternatives in that, and those of the lists that hold it."""
    required: bool
    is_default: bool

    @property
    def words(self) -> tuple[str, ...]:
        """The words of its own name."""
        return name_parts(self.names[-1] if self.names else "") or ("",)

    @cached_property
    def role(self) -> Role:
        return role_of(self.words, self.value, [schema.get("format") for schema in self.schemas])

    @cached_property
    def description(self) -> str:
        return fold(" ".join(str(schema.get("description") or "") for schema in self.schemas))

    @property
    def choices(self) -> list[Any]:
        listed = [schema["enum"] for schema in self.schemas if isinstance(schema.get("enum"), list)]
        return [choice for choices in listed for choice in choices] + [s["const"] for s in self.schemas if "const" in s]

    def is_prescribed(self, text: str) -> bool:
        """Whether the description names this value as the default or the usual one, as opposed to an example."""
        named = _PRESCRIBED.findall(self.description)
        return any(fold(text) == (before or after).strip(".: ") for before, after in named)

    @property
    def bounds(self) -> list[object]:
        """The ends of its scale, from the schema or from words such as "1 to 5"."""
        ends = [schema[key] for schema in self.schemas for key in ("minimum", "maximum") if key in schema]
        return ends + [float(end) for pair in _SCALE.findall(self.description) for end in pair]

    def described_choices(self, *, examples: bool) -> list[str]:
        """Values that the description lists, as in "Buy/Sell". With `examples`, those after "e.g." too."""
        description = self.description[:600]
        if not examples and (example := _EXAMPLE.search(description)):
            description = description[: example.start()]
        if len(explained := _EXPLAINED.findall(description)) > 1:
            return explained
        lists = _QUOTED_LIST.findall(description) or _PLAIN_LIST.findall(description)
        return [
            item.strip("'\"` ")
            for found in lists
            for item in re.split(r",? or |,? and |[,/|、，或]", found)
            if item.strip()
        ]

    def is_among(self, marked: tuple[str, ...]) -> bool:
        """Whether a tool's `free` or `strict` names this argument or one that holds it."""
        return bool(marked) and any(name in marked for name in (*self.names, re.sub(r"\[\d+\]", "", self.path)))


def arguments_of(spec: ToolSpec, args: dict[str, Any]) -> Iterator[Argument]:
    root = spec.parameters if isinstance(spec.parameters, dict) else {}
    yield from _walk(Argument("", (), args, alternatives(root, root), True, False), root, 0)


def _walk(node: Argument, root: dict[str, Any], depth: int) -> Iterator[Argument]:
    value, schemas = node.value, node.schemas
    is_default = node.is_default or any("default" in schema and _same(schema["default"], value) for schema in schemas)
    if isinstance(value, dict) and depth < MAX_DEPTH:
        for name, item in value.items():
            own = tuple(found for schema in schemas for found in alternatives(_property(schema, name), root))
            required = any(isinstance(s.get("required"), list) and name in s["required"] for s in schemas)
            path = f"{node.path}.{name}" if node.path else str(name)
            yield from _walk(Argument(path, (*node.names, str(name)), item, own, required, is_default), root, depth + 1)
    elif isinstance(value, list | tuple) and depth < MAX_DEPTH:
        own = (*(found for schema in schemas for found in alternatives(schema.get("items"), root)), *schemas)
        for index, item in enumerate(value):
            element = Argument(f"{node.path}[{index}]", node.names, item, own, node.required, is_default)
            yield from _walk(element, root, depth + 1)
    else:
        leaf = "…" if isinstance(value, dict | list | tuple) else value
        yield Argument(node.path, node.names, leaf, schemas, node.required, is_default)


def _same(default: Any, value: Any) -> bool:
    if isinstance(default, str) and not isinstance(value, dict | list):
        return default.lower() == str(value).lower()
    return bool(default == value)


def _property(schema: dict[str, Any], name: str) -> Any:
    properties = schema.get("properties")
    known = properties.get(name) if isinstance(properties, dict) else None
    return known or schema.get("additionalProperties")
