"""A conversation with tools: a model's turn, and the messages that answer its calls."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from planrail._json import as_text
from planrail._prompts import GO_ON, RULES
from planrail._streaming import MakeFilter, ProseOnly
from planrail.conversation import tool_message
from planrail.events import ToolFinished
from planrail.messages import Message, ModelReply, ModelRequest, ToolCall, ToolSpec
from planrail.results import Finding
from planrail.runtime.context_window import READ_RESULT, result_key
from planrail.runtime.model_calls import call_model
from planrail.runtime.pausing import pausing
from planrail.runtime.prompts import system_message
from planrail.runtime.scope import Scope
from planrail.runtime.shortlist import FIND_TOOLS
from planrail.runtime.tool_calls import call_tools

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
        scope.turn.add("none")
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
        said = _within_offer(scope, reply.message, request.tools)
        if not (pages and said.calls and all(call.name == READ_RESULT for call in said.calls)):
            break
        request = replace(request, messages=[*request.messages, said, *await run_calls(scope, said.calls)])
    # A correction goes on from here, and must not see the plan's format.
    if planning and request.purpose != "act" and scope.state.last_exchange:
        sent = scope.state.last_exchange[0]
        messages = [system_message(scope, RULES), *(each for each in sent.messages if each.role != "system")]
        scope.state.last_exchange = replace(sent, messages=messages), said
    if reply.truncated and speaks and not said.calls and not (hide and hide(said.content)):
        await scope.log.report(scope.path, Finding("truncated_answer", scope.say("truncated")))
    return reply if said is reply.message else replace(reply, message=said)


async def run_calls(scope: Scope, calls: Sequence[ToolCall]) -> list[Message]:
    results = await pausing(scope, partial(call_tools, scope, tuple(calls)), has_siblings=len(calls) > 1)
    return [_observe(scope, call, finished) for call, finished in zip(calls, results, strict=True)]


def _within_offer(scope: Scope, said: Message, tools: Sequence[ToolSpec]) -> Message:
    """A strategy that offers only some tools means it. Where the rest can be searched for, all are on offer."""
    allowed = {spec.name for spec in tools} if said.calls else set()
    if scope.setup.is_own(READ_RESULT):
        allowed.add(READ_RESULT)
    can_search = FIND_TOOLS in allowed and scope.setup.is_own(FIND_TOOLS)
    if can_search or all(call.name in allowed for call in said.calls):
        return said
    problem = "This tool is not on offer now, so it did not run. Use one that is."
    calls = (call if call.name in allowed else replace(call, problem=problem) for call in said.calls)
    return replace(said, calls=tuple(calls))


def _observe(scope: Scope, call: ToolCall, finished: ToolFinished) -> Message:
    if call.name in scope.setup.tools and call.name not in scope.found_tools:  # It may know only the tool's name.
        scope.found_tools.append(call.name)
    if finished.error:
        return tool_message(call.id, replace(finished, message=scope.excerpts.result(finished.message)))
    is_own = scope.setup.is_own(finished.tool)
    if is_own and finished.tool == FIND_TOOLS and isinstance(finished.value, dict):
        scope.found_tools += [name for name in finished.value if name not in scope.found_tools]
    if finished.progress == "none" and finished.effect != "write" and scope.compactor.is_news(finished):
        scope.turn.add("new")
        finished = replace(finished, message="")
    key = result_key(scope.started, finished.reused or finished.key)
    name = scope.excerpts.keep(finished.value, key=key, alias=call.id)
    text = as_text(finished.value)
    shown = text if is_own and finished.tool == READ_RESULT else scope.excerpts.result(text, name)
    message = tool_message(call.id, replace(finished, value=shown, images=()))
    scope.compactor.note_result(message, name, finished.fingerprint)
    return message
