"""Finds the objects of tools' results in which a value stands, and judges from their shape which one is its own.

No field is chosen by what its name means. The signs are a value's place in its object, whether the object's
neighbours hold it too, and whether the call that gave the result was sent it.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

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

_SENT = -1


class Label(NamedTuple):
    """A value by which a call could name a parent."""

    name: str
    text: str
    tool: str = ""
    depth: int = _SENT
    """How far down in the tool's result it stands."""

    @property
    def is_sent(self) -> bool:
        return self.depth == _SENT


class Parent(NamedTuple):
    """An object that holds a record, a key under which it is filed, or an argument of the call that gave it."""

    labels: tuple[Label, ...]
    is_needed: bool = True
    """False for what is seldom a parent: an optional argument, a write's argument, or the name of an object's field."""

    @property
    def first_number(self) -> Label | None:
        return next((label for label in self.labels if label.text.isdigit()), None)


Parents = tuple[Parent, ...]
"""The outermost first."""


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
    required: Collection[str] = ()
    """The parameters that its tool cannot do without."""

    @cached_property
    def sent(self) -> set[str]:
        return {as_text(each) for each in scalars_in(self.args)}

    @cached_property
    def named(self) -> dict[str, str]:
        """Its first arguments, by name."""
        arguments = islice(flattened(self.args, lists=True), KEPT)
        return {last_name(path): as_text(each) for path, each in arguments if could_identify(each)}

    @cached_property
    def parents(self) -> Parents:
        needed = () if self.is_of_a_write else self.required
        return tuple(Parent((Label(name, text, self.tool),), name in needed) for name, text in self.named.items())

    def last_with(self, text: str) -> Parent | None:
        return next((parent for parent in reversed(self.parents) if parent.labels[0].text == text), None)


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
    within: Parents = ()
    """What holds the record."""
    filed_under: Parent | None = None
    """The last of those, if it is the record's key in a mapping."""
    depth: int = 0
    listed_as: str = ""
    """The name of the field that holds the record and its neighbours."""

    @property
    def parents(self) -> Parents:
        return (*self.reading.parents, *self.within)

    @property
    def table(self) -> tuple[str, int]:
        """The same for the things of one kind that a tool gives, whatever their parents."""
        return self.reading.tool, self.depth

    @cached_property
    def fields(self) -> dict[str, str]:
        """The record's other plain values."""
        return {name: text for name, text in _own_values(self.record, _MAX_FIELDS) if name != self.field}

    @cached_property
    def scope(self) -> dict[str, str]:
        """The labels of its parents by name, with the fields that repeat what its tool was sent."""
        echoed = {name: text for name, text in self.fields.items() if text in self.reading.sent}
        return echoed | {label.name: label.text for parent in self.parents for label in parent.labels}

    @cached_property
    def values(self) -> dict[str, str]:
        return self.fields | self.scope


class RecordIndex:
    """Each result is walked once."""

    def __init__(self) -> None:
        self._places: dict[str, dict[tuple[bool, bool, bool], tuple[Position, ...]]] = {}
        """An entry is replaced and never changed, so that copies can share it."""
        self._writes: dict[str, tuple[Reading, ...]] = {}
        self._by_parent: dict[tuple[str, str], Position] = {}
        """Of the places that were not kept, the latest of each id under each parent."""
        self._labels: set[Label] = set()

    def copy(self) -> "RecordIndex":
        index = RecordIndex()
        index._places = dict(self._places)
        index._writes = dict(self._writes)
        index._by_parent = dict(self._by_parent)
        index._labels = set(self._labels)
        return index

    def add(self, reading: Reading) -> None:
        value = result_value(reading.value) if isinstance(reading.value, str) else reading.value
        walk = _Walk(reading)
        for text, place in walk.places(value):
            kind = (place.is_unique, place.leads, reading.untrusted)
            kinds = self._places.get(text, {})
            known = kinds.get(kind, ())
            if len(known) == KEPT and place.leads and not reading.untrusted:
                self._by_parent |= {(text, parent): known[0] for parent in _names_of_parents(known[0])}
            self._places[text] = {**kinds, kind: (*known, place)[-KEPT:]}
        self._labels.update(label for parent in (*reading.parents, *walk.parents) for label in parent.labels)

    def was_a_parent(self, label: Label, text: str) -> bool:
        """Whether the text has stood where the label does, as another department's id has."""
        return label._replace(text=text) in self._labels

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


def _names_of_parents(place: Position) -> Iterator[str]:
    for parent in place.parents:
        if parent is not place.filed_under:
            yield from (each.text for each in parent.labels if each is parent.first_number or not each.text.isdigit())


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


class _Level(NamedTuple):
    """How far a walk has come."""

    depth: int = 0
    within: Parents = ()
    listed_as: str = ""

    def under(self, *parents: Parent) -> "_Level":
        return self._replace(within=(*self.within, *parents)[-KEPT:])

    def deeper(self, listed_as: str = "") -> "_Level":
        return _Level(self.depth + 1, self.within, listed_as)


