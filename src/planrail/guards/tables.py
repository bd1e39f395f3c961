"""Results that are rows and columns of numbers, in any of the shapes that tools return them."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from math import fsum
from typing import Any

from planrail.language.notations import in_plain_notation
from planrail.language.words import fold

MAX_EXACT = 10**15
"""Above this, a float no longer holds every digit."""

_MAX_ROWS = 100_000
_MAX_CELLS = 60
_MAX_COLUMNS = 12
_MIN_CELLS = 6
"""Fewer may be two lines of prose."""
_COMMA_IN_A_NUMBER = re.compile(r"[0-9],(?:[0-9]{3}|[0-9]{1,2} ?[^0-9,.\s])|[$€£¥₹ A-Z][0-9.]+,[0-9]")
_COMMA_OF_A_ROW = re.compile(r"[^0-9 ],\S|,[^0-9 ]|\.[0-9]+,[0-9]")
"""In prose a space follows the comma, and in a number only three digits do."""
_QUOTED_CELL = re.compile(r'"[^"]*"')
_SEPARATOR = re.compile(rf"({_QUOTED_CELL.pattern})|(?<=[0-9]),(?=[0-9])")
_NUMERIC_CELL = re.compile(r"\s*[$€£¥]?(-?(?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9]{1,15})(?:\.[0-9]+)?)%?\s*")


def amount_in(cell: Any) -> float | None:
    if type(cell) in (int, float):
        return float(cell) if abs(cell) < MAX_EXACT else None
    match = _NUMERIC_CELL.fullmatch(cell) if isinstance(cell, str) and len(cell) < 30 else None
    return float(match[1].replace(",", "")) if match else None


def delimited_rows(text: str) -> list[list[str]]:
    """The cells of CSV, TSV or a Markdown table, if the text is mostly one."""
    lines = [line for line in text.splitlines() if line.strip()] if "\n" in text else []
    for delimiter in "|\t," if len(lines) > 1 else "":
        marked = [line for line in lines if delimiter in line and len(line) < 5000]
        if delimiter == "," and not _is_a_row(lines[0][:5000]):
            continue
        if len(marked) > 1 and (delimiter == "|" or 2 * len(marked) > len(lines)):
            return [next(csv.reader([line.replace("\0", "")], delimiter=delimiter)) for line in marked]
    return []


def _is_a_row(line: str) -> bool:
    return bool(_COMMA_OF_A_ROW.search(line) and _COMMA_OF_A_ROW.search(in_plain_notation(line, fold(line))))


def with_cells_apart(text: str) -> str:
    """CSV with semicolons between its numbers, since `12,350` is two cells there. Each character keeps its place."""
    lines = text.split("\n")
    if "|" in lines[0] or "\t" in lines[0] or not _COMMA_IN_A_NUMBER.search(text) or not delimited_rows(text[:20_000]):
        return text
    widths = [_QUOTED_CELL.sub("", line).count(",") + 1 for line in lines]
    width, height = Counter(each for each in widths if each > 1).most_common(1)[0] if max(widths) > 1 else (0, 0)
    if width * height < _MIN_CELLS or width != next(each for each in widths if each > 1):
        return text
    rows = zip(lines, widths, strict=True)
    return "\n".join(
        _SEPARATOR.sub(lambda found: found[1] or ";", line) if own == width else line for line, own in rows
    )


class Table:
    """Holds the result itself, and adds its columns up only once a figure needs that."""

    def __init__(self, records: Iterable[Any], name: str) -> None:
        """A record is a mapping, a list of cells or a number."""
        self._records = records
        self._name = name

    @cached_property
    def totals(self) -> list[tuple[float, str]]:
        """Each column's sum and mean, with how it was worked out."""
        columns = defaultdict(list)
        for record in islice(self._records, _MAX_ROWS):
            for column, cell in islice(_cells(record), _MAX_CELLS):
                if (amount := amount_in(cell)) is not None:
                    columns[column].append(amount)
        totals = []
        for column, amounts in islice(columns.items(), _MAX_COLUMNS):
            if len(amounts) > 1:
                name = column if isinstance(column, str) and column else self._name
                total = abs(fsum(amounts))
                totals += [(total, f"Σ {name}"), (total / len(amounts), f"Σ {name} / {len(amounts)}")]
        return totals


def _cells(record: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(record, dict):
        return record.items()
    return enumerate(record) if isinstance(record, list) else [("", record)]
