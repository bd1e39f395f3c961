"""Rules for times of day, in English and Chinese."""

import re
from datetime import datetime, time

from planrail.language.moments import Moment, Rules
from planrail.language.numerals import CARDINAL, CHINESE_COUNT, count_value

_PARTS = {"morning": (5, 12), "afternoon": (12, 18), "evening": (17, 24), "night": (18, 24), "tonight": (18, 24)}
_PARTS |= {"凌晨": (0, 6), "清晨": (4, 9), "早上": (5, 12), "早晨": (5, 12), "上午": (5, 12), "中午": (11, 14)}
_PARTS |= {"下午": (12, 19), "傍晚": (16, 20), "晚上": (17, 24), "夜里": (18, 24), "早": (5, 12), "晚": (17, 24)}
_CHINESE_PART = "|".join(name for name in _PARTS if not name.isascii())
_HALF = r" ?(?P<half>[ap]\.?m\b\.?|in the (?:morning|afternoon|evening)|at night)"
_HOUR = rf"(?P<hour>[012]?\d|{CARDINAL})"
_NO_UNIT = (
    r"(?![\d%:/]|[.,]\d| ?(?:percent|dollar|euro|yuan|each|per\b|degree|°|k?m\b|mph|year|day|hour|min)"
    r"| [a-z]{3,}s (?:an?|per|each)\b)"  # "At 3 towels a room" is a rate.
)

RULES = Rules()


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


@RULES.add(
    rf"(?:(?P<half>{_CHINESE_PART})的? ?)?(?<![\d.])(?P<hour>{CHINESE_COUNT}) ?(?:点钟?|时(?![间候区])|:(?=\d\d))"
    rf"(?:(?P<part>半|一刻|三刻)|(?P<minute>{CHINESE_COUNT})分?(?::\d\d)?)?",
    "点 时 午 早 晚 晨 夜",
)
def _chinese(match: re.Match[str], now: datetime) -> Moment | None:
    if match[0] == "一点" and not match.string.endswith(("天", "到", "至", "在"), 0, match.start()):
        return None  # "A little".
    minute = {"半": 30, "一刻": 15, "三刻": 45}.get(match["part"]) or count_value(match["minute"] or "0")
    return _readings(int(count_value(match["hour"])), int(minute), match["half"], either=match["hour"][0] != "0")


@RULES.add(
    rf"\b(?P<part>half|quarter|(?:five|ten|twenty|twenty-five|[12]?[05])(?= past))"
    rf" (?P<side>past|to) {_HOUR}\b(?:{_HALF})?",
    "past quarter",
)
def _around_hour(match: re.Match[str], now: datetime) -> Moment:
    offset = {"half": 30, "quarter": 15}.get(match["part"]) or int(count_value(match["part"]))
    minutes = int(count_value(match["hour"])) * 60 + (offset if match["side"] == "past" else -offset)
    return _readings(*divmod(minutes, 60), match["half"], either=True)


@RULES.add(
    rf"(?<![\d:.]){_HOUR}(?:[:. ](?P<minute>[0-5]\d|fifteen|thirty|forty-five)(?::\d\d)?)?{_HALF}",
    "am pm m morning afternoon evening night",
)
@RULES.add(
    r"(?<![\d:])(?P<hour>[012]?\d):(?P<minute>[0-5]\d)(?::[0-6]\d(?:\.\d+)?(?:[+-]\d\d:?\d\d(?!:))?)?(?:z\b)?(?!\d)"
    r"(?P<half>)",
    ":",
)
@RULES.add(
    r"(?<=\bat )(?P<hour>[012]?\d)\.(?P<minute>[0-5][05])(?= (?:tonight|today|tomorrow|this|next|on)\b)(?P<half>)", "at"
)
@RULES.add(rf"\b{_HOUR}(?P<minute>)(?P<half>) o'? ?clock", "clock oclock")
def _clock(match: re.Match[str], now: datetime) -> Moment:
    hour, minute = int(count_value(match["hour"])), int(count_value(match["minute"] or "0"))
    return _readings(hour, minute, match["half"], either=match["hour"][0] != "0" and match[0].count(":") < 2)


@RULES.add(rf"\b(?:at|until|till) {_HOUR}(?: (?P<minute>fifteen|thirty|forty-five))?\b{_NO_UNIT}", "at until till")
@RULES.add(
    r"(?<![\d:.-])(?P<hour>[012]?\d)(?P<minute>)"
    r"(?= ?(?:-|~|to|and|到|至) ?[012]?\d(?::\d\d| ?[ap]\.?m\b| in the [mae]|点))",
    "am pm m morning afternoon evening : 点",
)
@RULES.add(
    rf"\b(?:around|about|by|before|after|from|for) {_HOUR}(?P<minute>)(?= (?:tonight|today|tomorrow|this|next|on)\b)",
    "tonight today tomorrow this next on",
)
@RULES.add(
    rf"(?:(?<=morning )|(?<=afternoon )|(?<=evening )|(?<=night )){_HOUR}(?P<minute>)\b{_NO_UNIT}",
    "morning afternoon evening night",
)
@RULES.add(rf"\b(?:alarm|reminder) for {_HOUR}(?P<minute>)\b{_NO_UNIT}", "alarm reminder")
def _bare_hour(match: re.Match[str], now: datetime) -> Moment:
    return _readings(int(count_value(match["hour"])), int(count_value(match["minute"] or "0")), None, either=True)


@RULES.add(r"\b(noon|midday|midnight)\b|(中午|正午|午夜)", "noon midday midnight 午")
def _named(match: re.Match[str], now: datetime) -> Moment:
    return Moment(times=(time(0 if match[0] in ("midnight", "午夜") else 12),))


@RULES.add(r"\b(morning|afternoon|evening|night)s?\b", "morning afternoon evening night mornings afternoons evenings")
@RULES.add(r"(凌晨|清晨|早上|早晨|上午|下午|傍晚|晚上|夜里|(?<=[今明昨])[早晚])", "晨 早 午 晚 夜")
def _part_of_day(match: re.Match[str], now: datetime) -> Moment:
    return Moment(hours=_PARTS[match[1]])
