"""Which tools a request speaks of, by their own words or by the kind of quantity that they give."""

import re
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from planrail.language.stems import stem
from planrail.language.units import UNITS
from planrail.language.words import FILLER, HAN, fold, name_parts, terms, word_set
from planrail.strategies.lines.aliases import LOOKUP_VERBS, topic
from planrail.strategies.lines.glossary import words_in
from planrail.strategies.lines.signatures import Signature


class Cue(IntEnum):
    NONE = 0
    FAINT = 1
    CLEAR = 2


class Measure(NamedTuple):
    """A kind of quantity, as three patterns."""

    given_by: str
    """In the name or description of a tool that gives it."""
    clear: str
    faint: str


_NO_UNIT = rf"(?! (?:more |fewer )?(?:{'|'.join(unit for unit in UNITS if unit.isascii() and unit.isalpha())})\b)"
_COUNT = Measure(
    r"\b(?:stock|inventory|count|how many|left|remaining|available|vacant|vacancies|in store)\b|库存|数量|余量",
    rf"\b(?:stocks?|inventory|left|remain\w*|availab\w+|how many{_NO_UNIT})\b|库存|存货|剩|还有|余量",
    r"\b(?:have|has|got|hold|count|number|many|all|whole|entire|every|any|our|worth|value|enough|low|short|out of|free"
    r"|up to|down to|until|full|fill|top|how much (?!is|are|do|w|for|more|less|to|\w+er\b)\w+)\b"
    r"|[全总够缺补几值]|所有|多少(?!钱)",
)
_MONEY = Measure(
    r"\b(?:price|cost|fee|charge|fare|tariff|rent|pay|wage|salary)s?\b|[价费]",
    r"\b(?:price|cost|fee|charge|fare|tariff|pay|bill|quote|worth|cheap|expensive|dear|discount|spend|owe)"
    r"(?:s|e?d|ing|er|est)?\b|% off|[$€£¥]|[价钱费贵折]|便宜",
    r"\b(?:how much|total|come to|run to|amount|invoic\w+|rates?|value|tax|afford|budget)\b",
)
_MEASURES = (
    _MONEY,
    _COUNT,
    Measure(
        r"\b(?:duration|minutes|hours|how long)\b|时长|用时",
        r"\b(?:how long|duration|minutes|longer|quicker|faster)\b|多久|多长时间|分钟",
        r"\b(?:time|hours?|takes?|when|finish|ready)\b|小时|时间",
    ),
    Measure(
        r"\b(?:distance|how far)\b|距离",
        r"\b(?:distance|far|f[au]rthe(?:r|st)|neare(?:r|st)|close(?:r|st))\b|距离|远",
        r"\b(?:km|kilomet|mile|travel|driv|trip|long|near|away)|公里|近",
    ),
    Measure(
        r"\btemperature|温度|气温",
        r"\b(?:temperatures?|(?:warm|cold|hott?|cool)(?:er|est)?|celsius|fahrenheit)\b|[温冷暖]",
        r"\b(?:degree|weather|freez)|[度°热]|天气",
    ),
    Measure(
        r"\b(?:weigh|mass\b)|重量",
        r"\b(?:weigh|heav[yi]|lighter\b)|重量|多重|重多少",
        r"\b(?:kg|kilo|gram|ton|load)|[斤克吨重轻]",
    ),
)
_TRADE = re.compile(r"\b(?:buy|purchase|for \d|with \d)|买")
_COMMON = (
    FILLER | LOOKUP_VERBS | word_set("one each per return tell give show many much send set put add make new have")
)
_COMMON_STEMS = frozenset(map(stem, _COMMON))


@lru_cache(maxsize=1024)
def topics_of(text: str) -> frozenset[str]:
    """The stems that a text is about. Chinese gives its pairs of characters, and its words in English."""
    senses = " ".join(sense for word in words_in(text) if not word.is_grammar for sense in word.senses)
    found = terms(fold(f"{text} {senses}")) - _COMMON_STEMS
    return frozenset(term for term in found if not term.isdigit() and (len(term) > 1 or not HAN.match(term)))


def measure_of(tool: Signature) -> Measure | None:
    """The first that the tool's name mentions, or else its description."""
    is_speed = re.search(r"\bspeed\b|how many \w+ (?:per|an?) ", f"{_name_of(tool)} {fold(tool.summary)}")
    for text in (_name_of(tool), fold(tool.summary)) if tool.holds == "number" and not is_speed else ():
        if found := [(at.start(), each) for each in _MEASURES if (at := re.search(each.given_by, text))]:
            return min(found)[1]
    return None


def is_money(tool: Signature) -> bool:
    return measure_of(tool) is _MONEY


def cue_for(tool: Signature, text: str, tools: Sequence[Signature]) -> Cue:
    """How plainly a text asks for what a lookup gives."""
    folded, measure, spoken = fold(text), measure_of(tool), topics_of(text)
    # A word for what goes into a tool, or for a field of a record, says little about which lookup is meant.
    inputs = " ".join(" ".join(name_parts(" ".join([*t.fields, *(p.key for p in t.parameters)]))) for t in tools)
    others = topics_of(" ".join(_name_of(other) for other in tools if other is not tool)) | topics_of(inputs)
    if (measure and re.search(measure.clear, folded)) or spoken & (topics_of(_name_of(tool)) - others):
        return Cue.CLEAR
    fields = topics_of(" ".join(name_parts(" ".join(field for each in tools for field in each.fields))))
    return Cue(bool((measure and re.search(measure.faint, folded)) or spoken & (own_topics(tool, tools) - fields)))


def is_spoken_of(tool: Signature, text: str) -> bool:
    """Whether a text has every word of what a tool is about."""
    subject = topics_of(" ".join(word for word in topic(tool) if word != "list"))
    return bool(subject) and subject <= topics_of(text)


def own_topics(tool: Signature, tools: Sequence[Signature]) -> frozenset[str]:
    """The words of a tool's name and description that no other tool has."""
    others = (topics_of(f"{_name_of(other)} {other.summary}") for other in tools if other is not tool)
    return topics_of(f"{_name_of(tool)} {tool.summary}").difference(*others)


def outranked(text: str, tools: Sequence[Signature]) -> list[Signature]:
    """The lookups that a text gives no cue for, while it asks for another quantity of the same thing.

    Both would succeed, so no error could show that the stock was taken for the price.
    """
    numbers = [tool for tool in tools if not tool.writes and tool.holds == "number"]
    cued = [tool for tool in numbers if cue_for(tool, text, tools)]
    # A price seldom leads to anything but money, so any quantity that is plainly asked for outranks it.
    no_money = any(cue_for(tool, text, tools) is Cue.CLEAR for tool in cued) and not _TRADE.search(fold(text))
    uncued = [tool for tool in numbers if tool not in cued and measure_of(tool)]
    return [tool for tool in uncued if (no_money and is_money(tool)) or rivals(tool, cued)]


def rivals(tool: Signature, tools: Sequence[Signature]) -> list[Signature]:
    """The lookups that give another number for the same arguments."""
    alike = [other for other in tools if other.holds == "number" and not other.writes and other is not tool]
    return [other for other in alike if [p.key for p in other.required] == [p.key for p in tool.required]]


def field_may_serve(tool: Signature, fields: Sequence[str]) -> bool:
    """Whether a record's fields may hold what a lookup gives. Almost any may hold a count."""
    measure = measure_of(tool)
    return measure is _COUNT or bool(measure and re.search(measure.given_by, " ".join(name_parts(" ".join(fields)))))


def _name_of(tool: Signature) -> str:
    return " ".join(name_parts(tool.spec.name))
