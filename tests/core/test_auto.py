"""The default strategy: one loop, with one prefix."""

import json
from itertools import pairwise

import pytest

from planrail import Agent, Guards, Limits, Message, Reject, tool
from planrail.planners import ModelReply
from planrail.testing import ScriptedModel, call, replay
from tests.core.shop import Asker, last_words, plan, step, text_of
from tests.routines.office import ARCHIVE, Office, program

PRICE = call("get_price", item="rose")
TWO_PARTS = {"reason": "Two parts.", "subtasks": [{"id": "a", "task": "One"}, {"id": "b", "task": "Two"}]}


def assert_one_prefix(requests):
    for request in requests:
        assert (request.messages[0], list(request.tools)) == (requests[0].messages[0], list(requests[0].tools))


def assert_only_grows(requests):
    assert_one_prefix(requests)
    for earlier, later in pairwise(requests):
        assert list(later.messages[: len(earlier.messages)]) == list(earlier.messages)


def gauges():
    filler = [tool(lambda: 0, name=f"metric_{n}", description=f"Read the gauge number {n}.") for n in range(300)]
    invoice = tool(lambda: "due", name="get_invoice", description="Get the latest invoice.", effect="read")
    parcel = tool(lambda: "at sea", name="track_parcel", description="Track a shipment.", effect="read")
    return [*filler, invoice, parcel]


async def test_calls_and_programs_take_turns_in_one_conversation(shop):
    agent = shop.agent(
        PRICE,
        program('stock = get_stock("rose")\nprint(stock)'),
        call("get_price", item="lily"),
        "",
        program('answer(f"{stock} in stock.")'),
    )
    result = await agent.run("About the rose and the lily")
    assert (result.status, result.output) == ("completed", "137 in stock.")
    assert_only_grows(agent.model.requests)


async def test_a_program_after_a_read_asks_once_for_its_writes_and_survives_the_wait(shop):
    agent = shop.agent(PRICE, program('buy("rose", 5)\nbuy("lily", 5)\nanswer("Bought.")'))
    waiting = await agent.run("Buy 5 roses and 5 lilies if roses are cheap")
    [question] = waiting.questions
    result = await agent.resume(waiting.id, answers={question.id: True})
    assert (result.output, result.usage.model_calls) == ("Bought.", 2)
    assert shop.ran == [("get_price", "rose"), ("buy", "rose", 5), ("buy", "lily", 5)]


def test_a_run_of_every_kind_of_turn_replays(shop):
    agent = shop.agent(PRICE, program("print(1)"), TWO_PARTS, "a", "b", program('answer("Both.")'))
    assert replay(agent, agent.run_sync("About the rose").id).output == "Both."


async def test_a_resume_with_a_small_model_stays_in_the_loop(shop):
    agent = shop.agent(PRICE, program('buy("rose", 5)\nanswer("Bought.")'))
    waiting = await agent.run("Buy 5 roses")
    small = ScriptedModel()
    small.takes_grammar = True
    assert (await agent.replace(model=small).resume(waiting.id, ask=Asker())).output == "Bought."


async def test_a_long_result_adds_no_tool(shop):
    report = tool(lambda: "word " * 50_000, name="get_report", effect="read")
    agent = shop.agent(call("get_report"), "It is long.", tools=[report])
    await agent.run("Read the report")
    assert "read_result" in last_words(agent)
    assert_only_grows(agent.model.requests)


async def test_an_agent_with_no_tools_offers_none():
    model = ScriptedModel("Hello.")
    await Agent(model).run("Hi")
    assert not model.requests[0].tools


@pytest.mark.parametrize("first", [[], [PRICE]])
async def test_a_correction_goes_on_from_the_same_conversation(shop, first):
    polite = Guards(after_answer=[lambda text: "Be polite." if "Darn" in text else None])
    agent = shop.agent(*first, "Darn.", "Fine.", guards=polite)
    assert (await agent.run("About the rose")).output == "Fine."
    assert_only_grows(agent.model.requests)


