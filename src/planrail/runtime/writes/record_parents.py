"""Judges whether a record lies where a call says, since an id may be unique only within its parent.

A record's parents are the objects that hold it and the arguments of the call that gave it. The rules are:

1. An argument *names* a parent that has its value.
2. An argument that names none *disputes* a parent that it could have named, as OPS does ENG. One that is declared
   before the id is taken to say where the thing is. One after it may give a new value, so it needs better grounds.
3. Two small numbers could each be the other's parent. Their names must say which is which, or else their order does,
   provided that the second was never seen as such a parent.

A disputed record is never certain, as `record_narrowing` sees to.
Names are only compared with each other, and never read for their meaning.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from planrail.questions.fields import last_name
from planrail.runtime.writes.record_index import (
    Label,
    Parent,
    Position,
    RecordIndex,
    is_code,
    is_short_number,
)
from planrail.runtime.writes.record_namesakes import Namesakes


class _Argument(NamedTuple):
    path: str
    name: str
    text: str
    is_earlier: bool
    """Whether it is declared before the id."""


@dataclass
class Fit:
    """What the other arguments say of one place. Arguments are given by their paths."""

    place: Position
    named: dict[str, Label] = field(default_factory=dict)
    disputed_by: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Surroundings:
    """One value of a call, and the arguments around it, as text by their paths."""

    name: str
    text: str
    before: Mapping[str, str]
    after: Mapping[str, str]
    index: RecordIndex

    @property
    def namesakes(self) -> Namesakes:
        return Namesakes(self.index.writes_sent(self.text), is_id_enough=not self.before)

    def fits(self, places: Sequence[Position]) -> list[Fit]:
        fits = [self._fit(place) for place in places]
        self._dispute_the_other_parents(fits)
        return fits

    @cached_property
    def _arguments(self) -> tuple[list[_Argument], list[_Argument]]:
        earlier = [_Argument(path, last_name(path), text, is_earlier=True) for path, text in self.before.items()]
        return earlier, [_Argument(path, last_name(path), text, is_earlier=False) for path, text in self.after.items()]

    def _fit(self, place: Position) -> Fit:
        """Each parent is named once at most, and the earlier arguments have the first say."""
        fit = Fit(place)
        unnamed = [parent for parent in place.parents if not self._is_own_id(parent, place)]
        for arguments in self._arguments:
            for argument in arguments:
                labels = ((parent, label) for parent in unnamed for label in parent.labels)
                if match := next((each for each in labels if self._names(argument, *each, fit)), None):
                    unnamed.remove(match[0])
                    fit.named[argument.path] = match[1]
                elif argument.is_earlier and (label := _own_field_with(argument, place)):
                    fit.named[argument.path] = label
            fit.disputed_by |= {each.path for each in arguments if self._is_at_odds(each, unnamed, fit)}
            if fit.disputed_by:
                break
        return fit

    def _is_own_id(self, parent: Parent, place: Position) -> bool:
        """A tool that is asked for one thing is sent its id, and a mapping files it under that."""
        first = parent.labels[0]
        is_looked_up = place.echo > 0 and first.is_sent and parent is place.reading.last_with(self.text)
        return is_looked_up or (first.text == self.text and parent is place.filed_under)

    # Rule 1

    def _names(self, argument: _Argument, parent: Parent, label: Label, fit: Fit) -> bool:
        if label.text != argument.text:
            return False
        if label.name == argument.name:
            return True
        if not argument.is_earlier and argument.name in fit.place.record:  # It sets that field, or repeats it.
            return fit.place.fields.get(argument.name) == argument.text
        return not is_short_number(argument.text) or self._names_by_number(argument, parent, label, fit)

    def _names_by_number(self, argument: _Argument, parent: Parent, label: Label, fit: Fit) -> bool:
        """A small number may as well be a page or a quantity, so its name or its place in the call must agree."""
        if label is not parent.first_number or any(each.depth > label.depth for each in fit.named.values()):
            return False
        if not is_short_number(self.text):
            return _are_alike(label.name, argument.name) or (argument.is_earlier and parent.is_needed)
        if _fit_by_name(argument.name, self.name, label, fit.place):
            return False
        return _fit_by_name(self.name, argument.name, label, fit.place) or (argument.is_earlier and parent.is_needed)

    # Rule 2

    def _is_at_odds(self, argument: _Argument, unnamed: Sequence[Parent], fit: Fit) -> bool:
        place = fit.place
        named = fit.named.get(argument.path)
        if not argument.is_earlier and argument.name in place.record:
            return False  # It sets that field.
        if named is None:
            disputes_one = any(self._disputes(argument, parent) for parent in unnamed)
            return disputes_one or self._differs_from_a_field(argument, place)
        # Department 1 may have been mistaken for the page 1 that holds all the departments.
        is_by_chance = is_short_number(argument.text) and not _begin_alike(named.name, argument.name)
        inner = [parent for parent in unnamed if parent.labels[0].depth > named.depth]
        return is_by_chance and any(self._disputes(argument, parent) for parent in inner)

    def _disputes(self, argument: _Argument, parent: Parent) -> bool:
        if parent.labels[0].text == argument.text:
            return False
        was_one = any(self.index.was_a_parent(label, argument.text) for label in parent.labels)
        named_alike = {label for label in parent.labels if _are_alike(label.name, argument.name)}
        formed_alike = {label for label in parent.labels if _look_alike(label, argument)}
        if not argument.is_earlier:
            return parent.is_needed and (was_one or bool(named_alike & formed_alike))
        has_its_name = any(label.name == argument.name for label in parent.labels)
        return has_its_name or was_one or (parent.is_needed and bool(named_alike | formed_alike))

    def _differs_from_a_field(self, argument: _Argument, place: Position) -> bool:
        """The record gives another `dept` than `dept_id`, or has an `id` that is neither of the call's two."""
        names = [name for name, text in place.fields.items() if text not in (argument.text, self.text)]
        if argument.is_earlier:
            return any(_begin_alike(name, argument.name) for name in names)
        return any(_are_alike(name, argument.name) and _are_alike(name, self.name) for name in names)

    def _dispute_the_other_parents(self, fits: Sequence[Fit]) -> None:
        """One record may show under which name the others give their parent. It is then no field that the call sets."""
        for argument in chain(*self._arguments):
            naming = [fit for fit in fits if argument.path in fit.named]
            names = {fit.named[argument.path].name for fit in naming}
            others = [fit for fit in fits if argument.path not in fit.named and names & fit.place.values.keys()]
            if not argument.is_earlier:
                namesakes = self.namesakes
                pairs = ((one.place, other.place) for one in naming for other in others)
                others = others if any(namesakes.stand_side_by_side(*pair) for pair in pairs) else []
            for fit in others:
                if all(fit.place.values.get(name) != argument.text for name in names):
                    fit.disputed_by.add(argument.path)

    # Rule 3

    def could_be_swapped(self, fit: Fit) -> bool:
        return is_short_number(self.text) and any(
            is_short_number(label.text)
            and not _fit_by_name(self.name, last_name(path), label, fit.place)
            and self.index.was_a_parent(label, self.text)
            for path, label in fit.named.items()
        )

    # Whether a small number is an id at all

    def is_addressed(self, fit: Fit) -> bool:
        """In `set_level(team, member, level)` only the number that comes straight after the parents is an id."""
        is_next = self.before.keys() <= fit.named.keys()
        return is_next and (self.is_about(fit.place) or _are_alike(fit.place.field, self.name))

    def could_be_its_id(self, place: Position) -> bool:
        """False for a quantity that only happens to be some row's number."""
        is_distinct = not is_short_number(self.text) or not place.field
        return is_distinct or self.is_about(place) or _are_alike(place.field, self.name)

    def is_about(self, place: Position) -> bool:
        """Whether the parameter is named after the record, or the call sets one of its fields."""
        return _is_named_after(self.name, place) or any(last_name(path) in place.record for path in self.after)


