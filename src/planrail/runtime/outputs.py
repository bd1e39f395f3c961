"""Answers of a given type."""

import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from planrail._json import digest, dumps, json_values, jsonable
from planrail._text import clip
from planrail.errors import Incomplete, UsageError
from planrail.events import RunStarted
from planrail.messages import Message, ModelRequest
from planrail.runtime.model_calls import call_model
from planrail.runtime.scope import Scope

_seen: dict[str, Any] = {}
"""The output types of this process by their schema, so that a resume gives the type that the run asked for."""


class OutputType:
    def __init__(self, kind: Any, schema: dict[str, Any] | None = None) -> None:
        """Without a `kind`, answers are checked against the schema and stay plain JSON values."""
        self.kind = kind
        self.schema = schema or self._schema_of_kind()
        self.name = f"{kind.__module__}:{kind.__qualname__}" if isinstance(kind, type) else ""
        if kind is not None:
            _seen[digest([self.name, self.schema])] = kind

    @classmethod
    def of_run(cls, started: RunStarted, kind: Any = None) -> "OutputType | None":
        if started.output_schema is None:
            return None
        module, _, name = started.output_type.partition(":")
        loaded = getattr(sys.modules.get(module), name, None)
        kind = kind or _seen.get(digest([started.output_type, started.output_schema])) or loaded
        return cls(kind, started.output_schema)

    @cached_property
    def _adapter(self) -> Any:
        from pydantic import TypeAdapter

        return TypeAdapter(self.kind)

    def _schema_of_kind(self) -> dict[str, Any]:
        try:
            return dict(self._adapter.json_schema())
        except Exception as error:
            problem = str(error).splitlines()[0]
            raise UsageError(f"{self.kind!r} cannot be an output: {problem} Use a type that pydantic knows.") from error

    def read(self, answer: Any) -> Any:
        """The answer as this type, be it a value, JSON or prose around JSON. Raises `ValueError`."""
        candidates = [answer]
        if isinstance(answer, str):
            bare = answer.strip().strip("`").removeprefix("json").strip()
            candidates = [*json_values(answer), bare]
            with suppress(ValueError, RecursionError):
                candidates.insert(0, json.loads(bare))
        candidates += [each["value"] for each in candidates if isinstance(each, dict) and each.keys() == {"value"}]
        problems = []
        for candidate in candidates:
            try:
                return self._validate(candidate)
            except ValueError as error:
                problems.append(str(error))
        raise ValueError(clip(problems[0], 600))

    def _validate(self, value: Any) -> Any:
        if self.kind is not None:
            with suppress(ValueError):
                return self._adapter.validate_python(value)
            return self._adapter.validate_json(dumps(jsonable(value)))  # A strict model takes a date only this way.
        from jsonschema import Draft202012Validator

        for error in Draft202012Validator(self.schema).iter_errors(value):
            raise ValueError(error.message)
        return value

    async def ask_model(self, scope: Scope, messages: Sequence[Message], *, purpose: str = "format") -> Any:
        """Have the model reply in this type, with the schema on a turn that offers no tools."""
        schema = self.schema
        if schema.get("type") != "object":  # Endpoints enforce only objects.
            inner = {name: value for name, value in schema.items() if name != "$defs"}
            shared = {"$defs": schema["$defs"]} if "$defs" in schema else {}
            schema = {"type": "object", "properties": {"value": inner}, "required": ["value"], **shared}
        *earlier, last = messages
        demand = f"Reply with nothing but JSON that fits this JSON Schema: {dumps(schema)}"
        conversation = [
            *earlier,
            Message(last.role, f"{last.content}\n\n{demand}", images=last.images, documents=last.documents),
        ]
        for _ in range(scope.state.budget.limits.repairs + 1):
            reply = await call_model(scope, ModelRequest(messages=conversation, schema=schema, purpose=purpose))
            try:
                return self.read(reply.message.content)
            except ValueError as error:
                problem = str(error)
                repair = Message("user", f"That does not fit: {problem}\nReply with the corrected JSON only.")
                conversation = [*conversation, Message("assistant", reply.message.content or "(empty)"), repair]
        raise Incomplete(scope.state.say("wrong_type", problem=problem))
