import asyncio
import itertools
import json

import pytest

from planrail import Agent, Guards, Limits, Message, ToolError, tool
from planrail.errors import ContextOverflow, UsageError
from planrail.planners import ModelReply
from planrail.testing import ScriptedModel, call
from tests.core.shop import Asker, last_words, text_of


def counter(**options):
    numbers = itertools.count(1000)
    return tool(lambda: next(numbers), name="next_ticket", **options)


def cycle(*replies):
    endless = itertools.cycle(replies)
    return lambda _: next(endless)


@pytest.mark.parametrize(("name", "value"), [("model_calls", 3), ("tool_calls", 2), ("tokens", 1000)])
async def test_a_limit_ends_the_run_with_an_account(name, value):
    agent = Agent(ScriptedModel(cycle(call("next_ticket"))), tools=[counter()], limits=Limits(**{name: value}))
    result = await agent.run("Draw tickets")
    assert result.status == "partial" and f"{name}={value}" in result.error
    assert all(part in result.output for part in ("Tried:", "Found:", "next_ticket() = 1000", "Stuck:", "Needed:"))
    assert name == "tokens" or getattr(result.usage, name) == value


async def test_the_time_limit_interrupts_a_call_but_not_a_person():
    async def hang() -> None:
        await asyncio.sleep(600)

    result = await Agent(ScriptedModel(call("hang")), tools=[hang], limits=Limits(seconds=0.3)).run("请等待")
    assert result.status == "failed" and "已达到上限 seconds=0.3" in result.output

    async def think(question):
        await asyncio.sleep(1.5)
        return "yes"

    patient = Agent(ScriptedModel(), strategy=lambda run, _: run.ask("Sure?"), limits=Limits(seconds=1.4))
    assert (await patient.run("Go", ask=think)).status == "completed"


async def test_the_cost_limit_holds_given_prices_and_says_when_it_cannot():
    priced = ModelReply(Message("assistant", calls=(call("next_ticket"),)), cost=0.4)
    result = await Agent(ScriptedModel(cycle(priced)), tools=[counter()], limits=Limits(cost=1)).run("Draw")
    assert "cost=1" in result.error and result.usage.model_calls == 3
    unpriced = await Agent(ScriptedModel("Hello"), limits=Limits(cost=1)).run("Hi")
    assert [finding.kind for finding in unpriced.findings] == ["limit_not_enforced"]


@pytest.mark.parametrize("cost", [float("nan"), float("inf")])
async def test_a_cost_that_is_no_amount_counts_as_unknown(cost):
    agent = Agent(ScriptedModel(ModelReply(Message("assistant", "Hello"), cost=cost)), limits=Limits(cost=1))
    result = await agent.run("Hi")
    assert [finding.kind for finding in result.findings] == ["limit_not_enforced"]
    assert (await agent.resume(result.id)).usage.cost is None


async def test_a_workflow_cannot_catch_or_outrun_a_limit(shop):
    async def stubborn(run, task):
        while True:
            try:
                await run.parallel({name: lambda run: run.model("Again") for name in "abc"})
            except Exception:
                continue

    result = await shop.agent(cycle("ok"), strategy=stubborn, limits=Limits(model_calls=5)).run("Go")
    assert (result.status, result.usage.model_calls) == ("failed", 5)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (Limits, "model_calls", -1),
        (Limits, "repairs", 1.5),
        (Limits, "depth", None),
        (Guards, "idle_turns", None),
        (Guards, "retries", "2"),
        (Guards, "backoff", -1),
        (Guards, "result_chars", 1e4),
    ],
)
def test_a_nonsensical_setting_is_refused(kind, name, value):
    with pytest.raises(UsageError, match=name):
        kind(**{name: value})


@pytest.mark.parametrize("strategy", ["auto", "react", "plan", "decompose"])
@pytest.mark.parametrize("items", [["rose"], ["rose", "lily"]])
async def test_a_model_that_ignores_every_warning_is_stopped_within_six_calls(shop, strategy, items):
    calls = cycle(*(call("get_price", item=item) for item in items))
    agent = shop.agent(lambda request: calls(request) if request.tools else "…", strategy=strategy)
    result = await agent.run("Price of a rose and a lily?")
    assert result.status == "partial" and "no progress" in result.error
    planning_calls = sum(not request.tools for request in agent.model.requests)
    assert result.usage.model_calls - (planning_calls if len(items) > 1 else 0) <= 6
    assert shop.ran == [("get_price", item) for item in items]


