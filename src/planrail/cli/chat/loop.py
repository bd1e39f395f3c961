"""Reading chat's input, a line at a time."""

import asyncio
from typing import TYPE_CHECKING

from planrail.cli.chat.conversation import Conversation
from planrail.cli.chat.slash_commands import obey, usages
from planrail.cli.display.report import command_line
from planrail.cli.display.screen import draw, text
from planrail.cli.exits import FAILED, explain, note
from planrail.cli.keyboard import Keyboard, prompt_session
from planrail.errors import PlanrailError

if TYPE_CHECKING:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.history import History

_EXITS = ("/exit", "/quit", "exit", "quit", "退出")


def hold(chat: Conversation, session: str | None, *, latest: bool) -> int:
    """Talk until the input ends, and return the exit status."""
    # Each turn is a run of its own, so that Ctrl-C cancels that turn and not the conversation.
    with asyncio.Runner() as runner:
        is_stored = chat.agent.journal.name != ":memory:"
        prompt = _prompt(keep_history=is_stored) if chat.keyboard.is_terminal else None
        if prompt:
            draw(chat.console, text(f"Planrail · {chat.agent.model.name} · /help for commands", "dim"))
        if session or latest:
            runner.run(chat.take_up(session or ""))
        while (line := runner.run(_read(chat.keyboard, prompt))) is not None and line.lower() not in _EXITS:
            try:
                runner.run(obey(chat, line))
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


def _prompt(*, keep_history: bool) -> "PromptSession[str]":
    from prompt_toolkit.auto_suggest import AutoSuggestFromHistory
    from prompt_toolkit.completion import WordCompleter
    from prompt_toolkit.filters import Condition

    meanings = {name: meaning for name, (_, meaning) in usages().items()}
    session = prompt_session(
        history=_stored_history() if keep_history else None,
        auto_suggest=AutoSuggestFromHistory(),
        completer=WordCompleter(list(meanings), meta_dict=meanings, sentence=True),
        complete_while_typing=Condition(lambda: session.default_buffer.text.startswith("/")),
    )
    return session


def _stored_history() -> "History | None":
    from platformdirs import user_data_path
    from prompt_toolkit.history import FileHistory

    try:
        path = user_data_path("planrail", appauthor=False, ensure_exists=True) / "chat-history"
        path.touch(mode=0o600)
    except OSError:
        return None
    return FileHistory(path)
