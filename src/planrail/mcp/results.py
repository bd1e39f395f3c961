"""From an MCP result to the value of a call."""

import json
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from planrail._json import dumps
from planrail._text import clip
from planrail.errors import ToolError
from planrail.serving.redaction import Secrets

if TYPE_CHECKING:
    from mcp import types

MAX_ERROR_CHARS = 2000


def value_of(result: "types.CallToolResult", secrets: Secrets) -> Any:
    """Structured content where there is any, so that a plan can refer to its fields. Raises `ToolError`."""
    text = "\n".join(_as_text(block) for block in result.content)
    structured = result.structured_content
    if result.is_error:
        said = text or (dumps(structured) if structured else "The tool failed and gave no reason.")
        raise ToolError(clip(secrets.from_text(said), MAX_ERROR_CHARS))
    if structured is None or any(block.type in ("image", "audio") for block in result.content):
        return secrets.from_result(_decoded(text))
    if isinstance(structured, dict) and len(structured) == 1:
        # Older versions of the protocol allow only objects, so SDKs wrap a plain value in one.
        ((name, inner),) = structured.items()
        if inner == text or (name == "result" and _decoded(text) != structured):
            structured = inner
    return secrets.from_result(structured)


def _decoded(text: str) -> Any:
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text


def _as_text(block: "types.ContentBlock") -> str:
    if block.type == "text":
        return block.text
    if block.type == "resource_link":
        return f"{block.name}: {block.uri}"
    if block.type == "resource":
        text: str | None = getattr(block.resource, "text", None)
        return f"[binary resource {block.resource.uri}, not shown]" if text is None else text
    return f"[{block.mime_type}, about {len(block.data) * 3 // 4:,} bytes, not shown]"
