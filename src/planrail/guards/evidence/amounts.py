"""The numbers of the evidence, and those most likely to be calculated with."""

from bisect import bisect_left, insort
from collections import deque
from collections.abc import Iterable
from datetime import timedelta
from itertools import islice

from planrail.guards.evidence.passages import Cite
from planrail.language.numbers import Figure
from planrail.language.units import UNITS, Unit, conversions

MAX_EXACT = 10**15
"""Above this, a float no longer holds every digit."""

_RECENT = 16
_SUBJECT_NUMBERS = 6


def tidy(value: float) -> float:
    """Without the noise of binary arithmetic, so that equal amounts are equal keys."""
    return value if value % 1 == 0 else float(f"{value:.12g}")


def decimals_of(value: float) -> int:
    return len(f"{value:.10f}".rstrip("0").partition(".")[2])


class Amounts:
    """Signs are ignored: a refund of 20 may be written -20."""

    def __init__(self) -> None:
        self.stated: dict[float, Cite] = {}
        self._converted: dict[float, dict[Unit | None, Cite]] = {}
        self.totals: dict[float, Cite] = {}
        """The sums, means and lengths of the lists in results."""
        self.asked: deque[float] = deque(maxlen=_RECENT)
        """The user's latest numbers."""
        self.counted: deque[Figure] = deque(maxlen=2 * _RECENT)
        """The same with the words that follow them."""
        self.percentages: deque[float] = deque(maxlen=_RECENT)
        self.durations: deque[tuple[timedelta, str]] = deque(maxlen=_RECENT)
        self.results: deque[list[float]] = deque(maxlen=_RECENT)
        """The numbers of each of the latest results."""
        self.by_subject: dict[str, list[float]] = {}
        """The numbers that stand in one record with a name or an id."""
        self.most_items = 0
        """The length of the longest list in a result."""
        self._lengths: dict[float, dict[Unit | None, Cite]] = {}
        self._ordered: list[float] = []

    def add(self, value: float, cite: Cite) -> None:
        if (value := abs(value)) not in self.stated:
            self.stated[value] = cite
            insort(self._ordered, value)

    def add_figure(self, figure: Figure, cite: Cite) -> None:
        value = abs(float(figure.value))
        self.add(value, cite)
        if cite.origin == "user":
            self.counted.append(figure)
        for amount, other in conversions(value, "dollar" if figure.money else figure.unit):
            self.add_converted(amount, other, cite)
        if 0 < value < 1 and cite.origin == "user" and not (figure.in_words or figure.money or figure.unit == "%"):
            self.add_converted(value * 100, None, cite)
        if figure.scale > 1:  # A parameter may count in millions.
            for scale in (figure.scale, 10**3, 10**4, 10**6):
                if scale == figure.scale or value >= 100 * scale:
                    self.add_converted(value / scale, None, cite)
        if figure.unit == "%":
            self.percentages.append(value)
        elif figure.unit in ("折", "成"):
            self.percentages.append(value * 10 if value < 10 else value)
        elif (unit := UNITS.get(figure.unit)) and unit.kind == "time" and cite.origin != "tool" and value < 1000:
            self.durations.append((timedelta(seconds=value * unit.size), f"{value:g} {figure.unit}"))

    def add_compound(self, first: Figure, second: Figure, cite: Cite) -> None:
        """Two neighbours that make one amount, as in "5 feet 10 inches"."""
        large, small = UNITS.get(first.unit), UNITS.get(second.unit)
        if large and small and large.kind == small.kind and large.size > small.size:
            total = float(first.value) * large.size / small.size + float(second.value)
            for amount, unit in [(total, small), *conversions(total, small.name)]:
                self.add_converted(amount, unit, cite)
            if small.kind == "time" and total * small.size < 10**8:
                self.durations.append((timedelta(seconds=total * small.size), cite.quote))

    def add_range_start(self, first: Figure, second: Figure, cite: Cite) -> None:
        """The start of "60-80k" or "20 to 40 minutes" has the scale and the unit of the end."""
        value = abs(float(first.value))
        for scale in (second.scale, 10**4, 10**3) if second.in_words else (second.scale,):
            if first.scale == 1 < scale and value * scale < second.value <= 10 * value * scale:
                self.add_converted(value * scale, None, cite)
        for amount, unit in conversions(value, second.unit):
            self.add_converted(amount, unit, cite)

    def add_length(self, value: float, unit: Unit | None, cite: Cite) -> None:
        """A length of time or a frequency that is given with no number, as in "an hour" or "monthly"."""
        for amount, other in [(value, unit), *conversions(value, unit.name if unit else "")]:
            self._lengths.setdefault(tidy(amount), {})[other] = cite
        if unit and cite.quote.startswith(("a ", "an ")):
            self.durations.append((timedelta(seconds=value * unit.size), cite.quote))

    def find_length(self, value: float, wanted: Unit | None) -> Cite | None:
        known = self._lengths.get(tidy(value), {})
        cite = known.get(wanted) or known.get(None) if wanted else next(iter(known.values()), None)
        return cite.derived(cite.quote) if cite else None

    def add_converted(self, value: float, unit: Unit | None, cite: Cite) -> None:
        self._converted.setdefault(tidy(abs(value)), {})[unit] = cite

    def find_converted(self, value: float, wanted: Unit | None) -> Cite | None:
        """A stated amount in another unit. Cents count only where they are wanted."""
        for unit, cite in self._converted.get(tidy(value), {}).items():
            if unit is None or unit == wanted or (wanted is None and unit.name != "cent"):
                return cite.derived(cite.quote)
        return None

    def add_record(self, subjects: Iterable[str], numbers: list[float]) -> None:
        for subject in subjects:
            known = self.by_subject.get(subject, [])
            self.by_subject[subject] = list(dict.fromkeys([*numbers, *known]))[:_SUBJECT_NUMBERS]

    def near(self, value: float, tolerance: float) -> Cite | None:
        """A stated number that rounds to `value`."""
        index = bisect_left(self._ordered, value - tolerance)
        if index < len(self._ordered) and self._ordered[index] <= value + tolerance:
            return self.stated[self._ordered[index]]
        return None

    def near_total(self, value: float, tolerance: float) -> Cite | None:
        """One of the latest totals that rounds to `value`."""
        latest = islice(reversed(self.totals), 2 * _RECENT)
        return next((self.totals[total] for total in latest if abs(total - value) <= tolerance), None)

    def near_converted(self, value: float, tolerance: float, wanted: Unit | None) -> Cite | None:
        """One of the latest conversions that rounds to `value`."""
        latest = islice(reversed(self._converted), 8 * _RECENT)
        close = (amount for amount in latest if abs(amount - value) <= min(tolerance, value / 20))
        return next(filter(None, (self.find_converted(amount, wanted) for amount in close)), None)
