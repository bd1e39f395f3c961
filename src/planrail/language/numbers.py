"""The numbers in a text: digits, number words, 五十, 1.2万 and 15%."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from text_to_num import alpha2digit  # type: ignore[import-untyped]

from planrail.language.units import unit_after
from planrail.language.words import fold, word_set

_CHINESE_DIGITS = dict(
    zip("零〇一二三四五六七八九两俩仨幺壹贰叁肆伍陆柒捌玖", map(int, "001234567892231123456789"), strict=True)
)
_SMALL_UNITS = {"十": 10, "拾": 10, "百": 100, "佰": 100, "千": 1000, "仟": 1000}
_LARGE_UNITS = {"万": 10**4, "亿": 10**8}

_ONES = "one|two|three|four|five|six|seven|eight|nine"
_TEENS = "ten|eleven|twelve|thirteen|fourteen|fifteen|sixteen|seventeen|eighteen|nineteen"
_TENS = "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety"
_ORDINALS = "first|second|third|fourth|fifth|sixth|seventh|eighth|ninth|tenth|eleventh|twelfth|twentieth|thirtieth"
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
    r"(?=[0-9.])(?:(?P<mixed>[0-9]{1,4}[万亿][0-9]{1,4}[千百]?(?![0-9.万]))|"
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
    rf"(?:点[{_HAN_DIGITS}]{{1,9}}(?![十刻分{_HAN_DIGITS}])[万亿]?)?|(?<=百分之)百)(?P<half>个半)?|(?<![点个0-9])半"
)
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
_LIST_MARK = re.compile(r"(?:^|(?<=[\s:;：；]))[(#]?([0-9]{1,2})(?:[.)](?=\s|[\u4e00-\u9fff])|、)", re.MULTILINE)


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


def figures_in(text: str) -> list[Figure]:
    """Every number of a text, in order."""
    folded = fold(text)
    found = list(_digit_figures(text, folded)) if _DIGIT.search(folded) else []
    spelled = [*_english_figures(text, folded), *_chinese_figures(text, folded)]
    if spelled:
        taken = {position for figure in found for position in range(*figure.span)}
        found += [figure for figure in spelled if figure.span[0] not in taken]
        found.sort(key=lambda figure: figure.span)
    return found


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
        second_last, last = before[0], before[1]
        if last == "-" and second_last in " (=:,[为是下至":
            value, start = -value, start - 1
        unit = unit_after(folded, end)
        is_factor = last == "x" and second_last <= "9"  # The 4 of "3x4" or " x4".
        is_code = last == "-" and start > 1 and "A" <= text[start - 2] <= "Z" and value >= 100  # ORD-1234.
        embedded = last == "_" or ("a" <= last <= "z" and not is_factor) or is_code
        yield Figure(value, text[start:end], (start, end), unit, embedded=embedded, money=money, scale=scale)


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
            unit = unit_after(folded, (article or match).end())
            yield Figure(value, text[slice(*match.span())], match.span(), unit, in_words=True, scale=scale)


def _chinese_figures(text: str, folded: str) -> Iterator[Figure]:
    if folded.isascii():
        return
    for match in _CHINESE.finditer(folded):
        start, end = match.span()
        idiom = end - start == 1 and not _NOT_COUNTS.isdisjoint((folded[start : end + 1], folded[start - 1 : end]))
        if idiom and match["number"] and not folded.startswith("十分钟", start):
            continue
        value = _chinese_value(match["number"]) if match["number"] else Decimal(0)
        if match["half"] or not match["number"]:
            value += Decimal("0.5")
        unit = "%" if match["percent"] else unit_after(folded, end)
        if unit == "打":
            value *= 12
        yield Figure(value, text[start:end], (start, end), unit, in_words=True)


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
            section, digit, last_unit = section + (digit or 1) * unit, 0, unit
        elif unit := _LARGE_UNITS.get(character):
            part = section + digit
            total = (total + part or 1) * unit if total < unit else total + part * unit
            section, digit, last_unit = 0, 0, unit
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
    return 2 if "couple" in text else 0.5 if "half" in text else 1
