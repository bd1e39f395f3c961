"""Provenance, approvals and the checks on an answer, as the runtime enforces them."""

import json
from datetime import date, timedelta

import pytest

from planrail import Agent, Guards, tool
from planrail.testing import ScriptedModel, call
from planrail.toolbox import calculate
from tests.core.shop import Asker, last_words, plan, step

GUESS = call("buy", item="rose", quantity=73)


@pytest.fixture
def quiet_shop(shop):
    """Its `buy` asks nobody, so a guess cannot be marked in an approval."""
    shop.buy = tool(shop.buy, approve=False)
    return shop


@pytest.mark.usefixtures("quiet_shop")
async def test_an_invented_value_is_sent_back_once_and_then_put_to_the_user(shop):
    agent = shop.agent(["How many would you like?", GUESS], GUESS, "Bought.")
    waiting = await agent.run("Buy some roses")
    assert json.loads(last_words(agent))["error"] == "untraced_argument"
    [question] = waiting.questions
    assert (question.kind, question.data["parameter"], question.data["guess"], shop.ran) == (
        "value",
        "quantity",
        73,
        [],
    )
    result = await agent.resume(waiting.id, answers={question.id: "twenty"}, ask=Asker())
    assert (result.status, shop.ran) == ("completed", [("buy", "rose", 20)])


@pytest.mark.parametrize(("answer", "ran"), [(True, [("buy", "rose", 73)]), (False, [])])
@pytest.mark.usefixtures("quiet_shop")
async def test_the_user_can_accept_or_refuse_a_guess(shop, answer, ran):
    await shop.agent(GUESS, GUESS, "Noted.").run("Buy some roses", ask=Asker(value=answer))
    assert shop.ran == ran


async def test_an_answer_replaces_the_guess_even_across_two_resumes(shop):
    agent = shop.agent(call("buy", item="rose", quantity=146), "Bought.")
    result = await agent.run("Buy some roses for 2 tables")
    for answer in ("73", True):  # 146 now follows from 2 and 73, but it is not what the user said.
        result = await agent.resume(result.id, answers={result.questions[0].id: answer})
    assert shop.ran == [("buy", "rose", 73)]


@pytest.mark.usefixtures("quiet_shop")
async def test_nothing_is_asked_that_a_tool_could_answer(shop):
    asker = Asker()
    replies = [call("buy", item="tulip", quantity=73), call("get_order", order_id="A-1042")]
    result = await shop.agent(*replies, call("buy", item="tulip", quantity=14), "Bought.").run(
        "Buy order A-1042", ask=asker
    )
    assert asker.kinds == [] and shop.ran[-1] == ("buy", "tulip", 14)
    quantity = result.calls[-1].sources[-1]
    assert quantity.origin == "tool" and "get_order" in quantity.key


@pytest.mark.usefixtures("quiet_shop")
async def test_two_guesses_in_one_turn_are_both_sent_back_before_anyone_is_asked(shop):
    result = await shop.agent([GUESS, call("buy", item="lily", quantity=91)], "How many?").run("Buy roses and lilies")
    assert (result.status, result.output) == ("completed", "How many?")


@pytest.mark.parametrize("task", ["Schedule a meeting", "帮我安排个会议"])
@pytest.mark.parametrize(("planned", "asks"), [(False, False), (False, True), (True, False)])
async def test_a_vague_request_ends_in_a_question(shop, task, planned, asks):
    args = {"title": "Meeting", "start": "2031-05-06 15:00"}
    reply = plan(step("e", "create_event", **args), output="Done.") if planned else call("create_event", **args)
    shop.create_event = tool(shop.create_event, approve=None if asks else False)
    agent = shop.agent(*[reply] * (1 if asks else 2), "Booked.")
    waiting = await agent.run(task)
    [question] = waiting.questions
    assert (question.kind, shop.ran) == ("approve" if asks else "value", []) and "start" in question.text
    assert ("没有人" in question.text) == (task != "Schedule a meeting")
    await agent.resume(waiting.id, answers={question.id: "明天上午10点"}, ask=Asker())
    assert shop.ran == [("create_event", "Meeting", f"{date.today() + timedelta(1)} 10:00")]


