"""Whether the numbers inside an expression follow from the evidence."""

import re

from planrail.guards.evidence.passages import UNTRACED, Cite
from planrail.guards.evidence.store import Evidence
from planrail.guards.grounding.constants import find_constant, find_list_length
from planrail.guards.grounding.quantities import find_number, find_stated
from planrail.guards.grounding.scheduling import find_calendar_part
from planrail.language.numbers import figures_in
from planrail.plans import REFERENCE
from planrail.results import Source


def trace_expression(evidence: Evidence, text: str, *, parameter: str = "") -> list[Source]:
    """One source for each number in an expression. References to results and quoted strings are passed over."""
    text = re.sub(r"\"[^\"]*\"|'[^']*'", "x", REFERENCE.sub("x", text))
    if re.search(r"[\[a-z]\(|\[", text):
        text = text.replace(",", ", ")  # In max(100,200) the comma does not group digits.
    evidence.read_results()
    sources = []
    for figure in figures_in(text)[:500]:
        if figure.embedded or figure.in_words:
            continue
        value = abs(float(figure.value))
        before, after = text[: figure.span[0]].rstrip(), text[figure.span[1] :].lstrip()
        cite = (
            find_stated(evidence, value)
            or _structural(value, before, after)
            or find_constant(evidence, value)
            or find_list_length(evidence, value)
            or find_calendar_part(evidence, "hour", value)
            or find_number(evidence, value, chance=0.08)
            or UNTRACED
        )
        number = int(value) if value.is_integer() else value
        sources.append(Source(number, cite.origin, parameter, cite.key, cite.quote))
    return sources


def _structural(value: float, before: str, after: str) -> Cite | None:
    """A number that belongs to the form of the calculation and states no fact."""
    if value in (0, 1):
        return Cite("derived", quote="a constant")
    if before.endswith(("**", "^")) and value in (2, 3, 0.5):
        return Cite("derived", quote="a power")
    if "round(" in before and before.endswith(",") and after.startswith(")") and value <= 10:
        return Cite("derived", quote="decimal places")
    if before.endswith("/"):
        summed = before.count("+") + 1
        if value in (2, 100) or (summed > 1 and value in (summed, before.rpartition("(")[2].count("+") + 1)):
            return Cite("derived", quote="the number of terms" if value != 100 else "per cent")
    if value == 100 and "/" in before + after and (before.endswith("*") or after.startswith("*")):
        return Cite("derived", quote="per cent")
    return None
