"""Finds the program in a model's reply."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from planrail.sandbox.compiler import ProgramError, parse

_OPENING = re.compile(r"(?P<indent>[ \t]*)(?P<before>[^`]*)(?P<fence>`{3,})(?P<label>[^`]*)")
_PYTHON = ("py", "python", "python3")
_MAX_NESTED_FENCES = 20


@dataclass(frozen=True)
class _Block:
    label: list[str]
    source: str
    is_alone: bool
    """Whether it is the whole reply."""

    @property
    def is_python(self) -> bool:
        return bool(self.label) and self.label[0] in _PYTHON

    @property
    def called(self) -> set[str]:
        """The functions that it calls and does not define."""
        with suppress(ProgramError):
            nodes = list(ast.walk(parse(self.source)))
            names = {node.func.id for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)}
            return names - {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        return set()


def any_program(text: str) -> str | None:
    """The Python of a reply's fenced blocks. One with no label may be a table or a log, unless it calls something."""
    blocks = [each for each in _blocks(text) if each.is_python or (not each.label and each.called)]
    return "".join(each.source for each in blocks) or None


def marked_program(text: str) -> str | None:
    """A program where code may as well be an answer: one fenced as `python run`, or a bare one that calls `answer`."""
    blocks = [each for each in _blocks(text) if each.is_python or not each.label]
    marked = [each for each in blocks if each.label[1:] == ["run"] or (each.is_alone and "answer" in each.called)]
    return "".join(each.source for each in marked) or None


def _blocks(text: str) -> Iterator[_Block]:
    lines = text.strip().replace("\r\n", "\n").split("\n")
    at = 0
    while at < len(lines):
        opening = _OPENING.fullmatch(lines[at]) if "```" in lines[at] else None
        at = at + 1
        if opening is None:
            continue
        label = opening["label"].lower().split()
        if opening["before"] and not (label and label[0] in _PYTHON):
            continue
        body = [f"{line.removeprefix(opening['indent'])}\n" for line in lines[at:]]
        length = _length(body, opening["fence"])
        is_alone = at == 1 and not opening["before"] and length >= len(body) - 1
        yield _Block(label, "".join(body[:length]), is_alone)
        at += length + 1


def _length(body: list[str], fence: str) -> int:
    """The lines before the closing fence. One inside a string, as in an answer that shows code, closes nothing."""
    ends = [at for at, line in enumerate(body) if line.strip() == fence][:_MAX_NESTED_FENCES] or [len(body)]
    first = "".join(body[: ends[0]])
    for end in ends if '"""' in first or "'''" in first else ():
        with suppress(ProgramError):
            parse("".join(body[:end]))
            return end
    return ends[0]
