"""A proposed call beside the evidence, with the facts about it that the checks of its values share."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

from planrail.guards.evidence import Evidence
from planrail.guards.parameters import EXTENSION, Argument, Role, values_of
from planrail.guards.passages import ASSUMED, FREE, UNTRACED, Cite
from planrail.guards.scales import scale_named
from planrail.language.dates import NO_CLOCK, dates_in
from planrail.language.words import terms
from planrail.messages import ToolSpec

_MAX_NEIGHBOURS = 50
"""How many of a call's other values are looked at to explain one."""


@dataclass(frozen=True)
class ProposedCall:
    """A tool that declares no effect is neither a read nor a write, and gets no benefit of a read's."""

    evidence: Evidence
    spec: ToolSpec
    args: dict[str, Any]

    @property
    def is_read(self) -> bool:
        return self.spec.effect == "read"

    @property
    def is_write(self) -> bool:
        return self.spec.effect == "write"

    @cached_property
    def arguments(self) -> list[Argument]:
        return list(values_of(self.spec.parameters, self.args))

    @cached_property
    def numbers(self) -> list[float]:
        """Without their signs."""
        return [abs(each.value) for each in self.arguments if type(each.value) in (int, float)][:_MAX_NEIGHBOURS]

    @cached_property
    def short_strings(self) -> list[str]:
        strings = (each.value for each in self.arguments if isinstance(each.value, str))
        return [text for text in strings if len(text) < 60][:_MAX_NEIGHBOURS]

    @cached_property
    def days(self) -> set[date]:
        now = self.evidence.now or NO_CLOCK
        return {moment.days[0] for text in self.short_strings for moment in dates_in(text, now) if moment.has_date}

    @cached_property
    def has_contents(self) -> bool:
        """Whether it carries a text, JSON or a table, as a call that saves one does. Only shapes count here."""
        return any(
            each.may_be_text or "][" in each.path or str(each.value).endswith(("\n", "}")) for each in self.arguments
        )

    @cached_property
    def file_kinds(self) -> set[str]:
        """The extensions of the files that it names."""
        paths = (each.value.lower() for each in self.arguments if each.is_path)
        return {match[1] for path in paths if (match := EXTENSION.search(path))}

    def is_saved_json(self, argument: Argument) -> bool:
        """The contents of a JSON file are a report, whatever their parameter is called."""
        return argument.is_json and any("json" in kind for kind in self.file_kinds)

    def is_wording(self, argument: Argument) -> bool:
        """A read may search for anything, even a bare value."""
        is_named_so = isinstance(argument.value, str) and argument.role in (Role.PROSE, Role.QUERY, Role.CODE)
        is_a_search = self.is_read and (is_named_so or argument.may_be_text)
        return argument.is_wording or is_a_search or self.is_saved_json(argument)

    def has_values_among_words(self, argument: Argument) -> bool:
        """Whether a value that passes as wording would be traced under another name."""
        if self.is_read or not argument.is_wording_by_name or argument.value in argument.choices:
            return False
        return not (self.file_kinds and argument.is_line_of_code)

    def has_values_in_json(self, argument: Argument) -> bool:
        """Whether it is short JSON, which is judged as the object would be."""
        is_chosen = argument.value in argument.choices or self.is_saved_json(argument)
        return not self.is_read and argument.is_json and not is_chosen

    def is_expression(self, argument: Argument) -> bool:
        """Whether each of its numbers needs a source. A name alone does not make a bare value or a word one."""
        if argument.role is not Role.EXPRESSION or not isinstance(argument.value, str) or argument.is_key:
            return False
        is_formula = argument.is_wording and "(" in argument.value and not argument.holds_identifier
        return (self.is_read or argument.is_arithmetic or is_formula) and not argument.is_among(self.spec.free)

    def is_setting(self, argument: Argument) -> bool:
        """A name quietens only what would not have stopped a call that may write."""
        return argument.role is Role.SETTING and (self.is_read or not (self.is_write or argument.required))

    def needs_in_full(self, argument: Argument) -> bool:
        """A call that may write changes an amount by passing 1235 for $1,234.50, or 1.2 for 1.2 million.

        A parameter may say that it counts in millions, or in a measure such as the kilometres of "a 5k run".
        """
        if self.is_read or (argument.unit and argument.unit.kind != "money"):
            return False
        return all(scale_named(word) == 1 for word in terms(argument.description))

    def without_source(self, argument: Argument) -> Cite:
        """The verdict on a number or a date that nothing gives."""
        if self.is_setting(argument):
            return FREE
        if self.is_write or argument.required:
            return UNTRACED
        # An option of a read only narrows what it finds, but an optional amount may enter a calculation.
        return FREE if self.is_read and not argument.takes_fractions else ASSUMED

    def guess(self, argument: Argument) -> Cite:
        """The verdict on plain words that nothing gives. They may be general knowledge, so only a write stops."""
        if self.is_write:
            return UNTRACED
        return FREE if argument.role is Role.SETTING or (self.is_read and not argument.required) else ASSUMED
