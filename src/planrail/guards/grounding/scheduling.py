"""Whether a date or a time follows from the evidence."""

import re
from datetime import date, datetime, time, timedelta
from itertools import combinations

from planrail.guards.evidence.passages import Cite
from planrail.guards.evidence.store import Evidence
from planrail.guards.evidence.timeline import Timeline
from planrail.language.dates import WEEKDAYS, Moment
from planrail.language.units import Unit

_NEIGHBOUR = re.compile(
    r"(?:day|night) (?:before|after)(?! tomorrow| yesterday)|(?:next|following) (?:day|morning)|[前后]一天|第二天|次日"
)
_WEEKDAY_NUMBERS = {name[:3]: number for number, name in enumerate(WEEKDAYS)}
_WEEKDAY = "|".join(_WEEKDAY_NUMBERS)
_DAYS_OF_WEEK = re.compile(
    r"(?P<weekend>weekend|周末)|(?P<working>weekday|work(?:ing)? ?day|工作日)|every ?day|daily|每天"
    rf"|\b(?P<first>{_WEEKDAY})[a-z]* ?(?:-|to|through|thru|until) ?(?P<last>{_WEEKDAY})[a-z]*"
)
_WHOLE_DAY = (time(0), time(23, 59))


def find_moment(
    evidence: Evidence, moment: Moment, *, loose: bool, today: bool = True, midnight: bool = True
) -> Cite | None:
    """With `loose`, as in a lookup, any point of a period or a part of the day counts.

    With `today`, so does the clock's day. With `midnight`, 00:00 may stand for a day that was given with no time.
    """
    cite: Cite | None = Cite("derived", quote=moment.text)
    if moment.until:
        cite = _find_period(evidence, moment, loose)
    elif moment.days:
        cite = next(filter(None, (_find_day(evidence, day, moment, loose) for day in moment.days)), None)
        if not cite and today and evidence.now and evidence.now.date() in moment.days:
            cite = Cite("derived", quote="today")
        if not cite and moment.times and (clock := _find_time(evidence, moment.times[0], loose=False)):
            # "At three" alone means the next three o'clock.
            named_day = evidence.turn.recent_days or evidence.turn.periods
            if not named_day and evidence.now and 0 <= (moment.days[0] - evidence.now.date()).days <= 1:
                return clock
    if not cite or not moment.times:
        return cite
    if moment.days and moment.times[0] in _WHOLE_DAY and (loose or (midnight and not evidence.turn.times)):
        return cite  # The time only stands for the whole day.
    found = next(filter(None, (_find_time(evidence, each, loose) for each in moment.times)), None)
    if not found or not moment.days or found.quote == cite.quote:
        return found
    return cite.derived(f"{cite.quote}, {found.quote}")


def find_calendar_part(evidence: Evidence, part: str, value: float) -> Cite | None:
    """A year, month, day, hour or minute that is passed as a number of its own."""
    for line in _lines(evidence):
        known: list[tuple[date | time, Cite]]
        if part in ("hour", "minute"):
            known = [(each, line.times[each]) for each in line.recent_times]
        else:
            known = [(day, line.days.get(day) or Cite("derived", quote=str(day))) for day in line.recent_days]
            known += [(day, cite) for moment, cite in line.periods for day in (*moment.days, moment.until) if day]
            for moment, cite in line.periods if part == "year" else ():
                if moment.until and moment.days[0].year <= value <= moment.until.year:
                    return cite.derived(cite.quote)
        for point, cite in known:
            actual = (point.month + 2) // 3 if part == "quarter" and isinstance(point, date) else getattr(point, part)
            if actual == value or (part == "hour" and isinstance(point, time) and point.hour - 12 == value):
                return cite.derived(cite.quote)
    if evidence.now and part in ("year", "month") and getattr(evidence.now, part) == value:
        return Cite("derived", quote=f"the current {part}")
    return None


def find_weekday(evidence: Evidence, name: str) -> Cite | None:
    """One of the days that "weekends", "every day" or "Monday to Thursday" stand for."""
    day = WEEKDAYS.index(name)
    for match in (match for request in evidence.requests for match in _DAYS_OF_WEEK.finditer(request[:2000])):
        first, last = (5, 6) if match["weekend"] else (0, 4) if match["working"] else (0, 6)
        if match["first"]:
            first, last = (_WEEKDAY_NUMBERS[match[end]] for end in ("first", "last"))
        if (day - first) % 7 <= (last - first) % 7:
            return Cite("derived", quote=match[0])
    return None


