"""The command that reverses a run's writes."""

from typer import Exit

from planrail.cli.exits import exit_status
from planrail.cli.options import AgentOptions, JsonOption, QuietOption, RunArgument, YesOption


def undo(
    options: AgentOptions,
    run: RunArgument,
    yes: YesOption = False,
    as_json: JsonOption = False,
    quiet: QuietOption = False,
) -> None:
    """Reverse a run's writes, latest first, after one approval.

    It says what it could not reverse. Run it again to try those again.
    """
    import asyncio

    from planrail.cli.display.reports import resume_command
    from planrail.cli.stored_runs import open_run, rebuild_agent
    from planrail.cli.terminal import Terminal
    from planrail.runtime.undo.jobs import run_that_undoes

    async def reverse() -> int:
        journal, view = await open_run(options, run)
        agent, _ = rebuild_agent(options, view, journal)
        undoing = await run_that_undoes(journal, view.id)
        command = resume_command(undoing, options, kept=list(options.given()))
        terminal = Terminal(yes=yes, as_json=as_json, quiet=quiet)
        return exit_status((await terminal.drive(agent, undoing, command)).status)

    raise Exit(asyncio.run(reverse()))
