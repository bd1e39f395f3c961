"""A worked example of calling tools. Without one, a small model makes up results, or describes a call and stops."""

from dataclasses import replace

from planrail.messages import Message, ModelRequest, ToolCall


def _called(name: str, args: dict[str, str], result: str) -> list[Message]:
    call = ToolCall(name, args, id=f"example-{name}")
    return [Message("assistant", "", (call,)), Message("tool", result, call_id=call.id)]


_EXAMPLE = [
    Message("user", "First an example, with other tools. See where the Otter is, then tell me what 3 hours cost."),
    *_called("get_berth", {"boat": "Otter"}, "north"),
    *_called("get_hourly_rate", {"boat": "Otter"}, "14.5"),
    Message("assistant", "The Otter is at the north berth. 3 hours cost 3 × 14.5 = 43.5."),
    Message("user", "That was the example. From now on, use your own tools.", extra={"ends_prefix": True}),
    Message("assistant", "Ready."),
]


def with_example(request: ModelRequest) -> ModelRequest:
    """The request with the example after its system messages."""
    messages = list(request.messages)
    start = next((at for at, message in enumerate(messages) if message.role != "system"), len(messages))
    return replace(request, messages=[*messages[:start], *_EXAMPLE, *messages[start:]])
