"""auto, decomposition, Plan-and-Solve, routing, many tools, the to-do list and planners."""

import asyncio
import json
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from planrail import Agent, Limits, Message, Thinking, tool
from planrail.planners import BuiltinPlanner, ModelReply, TaggedPlanner
from planrail.strategies import react, route, update_todos
from planrail.testing import ScriptedModel, call
from tests.core.shop import last_words, plan, step, text_of


def of_type(events, kind):
    return [event for event in events if event.type == kind]


def spoken(events):
    return "".join(event.text for event in of_type(events, "text_delta"))


@pytest.mark.parametrize(
    ("replies", "chosen", "output"),
    [
        (["Hello! Try `x = {1}`."], "answer", "Hello! Try `x = {1}`."),
        ([plan(step("p", "get_price", item="rose"), output="{{p}}")], "plan", "12"),
        ([call("get_price", item="rose"), "12"], "react", "12"),
        ([{"reason": "Two parts.", "subtasks": ["One", "Two"]}, "a", "b", "Both."], "decompose", "Both."),
    ],
)
async def test_auto_chooses_in_the_call_that_starts_the_work(shop, replies, chosen, output):
    events = []
    result = await shop.agent(*replies).run("About the rose", on_event=events.append)
    choice = of_type(events, "strategy_chosen")[0]
    assert (choice.strategy, result.output, result.usage.model_calls) == (chosen, output, len(replies))
    assert choice.reason and spoken(events) == ("" if chosen == "plan" else output)


@pytest.mark.parametrize("strategy", ["auto", "plan"])
async def test_a_clock_is_not_read_unasked(shop, strategy):
    clock = tool(lambda: "2031-03-09 14:20 (Sunday)", name="get_current_time", effect="read")
    result = await shop.agent(plan(output="好的。"), tools=[clock], strategy=strategy).run("明天上午10点见")
    assert (result.output, result.calls) == ("好的。", [])


@pytest.mark.parametrize("field", ["expr", "when", "expect"])
async def test_a_bare_name_in_a_formula_is_sent_back_before_anything_runs(shop, field):
    price = step("p", "get_price", item="rose")
    wrong = plan(price, {"id": "t", "expr": "1", field: "50 * rose_price"})
    right = plan(price, {"id": "t", "expr": "max(50 * {{p}}, pi)"}, output="{{t}}")
    agent = shop.agent(wrong, right, strategy="plan")
    result = await agent.run("Price 50 roses")
    assert "'rose_price' has no value" in last_words(agent) and "cannot be used yet" in last_words(agent)
    assert (result.status, len(result.calls)) == ("completed", 1)


def by_task(replies):
    """A model that answers by the part it is given, since parallel subtasks ask in any order."""

    def reply(request):
        text = request.messages[1].content
        part = text.split("only this part")[-1] if "only this part" in text else "root"
        name = next(name for name in replies if name in part)
        return replies[name].pop(0)

    return reply


async def test_decomposition_runs_siblings_at_once_and_rolls_results_up():
    inside, events = asyncio.Barrier(2), []

    @tool(effect="read")
    async def survey(area: str) -> str:
        await asyncio.wait_for(inside.wait(), 30)
        return f"{area} is fine"

    subtasks = [
        {"id": "n", "task": "North"},
        {"id": "s", "task": "South"},
        {"id": "c", "task": "Compare", "after": ["n", "s"]},
    ]
    script = {
        "root": [{"subtasks": subtasks}, "The report."],
        "North": [call("survey", area="north"), "cold"],
        "South": [call("survey", area="south"), "warm"],
        "Compare": ["they differ"],
    }
    agent = Agent(ScriptedModel(by_task(script)), tools=[survey], strategy="decompose")
    result = await agent.run("Survey north and south, briefly", on_event=events.append)
    assert (result.status, result.output) == ("completed", "The report.")
    assert all(part in last_words(agent, -2) for part in ("cold", "warm", "briefly"))
    assert "they differ" in last_words(agent)
    nodes = {event.task: event for event in of_type(events, "subtask_changed")}
    assert {node.state for node in nodes.values()} == {"done"} and nodes["North"].parent == nodes[
        agent_task(events)
    ].scope