async def test_a_read_is_reused_until_a_write_or_a_new_user_turn(shop):
    stock = call("get_stock", item="rose")
    agent = shop.agent([stock, stock], call("buy", item="rose", quantity=3), stock, "140", stock, "140")
    await agent.run("Buy 3 roses and check the stock", session="s", ask=Asker())
    await agent.run("And now?", session="s")
    assert [name for name, *_ in shop.ran] == ["get_stock", "buy", "get_stock", "get_stock"]
    assert "already made" in last_words(agent, 1)


@pytest.mark.parametrize("options", [{}, {"effect": "read", "polled": True}])
async def test_a_result_that_changes_is_not_a_loop(options):
    result = await Agent(ScriptedModel(*[call("next_ticket")] * 12, "Done."), tools=[counter(**options)]).run("Draw")
    assert (result.status, result.usage.tool_calls) == ("completed", 12)


async def test_an_undeclared_tool_is_stopped_once_arguments_and_result_have_repeated():
    result = await Agent(ScriptedModel(cycle(call("ping"))), tools=[tool(lambda: "pong", name="ping")]).run("Ping")
    assert (result.status, result.usage.tool_calls, result.usage.model_calls) == ("partial", 2, 4)


async def test_a_successful_write_is_not_repeated_by_a_model_even_if_everything_is_approved(shop):
    asker = Asker()
    result = await shop.agent(cycle(call("buy", item="rose", quantity=40))).run("Buy 40 roses", ask=asker)
    assert (result.status, shop.ran, asker.kinds) == ("partial", [("buy", "rose", 40)], ["approve"])


async def test_the_same_write_in_a_later_turn_needs_a_new_approval_that_says_so(shop):
    agent, asker = shop.agent(cycle(call("buy", item="rose", quantity=40), "Bought.")), Asker()
    await agent.run("Buy 40 roses", session="s", ask=asker)
    await agent.run("Do that again", session="s", ask=asker)
    assert [question.data["repeat"] for question in asker.questions] == [False, True]
    assert len(shop.ran) == 2


async def test_ever_new_tool_names_and_empty_replies_count_as_no_progress(shop):
    names = itertools.count()
    for script in (lambda _: call(f"tool_{next(names)}"), cycle("")):
        result = await shop.agent(script, strategy="react").run("Go")
        assert result.status == "failed" and result.usage.model_calls <= 6


async def test_the_loop_guard_can_be_turned_off(shop):
    agent = shop.agent(*[call("get_price", item="rose")] * 6, "12", guards=Guards(loops=False))
    assert (await agent.run("Price of a rose?")).usage.tool_calls == 6


async def test_a_transient_error_of_a_read_is_retried_without_the_model():
    outcomes = [ConnectionError("reset"), ConnectionError("reset"), "up"]

    @tool(effect="read")
    def status() -> str:
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    agent = Agent(ScriptedModel(call("status"), "It is up."), tools=[status], guards=Guards(backoff=0.001))
    await agent.run("Status?")
    assert last_words(agent) == "up"


@pytest.mark.parametrize(
    "error",
    [
        ConnectionError("down"),
        RuntimeError("boom"),
        ToolError("Try later.", code="unavailable"),
        RuntimeError("Unknown error"),
        ToolError("稍后再试", transient=True),
    ],
)
@pytest.mark.parametrize("effect", ["read", None])
async def test_a_tool_that_keeps_failing_alike_is_executed_three_times_whatever_the_arguments(error, effect):
    ran, queries = [], (f"topic {letter}" for letter in "abcdefgh")

    @tool(effect=effect)
    def search(query: str) -> str:
        ran.append(query)
        raise error

    model = ScriptedModel(lambda _: call("search", query=next(queries)))
    agent = Agent(model, tools=[search], guards=Guards(backoff=0.001))
    result = await agent.run("Look it up")
    assert (len(ran), result.status) == (3, "failed") and result.usage.model_calls <= 6
    assert json.loads(last_words(agent))["error"] == "circuit_open" and "another way" in last_words(agent)


@pytest.mark.parametrize(
    "error",
    [
        KeyError,
        lambda key: ToolError("查无此人"),
        lambda key: ToolError("No results"),
        lambda key: ToolError(f"{key} is unavailable this season"),
        lambda key: ValueError("Room 503 is offline"),
        lambda key: ToolError("该优惠券不可用"),
        lambda key: ValueError(f"bad {key}"),
    ],
)
async def test_not_found_does_not_shut_off_a_healthy_tool(error):
    @tool(effect="read")
    def find(name: str) -> str:
        if name != "eve":
            raise error(name)
        return "here"

    names = ["ann", "bob", "cid", "dan", "eve"]
    agent = Agent(ScriptedModel(*(call("find", name=name) for name in names), "Found."), tools=[find])
    assert (await agent.run(f"Find one of {names}")).status == "completed"
    assert last_words(agent) == "here"