async def test_the_turns_of_a_session_share_a_prefix_whatever_their_options(shop):
    agent = shop.agent("Hello.", PRICE, "12", plan(step("p", "get_price", item="lily"), output="{{p}}"), "7")
    await agent.run("Today is 2031-03-04. Hi", session="s")
    await agent.run("今天是2032年5月6日。rose 多少钱？", session="s")
    await agent.run("And a lily?", session="s", review_plan=True, ask=Asker())
    await agent.run("Say 7", session="s", output=int)
    assert_one_prefix(agent.model.requests)


@pytest.mark.parametrize("use", [call("track_parcel"), program("print(track_parcel())")])
async def test_a_tool_that_is_found_comes_as_a_signature_and_joins_no_list(use):
    model = ScriptedModel(call("find_tools", query="shipment"), use, "At sea.")
    result = await Agent(model, tools=gauges()).run("Where are the goods on my invoice?")
    offered = [spec.name for spec in model.requests[0].tools]
    assert len(offered) < 30 and "get_invoice" in offered and "track_parcel" not in offered
    assert "def track_parcel()" in model.requests[1].messages[-1].content
    assert result.calls[-1].value == "at sea"
    assert_only_grows(model.requests)


async def test_with_many_tools_a_later_turn_is_shown_those_that_suit_it_after_the_prefix():
    agent = Agent(ScriptedModel(lambda request: "Fine."), tools=gauges())
    for task in ("Is my invoice due?", "Where is the shipment?", "Thanks."):
        await agent.run(task, session="s")
    assert "def track_parcel()" in last_words(agent, 1) and "def get_invoice" not in last_words(agent, 1)
    assert_one_prefix(agent.model.requests)


@pytest.mark.parametrize("review_plan", [False, True])
async def test_the_format_of_a_plan_is_sent_only_to_get_one_for_review(shop, review_plan):
    agent = shop.agent(plan(step("p", "get_price", item="rose"), output="{{p}}"))
    ask = Asker()
    result = await agent.run("Price a rose", review_plan=review_plan, ask=ask)
    assert ('"steps"' in text_of(agent.model.requests[0])) == review_plan
    assert (result.output, ask.kinds) == ("12", ["plan"] * review_plan)


async def test_a_plan_for_review_may_follow_a_read_and_is_answered_with_it(shop):
    agent = shop.agent(PRICE, plan(step("s", "get_stock", item="rose")), "137, at 12 each.")
    ask = Asker()
    result = await agent.run("Price and count the roses", review_plan=True, ask=ask)
    assert (result.output, ask.kinds) == ("137, at 12 each.", ["plan"])
    assert 'get_price(item="rose"): 12' in last_words(agent)


async def test_a_task_is_split_after_a_read_and_answered_in_the_same_conversation(shop):
    agent = shop.agent(PRICE, TWO_PARTS, "first result", "second result", "Both.")
    assert (await agent.run("About the rose")).output == "Both."
    read, split, one, two, answer = agent.model.requests
    assert all('get_price(item="rose"): 12' in text_of(part) for part in (one, two))
    assert "first result" in last_words(agent) and "second result" in last_words(agent)
    assert_one_prefix(agent.model.requests)
    assert_only_grows([read, split, answer])


@pytest.mark.parametrize(
    ("reply", "limits"), [(TWO_PARTS, Limits(depth=0)), ({"reason": "Big.", "subtasks": ["Do it"]}, Limits())]
)
async def test_a_split_that_cannot_be_made_goes_back_to_the_model(shop, reply, limits):
    agent = shop.agent(reply, "Done.", limits=limits)
    assert (await agent.run("Do it")).output == "Done."
    assert "Do it yourself" in last_words(agent)
    assert_only_grows(agent.model.requests)


@pytest.mark.parametrize("reply", ["", program("print(1)"), {"reason": "Big.", "subtasks": []}])
async def test_a_model_that_gets_nowhere_is_stopped(shop, reply):
    result = await shop.agent(lambda request: reply).run("About the rose")
    assert result.status != "completed" and result.usage.model_calls <= 5


