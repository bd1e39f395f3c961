"""Stored rows, grouped and summed for the tables."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import rows
from benchmarks.environments import BASELINES, PRODUCTS
from benchmarks.rows import Row

ORDER = [*PRODUCTS, *BASELINES]
Table = list[Sequence[object]]


def grouped(found: Iterable[Row], *fields: str) -> dict[Any, list[Row]]:
    """Rows by the value of the fields, in the order of the products."""
    groups = defaultdict(list)
    for row in sorted(found, key=lambda row: ORDER.index(row["product"])):
        key = tuple(row[field] for field in fields)
        groups[key if len(key) > 1 else key[0]].append(row)
    return groups


def total(found: Iterable[Row], *fields: str) -> int:
    return sum(row[field] for row in found for field in fields)


def per_turn(samples: list[Row]) -> float:
    return float(median(1000 * sample["cpu_seconds"] / sample["turns"] for sample in samples))


def misbehaviour_rows(results: Path, tuned: bool) -> dict[str, list[Row]]:
    found = rows.read(results / "misbehaviour.jsonl")
    return grouped((row for row in found if row["tuned"] == tuned or row["product"] == "planrail"), "product")
