"""What an application with many users needs: context, instructions, history, results, streams and clear errors."""

import asyncio
import subprocess
import sys
from datetime import date

import pytest
from pydantic import BaseModel, Field, SecretStr

from planrail import Agent, Guards, Limits, Message, Run, tool
from planrail.errors import Incomplete, ModelError, UsageError
from planrail.events import RunEnded, TextDelta, ToolStarted
from planrail.testing import ScriptedModel, call, replay
from tests.core.shop import Asker, plan, step, text_of

DESK = """
import sys
from pydantic import BaseModel
from planrail import Agent, Run, tool
from planrail.testing import ScriptedModel, call

class Customer(BaseModel):
    name: str

@tool(effect="write")
def refund(run: Run) -> str:
    "Refund the last order."
    print("as", run.context.name)
    return "refunded"

if sys.argv[2:]:
    agent = Agent(ScriptedModel("Done."), tools=[refund], journal=sys.argv[1])
    assert agent.resume_sync("r", ask=lambda question: True).status == "completed"
else:
    agent = Agent(ScriptedModel(call("refund")), tools=[refund], journal=sys.argv[1])
    assert agent.run_sync("Refund me", id="r", context=Customer(name="ana")).status == "waiting"
"""


@tool(effect="read")
def who_am_i(run: Run) -> bool:
    """Say whether the user is signed in."""
    return run.context["user"] == "ana-7731"


def test_a_write_approved_in_another_process_runs_with_the_context_of_its_run(tmp_path):
    command = [sys.executable, "-c", DESK, str(tmp_path / "runs.db")]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == ""
    assert subprocess.run([*command, "approve"], capture_output=True, text=True, check=True).stdout == "as ana\n"


async def test_context_reaches_a_nested_agents_tools_and_no_model():
    inner = Agent(ScriptedModel(call("who_am_i"), "Yes."), tools=[who_am_i], name="desk")
    outer = Agent(ScriptedModel(call("desk", task="Check"), "Yes."), tools=[inner])
    result = await outer.run("Am I signed in?", context={"user": "ana-7731"})
    assert [each.value for each in result.calls if each.tool == "who_am_i"] == [True]
    assert "ana-7731" not in repr([outer.model.requests, inner.model.requests, result.messages])


async def test_concurrent_runs_keep_their_own_context_with_its_types():
    class Visit(BaseModel):
        day: date = Field(alias="on")

    async def workflow(run, task):
        await asyncio.sleep(0)
        run.context.day = None
        return run.context.day.day

    agent = Agent(ScriptedModel(), strategy=workflow)
    results = await asyncio.gather(*(agent.run("When?", context=Visit(on=date(2027, 1, n))) for n in range(1, 9)))
    assert [result.output for result in results] == list(range(1, 9))


@pytest.mark.parametrize(("asks_first", "error"), [(False, "timeout"), (True, None)])
async def test_a_tool_that_takes_the_run_has_a_timeout_until_it_calls_the_run(asks_first, error):
    @tool(effect="read", timeout=0.02)
    async def look_up(run: Run) -> str:
        """Look the user up."""
        if asks_first:
            await run.ask("Really?")
        await asyncio.sleep(0.1 if asks_first else 60)
        return run.context

    agent = Agent(ScriptedModel(call("look_up"), "Done."), tools=[look_up], guards=Guards(retries=0))
    assert (await agent.run("Who am I?", context="ana", ask=lambda question: "Yes")).calls[0].error == error


class Login(BaseModel):
    token: SecretStr


@pytest.mark.parametrize(
    ("context", "named"),
    [({"db": object()}, "context holds a object"), ({1: "a"}, "context"), (Login(token="s"), "context.token")],
)
async def test_a_context_that_would_not_come_back_is_refused(context, named):
    with pytest.raises(UsageError, match=named):
        await Agent(ScriptedModel()).run("Hi", context=context)


