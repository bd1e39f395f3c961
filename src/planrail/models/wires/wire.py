"""What the three formats share: the settings that depend on a model's quirks."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar, TypeVar

from pydantic_core import to_json

from planrail._json import dumps
from planrail.errors import UsageError
from planrail.messages import Message, ModelRequest, Thinking, ToolSpec
from planrail.models.draft import Draft
from planrail.models.providers import Quirks, When
from planrail.models.thinking import Fields, is_below
from planrail.models.tool_specs import plain_id, tool_schema, wire_name, with_wire_parameters

T = TypeVar("T")
Part = TypeVar("Part", Message, ToolSpec)


def encode(data: Any) -> bytes:
    with suppress(ValueError):  # pydantic is several times faster, but refuses half of a surrogate pair.
        return to_json(data)
    try:
        return dumps(data).encode(errors="replace")
    except (TypeError, ValueError) as error:
        raise UsageError(f"The request cannot be written as JSON: {error}. Pass plain values in extra=.") from error


def merge(fields: Mapping[str, Any], changes: Mapping[str, Any]) -> Fields:
    """Objects merge at any depth, and `None` removes a field."""
    result = dict(fields)
    for name, value in changes.items():
        if value is None:
            result.pop(name, None)
        elif isinstance(value, Mapping) and isinstance(result.get(name), Mapping):
            result[name] = merge(result[name], value)
        else:
            result[name] = value
    return result


class Wire(ABC):
    """Writes requests for one model, and reads its events into a draft."""

    path: ClassVar[str]

    def __init__(self, provider: str, model: str, quirks: Quirks) -> None:
        self.model = model
        self.quirks = quirks
        self.owner = provider if quirks.api != "responses" else f"{provider}:{model}"
        """The key of this endpoint's fields in a message's `extra`."""
        self._written: dict[int, tuple[Any, weakref.ref[Any]]] = {}

    @abstractmethod
    def write(self, request: ModelRequest) -> tuple[Fields, Draft]:
        """The body, and an empty draft for its reply."""

    @abstractmethod
    def read(self, event: dict[str, Any], draft: Draft) -> Any:
        """Take in an event or a whole body. Returns the error in it, if there is one."""

    @abstractmethod
    def finish(self, draft: Draft) -> None:
        """Complete a draft whose last event has come."""

    def _once(self, part: Part, write: Callable[[Part], T]) -> T:
        """Cache the wire form of a message or a tool while it lives, since each is sent again at every turn."""
        key = id(part)
        if key not in self._written:
            self._written[key] = write(part), weakref.ref(part, lambda _: self._written.pop(key, None))
        form: T = self._written[key][0]
        return form

    def _thinking(self, request: ModelRequest) -> Thinking | None:
        """The setting to send, where the model allows the one that was asked for."""
        thinking = request.thinking
        quirks = self.quirks
        if thinking and not thinking.enabled and quirks.thinks == "always":
            return Thinking(effort=quirks.least_effort)
        if thinking and thinking.enabled and is_below(thinking, quirks.least_effort):
            return Thinking(effort=quirks.least_effort)
        if thinking and thinking.enabled and quirks.budget_cap:
            return replace(thinking, budget=min(thinking.budget or quirks.budget_cap, quirks.budget_cap))
        return thinking

    def _allows(self, when: When, thinking: Thinking | None) -> bool:
        thinks = thinking.enabled if thinking else self.quirks.thinks != "on_request"
        return when == "always" or (when == "unless_thinking" and not thinks)

    def _common_fields(self, request: ModelRequest, thinking: Thinking | None, limit_field: str) -> Fields:
        fields: Fields = {"model": self.model, "stream": self.quirks.streams, **self.quirks.fixed_fields}
        if request.max_tokens:
            fields[limit_field] = min(request.max_tokens, self.quirks.output_cap or request.max_tokens)
        if request.temperature is not None and self._allows(self.quirks.temperature, thinking):
            fields["temperature"] = request.temperature
        return fields

    def _forced(self, request: ModelRequest, thinking: Thinking | None) -> str | None:
        offered = request.force_tool and any(tool.name == request.force_tool for tool in request.tools)
        if request.force_tool and offered and self._allows(self.quirks.forces_tool, thinking):
            return self._name(request.force_tool)
        return None

    def _reply_format(self, request: ModelRequest, thinking: Thinking | None) -> str | None:
        """The structured-output mode to ask for, if any. Never beside tools, since no tool could then be called."""
        if (
            not request.schema
            or request.tools
            or request.grammar
            or not self._allows(self.quirks.formats_reply, thinking)
        ):
            return None
        if self.quirks.reply_format == "json_object" and request.schema.get("type") != "object":
            return None
        return self.quirks.reply_format

    def _name(self, name: str) -> str:
        return wire_name(name, self.quirks.reserved_names)

    def _id(self, id: str) -> str:
        return plain_id(id) if self.quirks.plain_ids else id

    def _function(self, tool: ToolSpec, schema_field: str = "parameters") -> Fields:
        name = self._name(tool.name)
        # Prompts and plans use the real name, so the model must be able to connect the two.
        description = tool.description if name == tool.name else f"{tool.name}: {tool.description}"
        schema = self._once(tool, self._parameters)
        return {"name": name, "description": description, schema_field: schema}

    def _parameters(self, tool: ToolSpec) -> Fields:
        return with_wire_parameters(tool_schema(tool.parameters, plain=self.quirks.plain_schemas))

    def _replayed(self, extra: Mapping[str, Any]) -> Fields:
        return extra.get(self.owner, {}) if self.quirks.replays else {}


def with_tools(fields: Fields, tools: list[Fields]) -> Fields:
    """Add our tools before any that the user gave through `extra`. An empty list is left out: endpoints refuse it."""
    tools = [*tools, *fields.pop("tools", ())]
    return fields | {"tools": tools} if tools else fields
