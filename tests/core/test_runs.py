"""Running, waiting, resuming and cancelling."""

import asyncio
import json
import subprocess
import sys
import textwrap
import threading
from datetime import date

import pytest
from pydantic import BaseModel

from planrail import Agent, Guards, Image, Limits, Run, ToolError, idempotency_key, tool
from planrail.errors import ModelError, ReplayError, RunConflict, RunNotFound, UsageError
from planrail.testing import ScriptedModel, call, replay
from tests.core.shop import Asker, Shop, last_words, plan, step, text_of


class Quote(BaseModel):
    item: str
    total: float


async def test_react_calls_observes_and_answers_while_streaming(shop):
    events = []
    agent = shop.agent(call("get_price", item="rose"), "Fifty roses cost 600.", strategy="react")
    result = await agent.run("What do 50 roses cost?", on_event=events.append)
    assert (result.status, result.output, result.findings) == ("completed", "Fifty roses cost 600.", [])
    assert (result.usage.model_calls, result.usage.tool_calls) == (2, 1)
    assert last_words(agent) == "12"
    assert "".join(event.text for event in events if event.type == "text_delta") == result.output
    assert [events[0].type, events[-1].type] == ["run_started", "run_ended"]


async def test_run_sync_works_inside_a_running_loop(shop):
    assert shop.agent("Hello").run_sync("Hi").output == "Hello"


def test_run_sync_works_inside_an_async_tool_of_another_blocking_run():
    async def consult() -> str:
        return Agent(ScriptedModel("inner")).run_sync("Hi").output

    agent = Agent(ScriptedModel(call("consult"), "outer"), tools=[consult])
    assert agent.run_sync("Go").output == "outer"
    assert last_words(agent) == "inner"


@pytest.mark.parametrize(
    ("proposed", "code", "mentions"),
    [
        (call("get_prize", item="rose"), "unknown_tool", "get_stock"),
        (call("buy", item="rose"), "invalid_arguments", "quantity"),
    ],
)
async def test_a_bad_call_is_answered_with_a_structured_error(shop, proposed, code, mentions):
    agent = shop.agent(proposed, "Sorry.")
    assert (await agent.run("Roses, please")).status == "completed"
    error = json.loads(last_words(agent))
    assert error["error"] == code and mentions in error["message"]
    assert shop.ran == []


async def test_reads_overlap_and_writes_run_alone_in_their_order():
    both_inside, log = threading.Barrier(2, timeout=30), []

    @tool(effect="read")
    def look(name: str) -> str:
        both_inside.wait()
        return name

    @tool(effect="write", approve=False)
    async def change(name: str) -> str:
        log.append(f"+{name}")
        await asyncio.sleep(0.01)
        log.append(f"-{name}")
        return name

    calls = [call("look", name="a"), call("look", name="b"), call("change", name="c"), call("change", name="d")]
    agent = Agent(ScriptedModel(calls, "Done."), tools=[look, change])
    await agent.run("Look at a and b, then change c and d")
    assert [message.content for message in agent.model.requests[-1].messages[-4:]] == ["a", "b", "c", "d"]
    assert log == ["+c", "-c", "+d", "-d"]


async def test_a_waiting_run_is_resumed_by_another_process(shop, tmp_path):
    waiting = await shop.agent(call("buy", item="rose", quantity=40)).run("Buy 40 roses")
    [question] = waiting.questions
    assert (waiting.status, question.kind, shop.ran) == ("waiting", "approve", [])
    assert question.data["tool"] == "buy" and question.data["args"] == {"item": "rose", "quantity": 40}
    program = f"""
        from tests.core.shop import Shop
        shop = Shop()
        result = shop.agent("Bought.").resume_sync({waiting.id!r}, answers={{{question.id!r}: True}})
        print(result.status, result.output, result.usage.model_calls, shop.ran)
    """
    printed = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(program)], capture_output=True, text=True, check=True
    )
    assert printed.stdout.strip() == "completed Bought. 2 [('buy', 'rose', 40)]"
    assert (await shop.agent().resume(waiting.id)).output == "Bought."


async def test_a_wrong_answer_is_refused_and_the_run_still_waits(shop):
    agent = shop.agent(call("buy", item="rose", quantity=40), "Bought.")
    waiting = await agent.run("Buy 40 roses")
    for answers in ({"nonsense": True}, {waiting.questions[0].id: "perhaps"}):
        with pytest.raises(UsageError, match=waiting.questions[0].id):
            await agent.resume(waiting.id, answers=answers)
    assert (await agent.journal.summary(waiting.id)).status == "waiting"
    assert (await agent.resume(waiting.id)).questions == waiting.questions


