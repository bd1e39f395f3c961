"""Opens a stored run, and builds its agent again."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from planrail._phrases import Phrases
from planrail.agent import Agent
from planrail.cli.exits import note
from planrail.cli.loading import build_agent, build_journal, find_run
from planrail.cli.options import AgentOptions
from planrail.cli.settings import launch_record, load_env_file, load_settings
from planrail.errors import UsageError
from planrail.journal import Journal, RunView


async def open_run(options: AgentOptions, name: str) -> tuple[Journal, RunView]:
    # A user's Agent may keep its runs in a journal of its own.
    journal = build_agent(options).journal if load_settings(options).agent else build_journal(options.journal)
    return journal, RunView.fold(await journal.events(await find_run(journal, name, options.user)))


def rebuild_agent(options: AgentOptions, view: RunView, journal: Journal) -> tuple[Agent, dict[str, Any]]:
    """The run's agent with the flags applied, and the record of how it was built."""
    began = view.started.strategy.partition("@")[0]
    if options.strategy and options.strategy.rpartition(":")[2] != began:
        raise UsageError(f"Run {view.id} began with the strategy {began} and must keep it. Start a new run instead.")
    launch = view.started.launch if "folder" in view.started.launch else {}
    folder = Path(launch.get("folder", "."))
    load_env_file(folder)
    settings = load_settings(options, launch)
    if not launch and not (settings.agent or settings.tools or settings.mcp):
        raise UsageError(
            f"Run {view.id} was started by a program, so its tools are not known here. "
            "Add --agent FILE.py, or --tools and --model, as that program had them."
        )
    if folder.is_dir():
        os.chdir(folder)  # Tools must find, and write, their relative paths where they did before.
    record = launch_record(settings)
    launched = {name: value for name, value in record.items() if name != "routines"}
    agent = build_agent(replace(settings, journal=None, routines=None), launched).replace(journal=journal)
    try:
        return agent.replace(routines=settings.routines) if settings.routines else agent, record
    except UsageError as error:
        if options.routines:
            raise
        note(Phrases.for_task(view.started.task)("routines_not_loaded", problem=error))
        return agent, record
