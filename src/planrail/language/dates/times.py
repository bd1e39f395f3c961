"""The ways to write a time of day."""

import re
from dataclasses import replace
from datetime import datetime, time, timedelta

from planrail.language.dates.days import WEEKDAYS
from planrail.language.dates.moment import NO_CLOCK, Moment
from planrail.language.dates.rules import ENDS, RuleBook
from planrail.language.numbers import CARDINAL, CHINESE_COUNT, count_value

TIMES = RuleBook()
_rule = TIMES.rule

_OFFSET = re.compile(r"([+-])(\d\d?):?(\d\d)?")
_PARTS = {"morning": (5, 12), "afternoon": (12, 18), "evening": (17, 24), "night": (18, 24), "tonight": (18, 24)}
_PARTS |= {"凌晨": (0, 6), "清晨": (4, 9), "早上": (5, 12), "早晨": (5, 12), "上午": (5, 12), "中午": (11, 14)}
_PARTS |= {"下午": (12, 19), "傍晚": (16, 20), "晚上": (17, 24), "夜里": (18, 24), "早": (5, 12), "晚": (17, 24)}
_CHINESE_PART = "|".join(name for name in _PARTS if not name.isascii())
_HALF = r" ?(?P<half>[ap]\.?m\b\.?|in the (?:morning|afternoon|evening)|at night)"
_HOUR = rf"(?P<hour>[012]?\d|{CARDINAL})"
_SPELLED_MINUTE = rf"(?:oh[ -]|(?=ten|eleven|twelve|[a-z]+t(?:een|y))){CARDINAL}"
_DAY_FOLLOWS = rf"(?= (?:tonight|today|tomorrow|this|next|on|for|with|until|till|{'|'.join(WEEKDAYS)})\b)"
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
    rf"(?<![\d:.]){_HOUR}(?:[:. ](?P<minute>[0-5]\d|{_SPELLED_MINUTE})(?::\d\d)?)?{_HALF}",
    "am pm m morning afternoon evening night",
)
@_rule(r"(?=\d{3})(?<![\w:.,#$])(?P<hour>1[0-2]|0?[1-9])(?P<minute>[0-5]\d) ?(?P<half>[ap]\.?m\b\.?)", "am pm m")
@_rule(
    # "9:00-10:00" is a range, so a minus starts an offset only after seconds or in a timestamp.
    r"(?<![\d:])(?P<hour>[012]?\d):(?P<minute>[0-5]\d)(?P<seconds>:[0-6]\d(?:\.\d+)?)?"
    r"(?P<zone>z\b|(?(seconds)|(?:(?<=\dt\d\d:\d\d)|(?=\+)))[+-][01]\d:?\d\d(?!:))?(?!\d)(?P<half>)",
    ":",
)
@_rule(
    r"(?:(?<=\bat )|(?<=\buntil )|(?<=\btill ))(?P<hour>[012]?\d)\.(?P<minute>[0-5][05])"
    rf"(?:{ENDS}|{_DAY_FOLLOWS})(?P<half>)",
    "at until till",
)
@_rule(
    # By itself, 1h45 is a length of time.
    r"(?:(?<=\bat )|(?<=\buntil )|(?<=\btill )|(?<![\w.-])(?=0\d|1[3-9]|2[0-3]))"
    r"(?P<hour>[012]?\d)h(?P<minute>[0-5]\d)\b(?! ?m(?:in\w*)?\b)(?P<half>)",
    "h",
)
@_rule(
    rf"\b(?!\w+t(?:een|y))(?<!ty[ -])(?P<hour>{CARDINAL})[ -](?P<minute>{_SPELLED_MINUTE})"
    rf"(?:{ENDS}|{_DAY_FOLLOWS})(?P<half>)",
    "oh ten fifteen twenty thirty forty fifty",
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
