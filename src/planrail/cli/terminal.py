"""Runs a task in the terminal: shows its progress, asks its questions and prints its result."""

import asyncio
import signal
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from planrail._phrases import Phrases
from planrail.cli.display.progress import LiveDisplay
from planrail.cli.display.reports import report
from planrail.cli.display.screen import draw
from planrail.cli.display.widgets import changes_line
from planrail.cli.exits import note
from planrail.cli.inputs import EDIT, Keyboard, at_terminal, edit, read_answer
from planrail.errors import JournalError, UsageError
from planrail.journal.view import RunView
from planrail.questions.answers import ALWAYS
from planrail.questions.kinds import CallApproval, PlanApproval, can_approve_in_advance, subject_of
from planrail.questions.rendering import offers_always, prompt
from planrail.results import Question, Result

if TYPE_CHECKING:
    from planrail.agent import Agent
    from planrail.cli.interjections import Interjections


@dataclass(frozen=True, kw_only=True)
class Terminal:
    """How one command shows runs and answers their questions."""

    yes: bool = False
    as_json: bool = False
    quiet: bool = False
    keyboard: Keyboard | None = None
    """Where answers come from, if not only from a person at a terminal."""

    async def drive(
        self,
        agent: "Agent",
        run_id: str,
        resume: str | None,
        *,
        answers: Mapping[str, Any] | None = None,
        typed: "Interjections | None" = None,
    ) -> Result:
        """Run, ask and report. Ctrl-C and SIGTERM cancel the run, which stays in the journal."""
        progress = LiveDisplay(await agent.journal.events(run_id), quiet=self.quiet, typed=typed)
        keyboard = self.keyboard or (Keyboard() if at_terminal() else None)
        asker = Asker(progress, keyboard, self.yes, cancel=lambda: task.cancel(), typed=typed)
        task = asyncio.create_task(agent.resume(run_id, answers=answers, ask=asker.ask, on_event=progress.on_event))
        loop = asyncio.get_running_loop()
        with suppress(NotImplementedError):  # Windows
            loop.add_signal_handler(signal.SIGTERM, task.cancel)
        try:
            with progress:
                result = await task
        except asyncio.CancelledError:
            result = await _cancelled(agent, run_id)
        except JournalError:
            if changes := progress.view.changes:
                draw(progress.console, changes_line(changes, progress.say))
            raise
        finally:
            with suppress(NotImplementedError):
                loop.remove_signal_handler(signal.SIGTERM)
        report(
            result,
            self.as_json,
            say=progress.say,
            resume=resume,
            quiet=self.quiet,
            listings=progress.listings,
            only_reads=agent._only_reads,
        )
        return result


async def _cancelled(agent: "Agent", run_id: str) -> Result:
    if current := asyncio.current_task():
        current.uncancel()
    await agent.journal.cancel(run_id)  # In case the run had not begun.
    view = RunView.fold(await agent.journal.events(run_id))
    return view.result or Result(run_id, "cancelled", usage=view.usage, changes=view.changes)


@dataclass
class Asker:
    """`ask` answers a question, or returns `None` to leave the run waiting."""

    progress: LiveDisplay
    keyboard: Keyboard | None
    yes: bool
    cancel: Callable[[], object]
    typed: "Interjections | None" = None
    _drafts: dict[str, str] = field(default_factory=dict)
    _left_open: bool = False

    async def ask(self, question: Question) -> Any:
        if self.yes and can_approve_in_advance(question):
            return True
        if not self.keyboard or self._left_open:
            return None
        if self.typed:
            await self.typed.until_idle()
        with self.progress.asking(question):
            try:
                answer = await self._converse(question, self.keyboard)
            except KeyboardInterrupt:
                self.cancel()
                answer = None
        self._left_open = answer is None
        return answer

    async def _converse(self, question: Question, keyboard: Keyboard) -> Any:
        say = self.progress.say
        subject = subject_of(question)
        while (line := await keyboard.read(prompt(question, say))) is not None:
            word = line.strip().lower()
            if word == "a" and offers_always(question):
                return ALWAYS
            if word in EDIT and isinstance(subject, PlanApproval | CallApproval):
                if (edited := await self._edit(question, subject, say)) is not None:
                    return edited
            elif word:
                try:
                    return read_answer(question, line, say)
                except UsageError:
                    note(say("not_a_choice"))
                if not keyboard.is_terminal:
                    # A script did not expect this question, so a "y" further on is meant for another.
                    keyboard.put_back(line)
                    return None
        return None

    async def _edit(self, question: Question, subject: PlanApproval | CallApproval, say: Phrases) -> Any:
        """The edited plan or arguments. After a mistake, the next edit starts from what was typed."""
        from planrail.export.reading import PlanFile
        from planrail.export.yaml_dialect import write_yaml

        is_plan = isinstance(subject, PlanApproval)
        name = "plan.yaml" if is_plan else "arguments.yaml"
        original = subject.plan if isinstance(subject, PlanApproval) else subject.call.args
        hint = say("editor_hint")
        try:
            draft = await edit(self._drafts.get(question.id) or f"# {hint}\n{write_yaml(original)}", name)
            self._drafts[question.id] = draft if draft.strip() else ""
            file = PlanFile.from_text(draft, name)
            if file.data is None or file.data == original:
                note(say("nothing_changed"))
                return None
            if not is_plan and not isinstance(file.data, dict):
                raise UsageError(f"{name} must hold one 'name: value' for each argument.")
            # An answer only changes arguments, so one that was deleted goes back as null.
            return file.plan().to_dict() if is_plan else dict.fromkeys(original) | file.data
        except UsageError as error:
            note(say("error", message=error))
            return None
