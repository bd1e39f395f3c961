"""Judges which of the objects that hold a value is the thing that it names, and admits it when the facts do not say."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from planrail._json import as_text
from planrail.runtime.writes.record_index import Position, could_identify, is_code, is_read_again, is_short_number
from planrail.runtime.writes.record_narrowing import Narrowed
from planrail.runtime.writes.record_parents import Surroundings

_MAX_CANDIDATES = 3

Column = tuple[str, str]
"""A tool, and a field of the objects that it gives."""


@dataclass(frozen=True)
class Choice:
    """The record of a value."""

    place: Position
    is_sure: bool
    """False if the value may only stand in it, as a reference or by chance, or if there are `candidates`."""
    candidates: Sequence[Position] = ()
    """Every record that could be meant, if there are several."""


@dataclass(frozen=True)
class LocatedValue:
    """One value of a call, and where it stands in the run's results."""

    name: str
    value: Any
    found: Narrowed
    around: Surroundings
    is_first: bool
    is_from_a_result: bool

    @property
    def places(self) -> Sequence[Position]:
        """The likeliest first."""
        return self.found.places

    def choose(self, columns: set[Column]) -> Choice | None:
        """`columns` are those that hold this parameter's value for every call of a batch."""
        places = [place for place in self.places if not (self.is_short_number and self._is_of_another(place))]
        places = _without_lone_members(places)
        own = [place for place in places if self._could_be_own(place) and not self._is_mentioned_by_a_write(place)]
        best = next(iter(own or places), None)
        if best is None or not self._is_worth_showing(best):
            return None
        if not own:
            return Choice(_latest(best, places), is_sure=False)
        found = self._with_rivals(best, places)
        found = [place for place in found if _column(place) in columns] or found
        found = self._latest_of_each(found, places)
        if len(found) > 1:
            return Choice(found[0], is_sure=False, candidates=found)
        # Any table that is numbered from 1 has a 7.
        is_meant = self.is_from_a_result or self._is_named_in(found[0]) or self._is_addressed(found[0])
        is_by_chance = self.is_short_number and not is_meant
        return Choice(found[0], is_sure=self._could_be_own(found[0]) and not (is_by_chance or self.found.is_doubtful))

    @property
    def is_short_number(self) -> bool:
        return isinstance(self.value, float) or is_short_number(as_text(self.value))

    def _latest_of_each(self, found: list[Position], places: Sequence[Position]) -> list[Position]:
        """The latest read of each thing, and of the things that have its id under other parents."""
        namesakes = self.around.namesakes.of(found[0], places)
        others = set(map(id, namesakes))
        own = [place for place in places if id(place) not in others]
        latest = [_latest(place, own) for place in found[:_MAX_CANDIDATES]]
        for place in namesakes:
            if len(latest) < _MAX_CANDIDATES and all(place.record != each.record for each in latest):
                latest.append(place)
        return latest

    def _is_addressed(self, place: Position) -> bool:
        return any(place is each for each in self.found.addressed)

    def _is_named_in(self, place: Position) -> bool:
        """Whether the record holds the value under the parameter's name, or was asked for under it."""
        return place.field == self.name or (place.echo > 0 and self.name in place.reading.args)

    def _is_of_another(self, place: Position) -> bool:
        """Whether the record has another value under the parameter's name, or was listed for a value of that name."""
        if self.name in place.reading.named and place.field not in ("", self.name) and place.echo <= 0:
            return True
        held = place.record.get(self.name)
        return bool(place.field) and could_identify(held) and as_text(held) != as_text(self.value)

    def _is_mentioned_by_a_write(self, place: Position) -> bool:
        """A write returns the thing that it made or changed, and a name in that may only be its owner's."""
        if not place.reading.is_of_a_write or is_code(self.value) or as_text(self.value).isdigit():
            return False
        return place.has_other_codes or not (self.is_from_a_result or place.echo > 0)

    def _could_be_own(self, place: Position) -> bool:
        # A later argument may set a field that refers to a neighbour, as in `move(id, parent)`.
        if not place.is_unique or (self.is_first and self._is_of_another(place)):
            return False
        if place.leads or place.echo > 0:
            return True
        if not ((self.is_first or self._is_addressed(place)) and place.is_key) or place.follows_a_code:
            return False
        if place.field == self.name:
            return place.has_neighbours or not place.follows_a_number
        return is_code(self.value) and not (place.has_other_codes or place.follows_a_number)

    def _is_worth_showing(self, place: Position) -> bool:
        """A value from elsewhere may stand in a record by chance, and a short number very likely does."""
        if not place.is_unique:
            return False
        if place.is_key and self._is_addressed(place):
            return True
        if self.is_from_a_result:
            return place.leads or self.is_first or place.echo > 0 or not self.is_short_number
        is_named = place.field == self.name
        if self.is_first and (is_named or place.echo > 0):
            return True
        if self.is_short_number:
            return (place.leads or place.echo > 0) and (self.is_first or is_named)
        return place.leads

    def _with_rivals(self, best: Position, places: Sequence[Position]) -> list[Position]:
        """The things with as good a claim to the value, as when a customer and an order both have the number 7."""
        found = [best]
        for place in places:
            if self._rivals(best, place) and not any(_is_same_thing(each, place) for each in found):
                found.append(place)
        return found

    def _rivals(self, best: Position, other: Position) -> bool:
        if other.reading.is_of_a_write or other.reading.untrusted > best.reading.untrusted:
            return False
        if best.leads and best.field == self.name != other.field:
            return False
        if not as_text(self.value).isdigit():
            # One code names one thing, but of two objects that have other codes, either may only refer to it.
            is_another_column = other.leads and other.field != best.field
            return is_another_column and other.echo >= 0 and best.has_other_codes and other.has_other_codes
        # The order of a table's columns does not say which of them is meant.
        is_beside = other.reading is best.reading and other.is_key and other.has_neighbours
        return other.echo >= 0 and (self._could_be_own(other) or (is_beside and best.field != self.name))


