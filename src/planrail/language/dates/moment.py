"""One mention of a day, a period or a time."""

import re
from calendar import monthrange
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Literal

NO_CLOCK = datetime(2000, 6, 15)
"""Stands in where there is no clock. Its year is a leap year, so that February 29 can be read."""

_DECIMAL = re.compile(r"[0-9]{1,2}\.[0-9]{2}")


@dataclass(frozen=True, slots=True)
class Moment:
    """Where words can be read in several ways, `days` and `times` hold each reading, the likeliest first."""

    days: tuple[date, ...] = ()
    times: tuple[time, ...] = ()
    until: date | None = None
    """For a period such as "next week", its last day; `days[0]` is its first."""
    hours: tuple[int, int] | None = None
    """The hours that a part of the day, such as "morning", covers."""
    stated: Literal["fully", "no year", "no month", "relative"] = "fully"
    text: str = ""
    span: tuple[int, int] = (0, 0)
    when: datetime = datetime.min
    """The likeliest reading. The clock's day stands in for a missing date, and midnight for a missing time."""
    offset: timedelta | None = None
    """From UTC, if the words give one. The days and times are as written."""

    @property
    def has_date(self) -> bool:
        """Whether one day is named, as opposed to none or a period."""
        return bool(self.days) and self.until is None

    @property
    def has_time(self) -> bool:
        return bool(self.times)

    @property
    def as_decimal(self) -> float | None:
        """The number that the 9.30 of "at 9.30" may be instead."""
        return float(self.text) if _DECIMAL.fullmatch(self.text) else None


def add_months(day: date, months: int) -> date:
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))
