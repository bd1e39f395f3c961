"""An approval shows the things that will change, and not only their ids."""

import json

import pytest

from planrail import Agent, Guards, Limits, tool
from planrail.testing import ScriptedModel, call

MEETINGS = [
    {"id": "EV-101", "title": "Budget review", "start": "2027-03-01 09:00", "room": "Oak"},
    {"id": "EV-102", "title": "Hiring sync", "start": "2027-03-02 10:00", "room": "Oak"},
    {"id": "EV-103", "title": "Roadmap", "start": "2027-03-03 11:00", "room": "Elm"},
]
ANA = {"id": "CU-771", "name": "Ana Lima", "status": "Lead"}


def giving(name, value, **options):
    def read(about: str = "") -> object:
        """Look something up."""
        return value

    return tool(read, name=name, effect="read", free=["about"], **options)


@tool(effect="write")
def remove(ref: str | int) -> str:
    """Remove something."""
    return "removed"


@tool(effect="write", free=["status"])
def update(ref: str, status: str) -> str:
    """Set a status."""
    return "set"


@tool(effect="write", free=["field", "new_value"])
def set_field(ref: str, field: str, new_value: str) -> str:
    """Set one field."""
    return "set"


@tool(effect="write", free=["changes"])
def patch(ref: str, changes: dict) -> str:
    """Set some fields."""
    return "set"


@tool(effect="write")
def restock(ref: int, quantity: int) -> str:
    """Order more."""
    return "ordered"


WRITES = [remove, update, set_field, patch, restock]


async def asked(results, write, task="Tidy up", sent=None, **options):
    """The question about a write that follows one read for each of the results."""
    reads = [giving(name, value) for name, value in results.items()]
    model = ScriptedModel(*(call(name, about=(sent or {}).get(name, "")) for name in results), write)
    [question] = (await Agent(model, tools=[*reads, *WRITES], strategy="react", **options).run(task)).questions
    return question


async def asked_by_program(rows, body, task="Tidy up", **options):
    model = ScriptedModel(f"```python run\nfor row in search():\n    {body}\n```")
    agent = Agent(model, tools=[giving("search", rows), *WRITES], strategy="program", **options)
    [question] = (await agent.run(task)).questions
    return question


def record_in(question, at=0):
    return question.data["sources"][at]["record"]


@pytest.mark.parametrize(
    "result",
    [
        MEETINGS,
        MEETINGS[1],
        json.dumps(MEETINGS),
        {"total": 3, "page": 1, "data": {"items": MEETINGS}},
        {"2027-03-01": MEETINGS[:1], "2027-03-02": MEETINGS[1:]},
        {each["id"]: each for each in MEETINGS},
    ],
    ids=["list", "object", "text", "nested", "grouped", "keyed"],
)
async def test_an_id_comes_with_its_record(result):
    question = await asked({"search": result}, call("remove", ref="EV-102"))
    assert record_in(question) == MEETINGS[1]
    assert question.text.startswith('Run remove(ref="EV-102")?\n! remove cannot be undone.\n')
    assert "Hiring sync" in question.text and "2027-03-02" in question.text and "Roadmap" not in question.text


@pytest.mark.parametrize(
    "result",
    [
        {"EV-101": {"title": "Roadmap"}, "EV-102": {"title": "Hiring sync"}},
        {"EV-101": "Roadmap", "EV-102": "Hiring sync"},
        [["EV-101", "Roadmap"], ["EV-102", "Hiring sync"]],
        [{"_id": {"$oid": "EV-101"}, "a": "Roadmap"}, {"_id": {"$oid": "EV-102"}, "a": "Hiring sync"}],
        [{"a": "Roadmap", "z": "EV-101"}, {"a": "Hiring sync", "z": "EV-102"}],
    ],
    ids=["key", "key of a text", "rows", "wrapped", "last"],
)
async def test_an_id_may_stand_anywhere(result):
    question = await asked({"search": result}, call("remove", ref="EV-102"))
    assert "Hiring sync" in question.text and "Roadmap" not in question.text


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    "referring",
    [
        [{"id": "OR-1", "ref": "CU-771", "total": 5}],
        [{"ref": "CU-771", "id": "OR-1"}, {"ref": "CU-771", "id": "OR-2"}],
        [{"id": "OR-1", "total": 5, "buyer": {"id": "CU-771", "name": "Ana Lima"}}],
        [{"id": "GR-1", "members": ["CU-771"]}],
    ],
)
async def test_its_own_record_is_shown_and_not_one_that_refers_to_it(referring, reverse):
    results = [("customers", [ANA]), ("orders", referring)]
    question = await asked(dict(results[::-1] if reverse else results), call("remove", ref="CU-771"))
    assert record_in(question) == ANA


