"""What the runtime does for a model that decodes under a grammar. The model is scripted; the grammars are real."""

from typing import Literal

import llguidance
import pytest

from planrail import Agent, ToolError, tool
from planrail.testing import ScriptedModel

HALLS = [{"id": "H-1", "name": "Fossils", "seats": 40}, {"id": "H-2", "name": "Maps", "seats": 25}]
_BYTES = llguidance.LLTokenizer("byte")


@tool(effect="read")
def list_halls() -> list[dict]:
    """List the halls."""
    return HALLS


@tool(effect="read")
def get_fee(visitor: Literal["adult", "child"], days: int = 1) -> float:
    """Get what a visitor pays."""
    return {"adult": 14, "child": 5.5}[visitor] * days


@tool(effect="read")
def get_tour(tour_id: str) -> dict:
    """Get a tour."""
    if tour_id != "T-9":
        raise ToolError("There is only T-9.", code="not_found")
    return {"guide": "Ada", "size": 20}


@tool(effect="read")
def search_rules(topic: str) -> list[str]:
    """Search the house rules."""
    return ["A locker costs 3."] if "locker" in topic else []


@tool(effect="read")
def get_current_time() -> str:
    """Get the time."""
    return "2031-05-06 09:30"


@tool(effect="write")
def close_hall(hall_id: str) -> str:
    """Close a hall."""
    return "closed"


def code(source):
    return f"```python run\n# Do it.\n{source}\n```"


async def run(task, tools, *replies, strategy="auto", **options):
    model = ScriptedModel(*replies)
    model.takes_grammar = True
    agent = Agent(model, tools=tools, strategy=strategy, journal=":memory:", **options)
    return await agent.run(task, ask=lambda _: True), model.requests


def allows(request, reply):
    matcher = llguidance.LLMatcher(_BYTES, llguidance.grammar_from("gbnf", request.grammar), log_level=0)
    assert not matcher.is_error(), matcher.get_error()
    return matcher.consume_tokens(list(reply.encode())) and matcher.is_accepting()


def text_of(request):
    return "\n".join(message.content for message in request.messages)


def kinds(result):
    return [finding.kind for finding in result.findings]


@pytest.mark.parametrize(
    ("source", "allowed"),
    [
        ('fee = get_fee("adult") * 200 - 17', True),
        ('get_fee(visitor="child", days=2)', True),
        ('for hall in halls:\n    if hall["seats"] < 30:\n        close_hall(hall["id"])', True),
        ('most = max(halls, key=lambda hall: hall["seats"])', True),
        ('day = ask("Which day?")', True),
        ('get_price("adult")', False),
        ('get_fee("senior")', False),
        ("close_hall()", False),
        ('close_hall("H-1", force=True)', False),
    ],
)
async def test_the_grammar_knows_the_tools_and_nothing_of_the_request(source, allowed):
    tools = [list_halls, get_fee, close_hall]
    _, [question, _] = await run("What does it cost until Monday, on average?", tools, "Hello.", "H")
    _, [order, _] = await run("Close it.", tools, "Hello.", "H")
    assert question.grammar == order.grammar
    assert allows(question, code(source)) is allowed


@pytest.mark.parametrize("strategy", ["auto", "program", "plan", "react"])
async def test_no_tool_is_called_unasked(strategy):
    reply = {"goal": "Greet", "steps": [], "output": "Hello."} if strategy == "plan" else "Hello."
    tools = [list_halls, search_rules, get_current_time]
    result, requests = await run("Say hello to tomorrow's visitors.", tools, reply, strategy=strategy)
    assert (result.output, result.calls, len(requests)) == ("Hello.", [], 1)


@pytest.mark.parametrize(
    "markup",
    [
        '<tool_call>\n{"name": "get_fee", "arguments": {"visitor": "adult"}}\n</tool_call>',
        'Let me see. <tool_call>{"name": "get_fee", "arguments": {"visitor": "adult"}}</tool_call>',
        "<tool_call>\n<function=get_fee>\n<parameter=visitor>adult</parameter>\n</function>\n</tool_call>",
        '{"name": "get_fee", "arguments": {"visitor": "adult"}}',
    ],
)
@pytest.mark.parametrize("before", [[], [code("halls = list_halls()")]])
async def test_a_call_in_the_models_own_markup_is_no_answer(markup, before):
    replies = *before, markup, code('fee = get_fee("adult")'), "They pay 14."
    result, requests = await run("What does an adult pay?", [list_halls, get_fee], *replies)
    assert not allows(requests[-2], markup)
    assert result.output == "They pay 14."