def _own_field_with(argument: _Argument, place: Position) -> Label | None:
    """A record may give its parent itself. A small number must stand under a name like the argument's."""
    for name, text in place.fields.items():
        if text == argument.text and (_begin_alike(name, argument.name) or not is_short_number(text)):
            return Label(name, text)
    return None


def _fit_by_name(child: str, parent: str, label: Label, place: Position) -> bool:
    """Whether the names of two parameters show that the first is the record's and the second is its parent's."""
    if label.name == parent or (_are_alike(label.name, parent) and not _are_alike(label.name, child)):
        return True
    return _is_named_after(child, place) and not _is_named_after(parent, place)


def _is_named_after(parameter: str, place: Position) -> bool:
    """As `employee_id` is after a field of that name, or after the list `employees`."""
    return parameter == place.field or _begin_alike(place.listed_as[:-1], parameter)


def _begin_alike(one: str, other: str) -> bool:
    """As `dept` and `dept_id` do."""
    shorter, longer = sorted((one.lower(), other.lower()), key=len)
    return len(shorter) > 1 and longer.startswith(shorter)


def _are_alike(one: str, other: str) -> bool:
    """As `dept_id` is like both `dept` and `id`."""
    return _begin_alike(one, other) or _begin_alike(one[::-1], other[::-1])


def _look_alike(label: Label, argument: _Argument) -> bool:
    """Whether both are whole numbers, both codes, or both other text."""
    return (label.text.isdigit(), is_code(label.text)) == (argument.text.isdigit(), is_code(argument.text))
