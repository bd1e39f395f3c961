"""Whether the figures, dates and identifiers of an answer or a report follow from the evidence."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from math import isclose
from typing import Any

from planrail._json import as_text, scalars_in
from planrail._phrases import phrase
from planrail.errors import ToolError
from planrail.guards.amounts import Target, find_sum
from planrail.guards.evidence import Evidence
from planrail.guards.parameters import EXAMPLE, Argument, Role, arguments_of
from planrail.guards.passages import FREE, PHONE, UNTRACED, VERSION, Cite, first
from planrail.guards.tables import MAX_EXACT, delimited_rows
from planrail.language.dates import NO_CLOCK, date_spans, dates_in
from planrail.language.numbers import UNITS, Figure, conversions, factors, figures_in, list_marks
from planrail.language.words import IDENTIFIER, TOKEN, fold, keywords, terms
from planrail.messages import ToolSpec
from planrail.plans import REFERENCE
from planrail.results import Source
from planrail.tools.expressions import evaluate

MAX_CHECKED = 50_000
"""Characters of an answer or a report that are checked."""
MAX_FIGURES = 400

_CHANCE = 0.2
_CHANCE_OF_PRECISE = 0.07
_SHORT_ANSWER = 600
_FEW_NUMBERS = 24
_VERY_FEW_NUMBERS = 3
_CHECKABLE = re.compile(r"[0-9０-９@]|://|元|dollars|euros|yuan")
_NOT_FACTS = re.compile(
    rf"```.*?(?:```|\Z)|\[\^?\d\d?\]|\b24/7\b|^#+ \W{{0,4}}\d[\d.]*|(?:{EXAMPLE})[.,:]?[^\n)）。?]{{0,60}}"
    r"|(?<![\d/])(?:\d(?:\.\d)?|10)(?:/| out of )(?:5|10)(?![\d/])",  # A mark out of five or ten is a judgement.
    re.DOTALL | re.MULTILINE,
)
_LABELLED = re.compile(r"(\b[a-z]+ #?|[\u4e00-\u9fff] ?)([0-9]{1,2})(?![0-9%]|[.,:][0-9])")
_ONLY_LOOKS_LIKE_AN_ID = re.compile(r"(?:usd|eur|gbp|cny|rmb|jpy|x)\d+|\d+(?:x\d+|h\d+m?)|\d\dt\d\d")
"""A price, a size, a length of time or the middle of a timestamp: usd50, 3x4, 7h25m, 03t10."""
_SURELY_AN_ID = re.compile(r"\d{3}|@|://|\d[a-z]+\d")
_MAY_BE_A_NUMBER = re.compile(r"\d+/\d+|(?:at |until |till )?\d+")
_SURELY_A_PHONE = re.compile(r"\+[\d ()-]+|\(?\d{3}\)?[ -]\d{3,4}[ -]\d{4}|\d{3}-\d{4}|\d{11,}")
_ROUGHLY = re.compile(
    r"(?:about|around|roughly|approximately|approx\.|nearly|almost|over|under|than|~|≈|约|近|超过|大概) ?\W?$"
)
_WORKING = re.compile(r"(?<![\w.])[0-9(][0-9. ()%+×÷*/−-]{2,200}(?=[=≈])", re.ASCII)
_UNIT_WORD = re.compile(r"[a-z]{2,}|[%°℃℉]")
_SCORES = terms("score rating rank grade stars level risk probability weight estimate")

Span = tuple[int, int]


def trace_answer(
    evidence: Evidence, answer: Any, tools: Sequence[ToolSpec] | None = None, schema: dict[str, Any] | None = None
) -> list[Source]:
    """Where each figure of an answer came from. `schema` is that of a typed answer, whose scores need no source.

    An answer for which no tool ran may rest on general knowledge. It is held to the evidence only if one of `tools`
    covers the request's subject, and otherwise only its prices and identifiers are.
    """
    text = as_text(answer)
    leaves = [] if isinstance(answer, str) else islice(arguments_of(schema, answer), MAX_FIGURES)
    numbers = (leaf for leaf in leaves if type(leaf.value) in (int, float))
    scores = {abs(leaf.value) for leaf in numbers if is_score(leaf) or _is_own_mark(evidence, leaf, tools or ())}
    is_checked = evidence.result_count > 0 or _could_have_looked_up(evidence, tools or ())
    return [
        Source(text[slice(*span)], cite.origin, key=cite.key, quote=cite.quote, span=span)
        for cite, span, is_sensitive in trace_text(evidence, text, scores)
        if cite is not UNTRACED or (not evidence.has_pictures and (is_checked or (is_sensitive and tools != [])))
    ]


def is_score(argument: Argument) -> bool:
    """Whether a number is a judgement, by its field's name, its choices or its short scale."""
    is_named = argument.role is Role.JUDGEMENT or not _SCORES.isdisjoint(terms(" ".join(argument.words)))
    on_a_scale = argument.scale is not None and argument.scale[1] <= 100
    return bool(argument.choices) or on_a_scale or (is_named and abs(argument.value) <= 100)


