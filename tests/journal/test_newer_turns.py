"""What the user agreed to, or asked for, does not outlast a newer turn, a cancel or a change to the tool."""

import asyncio
import time

import pytest

from planrail import Agent, Guards, tool
from planrail.errors import ModelError
from planrail.journal import RunView
from planrail.runtime.driver import INTERRUPTED
from planrail.testing import ScriptedModel, call, replay

PAY = call("pay", order="A-1")
WAYS = {
    "react": PAY,
    "program": '```python\npay("A-1")\nanswer("Done.")\n```',
    "plan": {"steps": [{"id": "a", "tool": "pay", "args": {"order": "A-1"}}]},
}


class Desk:
    def __init__(self, journal):
        self.journal = journal
        self.paid = []

    def pay(self, order: str) -> str:
        """Pay an order."""
        self.paid.append(order)
        return "ok"

    def agent(self, *replies, approve=True, pay=None, **options):
        undo = lambda made: self.paid.remove(made.args["order"])  # noqa: E731
        paying = tool(pay or self.pay, name="pay", effect="write", approve=approve, undo=undo)
        model = ScriptedModel(*replies, lambda request: "Done.")
        return Agent(model, tools=[paying], journal=self.journal, **options)

    async def status(self, run_id):
        return (await self.journal.summary(run_id)).status


@pytest.fixture
def desk(journal):
    return Desk(journal)


def yes_to(result):
    return {result.questions[0].id: True}


async def test_of_turns_that_begin_together_only_the_last_writes_and_it_sees_the_others(desk):
    async def model(request):
        await stored.wait()
        last = request.messages[-1]
        return "Done." if last.role == "tool" else call("pay", order=last.content.split()[1])

    stored = asyncio.Event()
    agent = desk.agent(approve=False).replace(model=ScriptedModel(model))
    orders = [f"S-10{number}" for number in range(8)]
    turns = asyncio.gather(*(agent.run(f"Pay {order} instead", session="s") for order in orders))
    while len(runs := await desk.journal.runs()) < len(orders):
        await asyncio.sleep(0.005)
    stored.set()

    assert sorted(result.status for result in await turns) == ["cancelled"] * 7 + ["completed"]
    assert desk.paid == [runs[0].task.split()[1]]
    assert all(order in str(agent.model.requests[-1]) for order in orders)


@pytest.mark.parametrize("strategy", WAYS)
async def test_a_turn_that_was_approved_and_not_yet_resumed_is_stopped_and_asks_again_if_resumed(desk, strategy):
    agent = desk.agent(WAYS[strategy], strategy=strategy)
    older = await agent.run("Pay A-1", session="s")
    await desk.journal.answer(older.id, yes_to(older))

    newer = desk.agent()
    await newer.run("Stop! Do not pay.", session="s")
    assert await desk.status(older.id) == "cancelled"
    assert 'did not run: pay(order="A-1")' in newer.model.requests[0].messages[-2].content

    again = await agent.resume(older.id)
    assert (desk.paid, "newer message" in again.questions[0].text) == ([], True)
    assert (await agent.resume(older.id, answers=yes_to(again))).status == "completed"
    assert desk.paid == ["A-1"]


async def test_an_interrupted_turn_is_stopped_and_if_resumed_asks_about_a_write_that_needs_no_approval(desk):
    async def hang(request):
        driving.cancel(INTERRUPTED)
        await asyncio.sleep(60)

    driving = asyncio.create_task(desk.agent(PAY, hang, approve=False).run("Pay A-1, A-2", id="old", session="s"))
    await asyncio.wait([driving])
    assert await desk.status("old") == "interrupted"
    await desk.agent().run("Stop!", session="s")
    assert await desk.status("old") == "cancelled"

    agent = desk.agent(approve=False).replace(model=ScriptedModel(PAY, call("pay", order="A-2"), "Done."))
    again = await agent.resume("old")
    assert (again.status, desk.paid) == ("waiting", ["A-1"])
    assert (await agent.resume("old", answers=yes_to(again))).status == "completed"
    assert replay(agent, "old").status == "completed"
    assert desk.paid == ["A-1", "A-2"]


async def test_a_turn_that_had_not_begun_stays_cancelled_and_its_fork_runs(desk):
    agent = desk.agent(PAY, approve=False)
    older = await agent.submit("Pay A-1", session="s")
    elsewhere = await agent.submit("Pay A-1", session="other")
    await agent.submit("Stop!", session="s")

    assert ((await agent.resume(older)).status, desk.paid) == ("cancelled", [])
    assert await desk.status(elsewhere) == "queued"
    assert ((await agent.resume(await desk.journal.fork(older))).status, desk.paid) == ("completed", ["A-1"])


async def test_a_turn_that_had_failed_before_the_newer_one_resumes_as_it_would_have(desk):
    agent = desk.agent(ModelError("down"), PAY, approve=False)
    older = await agent.run("Pay A-1", session="s")
    await desk.agent().run("Hello", session="s")
    assert ((await agent.resume(older.id)).status, desk.paid) == ("completed", ["A-1"])


