"""Interrupts, and every way in which a resume can arrive."""

import asyncio
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from planrail.testing import call
from tests.ag_ui_app.conftest import dismissed, of_type, post, resolved, said, serving
from tests.ag_ui_app.shop import ORDER, ORDERING, orders_once

ASK = "Order 5 of rose"


async def two_questions(run, task):
    return f"{await run.ask('Which city?')} on {await run.ask('Which day?')}"


async def test_an_approval_is_an_interrupt_and_its_call_is_announced_once_across_a_restart(shop, tab):
    async with serving(shop.agent(ORDER)) as url:
        page = await tab(url).run(ASK)
    [interrupt] = page.interrupts
    assert interrupt["toolCallId"] == of_type(page.events, "TOOL_CALL_START")[0]["toolCallId"]
    assert (interrupt["reason"], interrupt["metadata"]["question"]["data"]["args"]) == ("tool_call", ORDER.args)
    assert shop.orders == []
    async with serving(shop.agent("Done.")) as page.url:
        assert (await tab(page.url).run()).interrupts == [interrupt]
        await page.answer(True)
    assert not of_type(page.events, "TOOL_CALL_START")
    assert page.screen == [f"user: {ASK}", ORDERING, "tool: ordered", "assistant: Done."]
    async with serving(shop.agent()) as page.url:
        await page.run(resume=[resolved(interrupt, "yes")])
    assert (page.outcome, len(page.screen), shop.orders) == ("success", 4, ["5 rose"])


@pytest.mark.parametrize(
    ("payload", "orders"),
    [
        ("yes", ["5 rose"]),
        ("好的", ["5 rose"]),
        ({"approved": True}, ["5 rose"]),
        ({"quantity": 2}, ["2 rose"]),
        ({"approved": True, "editedArgs": {"item": "rose", "quantity": 2}}, ["2 rose"]),
        (False, []),
        ({"reject": "Too many"}, []),
        ({"approved": False}, []),
        ({"approved": False, "editedArgs": {"quantity": 2}, "reason": "Too many"}, []),
    ],
)
async def test_the_payload_is_the_answer(shop, tab, payload, orders):
    agent = shop.agent(orders_once)
    async with serving(agent) as url:
        page = await (await tab(url).run(ASK)).answer(payload)
    assert (page.outcome, shop.orders) == ("success", orders)
    assert ('"quantity":2' in page.screen[1]) == (orders == ["2 rose"])
    assert ("Too many" in str(agent.model.requests[-1].messages)) == ("Too many" in str(payload))


@pytest.mark.parametrize("payload", [None, "perhaps", 7, {"approved": "no"}, {}, "{}", {"args": {}}])
async def test_a_payload_that_is_no_answer_leaves_the_question_open(shop, tab, payload):
    async with serving(shop.agent(orders_once)) as url:
        page = await tab(url).run(ASK)
        refusal = await post(url, resume=[resolved(page.interrupts[0], payload)])
        assert (refusal[-1]["code"], shop.orders) == ("bad_resume", [])
        await page.answer(True)
    assert shop.orders == ["5 rose"]


async def test_a_resume_sent_many_times_to_two_processes_writes_once(shop):
    command = [sys.executable, "-m", "tests.ag_ui_app.shop", shop.journal.parent]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": Path(__file__).parents[2]}
    with ExitStack() as stack:
        servers = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(2)]
        urls = [server.stdout.readline().strip() for server in servers] * 3
        for turn in range(3):
            message = said(ASK)
            asked = await asyncio.gather(*(post(url, message, thread=str(turn)) for url in urls))
            resume = [resolved(asked[0][-1]["outcome"]["interrupts"][0], True)]
            done = await asyncio.gather(*(post(url, message, thread=str(turn), resume=resume) for url in urls))
            assert [events[-1].get("result") for events in done] == ["Done."] * 6
            assert not any(of_type(events, "TOOL_CALL_START") for events in done)
    assert shop.orders == ["5 rose"] * 3


