"""Finds the objects of tools' results in which a value stands, and judges from their shape which one is its own.

No field is chosen by what its name means. The signs are a value's place in its object, whether the object's
neighbours hold it too, and whether the call that gave the result was sent it.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from planrail._json import as_text, scalars_in
from planrail.conversation import result_value
from planrail.questions.fields import flattened, last_name

_MAX_DEPTH = 20
_MAX_ID_CHARS = 300
_SHORT_NUMBER_DIGITS = 4
_MAX_FIELDS = 50
_KEYS_OF_A_PARENT = 4
_DIGIT = re.compile(r"\d")
_CODE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w#/-]+")
KEPT = 12
"""How many of a value's latest places of each kind are kept, so that a look-up costs the same however long the run."""

Labels = tuple[tuple[str, str], ...]
"""Values with their names."""


@dataclass(frozen=True)
class Reading:
    """One result of a tool."""

    key: str
    tool: str
    args: Mapping[str, Any]
    value: Any
    order: tuple[int, int]
    """Its turn, counted so that the current one is 0, and its place in that turn."""
    untrusted: bool = False
    is_of_a_write: bool = False

    @cached_property
    def sent(self) -> set[str]:
        return {as_text(each) for each in scalars_in(self.args)}

    @cached_property
    def named(self) -> dict[str, str]:
        """Its first arguments, by name."""
        arguments = islice(flattened(self.args, lists=True), KEPT)
        return {last_name(path): as_text(each) for path, each in arguments if could_identify(each)}


@dataclass(frozen=True)
class Position:
    """Where a value stands."""

    reading: Reading
    record: dict[str, Any]
    field: str = ""
    """Empty if the value is the record's key, or what the tool was asked about."""
    is_unique: bool = True
    """Whether it sets the record apart from its neighbours."""
    leads: bool = False
    """Whether it is the record's key, or the first of its fields that could be one."""
    is_embedded: bool = False
    """Whether the record is a part of another, as an order may hold a summary of its customer."""
    echo: int = 0
    """1 if the tool was sent the value and gave this one object; -1 if it gave a list, which that only filtered."""
    is_key: bool = False
    """Whether no two of the neighbours have the same value in its field."""
    has_neighbours: bool = False
    follows_a_code: bool = False
    """Whether an earlier field that could be the record's key holds a code."""
    follows_a_number: bool = False
    """Likewise, a whole number."""
    has_other_codes: bool = False
    """Whether any other such field holds a code."""
    within: Labels = ()
    """What identifies the objects that hold the record, the outermost first."""

    @cached_property
    def scope(self) -> dict[str, str]:
        """The values that may name the record's parents: what its tool was sent, and what holds it."""
        fields = islice(_own_values(self.record), _MAX_FIELDS)
        echoed = {name: text for name, text in fields if name != self.field and text in self.reading.sent}
        return echoed | self.reading.named | dict(self.within)


