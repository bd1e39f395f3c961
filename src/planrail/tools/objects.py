"""The JSON for the arguments that a workflow gives a tool, where those hold pydantic models or dataclasses.

A tool is always called from the JSON in the journal, so that a resume, an approval and the call agree.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any

from planrail._json import jsonable
from planrail._objects import first_change, holds_objects, is_model, is_record, objects_in, tags_of
from planrail.errors import ToolError, UsageError
from planrail.tools.definition import Tool
from planrail.tools.signatures import shape_of


def faithful_json(tool: Tool | None, args: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments as JSON from which the tool gets the same objects. Raises `UsageError` if there is none."""
    listed = {name: list(each) if isinstance(each, Iterator) else each for name, each in args.items()}
    chosen = {name: _form_for(tool, name, each) for name, each in listed.items() if holds_objects(each)}
    plain: dict[str, Any] = jsonable(listed | chosen)
    return plain


def _form_for(tool: Tool | None, name: str, value: Any) -> Any:
    if tool is None:  # A finished call is served even if its tool is gone, so give the likeliest form.
        return next(_forms(value))
    changes = []
    for form in _forms(value):
        with suppress(ToolError):
            received = tool.received(name, form)
            if not any(map(is_record, objects_in(received))):  # A tool that takes plain JSON cannot fill in defaults.
                form = jsonable(value)
                received = received if holds_objects(received) else form
            if (change := first_change(value, received, name, set_fields=True)) is None:
                return form
            changes.append(change)
    if not changes:
        return next(_forms(value))  # The call then fails on its arguments, and says which.
    raise UsageError(
        f"{changes[0]} would not reach the tool '{tool.name}' as it is, because a call is stored as JSON and read "
        "back. That loses secrets, excluded fields and unset defaults that vary, and runs validators again. "
        "Pass a dict of the values to validate, or an id that the tool looks up."
    )


def _forms(value: Any) -> Iterator[Any]:
    """Each way to write the value that a type may read back. Unset fields are left out, so that they stay unset."""
    yield from _dumps(value)
    with suppress(TypeError):  # It holds something that cannot be copied.
        tagged = deepcopy(value)
        for model in filter(is_model, objects_in(tagged)):
            model.model_fields_set.update(tags_of(model))
        yield from _dumps(tagged)
    yield jsonable(value)


def _dumps(value: Any) -> Iterator[Any]:
    dump = partial(shape_of(Any).adapter.dump_python, mode="json", exclude_unset=True, round_trip=True)
    for by_alias in (True, False):
        with suppress(ValueError):  # Such as binary data.
            yield jsonable(dump(value, by_alias=by_alias, fallback=jsonable, warnings=False))
