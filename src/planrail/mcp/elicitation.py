"""One call of a server's tool, which may pause while the server has a question for the user.

From protocol 2026-07-28 on, the server ends the call with its questions, and we call again with the answers. Before
that it asks in the middle of the call, which then has to stay open in this process.
"""

import asyncio
from collections.abc import Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from planrail._json import digest
from planrail._text import clip
from planrail.errors import ToolError
from planrail.tools.forms import FilledForms, Form, InputRequired

if TYPE_CHECKING:
    from mcp import Client, types

HOLD_SECONDS = 3600
"""How long a call stays open for an answer."""
MAX_MESSAGE_CHARS = 4000

current_call: ContextVar["Call | None"] = ContextVar("planrail_mcp_call", default=None)


class Call:
    task: "asyncio.Task[types.CallToolResult]"
    deadline: asyncio.Timeout

    def __init__(self, server: str, name: str, arguments: dict[str, Any], filled: FilledForms | None) -> None:
        self._server, self._name, self._arguments = server, name, arguments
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

        state, asked = self._state.get("request_state"), self._state.get("asked", {})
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
                    state, asked, is_stored, self._used = None, {}, False, set()
                else:
                    raise
                continue
            if isinstance(result, types.CallToolResult):
                return result
            requests = result.input_requests or {}
            forms = {key: each.params for key, each in requests.items() if isinstance(each, types.ElicitRequest)}
            if len(forms) < len(requests):
                raise ToolError(f"The MCP server '{self._server}' needs sampling or roots, which we do not offer.")
            state, is_stored = result.request_state, False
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
        """An answer serves once. A server that asks the same again did not accept it."""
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
