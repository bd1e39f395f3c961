"""`planrail chat`: the conversation, its input loop and its slash commands."""

import asyncio
import inspect
import os
import re
import secrets
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

from planrail._json import as_text
from planrail._phrases import Phrases
from planrail.cli.display.reports import command_line, local_time, resume_command, run_page, save_plan, tool_list
from planrail.cli.display.screen import draw, one_line, open_console, text
from planrail.cli.exits import FAILED, WAITING, explain, note
from planrail.cli.inputs import Keyboard, answers_from_flags, prompt_session
from planrail.cli.loading import build_agent, build_model, find_run
from planrail.cli.options import AgentOptions
from planrail.cli.settings import acting_user, launch_record, load_settings, provider_of
from planrail.cli.terminal import Terminal
from planrail.errors import PlanrailError, UsageError
from planrail.export import export_plan
from planrail.journal import RunSummary
from planrail.journal.view import RunView
from planrail.messages import Document, Image

if TYPE_CHECKING:
    from prompt_toolkit import PromptSession

    from planrail.cli.interjections import Interjections


_RECALLED_TURNS = 3

_EXITS = ("/exit", "/quit", "exit", "quit", "退出")

_COMMAND = re.compile(r"/([A-Za-z?]+)(?:\s+(.*))?", re.DOTALL)


class Conversation:
    def __init__(self, options: AgentOptions, *, context: Any, yes: bool, quiet: bool) -> None:
        self.options = options
        self.user = acting_user(options.user)
        self.context = context
        self.agent = build_agent(options)
        self.keyboard = Keyboard()
        self.terminal = Terminal(yes=yes, quiet=quiet, keyboard=self.keyboard)
        self.console = open_console(sys.stderr)
        self.session = _new_session()
        self.last_run: str | None = None
        self.images: list[Image] = []
        self.documents: list[Document] = []
        self.say = Phrases()
        self.status = 0

    async def turn(self, task: str, strategy: str | None) -> None:
        self.say = Phrases.for_task(task)
        images = self.images
        self.images = []
        documents = self.documents
        self.documents = []
        run_id = await self.agent.submit(
            task,
            session=self.session,
            user=self.user,
            context=self.context,
            strategy=strategy,
            review_plan=strategy == "plan",
            images=images,
            documents=documents,
            launch=launch_record(load_settings(self.options)),
        )
        await self.drive(run_id)

    async def drive(self, run_id: str, answers: dict[str, Any] | None = None) -> None:
        self.last_run = run_id
        resume = "/resume" if self.keyboard.is_terminal else resume_command(run_id, self.options)
        async with self._steering(run_id) as typed:
            result = await self.terminal.drive(self.agent, run_id, resume, answers=answers, typed=typed)
        self.status = {"failed": FAILED, "waiting": WAITING}.get(result.status, self.status)

    @asynccontextmanager
    async def _steering(self, run_id: str) -> AsyncIterator["Interjections | None"]:
        """What is typed during a turn steers it. A command, or a line that comes too late, is kept for the prompt.

        Piped lines are never steers: a script means each for after the turn before it.
        """
        if not self.keyboard.is_terminal or not self.console.is_interactive or os.name == "nt":
            yield None
            return
        from planrail.cli.interjections import Interjections

        later: list[str] = []

        async def send(line: str) -> None:
            if _COMMAND.fullmatch(line) or line.lower() in _EXITS:
                later.append(line)
                return
            draw(self.console, text(f"> {line}"))
            try:
                await self.agent.steer(run_id, line)
            except PlanrailError:
                later.append(line)

        typed = Interjections(send)
        try:
            yield typed
        finally:
            await typed.close()
            for line in reversed(later):
                self.keyboard.put_back(line)

    async def view(self, name: str = "") -> RunView:
        return RunView.fold(await self.agent.journal.events(await self.run_id(name)))

    async def run_id(self, name: str = "") -> str:
        if name:
            return await find_run(self.agent.journal, name, self.user)
        if not self.last_run:
            raise UsageError("This conversation has no run yet. Ask something first.")
        return self.last_run

    def start_new(self) -> None:
        self.session = _new_session()
        self.last_run = None

    async def continue_session(self, name: str) -> None:
        """Continue the conversation of this name, or with none the latest, and recall its last turns."""
        others = [] if name else [other for other in await self.latest_turns() if other != self.session]
        if not name and not others:
            raise UsageError("There is no earlier conversation to continue.")
        self.session = name or others[0]
        turns = await self.agent.journal.runs(limit=_RECALLED_TURNS, session=self.session, user=self.user)
        self.last_run = turns[0].id if turns else None
        note(f"{'Continuing' if turns else 'Starting'} the conversation {self.session}.")
        for turn in reversed(turns):
            result = (await self.view(turn.id)).result
            answer = as_text(result.output) if result and result.output is not None else f"({turn.status})"
            draw(self.console, text(f"> {one_line(turn.task, 200)}\n{one_line(answer, 400)}", "dim"))

    async def earlier_input(self) -> list[str]:
        """What the arrow keys recall, oldest first. It comes from the journal, so a deleted run leaves no copy."""
        turns = [run for run in await self.agent.journal.runs(limit=1000, user=self.user) if run.session]
        return [run.task for run in reversed(turns) if not run.task.endswith("…")]  # A listing cuts a long task.

    async def latest_turns(self) -> dict[str, RunSummary]:
        latest: dict[str, RunSummary] = {}
        for run in await self.agent.journal.runs(limit=1000, user=self.user):
            if run.session:
                latest.setdefault(run.session, run)
        return latest