@pytest.mark.parametrize("planned", [False, True])
async def test_a_number_inside_an_expression_is_checked_and_replaced(planned):
    reply = (
        plan({"id": "t", "expr": "50 * 4.37"}, output="{{t}}") if planned else call("calculate", expression="50 * 4.37")
    )
    agent = Agent(ScriptedModel(reply, reply, "150"), tools=[calculate])
    asker = Asker(value=3)
    result = await agent.run("What do 50 roses cost?", ask=asker)
    assert (result.output, result.findings, asker.questions[0].data["guess"]) == ("150", [], 4.37)


async def test_a_harmless_guess_in_a_read_runs_and_is_reported():
    quote = tool(lambda ticker: "steady", name="get_quote", effect="read")
    agent = Agent(ScriptedModel(call("get_quote", ticker="GOOGL"), "It is steady."), tools=[quote])
    result = await agent.run("How are Alphabet's shares doing?")
    assert [(f.kind, f.tool, f.parameter) for f in result.findings] == [("assumption", "get_quote", "ticker")]


@pytest.mark.parametrize(("policy", "kinds"), [("report", ["assumption"]), ("off", [])])
async def test_provenance_can_be_turned_down(shop, policy, kinds):
    result = await shop.agent(GUESS, "Bought.", guards=Guards(provenance=policy)).run("Buy some roses", ask=Asker())
    assert [finding.kind for finding in result.findings] == kinds and len(shop.ran) == 1


@pytest.mark.usefixtures("quiet_shop")
async def test_a_workflow_may_use_its_own_constants_but_not_a_models_invention(shop):
    async def restock(run, task):
        await run.tool("buy", {"item": "lily", "quantity": 250})
        await run.tool("buy", {"item": "rose", "quantity": await run.model("How many roses?", output=int)})

    result = await shop.agent("73", strategy=restock).run("Restock roses", ask=Asker())
    assert shop.ran == [("buy", "lily", 250)]
    assert [(question.kind, question.data["guess"]) for question in result.questions] == [("value", 73)]


async def test_an_invented_figure_gets_one_chance_at_correction(shop):
    price = call("get_price", item="rose")
    corrected = await shop.agent(price, "They cost 731.", "They cost 600.").run("What do 50 roses cost?")
    assert (corrected.output, corrected.findings) == ("They cost 600.", [])
    stubborn = await shop.agent(price, lambda _: "They cost 731.").run("What do 50 roses cost?")
    assert [finding.kind for finding in stubborn.findings] == ["unsupported_figure"]
    assert stubborn.usage.model_calls == 3


async def test_a_correction_may_look_the_figure_up(shop):
    agent = shop.agent("A rose costs $4.37.", call("get_price", item="rose"), "A rose costs $12.")
    assert (await agent.run("What is the price of a rose?")).output == "A rose costs $12."


async def test_a_workflows_own_arithmetic_is_left_alone(shop):
    async def quote(run, task):
        await run.model("Greet")
        return f"Total: {await run.tool('get_price', {'item': 'rose'}) * 61.37:.2f}"

    result = await shop.agent("Hello", strategy=quote).run("Quote")
    assert (result.output, result.findings) == ("Total: 736.44", [])


async def test_users_add_their_own_checks(shop):
    async def no_bulk(name, args):
        return "Orders above 30 need a manager." if args.get("quantity", 0) > 30 else None

    guards = Guards(before_call=[no_bulk], after_answer=[lambda text: None if "sorry" in text else "Apologise."])
    agent = shop.agent(call("buy", item="rose", quantity=40), "No.", "No, sorry.", guards=guards)
    result = await agent.run("Buy 40 roses", ask=Asker())
    assert (result.output, [finding.kind for finding in result.findings], shop.ran) == (
        "No, sorry.",
        ["failed_write"],
        [],
    )
    assert "need a manager" in last_words(agent, 1) and "Apologise." in last_words(agent)


async def test_a_refusal_is_remembered(shop):
    asker, buy = Asker(approve=False), call("buy", item="rose", quantity=40)
    await shop.agent(buy, buy, "You declined.").run("Buy 40 roses", ask=asker)
    assert (asker.kinds, shop.ran) == (["approve"], [])