def _is_own_mark(evidence: Evidence, field: Argument, tools: Sequence[ToolSpec]) -> bool:
    """Whether a number is the model's own rating: up to ten, in a field that no tool or result is named for."""
    if field.is_quantity or not field.names or not (0 <= field.value <= 1 or field.value in range(11)):
        return False
    evidence.read_results()
    name = " ".join(field.words)
    return not evidence.amounts.about(name) and all(terms(name).isdisjoint(keywords(spec.name)) for spec in tools)


def is_surely_wrong(evidence: Evidence, answer: str, figure: str) -> bool:
    """Whether a figure that has no source is worth a correction, as opposed to a finding alone.

    A long answer holds estimates, advice and general knowledge. And with many numbers in evidence, a correct figure
    may follow by steps that the search does not try.
    """
    numbers = sum(map(len, evidence.amounts.results))
    is_searched_fully = numbers <= _VERY_FEW_NUMBERS
    return len(answer) <= _SHORT_ANSWER and (is_searched_fully or bool(IDENTIFIER.fullmatch(fold(figure))))


def _could_have_looked_up(evidence: Evidence, tools: Sequence[ToolSpec]) -> bool:
    """Whether the request shares a term with a tool. The verb that opens a name or a description does not count."""
    asked = {term for term in keywords(evidence.request[:2000]) if len(term) > (3 if term.isascii() else 1)}
    texts = (text for spec in tools[:200] for text in (spec.name, spec.description[:200]))
    return any(not asked.isdisjoint(keywords(text)[1:]) for text in texts)


def trace_text(evidence: Evidence, text: str, scores: set[float]) -> list[tuple[Cite, Span, bool]]:
    """Each figure's evidence and place, and whether it is a price or an id, which general knowledge seldom gives."""
    text = text[:MAX_CHECKED]
    if not _CHECKABLE.search(text):
        return []
    evidence.read_results()
    found = _Text(evidence, text, scores).trace()
    return sorted(((cite or UNTRACED, span, flag) for cite, span, flag in found), key=lambda each: each[1])


