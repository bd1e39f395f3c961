"""The state of `planrail chat`: its agent, its session and its last turn."""

import secrets
import sys
from typing import Any

from planrail._json import as_text
from planrail._phrases import Phrases
from planrail.cli.building import build_agent, find_run
from planrail.cli.display.report import resume_command
from planrail.cli.display.screen import draw, one_line, open_console, text
from planrail.cli.driving import Terminal
from planrail.cli.exits import FAILED, WAITING, note
from planrail.cli.keyboard import Keyboard
from planrail.cli.options import AgentOptions
from planrail.cli.settings import launch_record, settle
from planrail.errors import UsageError
from planrail.journal import RunSummary
from planrail.journal.view import RunView
from planrail.messages import Image

_RECALLED_TURNS = 3


class Conversation:
    def __init__(self, options: AgentOptions, *, yes: bool, quiet: bool) -> None:
        self.options = options
        self.agent = build_agent(options)
        self.keyboard = Keyboard()
        self.terminal = Terminal(yes=yes, quiet=quiet, keyboard=self.keyboard)
        self.console = open_console(sys.stderr)
        self.session = _new_session()
        self.last_run: str | None = None
        self.images: list[Image] = []
        self.say = Phrases()
        self.status = 0

    async def turn(self, task: str, strategy: str | None) -> None:
        self.say = Phrases.for_task(task)
        images, self.images = self.images, []
        run_id = await self.agent.submit(
            task,
            session=self.session,
            strategy=strategy,
            review_plan=strategy == "plan",
            images=images,
            launch=launch_record(settle(self.options)),
        )
        await self.drive(run_id)

    async def drive(self, run_id: str, answers: dict[str, Any] | None = None) -> None:
        self.last_run = run_id
        resume = "/resume" if self.keyboard.is_terminal else resume_command(run_id, self.options)
        result = await self.terminal.drive(self.agent, run_id, resume, answers=answers)
        self.status = {"failed": FAILED, "waiting": WAITING}.get(result.status, self.status)

    async def view(self, name: str = "") -> RunView:
        return RunView.fold(await self.agent.journal.events(await self.run_id(name)))

    async def run_id(self, name: str = "") -> str:
        if name:
            return await find_run(self.agent.journal, name)
        if not self.last_run:
            raise UsageError("This conversation has no run yet. Ask something first.")
        return self.last_run

    def start_anew(self) -> None:
        self.session, self.last_run = _new_session(), None

    async def take_up(self, name: str) -> None:
        """Continue the conversation of this name, or with none the latest, and recall its last turns."""
        others = [] if name else [other for other in await self.latest_turns() if other != self.session]
        if not name and not others:
            raise UsageError("There is no earlier conversation to continue.")
        self.session = name or others[0]
        turns = await self.agent.journal.runs(limit=_RECALLED_TURNS, session=self.session)
        self.last_run = turns[0].id if turns else None
        note(f"{'Continuing' if turns else 'Starting'} the conversation {self.session}.")
        for turn in reversed(turns):
            result = (await self.view(turn.id)).result
            answer = as_text(result.output) if result and result.output is not None else f"({turn.status})"
            draw(self.console, text(f"> {one_line(turn.task, 200)}\n{one_line(answer, 400)}", "dim"))

    async def latest_turns(self) -> dict[str, RunSummary]:
        latest: dict[str, RunSummary] = {}
        for run in await self.agent.journal.runs(limit=1000):
            if run.session:
                latest.setdefault(run.session, run)
        return latest


def _new_session() -> str:
    return f"chat-{secrets.token_hex(3)}"
