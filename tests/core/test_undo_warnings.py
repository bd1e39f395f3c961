"""What an undo asks, and in which order: about later writes, writes out of order and undos that crashed."""

import pytest

from planrail import Agent, ToolError, tool
from planrail.questions.kinds import can_approve_in_advance
from planrail.runtime.undo.reversal import Undo
from planrail.testing import ScriptedModel
from tests.core.test_undo import Airline, messages, never, yes


class Desk:
    def __init__(self):
        self.undone = []
        self.faults = []
        """What the next undos raise."""

        def put_back(call):
            if self.faults:
                raise self.faults.pop()
            self.undone.append(call.args)

        def rentals() -> list[dict]:
            return [{"id": 71, "item": "Drill", "due": "May"}, {"id": 72, "item": "Saw", "due": "May"}]

        def set_due(rental: int | str, due: str) -> dict:
            return {"error": "No such day."} if due == "never" else {}

        def extend(days: int, ref: int | str) -> None: ...

        def set_fine(amount: int) -> None: ...

        async def calls(run, task):
            for name, args in run.context["calls"]:
                await run.tool(name, args)
            return "Done."

        writes = [tool(each, effect="write", approve=False, undo=put_back) for each in (set_due, extend, set_fine)]
        tools = [tool(rentals, effect="read"), *writes]
        self.agent = Agent(ScriptedModel(), tools=tools, strategy=calls, journal=":memory:")

    async def turn(self, *calls, session="s"):
        result = await self.agent.run(
            "Go.", session=session, context={"calls": [list(each) for each in calls]}, ask=never
        )
        assert result.status == "completed"
        return result.id


READ = ("rentals", {})
UUID = "0b9f4a52-7c1e-4d3a-9e55-2f6a8c1d7b40"


def due(rental, when="June"):
    return "set_due", {"due": when, "rental": rental}


def extend(ref, days=3):
    return "extend", {"days": days, "ref": ref}


def as_with_yes(question):
    return can_approve_in_advance(question) or None


@pytest.fixture
def desk():
    return Desk()


@pytest.mark.parametrize(
    ("first", "second", "warns"),
    [
        ([due("R-1")], due("R-1", "July"), True),
        ([due("R-1")], extend("R-1"), True),
        ([due(UUID)], due(UUID.upper(), "July"), True),
        ([due("drill")], due("drill", "July"), True),
        ([READ, extend(71)], extend(71, days=4), True),
        ([due("R-1")], due("R-2"), False),
        ([due("R-1")], due("R-1", "never"), False),
        ([READ, due(71)], due(72), False),
        ([READ, due(71)], extend("R-2", days=71), False),
    ],
)
async def test_yes_does_not_cover_an_undo_of_what_a_later_turn_has_written_to(desk, first, second, warns):
    run, later = await desk.turn(*first), await desk.turn(second)
    undo = await desk.agent.undo(run, ask=as_with_yes)
    assert (undo.status, len(desk.undone)) == (("waiting", 0) if warns else ("completed", 1))
    if warns:
        assert f"! The run {later} has since called {second[0]}" in undo.questions[0].text
        assert (await desk.agent.resume(undo.id, answers={undo.questions[0].id: True})).status == "completed"


async def test_turns_are_undone_latest_first_with_no_warning(desk):
    runs = [await desk.turn(due("R-1", when)) for when in ("June", "July")]
    await desk.agent.journal.fork(runs[0])
    for run in reversed(runs):
        assert (await desk.agent.undo(run, ask=as_with_yes)).status == "completed"


@pytest.mark.parametrize(("rental", "status"), [("R-1", "waiting"), ("R-2", "completed")])
async def test_undoing_an_earlier_turn_first_is_a_later_change_to_the_same_thing(desk, rental, status):
    first, second = await desk.turn(due("R-1")), await desk.turn(due(rental, "July"))
    await desk.agent.undo(first, ask=yes)
    assert (await desk.agent.undo(second, ask=as_with_yes)).status == status


