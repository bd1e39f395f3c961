"""A user's tool may have the name of one of the runtime's, and an answer's field may be one that a tool would take."""

import pytest

from planrail import Agent, Guards, Limits, tool
from planrail.testing import ScriptedModel, call


def named(name, value):
    return tool(lambda: value, name=name, description="Look.", effect="read")


async def test_a_users_read_result_is_cut_like_any_other():
    model = ScriptedModel(call("read_result"), "Done.")
    tools = [named("read_result", "word " * 5000)]
    await Agent(model, tools=tools, guards=Guards(result_chars=1000), journal=":memory:").run("Look")
    assert len(model.requests[-1].messages[-1].content) < 2000


@pytest.mark.parametrize("name", ["read_result", "find_tools"])
async def test_a_later_turn_sees_the_users_tool(name):
    model = ScriptedModel(call(name), "Done.", "Yes.")
    agent = Agent(model, tools=[named(name, "all is well")], journal=":memory:")
    await agent.run("Look", session="s")
    await agent.run("Sure?", session="s")
    assert any("all is well" in message.content for message in model.requests[-1].messages)


async def test_a_users_find_tools_is_offered_as_it_is():
    model = ScriptedModel("Done.")
    tools = [named(name, "") for name in ("find_tools", "saws", "drills", "hammers")]
    await Agent(model, tools=tools, limits=Limits(offered_tools=2), journal=":memory:").run("Look")
    offered = model.requests[0].tools
    assert [spec.description for spec in offered if spec.name == "find_tools"] == ["Look."]
    assert {spec.name for spec in offered} >= {"saws", "drills", "hammers"}


@pytest.mark.parametrize("approve", [True, False])
async def test_a_field_that_is_no_argument_never_approves_a_write(approve):
    made = []
    parameters = {"properties": {"card": {"type": "string"}, "note": {"type": "string"}}, "additionalProperties": True}
    block = tool(lambda **args: made.append(args), name="block", parameters=parameters, effect="write", approve=approve)
    proposed = call("block", card="K-4410")
    model = ScriptedModel(*[proposed] * (1 if approve else 2), "Done.")
    agent = Agent(model, tools=[block], journal=":memory:")
    waiting = await agent.run("Block K-4410" if approve else "Block my card")
    [question] = waiting.questions
    for answer in ({"approved": False}, {"approved": "no"}, {"card": "K-4410", "approved": False}):
        [question] = (await agent.resume(waiting.id, answers={question.id: answer})).questions
        assert 'no argument "approved"' in question.data["error"]
    assert made == []
    await agent.resume(waiting.id, answers={question.id: {"card": "K-7", "note": "lost", "by": "phone"}})
    assert made == [{"card": "K-7", "note": "lost", "by": "phone"}]
