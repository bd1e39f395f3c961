"""The other things that a record holds, as an order does its lines. Only the first of each table is looked at."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from planrail.questions.fields import fields_of, last_name

_MAX_FIELDS = 50

Record = dict[str, Any]


def own_fields(record: Record) -> set[str]:
    """The names of its fields, and of those in its objects, such as an address."""
    return set() if _is_only_objects(record) else {last_name(path) for path in fields_of(record)}


def fields_of_parts(record: Record, others: Sequence[Record]) -> set[str]:
    """The names of the fields of what it holds, and of `others`, which were read apart from it."""
    parts = [*others, *(row for part in _first_values(record) for row in _samples(part))]
    return {name for part in parts for name in islice(part, _MAX_FIELDS)}


def holds_a_table_of(record: Record, other: Record) -> bool:
    """Whether the record, or one of its fields, is a list or a mapping of things like the other."""
    return any(_is_a_table_of(part, other) for part in (record, *_first_values(record)))


def without_tables_of(record: Record, others: Sequence[Record]) -> Record:
    """The record without the fields that hold things like these others. Nothing is left of a mere table of them."""
    held = [other for other in others if holds_a_table_of(record, other)]
    if not held:
        return record
    if _is_only_objects(record) and any(_is_a_table_of(record, other) for other in held):
        return {}
    return {name: part for name, part in record.items() if not any(_is_a_table_of(part, other) for other in held)}


def _is_a_table_of(part: Any, other: Record) -> bool:
    return any(_is_like(row, other) for row in _rows(part))


def _first_values(record: Record) -> Iterator[Any]:
    return islice(record.values(), _MAX_FIELDS)


def _is_only_objects(record: Record) -> bool:
    return all(isinstance(part, dict) for part in _first_values(record))


def _rows(part: Any) -> list[Record]:
    """The first object of a list or a mapping, if it begins with one."""
    items = part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
    return [each for each in islice(items, 1) if isinstance(each, dict)]


def _samples(part: Any) -> list[Record]:
    return [part, *_rows(part)] if isinstance(part, dict) else _rows(part)


def _is_like(one: Record, other: Record) -> bool:
    names = list(islice(one, _MAX_FIELDS))
    return 2 * sum(name in other for name in names) > len(names)