async def test_an_edit_replaces_the_original_call(shop):
    asker, buy = Asker(approve={"quantity": 25}), call("buy", item="rose", quantity=40)
    agent = shop.agent(buy, buy, "Bought 25.")
    result = await agent.run("Buy 40 roses", ask=asker)
    assert (asker.kinds, shop.ran, result.findings) == (["approve"], [("buy", "rose", 25)], [])
    assert "replaces the request" in last_words(agent, 1) and "edited" in last_words(agent, 2)


async def test_an_edit_that_does_not_fit_is_asked_again(shop):
    agent = shop.agent(call("buy", item="rose", quantity=40), "Bought.")
    result = await agent.run("Buy 40 roses")
    result = await agent.resume(result.id, answers={result.questions[0].id: {"quantity": "lots"}})
    assert "cannot be used" in result.questions[0].text and shop.ran == []
    await agent.resume(result.id, answers={result.questions[0].id: {"quantity": 5}})
    assert shop.ran == [("buy", "rose", 5)]


async def test_each_pending_call_has_its_own_question(shop):
    roses, lilies = call("buy", item="rose", quantity=40), call("buy", item="lily", quantity=5)
    agent = shop.agent([roses, lilies, roses, call("get_stock", item="lily")], "Done.")
    waiting = await agent.run("Buy 40 roses and 5 lilies")
    first, second = waiting.questions
    assert (await agent.resume(waiting.id, answers={first.id: False})).questions == [second]
    await agent.resume(waiting.id, answers={second.id: True})
    assert shop.ran == [("buy", "lily", 5), ("get_stock", "lily")]


async def test_a_predicate_decides_which_calls_ask(shop):
    email = tool(shop.send_email, name="email", approve=lambda args: not args["to"].endswith("@shop.example"))
    calls = [call("email", to=to, body="Hi") for to in ("me@shop.example", "you@other.example")]
    result = await shop.agent(calls, tools=[email]).run("Greet me@shop.example and you@other.example")
    assert [question.data["args"]["to"] for question in result.questions] == ["you@other.example"]
    assert shop.ran == [("send_email", "me@shop.example", "Hi")]


async def test_a_write_of_an_earlier_turn_may_be_recalled(shop):
    agent = shop.agent(call("send_email", to="a@b.example", body="Hi"), lambda _: "I have sent the email.")
    await agent.run("Email a@b.example", session="s", ask=Asker())
    assert (await agent.run("Did you send it?", session="s")).findings == []


async def test_a_call_does_not_overtake_a_write_that_waits(shop):
    agent = shop.agent([call("buy", item="rose", quantity=40), call("buy", item="lily", quantity=5)], "Done.")
    waiting = await agent.run("Buy 40 roses and 5 lilies")
    first, second = waiting.questions
    assert (await agent.resume(waiting.id, answers={second.id: True})).questions == [first] and shop.ran == []
    await agent.resume(waiting.id, answers={first.id: True})
    assert [item for _, item, _ in shop.ran] == ["rose", "lily"]


async def test_no_to_a_guess_refuses_the_call_rather_than_become_its_value(shop):
    guess = call("send_email", to="boss@shop.example", body="Hi")
    await shop.agent(guess, guess, "Not sent.").run("Email my boss", ask=Asker(value="no"))
    assert shop.ran == []


async def test_a_correction_that_writes_is_finished_across_resumes(shop):
    emails = [call("send_email", to=to, body="Hi") for to in ("a@b.example", "c@d.example")]
    agent = shop.agent("Sent, with receipt MSG-88231.", *emails, "Now both are sent.")
    result = await agent.run("Email a@b.example and c@d.example")
    while result.questions:
        result = await agent.resume(result.id, answers={result.questions[0].id: True})
    assert (result.output, len(shop.ran)) == ("Now both are sent.", 2)


async def test_what_another_agent_made_up_is_no_evidence(shop):
    finder = Agent(ScriptedModel(lambda _: "It is boss@shop.example."), name="finder")
    guess = call("send_email", to="boss@shop.example", body="Hi")
    result = await shop.agent(call("finder", task="Find the address"), guess, guess, tools=[finder]).run(
        "Email my boss"
    )
    assert [question.kind for question in result.questions] == ["value"]