def agent_task(events):
    return events[0].task


async def test_a_subtask_is_split_only_after_it_fails_and_a_failure_rolls_up(shop):
    down = plan(step("w", "get_weather", city="Oslo"))
    script = {
        "root": [
            {"subtasks": [{"id": "a", "task": "Forecast"}, {"id": "b", "task": "Pack", "after": ["a"]}]},
            "So-so.",
        ],
        "Forecast": [down, "No way.", {"subtasks": ["Guess"]}, "Unknown."],
        "Guess": [down, "No way."],
    }
    events = []
    agent = shop.agent(by_task(script), strategy="decompose", limits=Limits(depth=2))
    result = await agent.run("Get ready for Oslo", on_event=events.append)
    ends = {event.task: event.state for event in of_type(events, "subtask_changed")}
    assert ends == {"Get ready for Oslo": "failed", "Forecast": "failed", "Guess": "failed", "Pack": "skipped"}
    assert result.status == "partial" and "'Forecast' failed" in result.output


async def test_decomposition_keeps_to_its_depth_and_breadth(shop):
    events = []

    def script(request):
        is_sent_back_or_done = any(message.role == "assistant" for message in request.messages)
        return "ok" if is_sent_back_or_done or request.purpose == "answer" else {"subtasks": list("vwxyz")}

    agent = shop.agent(script, strategy="decompose", limits=Limits(depth=2, breadth=2))
    assert (await agent.run("Everything", on_event=events.append)).status == "completed"
    nodes = {event.scope: event.task for event in of_type(events, "subtask_changed")}
    assert len(nodes) == 1 + 2 + 4 and "w; x; y; z" in nodes.values()


async def test_plan_and_solve_computes_exactly_and_offers_no_tools(shop):
    steps = [
        {"id": "modern", "expr": "20 * 20 / 100"},
        {"id": "jazz", "expr": "(20 - {{modern}}) * 25 / 100"},
        {"id": "share", "expr": "(20 - {{modern}} - {{jazz}}) / 20 * 100"},
    ]
    agent = shop.agent(
        f"20 students; the rest is what remains.\n{json.dumps(plan(*steps, output='{{share}}%'))}", strategy="solve"
    )
    task = "Of 20 students, 20% take contemporary and 25% of the rest take jazz. What share takes hip-hop?"
    assert (await agent.run(task)).output == "60%"
    assert "get_price" not in text_of(agent.model.requests[0])


@pytest.mark.parametrize(
    ("reply", "output"),
    [
        ({"route": "refund"}, "refunded"),
        ("I pick: Refund.", "refunded"),
        ({"route": "x"}, "other"),
        ("refund or stock", "other"),
    ],
)
async def test_routing_picks_a_branch_or_the_fallback(reply, output):
    async def refund(run, task):
        """The customer wants money back."""
        return "refunded"

    async def anything(run, task):
        return "other"

    router = route({"refund": refund, "stock": ("What is on the shelves.", react)}, fallback=anything)
    agent = Agent(ScriptedModel(reply), strategy=router)
    assert (await agent.run("Help")).output == output
    assert "money back" in text_of(agent.model.requests[0]) and "shelves" in text_of(agent.model.requests[0])


@pytest.mark.parametrize("strategy", ["auto", "react", "plan", "decompose", "solve"])
async def test_instructions_reach_every_strategy_in_the_one_system_message(shop, strategy):
    agent = shop.agent(lambda _: "Fine.", instructions="First greet, then quote.", strategy=strategy)
    await agent.run("Hi")
    for request in agent.model.requests:
        assert [m.role for m in request.messages].count("system") == 1 and "First greet" in request.messages[0].content


