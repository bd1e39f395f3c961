"""Whether the figures, dates and identifiers of an answer follow from the evidence."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import time
from itertools import islice
from math import isclose
from typing import Any

from planrail._json import as_text, scalars_in
from planrail._phrases import phrase
from planrail.guards.claims import Attempt, false_claims
from planrail.guards.evidence.amounts import MAX_EXACT, tidy
from planrail.guards.evidence.passages import UNTRACED, Cite
from planrail.guards.evidence.store import Evidence
from planrail.guards.grounding.arithmetic import derive, derive_in_steps
from planrail.guards.grounding.constants import find_constant
from planrail.guards.grounding.identifiers import PHONE, VERSION, find_identifier
from planrail.guards.grounding.quantities import find_stated
from planrail.guards.grounding.scheduling import find_calendar_part, find_length, find_moment
from planrail.language.dates import NO_CLOCK, Moment, date_spans, dates_in
from planrail.language.numbers import Figure, figures_in, list_marks
from planrail.language.units import UNITS, conversions
from planrail.language.words import FILLER, IDENTIFIER, TOKEN, fold, name_parts, terms, word_set
from planrail.messages import ToolSpec
from planrail.plans import REFERENCE
from planrail.results import Finding, Source

MAX_CHECKED = 50_000
"""Characters of an answer that are checked."""

_MOST_FIGURES = 400
_CHANCE = 0.2
_CHECKABLE = re.compile(r"[0-9０-９@]|://|元|dollars|euros|yuan")
_NOT_FACTS = re.compile(
    r"```.*?(?:```|\Z)|\[\^?\d{1,2}\]|\b24/7\b|\b\d (?:attempts|tries|retries)\b"
    r"|\b(?:step|option|choice|plan|part|tip|day|phase|segment|leg) #?\d{1,2}\b"
    r"|(?:第|步骤|方案|选项) ?\d{1,2}|(?:e\.g\.|for example|例如|比如)[^\n)）。?]{0,60}",
    re.DOTALL,
)
_LAST_DIGITS = re.compile(r"(?:ending(?: in| with)? |尾号[是为]? ?|\*{3})([0-9]{3,6})(?![0-9])")
_ONLY_LOOKS_LIKE_AN_ID = re.compile(r"(?:usd|eur|gbp|cny|rmb|jpy|x)\d+|\d+(?:x\d+|h\d+m?)|\d\dt\d\d")
"""A price, a size, a length of time or the middle of a timestamp: usd50, 3x4, 7h25m, 03t10."""
_SURELY_AN_ID = re.compile(r"\d{3}|@|://|\d[a-z]+\d")
_MAY_BE_A_NUMBER = re.compile(r"\d+/\d+|(?:at|until|till) \d+")
_SURELY_A_PHONE = re.compile(r"\+[\d ()-]+|\(?\d{3}\)?[ -]\d{3,4}[ -]\d{4}|\d{3}-\d{4}|\d{11,}")
_ROUGHLY = re.compile(
    r"(?:about|around|roughly|approximately|approx\.|nearly|almost|over|under|than|~|≈|约|近|超过|大概) ?\W?$"
)
_COMMON = FILLER | word_set("get use tool given return one many much give make find tell current 一个 什么 获取 查询")

Span = tuple[int, int]


def check_answer(
    evidence: Evidence,
    text: str,
    *,
    writes: Sequence[tuple[ToolSpec, bool]] = (),
    tools: Sequence[ToolSpec] | None = None,
    attempts: Sequence[Attempt] = (),
) -> tuple[list[Source], list[Finding]]:
    """Where each figure of an answer came from, and the figures and claims that nothing supports.

    `writes` holds each write tool and whether any call of it succeeded, and `attempts` those calls. An answer for
    which no tool ran may rest on general knowledge, and is held to the evidence only if one of `tools` covers the
    request's subject.
    """
    text = text[:MAX_CHECKED]
    is_checked = evidence.result_count > 0 or _could_have_looked_up(evidence, tools or [spec for spec, _ in writes])
    sources = []
    if _CHECKABLE.search(text):
        evidence.read_results()
    for cite, span, is_sensitive in _trace_figures(evidence, text):
        if cite or is_checked or (is_sensitive and (tools is None or tools)):
            cite = cite or UNTRACED
            sources.append(Source(text[slice(*span)], cite.origin, key=cite.key, quote=cite.quote, span=span))
    sources.sort(key=lambda source: source.span or (0, 0))
    findings = [
        Finding("unsupported_figure", phrase("unsupported_figure", evidence.chinese, value=value), value=value)
        for value in dict.fromkeys(source.value for source in sources if source.origin == "untraced")
    ]
    return sources, findings + false_claims(evidence, text, writes, attempts)


def _could_have_looked_up(evidence: Evidence, tools: Sequence[ToolSpec]) -> bool:
    asked = {term for term in terms(evidence.request[:2000]) - _COMMON if len(term) > (2 if term.isascii() else 1)}
    about = (" ".join([*name_parts(spec.name), fold(spec.description[:200])]) for spec in tools[:200])
    return any(not asked.isdisjoint(terms(words)) for words in about)


def _trace_figures(evidence: Evidence, text: str) -> Iterator[tuple[Cite | None, Span, bool]]:
    """Each figure's evidence and place, and whether it is a price or an id, which general knowledge seldom gives."""
    rest = _NOT_FACTS.sub(lambda match: " " * len(match[0]), fold(text))
    for match in _LAST_DIGITS.finditer(rest):
        if any(text.endswith(match[1]) for text in islice(reversed(evidence.sent), 200)):
            yield Cite("derived", quote="the end of an argument"), match.span(1), False
            rest = _blank(rest, match.span(1))
    for match in VERSION.finditer(rest):
        if cite := find_identifier(evidence, match[0]):
            yield cite, match.span(), False
            rest = _blank(rest, match.span())
    for match in IDENTIFIER.finditer(rest):
        cite = find_identifier(evidence, match[0]) or evidence.sent.get(match[0])
        if _ONLY_LOOKS_LIKE_AN_ID.fullmatch(match[0]):
            continue
        if cite or _SURELY_AN_ID.search(match[0]):
            yield cite, match.span(), "://" not in match[0] and len(match[0]) > 5
        rest = _blank(rest, match.span())
    for moment in dates_in(rest, evidence.now or NO_CLOCK):
        is_exact = moment.stated != "relative" and re.search(r"[0-9]", moment.text)
        if is_exact and not _MAY_BE_A_NUMBER.fullmatch(moment.text):
            yield _trace_moment(evidence, moment), moment.span, False
            rest = _blank(rest, moment.span)
    for match in PHONE.finditer(rest):
        if _SURELY_A_PHONE.fullmatch(match[0]):
            yield find_identifier(evidence, match[0]) or evidence.passages.find(match[0]), match.span(), True
            rest = _blank(rest, match.span())
    if text.lstrip().startswith(("[", "{")):  # In JSON a comma separates numbers.
        rest = re.sub(r'"[^"]*"|,', lambda match: match[0] if len(match[0]) > 1 else ";", rest)
    marks = list_marks(rest)
    earlier: list[float] = []
    for figure in _joined(figures_in(rest)[:_MOST_FIGURES], evidence):
        if figure.span[0] not in marks and _states_an_amount(figure):
            roughly = bool(_ROUGHLY.search(rest, max(figure.span[0] - 16, 0), figure.span[0]))
            cite = _trace_number(evidence, figure, earlier, roughly) or _count(evidence, figure, len(marks))
            unit = UNITS.get(figure.unit)
            yield cite, figure.span, figure.money or bool(unit and unit.kind == "money")
            # What follows correctly from an unsupported figure is not a second mistake.
            earlier.append(abs(float(figure.value)))


