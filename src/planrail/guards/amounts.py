"""The numbers of the evidence, and the one step of arithmetic that leads from them to others.

Given enough numbers, any small number is the sum or difference of two. So a derivation counts only if the
operands could not just as well have produced many of the value's neighbours.
"""

from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, combinations, islice, product
from math import fsum

from planrail.guards.passages import Cite, first
from planrail.guards.places import MAX_PLACES, Places
from planrail.guards.tables import MAX_EXACT, Table
from planrail.language.numbers import Figure, Unit, conversions
from planrail.language.words import HAN, TOKEN, fold, stem

_RECENT = 16
_MAX_OPERANDS = 12
_MAX_NAME_CHARS = 200
_WITHOUT_SCALE = Unit("", "scale", 1)
"""Marks the 1.2 of "1.2 million" among the conversions."""

_Pairs = Iterable[tuple[float, float]]
_Step = tuple[float, str, float, float]
"""A result, the form of its derivation, and the two operands."""
_Subject = tuple[str, ...]
"""The name of a thing, as a key that ignores case, inflection and punctuation."""


def tidy(value: float) -> float:
    """Round off floating-point noise, so that equal amounts are equal keys."""
    return value if value % 1 == 0 else float(f"{value:.12g}")


def decimals_of(value: float) -> int:
    return len(f"{value:.10f}".rstrip("0").partition(".")[2])


@dataclass(frozen=True)
class SoughtNumber:
    """A number to be explained, without its sign."""

    value: float
    tolerance: float = 0.0
    chance: float = 0.15
    """The largest share of its neighbours that the same operands may give too."""
    is_share: bool = False
    """Whether it is a percentage."""
    is_reported: bool = False
    """Whether it stands in an answer or a report, where means and ratios are usual."""

    def explain(self, pools: Iterable[Iterable[_Step]]) -> Cite | None:
        """The first step that gives the value, from a pool of steps that is sparse around it."""
        value = self.value
        tolerance = max(self.tolerance, self.value * 1e-9)
        # How far apart the numbers are that look as round as this one.
        grain = max(2 * tolerance, 10.0 ** -decimals_of(value) if value % 10 else 5)
        low = value / 2 - 5 * grain
        high = value * 1.5 + 5 * grain
        for steps in pools:
            nearby = [step for step in steps if low <= step[0] <= high]
            if found := next((step for step in nearby if abs(step[0] - value) <= tolerance), None):
                rivals = {
                    cell for step in nearby if abs((cell := round(step[0] / grain)) * grain - step[0]) <= tolerance
                }
                if (len(rivals) - 1) * grain <= self.chance * (high - max(low, 0)):
                    return Cite("derived", quote=found[1].format(f"{found[2]:.12g}", f"{found[3]:.12g}"))
        return None