async def test_a_program_that_was_cut_off_does_not_run(shop):
    cut = ModelReply(Message("assistant", '```python run\nbuy("rose", 5)\nbuy("lily", 5'), truncated=True)
    agent = shop.agent(PRICE, cut, "I could not.")
    assert (await agent.run("Buy 5 roses and 50 lilies", ask=Asker())).output == "I could not."
    assert shop.ran == [("get_price", "rose")] and "cut off" in last_words(agent)


async def test_a_program_beside_calls_does_not_run_and_the_model_is_told(shop):
    agent = shop.agent([program('buy("rose", 5)'), PRICE], "12")
    await agent.run("Buy 5 roses", ask=Asker())
    assert shop.ran == [("get_price", "rose")] and "did not run" in last_words(agent)


@pytest.mark.parametrize(("item", "findings"), [("lily", []), ("tulip", ["failed_write"])])
async def test_a_call_makes_good_the_write_that_a_program_left_unmade(shop, item, findings):
    def flaky(item: str) -> str:
        """Label a bucket."""
        raise ValueError("The printer is jammed.")

    source = 'buy("rose", 5)\nflaky("rose")\nbuy("lily", 5)'
    agent = shop.agent(program(source), call("buy", item=item, quantity=5), "Done.", tools=[flaky])
    result = await agent.run("Buy 5 each of rose, lily and tulip", ask=Asker())
    assert [each.kind for each in result.findings if each.tool == "buy"] == findings


async def test_a_call_after_a_rejected_program_is_asked_about(shop):
    agent = shop.agent(program('buy("rose", 5)'), call("buy", item="rose", quantity=5), "Not bought.")
    ask = Asker(plan=Reject("Wait."), approve=Reject("Still no."))
    await agent.run("Buy 5 roses", ask=ask)
    assert (ask.kinds, shop.ran) == (["plan", "approve"], [])


async def test_the_planning_model_begins_and_reads_its_programs_and_the_other_reads_results(shop):
    planner = ScriptedModel(program("print(1)"), PRICE)
    agent = shop.agent("12", planning_model=planner)
    assert (await agent.run("Price a rose")).output == "12"
    assert_only_grows([*planner.requests, *agent.model.requests])


async def test_the_model_hears_of_routines_only_where_there_are_some(tmp_path):
    (tmp_path / "routines.py").write_text(ARCHIVE)
    office = Office()
    agent = office.agent(tmp_path / "routines.py", program('answer(archive_paid_invoices("Acme"))'))
    ask = Asker()
    result = await agent.run("Clear away what Acme has paid", ask=ask)
    assert (result.output, result.usage.model_calls, ask.kinds) == ("Archived 2 invoices.", 1, ["plan"])
    assert "Routines: archive_paid_invoices." in agent.model.requests[0].messages[0].content

    plain = office.agent(None, "Hello.")
    await plain.run("Hi")
    assert "routine" not in text_of(plain.model.requests[0]).lower()


@pytest.mark.parametrize("reason", ["Two parts.", "It is large. " * 30])
async def test_a_long_split_after_a_read_is_not_streamed(shop, reason):
    split = {"reason": reason, "subtasks": [{"id": name, "task": f"Describe {name} " * 20} for name in "ab"]}
    events = []
    await shop.agent(PRICE, split, "a", "b", "Both.").run("About the rose", on_event=events.append)
    assert "".join(event.text for event in events if event.type == "text_delta") == "Both."


async def test_json_that_begins_like_a_split_is_streamed_and_is_the_answer(shop):
    wanted = json.dumps({"reason": "It is dear. " * 30, "buy": False})
    events = []
    result = await shop.agent(PRICE, wanted).run("Should I buy a rose? Give JSON.", on_event=events.append)
    assert "".join(event.text for event in events if event.type == "text_delta") == wanted == result.output
