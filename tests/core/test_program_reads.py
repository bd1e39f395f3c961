"""What a program reads: many things at once, and texts through `ask_model`."""

import asyncio
import json
import random
import re

import pytest

from planrail import Limits, tool
from planrail.testing import replay
from tests.core.books import Books, code, rows
from tests.core.shop import Asker, last_words


@pytest.fixture
def books():
    return Books(count=50)


class Notes:
    def __init__(self, books):
        self.books = books
        self.made = []
        self.running = 0
        self.most = 0

    @tool(effect="read")
    async def describe(self, invoice_id: str) -> str:
        """Describe an invoice."""
        self.made.append(invoice_id)
        self.running += 1
        self.most = max(self.most, self.running)
        await asyncio.sleep(0.02 + random.random() / 50)
        self.running -= 1
        if not invoice_id.startswith("INV"):
            raise TypeError("That is no invoice.")
        return f"{invoice_id} after {len(self.books.written)}"

    def agent(self, *replies, **options):
        return self.books.agent(*replies, tools=[self.describe], **options)


async def test_independent_reads_overlap_and_replay_in_the_programs_order(books):
    notes = Notes(books)
    source = 'texts = [describe(each["id"]) for each in list_invoices()]\narchive("INV-102")\nanswer(texts)'
    agent = notes.agent(code(source))
    result = await agent.run("Describe them, and archive INV-102")
    result = await agent.resume(result.id, answers={result.questions[0].id: True})
    assert json.loads(result.output) == [f"{each['id']} after 0" for each in books.invoices]
    assert (len(notes.made), notes.most > 1) == (50, True)
    assert (await asyncio.to_thread(replay, agent, result.id)).output == result.output


async def test_reads_overlap_in_a_rehearsal_and_past_a_continue(books):
    notes = Notes(books)
    source = """
    invoices = list_invoices()
    archive("INV-102")
    kept = []
    for each in invoices:
        text = describe(each["id"])
        if "INV-10" not in text:
            continue
        kept.append(text)
    answer(kept)
    """
    agent = notes.agent(code(source))
    result = await agent.run("Archive INV-102")
    assert (len(notes.made), notes.most > 1) == (50, True)
    notes.most = 0
    result = await agent.resume(result.id, answers={result.questions[0].id: True})
    assert json.loads(result.output) == [f"INV-10{n} after 1" for n in range(1, 10)]
    assert (len(notes.made), notes.most > 1) == (100, True)


async def test_no_read_is_made_ahead_of_a_branch_that_may_skip_it(books):
    notes = Notes(books)
    source = 'for each in list_invoices():\n    if "103" in describe(each["id"]):\n        break\nanswer("Done.")'
    await notes.agent(code(source)).run("Find it")
    assert notes.made == ["INV-101", "INV-102", "INV-103"]


async def test_a_read_made_ahead_is_made_again_if_a_failure_led_to_a_write(books):
    source = """
    try:
        get_note("INV-103")
    except RuntimeError:
        archive("INV-102")
    answer(describe("INV-105"))
    """
    result = await Notes(books).agent(code(source)).run("See INV-102, INV-103, INV-105", ask=Asker())
    assert result.output == "INV-105 after 1"


async def test_one_mistake_in_a_loop_does_not_shut_its_tool_off(books):
    source = 'answer(len([describe(each["{}"]) for each in list_invoices()]))'
    result = await Notes(books).agent(code(source.format("customer")), code(source.format("id"))).run("Count")
    assert result.output == "50"


@pytest.mark.parametrize(("last", "together"), [("return text[0]", True), ('return get_note("INV-101")', False)])
async def test_reads_overlap_past_a_guard_clause_that_can_skip_no_call(last, together):
    notes = Notes(Books(count=5))
    source = f"""
    def first(invoice_id):
        text = describe(invoice_id)
        if not text:
            return ""
        {last}
    answer(len([first(each["id"]) for each in list_invoices()]))
    """
    result = await notes.agent(code(source)).run("Count from INV-101")
    assert (result.output, len(notes.made), notes.most > 1) == ("5", 5, together)