class RecordIndex:
    """Each result is walked once."""

    def __init__(self) -> None:
        self._places: dict[str, dict[tuple[bool, bool, bool], tuple[Position, ...]]] = {}
        """An entry is replaced and never changed, so that copies can share it."""
        self._writes: dict[str, tuple[Reading, ...]] = {}
        self._by_parent: dict[tuple[str, str], Position] = {}
        """Of the places that were not kept, the latest of each id under each parent."""

    def copy(self) -> "RecordIndex":
        index = RecordIndex()
        index._places = dict(self._places)
        index._writes = dict(self._writes)
        index._by_parent = dict(self._by_parent)
        return index

    def add(self, reading: Reading) -> None:
        value = result_value(reading.value) if isinstance(reading.value, str) else reading.value
        for text, place in _Walk(reading).places(value):
            kind = (place.is_unique, place.leads, reading.untrusted)
            kinds = self._places.get(text, {})
            known = kinds.get(kind, ())
            if len(known) == KEPT and place.leads and not reading.untrusted:
                self._by_parent |= {(text, parent): known[0] for parent in known[0].scope.values() if parent != text}
            self._places[text] = {**kinds, kind: (*known, place)[-KEPT:]}

    def add_write(self, write: Reading) -> None:
        for text in write.sent:
            self._writes[text] = (*self._writes.get(text, ()), write)[-KEPT:]

    def writes_sent(self, value: Any) -> list[Reading]:
        """The last writes that had this value among their arguments, the latest first."""
        return sorted(self._writes.get(as_text(value), ()), key=lambda write: write.order, reverse=True)

    def places(self, value: Any, name: str, parents: Iterable[str]) -> list[Position]:
        """The places of the value of a parameter with this name, its likeliest own record first."""
        text = as_text(value)
        found = [place for places in self._places.get(text, {}).values() for place in places]
        found += {id(place): place for parent in parents if (place := self._by_parent.get((text, parent)))}.values()

        def rank(place: Position) -> tuple[object, ...]:
            reading = place.reading
            # An outsider must not be able to describe somebody else's id.
            is_sound = not reading.untrusted
            standing = (place.is_unique, is_sound, place.leads, not reading.is_of_a_write, not place.is_embedded)
            may_refer = place.has_other_codes and is_code(value)
            is_named_alike = place.field == name
            # Tables of several kinds may number their rows alike.
            is_surely_own = place.leads and is_named_alike and place.echo >= 0
            return *standing, not may_refer, is_surely_own, place.echo, is_named_alike, reading.order, len(place.record)

        return sorted(found, key=rank, reverse=True)


def is_read_again(first: Position, other: Position) -> bool:
    """Whether another place shows the same thing, about as fully and from as sound a result."""
    shared = len(first.record.keys() & other.record.keys())
    sizes = len(first.record), len(other.record)
    if other.is_embedded > first.is_embedded:
        return False
    needed = max(sizes) if other.reading.is_of_a_write else min(sizes)
    is_alike = other.field == first.field and other.is_unique and shared > max(needed / 2, 1)
    return is_alike and other.reading.untrusted <= first.reading.untrusted


def could_identify(value: Any) -> bool:
    if isinstance(value, str):
        return 0 < len(value) <= _MAX_ID_CHARS
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_short_number(text: str) -> bool:
    return len(text) <= _SHORT_NUMBER_DIGITS and text.isdigit()


def is_code(value: Any) -> bool:
    """Whether it is letters and digits with no space, as `EV-101` is and a name or a time is not."""
    return isinstance(value, str) and bool(_CODE.fullmatch(value))


Found = Iterator[tuple[str, Position]]


