"""Which numbers of a program's output its arithmetic gave, as opposed to those that it only passed on."""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import Any

from planrail._json import as_text
from planrail.guards.amounts import tidy
from planrail.guards.tables import amount_in
from planrail.language.numbers import numbers_in
from planrail.sandbox.dataflow import Dataflow

_NUMBER = r"(?<![0-9])(?<![0-9][.,])(-?[0-9]+(?:[,.][0-9]+)*+)"


def calculated_numbers(flow: Dataflow, expressions: Sequence[ast.expr], value: Any) -> tuple[set[float], set[float]]:
    """The numbers that a calculation filled in, and those of them that stand nowhere else in the value."""
    origins = flow.origins(expressions)
    text = as_text(value)
    if (amount := amount_in(text)) is not None:
        whole = {tidy(abs(amount))} if origins.is_calculated else set()
        return whole, whole
    calculated: dict[int, str] = {}
    copied: dict[int, str] = {}
    for before, expression, after in (slot for layout in origins.layouts for slot in _slots(layout)):
        pattern = f"(?<={re.escape(before)}) {{0,40}}{_NUMBER}(?={re.escape(after)})"
        filled = calculated if flow.origins([expression]).is_calculated else copied
        filled |= {match.start(1): match[1] for match in re.finditer(pattern, text)}
    # Where the same words surround a copied value, it cannot be told which of the two stands there.
    sure = {start: number for start, number in calculated.items() if start not in copied}
    if not sure:
        return set(), set()
    rest = list(text)
    for start, number in sure.items():
        rest[start : start + len(number)] = " " * len(number)
    numbers = _sizes(" ; ".join(sure.values()))
    return numbers, numbers - _sizes("".join(rest))


def _sizes(text: str) -> set[float]:
    return {tidy(abs(float(number))) for number in numbers_in(text)}


def _slots(layout: ast.JoinedStr | ast.Dict) -> Iterator[tuple[str, ast.expr, str]]:
    """Each expression that is filled in, with the literal text before and after it."""
    if isinstance(layout, ast.Dict):
        for key, item in zip(layout.keys, layout.values, strict=True):
            yield (f'"{name}":' if (name := _literal(key)) else ""), item, ""
        return
    pieces = [None, *layout.values, None]
    for before, piece, after in zip(pieces, pieces[1:], pieces[2:], strict=False):
        if isinstance(piece, ast.FormattedValue):
            yield _literal(before), piece.value, _literal(after)


def _literal(node: ast.expr | None) -> str:
    return str(node.value) if isinstance(node, ast.Constant) else ""