async def test_a_run_whose_model_failed_resumes_without_repeating_its_work(shop):
    agent = shop.agent(call("get_price", item="rose"), ModelError("The endpoint is down."), "12")
    failed = await agent.run("Price of a rose?")
    assert (failed.status, failed.error) == ("failed", "The endpoint is down.")
    assert (await agent.resume(failed.id)).output == "12"
    assert shop.ran == [("get_price", "rose")]


async def test_other_arguments_stop_a_resume(shop):
    def workflow(item):
        async def quote(run, task):
            await run.tool("get_price", {"item": item})
            return await run.ask("Go on?")

        return quote

    waiting = await shop.agent(strategy=workflow("rose")).run("Quote")
    result = await shop.agent(strategy=workflow("lily")).resume(waiting.id, ask=lambda _: "yes")
    assert result.status == "failed" and 'item="rose"' in result.error and 'item="lily"' in result.error
    assert shop.ran == [("get_price", "rose")]


async def test_an_approval_does_not_cover_arguments_that_the_code_changed(shop):
    def workflow(quantity):
        return lambda run, task: run.tool("buy", {"item": "rose", "quantity": quantity})

    waiting = await shop.agent(strategy=workflow(5)).run("Restock")
    result = await shop.agent(strategy=workflow(500)).resume(waiting.id, answers={waiting.questions[0].id: True})
    assert (result.status, shop.ran) == ("failed", [])


@pytest.mark.parametrize("inner_run", [True, False])
async def test_parallel_branches_replay_by_path_whatever_their_timing(shop, inner_run):
    delays = {"rose": 0.03, "lily": 0}

    async def workflow(run, task):
        async def price(branch, item):
            await asyncio.sleep(delays[item])
            return await branch.tool("get_price", {"item": item})

        if inner_run:
            prices = await run.parallel({item: lambda branch, item=item: price(branch, item) for item in delays})
        else:
            prices = await run.parallel({item: lambda item=item: price(run, item) for item in delays})
        return {**prices, "stamp": await run.record("stamp", lambda: len(shop.ran)), "note": await run.ask("Note?")}

    agent = shop.agent(strategy=workflow)
    waiting = await agent.run("Prices")
    delays.update(rose=0, lily=0.03)
    shop.ran.clear()
    result = await agent.resume(waiting.id, answers={waiting.questions[0].id: "none"})
    assert result.output == {"rose": 12, "lily": 18, "stamp": 2, "note": "none"}
    assert shop.ran == []


async def test_a_failed_call_raises_in_a_workflow_and_an_exception_fails_the_run(shop):
    async def workflow(run, task):
        with pytest.raises(ToolError) as caught:
            await run.tool("get_price", {"item": "fern"})
        raise KeyError(caught.value.code)

    result = await shop.agent(strategy=workflow).run("Go")
    assert (result.status, result.error) == ("failed", "KeyError: 'not_found'")


async def test_cancelling_keeps_the_run_and_it_can_be_resumed():
    entered = asyncio.Event()

    @tool(effect="read")
    async def slow() -> str:
        if not entered.is_set():
            entered.set()
            await asyncio.sleep(600)
        return "ready"

    agent = Agent(ScriptedModel(call("slow"), "Ready."), tools=[slow])
    running = asyncio.create_task(agent.run("Go", id="mine"))
    await entered.wait()
    with pytest.raises(RunConflict):
        await agent.resume("mine")
    await agent.journal.cancel("mine")
    assert (await running).status == "cancelled"
    assert (await agent.resume("mine")).output == "Ready."


async def test_a_write_under_way_is_recorded_when_its_task_is_cancelled():
    entered, ran = asyncio.Event(), []

    @tool(effect="write", approve=False)
    async def charge() -> str:
        ran.append(idempotency_key())
        entered.set()
        await asyncio.sleep(0.05)
        return "charged"

    agent = Agent(ScriptedModel(call("charge"), "Charged."), tools=[charge])
    running = asyncio.create_task(agent.run("Charge", id="mine"))
    await entered.wait()
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert (await agent.journal.summary("mine")).status == "cancelled"
    assert (await agent.resume("mine")).status == "completed" and len(ran) == 1


