"""What the real client shows: text, calls, plans, drafts, and a thread that it comes back to."""

import asyncio
import json

import pytest

from planrail import Agent, Limits, tool
from planrail.errors import Incomplete, ModelError
from planrail.messages import Message, ModelReply
from planrail.testing import ScriptedModel, call
from tests.ag_ui_app.conftest import dismissed, of_type, post, said, serving
from tests.ag_ui_app.shop import ORDER, ORDERING

PRICE = call("price", item="rose")
PRICING = ['call: price {"item":"rose"}', "tool: 12"]
STOCK = call("stock", item="rose")


class Streaming(ScriptedModel):
    """Each reply is a list of pieces of text, `None` to start again, and events to wait for."""

    async def complete(self, request, on_delta=None):
        text = ""
        for piece in self._next(request):
            if isinstance(piece, asyncio.Event):
                await piece.wait()
            else:
                on_delta("text" if piece else "reset", piece or "")
                text = text + piece if piece else ""
        return ModelReply(Message("assistant", text))


async def until(agent, status):
    async with asyncio.timeout(20):
        while (await agent.journal.runs())[0].status != status:
            await asyncio.sleep(0.02)


async def test_text_streams_calls_show_and_the_thread_is_a_session(shop, tab):
    agent = shop.agent(PRICE, "A rose costs 12.", "不客气。")
    async with serving(agent) as url:
        page = await tab(url).run("What does a rose cost?")
        assert len(of_type(page.events, "TEXT_MESSAGE_CONTENT")) == 3
        assert (page.outcome, page.events[-1]["result"]) == ("success", "A rose costs 12.")
        assert page.messages[-1]["name"] == "shop"
        await page.run("谢谢")
    first = ["user: What does a rose cost?", *PRICING, "assistant: A rose costs 12."]
    assert page.screen == [*first, "user: 谢谢", "assistant: 不客气。"]
    assert not of_type(page.events, "MESSAGES_SNAPSHOT")
    assert "A rose costs 12." in [message.content for message in agent.model.requests[-1].messages]
    assert {(run.user, run.status) for run in await agent.journal.runs()} == {("ana", "completed")}


async def test_a_corrected_answer_and_words_before_a_call_leave_the_screen(shop, tab):
    agent = shop.agent("Hello.", ["Let me look.", PRICE], "A rose costs 4817.", "A rose costs 12.")
    async with serving(agent) as url:
        page = await tab(url).run({"id": "hi", "role": "assistant", "content": "Welcome!"}, "Hi")
        await page.run("What does a rose cost?")
    assert "4817" in "".join(event["delta"] for event in of_type(page.events, "TEXT_MESSAGE_CONTENT"))
    before = ["assistant: Welcome!", "user: Hi", "assistant: Hello."]
    assert page.screen == [*before, "user: What does a rose cost?", *PRICING, "assistant: A rose costs 12."]


async def test_a_draft_that_starts_again_is_taken_away_before_the_run_ends(shop, tab):
    async with serving(shop.agent(model=Streaming(["Wrong", None, "Right", asyncio.Event()]))) as url:
        page = await tab(url).run("Hi", leave_at="MESSAGES_SNAPSHOT")
    assert page.screen == ["user: Hi", "assistant: Right"]


async def test_a_plan_shows_its_steps_and_calls(shop, tab):
    steps = [
        {"id": "cost", "tool": "price", "args": {"item": "rose"}},
        {"id": "buy", "tool": "order", "args": {"item": "rose", "quantity": 5}, "after": ["cost"]},
    ]
    async with serving(shop.agent({"goal": "Buy", "steps": steps}, "Done.", strategy="plan")) as url:
        page = await tab(url).run("Order 5 of rose")
        assert [each["reason"] for each in page.interrupts] == ["confirmation"]
        await page.answer(True)
        assert [event["stepName"] for event in of_type(page.events, "STEP_FINISHED")][-1] == "buy"
        assert page.screen[1:5] == [*PRICING, ORDERING, "tool: ordered"]
        fresh = await tab(url).run()
    for each in page, fresh:
        [plan] = each.activity("plan")
        assert [(step["id"], step["state"]) for step in plan["steps"]] == [("cost", "done"), ("buy", "done")]
    assert shop.orders == ["5 rose"]


