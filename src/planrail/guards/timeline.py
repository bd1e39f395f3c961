"""The days, times and lengths of time that the evidence supports."""

import re
from collections import deque
from dataclasses import replace
from datetime import MAXYEAR, MINYEAR, date, datetime, time, timedelta
from itertools import combinations, pairwise, permutations

from planrail._phrases import phrase
from planrail.guards.amounts import tidy
from planrail.guards.instants import Instants
from planrail.guards.passages import Cite, first
from planrail.language.dates import ISO, NEIGHBOURING_DAY, NO_CLOCK, Moment, add_months, dates_in, is_range
from planrail.language.numbers import Unit, conversions
from planrail.language.words import fold

_RECENT = 12
_WHOLE_DAY = (time(0), time(23, 59))
_LAYOUT = re.compile(r"[0-9]{1,4}(?:[-/._ ]?(?:[0-9]{1,4}|[a-z]{3})){1,2}")


def moments_in(text: str, now: datetime | None) -> list[Moment]:
    """Each mention, and the period between two that form a range."""
    moments = list(dates_in(text, now or NO_CLOCK))
    folded = fold(text) if len(moments) > 1 else ""
    for start, end in list(pairwise(moments)):
        if is_range(folded, start, end) and start.days[0] < (last := end.until or end.days[0]):
            moments.append(
                replace(start, days=start.days[:1], times=(), until=last, text=text[start.span[0] : end.span[1]])
            )
    return moments


class Mentions:
    """Days and times are matched apart, since people give them apart: "Friday" now and "at ten" a turn later."""

    def __init__(self, instants: Instants | None = None) -> None:
        self._instants = instants
        self.days: dict[date, Cite] = {}
        self.times: dict[time, Cite] = {}
        self.yearless: dict[tuple[int, int], Cite] = {}
        self.monthless: dict[int, Cite] = {}
        self.periods: deque[tuple[Moment, Cite]] = deque(maxlen=4 * _RECENT)
        self.parts_of_day: deque[tuple[tuple[int, int], Cite]] = deque(maxlen=_RECENT)
        self.recent_days: deque[date] = deque(maxlen=_RECENT)
        self.recent_times: deque[time] = deque(maxlen=_RECENT)
        self.unanchored: Cite | None = None
        """A relative date that could not be resolved for want of a clock."""

    def add(self, moments: list[Moment], source: Cite, *, has_clock: bool) -> None:
        for moment in moments:
            is_relative = moment.stated == "relative"
            cite = source.derived(moment.text) if is_relative else source.saying(source.quote + moment.text)
            if moment.hours:
                self.parts_of_day.append((moment.hours, cite))
            if is_relative and not has_clock:
                self.unanchored = cite
            elif moment.until:
                self.periods.append((moment, cite))
            elif moment.days:
                self._add_days(moment, cite, has_clock)
            for clock in moment.times:
                self.times.setdefault(clock, cite)
                self.recent_times.append(clock)
            if moment.offset is not None and self._instants:
                self._instants.add(moment, cite)

    def _add_days(self, moment: Moment, cite: Cite, has_clock: bool) -> None:
        likeliest = moment.days[0]
        if moment.stated == "no year":
            self.yearless.update({(day.month, day.day): cite for day in moment.days})
        elif moment.stated == "no month":
            self.monthless[likeliest.day] = cite
        if has_clock or moment.stated == "fully":
            for day in moment.days:
                self.days.setdefault(day, cite)
        self.recent_days.extend(moment.days[:2] if moment.stated == "fully" else [likeliest])
        if moment.stated == "no year" and len(moment.days) > 1 and moment.days[1].year == likeliest.year:
            self.recent_days.append(moment.days[1])


