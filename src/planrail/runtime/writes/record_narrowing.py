"""Leaves each value of a call the places that agree with its other arguments, and says whether one can be certain.

A disputed place is left out, or kept as doubtful if there is no other. It casts doubt on the rest too, unless the
argument that disputes it names a parent of theirs.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from planrail.runtime.writes.record_index import KEPT, Position, is_read_again, is_short_number
from planrail.runtime.writes.record_parents import Fit, Surroundings


@dataclass(frozen=True)
class Narrowed:
    places: Sequence[Position]
    parents: Mapping[str, str] = field(default_factory=dict)
    """The arguments that name a parent of one of them, as text by their paths."""
    sure_parents: Mapping[str, str] = field(default_factory=dict)
    """Those of them that cannot be giving a new value: they come before the id, or tell two things apart."""
    is_doubtful: bool = False
    """Whether none of them can be certain."""
    addressed: Sequence[Position] = ()
    """Those that the call reaches through a parent, so that even a small number does not stand in them by chance."""
    below: Mapping[str, list[Position]] = field(default_factory=dict)
    """For each argument that is taken for a parent, the places that lie below it."""
    children: Sequence[Position] = ()
    """The places of the other arguments that take this one for their parent."""


def narrowed_together(values: Mapping[str, tuple[Surroundings, Sequence[Position]]]) -> dict[str, Narrowed]:
    """Narrow the places of a call's values, and then again those of each value that another takes for its parent."""
    found = {path: _narrowed(around, places) for path, (around, places) in values.items()}
    takers: defaultdict[str, set[str]] = defaultdict(set)

    def note_parents_of(child: str) -> None:
        for path in found[child].below:
            takers[path].add(child)

    for path in found:
        note_parents_of(path)
    # The innermost first, since a department must be found before it can point to its firm.
    for path in sorted(values, key=lambda path: -len(values[path][0].before)):
        if children := [found[child] for child in sorted(takers[path]) if path in found[child].below]:
            found[path] = _as_a_parent(path, *values[path], found[path], children)
            note_parents_of(path)
    return found


def _narrowed(around: Surroundings, places: Sequence[Position]) -> Narrowed:
    if not (places and (around.before or around.after)):
        return Narrowed(places)
    fits = around.fits(places)
    kept = [fit for fit in fits if not fit.disputed_by]
    is_small = is_short_number(around.text)  # Many tables have a row with such a number.
    if is_small:
        kept = [fit for fit in kept if not any(_yields_to(around, fit, other) for other in kept)]
    named = [fit for fit in kept if fit.named]
    texts = {**around.before, **around.after}
    parents = {path: texts[path] for fit in named for path in fit.named}
    telling = {path for fit in fits for path in fit.disputed_by}
    elsewhere = [fit for fit in fits if fit.disputed_by - parents.keys() and _stands_alone(fit.place)]
    if elsewhere and is_small:
        kept = named = []
        elsewhere = [fit for fit in elsewhere if around.is_about(fit.place)] or elsewhere
    addressed = [fit for fit in named if around.is_addressed(fit)]
    ids = [fit for fit in named if fit.place.leads] + [fit for fit in addressed if not fit.place.leads]
    ids += [fit for fit in elsewhere if around.could_be_its_id(fit.place)]
    return Narrowed(
        places=[fit.place for fit in kept or elsewhere or fits],
        parents=parents,
        sure_parents={path: text for path, text in parents.items() if path in around.before or path in telling},
        is_doubtful=not kept or bool(elsewhere) or any(map(around.could_be_swapped, named)),
        addressed=[fit.place for fit in addressed],
        below=_below(around, ids),
    )


def _yields_to(around: Surroundings, fit: Fit, other: Fit) -> bool:
    """Whether the call names more of the other's parents, and the other lies deeper or suits the call better."""
    if not fit.named.keys() < other.named.keys():
        return False
    may_be_the_same = around.is_about(fit.place) and is_read_again(other.place, fit.place)
    return _is_above(fit.place, other.place) or (around.is_about(other.place) and not may_be_the_same)


def _below(around: Surroundings, fits: Sequence[Fit]) -> dict[str, list[Position]]:
    below: dict[str, list[Position]] = {}
    for fit in fits:
        for path in fit.named.keys() | (fit.disputed_by & around.before.keys()):
            below.setdefault(path, []).append(fit.place)
    return below


def _as_a_parent(
    path: str, around: Surroundings, places: Sequence[Position], found: Narrowed, children: Sequence[Narrowed]
) -> Narrowed:
    is_named = any(path in child.parents for child in children)
    if found.parents and not is_named:
        return found
    below = [place for child in children for place in child.below[path]]
    if is_short_number(around.text):  # Department 2 is not employee 2.
        tables = {place.table for place in below}
        above = [place for place in places if place.table not in tables]
        found = _narrowed(around, above) if above or is_named else found
        found = replace(found, is_doubtful=found.is_doubtful or all(child.is_doubtful for child in children))
    return replace(found, children=[place for place in below if not place.is_embedded][:KEPT])


def _stands_alone(place: Position) -> bool:
    """Whether a read gave it as a thing with this id, and did not only mention the id."""
    return place.is_key and not place.is_embedded and not place.follows_a_code and not place.reading.is_of_a_write


def _is_above(place: Position, child: Position) -> bool:
    return place.reading.tool == child.reading.tool and place.depth < child.depth
