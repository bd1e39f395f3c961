"""Has a capable model teach each kind from its requests 0 and 1: `python -m benchmarks.workbench.teach --help`.

It does a request, and `planrail learn` turns that run into a routine. A run that leaves the office in the wrong state
is not learned from: the model is told the right writes, as a user would tell it, and does the request again.
"""

import argparse
import asyncio
import sys
import tempfile
from pathlib import Path

from benchmarks.workbench import office as office_file
from benchmarks.workbench.office import FOLDER, approve_writes, bench
from planrail import Agent, Message, Model

TEACHING_NUMBERS = (0, 1)
MAX_CORRECTIONS = 2


async def do_request(task, options: argparse.Namespace) -> tuple[str | None, int]:
    """The id of a run that solved the task, and how many corrections that took."""
    history: list[Message] = []
    for corrections in range(MAX_CORRECTIONS + 1):
        office = bench.Office()
        agent = Agent(
            Model(options.model, base_url=options.base_url, timeout=3600),
            tools=office.tools(),
            instructions=bench.INSTRUCTIONS,
            routines=options.routines,
            journal=options.journal,
        )
        result = await agent.run(task.request, history=history, ask=approve_writes)
        if result.status == "completed" and bench.judge(task, office, completed=True) == "solved":
            return result.id, corrections
        correction = (
            f"That was wrong, and I have put everything back. You made the writes {office.writes}, and the right ones "
            f"were {task.writes}. The run ended as {result.status}, and should end as completed. "
            "Work out what I mean by such a request. I will now ask again."
        )
        history += [
            Message("user", task.request),
            Message("assistant", str(result.output or [each.text for each in result.questions])),
        ]
        history += [Message("user", correction), Message("assistant", "Understood.")]
    return None, MAX_CORRECTIONS


async def learn(run_id: str, options: argparse.Namespace) -> bool:
    command = ["learn", run_id, "--yes", "--tools", office_file.__file__, "--model", options.model]
    command += ["--routines", options.routines, "--journal", options.journal]
    command += ["--base-url", options.base_url] if options.base_url else []
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "planrail", *command, stdout=asyncio.subprocess.DEVNULL
    )
    return await process.wait() == 0


async def teach(options: argparse.Namespace) -> None:
    tasks = [task for task in bench.load_tasks() if task.number in TEACHING_NUMBERS]
    kinds = [kind for kind in dict.fromkeys(task.kind for task in tasks) if kind.startswith(tuple(options.kinds))]
    room = asyncio.Semaphore(options.at_once)

    async def teach_kind(kind: str) -> None:
        async with room:
            for task in (task for task in tasks if task.kind == kind):
                run_id, corrections = await do_request(task, options)
                # Two kinds may extend one routine at once, and the second is then refused.
                learned = run_id is not None and (await learn(run_id, options) or await learn(run_id, options))
                print(f"{task.id}: {'learned' if learned else 'not learned'}, {corrections} corrections", flush=True)

    await asyncio.gather(*map(teach_kind, kinds))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--base-url")
    parser.add_argument("--routines", default=str(FOLDER / "routines"), help="the folder to save them in")
    parser.add_argument("--kinds", nargs="+", default=[""], help="the starts of their names, such as crm")
    parser.add_argument("--at-once", type=int, default=4)
    with tempfile.TemporaryDirectory() as scratch:
        parser.add_argument("--journal", default=str(Path(scratch, "journal.db")))
        arguments = parser.parse_args()
        Path(arguments.routines).mkdir(parents=True, exist_ok=True)
        asyncio.run(teach(arguments))
