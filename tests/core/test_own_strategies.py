"""A user's strategy can do what a built-in one does, under the same guards."""

import pytest

from planrail import Message, Plan
from planrail.events import QuestionAnswered, StrategyChosen
from planrail.planners import ModelRequest
from planrail.testing import ScriptedModel, call, replay
from tests.core.shop import Asker, last_words, plan, step


def loop_over(tools):
    async def loop(run, task):
        messages = [Message("user", task)]
        while (said := await run.turn(messages, tools=tools(run))).calls:
            messages += [said, *await run.calls(said.calls)]
        return said.content

    return loop


react = loop_over(lambda run: run.tools)


async def test_a_users_react_waits_for_approval_and_resumes_without_repeating_anything(shop):
    turn = [call("get_price", item="rose"), call("get_price", item="fern"), call("buy", item="rose", quantity=5)]
    agent = shop.agent(turn, "Bought at 12.", strategy=react)
    waiting = await agent.run("Buy 5 roses, and price a fern")
    result = await agent.resume(waiting.id, answers={waiting.questions[0].id: True})
    assert (result.output, len(shop.ran)) == ("Bought at 12.", 3)
    _, said, *results = agent.model.requests[-1].messages
    assert [(each.call_id, each.is_error) for each in results] == [(c.id, c.args["item"] == "fern") for c in said.calls]
    assert len(agent.model.requests[0].messages) == 1 and replay(agent, result.id).output == result.output


@pytest.mark.parametrize("reply", [call("get_price", item="rose"), ""])
async def test_a_users_loop_is_stopped_like_a_built_in_one(shop, reply):
    result = await shop.agent(lambda request: reply, strategy=react).run("Price a rose")
    assert "no progress" in result.error and result.usage.model_calls <= 4


async def test_a_turn_may_call_only_the_tools_that_it_was_given(shop):
    turn = [call("buy", item="rose", quantity=5), call("get_price", item="rose"), call("get_stock", item="rose")]
    agent = shop.agent(turn, "12.", strategy=loop_over(lambda run: ["get_price", shop.get_stock]))
    await agent.run("Buy 5 roses", ask=Asker())
    assert [spec.name for spec in agent.model.requests[0].tools] == ["get_price", "get_stock"]
    assert sorted(shop.ran) == [("get_price", "rose"), ("get_stock", "rose")]


async def test_a_users_planner_gets_checks_approval_and_a_second_version(shop):
    async def planner(run, task):
        executor = run.executor(task)
        while True:
            request = ModelRequest(messages=run.prompt(task, "Plan.", results=executor.results), purpose="plan")
            await executor.run(Plan.parse((await run.request(request, planning=True)).message.content))
            if not executor.failed:
                return executor.output

    buy = step("b", "buy", item="rose", quantity=5)
    planning = ScriptedModel(
        plan(buy, step("w", "get_weather", city="Oslo")),
        plan(step("q", "get_price", item="rose"), output="{{b}} {{q}}"),
    )
    asker = Asker()
    result = await shop.agent(strategy=planner, planning_model=planning).run("Buy 5 roses for Oslo", ask=asker)
    assert (result.output, asker.kinds, shop.stock["rose"]) == ("bought 12", ["plan"], 142)
    assert "offline" in planning.requests[1].messages[-1].content


async def test_branches_wait_for_those_that_they_name_and_a_subtask_sees_its_inputs(shop):
    async def workflow(run, task):
        writer = run.child("writer", nested=True)

        async def look(run):
            writer.inputs["price"] = await run.tool("get_price", {"item": "rose"})

        await run.emit(StrategyChosen(strategy="mine"))
        write = lambda: writer.turn(writer.prompt("Write the label"))  # noqa: E731
        return (await run.parallel({"look": look, "write": write}, after={"write": ["look"]}))["write"].content

    agent = shop.agent("Rose: 12", strategy=workflow)
    assert (await agent.run("Label the roses")).output == "Rose: 12"
    assert all(part in last_words(agent) for part in ("Label the roses", "price: 12", "Write the label"))


@pytest.mark.parametrize(
    ("misuse", "named"),
    [
        (lambda run: run.turn("Hi"), "messages takes a list"),
        (lambda run: run.turn([Message("user", "Hi")], tools=["fly"]), "no tool 'fly'"),
        (lambda run: run.calls(Message("assistant")), "message.calls"),
        (lambda run: run.emit(QuestionAnswered(question_id="q", answer=True)), "can emit"),
        (lambda run: run.parallel({"a": dict}, after={"a": ["a"]}), "waits for 'a'"),
        (lambda run: run.executor("x").run(Plan.parse([{"id": "a", "expr": "{{a}}"}])), "cycle"),
    ],
)
async def test_a_misuse_of_the_run_says_what_is_wrong(shop, misuse, named):
    assert named in (await shop.agent(strategy=lambda run, task: misuse(run)).run("Hi")).error
