"""Facts that speak against a pick: the request gives a value that the call leaves out, or the other way round.

None of them decides what a request means. They only keep a routine from running unasked.
"""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from planrail._json import as_text, scalars_in, strings_in
from planrail.guards.figures import unused_figures
from planrail.language.dates import Moment, dates_in
from planrail.language.numbers import numbers_in
from planrail.language.words import fold, terms
from planrail.routines.definition import Definition

_MAX_VALUE_CHARS = 1000
_QUOTATION = re.compile(r"(?<![a-z0-9])(['\"])(.{1,1000}?)\1(?![a-z0-9])")


def mismatches(routine: Definition, args: Mapping[str, Any], request: str, said: str, now: datetime) -> Iterator[str]:
    """The name of each kind of mismatch. `said` is the request with the conversation before it."""
    # What the examples say and their calls leave out is part of the routine itself, such as "tomorrow".
    fixed = [routine.summary, routine.details]
    for example in routine.examples:
        fixed += unused_figures(example.request, example.args)
        fixed += [each.text for each in _unused_moments(example.request, example.args, now)]
        fixed += _unused_quotations(example.request, example.args)
    if unused_figures(request, [args, fixed]):
        yield "unused_figure"
    if _unused_moments(request, [args, fixed], now):
        yield "unused_date"
    if _unused_quotations(request, [args, fixed]):
        yield "unused_quotation"
    if any(_is_copied(routine, name) and not _stands_in(value, said) for name, value in args.items()):
        yield "value_not_given"


def _unused_moments(request: str, used: Any, now: datetime) -> list[Moment]:
    folded = fold(request)
    texts = [fold(text) for text in strings_in(used)]
    spans = [(folded.find(text), folded.find(text) + len(text)) for text in texts if text in folded]
    carried = [moment for text in texts for moment in dates_in(text, now)]
    numbers = {float(number) for each in scalars_in(used) for number in numbers_in(as_text(each)[:_MAX_VALUE_CHARS])}
    days = {day for moment in carried for day in moment.days}
    hours = {time.hour % 12 for moment in carried for time in moment.times} | {number % 12 for number in numbers}

    def has_its_day(moment: Moment) -> bool:
        if not days.isdisjoint(moment.days):
            return True
        if moment.stated in ("fully", "no year"):
            return False
        # "In the last fortnight" may be passed as 14 or as 2, and "next Friday" as the name of that day.
        distance = abs((moment.days[0] - now.date()).days)
        counts = {distance, distance / 7, *map(float, numbers_in(moment.text))}
        is_named = any(each.has_date and fold(each.text) in fold(moment.text) for each in carried)
        weekdays = {day.weekday() for each in carried if each.stated == "relative" for day in each.days}
        return is_named or not numbers.isdisjoint(counts) or (moment.has_date and moment.days[0].weekday() in weekdays)

    def is_carried(moment: Moment) -> bool:
        # It may be part of a value, or run into one, as in "the next Year-End Review".
        runs_into_a_value = any(first < moment.span[1] < last for first, last in spans)
        if runs_into_a_value or moment.as_decimal in numbers or any(fold(moment.text) in text for text in texts):
            return True
        lacks_time = moment.has_time and hours.isdisjoint(time.hour % 12 for time in moment.times)
        return not lacks_time and (not moment.days or has_its_day(moment))

    return [moment for moment in dates_in(request, now) if not is_carried(moment)]


def _unused_quotations(request: str, used: Any) -> list[str]:
    texts = " ".join(strings_in(used))
    return [match[2] for match in _QUOTATION.finditer(fold(request)) if not terms(match[2]) <= terms(fold(texts))]


def _is_copied(routine: Definition, name: str) -> bool:
    """Whether this parameter takes free text that each example copies from its request."""
    parameter = next(each for each in routine.parameters if each.name == name)
    shown = [example for example in routine.examples if name in example.args]
    is_text = parameter.value_schema.keys().isdisjoint({"enum", "format"})
    return is_text and bool(shown) and all(_stands_in(each.args[name], each.request) for each in shown)


def _stands_in(value: Any, text: str) -> bool:
    return terms(fold(" ".join(strings_in(value)))) <= terms(fold(text))