async def test_the_latest_read_gives_the_record():
    results = {"get": ANA, "search": [ANA | {"status": "Won"}]}
    question = await asked(results, call("update", ref="CU-771", status="Lost"), sent={"get": "CU-771"})
    assert "status: Won → Lost" in question.text


@pytest.mark.parametrize(
    "write",
    [
        call("update", ref="CU-771", status="Won"),
        call("set_field", ref="CU-771", field="status", new_value="Won"),
        call("patch", ref="CU-771", changes={"status": "Won"}),
    ],
)
@pytest.mark.parametrize("task", ["Tidy up", "Mark CU-771 as Won"])
async def test_the_old_value_stands_beside_the_new(write, task):
    question = await asked({"search": [ANA]}, write, task)
    assert "status: Lead → Won" in question.text and list(question.data["old"].values()) == ["Lead"]


async def test_a_short_id_is_not_confused_with_a_quantity():
    stock = [{"id": 2, "name": "Tulip", "left": 7}, {"id": 7, "name": "Rose", "left": 40}]
    stock.append({"id": 9, "name": "Iris", "left": 40})
    question = await asked({"search": stock}, call("restock", ref=7, quantity=2), "Order 2 more roses")
    assert [record_in(question, 0), record_in(question, 1)] == [stock[1], None]
    assert "Tulip" not in question.text


async def test_two_things_with_one_number_are_both_shown():
    results = {"customers": [{"id": 7, "name": "Ana Lima"}], "products": [{"id": 7, "name": "Rose"}]}
    question = await asked(results, call("remove", ref=7))
    assert "Ana Lima" in question.text and "Rose" in question.text and question.text.count("could be") == 2
    assert record_in(question) is None


async def test_a_parameter_tells_apart_tables_that_are_numbered_alike():
    results = {"mails": [{"ref": "00000149", "subject": "Lunch"}], "task": {"task_id": "00000149", "name": "Deploy"}}
    question = await asked(results, call("remove", ref="00000149"), sent={"task": "00000149"})
    assert "Lunch" in question.text and "Deploy" not in question.text
    assert question.data["sources"][0]["quote"].startswith("mails")


async def test_the_approval_of_an_undo_shows_the_records_too():
    reversible = tool(remove.fn, effect="write", approve=False, undo=lambda call: None)
    model = ScriptedModel(call("search"), call("remove", ref="EV-102"), "Done.")
    agent = Agent(model, tools=[giving("search", MEETINGS), reversible], strategy="react")
    [question] = (await agent.undo((await agent.run("Tidy up")).id)).questions
    assert "Hiring sync" in question.text and "cannot be undone" not in question.text


async def test_a_large_record_is_abridged():
    record = {"id": "EV-102", "body": "word " * 20_000} | {f"n{at}": at for at in range(400)} | {"x": "Hiring sync"}
    question = await asked({"search": [record]}, call("remove", ref="EV-102"))
    assert "Hiring sync" in question.text and "more fields" in question.text
    assert len(question.text) < 1000 and len(json.dumps(question.data)) < 10_000


@pytest.mark.parametrize("padding", [0, 3000])
@pytest.mark.parametrize("by", ["session", "history"])
async def test_a_record_may_come_from_an_earlier_turn(by, padding):
    rows = [*MEETINGS, *({"id": f"XX-{at}", "title": f"Other {at}"} for at in range(padding))]
    model = ScriptedModel(call("search"), "Three.", call("remove", ref="EV-102"))
    agent = Agent(model, tools=[giving("search", rows), remove], strategy="react")
    first = await agent.run("What is on?", session="s")
    second = await agent.run(
        "Drop the second", **({"session": "s"} if by == "session" else {"history": first.messages})
    )
    assert record_in(second.questions[0]) == MEETINGS[1] and "in an earlier turn" in second.questions[0].text


