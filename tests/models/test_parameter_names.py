"""A parameter may have any name, though endpoints take only some."""

import json
import re

import httpx2
import pytest

from planrail import Agent, Model, tool

NAMES = ["filter[status]", "$top", "top", "城市", "成事", "a b", "x" * 70, "page.size"]


def claude(body, args):
    block = {"type": "tool_use", "id": "c1", "name": "find", "input": args} if args else {"type": "text", "text": "Ok."}
    return {"type": "message", "content": [block]}


def gateway(body, args):
    calls = [{"id": "c1", "type": "function", "function": {"name": "find", "arguments": json.dumps(args)}}]
    message = {"role": "assistant", **({"tool_calls": calls} if args else {"content": "Ok."})}
    return {"choices": [{"message": message, "finish_reason": "stop"}]}


@pytest.mark.parametrize(("name", "reply"), [("anthropic:claude-sonnet-4-6", claude), ("openrouter:any", gateway)])
async def test_the_endpoint_sees_plain_names_and_the_tool_its_own(name, reply):
    bodies = []
    shown = []

    def endpoint(request):
        bodies.append(body := json.loads(request.content))
        (find,) = [each.get("function", each) for each in body["tools"] if "find" in json.dumps(each)[:50]]
        schema = find.get("input_schema") or find["parameters"]
        shown[:] = schema["properties"]
        assert schema["required"] == shown
        return httpx2.Response(200, json=reply(body, dict.fromkeys(shown, "rose") if len(bodies) == 1 else None))

    schema = {"properties": {each: {"type": "string"} for each in NAMES}, "required": NAMES}
    find = tool(lambda **args: len(args), name="find", effect="read", parameters=schema)
    model = Model(name, api_key="none", http_client=httpx2.AsyncClient(transport=httpx2.MockTransport(endpoint)))
    result = await Agent(model, tools=[find], strategy="react").run("Find a rose")
    assert (result.status, result.calls[0].args) == ("completed", dict.fromkeys(NAMES, "rose"))
    assert all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", each) for each in shown) and {"top", "page.size"} < set(shown)
    replayed = json.dumps(bodies[1]["messages"])
    assert all(each in replayed for each in shown) and "$top" not in replayed
