"""What cannot be a run's id is refused with a `UsageError`."""

import asyncio

import pytest

from planrail import Agent
from planrail.errors import UsageError
from planrail.testing import ScriptedModel, replay

USES = {
    "resume": lambda agent, id: agent.resume(id),
    "steer": lambda agent, id: agent.steer(id, "Stop."),
    "undo": lambda agent, id: agent.undo(id),
    "learn": lambda agent, id: agent.learn(id),
    "replay": lambda agent, id: asyncio.to_thread(replay, agent, id),
    "events": lambda agent, id: agent.journal.events(id),
    "later events": lambda agent, id: agent.journal.events(id, after=1),
    "watch": lambda agent, id: anext(agent.journal.watch(id)),
    "summary": lambda agent, id: agent.journal.summary(id),
    "answer": lambda agent, id: agent.journal.answer(id, {}),
    "cancel": lambda agent, id: agent.journal.cancel(id),
    "fork": lambda agent, id: agent.journal.fork(id),
    "delete": lambda agent, id: agent.journal.delete(id),
    "delete several": lambda agent, id: agent.journal.delete(["a", id]),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("wrong", [None, 7, b"a", [["a"]]])
async def test_an_id_of_the_wrong_type(use, wrong):
    with pytest.raises(UsageError, match="cannot be a"):
        await USES[use](Agent(ScriptedModel(), journal=":memory:"), wrong)


@pytest.mark.parametrize("dots", [".", ".."])
async def test_a_new_run_cannot_have_an_id_that_no_url_can_name(dots):
    agent = Agent(ScriptedModel("Hello."), journal=":memory:")
    assert (await agent.run("Hi", id="...")).id == "..."
    with pytest.raises(UsageError, match="no URL"):
        await agent.submit("Hi", id=dots)
    with pytest.raises(UsageError, match="no URL"):
        await agent.journal.fork("...", id=dots)
