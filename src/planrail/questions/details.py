"""The writes of an approval as lines of text: what needs attention, then each call with the things that it acts on."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from planrail import _keys
from planrail._json import as_text, digest, dumps
from planrail._phrases import Phrases
from planrail._text import clip
from planrail.questions.fields import MORE, by_worth, flattened, told_apart
from planrail.questions.kinds import ShownCall, Target, marked
from planrail.results import Source

ALERT = "! "
"""Begins a line that a person must not miss."""

_MAX_FIELDS = 12
_FIELD_CHARS = 80
_MAX_NAMED = 10
_PADDED_CHARS = 40
_NARROW = 80
_BAR = "│"
_ESCAPE = re.compile(r"\\.")
_SIGNS = re.compile(r'[│→←·"]|  |^[ (]| $|^$')
"""What would let a bare value pass for a part of the table."""

Style = Literal["plain", "title", "alert", "faint"]


@dataclass(frozen=True)
class Line:
    """One line, which holds no line break. A front end that folds it indents the rest by `hang`."""

    text: str
    style: Style = "plain"
    hang: int = 6


def cell(value: Any, limit: int | None = None) -> str:
    """A value that cannot pass for another cell or row: bare if it is plain, and otherwise quoted and escaped."""
    text = as_text(value)
    text = clip(text, limit) if limit else text
    if isinstance(value, str) and (_SIGNS.search(text) or not text.isprintable()):
        text = dumps(text)
    return escaped(text)


def folded_cell(value: Any) -> list[str]:
    """A cell as lines. A long text is folded after each escaped line break, so that a letter stays readable."""
    if not (isinstance(value, str) and len(value) > _FIELD_CHARS and "\n" in value):
        return [cell(value)]
    return _ESCAPE.sub(lambda code: "\\n\n" if code[0] == "\\n" else code[0], cell(value)).split("\n")


def escaped(text: str) -> str:
    """Text with no line break, control code or bar of a table."""
    if text.isprintable() and _BAR not in text:
        return text
    return "".join(each if each.isprintable() and each != _BAR else f"\\u{ord(each):04x}" for each in text)


def width_of(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in text)


def by_tool(calls: Sequence[ShownCall]) -> list[list[tuple[int, ShownCall]]]:
    """The calls of each tool, numbered in the order in which they will be made."""
    groups: dict[str, list[tuple[int, ShownCall]]] = {}
    for number, call in enumerate(calls, 1):
        groups.setdefault(call.tool, []).append((number, call))
    return list(groups.values())


def batch_lines(calls: Sequence[ShownCall], say: Phrases) -> Iterator[Line]:
    yield from attention(calls, say)
    for group in by_tool(calls):
        if len(group) > 1:
            yield from table(group, say)
            continue
        number, call = group[0]
        arguments = ", ".join(f"{cell(name)}={_literal(value)}" for name, value in call.args.items())
        yield Line(f"{number}. {cell(call.tool)}({arguments})", "title")
        yield from record_lines(call, say)


def also_lines(calls: Sequence[ShownCall], say: Phrases) -> Iterator[Line]:
    if calls:
        yield Line(say("also_released"), "title")
        yield from batch_lines([replace(call, sources=[]) for call in calls], say)


def _literal(value: Any) -> str:
    shown = cell(value)
    return f'"{shown}"' if isinstance(value, str) and not shown.startswith('"') else shown


def attention(calls: Sequence[ShownCall], say: Phrases) -> Iterator[Line]:
    """What a person must not miss, however long the list."""

    def place(number: int) -> str:
        return f" ({say('row', number=number)})" if len(calls) > 1 else ""

    numbered = list(enumerate(calls, 1))
    for origin in ("untraced", "untrusted"):
        values = [
            f"{cell(source.parameter)}={cell(source.value, _FIELD_CHARS)}{place(number)}"
            for number, call in numbered
            for source in call.sources
            if source.origin == origin
        ]
        if values:
            yield _alert(say(f"approve_{origin}", values=some(values, say)))
    if repeats := [say("same_as_row", number=number, first=first) for number, first in repeats_in(numbered).items()]:
        yield _alert(say("rows_repeat", rows=some(repeats, say)))
    yield from undo_warning(calls, say)


def undo_warning(calls: Sequence[ShownCall], say: Phrases) -> Iterator[Line]:
    if tools := dict.fromkeys(cell(call.tool) for call in calls if call.can_undo is False):
        yield _alert(say("cannot_be_undone", tools=some(list(tools), say)))


def _alert(text: str) -> Line:
    return Line(ALERT + text, "alert", hang=2)


def some(items: Sequence[str], say: Phrases) -> str:
    more = say("and_more", count=len(items) - _MAX_NAMED) if len(items) > _MAX_NAMED else ""
    return say("comma").join(items[:_MAX_NAMED]) + more


def repeats_in(numbered: Iterable[tuple[int, ShownCall]]) -> dict[int, int]:
    """For each call that equals an earlier one, that one's number."""
    firsts: dict[str, int] = {}
    found = {number: firsts.setdefault(digest([call.tool, call.args]), number) for number, call in numbered}
    return {number: first for number, first in found.items() if number != first}


