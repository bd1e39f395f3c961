"""The numbers in a text, such as 五十, 1.2万 and 15%, and their units, so that "2 hours" supports 120.

Chinese numerals are read here because cn2an refuses everyday amounts, such as 三点五万 and 九亿一.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from math import log

from text_to_num import alpha2digit  # type: ignore[import-untyped]

from planrail.language.notations import in_plain_notation, perhaps_grouped
from planrail.language.words import fold, word_set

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

_CHINESE_DIGITS = dict(
    zip("零〇一二三四五六七八九两俩仨幺壹贰叁肆伍陆柒捌玖", map(int, "001234567892231123456789"), strict=True)
)
_SMALL_UNITS = {"十": 10, "拾": 10, "百": 100, "佰": 100, "千": 1000, "仟": 1000}
_LARGE_UNITS = {"万": 10**4, "亿": 10**8}

_ONES = "one|two|three|four|five|six|seven|eight|nine"
_TEENS = "ten|eleven|twelve|thirteen|fourteen|fifteen|sixteen|seventeen|eighteen|nineteen"
_TENS = "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety"
_ORDINALS = "first|second|third|fourth|fifth|sixth|seventh|eighth|ninth|tenth|eleventh|twelfth|twentieth|thirtieth"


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


def _unit_after(folded: str, position: int) -> str:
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


_ORDINALS += "".join(f"|{teen}th" for teen in _TEENS.split("|") if teen.endswith("teen"))
_NUMBER_WORDS = frozenset("|".join([_ONES, _TEENS, _TENS, _ORDINALS]).split("|"))
CARDINAL = rf"(?:(?:{_TENS})(?:[ -](?:{_ONES}))?|{_TEENS}|{_ONES})"
ORDINAL = rf"(?:(?:(?:twenty|thirty)[ -])?(?:{_ORDINALS}))"
COUNT = rf"(?:[0-9]{{1,4}}(?:\.[0-9]{{1,2}})?|{CARDINAL}|a couple of|half an?|an?)"
CHINESE_COUNT = r"(?:[0-9]{1,4}|[零〇一二三四五六七八九十两]{1,4})"

_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "k": 10**3, "lakh": 10**5, "million": 10**6, "mn": 10**6}
_SCALES |= {"crore": 10**7, "billion": 10**9, "bn": 10**9, "trillion": 10**12, "百": 100, "千": 10**3, "万": 10**4}
_SCALES |= {"十万": 10**5, "百万": 10**6, "千万": 10**7, "亿": 10**8, "万亿": 10**12}
_MONEY_SCALES = {"m": 10**6, "b": 10**9, "t": 10**12}
_AMOUNTS = {"half": "0.5", "quarter": "0.25", "dozen": "12", "couple": "2", "pair": "2", "both": "2", "once": "1"}
_AMOUNTS |= {"twice": "2", "double": "2", "triple": "3", "thrice": "3", "single": "1", "half a dozen": "6"}

_DIGITS = re.compile(
    r"(?=[0-9.])(?:(?P<mixed>[0-9]{1,4}[万亿][0-9]{1,4}[千百]?(?![0-9.万])|[0-9]{1,3}千[0-9]百?(?![0-9百千万]|\.[0-9]))|"
    r"(?P<digits>(?:[0-9]{1,3}(?:,[0-9]{3}){1,8}(?![0-9])|[0-9]{1,60})(?:\.[0-9]{1,30})?|(?<![\w.])\.[0-9]{1,30})"
    r"(?P<exponent>e[+-]?[0-9]{1,2}(?![0-9a-z])| ?[x×*] ?10\^[+-]?[0-9]{1,2})?"
    r"(?: ?(?P<scale>(?:dozen|hundred|thousand|lakh|million|crore|billion|trillion|k|mn|bn)(?![a-z])"
    r"|万亿|[十百千]万|[万亿]|[百千](?![米克瓦卡分帕焦]))|(?P<letter>[mbt])(?![a-z]))?)"
)
_WORD = rf"(?:{ORDINAL}|{CARDINAL}|zero|hundred|thousand|million|billion)"
_WORDS = re.compile(
    rf"\b(?:(?P<amount>half a dozen|{'|'.join(_AMOUNTS)})|(?P<words>{_WORD}(?:(?: and | point |[ -]){_WORD}){{0,20}})"
    r"(?P<dozen> dozen)?)\b(?P<half> and a half)?"
)
_ARTICLE = re.compile(r" an?(?= )")
_BEFORE_UNIT = re.compile(r"(?:[0-9][ -]|per |/)$")
_WORD_HINTS = _NUMBER_WORDS | {*_AMOUNTS, "zero", "hundred", "thousand", "million", "billion"}
_LETTERS = re.compile(r"[a-z]+")
_DIGIT = re.compile(r"[0-9]")
_HAN_DIGITS = "".join(_CHINESE_DIGITS)
_CHINESE = re.compile(
    rf"(?P<percent>百分之)?(?P<number>[{_HAN_DIGITS}十拾][{_HAN_DIGITS}十百千万亿拾佰仟]{{0,30}}"
    rf"(?:点[{_HAN_DIGITS}]{{1,9}}(?![十刻分{_HAN_DIGITS}])[万亿]?)?|(?<=百分之)百)(?P<half>个半)?|(?<![点0-9])(?<![0-9]个)半"
)
_EITHER_DIGIT = re.compile(
    rf"(?<![{_HAN_DIGITS}点])(?:一[二两]|[二两]三|三[四五]|四五|五六|六七|七八|八九)(?![{_HAN_DIGITS}点])"
)
"""Two neighbouring digits give two numbers: 三四百 is 300 or 400."""
_ONE_DIGIT = "[1-9一二两三四五六七八九]"
_ANY_DIGIT = "[1-9一二两三四五六七八九壹贰叁肆伍陆柒捌玖]"
_WHOLE = rf"(?<![0-9.,{_HAN_DIGITS}十百千万拾佰仟])"
_YUAN = re.compile(
    rf"{_WHOLE}(?=[0-9{_HAN_DIGITS}十拾])"
    rf"(?:(?P<yuan>[0-9]{{1,9}}|[{_HAN_DIGITS}十百千万拾佰仟]{{1,16}})[块元圆](?!分))?"
    rf"(?:零?(?P<jiao>{_ANY_DIGIT})(?P<mark>[毛角])(?:(?P<fen>{_ANY_DIGIT})(?![斤个])分?)?"
    rf"|(?(yuan)(?:(?P<half>半)|[零0](?P<only_fen>{_ANY_DIGIT})分?|(?P<bare>{_ONE_DIGIT}))|(?!)))"
)
"""三块五, 两块五毛五, 五毛, 3块零5分"""
_SMALL_CHANGE = re.compile(rf"[毛角]|[块元圆](?:[零0半]|{_ONE_DIGIT})")
_BEFORE_CENTS = re.compile(r"(?: (?:dollar|euro)s?)?(?: and)? ")
_AFTER_MONEY = re.compile(r"$|[^\w.:%/~-]|\.(?![0-9])|[钱的吧吗呢啊了给到就是和也都整左]|一[斤个份张瓶件次本杯]|每")
_COUNTS_THINGS = re.compile(r"[0-9a-z.:%/~个斤份张瓶件次本杯只支条盒包袋箱位人天晚年月日号点折十百千万块元米克两]")
_NOT_COUNTS = word_set(
    "一下 一些 一起 一样 一直 一定 一般 一共 一切 一旦 一致 一点 一会 一半 "
    "统一 唯一 万一 同一 十分 零售 零件 零食 大陆 登陆 队伍"
)
_FRACTION = re.compile(
    r"(?<![0-9/.])([0-9]{1,3})/([1-9][0-9]{0,2})(?![0-9/])|([一二三四五六七八九十]{1,3})分之([一二三四五六七八九十]{1,3})"
)
_SPELLED_FRACTION = re.compile(
    rf"\b(?:(an?|{CARDINAL})[ -]|(?=half))(half|quarter|third|fourth|fifth|sixth|eighth|tenth)s?\b"
)
_LIST_MARK = re.compile(
    r"(?=[(#0-9])(?:^|(?<=[\s:;：；]))[(#]?([0-9]{1,2})(?:[.)](?=\s|[\u4e00-\u9fff])|、)", re.MULTILINE
)
_DIGIT_GROUPS = re.compile(
    r"(?<![\w.,:/+-])(?:[a-z]{2}[0-9]{2}(?: [a-z]{4})? |\+)?(?:\([0-9]{1,4}\) ?)?[0-9]{1,8}"
    r"(?:(?:[ -]| ?\([0-9]{1,4}\) ?)[0-9]{1,8}){1,8}(?![0-9a-z%]|[.,:/][0-9])",
    re.ASCII,
)
_CODE_LAYOUT = re.compile(
    r"[a-z+].*|\(?[0-9]{3}\)?[ -]?[0-9]{3,4}[ -][0-9]{4}|[0-9]{4}(?: [0-9]{4}){3,}(?: [0-9]{1,3})?"
    r"|[0-9]+(?:-[0-9]+){2,}|(?:.*[ (-])?0[0-9]{2,}[ )-].*|.*[ -]0[0-9]{3,}"
)
"""What sets a code apart from a row of numbers: a prefix, a phone's or a card's layout, dashes or a leading zero."""
_MIN_CODE_DIGITS = 7
_DASHED_CODE = re.compile(r"(?<![\w-])[a-z]{1,8}(?:-[0-9]{1,8}){2,8}(?![\w-])", re.ASCII)


@dataclass(frozen=True, slots=True)
class Figure:
    """One number as a text gives it."""

    value: Decimal
    text: str
    span: tuple[int, int]
    unit: str = ""
    """The word after it: `%`, `hours`, `roses`."""
    in_words: bool = False
    embedded: bool = False
    """Whether it is part of a name, as in `HAT266`."""
    money: bool = False
    scale: int = 1
    """What its digits were multiplied by: 10,000 for 1.2万."""
    plain: str = ""
    """Its text with a decimal point, if it is in digits: 12.50 for 12,50."""


def figures_in(text: str) -> list[Figure]:
    """Every number of a text, in order."""
    folded = fold(text)
    found = list(_digit_figures(text, in_plain_notation(text, folded))) if _DIGIT.search(folded) else []
    spelled = [*_english_figures(text, folded), *_chinese_figures(text, folded)]
    if spelled:
        taken = {position for figure in found for position in range(*figure.span)}
        found += [figure for figure in spelled if figure.span[0] not in taken]
        found.sort(key=lambda figure: figure.span)
    if found and _may_have_small_change(folded):
        found = _in_place_of_parts([figure for figure, is_sure in _yuan_figures(text, folded) if is_sure], found)
    if len(found) > 1 and " cent" in folded:
        found = _in_place_of_parts(list(_with_cents(text, folded, found)), found)
    return found


def _in_place_of_parts(amounts: list[Figure], found: list[Figure]) -> list[Figure]:
    taken = {position for figure in amounts for position in range(*figure.span)}
    return sorted([*amounts, *(each for each in found if each.span[0] not in taken)], key=lambda each: each.span)


def _with_cents(text: str, folded: str, found: list[Figure]) -> Iterator[Figure]:
    """Each amount such as "twelve dollars and fifty cents"."""
    for whole, cents in pairwise(found):
        is_whole = (whole.money or whole.unit.startswith(("dollar", "euro"))) and "." not in whole.plain
        is_change = cents.unit in ("cent", "cents") and 0 < cents.value < 100
        if is_whole and is_change and _BEFORE_CENTS.fullmatch(folded, whole.span[1], cents.span[0]):
            span = (whole.span[0], cents.span[1] + len(f" {cents.unit}"))
            value = whole.value + (cents.value / 100).copy_sign(whole.value)
            yield Figure(value, text[slice(*span)], span, in_words=True, money=True)


def possible_amounts(text: str, folded: str) -> list[Figure]:
    """Amounts that may be other words: 三块五 is one in 三块五退给他, and none in 三块五花肉."""
    if folded.isascii():
        return []
    grouped = [Figure(Decimal(each[0].replace("，", "")), each[0], each.span()) for each in perhaps_grouped(folded)]
    with_change = _yuan_figures(text, folded) if _may_have_small_change(folded) else ()
    return [*grouped, *(figure for figure, is_sure in with_change if not is_sure)]


def _may_have_small_change(folded: str) -> bool:
    return not folded.isascii() and bool(_SMALL_CHANGE.search(folded))


def _yuan_figures(text: str, folded: str) -> Iterator[tuple[Figure, bool]]:
    """Each amount with tenths or hundredths of a yuan, and whether it can be nothing else."""
    for match in _YUAN.finditer(folded):
        has_both_units = bool(match["yuan"] and match["mark"])
        ends_there = bool(_AFTER_MONEY.match(folded, match.end()))
        if not (has_both_units or ends_there) and _COUNTS_THINGS.match(folded, match.end()):
            continue  # 100元3个
        # 三角 is a shape, 八角 a spice and 三毛 a writer.
        is_a_word = not match["yuan"] and (match["mark"] == "角" or match[0] == "三毛") and not match[0][0].isdigit()
        is_sure = folded.startswith("钱", match.end()) or has_both_units or (ends_there and not is_a_word)
        jiao = "5" if match["half"] else match["jiao"] or match["bare"]
        parts = (match["yuan"], jiao, match["fen"] or match["only_fen"])
        value = sum((_chinese_value(part) / 10**place for place, part in enumerate(parts) if part), Decimal())
        yield Figure(value, text[slice(*match.span())], match.span(), "元", in_words=True), is_sure


def numbers_in(text: str) -> list[Decimal]:
    """The values of the numbers in a text, in order."""
    return [figure.value for figure in figures_in(text)]


def fractions_in(folded: str) -> Iterator[tuple[int, int, str]]:
    """3/4, "two thirds" and 三分之一, each as numerator, denominator and words."""
    if "/" in folded or "分之" in folded:
        for match in _FRACTION.finditer(folded):
            yield int(_chinese_value(match[1] or match[4])), int(_chinese_value(match[2] or match[3])), match[0]
    if "一半" in folded:
        yield 1, 2, "一半"
    yield from _spelled_fractions(folded)


def _spelled_fractions(text: str) -> Iterator[tuple[int, int, str]]:
    if any(word in text for word in ("half", "quarter", "third", "fourth", "fifth", "sixth", "eighth", "tenth")):
        for match in _SPELLED_FRACTION.finditer(text):
            bottom = {"half": 2, "quarter": 4}.get(match[2]) or count_value(match[2])
            yield int(count_value(match[1] or "a")), int(bottom), match[0]


def code_spans(folded: str) -> list[tuple[int, int]]:
    """Where a phone, card or account number or a code such as C-11-1 has groups, none of which is a quantity."""
    runs = (run for run in _DIGIT_GROUPS.finditer(folded) if sum(map(str.isdigit, run[0])) >= _MIN_CODE_DIGITS)
    dashed = _DASHED_CODE.finditer(folded) if "-" in folded else ()
    codes = [*(run for run in runs if _CODE_LAYOUT.fullmatch(run[0])), *dashed]
    return [code.span() for code in codes]


def list_marks(text: str) -> set[int]:
    """Where the numbers of a numbered list stand."""
    marks: set[int] = set()
    previous = 0
    for match in _LIST_MARK.finditer(text):
        starts_line = not text[max(match.start() - 12, 0) : match.start()].rpartition("\n")[2].strip(" #*->")
        before = text[max(match.start() - 60, 0) : match.start()]
        in_brackets = before.rfind("(") > before.rfind(")")
        if starts_line or (int(match[1]) in (1, previous + 1) and not in_brackets):
            marks.add(match.start(1))
            previous = int(match[1])
    return marks


def _digit_figures(text: str, folded: str) -> Iterator[Figure]:
    for match in _DIGITS.finditer(folded):
        start, end = match.span()
        before = folded[max(start - 2, 0) : start].rjust(2)
        money = before.rstrip()[-1:] in ("$", "€", "£", "¥", "￥")
        if match["mixed"]:
            value = _chinese_value(match["mixed"])
        else:
            exponent = "e" + re.split("[e^]", match["exponent"])[-1] if match["exponent"] else ""
            value = Decimal(match["digits"].replace(",", "") + exponent)
        scale = _SCALES.get(match["scale"]) or (_MONEY_SCALES.get(match["letter"], 1) if money else 1)
        if match["letter"] and not money:
            end -= 1
        elif scale > 1:
            value *= scale
            value = value.to_integral() if value == value.to_integral() else value
        if folded.startswith("个半", end):
            value += Decimal("0.5")
            end += 2
        second_last = before[0]
        last = before[1]
        if last == "-" and second_last in " (=:,[为是下至":
            value = -value
            start = start - 1
        unit = _unit_after(folded, end)
        is_factor = last == "x" and second_last <= "9"  # The 4 of "3x4" or " x4".
        is_code = last == "-" and start > 1 and "A" <= text[start - 2] <= "Z" and value >= 100  # ORD-1234.
        embedded = last == "_" or ("a" <= last <= "z" and not is_factor) or is_code
        yield Figure(
            value,
            text[start:end],
            (start, end),
            unit,
            embedded=embedded,
            money=money,
            scale=scale,
            plain=folded[start:end],
        )


def _english_figures(text: str, folded: str) -> Iterator[Figure]:
    if _WORD_HINTS.isdisjoint(_LETTERS.findall(folded)):
        return
    for match in _WORDS.finditer(folded):
        if match[0] == "second" and _BEFORE_UNIT.search(folded, max(match.start() - 6, 0), match.start()):
            continue
        values = [Decimal(_AMOUNTS[match["amount"]])] if match["amount"] else _english_values(match["words"])
        scale = 12 if match["dozen"] else 1
        for value in values:
            value = value * scale + (Decimal("0.5") if match["half"] else 0)
            article = _ARTICLE.match(folded, match.end())  # The unit of "half an hour" follows it.
            unit = _unit_after(folded, (article or match).end())
            yield Figure(value, text[slice(*match.span())], match.span(), unit, in_words=True, scale=scale)


def _chinese_figures(text: str, folded: str) -> Iterator[Figure]:
    if folded.isascii():
        return
    for match in _CHINESE.finditer(folded):
        start, end = match.span()
        idiom = end - start == 1 and not _NOT_COUNTS.isdisjoint((folded[start : end + 1], folded[start - 1 : end]))
        if idiom and match["number"] and not folded.startswith("十分钟", start):
            continue
        unit = "%" if match["percent"] else _unit_after(folded, end)
        for numeral in _readings(match["number"] or "零"):
            value = _chinese_value(numeral)
            if match["half"] or not match["number"]:
                value += Decimal("0.5")
            if unit == "打":
                value *= 12
            yield Figure(value, text[start:end], (start, end), unit, in_words=True)


def _readings(numeral: str) -> list[str]:
    if either := _EITHER_DIGIT.search(numeral):
        return [numeral[: either.start()] + digit + numeral[either.end() :] for digit in either[0]]
    return [numeral]


def _chinese_value(text: str) -> Decimal:
    """五十, 两百五, 一万二千, 三点五 or 二〇二四 as a number. Digits may stand among the characters: 3万5."""
    whole, _, fraction = text.partition("点")
    if fraction:
        digits = fraction.rstrip("万亿")
        decimals = Decimal("0." + "".join(str(_CHINESE_DIGITS.get(digit, 0)) for digit in digits))
        return (_chinese_value(whole) + decimals) * _LARGE_UNITS.get(fraction[-1], 1)
    total = section = digit = last_unit = 0
    for character in whole:
        if unit := _SMALL_UNITS.get(character):
            section = section + (digit or 1) * unit
            digit = 0
            last_unit = unit
        elif unit := _LARGE_UNITS.get(character):
            part = section + digit
            total = (total + part or 1) * unit if total < unit else total + part * unit
            section = 0
            digit = 0
            last_unit = unit
        else:
            digit = digit * 10 + (int(character) if character.isdigit() else _CHINESE_DIGITS[character])
            if digit == 0:
                last_unit = 0
    # In 两百五 the last digit counts in the next smaller unit.
    return Decimal(total + section + digit * (last_unit // 10 if last_unit > 10 and digit < 10 else 1))


def _english_values(text: str) -> list[Decimal]:
    """The numbers in a run of number words: one for "two hundred and five", two for "ten thirty"."""
    return [Decimal(digits) for digits in re.findall(r"[0-9]+(?:\.[0-9]+)?", alpha2digit(text, "en", 0))]


def count_value(text: str) -> float:
    """The value of a match of `COUNT`, `ORDINAL` or `CHINESE_COUNT`, or of "21st"."""
    if text[0] <= "9":
        return float(text.rstrip("stndrh"))
    if not text.isascii():
        return 0.5 if text == "半" else float(_chinese_value(text))
    if values := _english_values(text):
        return float(values[0])
    if "couple" in text:
        return 2
    return 0.5 if "half" in text else 1