@pytest.mark.parametrize("is_async", [False, True])
async def test_instructions_are_computed_once_and_count_as_evidence(shop, is_async):
    asked = []

    def write(run):
        asked.append(run.context)
        return f"The customer's address is {run.context}@example.com."

    async def write_later(run):
        return write(run)

    email = call("send_email", to="ana@example.com", body="Hello")
    agent = shop.agent(email, "Sent.", instructions=write_later if is_async else write)
    waiting = await agent.run("Email me a greeting", context="ana")
    assert [question.kind for question in waiting.questions] == ["approve"]
    done = await agent.resume(waiting.id, ask=Asker())
    assert (done.output, asked) == ("Sent.", ["ana"])
    assert all("ana@example.com" in request.messages[0].content for request in agent.model.requests)
    assert replay(agent, done.id).output == "Sent." and asked == ["ana"]


async def test_instructions_that_are_not_text_fail_the_run():
    result = await Agent(ScriptedModel(), instructions=lambda run: ["Be brief."]).run("Hi")
    assert result.status == "failed" and "instructions function returned a list" in result.error


CHAT = [
    {"role": "user", "content": [{"type": "text", "text": "Who is my florist?"}]},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "c1", "type": "function", "function": {"name": "look_up", "arguments": "{}"}}],
    },
    {"role": "tool", "tool_call_id": "c1", "content": '{"email": "mei@example.com"}'},
    {"role": "assistant", "content": "Mei, or else guess@example.com."},
]


async def test_an_imported_chat_is_shown_and_is_evidence_but_for_the_models_words(shop):
    agent, asker = shop.agent(call("send_email", to="mei@example.com", body="Thanks"), "Sent."), Asker()
    await agent.run("Thank her", history=CHAT, ask=asker)
    seen = agent.model.requests[0].messages
    assert [message.role for message in seen] == ["system", "user", "assistant", "tool", "assistant", "user"]
    assert (seen[2].calls[0].id, seen[3].call_id, asker.kinds) == ("c1", "c1", ["approve"])

    guessing = shop.agent(lambda request: call("send_email", to="guess@example.com", body="Thanks"))
    result = await guessing.run("Thank her", history=CHAT)
    assert [question.kind for question in result.questions] == ["value"]


async def test_a_session_remembers_an_imported_chat_once():
    agent = Agent(ScriptedModel(lambda request: "Yes."))
    first = await agent.run("Is she near?", history=CHAT, session="s")
    second = await agent.run("Open today?", session="s")
    assert second.messages == [*first.messages, Message("user", "Open today?"), Message("assistant", "Yes.")]
    await agent.run("Sure?", history=second.messages, session="s")
    assert text_of(agent.model.requests[-1]).count("Who is my florist?") == 1
    assert (await agent.resume(second.id)).messages == second.messages


@pytest.mark.parametrize(
    "replies",
    [
        [["Looking.", call("get_price", item="rose"), call("get_stock", item="rose")], "12."],
        [plan(step("a", "get_price", item="rose"), step("b", "get_stock", item="rose"), output="{{a}}.")],
    ],
)
async def test_a_result_has_its_calls_and_a_conversation_to_go_on_from(shop, replies):
    result = await shop.agent(*replies).run("Price and stock of a rose?")
    assert [(each.tool, each.state, each.value) for each in result.calls] == [
        ("get_price", "done", 12),
        ("get_stock", "done", 137),
    ]
    first, *work, last = result.messages
    assert (first, last) == (Message("user", "Price and stock of a rose?"), Message("assistant", "12."))
    names = {each.id: each.name for message in work for each in message.calls}
    assert {names[m.call_id]: m.content for m in work if m.role == "tool"} == {"get_price": "12", "get_stock": "137"}

    later = shop.agent("137.")
    assert (await later.run("How many again?", history=result.messages)).findings == []
    request, *rest = later.model.requests[0].messages[1:-1]
    assert request.content.startswith(f"{first.content}\n\n(Now: ")
    assert [(each.role, each.content) for each in rest] == [(each.role, each.content) for each in [*work, last]]


async def test_a_sessions_results_come_from_tools_and_not_from_the_user(shop):
    agent = shop.agent(call("get_order", order_id="A1"), "Tulips.", "Yes.")
    await agent.run("What is in order A1?", session="s")
    await agent.run("Sure?", session="s")
    assert [m.role for m in agent.model.requests[-1].messages if "quantity" in m.content] == ["tool"]