def record_lines(call: ShownCall, say: Phrases) -> Iterator[Line]:
    """One call's changes, and the record of each value that singles one out."""
    values = dict(flattened(call.args, lists=True)) | dict(flattened(call.args))
    records = records_to_show(call)
    yield from _undo_note([call], say)
    yield from _default_lines([call], say)
    for path, old in call.old.items():
        change = _change(call, cell(old), cell(values.get(path), _FIELD_CHARS), say)
        yield Line(f"    {cell(changed_field(call, path))}: {change}", "title")
    for target in call.targets:
        value = values.get(target.parameter)
        named = f"{cell(target.parameter)} {cell(value, _FIELD_CHARS)}"
        yield from _rival_lines(target, named, value, say)
        fields = shown_fields(records.get(target.parameter, {}), value, say)
        cut_apart([fields])
        if not fields:
            continue
        phrase = "record_of" if target.held_as is None else "maybe_record_of"
        if _keys.is_undo_tool(call.tool) and target.held_as is None:
            phrase = "earlier_record_of"
        heading = say(phrase, value=named, where=_held_where(target, say))
        yield Line(f"    {heading}", "alert" if target.untrusted else "faint")
        if len(call.targets) > 2:
            yield Line(f"      {_BAR} {_in_a_line(fields)}", hang=8)
        else:
            width = max(map(width_of, fields), default=0)
            yield from (Line(f"      {_BAR} {_padded(name, width)}  {text}", hang=8) for name, text in fields.items())


def _default_lines(calls: Sequence[ShownCall], say: Phrases) -> Iterator[Line]:
    """What the tool does with the arguments that are left out is approved too."""
    used = {name: value for call in calls for name, value in call.defaults.items() if value not in ("", [], {})}
    if used:
        cells = {cell(name): cell(value, _FIELD_CHARS) for name, value in used.items()}
        yield Line(f"    {say('by_default')} {_in_a_line(cells)}")


def changed_field(call: ShownCall, path: str) -> str:
    """The argument's own name, or for `update(id, "status", new)` the field that another argument names."""
    return next((target.selected[path] for target in call.targets if path in target.selected), path)


def _change(call: ShownCall, old: str, written: str, say: Phrases) -> str:
    """An undo gets no arrow, since only its function knows what it will set."""
    return say("written_over", written=written, old=old) if _keys.is_undo_tool(call.tool) else f"{old} → {written}"


def records_to_show(call: ShownCall) -> dict[str, dict[str, Any]]:
    """The records by parameter, without the fields that are known to be out of date."""
    records = {source.parameter: source.record for source in call.sources if source.record}
    for target in call.targets:
        if target.outdated and target.parameter in records:
            fields = flattened(records[target.parameter])
            records[target.parameter] = {name: value for name, value in fields if name not in target.outdated}
    return records


def _undo_note(calls: Sequence[ShownCall], say: Phrases) -> Iterator[Line]:
    """An undo has the arguments of its write, which must not read as what it sets."""
    if _keys.is_undo_tool(calls[0].tool) and any(map(_has_a_bare_value, calls)):
        yield Line(f"    {say('undo_arguments')}", "faint")


def _has_a_bare_value(call: ShownCall) -> bool:
    """One that names no record."""
    named = {target.parameter for target in call.targets}
    return any(path not in named for path, _ in flattened(call.args))


def _where(target: Target, say: Phrases) -> str:
    notes = [cell(target.tool)]
    notes += [say("in_earlier_turn")] if target.is_from_earlier_turn else []
    notes += [say("origin_untrusted")] if target.untrusted else []
    return say("comma").join(notes)


def _held_where(target: Target, say: Phrases) -> str:
    field = [say("held_as", field=cell(target.held_as, _PADDED_CHARS))] if target.held_as else []
    return say("comma").join([_where(target, say), *field])


def _rival_lines(target: Target, named: str, value: Any, say: Phrases) -> Iterator[Line]:
    records = [shown_fields(record, value, say) for _, record in target.rivals]
    cut_apart(records)
    for (tool, _), fields in zip(target.rivals, records, strict=True):
        where = _where(replace(target, tool=tool, is_from_earlier_turn=False), say)
        yield Line(f"      ! {say('rival_record', value=named, tool=where)} {_in_a_line(fields)}", "alert", hang=8)


