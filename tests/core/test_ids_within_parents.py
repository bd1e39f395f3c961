"""An id may be unique only within its parent, and an approval must not show another parent's record for it."""

import pytest

from planrail import Agent, Guards, tool
from planrail.testing import ScriptedModel, call

TIMES = {"Wang": "09:30", "Li": "16:00"}


def slots_of(doctor):
    return [{"id": "S-101", "time": TIMES.get(doctor, doctor)}, {"id": "S-102", "time": "17:00"}]


def named(doctor):
    return [each | {"doctor": doctor} for each in slots_of(doctor)]


@tool(effect="write")
def book(doctor: str, slot_id: str, time: str = "") -> str:
    """Book a slot."""
    return "ok"


@tool(effect="write")
def assign(slot_id: str, doctor: str = "", time: str = "") -> str:
    """Change a slot."""
    return "ok"


def agent_for(results, *replies, writes=(book, assign)):
    """`results` is a function of the doctor, or one result for each read."""
    queue = None if callable(results) else iter(results)

    @tool(effect="read")
    def slots(doctor: str = "", query: str = "") -> object:
        """List slots."""
        return next(queue) if queue else results(doctor)

    model = ScriptedModel(*replies, "Done.")
    return Agent(model, tools=[slots, *writes], strategy="react", guards=Guards(provenance="off"))


async def last_asked(results, *replies, **options):
    questions = []
    await agent_for(results, *replies, **options).run("Go", ask=lambda question: questions.append(question) or True)
    return questions[-1]


def record_in(question):
    return next((each["record"] for each in question.data["sources"] if each["parameter"] == "slot_id"), None)


def old_in(question):
    return question.data.get("old", {})


def read(*doctors):
    return [call("slots", doctor=doctor) for doctor in doctors]


def both_orders(doctor, **more):
    return [
        call("book", doctor=doctor, slot_id="S-101", **more),
        call("assign", slot_id="S-101", doctor=doctor, **more),
    ]


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("doctor", TIMES)
@pytest.mark.parametrize(
    ("results", "reads"),
    [
        (named, read(*TIMES)),
        (slots_of, read(*TIMES)),
        (slots_of, read(*TIMES, *(f"Doctor {letter}" for letter in "ABCDEFGHIJKLMN"))),
        (lambda _: [{"name": each, "slots": slots_of(each)} for each in TIMES], read("")),
        (lambda _: {each: slots_of(each) for each in TIMES}, read("")),
        (lambda _: {each: {"slots": slots_of(each)} for each in TIMES}, read("")),
    ],
    ids=["field", "argument", "many", "nested", "grouped", "keyed"],
)
async def test_the_record_agrees_with_the_other_arguments(results, reads, doctor, order):
    question = await last_asked(results, reads, both_orders(doctor)[order])
    assert record_in(question)["time"] == TIMES[doctor]
    assert "S-101 is this record" in question.text.replace('"', "")
    assert not old_in(question)


@pytest.mark.parametrize("results", [named, slots_of])
@pytest.mark.parametrize(
    ("reads", "write"),
    [
        (read(*TIMES), call("assign", slot_id="S-101", time="11:00")),
        (read(*TIMES), call("assign", slot_id="S-101", doctor="Zhao", time="11:00")),
        (read(*TIMES), call("book", doctor="Zhao", slot_id="S-101", time="11:00")),
        (read("Li"), call("book", doctor="Wang", slot_id="S-101", time="11:00")),
        (read("Li"), call("book", slot_id="S-101", time="11:00", doctor="Wang")),
    ],
)
async def test_nothing_is_claimed_where_no_record_agrees(results, reads, write):
    question = await last_asked(results, reads, write)
    assert "is this record" not in question.text
    assert not old_in(question)


