"""Writes the fixtures of the current journal format: `python -m tests.compat.record`.

Those of a released format are never written again, since later code must pass against them as they are.
"""

import argparse
import asyncio
import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from planrail.export import export_plan
from planrail.journal import open_journal
from planrail.journal.schema import FORMAT_VERSION
from tests.compat.programs import record_programs
from tests.compat.surface import snapshot
from tests.crash.scenarios import SCENARIOS, TASK, Shop


async def record_runs(journal, ledger):
    """Each scenario finished, waiting at its first question and cut off in a write; and a fork. Returns the answers."""
    outputs = {}
    for scenario in SCENARIOS:
        shop = Shop(scenario, journal, ledger)
        outputs[scenario] = (await shop.agent.run(TASK, id=f"{scenario}.finished", ask=shop.ask)).output
        await shop.agent.run(TASK, id=f"{scenario}.waiting")
        await _cut_off_in_a_write(shop, f"{scenario}.interrupted")
    await journal.fork("parallel-plan.finished", at="tell", id="parallel-plan.forked")
    return outputs


async def _cut_off_in_a_write(shop, run_id):
    await shop.agent.run(TASK, id=run_id, ask=shop.ask)
    events = await shop.agent.journal.events(run_id)
    intent = next(event for event in events if event.type == "tool_started" and event.tool == "order")
    await shop.agent.journal.delete([run_id])
    await shop.agent.journal.store.create(events[0])
    attempt = await shop.agent.journal.store.claim(run_id)
    for event in events[1 : intent.seq]:
        await attempt.append(event)
    await attempt.release()


def _dump(journal):
    journal.close()
    with closing(sqlite3.connect(journal.name)) as database:
        return "\n".join(database.iterdump())


async def record(folder):
    with tempfile.TemporaryDirectory() as scratch:
        journal = open_journal(Path(scratch, "journal.db"))
        outputs = await record_runs(journal, Path(scratch, "ledger"))
        plan = export_plan(await journal.events("parallel-plan.finished"))
        runs = _dump(journal)
        journal = open_journal(Path(scratch, "programs.db"))
        await record_programs(journal)
        programs = _dump(journal)
    api = ",\n".join(f"  {json.dumps(name)}: {json.dumps(entry)}" for name, entry in snapshot().items())
    files = {
        "journal.sql": runs,
        "programs.sql": programs,
        "outputs.json": json.dumps(outputs, indent=2),
        "plan.yaml": plan,
        "api.json": f"{{\n{api}\n}}",
    }
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text.rstrip() + "\n", encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replace", action="store_true", help="overwrite those of a format that is not released yet")
    target = Path(__file__).with_name(f"format{FORMAT_VERSION}")
    if not parser.parse_args().replace and target.exists():
        parser.error(f"{target.name} exists. If it was never released, add --replace.")
    asyncio.run(record(target))
    print(f"Wrote {target}")
