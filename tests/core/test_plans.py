"""Plan-and-execute: checks, approval, scheduling and replanning."""

import asyncio
import json

import pytest

from planrail import Agent, Limits, Plan, tool
from planrail.errors import PlanError
from planrail.testing import ScriptedModel, call
from tests.core.shop import Asker, last_words, plan, step, text_of

PRICE = step("price", "get_price", item="rose")
TOTAL = plan(PRICE, {"id": "total", "expr": "{{price}} * 50"}, output="50 roses cost {{total}}")
BUY = step("buy", "buy", item="rose", quantity=40)


def states(events):
    return {event.step: event.state for event in events if event.type == "step_changed"}


async def test_a_bound_plan_costs_one_call_and_the_planner_can_call_nothing(shop):
    agent = shop.agent(f"Here it is:\n```json\n{json.dumps(TOTAL)}\n```", strategy="plan")
    result = await agent.run("What do 50 roses cost?")
    assert (result.status, result.output, result.usage.model_calls) == ("completed", "50 roses cost 600", 1)
    [request] = agent.model.requests
    assert not request.tools and "Get the price of one stem." in text_of(request)


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        (plan(step("p", "get_prize", item="rose")), "get_prize"),
        (plan(step("p", "get_price", item="{{nothing}}")), "nothing"),
        (plan(PRICE, PRICE), "twice"),
        (plan({"id": "a", "expr": "{{b}}"}, {"id": "b", "expr": "{{a}}"}), "cycle"),
        (plan(PRICE, step("b", "buy", item="{{price}}", quantity="many")), "quantity"),
        (plan({"id": "a", "expr": "2 +"}), "expression"),
        (plan(PRICE, output="{{price}}"), "No step uses 50"),
        (plan({"id": "t", "expr": "50 * 4.37"}, output="{{t}}"), "4.37"),
        ("I would look the price up.", "No complete plan"),
    ],
)
async def test_a_bad_plan_is_sent_back_with_what_was_wrong(shop, bad, said):
    agent = shop.agent(bad, TOTAL, strategy="plan")
    assert (await agent.run("What do 50 roses cost?")).output == "50 roses cost 600"
    assert said in last_words(agent)


async def test_an_unused_figure_is_only_a_hint(shop):
    result = await shop.agent(lambda _: plan(PRICE, output="{{price}}"), strategy="plan").run("Rose price in shop 50?")
    assert (result.status, result.output, result.usage.model_calls) == ("completed", "12", 2)


async def test_with_no_usable_plan_it_falls_back_to_react(shop):
    agent = shop.agent("a", "b", "c", call("get_price", item="rose"), "12", strategy="plan")
    assert (await agent.run("Price of a rose?")).output == "12"


async def test_a_plan_of_the_users_own_is_checked_before_anything_is_stored(shop):
    agent = shop.agent()
    with pytest.raises(PlanError, match="get_prize"):
        await agent.run("Go", plan=plan(step("p", "get_prize")))
    assert await agent.journal.runs() == []


async def test_approving_a_plan_covers_only_the_writes_that_it_fixes(shop):
    steps = [
        BUY,
        step("o", "get_order", order_id="A-1042"),
        step("more", "buy", item="tulip", quantity="{{o.quantity}}"),
    ]
    agent, asker = shop.agent(plan(*steps, output="Bought.")), Asker()
    waiting = await agent.run("Buy 40 roses and the tulips of order A-1042")
    assert ([question.kind for question in waiting.questions], shop.ran) == (["plan"], [])
    [covered] = waiting.questions[0].data["calls"]
    assert (covered["step"], covered["sources"][1]["origin"]) == ("buy", "user")
    await agent.resume(waiting.id, ask=asker)
    assert asker.kinds == ["plan", "approve"] and asker.questions[1].data["args"]["quantity"] == 14
    assert len(shop.ran) == 3


async def test_a_rejected_plan_runs_nothing(shop):
    result = await shop.agent(plan(PRICE, BUY)).run("Buy 40 roses", ask=Asker(plan=False))
    assert (result.status, shop.ran) == ("cancelled", []) and "rejected" in result.error