class _Text:
    """Finds the identifiers, then the dates, then the numbers. Each is blanked, so that nothing is read twice."""

    def __init__(self, evidence: Evidence, text: str, scores: set[float]) -> None:
        self._evidence, self._text, self._scores = evidence, text, scores
        self._rest = _NOT_FACTS.sub(lambda match: " " * len(match[0]), fold(text))

    def trace(self) -> Iterator[tuple[Cite | None, Span, bool]]:
        evidence, find = self._evidence, self._evidence.passages.find_identifier
        for match in islice(VERSION.finditer(self._rest), MAX_FIGURES):
            if cite := find(match[0]):
                yield cite, self._take(match.span()), False
        for match in islice(IDENTIFIER.finditer(self._rest), MAX_FIGURES):
            if not _ONLY_LOOKS_LIKE_AN_ID.fullmatch(name := match[0]):
                end = match.end() + len(re.split(r"(?!\.[0-9])[^0-9a-z]", self._rest[match.end() :][:20])[0])  # gpt-4.1
                span, cite = self._take((match.start(), end)), find(name) or self._find_part(name)
                if cite or _SURELY_AN_ID.search(name):
                    yield cite, span, "://" not in name and len(name) > 5
        for moment in dates_in(self._rest, evidence.now or NO_CLOCK)[:MAX_FIGURES]:
            if re.search(r"[0-9]", moment.text) and (moment.stated != "relative" or moment.times):
                cite = evidence.timeline.find_reported(moment) or evidence.passages.find(moment.text)
                if cite or not (moment.stated == "relative" or _MAY_BE_A_NUMBER.fullmatch(moment.text)):
                    yield cite, self._take(moment.span), False
        for match in islice(PHONE.finditer(self._rest), MAX_FIGURES):
            if _SURELY_A_PHONE.search(match[0]):
                yield find(match[0]) or evidence.passages.find(match[0]), self._take(match.span()), True
        yield from self._trace_numbers()

    def _take(self, span: Span) -> Span:
        self._rest = self._rest[: span[0]] + " " * (span[1] - span[0]) + self._rest[span[1] :]
        return span

    def _find_part(self, name: str) -> Cite | None:
        """Find a name among the arguments that calls were sent, or as a part of a longer name."""
        passages = self._evidence.passages
        return (
            self._evidence.sent.get(name)
            or passages.find_joined(name)
            or ("@" not in name and passages.find(name))
            or None
        )

    def _trace_numbers(self) -> Iterator[tuple[Cite | None, Span, bool]]:
        evidence, text, rest = self._evidence, self._text, self._rest
        is_csv = "|" not in text and "\t" not in text and delimited_rows(text)
        if is_csv or text.lstrip().startswith(("[", "{")):  # There a comma separates numbers.
            rest = re.sub(r'"[^"\n]*"|,', lambda match: match[0] if len(match[0]) > 1 else ";", rest)
        marks, workings = list_marks(rest), _workings(rest)
        figures = _with_minutes(figures_in(rest)[:MAX_FIGURES], evidence)
        skipped = marks | _numbering(rest)
        figures = [figure for figure in figures if figure.span[0] not in skipped and _states_an_amount(figure)]
        values = [abs(float(figure.value)) for figure in figures]
        starts = [rest.rfind("\n", 0, figure.span[0]) + 1 for figure in figures]
        for index, figure in enumerate(figures):
            (start, end), line = figure.span, starts[index]
            context = Context(
                words=text[max(rest.rfind("\n", 0, max(line - 1, 0)), start - 200, 0) : start],
                after=text[end : end + 40].partition("\n")[0],
                # What follows correctly from an unsupported figure is not a second mistake.
                earlier=values[:index],
                later=[
                    v for v, at in zip(values[index + 1 : index + 5], starts[index + 1 :], strict=False) if at == line
                ],
                following=values[index + 1 : index + 13],
                column=_column_above(values, starts, index),
                roughly=bool(_ROUGHLY.search(rest, max(start - 16, 0), start)),
                listed=len(marks),
            )
            cite = trace_figure(evidence, figure, context, is_score=values[index] in self._scores)
            cite = cite or _find_working(figure, workings)
            yield cite, figure.span, _is_money(figure)


def _workings(folded: str) -> dict[str, float]:
    """The calculations that a text writes out, each with its true value."""
    values = {}
    for match in islice(_WORKING.finditer(re.sub(r"[$€£¥]|\*\*|(?<=[0-9]),(?=[0-9]{3})", "", folded)), MAX_FIGURES):
        with suppress(ToolError, OverflowError):
            if len(figures_in(expression := match[0].strip())) > 1:
                values[expression] = abs(float(evaluate(expression)))
    return values


def _find_working(figure: Figure, workings: dict[str, float]) -> Cite | None:
    """The operands are figures of the text too, so each has its own check."""
    value, tolerance = abs(float(figure.value)), _tolerance(figure, roughly=False)
    for expression, result in workings.items():
        if any(abs(result * scale - value) <= tolerance for scale in ((1, 100) if figure.unit == "%" else (1,))):
            return Cite("derived", quote=expression)
    return None


def _numbering(folded: str) -> set[int]:
    """Where numbers count up from 1 after the same word, as in "Step 1" and "Step 2"."""
    runs: dict[str, list[int]] = {}
    reached: dict[str, int] = {}
    for match in _LABELLED.finditer(folded):
        if 0 < (number := int(match[2])) <= reached.get(match[1], 0) + 1:
            runs.setdefault(match[1], []).append(match.start(2))
            reached[match[1]] = max(number, reached.get(match[1], 0))
    return {start for label, starts in runs.items() if reached[label] > 1 for start in starts}