@pytest.mark.parametrize(("answer", "executions"), [("done", 1), ("retry", 2)])
async def test_a_write_whose_own_client_timed_out_needs_a_decision(answer, executions):
    ran = []

    @tool(effect="write")
    def charge() -> str:
        ran.append(1)
        if len(ran) == 1:
            raise TimeoutError("no reply from the bank")
        return "charged"

    asker = Asker(outcome=answer)
    result = await Agent(ScriptedModel(call("charge"), "Charged."), tools=[charge]).run("Charge", ask=asker)
    assert (result.status, asker.kinds, len(ran)) == ("completed", ["approve", "outcome"], executions)


async def test_the_output_schema_is_kept_off_turns_that_offer_tools(shop):
    agent = shop.agent(
        call("get_price", item="rose"), "They cost 600.", {"item": "rose"}, {"item": "rose", "total": 600}
    )
    result = await agent.run("What do 50 roses cost?", output=Quote)
    assert result.output == Quote(item="rose", total=600)
    assert [(bool(r.tools), bool(r.schema)) for r in agent.model.requests] == [(True, False)] * 2 + [(False, True)] * 2
    assert "total" in last_words(agent)
    assert (await Shop().agent().resume(result.id)).output == result.output


@pytest.mark.parametrize(
    ("kind", "replies", "expected"),
    [
        (int, ["64"], 64),
        (list[str], ['```json\n["a", "b",]\n```'], ["a", "b"]),
        (date, ["It is on the day given.", {"value": "2027-03-09"}], date(2027, 3, 9)),
        (bool, ["true"], True),
    ],
)
async def test_the_output_may_be_of_any_type(kind, replies, expected):
    assert (await Agent(ScriptedModel(*replies)).run("64, 2027-03-09?", output=kind)).output == expected


async def test_an_answer_that_never_fits_its_type_is_no_success():
    result = await Agent(ScriptedModel(lambda _: "no idea")).run("Quote?", output=Quote)
    assert (result.status, result.output) == ("failed", None) and "output type" in result.error


@pytest.mark.parametrize("strategy", ["auto", "react", "plan", "decompose"])
async def test_a_session_is_remembered_by_every_strategy_and_any_agent(shop, strategy):
    await shop.agent(call("get_order", order_id="A-1042"), "It holds tulips.").run("Show order A-1042", session="s")
    later = Shop().agent(lambda _: "More.", strategy=strategy)
    await later.run("More of those", session="s")
    seen = text_of(later.model.requests[0])
    assert "Show order A-1042" in seen and "It holds tulips." in seen and '"quantity": 14' in seen
    other = Shop().agent("Which?")
    await other.run("More of those", session="another")
    assert "A-1042" not in text_of(other.model.requests[0])


async def test_an_agent_as_a_tool_passes_up_its_questions_and_shares_the_limits(shop):
    buyer = shop.agent(call("buy", item="rose", quantity=40), "Bought.", name="buyer", description="Buys flowers.")
    boss = Agent(
        ScriptedModel(call("buyer", task="Buy 40 roses"), "All done."), tools=[buyer], limits=Limits(model_calls=3)
    )
    events = []
    waiting = await boss.run("Have 40 roses bought", on_event=events.append)
    assert [question.data["tool"] for question in waiting.questions] == ["buy"]
    assert any(event.key.startswith("auto#0/tool:buyer#0/") for event in events)
    stopped = await boss.resume(waiting.id, answers={waiting.questions[0].id: True})
    assert stopped.status == "partial" and "model_calls=3" in stopped.error
    assert (await boss.replace(limits=Limits()).resume(waiting.id)).output == "All done."
    assert shop.ran == [("buy", "rose", 40)]


async def test_a_value_invented_for_another_agent_is_still_invented(shop):
    invented = call("buy", item="rose", quantity=73)
    buyer = shop.agent(invented, invented, name="buyer")
    result = await Agent(ScriptedModel(call("buyer", task="Buy 73 roses")), tools=[buyer]).run("Get some roses")
    assert [question.kind for question in result.questions] == ["approve"]
    assert result.questions[0].data["sources"][-1]["origin"] == "untraced"


async def test_a_tool_can_take_the_run_and_ask():
    @tool
    async def confirm_address(run: Run) -> str:
        return await run.ask("Where to?")

    agent = Agent(ScriptedModel(call("confirm_address"), "Noted."), tools=[confirm_address])
    waiting = await agent.run("Ship it")
    await agent.resume(waiting.id, answers={waiting.questions[0].id: "Lima"})
    assert last_words(agent) == "Lima"