class Amounts:
    """Numbers are indexed without their signs, since a balance of -20 is a debt of 20."""

    def __init__(self) -> None:
        self.stated: dict[float, Cite] = {}
        self.negatives: set[float] = set()
        """Those that stand with a minus."""
        self.counted: deque[Figure] = deque(maxlen=2 * _RECENT)
        """The user's latest numbers, with the words that follow them."""
        self.results: deque[list[float]] = deque(maxlen=_RECENT)
        """The numbers of each of the latest results."""
        self.tables: deque[tuple[Table, Cite]] = deque(maxlen=2 * _RECENT)
        self.counts: dict[float, Cite] = {}
        """The lengths of the lists in results."""
        self._percentages: deque[float] = deque(maxlen=_RECENT)
        self._converted: dict[float, dict[Unit | None, Cite]] = {}
        self._by_subject: dict[_Subject, list[float]] = {}
        self._ordered: list[float] = []
        self._places = Places()

    def add(self, value: float, cite: Cite) -> None:
        if value < 0:
            self.negatives.add(value := -value)
        if value not in self.stated:
            insort(self._ordered, value)
        self._places.add(value, cite)
        if value not in self.stated or cite.rank < self.stated[value].rank:
            self.stated[value] = cite

    def add_figure(self, figure: Figure, cite: Cite) -> None:
        self.add(float(figure.value), cite)
        value = abs(float(figure.value))
        if cite.origin == "user":
            self.counted.append(figure)
        for amount, other in conversions(value, "dollar" if figure.money else figure.unit):
            self.add_converted(amount, other, cite)
        if 0 < value < 1 and cite.origin == "user" and not (figure.in_words or figure.money or figure.unit == "%"):
            self.add_converted(value * 100, None, cite)
        if figure.scale > 1:  # A parameter may count in millions.
            for scale in (figure.scale, 10**3, 10**4, 10**6):
                if scale == figure.scale or value >= 100 * scale:
                    self.add_converted(value / scale, _WITHOUT_SCALE, cite)
        if figure.unit == "%":
            self._percentages.append(value)
        elif figure.unit in ("折", "成"):
            self._percentages.append(value * 10 if value < 10 else value)

    def add_range_start(self, start: Figure, end: Figure, cite: Cite) -> None:
        """Index the start of "60-80k" or "20 to 40 minutes" with the scale and the unit of its end."""
        value = abs(float(start.value))
        for scale in (end.scale, 10**4, 10**3) if end.in_words else (end.scale,):
            if start.scale == 1 < scale and value * scale < end.value <= 10 * value * scale:
                self.add_converted(value * scale, None, cite)
        for amount, unit in conversions(value, end.unit):
            self.add_converted(amount, unit, cite)

    def add_converted(self, value: float, unit: Unit | None, cite: Cite) -> None:
        self._converted.setdefault(tidy(abs(value)), {})[unit] = cite

    def add_record(self, names: Iterable[str], numbers: list[float]) -> None:
        """Numbers that stand in one record with these names."""
        latest = dict.fromkeys(numbers)
        for name in names:
            if len(name) <= _MAX_NAME_CHARS and (subject := _subject_of_name(name)):
                self._by_subject[subject] = list(latest | dict.fromkeys(self._by_subject.get(subject, ())))[:8]

    def about(self, text: str) -> list[float]:
        """The numbers that results gave for the things that a text names, the nearest to its end first."""
        found = (number for subject in _subjects_in(text) for number in self._by_subject.get(subject, ()))
        return list(dict.fromkeys(islice(found, 200)))[:_MAX_OPERANDS]

    def places_near(self, value: float, tolerance: float = 0.0) -> list[Cite]:
        """Where the numbers stand that round to `value`. Of very many, the nearest are taken."""
        slack = max(tolerance, value * 1e-12)
        middle = bisect_left(self._ordered, value)
        low = max(bisect_left(self._ordered, value - slack), middle - MAX_PLACES // 2)
        high = min(bisect_right(self._ordered, value + slack), middle + MAX_PLACES // 2)
        return [cite for number in self._ordered[low:high] for cite in self._places.of(number)]

    def find(
        self,
        value: float,
        *,
        related: Sequence[float] = (),
        unit: Unit | None = None,
        chance: float = 0.15,
        in_full: bool = False,
    ) -> Cite | None:
        """An argument as it is stated, in another unit, as a total, rounded or worked out.

        With `in_full`, it must keep the cents and the scale of a stated number.
        """
        if not (value := abs(value)) < MAX_EXACT:
            return self.stated.get(value)
        decimals = decimals_of(value)
        half_digit = 0.5 * 10.0**-decimals
        # Few digits are too easily the rounding of something else.
        is_precise = value * 10**decimals >= 100 and (decimals or value % 10)
        target = SoughtNumber(value, half_digit if is_precise and decimals else 0, chance)
        return (
            self.stated.get(tidy(value))
            or self.find_converted(value, unit, in_full=in_full)
            or self.find_total(value, target.tolerance)
            or (self.near(value, half_digit, in_full=in_full) if is_precise else None)
            or self.near_converted(value, half_digit if unit or is_precise else 0, unit, in_full=in_full)
            or self.derive(target, related)
        )

    def find_converted(self, value: float, wanted: Unit | None, *, in_full: bool = False) -> Cite | None:
        """A stated amount in another unit. Cents count only where they are wanted."""
        for unit, cite in self._converted.get(tidy(value), {}).items():
            if unit is _WITHOUT_SCALE and in_full:
                continue
            if unit in (None, wanted, _WITHOUT_SCALE) or (wanted is None and unit.name != "cent"):
                return cite.derived()
        return None

    def near(self, value: float, tolerance: float, *, in_full: bool) -> Cite | None:
        """A stated number that rounds to `value`."""
        index = bisect_left(self._ordered, value - tolerance)
        if index < len(self._ordered) and self._ordered[index] <= value + tolerance:
            if in_full and decimals_of(self._ordered[index]) <= 2:
                return None  # It can be written as it is, unlike the 33.333 of a division.
            cite = self.stated[self._ordered[index]]
            return cite.derived(f"≈ {cite.quote}")
        return None

    def near_converted(
        self, value: float, tolerance: float, wanted: Unit | None, *, in_full: bool = False
    ) -> Cite | None:
        """One of the latest conversions that rounds to `value`."""
        latest = islice(reversed(self._converted), 8 * _RECENT)
        close = (amount for amount in latest if abs(amount - value) <= min(tolerance, value / 20))
        return first(self.find_converted(amount, wanted, in_full=in_full) for amount in close)

    def find_total(self, value: float, tolerance: float) -> Cite | None:
        """The length of a list, or a sum or mean of a column that rounds to `value`."""
        if cite := self.counts.get(value):
            return cite
        for table, cite in reversed(self.tables):
            for total, how in table.totals:
                if abs(total - value) <= max(tolerance, value * 1e-9):
                    return cite.derived(how)
        return None

    def derive(self, target: SoughtNumber, related: Sequence[float] = ()) -> Cite | None:
        """One step on the request, the latest results and the `related` numbers, or the sum of several."""
        asked, results, found = self._operands()
        latest = results[0] if results else []
        related = list(dict.fromkeys(related))[-8:]
        pools: list[_Pairs] = [
            product(related, asked),
            combinations(related, 2),
            product(related[-2:], self._percentages),
            product(asked, latest),
            product(related[-4:] if target.is_reported else (), latest),
            combinations(asked, 2),
            combinations(dict.fromkeys([*related[-4:], *found[:8], *asked[:6], *[*self._percentages][-3:]]), 2),
        ]
        if target.is_share:  # 212 of 212 + 9 + 4
            pools.append(product(latest[:4], [*accumulate(latest[:4])][1:]))
        singles = [numbers[0] for numbers in results if len(numbers) == 1]
        cite = self.derive_among(target, pools)
        return cite or first(find_sum(target, column) for column in (singles, related[::-1], asked, latest))

    def derive_among(self, target: SoughtNumber, pools: Iterable[_Pairs]) -> Cite | None:
        """One step on a pair of numbers. Each pool of pairs is judged for chance by itself."""
        return target.explain(self._steps(target, pairs) for pairs in pools)

    def derive_difference(self, target: SoughtNumber, related: Sequence[float]) -> Cite | None:
        """A fall from one known number to another, which is how a negative number comes about."""
        asked, _, found = self._operands()
        pairs = combinations(dict.fromkeys([*related, *found[:8], *asked[:6]]), 2)
        return target.explain([((abs(a - b), "{} - {}", min(a, b), max(a, b)) for a, b in pairs)])

    def _operands(self) -> tuple[list[float], list[list[float]], list[float]]:
        """The user's numbers, the small results, and the numbers of those, each with the latest first."""
        asked = list(dict.fromkeys(abs(float(figure.value)) for figure in reversed(self.counted)))[:_MAX_OPERANDS]
        results = [numbers for numbers in reversed(self.results) if len(numbers) <= _MAX_OPERANDS]
        return asked, results, list(dict.fromkeys(number for numbers in results for number in numbers))[:_MAX_OPERANDS]

    def _steps(self, target: SoughtNumber, pairs: _Pairs) -> Iterator[_Step]:
        return _shares(pairs) if target.is_share else self._arithmetic(pairs, ratios=target.is_reported)

    def _arithmetic(self, pairs: _Pairs, *, ratios: bool = False) -> Iterator[_Step]:
        rates = set(self._percentages)
        only_rates = rates - {abs(float(figure.value)) for figure in self.counted if figure.unit != "%"}
        for a, b in pairs:
            high, low = (a, b) if a >= b else (b, a)
            if not low:
                continue
            for amount, rate in ((high, low), (low, high)) if rates else ():
                if rate in rates:
                    yield amount * rate / 100, "{} × {}%", amount, rate
                    yield amount * (1 + rate / 100), "{} plus {}%", amount, rate
                    yield amount * (1 - rate / 100), "{} less {}%", amount, rate
            if (high in only_rates) != (low in only_rates) and not ratios:
                continue  # 10% is not ten of anything.
            yield high + low, "{} + {}", high, low
            yield high - low, "{} - {}", high, low
            yield high * low, "{} × {}", high, low
            yield high / low, "{} / {}", high, low
            if high % low and 2 < 2 * low < high:
                yield high // low, "⌊{} / {}⌋", high, low
            if ratios:
                yield low / high, "{} / {}", low, high
            if ratios and high < 4 * low:  # Nobody takes the mean of a price and a count.
                yield (high + low) / 2, "({} + {}) / 2", high, low


def find_sum(target: SoughtNumber, column: Sequence[float]) -> Cite | None:
    """The sum of the first three or more of these numbers, or the mean of all."""
    for size in range(3, len(column) + 1):
        total = fsum(column[:size])
        tolerance = max(target.tolerance, target.value * 1e-9)
        is_sum = abs(total - target.value) <= tolerance and (size == len(column) or target.value > 50)
        if is_sum or (target.is_reported and size == len(column) and abs(total / size - target.value) <= tolerance):
            terms = " + ".join(f"{number:.12g}" for number in column[: min(size, 6)]) + " + …" * (size > 6)
            return Cite("derived", quote=terms if is_sum else f"({terms}) / {size}")
    return None


def _subject_of(name: str) -> _Subject:
    tokens = TOKEN.findall(fold(name))
    return tuple(part for token in tokens for part in (token if HAN.match(token) else [stem(token)]))


_subject_of_name = lru_cache(maxsize=4096)(_subject_of)
"""The rows of a result repeat their names."""


def _subjects_in(text: str) -> Iterator[_Subject]:
    """Each run of a few words, as something that the text may name. The last comes first."""
    words = _subject_of(text)
    return (words[max(end - size, 0) : end] for end in range(len(words), 0, -1) for size in range(1, min(end, 6) + 1))


def _shares(pairs: _Pairs) -> Iterator[_Step]:
    for a, b in pairs:
        for part, whole in ((a, b), (b, a)):
            if whole:
                yield 100 * part / whole, "{} / {}", part, whole
                yield 100 * abs(part - whole) / whole, "({0} - {1}) / {1}", part, whole