def _column_above(values: list[float], starts: list[int], index: int) -> list[float]:
    """The figures that stand in the same place, counted from the end, in the lines before, as in a table."""
    own = starts[index]
    from_end = sum(1 for _ in takewhile(lambda start: start == own, starts[index:]))
    lines: dict[int, list[float]] = {}
    for value, start in zip(values[:index], starts, strict=False):
        if start != own:
            lines.setdefault(start, []).append(value)
    return [line[-from_end] for line in takewhile(lambda line: len(line) >= from_end, reversed(lines.values()))][:60]


def _with_minutes(figures: list[Figure], evidence: Evidence) -> list[Figure]:
    """The 7 and the 25 of "7h 25m" as one figure, if the evidence holds 445."""
    joined: list[Figure] = []
    for figure in figures:
        hours = joined[-1] if joined and UNITS.get(joined[-1].unit) == UNITS["hour"] else None
        if hours and figure.unit[:1] in ("m", "分") and figure.span[0] - hours.span[1] <= len(" hours and "):
            total = hours.value * 60 + figure.value
            minutes = Figure(total, str(total), (hours.span[0], figure.span[1]), "minutes")
            if _find_rounded(evidence, minutes, 0.5) or _find_in_time(evidence, minutes):
                joined[-1] = minutes
                continue
        joined.append(figure)
    return joined


def _states_an_amount(figure: Figure) -> bool:
    """Whether a figure is to be checked. Ordinals, parts of names and number words other than prices are not."""
    if figure.in_words:
        return figure.unit in ("元", "美元", "欧元", "dollars", "euros", "yuan") and figure.value > 1
    return not figure.embedded and figure.unit not in ("st", "nd", "rd", "th")


def _is_money(figure: Figure) -> bool:
    return figure.money or (figure.unit in UNITS and UNITS[figure.unit].kind == "money")


@dataclass(frozen=True)
class Context:
    """What stands around a figure."""

    words: str = ""
    after: str = ""
    earlier: Sequence[float] = ()
    later: Sequence[float] = ()
    """The next figures of its line."""
    following: Sequence[float] = ()
    column: Sequence[float] = ()
    roughly: bool = False
    listed: int = 0
    """How many items the text's own list has."""


def trace_figure(evidence: Evidence, figure: Figure, context: Context, *, is_score: bool = False) -> Cite | None:
    """A reported number as it is stated, rounded, converted or worked out."""
    value = abs(float(figure.value))
    if not value < MAX_EXACT:
        return evidence.find_stated(int(figure.value))
    if cite := evidence.find_stated(value) or evidence.sent.get(as_text(value)):
        return cite
    if is_score:
        return FREE
    tolerance = _tolerance(figure, context.roughly)
    cite = _find_rounded(evidence, figure, tolerance) or _derive(evidence, figure, context, tolerance)
    if cite or figure.money:
        return cite or (FREE if value == 0 else None)
    most = min(max(*evidence.amounts.counts, context.listed, evidence.result_count, 1 if figure.unit else 2), 20)
    if value == 0 or (figure.unit != "%" and value % 1 == 0 and value <= most):
        return Cite("derived", quote=phrase("derived_count", evidence.chinese))
    return _find_in_time(evidence, figure) or _find_digits(evidence, figure) or find_constant(evidence, value)


def _find_rounded(evidence: Evidence, figure: Figure, tolerance: float) -> Cite | None:
    amounts, value, unit = evidence.amounts, abs(float(figure.value)), UNITS.get(figure.unit)
    ranges = [(value, tolerance)]
    if figure.unit == "%":
        ranges += [(value / 100, tolerance / 100)]
    elif _is_money(figure):
        ranges += [(value * 100, 1e-6)]  # A result may count in cents.
    elif tolerance < value / 100 or len(amounts.stated) < 12:
        # A result seldom names its unit. With few digits, a match among many numbers would be chance.
        lows, highs = (conversions(float(figure.value) + sign * tolerance, figure.unit) for sign in (-1, 1))
        ranges += [(abs(low + high) / 2, (high - low) / 2) for (low, _), (high, _) in zip(lows, highs, strict=True)]
    if figure.scale > 1:  # Or in thousands or millions.
        ranges += [(value / scale, tolerance / scale) for scale in (figure.scale, 10**3, 10**6) if value >= scale]
    cite = amounts.find_converted(value, unit) or amounts.find_total(value, tolerance)
    return cite or first(amounts.near(*each) for each in ranges) or amounts.near_converted(value, tolerance, unit)


