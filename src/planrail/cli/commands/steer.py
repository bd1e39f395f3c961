"""`planrail steer`."""

from typing import Annotated

from typer import Argument

from planrail.cli.exits import note
from planrail.cli.options import AgentOptions, RunArgument


def steer(
    options: AgentOptions,
    run: RunArgument,
    words: Annotated[list[str], Argument(metavar="TEXT", help="What to tell the agent.")],
) -> None:
    """Add your words to a run under way, also one in another process.

    No further write starts before the model has seen them, and open approvals are withdrawn.
    """
    import asyncio

    from planrail._phrases import Phrases
    from planrail.cli.display.reports import resume_command
    from planrail.cli.stored_runs import open_run

    async def store() -> None:
        journal, view = await open_run(options, run)
        await journal.store.steer(view.id, " ".join(words))
        say = Phrases.for_task(view.started.task)
        note(say("steer_stored", run=view.id))
        status = (await journal.summary(view.id)).status
        if status == "waiting":
            note(say("steer_waits"))
        elif status in ("queued", "interrupted") and "fleet" not in view.started.launch:  # Workers find their own.
            note(say("steer_resume", command=resume_command(view.id, options)))

    asyncio.run(store())
