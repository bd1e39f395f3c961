"""Driving a stored run from the terminal until it ends or waits."""

import asyncio
import signal
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from planrail.cli.asking import Asker
from planrail.cli.display.progress import Progress
from planrail.cli.display.report import report
from planrail.cli.keyboard import Keyboard, at_terminal
from planrail.journal.view import RunView
from planrail.results import Result

if TYPE_CHECKING:
    from planrail.agent import Agent


@dataclass(frozen=True, kw_only=True)
class Terminal:
    """How one command shows runs and answers their questions."""

    yes: bool = False
    as_json: bool = False
    quiet: bool = False
    keyboard: Keyboard | None = None
    """Where answers come from, if not only from a person at a terminal."""

    async def drive(
        self, agent: "Agent", run_id: str, resume: str | None, *, answers: Mapping[str, Any] | None = None
    ) -> Result:
        """Run, ask and report. Ctrl-C and SIGTERM cancel the run, which stays in the journal."""
        progress = Progress(await agent.journal.events(run_id), quiet=self.quiet)
        keyboard = self.keyboard or (Keyboard() if at_terminal() else None)
        asker = Asker(progress, keyboard, self.yes, cancel=lambda: task.cancel())
        task = asyncio.create_task(agent.resume(run_id, answers=answers, ask=asker.ask, on_event=progress.on_event))
        loop = asyncio.get_running_loop()
        with suppress(NotImplementedError):  # Windows
            loop.add_signal_handler(signal.SIGTERM, task.cancel)
        try:
            with progress:
                result = await task
        except asyncio.CancelledError:
            result = await _cancelled(agent, run_id)
        finally:
            with suppress(NotImplementedError):
                loop.remove_signal_handler(signal.SIGTERM)
        report(result, self.as_json, say=progress.say, resume=resume, quiet=self.quiet)
        return result


async def _cancelled(agent: "Agent", run_id: str) -> Result:
    if current := asyncio.current_task():
        current.uncancel()
    await agent.journal.cancel(run_id)  # In case the run had not begun.
    view = RunView.fold(await agent.journal.events(run_id))
    return view.result or Result(run_id, "cancelled", usage=view.usage)
