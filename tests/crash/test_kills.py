import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from planrail import events as e
from planrail.errors import RunNotFound
from planrail.journal import RunView, open_journal
from tests.crash.scenarios import SCENARIOS, TASK, Shop

READS = ("quote", "ask_supplier")
UNREPEATABLE = ("order", "log_visit")
CASES = [*((scenario, "sqlite") for scenario in SCENARIOS), ("react", "postgresql")]


def of_kind(entries, *kinds):
    return Counter(entry for entry in entries if entry[0] in kinds)


def story(events):
    """What must be the same however often a run was interrupted."""
    told = Counter()
    for event in events:
        match event:
            case e.ModelReplied():
                told[event.key, repr(event.reply.message)] += 1
            case e.ToolFinished():
                told[event.key, repr(event.args), event.error, event.value if event.tool in READS else None] += 1
            case e.QuestionAsked() if event.question.kind != "outcome":
                told[event.key, event.question.kind] += 1
            case e.PlanProposed():
                told[event.key, repr(event.plan)] += 1
            case e.StepChanged() | e.SubtaskChanged():
                told[event.key, event.scope, event.state] += 1
    return told


@pytest.mark.parametrize(("scenario", "database"), CASES)
async def test_a_run_killed_at_any_journal_write_ends_like_its_undisturbed_twin(scenario, database, tmp_path, request):
    place = str(tmp_path / "runs.db") if database == "sqlite" else request.getfixturevalue("postgres").new_journal()
    command = [sys.executable, "-m", "tests.crash.victims", scenario, place]
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    victims = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()
    journal = open_journal(place)
    twin_events = await journal.events("twin")
    twin, twin_entries = RunView.fold(twin_events), Shop(scenario, journal, tmp_path / "twin.ledger").entries()
    assert (twin.status, twin.findings) == ("completed", []), twin.result
    assert "lily-is-cheap" in twin.result.output
    assert ("order", "lily") in twin_entries
    # A reply may share a commit with the event after it. Every other event has its own.
    assert len(victims) >= 2 * (len(twin_events) - twin.usage.model_calls)

    decisions = Counter()
    for run_id in victims:
        shop = Shop(scenario, journal, tmp_path / f"{run_id}.ledger")
        before = shop.entries()
        try:
            at_death = RunView.fold(await journal.events(run_id))
        except RunNotFound:
            assert (run_id, before) == ("before-0", [])
            at_death, result = RunView(), await shop.agent.run(TASK, id=run_id, ask=shop.ask)
        else:
            result = await shop.agent.resume(run_id, ask=shop.ask)
        events, entries = await journal.events(run_id), shop.entries()
        after = entries[len(before) :]

        assert (result.status, result.output, result.findings) == ("completed", twin.result.output, []), run_id
        assert story(events) == story(twin_events), run_id
        # Nothing that had finished is paid for again.
        assert of_kind(after, "model").total() == twin.usage.model_calls - at_death.usage.model_calls, run_id
        finished = [(call.tool, *call.args.values()) for call in at_death.calls.values() if call.state != "running"]
        assert of_kind(after, *READS) == of_kind(twin_entries, *READS) - Counter(finished), run_id
        # Each write happened once, and one in flight was put to the user.
        assert of_kind(entries, *UNREPEATABLE) == of_kind(twin_entries, *UNREPEATABLE), run_id
        in_flight = [call for call in at_death.calls.values() if call.state == "running" and call.tool in UNREPEATABLE]
        assert after.count(("ask", "outcome")) == len(in_flight), run_id
        assert len(of_kind(entries, "notify")) == len(of_kind(twin_entries, "notify")), run_id
        decisions.update(RunView.fold(events).answers.values())
        decisions["same key"] += of_kind(entries, "notify").total() > 1

    assert decisions["done"] and decisions["retry"]
    assert bool(decisions["same key"]) == bool(of_kind(twin_entries, "notify"))
    journal.close()
