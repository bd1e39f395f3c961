"""How a local model is offered tools: after a worked example, it thinks for a line, and then calls or answers.

Left to write freely, a small model makes up results, or describes its next call and stops.
"""

from dataclasses import replace
from functools import partial

from planrail._streaming import AfterMark, FilteredStream
from planrail.messages import Message, ModelReply, ModelRequest, OnDelta, ToolCall
from planrail.models.local.grammars import ANSWER_MARK


def _called(thought: str, name: str, boat: str, result: str) -> list[Message]:
    call = ToolCall(name, {"boat": boat}, id=f"example-{name}-{boat}")
    return [
        Message("assistant", f"Thought: {thought}\nNext: {name}", (call,)),
        Message("tool", result, call_id=call.id),
    ]


def _answered(thought: str, answer: str) -> Message:
    return Message("assistant", f"Thought: {thought}\n{ANSWER_MARK}{answer}")


_EXAMPLE = [
    Message("user", "First two examples, with other tools. See where the Otter is, and what 3 hours on it cost."),
    *_called("I need the Otter's berth, so I call get_berth.", "get_berth", "Otter", "north"),
    *_called("I still need its rate, so I call get_rate.", "get_rate", "Otter", "14.5"),
    _answered("I have both results, and 3 * 14.5 = 43.5.", "The Otter is at the north berth, and 3 hours cost 43.5."),
    Message("user", "Heron 每小时多少钱？\n\n请用中文回答。"),
    *_called("I need the Heron's rate, so I call get_rate.", "get_rate", "Heron", "18"),
    _answered("I have the result.", "Heron 每小时 18。"),
    Message("user", "Those were the examples. From now on, use your own tools.", extra={"ends_prefix": True}),
    _answered("This needs no tool.", "Ready."),
]


def with_example(request: ModelRequest) -> ModelRequest:
    """The request with the example after its system messages."""
    messages = list(request.messages)
    start = next((at for at, message in enumerate(messages) if message.role != "system"), len(messages))
    return replace(request, messages=[*messages[:start], *_EXAMPLE, *messages[start:]])


def without_thought(reply: ModelReply) -> ModelReply:
    """The reply with only what follows the mark of an answer. Beside a call the thought stays, as its reason."""
    thought, mark, answer = reply.message.content.partition(f"\n{ANSWER_MARK}")
    if not mark:
        return reply
    return replace(reply, message=replace(reply.message, content=answer.lstrip(), reasoning=thought.strip()))


def answer_only(on_delta: OnDelta) -> OnDelta:
    """Passes on only the text that `without_thought` will keep."""
    return FilteredStream(on_delta, [partial(AfterMark, f"\n{ANSWER_MARK}")]).feed