class Timeline:
    """The clock, and every mention of time as it reads against that clock."""

    def __init__(self, now: datetime | None) -> None:
        self.chinese = False
        self.now = now
        self.instants = Instants()
        self.turn = Mentions(self.instants)
        """Those in the user's words of this turn, which are read again if the clock is corrected."""
        self.earlier = Mentions(self.instants)
        """Those in the instructions, in results and in earlier turns."""
        self.reported = Mentions()
        """Those that only an answer may use: the arguments of calls, and a clock's readings."""
        self.years: set[float] = set()
        self.durations: deque[tuple[timedelta, str]] = deque(maxlen=16)
        self._lengths: dict[float, dict[Unit | None, Cite]] = {}
        self._turn_texts: list[tuple[str, Cite]] = []

    def add(self, moments: list[Moment], cite: Cite) -> None:
        self.earlier.add(moments, cite, has_clock=self.now is not None)

    def add_request(self, text: str, moments: list[Moment], cite: Cite) -> None:
        self._turn_texts.append((text, cite))
        self.turn.add(moments, cite, has_clock=self.now is not None)

    def add_length(self, value: float, unit: Unit | None, cite: Cite) -> None:
        """A length of time or a frequency that is given with no number, as in "an hour" or "monthly"."""
        for amount, other in [(value, unit), *conversions(value, unit.name if unit else "")]:
            self._lengths.setdefault(tidy(amount), {})[other] = cite
        if unit and cite.quote.startswith(("a ", "an ")):
            self.durations.append((timedelta(seconds=value * unit.size), cite.quote))

    def end_turn(self) -> None:
        """Fix this turn's relative dates, so that its "tomorrow" keeps its meaning when the clock moves on."""
        for text, cite in self._turn_texts:
            self.add(moments_in(text, self.now), cite)
        self._turn_texts = []
        self.turn = Mentions(self.instants)

    def correct_clock(self, now: datetime) -> None:
        self.now = now
        self.turn = Mentions(self.instants)
        for text, cite in self._turn_texts:
            self.turn.add(moments_in(text, now), cite, has_clock=True)

    def find(self, moment: Moment, *, loose: bool, today: bool = True, midnight: bool = True) -> Cite | None:
        """With `loose`, as in a lookup, any point of a period or a part of the day counts.

        With `today`, so does the clock's day. With `midnight`, 00:00 may stand for a day that was given with no time.
        """
        cite = self._find_as_written(moment, loose, today, midnight)
        if cite and not self._has_wrong_offset(moment):
            return cite
        return self._find_on_another_clock(moment)

    def _has_wrong_offset(self, moment: Moment) -> bool:
        """The user may have named that time of day, and a result have its digits by chance."""
        if moment.offset is None or any(each in self.turn.times for each in moment.times):
            return False
        return self.instants.has_another_offset(moment)

    def _find_on_another_clock(self, moment: Moment) -> Cite | None:
        cite = self.instants.find(moment, [length for length, _ in self.durations])
        # A time that was given with no offset is the agent's own, and a tool may want it in UTC.
        if not cite and (local := self.instants.as_local(moment)) and not self.instants.was_written(local):
            cite = self._find_as_written(local, loose=False, today=False, midnight=False)
        return cite.derived() if cite else None

    def _find_as_written(self, moment: Moment, loose: bool, today: bool, midnight: bool) -> Cite | None:
        cite: Cite | None = Cite("derived", quote=moment.text)
        if moment.until:
            cite = self._find_period(moment, loose)
        elif moment.days:
            cite = first(self._find_day(day, moment, loose) for day in moment.days)
            if not cite and today and self.now and self.now.date() in moment.days:
                cite = self._derived("today")
            if not cite and moment.times and (clock := self._find_time(moment.times[0], loose=False)):
                # "At three" alone means the next three o'clock.
                named_day = self.turn.recent_days or self.turn.periods
                if not named_day and self.now and 0 <= (moment.days[0] - self.now.date()).days <= 1:
                    return clock
        if not cite or not moment.times:
            return cite
        if moment.days and moment.times[0] in _WHOLE_DAY and (loose or (midnight and not self.turn.times)):
            return cite  # The time only stands for the whole day.
        found = first(self._find_time(each, loose) for each in moment.times)
        if not found or not moment.days or found.quote == cite.quote:
            return found
        return cite.derived(f"{cite.quote}, {found.quote}")

    def find_reported(self, moment: Moment) -> Cite | None:
        """Trace a date or time in an answer, which may also repeat a call's arguments or the clock."""
        if cite := self.find(moment, loose=True):
            return cite
        if self._has_wrong_offset(moment):
            return None
        if moment.until and moment.until.year > moment.days[0].year + 1:  # A decade or a century.
            return first(
                Cite("derived", quote=str(year))
                for year in self.years
                if moment.days[0].year <= year <= moment.until.year
            )
        parts = []
        if moment.days:
            parts.append(
                first(map(self.reported.days.get, moment.days))
                or self.find(replace(moment, times=(), offset=None), loose=True)
            )
        if moment.times:
            is_now = self.now and time(self.now.hour, self.now.minute) in moment.times
            clock = self._derived("now") if is_now else first(map(self.reported.times.get, moment.times))
            parts.append(clock or self.find(replace(moment, days=()), loose=False))
        return parts[0] if parts and all(parts) else None

    def find_in_layout(self, folded: str, *, today: bool) -> Cite | None:
        """A known day in whatever order and padding a tool wants it: `12-10`, `101226`, `10DEC2026`."""
        if not _LAYOUT.fullmatch(folded) or ISO.fullmatch(folded):  # That has one order only.
            return None
        plain = re.sub(r"[-/._ ]", "", folded)
        days = [*self.turn.recent_days, *self.earlier.recent_days]
        for day in dict.fromkeys([*days, *([self.now.date()] if today and self.now else [])]):
            # Without separators, only padded numbers can be told apart.
            pairs = [(f"{day:%m}", f"{day:%d}"), (f"{day:%b}".lower(), f"{day:%d}")]
            pairs += [(str(day.month), str(day.day))] if plain != folded else []
            for pair in pairs:
                layouts = [pair, (*pair, str(day.year)), (*pair, f"{day:%y}")][plain == folded and plain.isdigit() :]
                if any("".join(order) == plain for parts in layouts for order in permutations(parts)):
                    return Cite("derived", quote=str(day))
        return None

    def find_part(self, part: str, value: float, *, only_asked: bool = False) -> Cite | None:
        """A year, quarter, month, day, hour or minute that is passed as a number of its own.

        With `only_asked`, only this turn's words count, and neither results nor the clock.
        """
        for line in (self.turn,) if only_asked else (self.turn, self.earlier):
            known: list[tuple[date | time, Cite]]
            if part in ("hour", "minute"):
                known = [(each, line.times[each]) for each in line.recent_times]
            else:
                known = [(day, line.days.get(day) or Cite("derived", quote=str(day))) for day in line.recent_days]
                known += [(day, cite) for moment, cite in line.periods for day in (*moment.days, moment.until) if day]
                for moment, cite in line.periods if part == "year" else ():
                    if moment.until and moment.days[0].year <= value <= moment.until.year:
                        return cite.derived()
            for point, cite in known:
                actual = (
                    (point.month + 2) // 3 if part == "quarter" and isinstance(point, date) else getattr(point, part)
                )
                if actual == value or (part == "hour" and isinstance(point, time) and point.hour - 12 == value):
                    return cite.derived()
        if self.now and not only_asked and part in ("year", "month") and getattr(self.now, part) == value:
            return self._derived("today")
        return None

    def find_timestamp(self, value: float) -> Cite | None:
        """Seconds or milliseconds since 1970. The time zone is unknown, so only the day is compared."""
        seconds = value / 1000 if value > 1e11 else value
        if not 9e8 < seconds < 4e9:
            return None
        days = [(datetime(1970, 1, 1) + timedelta(seconds=seconds, hours=shift)).date() for shift in (0, -12, 14)]
        cite = self.find(Moment(tuple(days)), loose=True)
        return cite.derived() if cite else None

    def find_length(self, value: float, unit: Unit | None, *, anywhere: bool = False) -> Cite | None:
        """A length such as "the past week", or the time between two of the request's days or times.

        With `anywhere`, those of the latest results count too.
        """
        known = self._lengths.get(tidy(value), {})
        if cite := (known.get(unit) or known.get(None)) if unit else first(known.values()):
            return cite.derived()
        lines = (self.turn, self.earlier) if anywhere else (self.turn,)
        days = {day for line in lines for day in [*line.recent_days][-6:]}
        times = {clock for line in lines for clock in [*line.recent_times][-6:]}
        if self.now and (len(days) == 1 or anywhere):
            days.add(self.now.date())
        for start, end in combinations(sorted(days), 2):
            gap = (end - start).days
            in_days = value - gap in (0, 1) and (not unit or unit.name == "day")
            if in_days or (unit and unit.size > 86400 and 0 <= gap * 86400 / unit.size - value < 1):
                return Cite("derived", quote=f"{start} → {end}")
        for begins, ends in combinations(sorted(times), 2):
            if _between(begins, ends).total_seconds() in ([value * unit.size] if unit else [value * 60, value * 3600]):
                return Cite("derived", quote=f"{begins:%H:%M} → {ends:%H:%M}")
        return None

    def _derived(self, how: str) -> Cite:
        return Cite("derived", quote=phrase(f"derived_{how}", self.chinese))

    def _find_day(self, day: date, moment: Moment, loose: bool) -> Cite | None:
        lines = (self.turn, self.earlier)
        any_year = not self.now or moment.stated != "fully" or day.year in self.years
        for line in lines:
            if cite := line.days.get(day) or (line.yearless.get((day.month, day.day)) if any_year else None):
                return cite
        named_months = {(known.year, known.month) for line in lines for known in line.recent_days}
        named_months |= {(period.days[0].year, period.days[0].month) for period, _ in self.turn.periods}
        for line in lines:
            cite = line.monthless.get(day.day)
            if cite and (not self.now or (day.year, day.month) in named_months):
                return cite
            if moment.stated == "no year" and any((k.month, k.day) == (day.month, day.day) for k in line.recent_days):
                return Cite("derived", quote=moment.text)
            within = (cite.derived() for period, cite in line.periods if _in_period(day, period, loose, any_year))
            if cite := first(within) or self._find_shifted_day(line, day, any_year) or line.unanchored:
                return cite
        if (day.month, day.day) in ((1, 1), (12, 31)) and day.year in self.years:
            return Cite("derived", quote=str(day.year))
        gaps = {(day - known).days for known in self.turn.recent_days}
        if loose and 1 in gaps and moment.times == (time(0),):
            return self._derived("end_of_day")
        if gaps & {1, -1} and any(NEIGHBOURING_DAY.search(text.lower()) for text, _ in self._turn_texts):
            return self._derived("next_day")
        return None

    def _find_shifted_day(self, line: Mentions, day: date, any_year: bool) -> Cite | None:
        """A known day plus or minus a stated length: the end of "three nights from Friday"."""
        today = self.now.date() if self.now else None
        yearless = [*line.yearless][-_RECENT:] if any_year and self.durations else []
        starts = [date(day.year, *each) for each in yearless if each != (2, 29)]
        for start in dict.fromkeys([*line.recent_days, *starts, *([today] if today else [])]):
            for length, words in self.durations:
                gap = abs((day - start).days)
                # The first day may count as one of them: three days from Friday end on Sunday.
                if length.days and (gap in (length.days, length.days - 1) or _ends_months(start, length, day)):
                    return Cite("derived", quote=f"{start} ± {words}") if gap or start != today else None
        return None

    def _find_period(self, moment: Moment, loose: bool) -> Cite | None:
        start = moment.days[0]
        end = moment.until or moment.days[0]
        if loose and self.now and start <= self.now.date() <= end:
            return self._derived("today")
        for day in (*self.turn.recent_days, *self.earlier.recent_days):
            if day.month == start.month and (day.year == start.year or moment.stated != "fully"):
                return Cite("derived", quote=str(day))
        return self._find_day(start, moment, loose=True) or self._find_day(end, moment, loose)

    def _find_time(self, clock: time, loose: bool) -> Cite | None:
        if cite := self.turn.times.get(clock) or self.earlier.times.get(clock):
            return cite
        for line in (self.turn, self.earlier):
            for start in line.recent_times:  # The end of "an hour from ten".
                gap = _between(start, clock)
                for length, words in self.durations:
                    if length in (gap, timedelta(1) - gap) and length < timedelta(1):
                        return Cite("derived", quote=f"{start:%H:%M} ± {words}")
            for (begins, ends), cite in line.parts_of_day if loose else ():
                if begins <= clock.hour <= ends:
                    return cite.derived()
        return None


def _between(one: time, other: time) -> timedelta:
    return abs(datetime.combine(date.min, one) - datetime.combine(date.min, other))


def _in_period(day: date, period: Moment, loose: bool, any_year: bool) -> bool:
    start = period.days[0]
    last = period.until or period.days[0]
    if period.stated == "no year" and any_year and (day.month, day.day) != (2, 29):
        day = day.replace(year=start.year)
    if loose:
        return (min(period.days) - day).days <= 1 and (day - max(last, *period.days)).days <= 1
    last_working_day = last - timedelta(max(last.weekday() - 4, 0))
    return day in (*period.days, last, last_working_day)


def _ends_months(start: date, length: timedelta, day: date) -> bool:
    """Whether `day` is the end of a length that is counted in the calendar's months."""
    months = round(length.days / 30.4)
    if not months or not MINYEAR < start.year + months // 12 < MAXYEAR:
        return False
    return (add_months(start, months) - day).days in (0, 1)
