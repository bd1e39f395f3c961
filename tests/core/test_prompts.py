"""What the built-in strategies send, and which replies they take for an answer."""

import json
from datetime import date

import pytest

from planrail import Limits
from planrail.strategies import react, route
from planrail.testing import call
from tests.core.shop import Asker, last_words, plan, step, text_of


def obliging(request):
    if request.purpose == "split":
        return {"subtasks": ["Greet"]}
    return plan({"id": "a", "description": "Greet"}) if request.purpose == "plan" else "Hello."


STRATEGIES = ["auto", "react", "plan", "decompose", "solve", route({"talk": ("Talk", react)})]


@pytest.mark.parametrize("strategy", [*STRATEGIES, lambda run, task: run.model(task)])
async def test_every_request_starts_with_the_instructions_and_gives_the_date(shop, strategy):
    agent, began = shop.agent(obliging, instructions="You are Flora.", strategy=strategy), date.today()
    assert (await agent.run("Hi")).status == "completed"
    for request in agent.model.requests:
        assert request.messages[0].content.startswith("You are Flora.")
        assert any(str(day) in text_of(request) for day in (began, date.today()))


@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_system_prompts_are_the_same_from_run_to_run(shop, strategy):
    systems = []
    for task in ("Hi", "你好，请问几点开门？"):
        agent = shop.agent(obliging, strategy=strategy)
        await agent.run(task)
        systems.append([request.messages[0] for request in agent.model.requests])
        assert "(Now: " in last_words(agent) and not any("Now: " in each.content for each in systems[-1])
    assert systems[0] == systems[1]


@pytest.mark.parametrize(
    "wanted",
    [
        {"subtasks": [{"id": "1", "task": "Design the schema"}]},
        {"steps": ["Boil water", "Add tea"]},
        {"steps": [{"step": 1, "description": "Trim the stems"}]},
        {"title": "Posy", "steps": [{"id": 1, "tool": "shears", "action": "Trim"}]},
        {"goal": "Run far", "steps": [{"week": 1, "advice": "Walk"}]},
        [{"id": "a", "description": "Trim the stems"}],
        {"template": "Dear {{name}}", "steps": [{"id": "greet", "text": "Hi {{name}}"}]},
    ],
)
@pytest.mark.parametrize("before", [[], [call("get_price", item="rose")], [plan(step("p", "get_price", item="rose"))]])
async def test_json_that_the_user_asked_for_is_an_answer(shop, wanted, before):
    result = await shop.agent(*before, json.dumps(wanted)).run("Give me JSON about the rose")
    assert (json.loads(result.output), result.usage.model_calls) == (wanted, len(before) + 1)


@pytest.mark.parametrize(
    "ours",
    [
        json.dumps(plan(step("p", "get_price", item="rose"), output="{{p}}")),
        'It is 12.\n```json\n{"goal": "Price", "steps": [], "output": "It is 12."}\n```',
        '{"goal": "Price", "output": "It is 12."}',
        '{"id": "q", "ask": "Which rose?"}',
        '{"reason": "Two parts.", "subtasks": []}',
        '{"goal": "Price", "steps": [{"id": "a", "tool": "get_price", "args": {"item": "rose"}}, {"id": "b", "ex',
    ],
)
async def test_our_own_json_never_ends_up_in_an_answer(shop, ours):
    events = []
    agent = shop.agent(call("get_price", item="rose"), ours, "A rose costs 12.")
    assert (await agent.run("Price a rose", on_event=events.append)).output == "A rose costs 12."
    assert "{" not in "".join(event.text for event in events if event.type == "text_delta")

    stubborn = await shop.agent(lambda request: ours).run("Price a rose", ask=Asker(value="Red"))
    assert '{"' not in (stubborn.output or "")


@pytest.mark.parametrize("replans", [0, 2])
async def test_a_plan_in_place_of_the_answer_to_a_plan_is_sent_back(shop, replans):
    ours = plan(step("p", "get_price", item="rose"))
    agent = shop.agent(ours, ours, ours, "A rose costs 12.", strategy="plan", limits=Limits(replans=replans))
    assert (await agent.run("Price a rose")).output == "A rose costs 12."


async def test_a_listing_in_an_answer_streams_as_it_comes(shop):
    events, listing = [], "Like so:\n```js\n" + "if (rose) { order(rose) }\n" * 40 + "```"
    await shop.agent(call("get_price", item="rose"), listing).run("Script it for the rose", on_event=events.append)
    pieces = [event.text for event in events if event.type == "text_delta"]
    assert "".join(pieces) == listing and max(map(len, pieces)) < len(listing) / 4


async def test_the_prompt_for_the_answer_shows_each_write_as_it_ran(shop):
    order = step("o", "get_order", order_id="A1")
    agent = shop.agent(plan(order, step("b", "buy", item="{{o.item}}", quantity="{{o.quantity}}")), "Bought.")
    await agent.run("Repeat order A1", ask=Asker(approve={"quantity": 7}))
    assert 'buy(item="tulip", quantity=7)' in last_words(agent)
