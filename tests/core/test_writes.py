"""No write is repeated without a decision, and none is hidden."""

import asyncio
import socket
import threading
import time
import urllib.request
from collections import UserDict
from contextlib import closing
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx2
import pytest

from planrail import Agent, Guards, Reject, Run, ToolError, tool
from planrail.errors import ModelError, UsageError
from planrail.journal import RunView
from planrail.testing import ScriptedModel, call, replay
from tests.core.shop import Asker, last_words, plan, step, text_of

BUY = call("buy", item="rose", quantity=40)


def blindly(question):
    """What `--yes` does."""
    return True if question.kind in ("approve", "plan") and not question.data.get("repeat") else None


def buyer(request):
    return "Done." if request.messages[-1].role == "tool" else BUY


class Till:
    """Takes a payment, and then raises each of these errors once."""

    def __init__(self, *errors, **options):
        self.paid, self._errors = [], list(errors)
        self.pay = tool(self._pay, **{"name": "pay", "effect": "write", "free": ["note"], **options})

    def _pay(self, amount: int, note: str = "") -> str:
        self.paid.append(amount)
        if self._errors:
            raise self._errors.pop(0)
        return "paid"


@pytest.fixture
def service():
    """Replies with the status in the path, or hangs up for 0."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if status := int(self.path[1:]):
                self.send_error(status)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server, closing(socket.socket()) as deaf:
        deaf.bind(("127.0.0.1", 0))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield (
            lambda status: (
                f"http://127.0.0.1:{deaf.getsockname()[1] if status is None else server.server_port}/{status}"
            )
        )
        server.shutdown()


@pytest.mark.parametrize("fetch", [lambda url: httpx2.get(url, trust_env=False).raise_for_status(), "urllib"])
@pytest.mark.parametrize(
    ("status", "in_doubt"),
    [(0, True), (500, True), (504, True), (None, False), (422, False), (429, False), (503, False)],
)
async def test_a_write_asks_at_once_only_if_its_request_may_have_arrived(service, fetch, status, in_doubt):
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open if fetch == "urllib" else fetch
    send = tool(lambda: fetch(service(status)), name="send", effect="write", approve=False)
    result = await Agent(ScriptedModel(call("send"), "It failed."), tools=[send]).run("Send it")
    assert [question.kind for question in result.questions] == ["outcome"] * in_doubt


@pytest.mark.parametrize("guards", [Guards(), Guards(loops=False, provenance="off")])
async def test_a_reworded_retry_of_a_doubted_write_is_a_repeat_and_another_payment_is_not(guards):
    till, asker = Till(ConnectionResetError()), Asker(outcome="done")
    calls = [
        call("pay", amount=500, note="Rent"),
        call("pay", amount=70, note="Gas"),
        call("pay", amount=500, note="Flat"),
    ]
    agent = Agent(ScriptedModel(*calls), tools=[till.pay], guards=guards)
    result = await agent.run(
        "Pay 500 and 70", ask=lambda each: asker(each) if each.kind == "outcome" else blindly(each)
    )
    assert till.paid == [500, 70] and result.questions[0].data["repeat"] and "Rent" in result.questions[0].text


async def test_a_program_that_catches_a_crash_and_pays_in_other_words_is_making_a_repeat():
    till = Till(RuntimeError("The receipt could not be printed."))
    program = "```python\ntry:\n    pay(500, 'Rent')\nexcept RuntimeError:\n    pay(500, 'Flat')\n```"
    result = await Agent(ScriptedModel(program), tools=[till.pay], strategy="program").run("Pay 500", ask=blindly)
    assert till.paid == [500] and result.questions[0].data["repeat"]


@pytest.mark.parametrize(("second", "paid"), [(500, [500]), (70, [500, 70])])
async def test_a_subtask_that_makes_anothers_payment_in_other_words_is_making_a_repeat(second, paid):
    till = Till()
    parts = {"subtasks": [{"id": "a", "task": "The rent"}, {"id": "b", "task": "The rest", "after": ["a"]}]}
    replies = [parts, call("pay", amount=500, note="Rent"), "Paid.", call("pay", amount=second, note="Flat")]
    agent = Agent(ScriptedModel(*replies, "Paid.", "Paid."), tools=[till.pay], strategy="decompose")
    result = await agent.run("Pay 500 and 70", ask=blindly)
    assert till.paid == paid and [question.data["repeat"] for question in result.questions] == [True] * (second == 500)


async def test_subtasks_that_each_write_a_text_of_their_own_repeat_nothing():
    notes = []
    note = tool(lambda text: notes.append(text), name="note", effect="write", free=["text"])
    parts = {"subtasks": [{"id": "a", "task": "On roses"}, {"id": "b", "task": "On lilies", "after": ["a"]}]}
    model = ScriptedModel(parts, call("note", text="Red"), "Noted.", call("note", text="White"), "Noted.", "Noted.")
    await Agent(model, tools=[note], strategy="decompose").run("Make notes on flowers", ask=blindly)
    assert notes == ["Red", "White"]


@pytest.mark.parametrize(
    ("answer", "paid", "told"), [("done", 1, "took effect"), ("retry", 2, "paid"), ("skip", 1, "not to be run")]
)
@pytest.mark.parametrize("effect", ["write", None])
async def test_each_answer_to_an_unknown_outcome(effect, answer, paid, told):
    till, pay = Till(TimeoutError(), effect=effect), call("pay", amount=50)
    agent = Agent(ScriptedModel(*[pay] * (1 if effect else 2), "Over."), tools=[till.pay])
    waiting = await agent.run("Pay 50", ask=blindly)
    [question] = waiting.questions
    with pytest.raises(UsageError, match="skip"):
        await agent.journal.answer(waiting.id, {question.id: "yes"})
    result = await agent.resume(waiting.id, answers={question.id: answer})
    assert (result.status, len(till.paid)) == ("completed", paid) and told in last_words(agent)


async def test_a_lost_reply_of_an_undeclared_tool_is_a_finding_though_a_later_call_succeeds():
    till = Till(ConnectionResetError(), effect=None)
    agent = Agent(ScriptedModel(call("pay", amount=50), call("pay", amount=70), "Paid 70."), tools=[till.pay])
    result = await agent.run("Pay 50 and 70", ask=Asker(outcome="done"))
    assert till.paid == [50, 70] and [finding.kind for finding in result.findings] == ["unknown_outcome"]


async def test_a_later_turn_hears_of_an_unknown_outcome_and_settles_it_once():
    till, asker = Till(TimeoutError()), Asker(outcome="done")
    agent = Agent(
        ScriptedModel(call("pay", amount=50), call("pay", amount=50), "Paid.", call("pay", amount=9), "Paid."),
        tools=[till.pay],
    )
    await agent.run("Pay 50", session="s", ask=blindly)
    await agent.run("Try again", session="s", ask=asker)
    assert "may have taken effect" in text_of(agent.model.requests[1])
    await agent.run("Pay 9", session="s", ask=asker)
    assert (till.paid, asker.kinds) == ([50, 9], ["outcome", "approve"])


@pytest.mark.parametrize("by_code", [False, True])
async def test_a_renamed_tool_does_not_make_its_write_again(by_code):
    till = Till(TimeoutError())

    def agent(name, *replies):
        async def workflow(run, task):
            return await run.tool(name, {"amount": 50})

        return Agent(
            ScriptedModel(*replies), tools=[tool(till.pay, name=name)], strategy=workflow if by_code else "react"
        )

    waiting = await agent("pay", call("pay", amount=50)).run("Pay 50", ask=blindly)
    answers = {waiting.questions[0].id: "done"}
    result = await agent("transfer", call("transfer", amount=50)).resume(waiting.id, answers=answers, ask=blindly)
    assert till.paid == [50] and result.questions[0].data["repeat"]


@pytest.mark.parametrize("strategy", ["plan", "program"])
async def test_a_write_in_doubt_is_asked_about_though_no_replay_reaches_it(strategy):
    till = Till(TimeoutError())
    first = plan(step("s", "pay", amount=50)) if strategy == "plan" else "```python\npay(50)\n```"
    waiting = await Agent(ScriptedModel(first), tools=[till.pay], strategy=strategy).run("Pay 50", ask=blindly)
    result = await Agent(ScriptedModel(lambda _: "I cannot pay."), strategy=strategy).resume(waiting.id)
    assert [question.kind for question in result.questions] == ["outcome"] and till.paid == [50]


@pytest.mark.parametrize("answer", ["retry", "skip"])
async def test_a_thread_that_outlives_its_timeout_is_waited_for_and_gives_the_result(answer):
    paid, may_end = [], threading.Event()

    @tool(effect="write", timeout=0.05, approve=False)
    def pay() -> str:
        paid.append(may_end.wait(30))
        return "receipt"

    agent = Agent(ScriptedModel(call("pay"), "Paid."), tools=[pay])
    result = await agent.run("Pay", ask=lambda question: may_end.set() or answer)
    assert (paid, result.calls[0].state, result.calls[0].value) == ([True], "done", "receipt")


async def test_a_cancel_during_a_write_says_that_the_outcome_is_unknown():
    began = asyncio.Event()

    @tool(effect="write", approve=False)
    async def pay() -> None:
        began.set()
        await asyncio.Event().wait()

    agent = Agent(ScriptedModel(call("pay"), "Paid."), tools=[pay])
    running = asyncio.ensure_future(agent.run("Pay", id="r"))
    await began.wait()
    await agent.journal.cancel("r")
    result = await running
    assert (result.status, [each.kind for each in result.findings]) == ("cancelled", ["unknown_outcome"])
    assert "unknown" in result.error and result.calls[0].state == "unknown"
    assert (await agent.resume("r", ask=lambda question: "done")).findings == []


# Sessions and forks


@pytest.mark.parametrize("approve", [None, False])
async def test_of_two_turns_that_make_one_write_at_once_the_second_is_a_repeat(shop, approve):
    both = asyncio.Barrier(2)

    async def in_step(request):
        await both.wait()
        return buyer(request)

    agent = Agent(ScriptedModel(in_step, in_step, buyer), tools=[tool(shop.buy, approve=approve)])
    older = await agent.submit("Buy 40 roses", session="s")
    await agent.journal.cancel(older)
    newer = asyncio.create_task(agent.run("Buy 40 roses", session="s", ask=blindly))
    while not both.n_waiting:  # Had the older one been at work, the newer one would have stopped it.
        await asyncio.sleep(0.001)
    results = await asyncio.gather(agent.resume(older, ask=blindly), newer)
    assert len(shop.ran) == 1 and [each.data["repeat"] for result in results for each in result.questions] == [True]


@pytest.mark.parametrize("quantity", [40, 12])
async def test_two_agents_that_share_a_tool_know_each_others_write(shop, quantity):
    clerk = Agent(ScriptedModel(BUY, "Bought."), tools=[shop.buy], name="clerk")
    aide = Agent(ScriptedModel(call("buy", item="rose", quantity=quantity), "Bought."), tools=[shop.buy], name="aide")
    model = ScriptedModel(call("clerk", task="Buy roses"), call("aide", task="Buy roses"), "Done.")
    result = await Agent(model, tools=[clerk, aide]).run("Buy 40 roses, and 12", ask=blindly)
    assert (len(shop.ran), result.status) == ((1, "waiting") if quantity == 40 else (2, "completed"))


async def test_other_sessions_share_nothing(shop):
    results = [
        await shop.agent(buyer).run("Buy 40 roses", session=name, ask=blindly) for name in ("a", "b", None, None)
    ]
    assert len(shop.ran) == 4 and {result.status for result in results} == {"completed"}


@pytest.mark.parametrize("first", [BUY, plan(step("order", "buy", item="rose", quantity=40))])
async def test_a_newer_turn_withdraws_an_open_approval_and_its_model_sees_what_was_pending(shop, first):
    agent = shop.agent(first, call("buy", item="rose", quantity=60), "Done.")
    older = await agent.run("Buy 40 roses", session="s")
    newer = await agent.run("Make that 60", session="s")
    assert 'did not run: buy(item="rose", quantity=40)' in text_of(agent.model.requests[-1])
    assert (await agent.journal.summary(older.id)).status == "cancelled"
    assert older.questions[0].id != newer.questions[0].id

    assert (await agent.resume(older.id, answers={older.questions[0].id: True}, ask=blindly)).status == "cancelled"
    await agent.resume(newer.id, ask=blindly)
    assert shop.ran == [("buy", "rose", 60)]


@pytest.mark.parametrize("fork_goes_first", [False, True])
async def test_a_fork_and_its_source_each_know_the_others_write(shop, fork_goes_first):
    agent = shop.agent(buyer)
    source = (await agent.run("Buy 40 roses")).id
    runs = [source, await agent.journal.fork(source, at=2)]
    results = [await agent.resume(run, ask=blindly) for run in runs[:: -1 if fork_goes_first else 1]]
    assert len(shop.ran) == 1 and results[1].questions[0].data["repeat"]


async def test_a_fork_can_be_continued_as_a_session_of_its_own(shop):
    agent = shop.agent(lambda request: "Noted.")
    await agent.run("I live in Lima.", session="s")
    fork = await agent.journal.fork((await agent.run("I like roses.", session="s")).id)
    await agent.resume(fork)
    await agent.run("Only in the fork.", session=fork)
    assert all(words in text_of(agent.model.requests[-1]) for words in ("Lima", "roses"))
    await agent.run("And now?", session="s")
    assert "Only in the fork" not in text_of(agent.model.requests[-1])


async def test_deleting_by_age_spares_runs_that_are_not_over(shop):
    agent = shop.agent(buyer)
    waiting, answered = [await agent.run("Buy 40 roses") for _ in "ab"]
    await agent.journal.answer(answered.id, {answered.questions[0].id: True})
    await agent.run("Buy 40 roses", ask=blindly)
    assert await agent.journal.delete(older_than=timedelta(0)) == 1
    assert {run.id for run in await agent.journal.runs()} == {waiting.id, answered.id}


# Repeats and reads


async def test_a_write_repeated_after_a_read_is_put_to_the_user(shop):
    asker = Asker()
    await shop.agent(BUY, call("get_stock", item="rose"), BUY, "Done.").run("Buy 40 roses, twice", ask=asker)
    assert [question.data["repeat"] for question in asker.questions] == [False, True] and shop.stock["rose"] == 217


async def test_a_write_repeated_at_once_is_not_run_and_the_user_is_told(shop):
    result = await shop.agent(BUY, BUY, "Done.").run("Buy 40 roses, twice", ask=Asker())
    assert len(shop.ran) == 1 and [finding.kind for finding in result.findings] == ["repeat_not_run"]


@pytest.mark.parametrize("between", ["failed write", "undeclared", "resume", "other turn", "nothing"])
async def test_a_read_is_reused_only_while_nothing_else_has_started(shop, between):
    async def other_turn(request):
        await shop.agent(buyer).resume(older, ask=blindly)
        return read

    older = await shop.agent().submit("Buy 40 roses", session="s")
    await shop.agent().journal.cancel(older)
    read, till = (
        call("get_stock", item="rose"),
        Till(RuntimeError(), effect="write" if between == "failed write" else None),
    )
    middle = {"resume": [ModelError("down"), read], "other turn": [other_turn], "nothing": [read]}
    agent = shop.agent(read, *middle.get(between, [call("pay", amount=5), read]), "Done.", tools=[till.pay])
    await agent.resume((await agent.run("Count the roses and pay 5", session="s", ask=blindly)).id)
    assert shop.ran.count(("get_stock", "rose")) == (1 if between == "nothing" else 2)


async def test_a_workflows_own_read_always_runs(shop):
    async def poll(run, task):
        return [await run.tool("get_stock", {"item": "rose"}) for _ in range(3)]

    await shop.agent(strategy=poll).run("Poll")
    assert len(shop.ran) == 3


async def test_a_tool_that_takes_the_run_only_to_read_it_is_guarded_like_any_other():
    paid = []

    async def pay(run: Run) -> None:
        paid.append(run.context)
        raise TimeoutError

    result = await Agent(ScriptedModel(call("pay"), call("pay")), tools=[pay]).run("Pay", context="ana")
    assert paid == ["ana"] and result.questions[0].kind == "outcome"


# Answers


@pytest.mark.parametrize("changed", [False, True])
async def test_an_answer_reaches_only_the_question_that_it_was_given_to(changed):
    amount = 10

    async def refund(run, task):
        return await run.ask(f"Refund {amount}?", kind="approve")

    agent = Agent(ScriptedModel(), strategy=refund)
    waiting = await agent.run("Refund")
    amount = 9999 if changed else 10
    result = await agent.resume(waiting.id, answers={waiting.questions[0].id: True})
    assert ([each.text for each in result.questions], result.output) == (
        (["Refund 9999?"], None) if changed else ([], True)
    )


async def test_replies_under_gather_keep_their_prompts_in_any_order():
    names = ["ana", "bob"]

    async def workflow(run, task):
        replies = await asyncio.gather(*map(run.model, names))
        await run.ask("Send?")
        return dict(zip(names, replies, strict=True))

    agent = Agent(ScriptedModel(lambda request: f"about {request.messages[-1].content}"), strategy=workflow)
    waiting = await agent.run("Write")
    names.reverse()
    result = await agent.resume(waiting.id, ask=lambda question: "yes")
    assert (result.output, result.usage.model_calls) == ({"ana": "about ana", "bob": "about bob"}, 2)


@pytest.mark.parametrize(
    ("first", "edit"),
    [(BUY, {"quantity": "a few"}), (plan(step("s", "buy", item="rose", quantity=40)), plan(step("s", "steal")))],
)
async def test_unusable_edits_leave_the_question_open_and_are_no_refusal(shop, first, edit):
    agent, asker = shop.agent(first, "Done."), Asker(approve=edit, plan=edit)
    result = await agent.run("Buy 40 roses", ask=asker)
    [question] = result.questions
    assert (len(asker.questions), question.id) == (3, asker.questions[0].id)
    assert question.data["error"] in question.text and shop.ran == []
    assert (await agent.resume(result.id, answers={question.id: True})).status == "completed" and len(shop.ran) == 1


@pytest.mark.parametrize("planned", [False, True])
async def test_a_value_that_does_not_fit_leaves_its_question_open(shop, planned):
    guess = plan(step("s", "buy", item="rose", quantity=37)) if planned else call("buy", item="rose", quantity=37)
    agent = Agent(ScriptedModel(guess, guess, "Done."), tools=[tool(shop.buy, approve=False)])
    result = await agent.run("Buy roses", ask=Asker(value="a few"))
    [question] = result.questions
    assert question.kind == "value" and "quantity" in question.data["error"]
    await agent.resume(result.id, answers={question.id: "12"})
    assert shop.ran == [("buy", "rose", 12)]


async def test_tomorrow_in_an_answer_counts_from_the_day_of_the_answer(shop, monkeypatch):
    guess = call("create_event", title="Lunch", start="2033-05-05 09:00")
    agent = Agent(ScriptedModel(guess, guess, "Booked."), tools=[tool(shop.create_event, approve=False)])
    waiting, later = await agent.run("Book a lunch"), time.time() + 3 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    await agent.resume(waiting.id, answers={waiting.questions[0].id: "tomorrow at 3pm"})
    assert shop.ran == [("create_event", "Lunch", f"{date.fromtimestamp(later) + timedelta(1)} 15:00")]


async def test_a_workflows_clock_stays_where_it_was_read_and_moves_on_after_a_late_answer(shop, monkeypatch):
    async def workflow(run, task):
        await run.tool("create_event", {"title": "Lunch", "start": f"{run.now:%Y-%m-%d} 12:00"})
        return f"{run.now:%Y-%m-%d}"

    agent, today = Agent(ScriptedModel(), tools=[shop.create_event], strategy=workflow), date.today()
    waiting, later = await agent.run("Book a lunch today"), time.time() + 3 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    result = await agent.resume(waiting.id, answers={waiting.questions[0].id: True})
    assert shop.ran == [("create_event", "Lunch", f"{today} 12:00")] and result.output == str(today + timedelta(3))


@pytest.mark.parametrize("rejection", [Reject("Only 25 are needed."), {"reject": "Only 25 are needed."}])
@pytest.mark.parametrize("planned", [False, True])
async def test_the_model_hears_why_the_user_said_no_and_may_use_it(shop, planned, rejection):
    tries = [
        plan(step("s", "buy", item="rose", quantity=n)) if planned else call("buy", item="rose", quantity=n)
        for n in (40, 25)
    ]
    agent = shop.agent(*tries, "Done.")
    waiting = await agent.run("Buy 40 roses")
    result = await agent.resume(waiting.id, answers={waiting.questions[0].id: rejection}, ask=blindly)
    assert "Only 25 are needed." in last_words(agent, 1)
    assert (result.status, shop.ran) == ("completed", [("buy", "rose", 25)])


async def test_a_workflow_gets_a_rejection_as_false():
    async def workflow(run, task):
        return await run.ask("Send?", kind="approve") is False

    assert (
        await Agent(ScriptedModel(), strategy=workflow).run("Go", ask=lambda question: Reject("No."))
    ).output is True


@pytest.mark.parametrize("own_plan", [False, True])
@pytest.mark.parametrize("edited", ["plan", "call", None])
async def test_the_answer_follows_an_edited_write(shop, own_plan, edited):
    def order(item, quantity):
        return plan(
            step("n", "get_stock", item="tulip"),
            step("s", "buy", item=item, quantity=quantity),
            output="I bought 64 roses.",
        )

    written = order("rose", "{{n}}")
    asker = Asker(
        plan=order("lily", 7) if edited == "plan" else True, approve={"item": "lily", "quantity": 7} if edited else True
    )
    agent = shop.agent(*([] if own_plan else [written]), lambda request: request.messages[-1].content)
    agent = agent.replace(guards=Guards(answers="off"))
    result = await agent.run("Buy as many roses as there are tulips", plan=written if own_plan else None, ask=asker)
    assert ("64 roses" in result.output, 'buy(item="lily", quantity=7)' in result.output) == (not edited, bool(edited))


# Resuming a run that gave up


class Supplier:
    def __init__(self):
        self.is_down = True

    @tool(effect="read")
    def get_quote(self) -> int:
        if self.is_down:
            raise ToolError("The supplier is down.", transient=True)
        return 55


@pytest.mark.parametrize("form", ["model's plan", "own plan", "workflow", "react"])
async def test_a_resume_tries_again_what_failed_for_a_passing_cause_and_repeats_no_write(shop, form):
    async def workflow(run, task):
        await run.tool("buy", BUY.args)
        return f"It is {await run.tool('get_quote')}."

    def model(request):
        if form == "react":
            return "It is 55." if request.messages[-1].content == "55" else call("get_quote")
        return "There is no way."

    supplier, steps = Supplier(), plan(step("b", "buy", **BUY.args), step("q", "get_quote"), output="It is {{q}}.")
    first = {"model's plan": [steps], "react": [BUY]}.get(form, [])
    agent = shop.agent(*first, model, tools=[supplier.get_quote], strategy=workflow if form == "workflow" else "auto")
    result = await agent.run("Buy 40 roses and get a quote", plan=steps if form == "own plan" else None, ask=blindly)
    assert result.status in ("partial", "failed") and (await agent.resume(result.id)).status == result.status

    supplier.is_down = False
    result = await agent.resume(result.id)
    assert (result.status, result.output, result.findings, len(shop.ran)) == ("completed", "It is 55.", [], 1)
    view = RunView.fold(await agent.journal.events(result.id))
    assert view.findings == [] and {step.state for each in view.plans.values() for step in each.steps.values()} <= {
        "done"
    }
    assert replay(agent, result.id).output == "It is 55."


async def test_a_resume_does_not_retry_a_failure_that_the_run_wrote_its_way_around(shop):
    async def workflow(run, task):
        try:
            await run.tool("get_quote")
            await run.tool("pay", {"amount": 55})
        except ToolError:
            await run.tool("buy", BUY.args)
        raise RuntimeError("A bug.")

    supplier, till = Supplier(), Till()
    agent = shop.agent(tools=[supplier.get_quote, till.pay], strategy=workflow)
    failed = await agent.run("Order", ask=blindly)
    supplier.is_down = False
    await agent.resume(failed.id, ask=blindly)
    assert (till.paid, len(shop.ran)) == ([], 1)


# Large results

ROWS = [{"id": f"ord_{number}", "name": f"顾客 {number}", "tags": ['"', None, 1.5]} for number in range(30_000)]


@pytest.mark.parametrize("value", [ROWS, {"total": 5, "rows": ROWS, "more": [ROWS]}, '行\n"' * 300_000], ids=type)
async def test_a_large_result_is_kept_whole_and_a_later_turn_reads_only_its_ends(value):
    model = ScriptedModel(call("dump"), "Read.", "Hello.")
    agent = Agent(model, tools=[tool(lambda: value, name="dump", effect="read")])
    first = await agent.run("Read it", session="s")
    assert (
        first.calls[0].value
        == value
        == RunView.fold(await agent.journal.events(first.id)).calls[first.calls[0].key].value
    )
    [whole] = [message.content for message in first.messages if message.role == "tool"]
    [ends] = [message.content for message in (await agent.run("Hi", session="s")).messages if message.role == "tool"]
    assert len(ends) < 20_000 and "left out" in ends and (ends[:50], ends[-50:]) == (whole[:50], whole[-50:])


@pytest.mark.parametrize("effect", ["read", "write"])
async def test_a_result_over_the_limit_is_refused_but_a_write_still_counts_as_done(effect):
    dump = tool(lambda: ["x" * 1000] * 1_000_000, name="dump", effect=effect, approve=False)
    agent = Agent(ScriptedModel(call("dump"), "Too much."), tools=[dump])
    result = await agent.run("Dump it")
    assert result.calls[0].error == ("too_large" if effect == "read" else None) and "100 MB" in last_words(agent)


@pytest.mark.parametrize("is_async", [False, True])
async def test_the_time_that_a_large_result_takes_to_store_is_no_timeout(is_async):
    class SlowRow(UserDict):
        def __getitem__(self, name):
            time.sleep(0.6)
            return super().__getitem__(name)

    def dump():
        return ["x" * 600_000, SlowRow(id=1)]

    async def dump_async():
        return dump()

    write = tool(dump_async if is_async else dump, name="dump", effect="write", approve=False, timeout=0.5)
    result = await Agent(ScriptedModel(call("dump"), "Done."), tools=[write]).run("Dump it")
    assert result.status == "completed" and result.calls[0].value[1] == {"id": 1}


async def test_a_huge_result_can_be_searched_forked_and_deleted():
    value = f"{'start ' * 300_000}needle{' end' * 300_000}"
    agent = Agent(ScriptedModel(call("dump"), "Read."), tools=[tool(lambda: value, name="dump", effect="read")])
    run_id = (await agent.run("Read it")).id
    assert [run.id for run in await agent.journal.runs(words="needle")] == [run_id]
    fork = await agent.journal.fork(run_id)
    await agent.journal.delete([run_id])
    assert (await agent.resume(fork)).calls[0].value == value