async def test_with_hundreds_of_tools_a_few_are_offered_and_the_rest_can_be_found():
    filler = [tool(lambda: 0, name=f"metric_{n}", description=f"Read the gauge number {n}.") for n in range(300)]
    invoice = tool(lambda: "due", name="get_invoice", description="Get the latest invoice.")
    parcel = tool(lambda: "at sea", name="track_parcel", description="Track a shipment.")
    model = ScriptedModel(call("find_tools", query="shipment"), call("track_parcel"), "At sea.")
    await Agent(model, tools=[*filler, invoice, parcel], strategy="react").run("Where are the goods on my invoice?")
    first, second, _ = ([spec.name for spec in request.tools] for request in model.requests)
    assert len(first) < 30 and "get_invoice" in first and second == [*first, "track_parcel"]


async def test_the_to_do_list_is_shown_in_events_and_echoed_to_the_model():
    events, items = [], [{"text": "Read", "state": "done"}, {"text": "Write 3 pages", "state": "doing"}]
    agent = Agent(ScriptedModel(call("update_todos", items=items), "On it."), tools=[update_todos])
    await agent.run("Do the homework", on_event=events.append)
    assert of_type(events, "todos_changed")[0].items == items and last_words(agent) == "Still to do: Write 3 pages"


@pytest.mark.parametrize("strategy", ["react", "auto"])
async def test_the_tagged_planner_emits_sections_and_keeps_only_the_final_answer(shop, strategy):
    events = []
    agent = shop.agent(
        "/*PLANNING*/ 1. Look it up.",
        ["/*ACTION*/ Looking. /*FINAL_ANSWER*/ It is 99.", call(""), call("get_price", item="rose")],
        "/*REASONING*/ It says 12.\n/*FINAL_ANSWER*/\nA rose costs 12.",
        planner="tagged",
        strategy=strategy,
    )
    result = await agent.run("Price of a rose?", on_event=events.append)
    assert result.output == "A rose costs 12." and spoken(events).endswith("A rose costs 12.")
    assert [event.section for event in of_type(events, "thought")] == ["planning", "action", "reasoning"]
    last = agent.model.requests[-1]
    assert text_of(last).count("/*REPLANNING*/") == 1 and "It is 99" not in text_of(last)
    assert [each.name for message in last.messages for each in message.calls] == ["get_price"]


async def test_the_reason_for_a_strategy_shows_no_tags(shop):
    events = []
    opening = ["/*PLANNING*/ Look it up. /*ACTION*/ Looking.", call("get_price", item="rose")]
    await shop.agent(opening, "/*FINAL_ANSWER*/ 12.", planner="tagged").run("Price of a rose?", on_event=events.append)
    assert [event.reason for event in of_type(events, "strategy_chosen")] == ["Look it up. Looking."]


@given(st.sets(st.integers(0, 70)), st.sampled_from(["a/b * c /* d */", "答案是 12 /", "x"]))
def test_tags_may_be_cut_anywhere_in_a_stream(cuts, answer):
    text = f"Well. /*PLANNING*/ think /*FINAL_ANSWER*/ {answer}\n/*REASONING*/ more"
    edges = [0, *sorted(cuts), len(text) + 70]
    stream = TaggedPlanner().stream()
    shown = "".join(stream.feed(text[start:end]) for start, end in pairwise(edges)) + stream.close()
    assert shown.rstrip() == answer


async def test_the_builtin_planner_sets_thinking_and_emits_it():
    events = []
    model = ScriptedModel(ModelReply(Message("assistant", "Hello", reasoning="A greeting.")))
    await Agent(model, planner=BuiltinPlanner(effort="high", budget=2048)).run("Hi", on_event=events.append)
    assert model.requests[0].thinking == Thinking(effort="high", budget=2048)
    assert [event.text for event in of_type(events, "thought")] == ["A greeting."]


async def test_a_planner_of_ones_own_has_two_hooks():
    class Loud:
        def prepare(self, request):
            return replace(request, temperature=0.1)

        def process(self, reply):
            return replace(reply, message=replace(reply.message, content=reply.message.content.upper()))

    model = ScriptedModel("hello")
    assert (await Agent(model, planner=Loud()).run("Hi")).output == "HELLO"
    assert model.requests[0].temperature == 0.1
