"""Statements of the present date, such as "Today is 2026-03-04"."""

import re
from dataclasses import replace
from datetime import datetime

from planrail.language.dates.moment import NO_CLOCK, Moment
from planrail.language.dates.reader import dates_in
from planrail.language.words import fold

_STATED_CLOCK = re.compile(
    r"(?:today|current (?:date|time|day)|\bnow|^date|今天|今日|现在|当前)(?:'s)?"
    r"(?: ?(?:and|date|time|的?日期|的?时间))*"
    r" ?(?:is\b|:|是|为)(?=([^\n]{4,50}))",
    re.MULTILINE,
)
_CLAUSE_START = re.compile(r"(?:^|[^\w ]) *(?:the )?\Z")
_MAIN_CLAUSE = re.compile(r" ?[,，] ?(?:(?:[^\s.]+ ){2}[^\s.]|[\u4e00-\u9fff0-9-]{4})")
"""What follows the date of a supposition, as in "if today is 2020-01-01, the offer has ended"."""
_YEAR_MONTH_DAY = re.compile(r" ?[0-9]{4}[-/年][0-9]{1,2}[-/月][0-9]{1,2}日?")


def stated_clock(text: str) -> datetime | None:
    """The date that a text gives as the present one: "Today is 2026-03-04"."""
    stated = clock_statement(text)
    return stated.when if stated else None


def clock_statement(text: str) -> Moment | None:
    """The mention that gives the present date. A clause of its own beats a part of one, and that beats a header."""
    folded = fold(text)
    found = []
    for match in _STATED_CLOCK.finditer(folded):
        if not (moment := _stated_in(match[1])):
            continue
        start, end = (match.start(1) + position for position in moment.span)
        opens_a_clause = bool(_CLAUSE_START.search(folded, max(match.start() - 12, 0), match.start()))
        if opens_a_clause or not _MAIN_CLAUSE.match(folded, end):
            is_a_header = match[0].startswith("date")
            found.append((is_a_header, not opens_a_clause, start, replace(moment, span=(start, end))))
    return min(found)[-1] if found else None


def impossible_clock(text: str) -> str | None:
    """The words of a statement of the present date that names a day which no calendar has, such as 2031-02-30."""
    for match in _STATED_CLOCK.finditer(fold(text)):
        digits = _YEAR_MONTH_DAY.match(match[1])
        if digits and not match[0].startswith("date") and not _stated_in(digits[0]):
            return text[match.start() : match.start(1) + digits.end()]
    return None


def _stated_in(words: str) -> Moment | None:
    moments = (each for each in dates_in(words, NO_CLOCK) if each.has_date and each.stated == "fully")
    return next((moment for moment in moments if moment.span[0] < 12), None)
