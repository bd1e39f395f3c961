"""Tells apart the things that have one id under different parents, as each order has a line 1.

A record's parents are among the arguments of the call that gave it, and the objects that hold it. A parameter that is
declared before an id is taken to say where the thing is. One that comes after it may give a new value instead.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from planrail._json import as_text
from planrail.questions.fields import last_name
from planrail.runtime.writes.record_index import Position, Reading, is_read_again, is_short_number


@dataclass(frozen=True)
class Narrowed:
    places: Sequence[Position]
    parents: Mapping[str, str]
    """The arguments that say whose thing is meant, by their paths."""
    is_elsewhere: bool = False
    """Whether the id was seen only under other parents than the call's."""


@dataclass(frozen=True)
class Surroundings:
    """What else is known of one value of a call. Arguments are given as text, by their paths."""

    before: Mapping[str, str]
    after: Mapping[str, str]
    writes: Sequence[Reading]
    """The latest writes that were sent the value."""

    def narrowed(self, places: Sequence[Position]) -> Narrowed:
        """Leave out the places under another parent than the call names."""
        kept = places
        parents: dict[str, str] = {}
        for arguments in (self.before, self.after):
            if parents:
                break
            for path, text in arguments.items():
                names = self._names_as_a_parent(path, text, places)
                if names:
                    parents[path] = text
                    kept = [place for place in kept if not _is_under_another(place, names, arguments)]
        return Narrowed(kept or places, parents, is_elsewhere=not kept and bool(places))

    def contradict(self, place: Position) -> bool:
        """Whether the record differs from an argument that comes before the value."""
        return any(_is_under_another(place, {last_name(path)}, self.before) for path in self.before)

    def namesakes(self, best: Position, places: Sequence[Position]) -> list[Position]:
        """The places that may show another thing than `best` does, under the same id."""
        alike = [place for place in places if is_read_again(best, place)]
        own = [place for place in alike if _has_same_parents(best, place)]
        others = [place for place in alike if not _has_same_parents(best, place)]
        return [place for place in others if any(self._are_two_things(each, place) for each in own)]

    def _are_two_things(self, one: Position, other: Position) -> bool:
        return self._stand_side_by_side(one, other) and self._disagree(one, other)

    def _names_as_a_parent(self, path: str, text: str, places: Sequence[Position]) -> set[str]:
        """The names under which the places give the parent that this argument names. Empty if it names none."""
        own_name = last_name(path)
        comes_first = path in self.before
        is_named = any(own_name in place.scope for place in places)
        names = {own_name} if is_named else set()
        # A short number is too likely to be a page or a quantity.
        if not is_short_number(text) or (comes_first and not is_named):
            names |= {name for place in places for name, held in place.scope.items() if held == text}
        if comes_first and names:
            return names | {own_name}
        if comes_first:
            agreeing = [place for place in places if _held(place, own_name) == text]
            others = [place for place in places if _held(place, own_name) not in (text, None)]
        else:
            agreeing = [place for place in places if any(place.scope.get(name) == text for name in names)]
            others = [place for place in places if any(place.scope.get(name, text) != text for name in names)]
        is_shown = any(self._stand_side_by_side(one, other) for one in agreeing for other in others)
        return names | {own_name} if is_shown else set()

    def _stand_side_by_side(self, one: Position, other: Position) -> bool:
        """Whether the id was under two parents at once, as far as the run's own writes tell."""
        if not is_read_again(one, other) or _has_same_parents(one, other):
            return False
        earlier, later = sorted((one, other), key=lambda place: place.reading.order)
        if earlier.reading is later.reading:
            return True
        if _is_left_by_a_write(earlier) or _is_left_by_a_write(later):
            return False
        if earlier.reading.tool != later.reading.tool:
            if all(later.scope.get(name, text) == text for name, text in earlier.scope.items()):
                return False
        elif earlier.reading.args == later.reading.args:
            return False
        return not any(_may_have_moved(write, earlier, later) for write in self.writes)

    def _disagree(self, one: Position, other: Position) -> bool:
        """If an id alone is enough for the call, a few values may differ, as a hit's score does between searches."""
        shared = one.record.keys() & other.record.keys() - {one.field}
        differing = {name for name in shared if one.record[name] != other.record[name]}
        if self.before or one.reading is other.reading:
            return bool(differing)
        if any(name in one.scope or name in other.scope for name in differing):
            return True
        scores = {name for name in differing if isinstance(one.record[name], float)}
        return bool(differing - scores) and 2 * len(differing - scores) >= len(shared - scores)


def _held(place: Position, name: str) -> str | None:
    """What a place gives under a name, itself or in its scope."""
    if name in place.scope:
        return place.scope[name]
    return as_text(place.record[name]) if name != place.field and name in place.record else None


def _is_under_another(place: Position, names: set[str], arguments: Mapping[str, str]) -> bool:
    held = {_held(place, name) for name in names} - {None}
    return bool(held) and held.isdisjoint(arguments.values())


def _has_same_parents(one: Position, other: Position) -> bool:
    is_same_call = one.reading is other.reading or (
        one.reading.tool == other.reading.tool and one.reading.args == other.reading.args
    )
    return is_same_call and one.within == other.within


def _is_left_by_a_write(place: Position) -> bool:
    """Such a write's other arguments may be what it set."""
    return place.reading.is_of_a_write and place.echo != 0


def _may_have_moved(write: Reading, earlier: Position, later: Position) -> bool:
    """A write that names only the earlier parent has left the thing there."""
    if not earlier.reading.order < write.order < later.reading.order:
        return False
    old, new = set(earlier.scope.values()), set(later.scope.values())
    return write.sent.isdisjoint(old - new) or not write.sent.isdisjoint(new - old)
