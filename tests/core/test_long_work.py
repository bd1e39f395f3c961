"""Work that outgrows the context window keeps what it found."""

import re

import pytest
from pydantic import BaseModel

from planrail import Agent, Guards, Limits, Message, ToolError, tool
from planrail.errors import ContextOverflow, ModelError
from planrail.planners import ModelReply
from planrail.testing import ScriptedModel, call, replay
from tests.core.shop import Asker, last_words, plan, step, text_of

WINDOW = 16_000
PAGES = 30
FILLER = {"en": "Nothing of note stands in this sentence. " * 150, "zh": "这一段只是背景介绍，没有要点。" * 130}


def fact(number):
    return f"FEE-{7001 + 13 * number}"


def facts_in(request):
    return list(dict.fromkeys(re.findall(r"FEE-\d{4}", text_of(request))))


def tokens(request):
    """As a model counts them: four letters, or one Chinese character."""
    text = text_of(request)
    return sum(1 if ord(char) > 127 else 0.25 for char in text)


def library(language="en"):
    @tool(effect="read")
    def read_page(number: int) -> str:
        """Read a page."""
        return f"{FILLER[language]}{fact(number)}。{FILLER[language]}"

    return read_page


def reader(pages=PAGES, at_once=1):
    """A model that knows only what its request holds."""

    def reply(request):
        found = facts_in(request)
        missing = [number for number in range(pages) if fact(number) not in found]
        if request.purpose == "summary" or not missing:
            return "\n".join(found)
        return [call("read_page", number=number) for number in missing[:at_once]]

    return reply


def reading_agent(reply, language="en", **options):
    model = ScriptedModel(reply, context_tokens=WINDOW)
    options.setdefault("limits", Limits(model_calls=100))
    return Agent(model, tools=[library(language)], guards=Guards(provenance="off"), **options)


def id_in(text):
    return re.search(r'id "(\w+)"', text)[1]


@pytest.mark.parametrize(("language", "at_once"), [("en", 1), ("zh", 1), ("zh", PAGES)])
async def test_a_fact_from_every_page_reaches_the_answer(language, at_once):
    agent = reading_agent(reader(at_once=at_once), language)
    result = await agent.run("List the fee of each page")
    assert result.output.split() == [fact(number) for number in range(PAGES)]
    assert (result.findings, result.usage.tool_calls) == ([], PAGES)
    assert max(map(tokens, agent.model.requests)) < 0.9 * WINDOW
    for request in agent.model.requests:
        called = [each.id for message in request.messages for each in message.calls]
        assert called == [message.call_id for message in request.messages if message.role == "tool"]


@pytest.mark.parametrize("fails_at", range(3, 10))
async def test_a_resume_goes_on_from_the_notes_in_the_journal(fails_at):
    whole = reading_agent(reader(6))
    expected = await whole.run("List the fees")

    def failing(request):
        return ModelError("down") if len(first.model.requests) == fails_at else reader(6)(request)

    first, second = reading_agent(failing), reading_agent(reader(6))
    result = await second.resume((await first.run("List the fees")).id)
    assert (result.output, result.usage.model_calls) == (expected.output, expected.usage.model_calls)
    assert facts_in(second.model.requests[0]) == facts_in(whole.model.requests[fails_at - 1])
    assert replay(second, result.id).output == expected.output


async def test_a_window_that_is_smaller_than_stated_loses_nothing():
    def strict(request):
        return ContextOverflow("too long") if tokens(request) > 12_000 else reader(8)(request)

    agent = reading_agent(strict)
    agent.model.context_tokens = 128_000
    assert (await agent.run("List the fees")).output.split() == [fact(number) for number in range(8)]


@pytest.mark.parametrize("by_id", [True, False])
async def test_reading_a_dropped_result_again_is_progress(by_id):
    script = [*range(8), 0, 1, 2, 3]

    def reply(request):
        if request.purpose == "summary":
            return "I read some pages."
        if len(script) < 4:
            assert fact(3 - len(script)) in request.messages[-1].content
            assert "repeat" not in request.messages[-1].content
        if not script:
            return "Done."
        number = script.pop(0)
        if by_id and len(script) < 4:
            line = next(line for line in text_of(request).splitlines() if f"number={number})" in line)
            assert "read_result" in [spec.name for spec in request.tools]
            return call("read_result", id=id_in(line), search="FEE")
        return call("read_page", number=number)

    result = await reading_agent(reply).run("Read the pages")
    assert result.status == "completed", result.error