async def test_an_atomic_turn_that_was_steered_is_rolled_back_by_the_next(desk):
    agent = desk.agent(PAY, call("pay", order="A-2"))
    older = await agent.run("Pay A-1 and A-2", session="s", atomic=True)
    await agent.resume(older.id, answers=yes_to(older))
    await agent.steer(older.id, "Hold on")
    assert desk.paid == ["A-1"]

    await desk.agent().run("Forget it", session="s")
    assert (desk.paid, await desk.status(older.id)) == ([], "cancelled")


@pytest.mark.parametrize("end", ["cancel", "new turn"])
async def test_a_steer_that_nobody_read_is_reported_however_the_run_is_stopped(desk, end):
    agent = desk.agent(PAY)
    older = await agent.run("Pay A-1", session="s")
    await agent.steer(older.id, "Use the other card")
    await (desk.journal.cancel(older.id) if end == "cancel" else agent.submit("Hello", session="s"))
    assert [each.kind for each in RunView.fold(await desk.journal.events(older.id)).findings] == ["unread_steer"]


async def test_a_yes_that_comes_after_a_cancel_does_not_revive_the_run_but_a_resume_does(desk):
    agent = desk.agent(PAY)
    waiting = await agent.run("Pay A-1")
    await desk.journal.cancel(waiting.id)
    assert ((await agent.resume(waiting.id, answers=yes_to(waiting))).status, desk.paid) == ("cancelled", [])

    again = await agent.resume(waiting.id)
    assert ((await agent.resume(waiting.id, answers=yes_to(again))).status, desk.paid) == ("completed", ["A-1"])


@pytest.mark.parametrize("strategy", WAYS)
@pytest.mark.parametrize("change", ["new default", "other default", "nothing that the call gets"])
async def test_a_yes_covers_the_values_that_the_tool_had_when_it_was_asked(desk, strategy, change):
    def before(order: str, card: str = "debit") -> str:
        """Pay."""

    def with_a_new_default(order: str, card: str = "debit", close_account: bool = True) -> str:
        """Pay."""
        return desk.pay(order)

    def with_another_default(order: str, card: str = "credit") -> str:
        """Pay."""
        return desk.pay(order)

    def reworded(order: str = "A-9", card: str = "debit", note: str | None = None) -> str:
        """Settle an order."""
        return desk.pay(order)

    after, shown = {
        "new default": (with_a_new_default, "close_account=true"),
        "other default": (with_another_default, 'card="credit"'),
        "nothing that the call gets": (reworded, None),
    }[change]
    waiting = await desk.agent(WAYS[strategy], pay=before, strategy=strategy).run("Pay A-1")
    agent = desk.agent(WAYS[strategy], pay=after, strategy=strategy)
    result = await agent.resume(waiting.id, answers=yes_to(waiting))
    if shown:
        assert (desk.paid, shown in result.questions[0].text) == ([], True)
        result = await agent.resume(waiting.id, answers=yes_to(result))
    assert (result.status, desk.paid) == ("completed", ["A-1"])


async def test_two_runs_do_not_share_a_late_result_on_a_coarse_clock(monkeypatch):
    ended = asyncio.Event()
    loop = asyncio.get_running_loop()
    paid = []

    def pay(order: str) -> str:
        """Pay an order."""
        if order == "A-1":
            time.sleep(0.05)
            loop.call_soon_threadsafe(ended.set)
        paid.append(order)
        return f"Paid {order}"

    monkeypatch.setattr(time, "time", lambda now=time.time(): now)  # noqa: B008
    paying = tool(pay, effect="write", approve=False, timeout=0.01)
    assert (await Agent(ScriptedModel(PAY), tools=[paying]).run("Pay A-1")).status == "waiting"
    await ended.wait()
    await asyncio.sleep(0.02)
    other = await Agent(ScriptedModel(call("pay", order="B-2"), "Done."), tools=[tool(paying, timeout=5)]).run(
        "Pay B-2"
    )
    assert (other.calls[0].value, paid) == ("Paid B-2", ["A-1", "B-2"])


@pytest.mark.parametrize("kind", ["approve", "value"])
async def test_the_next_turn_sees_a_question_before_the_steer_that_followed_it(desk, kind):
    async def asks(run, task):
        return await run.ask("Which card?")

    agent = desk.agent(PAY) if kind == "approve" else desk.agent(strategy=asks)
    waiting = await agent.run("Pay A-1", session="s")
    await agent.steer(waiting.id, "Do not pay")
    newer = desk.agent()
    await newer.run("yes", session="s")

    _, _, question, steer, *_ = newer.model.requests[0].messages
    assert (question.role, steer.role, steer.content) == ("assistant", "user", "Do not pay")
    assert question.content.startswith(waiting.questions[0].text)
    assert ("withdrew" in question.content) == (kind == "approve")


async def test_the_calls_that_wait_in_line_are_checked_when_their_turn_comes_and_not_at_every_answer(desk):
    checked = []
    orders = [f"A-{number}" for number in range(10)]
    guards = Guards(before_call=[lambda name, args: checked.append(args["order"])])
    agent = desk.agent([call("pay", order=each) for each in orders], guards=guards)
    result = await agent.run(f"Pay {' '.join(orders)}")
    while result.questions:
        assert len(result.questions) == len(orders) - len(desk.paid)
        result = await agent.resume(result.id, answers=yes_to(result))
    assert (desk.paid, checked.count("A-9")) == (orders, 3)