@pytest.mark.parametrize("strategy", ["program", "auto"])
async def test_a_programs_calls_show_once_although_it_was_rehearsed(shop, tab, strategy):
    program = '```python run\ncost = price(item="rose")\norder(item="rose", quantity=5)\nprint(cost)\n```'
    async with serving(shop.agent(program, "Done.", strategy=strategy)) as url:
        page = await tab(url).run("Order 5 of rose")
        assert "order" in page.interrupts[0]["message"]
        await page.answer(True)
    assert page.screen == ["user: Order 5 of rose", *PRICING, ORDERING, "tool: ordered", "assistant: Done."]


async def test_a_closed_tab_loses_nothing_and_a_new_one_gets_the_whole_thread(shop, tab):
    agent = shop.agent("Hello.", STOCK, "There are 70.")
    async with serving(agent) as url:
        page = await tab(url).run("Hi")
        await page.run("How many roses?", leave_at="TOOL_CALL_END")
        shop.counted.set()
        await until(agent, "completed")
        fresh = await tab(url).run()
        await page.run()
        again = await fresh.run()
    asked = ["user: How many roses?", 'call: stock {"item":"rose"}', "tool: 70", "assistant: There are 70."]
    assert page.screen == again.screen == ["user: Hi", "assistant: Hello.", *asked]
    assert len(agent.model.requests) == 3


async def test_a_tab_that_comes_back_in_mid_sentence_gets_all_of_it_once(shop, tab, monkeypatch):
    monkeypatch.setattr("planrail.serving.responses.KEEP_ALIVE_SECONDS", 0.01)  # The client must skip these too.
    go_on = asyncio.Event()
    async with serving(shop.agent(model=Streaming(["Half ", go_on, "and half."]))) as url:
        page = await tab(url).run("Hi", leave_at="TEXT_MESSAGE_CONTENT")
        await page.run(leave_at="TEXT_MESSAGE_CONTENT")
        assert page.screen == ["user: Hi", "assistant: Half "]
        asyncio.get_running_loop().call_later(0.5, go_on.set)
        await page.run()
    assert page.screen == ["user: Hi", "assistant: Half and half."]


async def test_a_run_that_a_restart_cut_off_goes_on_when_its_client_is_back(shop, tab):
    async with serving(shop.agent(STOCK)) as url:
        page = await tab(url).run("How many roses?", leave_at="TOOL_CALL_END")
    shop.counted.set()
    async with serving(shop.agent("There are 70.")) as page.url:
        await page.run()
    assert page.screen[1:] == ['call: stock {"item":"rose"}', "tool: 70", "assistant: There are 70."]
    assert not of_type(page.events, "TOOL_CALL_START")


async def test_a_turn_from_another_tab_takes_its_place_in_the_thread(shop, tab):
    async with serving(shop.agent("One.", "Two.", "Three.")) as url:
        page = await tab(url).run("a")
        await tab(url).run("b")
        await page.run("c")
    assert page.screen == ["user: a", "assistant: One.", "user: b", "assistant: Two.", "user: c", "assistant: Three."]


async def test_half_a_sentence_is_mended_although_the_thread_has_gone_on_since(shop, tab):
    go_on = asyncio.Event()
    agent = shop.agent(model=Streaming(["Half ", go_on, "and half."], ["Two."], ["Three."]))
    async with serving(agent) as url:
        page = await tab(url).run("a", leave_at="TEXT_MESSAGE_CONTENT")
        go_on.set()
        await until(agent, "completed")
        await tab(url).run("b")
        await page.run("c")
    assert page.screen[1::2] == ["assistant: Half and half.", "assistant: Two.", "assistant: Three."]


async def test_a_thread_of_an_agent_with_no_name_outlasts_a_change_of_its_tools(shop, tab):
    async with serving(shop.agent("Hello.", name=None)) as url:
        await tab(url).run("Hi")
    async with serving(shop.agent(name=None, tools=[])) as url:
        assert (await tab(url).run()).screen == ["user: Hi", "assistant: Hello."]


