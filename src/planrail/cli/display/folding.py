"""Lines that fold under their own start. Left to the terminal, the rest of a long value could pass for a new row."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from rich.cells import cell_len, chop_cells
from rich.console import Console, ConsoleOptions
from rich.segment import Segment
from rich.style import Style

from planrail.questions.details import Line

_STYLES = {"plain": None, "title": Style(bold=True), "alert": Style(bold=True, color="red"), "faint": Style(dim=True)}
_LEAST_ROOM = 10


@dataclass(frozen=True)
class FoldedLines:
    lines_for: Callable[[int], Iterable[Line]]
    """Gives the lines for a screen of this width."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        for line in self.lines_for(options.max_width):
            for piece in _pieces(line, options.max_width):
                yield Segment(piece, _STYLES[line.style])
                yield Segment.line()


def _pieces(line: Line, width: int) -> Iterator[str]:
    """Breaks between cells where it can, then between words, and otherwise anywhere."""
    if cell_len(line.text) <= width:
        yield line.text
        return
    room = max(width - line.hang, _LEAST_ROOM)
    current = ""
    for part in _parts(line.text, room):
        if current.strip() and cell_len(current + part.rstrip()) > width:
            yield current.rstrip()
            current = " " * line.hang
        current += part
    yield current.rstrip()


def _parts(text: str, room: int) -> Iterator[str]:
    for cell in _split_after(text, " · "):
        for word in [cell] if cell_len(cell) <= room else _split_after(cell, " "):
            yield from [word] if cell_len(word) <= room else chop_cells(word, room)


def _split_after(text: str, separator: str) -> list[str]:
    *parts, last = text.split(separator)
    return [*(part + separator for part in parts), last]
