"""A run's `context`: what the program knows about a request, such as its tenant. No model sees it."""

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

from planrail._json import dumps
from planrail._objects import first_change
from planrail.errors import UsageError
from planrail.events import RunStarted

if TYPE_CHECKING:
    from pydantic import BaseModel, TypeAdapter

_classes: "dict[str, type[BaseModel]]" = {}


def store_context(context: Any) -> tuple[Any, str]:
    """The context as JSON values and, for a pydantic model, the name by which another process finds its class."""
    if context is None:
        return None, ""
    from pydantic import BaseModel, ValidationError

    if not isinstance(context, BaseModel):
        try:
            return _json_adapter().validate_python(context), ""
        except ValidationError as error:
            raise UsageError(
                f"context holds a {type(error.errors()[0]['input']).__name__} that JSON cannot hold. It is stored with "
                "the run, so give JSON values or a pydantic model, and keep clients and connections in your tools."
            ) from None
    kind = type(context)
    try:
        data = context.model_dump(mode="json", by_alias=True, round_trip=True)
        restored = _validate(kind, data)
    except ValueError as error:
        problem = str(error).splitlines()[0]
        raise UsageError(f"context cannot be stored as JSON and read back: {problem}. Use plain fields.") from None
    if lost := first_change(context, restored, "context", set_fields=False):
        raise UsageError(
            f"{lost} would not come back from the journal as it is. "
            "Store an id there, and have the tool look the secret or the object up."
        )
    _classes[_name_of(kind)] = kind
    return data, _name_of(kind)


def load_context(started: RunStarted) -> Any:
    """A run's context: of its pydantic class if this process has defined that, and otherwise as JSON values."""
    if not (name := started.context_type):
        return started.context
    from pydantic import BaseModel, ValidationError

    kind = _classes.get(name) or next((each for each in _subclasses(BaseModel) if _name_of(each) == name), None)
    try:
        return _validate(kind, started.context) if kind else started.context
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(
            f"The run's context no longer fits {name}: {'.'.join(map(str, first['loc']))}: {first['msg']}. "
            "Resume it with the code that started it."
        ) from None


@cache
def _json_adapter() -> "TypeAdapter[Any]":
    from pydantic import JsonValue, TypeAdapter

    return TypeAdapter(JsonValue, config={"allow_inf_nan": False})


def _validate(kind: "type[BaseModel]", data: Any) -> "BaseModel":
    return kind.model_validate_json(dumps(data), by_name=True)


def _name_of(kind: "type[BaseModel]") -> str:
    """The class's name and required fields. Its module is left out: a script's `__main__` differs in a worker."""
    return f"{kind.__qualname__}({', '.join(name for name, each in kind.model_fields.items() if each.is_required())})"


def _subclasses(kind: "type[BaseModel]") -> "Iterator[type[BaseModel]]":
    for each in reversed(kind.__subclasses__()):
        yield each
        yield from _subclasses(each)
