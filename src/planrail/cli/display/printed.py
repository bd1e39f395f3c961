"""What a tool or a library prints during a run."""

import io

from rich.console import Console
from rich.text import Text

from planrail.cli.display.screen import draw, text


class Printed(io.TextIOBase):
    """Stands in for stdout and stderr during a run. A line that redraws itself is a progress bar."""

    encoding = "utf-8"

    def __init__(self, console: Console) -> None:
        self._console = console
        self._line = ""

    def write(self, written: str) -> int:
        *lines, rest = (self._line + written).replace("\r\n", "\n").split("\n")
        self._line = rest[max(rest.rfind("\r"), 0) :]
        kept = [Text.from_ansi(line).plain for line in lines if "\r" not in line]
        draw(self._console, *(text(line) for line in kept if line.strip()))
        return len(written)

    def progress_bar(self) -> list[Text]:
        bar = Text.from_ansi(self._line).plain.strip()
        return [text(bar, "dim")] if bar else []

    def isatty(self) -> bool:
        return self._console.is_terminal

    def fileno(self) -> int:
        return self._console.file.fileno()