async def test_an_edited_plan_runs_in_place_of_the_original_once_it_is_valid(shop):
    edits = [plan(step("buy", "bye")), Plan.parse(plan(step("buy", "buy", item="lily", quantity=7), output="Done."))]
    asked = []
    await shop.agent(plan(BUY)).run("Buy 40 roses", ask=lambda question: asked.append(question) or edits.pop(0))
    assert shop.ran == [("buy", "lily", 7)] and "no tool named 'bye'" in asked[1].text


async def test_a_plan_with_no_write_is_reviewed_on_request(shop):
    result = await shop.agent(TOTAL).run("What do 50 roses cost?", review_plan=True)
    assert ([question.kind for question in result.questions], shop.ran) == (["plan"], [])


async def test_a_step_starts_as_soon_as_its_own_inputs_exist():
    released = asyncio.Event()

    @tool(effect="read")
    async def work(name: str) -> str:
        if name == "slow":
            await asyncio.wait_for(released.wait(), 30)
        elif name == "quick!":
            released.set()
        return name

    steps = [step("c", "work", name="{{b}}!"), step("a", "work", name="slow"), step("b", "work", name="quick")]
    result = await Agent(ScriptedModel(), tools=[work]).run("Go", plan=plan(*steps, output="{{a}} {{c}}"))
    assert result.output == "slow quick!"


async def test_references_keep_their_type_at_any_depth_and_results_stay_data(shop):
    seen = []
    keep = tool(lambda data: seen.append(data), name="keep")
    nested = {"n": "{{o.quantity}}", "list": ["{{o.rows[1].item}}", "note: {{o.note}}"], "all": "{{o.rows.item}}"}
    steps = [step("o", "get_order", order_id="A"), {"id": "secret", "expr": "1"}, step("k", "keep", data=nested)]
    await shop.agent(tools=[keep]).run("Go", plan=plan(*steps, output="ok"))
    assert seen == [{"n": 14, "list": ["lily", "note: {{secret}} $1"], "all": ["rose", "lily"]}]


async def test_arithmetic_stays_exact_across_steps(shop):
    steps = [
        {"id": "a", "expr": "1 / 3"},
        {"id": "b", "expr": "0 - {{a}} * 9"},
        {"id": "c", "expr": "{{b}}^2 + 0.1 + 0.2"},
    ]
    assert (await shop.agent().run("Go", plan=plan(*steps, output="{{c}}"))).output == "9.3"


async def test_an_open_step_is_offered_its_tool_alone_with_the_request_and_the_last_three_results(shop):
    numbers = [{"id": f"n{number}", "expr": str(number)} for number in (101, 202, 303, 404)]
    agent = shop.agent(call("get_price", item="lily"), "18")
    own = plan(*numbers, {"id": "p", "tool": "get_price", "description": "Price it"})
    assert (await agent.run("Price a lily, in euros only", plan=own)).output == "18"
    request, answer = agent.model.requests
    assert ([spec.name for spec in request.tools], request.force_tool, answer.force_tool) == (
        ["get_price"],
        "get_price",
        None,
    )
    assert "in euros only" in text_of(request) and "202" in text_of(request) and "101" not in text_of(request)


async def test_an_open_step_with_no_usable_call_fails_rather_than_call_blind(shop):
    result = await shop.agent("I would rather not.").run("Go", plan=plan({"id": "p", "tool": "get_price"}))
    assert (result.status, shop.ran) == ("partial", []) and "no usable call" in result.output


async def test_steps_with_no_tool_are_answered_in_order_and_yield_values(shop):
    steps = [
        {"step": 1, "description": "List flowers", "tool": None},
        {"step": 2, "description": "Pick one", "tool": None},
    ]
    agent = shop.agent('["rose", "lily"]', "lily")
    result = await agent.run(
        "A rose or a lily?", plan=plan(*steps, step("p", "get_price", item="{{2}}"), output="{{1[0]}} {{p}}")
    )
    assert result.output == "rose 18" and '["rose", "lily"]' in last_words(agent)


