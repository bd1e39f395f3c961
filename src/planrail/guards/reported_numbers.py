"""Where a number of an answer or a report stands in the evidence, in any form, or the one step that gives it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice, product

from planrail import _keys
from planrail._json import as_text
from planrail._phrases import phrase
from planrail.guards.amounts import SoughtNumber, find_sum, tidy
from planrail.guards.evidence import Evidence
from planrail.guards.passages import FREE, Cite, Trust, first
from planrail.guards.places import MAX_PLACES, Filling
from planrail.guards.tables import MAX_EXACT
from planrail.language.numbers import UNITS, Figure, conversions

_CHANCE = 0.2
_CHANCE_OF_PRECISE = 0.07
_MAX_COUNT = 20
_FEW_NUMBERS = 12


@dataclass(frozen=True)
class Context:
    """What stands around a figure. Its numbers are those that have a source themselves, the nearest first."""

    words: str = ""
    """Those before it, which may name the record that it is about."""
    before: Sequence[float] = ()
    after: Sequence[float] = ()
    column: Sequence[float] = ()
    """Those that stand in its place in the lines above, as in a table."""
    listed: int = 0
    """How many items the text's own list has."""


def size_of(figure: Figure) -> float:
    return abs(float(figure.value))


def is_money(figure: Figure) -> bool:
    return figure.money or (figure.unit in UNITS and UNITS[figure.unit].kind == "money")


def tolerance_of(figure: Figure) -> float:
    """Half of the last digit that is written. Trailing zeros may stand for digits that were rounded off."""
    if figure.in_words:
        return 0.0
    value = size_of(figure)
    whole, _, decimals = (re.sub(r"[^0-9.]", "", figure.plain) or "0").partition(".")
    step = figure.scale * 10.0 ** -len(decimals)
    zeros = 0 if decimals else len(whole) - len(whole.rstrip("0"))
    if zeros > 1:
        return max(step / 2, min(step * 10**zeros / 2, value / 50))
    # $5 is no rounding of $4.50.
    return min(step / 2 * (1 + 1e-9), value * (0.02 if figure.money and not decimals else 0.1))


def places_of(evidence: Evidence, figure: Figure) -> list[Cite]:
    """Every place that holds the number. One that the runtime computed leads, and then those that are exact."""
    value = size_of(figure)
    if not value < MAX_EXACT:
        return [cite] if (cite := evidence.find_stated(int(figure.value))) else []
    amounts = evidence.amounts
    exact = amounts.places_near(value)
    for written in dict.fromkeys([as_text(value), str(value), figure.text]):
        exact = evidence.passages.with_bulk(exact, written, ".")
    found = sorted(exact, key=lambda cite: cite.rank)
    found += [cite for form in _forms(evidence, figure) for cite in amounts.places_near(*form)]
    # A program's output and a question to the user may only repeat what stands elsewhere.
    stated = [cite for cite in found if cite.trust is not Trust.RELAYED]
    if computed := list(islice(reversed(evidence.computed.get(tidy(value), {}).values()), MAX_PLACES)):
        return [*computed, *stated] if computed[0].arrival >= evidence.run_began else [*stated, *computed]
    return stated or found[:1]


def computed_place(evidence: Evidence, figure: Figure, filling: Filling) -> Cite | None:
    """The record of the step or the program that filled in these digits, whatever scale follows them."""
    for value in (size_of(figure) / figure.scale, size_of(figure)) if filling.is_computed else ():
        if cite := evidence.computed.get(tidy(value), {}).get(filling.step):
            return replace(cite, line=filling.line)
    return None


def copied_places(places: list[Cite], filling: Filling) -> list[Cite]:
    """Of the places that hold a number, those that it can have been copied from."""
    results = [cite for cite in places if cite.origin == "tool"]
    of_its_step = [cite for cite in results if filling.step and _keys.step_of(cite.key) == filling.step]
    return [cite for cite in of_its_step if cite.path == filling.path] or of_its_step or results or places