async def test_a_new_message_stops_a_run_at_work(shop, tab):
    agent = shop.agent([STOCK, ORDER], "Stopped.")
    async with serving(agent) as url:
        page = await tab(url).run("Count, then order 5 of rose", leave_at="TOOL_CALL_END")
        await page.run("Stop!")
    assert page.screen[-2:] == ["user: Stop!", "assistant: Stopped."]
    assert [run.status for run in await agent.journal.runs()] == ["completed", "cancelled"]
    assert shop.orders == []


async def test_a_failure_is_an_error_and_sending_again_goes_on_from_it(shop, tab):
    async with serving(shop.agent(PRICE, ModelError("The model is away."), "It costs 12.")) as url:
        page = await tab(url).run("Price of a rose?")
        fresh = await tab(url).run()
        for each in page, fresh:
            assert (each.outcome, each.screen) == ("error: failed", ["user: Price of a rose?", *PRICING])
            assert "The model is away." not in str(each.events)
        await page.run()
    assert page.screen == ["user: Price of a rose?", *PRICING, "assistant: It costs 12."]


async def test_a_limit_does_not_look_like_success(shop, tab):
    async with serving(shop.agent(PRICE, call("price", item="lily"), limits=Limits(tool_calls=1))) as url:
        page = await tab(url).run("Price of a rose and a lily?")
    assert page.outcome == "error: partial"
    assert not any(line.startswith("assistant: ") for line in page.screen)


async def test_a_strategy_that_falls_short_still_speaks_to_the_user(shop, tab):
    async def sold_out(run, task):
        raise Incomplete("Supplier 7 has none.", output="玫瑰卖完了。")

    async with serving(shop.agent(strategy=sold_out)) as url:
        page = await tab(url).run("我要玫瑰")
    assert (page.outcome, page.screen[-1]) == ("error: partial", "assistant: 玫瑰卖完了。")
    assert page.events[-1]["message"].startswith("未能完成")


async def test_a_failed_write_is_a_finding_whatever_the_answer_says(shop, tab):
    @tool(effect="write", approve=False)
    def close_shop() -> None:
        """Close the shop."""
        raise OSError("The door is stuck.")

    async with serving(shop.agent(call("close_shop"), lambda _: "Closed.", tools=[close_shop])) as url:
        page = await tab(url).run("Close the shop")
    assert [each["tool"] for each in page.activity("findings")[0]["findings"]] == ["close_shop"]


async def test_huge_results_are_cut_so_that_the_browser_can_send_its_thread_back(shop):
    @tool(effect="read", free=["number"])
    def page(number: int) -> str:
        """A page."""
        return f"{number} " + "x" * 60_000

    agent = shop.agent([call("page", number=number) for number in range(30)], lambda _: "Read.", tools=[page])
    async with serving(agent) as url:
        events = await post(url, said("Read it all"))
    results = [event["content"] for event in of_type(events, "TOOL_CALL_RESULT")]
    assert len(results) == 30 and all(each.endswith("…") for each in results)
    assert len(json.dumps(results)) < 1_100_000


async def test_each_answer_names_its_speaker_and_a_specialist_can_read_the_screen(shop, tab):
    billing = Agent(ScriptedModel(call("read_user_screen"), "The one for May?"), name="billing", strategy="react")
    async with serving(shop.agent("Hello.", call("transfer_to_billing"), handoffs=[billing])) as url:
        page = await tab(url).run("Hi")
        await page.run("About this invoice", state={"invoice": "May"})
        fresh = await tab(url).run()
    for each in page, fresh:
        assert [message["name"] for message in each.messages if "name" in message] == ["shop", "billing"]
    assert 'tool: {"state": {"invoice": "May"}}' in page.screen


async def test_a_steer_from_elsewhere_shows_and_its_withdrawn_approval_cannot_be_given(shop, tab):
    agent = shop.agent(ORDER, "Nothing was ordered.")
    async with serving(agent) as url:
        page = await tab(url).run("Order 5 of rose")
        await agent.steer((await agent.journal.runs())[0].id, "Do not order")
        assert (await page.answer(True)).outcome == "error: bad_resume"
        await page.run(resume=[dismissed(page.interrupts[0])])
    assert (page.screen[-2:], shop.orders) == (["user: Do not order", "assistant: Nothing was ordered."], [])