def shown_fields(record: dict[str, Any], own: Any, say: Phrases) -> dict[str, Any]:
    """The fields to show, without the empty ones and the id, which stands beside them already."""
    fields = {name: value for name, value in flattened(record) if value not in (None, "", [], {})}
    cut = fields.pop(MORE) if isinstance(fields.get(MORE), int) else 0
    fields.pop(next((name for name, value in fields.items() if as_text(value) == as_text(own)), ""), None)
    kept = set(by_worth(fields)[:_MAX_FIELDS]) if len(fields) > _MAX_FIELDS else fields.keys()
    shown = {cell(name, _PADDED_CHARS): value for name, value in fields.items() if name in kept}
    cut += len(fields) - len(kept)
    return shown | {MORE: say("more_fields", count=cut)} if cut else shown


def cut_apart(records: Sequence[dict[str, Any]]) -> None:
    """Make each field a short cell, in which records that differ still do."""
    columns: defaultdict[str, list[str]] = defaultdict(list)
    for fields in records:
        for name, value in fields.items():
            columns[name].append(as_text(value))
    short = {name: told_apart(texts, _FIELD_CHARS) for name, texts in columns.items()}
    for fields in records:
        for name, value in fields.items():
            text = short[name][as_text(value)]
            fields[name] = cell(text) if isinstance(value, str) else escaped(text)


def _in_a_line(fields: dict[str, str]) -> str:
    return " · ".join(f"{name}: {text}" for name, text in fields.items())


def _padded(text: str, width: int) -> str:
    return text + " " * (width - width_of(text))


@dataclass
class _Row:
    number: int
    arguments: dict[str, str]
    fields: dict[str, Any]
    """The records' values, until `cut_apart` makes cells of them."""
    remarks: dict[str, str]
    """Cells that stand after the fields."""
    notes: list[Line]
    needs_attention: bool


def table(group: Sequence[tuple[int, ShownCall]], say: Phrases, width: int | None = None) -> Iterator[Line]:
    """Calls of one tool, with the rows that need attention first. Too wide for `width`, its rows name their cells."""
    calls = [call for _, call in group]
    repeats = repeats_in(group)
    rows = [_row(number, call, repeats.get(number), say) for number, call in group]
    cut_apart([row.fields for row in rows])
    for row in rows:
        row.fields |= row.remarks
    rows.sort(key=lambda row: not row.needs_attention)
    yield Line(f"{len(calls)} × {cell(calls[0].tool)}{made_at(calls, say)}", "title")
    yield from _undo_note(calls, say)
    if _keys.is_undo_tool(calls[0].tool) and any(call.targets for call in calls):
        yield Line(f"    {say('earlier_records')}", "faint")
    yield from _origins(calls, say)
    yield from _default_lines(calls, say)
    grid = _Grid(rows)
    if grid.width > _NARROW:
        yield from _take_common(rows, say)
        grid = _Grid(rows)
    if grid.is_regular and (width is None or grid.width <= width):
        yield from grid.lines()
        return
    for row in rows:
        start = f"{_label(row, len(str(group[-1][0])))}  "
        style: Style = "alert" if row.needs_attention else "plain"
        fields = f"{_BAR} {_in_a_line(row.fields)}" if row.fields else ""
        if width is None:
            yield Line(f"{start}{_in_a_line(row.arguments)} {fields}".rstrip(), style)
        else:
            yield Line(start + _in_a_line(row.arguments), style, hang=len(start) + 2)
            yield from [Line(" " * len(start) + fields, hang=len(start) + 2)] if fields else []
        yield from row.notes


def made_at(calls: Sequence[ShownCall], say: Phrases) -> str:
    """Where a program makes these calls, in brackets. A routine's lines are not shown, so it goes by its name."""
    lines = dict.fromkeys(str(call.line) for call in calls if call.line is not None and not call.routine)
    routines = dict.fromkeys(cell(call.routine) for call in calls if call.routine)
    places = [say("at_line", line=", ".join(list(lines)[:_MAX_NAMED]))] if lines else []
    places += [say("in_routine", name=name) for name in routines]
    return f" ({some(places, say)})" if places else ""