async def test_a_failed_step_skips_its_dependents_and_the_rest_goes_on(shop):
    events = []
    steps = [
        step("w", "get_weather", city="Oslo"),
        {"id": "x", "expr": "{{w}} + 1"},
        {"id": "y", "expr": "{{x}}"},
        PRICE,
    ]
    result = await shop.agent().run("Go", plan=plan(*steps, output="{{y}}"), on_event=events.append)
    assert states(events) == {"w": "failed", "x": "skipped", "y": "skipped", "price": "done"}
    assert result.status == "partial" and "weather service is offline" in result.output and "= 12" in result.output


@pytest.mark.parametrize(("threshold", "bought"), [(100, 0), (200, 1)])
async def test_when_decides_whether_a_step_runs_and_is_no_failure(shop, threshold, bought):
    steps = [
        step("s", "get_stock", item="rose"),
        BUY | {"when": f"{{{{s}}}} < {threshold}"},
        PRICE | {"after": ["buy"]},
    ]
    result = await shop.agent().run("Go", plan=plan(*steps, output="{{buy}} {{price}}"), ask=Asker())
    assert (result.status, result.output) == ("completed", "bought 12" if bought else "(skipped) 12")


async def test_for_each_fans_out_filters_and_is_bounded(shop):
    each = step("p", "get_price", item="{{item.item}}") | {"for_each": "{{o.rows}}"}
    order = step("o", "get_order", order_id="A")
    own = plan(order, each, {"id": "sum", "expr": "sum({{p}})"}, output="{{p}} {{sum}}")
    assert (await shop.agent().run("Go", plan=own)).output == "[12, 18] 30"
    filtered = plan(order, each | {"when": "'{{item.item}}' != 'rose'"}, output="{{p}}")
    assert (await shop.agent().run("Go", plan=filtered)).output == "[18]"
    assert "fan_out=1" in (await shop.agent(limits=Limits(fan_out=1)).run("Go", plan=own)).error


async def test_a_step_nests_any_strategy_and_gets_the_original_words(shop):
    async def shout(run, task):
        return f"{task.upper()} ({run.task})"

    steps = [
        {"id": "r", "strategy": "react", "description": "Find the price"},
        {"id": "s", "strategy": "shout", "description": "is {{r}}"},
    ]
    agent = shop.agent(call("get_price", item="rose"), "twelve", strategies={"shout": shout})
    assert (await agent.run("One rose", plan=plan(*steps, output="{{s}}"))).output == "IS TWELVE (One rose)"
    assert "One rose" in last_words(agent, 0) and "Find the price" in last_words(agent, 0)


async def test_an_ask_step_gets_a_value_from_the_user(shop):
    asker = Asker(value="6")
    steps = [{"id": "n", "ask": "How many?"}, step("b", "buy", item="rose", quantity="{{n}}")]
    await shop.agent(plan(*steps, output="Done.")).run("Buy roses", ask=asker)
    assert shop.ran == [("buy", "rose", 6)] and asker.kinds == ["plan", "value", "approve"]


async def test_arguments_are_first_corrected_from_the_error(shop):
    agent = shop.agent(plan(step("p", "get_price", item="roses"), output="{{p}}"), call("get_price", item="rose"))
    assert (await agent.run("Price of roses?")).output == "12"
    assert "known: rose" in last_words(agent) and agent.model.requests[-1].force_tool is None


