"""What an earlier version stored or offered still works."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from planrail.export import load_plan
from planrail.journal import RunView, open_journal
from planrail.testing import replay
from tests.compat.surface import breaks, describe_call, snapshot
from tests.crash.scenarios import TASK, Shop

FOLDERS = sorted(Path(__file__).parent.glob("format*"))


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def folder(request):
    return request.param


@pytest.fixture
def journal(folder, tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as database:
        database.executescript((folder / "journal.sql").read_text(encoding="utf-8"))
    return open_journal(tmp_path / "old.db")


async def test_every_stored_run_is_read_and_goes_on_to_its_answer(journal, folder, tmp_path):
    outputs = json.loads((folder / "outputs.json").read_text(encoding="utf-8"))
    runs = await journal.runs()
    assert {run.status for run in runs} == {"completed", "waiting", "interrupted", "queued"}
    for run in runs:
        scenario = run.id.partition(".")[0]
        shop = Shop(scenario, journal, tmp_path / run.id)
        stored = RunView.fold(await journal.events(run.id))
        twin = RunView.fold(await journal.events(f"{scenario}.finished"))
        if run.status == "completed":
            assert replay(shop.agent, run.id).output == outputs[scenario]

        result = await shop.agent.resume(run.id, answers={each.id: True for each in stored.questions}, ask=shop.ask)

        assert (result.status, result.output) == ("completed", outputs[scenario]), run.id
        entries = shop.entries()
        assert sum(entry[0] == "model" for entry in entries) == twin.usage.model_calls - stored.usage.model_calls
        assert entries.count(("ask", "outcome")) == (run.status == "interrupted"), run.id
        # What a rehearsal read after a write is read again once that write is made.
        made = [call for call in stored.calls.values() if call.state == "done" and "/rehearsal#" not in call.key]
        done = [(call.tool, *call.args.values()) for call in made]
        assert not set(done) & set(entries), run.id


async def test_the_saved_plan_still_runs(folder, tmp_path):
    shop = Shop("parallel-plan", ":memory:", tmp_path / "ledger")
    result = await shop.agent.run(TASK, plan=load_plan(folder / "plan.yaml"), ask=shop.ask)
    assert result.status == "completed"
    assert {("order", "rose"), ("order", "lily")} <= set(shop.entries())


def test_the_public_api_has_only_grown(folder):
    assert breaks(json.loads((folder / "api.json").read_text(encoding="utf-8")), snapshot()) == []


async def turned_async(task, limit=1, *, model=None): ...


@pytest.mark.parametrize(
    ("changed", "problem"),
    [
        (lambda task, limit=1, more=2, *, model=None, new=None: 0, None),
        (lambda task, limit=1: 0, "no longer takes model"),
        (lambda task, limit=1, *, model: 0, "now requires model"),
        (lambda task, more=2, limit=1, *, model=None: 0, "in this order"),
        (turned_async, "is now async"),
        (None, "is gone"),
    ],
)
def test_the_comparison_allows_additions_and_refuses_breaks(changed, problem):
    old = {"run": describe_call(lambda task, limit=1, *, model=None: 0)}
    found = breaks(old, {"run": describe_call(changed)} if changed else {})
    assert [problem in each for each in found] == ([True] if problem else [])
