"""A mention of a day, a period or a time of day, and the rules that find one."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time
from functools import cached_property
from typing import Literal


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

    @property
    def has_date(self) -> bool:
        """Whether one day is named, as opposed to none or a period."""
        return bool(self.days) and self.until is None

    @property
    def has_time(self) -> bool:
        return bool(self.times)


Reader = Callable[[re.Match[str], datetime], Moment | None]


@dataclass
class Rule:
    """A pattern and its meaning. It is compiled and run only on a text that holds one of its hints."""

    source: str
    hints: frozenset[str]
    read: Reader

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        # With ASCII classes, a word boundary falls between a digit and a Chinese character.
        return re.compile(self.source, re.ASCII)


class Rules(list[Rule]):
    """Rules in order of precedence."""

    def add(self, pattern: str, hints: str) -> Callable[[Reader], Reader]:
        """A hint is an English word, one other character, or `0` for digits that are grouped like a date."""

        def register(read: Reader) -> Reader:
            # Stacked decorators run from the bottom up; this keeps them in the order written.
            position = next((index for index, rule in enumerate(self) if rule.read is read), len(self))
            self.insert(position, Rule(pattern, frozenset(hints.split()), read))
            return read

        return register
