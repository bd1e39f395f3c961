"""Facts that speak against a pick: the request gives a value that the call leaves out, or the other way round.

None of them decides what a request means. They only keep a routine from running unasked.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from planrail._json import scalars_in, strings_in
from planrail.guards.figures import unused_figures
from planrail.language.dates import Moment, dates_in
from planrail.language.words import fold, terms
from planrail.routines.definition import Definition


def mismatches(routine: Definition, args: Mapping[str, Any], request: str, said: str, now: datetime) -> Iterator[str]:
    """The name of each kind of mismatch. `said` is the request with the conversation before it."""
    # What the examples say and their calls leave out is part of the routine itself, such as "tomorrow".
    fixed = [routine.summary, routine.details]
    for example in routine.examples:
        fixed += unused_figures(example.request, example.args)
        fixed += [each.text for each in _unused_moments(example.request, example.args, now)]
    if unused_figures(request, [args, fixed]):
        yield "unused_figure"
    if _unused_moments(request, [args, fixed], now):
        yield "unused_date"
    if any(_is_copied(routine, name) and not _stands_in(value, said) for name, value in args.items()):
        yield "value_not_given"


def _unused_moments(request: str, used: Any, now: datetime) -> list[Moment]:
    texts = list(strings_in(used))
    carried = [moment for text in texts for moment in dates_in(text, now)]
    days = {day for moment in carried for day in moment.days}
    hours = {time.hour % 12 for moment in carried for time in moment.times}
    hours |= {int(text) % 12 for text in map(str, scalars_in(used)) if text.isdecimal() and len(text) <= 2}

    def is_carried(moment: Moment) -> bool:
        if any(fold(moment.text) in fold(text) for text in texts):
            return True
        # A relative day or a period may be passed as a count, and "the 1st" may be no date at all.
        names_a_day = moment.has_date and moment.stated in ("fully", "no year")
        lacks_day = names_a_day and days.isdisjoint(moment.days)
        lacks_time = moment.has_time and hours.isdisjoint(time.hour % 12 for time in moment.times)
        return not (lacks_day or lacks_time)

    return [moment for moment in dates_in(request, now) if not is_carried(moment)]


def _is_copied(routine: Definition, name: str) -> bool:
    """Whether this parameter takes free text that each example copies from its request."""
    schema = routine.spec.parameters["properties"][name]
    shown = [example for example in routine.examples if name in example.args]
    is_text = schema.get("items", schema).keys().isdisjoint({"enum", "format"})
    return is_text and bool(shown) and all(_stands_in(each.args[name], each.request) for each in shown)


def _stands_in(value: Any, text: str) -> bool:
    return terms(fold(" ".join(strings_in(value)))) <= terms(fold(text))