def _derive(evidence: Evidence, figure: Figure, context: Context, tolerance: float) -> Cite | None:
    amounts, value = evidence.amounts, abs(float(figure.value))
    # A small sum that was worked out keeps its cents.
    strict = tolerance if context.roughly else min(tolerance, max(0.0500001, value / 10_000))
    # Many pools are tried, so each must be the sparser the more digits there are to go by.
    chance = _CHANCE if value < 200 * tolerance else _CHANCE_OF_PRECISE
    plain = Target(value, strict if _is_money(figure) and figure.scale == 1 else tolerance, chance, is_reported=True)
    share = replace(plain, is_share=True)
    # An exact share is telling where a rounded one would be chance.
    targets = [share, replace(share, tolerance=0), plain] if figure.unit == "%" else [plain]
    stated = [number for number in context.later if number in amounts.stated]
    earlier = list(dict.fromkeys([*context.earlier, *stated]))
    nearest = [*context.earlier[-3:], *stated]
    cite = first(amounts.derive(target, related) for target in targets for related in (nearest, earlier))
    cite = cite or first(find_sum(plain, run) for run in (context.column, context.following))
    cite = cite or first(
        amounts.derive_between(replace(each, chance=chance / 2), nearest[-2:], earlier[-40:]) for each in targets
    )
    if not cite and len(found := [number for numbers in amounts.results for number in numbers]) <= _FEW_NUMBERS:
        cite = amounts.derive_between(replace(plain, chance=chance / 2), nearest[-2:], found)
    if not cite and amounts.tables:
        named = list(dict.fromkeys([*amounts.about(context.words), *amounts.about(context.after)]))[:12]
        if figure.unit != "%" and not figure.money and value % 1:  # A cell or a field has no % after it.
            targets += [share, replace(share, value=value * 100, tolerance=tolerance * 100)]
        targets = [each if each.is_share else replace(each, tolerance=tolerance) for each in targets]
        cite = first(amounts.derive_from_tables(replace(each, chance=_CHANCE / 2), named) for each in targets)
    return cite or amounts.derive_bill(Target(value, strict, chance / 2))


def _find_in_time(evidence: Evidence, figure: Figure) -> Cite | None:
    value, unit = abs(float(figure.value)), UNITS.get(figure.unit)
    length = evidence.timeline.find_length(value, unit, anywhere=True) if unit and unit.kind == "time" else None
    return length or evidence.timeline.find_part("year", value)


def _find_digits(evidence: Evidence, figure: Figure) -> Cite | None:
    """Digits that stand within a date or an identifier, as a card's last four do."""
    digits = figure.text
    if not digits.isdigit() or len(digits) < 4:
        return None
    sent = (cite for text, cite in islice(reversed(evidence.sent.items()), 200) if text.endswith(digits))
    return first(each.cite.derived(digits) for each in evidence.passages.holding(digits)) or first(sent)


def find_constant(evidence: Evidence, value: float) -> Cite | None:
    """A conversion factor of a unit that the user names, such as 60 for "hours"."""
    decimals = len(as_text(value).partition(".")[2].rstrip("0"))
    for request in evidence.requests:
        for word in sorted({*terms(request[:2000]), *_UNIT_WORD.findall(request[:2000])} - {*"smghlw"}):
            if any(isclose(value, round(each, decimals) if decimals else each) for each in factors(word)):
                return Cite("derived", quote=word)
    return None


def _tolerance(figure: Figure, roughly: bool) -> float:
    """Half of the last digit that is written. Trailing zeros may stand for digits that were rounded off."""
    if figure.in_words:
        return 0.0
    value = abs(float(figure.value))
    whole, _, decimals = (re.sub(r"[^0-9.]", "", figure.text) or "0").partition(".")
    step = figure.scale * 10.0 ** -len(decimals)
    zeros = 0 if decimals else len(whole) - len(whole.rstrip("0"))
    if not decimals and (roughly or zeros > 1):
        return max(step / 2, min(step * 10**zeros / 2, value / (10 if roughly else 200)))
    # $5 is no rounding of $4.50.
    return min(step / 2 * (1 + 1e-9), value * (0.02 if figure.money and not decimals else 0.1))


def unused_figures(request: str, used: Any) -> list[str]:
    """The figures of a request that appear nowhere in `used`, in any form.

    Dates, list numbers, parts of names and the words for one and two are left out, since a plan can honour
    those without writing them.
    """
    request = request[:MAX_CHECKED]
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
