"""`planrail schedule`, `schedules` and `unschedule`."""

from typing import Annotated

from typer import Argument, Option

from planrail.cli.exits import note
from planrail.cli.options import (
    AgentOptions,
    FleetYesOption,
    JsonOption,
    QueueOption,
    SetOption,
    TemporalOption,
)


def schedule(
    options: AgentOptions,
    name: Annotated[str, Argument(help="The schedule's name. One of the same name is replaced.")],
    plan: Annotated[str, Option(metavar="FILE", help="A saved plan (YAML or JSON).")],
    cron: Annotated[str | None, Option(metavar="'0 9 * * *'", help="When to run, as a cron expression.")] = None,
    every: Annotated[str | None, Option(metavar="TIME", help="How often to run, such as 15m, 12h or 1d.")] = None,
    timezone: Annotated[str, Option(metavar="ZONE", help="The time zone of --cron, such as Asia/Shanghai.")] = "UTC",
    settings: SetOption = None,
    yes: FleetYesOption = False,
    temporal: TemporalOption = None,
    queue: QueueOption = None,
) -> None:
    """Have the fleet run a saved plan at set times."""
    import asyncio

    from planrail.cli.building import build_fleet
    from planrail.cli.inputs import naming_lines, read_duration, task_and_plan

    task, saved = task_and_plan([], plan, settings or [])
    assert saved
    interval = read_duration(every) if every else None
    fleet = build_fleet(options, temporal, queue)
    with naming_lines(plan):
        asyncio.run(fleet.schedule(name, saved, cron=cron, every=interval, timezone=timezone, task=task, approve=yes))
    note(f"Scheduled '{name}' on the queue '{fleet.queue}'. Its runs will be named {name}-TIME.")


def schedules(as_json: JsonOption = False, temporal: TemporalOption = None) -> None:
    """List the fleet's schedules."""
    import asyncio

    from planrail._json import to_data
    from planrail._text import printable
    from planrail.cli.display.screen import one_line, print_json
    from planrail.fleet.remote import open_temporal

    found = asyncio.run(open_temporal(temporal).schedules())
    if as_json:
        print_json([to_data(entry) for entry in found])
        return
    if not found:
        note("No schedules. Add one with: planrail schedule NAME --plan FILE --cron '0 9 * * *'")
    for entry in found:
        upcoming = f"{entry.next_time.astimezone():%Y-%m-%d %H:%M:%S %Z}" if entry.next_time else "never"
        print(printable(f"{entry.name}\t{entry.when}\tnext: {upcoming}\t{one_line(entry.task, 80)}"))


def unschedule(name: Annotated[str, Argument(help="The schedule's name.")], temporal: TemporalOption = None) -> None:
    """Delete a schedule. Its runs stay."""
    import asyncio

    from planrail.fleet.remote import open_temporal

    asyncio.run(open_temporal(temporal).unschedule(name))
    note(f"Deleted the schedule '{name}'.")


commands = [schedule, schedules, unschedule]