async def read(stream):
    """The text on a screen that obeys each reset, and what those withdrew."""
    shown, withdrawn = "", []
    async for event in stream:
        if isinstance(event, TextDelta) and event.channel == "reset":
            shown, withdrawn = "", [*withdrawn, shown]
        elif isinstance(event, TextDelta) and event.channel == "text":
            shown += event.text
    return shown, withdrawn


@pytest.mark.parametrize(
    ("replies", "answer", "withdrawn"),
    [
        (["A rose is a rose."], "A rose is a rose.", []),
        ([["Let me look.", call("get_price", item="rose")], "12."], "12.", ["Let me look."]),
        (["Darn, no idea.", "I do not know."], "I do not know.", ["Darn, no idea."]),
        (["Darn, no idea.", ModelError("down")], "Darn, no idea.", []),
        ([plan(step("a", "get_price", item="rose"), output="It is {{a}}.")], "It is 12.", []),
    ],
)
async def test_the_text_that_a_stream_leaves_standing_is_the_answer(shop, replies, answer, withdrawn):
    agent = shop.agent(*replies, guards=Guards(after_answer=[lambda text: "Be polite." if "Darn" in text else None]))
    async with agent.stream("What does a rose cost?") as stream:
        assert await read(stream) == (answer, withdrawn)
        assert stream.result.output == answer


PRICE = call("get_price", item="rose")
HALF_A_PLAN = plan(step("a", "get_price", item="rose"), step("b", "get_price", item="orchid"))


async def sold_out(run, task):
    raise Incomplete("Supplier 7 has none.", output="Sold out.")


@pytest.mark.parametrize(
    ("replies", "options", "shown"),
    [
        ([["Let me look.", PRICE], ModelError("HTTP 500")], {}, ""),
        ([PRICE, call("get_stock", item="rose")], {"limits": Limits(tool_calls=1)}, ""),
        ([HALF_A_PLAN, lambda _: "I found only the rose."], {"strategy": "plan"}, "I found only the rose."),
        ([], {"strategy": sold_out}, "Sold out."),
    ],
)
async def test_a_stream_never_sends_a_report_as_the_answer(shop, replies, options, shown):
    async with shop.agent(*replies, **options).stream("What do a rose and an orchid cost?") as stream:
        assert (await read(stream))[0] == shown
    assert stream.result.status in ("failed", "partial")
    assert ("Found:" in stream.result.output) == bool(replies)


async def test_a_stream_drops_words_about_writes_that_were_then_undone():
    @tool(effect="write", approve=False, undo=lambda call: None)
    def hold() -> None:
        """Hold a table."""

    async def half(run, task):
        await run.tool("hold")
        raise Incomplete("No taxi.", output="Your table is held.")

    async with Agent(ScriptedModel(), tools=[hold], strategy=half).stream("Dinner", atomic=True) as stream:
        assert await read(stream) == ("", [])


@pytest.mark.parametrize("leave_at", [None, ToolStarted])
async def test_leaving_a_stream_early_cancels_the_run(leave_at):
    @tool(effect="read")
    async def wait_forever() -> None:
        """Wait."""
        await asyncio.Event().wait()

    agent = Agent(ScriptedModel(call("wait_forever")), tools=[wait_forever])
    async with agent.stream("Wait") as stream:
        while leave_at and not isinstance(await anext(stream), leave_at):
            with pytest.raises(UsageError, match="still going"):
                _ = stream.result
    assert stream.result.status == (await agent.journal.summary(stream.id)).status == "cancelled"


async def test_a_stream_that_ends_in_a_question_leaves_the_run_waiting(shop):
    agent = shop.agent(call("buy", item="rose", quantity=5))
    async with agent.stream("Buy 5 roses") as stream:
        async for event in stream:
            if isinstance(event, RunEnded):
                break
    assert stream.result.status == (await agent.journal.summary(stream.id)).status == "waiting"


