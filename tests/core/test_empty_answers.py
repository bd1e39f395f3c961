"""Every server and the command read an answer with the parser that the library uses."""

import httpx2
import pytest

from planrail import Agent, tool
from planrail.errors import UsageError
from planrail.testing import ScriptedModel, call
from planrail.web import create_app


@pytest.mark.parametrize("answer", [{}, {"args": {}}])
@pytest.mark.parametrize(("task", "kind"), [("Pay AC-4410", "approve"), ("Pay them", "value")])
async def test_an_empty_object_neither_approves_a_write_nor_accepts_a_guess(task, kind, answer):
    paid = []

    @tool(effect="write", approve=kind == "approve")
    def pay(account_id: str) -> None:
        """Pay."""
        paid.append(account_id)

    agent = Agent(ScriptedModel(lambda request: "Paid." if paid else call("pay", account_id="AC-4410")), tools=[pay])
    waiting = await agent.run(task)
    [question] = waiting.questions
    assert question.kind == kind
    with pytest.raises(UsageError, match="empty object"):
        await agent.resume(waiting.id, answers={question.id: answer})
    assert paid == []
    await agent.resume(waiting.id, answers={question.id: {"account_id": "AC-4410"}})
    assert paid == ["AC-4410"]


@pytest.mark.parametrize("answer", [{"approved": False}, {"approved": None}, {"editedArgs": {}}])
async def test_an_object_that_names_no_argument_is_asked_about_again(answer):
    pay = tool(lambda: "paid", name="pay", description="Pay.", effect="write")
    agent = Agent(ScriptedModel(call("pay")), tools=[pay])
    waiting = await agent.run("Pay")
    again = await agent.resume(waiting.id, answers={waiting.questions[0].id: answer})
    assert again.questions[0].data["edit"] == answer


async def test_an_empty_object_approves_nothing_over_http():
    pay = tool(lambda: "paid", name="pay", description="Pay.", effect="write")
    agent = Agent(ScriptedModel(call("pay")), tools=[pay])
    waiting = await agent.run("Pay", user="ana")
    transport = httpx2.ASGITransport(create_app(agent, user=lambda request: "ana"))
    async with httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1/api") as client:
        response = await client.post(f"/runs/{waiting.id}/answers", json={"answers": {waiting.questions[0].id: {}}})
    assert (response.status_code, (await agent.journal.summary(waiting.id)).status) == (400, "waiting")
