"""ReAct: think, call, observe, until there is an answer."""

from collections.abc import Sequence

from planrail.messages import Message, ModelReply, ModelRequest
from planrail.plans import holds_plan
from planrail.results import Finding
from planrail.runtime.model_calls import call_model
from planrail.runtime.offers import Offer
from planrail.runtime.run import Run, conversation, scope_of
from planrail.runtime.scope import Scope
from planrail.runtime.tool_calls import call_tools
from planrail.strategies import prompts
from planrail.strategies.framing import frame


async def react(run: Run, task: str) -> str:
    """Let the model call tools turn by turn. For tasks whose path depends on what they find."""
    return await _begin(scope_of(run).child("react"), task, planned=False)


async def react_instead(scope: Scope, task: str) -> str:
    """ReAct for a model that was first asked for a plan."""
    return await _begin(scope.child("react"), task, planned=True)


async def _begin(scope: Scope, task: str, *, planned: bool) -> str:
    messages = conversation(scope, prompts.REACT, frame(scope, task))
    return await converse(scope, messages, Offer.for_task(scope, task), planned=planned)


async def converse(
    scope: Scope, opening: Sequence[Message], offer: Offer, reply: ModelReply | None = None, *, planned: bool = False
) -> str:
    """Go on from these messages, and from the model's reply to them if it has given one.

    A model that has `planned` before may send another plan, which must not pass for an answer.
    """
    messages = list(opening)
    while True:
        reply = reply or await call_model(scope, ModelRequest(messages=messages, tools=offer.specs), speak=True)
        said = reply.message
        if said.calls:
            results = await call_tools(scope, said.calls)
            messages += [said, *(offer.observe(call.id, done) for call, done in zip(said.calls, results, strict=True))]
        elif reply.unfinished or not said.content.strip() or (planned and holds_plan(said.content)):
            scope.turn.add("none")
            messages += [said if said.content.strip() else Message("assistant", "…"), Message("user", prompts.GO_ON)]
        else:
            return await final_text(scope, reply)
        reply = None


async def final_text(scope: Scope, reply: ModelReply) -> str:
    if reply.truncated:
        await scope.state.report(scope.path, Finding("truncated_answer", scope.state.say("truncated")))
    return reply.message.content.strip()