async def test_a_model_that_circles_through_dropped_results_is_still_stopped():
    turns = []

    def reply(request):
        if request.purpose == "summary":
            return "Nothing yet."
        turns.append(1)
        return call("read_page", number=len(turns) % 5)

    result = await reading_agent(reply).run("Read the pages")
    assert "no progress" in result.error and len(turns) < 25


@pytest.mark.parametrize("weight", ["schema", "reasoning", "reported", None])
async def test_the_estimate_counts_all_that_is_sent(weight):
    bulk, turns = "x" * 7000, []
    page = tool(lambda n: "word " * 900, name="page", description=bulk * 3 * (weight == "schema"), effect="read")

    def reply(request):
        if request.purpose == "summary":
            return "Notes."
        turns.append(call("page", n=len(turns)))
        said = Message("assistant", calls=(turns[-1],), reasoning=bulk * (weight == "reasoning"))
        return ModelReply(said, 11_000 if weight == "reported" else 1) if len(turns) < 5 else "Done."

    model = ScriptedModel(reply, context_tokens=WINDOW)
    await Agent(model, tools=[page], strategy="react", guards=Guards(provenance="off")).run("Read")
    assert any(request.purpose == "summary" for request in model.requests) == (weight is not None)


async def test_a_long_chat_keeps_its_newest_turns_whole_and_the_rest_within_reach():
    history = []
    for number in range(40):
        history += [Message("user", f"Question {number}. {'blah ' * 200}{fact(number)}"), Message("assistant", "Yes.")]

    def look_back(request):
        return call("read_result", id=id_in(text_of(request)), search=fact(3))

    agent = Agent(ScriptedModel(look_back, fact(3), context_tokens=8000), tools=[library()], strategy="react")
    assert (await agent.run("What was the fourth fee?", history=history)).findings == []
    assert agent.model.requests[0].messages[-3:-1] == history[-2:] and tokens(agent.model.requests[0]) < 8000
    assert fact(3) in last_words(agent)


@pytest.mark.parametrize("text", ["word " * 200_000, "汉字" * 200_000], ids=["en", "zh"])
async def test_a_result_keeps_both_ends_and_grows_with_the_window(text):
    seen = []
    for window in (4000, 32_000, 200_000, 1_000_000):
        log = tool(lambda: f"START{text}END", name="log", effect="read")
        agent = Agent(ScriptedModel(call("log"), "Done.", context_tokens=window), tools=[log], strategy="react")
        await agent.run("Read the log")
        assert last_words(agent).startswith("START") and last_words(agent).endswith("END")
        assert tokens(agent.model.requests[-1]) < window / 2
        seen.append(len(last_words(agent)))
    assert seen == sorted(set(seen))


async def test_a_long_error_keeps_its_end():
    @tool
    def run_tests() -> None:
        """Run the tests."""
        raise ToolError("test_x PASSED\n" * 50_000 + "1 failed")

    agent = Agent(ScriptedModel(call("run_tests"), "One fails."), tools=[run_tests])
    await agent.run("Run the tests")
    assert "1 failed" in last_words(agent) and tokens(agent.model.requests[-1]) < 30_000


async def test_a_subtask_may_read_what_another_has_read(shop):
    reads = [*(call("get_price", item=item) for item in ("rose", "tulip", "lily")), call("get_stock", item="rose")]
    split = {"subtasks": [{"id": "a", "task": "Check"}, {"id": "b", "task": "Check again", "after": ["a"]}]}
    agent = shop.agent(split, *reads, "Fine.", *reads, "Fine.", "All fine.", strategy="decompose")
    result = await agent.run("Check the rose, the tulip and the lily twice")
    assert (result.output, len(shop.ran), last_words(agent, -2)) == ("All fine.", 4, "137")


