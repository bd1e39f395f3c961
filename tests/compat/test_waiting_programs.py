"""A program that an earlier version left waiting makes exactly the writes that remain."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from planrail.journal import RunView, open_journal
from tests.compat.programs import CASES, Office

DUMPS = sorted(Path(__file__).parent.glob("format*/programs.sql"))


@pytest.fixture(params=DUMPS, ids=lambda dump: dump.parent.name)
def journal(request, tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as database:
        database.executescript(request.param.read_text(encoding="utf-8"))
    return open_journal(tmp_path / "old.db")


@pytest.mark.parametrize("name", CASES)
async def test_a_waiting_program_goes_on_to_its_answer(journal, name):
    case, stored = CASES[name], RunView.fold(await journal.events(name))
    [question] = stored.questions
    office = Office(case, journal, case.replies[stored.usage.model_calls :])
    asked = []

    def ask(question):
        asked.append(question.kind)
        return "7" if question.kind == "value" else True

    result = await office.agent.resume(name, ask=ask)

    shown = [(call["tool"], *call["args"].values()) for call in question.data.get("calls", ())]
    assert (result.status, result.output) == ("completed", case.output)
    assert office.writes == (case.writes or shown)
    assert asked == (["value", "plan"] if name == "asking" else ["plan"])