def _joined(figures: list[Figure], evidence: Evidence) -> list[Figure]:
    """The 7 and the 25 of "7h 25m" as one figure, if the evidence holds 445."""
    joined: list[Figure] = []
    for figure in figures:
        hours = joined[-1] if joined and UNITS.get(joined[-1].unit) == UNITS["hour"] else None
        if hours and figure.unit[:1] in ("m", "分") and figure.span[0] - hours.span[1] <= len(" hours and "):
            minutes = hours.value * 60 + figure.value
            if find_stated(evidence, float(minutes)) or find_length(evidence, float(minutes), UNITS["minute"]):
                joined[-1] = Figure(minutes, str(minutes), (hours.span[0], figure.span[1]), "minutes")
                continue
        joined.append(figure)
    return joined


def _states_an_amount(figure: Figure) -> bool:
    """Number words are mostly figures of speech, except in a price."""
    if figure.in_words:
        return figure.unit in ("元", "美元", "欧元", "dollars", "euros", "yuan") and figure.value > 1
    return not figure.embedded and figure.unit not in ("st", "nd", "rd", "th")


def _blank(text: str, span: Span) -> str:
    return text[: span[0]] + " " * (span[1] - span[0]) + text[span[1] :]


def _trace_moment(evidence: Evidence, moment: Moment) -> Cite | None:
    if cite := find_moment(evidence, moment, loose=True) or evidence.passages.find(moment.text):
        return cite
    reported, now = evidence.reported, evidence.now
    parts = []
    if moment.days:
        day = next(filter(None, map(reported.days.get, moment.days)), None)
        parts.append(day or find_moment(evidence, replace(moment, times=()), loose=True))
    if moment.times:
        clock = next(filter(None, map(reported.times.get, moment.times)), None)
        if not clock and now and time(now.hour, now.minute) in moment.times:
            clock = Cite("derived", quote="the clock")
        parts.append(clock or find_moment(evidence, replace(moment, days=()), loose=False))
    return parts[0] if parts and all(parts) else None