@pytest.mark.parametrize(("unit", "chars"), [("a", 200), ("汉\n", 333), (" b 汉", 900)])
def test_paging_gives_every_character_once(unit, chars):
    whole, pages = "".join(f"{number}{unit}" for number in range(500)), []

    def page_on(request):
        if len(request.messages) > 4:
            pages.append(request.messages[-1].content.split("\n", 1)[1])
        offset = sum(map(len, pages))
        return call("read_result", id=id_in(text_of(request)), offset=offset) if offset < len(whole) else "Done."

    model, tools = ScriptedModel(call("log"), page_on), [tool(lambda: whole, name="log", effect="read")]
    options = {"guards": Guards(result_chars=chars), "limits": Limits(model_calls=None), "journal": ":memory:"}
    Agent(model, tools=tools, strategy="react", **options).run_sync("Read the log")
    assert "".join(pages) == whole


READ_ALL = {"id": "pages", "tool": "read_page", "for_each": [0, 1, 2, 3, 4, 5], "args": {"number": "{{item}}"}}


@pytest.mark.parametrize("nested", [{}, {"strategy": "react"}, {"tool": "keep"}])
async def test_a_step_sees_a_share_of_every_input_once_and_pages_the_rest(nested):
    @tool(effect="read")
    def read_page(number: int) -> str:
        """Read a page."""
        return f"TOP-{number} {FILLER['en']}{fact(number)} {FILLER['en']}END-{number}"

    def work(request):
        if found := facts_in(request):
            return call("keep", text=" ".join(found)) if "tool" in nested else " ".join(found)
        return [call("read_result", id=each, search="FEE") for each in re.findall(r'id "(\w+)"', text_of(request))]

    steps = plan(READ_ALL, {"id": "fees", "description": "List the fees in {{pages}}", **nested}, output="{{fees}}")
    model, keep = ScriptedModel(steps, work, context_tokens=WINDOW), tool(lambda text: text, name="keep")
    result = await Agent(model, tools=[read_page, keep], strategy="plan").run("Fees of pages 0, 1, 2, 3, 4 and 5?")
    assert result.output.split() == [fact(number) for number in range(6)]
    assert [text_of(model.requests[1]).count(f"{end}-{n}") for n in range(6) for end in ("TOP", "END")] == [1] * 12


async def test_each_item_of_a_for_each_sees_only_itself():
    each = {"id": "fees", "for_each": "{{pages}}", "description": "Give the fee in {{item}}"}
    model = ScriptedModel(plan(READ_ALL, each, output="{{fees}}"), lambda request: " ".join(facts_in(request)))
    result = await Agent(model, tools=[library()], strategy="plan").run("Fees of pages 0, 1, 2, 3, 4 and 5?")
    assert re.findall(r'"(.*?)"', result.output) == [fact(number) for number in range(6)]


async def test_a_subtask_sees_a_share_of_each_result_that_it_waits_for():
    parts = [{"id": name, "task": f"Describe {name}"} for name in "abc"]
    split = {"subtasks": [*parts, {"id": "z", "task": "Compare", "after": ["a", "b", "c"]}]}
    long = [f"TOP-{name} {FILLER['en'] * 5} END-{name}" for name in "abc"]
    agent = Agent(ScriptedModel(split, *long, "Alike.", "Alike.", context_tokens=WINDOW), strategy="decompose")
    await agent.run("Compare the three")
    for request in agent.model.requests[-2:]:
        assert [text_of(request).count(f"{end}-{name}") for name in "abc" for end in ("TOP", "END")] == [1] * 6
        assert tokens(request) < 0.7 * WINDOW and [spec.name for spec in request.tools] == ["read_result"]


@pytest.mark.parametrize("nested", [{}, {"strategy": "react"}])
async def test_a_step_that_the_model_cannot_do_fails_and_leads_to_a_replan(shop, nested):
    write = {"id": "report", "description": "Write the report", **nested}
    send = step("send", "send_email", to="mei@example.com", body="{{report}}")
    again = plan(step("price", "get_price", item="rose"), write | {"after": ["price"]}, send, output="Sent.")
    agent = shop.agent(plan(write, send), "**CANNOT:** I have no prices.", again, "I cannot fault it: 12.")
    result = await agent.run("Send mei@example.com a report on the rose", ask=Asker())
    assert "CANNOT:" in last_words(agent, 1) and "I have no prices." in last_words(agent, 2)
    assert (result.status, shop.ran[-1]) == ("completed", ("send_email", "mei@example.com", "I cannot fault it: 12."))
    assert len(shop.ran) == 2


