"""The value of a number that is written in words, in English or Chinese."""

import re
from decimal import Decimal

from text_to_num import alpha2digit  # type: ignore[import-untyped]

CHINESE_DIGITS = dict(
    zip("零〇一二三四五六七八九两俩仨幺壹贰叁肆伍陆柒捌玖", map(int, "001234567892231123456789"), strict=True)
)
_SMALL_UNITS = {"十": 10, "拾": 10, "百": 100, "佰": 100, "千": 1000, "仟": 1000}
_LARGE_UNITS = {"万": 10**4, "亿": 10**8}

_ONES = "one|two|three|four|five|six|seven|eight|nine"
_TEENS = "ten|eleven|twelve|thirteen|fourteen|fifteen|sixteen|seventeen|eighteen|nineteen"
_TENS = "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety"
_ORDINALS = "first|second|third|fourth|fifth|sixth|seventh|eighth|ninth|tenth|eleventh|twelfth|twentieth|thirtieth"
_ORDINALS += "".join(f"|{teen}th" for teen in _TEENS.split("|") if teen.endswith("teen"))
NUMBER_WORDS = frozenset("|".join([_ONES, _TEENS, _TENS, _ORDINALS]).split("|"))
CARDINAL = rf"(?:(?:{_TENS})(?:[ -](?:{_ONES}))?|{_TEENS}|{_ONES})"
ORDINAL = rf"(?:(?:(?:twenty|thirty)[ -])?(?:{_ORDINALS}))"
COUNT = rf"(?:[0-9]{{1,4}}(?:\.[0-9]{{1,2}})?|{CARDINAL}|a couple of|half an?|an?)"
CHINESE_COUNT = r"(?:[0-9]{1,4}|[零〇一二三四五六七八九十两]{1,4})"


def chinese_value(text: str) -> Decimal:
    """五十, 两百五, 一万二千, 三点五 or 二〇二四 as a number. Digits may stand among the characters: 3万5."""
    whole, _, fraction = text.partition("点")
    if fraction:
        digits = fraction.rstrip("万亿")
        decimals = Decimal("0." + "".join(str(CHINESE_DIGITS.get(digit, 0)) for digit in digits))
        return (chinese_value(whole) + decimals) * _LARGE_UNITS.get(fraction[-1], 1)
    total = section = digit = last_unit = 0
    for character in whole:
        if unit := _SMALL_UNITS.get(character):
            section, digit, last_unit = section + (digit or 1) * unit, 0, unit
        elif unit := _LARGE_UNITS.get(character):
            part = section + digit
            total = (total + part or 1) * unit if total < unit else total + part * unit
            section, digit, last_unit = 0, 0, unit
        else:
            digit = digit * 10 + (int(character) if character.isdigit() else CHINESE_DIGITS[character])
            if digit == 0:
                last_unit = 0
    # In 两百五 the last digit counts in the next smaller unit.
    return Decimal(total + section + digit * (last_unit // 10 if last_unit > 10 and digit < 10 else 1))


def english_values(text: str) -> list[Decimal]:
    """The numbers in a run of number words: one for "two hundred and five", two for "ten thirty"."""
    return [Decimal(digits) for digits in re.findall(r"[0-9]+(?:\.[0-9]+)?", alpha2digit(text, "en", 0))]


def count_value(text: str) -> float:
    """The value of a match of `COUNT`, `ORDINAL` or `CHINESE_COUNT`, or of "21st"."""
    if text[0] <= "9":
        return float(text.rstrip("stndrh"))
    if not text.isascii():
        return 0.5 if text == "半" else float(chinese_value(text))
    if values := english_values(text):
        return float(values[0])
    return 2 if "couple" in text else 0.5 if "half" in text else 1
