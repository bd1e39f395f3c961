"""One call of a server's tool: the questions that it may pause for, and the value of its result.

From protocol 2026-07-28 on, the server ends the call with its questions, and we call again with the answers. Before
that it asks in the middle of the call, which then has to stay open in this process.
"""

import asyncio
import base64
import json
from collections.abc import Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from planrail._json import digest, dumps
from planrail._schema import Schema, inline, types_of
from planrail._secrets import MAX_ERROR_CHARS, Secrets
from planrail._text import clip
from planrail.errors import ToolError
from planrail.messages import Image
from planrail.tools.forms import FilledForms, Form, InputRequired

if TYPE_CHECKING:
    from mcp import Client, types


HOLD_SECONDS = 3600
"""How long a call stays open for an answer."""
MAX_MESSAGE_CHARS = 4000

current_call: ContextVar["McpCall | None"] = ContextVar("planrail_mcp_call", default=None)


class McpCall:
    """One call, with the answers that the user has given to its forms so far."""

    task: "asyncio.Task[types.CallToolResult]"
    deadline: asyncio.Timeout

    def __init__(self, server: str, name: str, arguments: dict[str, Any], filled: FilledForms | None) -> None:
        self._server = server
        self._name = name
        self._arguments = arguments
        self._state: dict[str, Any] = filled.state if filled else {}
        self._answers: dict[str, Any] = self._state.get("answers", {}) | (filled.answers if filled else {})
        """By the digest of each form, so that a call that starts over does not ask the user again."""
        self._used: set[str] = set()
        self._answered = asyncio.Event()
        self.paused: asyncio.Future[InputRequired] = asyncio.get_running_loop().create_future()
        """Set while the server waits for an answer within the open call."""

    async def send(self, client: "Client") -> "types.CallToolResult":
        """Raises `InputRequired` if the server ends the call with questions."""
        from mcp import types
        from mcp.shared.exceptions import MCPError

        state = self._state.get("request_state")
        asked = self._state.get("asked", {})
        is_stored = bool(state)
        while True:
            responses: types.InputResponses = {key: self._response(name) for key, name in asked.items()}
            try:
                result = await client.session.call_tool(
                    self._name,
                    self._arguments,
                    input_responses=responses or None,
                    request_state=state,
                    allow_input_required=True,
                )
            except MCPError as error:
                if error.code == types.URL_ELICITATION_REQUIRED:
                    pages = types.ElicitationRequiredErrorData.model_validate(error.data).elicitations
                    if not pages or False in self._answers.values():
                        raise
                    self._require_answers(pages)
                elif is_stored and error.code == types.INVALID_PARAMS:  # Its state has expired, or it has restarted.
                    state = None
                    asked = {}
                    is_stored = False
                    self._used = set()
                else:
                    raise
                continue
            if isinstance(result, types.CallToolResult):
                return result
            requests = result.input_requests or {}
            forms = {key: each.params for key, each in requests.items() if isinstance(each, types.ElicitRequest)}
            if len(forms) < len(requests):
                raise ToolError(f"The MCP server '{self._server}' needs sampling or roots, which we do not offer.")
            state = result.request_state
            is_stored = False
            asked = {key: digest(vars(self._form(each))) for key, each in forms.items()}
            self._require_answers(list(forms.values()), request_state=state, asked=asked)
            await asyncio.sleep(0 if asked else 0.25)  # With no question, the server is only still at work.

    async def elicit(self, request: "types.ElicitRequestParams", seconds: float) -> "types.ElicitResult":
        """Answer a question that comes within the call. The server then has `seconds` again."""
        loop = asyncio.get_running_loop()
        while self.paused.done():  # It asks several at once.
            await self._answered.wait()
        try:
            self._require_answers([request], held=True)
        except InputRequired as required:
            self.deadline.reschedule(None)
            self.paused.set_result(required)
            await self._answered.wait()
            self.deadline.reschedule(loop.time() + seconds)
        return self._response(digest(vars(self._form(request))))

    def go_on(self, filled: FilledForms) -> None:
        self._answers |= filled.answers
        self.paused = asyncio.get_running_loop().create_future()
        self._answered.set()
        self._answered = asyncio.Event()

    def _require_answers(self, requests: "Sequence[types.ElicitRequestParams]", **state: Any) -> None:
        """Raise `InputRequired` for forms with no unused answer.

        A server that asks again did not accept the last one.
        """
        forms = {digest(vars(form)): form for form in map(self._form, requests)}
        if new := {name: form for name, form in forms.items() if name not in self._answers or name in self._used}:
            raise InputRequired(new, {"answers": self._answers, **state})
        self._used.update(forms)

    def _response(self, name: str) -> "types.ElicitResult":
        from mcp import types

        self._used.add(name)
        if (answer := self._answers[name]) is False:
            return types.ElicitResult(action="decline")
        return types.ElicitResult(action="accept", content=answer)

    def _form(self, request: "types.ElicitRequestParams") -> Form:
        message = f"{self._server}: {clip(request.message, MAX_MESSAGE_CHARS)}"
        if request.mode == "url":
            return Form(f"{message}\n{request.url}", {})
        return Form(message, request.requested_schema)


def value_of(result: "types.CallToolResult", secrets: Secrets) -> Any:
    """Structured content, so that a plan can refer to its fields, and whatever else the server sent with it."""
    parts = [_part(block) for block in result.content]
    texts = [each for each in parts if isinstance(each, str)]
    images = [each for each in parts if isinstance(each, Image)]
    text = "\n".join(texts)
    structured = result.structured_content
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
    if len(parts) > 1:
        return parts
    return parts[0] if parts else ""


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
    """A picture, typed by its bytes. An endpoint refuses the whole request over a wrong declared type."""
    with suppress(ValueError):
        return Image.from_bytes(base64.b64decode(data))
    return None
