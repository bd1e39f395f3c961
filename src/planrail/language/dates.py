"""Dates and times in English and Chinese, resolved against a clock: "tomorrow at 10", 明天上午10点, "last month".

The guards need every reading of a date with its place in the text. dateparser lacks that, and is slow to import.
"""

import re
from calendar import monthrange
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from functools import cache, cached_property, lru_cache
from itertools import pairwise
from typing import Literal

from planrail.language.numbers import CARDINAL, CHINESE_COUNT, COUNT, ORDINAL, count_value
from planrail.language.words import fold

NO_CLOCK = datetime(2000, 6, 15)
"""Stands in where there is no clock. Its year is a leap year, so that February 29 can be read."""

ISO = re.compile(r"[12]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?", re.ASCII)
TIME_OF_DAY = re.compile(r"(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]")
NEIGHBOURING_DAY = re.compile(
    r"(?:day|night) (?:before|after)(?! tomorrow| yesterday)|(?:next|following) (?:day|morning)|[前后]一天|第二天|次日"
)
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
_HINT = re.compile(r"[a-z]+|:(?=[0-9])|[/\u4e00-\u9fff]")
_DATE_DIGITS = re.compile(r"[0-9](?:[-/.][0-9]{1,2}[-/.][0-9]|[0-9]{7}|[0-9]{3}[-/][0-9]|[-/][0-9]{4})")
_LINK = re.compile(r"[ ,，t的]*(?:(?:at|on|from|around|by|in the|从) ?)?")
_DECIMAL = re.compile(r"[0-9]{1,2}\.[0-9]{2}")
_OFFSET = re.compile(r"([+-])(\d\d?):?(\d\d)?")
_RANGE = re.compile(r",? ?(?:to|until|till|through|and|-|~|到|至) ?")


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


_Reader = Callable[[re.Match[str], datetime], Moment | None]


@dataclass
class _Rule:
    """A pattern and its meaning. It is compiled and run only on a text that holds one of its hints."""

    source: str
    hints: frozenset[str]
    read: _Reader
    sees_case: bool

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        # With ASCII classes, a word boundary falls between a digit and a Chinese character.
        return re.compile(self.source, re.ASCII)


_RULES: list[_Rule] = []
"""In order of precedence."""


def _rule(pattern: str, hints: str, *, sees_case: bool = False) -> Callable[[_Reader], _Reader]:
    """A hint is an English word, one other character, or `0` for digits that are grouped like a date."""

    def register(read: _Reader) -> _Reader:
        # Stacked decorators run from the bottom up; this keeps them in the order written.
        position = next((index for index, rule in enumerate(_RULES) if rule.read is read), len(_RULES))
        _RULES.insert(position, _Rule(pattern, frozenset(hints.split()), read, sees_case))
        return read

    return register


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
def _rules_for(hints: frozenset[str]) -> list[_Rule]:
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


# Rules for days and periods

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905

