"""A write, or an undo, that does its work and then breaks."""

import asyncio
import json
import threading
from datetime import date

import pytest

from planrail import Agent, ToolError, tool
from planrail.journal import RunView
from planrail.testing import ScriptedModel, call


def missing_key():
    return {}["id"]


def bad_json():
    return json.loads("<html>OK</html>")


def bad_number():
    return int("OK")


def bad_date():
    return date.fromisoformat("soon")


def missing_file():
    return open("/no/such/receipt")


def no_match():
    return next(each for each in ())


def bug():
    raise RuntimeError("The reply was odd.")


def too_much():
    raise ValueError("That is too much.")


def no_such_account():
    raise KeyError("A-1")


def explained():
    try:
        missing_key()
    except KeyError as error:
        raise LookupError("There is no such account.") from error


def declined():
    try:
        missing_key()
    except KeyError as error:
        raise ToolError("There is no such account.", code="not_found") from error


BREAKS = [missing_key, bad_json, bad_number, bad_date, missing_file, no_match, bug]
REFUSALS = [too_much, no_such_account, explained, declined]


class Bank:
    def __init__(self):
        self.entries = []
        self.after_payment = []
        self.after_refund = []

    def refund(self, call):
        self.entries.append(-call.args["amount"])
        if self.after_refund:
            self.after_refund.pop()()

    @tool(effect="write", undo=refund, approve=False)
    def pay(self, amount: int, note: str = "") -> str:
        """Pay an amount."""
        self.entries.append(amount)
        if self.after_payment:
            self.after_payment.pop()()
        return "paid"

    def agent(self, *replies):
        return Agent(ScriptedModel(*replies), tools=[self.pay], strategy="react", journal=":memory:")


def answering(outcome, asked):
    def ask(question):
        asked.append(question.kind)
        return outcome if question.kind == "outcome" else True

    return ask


@pytest.fixture
def bank():
    return Bank()


@pytest.mark.parametrize("failure", BREAKS)
async def test_a_write_that_breaks_may_have_changed_something_and_can_be_undone(bank, failure):
    bank.after_payment = [failure]
    agent = bank.agent(call("pay", amount=40), "It failed.")
    result = await agent.run("Pay 40")
    assert [(change.tool, change.certain) for change in result.changes] == [("pay", False)]
    assert "perhaps after doing its work" in result.findings[0].message

    asked = []
    await agent.undo(result.id, ask=answering("done", asked))
    assert (asked, bank.entries) == (["outcome", "plan"], [40, -40])


@pytest.mark.parametrize("refusal", REFUSALS)
async def test_a_write_that_turns_its_call_down_has_changed_nothing(bank, refusal):
    bank.after_payment = [refusal]
    result = await bank.agent(call("pay", amount=40), "It failed.").run("Pay 40")
    assert result.calls[0].error in ("not_found", "invalid_arguments")
    assert result.changes == [] and "did not succeed" in result.findings[0].message


@pytest.mark.parametrize(("failure", "entries"), [(bad_json, [40]), (too_much, [40, 40])])
async def test_a_retry_in_other_words_asks_only_after_a_break(bank, failure, entries):
    bank.after_payment = [failure]
    agent = bank.agent(call("pay", amount=40, note="Rent"), call("pay", amount=40, note="The rent"), "Paid.")
    await agent.run("Pay 40")
    assert bank.entries == entries


async def test_a_tool_with_no_effect_that_finds_nothing_is_no_change():
    @tool
    def look_up(name: str) -> str:
        """Look a name up."""
        return {}[name]

    agent = Agent(ScriptedModel(call("look_up", name="Ana"), "Unknown."), tools=[look_up], journal=":memory:")
    assert (await agent.run("Look up Ana")).changes == []