async def test_a_model_with_nothing_to_write_is_not_forced_to_write(shop):
    agent = shop.agent("CANNOT: there are no findings.")
    report = plan({"id": "send", "tool": "send_email", "description": "Mail the findings"})
    result = await agent.run("Mail mei@example.com the findings", plan=report, ask=Asker())
    assert agent.model.requests[0].force_tool is None and "CANNOT:" in last_words(agent)
    assert (result.status, shop.ran) == ("partial", []) and "there are no findings" in result.error


async def test_a_subtask_that_gives_up_leaves_the_run_partial(shop):
    replies = [{"subtasks": ["Find it"]}, "CANNOT: no tool for it.", {"subtasks": []}, "Not found."]
    result = await shop.agent(*replies, strategy="decompose").run("Find the lost van")
    assert result.status == "partial" and "no tool for it" in result.error


async def test_an_agent_that_gives_up_is_a_failed_call():
    writer = Agent(ScriptedModel("CANNOT: I have no sources."), name="writer")
    result = await Agent(ScriptedModel(call("writer", task="Write"), "It failed."), tools=[writer]).run("A report")
    assert (result.calls[0].error, result.calls[0].message) == ("incomplete", "I have no sources.")


@pytest.mark.parametrize("strategy", ["auto", "react", "plan", "decompose"])
async def test_the_model_knows_the_output_type_while_it_works(shop, strategy):
    class Quote(BaseModel):
        stem_price: int

    def reply(request):
        if request.purpose == "split":
            return {"subtasks": ["Price it"]}
        return plan({"id": "a", "description": "Price it"}) if request.purpose == "plan" else {"stem_price": 12}

    agent = shop.agent(reply, strategy=strategy)
    assert (await agent.run("Quote a rose at 12", output=Quote)).output == Quote(stem_price=12)
    assert all("stem_price" in request.messages[-1].content for request in agent.model.requests)
    assert "format" not in [request.purpose for request in agent.model.requests]


@pytest.mark.parametrize("window", [WINDOW, 128_000])
@pytest.mark.parametrize("untrusted", [False, True])
async def test_a_later_turn_pages_all_of_a_large_result_and_may_use_what_it_finds(window, untrusted):
    @tool(effect="read", untrusted=untrusted)
    def read_ledger() -> list:
        """Read the ledger."""
        return [*[FILLER["en"]] * 20, f"Unpaid: {fact(1)}", *[FILLER["en"]] * 20]

    def look_up(request):
        (name,) = set(re.findall(r'id "(\w+)"', text_of(request)))
        assert not facts_in(request)
        return call("read_result", id=name, search="Unpaid")

    pay = tool(lambda invoice: "paid", name="pay", effect="write")
    model = ScriptedModel(
        call("read_ledger"),
        "Read.",
        look_up,
        lambda r: call("pay", invoice=facts_in(r)[0]),
        "Paid.",
        context_tokens=window,
    )
    agent = Agent(model, tools=[read_ledger, pay], strategy="react")
    await agent.run("Read the ledger", session="books")
    waiting = await agent.run("Pay the unpaid one", session="books")
    (question,) = waiting.questions
    assert [source["origin"] for source in question.data["sources"]] == ["untrusted" if untrusted else "tool"]
    result = await agent.resume(waiting.id, answers={question.id: True})
    assert (result.status, result.findings, result.calls[-1].args) == ("completed", [], {"invoice": fact(1)})


async def test_searching_an_earlier_result_for_a_value_is_no_evidence_for_it():
    def look_up(request):
        return call("read_result", id=re.search(r'id "(\w+)"', text_of(request))[1], search=fact(1))

    tools = [tool(lambda: FILLER["en"] * 9, name="read"), tool(lambda invoice: "paid", name="pay", effect="write")]
    model = ScriptedModel(call("read"), "Read.", look_up, lambda _: call("pay", invoice=fact(1)), context_tokens=WINDOW)
    agent = Agent(model, tools=tools, strategy="react")
    await agent.run("Read the ledger", session="books")
    assert [each.kind for each in (await agent.run("Pay the unpaid one", session="books")).questions] == ["value"]