async def test_a_replan_keeps_results_redoes_no_write_and_asks_nothing_new(shop):
    events, asker = [], Asker()
    first = plan(
        BUY, step("w", "get_weather", city="Oslo") | {"after": "buy"}, {"id": "x", "expr": "{{w}}"}, output="{{x}}"
    )
    second = plan(BUY | {"id": "again"}, PRICE, output="{{buy}} at {{price}}")
    agent = shop.agent(first, second, limits=Limits(model_calls=9))
    result = await agent.run("Buy 40 roses for Oslo", ask=asker, on_event=events.append)
    assert (result.status, result.output, asker.kinds) == ("completed", "bought at 12", ["plan"])
    assert shop.ran.count(("buy", "rose", 40)) == 1
    assert [e.diff for e in events if e.type == "plan_proposed"][1] == {
        "added": ["again", "price"],
        "removed": ["w", "x"],
        "changed": [],
    }
    state = last_words(agent)
    assert all(part in state for part in ("Buy 40 roses for Oslo", "buy [done]", "w [failed]", "x [pending]"))
    assert "{state}" not in state


async def test_a_result_that_contradicts_the_plan_is_replanned_and_a_new_write_asks(shop):
    asker = Asker()
    email = step("e", "send_email", to="a@b.example", body="Ready") | {"after": ["s"]}
    first = plan(step("s", "get_stock", item="lily") | {"expect": "{{s}} >= 40"}, email)
    second = plan(
        {"id": "n", "expr": "40 - {{s}}"}, step("b", "buy", item="lily", quantity="{{n}}"), output="Bought {{n}}."
    )
    result = await shop.agent(first, second).run("Tell a@b.example once we hold 40 lilies", ask=asker)
    assert (result.output, asker.kinds) == ("Bought 11.", ["plan", "plan", "approve"])
    assert shop.ran == [("get_stock", "lily"), ("buy", "lily", 11)]


async def test_the_answering_call_may_replan_when_the_results_call_for_it(shop):
    second = plan(step("p", "get_price", item="{{o.item}}"), output="{{p}}")
    result = await shop.agent(plan(step("o", "get_order", order_id="A-1")), second).run("Unit price of order A-1?")
    assert (result.output, result.usage.model_calls) == ("7.5", 2)


async def test_a_plan_that_never_ends_is_ended_by_the_runtime(shop):
    agent = shop.agent(plan(PRICE), plan(PRICE), "It costs 12.", strategy="plan")
    assert ((await agent.run("Price of a rose?")).output, shop.ran) == ("It costs 12.", [("get_price", "rose")])


async def test_after_its_replans_it_admits_failure(shop):
    cities = iter(["Oslo", "Rome", "Lima"])
    agent = shop.agent(lambda _: plan(step("w", "get_weather", city=next(cities))), strategy="plan")
    result = await agent.run("Weather in Oslo, Rome or Lima?")
    assert (result.status, result.usage.model_calls, len(shop.ran)) == ("partial", 3, 3)
    assert all(part in result.output for part in ("Tried:", "Stuck:", "Needed:", "offline"))


async def test_a_model_that_hides_a_failure_is_contradicted(shop):
    result = await shop.agent(plan(step("w", "get_weather", city="Oslo")), "All is well.").run("Weather in Oslo?")
    assert result.status == "partial" and "Step 'w' failed" in result.output


async def test_a_refused_step_is_not_planned_around(shop):
    steps = [step("s", "get_stock", item="lily"), step("b", "buy", item="lily", quantity="{{s}}")]
    result = await shop.agent(plan(*steps)).run("Double the lilies", ask=Asker(approve=False))
    assert (result.status, result.usage.model_calls) == ("partial", 1)


async def test_a_fork_needs_fresh_approval(shop):
    agent = shop.agent(plan(PRICE, BUY | {"after": ["price"]}, output="Done."))
    original = await agent.run("Buy 40 roses", ask=Asker())
    forked = await agent.resume(await agent.journal.fork(original.id, at="buy"))
    assert [question.kind for question in forked.questions] == ["approve"] and len(shop.ran) == 2


async def test_a_strong_model_plans_and_a_cheap_one_works(shop):
    strong = ScriptedModel(plan({"id": "p", "tool": "get_price", "description": "Price it"}))
    agent = shop.agent(call("get_price", item="rose"), "12", strategy="plan", planning_model=strong)
    assert (await agent.run("Price of a rose?")).output == "12"
    assert [request.purpose for request in [*strong.requests, *agent.model.requests]] == ["plan", "step", "answer"]