class _Walk:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading

    def places(self, value: Any) -> Found:
        if not isinstance(value, dict) or _is_keyed(value):
            yield from self._inside(value, 0, (), is_embedded=False)
            return
        held = set()
        for text, place in self._table([value], 0, (), is_embedded=False, is_list=False):
            held.add(text)
            yield text, place
        sent = self._reading.sent
        # A tool that is asked about one thing need not repeat its id. With a list in it, it may be a page of hits.
        is_one_thing = not self._reading.is_of_a_write and not any(map(_holds_records, value.values()))
        if is_one_thing and len(sent) == 1 and sent.isdisjoint(held):
            yield next(iter(sent)), Position(self._reading, value, echo=1)

    def _inside(self, value: Any, depth: int, within: Labels, *, is_embedded: bool) -> Found:
        if depth > _MAX_DEPTH:
            return
        if isinstance(value, dict) and _is_keyed(value):
            keyed = {key: each if isinstance(each, dict) else {key: each} for key, each in value.items()}
            for key, part in keyed.items():
                if part:
                    yield key, Position(self._reading, part, leads=True, within=within)
            records = list(keyed.values())
            yield from self._table(records, depth, within, list(keyed), is_embedded=is_embedded, is_list=len(keyed) > 1)
        elif isinstance(value, dict):
            yield from self._table([value], depth, within, is_embedded=is_embedded, is_list=False)
        elif isinstance(value, list):
            records = [record for each in value if (record := _as_record(each))]
            yield from self._table(records, depth, within, is_embedded=False, is_list=True)
            for each in value:
                if isinstance(each, list) and not _as_record(each):
                    yield from self._inside(each, depth + 1, within, is_embedded=False)

    def _table(
        self,
        records: list[dict[str, Any]],
        depth: int,
        within: Labels,
        filed_under: Sequence[str] = (),
        *,
        is_embedded: bool,
        is_list: bool,
    ) -> Found:
        """The places in neighbouring records. Of those that share a value, only the first is given."""
        rows = [list(_own_values(record)) for record in records]
        counts = Counter(cell for row in rows for cell in row)
        shared_fields = {name for (name, _), count in counts.items() if count > 1}
        for at, (record, row) in enumerate(zip(records, rows, strict=True)):
            around = (*within, (f"key {depth}", filed_under[at])) if filed_under else within
            keys = [(name, text) for name, text in row if name not in shared_fields]
            codes = [name for name, text in keys if is_code(text)]
            follows_a_code = False
            follows_a_number = False
            for name, text in row:
                is_key = name not in shared_fields
                if count := counts.pop((name, text), 0):
                    place = Position(
                        self._reading,
                        record,
                        name,
                        is_unique=count == 1,
                        leads=is_key and name == keys[0][0] and len(record) > 1,
                        is_embedded=is_embedded,
                        echo=(-1 if is_list else 1) if text in self._reading.sent else 0,
                        is_key=is_key,
                        has_neighbours=len(records) > 1,
                        follows_a_code=follows_a_code,
                        follows_a_number=follows_a_number,
                        has_other_codes=codes not in ([], [name]),
                        within=around,
                    )
                    yield text, place
                follows_a_code |= is_key and is_code(text)
                follows_a_number |= is_key and text.isdigit()
            inner = (*around, *keys[:_KEYS_OF_A_PARENT])
            yield from self._parts(record, depth, inner, is_embedded=is_list or len(row) > 1)

    def _parts(self, record: dict[str, Any], depth: int, within: Labels, *, is_embedded: bool) -> Found:
        for name, part in record.items():
            if isinstance(part, list):
                listed = Position(self._reading, record, name, is_unique=False)
                yield from ((text, listed) for text in _texts(part))
            if isinstance(part, list) or (isinstance(part, dict) and _unwrapped(part) is part):
                inner = (*within, (f"field {depth}", name))[-KEPT:]
                yield from self._inside(part, depth + 1, inner, is_embedded=is_embedded)


def _is_keyed(value: dict[str, Any]) -> bool:
    """Whether an object's keys are ids and not fields: each holds an object, or each has a digit in it."""
    if len(value) > 1 and all(map(_DIGIT.search, value)):
        return True
    parts = list(value.values())
    if not all(isinstance(each, dict) for each in parts):
        return False
    # In `{"sys": {"id": ...}, "fields": {...}}` the objects are unlike, and parts of one thing.
    are_unlike = len(parts) > 1 and parts[0].keys().isdisjoint(parts[1])
    return not (are_unlike and any(_unwrapped(each) is not each for each in parts))


def _holds_records(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(each, dict) for each in value)


def _as_record(item: Any) -> dict[str, Any] | None:
    """An item of a list as an object. A database's row has positions for names."""
    if isinstance(item, list) and not any(isinstance(cell, dict | list) for cell in item):
        return {str(position): cell for position, cell in enumerate(item, 1)}
    return item if isinstance(item, dict) else None


def _unwrapped(value: Any) -> Any:
    """The value in an object that holds nothing else, such as `{"$oid": ...}`. Any other value as it is."""
    if isinstance(value, dict) and len(value) == 1 and could_identify(inner := next(iter(value.values()))):
        return inner
    return value


def _own_values(record: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in record.items():
        if could_identify(inner := _unwrapped(value)):
            yield name, as_text(inner)


def _texts(values: Iterable[Any]) -> Iterator[str]:
    return (as_text(each) for each in values if could_identify(each))
