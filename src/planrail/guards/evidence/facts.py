"""Reading a text into the indexes of words, numbers and dates."""

import re
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import pairwise

from planrail.guards.evidence.amounts import Amounts
from planrail.guards.evidence.passages import Cite, Passage, Passages
from planrail.guards.evidence.timeline import Timeline
from planrail.language.dates import NO_CLOCK, Moment, dates_in, is_range
from planrail.language.numbers import Figure, figures_in, fractions_in, list_marks
from planrail.language.words import fold, terms

MAX_INDEXED = 30_000
"""Of one text or result, about this many characters are indexed. The rest is only searched."""

_SURELY_A_DATE = re.compile(
    r"\d[-:/.]\d+[-/.]\d|\d:\d\d|[ap]\.?m\b|月|(?<![a-z])(?!at|till|until|and|through)[a-z]{3}", re.IGNORECASE
)
_TO = re.compile(r" ?(?:to|and|or|-|~|到|至) ?[$€£¥]?")


@dataclass(frozen=True)
class Reading:
    """One text, analysed."""

    text: str
    folded: str
    terms: set[str]
    figures: list[Figure]
    moments: list[Moment]


def read(text: str, now: datetime | None) -> Reading:
    folded, moments = fold(text), moments_in(text, now)
    figures = [figure for figure in figures_in(text) if not figure.embedded]
    if figures:
        # The 19 of "May 19" is no quantity. "3/4" and "in 3 days" may be either.
        dated = [each for each in moments if each.stated in ("fully", "no year") and _SURELY_A_DATE.search(each.text)]
        dated = [each for each in dated if "century" not in each.text.lower()]
        skipped = list_marks(text).union(*(range(*moment.span) for moment in dated))
        figures = [figure for figure in figures if figure.span[0] not in skipped]
    return Reading(text, folded, terms(folded), figures, moments)


def moments_in(text: str, now: datetime | None) -> list[Moment]:
    """Each mention, and the period between two that form a range."""
    moments = list(dates_in(text, now or NO_CLOCK))
    folded = fold(text) if len(moments) > 1 else ""
    for first, second in list(pairwise(moments)):
        if is_range(folded, first, second) and first.days[0] < (last := second.until or second.days[0]):
            words = text[first.span[0] : second.span[1]]
            moments.append(replace(first, days=first.days[:1], times=(), until=last, text=words))
    return moments


@dataclass
class Facts:
    """The indexes that checks look things up in."""

    now: datetime | None = None
    passages: Passages = field(default_factory=Passages)
    amounts: Amounts = field(default_factory=Amounts)
    timeline: Timeline = field(default_factory=Timeline)

    def add_reading(self, reading: Reading, cite: Cite) -> list[float]:
        """Index a text's words and numbers, and return the numbers."""
        passage = Passage(reading.text, reading.folded, cite)
        self.passages.add(passage, reading.terms)
        for figure in reading.figures:
            self.amounts.add_figure(figure, passage.around(*figure.span))
        for first, second in pairwise(reading.figures):
            if second.span[0] - first.span[1] <= len(first.unit) + len(" and "):
                self.amounts.add_compound(first, second, passage.around(first.span[0], second.span[1]))
            if _TO.fullmatch(reading.folded, first.span[1], second.span[0]):
                self.amounts.add_range_start(first, second, passage.around(first.span[0], second.span[1]))
        for top, bottom, words in fractions_in(reading.folded) if cite.origin != "tool" else ():
            for form in (top / bottom, top / bottom * 100, bottom):
                self.amounts.add_converted(form, None, cite.saying(words))
        return [abs(float(figure.value)) for figure in reading.figures]

    def add_moments(self, timeline: Timeline, moments: list[Moment], cite: Cite) -> None:
        for moment in moments:
            origin = cite.derived(moment.text) if moment.stated == "relative" else cite.saying(cite.quote + moment.text)
            timeline.add(moment, origin, has_clock=self.now is not None)
