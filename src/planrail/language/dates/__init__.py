"""Dates and times in English and Chinese, resolved against a clock: "tomorrow at 10", 明天上午10点, "last month".

The guards need every reading of a date with its place in the text. dateparser lacks that, and is slow to import.
"""

from planrail.language.dates.moment import NO_CLOCK, Moment, add_months
from planrail.language.dates.present import clock_statement, impossible_clock, stated_clock
from planrail.language.dates.reader import (
    ISO,
    NEIGHBOURING_DAY,
    TIME_OF_DAY,
    date_spans,
    dates_in,
    days_in_words,
    is_range,
)

__all__ = [
    "ISO",
    "NEIGHBOURING_DAY",
    "NO_CLOCK",
    "TIME_OF_DAY",
    "Moment",
    "add_months",
    "clock_statement",
    "date_spans",
    "dates_in",
    "days_in_words",
    "impossible_clock",
    "is_range",
    "stated_clock",
]