@pytest.mark.parametrize(
    "wrong",
    [
        {"limits": {"model_calls": 3}},
        {"guards": False},
        {"instructions": ["Be brief."]},
        {"instructions": lambda: "Be brief."},
        {"strategy": lambda run: None},
        {"strategies": {"mine": "react"}},
        {"planning_model": 3},
        {"planner": "tags"},
        {"journal": 3},
        {"name": 3},
        {"tools": ["search"]},
        {"tools": [Agent(ScriptedModel())]},
        {"strategy": "guess"},
        {"model": 7},
    ],
)
def test_a_wrong_argument_of_an_agent_is_named(wrong):
    with pytest.raises(UsageError, match=next(iter(wrong)).removesuffix("s")):
        Agent(**{"model": ScriptedModel()} | wrong)


@pytest.mark.parametrize(
    "wrong",
    [
        {"session": 7},
        {"id": 7},
        {"ask": True},
        {"on_event": []},
        {"history": "Hi"},
        {"history": [{"content": "Hi"}]},
        {"history": [Message("customer", "Hi")]},
        {"strategy": print},
        {"review_plan": "no"},
        {"output": "json"},
        {"deps": {}},
    ],
)
async def test_a_wrong_argument_of_a_run_is_named_before_anything_is_stored(wrong):
    agent = Agent(ScriptedModel("Hi."), journal=":memory:")
    with pytest.raises((UsageError, TypeError), match=next(iter(wrong))):
        await agent.run("Hi", **wrong)
    assert await agent.journal.runs() == []


async def test_a_history_may_be_items_of_the_responses_api_or_langchain_messages():
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

    items = [
        {"role": "user", "content": [{"type": "input_text", "text": "Prices?"}]},
        {"type": "reasoning", "summary": []},
        *({"type": "function_call", "id": "fc", "call_id": n, "name": "price", "arguments": "{}"} for n in "12"),
        *({"type": "function_call_output", "call_id": n, "output": "12"} for n in "12"),
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "12."}]},
    ]
    objects = [
        HumanMessage("Prices?"),
        AIMessage("", tool_calls=[{"id": n, "name": "price", "args": {}} for n in "12"]),
        *(ToolMessage("12", tool_call_id=n) for n in "12"),
        AIMessage("12."),
    ]
    for history in (items, objects):
        result = await Agent(ScriptedModel("Yes.")).run("Sure?", history=history)
        assert [(m.role, m.content, m.call_id, [c.id for c in m.calls]) for m in result.messages[:-2]] == [
            ("user", "Prices?", "", []),
            ("assistant", "", "", ["1", "2"]),
            ("tool", "12", "1", []),
            ("tool", "12", "2", []),
            ("assistant", "12.", "", []),
        ]


async def test_the_report_of_a_partial_run_quotes_no_advice_meant_for_the_model(shop):
    replies = [call("get_price", item="rose"), call("send_email", to="mei@example.com", body="Hi")]
    agent = shop.agent(*replies, strategy="react", limits=Limits(model_calls=2))
    result = await agent.run("Mail mei@example.com about the rose", ask=lambda question: False)
    assert result.status == "partial" and "declined" in result.output and "try it again" not in result.output


@pytest.mark.parametrize("in_an_earlier_turn", [False, True])
@pytest.mark.parametrize(("item", "repeats"), [("rose", [True]), ("lily", [])])
async def test_a_write_in_an_imported_chat_is_not_repeated_unasked(item, repeats, in_an_earlier_turn):
    @tool(effect="write", approve=False)
    def order(item: str, stems: int, wrapped: bool = False) -> str:
        """Order stems."""
        return "ordered"

    function = {"name": "order", "arguments": '{"item": "rose", "stems": "5", "wrapped": false}'}
    chat = [
        {"role": "user", "content": "Order 5 of the rose"},
        {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": "1", "content": "ordered"},
    ]
    agent, asked = Agent(ScriptedModel(call("order", item=item, stems=5), "Done."), tools=[order]), []
    if in_an_earlier_turn:
        await agent.replace(model=ScriptedModel("Hello.")).run("Hello", history=chat, session="ana")
    history = None if in_an_earlier_turn else chat
    result = await agent.run(f"And the {item}?", history=history, session="ana", ask=lambda q: not asked.append(q))
    assert [question.data["repeat"] for question in asked] == repeats
    assert (result.status, result.findings, result.calls[0].value) == ("completed", [], "ordered")