_MONTH_HINTS = " ".join([*MONTHS, *(name[:3] for name in MONTHS), "sept"])
_MONTH = rf"\b(?P<month>{_MONTH_HINTS.replace(' ', '|')})\b\.?"
_DAY = rf"(?:[0-3]?\d(?:st|nd|rd|th)?|{ORDINAL})\b"
_YEAR = r"(?:,? (?:of |in )?(?P<year>[12]\d{3})\b|,? (?:of )?(?P<shift>this|next|last) year)?"
_ENDS = r"(?= ?(?:$|[\n;!?)\u3000-\uffef]|[.,](?!\d))| (?:and|at|in|so|but|or|please|i)\b)"
"""What may follow a short form that ends a date, and does not follow a count or most other words."""
_NO_DAY = r"(?:0\d|3[2-9]|[4-9]\d)"
_YEAR_OF_A_DAY = (
    rf"(?:(?:,? '|(?<=[a-z])(?:-|,? (?={_NO_DAY}{_ENDS})))(?P<short>\d\d)\b(?![:/-]\d)"
    rf"|(?=, (?P<perhaps>{_NO_DAY}){_ENDS})|{_YEAR})"
)
"""The 85 of "March 2nd, 85" is a year. That of "March 2, 85" may be the next cell of a row."""
_TO = r" ?(?:-|to|and|or|through|until|till) ?(?:the )?"
_N = CHINESE_COUNT
_CHINESE_YEAR = (
    r"(?:(?P<year>[12]\d{3}|[一二][零〇一二三四五六七八九]{3}"
    rf"|(?<![\d.])(?:\d\d|[零〇一二三四五六七八九]{{2}})(?=年{_N}月)) ?年|(?P<shift>[今明去前后])年)的? ?"
)
_SPAN_HINTS = "minute minutes min mins hour hours day days week weeks month months year years"
_SPAN = r"(?P<unit>min(?:ute)?|hour|day|week|month|year)s?\b"
_CHINESE_SPAN = r"个?(?P<unit>分钟|小时|天|日|周|星期|礼拜|月|年)"
_UNITS = {"分钟": "minute", "min": "minute", "小时": "hour", "天": "day", "日": "day", "周": "week", "星期": "week"}
_UNITS |= {"礼拜": "week", "月": "month", "年": "year", "季度": "quarter", "周末": "weekend"}
_SHIFTS = {"next": 1, "coming": 1, "following": 1, "last": -1, "past": -1, "previous": -1}
_SHIFTS |= {"下": 1, "下下": 2, "上": -1, "上上": -2, "明": 1, "后": 2, "去": -1, "前": -2}
_NEAR_DAYS = {"day after tomorrow": 2, "day before yesterday": -2, "tomorrow": 1, "yesterday": -1, "last night": -1}
_NEAR_DAYS |= {"大后": 3, "后": 2, "明": 1, "昨": -1, "前": -2, "大前": -3}

_HOLIDAYS = {"christmas eve": (12, 24), "christmas": (12, 25), "new year's eve": (12, 31), "new year": (1, 1)}
_HOLIDAYS |= {"halloween": (10, 31), "valentine": (2, 14), "圣诞": (12, 25), "元旦": (1, 1), "国庆": (10, 1)}
_HOLIDAYS |= {"劳动节": (5, 1), "情人节": (2, 14)}
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12, "春": 3, "夏": 6, "秋": 9, "冬": 12}


def add_months(day: date, months: int) -> date:
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))


def _number(text: str) -> int:
    names = [name[:3] for name in MONTHS]
    return names.index(text[:3]) + 1 if text[:3] in names else int(count_value(text))


def _year(match: re.Match[str], now: datetime) -> int:
    if match["year"]:
        return _full_years(match["year"], now)[0]
    return now.year + _SHIFTS.get(match["shift"], 0)


def _full_years(digits: str, now: datetime) -> list[int]:
    """A year of two digits is in the last hundred years, as a birth is, or not far ahead. The likelier comes first."""
    year = _number(digits)
    if len(digits) > 2:
        return [year]
    latest = max(now.year + 25, 2049)
    return [each for each in range(2100 + year, now.year - 100, -100) if each <= latest]


def _valid(*candidates: tuple[int, int, int]) -> tuple[date, ...]:
    days = []
    for candidate in candidates:
        with suppress(ValueError):
            days.append(date(*candidate))
    return tuple(dict.fromkeys(days))


def _months(first: date, count: int) -> tuple[tuple[date], date]:
    return (first,), add_months(first, count) - timedelta(1)


def _moved(now: datetime, amount: float, unit: str) -> datetime:
    if unit in ("month", "year"):
        months = amount * (12 if unit == "year" else 1)
        return datetime.combine(add_months(now.date(), int(months)), now.time()) + timedelta(months % 1 * 30)
    return now + timedelta(**{unit + "s": amount})


@_rule(r"(?<![\d.])([12]\d{3})([-/.])(\d\d?)\2(\d\d?)(?!\d)", "0")
@_rule(r"\b((?:19|20)\d\d)()([01]\d)([0-3]\d)(?=t\d|\b)", "0")
def _year_first(match: re.Match[str], now: datetime) -> Moment:
    return Moment((date(int(match[1]), int(match[3]), int(match[4])),))


@_rule(r"(?<![\d./-])(\d\d?)([-/.])(\d\d?)\2([12]\d{3}|(?<=/)\d\d)(?!\d)", "0")
def _year_last(match: re.Match[str], now: datetime) -> Moment | None:
    first = int(match[1])
    second = int(match[3])
    years = _full_years(match[4], now)
    days = _valid(*((year, *order) for year in years for order in ((first, second), (second, first))))
    return Moment(days) if days else None