async def test_an_open_step_that_makes_several_calls_gives_all_their_results(shop):
    agent = shop.agent([call("get_price", item="rose"), call("get_price", item="lily")])
    own = plan({"id": "p", "tool": "get_price"}, output="{{p}}")
    assert (await agent.run("Price a rose and a lily", plan=own)).output == "[12, 18]"


async def test_a_replan_that_changes_an_input_redoes_what_was_computed_from_it(shop):
    total = {"id": "total", "expr": "{{price}} * 50"}
    first = plan(PRICE, total, step("w", "get_weather", city="Oslo"), output="{{total}}")
    second = plan(step("price", "get_price", item="lily"), total, output="{{total}}")
    assert (await shop.agent(first, second).run("50 roses for Oslo, or else lilies")).output == "900"


async def test_a_models_plan_keeps_its_order_around_a_write(shop):
    steps = [step("a", "get_stock", item="rose"), BUY, step("b", "get_stock", item="rose")]
    assert (await shop.agent(plan(*steps, output="{{a}} {{b}}")).run("Buy 40 roses", ask=Asker())).output == "137 177"


@pytest.mark.parametrize("strategy", ["auto", "plan"])
async def test_a_plan_that_stays_invalid_never_passes_for_an_answer(shop, strategy):
    result = await shop.agent(lambda _: plan(step("p", "get_prize")), strategy=strategy).run("Price?")
    assert result.status == "failed" and result.usage.model_calls <= 6


async def test_a_nested_step_whose_write_was_refused_has_failed(shop):
    steps = [{"id": "a", "strategy": "react", "description": "Buy 40 roses"}, PRICE | {"after": ["a"]}]
    agent = shop.agent(call("buy", item="rose", quantity=40), "I could not.")
    result = await agent.run("Go", plan=plan(*steps, output="Finished"), ask=Asker(approve=False))
    assert (result.status, shop.ran) == ("partial", [])


async def test_a_nested_calculation_cannot_launder_a_guess(shop):
    steps = [
        {"id": "a", "strategy": "solve", "description": "How many"},
        step("b", "buy", item="rose", quantity="{{a}}"),
    ]
    agent = shop.agent(plan(*steps), plan({"id": "x", "expr": "731 * 1"}, output="{{x}}"))
    result = await agent.run("Buy roses", ask=Asker())
    assert ([question.kind for question in result.questions], shop.ran) == (["value"], [])


async def test_a_write_that_the_user_edited_away_does_not_come_back_in_a_replan(shop):
    edited = plan(step("buy", "buy", item="rose", quantity=4))
    result = await shop.agent(plan(BUY), plan(BUY), "Bought 4.").run("Buy 40 roses", ask=Asker(plan=edited))
    assert (result.output, shop.ran) == ("Bought 4.", [("buy", "rose", 4)])


@pytest.mark.parametrize(("effect", "asked"), [("read", []), ("write", ["plan"])])
async def test_a_step_needs_no_model_for_a_tool_without_parameters(effect, asked):
    count = tool(lambda: 7, name="count_stock", description="Count the stock.", effect=effect)
    model = ScriptedModel(plan({"id": "n", "tool": "count_stock"}, output="{{n}} stems"))
    result = await Agent(model, tools=[count], strategy="plan").run("Count the stock", ask=(asker := Asker()))
    assert (result.output, result.usage.model_calls, asker.kinds) == ("7 stems", 1, asked)


async def test_a_step_without_args_leaves_an_optional_parameter_to_the_model():
    @tool(effect="read")
    def count_stock(item: str = "") -> int:
        """Count the stock."""
        return 3 if item else 7

    model = ScriptedModel(
        plan({"id": "n", "tool": "count_stock"}, output="{{n}} stems"), call("count_stock", item="rose")
    )
    assert (await Agent(model, tools=[count_stock], strategy="plan").run("Count the roses")).output == "3 stems"
