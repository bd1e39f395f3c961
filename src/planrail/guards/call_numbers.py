"""Where a number that a call passes came from."""

import re

from planrail._json import as_text
from planrail.guards.amounts import SoughtNumber
from planrail.guards.calls import ProposedCall
from planrail.guards.parameters import Argument
from planrail.guards.passages import FREE, UNTRACED, Cite, first
from planrail.guards.tables import MAX_EXACT
from planrail.language.numbers import UNITS, Unit
from planrail.language.words import FILLER, fold, terms

_AFTER_ARTICLE = re.compile(r"\ban? (\S+(?: \S+)?)")
_NEIGHBOURING_PARTS = {
    "quarter": ("year",),
    "month": ("year", "day"),
    "day": ("month", "day"),
    "minute": ("hour",),
}


def trace_number(call: ProposedCall, argument: Argument, value: float) -> Cite:
    evidence = call.evidence
    if not abs(value) < MAX_EXACT:
        return evidence.find_stated(value) or UNTRACED
    if lacks_its_sign(call, argument, value):
        return evidence.amounts.derive_difference(SoughtNumber(-value), _related(call)) or call.without_source(argument)
    if cite := evidence.find_stated(value):
        return cite
    if call.is_setting(argument):
        return FREE
    if cite := _derive(call, argument, float(value)) or _find_in_identifier(call, argument, value):
        return cite
    return FREE if _is_none_or_one(call, argument, value) else call.without_source(argument)


def lacks_its_sign(call: ProposedCall, argument: Argument, value: float) -> bool:
    """A number does not vouch for its negative, unless the call only reads or the schema expects one."""
    is_unstated = value < 0 and -value not in call.evidence.amounts.negatives
    return is_unstated and not call.is_read and not argument.takes_negatives


def _is_none_or_one(call: ProposedCall, argument: Argument, value: float) -> bool:
    if value not in (0, 1):
        return False
    if call.is_read:
        return not argument.identifies
    if argument.takes_fractions:
        return value == 0 and not argument.required
    # "A rose" gives the count of what the call names, and of nothing else.
    counted = (terms(words) for request in call.evidence.requests for words in _AFTER_ARTICLE.findall(request[:2000]))
    named = terms(fold(" ".join([*call.short_strings, argument.description]))) - FILLER
    return value == 0 or any(named & each for each in counted)


def _find_in_identifier(call: ProposedCall, argument: Argument, value: float) -> Cite | None:
    """The number of `PROJ-4312` without its key, for a read. In a write it could be an amount."""
    return call.evidence.passages.find_identifier(as_text(value)) if call.is_read and argument.identifies else None


def _related(call: ProposedCall) -> list[float]:
    """The numbers that results gave for the things that this call names."""
    return call.evidence.amounts.about(" ".join(call.short_strings)[:300].lower())[::-1]


def _derive(call: ProposedCall, argument: Argument, value: float) -> Cite | None:
    amounts = call.evidence.amounts
    timeline = call.evidence.timeline
    unit = _unit_of(call, argument)
    related = _related(call)
    in_full = call.needs_in_full(argument)
    return (
        _find_calendar_part(call, argument, value)
        or amounts.find(value, related=related, unit=unit, in_full=in_full)
        or (amounts.find(value / 100, related=related, in_full=in_full) if unit and unit.name == "cent" else None)
        or (timeline.find_length(value, unit) if unit is None or unit.kind == "time" else None)
        or timeline.find_timestamp(value)
    )


def _unit_of(call: ProposedCall, argument: Argument) -> Unit | None:
    named = (UNITS[word] for word in argument.words if call.is_read and len(word) > 1 and word in UNITS)
    return argument.unit or next(named, None)


def _find_calendar_part(call: ProposedCall, argument: Argument, value: float) -> Cite | None:
    """A year or an hour that is passed as a number of its own, or another part beside its neighbour.

    Alone, the 19 of "May 19" could as well be an invented quantity.
    """
    timeline = call.evidence.timeline
    declared = [argument.description, *(argument.words if call.is_read else ())]
    others = [number for number in call.numbers if number != value or call.numbers.count(value) > 1]
    for part, neighbours in _NEIGHBOURING_PARTS.items():
        if not (cite := timeline.find_part(part, value)):
            continue
        is_declared = any(part in words for words in declared)
        if is_declared or first(timeline.find_part(each, number) for each in neighbours for number in others):
            return cite
    if call.is_read:
        return timeline.find_part("year", value) or timeline.find_part("hour", value)
    if argument.takes_fractions:
        return None
    # The year of the clock or of a birth date vouches for nothing by itself.
    is_dated = any("year" in words for words in declared) or first(timeline.find_part("month", each) for each in others)
    return timeline.find_part("year", value, only_asked=not is_dated) or timeline.find_part("hour", value)
