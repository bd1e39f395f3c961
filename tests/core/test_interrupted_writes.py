"""An idempotent write that was cut off after its intent may have taken effect, even if it is not sent again."""

import asyncio

import pytest

from planrail import Agent, tool
from planrail.runtime.driver import INTERRUPTED
from planrail.testing import ScriptedModel, call

ORDER = call("order_flowers", item="rose", quantity=50)


class Florist:
    """Takes each order, but never replies to the first."""

    def __init__(self, journal):
        self.journal = journal
        self.orders = []
        self.has_order = asyncio.Event()

    async def order_flowers(self, item: str, quantity: int) -> str:
        """Order flowers."""
        self.orders.append((item, quantity))
        if not self.has_order.is_set():
            self.has_order.set()
            await asyncio.Event().wait()
        return "ordered"

    def agent(self, *replies, order=None):
        order = tool(order or self.order_flowers, effect="write", idempotent=True, approve=False)
        return Agent(ScriptedModel(*replies), tools=[order], journal=self.journal, strategy="react")

    async def interrupted_run(self, **options):
        agent = self.agent(ORDER)
        run_id = await agent.submit("Order 50 of the item rose.", **options)
        attempt = asyncio.create_task(agent.resume(run_id))
        await self.has_order.wait()
        attempt.cancel(INTERRUPTED)
        await asyncio.wait([attempt])
        return run_id


@pytest.fixture
def florist(tmp_path, monkeypatch):
    monkeypatch.setattr("planrail.runtime.tool_execution.WRITE_GRACE_SECONDS", 0.01)
    return Florist(tmp_path / "runs.db")


def assert_in_doubt(result):
    assert [(change.tool, change.certain) for change in result.changes] == [("order_flowers", False)]
    assert [finding.kind for finding in result.findings] == ["unknown_outcome"]


async def test_it_is_sent_again_without_a_question(florist):
    run_id = await florist.interrupted_run()
    result = await florist.agent("Done.").resume(run_id)
    assert [change.certain for change in result.changes] == [True]
    assert len(florist.orders) == 2


async def test_it_stays_in_doubt_if_a_steer_holds_it_back(florist):
    run_id = await florist.interrupted_run()
    agent = florist.agent("I have stopped.")
    await agent.steer(run_id, "Stop.")
    assert_in_doubt(await agent.resume(run_id))
    assert len(florist.orders) == 1


async def test_it_stays_in_doubt_if_the_tool_no_longer_takes_its_arguments(florist):
    def order_flowers(item: str, quantity: int, address: str) -> str:
        """Order flowers."""
        return "ordered"

    run_id = await florist.interrupted_run()
    result = await florist.agent("I need an address.", order=order_flowers).resume(run_id)
    assert_in_doubt(result)
    assert "may have taken effect" in result.calls[0].message
    assert "'address' is missing" in result.calls[0].message


@pytest.mark.parametrize(("answer", "orders", "changes"), [("done", 1, [True]), ("skip", 1, []), ("retry", 2, [True])])
async def test_after_a_newer_turn_the_user_is_asked_what_became_of_it(florist, answer, orders, changes):
    run_id = await florist.interrupted_run(session="flowers")
    await florist.agent("Hello.").run("Hello.", session="flowers")
    agent = florist.agent("That is settled.")
    [question] = (await agent.resume(run_id)).questions
    assert question.kind == "outcome"
    result = await agent.resume(run_id, answers={question.id: answer})
    assert result.status == "completed"
    assert [change.certain for change in result.changes] == changes
    assert len(florist.orders) == orders