COUNT_GOOD = """
good = 0
for each in list_invoices():
    try:
        good += fetch(each["id"])
    except RuntimeError:
        {}
answer(good)
"""


def fetching(bad, made, polled=False):
    @tool(effect="read", polled=polled)
    async def fetch(invoice_id: str) -> int:
        """Fetch an invoice."""
        made.append(invoice_id)
        if invoice_id in bad:
            raise TimeoutError
        return 1

    return fetch


@pytest.mark.parametrize("polled", [False, True])
async def test_a_few_bad_records_do_not_shut_their_tool_off(polled):
    fetch = fetching({"INV-104", "INV-120", "INV-141"}, [], polled)
    result = await Books(count=100).agent(code(COUNT_GOOD.format("pass")), tools=[fetch]).run("Count")
    assert (result.output, len(result.calls)) == ("97", 101)


@pytest.mark.parametrize(("polled", "good", "most"), [(False, 0, 64), (True, 0, 1), (True, 5, 8)])
async def test_an_outage_shuts_its_tool_off_and_no_read_is_counted_twice(polled, good, most):
    books = Books(count=150)
    made = []
    fetch = fetching({each["id"] for each in books.invoices[good:]}, made, polled)
    result = await books.agent(code(COUNT_GOOD.format("pass")), tools=[fetch]).run("Count")
    assert (result.output, len(result.calls), len(set(made))) == (str(good), 151, most)


async def test_failures_that_lead_to_writes_waste_few_reads():
    books = Books(count=100)
    fetch = fetching({each["id"] for each in books.invoices[5::5]}, [])
    agent = books.agent(code(COUNT_GOOD.format('send_email(each["customer"], each["id"])')), tools=[fetch])
    result = await agent.run("Count", ask=Asker())
    assert (result.output, len(books.written)) == ("81", 19)
    assert sum(each.tool == "fetch" and "rehearsal" not in each.key for each in result.calls) <= 164


async def test_a_mistake_in_a_loop_leaves_calls_for_the_next_program(books):
    wrong = code('[describe(each["id"].lower()) for each in list_invoices()]')
    right = code('answer(len([describe(each["id"]) for each in list_invoices()[:15]]))')
    result = await Notes(books).agent(wrong, right, limits=Limits(tool_calls=40)).run("Count")
    assert result.output == "15"


async def test_reads_ahead_keep_to_the_limit(books):
    notes = Notes(books)
    source = 'answer([describe(each["id"]) for each in list_invoices()])'
    result = await notes.agent(code(source), limits=Limits(tool_calls=10)).run("Describe them")
    assert (result.status, len(notes.made)) == ("partial", 9)


# ask_model


class Judge:
    """Writes the programs, and answers `ask_model` with a function of each item."""

    def __init__(self, judge, *replies):
        self.judge = judge
        self.replies = list(replies)
        self.asked = []

    def __call__(self, request):
        if request.schema is None:
            return self.replies.pop(0)
        assert not request.tools and "ask_model" not in "".join(each.content for each in request.messages)
        items = [json.loads(each) for each in re.findall(r"^\d+\. (.*)$", request.messages[-1].content, re.MULTILINE)]
        self.asked.append(items)
        return json.dumps({number: self.judge(item) for number, item in enumerate(items, 1)})


LABEL = 'labels = ask_model("Is it paid?", list_invoices(), ["paid", "open"])\n'


async def test_many_items_take_few_calls_and_counts_of_their_labels_are_evidence():
    books = Books(count=120)
    judge = Judge(lambda item: " PAID" if item["paid"] else "open", code(LABEL + 'answer(labels.count("paid"))'))
    result = await books.agent(judge).run("How many are paid?")
    assert (result.output, result.findings, [len(each) for each in judge.asked]) == ("80", [], [50, 50, 20])