def _new_session() -> str:
    return f"chat-{secrets.token_hex(3)}"


def chat_loop(chat: Conversation, session: str | None, *, latest: bool) -> int:
    """Talk until the input ends, and return the exit status."""
    # Each turn is a run of its own, so that Ctrl-C cancels that turn and not the conversation.
    with asyncio.Runner() as runner:
        is_stored = chat.agent.journal.name != ":memory:"
        prompt = _prompt(runner.run(chat.earlier_input())) if chat.keyboard.is_terminal else None
        if prompt:
            draw(chat.console, text(f"Planrail · {chat.agent.model.name} · /help for commands", "dim"))
        if session or latest:
            runner.run(chat.continue_session(session or ""))
        while (line := runner.run(_read(chat.keyboard, prompt))) is not None and line.lower() not in _EXITS:
            try:
                runner.run(_handle_line(chat, line))
            except PlanrailError as error:
                note(chat.say("error", message=explain(error)))
                chat.status = FAILED
    if prompt and chat.last_run and is_stored:
        command = command_line(["chat", "--session", chat.session], chat.options.given())
        note(chat.say("to_continue", command=command))
    return 0 if prompt else chat.status


async def _read(keyboard: Keyboard, prompt: "PromptSession[str] | None") -> str | None:
    try:
        line = await keyboard.read("> ", prompt)
    except KeyboardInterrupt:
        note("Type /exit or press Ctrl-D to leave.")
        return ""
    return line and line.strip()


def _prompt(earlier: list[str]) -> "PromptSession[str]":
    from prompt_toolkit.auto_suggest import AutoSuggestFromHistory
    from prompt_toolkit.completion import WordCompleter
    from prompt_toolkit.filters import Condition
    from prompt_toolkit.history import InMemoryHistory

    meanings = {name: meaning for name, (_, meaning) in _usages().items()}
    session = prompt_session(
        history=InMemoryHistory(earlier),
        auto_suggest=AutoSuggestFromHistory(),
        completer=WordCompleter(list(meanings), meta_dict=meanings, sentence=True),
        complete_while_typing=Condition(lambda: session.default_buffer.text.startswith("/")),
    )
    return session


async def _handle_line(chat: Conversation, line: str) -> None:
    """Carry out a slash command. Any other line is the next message."""
    if found := _COMMAND.fullmatch(line):
        name = "help" if found[1] == "?" else found[1].lower()
        if name not in _COMMANDS:
            close = get_close_matches(name, _COMMANDS, n=1)
            raise UsageError(f"There is no /{name}. " + (f"Did you mean /{close[0]}?" if close else "Try /help."))
        await _COMMANDS[name](chat, found[2] or "")
    elif line:
        await chat.turn(line, None)


