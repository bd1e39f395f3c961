"""Tool calling through the prompt, in the format that most open models are trained on."""

from dataclasses import replace

from planrail._json import as_text, dumps
from planrail.messages import Message, ModelRequest
from planrail.models.history import well_formed, with_note
from planrail.models.tool_specs import tool_schema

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
    """The request with its tools, calls and results written as text, and the roles taking turns."""
    messages: list[Message] = []
    names: dict[str, str] = {}
    for message in well_formed(request.messages):
        if message.calls:
            names |= {call.id: call.name for call in message.calls}
            calls = [as_text({"name": call.name, "arguments": call.args}) for call in message.calls]
            blocks = [f"<tool_call>\n{call}\n</tool_call>" for call in calls]
            message = Message("assistant", "\n".join([message.content, *blocks]).lstrip())
        elif message.role == "tool":
            # A result must not be able to close its own wrapper.
            result = message.content.replace("</tool_response", "<\\/tool_response")
            text = f"<tool_response name={dumps(names[message.call_id])}>\n{result}\n</tool_response>"
            message = Message("user", text, images=message.images, documents=message.documents)
        if messages and messages[-1].role == message.role:
            last = messages.pop()
            message = Message(
                message.role,
                f"{last.content}\n{message.content}",
                images=last.images + message.images,
                documents=last.documents + message.documents,
            )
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
