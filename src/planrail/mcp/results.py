"""From an MCP result to the value of a call."""

import base64
import json
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from planrail._json import dumps
from planrail._schema import Schema, inline, types_of
from planrail._text import clip
from planrail.errors import ToolError
from planrail.messages import Image
from planrail.serving.remote import Secrets

if TYPE_CHECKING:
    from mcp import types

MAX_ERROR_CHARS = 2000


def value_of(result: "types.CallToolResult", secrets: Secrets) -> Any:
    """Structured content, so that a plan can refer to its fields, and whatever else the server sent with it."""
    parts = [_part(block) for block in result.content]
    texts, images = (
        [each for each in parts if isinstance(each, str)],
        [each for each in parts if isinstance(each, Image)],
    )
    text, structured = "\n".join(texts), result.structured_content
    if result.is_error:
        said = text or (dumps(structured) if structured else "The tool failed and gave no reason.")
        raise ToolError(clip(secrets.from_text(said), MAX_ERROR_CHARS))
    if structured is None or any(block.data in dumps(structured) for block in result.content if hasattr(block, "data")):
        return secrets.from_result(_joined(text, images))
    news = "" if _is_copy(text, structured) else "\n".join(each for each in texts if not _is_copy(each, structured))
    if (extra := _joined(news, images)) != "":
        fields = structured if isinstance(structured, dict) else {"result": structured}
        return secrets.from_result({**fields, "more_content" if "content" in fields else "content": extra})
    if isinstance(structured, dict) and len(structured) == 1:
        # Older versions of the protocol allow only objects, so SDKs wrap a plain value in one.
        ((name, inner),) = structured.items()
        if inner == text or (name == "result" and _decoded(text) != structured):
            structured = inner
    return secrets.from_result(structured)


def value_schema(declared: Schema | None) -> Schema | None:
    """The schema of what `value_of` gives. `None` where only a result can tell whether its one field is a wrapper."""
    if not declared:
        return None
    schema = inline(declared)
    if len(fields := schema.get("properties") or {}) != 1:
        return schema
    ((name, inner),) = fields.items()
    if name == "result":  # As the Python SDK 2, the SDK 1 and FastMCP write their wrappers.
        is_bare = schema.keys() <= {"type", "properties", "required"}
        is_wrapper = is_bare or str(schema.get("title")).endswith("Output") or schema.get("x-fastmcp-wrap-result")
        return inner if is_wrapper and isinstance(inner, dict) else None
    return schema if isinstance(inner, dict) and types_of(inner) and "string" not in types_of(inner) else None


def _is_copy(text: str, structured: Any) -> bool:
    """Whether a text only repeats the structured content, one of its fields, or an item of such a field."""
    fields = list(structured.values()) if isinstance(structured, dict) else [structured]
    known = [structured, *fields, *(item for each in fields if isinstance(each, list) for item in each)]
    with suppress(ValueError, RecursionError):
        return not text.strip() or text in known or json.loads(text) in known
    return False


def _joined(text: str, images: list[Image]) -> Any:
    parts = [*([_decoded(text)] if text else []), *images]
    return parts if len(parts) > 1 else parts[0] if parts else ""


def _decoded(text: str) -> Any:
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text


def _part(block: "types.ContentBlock") -> str | Image:
    if block.type == "text":
        return block.text
    if block.type == "resource_link":
        return f"{block.name}: {block.uri}"
    if block.type == "resource":
        if isinstance(text := getattr(block.resource, "text", None), str):
            return text
        return _picture(getattr(block.resource, "blob", "")) or f"[binary resource {block.resource.uri}, not shown]"
    return _picture(block.data) or f"[{block.mime_type}, about {len(block.data) * 3 // 4:,} bytes, not shown]"


def _picture(data: str) -> Image | None:
    """By its bytes, since an endpoint refuses the whole request over one picture whose stated type is wrong."""
    with suppress(ValueError):
        return Image.from_bytes(base64.b64decode(data))
    return None