def common_columns(arguments: Iterable[LocatedValue]) -> set[Column]:
    """The columns that hold every one of these values."""
    by_value = {as_text(each.value): each for each in arguments}
    counts = Counter(column for each in by_value.values() for column in set(map(_column, each.places)))
    return {column for column, count in counts.items() if count == len(by_value)}


def _without_lone_members(places: list[Position]) -> list[Position]:
    """If a list shows that Fay has two seats, "Fay" does not name the one seat that another result holds.

    A read that was sent the value and gave one object does show that the value names it.
    """
    shared = {(place.field, frozenset(place.record)) for place in places if not place.is_unique}
    if not shared:
        return places

    def is_lone_member(place: Position) -> bool:
        was_looked_up = place.echo > 0 and not place.reading.is_of_a_write
        return place.is_unique and not was_looked_up and (place.field, frozenset(place.record)) in shared

    return [place for place in places if not is_lone_member(place)]


def _column(place: Position) -> Column:
    return place.reading.tool, place.field


def _latest(first: Position, places: Sequence[Position]) -> Position:
    """The latest read of the same thing. Tables of several kinds may have one shape and number their rows alike."""
    again = [place for place in places if is_read_again(first, place)]
    if as_text(first.record.get(first.field)).isdigit():
        again = [place for place in again if _is_same_thing(first, place)]
    return max([first, *again], key=lambda place: place.reading.order)


def _is_same_thing(one: Position, other: Position) -> bool:
    """Two tools may give objects of one shape for different things, so then their values must agree too."""
    if one.record is other.record:
        return True
    if one.reading.tool == other.reading.tool:
        return is_read_again(one, other)
    shared = one.record.keys() & other.record.keys() - {one.field}
    return 2 * sum(one.record[field] == other.record[field] for field in shared) >= max(len(shared), 1)
