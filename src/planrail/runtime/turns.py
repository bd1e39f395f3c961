"""A model's turn in a conversation with tools: it is asked until it makes calls or answers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from planrail._prompts import GO_ON, RULES
from planrail._streaming import MakeFilter, ProseOnly
from planrail.messages import Message, ModelReply, ModelRequest, ToolSpec
from planrail.results import Finding
from planrail.runtime.context_window import READ_RESULT
from planrail.runtime.model_calls import call_model
from planrail.runtime.prompts import system_message
from planrail.runtime.scope import Scope
from planrail.runtime.shortlist import within_offer
from planrail.runtime.tool_messages import run_calls

_HELD_CHARS = 200

Hide = Callable[[str], bool]
"""Says of a reply's text that it is meant for the strategy, as a plan is, and not for the user."""


async def take_turn(
    scope: Scope, messages: Sequence[Message], tools: Sequence[ToolSpec], hide: Hide | None = None
) -> Message:
    """The model's next calls, or its answer. After a reply that is neither, it is told to go on."""
    thoughts = ""
    while True:
        reply = await send(scope, ModelRequest(messages=messages, tools=tools), hide=hide)
        said = reply.message
        if said.calls:
            return replace(said, content=thoughts + said.content) if thoughts else said
        if said.content.strip() and not reply.unfinished and not (hide and hide(said.content)):
            return said
        scope.idling.note("none")
        thoughts += f"{said.content}\n" if reply.unfinished else ""
        messages = [*messages, said if said.content.strip() else Message("assistant", "…"), Message("user", GO_ON)]


async def send(scope: Scope, request: ModelRequest, *, planning: bool = False, hide: Hide | None = None) -> ModelReply:
    """One reply. Where its caller runs no loop of calls, the model may first page through inputs that were cut."""
    model = scope.setup.planning_model if planning else scope.setup.model
    is_prose = not (request.schema or request.grammar)
    speaks = request.purpose in ("act", "answer") and not request.schema
    can_page = scope.excerpts.has_cut and scope.setup.is_own(READ_RESULT)
    pages = can_page and is_prose and not (request.tools and request.purpose == "act")
    if pages:
        request = replace(request, tools=request.tools or [scope.setup.own_tools[READ_RESULT].spec], force_tool=None)
    speak: bool | MakeFilter = partial(ProseOnly, hide, None if planning else _HELD_CHARS) if hide else True
    while True:
        reply = await call_model(scope, request, model=model, speak=speaks and speak)
        said = within_offer(scope.setup, reply.message, request.tools)
        if not (pages and said.calls and all(call.name == READ_RESULT for call in said.calls)):
            break
        request = replace(request, messages=[*request.messages, said, *await run_calls(scope, said.calls)])
    # A correction goes on from here, and must not see the plan's format.
    if planning and request.purpose != "act" and scope.state.last_exchange:
        sent = scope.state.last_exchange[0]
        messages = [system_message(scope.setup, RULES), *(each for each in sent.messages if each.role != "system")]
        scope.state.last_exchange = replace(sent, messages=messages), said
    if reply.truncated and speaks and not said.calls and not (hide and hide(said.content)):
        cause = scope.say("filtered" if reply.filtered else "truncated")
        await scope.log.report(scope.path, Finding("truncated_answer", cause))
    return reply if said is reply.message else replace(reply, message=said)
