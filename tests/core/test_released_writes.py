"""An approval lists every write that its answer releases, and an undo's shows which way each value goes."""

import io

import pytest
from rich.console import Console

from planrail import Agent, CallView, tool
from planrail._phrases import Phrases
from planrail.cli.display.widgets import question_parts
from planrail.testing import ScriptedModel, call

TASK = "Move the meetings to Ash"
MOVES = "for each in list_meetings():\n    move(each['id'], 'Ash')\n"


class Office:
    def __init__(self):
        self.made = []
        self.asked = []

    @tool(effect="read")
    def list_meetings(self) -> list[dict]:
        """List the meetings."""
        return [{"id": f"EV-{1000 + n}", "title": f"Review {n}", "room": "Oak"} for n in range(3)]

    def move_back(self, call: CallView) -> None:
        self.made.append("move back")

    @tool(effect="write", undo=move_back)
    def move(self, meeting_id: str, room: str) -> str:
        """Move a meeting."""
        self.made.append("move")
        return "TICKET-7731"

    @tool(effect="write")
    def pay(self, account: str, amount: float) -> str:
        """Pay."""
        self.made.append("pay")
        return "paid"

    @tool(effect="write", approve=False)
    def announce(self, room: str) -> str:
        """Tell everyone the room."""
        self.made.append("announce")
        return "told"

    @tool(effect="write", approve=lambda args: args["meeting_id"] != "EV-1001")
    def cancel(self, meeting_id: str) -> str:
        """Cancel a meeting."""
        self.made.append("cancel")
        return "cancelled"

    def agent(self, *replies, strategy="program"):
        tools = [self.list_meetings, self.move, self.pay, self.announce, self.cancel]
        return Agent(ScriptedModel(*replies), tools=tools, strategy=strategy)

    def agree(self, question):
        self.asked.append(question)
        return True


def program(source):
    return f"```python run\n{source}\nanswer('Done.')\n```"


def listed(question, name="calls"):
    return [each["tool"] for each in question.data.get(name, [])]


def on_screen(question):
    console = Console(file=io.StringIO(), width=120)
    console.print(*question_parts(question, Phrases(), {}))
    return console.file.getvalue()


def test_a_write_whose_values_were_accepted_is_listed_in_its_place():
    office = Office()
    source = program(f"{MOVES}pay('ACC-99817', 731.5)\nmove('EV-1000', 'Oak')")
    office.agent(source, source).run_sync(TASK, ask=office.agree)

    values, batch = office.asked
    assert values.kind == "value"
    assert listed(batch) == office.made == ["move", "move", "move", "pay", "move"]
    assert "pay cannot be undone" in batch.text


def test_accepted_values_alone_need_no_second_question():
    office = Office()
    source = program("pay('ACC-99817', 731.5)")
    office.agent(source, source).run_sync(TASK, ask=office.agree)

    assert ([each.kind for each in office.asked], office.made) == (["value"], ["pay"])


def test_a_write_that_needs_no_approval_is_shown_with_the_one_that_it_waits_for():
    office = Office()
    office.agent(program(f"{MOVES}announce('Ash')")).run_sync(TASK, ask=office.agree)

    [batch] = office.asked
    assert listed(batch) + listed(batch, "also") == office.made
    assert 'announce(room="Ash")' in batch.text
    assert "announce cannot be undone" in on_screen(batch)


def test_a_second_approval_shows_the_writes_of_the_first_that_it_holds_back():
    office = Office()
    source = "ticket = move('EV-1000', 'Ash')\ncancel(ticket)\npay('ACC-1', 50)"
    office.agent(program(source)).run_sync("Move EV-1000 to Ash, and pay ACC-1 50", ask=office.agree)

    assert [(listed(each), listed(each, "also")) for each in office.asked] == [
        (["move", "pay"], []),
        (["cancel"], ["pay"]),
    ]


def test_a_plan_shows_the_writes_that_need_no_approval():
    office = Office()
    steps = [
        {"id": "move", "tool": "move", "args": {"meeting_id": "EV-1000", "room": "Ash"}},
        {"id": "tell", "tool": "announce", "args": {"room": "Ash"}, "after": ["move"]},
    ]
    agent = office.agent({"steps": steps, "output": "Done."}, strategy="plan")
    agent.run_sync("Move EV-1000 to Ash", ask=office.agree)

    [plan] = office.asked
    assert listed(plan) + listed(plan, "also") == office.made == ["move", "announce"]


def test_a_step_shows_the_items_that_its_rule_lets_through():
    office = Office()
    steps = [
        {"id": "all", "tool": "list_meetings"},
        {"id": "off", "tool": "cancel", "for_each": "{{all}}", "args": {"meeting_id": "{{item.id}}"}},
    ]
    office.agent({"steps": steps, "output": "Done."}, strategy="plan").run_sync("Cancel them", ask=office.agree)

    [batch] = office.asked
    assert listed(batch) == ["cancel"] * 2
    assert [each["args"] for each in batch.data["also"]] == [{"meeting_id": "EV-1001"}]


@pytest.mark.parametrize("count", [1, 3])
def test_an_undo_shows_what_each_write_replaced_and_promises_no_value(count):
    office = Office()
    moves = [call("move", meeting_id=f"EV-{1000 + n}", room="Ash") for n in range(count)]
    agent = office.agent(call("list_meetings"), *moves, "Done.", strategy="react")
    run = agent.run_sync(TASK, ask=office.agree)
    assert "Oak → Ash" in office.asked[-1].text
    agent.undo_sync(run.id, ask=office.agree)

    for text in (office.asked[-1].text, on_screen(office.asked[-1])):
        assert text.count("Ash (last seen before: Oak)") == text.count("Oak") > 0 and "→" not in text


def test_a_long_undo_leaves_out_only_calls_that_were_earlier():
    office = Office()
    names = [f"EV-{2000 + n}" for n in range(14)]
    agent = office.agent(program(f"for name in {names}:\n    move(name, 'Ash')"))
    run = agent.run_sync(f"Move {' '.join(names)} to Ash", ask=office.agree)
    report = agent.undo_sync(run.id, ask=office.agree).output

    assert [name for name in names if name not in report] == names[:2]
    assert "and 2 earlier calls" in report
