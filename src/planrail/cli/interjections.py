"""What a person types while the agent works. The live picture shows the line, so the terminal does not echo it."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from prompt_toolkit.input import create_input
from prompt_toolkit.input.typeahead import store_typeahead
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys


class Interjections:
    """Gives each line to `send` once Enter is pressed, one at a time and in order."""

    def __init__(self, send: Callable[[str], Awaitable[None]]) -> None:
        self.line = ""
        self.sent: set[str] = set()
        self._send = send
        self._input = create_input()
        self._sending: asyncio.Task[None] | None = None
        self._is_idle = asyncio.Event()
        self._is_idle.set()

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Ctrl-C stays a signal, as it would not in prompt_toolkit's raw mode, so it works on a blocked loop too."""
        import termios
        import tty

        before = termios.tcgetattr(sys.stdin)
        tty.setcbreak(sys.stdin, termios.TCSANOW)
        try:
            with self._input.attach(self._read):
                yield
        finally:
            termios.tcsetattr(sys.stdin, termios.TCSANOW, before)

    async def until_idle(self) -> None:
        """Wait until no line is half typed or on its way. The end of "do not deploy" must not answer a question."""
        await self._is_idle.wait()
        await self._until_sent()

    async def close(self) -> None:
        """Leave a half-typed line to the next prompt."""
        await self._until_sent()
        if self.line:
            store_typeahead(self._input, [KeyPress(Keys.BracketedPaste, self.line)])

    async def _until_sent(self) -> None:
        if self._sending:
            await asyncio.shield(self._sending)

    def _read(self) -> None:
        for press in self._input.read_keys():
            self._press(press)
        if self.line:
            self._is_idle.clear()
        else:
            self._is_idle.set()

    def _press(self, press: KeyPress) -> None:
        match press.key:
            case Keys.ControlM | Keys.ControlJ:
                self._submit(self.line.strip())
            case Keys.ControlD if not self.line:
                self._submit("/exit")
            case Keys.ControlH:
                self.line = self.line[:-1]
            case Keys.ControlU:
                self.line = ""
            case key if not isinstance(key, Keys):
                self.line += press.data

    def _submit(self, line: str) -> None:
        async def send_after(earlier: asyncio.Task[None] | None) -> None:
            if earlier:
                await earlier
            await self._send(line)

        self.line = ""
        if line:
            self.sent.add(line)
            self._sending = asyncio.create_task(send_after(self._sending))
