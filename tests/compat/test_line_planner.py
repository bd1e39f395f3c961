"""Runs that 0.1.0 planned in its line notation for local models still open and finish."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from planrail import Agent
from planrail.journal import RunView, open_journal
from planrail.testing import ScriptedModel, replay
from tests.local.museum import get_entry_fee, get_supply, reprint


@pytest.fixture
def agent(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as database:
        database.executescript(Path(__file__).with_name("line_planner.sql").read_text(encoding="utf-8"))
    model = ScriptedModel()  # It has no reply to give, so any call fails the run.
    model.takes_grammar = True
    return Agent(model, tools=[get_entry_fee, get_supply, reprint], journal=open_journal(tmp_path / "old.db"))


def test_a_finished_run_replays_to_its_answer(agent):
    assert replay(agent, "finished").output == "Result: 42\n\n- Entry fee (adult): 14\n- 3 × 14 = 42"


@pytest.mark.parametrize(("run", "copies"), [("approval", 20), ("value", 12), ("corrected", 9), ("dated", 5)])
async def test_a_waiting_run_finishes_its_plan(agent, run, copies):
    result = await agent.resume(run, ask=lambda question: 12 if question.kind == "value" else True)

    calls = RunView.fold(await agent.journal.events(run)).calls.values()
    assert result.status == "completed", result
    assert [call.args for call in calls if call.tool == "reprint"] == [{"product": "map", "copies": copies}]
