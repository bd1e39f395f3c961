"""Answers of a given type."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import cached_property
from typing import Any

from planrail._decimals import WITH_POINT, best_form, scaled_in
from planrail._json import Scaled, digest, dumps, json_values, jsonable, whole_json
from planrail._objects import as_fields
from planrail._schema import alternatives, types_of
from planrail._text import clip
from planrail.errors import Incomplete, UsageError
from planrail.events import RunEnded, RunStarted, StoredOutput
from planrail.messages import Message, ModelRequest
from planrail.runtime.model_calls import call_model
from planrail.runtime.scope import Scope
from planrail.runtime.type_names import name_of_type, type_named

_seen: dict[str, Any] = {}
"""The output types of this process by their schema, so that a resume gives the type that the run asked for."""


class OutputType:
    """The type of a run's answer: gives its JSON Schema, and reads or asks for a value of it."""

    def __init__(self, kind: Any, schema: dict[str, Any] | None = None) -> None:
        """Without a `kind`, answers are checked against the schema and stay plain JSON values."""
        self.kind = kind
        self.schema = schema or self._schema_of_kind()
        self.name = name_of_type(kind)
        self._latest: tuple[Any, Any] = (None, None)
        """The value that was read last, and what it was read from."""
        if kind is not None:
            _seen[digest([self.name, self.schema])] = kind
            if not isinstance(kind, type):  # Earlier releases named only classes.
                _seen[digest(["", self.schema])] = kind

    @classmethod
    def of_run(cls, started: RunStarted, kind: Any = None) -> "OutputType | None":
        if started.output_schema is None:
            return None
        loaded = type_named(started.output_type)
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
        """The answer as this type. A text counts only if the whole of it is such a value. Raises `ValueError`."""
        if not isinstance(answer, str):
            return self._first_valid([answer], self._validate_decimals)
        values = [*whole_json(answer), answer.strip()]
        if type(values[0]) is float and WITH_POINT.fullmatch(values[-1]):
            return self._first_valid([Scaled(values[-1]), values[-1]], self._validate_decimals)
        return self._first_valid(values, self._validate_written)

    def _validate_decimals(self, value: Any) -> Any:
        """Validate a value whose numbers may have a scale, which a `Decimal` then gets."""
        return self._validate(jsonable(best_form(value, self._validate)) if scaled_in(value) else value)

    def _read_reply(self, reply: str) -> Any:
        """Read a reply that was asked to be JSON. Prose is allowed if its one object is fenced or comes last."""
        found = list(json_values(reply))
        if len(found) == 1 and isinstance(found[0], dict) and ("```" in reply or reply.rstrip().endswith("}")):
            return self._first_valid([*found, reply.strip()], self._validate_written)
        return self.read(reply)

    @staticmethod
    def _first_valid(values: list[Any], validate: Callable[[Any], Any]) -> Any:
        if isinstance(values[0], dict) and values[0].keys() == {"value"}:  # As `ask_model` wraps what is no object.
            values.insert(1, values[0]["value"])
        problems = []
        for value in values:
            try:
                return validate(value)
            except ValueError as error:
                problems.append(str(error))
        raise ValueError(clip(problems[0], 600))

    def _validate_written(self, value: Any) -> Any:
        """Validate a model's JSON, and refuse an echo of the schema or fields under other names.

        Where all fields have defaults, pydantic would accept either.
        """
        if isinstance(value, dict):
            shapes = [shape for shape in alternatives(self.schema, self.schema) if "object" in types_of(shape)]
            if value.get("type") == "object" and any(_is_echo(value, shape) for shape in shapes):
                raise ValueError("That is the schema. Give a value that fits it.")
            if shapes and not any(self._has_fields_of(value, shape) for shape in shapes):
                self._validate(value)  # Its own complaint is the more exact one.
                fields = ", ".join(shapes[0]["properties"])
                raise ValueError(f"The fields are {fields}, not {', '.join(value)}.")
        return self._validate(value)

    def _has_fields_of(self, value: dict[str, Any], shape: dict[str, Any]) -> bool:
        """Whether the keys fit. Extra ones are fine if the type takes them, or if no field is missing."""
        fields = shape.get("properties", {}).keys()
        names = {*fields, *getattr(self.kind, "model_fields", ())}
        return value.keys() <= names or fields <= value.keys() or bool(shape.get("additionalProperties"))

    def _validate(self, value: Any) -> Any:
        if self.kind is not None:
            typed = self._typed(
                deepcopy(value) if isinstance(value, dict | list) else value
            )  # Validators may change it.
            self._latest = typed, value
            return typed
        from jsonschema import Draft202012Validator

        for error in Draft202012Validator(self.schema).iter_errors(value):
            raise ValueError(error.message)
        return value

    def _typed(self, value: Any, **options: bool) -> Any:
        with suppress(ValueError):
            return self._adapter.validate_python(value, **options)
        # A strict model takes a date only this way.
        return self._adapter.validate_json(dumps(jsonable(value)), **options)

    def stored_form(self, value: Any) -> StoredOutput | None:
        """What gives this value again, or `None` where its plain JSON does.

        Aliases, serializers and validators all make a type write what it does not read, so each form is tried.
        """
        if self.kind is None:
            return None
        alike: list[StoredOutput | None] = []
        plain = jsonable(value)
        for form in self._forms(value):
            with suppress(Exception):  # A user's validator may raise anything at a form that it never expected.
                again = self._from_form(form or StoredOutput("aliases", plain))
                if again == value:
                    return form
                dumped = [self._adapter.dump_python(each) for each in (again, value)]
                if repr(again) == repr(value) and _is_same(*dumped):
                    alike.append(form)  # Only a private attribute differs, or the type has no equality.
        return alike[0] if alike else StoredOutput("nothing")

    def _forms(self, value: Any) -> Iterator[StoredOutput | None]:
        yield None
        by_name = None
        with suppress(ValueError):
            dumped = self._adapter.dump_python(value, mode="json", by_alias=False, round_trip=True, warnings=False)
            by_name = jsonable(dumped)
        yield StoredOutput("names", by_name)
        typed, source = self._latest
        if typed is value and '"writeOnly":true' not in dumps(self.schema):  # A `SecretStr` stays out of the journal.
            yield StoredOutput("aliases", jsonable(source))
            yield StoredOutput("both", _overlaid(by_name, jsonable(source)))  # With the defaults that were drawn.
        every_field = jsonable(as_fields(value))  # A workflow's value has no source here, and may exclude fields.
        yield StoredOutput("names", every_field)
        yield StoredOutput("names", _overlaid(every_field, by_name))

    def _from_form(self, form: StoredOutput) -> Any:
        data = deepcopy(form.data)
        if form.read_by == "aliases":
            return self._typed(data)
        return self._typed(data, by_name=True, by_alias=form.read_by == "both")

    def read_stored(self, ended: RunEnded) -> Any:
        """The output that a completed run gave."""
        if self.kind is None:
            return ended.output
        # Earlier releases stored only the plain JSON, which may have the names of fields in place of their aliases.
        plain = [StoredOutput("aliases", ended.output), StoredOutput("both", ended.output)]
        values = []
        for form in [ended.typed] if ended.typed else plain:
            with suppress(ValueError):
                values += [] if form.read_by == "nothing" else [self._from_form(form)]
            if values and jsonable(values[-1]) == ended.output:
                return values[-1]
        if not values:
            raise UsageError(
                f"The output of the run {ended.run_id!r} cannot be read back as {self.kind}: the type has "
                f"changed, or it holds what JSON does not keep. `planrail show {ended.run_id}` has the stored JSON."
            )
        return values[0]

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
        for _ in range(scope.budget.limits.repairs + 1):
            reply = await call_model(scope, ModelRequest(messages=conversation, schema=schema, purpose=purpose))
            try:
                return self._read_reply(reply.message.content)
            except ValueError as error:
                problem = str(error)
                repair = Message("user", f"That does not fit: {problem}\nReply with the corrected JSON only.")
                conversation = [*conversation, Message("assistant", reply.message.content or "(empty)"), repair]
        raise Incomplete(scope.say("wrong_type", problem=problem))


def _is_same(one: Any, other: Any) -> bool:
    """Equal, where `nan` counts as equal to itself."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_is_same(one[name], other[name]) for name in one)
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_is_same, one, other))
    return bool(one == other or (one != one and other != other))


def _overlaid(below: Any, above: Any) -> Any:
    if isinstance(below, dict) and isinstance(above, dict):
        return below | {name: _overlaid(below.get(name), item) for name, item in above.items()}
    if isinstance(below, list) and isinstance(above, list) and len(below) == len(above):
        return list(map(_overlaid, below, above))
    return above


def _is_echo(value: dict[str, Any], shape: dict[str, Any]) -> bool:
    fields = shape.get("properties", {})
    described = value.get("properties")
    return value == shape or (bool(fields) and isinstance(described, dict) and described.keys() == fields.keys())
