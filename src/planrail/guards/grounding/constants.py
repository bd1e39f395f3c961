"""Numbers that a request gives without writing them: 60 for "an hour", 52 for "a deck", 3 for "Al, Bo and Cy"."""

import re
from collections.abc import Mapping, Sequence
from math import pi

from planrail.guards.evidence.amounts import decimals_of
from planrail.guards.evidence.passages import Cite
from planrail.guards.evidence.store import Evidence
from planrail.language.words import stem

# Each constant with the words that call for it. A bare 12 or 60 could as well be an invented price.
_FACTORS = {
    r"%|percent|rate|share|ratio|margin|growth|increase|change|discount|cent|centi|百分|率|比|折|成|涨|增|厘米": (
        100,
        0.01,
    ),
    r"second|minute|hour|\bmins?\b|\bhrs?\b|m/[hs]|mph|\d:\d\d|秒|分钟|小时|时速": (
        60,
        3600,
        24,
        1440,
        86400,
        3.6,
        1000,
    ),
    r"\bdays?\b|daily|week|天|每日|周|星期": (7, 24, 30, 365),
    r"weekday|work ?day|工作日": (5,),
    r"month|year|annual|quarter|月|年|季": (12, 52, 365, 365.25, 30, 4),
    r"dozen|打": (12,),
    r"fahrenheit|celsius|kelvin|°|℃|℉|degree|华氏|摄氏": (9, 5, 32, 1.8, 273.15),
    r"kilo|milli|\b(?:k[mgw]h?|m[mlg]|[kmgt]b)\b|gram|lit(?:er|re)|met(?:er|re)|\bton|公里|千克|公斤|毫|克|吨|米|升": (
        10,
        100,
        1000,
        1024,
    ),
    r"mile|mph|英里": (1.609344, 1609.344, 0.621371, 5280),
    r"inch|f[eo]{2}t|\bft\b|yard|英寸|英尺": (2.54, 12, 3, 0.3048, 3.28084, 30.48, 0.0254, 39.37),
    r"pound|\blbs?\b|ounce|\boz\b|磅|盎司": (2.20462, 0.453592, 16, 28.3495),
    r"gallon|加仑": (3.78541, 0.264172),
    r"circle|circum|radius|diameter|sphere|cylinder|radian|\bpi\b|圆|半径|直径|球": (pi, 180, 360, 3, 4),
    r"half|triangle|半|三角": (0.5,),
    r"round[ -]trip|and back|back and forth|往返|来回": (2,),
}
# These are facts in their own right, so they may be an argument as well as a factor.
_FACTS = {
    r"fair coin|coin (?:toss|flip)|(?:toss|flip)\w* (?:\w+ ){0,2}coin|[抛掷]\w{0,3}硬币": (0.5, 2),
    r"\b(?:a|fair) die\b|\bdice\b|骰子": (6, 1 / 6),
    r"(?:standard|card) deck|deck of|扑克": (52, 26, 13, 4),
    r"gravit|\bfall|\bdropped|\bthrown|projectile|pendulum|重力|落体": (9.80665, 9.81),
    r"speed of light|光速": (299_792_458, 3e8),
    r"squared|的平方": (2,),
    r"cubed|的立方": (3,),
    r"(?:^|[ (=+-])[xyz](?:\^|\*\*|²| ?[=+-])": (1,),
}
_LIST = re.compile(r"\b\w+(?:, \w+){0,30},? and \w+\b", re.ASCII)


def find_constant(evidence: Evidence, value: float) -> Cite | None:
    """A conversion factor for a unit that the request speaks of, or a fact that it implies."""
    return _find(_FACTORS, evidence, value) or find_fact(evidence, value)


def find_fact(evidence: Evidence, value: float) -> Cite | None:
    """A number that everyone knows about something that the request speaks of."""
    return _find(_FACTS, evidence, abs(value))


def _find(table: Mapping[str, Sequence[float]], evidence: Evidence, value: float) -> Cite | None:
    decimals = decimals_of(value)
    for words, constants in table.items():
        if any(value == each or (decimals and round(each, decimals) == value) for each in constants):
            for request in evidence.requests:
                if match := re.search(words, request):
                    return Cite("derived", quote=f"a constant for {match[0].strip()}")
    return None


def find_list_length(evidence: Evidence, value: float) -> Cite | None:
    """How many names or numbers the user listed."""
    if not 2 <= value <= 30:
        return None
    known = frozenset().union(*evidence.names) | {"i", "me"}
    for match in (match for request in evidence.requests for match in _LIST.finditer(request[:2000])):
        items = re.split(",? and |, ", match[0])
        # The first word of a sentence is not known to be a name, and two numbers are seldom a list.
        if len(items) == value and all(stem(item) in known or (item.isdigit() and value > 2) for item in items[1:]):
            return Cite("derived", quote=f"the number of {match[0]}")
    return None
