"""A server that runs as a child process."""

import os
import shlex
import shutil
import sys
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from planrail._text import clip, printable
from planrail.errors import ToolError, UsageError
from planrail.serving.remote import Secrets

_WATCHDOG = str(Path(__file__).with_name("watchdog.py"))
_MAX_LINE_BYTES = 65_536


class Command:
    """The command line, environment and folder that start a server."""

    def __init__(
        self,
        command: str,
        args: Sequence[str | PathLike[str]],
        env: Mapping[str, str] | None,
        cwd: str | PathLike[str] | None,
    ) -> None:
        if isinstance(args, str):
            raise UsageError('The args are one string. Give a list, such as ["-y", "some-server"].')
        self.env = {name: str(value) for name, value in (env or {}).items()}
        self.cwd = os.path.abspath(os.path.expanduser(cwd or "."))
        if any("\0" in text for text in (command, self.cwd, *map(str, args), *self.env, *self.env.values())):
            raise UsageError("The command or its environment holds a NUL character. Remove it.")
        words = [command]
        if not args and not self._find(command):  # A whole command line, as Cursor allows. No shell reads it.
            try:
                words = _split(command)
            except ValueError:
                raise UsageError("The command has a quote that is never closed. Put its arguments in args.") from None
        words[:1] = map(_unquoted, words[:1])  # Windows' "Copy as path" adds quotes.
        if not words or not words[0].strip():
            raise UsageError("The command is empty. Name the program that runs the server.")
        self.command, *self.args = (os.path.expanduser(str(word)) for word in (*words, *args))

    def secrets(self) -> list[tuple[str, str]]:
        """The environment, and arguments such as `--api-key=X`, `--token X` or a URL with a password."""
        found = list(self.env.items())
        for before, argument in zip(["", *self.args], self.args, strict=False):
            flag, value = argument.partition("=")[::2] if argument.startswith("-") else (before, argument)
            if flag == "--header":
                flag, _, value = value.partition(":")
            elif not flag.startswith("-"):
                flag = ""
            if flag or "://" in value:
                found.append((flag, value))
        return found

    @asynccontextmanager
    async def started(self, stderr: "Stderr") -> AsyncIterator[Any]:
        """The SDK's transport. It passes on only HOME, LOGNAME, PATH, SHELL, TERM and USER, besides `env`."""
        from mcp.client.stdio import StdioServerParameters, stdio_client

        if not os.path.isdir(self.cwd):
            raise ToolError(f"its folder {self.cwd} does not exist. Check cwd.", code="misconfigured")
        if (found := self._find(self.command)) is None:
            problem = f"there is no program '{self.command}'. Install it, or give its full path."
            raise ToolError(problem, code="misconfigured")
        words = [found, *self.args]
        # On Windows the SDK's job object does the watchdog's work.
        if os.name == "posix" and sys.executable and not getattr(sys, "frozen", False):
            words = [sys.executable, "-I", "-S", _WATCHDOG, str(os.getpid()), *words]
        parameters = StdioServerParameters(command=words[0], args=words[1:], env=self.env, cwd=self.cwd)
        with open(stderr.open_pipe(), "w") as pipe:
            async with stdio_client(parameters, errlog=pipe) as streams:
                pipe.close()  # The child now holds the only copy, so the pipe's end tells of its end.
                yield streams

    def _find(self, command: str) -> str | None:
        command = os.path.expanduser(command)
        located = os.path.join(self.cwd, command) if os.path.dirname(command) else command
        return shutil.which(located, path=self.env.get("PATH"))


def _split(line: str) -> list[str]:
    """On Windows a backslash is part of a path, and only double quotes group words."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if os.name == "nt":
        lexer.escape, lexer.quotes = "", '"'
    return list(lexer)


def _unquoted(word: str) -> str:
    return word[1:-1] if len(word) > 1 and word[0] == word[-1] == '"' else word


class Stderr:
    """Drains a server's stderr into the debug log, and keeps the last lines to explain a failure."""

    def __init__(self, name: str, secrets: Secrets, on_end: Callable[[], None]) -> None:
        self._name, self._secrets, self._on_end = name, secrets, on_end
        self._lines: deque[str] = deque(maxlen=8)

    def open_pipe(self) -> int:
        reading, writing = os.pipe()
        threading.Thread(target=self._drain, args=(reading,), name="planrail-mcp-stderr", daemon=True).start()
        return writing

    def tail(self) -> str:
        return " Its last output:\n" + "\n".join(self._lines.copy()) if self._lines else ""

    def _drain(self, descriptor: int) -> None:
        with open(descriptor, "rb") as pipe:
            while data := pipe.readline(_MAX_LINE_BYTES):
                if line := data.decode(errors="replace").rstrip():
                    self._lines.append(printable(clip(self._secrets.from_text(line), 240)))
                    self._secrets.log(self._name, line)
        self._on_end()
