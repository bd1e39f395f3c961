"""Tells two things that share an id from one thing that was read twice, where the call names the parent of neither."""

from collections.abc import Sequence
from dataclasses import dataclass

from planrail.runtime.writes.record_index import Position, Reading, is_read_again


@dataclass(frozen=True)
class Namesakes:
    writes: Sequence[Reading]
    """The latest writes that were sent the id."""
    is_id_enough: bool
    """Whether no argument comes before it."""

    def of(self, best: Position, places: Sequence[Position]) -> list[Position]:
        """The places that may show another thing than `best` does, under the same id."""
        alike = [place for place in places if is_read_again(best, place)]
        own = [place for place in alike if _has_same_parents(best, place)]
        others = [place for place in alike if not _has_same_parents(best, place)]
        return [place for place in others if any(self._are_two_things(each, place) for each in own)]

    def _are_two_things(self, one: Position, other: Position) -> bool:
        return self.stand_side_by_side(one, other) and self._disagree(one, other)

    def stand_side_by_side(self, one: Position, other: Position) -> bool:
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
        if not self.is_id_enough or one.reading is other.reading:
            return bool(differing)
        if any(name in one.scope or name in other.scope for name in differing):
            return True
        scores = {name for name in differing if isinstance(one.record[name], float)}
        return bool(differing - scores) and 2 * len(differing - scores) >= len(shared - scores)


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
