"""Short ways to call a model in tests."""

import json

import httpx2
from pydantic import TypeAdapter

from planrail.messages import Message, ModelRequest, ToolSpec
from tests.endpoint import DONE, Endpoint, Raw, chunk


def spec(name, effect=None, /, **types):
    properties = {parameter: {"type": kind} for parameter, kind in types.items()}
    return ToolSpec(name, f"Does {name}.", {"type": "object", "properties": properties}, effect)


PRICE = spec("get_price", "read", item="string")
ORDER = spec("order", "write", item="string", count="integer", tags="array")
TOOLS = (PRICE, ORDER)
TASK = Message("user", "What does a rose cost?")
SHAPE = {"type": "object", "properties": {"total": {"type": "number", "minimum": 0}}, "required": ["total"]}


async def ask(model, *messages, on_delta=None, **options):
    return await model.complete(ModelRequest(messages=messages or (TASK,), **options), on_delta)


async def converse(model, history=None, *, tools=TOOLS, turns=10):
    """A tool loop in which every reply goes through JSON, as it does in the journal."""
    history = list(history or [Message("system", "Be brief."), TASK])
    stored = TypeAdapter(Message)
    for _ in range(turns):
        reply = await ask(model, *history, tools=tools)
        message = stored.validate_json(stored.dump_json(reply.message))
        history += [message, *(Message("tool", "12", call_id=call.id) for call in message.calls)]
        if not message.calls:
            break
    return history


class Screen:
    """What a listener has on show."""

    def __init__(self):
        self.text = self.reasoning = ""
        self.ever = ""
        self.deltas = []

    def __call__(self, channel, text):
        self.deltas.append((channel, text))
        if channel == "reset":
            self.text = self.reasoning = ""
        else:
            setattr(self, channel, getattr(self, channel) + text)
            self.ever += text if channel == "text" else ""


def stream(*events, finish="stop"):
    return Raw(events=[*events, chunk(finish), DONE])


def spelled(text, size=3, finish="stop"):
    return stream(*(chunk(content=text[at : at + size]) for at in range(0, len(text), size)), finish=finish)


def piece(arguments=None, name=None, **fields):
    return chunk(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


async def reply_to(*replies, tools=TOOLS, **options):
    with Endpoint(*replies) as endpoint:
        return await ask(endpoint.model(), tools=tools, **options)


def mock_client(answer, **options):
    """A client whose requests go to `answer`, which returns a `Raw`."""

    def respond(request):
        raw = answer(request)
        if raw.events is None:
            return httpx2.Response(raw.status, json=raw.body, headers=raw.headers)
        lines = [e if isinstance(e, bytes) else f"data: {json.dumps(e)}\n\n".encode() for e in raw.events]
        return httpx2.Response(raw.status, content=b"".join(lines), headers=raw.headers)

    return httpx2.AsyncClient(transport=httpx2.MockTransport(respond), **options)


def calls_of(reply):
    return [(call.name, call.args) for call in reply.message.calls]