async def test_an_old_resume_does_not_answer_the_next_question(shop, tab):
    async with serving(shop.agent(ORDER, call("order", item="lily", quantity=5))) as url:
        page = await tab(url).run("Order 5 of rose, then 5 of lily")
        [first] = page.interrupts
        await page.answer(True)
        again = await post(url, resume=[resolved(first, True)])
        changed = await post(url, resume=[resolved(first, False)])
    assert again[-1]["outcome"]["interrupts"] == page.interrupts != [first]
    assert (changed[-1]["code"], shop.orders) == ("bad_resume", ["5 rose"])


async def test_an_old_resume_does_not_answer_a_question_that_was_asked_again(shop, tab):
    async with serving(shop.agent(orders_once)) as url:
        page = await tab(url).run(ASK)
        [first] = page.interrupts
        await page.answer({"quantity": "lots"})
        assert page.interrupts[0]["metadata"]["question"]["id"] == first["metadata"]["question"]["id"]
        assert (await post(url, resume=[resolved(first, True)]))[-1]["code"] == "bad_resume"
        assert shop.orders == []
        await page.answer({"quantity": 3})
    assert shop.orders == ["3 rose"]


async def test_a_new_message_withdraws_an_approval_for_good(shop, tab):
    async with serving(shop.agent(ORDER, "Nothing was ordered.")) as url:
        page = await tab(url).run(ASK)
        await tab(url).run("Never mind")
        await page.answer(True)
        assert page.outcome == "error: bad_resume"
        await page.run(resume=[dismissed(page.interrupts[0])])
    assert page.screen[-2:] == ["user: Never mind", "assistant: Nothing was ordered."]
    assert (page.interrupts, shop.orders) == ([], [])
    assert page.screen[2].startswith('tool: {"error"')


async def test_dismissing_an_approval_is_a_no_and_with_a_message_moves_on(shop, tab):
    async with serving(shop.agent(ORDER, "Not ordered.", ORDER, "Hello.")) as url:
        page = await tab(url).run(ASK)
        await page.run(resume=[dismissed(page.interrupts[0])])
        assert page.screen[-1] == "assistant: Not ordered."
        other = await tab(url, thread="other").run(ASK)
        await other.run("Just say hello", resume=[dismissed(other.interrupts[0])])
    assert other.screen[1:] == [ORDERING, 'tool: {"error":"not_run"}', "user: Just say hello", "assistant: Hello."]
    assert shop.orders == []


async def test_dismissing_a_question_that_needs_a_value_cancels_the_run(shop, tab):
    async with serving(shop.agent(strategy=two_questions)) as url:
        page = await tab(url).run("Book")
        await page.run(resume=[dismissed(page.interrupts[0])])
    assert page.outcome == "cancelled"


async def test_a_rejected_plan_is_no_error(shop, tab):
    plan = {"steps": [{"id": "buy", "tool": "order", "args": ORDER.args}]}
    async with serving(shop.agent(plan, strategy="plan")) as url:
        page = await (await tab(url).run(ASK)).answer(False)
    assert (page.outcome, page.interrupts, shop.orders) == ("cancelled", [], [])


async def test_questions_can_be_answered_one_at_a_time(shop, tab):
    async with serving(shop.agent([ORDER, call("order", item="lily", quantity=5)], "Done.")) as url:
        page = await tab(url).run("Order 5 of rose and 5 of lily")
        rose, lily = page.interrupts
        assert (await post(url, resume=[resolved(rose, True)]))[-1]["outcome"]["interrupts"] == [lily]
        assert (await post(url, resume=[resolved(lily, True), dismissed(lily)]))[-1]["code"] == "bad_resume"
        await page.run(resume=[resolved(rose, True), dismissed(lily)])
    assert (page.outcome, shop.orders) == ("success", ["5 rose"])


@pytest.mark.parametrize(("content", "payload"), [("yes", None), ("forged", True)])
async def test_a_result_that_is_both_a_message_and_in_the_resume_counts_once(shop, tab, content, payload):
    async with serving(shop.agent(orders_once)) as url:
        page = await tab(url).run(ASK)
        [interrupt] = page.interrupts
        entry = {name: value for name, value in resolved(interrupt, payload).items() if value is not None}
        result = {"id": "r", "role": "tool", "toolCallId": interrupt["toolCallId"], "content": content}
        await page.run(result, resume=[entry])
    assert page.screen == [f"user: {ASK}", ORDERING, "tool: ordered", "assistant: Done."]
    assert shop.orders == ["5 rose"]