def _row(number: int, call: ShownCall, same_as: int | None, say: Phrases) -> _Row:
    doubts = {
        source.parameter.partition("[")[0]: source.origin
        for source in call.sources
        if source.origin == "assumed" or marked([source])
    }
    arguments = {}
    for path, value in flattened(call.args):
        shown = _change(call, cell(call.old[path]), cell(value), say) if path in call.old else cell(value)
        doubt = f" ({say(f'origin_{doubts[path]}')})" if path in doubts else ""
        arguments[cell(path)] = shown + doubt
    values = dict(flattened(call.args, lists=True))
    records = records_to_show(call)
    fields: dict[str, Any] = {}
    remarks: dict[str, str] = {}
    notes = [Line(f"      ! {say('same_as_row', number=number, first=same_as)}", "alert")] if same_as else []
    for target in call.targets:
        value = values.get(target.parameter)
        prefix = f"{cell(target.parameter)}." if fields else ""
        fields |= {
            prefix + name: text for name, text in shown_fields(records.get(target.parameter, {}), value, say).items()
        }
        if target.held_as is not None:
            remarks[f"({cell(target.parameter)})"] = say("maybe_this_record", where=_held_where(target, say))
        elif target.untrusted:
            remarks[f"({cell(target.parameter)})"] = say("origin_untrusted")
        notes += _rival_lines(target, f"{cell(target.parameter)} {cell(value, _FIELD_CHARS)}", value, say)
    for source in call.sources:
        if words := words_around(source, call):
            remarks.setdefault(cell(source.parameter), cell(words, 2 * _FIELD_CHARS))
    return _Row(number, arguments, fields, remarks, notes, bool(same_as or marked(call.sources)))


def words_around(source: Source, call: ShownCall) -> str:
    """A result in plain text has no record, but the words around the value may say what it is."""
    words = source.quote.partition(": ")[2]
    is_from_text = source.origin == "tool" and not source.record and not call.targets
    return words if is_from_text and len(words.split()) > 2 else ""


def _origins(calls: Sequence[ShownCall], say: Phrases) -> Iterator[Line]:
    """Where each column's values came from."""
    origins: dict[str, dict[str, None]] = {}
    for call in calls:
        targets = {target.parameter: target for target in call.targets}
        for source in call.sources:
            target = targets.get(source.parameter) if source.origin == "tool" and source.record else None
            where = say(f"origin_{source.origin}") + (f" ({_where(target, say)})" if target else "")
            origins.setdefault(source.parameter.partition("[")[0], {})[where] = None
    for name, places in origins.items():
        yield Line(f"    {cell(name)} ← {some(list(places), say)}", "faint")


def _take_common(rows: list[_Row], say: Phrases) -> Iterator[Line]:
    """Say once what all rows share, and take it out of them."""
    parts = {"in_every_call": [row.arguments for row in rows], "in_every_record": [row.fields for row in rows]}
    for phrase, cells in parts.items():
        common = {name: text for name, text in cells[0].items() if all(each.get(name) == text for each in cells)}
        if phrase == "in_every_record":  # Values that were cut may have differed.
            common = {name: text for name, text in common.items() if MORE not in text}
        if not common or len(common) == len(cells[0]):
            continue
        yield Line(f"    {say(phrase)} {_in_a_line(common)}")
        for each in cells:
            for name in common:
                del each[name]


def _label(row: _Row, digits: int) -> str:
    return f"{'!' if row.needs_attention else ' '} {row.number:>{digits}}"


class _Grid:
    """Rows under one heading: the arguments, a bar, and the fields of the record."""

    def __init__(self, rows: list[_Row]) -> None:
        self._rows = rows
        self._digits = len(str(max(row.number for row in rows)))
        self._arguments = _widths(row.arguments for row in rows)
        self._fields = _widths(row.fields for row in rows)
        widths = [*self._arguments.values(), *self._fields.values()]
        self.width = self._digits + 4 + sum(widths) + 2 * len(widths)
        fullest = max(len(row.arguments) + len(row.fields) for row in rows)
        self.is_regular = len(widths) <= 2 * fullest and max(widths, default=0) <= 2 * _FIELD_CHARS
        """False if the rows differ so much in shape or length that most of a grid would be padding."""

    def lines(self) -> Iterator[Line]:
        names = [{name: name for name in widths} for widths in (self._arguments, self._fields)]
        yield Line(self._line(f"  {'#':>{self._digits}}", *names), "faint")
        for row in self._rows:
            text = self._line(_label(row, self._digits), row.arguments, row.fields)
            yield Line(text, "alert" if row.needs_attention else "plain")
            yield from row.notes

    def _line(self, label: str, arguments: dict[str, str], fields: dict[str, str]) -> str:
        left = "  ".join(_padded(arguments.get(name, ""), width) for name, width in self._arguments.items())
        right = "  ".join(_padded(fields.get(name, ""), width) for name, width in self._fields.items())
        return (f"{label}  {left} {_BAR} {right}" if self._fields else f"{label}  {left}").rstrip()


def _widths(rows: Iterable[dict[str, str]]) -> dict[str, int]:
    widths: dict[str, int] = {}
    for row in rows:
        for name, text in row.items():
            widths[name] = max(widths.get(name) or width_of(name), width_of(text))
    return widths