def _trace_number(evidence: Evidence, figure: Figure, earlier: list[float], roughly: bool) -> Cite | None:
    amounts, value = evidence.amounts, abs(float(figure.value))
    if not value < MAX_EXACT:
        return find_stated(evidence, int(figure.value))
    unit = UNITS.get(figure.unit)
    exact = find_stated(evidence, value) or amounts.totals.get(tidy(value)) or evidence.sent.get(as_text(value))
    if cite := exact or amounts.find_converted(value, unit):
        return cite
    tolerance = _tolerance(figure, roughly)
    is_share = figure.unit == "%"
    cite = (
        amounts.near(value, tolerance)
        or amounts.near_total(value, tolerance)
        or amounts.near_converted(value, tolerance, unit)
    )
    if not cite and (is_share or figure.money):
        scale = 0.01 if is_share else 100  # A result may hold a fraction, or cents.
        cite = amounts.near(value * scale, tolerance * scale if is_share else 1e-6)
    if cite:
        return cite.derived(f"rounded from {cite.quote}")
    if cite := _in_other_unit(evidence, figure, tolerance):
        return cite
    # A small sum that was worked out keeps its cents.
    strict = tolerance if roughly else min(tolerance, max(0.0500001, value / 10_000))
    if (figure.money or (unit and unit.kind == "money")) and figure.scale == 1:
        tolerance = strict
    related = list(dict.fromkeys(earlier))
    how = (
        (is_share and derive(amounts, value, related=related, tolerance=tolerance, chance=_CHANCE, share=True))
        or derive(amounts, value, related=related[-3:], tolerance=tolerance, chance=_CHANCE, ratios=True)
        or derive(amounts, value, related=related, tolerance=tolerance, chance=_CHANCE, ratios=True)
        or derive_in_steps(amounts, value, tolerance=strict, chance=_CHANCE / 2)
    )
    if how:
        return Cite("derived", quote=how)
    if figure.money:
        return None
    return (
        find_calendar_part(evidence, "year", value)
        or (find_length(evidence, value, unit) if unit and unit.kind == "time" else None)
        or (find_constant(evidence, value) if unit or not figure.unit else None)
    )


def _in_other_unit(evidence: Evidence, figure: Figure, tolerance: float) -> Cite | None:
    """A result seldom names its unit, so the latest one is tried in each unit of the figure's kind."""
    amounts, value, unit = evidence.amounts, float(figure.value), UNITS.get(figure.unit)
    latest = amounts.results[-1] if amounts.results and len(amounts.results[-1]) <= 4 else []
    if figure.unit != "%" and not (unit and unit.kind == "money"):
        ends = zip(
            conversions(value - tolerance, figure.unit), conversions(value + tolerance, figure.unit), strict=True
        )
        for (low, _), (high, _) in ends:
            if found := [number for number in latest if low <= number <= high]:
                return Cite("derived", quote=f"converted from {found[0]:g}")
    return None


def _tolerance(figure: Figure, roughly: bool) -> float:
    """Half of the last digit that is written. After "about", trailing zeros are not digits."""
    if figure.in_words:
        return 0.0
    digits = re.sub(r"[^0-9.]", "", figure.text) or "0"
    whole, _, decimals = digits.partition(".")
    step = figure.scale * 10.0 ** -len(decimals)
    if roughly and not decimals:
        zeros = len(whole) - len(whole.rstrip("0"))
        return max(step / 2, min(step * 10**zeros / 2, abs(float(figure.value)) / 10))
    # $5 is no rounding of $4.50.
    return min(step / 2 * (1 + 1e-9), abs(float(figure.value)) * (0.02 if figure.money and not decimals else 0.1))


def _count(evidence: Evidence, figure: Figure, listed: int) -> Cite | None:
    """A small number may count the items of a result, or of the answer's own list."""
    most = min(max(evidence.amounts.most_items, listed, evidence.result_count, 1), 20)
    is_plain = not figure.money and figure.unit != "%" and figure.value % 1 == 0
    return Cite("derived", quote="a count") if figure.value == 0 or (is_plain and 0 < figure.value <= most) else None


def unused_figures(request: str, used: Any) -> list[str]:
    """The figures of a request that appear nowhere in `used`, in any form.

    Dates, list numbers, parts of names and the words for one and two are left out, since a plan can honour
    those without writing them.
    """
    request = request[:20_000]
    text = REFERENCE.sub(" ", " ; ".join(map(str, scalars_in(used))))
    present = {abs(float(figure.value)) for figure in figures_in(text)}
    present |= {float(token) for token in TOKEN.findall(text) if token[0] <= "9" and len(token) < 16}
    skipped = list_marks(request) | {position for span in date_spans(request) for position in range(*span)}
    figures = [
        figure
        for figure in figures_in(request)
        if not (figure.embedded or figure.span[0] in skipped or (figure.in_words and figure.value <= 2))
    ]
    if len(figures) > 30:
        return []  # Pasted data, of which a plan need not use every number.
    values = [abs(float(figure.value)) for figure in figures]
    unused = []
    for figure, value in zip(figures, values, strict=True):
        forms = [value, *(amount for amount, _ in conversions(value, figure.unit))]
        for other in values:
            if other != value:
                combined = (value + other, abs(value - other), value * other)
                forms += [amount for amount in combined if amount not in values]
        if not any(isclose(form, number) for form in forms for number in present):
            unused.append(figure.text + ("%" if figure.unit == "%" and not figure.in_words else ""))
    return list(dict.fromkeys(unused))
