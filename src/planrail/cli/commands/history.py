"""`planrail runs`, `show`, `export` and `delete`."""

import sys
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from planrail.cli.exits import note
from planrail.cli.options import AgentOptions, JournalOption, JsonOption, RunArgument, UserOption
from planrail.errors import UsageError

if TYPE_CHECKING:
    from planrail.events import Event

_StatusChoice = Literal["completed", "partial", "waiting", "failed", "cancelled", "queued", "running", "interrupted"]

_MAX_NAMED_RUNS = 50


def runs(
    limit: Annotated[int, Option("--limit", "-n", min=1, max=10**9, metavar="N", help="How many to list.")] = 20,
    status: Annotated[_StatusChoice | None, Option(help="Only runs with this status.")] = None,
    session: Annotated[str | None, Option(metavar="NAME", help="Only the runs of this session.")] = None,
    search: Annotated[str, Option(metavar="WORDS", help="Only runs that hold all these words.")] = "",
    as_json: JsonOption = False,
    journal: JournalOption = None,
    user: UserOption = None,
) -> None:
    """List runs, newest first."""
    import asyncio

    from planrail._json import to_data
    from planrail.cli.display.reports import run_table
    from planrail.cli.display.screen import draw, open_console, print_json
    from planrail.cli.loading import build_journal, whose_runs

    store = build_journal(journal)
    found = asyncio.run(store.runs(limit=limit, status=status, session=session, user=whose_runs(user), words=search))
    if as_json:
        print_json([to_data(summary) for summary in found])
    elif found:
        console = open_console(sys.stdout)
        draw(console, run_table(found, console.width))
    else:
        note(
            "No run matches."
            if status or session or search or user
            else f'No runs yet in {store.name}. Start one with: planrail run "TASK"'
        )


def show(
    run: RunArgument,
    as_json: JsonOption = False,
    mermaid: Annotated[bool, Option("--mermaid", help="Print the plan's graph for Mermaid.")] = False,
    events: Annotated[bool, Option("--events", help="Print the journal's events, as a JSON list.")] = False,
    requests: Annotated[bool, Option("--requests", help="Also print what each model call was sent.")] = False,
    journal: JournalOption = None,
    user: UserOption = None,
) -> None:
    """Show a run: its plan, calls, evidence, answer and usage."""
    import asyncio

    from planrail.cli.display.reports import flowchart, model_calls, resume_command, run_page
    from planrail.cli.display.screen import draw, open_console, print_json
    from planrail.cli.loading import build_journal
    from planrail.events import event_to_data
    from planrail.journal.view import RunView

    if mermaid and (as_json or events):
        raise UsageError("--mermaid is not JSON. Give only one of --mermaid, --json and --events.")
    if requests and (mermaid or events):
        raise UsageError("--requests goes with the plain report or with --json. Leave out --mermaid and --events.")
    stored = _events(run, journal, user)
    view = RunView.fold(stored)
    view.status = asyncio.run(build_journal(journal).summary(view.id)).status
    reader = asyncio.run(build_journal(journal).store.requests(view.id)) if requests else None
    if events:
        print_json([event_to_data(event) for event in stored])
    elif as_json:
        sent = {"model_calls": [reader.to_data(call) for call in reader.calls]} if reader else {}
        print_json(view.to_data() | sent)
    elif mermaid:
        print(flowchart(view))
    else:
        *report, usage = run_page(view, resume_command(view.id, AgentOptions(journal=journal)))
        draw(open_console(sys.stdout), *report, *(model_calls(reader, view.started.task) if reader else ()), usage)


def export(
    run: RunArgument,
    output: Annotated[str | None, Option("--output", "-o", metavar="FILE", help="Write here, not to stdout.")] = None,
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
    journal: JournalOption = None,
    user: UserOption = None,
) -> None:
    """Write a run as a YAML plan that `run --plan` can repeat, or as a routine if a program did its work.

    A file named .yaml, .yml or .json always gets a plan.
    """
    from planrail.cli.display.reports import save_plan
    from planrail.export import export_plan
    from planrail.export.routines import export_routine

    events = _events(run, journal, user)
    wants_a_plan = (output or "").lower().endswith((".yaml", ".yml", ".json"))
    routine = None if wants_a_plan else export_routine(events)
    content = routine or export_plan(events)
    if output:
        save_plan(content, output, replace=force, option="--routines" if routine else "--plan")
    else:
        sys.stdout.buffer.write(content.encode())


def delete(
    names: Annotated[list[str] | None, Argument(metavar="[RUN]...", help="The runs to delete.")] = None,
    older_than: Annotated[
        str | None, Option(metavar="AGE", help="Delete the runs older than this, such as 30d, 12h or 2w.")
    ] = None,
    journal: JournalOption = None,
    user: UserOption = None,
) -> None:
    """Delete runs by id or by age."""
    import asyncio
    import shlex
    import time
    from functools import partial

    from planrail.cli.inputs import read_duration
    from planrail.cli.loading import build_journal, find_run, whose_runs
    from planrail.journal.deletion import forks_of, spared

    if bool(names) == bool(older_than):
        raise UsageError("Give either the ids of runs or --older-than, such as --older-than 30d.")
    age = read_duration(older_than) if older_than else None

    async def remove() -> tuple[int, list[str], list[str]]:
        store = build_journal(journal)
        ids = [await find_run(store, name, user) for name in names or ()]
        forks = await store.store.database.transact(partial(forks_of, ids, whose_runs(user)), "read")
        count = await store.delete(ids, older_than=age, user=whose_runs(user))
        if age is None:
            return count, forks, []
        find_spared = partial(spared, time.time() - age.total_seconds(), whose_runs(user))
        return count, forks, await store.store.database.transact(find_spared, "read")

    count, forks, left = asyncio.run(remove())
    note(f"Deleted {count} run{'' if count == 1 else 's'}.")
    if left:
        note(f"Spared {len(left)} unfinished run{'' if len(left) == 1 else 's'}.")
        which = f"the first {_MAX_NAMED_RUNS}" if len(left) > _MAX_NAMED_RUNS else "what was spared"
        command = f"planrail delete {shlex.join(left[:_MAX_NAMED_RUNS])}"
        note(f"To delete {which}, cancel any run that is still working, and then run: {command}")
    if forks:
        note("A fork is a run of its own, and keeps what it copied.")
        note(f"To delete the forks too, run: planrail delete {shlex.join(forks)}")


def _events(run: str, journal: str | None, user: str | None) -> "list[Event]":
    import asyncio

    from planrail.cli.loading import build_journal, find_run

    async def read() -> "list[Event]":
        store = build_journal(journal)
        return await store.events(await find_run(store, run, user))

    return asyncio.run(read())
