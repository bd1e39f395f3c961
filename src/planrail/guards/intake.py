"""Takes one result into the evidence, value by value. What passes the budget is left for later."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from planrail._json import dumps
from planrail.guards.amounts import tidy
from planrail.guards.index import MAX_INDEXED, Index
from planrail.guards.passages import Cite, Passage
from planrail.guards.readings import read_text
from planrail.guards.scales import scale_of_field
from planrail.guards.tables import MAX_EXACT, Table, amount_in
from planrail.guards.timeline import moments_in
from planrail.language.dates import ISO, TIME_OF_DAY
from planrail.language.words import fold

_MAX_DEPTH = 40
_COST_OF_A_VALUE = 8
# A row is read whole even past the budget, so that its numbers stay with its names.
_MAX_FIELDS_OF_A_ROW = 50
_MAX_SHORT_TEXT = 100
_FREE_BEFORE = re.compile(r"(?<![0-9a-z])(?<![0-9][.,])")
_FREE_AFTER = re.compile(r"(?:\.0+)?(?![0-9a-z]|[.,][0-9])")
_JOINED = re.compile(r"[0-9a-z][-_:/][0-9a-z]")


def head_of(text: str, size: int) -> str:
    """At most so many characters, cut where no number or date is divided."""
    if len(text) <= size:
        return text
    head = text[:size]
    line_end = head.rfind("\n", max(size - 1000, 0))
    return head[:line_end] if line_end > 0 else head.rstrip("0123456789.,")


@dataclass(frozen=True)
class Part:
    """A text, a list or a record that has been read only up to the character or the item at `start`."""

    value: Any
    name: str
    path: str
    depth: int
    start: int


@dataclass(frozen=True)
class Unread:
    cite: Cite
    echoes: Sequence[str]
    size: int
    """Of the whole text or result, in characters."""
    parts: tuple[Part, ...]
    values_read: int = 0


class Intake:
    """Walks one result, within a budget, and leaves out its `echoes`."""

    def __init__(self, index: Index, cite: Cite, echoes: Sequence[str] = ()) -> None:
        self._index = index
        self._cite = cite
        self._echoes = echoes
        self._numbers: list[float] = []
        self._budget = MAX_INDEXED
        self._values_read = 0
        self._left: list[Part] = []
        self._known_words: set[str] = set()
        """Short texts with nothing more to index. Each row repeats the names of its fields."""

    def take(self, value: Any, name: str, leave_unread: Callable[[str, Unread], None]) -> list[float]:
        """Index a result and return its numbers. One that passes the budget goes to `leave_unread`, with its text."""
        if isinstance(value, str) and value.startswith(("{", "[")):
            with suppress(ValueError, RecursionError):  # Many tools return their JSON as text.
                value = json.loads(value)
        self._read(value, name, "", 0)
        if self._budget < 0:
            whole = value if isinstance(value, str) else dumps(value)
            unread = Unread(self._cite, self._echoes, len(whole), tuple(self._left), self._values_read)
            leave_unread(self._without_echoes(whole), unread)
        if self._numbers:
            self._index.amounts.results.append(self._numbers)
        return self._numbers

    def take_rest(self, unread: Unread, room: int) -> None:
        self._values_read = unread.values_read
        # A value may cost more than its characters, and what fits is to be read whole.
        self._budget = room if unread.size > room else _COST_OF_A_VALUE * (unread.size + 1)
        for part in unread.parts:
            self._read(part.value, part.name, part.path, part.depth, part.start)

    def _without_echoes(self, text: str) -> str:
        folded = fold(text) if self._echoes else ""
        for echo in self._echoes:
            kept = []
            position = 0
            start = folded.find(echo)
            while start >= 0:
                after = _FREE_AFTER.match(folded, start + len(echo)) if _FREE_BEFORE.match(folded, start) else None
                # The 1 of FEE-1-7014 is no echo of page=1.
                if after and not (len(echo) < 3 and _JOINED.search(folded[max(start - 2, 0) : after.end() + 2])):
                    kept.append(text[position:start])
                    position = after.end()
                start = folded.find(echo, max(position, start + 1))
            if kept:
                text = "*".join([*kept, text[position:]])
                folded = fold(text)
        return text

    def _read(self, value: Any, name: str, path: str, depth: int, start: int = 0) -> None:
        self._budget -= _COST_OF_A_VALUE
        self._values_read += 1
        if depth > _MAX_DEPTH:
            self._budget = -1
        elif isinstance(value, str):
            self._read_text(value, name, path, start)
        elif isinstance(value, int | float) and not isinstance(value, bool):
            self._read_number(value, name, path)
        elif self._budget < 0 and isinstance(value, dict | list | tuple):
            self._left.append(Part(value, name, path, depth, start))
        elif isinstance(value, dict):
            self._read_record(value, name, path, depth, start)
        elif isinstance(value, list | tuple):
            self._read_list(value, name, path, depth, start)

    def _read_number(self, value: float, name: str, path: str) -> None:
        if not abs(value) < MAX_EXACT:
            self._read_text(str(value) if abs(value) < 10**300 else "", name, path)
        elif not (self._echoes and str(value).removesuffix(".0") in self._echoes):
            cite = self._cite.at(path, self._values_read)
            self._numbers.append(abs(float(value)))
            label = "" if cite.quote.startswith(name) else f"{name} "
            cite = cite.saying(f"{cite.quote}{label}{value}", str(value))
            self._index.amounts.add(float(value), cite)
            if (scale := scale_of_field(name)) > 1:
                self._index.amounts.add(tidy(float(value * scale)), cite)

    def _read_text(self, whole: str, name: str, path: str, start: int = 0) -> None:
        """What stands before `start` has been read."""
        index = self._index
        if whole in self._known_words:
            self._budget -= len(whole)
            return
        head = head_of(whole, max(self._budget + start, _MAX_SHORT_TEXT))
        self._budget -= len(whole) - start
        text = self._without_echoes(head)
        if len(head) < len(whole):
            self._left.append(Part(whole, name, path, 0, len(text)))
        is_known = len(text) < 40 and index.passages.is_known(fold(text), self._cite.trust)
        if is_known and not any(map(str.isdigit, text)):
            self._known_words.add(text)
            return
        cite = self._cite.at(path, self._values_read)
        if text.isascii() and text.replace("_", "").replace("-", "").isalnum() and not text[0].isdigit():
            index.passages.add(Passage(text, text.lower(), cite))  # A name or an id holds no figure.
        elif ISO.fullmatch(text) or TIME_OF_DAY.fullmatch(text):
            passage = Passage(text, text.lower(), cite)
            moments = moments_in(text, index.now)
            index.add_dates(moments, passage)
            if not is_known:
                index.passages.add(passage)
                index.timeline.add(moments, cite)
                index.timeline.years.update([int(text[:4])] if text[:4].isdigit() else [])
        else:
            reading = read_text(text, index.now)
            if start:
                figures = [each for each in reading.figures if each.span[1] > start]
                moments = [each for each in reading.moments if each.span[1] > start]
                reading = replace(reading, figures=figures, moments=moments)
            index.add_text(reading, cite)
            if not start:
                index.add_table(self._without_echoes(whole) if len(head) < len(whole) else text, cite, name)
            index.timeline.add(reading.moments, cite)
            self._numbers += [abs(float(figure.value)) for figure in reading.figures]

    def _read_record(self, record: dict[Any, Any], name: str, path: str, depth: int, start: int) -> None:
        amounts = self._index.amounts
        labels = [name] if depth else []
        numbers = []
        for position, (field, item) in islice(enumerate(record.items()), start, None):
            if self._budget < 0 and len(record) > _MAX_FIELDS_OF_A_ROW:
                self._left.append(Part(record, name, path, depth, position))
                break
            known = len(self._numbers)
            self._read_text(field := str(field), "", path)
            del self._numbers[known:]  # Nobody calculates with the digits of a field's name.
            self._read(item, field, f"{path}.{field}" if path else field, depth + 1)
            if amount_in(item) is not None:
                numbers += self._numbers[known:]
                amounts.add_record([field], self._numbers[known:])
            elif isinstance(item, str) and len(item) < 60:
                labels.append(item)
        if numbers:
            amounts.add_record(labels, numbers)
        is_keyed = all(isinstance(item, dict | list) for item in islice(record.values(), 20))
        if len(record) > 1 and (is_keyed or len(numbers) == len(record)):
            amounts.tables.append((Table(list(record.values()), name), self._cite))

    def _read_list(self, items: Sequence[Any], name: str, path: str, depth: int, start: int) -> None:
        amounts = self._index.amounts
        for position, item in islice(enumerate(items), start, None):
            if self._budget < 0:
                self._left.append(Part(items, name, path, depth, position))
                break
            self._read(item, name, f"{path}[{position}]", depth + 1)
        amounts.counts[float(len(items))] = self._cite.derived(f"{len(items)} × {name}")
        if len(items) > 1 and (isinstance(items[0], dict | list) or amount_in(items[0]) is not None):
            amounts.tables.append((Table(items, name), self._cite))
