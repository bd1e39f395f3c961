"""The writes of an approval as the rows of a table, for a front end to draw. `details` makes the same as text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from planrail._phrases import Phrases
from planrail.questions.details import (
    changed_field,
    cut_apart,
    records_to_show,
    repeats_in,
    shown_fields,
    words_around,
)
from planrail.questions.fields import flattened
from planrail.questions.kinds import ShownCall, Target
from planrail.results import Source

_DOUBTS = ("untraced", "untrusted", "assumed")
"""The gravest first."""


@dataclass(frozen=True)
class ValueCell:
    """One value of a call. It is never cut."""

    name: str
    value: Any
    sources: list[Source] = field(default_factory=list)
    doubt: str = ""
    """The origin that makes it doubtful, if one does."""
    change: dict[str, Any] = field(default_factory=dict)
    """If it replaces a value of the record: that `field`, and its value `before` and `after` the write."""
    quote: str = ""
    """The words around it, if its source is plain text."""
    is_default: bool = False


@dataclass(frozen=True)
class RecordCell:
    """A record that a value names, or may name."""

    target: Target
    fields: dict[str, Any]
    is_rival: bool = False


@dataclass(frozen=True)
class WriteRow:
    number: int
    """Its place in the order of the writes."""
    tool: str
    values: list[ValueCell]
    records: list[RecordCell]
    can_undo: bool | None
    line: int | None
    step: str | None
    routine: str
    same_as: int | None
    """The number of an earlier row that it repeats."""
    stands_out: bool
    """Whether it cannot be undone, among writes that can."""
    needs_attention: bool


def write_rows(calls: Sequence[ShownCall], say: Phrases) -> list[WriteRow]:
    """A row for each call. Those that need attention come first."""
    repeats = repeats_in(enumerate(calls, 1))
    some_can_be_undone = any(call.can_undo for call in calls)
    rows = [
        _row(number, call, repeats.get(number), say, stands_out=some_can_be_undone and call.can_undo is False)
        for number, call in enumerate(calls, 1)
    ]
    cut_apart([record.fields for row in rows for record in row.records])
    return sorted(rows, key=_rank)


def _rank(row: WriteRow) -> int:
    """Many values that were only assumed must not bury one that has no source, or a write that is final."""
    if row.same_as or any(cell.doubt not in ("", "assumed") for cell in row.values):
        return 0
    if row.stands_out:
        return 1
    return 2 if row.needs_attention else 3


def _row(number: int, call: ShownCall, same_as: int | None, say: Phrases, *, stands_out: bool) -> WriteRow:
    values = list(_value_cells(call))
    return WriteRow(
        number=number,
        tool=call.tool,
        values=values,
        records=list(_record_cells(call, say)),
        can_undo=call.can_undo,
        line=call.line,
        step=call.step,
        routine=call.routine,
        same_as=same_as,
        stands_out=stands_out,
        needs_attention=stands_out or bool(same_as) or any(cell.doubt for cell in values),
    )


def _value_cells(call: ShownCall) -> Iterator[ValueCell]:
    sources: defaultdict[str, list[Source]] = defaultdict(list)
    for source in call.sources:
        whole = source.parameter.partition("[")[0]
        sources[whole if whole in call.old else source.parameter].append(source)
    for path, value in flattened(call.args):
        # A list that replaces another stays whole, so that the two can be compared.
        for name, leaf in [(path, value)] if path in call.old else flattened({path: value}, lists=True):
            yield _value_cell(call, name, leaf, sources.pop(name, []))
    for name, others in sources.items():  # No doubt may be lost because its path names no single value.
        if _doubt(others):
            yield _value_cell(call, name, others[0].value, others)
    for name, value in call.defaults.items():
        if value is not None:
            yield ValueCell(name, value, is_default=True)


def _value_cell(call: ShownCall, name: str, value: Any, sources: list[Source]) -> ValueCell:
    return ValueCell(
        name=name,
        value=value,
        sources=[replace(source, record=None) for source in sources],
        doubt=_doubt(sources),
        change=_change(call, name, value),
        quote=words_around(sources[0], call) if sources else "",
    )


def _change(call: ShownCall, name: str, value: Any) -> dict[str, Any]:
    if name not in call.old:
        return {}
    return {"field": changed_field(call, name), "before": call.old[name], "after": value}


def _doubt(sources: list[Source]) -> str:
    origins = {source.origin for source in sources}
    return next((origin for origin in _DOUBTS if origin in origins), "")


def _record_cells(call: ShownCall, say: Phrases) -> Iterator[RecordCell]:
    values = dict(flattened(call.args, lists=True))
    records = records_to_show(call)
    for target in call.targets:
        value = values.get(target.parameter)
        for tool, record in target.rivals:
            rival = replace(target, tool=tool, rivals=[], is_from_earlier_turn=False)
            yield RecordCell(rival, shown_fields(record, value, say), is_rival=True)
        if target.parameter in records:
            yield RecordCell(target, shown_fields(records[target.parameter], value, say))
