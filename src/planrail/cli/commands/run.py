"""`planrail run`."""

from typing import Annotated

from typer import Exit, Option

from planrail.cli.exits import exit_status
from planrail.cli.options import (
    AgentOptions,
    JsonOption,
    PlanOption,
    QuietOption,
    SessionOption,
    SetOption,
    TaskArgument,
    YesOption,
)


def run(
    options: AgentOptions,
    words: TaskArgument = None,
    plan: PlanOption = None,
    settings: SetOption = None,
    yes: YesOption = False,
    review: Annotated[bool, Option("--review", help="Ask before any plan runs, not only one that writes.")] = False,
    as_json: JsonOption = False,
    quiet: QuietOption = False,
    session: SessionOption = None,
    run_id: Annotated[str | None, Option("--id", metavar="ID", help="Choose the run's id.")] = None,
    images: Annotated[
        list[str] | None, Option("--image", metavar="FILE|URL", help="Attach a picture. Repeatable.")
    ] = None,
) -> None:
    """Do one task, or run a saved plan."""
    import asyncio

    from planrail.cli.building import build_agent
    from planrail.cli.display.report import resume_command
    from planrail.cli.driving import Terminal
    from planrail.cli.inputs import naming_lines, task_and_plan
    from planrail.cli.settings import launch_record, settle
    from planrail.messages import Image

    task, saved = task_and_plan(words or [], plan, settings or [])
    pictures = [Image(name) if name.startswith(("https://", "data:")) else Image.load(name) for name in images or ()]
    agent = build_agent(options)

    async def submit_and_drive() -> int:
        launch = launch_record(settle(options))
        started = await agent.submit(
            task, id=run_id, session=session, plan=saved, images=pictures, review_plan=review, launch=launch
        )
        terminal = Terminal(yes=yes, as_json=as_json, quiet=quiet)
        return exit_status((await terminal.drive(agent, started, resume_command(started, options))).status)

    with naming_lines(plan):
        raise Exit(asyncio.run(submit_and_drive()))


commands = [run]
