"""A call that pauses until a person fills in a form, as an MCP server may ask."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from planrail._json import as_text
from planrail._schema import Schema, alternatives, types_of
from planrail.errors import ToolError
from planrail.results import YES_OR_NO
from planrail.tools.arguments import check_against_schema, coerce_arguments


@dataclass(frozen=True)
class Form:
    message: str
    schema: Schema
    """An object with flat fields. With no fields, the form only asks for a yes."""

    @property
    def text(self) -> str:
        fields = self.schema.get("properties") or {}
        required = self.schema.get("required") or ()
        lines = [_describe(name, field, name in required) for name, field in fields.items()]
        return "\n".join([self.message, *lines])


class InputRequired(Exception):
    """Raised by a tool that cannot go on without answers. The runtime asks, and then calls it again with them."""

    def __init__(self, forms: Mapping[str, Form], state: Any) -> None:
        super().__init__("The tool has a question for the user, so only an agent can call it.")
        self.forms = dict(forms)
        self.state = state


@dataclass(frozen=True)
class FilledForms:
    answers: dict[str, Any]
    """For each form its fields, or `False` if it was declined."""
    state: Any
    """The JSON that the tool gave with its questions."""
    is_retry: bool
    """Whether the tool has had these answers before, and is now meant to start over."""


filled_forms: ContextVar[FilledForms | None] = ContextVar("planrail_filled_forms", default=None)
"""Inside a tool that is called again after `InputRequired`."""


@contextmanager
def giving(filled: FilledForms | None) -> Iterator[None]:
    token = filled_forms.set(filled)
    try:
        yield
    finally:
        with suppress(ValueError):  # An abandoned coroutine is closed in another context.
            filled_forms.reset(token)


def fill_in(schema: Schema, answer: Any) -> Any:
    """An answer as the form's fields, or `False` for a no. Raises `ToolError` if it does not fit.

    A bare value goes to the form's only field, or to its only required one.
    """
    fields = schema.get("properties") or {}
    required = schema.get("required") or []
    if len(fields) == 1:
        only = next(iter(fields))
    elif len(required) == 1:
        only = required[0]
    else:
        only = None
    kinds = types_of(fields.get(only, {}))
    if isinstance(answer, str) and answer.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            answer = json.loads(answer)
    if isinstance(answer, str) and "string" not in kinds:
        answer = YES_OR_NO.get(answer.strip().lower(), answer)
    if answer is False and "boolean" not in kinds:
        return False
    if answer is True and not required and "boolean" not in kinds:
        answer = {}
    if not isinstance(answer, Mapping):
        if only is None:
            wanted = f"a JSON object with {', '.join(fields)}, or no" if fields else "yes or no"
            raise ToolError(f"Give {wanted}.", code="invalid_arguments")
        answer = {only: answer}
    defaults = {name: field["default"] for name, field in fields.items() if field.get("default") is not None}
    closed = {**schema, "type": "object", "properties": fields}
    values = coerce_arguments("the form", closed, defaults | dict(answer), closed=True)
    check_against_schema("the form", closed, values)
    return values


def _describe(name: str, field: Schema, required: bool) -> str:
    options = [*alternatives(field, {}), *alternatives(field.get("items"), {})]
    choices = [choice for each in options for choice in ([each["const"]] if "const" in each else each.get("enum", ()))]
    kind = " | ".join(map(as_text, choices)) or field.get("format") or ", ".join(types_of(field))
    notes = ", ".join(filter(None, [kind, "" if required else "optional"]))
    return f"- {name} ({notes}): {field.get('description') or field.get('title') or ''}".removesuffix(": ")