async def test_a_huge_result_stays_in_the_journal_and_can_be_searched_and_paged():
    log = "all is well\n" * 450_000 + "the vault code is QX-7731\n"

    def read_on(**args):
        def reply(request):
            cut = next(message.content for message in request.messages if "[Cut:" in message.content)
            return call("read_result", id=cut.split('id "')[1].split('"')[0], **args)

        return reply

    model = ScriptedModel(call("read_log"), read_on(search="vault"), read_on(offset=len(log) - 26), "It is QX-7731.")
    model.context_tokens = 12_000
    agent = Agent(model, tools=[tool(lambda: log, name="read_log", effect="read")])
    result = await agent.run("What is the vault code?")
    assert (result.status, result.findings) == ("completed", [])
    assert all("QX-7731" in last_words(agent, number) for number in (2, 3))
    assert max(len(text_of(request)) for request in model.requests) < 15_000
    assert any(getattr(event, "value", None) == log for event in await agent.journal.events(result.id))


async def test_a_long_history_is_compacted_without_parting_a_call_from_its_result():
    numbers = itertools.count()
    page = tool(lambda: f"page {next(numbers)} " + "word " * 200, name="next_page")
    model = ScriptedModel(*[call("next_page")] * 30, "Read.", context_tokens=4000)
    assert (await Agent(model, tools=[page], strategy="react").run("Read the book")).status == "completed"
    restarts = 0
    for before, after in itertools.pairwise(request for request in model.requests if request.purpose == "act"):
        assert len(text_of(after)) < 12_000 and "Read the book" in text_of(after)
        assert [c.id for m in after.messages for c in m.calls] == [
            m.call_id for m in after.messages if m.role == "tool"
        ]
        if list(after.messages[: len(before.messages)]) != list(before.messages):
            restarts += 1
    assert 0 < restarts < 15 and "page 29" in text_of(model.requests[-1])


async def test_an_overflow_is_compacted_and_retried():
    page = tool(lambda: "word " * 1000, name="read_page")
    model = ScriptedModel(call("read_page"), ContextOverflow("too long"), "Read.")
    assert (await Agent(model, tools=[page], strategy="react").run("Read it")).output == "Read."
    assert len(text_of(model.requests[-1])) < len(text_of(model.requests[1])) / 2


async def test_the_run_says_that_a_service_was_down_even_if_the_model_does_not(shop):
    result = await shop.agent(call("get_weather", city="Oslo"), "It is sunny.").run("Weather in Oslo?")
    assert [(finding.kind, finding.tool) for finding in result.findings] == [("tool_unavailable", "get_weather")]


async def test_a_write_in_another_spelling_is_the_same_write():
    paid = []

    @tool(effect="write")
    def pay(amount: float, currency: str = "USD") -> str:
        paid.append(amount)
        return "paid"

    calls = [call("pay", amount=5), call("pay", amount=5.0), call("pay", amount=5, currency="USD")]
    await Agent(ScriptedModel(*calls, "Paid."), tools=[pay]).run("Pay 5", ask=Asker())
    assert paid == [5]


@pytest.mark.parametrize("planned", [False, True])
async def test_on_off_on_is_no_loop_but_asks_again(planned):
    states, asker = [], Asker()
    switch = tool(lambda on: states.append(on), name="switch", effect="write")
    steps = [{"tool": "switch", "args": {"on": on}} for on in (True, False, True)]
    replies = [{"goal": "Cycle", "steps": steps}] if planned else [call("switch", **step["args"]) for step in steps]
    await Agent(ScriptedModel(*replies, "Done."), tools=[switch]).run("Switch on, off and on", ask=asker)
    assert states == [True, False, True] and asker.questions[-1].data["repeat"]


async def test_rewording_a_query_that_finds_nothing_is_no_progress():
    queries = (f"topic {letter}" for letter in "abcdefgh")
    search = tool(lambda query: [], name="search", effect="read")
    result = await Agent(ScriptedModel(lambda _: call("search", query=next(queries))), tools=[search]).run("Look")
    assert "no progress" in result.error and result.usage.model_calls <= 6
