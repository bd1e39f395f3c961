"""Reading what a person types, at a terminal or through a pipe, and opening their editor."""

import asyncio
import os
import shlex
import sys
import tempfile
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, Any

from planrail._text import decode, printable, read_text
from planrail.errors import UsageError

if TYPE_CHECKING:
    from prompt_toolkit import PromptSession


def at_terminal() -> bool:
    """Whether a person can both see a question and answer it."""
    return bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()


class Keyboard:
    """Lines of input. `read` gives `None` at their end, and raises `KeyboardInterrupt` for Ctrl-C."""

    def __init__(self) -> None:
        self.is_terminal = at_terminal()
        self._put_back: list[str] = []

    async def read(self, prompt: str, session: "PromptSession[str] | None" = None) -> str | None:
        if self._put_back:
            return self._put_back.pop()
        if not self.is_terminal:
            return await _read_pipe()
        try:
            return await (session or prompt_session()).prompt_async(printable(prompt), handle_sigint=False)
        except EOFError:
            return None

    def put_back(self, line: str) -> None:
        self._put_back.append(line)


def prompt_session(**options: Any) -> "PromptSession[str]":
    from prompt_toolkit import PromptSession
    from prompt_toolkit.output import create_output

    return PromptSession(output=create_output(sys.stderr), **options)


async def _read_pipe() -> str | None:
    line: Future[bytes] = Future()
    line.set_running_or_notify_cancel()

    def read() -> None:
        # Unbuffered, because a thread that holds stdin's buffer at exit aborts the interpreter.
        try:
            with open(0, "rb", buffering=0, closefd=False) as stdin:
                line.set_result(stdin.readline())
        except OSError:
            line.set_result(b"")

    threading.Thread(target=read, daemon=True).start()
    data = await asyncio.wrap_future(line)
    return decode_input(data).removesuffix("\n") if data else None


def decode_input(data: bytes) -> str:
    try:
        return decode(data)
    except UsageError as error:
        raise UsageError(f"Cannot read the standard input: {error}") from error


async def edit(content: str, name: str) -> str:
    """Let the person change a text in `$VISUAL` or `$EDITOR`."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ("notepad" if os.name == "nt" else "vi")
    with tempfile.TemporaryDirectory(prefix="planrail-") as folder:
        path = Path(folder, name)
        path.write_text(content, encoding="utf-8")
        try:
            command = shlex.split(editor, posix=os.name != "nt")
            process = await asyncio.create_subprocess_exec(*command, path, stdout=sys.__stderr__)
        except (OSError, ValueError) as error:
            raise UsageError(f"Cannot start the editor '{editor}'. Set EDITOR to one that is installed.") from error
        if status := await process.wait():
            raise UsageError(f"The editor ended with status {status}, so nothing was changed.")
        return read_text(path)
