"""Finds the mentions in a text by the rules, and joins those that belong together."""

import re
from dataclasses import replace
from datetime import date, datetime, time
from functools import cache, lru_cache
from itertools import pairwise

from planrail.language.dates.days import DAYS
from planrail.language.dates.moment import NO_CLOCK, Moment, add_months
from planrail.language.dates.rules import Rule
from planrail.language.dates.times import TIMES
from planrail.language.words import fold

ISO = re.compile(r"[12]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?", re.ASCII)
TIME_OF_DAY = re.compile(r"(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]")
NEIGHBOURING_DAY = re.compile(
    r"(?:day|night) (?:before|after)(?! tomorrow| yesterday)|(?:next|following) (?:day|morning)|[前后]一天|第二天|次日"
)
_HINT = re.compile(r"[a-z]+|:(?=[0-9])|[/\u4e00-\u9fff]")
_DATE_DIGITS = re.compile(r"[0-9](?:[-/.][0-9]{1,2}[-/.][0-9]|[0-9]{7}|[0-9]{3}[-/][0-9]|[-/][0-9]{4})")
_LINK = re.compile(r"[ ,，t的]*(?:(?:at|on|from|around|by|in the|从) ?)?")
_RANGE = re.compile(r",? ?(?:to|until|till|through|and|-|~|到|至) ?")

_RULES = [*DAYS.rules, *TIMES.rules]
"""In order of precedence."""


def dates_in(text: str, now: datetime) -> list[Moment]:
    """Every mention of a day, period or time, in order. A day and a time that stand together are one mention."""
    if ISO.fullmatch(text):
        return _read_iso(text)
    if TIME_OF_DAY.fullmatch(text):
        clock = time.fromisoformat(text[:5])
        return [Moment(times=(clock,), text=text, span=(0, len(text)), when=datetime.combine(now.date(), clock))]
    now = now.replace(tzinfo=None)
    folded = fold(text)
    joined: list[Moment] = []
    for moment in _scan(text, folded, now):
        is_linked = joined and _LINK.fullmatch(folded, joined[-1].span[1], moment.span[0])
        if is_linked and (both := _join(joined[-1], moment)):
            joined[-1] = both
        else:
            joined.append(moment)
    for index, (first, second) in enumerate(pairwise(joined)):
        # In "May 3 to May 5, 2024" or "2024年5月3日到5月5日" one year serves both.
        if is_range(folded, first, second) and {first.stated, second.stated} == {"no year", "fully"}:
            yearless, dated = (index, second) if first.stated == "no year" else (index + 1, first)
            joined[yearless] = _in_year(joined[yearless], dated.days[0].year)
    return [_finish(moment, text, now) for moment in joined]


def days_in_words(text: str, now: datetime) -> list[str]:
    """For a model, a sentence on each day that a text gives only in part: `"Friday" is 2026-03-06.`"""
    return [
        f'"{moment.text}" is {moment.when:%Y-%m-%d}' + (f" {moment.when:%H:%M}." if moment.has_time else ".")
        for moment in dates_in(text[:5000], now)
        if moment.has_date and moment.stated != "fully"
    ]


def is_range(folded: str, first: Moment, second: Moment) -> bool:
    """Whether two mentions are the ends of one stretch of days."""
    return bool(first.days and second.days and _RANGE.fullmatch(folded, first.span[1], second.span[0]))


def date_spans(text: str) -> list[tuple[int, int]]:
    """Where a text mentions a day or a time."""
    return [moment.span for moment in dates_in(text, NO_CLOCK)]


@lru_cache(maxsize=1024)
def _read_iso(text: str) -> list[Moment]:
    try:
        given = datetime.fromisoformat(text)
    except ValueError:
        return []
    when = given.replace(tzinfo=None)
    clock = (time(when.hour, when.minute),) if len(text) > len("2000-01-01") else ()
    return [Moment((when.date(),), clock, text=text, span=(0, len(text)), when=when, offset=given.utcoffset())]


@cache
def _all_hints() -> frozenset[str]:
    return frozenset().union(*(rule.hints for rule in _RULES))


@lru_cache(maxsize=1024)
def _rules_for(hints: frozenset[str]) -> list[Rule]:
    return [rule for rule in _RULES if not rule.hints.isdisjoint(hints)]


def _scan(text: str, folded: str, now: datetime) -> list[Moment]:
    hints = _all_hints().intersection(_HINT.findall(folded))
    if _DATE_DIGITS.search(folded):
        hints |= {"0"}
    if not hints:
        return []
    found = []
    taken = bytearray(len(folded))
    for rule in _rules_for(hints):
        for match in rule.pattern.finditer(text if rule.sees_case else folded):
            start, end = match.span()
            if any(taken[start:end]):
                continue
            try:
                moment = rule.read(match, now)
            except (ValueError, OverflowError):  # The 31st of February, or 25 o'clock.
                continue
            if moment:
                taken[start:end] = b"\1" * (end - start)
                found.append(replace(moment, span=(start, end)))
    return sorted(found, key=lambda moment: moment.span)


def _join(first: Moment, second: Moment) -> Moment | None:
    span = (first.span[0], second.span[1])
    if first.has_date and second.has_date:
        # In "Friday, June 26" the weekday only describes the date.
        named, described = (first, second) if second.stated == "relative" else (second, first)
        if described.stated == "relative" and named.stated != "relative" and not described.times:
            agreed = [day for day in named.days if day in described.days]
            return replace(named, days=tuple(dict.fromkeys([*agreed, *named.days])), span=span)
    if (first.days and second.days) or (first.times and second.times) or first.until or second.until:
        return None
    dated = first if first.days else second
    hours = first.hours or second.hours
    clock = first.times or second.times
    if hours and clock:
        clock = tuple(each for each in clock if hours[0] <= each.hour <= hours[1]) or clock
        hours = None
    offset = first.offset if first.times else second.offset
    return replace(dated, times=clock, hours=hours, span=span, offset=offset)


def _in_year(moment: Moment, year: int) -> Moment:
    def moved(day: date) -> date:
        return add_months(day, 12 * (year - day.year))

    until = moved(moment.until) if moment.until else None
    return replace(moment, days=tuple(dict.fromkeys(map(moved, moment.days))), until=until, stated="fully")


def _finish(moment: Moment, text: str, now: datetime) -> Moment:
    words = text[slice(*moment.span)]
    clock = moment.times
    if "tonight" in words.lower():
        clock = tuple(each for each in clock if each.hour >= 12) or clock
    day: date = moment.days[0] if moment.days else now.date()
    return replace(moment, text=words, times=clock, when=datetime.combine(day, clock[0] if clock else time()))
