"""Rules between the units that a request asks for and those that it or the tools use."""

import re
from collections.abc import Sequence

from planrail.language.figures import Figure
from planrail.language.units import UNITS, Unit
from planrail.language.words import HAN

_SCALES = {"celsius|°c|℃|摄氏": "C", "fahrenheit|°f|℉|华氏": "F", "kelvin|开尔文": "K"}
_TEMPERATURE_RULES = {"CF": "F = C * 9 / 5 + 32", "FC": "C = (F - 32) * 5 / 9", "CK": "K = C + 273.15"}


def conversion_rules(request: str, figures: Sequence[Figure], lookups: str) -> list[str]:
    """`lookups` describes the tools that give numbers. Both texts are folded."""
    asked, known = ([s for words, s in _SCALES.items() if re.search(words, text)] for text in (request, lookups))
    pairs = [source + target for source in [*known, *asked] or "C" for target in asked]
    rules = [_TEMPERATURE_RULES[pair] for pair in pairs or ["C" + s for s in asked] if pair in _TEMPERATURE_RULES]
    given, looked_up = [UNITS[figure.unit] for figure in figures if figure.unit in UNITS], _units_in(lookups)
    rated = _units_in(" ".join(re.findall(r"[a-z]+(?: per |/)[a-z]+", request)))  # "5 mg per kg" converts by itself.
    for target in (unit for unit in _units_in(request) if len(rated) < 2 or unit not in rated):
        sources = [*given * (target not in given), *looked_up * (target not in looked_up)]
        rules += [_rule(source, target) for source in sources if source.kind == target.kind]
    return list(dict.fromkeys(rules))[:3]


def _units_in(folded: str) -> list[Unit]:
    chinese = [word for word in UNITS if len(word) > 1 and HAN.match(word) and word in folded]
    return list(dict.fromkeys(UNITS[word] for word in re.findall(r"[a-z]{2,}", folded) + chinese if word in UNITS))


def _rule(source: Unit, target: Unit) -> str:
    ratio = max(source.size / target.size, target.size / source.size)
    # A year has 12 months and 52 weeks, though neither fits it exactly.
    factor = round(ratio) if source.kind == "time" else f"{ratio:.7g}"
    return f"{target.name}s = {source.name}s {'*' if source.size > target.size else '/'} {factor}"
