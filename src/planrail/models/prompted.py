"""Tool calling through the prompt, for a server that has none of its own."""

from dataclasses import replace

from planrail._json import dumps
from planrail.messages import Message, ModelRequest
from planrail.models.history import with_note
from planrail.models.schemas import tool_schema

_INSTRUCTIONS = """\
You can call these tools:
<tools>
{tools}
</tools>
To call one, write this and then stop:
<tool_call>
{{"name": "TOOL_NAME", "arguments": {{"PARAMETER": "VALUE"}}}}
</tool_call>
The result comes in the next message, inside <tool_response>. Never write a result yourself. \
When you need no tool, answer in plain text."""


def as_prompt(request: ModelRequest) -> ModelRequest:
    """The request with its tools, calls and results written as text."""
    messages: list[Message] = []
    names: dict[str, str] = {}
    for message in request.messages:
        if message.calls:
            names |= {call.id: call.name for call in message.calls}
            calls = [
                f"<tool_call>\n{dumps({'name': c.name, 'arguments': c.args})}\n</tool_call>" for c in message.calls
            ]
            message = Message("assistant", "\n".join([message.content, *calls]).lstrip())
        elif message.role == "tool":
            # A result must not be able to close its own wrapper.
            result = message.content.replace("</tool_response", "<\\/tool_response")
            message = Message(
                "user", f"<tool_response name={dumps(names[message.call_id])}>\n{result}\n</tool_response>"
            )
        if messages and messages[-1].role == message.role:
            last = messages.pop()
            message = Message(message.role, f"{last.content}\n{message.content}", images=last.images + message.images)
        messages.append(message)
    if not request.tools:
        return replace(request, messages=messages)
    tools = "\n".join(
        dumps({"name": t.name, "description": t.description, "parameters": tool_schema(t.parameters, plain=False)})
        for t in request.tools
    )
    system = f"{messages.pop(0).content}\n\n" if messages[0].role == "system" else ""
    messages.insert(0, Message("system", system + _INSTRUCTIONS.format(tools=tools)))
    if request.force_tool:
        messages = with_note(messages, f"Call {request.force_tool} now.")
    return replace(request, messages=messages, tools=(), force_tool=None, schema=None)