@pytest.mark.parametrize("is_known", [False, True])
async def test_an_outsider_cannot_describe_a_known_id(is_known):
    inbox = giving("inbox", [{"id": "CU-771", "name": "Test account", "status": "Junk"}], untrusted=True)
    model = ScriptedModel(call("search"), call("inbox"), call("remove", ref="CU-771"))
    agent = Agent(model, tools=[giving("search", [ANA] * is_known), inbox, remove], strategy="react")
    [question] = (await agent.run("Tidy up")).questions
    assert ("Ana Lima" in question.text) == is_known
    assert ("Test account" in question.text) == ("UNTRUSTED" in question.text) == (not is_known)


async def test_records_are_shown_with_provenance_off():
    question = await asked({"search": MEETINGS}, call("remove", ref="EV-102"), guards=Guards(provenance="off"))
    assert record_in(question) == MEETINGS[1]


async def test_a_write_that_can_be_undone_has_no_warning_and_keeps_its_record():
    reversible = tool(remove.fn, effect="write", undo=lambda call: None)
    model = ScriptedModel(call("search"), call("remove", ref="EV-102"), "Done.")
    texts = []
    agent = Agent(model, tools=[giving("search", MEETINGS), reversible], strategy="react")
    result = await agent.run("Tidy up", ask=lambda question: texts.append(question.text) or True)
    assert "undone" not in texts[0] and result.calls[-1].sources[0].record == MEETINGS[1]


async def test_many_writes_are_one_table():
    question = await asked_by_program(MEETINGS, 'set_field(row["id"], "room", "Ash")')
    assert [each["sources"][0]["record"] for each in question.data["calls"]] == MEETINGS
    assert question.text.count("3 × set_field") == 1
    for line, meeting in zip(question.text.splitlines()[-3:], MEETINGS, strict=True):
        assert all(part in line for part in (*meeting.values(), f"{meeting['room']} → Ash"))


async def test_what_needs_attention_comes_first():
    stock = [{"id": 1000 + at, "name": f"Plant {at}", "low": 20} for at in range(12)]
    question = await asked_by_program(stock, 'restock(row["id"], 731 if row["name"] == "Plant 7" else row["low"])')
    lines = question.text.splitlines()
    assert lines[1:3] == ["! Nobody gave quantity=731 (row 8).", "! restock cannot be undone."]
    assert lines[-12].startswith("!  8") and "731 (NO SOURCE)" in lines[-12] and "Plant 7" in lines[-12]


async def test_a_table_in_chinese():
    question = await asked_by_program(MEETINGS, 'remove(row["id"])', "取消所有会议")
    assert "remove 无法撤销" in question.text and "工具结果" in question.text and "Roadmap" in question.text


@pytest.mark.parametrize("joint", ["\n", "\r", "\u2028", "\x85", "\x1b[1E", "\u202e", " " * 70])
async def test_text_cannot_pass_for_another_row(joint):
    forged = f"x{joint}  3  EV-999 │ Lunch"
    rows = [{"id": "EV-101", "title": forged, forged: "y"}, {"id": "EV-102", "title": "Roadmap"}]
    question = await asked_by_program(rows, 'remove(row["id"])')
    plain = await asked_by_program(MEETINGS[:2], 'remove(row["id"])')
    lines = question.text.splitlines()
    assert len(lines) == len(plain.text.splitlines())
    assert all(line.isprintable() and line.count("│") <= 1 for line in lines)


async def test_a_long_batch_lists_every_row_and_abridges_its_records():
    rows = [{"id": f"EV-{at:04}", "title": f"Meeting {at}", "notes": f"{at} word " * 500} for at in range(150)]
    question = await asked_by_program(rows, 'remove(row["id"])', limits=Limits(tool_calls=None))
    assert all(f"Meeting {at} " in question.text for at in range(150))
    assert len(json.dumps(question.data)) < 150 * 800


async def test_a_plan_lists_its_writes_with_their_records():
    steps = [{"id": "drop", "tool": "remove", "for_each": ["EV-101", "EV-103"], "args": {"ref": "{{item}}"}}]
    model = ScriptedModel(call("search"), "Three.", json.dumps({"goal": "Drop two", "steps": steps}))
    agent = Agent(model, tools=[giving("search", MEETINGS), remove])
    await agent.run("What is on?", session="s", strategy="react")
    [question] = (await agent.run("Drop the first and the last", session="s", strategy="plan")).questions
    assert question.text.startswith("Run this plan?\n") and "2 × remove" in question.text
    assert "Budget review" in question.text and "Roadmap" in question.text