@_rule(
    rf"\b(?P<day>{_DAY})(?:{_TO}(?P<last>{_DAY}))?(?: day)?(?: of |[ -]){_MONTH}"
    rf"(?! (?!{_NO_DAY}{_ENDS})\d\d?\b){_YEAR_OF_A_DAY}",
    _MONTH_HINTS,
)
@_rule(rf"{_MONTH} ?(?:the )?(?P<day>{_DAY})(?:{_TO}(?P<last>{_DAY})(?!:\d| ?[ap]m))?{_YEAR_OF_A_DAY}", _MONTH_HINTS)
@_rule(
    rf"(?:{_CHINESE_YEAR})?(?P<month>{_N}) ?月份?的? ?(?P<day>{_N})(?: ?[日号]|(?![\d点个]))"
    rf"(?:[-~到至和、](?P<last>{_N})[日号])?",
    "月",
)
def _month_and_day(match: re.Match[str], now: datetime) -> Moment | None:
    year = _year(match, now)
    month = _number(match["month"])
    numbers = [_number(match[name]) for name in ("day", "last") if match[name]]
    groups = match.groupdict()
    if (digits := match["year"] or groups.get("short")) or match["shift"]:
        years = _full_years(digits, now) if digits else [year]
        days = _valid(*((each, month, day) for each in years for day in numbers))
        return Moment(days, stated="fully" if digits else "no year") if days else None
    days = _valid(*((year + shift, month, day) for shift in (0, 1, -1) for day in numbers))
    # A day long past more likely means the coming one.
    days = tuple(sorted(days, key=lambda day: (day < now.date() - timedelta(90), abs(day.year - year))))
    if perhaps := groups.get("perhaps"):
        days += _valid(*((each, month, numbers[0]) for each in _full_years(perhaps, now)))
    return Moment(days, stated="no year") if days else None


@_rule(r"(?<![\d./])(\d\d?)/(\d\d?)(?![\d/]| of| cup)", "/")
def _slashed(match: re.Match[str], now: datetime) -> Moment | None:
    first = int(match[1])
    second = int(match[2])
    years = (now.year, now.year + 1)
    days = _valid(*((year, *order) for year in years for order in ((first, second), (second, first))))
    return Moment(days, stated="no year") if days else None


@_rule(rf"\b(?P<day>{_DAY}) (?:day )?of (?:the )?(?P<shift>this|next|last) month", "month")
@_rule(rf"(?P<shift>(?<!一)下下|上上|(?<!一)下|[上本这])个?月的?(?P<day>{_N})[日号]", "月")
def _day_of_near_month(match: re.Match[str], now: datetime) -> Moment:
    month = add_months(now.date(), _SHIFTS.get(match["shift"], 0))
    return Moment((month.replace(day=_number(match["day"])),), stated="relative")


_WHICH_WEEK = r"(?P<shift>this|next|last|coming|following|past) (?:week(?:'s|,| on)? )?"
_OF_WEEK = r"(?:,? (?:of )?(?P<after>this|next|last) week)?"
_SHORT_DAYS = "tue tues weds thu thur thurs fri"
_WORDLIKE_DAYS = "mon wed sat sun"
"""These are also words or names, so they are days only beside another sign."""
_WORDLIKE_DAY = rf"(?P<day>{_WORDLIKE_DAYS.replace(' ', '|')})\b"
_TIME_FOLLOWS = (
    r"(?=\.?,? (?:(?:at )?\d\d?(?:[:.]\d\d| ?[ap]m\b)|morning|afternoon|evening|night|(?:this|next|last) week"
    rf"|(?:the )?\d\d?(?:st|nd|rd|th)\b|(?:\d\d? )?(?:{_MONTH_HINTS.replace(' ', '|')}) \d))"
)


