"""Turns the values of one run into references: to a named input, or to an earlier result."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Any

from planrail._json import as_text, strings_in
from planrail.language.dates import NO_CLOCK, Moment, date_spans, dates_in
from planrail.language.numbers import Figure, figures_in
from planrail.plans import REFERENCE, reference_to
from planrail.results import Source

_EXPRESSIONS = ("expression", "expr")
_PATH_PART = re.compile(r"[^\s{}.\[\]\"']+")
_NUMERIC = re.compile(r"-?(?:0|[1-9][0-9]{0,30})(?:\.[0-9]{1,30})?")
_NUMBER_IN_EXPRESSION = re.compile(r"\{\{.*?\}\}|\"[^\"]*\"|'[^']*'|(?<![\w.])([0-9]{1,30}(?:\.[0-9]{1,30})?)(?![\w.])")
"""References and quoted strings match too, with no group, so that the digits inside them are passed over."""
_WHOLE_NUMBER = re.compile(r"(?<![0-9])(?<![0-9][.,])[0-9]{1,4}(?![0-9]|[.,][0-9])")
_SHORTEST_NAME = 3
_CLOCKS = (datetime(2001, 2, 3), datetime(2011, 8, 9))


class _NotRepeatable(Exception):
    """The model read this value out of a result, or computed it, in a way that no reference can repeat."""


@dataclass
class Templates:
    """Rewrites one run's values as templates, and collects the inputs that those refer to."""

    request: str
    instructions: str
    parameters: dict[str, str]
    """By a value's text, the parameter that it was given to, which also names it where it stands in arithmetic."""
    today: date | None = None
    """The day of that run."""
    taken: set[str] = field(default_factory=set)
    inputs: dict[str, Any] = field(default_factory=dict)
    results: dict[str, tuple[str, Any]] = field(default_factory=dict)
    """By a call's key: its step's id and its value."""
    dated: set[str] = field(default_factory=set)
    """The inputs that hold only on the day of that run, as one for "tomorrow" does."""
    rows: list[str] = field(default_factory=list)
    """The references that take a row by its position."""

    def __post_init__(self) -> None:
        self._requested = {float(figure.value) for figure in _plain_figures(self.request)}
        self._sibling_names: dict[str, str] = {}
        self._stated_days = _fixed_days(self.request) | _fixed_days(self.instructions)
        said = f"{self.request}\n{self.instructions}"
        self._stated_numbers = set(_WHOLE_NUMBER.findall(said))
        self._stated_parts = {part for moment in _named_dates(said) for part in _ways_to_name(moment)}
        self._counts_from_today = len({tuple(dates_in(self.request, clock)) for clock in _CLOCKS}) > 1

    def dates_of_that_run(self, value: Any) -> list[str]:
        """The dates in a value that say more than anybody stated, so that they were worked out from the clock."""
        moments = (moment for text in strings_in(value) for moment in _named_dates(text))
        return [moment.text for moment in moments if not self._was_stated(moment)]

    def calendar_numbers(self, args: dict[str, Any]) -> list[str]:
        """The numbers in a call's texts that nobody stated, and that are the year or the week of about that day.

        So "Week 52", "W52" and 第52周 are found by the calendar, whatever words stand around them.
        """
        days = [self.today + timedelta(weeks=weeks) for weeks in (-1, 0, 1)] if self.today else []
        near = {number for day in days for number in (day.year, day.year - 1, day.isocalendar().week)}
        texts = strings_in([value for name, value in args.items() if not _is_expression(name)])
        numbers = (each for text in texts for each in _WHOLE_NUMBER.findall(_without_times(text)))
        return [each for each in numbers if int(each) in near and each not in self._stated_numbers]

    def _was_stated(self, moment: Moment) -> bool:
        if moment.stated == "fully":
            return self._stated_days.issuperset(moment.days)
        return all(_as_named(moment, day) in self._stated_parts for day in moment.days)

    def new_name(self, wanted: str) -> str:
        stem = re.sub(r"\W+", "_", wanted).strip("_")[:50] or "value"
        name = stem
        number = 1
        while name in self.taken:
            number += 1
            name = f"{stem}_{number}"
        self.taken.add(name)
        return name

    def arguments(self, args: dict[str, Any], sources: Sequence[Source], *, written: bool = False) -> dict[str, Any]:
        """A call's arguments as references. `written` ones come from a plan and may hold references already.

        An argument that no reference can repeat is left out.
        """
        self._sibling_names = {}
        templated = {}
        for name, value in args.items():
            with suppress(_NotRepeatable):
                templated[name] = self._value(value, name, sources, written)
        self._sibling_names = {}
        return templated

    def expression(self, text: str, sources: Iterable[Source] = ()) -> str:
        """Arithmetic with its numbers replaced. A number with no source, such as the 100 of a percentage, stays."""
        by_value = {_comparable(source.value): source for source in sources}

        def replace(found: re.Match[str]) -> str:
            if found[1] is None:
                return found[0]
            number = float(found[1]) if "." in found[1] else int(found[1])
            source = by_value.get(float(number))
            if source and source.origin == "tool":
                return self._result(number, "", source.key)
            if float(number) in self._requested or (source and source.origin == "user"):
                return self._input(number, "")
            if source and (references := self._matches(number, "", self.results)) and number not in (0, 1):
                return references[0]  # A common constant is traced as one, even where a tool returned it.
            if source and source.origin == "derived" and re.search(r"\d", source.quote):
                raise _NotRepeatable
            return found[0]

        return _NUMBER_IN_EXPRESSION.sub(replace, text)

    def prose(self, text: str, *, results: bool = True) -> str:
        """Free text in which each known value is replaced by its reference."""
        known: dict[Any, str] = {}
        for step, value in self.results.values() if results else ():
            known |= {_comparable(leaf): reference_to(step, path) for path, leaf in _leaves(value) if "[" not in path}
        known |= {_comparable(value): reference_to(name) for name, value in self.inputs.items()}
        spans: list[tuple[int, int, str]] = [(*found.span(), found[0]) for found in REFERENCE.finditer(text)]
        for words in sorted((key for key in known if isinstance(key, str)), key=len, reverse=True):
            if len(words) >= _SHORTEST_NAME or (words and not words.isascii()):
                pattern = rf"(?<![A-Za-z0-9]){re.escape(words)}(?=(?:e?s)?(?![A-Za-z0-9]))"
                if words in text.casefold():
                    spans += [(*found.span(), known[words]) for found in re.finditer(pattern, text, re.IGNORECASE)]
        spans += [(*f.span, known[float(f.value)]) for f in _plain_figures(text) if float(f.value) in known]
        chosen: list[tuple[int, int, str]] = []
        for start, end, reference in spans:
            if all(end <= other[0] or other[1] <= start for other in chosen):
                chosen.append((start, end, reference))
        for start, end, reference in sorted(chosen, reverse=True):
            text = text[:start] + reference + text[end:]
        return text

    def _value(self, value: Any, path: str, sources: Sequence[Source], written: bool) -> Any:
        may_be_a_result = isinstance(value, dict | list) and value and not written
        if may_be_a_result and (whole := self._matches(value, "", self.results)):
            return whole[0]
        if isinstance(value, dict):
            return {name: self._value(item, f"{path}.{name}", sources, written) for name, item in value.items()}
        if isinstance(value, list):
            return [self._value(item, f"{path}[{index}]", sources, written) for index, item in enumerate(value)]
        if value in (None, "") or isinstance(value, bool):
            return value
        name = re.sub(r"\[\d+\]", "", path).rpartition(".")[2]
        own = [source for source in sources if source.parameter == path]
        if isinstance(value, str) and not written and REFERENCE.search(value):
            return self._input(value, name)  # An input is data, so its braces are never read as a reference.
        if isinstance(value, str) and _is_expression(name):
            return self.expression(value, () if written else own)
        if isinstance(value, str) and REFERENCE.search(value):
            return self.prose(value, results=False)
        return self._scalar(value, name, own[0] if own else Source(value, "code"), written)

    def _scalar(self, value: Any, name: str, source: Source, written: bool) -> Any:
        if source.origin == "tool" and source.key in self.results:
            return self._result(value, name, source.key)
        # A guess, or a translation of the user's word (a free value with a quote), stands for something requested.
        stands_in = source.origin == "assumed" or (source.origin == "free" and source.quote)
        if source.origin == "user" or stands_in or self._is_requested(value):
            return self._input(value, name)
        if source.origin in ("default", "instructions") and not self.dates_of_that_run(value):
            return value
        if source.origin == "derived" and not written and (found := self._matches(value, name, self.results)):
            return found[0]
        if source.origin == "derived" and not isinstance(value, str) and not written and self.results:
            raise _NotRepeatable
        if source.origin == "derived" or (isinstance(value, str) and date_spans(value) == [(0, len(value))]):
            reference = self._input(value, name)
            if self._counts_from_today and source.origin == "derived" and not _fixed_days(as_text(value)):
                self.dated.add(reference.strip("{}"))  # Such as a month's number, a time of day or a timestamp.
            return reference
        if not isinstance(value, str):
            return value
        text = self.prose(value, results=not written)
        if not written and self.results and any(_plain_figures(REFERENCE.sub(" ", text))):
            raise _NotRepeatable  # Or the text would repeat that run's figure for ever.
        return text

    def _is_requested(self, value: Any) -> bool:
        key = _comparable(value)
        if isinstance(key, float):
            return key in self._requested
        pattern = rf"(?<![a-z0-9]){re.escape(key)}(?:e?s)?(?![a-z0-9])"
        return key in self.request.casefold() and bool(re.search(pattern, self.request.casefold()))

    def _input(self, value: Any, parameter: str) -> str:
        # Two arguments of one call that happen to be equal, 2 adults and 2 nights, are two inputs.
        equal = (name for name, known in self.inputs.items() if as_text(known) == as_text(value))
        free = (name for name in equal if not parameter or self._sibling_names.get(name, parameter) == parameter)
        name = next(free, None)
        name = name or self.new_name(parameter or self.parameters.get(as_text(value), "number"))
        self.inputs.setdefault(name, value)
        if self.dates_of_that_run(value):
            self.dated.add(name)
        if parameter:
            self._sibling_names[name] = parameter
        return reference_to(name)

    def _result(self, value: Any, parameter: str, key: str) -> str:
        references = self._matches(value, parameter, [key] if key in self.results else [])
        if not references:
            raise _NotRepeatable
        if "[" in references[0]:
            self.rows.append(references[0])
        return references[0]

    def _matches(self, value: Any, parameter: str, keys: Iterable[str]) -> list[str]:
        """References to this value: first those in a field named like the parameter, then the latest."""
        wanted = _comparable(value)
        found = [
            reference_to(step, path)
            for step, result in reversed([self.results[key] for key in keys])
            for path, part in _parts(result)
            if type(part) is not bool
            and (part == value if isinstance(value, dict | list) else _comparable(part) == wanted)
        ]
        return sorted(found, key=lambda reference: not reference.endswith(f".{parameter}}}}}"))