@pytest.mark.parametrize("failure", [bug, missing_key])
@pytest.mark.parametrize(
    ("outcome", "status", "entries"),
    [("done", "completed", [40, -40]), ("retry", "completed", [40, -40, -40]), ("skip", "failed", [40, -40])],
)
async def test_an_undo_that_crashed_is_not_repeated_without_a_decision(bank, failure, outcome, status, entries):
    agent = bank.agent(call("pay", amount=40), "Paid.")
    paid = await agent.run("Pay 40")
    bank.after_refund = [failure]
    first = await agent.undo(paid.id, ask=answering(None, []))
    assert "perhaps after doing its work" in first.findings[0].message

    waiting = await agent.undo(paid.id, ask=answering(None, []))
    assert ([question.kind for question in waiting.questions], bank.entries) == (["outcome"], [40, -40])

    second = await agent.resume(waiting.id, answers={waiting.questions[0].id: outcome}, ask=answering(None, []))
    assert (second.status, bank.entries) == (status, entries)


async def test_a_skipped_undo_can_be_made_later(bank):
    agent = bank.agent(call("pay", amount=40), "Paid.")
    paid = await agent.run("Pay 40")
    bank.after_refund = [bug]
    for _ in range(2):
        await agent.undo(paid.id, ask=answering("skip", []))

    asked = []
    assert (await agent.undo(paid.id, ask=answering(None, asked))).status == "completed"
    assert (asked, bank.entries) == (["plan"], [40, -40, -40])


async def test_a_rollback_that_crashed_is_not_repeated_by_an_undo(bank):
    async def pay_twice_and_fail(run, task):
        await run.tool("pay", {"amount": 40})
        await run.tool("pay", {"amount": 7})
        raise RuntimeError("The printer is on fire.")

    agent = bank.agent().replace(strategy=pay_twice_and_fail)
    bank.after_refund = [bug]
    failed = await agent.run("Pay", atomic=True)
    assert bank.entries == [40, 7, -7, -40]

    asked = []
    undone = await agent.undo(failed.id, ask=answering("done", asked))
    assert (undone.status, asked, bank.entries) == ("completed", ["outcome"], [40, 7, -7, -40])


async def test_an_undo_that_refused_is_simply_tried_again(bank):
    agent = bank.agent(call("pay", amount=40), "Paid.")
    paid = await agent.run("Pay 40")
    bank.after_refund = [declined]
    await agent.undo(paid.id, ask=answering(None, []))

    asked = []
    assert (await agent.undo(paid.id, ask=answering(None, asked))).status == "completed"
    assert asked == ["plan"]


@pytest.mark.parametrize("answer", ["retry", "skip"])
@pytest.mark.parametrize("way", ["task", "journal", "while it waits"])
@pytest.mark.parametrize("returns", [True, False])
async def test_a_run_that_is_cancelled_while_a_write_goes_on_does_not_trust_an_early_answer(answer, way, returns):
    may_end = threading.Event()
    answered = asyncio.Event()
    payments = []

    @tool(effect="write", approve=False, timeout=0.05)
    def pay() -> str:
        """Pay."""
        may_end.wait(30)
        payments.append("paid")
        return "paid" if returns else bug()

    def hear(event):
        if event.type == "question_answered":
            answered.set()

    agent = Agent(ScriptedModel(call("pay"), "Paid."), tools=[pay], strategy="react", journal=":memory:")
    ask = None if way == "while it waits" else lambda question: answer
    running = asyncio.create_task(agent.run("Pay", id="r", ask=ask, on_event=hear))
    if ask:
        await answered.wait()
    else:
        await agent.journal.answer("r", {(await running).questions[0].id: answer})
    if way == "task":
        running.cancel()
    else:
        await agent.journal.cancel("r")
    await asyncio.wait([running])
    may_end.set()

    result = RunView.fold(await agent.journal.events("r")).result
    assert (result.status, [finding.kind for finding in result.findings]) == ("cancelled", ["unknown_outcome"])
    assert [(change.tool, change.certain) for change in result.changes] == [("pay", False)]

    resumed = await agent.resume("r")
    if not returns:
        [question] = resumed.questions
        assert question.kind == "outcome"
        resumed = await agent.resume("r", answers={question.id: "done"})
    assert (resumed.status, resumed.findings, payments) == ("completed", [], ["paid"])