@_rule(
    rf"\b(?:{_WHICH_WEEK})?(?P<day>{'|'.join(WEEKDAYS)})s?\b{_OF_WEEK}",
    " ".join([*WEEKDAYS, *(name + "s" for name in WEEKDAYS)]),
)
@_rule(rf"\b(?:{_WHICH_WEEK})?(?<![\w@/.])(?P<day>{_SHORT_DAYS.replace(' ', '|')})\b(?!-\d|@){_OF_WEEK}", _SHORT_DAYS)
@_rule(
    rf"(?:\b{_WHICH_WEEK}|(?<=\bon )|(?<=\buntil )|(?<=\btill )|(?<=\bevery ))(?<!\bi last )(?<!\bwe last )"
    rf"{_WORDLIKE_DAY}(?:{_ENDS}|{_TIME_FOLLOWS}|(?= (?:for|to|from|with)\b)){_OF_WEEK}",
    _WORDLIKE_DAYS,
)
@_rule(rf"(?<!\bthe )(?<!')(?P<shift>)\b(?!(?:sat|wed) at ){_WORDLIKE_DAY}{_TIME_FOLLOWS}{_OF_WEEK}", _WORDLIKE_DAYS)
@_rule(rf"\A(?P<shift>){_WORDLIKE_DAY}(?=[.!]?\Z)(?P<after>)", _WORDLIKE_DAYS)
@_rule(
    rf"(?P<shift>)(?<![\w'@/.])(?P<day>Mon|Wed|Sat|(?:(?<=\bfor )|(?<=\bor )|(?<=Sat and ))Sun)"
    rf"(?:{_ENDS}|(?= (?:for|to|from|with)\b|-[A-Z]))(?P<after>)",
    _WORDLIKE_DAYS,
    sees_case=True,
)
@_rule(
    r"(?P<shift>(?<!一)下下|上上|(?<!一)下|[上本这])?个?(?:周|星期|礼拜)的?(?P<day>[一二三四五六日天])(?P<after>)",
    "周 期 拜",
)
def _weekday(match: re.Match[str], now: datetime) -> Moment:
    name = match["day"].lower()
    word = match["shift"] or match["after"]
    weekday = (
        [each[:3] for each in WEEKDAYS].index(name[:3]) if name.isascii() else min("一二三四五六日天".index(name), 6)
    )
    shift = _SHIFTS.get(word, 0)
    today = now.date()
    in_week = today + timedelta(weekday - today.weekday() + 7 * shift)
    ahead = today + timedelta((weekday - today.weekday() - 1) % 7 + 1)
    behind = today - timedelta((today.weekday() - weekday - 1) % 7 + 1)
    if shift and (not name.isascii() or "week" in match[0]):
        # On a Sunday, some count the week that has just begun.
        days = [in_week, *([in_week + timedelta(7)] if today.weekday() == 6 else [])]
    elif shift:
        days = [behind if shift < 0 else ahead, in_week]
    else:
        days = [in_week, ahead] if in_week >= today else [ahead, in_week]
    return Moment(tuple(dict.fromkeys(days)), stated="relative")


@_rule(
    r"\b(day after tomorrow|day before yesterday|tomorrow|yesterday|last night|today|tonight"
    r"|this(?= morning| afternoon| evening))\b",
    "tomorrow yesterday night today tonight morning afternoon evening",
)
@_rule(r"(大后|大前|[今明昨]|(?<![之以最然目提])[后前])(?:[天日]|(?<=[今明昨])(?=[早晚夜]))", "今 明 昨 后 前")
def _near_day(match: re.Match[str], now: datetime) -> Moment:
    return Moment((now.date() + timedelta(_NEAR_DAYS.get(match[1], 0)),), stated="relative")


@_rule(rf"\b(?:in|after) (?P<count>{COUNT}) {_SPAN}(?P<back>)", _SPAN_HINTS)
@_rule(rf"\b(?P<count>{COUNT}) {_SPAN} (?:(?P<back>ago)|from (?:now|today)|later)", "ago now today later")
@_rule(rf"(?P<count>{_N}|半){_CHINESE_SPAN}[之以]?(?:(?P<back>前)|后)", "前 后")
def _offset(match: re.Match[str], now: datetime) -> Moment:
    unit = _UNITS.get(match["unit"], match["unit"])
    then = _moved(now, count_value(match["count"]) * (-1 if match["back"] else 1), unit)
    times = (then.time().replace(second=0, microsecond=0),) if unit in ("minute", "hour") else ()
    return Moment((then.date(),), times, stated="relative")


