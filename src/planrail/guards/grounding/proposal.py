"""A call under examination, and what its tool's effect means for a value that nothing supports."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from planrail._json import scalars_in
from planrail.guards.evidence.passages import ASSUMED, UNTRACED, Cite
from planrail.guards.evidence.store import Evidence
from planrail.guards.grounding.parameters import Argument
from planrail.language.dates import NO_CLOCK, dates_in
from planrail.language.units import UNITS
from planrail.language.words import fold, name_parts, stem, terms, word_set
from planrail.messages import Effect, ToolSpec

_COMPOSING = word_set(
    "add append book comment compose create draft email export generate insert invite log make new note notify post "
    "publish record remind reply report save say schedule send set speak submit tell tweet update write"
)
_CHANGING = word_set(
    "buy cancel charge delete edit modify move order pay place purchase refund remove reserve sell transfer"
)
_LOOKING = word_set("check fetch find get list look lookup query read search show view")
_MESSAGES = word_set("body message msg content text comment note")
_SAYING = terms("say said state read message note text tweet post comment write")
_QUOTED = re.compile(r"(?<![a-z0-9])(['\"])(\S[^\n]{2,400}?)\1(?![a-z0-9])")


@lru_cache(maxsize=1024)
def _verb(tool: str) -> str:
    return next((word for word in name_parts(tool) if word in _COMPOSING | _CHANGING | _LOOKING), "")


def names_an_action(text: str) -> bool:
    return bool(_verb(text[:100]))


def verb_effect(tool: str) -> Effect:
    """For a tool that declares no effect, the verb in its name is the only sign."""
    return "write" if _verb(tool) in _COMPOSING | _CHANGING else "read"


@dataclass
class Proposal:
    evidence: Evidence
    spec: ToolSpec
    args: dict[str, Any]

    @property
    def guess(self) -> Cite:
        """What becomes of an unsupported fact that is not a number, a date or an identifier."""
        return UNTRACED if self.spec.effect == "write" else ASSUMED

    @property
    def acts(self) -> bool:
        """Whether the tool changes something."""
        return (self.spec.effect or verb_effect(self.spec.name)) == "write"

    @property
    def looks_up(self) -> bool:
        return _verb(self.spec.name) in _LOOKING

    @property
    def may_use_today(self) -> bool:
        """A lookup or a record is about today unless the user says otherwise. An appointment is not."""
        return not self.acts or _verb(self.spec.name) in ("log", "record")

    def composes(self, what: str) -> bool:
        """Whether the model may make up this text, title or file, as opposed to naming one that exists."""
        if verb := _verb(self.spec.name):
            return verb in _COMPOSING
        return self.spec.effect == "write" or (self.spec.effect is None and what == "title")

    @cached_property
    def strings(self) -> list[str]:
        return [fold(value) for value in scalars_in(self.args) if isinstance(value, str)][:50]

    @cached_property
    def numbers(self) -> set[float]:
        return {abs(value) for value in scalars_in(self.args) if not isinstance(value, str)}

    @cached_property
    def related(self) -> list[float]:
        """The numbers that results gave for the things that this call names."""
        known = self.evidence.amounts.by_subject
        return [number for text in self.strings if len(text) < 60 for number in known.get(stem(text), ())]

    @property
    def ignores_number(self) -> bool:
        """Whether the user gave a plain count that the call does not use."""
        text = " ".join(self.strings)
        plain = (figure for figure in self.evidence.amounts.counted if not figure.in_words and figure.unit not in UNITS)
        given = (abs(float(figure.value)) for figure in plain)
        return any(number not in self.numbers and f"{number:g}" not in text for number in given)

    @cached_property
    def ignores_date(self) -> bool:
        """Whether the latest request names a day of the calendar that the call does not use."""

        def days(texts: list[str]) -> set[tuple[int, int]]:
            moments = (moment for text in texts for moment in dates_in(text[:2000], NO_CLOCK))
            exact = (moment for moment in moments if moment.has_date and moment.stated in ("fully", "no year"))
            return {(day.month, day.day) for moment in exact for day in moment.days}

        named = days([self.evidence.request])
        return bool(named) and named.isdisjoint(days(self.strings))

    @cached_property
    def ignores_quotation(self) -> bool:
        """Whether the latest request gives words in quotation marks and the call uses none of them."""
        return bool(self._quotations) and not any(self._uses(words) for _, words in self._quotations)

    def ignores_dictation(self, argument: Argument) -> bool:
        """Whether the call leaves out words that the user gave for this parameter, as in "the title 'Q3 plan'"."""
        labels = {stem(argument.words[-1]), *(_SAYING if argument.words[-1] in _MESSAGES else ())}
        return any(not labels.isdisjoint(terms(lead)) and not self._uses(words) for lead, words in self._quotations)

    def _uses(self, words: str) -> bool:
        return any(words in text for text in self.strings)

    @cached_property
    def _quotations(self) -> list[tuple[str, str]]:
        """Each with the three words that lead up to it."""
        request = self.evidence.request[:4000]
        return [
            (" ".join(request[max(match.start() - 40, 0) : match.start()].split()[-3:]), match[2].strip(".,!?，。"))
            for match in _QUOTED.finditer(request)
        ]
