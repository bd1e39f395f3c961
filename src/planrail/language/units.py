"""Units, so that "2 hours" supports 120 and "5公里" supports 5000."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from math import log

# Each row: a unit's size in the first unit of its kind, then its spellings.
_TABLE = {
    "time": "1 second sec s 秒; 0.001 millisecond ms 毫秒; 60 minute min 分钟; 3600 hour hr h 小时 个小时 钟头 个钟头;"
    "86400 day night 天 晚; 604800 week 周 星期 个星期; 2592000 month 个月; 31536000 year yr 年",
    "length": "1 meter metre m 米; 0.001 millimeter millimetre mm 毫米; 0.01 centimeter centimetre cm 厘米 公分;"
    "1000 kilometer kilometre km 公里 千米; 0.0254 inch inches \" 英寸; 0.3048 foot feet ft ' 英尺; 0.9144 yard;"
    "1609.344 mile mi 英里; 1e-9 nanometer nm 纳米; 1e-6 micrometer micron 微米",
    "mass": "1 gram g 克; 0.001 milligram mg 毫克; 1000 kilogram kilo kg 公斤 千克; 1e6 ton tonne 吨; 500 斤;"
    "453.59237 pound lb 磅; 28.349523 ounce oz 盎司",
    "volume": "1 liter litre l 升; 0.001 milliliter millilitre ml 毫升; 3.785412 gallon gal 加仑",
    "data": "1 byte; 1e3 kilobyte kb; 1e6 megabyte mb 兆; 1e9 gigabyte gb; 1e12 terabyte tb;"
    "1024 kib; 1048576 mib; 1073741824 gib",
    "money": "1 dollar usd euro eur yuan rmb cny 元 块 美元 欧元; 0.01 cent",
    "frequency": "1 hertz hz; 1e3 khz; 1e6 mhz; 1e9 ghz",
    "power": "1 watt w 瓦; 1e3 kilowatt kw 千瓦; 1e6 megawatt mw 兆瓦",
    "angle": "1 degree; 57.29577951 radian",
}
_CALENDAR = {"year": ((12, "month"), (52, "week")), "month": ((4, "week"), (31, "day"), (1 / 12, "year"))}
_PREFIXES = {"milli": 1e-3, "micro": 1e-6, "µ": 1e-6, "μ": 1e-6, "nano": 1e-9, "pico": 1e-12, "kilo": 1e3, "mega": 1e6}


@dataclass(frozen=True)
class Unit:
    name: str
    kind: str
    size: float


def _units() -> Iterator[tuple[str, Unit]]:
    for kind, rows in _TABLE.items():
        for size, *spellings in map(str.split, rows.split(";")):
            unit = Unit(spellings[0], kind, float(size))
            for spelling in spellings:
                yield spelling, unit
                if len(spelling) > 1 and spelling.isascii():
                    yield spelling + "s", unit


UNITS = dict(_units())
_BY_KIND = {kind: list(dict.fromkeys(unit for unit in UNITS.values() if unit.kind == kind)) for kind in _TABLE}
_IMPLIED = re.compile(
    r"\b(?:(?<!half )an?|the|this|past|last|next|coming|upcoming|previous|every|each|per|whole|full)[ -]"
    r"(minute|hour|day|night|week|fortnight|month|quarter|year|decade|century)\b|[上下本每这整全]个?(小时|天|周|星期|月|季度|年)"
)
_LONG_SPANS = {"fortnight": (2, "week"), "quarter": (3, "month"), "季度": (3, "month"), "月": (1, "month")}
_LONG_SPANS |= {"decade": (10, "year"), "century": (100, "year")}
_FOLLOWING = re.compile(
    r"[ -]?(°?[a-zµμ]+|[\u4e00-\u9fff]{1,3}|[%‰℃℉]|(?<=[0-9])'(?= ?[0-9])|(?<='[0-9])\"|(?<='[0-9]{2})\")"
)


def unit_after(folded: str, position: int) -> str:
    """The word that follows a number. Of Chinese text, only a known unit or the first character."""
    if not (match := _FOLLOWING.match(folded, position)):
        return ""
    word = match[1]
    if word[0] >= "\u4e00":
        return next((word[:size] for size in (3, 2) if word[:size] in UNITS), word[0])
    return "%" if word in ("percent", "pct", "percentile") or folded.startswith(" per cent", position) else word


def implied_lengths(folded: str) -> Iterator[tuple[float, Unit, str]]:
    """Lengths of time with no number: "an hour", "the past week", 上个月."""
    for match in _IMPLIED.finditer(folded):
        word = match[1] or match[2]
        count, name = _LONG_SPANS.get(word, (1, word))
        yield count + (0.5 if folded.startswith(" and a half", match.end()) else 0), UNITS[name], match[0]


def conversions(value: float, word: str) -> Iterator[tuple[float, Unit | None]]:
    """The same amount in other units, each with that unit where it has a name."""
    if word == "%":
        yield from (
            (share, None) for share in (value / 100, 1 - value / 100, 1 + value / 100, 100 - value, 100 + value)
        )
    elif word == "‰":
        yield value / 1000, None
    elif word == "折":
        paid = value / 10 if value < 10 else value / 100
        yield from ((share, None) for share in (paid, 1 - paid, paid * 100, 100 - paid * 100))
    elif word == "成":
        yield from ((value / 10, None), (value * 10, None))
    elif word in ("°c", "℃", "celsius"):
        yield from ((value * 1.8 + 32, None), (value + 273.15, None))
    elif word in ("°f", "℉", "fahrenheit"):
        yield (value - 32) / 1.8, None
    elif unit := UNITS.get(word):
        for other in _BY_KIND[unit.kind]:
            if other is not unit:
                ratio = unit.size / other.size
                yield value * ratio, other
                if unit.kind == "data":
                    yield value * 1024 ** round(log(ratio, 1000)), other  # A megabyte may be 1,024 kilobytes.
        if unit.kind == "time":
            yield from ((value * factor, UNITS[name]) for factor, name in _CALENDAR.get(unit.name, ()))
    else:
        yield from ((value * size, None) for prefix, size in _PREFIXES.items() if word.startswith(prefix))


def factors(word: str) -> list[float]:
    """The constants that a conversion from or to this unit multiplies or divides by."""
    if word in ("°", "℃", "℉", "celsius", "fahrenheit", "kelvin", "摄氏", "华氏"):
        return [9, 5, 32, 1.8, 273.15]
    if word in ("%", "percent", "percentage", "折", "百分"):
        return [100, 0.01]
    if not (unit := UNITS.get(word)):
        return []
    ratios = [amount for amount, _ in conversions(1, word)] + ([180, 360] if unit.kind == "angle" else [])
    return [each for ratio in ratios if ratio for each in (ratio, 1 / ratio) if 1e-3 <= each < 1e7]