async def test_an_answer_outside_the_choices_is_asked_for_again_and_never_reaches_the_program(books):
    judge = Judge(lambda item: "maybe" if item["id"] == "INV-107" else "open", code(LABEL + "answer(labels)"), "No.")
    agent = books.agent(judge)
    assert (await agent.run("Label them")).output == "No."
    assert [len(each) for each in judge.asked] == [50, 1, 1]
    assert "no answer among the choices" in last_words(agent) and "maybe" not in last_words(agent)


async def test_a_choice_arrives_as_it_was_given(books):
    source = 'answer(ask_model("Is it long?", ["a", "bbb", "a"], choices=[True, False]) + ask_model("Any?", []))'
    judge = Judge(lambda item: len(item) > 1, code(source))
    assert json.loads((await books.agent(judge).run("Judge")).output) == [False, True, False]
    assert judge.asked == [["a", "bbb"]]


async def test_neither_a_rehearsal_nor_a_resume_asks_twice(books):
    source = """
    for each in list_invoices()[:3]:
        send_email(each["customer"], ask_model("Draft a letter.", [each])[0])
    answer("Sent.")
    """
    judge = Judge(lambda item: "Hello" + "!" * len(judge.asked), code(source))
    agent = books.agent(judge)
    [question] = (result := await agent.run("Write to three")).questions
    result = await agent.resume(result.id, answers={question.id: True})
    assert (result.output, books.written, len(judge.asked)) == ("Sent.", rows(question), 3)


@pytest.mark.parametrize(
    ("arguments", "told"),
    [('"Why?", "text"', "a list of items"), ('["a"], "Why?"', "question first"), ('"Why?", ["a"], []', "choices")],
)
async def test_wrong_arguments_are_the_models_to_mend(books, arguments, told):
    agent = books.agent(code(f"ask_model({arguments})"), "No.")
    await agent.run("Judge")
    assert told in last_words(agent)


ROUTINE = '''
def forward() -> str:
    """Forward the statements."""
    to = ask_model("To whom?", [read_inbox()])[0].strip().lower()
    send_email(to, "Statements")
    refund("INV-101", float(ask_model("How much?", ["The usual"])[0]) * 2)
    return "Sent."
'''


@pytest.mark.parametrize("in_routine", [False, True])
@pytest.mark.parametrize("address", ["thief@example.net", "Invented@example.org"])
async def test_what_ask_model_says_gains_no_trust_by_passing_through_code(books, tmp_path, in_routine, address):
    (tmp_path / "mail.py").write_text(ROUTINE)
    source = code(("" if in_routine else ROUTINE) + "answer(forward())")
    judge = Judge(lambda item: "4711" if item == "The usual" else address, source, source, "No.")
    agent = books.agent(judge, routines=tmp_path if in_routine else None)
    await agent.run("Do it for INV-101, times 2", ask=(asker := Asker(value=True)))
    shown = [call for each in asker.questions for call in each.data.get("calls", [each.data])]
    origins = {source["value"]: source["origin"] for call in reversed(shown) for source in call["sources"]}
    assert origins[address.lower()] == ("untrusted" if "thief" in address else "untraced")
    assert origins[9422] == "untraced"


@pytest.mark.parametrize(
    "shifted", [{"0": "late", "1": "torn", "2": "late"}, {"1": "late", "2": "late", "3": "torn", "4": "late"}]
)
async def test_a_reply_whose_numbers_are_off_is_not_used_at_all(books, shifted):
    source = code('answer(ask_model("About?", ["a", "b", "c"], choices=["late", "torn"]))')

    def again(request):
        return Judge(lambda item: "torn" if item == "b" else "late")(request)

    result = await books.agent(source, shifted, again, again).run("Label them")
    assert json.loads(result.output) == ["late", "torn", "late"]