def test_replay_needs_no_model_or_tool_and_notices_changed_code(shop):
    first = shop.agent(plan(step("p", "get_price", item="rose"), output="{{p}}")).run_sync("Price of a rose?")
    fresh = Shop()
    assert (replay(fresh.agent(), first.id).output, fresh.ran) == ("12", [])

    recorded = shop.agent(strategy=lambda run, _: run.tool("get_price", {"item": "rose"})).run_sync("Go")
    with pytest.raises(ReplayError, match="get_stock"):
        replay(fresh.agent(strategy=lambda run, _: run.tool("get_stock", {"item": "rose"})), recorded.id)


@pytest.mark.parametrize("hook", ["tool", "before_call", "approve"])
async def test_a_reply_is_stored_before_a_tool_or_a_hook_can_take_its_time(hook):
    seen, heard = [], []

    async def look(*_):
        seen.append([event.type for event in await agent.journal.events("r")])

    async def peek():
        await look()

    agent = Agent(
        ScriptedModel(call("peek"), "Done."),
        tools=[tool(peek, effect="read", approve=look if hook == "approve" else None)],
        guards=Guards(before_call=[look] if hook == "before_call" else []),
        strategy="react",
        journal=":memory:",
    )
    await agent.run("Peek", id="r", on_event=heard.append)
    assert seen[0] == ["run_started", "model_replied", *(["tool_started"] if hook == "tool" else [])]
    assert [event for event in heard if event.seq] == await agent.journal.events("r")


async def test_a_reply_whose_call_meets_a_limit_is_not_paid_for_again(shop):
    agent = shop.agent(call("get_price", item="rose"), "12", strategy="react", limits=Limits(tool_calls=0))
    stopped = await agent.run("What does a rose cost?")
    result = await agent.replace(limits=Limits()).resume(stopped.id)
    assert (stopped.status, result.output, result.usage.model_calls) == ("failed", "12", 2)


def test_an_image_is_known_by_its_bytes_and_a_sound_is_not_one(tmp_path):
    (tmp_path / "rose").write_bytes(b"RIFF\n\0\0\0WEBPVP8 ")
    (tmp_path / "note").write_bytes(b"RIFF\n\0\0\0WAVEfmt ")
    assert Image.load(tmp_path / "rose").url.startswith("data:image/webp;base64,")
    with pytest.raises(UsageError, match="not a PNG"):
        Image.load(tmp_path / "note")


async def test_a_broken_listener_does_not_stop_the_run_and_a_broken_ask_keeps_it(shop):
    agent = shop.agent(call("buy", item="rose", quantity=40), "Bought.")
    failed = await agent.run("Buy 40 roses", on_event=lambda _: 1 / 0, ask=lambda _: 1 / 0)
    assert failed.status == "failed" and "`ask` callback" in failed.error
    assert (await agent.resume(failed.id, ask=Asker())).status == "completed"


async def test_an_empty_task_a_taken_id_and_an_unknown_id_are_refused(shop):
    agent = shop.agent("Hello")
    await agent.run("Hi", id="one")
    with pytest.raises(UsageError, match="empty"):
        await agent.run("  ")
    with pytest.raises(RunConflict, match="exists"):
        await agent.run("Hi", id="one")
    with pytest.raises(RunNotFound):
        await agent.resume("two")


@pytest.mark.parametrize("style", ["gather", "swallow", "group"])
async def test_a_workflow_on_bare_asyncio_still_waits_and_loses_nothing(shop, style):
    async def workflow(run, task):
        calls = [run.tool("buy", {"item": item, "quantity": 5}) for item in ("rose", "lily")]
        if style != "group":
            return await asyncio.gather(*calls, return_exceptions=style == "swallow")
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each) for each in calls]
        return [task.result() for task in tasks]

    agent = shop.agent(strategy=workflow)
    result, kinds = await agent.run("Restock"), set()
    while result.status == "waiting":
        kinds |= {question.kind for question in result.questions}
        result = await agent.resume(result.id, answers={result.questions[-1].id: True})
    assert (result.output, kinds, len(shop.ran)) == (["bought", "bought"], {"approve"}, 2)


async def test_done_settles_an_idempotent_write_that_kept_timing_out():
    ran = []

    @tool(effect="write", idempotent=True, approve=False)
    def charge() -> str:
        ran.append(idempotency_key())
        raise TimeoutError

    agent = Agent(ScriptedModel(call("charge"), "Charged."), tools=[charge], guards=Guards(backoff=0))
    waiting = await agent.run("Charge")
    assert (await agent.resume(waiting.id, answers={waiting.questions[0].id: "done"})).status == "completed"
    assert len(ran) == 3 and len(set(ran)) == 1
