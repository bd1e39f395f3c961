"""The days and times that the evidence supports."""

from collections import deque
from datetime import MAXYEAR, MINYEAR, date, datetime, time, timedelta

from planrail.guards.evidence.passages import Cite
from planrail.language.dates import Moment, add_months

_RECENT = 12


class Timeline:
    """Days and times are matched apart, since people give them apart: "Friday" now and "at ten" a turn later."""

    def __init__(self) -> None:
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

    def add(self, moment: Moment, cite: Cite, *, has_clock: bool) -> None:
        if moment.hours:
            self.parts_of_day.append((moment.hours, cite))
        if moment.stated == "relative" and not has_clock:
            self.unanchored = cite
        elif moment.until:
            self.periods.append((moment, cite))
        elif moment.days:
            first = moment.days[0]
            if moment.stated == "no year":
                self.yearless.update({(day.month, day.day): cite for day in moment.days})
            elif moment.stated == "no month":
                self.monthless[first.day] = cite
            if has_clock or moment.stated == "fully":
                for day in moment.days:
                    self.days.setdefault(day, cite)
            self.recent_days.extend(moment.days[:2] if moment.stated == "fully" else [first])
            if moment.stated == "no year" and len(moment.days) > 1 and moment.days[1].year == first.year:
                self.recent_days.append(moment.days[1])
        for clock in moment.times:
            self.times.setdefault(clock, cite)
            self.recent_times.append(clock)

    def shifted_day(
        self, day: date, durations: list[tuple[timedelta, str]], today: date | None, *, any_year: bool
    ) -> Cite | None:
        """A known day plus or minus a stated length: the end of "three nights from Friday"."""
        yearless = [*self.yearless][-_RECENT:] if any_year and durations else []
        starts = [date(day.year, *each) for each in yearless if each != (2, 29)]
        for start in dict.fromkeys([*self.recent_days, *starts, *([today] if today else [])]):
            for length, words in durations:
                gap = abs((day - start).days)
                # The first day may count as one of them: three days from Friday end on Sunday.
                if length.days and (gap in (length.days, length.days - 1) or _ends_months(start, length, day)):
                    return Cite("derived", quote=f"{words} from {start}") if gap or start != today else None
        return None

    def shifted_time(self, clock: time, durations: list[tuple[timedelta, str]]) -> Cite | None:
        """A known time plus or minus a stated length: the end of "an hour from ten"."""
        for start in self.recent_times:
            gap = abs(datetime.combine(date.min, clock) - datetime.combine(date.min, start))
            for length, words in durations:
                if length in (gap, timedelta(1) - gap) and length < timedelta(1):
                    return Cite("derived", quote=f"{words} from {start:%H:%M}")
        return None


def _ends_months(start: date, length: timedelta, day: date) -> bool:
    """Whether `day` is the end of a length that is counted in the calendar's months."""
    months = round(length.days / 30.4)
    if not months or not MINYEAR < start.year + months // 12 < MAXYEAR:
        return False
    return (add_months(start, months) - day).days in (0, 1)