async def test_markup_that_an_answer_quotes_stays():
    quoting = "A call opens with `<tool_call>`."
    result, _ = await run("How does a call open?", [get_fee], quoting)
    assert result.output == quoting


async def test_a_dead_service_is_reported_only_if_the_model_wanted_it():
    @tool(effect="read")
    def get_humidity() -> float:
        """Get the humidity."""
        raise ToolError("The sensor is offline.", code="unavailable")

    result, _ = await run("Hello", [get_humidity], "Hello.")
    assert (result.status, result.findings) == ("completed", [])

    result, _ = await run("Is it damp?", [get_humidity], code("get_humidity()"))
    assert result.status != "completed" and "get_humidity" in result.error


async def test_dates_are_worked_out_for_the_model():
    _, [request] = await run("Are we open tomorrow at 10:00?", [], "Yes.", instructions="Today is 2031-05-06.")
    assert "2031-05-07 10:00" in request.messages[-1].content


async def test_after_a_mistake_the_model_sees_what_worked_and_the_user_is_warned():
    failing = code('tour = get_tour("T-9")\nheads = tour["people"]')
    result, requests = await run("How big is T-9?", [get_tour], failing, code('print(tour["size"])'), "It has 20.")
    said, output = requests[1].messages[-2:]
    assert "get_tour" in said.content and "people" not in said.content
    assert '"size": 20' in output.content and "Error in line 3: KeyError" in output.content
    assert not allows(requests[1], "I cannot.")
    assert (result.output, kinds(result)) == ("It has 20.", ["failed_program"])


@pytest.mark.parametrize(("second", "findings"), [('get_tour("T-9")', []), ("print(1)", ["failed_program"])])
async def test_a_failed_read_is_a_finding_unless_it_is_made_good(second, findings):
    result, _ = await run("Who leads T-8, or T-9?", [get_tour], code('get_tour("T-8")'), code(second), "Ada does.")
    assert kinds(result) == findings


async def test_three_mistakes_end_the_run():
    result, _ = await run("How big?", [get_tour], *(code(f"size = {name}") for name in "abc"))
    assert result.status == "failed" and "NameError" in result.error


@pytest.mark.parametrize(("draft", "findings"), [("They pay 70.", []), ("They pay 75.", ["disagreement"])])
async def test_a_figure_from_the_models_head_is_worked_out_in_code(draft, findings):
    replies = code('fee = get_fee("adult")'), draft, code("total = 5 * fee"), "They pay 70."
    result, requests = await run("What do 5 adults pay?", [get_fee, close_hall], *replies)
    assert not allows(requests[2], draft) and not allows(requests[2], code('close_hall("H-1")'))
    assert (result.output, kinds(result)) == ("They pay 70.", findings)


async def test_a_model_that_only_says_so_hears_that_nothing_ran():
    result, requests = await run("Close H-1", [close_hall], "Closed.", code('close_hall("H-1")'), "It is closed.")
    assert "No program ran" in requests[1].messages[-1].content
    assert [call.tool for call in result.calls] == ["close_hall"]

    result, _ = await run("Thanks", [close_hall], "You are welcome.", "Y")
    assert (result.output, result.calls) == ("You are welcome.", [])


async def test_code_that_is_shown_is_an_answer():
    shown = 'Like this:\n```python\nclose_hall("H-1")\nprint(12)\n```'
    result, [request] = await run("Show me how to close H-1", [close_hall], shown)
    assert allows(request, shown)
    assert (result.output, result.calls) == (shown, [])


@pytest.mark.parametrize(("task", "allowed"), [("Hello", False), ("你好", True), ("Say 你好", True)])
async def test_an_answer_opens_in_chinese_only_where_the_user_wrote_some(task, allowed):
    _, [request] = await run(task, [], "Hello.")
    assert allows(request, "你好。") is allowed and allows(request, "Hello.")