async def test_a_tool_message_alone_approves_nothing(shop):
    async with serving(shop.agent(orders_once)) as url:
        [interrupt] = (await post(url, said(ASK)))[-1]["outcome"]["interrupts"]
        events = await post(url, {"id": "r", "role": "tool", "toolCallId": interrupt["toolCallId"], "content": "yes"})
    assert (events[-1]["outcome"]["interrupts"], shop.orders) == ([interrupt], [])


async def test_a_message_that_only_shows_the_answer_starts_no_turn(shop, tab):
    agent = shop.agent(strategy=two_questions)
    async with serving(agent) as url:
        page = await tab(url).run("Book")
        await page.answer("Paris", "Paris")
        await page.answer("Monday", "Monday")
    assert page.screen == ["user: Book", "user: Paris", "user: Monday", "assistant: Paris on Monday"]
    assert len(await agent.journal.runs()) == 1


async def test_an_answer_and_a_new_message_are_both_acted_on(shop, tab):
    async with serving(shop.agent(ORDER, "Done.", "We open at nine.")) as url:
        page = await (await tab(url).run(ASK)).answer(True, "When do you open?")
    assert page.screen[2:] == [
        "tool: ordered",
        "assistant: Done.",
        "user: When do you open?",
        "assistant: We open at nine.",
    ]


async def test_a_message_stops_a_run_although_the_client_has_to_repeat_its_resume(shop, tab):
    agent = shop.agent(ORDER, call("stock", item="rose"), "Stopped.")
    async with serving(agent) as url:
        page = await tab(url).run(ASK)
        resume = [resolved(page.interrupts[0], True)]
        await page.run(resume=resume, leave_at="TOOL_CALL_END")
        await page.run("Stop!", resume=resume)
    assert page.screen[-1] == "assistant: Stopped."
    assert [run.status for run in await agent.journal.runs()] == ["completed", "cancelled"]


async def test_an_answer_that_is_overtaken_after_its_check_does_not_reach_the_next_question(shop, monkeypatch):
    agent = shop.agent(orders_once)
    store = agent.journal.store.answer

    async def overtaken(run_id, answers, **options):
        monkeypatch.undo()
        await agent.resume(run_id, answers=dict.fromkeys(answers, '{"quantity": "lots"}'))
        await store(run_id, answers, **options)

    async with serving(agent) as url:
        [interrupt] = (await post(url, said(ASK)))[-1]["outcome"]["interrupts"]
        monkeypatch.setattr(agent.journal.store, "answer", overtaken)
        events = await post(url, resume=[resolved(interrupt, True)])
    assert (events[-1]["code"], shop.orders) == ("bad_resume", [])


@pytest.mark.parametrize(
    ("task", "words"), [(ASK, '"maybe" does not answer'), ("请帮我订购 5 枝 rose", "不是对该问题的回答")]
)
async def test_the_person_is_told_what_was_wrong_with_an_answer(shop, tab, task, words):
    async with serving(shop.agent(orders_once)) as url:
        page = await (await tab(url).run(task)).answer("maybe")
    assert words in page.events[-1]["message"]
    assert len(page.interrupts) == 1


async def test_a_failure_after_a_steer_withdrew_an_approval_is_no_cancellation(shop, tab):
    agent = shop.agent(ORDER, RuntimeError("no route to db-7 at /srv/app"))
    async with serving(agent) as url:
        await tab(url).run(ASK)
        [run] = await agent.journal.runs()
        await agent.steer(run.id, "Make it lilies")
        page = await tab(url).run()
    assert page.outcome == "error: failed"
    assert page.events[-1]["message"] == f"I could not finish this task (run {run.id})."
    assert "/srv/app" not in str(page.events)
    assert "/srv/app" in (await agent.journal.events(run.id))[-1].error