@_rule(rf"\b(?:(?P<back>last|past|previous)|next|coming|within) (?P<count>{COUNT}|few) {_SPAN}", _SPAN_HINTS)
@_rule(rf"(?:(?P<back>过去|最近|近|前)|未来|接下来|今后)的?这?(?P<count>{_N}|半|几){_CHINESE_SPAN}", "过 近 前 来 后")
def _stretch(match: re.Match[str], now: datetime) -> Moment:
    count = 5 if match["count"] in ("few", "几") else count_value(match["count"])
    then = _moved(now, -count if match["back"] else count, _UNITS.get(match["unit"], match["unit"]))
    first, last = sorted((now.date(), then.date()))
    return Moment((first,), until=last, stated="relative")


@_rule(rf"(?:\b(?P<shift>this|next|last) )?{_MONTH}(?:,? (?:of )?(?P<year>[12]\d{{3}})\b)?", _MONTH_HINTS)
@_rule(rf"(?:{_CHINESE_YEAR})?(?P<month>{_N}) ?月", "月")
@_rule(r"(?<![\d/-])(?P<month>[01]?\d)[-/](?P<year>(?:19|20)\d\d)\b(?P<shift>)", "0")
@_rule(r"\b(?P<year>(?:19|20)\d\d)[-/](?P<month>[01]\d)\b(?![-/]\d)(?P<shift>)", "0")
def _month(match: re.Match[str], now: datetime) -> Moment | None:
    is_word = match["month"] == "may" or (len(match["month"]) == 3 and match["month"].isascii())
    if is_word and not match["year"] and not match.string.endswith(("in ", "of ", "to ", "for "), 0, match.start()):
        return None
    days, until = _months(date(_year(match, now), _number(match["month"]), 1), 1)
    return Moment(days, until=until, stated="fully" if match["year"] else "no year")


@_rule(rf"\b(?:q(?P<short>[1-4])|(?P<long>first|second|third|fourth|[1-4]\w\w) quarter)\b{_YEAR}", "q quarter")
@_rule(rf"(?:{_CHINESE_YEAR})?(?:第?(?P<long>[一二三四1-4])个?季度|q(?P<short>[1-4]))", "季 q")
def _quarter(match: re.Match[str], now: datetime) -> Moment:
    days, until = _months(date(_year(match, now), _number(match["short"] or match["long"]) * 3 - 2, 1), 3)
    return Moment(days, until=until, stated="fully" if match["year"] else "no year")


