"""The terms, figures and dates of one text. Texts that come again with each run are read once."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, TypeVar

from planrail.guards.tables import delimited_rows, with_cells_apart
from planrail.guards.timeline import moments_in
from planrail.language.dates import Moment
from planrail.language.notations import follows_currency_code
from planrail.language.numbers import Figure, Unit, code_spans, figures_in, implied_lengths, list_marks
from planrail.language.words import fold, proper_names, terms

T = TypeVar("T")

_MAX_REMEMBERED_CHARS = 2000
_SURELY_A_DATE = re.compile(
    r"\d[-:/.]\d+[-/.]\d|\d:\d\d|[ap]\.?m\b|月|(?<![a-z])(?!at|till|until|and|through)[a-z]{3}", re.IGNORECASE
)


@dataclass(frozen=True)
class Reading:
    """One text, analysed."""

    text: str
    folded: str
    terms: set[str]
    figures: list[Figure]
    moments: list[Moment]
    coded_amounts: list[Figure]
    """Such as USD1250, which may as well be an identifier."""


def read_text(text: str, now: datetime | None) -> Reading:
    folded = fold(text)
    moments = moments_in(text, now)
    found = figures_in(with_cells_apart(text))
    figures = [figure for figure in found if not figure.embedded]
    coded = [replace(each, money=True) for each in found if each.embedded and follows_currency_code(folded, *each.span)]
    if figures:
        # The 19 of "May 19" is no quantity. "3/4" and "in 3 days" may be either.
        dated = [each for each in moments if each.stated in ("fully", "no year") and _SURELY_A_DATE.search(each.text)]
        skipped = list_marks(text).union(*(range(*each.span) for each in dated if "century" not in each.text.lower()))
        skipped.update(*(range(*span) for span in code_spans(folded)))
        figures = [figure for figure in figures if figure.span[0] not in skipped]
    return Reading(text, folded, terms(folded), figures, moments, coded)


read_instructions = lru_cache(maxsize=16)(read_text)
"""An agent's instructions are the same in every run."""


def names_in(text: str, now: datetime | None) -> list[frozenset[str]]:
    return proper_names(text[:3000])


def read_words(text: str, now: datetime | None) -> tuple[Reading, bool, list[tuple[float, Unit | None, str]]]:
    """With whether they hold a table, and the lengths of time that they imply."""
    reading = read_text(text, now)
    return reading, bool(delimited_rows(text)), list(implied_lengths(reading.folded))


def remembered(read: Callable[..., T], text: str, now: datetime | None = None) -> T:
    """Each turn of a session reads the user's words of all the earlier turns."""
    if len(text) > _MAX_REMEMBERED_CHARS:
        return read(text, now)
    found: T = _remember(read, text, now, now and now.utcoffset())
    return found


@lru_cache(maxsize=1024)
def _remember(read: Callable[..., Any], text: str, now: datetime | None, offset: timedelta | None) -> Any:
    """`offset` is part of the key, since one moment is equal in all zones and yet may be another day."""
    return read(text, now)
