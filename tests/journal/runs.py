"""Runs to test with, written event by event."""

import asyncio
import sys
import textwrap
from contextlib import asynccontextmanager

from planrail.events import QuestionAsked, RunEnded, RunStarted, ValueRecorded
from planrail.results import Question

PATIENCE = 120


def note(value):
    return ValueRecorded(key=f"note:{value}", name="note", value=value)


async def claimed(journal, run_id="r", **callbacks):
    await journal.store.create(RunStarted(run_id=run_id, task="Price 50 roses"))
    return await journal.store.claim(run_id, **callbacks)


async def stored(journal, *events, run_id="r", **fields):
    await journal.store.create(RunStarted(run_id=run_id, task="Price 50 roses", **fields))
    attempt = await journal.store.claim(run_id)
    for event in events:
        await attempt.append(event)
    await attempt.release()


async def waiting(journal, *ids, run_id="r"):
    questions = [Question(name, "value", "Which colour?") for name in ids]
    asked = [QuestionAsked(key=f"ask:{question.id}", question=question) for question in questions]
    await stored(journal, *asked, RunEnded(status="waiting", questions=questions), run_id=run_id)


async def status(journal, run_id="r"):
    return (await journal.summary(run_id)).status


async def notes(journal, run_id="r"):
    return [event.value for event in await journal.events(run_id) if isinstance(event, ValueRecorded)]


@asynccontextmanager
async def another_process(place, body, *, lease=30):
    """Runs `body`, which has `journal`, in a process whose stdin and stdout are pipes."""
    program = (
        "import asyncio, sys\n"
        "from planrail.journal import open_journal, leases\n"
        "from planrail.errors import *\n"
        "from planrail.events import *\n"
        f"leases.LEASE_SECONDS = {lease}\n"
        f"journal = open_journal({place!r})\n"
        f"async def main():\n{textwrap.indent(textwrap.dedent(body), '    ')}\n"
        "asyncio.run(main())"
    )
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(sys.executable, "-u", "-c", program, stdin=pipe, stdout=pipe)
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def said(process):
    return (await asyncio.wait_for(process.stdout.readline(), PATIENCE)).decode().strip()


async def until_status(journal, wanted, run_id="r"):
    async with asyncio.timeout(PATIENCE):
        while await status(journal, run_id) != wanted:
            await asyncio.sleep(0.05)