@_rule(
    r"\b(?P<shift>this|current|next|last|past|previous|coming|the|end of) (?P<unit>weekend|week|month|quarter|year)\b",
    "weekend week month quarter year",
)
@_rule(
    r"(?P<shift>(?<!一)下下|上上|(?<!一)下|[上本这当]|(?=周末|月[底初末]|年[底初末]))一?个?(?P<unit>周末|周|星期|月|季度|年)",
    "周 期 月 季 年",
)
@_rule(r"(?P<shift>[今明去前后])(?P<unit>年)", "年")
def _near_period(match: re.Match[str], now: datetime) -> Moment:
    unit = _UNITS.get(match["unit"], match["unit"])
    shift = _SHIFTS.get(match["shift"], 0)
    today = now.date()
    if unit.startswith("week"):
        monday = today + timedelta(7 * shift - today.weekday())
        first = monday + timedelta(5 if unit == "weekend" else 0)
        last = monday + timedelta(6)
    else:
        size = {"month": 1, "quarter": 3, "year": 12}[unit]
        start = date(today.year, (today.month - 1) // size * size + 1, 1)
        (first,), last = _months(add_months(start, shift * size), size)
    if unit == "weekend" or not shift:
        return Moment((first,), until=last, stated="relative")
    # "The last month" may also be the one that ends today.
    rolling = _moved(now, shift * (3 if unit == "quarter" else 1), "month" if unit == "quarter" else unit).date()
    return Moment((first, rolling, today), until=last, stated="relative")


@_rule(rf"\b(?P<half>first|second) half(?: of)?(?: the year)?{_YEAR}", "half")
@_rule(rf"(?:{_CHINESE_YEAR})?(?P<half>[上下])半年", "半")
def _half_year(match: re.Match[str], now: datetime) -> Moment:
    days, until = _months(date(_year(match, now), 1 if match["half"] in ("first", "上") else 7, 1), 6)
    return Moment(days, until=until, stated="fully" if match["year"] else "no year")


@_rule(r"\b(?P<first>(?:19|20)\d\d) ?(?:-|to|and|through) ?(?P<last>(?:19|20)\d\d)\b", "0 to and through")
@_rule(r"\b(?P<first>(?:19|20)\d\d)年?[到至](?P<last>(?:19|20)\d\d)年", "到 至")
@_rule(r"\b(?P<first>(?:1\d|20)\d0)(?:'?s\b|年代)(?P<last>)", "s 代")
def _years(match: re.Match[str], now: datetime) -> Moment:
    first = int(match["first"])
    last = int(match["last"] or first + (99 if first % 100 == 0 and first < 2000 else 9))
    return Moment((date(first, 1, 1),), until=date(last, 12, 31))


@_rule(rf"\b(?P<count>[12]?\d(?:st|nd|rd|th)|{ORDINAL})[ -]century(?P<decade>)", "century")
@_rule(rf"(?P<count>{_N}|上|本)个?世纪的?(?:(?P<decade>{_N})年代)?", "纪")
def _century(match: re.Match[str], now: datetime) -> Moment:
    first = 100 * ({"上": 20, "本": 21}.get(match["count"]) or _number(match["count"])) - 100
    if match["decade"]:
        first += _number(match["decade"])
    # Some count a century from 1701 to 1800.
    return Moment((date(max(first, 1), 1, 1),), until=date(first + (9 if match["decade"] else 100), 12, 31))


@_rule(rf"\b(?P<season>{'|'.join(_SEASONS)})(?: of)? (?P<year>[12]\d{{3}})\b(?P<shift>)", " ".join(_SEASONS))
@_rule(rf"{_CHINESE_YEAR}(?P<season>[春夏秋冬])[天季]", "春 夏 秋 冬")
def _season(match: re.Match[str], now: datetime) -> Moment:
    days, until = _months(date(_year(match, now), _SEASONS[match["season"]], 1), 3)
    return Moment(days, until=until)


@_rule("|".join(_HOLIDAYS), "christmas halloween valentine year 诞 旦 庆 动 情")
def _holiday(match: re.Match[str], now: datetime) -> Moment:
    days = _valid(*((now.year + shift, *_HOLIDAYS[match[0]]) for shift in (0, 1, -1)))
    return Moment(tuple(sorted(days, key=lambda day: day < now.date())), stated="no year")


@_rule(r"\b(?:the|on|for|from|to|until|till|by) (?P<day>[0-3]?\d(?:st|nd|rd|th))\b", "st nd rd th")
@_rule(rf"(?<![\da-z])(?P<day>{_N})[日号](?![线楼房门院店机])", "日 号")
def _day_alone(match: re.Match[str], now: datetime) -> Moment | None:
    months = [add_months(now.date(), shift) for shift in (0, 1, -1)]
    days = _valid(*((month.year, month.month, _number(match["day"])) for month in months))
    return Moment(tuple(sorted(days, key=lambda day: day < now.date())), stated="no month") if days else None


# Rules for times of day

_PARTS = {"morning": (5, 12), "afternoon": (12, 18), "evening": (17, 24), "night": (18, 24), "tonight": (18, 24)}
_PARTS |= {"凌晨": (0, 6), "清晨": (4, 9), "早上": (5, 12), "早晨": (5, 12), "上午": (5, 12), "中午": (11, 14)}
_PARTS |= {"下午": (12, 19), "傍晚": (16, 20), "晚上": (17, 24), "夜里": (18, 24), "早": (5, 12), "晚": (17, 24)}
_CHINESE_PART = "|".join(name for name in _PARTS if not name.isascii())
_HALF = r" ?(?P<half>[ap]\.?m\b\.?|in the (?:morning|afternoon|evening)|at night)"
_HOUR = rf"(?P<hour>[012]?\d|{CARDINAL})"
_NO_UNIT = (
    r"(?![\d%/]|[.,:]\d| ?(?:percent|dollar|euro|yuan|each|per\b|degree|°|k?m\b|mph|year|day|hour|min)"
    r"| [a-z]{3,}s (?:an?|per|each)\b)"  # "At 3 towels a room" is a rate.
)


def _readings(hour: int, minute: int, half: str | None, *, either: bool) -> Moment:
    """`half` holds the words that say which half of the day is meant. With none and `either`, both may be."""
    if half and hour <= 12:
        part_starts, _ = _PARTS.get(half.split()[-1], (0, 0))  # The last word of "in the evening".
        late = half.startswith("p") or part_starts >= 12
        if half == "中午":
            late = hour < 6 or hour == 12
        elif hour == 12 and not half.isascii():
            late = half in ("下午", "上午")
        hours = [hour % 12 + (12 if late else 0)]
    elif either and 1 <= hour <= 11:
        hours = [hour + 12, hour] if hour < 8 else [hour, hour + 12]
    else:
        hours = [0 if hour == 24 else hour]
    return Moment(times=tuple(time(each, minute) for each in hours))


def _offset_in(words: str) -> timedelta:
    """Of "+08:00", "utc-5" or "z"."""
    if not (match := _OFFSET.search(words)):
        return timedelta()
    size = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
    if size >= timedelta(1):
        raise ValueError(words)
    return -size if match[1] == "-" else size


def _before_the_hour(hour: int, minutes: int, half: str | None) -> Moment:
    """The half of the day is that of the hour which is named: a quarter to 12 pm is 11:45."""
    named = _readings(hour, 0, half, either=True).times
    return Moment(times=tuple((datetime.combine(NO_CLOCK, each) - timedelta(minutes=minutes)).time() for each in named))


@_rule(
    r"(?<![\d:.])(?P<hour>[012]?\d)(?=:| ?[ap]m)(?::(?P<minute>[0-5]\d)(?::[0-6]\d)?)? ?(?P<half>[ap]m)?"
    r" ?\(?(?P<zone>(?:utc|gmt)(?:[+-][01]?\d(?::?[0-5]\d)?)?)\b",
    "utc gmt",
)
def _zoned(match: re.Match[str], now: datetime) -> Moment:
    moment = _readings(int(match["hour"]), int(match["minute"] or 0), match["half"], either=False)
    return replace(moment, offset=_offset_in(match["zone"]))


_SHORT_BY = rf"差(?:(?P<quarter>一刻)钟?|(?P<minute>{CHINESE_COUNT})分钟?)"


@_rule(rf"(?:(?P<half>{_CHINESE_PART})的? ?)?{_SHORT_BY}到?(?P<hour>{CHINESE_COUNT})点钟?", "差")
@_rule(rf"(?:(?P<half>{_CHINESE_PART})的? ?)?(?<![\d.])(?P<hour>{CHINESE_COUNT})点钟?{_SHORT_BY}", "差")
def _chinese_to_hour(match: re.Match[str], now: datetime) -> Moment:
    minutes = 15 if match["quarter"] else int(count_value(match["minute"]))
    return _before_the_hour(int(count_value(match["hour"])), minutes, match["half"])


@_rule(
    rf"(?:(?P<half>{_CHINESE_PART})的? ?)?(?<![\d.])(?P<hour>{CHINESE_COUNT}) ?(?:点钟?|时(?![间候区])|:(?=\d\d))"
    rf"(?:(?:过(?=一刻|{CHINESE_COUNT}分))?(?:(?P<part>半|一刻|三刻)|(?:零(?=\d))?(?P<minute>{CHINESE_COUNT})分?(?::\d\d)?))?",
    "点 时 午 早 晚 晨 夜",
)
def _chinese(match: re.Match[str], now: datetime) -> Moment | None:
    if match[0] == "一点" and not match.string.endswith(("天", "到", "至", "在"), 0, match.start()):
        return None  # "A little".
    minute = {"半": 30, "一刻": 15, "三刻": 45}.get(match["part"]) or count_value(match["minute"] or "0")
    return _readings(int(count_value(match["hour"])), int(minute), match["half"], either=match["hour"][0] != "0")


@_rule(
    rf"\b(?P<part>half|quarter|(?:five|ten|twenty|twenty-five|[12]?[05])(?= past))"
    rf" (?P<side>past|to) {_HOUR}\b(?:{_HALF})?",
    "past quarter",
)
def _around_hour(match: re.Match[str], now: datetime) -> Moment:
    offset = {"half": 30, "quarter": 15}.get(match["part"]) or int(count_value(match["part"]))
    hour = int(count_value(match["hour"]))
    if match["side"] == "to":
        return _before_the_hour(hour, offset, match["half"])
    return _readings(hour, offset, match["half"], either=True)


@_rule(
    rf"(?<![\d:.]){_HOUR}(?:[:. ](?P<minute>[0-5]\d|fifteen|thirty|forty-five)(?::\d\d)?)?{_HALF}",
    "am pm m morning afternoon evening night",
)
@_rule(
    # "9:00-10:00" is a range, so a minus starts an offset only after seconds or in a timestamp.
    r"(?<![\d:])(?P<hour>[012]?\d):(?P<minute>[0-5]\d)(?P<seconds>:[0-6]\d(?:\.\d+)?)?"
    r"(?P<zone>z\b|(?(seconds)|(?:(?<=\dt\d\d:\d\d)|(?=\+)))[+-][01]\d:?\d\d(?!:))?(?!\d)(?P<half>)",
    ":",
)
@_rule(
    r"(?:(?<=\bat )|(?<=\buntil )|(?<=\btill ))(?P<hour>[012]?\d)\.(?P<minute>[0-5][05])"
    rf"(?:{_ENDS}|(?= (?:tonight|today|tomorrow|this|next|on|for|with|until|till|{'|'.join(WEEKDAYS)})\b))(?P<half>)",
    "at until till",
)
@_rule(rf"\b{_HOUR}(?P<minute>)(?P<half>) o'? ?clock", "clock oclock")
def _clock(match: re.Match[str], now: datetime) -> Moment:
    hour = int(count_value(match["hour"]))
    minute = int(count_value(match["minute"] or "0"))
    if "zone" in match.re.groupindex and match["zone"]:
        return replace(_readings(hour, minute, None, either=False), offset=_offset_in(match["zone"]))
    return _readings(hour, minute, match["half"], either=match["hour"][0] != "0" and match[0].count(":") < 2)


@_rule(rf"\b(?:at|until|till) {_HOUR}(?: (?P<minute>fifteen|thirty|forty-five))?\b{_NO_UNIT}", "at until till")
@_rule(
    r"(?<![\d:.-])(?P<hour>[012]?\d)(?P<minute>)"
    r"(?= ?(?:-|~|to|and|到|至) ?[012]?\d(?::\d\d| ?[ap]\.?m\b| in the [mae]|点))",
    "am pm m morning afternoon evening : 点",
)
@_rule(
    rf"\b(?:around|about|by|before|after|from|for) {_HOUR}(?P<minute>)(?= (?:tonight|today|tomorrow|this|next|on)\b)",
    "tonight today tomorrow this next on",
)
@_rule(
    rf"(?:(?<=morning )|(?<=afternoon )|(?<=evening )|(?<=night )){_HOUR}(?P<minute>)\b{_NO_UNIT}",
    "morning afternoon evening night",
)
@_rule(r"(?<=\bfrom )(?P<hour>1?\d)(?P<minute>)(?= ?(?:-|to) ?1?\d\b(?![%/.,:]\d))", "from")
@_rule(
    rf"(?:(?<=from \d-)|(?<=from 1\d-)|(?<=from \d to )|(?<=from 1\d to ))(?P<hour>1?\d)(?P<minute>)\b{_NO_UNIT}",
    "from",
)
def _bare_hour(match: re.Match[str], now: datetime) -> Moment:
    return _readings(int(count_value(match["hour"])), int(count_value(match["minute"] or "0")), None, either=True)


@_rule(r"\b(noon|midday|midnight)\b|(中午|正午|午夜)", "noon midday midnight 午")
def _named(match: re.Match[str], now: datetime) -> Moment:
    return Moment(times=(time(0 if match[0] in ("midnight", "午夜") else 12),))


@_rule(r"\b(morning|afternoon|evening|night)s?\b", "morning afternoon evening night mornings afternoons evenings")
@_rule(r"(凌晨|清晨|早上|早晨|上午|下午|傍晚|晚上|夜里|(?<=[今明昨])[早晚])", "晨 早 午 晚 夜")
def _part_of_day(match: re.Match[str], now: datetime) -> Moment:
    return Moment(hours=_PARTS[match[1]])
