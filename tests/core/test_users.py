"""`user=`: whose run it is."""

import pytest
from pydantic import BaseModel, PrivateAttr

from planrail import Agent, Run, tool
from planrail.errors import UsageError
from planrail.testing import ScriptedModel, call


async def test_tools_nested_agents_forks_and_undos_know_the_user():
    seen = []

    @tool(effect="write", approve=False, undo=lambda call: None)
    def note(run: Run) -> str:
        """Take a note."""
        seen.append(run.user)
        return "noted"

    clerk = Agent(ScriptedModel(call("note"), "Noted."), tools=[note], name="clerk", strategy="react")
    model = ScriptedModel(call("clerk", task="Take a note"), "Done.")
    agent = Agent(model, tools=[clerk], strategy="react", journal=":memory:")
    first = await agent.run("Take a note", user="ann", ask=lambda question: True)
    fork = await agent.journal.fork(first.id, at=2)
    undo = await agent.undo(first.id, ask=lambda question: True)

    assert seen == ["ann"]
    assert [(await agent.journal.events(each))[0].user for each in (first.id, fork, undo.id)] == ["ann"] * 3


async def test_every_way_to_start_a_run_takes_a_user():
    async def whose(run, task):
        return run.user or "nobody"

    agent = Agent(ScriptedModel(), strategy=whose, journal=":memory:")
    async with agent.stream("Who?", user="安") as stream:
        async for _ in stream:
            pass

    assert stream.result.output == "安"
    assert (await agent.resume(await agent.submit("Who?", user="bob"))).output == "bob"
    assert (await agent.run("Who?")).output == "nobody"


class Tenant(BaseModel):
    name: str
    _role: str = PrivateAttr("guest")


class Visit(BaseModel):
    tenants: list[Tenant]


class Plain(BaseModel):
    name: str


def having_role(model):
    model._role = "admin"
    return model


@pytest.mark.parametrize(
    "context",
    [having_role(Tenant(name="a")), Visit(tenants=[having_role(Tenant(name="a"))]), having_role(Plain(name="a"))],
)
async def test_a_context_whose_private_attribute_would_reset_is_refused(context):
    with pytest.raises(UsageError, match=r"context\.(tenants\[0\]\.)?_role would not come back"):
        await Agent(ScriptedModel(), journal=":memory:").submit("Hi", context=context)


async def test_a_private_attribute_at_its_default_is_no_loss():
    async def role(run, task):
        return run.context._role

    result = await Agent(ScriptedModel(), strategy=role, journal=":memory:").run("Hi", context=Tenant(name="a"))
    assert result.output == "guest"