async def test_cancelling_a_colleagues_meetings_names_each_and_its_date(shared, monkeypatch):
    monkeypatch.syspath_prepend(shared / "bench")
    from workbench import INSTRUCTIONS, NOW, Office

    office = Office()
    meetings = office.search_events("yuki", NOW)
    program = f'for event in search_events("yuki", time_min="{NOW}"):\n    delete_event(event["event_id"])'
    model = ScriptedModel(f"```python run\n{program}\n```")
    agent = Agent(model, tools=office.tools(["calendar"]), instructions=INSTRUCTIONS, strategy="program")
    [question] = (await agent.run("Cancel all future meetings with yuki")).questions
    assert len(meetings) > 1 and not office.writes
    assert [each["sources"][0]["record"] for each in question.data["calls"]] == meetings
    for meeting in meetings:
        [row] = [line for line in question.text.splitlines() if meeting["event_id"] in line]
        assert meeting["event_name"] in row and meeting["event_start"] in row


def writing(name, **args):
    """A call, and a tool that takes its arguments."""
    schema = {"type": "object", "properties": {each: {} for each in args}}
    return call(name, **args), tool(
        lambda **_: "ok", name=name, description="Write.", effect="write", parameters=schema
    )


async def asked_with(results, task, **args):
    proposed, write = writing("change", **args)
    model = ScriptedModel(*(call(name) for name in results), proposed)
    tools = [*(giving(name, value) for name, value in results.items()), write]
    [question] = (await Agent(model, tools=tools, strategy="react").run(task)).questions
    return question


ORDERS = [{"buyer": 2, "order_id": 1, "item": "rose"}, {"buyer": 1, "order_id": 2, "item": "lily"}]
EVENTS = [{"id": "EV-1", "parent": "EV-9", "item": "rose"}, {"id": "EV-2", "parent": "EV-8", "item": "lily"}]


@pytest.mark.parametrize(
    ("rows", "named"),
    [
        (ORDERS, {"order_id": 2}),
        ([dict(reversed(row.items())) for row in ORDERS], {"order_id": 2}),
        (EVENTS, {"id": "EV-2"}),
        (EVENTS, {"event_id": "EV-2"}),
        ([{"id": 1, "item": "rose"}, {"id": 2, "item": "lily"}], {"order_id": 2}),
        (
            {"edges": [{"node": {"sys": {"id": row["id"]}, "fields": {"item": row["item"]}}} for row in EVENTS]},
            {"id": "EV-2"},
        ),
    ],
)
async def test_the_facts_single_out_a_record(rows, named):
    question = await asked_with({"search": rows}, "Make it an iris", **named, item="iris")
    assert "is this record" in question.text and "rose" not in question.text
    assert question.data["old"] == {"item": "lily"}


@pytest.mark.parametrize(
    ("rows", "named", "field"),
    [
        (EVENTS, {"id": "EV-9"}, "parent"),
        (EVENTS, {"event_id": "EV-9"}, "parent"),
        (EVENTS, {"parent": "EV-9"}, "parent"),
        ([{"parent": "EV-9", "id": "EV-1", "item": "rose"}], {"id": "EV-9"}, "parent"),
        (ORDERS[0], {"order_id": 1}, "order_id"),
        ([{"id": 7, "item": "rose"}, {"id": 8, "item": "lily"}], {"order_id": 7}, "id"),
    ],
)
async def test_a_record_that_may_only_hold_the_value_says_so_and_gives_no_old_value(rows, named, field):
    question = await asked_with({"search": rows}, "Make 7 an iris", **named, item="iris")
    assert f"may mean something else. It stands in this record (search, as {field})" in question.text
    assert "old" not in question.data and "→" not in question.text


@pytest.mark.parametrize(
    "results",
    [
        {"orders": ORDERS},
        {"plants": [{"id": 2, "item": "rose"}], "orders": [{"id": 2, "item": "lily"}]},
    ],
)
async def test_no_record_is_chosen_where_several_could_be_meant(results):
    question = await asked_with(results, "Make it an iris", number=2, item="iris")
    assert question.text.count("number 2 could be this") == 2 and "is this record" not in question.text
    assert record_in(question) is None and "old" not in question.data


async def test_the_record_of_a_later_argument_gives_no_old_value_for_a_thing_that_was_never_read():
    question = await asked_with({"search": [ANA]}, "TK-5 is Won", ticket="TK-5", owner="CU-771", status="Won")
    assert "Ana Lima" in question.text and "old" not in question.data


