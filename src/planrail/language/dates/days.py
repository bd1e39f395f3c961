"""The ways to write a day or a period."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta

from planrail.language.dates.moment import Moment, add_months
from planrail.language.dates.rules import ENDS, RuleBook
from planrail.language.numbers import CHINESE_COUNT, COUNT, ORDINAL, count_value

DAYS = RuleBook()
_rule = DAYS.rule

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905

_MONTH_HINTS = " ".join([*MONTHS, *(name[:3] for name in MONTHS), "sept"])
_MONTH = rf"\b(?P<month>{_MONTH_HINTS.replace(' ', '|')})\b\.?"
_DAY = rf"(?:[0-3]?\d(?:st|nd|rd|th)?|{ORDINAL})\b"
_YEAR = r"(?:,? (?:of |in )?(?P<year>[12]\d{3})\b|,? (?:of )?(?P<shift>this|next|last) year)?"
_NO_DAY = r"(?:0\d|3[2-9]|[4-9]\d)"
_YEAR_OF_A_DAY = (
    rf"(?:(?:,? '|(?<=[a-z])(?:-|,? (?={_NO_DAY}{ENDS})))(?P<short>\d\d)\b(?![:/-]\d)"
    rf"|(?=, (?P<perhaps>{_NO_DAY}){ENDS})|{_YEAR})"
)
"""The 85 of "March 2nd, 85" is a year. That of "March 2, 85" may be the next cell of a row."""
_TO = r" ?(?:-|to|and|or|through|until|till) ?(?:the )?"
_N = CHINESE_COUNT
_CHINESE_YEAR = (
    r"(?:(?P<year>[12]\d{3}|[一二][零〇一二三四五六七八九]{3}"
    rf"|(?<![\d.])(?:\d\d|[零〇一二三四五六七八九]{{2}})(?=年{_N}月)) ?年|(?P<shift>[今明去前后])年)的? ?"
)
_CHINESE_SHIFT = r"(?P<shift>(?<!一)下下|上上|(?<!一)下|[上本这])"
_CHINESE_DAY_ENDS = r"(?=$|[，。;!?](?!\d)|[之以]?[前后]|[上中下]午|[早晚]上|那天|当天)"
"""The 十五 of 本月十五单 is a count."""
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
    rf"(?! (?!{_NO_DAY}{ENDS})\d\d?\b){_YEAR_OF_A_DAY}",
    _MONTH_HINTS,
)
@_rule(rf"{_MONTH} ?(?:the )?(?P<day>{_DAY})(?:{_TO}(?P<last>{_DAY})(?!:\d| ?[ap]m))?{_YEAR_OF_A_DAY}", _MONTH_HINTS)
@_rule(
    rf"(?<![\w-])(?P<day>[0-3]?\d)(?P<month>{_MONTH_HINTS.replace(' ', '|')})"
    r"(?:(?P<year>[12]\d{3})|(?P<short>\d\d))?(?![\w-])(?P<last>)(?P<shift>)",
    _MONTH_HINTS,
)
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
@_rule(rf"{_CHINESE_SHIFT}个?月的?(?P<day>{_N})(?:[日号]|{_CHINESE_DAY_ENDS})", "月")
def _day_of_near_month(match: re.Match[str], now: datetime) -> Moment:
    month = add_months(now.date(), _SHIFTS.get(match["shift"], 0))
    return Moment((month.replace(day=_number(match["day"])),), stated="relative")


def _weekday_number(name: str) -> int:
    return [each[:3] for each in WEEKDAYS].index(name[:3]) if name.isascii() else min("一二三四五六日天".index(name), 6)


_CHINESE_WEEKDAY = r"(?:周|星期|礼拜)的?(?P<day>[一二三四五六日天])"


@_rule(
    rf"\b(?P<place>last|{_DAY}) (?P<day>{'|'.join(WEEKDAYS)}) (?:of|in) "
    rf"(?:(?:the |(?=this|next|last))(?:(?P<near>this|next|last) )?month\b|{_MONTH}{_YEAR})",
    f"month {_MONTH_HINTS}",
)
@_rule(
    rf"(?:(?P<near>下下|上上|[下上本这])个?|(?:{_CHINESE_YEAR})?(?P<month>{_N}))月份?的?"
    rf"(?P<place>最后一|第[1-5一二三四五])个{_CHINESE_WEEKDAY}",
    "最 第",
)
def _weekday_of_month(match: re.Match[str], now: datetime) -> Moment | None:
    def day_in(first: date) -> date:
        start = first + timedelta((_weekday_number(match["day"]) - first.weekday()) % 7)
        days = [day for week in range(5) if (day := start + timedelta(weeks=week)).month == first.month]
        if match["place"] in ("last", "最后一"):
            return days[-1]
        return start.replace(day=start.day + 7 * (_number(match["place"].removeprefix("第")) - 1))

    if match["month"]:
        first = date(_year(match, now), _number(match["month"]), 1)
    else:
        first = add_months(now.date().replace(day=1), _SHIFTS.get(match["near"], 0))
    day = day_in(first)
    if day >= now.date() or match["near"] or match["year"] or match["shift"]:
        return Moment((day,), stated="relative")
    # One that has passed may mean the coming one.
    return Moment((day_in(add_months(first, 12 if match["month"] else 1)), day), stated="relative")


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
    rf"{_WORDLIKE_DAY}(?:{ENDS}|{_TIME_FOLLOWS}|(?= (?:for|to|from|with)\b)){_OF_WEEK}",
    _WORDLIKE_DAYS,
)
@_rule(rf"(?<!\bthe )(?<!')(?P<shift>)\b(?!(?:sat|wed) at ){_WORDLIKE_DAY}{_TIME_FOLLOWS}{_OF_WEEK}", _WORDLIKE_DAYS)
@_rule(rf"\A(?P<shift>){_WORDLIKE_DAY}(?=[.!]?\Z)(?P<after>)", _WORDLIKE_DAYS)
@_rule(
    rf"(?P<shift>)(?<![\w'@/.])(?P<day>Mon|Wed|Sat|(?:(?<=\bfor )|(?<=\bor )|(?<=Sat and ))Sun)"
    rf"(?:{ENDS}|(?= (?:for|to|from|with)\b|-[A-Z]))(?P<after>)",
    _WORDLIKE_DAYS,
    sees_case=True,
)
@_rule(
    rf"{_CHINESE_SHIFT}?个?{_CHINESE_WEEKDAY}(?P<after>)",
    "周 期 拜",
)
def _weekday(match: re.Match[str], now: datetime) -> Moment:
    name = match["day"].lower()
    word = match["shift"] or match["after"]
    weekday = _weekday_number(name)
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