async def test_a_turn_that_was_undone_before_the_write_gives_no_warning(desk):
    await desk.agent.undo(await desk.turn(due("R-1")), ask=yes)
    assert (await desk.agent.undo(await desk.turn(due("R-1", "July")), ask=as_with_yes)).status == "completed"


async def test_a_skipped_undo_is_reported_in_words_for_a_person(desk):
    run = await desk.turn(due("R-1"))
    desk.faults = [TimeoutError()]
    undo = await desk.agent.undo(run, ask=lambda question: "skip" if question.kind == "outcome" else True)
    assert messages(undo, "not_undone")[0].endswith("You chose to skip it.")


async def test_a_write_that_is_made_while_an_undo_waits_is_shown_before_it_runs(desk):
    undo = await desk.agent.undo(await desk.turn(due("R-1")))
    await desk.turn(due("R-1", "July"))
    again = await desk.agent.resume(undo.id, answers={undo.questions[0].id: True}, ask=as_with_yes)
    assert "may wipe out" in again.questions[0].text and "July" not in again.questions[0].text and not desk.undone
    assert (await desk.agent.resume(undo.id, ask=yes)).status == "completed" and len(desk.undone) == 1


@pytest.mark.parametrize(
    ("calls", "warns"),
    [
        ([due("R-1"), due("R-2")], False),
        ([READ, due(71), due(72)], False),
        ([due("R-1"), due("R-1", "July")], True),
        ([due("R-1"), extend("R-1")], True),
        ([due(5, "W-1"), due(5, "W-2")], True),
        ([("set_fine", {"amount": 4}), ("set_fine", {"amount": 2})], True),
        ([("set_fine", {"amount": 4}), due("R-1")], True),
    ],
)
async def test_a_retry_warns_of_the_order_unless_ids_tell_the_writes_apart(desk, calls, warns):
    run = await desk.turn(*calls)
    desk.faults = [ToolError("Busy.")]
    assert (await desk.agent.undo(run, ask=yes)).status == "partial"
    texts = []
    again = await desk.agent.undo(run, ask=lambda question: texts.append(question.text) or True)
    said = [text for text in [*texts, *messages(again, "undone_out_of_order")] if f"came after {calls[-2][0]}(" in text]
    assert (again.status, len(said), len(again.findings)) == ("completed", 2 * warns, warns)


async def crashed_undo(airline, **faults):
    agent = airline.agent()
    run = await agent.run("1A 2B")
    airline.faults = {"2B": RuntimeError("A bug."), **faults}
    await agent.undo(run.id, ask=yes)
    return agent, run.id


@pytest.mark.parametrize(
    ("answer", "listed", "status"),
    [("retry", [["2B"]], "completed"), ("done", [], "completed"), ("skip", [], "failed")],
)
async def test_a_crashed_undo_is_asked_about_first_and_approved_only_if_it_runs_again(answer, listed, status):
    airline = Airline()
    agent, run = await crashed_undo(airline)
    undo = await agent.undo(run)
    assert [question.kind for question in undo.questions] == ["outcome"]
    asked = []
    undo = await agent.resume(undo.id, answers={undo.questions[0].id: answer}, ask=lambda q: asked.append(q) or True)
    assert [[each["args"]["seat"] for each in question.data["calls"]] for question in asked] == listed
    assert (undo.status, "2B" in airline.released) == (status, answer == "retry")
    assert ((await agent.undo(run)).status == "completed") == (answer != "skip")


async def test_a_stored_undo_that_asked_for_approval_first_still_finishes(monkeypatch):
    async def settle_nothing(self, keys):
        return {}

    airline = Airline()
    agent, run = await crashed_undo(airline, **{"1A": ToolError("Busy.")})
    with monkeypatch.context() as patch:
        patch.setattr(Undo, "_settle_crashed_undos", settle_nothing)
        undo = await agent.undo(run)
    undo = await agent.resume(undo.id, answers={undo.questions[0].id: True})
    undo = await agent.resume(undo.id, answers={undo.questions[0].id: "done"})
    assert (undo.status, airline.released) == ("completed", ["1A"])
