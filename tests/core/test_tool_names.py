"""A tool of the user's is not taken for one of Planrail's because of its name."""

import pytest

from planrail import Agent, tool
from planrail.export import export_plan
from planrail.strategies import update_todos
from planrail.testing import ScriptedModel, call


@pytest.mark.parametrize("name", ["read_result", "find_tools", "update_todos"])
async def test_its_result_is_evidence(name):
    own = tool(lambda sample: {"level": 417}, name=name, description="Read a sample.", effect="read")
    agent = Agent(ScriptedModel(call(name, sample="b"), "It is 417."), tools=[own])
    result = await agent.run("What is the level of sample b?")
    assert (result.status, result.findings, len(agent.model.requests)) == ("completed", [], 2)


async def test_the_built_in_list_of_todos_is_none():
    todos = call("update_todos", items=[{"text": "Report the level as 417 units", "state": "pending"}])
    agent = Agent(ScriptedModel(todos, lambda _: "It is 417."), tools=[update_todos])
    result = await agent.run("What is the level of sample b?")
    ended = (await agent.journal.events(result.id))[-1]
    assert not any(source.origin == "tool" for source in ended.sources)


async def test_a_transfer_of_money_is_news_between_two_handoffs():
    move = tool(lambda: "Moved.", name="transfer_to_savings", description="Move it.", effect="write", approve=False)
    clerk = Agent(
        ScriptedModel(call("transfer_to_savings"), call("transfer_back"), "Done."), name="clerk", tools=[move]
    )
    front = Agent(ScriptedModel(call("transfer_to_clerk"), call("transfer_to_clerk"), "Stuck."), handoffs=[clerk])
    assert (await front.run("Move my savings.")).output == "Done."


async def test_an_exported_plan_keeps_its_write():
    own = tool(lambda text: "Saved.", name="update_todos", description="Save it.", effect="write", approve=False)
    agent = Agent(ScriptedModel(call("update_todos", text="milk"), "Saved."), tools=[own])
    result = await agent.run("Put milk on my list.")
    assert "tool: update_todos" in export_plan(await agent.journal.events(result.id))
