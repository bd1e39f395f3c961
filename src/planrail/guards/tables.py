"""Results that are rows and columns of numbers, in any of the shapes that tools return them."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, islice, pairwise
from math import fsum
from typing import Any

from planrail.language.words import HAN, TOKEN, fold, stem

MAX_EXACT = 10**15
"""Above this, a float no longer holds every digit."""
MAX_ROWS_COMPARED = 60

_MAX_ROWS = 100_000
_MAX_COLUMNS = 12
_MAX_GROUPS = 200
_NUMERIC_CELL = re.compile(r"\s*[$€£¥]?(-?(?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9]{1,15})(?:\.[0-9]+)?)%?\s*")
_ISO_MONTH = re.compile(r"[12][0-9]{3}-[01][0-9](?=-)")

Subject = tuple[str, ...]
"""The name of a thing, as a key that ignores case, inflection and punctuation."""


def subject_of(name: str) -> Subject:
    tokens = TOKEN.findall(fold(name))
    return tuple(part for token in tokens for part in (token if HAN.match(token) else [stem(token)]))


def subjects_in(text: str) -> Iterator[Subject]:
    """Each run of a few words, as something that the text may name. The last comes first."""
    words = subject_of(text)
    return (words[max(end - size, 0) : end] for end in range(len(words), 0, -1) for size in range(1, min(end, 6) + 1))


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
        if delimiter == ",":  # In prose a space follows the comma, and in a number only three digits do.
            marked = [line for line in marked if re.search(r"[^0-9 ],\S|,[^0-9 ]|\.[0-9]+,[0-9]", line)]
            marked = [line for line in lines if "," in line and len(line) < 5000] if lines[0] in marked else []
        if len(marked) > 1 and (delimiter == "|" or 2 * len(marked) > len(lines)):
            return [next(csv.reader([line.replace("\0", "")], delimiter=delimiter)) for line in marked]
    return []


@dataclass(frozen=True)
class Row:
    labels: dict[Any, str]
    amounts: dict[Any, float]


class Table:
    """Holds the result itself, and works out rows and totals only once a figure needs them."""

    def __init__(self, records: Iterable[Any], name: str) -> None:
        """A record is a mapping, a list of cells, a number, or a pair of a label and one of those."""
        self._records = records
        self.name = name

    @cached_property
    def rows(self) -> list[Row]:
        rows = (_row(record) for record in islice(self._records, _MAX_ROWS))
        return [row for row in rows if row.amounts]

    @cached_property
    def columns(self) -> dict[Any, list[float]]:
        columns = defaultdict(list)
        for row in self.rows:
            for column, amount in row.amounts.items():
                columns[column].append(amount)
        return {column: amounts for column, amounts in columns.items() if len(amounts) > 1}

    @cached_property
    def sums(self) -> list[float]:
        return [abs(fsum(amounts)) for amounts in self.columns.values()]

    @cached_property
    def totals(self) -> list[tuple[float, str]]:
        """Each column's sum and mean, and the sum of the products of two, as of quantity and price."""
        totals = []
        for (column, amounts), total in zip(self.columns.items(), self.sums, strict=True):
            name = column if isinstance(column, str) and column else self.name
            totals += [(total, f"Σ {name}"), (total / len(amounts), f"Σ {name} / {len(amounts)}")]
        for first, second in combinations([*self.columns][:6], 2):
            products = (row.amounts.get(first, 0) * row.amounts.get(second, 0) for row in self.rows)
            totals.append((abs(fsum(products)), f"Σ {first} × {second}"))
        return totals

    @cached_property
    def growth(self) -> list[tuple[float, float, float]]:
        """Each column's compound growth from one row to the next, in percent, with its last and first cells."""
        series = (column for column in self.columns.values() if len(column) > 2 and column[0] * column[-1] > 0)
        return [(100 * abs((each[-1] / each[0]) ** (1 / (len(each) - 1)) - 1), each[-1], each[0]) for each in series]

    @cached_property
    def compared(self) -> list[list[tuple[float, float]]]:
        """The cells that people compare: a column's ends, two of a row, each with its column's sum, and neighbours."""
        columns = [[abs(amount) for amount in column] for column in self.columns.values()]
        ends = [pair for column in columns for pair in ((column[0], column[-1]), (min(column), max(column)))]
        if len(self.rows) > MAX_ROWS_COMPARED:
            return [ends]
        return [
            ends,
            [pair for row in self.rows for pair in combinations(map(abs, islice(row.amounts.values(), 6)), 2)],
            [(amount, total) for column, total in zip(columns, self.sums, strict=True) for amount in column],
            [pair for column in columns for pair in pairwise(column)],
        ]

    @cached_property
    def by_label(self) -> dict[Subject, list[float]]:
        """The amounts of the row with a label. For a label that several rows share, their sums and their count."""
        groups: dict[Any, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
        for row in self.rows:
            for column, label in row.labels.items():
                groups[column][label].append(row)
                if month := _ISO_MONTH.match(label):
                    groups[column, "month"][month[0]].append(row)
        found: dict[Subject, list[float]] = {}
        for label, rows in (item for group in groups.values() for item in islice(group.items(), _MAX_GROUPS)):
            amounts = [fsum(row.amounts.get(column, 0) for row in rows) for column in rows[0].amounts]
            if len(rows) > 1:
                if 1 < len(columns := [*rows[0].amounts]) < 4:
                    amounts.append(
                        fsum(row.amounts.get(columns[-2], 0) * row.amounts.get(columns[-1], 0) for row in rows)
                    )
                amounts += [len(rows), *(each for row in rows for each in row.amounts.values() if len(rows) < 5)]
            found[subject_of(label)] = [abs(amount) for amount in amounts]
        return found


def _row(record: Any) -> Row:
    row = Row({}, {})
    if isinstance(record, tuple):
        row.labels[None], record = str(record[0]), record[1]
    cells = record.items() if isinstance(record, dict) else enumerate(record) if isinstance(record, list) else None
    for column, cell in islice([("", record)] if cells is None else cells, 60):
        if (amount := amount_in(cell)) is not None:
            if len(row.amounts) < _MAX_COLUMNS:
                row.amounts[column] = amount
        elif isinstance(cell, str) and len(cell) < 60:
            row.labels[column] = cell
    return row
