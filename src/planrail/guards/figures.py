"""Whether the figures, dates and identifiers of an answer or a report follow from the evidence."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice, takewhile, zip_longest
from math import isclose
from string import ascii_lowercase
from typing import Any, NamedTuple

from planrail._json import as_text, scalars_in
from planrail._phrases import phrase
from planrail.errors import ToolError
from planrail.guards.amounts import tidy
from planrail.guards.evidence import Evidence
from planrail.guards.parameters import Argument, arguments_of
from planrail.guards.passages import FREE, JOINERS, PHONE, UNTRACED, VERSION, Cite, first
from planrail.guards.places import Filling, in_order
from planrail.guards.reported_numbers import (
    Context,
    computed_place,
    copied_places,
    find_incidental,
    find_restated,
    find_step,
    is_money,
    places_of,
    size_of,
    tolerance_of,
)
from planrail.guards.scales import scale_named
from planrail.guards.tables import MAX_EXACT, delimited_rows
from planrail.language.dates import NO_CLOCK, Moment, date_spans, dates_in
from planrail.language.numbers import UNITS, Figure, code_spans, conversions, factors, figures_in, list_marks
from planrail.language.words import IDENTIFIER, TOKEN, fold, terms
from planrail.messages import ToolSpec
from planrail.plans import REFERENCE
from planrail.results import Place, Source
from planrail.tools.expressions import evaluate

_SHORT_TEXT = 600
_MANY_NUMBERS = 24
_NEIGHBOURS = 12
_MAX_ROWS_ABOVE = 60
_MAX_REQUEST_CHARS = 50_000

# These go by a text's form, and hold no words.
_LAYOUT = re.compile(r"```.*?(?:```|\Z)|\[\^?\d\d?\]", re.DOTALL)
"""Code blocks and footnote marks."""
_SECTION = re.compile(r"^#+ [^\w$€£¥\n]{0,4}([0-9]{1,2}(?:\.[0-9]{1,2})*+)(?![0-9]|,[0-9])", re.MULTILINE)
_MASKED = re.compile(
    r"(?<![0-9])([0-9]{1,8}[ -]?)?(?<![*•x])[*•x]{3,16}(?:[ -][*•x]{3,16}){0,4}[ -]?([0-9]{2,8})(?![0-9]|[.,][0-9])"
)
"""Such as 139****5678."""
_LABELLED = re.compile(r"(\b[a-z]+ #?|[\u4e00-\u9fff] ?)([0-9]{1,2})(?![0-9%]|[.,:][0-9])")
_MEASURES = re.compile(r"x\d+|\d+(?:x\d+|h\d+m?)|\d\dt\d\d")
"""What only looks like an identifier: a size, a length of time or the middle of a timestamp, as 3x4, 7h25m, 03t10."""
_REST_OF_A_NAME = re.compile(r"(?:[0-9a-z]|\.[0-9]){0,20}")
_SURELY_AN_ID = re.compile(r"\d{3}|@|://|\d[a-z]+\d")
_SURELY_A_PHONE = re.compile(r"\+[\d ()-]+|\(?\d{3}\)?[ -]\d{3,4}[ -]\d{4}|\d{3}-\d{4}|\d{11,}")
_FRACTION = re.compile(r"(?<![\d/.])\d\d?(?:\.\d)?/\d\d?(?![\d/])")
_CALCULATION = re.compile(r"(?<![\w.])[0-9(][0-9. ()%+×÷*/−-]{2,200}(?=[=≈])", re.ASCII)

_A_WORD = Cite("free")
"""Stands for a name such as mp3 or q4, which is neither an identifier nor a number."""

Span = tuple[int, int]


@dataclass(frozen=True)
class Traced:
    """One figure of a text."""

    span: Span
    cite: Cite
    places: Sequence[Cite] = ()
    is_specific: bool = False
    """Whether it is a price or an identifier, which general knowledge seldom gives."""

    @property
    def is_computed(self) -> bool:
        return [place.origin for place in self.places] == ["derived"]


def trace_answer(
    evidence: Evidence, answer: Any, tools: Sequence[ToolSpec] | None = None, schema: dict[str, Any] | None = None
) -> list[Source]:
    """Where each figure of an answer came from. `schema` is that of a typed answer, whose scores need no source.

    An answer for which no tool ran may rest on general knowledge. Then only its prices and identifiers are held
    to the evidence, and nothing is if there are no `tools`.
    """
    text = as_text(answer)
    leaves = () if isinstance(answer, str) else arguments_of(schema, answer)
    scores = {abs(leaf.value) for leaf in leaves if type(leaf.value) in (int, float) and is_score(leaf)}
    sources = []
    for traced in trace_text(evidence, text, scores):
        if traced.cite is UNTRACED and evidence.rests_on_pictures:
            traced = replace(traced, cite=Cite("assumed", quote=phrase("figure_in_picture", evidence.chinese)))
        if traced.cite is not UNTRACED or evidence.result_count or (traced.is_specific and tools != []):
            sources.append(_source(evidence, text, traced))
    return sources


def _source(evidence: Evidence, text: str, traced: Traced) -> Source:
    cite = traced.cite
    places = tuple(_place(evidence, each) for each in in_order(traced.places))
    also = tuple(dict.fromkeys(place.key for place in places if place.key != cite.key))
    value = text[slice(*traced.span)]
    return Source(value, cite.origin, key=cite.key, quote=cite.quote, span=traced.span, also=also, places=places)


def _place(evidence: Evidence, cite: Cite) -> Place:
    is_this_runs = cite.origin == "instructions" or cite.arrival >= evidence.run_began
    return Place(cite.origin, cite.key, cite.path, cite.written, cite.quote if is_this_runs else "", cite.line)


def is_score(field: Argument) -> bool:
    """Whether a number of a typed value is a judgement: it has choices or a short scale, or is a mark up to ten."""
    has_a_scale = field.scale is not None and field.scale[1] <= 100
    return bool(field.choices) or has_a_scale or 0 <= field.value <= 1 or field.value in range(11)


def is_surely_wrong(evidence: Evidence, answer: str, figure: str) -> bool:
    """Whether a figure that has no source is worth a correction, as opposed to a finding alone.

    A long answer holds estimates and advice, and a picture may hold anything. Only one step of arithmetic is tried,
    so a number is surely wrong only where there are at most two to calculate with.
    """
    if len(answer) > _SHORT_TEXT or evidence.has_pictures:
        return False
    if IDENTIFIER.fullmatch(fold(figure)) or _SURELY_A_PHONE.fullmatch(figure):
        return True
    return len(evidence.amounts.stated) <= 2 and not date_spans(figure)


def trace_text(evidence: Evidence, text: str, scores: Collection[float]) -> list[Traced]:
    """Each figure, in the order of the text."""
    if not (any(map(str.isdigit, text)) or IDENTIFIER.search(fold(text)) or any(map(is_money, figures_in(text)))):
        return []  # The results can stay unread.
    evidence.read_results()
    found = _Text(evidence, text, scores).trace()
    is_sound = all(each.cite.is_sound for each in found)
    is_all_computed = text == evidence.filled_in[0] and all(each.is_computed for each in found)
    if found and not is_all_computed and evidence.read_the_rest(only_if_whole=is_sound):
        found = _Text(evidence, text, scores).trace()
    return sorted(found, key=lambda traced: traced.span)


def trace_cell(evidence: Evidence, figure: Figure, labels: str, row: Sequence[float]) -> Cite | None:
    """A number that stands alone in a table. It has no % after it, so it is tried as a percentage too."""
    evidence.read_results()
    evidence.read_the_rest()
    context = Context(labels, after=[number for number in row if number in evidence.amounts.stated])
    for form in (figure, replace(figure, unit="%")):
        cite = first(places_of(evidence, form)) or find_restated(evidence, form)
        if cite := cite or find_step(evidence, form, context) or find_incidental(evidence, form, context):
            return cite
    return None


class _Text:
    """Finds the identifiers, then the dates, then the numbers. Each is blanked, so that nothing is read twice."""

    def __init__(self, evidence: Evidence, text: str, scores: Collection[float]) -> None:
        self._evidence = evidence
        self._text = text
        self._scores = scores
        self._rest = _LAYOUT.sub(_blank, fold(text))
        self._take(list(_section_numbers(self._rest)))

    def trace(self) -> list[Traced]:
        found: list[Traced] = []
        finders = (self._masked, self._versions, self._accounts, self._identifiers, self._dates, self._phone_numbers)
        for find in finders:
            traced = list(find())
            self._take([each.span for each in traced])
            found += [each for each in traced if each.cite is not _A_WORD]
        self._rest = _FRACTION.sub(_blank, self._rest)  # Such as the mark 8/10, which is a judgement.
        return found + _Numbers(self._evidence, self._text, self._rest, self._scores).trace()

    def _take(self, spans: list[Span]) -> None:
        characters = list(self._rest)
        for start, end in spans:
            characters[start:end] = " " * (end - start)
        self._rest = "".join(characters)

    def _named(self, span: Span, name: str, cite: Cite | None, *, is_specific: bool) -> Traced:
        found = self._evidence.passages.find_all(name, joiners=JOINERS) if cite else []
        places = [each for each in found if each.origin != "derived"]
        if cite and cite.written and not places:
            places = [cite]
        return Traced(span, cite or UNTRACED, places, is_specific)

    def _masked(self) -> Iterator[Traced]:
        """Known numbers with their middle hidden. The digits of an unknown one are judged as any others."""
        matches = [match for match in _MASKED.finditer(self._rest) if match[1] or len(match[2]) > 3]
        sizes = {len(match[2]) for match in matches}
        by_ending: dict[str, list[tuple[str, Cite]]] = {}
        for digits, cite in self._evidence.passages.codes() if matches else ():
            for size in sizes:
                by_ending.setdefault(digits[-size:], []).append((digits[:-size], cite))
        for match in matches:
            start = (match[1] or "").strip(" -")
            known = by_ending.get(match[2], [])
            # Up to three digits of a country code may lead.
            if places := [cite for digits, cite in known if 0 <= digits[:-1].find(start) <= 3]:
                yield Traced(match.span(), places[0], places, is_specific=True)

    def _versions(self) -> Iterator[Traced]:
        for match in VERSION.finditer(self._rest):
            if cite := self._evidence.passages.find_identifier(match[0]):
                yield self._named(match.span(), match[0], cite, is_specific=False)

    def _accounts(self) -> Iterator[Traced]:
        """Known numbers in groups. The groups of an unknown one are judged one by one."""
        for span in code_spans(self._rest):
            code = self._rest[slice(*span)]
            is_judged_later = date_spans(code) or IDENTIFIER.fullmatch(code)
            if not is_judged_later and (cite := self._evidence.passages.find_identifier(code)):
                yield self._named(span, code, cite, is_specific=True)

    def _identifiers(self) -> Iterator[Traced]:
        passages = self._evidence.passages
        for match in IDENTIFIER.finditer(self._rest):
            name = match[0]
            if _MEASURES.fullmatch(name) or _is_price(name) or _is_an_offset(match):
                continue
            cite = passages.find_identifier(name) or self._evidence.sent.get(name) or passages.find_joined(name)
            if not cite and "@" not in name:
                cite = passages.find(name)  # As a part of a longer name.
            rest = _REST_OF_A_NAME.match(self._rest, match.end())  # The .1 of gpt-4.1.
            span = (match.start(), (rest or match).end())
            if cite or _SURELY_AN_ID.search(name):
                yield self._named(span, name, cite, is_specific="://" not in name and len(name) > 5)
            else:
                yield Traced(span, _A_WORD)

    def _dates(self) -> Iterator[Traced]:
        evidence = self._evidence
        for moment in dates_in(self._rest, evidence.now or NO_CLOCK):
            if not re.search(r"[0-9]", moment.text) or (moment.stated == "relative" and not moment.times):
                continue
            cite = self._find_moment(moment) or evidence.passages.find(moment.text)
            cite = cite or evidence.sent.get(moment.text)
            if cite or not (moment.stated == "relative" or _may_be_a_number(moment)):
                points = (moment.days or moment.times) if cite and not moment.until else ()
                places = [place for point in points for place in evidence.dates.of(point)]
                yield Traced(moment.span, cite or UNTRACED, places)

    def _find_moment(self, moment: Moment) -> Cite | None:
        """Both days of "November 21 to 29" must be known, where of the readings of "3/4" either will do."""
        ends = [day for day in moment.days[:2] if day.replace(day=1) == moment.days[0].replace(day=1)]
        find = self._evidence.timeline.find_reported
        if len(set(ends)) < 2:
            return find(moment)
        readings = (tuple(day for day in moment.days if day.day == end.day) for end in ends)
        cites = [find(replace(moment, days=days)) for days in readings]
        return cites[0] if all(cites) else None

    def _phone_numbers(self) -> Iterator[Traced]:
        evidence = self._evidence
        for match in PHONE.finditer(self._rest):
            if _SURELY_A_PHONE.search(number := match[0]):
                cite = evidence.passages.find_identifier(number) or evidence.passages.find(number)
                yield self._named(match.span(), number, cite or evidence.sent.get(number), is_specific=True)


def _blank(match: re.Match[str]) -> str:
    return " " * len(match[0])


def _section_numbers(folded: str) -> Iterator[Span]:
    """A number that opens a heading is the section's if it counts on from the one before, or is marked as a list's."""
    previous: list[int] = []
    for match in _SECTION.finditer(folded):
        parts = [int(part) for part in match[1].split(".")]
        figure = figures_in(folded[match.start(1) : match.end(1) + 20].partition("\n")[0])[0]
        is_an_amount = figure.scale > 1 or figure.unit in (*UNITS, "%")
        counts_on = all(part <= before + 1 for part, before in zip_longest(parts, previous, fillvalue=0))
        if folded.startswith((".", ")", "、"), match.end()) or len(parts) > 2 or (counts_on and not is_an_amount):
            previous = parts
            yield match.span(1)


def _is_an_offset(name: re.Match[str]) -> bool:
    """The utc-5 of "8pm (UTC-5)" is part of that time."""
    if not name[0].startswith(("utc-", "gmt-")):
        return False
    words = name.string[max(name.start() - 16, 0) : name.end()]
    return any(end == len(words) for _, end in date_spans(words))


def _is_price(name: str) -> bool:
    """Such as usd50."""
    unit = UNITS.get(name.rstrip("0123456789"))
    return unit is not None and unit.kind == "money"


def _may_be_a_number(moment: Moment) -> bool:
    """Such as "3/4", "13h45", or "at 5", which reads as two times of day."""
    is_a_bare_hour = not moment.days and moment.text.split()[-1].isdigit()
    is_a_length = bool(re.fullmatch(r"[0-9]+h[0-9]+", moment.text))
    return is_a_bare_hour or is_a_length or moment.as_decimal is not None or bool(_FRACTION.fullmatch(moment.text))


class _Numbers:
    """The numbers of one text. One that has a source may be the operand of another, before or after it."""

    def __init__(self, evidence: Evidence, text: str, rest: str, scores: Collection[float]) -> None:
        is_csv = "|" not in text and "\t" not in text and delimited_rows(text)
        if is_csv or text.lstrip().startswith(("[", "{")):  # There a comma separates numbers.
            rest = re.sub(r'"[^"\n]*"|,', lambda match: match[0] if len(match[0]) > 1 else ";", rest)
        self._evidence = evidence
        self._text = text
        self._rest = rest
        self._scores = scores
        self._marks = list_marks(rest)
        skipped = self._marks | _numbering(rest)
        figures = _with_minutes(figures_in(rest), evidence)
        self._figures = [figure for figure in figures if figure.span[0] not in skipped and _states_an_amount(figure)]
        self._cites: list[Cite | None] = []
        self._lines: list[list[int]] = []
        """The indexes of the figures in each line that has some."""
        self._line_of: list[int] = []
        self._used_in: dict[float, set[str]] = {}
        """By each operand of the calculations that the text writes out, those calculations."""

    def trace(self) -> list[Traced]:
        places = self._places()
        for figure, found in zip(self._figures, places, strict=True):
            is_chosen = size_of(figure) in self._scores
            self._cites.append(first(found) or (FREE if is_chosen else find_restated(self._evidence, figure)))
        if not all(self._cites):
            self._derive()
        return [
            Traced(figure.span, cite or self._judge_unsourced(figure), found, is_money(figure))
            for figure, cite, found in zip(self._figures, self._cites, places, strict=True)
        ]

    def _places(self) -> list[list[Cite]]:
        evidence = self._evidence
        text, fillings = evidence.filled_in
        fillings = fillings if text == self._text else ()
        known: dict[Figure, list[Cite]] = {}
        places = []
        for figure in self._figures:
            filling = _filling_at(fillings, figure.span[0] + figure.text.startswith("-"))
            if filling and (computed := computed_place(evidence, figure, filling)):
                places.append([computed])
                continue
            alike = replace(figure, span=(0, 0))
            if alike not in known:
                known[alike] = places_of(evidence, figure)
            found = known[alike]
            places.append(copied_places(found, filling) if filling and not filling.is_computed else found)
        return places

    def _derive(self) -> None:
        """Forwards for a total after its parts, and backwards for one before them. No figure can support itself."""
        self._split_into_lines()
        calculations = _calculations(self._rest, self._evidence.amounts.stated)
        for calculation in calculations:
            for operand in calculation.operands:
                self._used_in.setdefault(operand, set()).add(calculation.text)
        missing = [index for index, cite in enumerate(self._cites) if not cite]
        for index in missing:
            figure = self._figures[index]
            cite = _find_calculation(figure, calculations)
            self._cites[index] = cite or find_step(self._evidence, figure, self._context(index))
        has_news = False
        for index in reversed(missing):
            if has_news and not self._cites[index]:
                self._cites[index] = find_step(self._evidence, self._figures[index], self._context(index))
            has_news |= bool(self._cites[index])
        for index in missing:
            figure = self._figures[index]
            if not self._cites[index]:
                cite = find_incidental(self._evidence, figure, Context(listed=len(self._marks)))
                self._cites[index] = cite or (None if figure.money else find_constant(self._evidence, size_of(figure)))

    def _split_into_lines(self) -> None:
        position = 0
        for index, figure in enumerate(self._figures):
            if not self._lines or "\n" in self._rest[position : figure.span[0]]:
                self._lines.append([])
            self._lines[-1].append(index)
            self._line_of.append(len(self._lines) - 1)
            position = figure.span[1]

    def _context(self, index: int) -> Context:
        start = self._figures[index].span[0]
        line = self._line_of[index]
        from_end = self._lines[line][-1] - index + 1
        above = reversed(self._lines[max(line - _MAX_ROWS_ABOVE, 0) : line])
        column = [cells[-from_end] for cells in takewhile(lambda cells: len(cells) >= from_end, above)]
        return Context(
            words="\n".join(self._text[max(start - 200, 0) : start].split("\n")[-2:]),
            before=self._support(index, range(index - 1, max(index - 3 * _NEIGHBOURS, -1), -1)),
            after=self._support(index, range(index + 1, min(index + 1 + _NEIGHBOURS, len(self._figures)))),
            column=self._support(index, column),
        )

    def _support(self, index: int, others: Sequence[int]) -> list[float]:
        """Those of the other figures that have a source, and were not worked out from this one."""
        circular = self._used_in.get(size_of(self._figures[index]), ())
        cites = ((other, self._cites[other]) for other in others)
        sourced = (other for other, cite in cites if cite and cite != FREE and cite.quote not in circular)
        return [size_of(self._figures[other]) for other in sourced]

    def _judge_unsourced(self, figure: Figure) -> Cite:
        """Among many numbers some step gives nearly any round one, and a long text is full of estimates."""
        value = size_of(figure)
        is_round = value % 1 == 0 and value < MAX_EXACT and len(as_text(value).rstrip("0")) <= 2
        is_crowded = len(self._text) > _SHORT_TEXT and len(self._evidence.amounts.stated) > _MANY_NUMBERS
        if is_round and is_crowded and not is_money(figure):
            return Cite("assumed", quote=phrase("figure_too_round", self._evidence.chinese))
        return UNTRACED


def _filling_at(fillings: Sequence[Filling], position: int) -> Filling | None:
    index = bisect_right(fillings, position, key=lambda filling: filling.span[0])
    return fillings[index - 1] if index and position < fillings[index - 1].span[1] else None


class _Calculation(NamedTuple):
    value: float
    text: str
    operands: tuple[float, ...]


def _calculations(folded: str, stated: Collection[float]) -> list[_Calculation]:
    """The calculations that a text writes out, in the order of their true values.

    One that only gives back its own operand, or an operand of the sum that it undoes, explains nothing.
    """
    found = []
    for match in _CALCULATION.finditer(re.sub(r"[$€£¥]|\*\*|(?<=[0-9]),(?=[0-9]{3})", "", folded)):
        with suppress(ToolError, OverflowError):
            if len(operands := figures_in(expression := match[0].strip())) > 1:
                value = tidy(abs(float(evaluate(expression))))
                found.append(_Calculation(value, expression, tuple(map(size_of, operands))))
    kept = []
    rests_on: dict[float, set[float]] = {}
    for each in found:
        unstated = [operand for operand in each.operands if operand not in stated]
        roots = {root for operand in unstated for root in rests_on.get(operand, (operand,))}
        if each.value not in roots:
            rests_on.setdefault(each.value, set(islice(roots, _NEIGHBOURS)))
            kept.append(each)
    return sorted(kept)


def _find_calculation(figure: Figure, calculations: list[_Calculation]) -> Cite | None:
    """The operands are figures of the text too, so each has its own check."""
    value = size_of(figure)
    tolerance = tolerance_of(figure)
    for scale in (1, 100) if figure.unit == "%" else (1,):
        index = bisect_left(calculations, (value - tolerance) / scale, key=lambda each: each.value)
        if index < len(calculations) and calculations[index].value <= (value + tolerance) / scale:
            return Cite("derived", quote=calculations[index].text)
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


def _with_minutes(figures: list[Figure], evidence: Evidence) -> list[Figure]:
    """The 7 and the 25 of "7h 25m" as one figure, if the evidence holds 445."""
    joined: list[Figure] = []
    for figure in figures:
        hours = joined[-1] if joined and UNITS.get(joined[-1].unit) == UNITS["hour"] else None
        is_minutes = figure.unit == "m" or UNITS.get(figure.unit) == UNITS["minute"] or figure.unit == "分"
        if hours and is_minutes and figure.span[0] - hours.span[1] <= len(" hours and "):
            total = hours.value * 60 + figure.value
            minutes = Figure(total, str(total), (hours.span[0], figure.span[1]), "minutes")
            is_known = places_of(evidence, minutes) or find_restated(evidence, minutes)
            if is_known or find_incidental(evidence, minutes, Context()):
                joined[-1] = minutes
                continue
        joined.append(figure)
    return joined


def _states_an_amount(figure: Figure) -> bool:
    """Whether a figure is to be checked. Ordinals, parts of names and number words other than prices are not."""
    if figure.in_words:
        return is_money(figure) and figure.unit != "块" and figure.value > 1  # 两块 may be two pieces.
    return not figure.embedded and figure.unit not in ("st", "nd", "rd", "th")


def find_constant(evidence: Evidence, value: float) -> Cite | None:
    """A conversion factor of a unit that the user names, such as 60 for "hours"."""
    decimals = len(as_text(value).partition(".")[2].rstrip("0"))
    for request in evidence.requests:
        for word in _units_named(request[:2000]):
            if any(isclose(value, round(each, decimals) if decimals else each) for each in _factors(word)):
                return Cite("derived", quote=word)
    return None


@lru_cache(maxsize=64)
def _units_named(folded: str) -> list[str]:
    """A single letter, such as the m of "I'm", is not taken for a unit."""
    words = {*terms(folded), *re.findall(r"[a-z]+|[%°℃℉]", folded)}
    return sorted(word for word in words - set(ascii_lowercase) if _factors(word))


def _factors(word: str) -> list[float]:
    scale = scale_named(word)
    return factors(word) or ([scale] if scale >= 1000 else [])


def unused_figures(request: str, used: Any) -> list[str]:
    """The figures of a request that appear nowhere in `used`, in any form.

    Dates, list numbers, parts of names and the words for one and two are left out, since a plan can honour
    those without writing them.
    """
    request = request[:_MAX_REQUEST_CHARS]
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