def _forms(evidence: Evidence, figure: Figure) -> Iterator[tuple[float, float]]:
    """The numbers that a result may hold for this figure, each with its tolerance."""
    value = size_of(figure)
    tolerance = tolerance_of(figure)
    yield value, tolerance
    if figure.unit == "%":
        yield value / 100, tolerance / 100
    elif is_money(figure):
        yield value * 100, 1e-6  # A result may count in cents.
    elif tolerance < value / 100 or len(evidence.amounts.stated) < _FEW_NUMBERS:
        # A result seldom names its unit. With few digits, a match among many numbers would be chance.
        lows = conversions(float(figure.value) - tolerance, figure.unit)
        highs = conversions(float(figure.value) + tolerance, figure.unit)
        for (low, _), (high, _) in zip(lows, highs, strict=True):
            yield abs(low + high) / 2, (high - low) / 2
    if figure.scale > 1:  # A result may count in thousands or millions.
        yield from ((value / scale, tolerance / scale) for scale in (figure.scale, 10**3, 10**6) if value >= scale)


def find_restated(evidence: Evidence, figure: Figure) -> Cite | None:
    """A number that stands nowhere, but that was sent to a tool, is a column's total or converts a stated amount."""
    value = size_of(figure)
    if not value < MAX_EXACT:
        return None
    amounts = evidence.amounts
    tolerance = tolerance_of(figure)
    unit = UNITS.get(figure.unit)
    return (
        evidence.sent.get(as_text(value))
        or amounts.find_converted(value, unit)
        or amounts.find_total(value, tolerance)
        or amounts.near_converted(value, tolerance, unit)
        or (FREE if value == 0 else None)
    )


def find_step(evidence: Evidence, figure: Figure, context: Context) -> Cite | None:
    """One step of arithmetic, on the evidence or on the figures around this one, or the sum of a run of those."""
    value = size_of(figure)
    if not value < MAX_EXACT:
        return None
    amounts = evidence.amounts
    tolerance = tolerance_of(figure)
    # Several pools are tried, so each must be the sparser the more digits there are to go by.
    chance = _CHANCE if value < 200 * tolerance else _CHANCE_OF_PRECISE
    if is_money(figure) and figure.scale == 1:  # A small sum that was worked out keeps its cents.
        tolerance = min(tolerance, max(0.0500001, value / 200 if value % 100 == 0 else value / 10_000))
    plain = SoughtNumber(value, tolerance, chance, is_reported=True)
    share = replace(plain, is_share=True)
    # An exact share is telling where a rounded one would be chance.
    targets = [share, replace(share, tolerance=0), plain] if figure.unit == "%" else [plain]

    nearest = list(dict.fromkeys([*context.before[:3], *context.after[:3]]))
    around = list(dict.fromkeys([*context.before, *context.after]))
    pools = [
        list(combinations(nearest, 2)),
        list(combinations(amounts.about(context.words)[:4], 2)),
        *(list(product([number], around)) for number in nearest[:2]),
    ]
    return (
        first(amounts.derive_among(target, pools) for target in targets)
        or first(amounts.derive(target, related) for target in targets for related in (nearest[::-1], around[::-1]))
        or first(find_sum(plain, run) for run in (context.before[:12], context.after, context.column))
    )


def find_incidental(evidence: Evidence, figure: Figure, context: Context) -> Cite | None:
    """A count of things at hand, a part of a known date or identifier, or the time between two moments."""
    value = size_of(figure)
    if figure.money or not value < MAX_EXACT:
        return None
    things = max(*evidence.amounts.counts, context.listed, evidence.result_count, 1 if figure.unit else 2)
    if figure.unit != "%" and value % 1 == 0 and value <= min(things, _MAX_COUNT):
        return Cite("derived", quote=phrase("derived_count", evidence.chinese))
    timeline = evidence.timeline
    unit = UNITS.get(figure.unit)
    if unit and unit.kind == "time" and (length := timeline.find_length(value, unit, anywhere=True)):
        return length
    day = None if unit or figure.unit == "%" else timeline.find_part("day", value)
    return day or timeline.find_part("year", value) or _find_digits(evidence, figure.text)


def _find_digits(evidence: Evidence, digits: str) -> Cite | None:
    """Digits that stand within a date or an identifier, as a card's last four do."""
    if not digits.isdigit() or len(digits) < 4:
        return None
    sent = (cite for text, cite in islice(reversed(evidence.sent.items()), 200) if text.endswith(digits))
    return first(each.cite.derived(digits) for each in evidence.passages.holding(digits)) or first(sent)
