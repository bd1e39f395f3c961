"""What a session knows about its writes outlasts the turns that a model sees, and the process that made them."""

import asyncio

import pytest

from planrail import Agent, tool
from planrail.journal import RunView
from planrail.journal.questions import open_questions
from planrail.testing import ScriptedModel, call


async def test_repeats_refusals_and_always_outlast_fifty_turns(journal):
    paid = []

    @tool(effect="write")
    def pay(what: str) -> None:
        paid.append(what)

    async def turn(what, answer=None):
        replies = [call("pay", what=what)] if what else []
        agent = Agent(ScriptedModel(*replies, "Over."), tools=[pay], journal=journal, strategy="react")
        result = await agent.run(f"Pay {what}", session="s", ask=lambda question: answer)
        return [question.data["repeat"] for question in result.questions]

    await turn("tax", False)
    await turn("rent", "always")
    await turn("gas")
    for _ in range(49):
        await turn("")
    assert [await turn(each) for each in ("water", "rent", "tax", "gas")] == [[], [True], [True], [True]]
    assert paid == ["rent", "gas", "water"]


async def test_a_later_turns_answer_closes_the_question_of_a_turn_that_crashed(journal):
    began = asyncio.Event()

    @tool(effect="write", approve=False)
    async def pay() -> None:
        assert not began.is_set()
        began.set()
        await asyncio.Event().wait()

    async def still_open():
        events = await journal.events("first")
        return open_questions(events, RunView.fold(events), (await journal.summary("first")).status)

    agent = Agent(ScriptedModel(call("pay"), call("pay"), "Paid.", "Paid."), tools=[pay], journal=journal)
    first = asyncio.ensure_future(agent.run("Pay", session="s", id="first"))
    await began.wait()
    first.cancel("interrupted")
    with pytest.raises(asyncio.CancelledError):
        await first
    assert len(await still_open()) == 1
    await agent.run("Pay again", session="s", ask=lambda question: "done")
    assert not await still_open()
    assert (await agent.resume("first")).status == "completed"