def find_timestamp(evidence: Evidence, value: float) -> Cite | None:
    """Seconds or milliseconds since 1970. The time zone is unknown, so only the day is compared."""
    seconds = value / 1000 if value > 1e11 else value
    if not 9e8 < seconds < 4e9:
        return None
    days = [(datetime(1970, 1, 1) + timedelta(seconds=seconds, hours=shift)).date() for shift in (0, -12, 14)]
    cite = find_moment(evidence, Moment(tuple(days)), loose=True)
    return cite.derived(cite.quote) if cite else None


def find_length(evidence: Evidence, value: float, unit: Unit | None) -> Cite | None:
    """A length such as "the past week", or the time between two stated days or two stated times."""
    if cite := evidence.amounts.find_length(value, unit):
        return cite
    days, times = set(evidence.turn.recent_days), set(evidence.turn.recent_times)
    if len(days) == 1 and evidence.now:
        days.add(evidence.now.date())
    if not unit or unit.name == "day":
        for first, last in combinations(sorted(days), 2):
            if value - (last - first).days in (0, 1):
                return Cite("derived", quote=f"from {first} to {last}")
    for start, end in combinations(sorted(times), 2):
        seconds = (datetime.combine(date.min, end) - datetime.combine(date.min, start)).total_seconds()
        if seconds in ([value * unit.size] if unit else [value * 60, value * 3600]):
            return Cite("derived", quote=f"from {start:%H:%M} to {end:%H:%M}")
    return None


def _lines(evidence: Evidence) -> tuple[Timeline, Timeline]:
    return evidence.turn, evidence.timeline


def _has_year(evidence: Evidence, year: int) -> bool:
    return float(year) in evidence.amounts.stated or evidence.passages.has(str(year))


def _find_day(evidence: Evidence, day: date, moment: Moment, loose: bool) -> Cite | None:
    today = evidence.now.date() if evidence.now else None
    any_year = not today or moment.stated != "fully" or _has_year(evidence, day.year)
    for line in _lines(evidence):
        if cite := line.days.get(day) or (line.yearless.get((day.month, day.day)) if any_year else None):
            return cite
    for line in _lines(evidence):
        named_months = {(known.year, known.month) for other in _lines(evidence) for known in other.recent_days}
        if (cite := line.monthless.get(day.day)) and (not today or (day.year, day.month) in named_months):
            return cite
        if moment.stated == "no year" and any((k.month, k.day) == (day.month, day.day) for k in line.recent_days):
            return Cite("derived", quote=moment.text)
        for period, cite in line.periods:
            if _in_period(day, period, loose, any_year):
                return cite.derived(cite.quote)
        if cite := line.shifted_day(day, [*evidence.amounts.durations], today, any_year=any_year):
            return cite
        if (
            line is evidence.turn
            and _NEIGHBOUR.search(evidence.request)
            and any(abs((day - k).days) == 1 for k in line.recent_days)
        ):
            return Cite("derived", quote="a neighbouring day")
        if line.unanchored:
            return line.unanchored
    if (day.month, day.day) in ((1, 1), (12, 31)) and (year := evidence.amounts.stated.get(day.year)):
        return year.derived(f"the year {day.year}")
    if loose and any(day - known == timedelta(1) for known in evidence.turn.recent_days) and moment.times == (time(0),):
        return Cite("derived", quote="the end of the day")
    return None


def _in_period(day: date, period: Moment, loose: bool, any_year: bool) -> bool:
    first, last = period.days[0], period.until or period.days[0]
    if period.stated == "no year" and any_year and (day.month, day.day) != (2, 29):
        day = day.replace(year=first.year)
    if loose:
        return (min(period.days) - day).days <= 1 and (day - max(last, *period.days)).days <= 1
    last_working_day = last - timedelta(max(last.weekday() - 4, 0))
    return day in (*period.days, last, last_working_day)


def _find_period(evidence: Evidence, moment: Moment, loose: bool) -> Cite | None:
    first = moment.days[0]
    if loose and evidence.now and first <= evidence.now.date() <= (moment.until or first):
        return Cite("derived", quote="today")
    for line in _lines(evidence):
        for day in line.recent_days:
            if (day.month, day.year) == (first.month, first.year) or (
                moment.stated != "fully" and day.month == first.month
            ):
                return Cite("derived", quote=str(day))
    return _find_day(evidence, first, moment, loose=True) or _find_day(evidence, moment.until or first, moment, loose)


def _find_time(evidence: Evidence, clock: time, loose: bool) -> Cite | None:
    for line in _lines(evidence):
        if cite := line.times.get(clock):
            return cite
    for line in _lines(evidence):
        if cite := line.shifted_time(clock, [*evidence.amounts.durations]):
            return cite
        for (first, last), cite in line.parts_of_day if loose else ():
            if first <= clock.hour <= last:
                return cite.derived(cite.quote)
    return None