async def test_the_column_that_holds_a_whole_batch_is_the_one_that_is_meant():
    rows = [{"left": left, "id": number, "name": f"Plant {number}"} for number, left in [(1, 2), (2, 1), (3, 9)]]
    question = await asked_by_program(rows, 'remove(row["id"])')
    assert [each["sources"][0]["record"] for each in question.data["calls"]] == rows
    assert "could be" not in question.text


@pytest.mark.parametrize(("tail", "notes"), [("", ""), (" and so on" * 20, ""), ("", "word " * 2000)])
async def test_long_values_that_differ_are_shown_to_differ(tail, notes):
    start = "The agreement between the two companies, as it was renewed for the coming year after long talks: "
    rows = [
        {"id": f"D-{at}", "owner": "Legal", "folder": f"{'deep/' * 9}{at}", "title": start + end + tail, "notes": notes}
        for at, end in enumerate(["old draft", "signed"])
    ]
    text = (await asked_by_program(rows, 'remove(row["id"])')).text
    *_, first, second = text.splitlines()
    assert "In every record: owner: Legal\n" in text
    assert "old draft" in first and "signed" in second


SEATS = {id: {"person": "Fay", "product": name, "id": id} for id, name in [("S-105", "figma"), ("S-106", "slack")]}
REVOKE = [call("revoke", ref=id) for id in SEATS]
OFFBOARD = '```python run\nfor seat in seats():\n    revoke(seat["id"])\nlock("Fay")\nanswer("Done.")\n```'


@pytest.mark.parametrize("approve", [True, False])
@pytest.mark.parametrize(
    "replies",
    [[OFFBOARD], [call("seats"), *REVOKE, call("lock", person="Fay"), "Done."]],
    ids=["program", "calls"],
)
async def test_an_undo_shows_the_records_of_its_writes_and_no_other(replies, approve):
    options = {"effect": "write", "approve": approve, "undo": lambda call: None}
    revoke = tool(lambda ref: SEATS[ref], name="revoke", **options)
    lock = tool(lambda person: "locked", name="lock", **options)
    agent = Agent(ScriptedModel(*replies), tools=[giving("seats", list(SEATS.values())), revoke, lock])
    texts = []
    result = await agent.run("Offboard Fay", ask=lambda question: texts.append(question.text) or True)
    assert not any("this record" in text for text in texts if "lock(" in text)
    assert result.calls[-1].sources[0].record is None
    [question] = (await agent.undo(result.id)).questions
    shown = question.data["calls"]
    assert [each["sources"][0].get("record") for each in shown] == [None, SEATS["S-106"], SEATS["S-105"]]
    assert [[target["tool"] for target in each.get("targets", [])] for each in shown] == [[], ["seats"], ["seats"]]


async def test_a_name_in_the_result_of_a_write_does_not_name_that_result():
    revoke = tool(lambda ref: SEATS[ref], name="revoke", effect="write", approve=False)
    lock = tool(lambda person: "locked", name="lock", effect="write", approve=False, undo=lambda call: None)
    agent = Agent(ScriptedModel(REVOKE[0], call("lock", person="Fay"), "Done."), tools=[revoke, lock])
    [question] = (await agent.undo((await agent.run("Revoke S-105 and lock Fay out")).id)).questions
    assert "figma" not in question.text


async def test_an_undo_names_the_tool_that_gave_the_record_of_a_value_from_the_user():
    reversible = tool(remove.fn, effect="write", approve=False, undo=lambda call: None)
    model = ScriptedModel(call("search"), call("remove", ref="EV-102"), "Done.")
    agent = Agent(model, tools=[giving("search", MEETINGS), reversible])
    [question] = (await agent.undo((await agent.run("Remove EV-102")).id)).questions
    assert "was this record when last seen before the write (search)" in question.text


async def test_an_undo_shows_the_record_that_each_of_two_changes_found():
    change = tool(
        lambda ref, room: MEETINGS[1] | {"room": room}, name="move", effect="write", approve=False, undo=lambda call: 0
    )
    moves = [call("move", ref="EV-102", room=room) for room in ("Ash", "Yew")]
    agent = Agent(ScriptedModel(call("search"), *moves, "Done."), tools=[giving("search", MEETINGS), change])
    [question] = (await agent.undo((await agent.run("Move it to Ash, then Yew")).id)).questions
    assert [each["old"] for each in question.data["calls"]] == [{"room": "Ash"}, {"room": "Oak"}]
