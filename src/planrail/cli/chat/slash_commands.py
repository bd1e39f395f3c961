"""Chat's slash commands. Each one's docstring is its help: `ARGUMENTS: Meaning.`"""

import inspect
import os
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from difflib import get_close_matches

from planrail.cli.answers import answers_from_flags
from planrail.cli.building import build_model
from planrail.cli.chat.conversation import Conversation
from planrail.cli.commands.history import save_plan
from planrail.cli.display.pages import local_time, run_page, tool_list
from planrail.cli.display.screen import draw, one_line, text
from planrail.cli.exits import note
from planrail.cli.settings import provider_of, settle
from planrail.errors import UsageError
from planrail.export import export_plan
from planrail.messages import Image

_COMMAND = re.compile(r"/([A-Za-z?]+)(?:\s+(.*))?", re.DOTALL)


async def obey(chat: Conversation, line: str) -> None:
    """Carry out a slash command. Any other line is the next message."""
    if found := _COMMAND.fullmatch(line):
        name = "help" if found[1] == "?" else found[1].lower()
        if name not in _COMMANDS:
            close = get_close_matches(name, _COMMANDS, n=1)
            raise UsageError(f"There is no /{name}. " + (f"Did you mean /{close[0]}?" if close else "Try /help."))
        await _COMMANDS[name](chat, found[2] or "")
    elif line:
        settled = settle(chat.options)
        await chat.turn(line, None if settled.strategy or settled.agent else "react")


def usages() -> dict[str, tuple[str, str]]:
    """Each command's arguments and meaning, by its name as it is typed."""
    described = {}
    for name, command in _COMMANDS.items():
        arguments, _, meaning = (inspect.getdoc(command) or "").rpartition(": ")
        described[f"/{name}"] = arguments, meaning
    return described | {"/exit": ("", "Leave, as does Ctrl-D. Ctrl-C stops a turn.")}


async def _plan(chat: Conversation, task: str) -> None:
    """TASK: Write a plan, and run it once you agree."""
    if not task:
        raise UsageError("Write the task after /plan.")
    await chat.turn(task, "plan")


async def _image(chat: Conversation, path: str) -> None:
    """FILE: Attach a picture to your next message."""
    if not path:
        raise UsageError("Write the picture's path after /image.")
    chat.images.append(Image.load(os.path.expanduser(path.strip("'\""))))
    note("The picture goes with your next message.")


async def _resume(chat: Conversation, flags: str) -> None:
    """Go on with the last turn, if it was stopped or waits."""
    view = await chat.view()
    given = [answer.strip() for answer in flags.split("--answer") if answer.strip()]
    await chat.drive(view.id, answers_from_flags(view.questions, given))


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
        keeps_endpoint = provider_of(name) == provider_of(settle(chat.options).model)
        options = replace(chat.options, model=name, base_url=chat.options.base_url if keeps_endpoint else None)
        chat.agent = chat.agent.replace(model=build_model(settle(options)))
        chat.options = options
    note(f"Model: {chat.agent.model.name}")


async def _new(chat: Conversation, _: str) -> None:
    """Start a new conversation."""
    chat.start_anew()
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
    await chat.take_up(name)


async def _help(chat: Conversation, _: str) -> None:
    """List these commands."""
    for name, (arguments, meaning) in usages().items():
        draw(chat.console, text(f"{name} {arguments}".ljust(26), "bold") + text(meaning))


_COMMANDS: dict[str, Callable[[Conversation, str], Awaitable[None]]] = {
    "plan": _plan,
    "image": _image,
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