def _usages() -> dict[str, tuple[str, str]]:
    """Each command's arguments and meaning, by its name as it is typed."""
    described = {}
    for name, command in _COMMANDS.items():
        arguments, _, meaning = (inspect.getdoc(command) or "").rpartition(": ")
        described[f"/{name}"] = arguments, meaning
    return described | {"/exit": ("", "Leave, as does Ctrl-D. Ctrl-C stops a turn, and typing steers it.")}


async def _plan(chat: Conversation, task: str) -> None:
    """TASK: Write a plan, and run it once you agree."""
    if not task:
        raise UsageError("Write the task after /plan.")
    await chat.turn(task, "plan")


async def _program(chat: Conversation, task: str) -> None:
    """TASK: Work through rows with a program, whose writes you approve together."""
    if not task:
        raise UsageError("Write the task after /program.")
    await chat.turn(task, "program")


async def _image(chat: Conversation, path: str) -> None:
    """FILE: Attach a picture to your next message."""
    if not path:
        raise UsageError("Write the picture's path after /image.")
    chat.images.append(Image.load(os.path.expanduser(path.strip("'\""))))
    note("The picture goes with your next message.")


async def _document(chat: Conversation, path: str) -> None:
    """FILE: Attach a PDF to your next message."""
    if not path:
        raise UsageError("Write the PDF's path after /document.")
    chat.documents.append(Document.load(os.path.expanduser(path.strip("'\""))))
    note("The document goes with your next message.")


async def _resume(chat: Conversation, flags: str) -> None:
    """Go on with the last turn, if it was stopped or waits."""
    view = await chat.view()
    given = [answer.strip() for answer in flags.split("--answer") if answer.strip()]
    await chat.drive(view.id, answers_from_flags(view, given))


async def _show(chat: Conversation, name: str) -> None:
    """[RUN]: Show the plan, calls and evidence of the last turn."""
    draw(chat.console, *run_page(await chat.view(name), None))


async def _export(chat: Conversation, path: str) -> None:
    """FILE: Save the last turn as a plan that can be run again."""
    if not path:
        raise UsageError("Write a file name after /export, such as /export plan.yaml.")
    save_plan(export_plan(await chat.agent.journal.events(await chat.run_id())), path)


async def _tools(chat: Conversation, _: str) -> None:
    """List the tools."""
    draw(chat.console, *tool_list(await chat.agent.list_tools(), {}))


async def _model(chat: Conversation, name: str) -> None:
    """[PROVIDER:MODEL]: Show the model, or go on with another."""
    if name:
        keeps_endpoint = provider_of(name) == provider_of(load_settings(chat.options).model)
        options = replace(chat.options, model=name, base_url=chat.options.base_url if keeps_endpoint else None)
        chat.agent = chat.agent.replace(model=build_model(load_settings(options)))
        chat.options = options
    note(f"Model: {chat.agent.model.name}")


async def _new(chat: Conversation, _: str) -> None:
    """Start a new conversation."""
    chat.start_new()
    note("A new conversation has begun.")


async def _sessions(chat: Conversation, _: str) -> None:
    """List earlier conversations."""
    latest = await chat.latest_turns()
    for name, run in list(latest.items())[:20]:
        draw(chat.console, text(name, "bold") + text(f"  {local_time(run.created)}  {one_line(run.task, 60)}"))
    if not latest:
        note("There are no conversations yet.")


async def _continue(chat: Conversation, name: str) -> None:
    """[NAME]: Continue an earlier conversation; without a name, the latest."""
    await chat.continue_session(name)


async def _help(chat: Conversation, _: str) -> None:
    """List these commands."""
    for name, (arguments, meaning) in _usages().items():
        draw(chat.console, text(f"{name} {arguments}".ljust(26), "bold") + text(meaning))


# Each one's docstring is its help: `ARGUMENTS: Meaning.`
_COMMANDS: dict[str, Callable[[Conversation, str], Awaitable[None]]] = {
    "plan": _plan,
    "program": _program,
    "image": _image,
    "document": _document,
    "resume": _resume,
    "show": _show,
    "export": _export,
    "tools": _tools,
    "model": _model,
    "new": _new,
    "sessions": _sessions,
    "continue": _continue,
    "help": _help,
}