@pytest.mark.parametrize(("doctor", "times"), [("Wang", ["09:30"]), ("Zhao", [])])
async def test_an_undo_gets_only_the_record_that_agrees(doctor, times):
    given = []
    reversible = tool(book.fn, effect="write", approve=False, undo=lambda call: given.extend(call.sources))
    agent = agent_for(named, read(*TIMES), both_orders(doctor)[0], writes=[reversible])
    await agent.undo((await agent.run("Go")).id, ask=lambda question: True)
    assert [each.record["time"] for each in given if each.record] == times


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("returns", [lambda doctor: "ok", lambda doctor: named(doctor)[0] | {"time": "11:00"}])
@pytest.mark.parametrize(("first", "old"), [("Li", "09:30"), ("Wang", "11:00")])
async def test_only_a_write_under_the_same_parent_changes_the_old_value(first, old, returns, order):
    writes = [
        tool(lambda doctor, slot_id, time: returns(doctor), name="book", effect="write"),
        tool(lambda slot_id, doctor, time: returns(doctor), name="assign", effect="write"),
    ]
    replies = [both_orders(first, time="11:00")[order], both_orders("Wang", time="12:00")[order]]
    assert old_in(await last_asked(named, read(*TIMES), *replies, writes=writes)) == {"time": old}


async def test_a_reassignment_shows_its_arrow():
    results = [named("Li"), [{"id": "S-300", "time": "08:00", "doctor": "Wang"}]]
    question = await last_asked(results, *read("Li", "Wang"), both_orders("Wang")[1])
    assert "doctor: Li → Wang" in question.text


async def test_a_thing_that_was_moved_and_read_again_is_one_thing():
    results = [named("Li"), [named("Li")[0] | {"doctor": "Wang"}]]
    question = await last_asked(results, *read("Li"), both_orders("Wang")[1], *read("Wang"), both_orders("Li")[1])
    assert "doctor: Wang → Li" in question.text


async def test_a_later_read_under_the_same_parent_replaces_an_earlier_one():
    results = [named("Wang"), [named("Wang")[0] | {"time": "10:00"}], named("Li")]
    other_write = call("book", doctor="Wang", slot_id="S-102")
    replies = [*read("Wang"), other_write, *read("Wang", "Li"), both_orders("Wang", time="12:00")[0]]
    assert old_in(await last_asked(results, *replies)) == {"time": "10:00"}


async def test_two_searches_that_find_one_thing_leave_no_doubt():
    results = [[named("Li")[0] | {"score": score}] for score in (0.9, 0.4)]
    searches = [call("slots", query=query) for query in ("late", "free")]
    question = await last_asked(results, *searches, call("assign", slot_id="S-101", time="12:00"))
    assert (record_in(question)["score"], old_in(question)) == (0.4, {"time": "16:00"})


async def test_a_table_that_repeats_an_id_gives_no_other_parents_row():
    model = ScriptedModel(call("search"), both_orders("Wang")[0])
    search = tool(lambda: named("Li") + named("Wang"), name="search", effect="read")
    [question] = (await Agent(model, tools=[search, book], strategy="react").run("Book Wang")).questions
    assert record_in(question) is None


async def test_a_batch_shows_each_line_of_each_order():
    orders = [
        {"id": f"O-{order}", "status": "open", "lines": [{"line": at, "status": f"s{order}{at}"} for at in (1, 2)]}
        for order in range(20)
    ]
    search = tool(lambda: orders, name="search", effect="read")
    update = tool(lambda order, line, status: "ok", name="update", effect="write")
    program = 'for each in search():\n    update(each["id"], each["lines"][0]["line"], "sent")'
    agent = Agent(ScriptedModel(f"```python run\n{program}\n```"), tools=[search, update], strategy="program")
    [question] = (await agent.run("Mark each first line as sent")).questions
    assert [each["old"] for each in question.data["calls"]] == [{"status": f"s{order}1"} for order in range(20)]


async def test_a_filter_of_the_read_that_a_write_sets_back_is_no_parent():
    replies = [*read("Li"), both_orders("Wang", time="11:00")[1], both_orders("Li", time="12:00")[1]]
    assert old_in(await last_asked(named, *replies)) == {"doctor": "Wang", "time": "11:00"}
    assert not old_in(await last_asked(slots_of, *replies))