class _Walk:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self.parents: list[Parent] = []
        """All that it has passed."""

    def places(self, value: Any) -> Found:
        if not isinstance(value, dict) or _is_keyed(value):
            yield from self._inside(value, _Level(), is_embedded=False)
            return
        held = set()
        for text, place in self._table([value], _Level(), is_embedded=False, is_list=False):
            held.add(text)
            yield text, place
        sent = self._reading.sent
        # A tool that is asked about one thing need not repeat its id. With a list in it, it may be a page of hits.
        is_one_thing = not self._reading.is_of_a_write and not any(map(_holds_records, value.values()))
        if is_one_thing and len(sent) == 1 and sent.isdisjoint(held):
            yield next(iter(sent)), Position(self._reading, value, echo=1)

    def _inside(self, value: Any, level: _Level, *, is_embedded: bool) -> Found:
        if level.depth > _MAX_DEPTH:
            return
        if isinstance(value, dict) and _is_keyed(value):
            yield from self._mapping(value, level, is_embedded=is_embedded)
        elif isinstance(value, dict):
            yield from self._table([value], level, is_embedded=is_embedded, is_list=False)
        elif isinstance(value, list):
            records = [record for each in value if (record := _as_record(each))]
            yield from self._table(records, level, is_embedded=False, is_list=True)
            for each in value:
                if isinstance(each, list) and not _as_record(each):
                    yield from self._inside(each, level.deeper(level.listed_as), is_embedded=False)

    def _mapping(self, value: dict[str, Any], level: _Level, *, is_embedded: bool) -> Found:
        """An object whose keys are ids. Under each stands a record, or another table."""
        records = []
        filed_under = []
        for key, part in value.items():
            record = part if isinstance(part, dict) else {key: part}
            parent = self._parent([(f"key {level.depth}", key)], level)
            if record:
                yield key, Position(self._reading, record, leads=True, is_key=True, **level._asdict())
            if is_table(part):
                yield from self._inside(part, level.under(parent).deeper(), is_embedded=False)
            else:
                records.append(record)
                filed_under.append(parent)
        yield from self._table(records, level, filed_under, is_embedded=is_embedded, is_list=len(value) > 1)

    def _parent(self, values: Iterable[tuple[str, str]], level: _Level, *, is_needed: bool = True) -> Parent:
        labels = tuple(Label(name, text, self._reading.tool, level.depth) for name, text in values)
        self.parents.append(Parent(labels, is_needed))
        return self.parents[-1]

    def _table(
        self,
        records: list[dict[str, Any]],
        level: _Level,
        filed_under: Sequence[Parent] = (),
        *,
        is_embedded: bool,
        is_list: bool,
    ) -> Found:
        """The places in neighbouring records. Of those that share a value, only the first is given."""
        rows = [list(_own_values(record)) for record in records]
        counts = Counter(cell for row in rows for cell in row)
        shared_fields = {name for (name, _), count in counts.items() if count > 1}
        for at, (record, row) in enumerate(zip(records, rows, strict=True)):
            around = level.under(filed_under[at]) if filed_under else level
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
                        filed_under=filed_under[at] if filed_under else None,
                        **around._asdict(),
                    )
                    yield text, place
                follows_a_code |= is_key and is_code(text)
                follows_a_number |= is_key and text.isdigit()
            if any(isinstance(part, dict | list) for part in record.values()):
                inner = around.under(self._parent(keys[:_KEYS_OF_A_PARENT], level)) if keys else around
                is_a_group = not row and not filed_under
                yield from self._parts(record, inner, is_embedded=is_list or len(row) > 1, is_a_group=is_a_group)

    def _parts(self, record: dict[str, Any], level: _Level, *, is_embedded: bool, is_a_group: bool) -> Found:
        """The names in a group, which has no values of its own, may be ids, as in `{"ENG": [...]}`."""
        for name, part in record.items():
            if isinstance(part, list):
                listed = Position(self._reading, record, name, is_unique=False)
                yield from ((text, listed) for text in _texts(part))
            if isinstance(part, list) or (isinstance(part, dict) and _unwrapped(part) is part):
                parent = self._parent([(f"field {level.depth}", name)], level, is_needed=is_a_group)
                yield from self._inside(part, level.under(parent).deeper(name), is_embedded=is_embedded)


def is_table(value: Any) -> bool:
    """Whether it is a list of records, or a mapping of them by their ids."""
    return _holds_records(value) or (isinstance(value, dict) and bool(value) and _is_keyed(value))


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


def _own_values(record: dict[str, Any], limit: int | None = None) -> Iterator[tuple[str, str]]:
    for name, value in islice(record.items(), limit):
        if could_identify(inner := _unwrapped(value)):
            yield name, as_text(inner)


def _texts(values: Iterable[Any]) -> Iterator[str]:
    return (as_text(each) for each in values if could_identify(each))
