"""The writes of a `for_each`: one approval for them, and none that overtakes a no."""

import pytest

from planrail import Agent, Reject, ToolError, tool
from planrail.testing import ScriptedModel, call, replay

PLAN = {
    "goal": "Pay the bills",
    "steps": [
        {"id": "due", "tool": "bills", "args": {}},
        {"id": "settle", "tool": "pay", "for_each": "{{due}}", "args": {"amount": "{{item}}"}},
    ],
    "output": "Paid.",
}


def payer(amounts, *replies):
    """An agent that asks above 100, and the list of what it has paid."""
    paid = []

    @tool(effect="read")
    def bills() -> list[int]:
        """List the bills."""
        return amounts

    @tool(effect="write", approve=lambda args: args["amount"] > 100)
    def pay(amount: int) -> str:
        """Pay a bill."""
        if amount == 13:
            raise ToolError("The bank is closed.", code="unavailable")
        paid.append(amount)
        return "ok"

    return Agent(ScriptedModel(*replies), tools=[bills, pay], strategy="plan"), paid


@pytest.mark.parametrize(("answer", "expected"), [(True, [10, 500, 20]), (False, [10])])
async def test_no_item_overtakes_one_that_waits_or_is_declined(answer, expected):
    agent, paid = payer([10, 500, 20])
    run = await agent.run("Pay the bills", plan=PLAN)
    [question] = run.questions
    assert question.data["args"] == {"amount": 500} and paid == [10]
    await agent.resume(run.id, answers={question.id: answer})
    assert paid == expected


@pytest.mark.parametrize("amounts", [[500, 20], [500, 600, 20]])
@pytest.mark.parametrize("answer", [False, Reject("Only the small one.")])
async def test_the_model_hears_of_a_no_and_may_then_send_what_was_held_back(amounts, answer):
    again = {"goal": "Pay one", "steps": [{"id": "one", "tool": "pay", "args": {"amount": 20}}], "output": "Paid one."}
    agent, paid = payer(amounts, PLAN, again)
    run = await agent.run("Pay the bills", ask=lambda question: answer)
    assert "held back" in str(agent.model.requests[1].messages)
    assert (run.output, paid) == ("Paid one.", [20])


@pytest.mark.parametrize(("answer", "expected"), [(True, [500, 20, 600]), (False, [])])
async def test_the_items_that_need_approval_get_one_question(answer, expected):
    agent, paid = payer([500, 20, 600])
    run = await agent.run("Pay the bills", plan=PLAN)
    [question] = run.questions
    assert question.kind == "plan" and "2 × pay" in question.text and paid == []

    ended = await agent.resume(run.id, answers={question.id: answer})
    assert ended.questions == [] and paid == expected
    assert ended.output == "Paid." if answer else "You declined 2 × pay." in ended.output
    assert replay(agent, run.id).output == ended.output and paid == expected


async def test_the_one_approval_does_not_cover_a_repeat():
    agent, paid = payer([500, 600, 500])
    run = await agent.run("Pay the bills", plan=PLAN, ask=lambda question: question.kind == "plan" or None)
    [question] = run.questions
    assert question.data["repeat"] and paid == [500, 600]
    assert (await agent.resume(run.id, answers={question.id: True})).status == "completed" and paid == [500, 600, 500]


async def test_an_item_that_fails_does_not_stop_the_others():
    agent, paid = payer([13, 20])
    assert (await agent.run("Pay the bills", plan=PLAN)).status == "partial" and paid == [20]


@pytest.mark.parametrize(("sent", "status"), [(6, "completed"), (30, "partial")])
async def test_a_repeatable_call_is_a_loop_only_after_as_many_times_as_a_poll(sent, status):
    stamps = []
    stamp = tool(lambda: stamps.append(1), name="stamp", effect="write", repeatable=True, approve=False)
    run = await Agent(ScriptedModel(*[call("stamp")] * sent, "Done."), tools=[stamp], strategy="react").run("Stamp it")
    assert run.status == status
    assert len(stamps) == sent if status == "completed" else f"stamp() ({len(stamps)} times)" in run.output
