"""The words, numbers and dates of the evidence, and how a text adds to each."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import islice, pairwise

from planrail._text import clip
from planrail.guards.amounts import Amounts, tidy
from planrail.guards.bulk import Bulk
from planrail.guards.passages import Cite, Passage, Passages
from planrail.guards.places import Places
from planrail.guards.readings import Reading
from planrail.guards.tables import Table, amount_in, delimited_rows
from planrail.guards.timeline import Timeline
from planrail.language.dates import Moment
from planrail.language.numbers import UNITS, Figure, Unit, conversions, fractions_in, possible_amounts

MAX_INDEXED = 30_000
"""Of one text or result, about this many characters are indexed at once. The rest waits until a check needs it."""

_YEAR = re.compile(r"[12][0-9]{3}")
_TO = re.compile(r" ?(?:to|and|or|-|~|到|至) ?[$€£¥]?")
_HOURS_AND_MINUTES = re.compile(
    r"(?<![\w.-])([0-9]{1,3}) ?h(?: ?(?=[0-9]+ ?m))?([0-5]?[0-9])(?: ?m)?(?![\w-])", re.ASCII
)
"""1h 45m and 1h45, where the m is no metre."""


class Index:
    def __init__(self, now: datetime | None = None) -> None:
        self.passages = Passages()
        self.amounts = Amounts()
        self.timeline = Timeline(now)
        self.dates = Places()

    @property
    def now(self) -> datetime | None:
        return self.timeline.now

    def add_text(self, reading: Reading, cite: Cite) -> None:
        """Index a text's words and numbers."""
        bulk = Bulk(reading.folded) if len(reading.text) > 2 * MAX_INDEXED else None
        passage = Passage(reading.text, reading.folded, cite, bulk)
        amounts = self.amounts
        self.passages.add(passage, reading.terms)
        self.timeline.years.update(map(int, filter(_YEAR.fullmatch, reading.terms)))
        self.add_dates(reading.moments, passage)
        for figure in reading.figures:
            amounts.add_figure(figure, passage.around(*figure.span))
            unit = UNITS.get(figure.unit)
            if unit and unit.kind == "time" and cite.origin != "tool":
                self._add_duration(abs(float(figure.value)) * unit.size, f"{figure.text} {figure.unit}")
        for figure in possible_amounts(reading.text, reading.folded) if reading.figures else ():
            amounts.add_figure(figure, passage.around(*figure.span))
        for figure in reading.coded_amounts if cite.origin in ("user", "instructions") else ():
            amounts.add_figure(figure, passage.around(*figure.span))
        for left, right in pairwise(reading.figures):
            if right.span[0] - left.span[1] <= len(f" {left.unit} and "):
                self._add_compound(left, right, passage.around(left.span[0], right.span[1]))
            if _TO.fullmatch(reading.folded, left.span[1], right.span[0]):
                amounts.add_range_start(left, right, passage.around(left.span[0], right.span[1]))
        for length in _HOURS_AND_MINUTES.finditer(reading.folded) if reading.figures else ():
            minutes = int(length[1]) * 60 + int(length[2])
            self._add_total(minutes, UNITS["minute"], passage.around(*length.span()))
        for top, bottom, words in fractions_in(reading.folded) if cite.origin != "tool" else ():
            for form in (top / bottom, top / bottom * 100, bottom):
                amounts.add_converted(form, None, cite.saying(words))

    def add_dates(self, moments: Sequence[Moment], passage: Passage) -> None:
        for moment in moments:
            cite = passage.around(*moment.span)
            for point in () if moment.until else (*moment.days, *moment.times):
                self.dates.add(point, cite)

    def add_table(self, text: str, cite: Cite, name: str) -> None:
        if not (rows := delimited_rows(text)):
            return
        self.amounts.tables.append((Table(rows, name), cite))
        cells = ((row, cell) for row in rows for cell in row)
        for row, cell in islice(cells, 4000):
            if (amount := amount_in(cell)) is None:
                continue
            # As prose, "120,340" was read as one number.
            if all(known.arrival != cite.arrival for known in self.amounts.places_near(abs(amount))):
                self.amounts.add(amount, cite.saying(cite.quote + clip(",".join(row[:20]), 120), cell))

    def _add_compound(self, left: Figure, right: Figure, cite: Cite) -> None:
        """Two neighbours that make one amount, as in "5 feet 10 inches"."""
        large = UNITS.get(left.unit)
        small = UNITS.get(right.unit)
        if large and small and large.kind == small.kind and large.size > small.size:
            self._add_total(float(left.value) * large.size / small.size + float(right.value), small, cite)

    def _add_total(self, total: float, own: Unit, cite: Cite) -> None:
        for amount, unit in [(total, own), *conversions(total, own.name)]:
            self.amounts.add_converted(amount, unit, cite)
        if own.kind == "time":
            self._add_duration(total * own.size, cite.quote)

    def _add_duration(self, seconds: float, words: str) -> None:
        if 0 <= seconds < 10**10:
            self.timeline.durations.append((timedelta(seconds=tidy(seconds)), words))
