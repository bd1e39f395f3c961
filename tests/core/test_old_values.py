"""The old value that an approval shows is the one that its write finds, and an undo promises no value."""

import re

import pytest

from planrail import Agent, tool
from planrail.testing import ScriptedModel, call
from tests.core.test_released_writes import on_screen, program

TASK = "Move the bikes to Depot, then Quay, or Harbour"
LONG = "North gate of the old market hall " * 4 + "east"


def depot(*replies, stations=("Harbour",), strategy="program", reply="moved"):
    @tool(effect="read")
    def bikes() -> list[dict]:
        """List the bikes."""
        rows = [{"id": f"BK-{100 + n}", "model": f"Roadster {n}", "station": each} for n, each in enumerate(stations)]
        return [{name: value for name, value in row.items() if value is not None} for row in rows]

    @tool(effect="write", undo=lambda call: None)
    def move(bike_id: str, station: str) -> object:
        """Move a bike."""
        return reply

    @tool(effect="write", undo=lambda call: None)
    def set_field(bike_id: str, field: str, value: str) -> str:
        """Set one field."""
        return "set"

    @tool(effect="write", free=["station"])
    def report(bike_id: str, station: str) -> str:
        """Write to the owner."""
        return "sent"

    return Agent(ScriptedModel(*replies), tools=[bikes, move, set_field, report], strategy=strategy)


def questions_of(agent, **options):
    """Those of a run, and then that of its undo."""
    asked = []

    def agree(question):
        asked.append(question)
        return True

    agent.undo_sync(agent.run_sync(TASK, ask=agree, **options).id, ask=agree)
    return asked


def arrows(question):
    return re.findall(r"\w+ → \w+", question.text)


def taken_back(question):
    """What each write set, and what was seen before it."""
    assert arrows(question) == []
    return re.findall(r"(\w+) \(last seen before: (\w+)", question.text)


def moves(*stations):
    return program("for each in bikes():" + "".join(f"\n    move(each['id'], '{each}')" for each in stations))


def move_to(station):
    return call("move", bike_id="BK-100", station=station)


@pytest.mark.parametrize("station", [LONG, "word " * 5000 + "east"], ids=["long", "vast"])
def test_a_long_old_value_keeps_its_place(station):
    approval, undo = questions_of(depot(moves("Depot"), stations=[station]))
    assert (arrows(approval), taken_back(undo)) == (["east → Depot"], [("Depot", station.split()[0])])
    assert len(approval.text) < 5000


def test_a_long_old_value_is_named_by_the_field_that_an_argument_selects():
    source = program("set_field(bikes()[0]['id'], 'station', 'Depot')")
    approval, undo = questions_of(depot(source, stations=["word " * 5000 + "east"]))
    assert "station: word" in approval.text and "station: Depot (last seen before: word" in undo.text


def test_a_message_is_not_shown_as_replacing_the_long_text_that_it_answers():
    agent = depot(program("report(bikes()[0]['id'], 'Thank you for writing')"), stations=[LONG])
    assert arrows(agent.run_sync(TASK).questions[0]) == []


@pytest.mark.parametrize("stations", [[None], [None, None], ["Harbour", None]])
def test_an_undo_with_no_old_value_does_not_read_as_setting_the_new_one(stations):
    _, undo = questions_of(depot(moves("Depot"), stations=stations))
    for text in (undo.text, on_screen(undo)):
        assert "those of the write that is taken back" in text
        assert ("Depot (last seen before: Harbour)" in text) == ("Harbour" in stations)


@pytest.mark.parametrize("second", ["Quay", "Harbour"])
@pytest.mark.parametrize("strategy", ["program", "react"])
def test_a_second_write_to_a_field_finds_what_the_first_left(strategy, second):
    by_react = [call("bikes"), move_to("Depot"), move_to(second), "Done."]
    agent = depot(*(by_react if strategy == "react" else [moves("Depot", second)]), strategy=strategy)
    *approvals, undo = questions_of(agent)
    assert [arrow for each in approvals for arrow in arrows(each)] == ["Harbour → Depot", f"Depot → {second}"]
    assert taken_back(undo) == [(second, "Depot"), ("Depot", "Harbour")]


def test_writes_to_other_records_leave_an_old_value_alone():
    approval, undo = questions_of(depot(moves("Depot"), stations=["Harbour", "Harbour"]))
    assert (arrows(approval), taken_back(undo)) == (["Harbour → Depot"] * 2, [("Depot", "Harbour")] * 2)


def test_a_read_after_a_write_gives_the_old_value():
    agent = depot(call("bikes"), move_to("Depot"), call("bikes"), move_to("Quay"), "Done.", strategy="react")
    assert arrows(questions_of(agent)[1]) == ["Harbour → Quay"]


@pytest.mark.parametrize(
    ("first", "reply"),
    [(move_to("Depot"), {"success": False}), (call("report", bike_id="BK-100", station="Depot"), "moved")],
)
def test_a_write_that_may_not_have_set_the_field_leaves_its_value_in_doubt(first, reply):
    second = questions_of(depot(call("bikes"), first, move_to("Quay"), "Done.", strategy="react", reply=reply))[1]
    assert arrows(second) == [] and "Harbour" not in second.text


def test_a_value_that_an_earlier_turn_replaced_is_not_shown():
    agent = depot(call("bikes"), move_to("Depot"), "Done.", move_to("Quay"), "Done.", strategy="react")
    agent.run_sync(TASK, session="s", ask=lambda question: True)
    approval, undo = questions_of(agent, session="s")
    for question in (approval, undo):
        assert "Roadster 0" in question.text and "Harbour" not in question.text and arrows(question) == []


@pytest.mark.parametrize(("station", "shown"), [("Depot ", '"Depot "'), ("a\nb", r'"a\nb"')])
def test_the_terminal_hides_nothing_in_the_value_of_one_call(station, shown):
    agent = depot(call("bikes"), call("report", bike_id="BK-100", station=station), strategy="react")
    assert re.search(rf"station +{re.escape(shown)}", on_screen(agent.run_sync(TASK).questions[0]))
