"""LangChain's tools, as they are. LangChain is imported only once the user's program has done so."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import MethodType
from typing import Any

from planrail._json import as_text
from planrail.errors import ToolError, UsageError
from planrail.messages import Image
from planrail.tools.calling import current_key

_ONE_TEXT = {"properties": {"input": {"type": "string"}}, "required": ["input"]}


def is_langchain_tool(value: object) -> bool:
    base = sys.modules.get("langchain_core.tools.base")
    return base is not None and isinstance(value, base.BaseTool)


def is_langchain_toolkit(value: object) -> bool:
    base = sys.modules.get("langchain_core.tools.base")
    return base is not None and isinstance(value, base.BaseToolkit)


def adapt(original: Any) -> tuple[Callable[..., Any], dict[str, Any]]:
    """A function that invokes the tool, and the options of `tool` that describe it."""
    from langchain_core.tools import BaseTool, Tool
    from langchain_core.utils.function_calling import convert_to_openai_function

    for name, field in _injected(original).items():
        if field.is_required() and not _is_call_id(field):
            raise UsageError(
                f"The LangChain tool '{original.name}' needs '{name}' from LangGraph. "
                "Call it from a function of your own that supplies it, for instance from run.context."
            )
    takes_one_text = isinstance(original, Tool) and not original.args_schema
    parameters = _ONE_TEXT if takes_one_text else convert_to_openai_function(original)["parameters"]
    # A tool with no async form gets one of our threads, so that the runtime knows when it outlives its timeout.
    is_async = getattr(original, "coroutine", type(original)._arun is not BaseTool._arun)
    options = {"name": original.name, "description": original.description, "parameters": parameters}
    return MethodType(_invoke_async if is_async else _invoke, original), options


def _invoke(original: Any, /, **args: Any) -> Any:
    with _tool_errors():
        return _value_of(original.invoke(_input(original, args)))


async def _invoke_async(original: Any, /, **args: Any) -> Any:
    with _tool_errors():
        return _value_of(await original.ainvoke(_input(original, args)))


def _injected(original: Any) -> dict[str, Any]:
    """The fields that LangChain hides from a model."""
    fields = getattr(original.args_schema, "model_fields", {})
    shown = original.args
    return {name: field for name, field in fields.items() if name not in shown and field.alias not in shown}


def _is_call_id(field: Any) -> bool:
    from langchain_core.tools import InjectedToolCallId

    return any(note is InjectedToolCallId or isinstance(note, InjectedToolCallId) for note in field.metadata)


def _input(original: Any, args: dict[str, Any]) -> dict[str, Any]:
    """The input for `invoke`: bare arguments, or a whole tool call where that is needed.

    Bare arguments keep the result's type. Only the reply to a whole call tells a handled error from a result.
    """
    handles_errors = original.handle_tool_error or original.handle_validation_error
    if not (handles_errors or any(map(_is_call_id, _injected(original).values()))):
        return args
    return {"type": "tool_call", "name": original.name, "args": args, "id": current_key() or "call"}


@contextmanager
def _tool_errors() -> Iterator[None]:
    from langchain_core.tools import ToolException

    try:
        yield
    except ToolException as error:
        raise ToolError(str(error)) from error


def _value_of(output: Any) -> Any:
    from langchain_core.messages import ToolMessage

    if isinstance(output, ToolMessage):
        if output.status == "error":
            raise ToolError(as_text(_value_of(output.content)))
        output = output.content
        if isinstance(output, str) and output.startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                return json.loads(output)
    if isinstance(output, list) and output and all(parts := [_content_of(block) for block in output]):
        return parts[0] if len(parts) == 1 else parts
    return output


def _content_of(block: Any) -> str | Image | None:
    """The text or picture of a content block. `None` for anything else, such as a record that has a `type`."""
    match block:
        case {"type": "text", "text": str(text), **rest} if rest.keys() <= {"id", "annotations", "extras"}:
            return text
        case {"type": "image", "mime_type": kind, "base64": data} | {"type": "image", "mime_type": kind, "data": data}:
            return Image(f"data:{kind};base64,{data}")
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            return Image(url)
        case {"type": "image", "url": str(url), **rest} if rest.keys() <= {"id", "mime_type", "source_type"}:
            return Image(url)
    return None