def _is_expression(parameter: str) -> bool:
    return parameter.rpartition("_")[2] in _EXPRESSIONS


def _plain_figures(text: str) -> list[Figure]:
    """The numbers of a text that stand for themselves, and are no part of a date or a code."""
    dates = date_spans(text)
    return [
        figure
        for figure in figures_in(text)
        if not figure.embedded
        and not (figure.in_words and figure.value <= 1)
        and not any(start <= figure.span[0] < end for start, end in dates)
    ]


def _named_dates(text: str) -> list[Moment]:
    """The days and periods that a text names in whole or in part. Unlike "next week", they go out of date."""
    return [moment for moment in dates_in(text, NO_CLOCK) if moment.days and moment.stated != "relative"]


def _as_named(moment: Moment, day: date) -> tuple[int | None, int | None]:
    """The month and the day of the month, as far as the mention gives them."""
    return None if moment.stated == "no month" else day.month, None if moment.until else day.day


def _ways_to_name(moment: Moment) -> set[tuple[int | None, int | None]]:
    """Whoever states 5 March has also stated "March" and "the 5th"."""
    named = [_as_named(moment, day) for day in moment.days]
    return {each for month, day in named for each in ((month, day), (month, None), (None, day))}


def _without_times(text: str) -> str:
    """The text less its references, dates and times of day."""
    text = REFERENCE.sub(" ", text)
    edges = [0, *(edge for span in date_spans(text) for edge in span), len(text)]
    return " ".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def _fixed_days(text: str) -> set[date]:
    """The days that a text names whenever it is read."""
    first, second = ({day for moment in dates_in(text, clock) for day in moment.days} for clock in _CLOCKS)
    return first & second


def _comparable(value: Any) -> Any:
    if isinstance(value, str):
        return float(value) if _NUMERIC.fullmatch(value) and len(value) < 15 else value.casefold()
    return float(value) if type(value) in (int, float) and abs(value) < 1e300 else None


def _parts(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    yield path, value
    if isinstance(value, dict):
        for name, item in value.items():
            if _PATH_PART.fullmatch(name):
                yield from _parts(item, f"{path}.{name}")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _parts(item, f"{path}[{index}]")


def _leaves(value: Any) -> Iterator[tuple[str, Any]]:
    return ((path, part) for path, part in _parts(value) if _comparable(part) is not None)
