"""The grammar of one request's plan: real tools, the conversation's own values, and arithmetic over them."""

import re
from collections.abc import Iterator

from planrail._json import dumps
from planrail.strategies.lines import arithmetic, intent, lookups, writes
from planrail.strategies.lines.aliases import LOOKUP_VERBS
from planrail.strategies.lines.doubts import forgotten_counts, forgotten_rates, overlooked
from planrail.strategies.lines.givens import Givens
from planrail.strategies.lines.lark import Lark, any_of, either
from planrail.strategies.lines.reader import NO_VALUE
from planrail.strategies.lines.relevance import is_money, measure_of
from planrail.strategies.lines.signatures import MATH, Signature
from planrail.strategies.lines.values import Place, Values, name_for_result

MAX_LINES = 10
MAX_LOOKUP_LINES = 2

_RARE_OPERATORS = {
    arithmetic.POWERS.pattern: (" ** ", "**", "^"),
    r"//|\d ?% ?\d|\bmod|remainder|left over|\b(?:full|whole|complete)\b.*s\b|余|整除": (" // ", " % "),
}
_WORDS_IN_USE = "answer|ask|say|explain|explore|if|for|in|is|or|and|not|from|class|return|pass|import|def|else|with|as"
_NO_VARIABLE = f"({'|'.join(sorted(LOOKUP_VERBS))}|calculate)_.*|(answer|print|if).*"

_NAMES = rf"""
NAME: /[a-z][a-z0-9_]{{0,24}}/ & ~/{_WORDS_IN_USE}/ & ~/{_NO_VARIABLE}/
FUNCTION: {any_of(f"{name}(" for name in MATH)}
"""
_TERMINALS = r"""
COMPARISON: " < " | " > " | " <= " | " >= " | " == " | " != "
FIELD: /\.[\p{L}_][\p{L}0-9_]{0,40}/ | /\["[^"\\\n{}.\[\]]{1,40}"\]/ | /\[(-1|[0-9])\]/
STRING: /"([^"\\\x00-\x1f]|\\["\\n])+"/
WORDS: /([^"\\\x00-\x1f{}0-9]|\\n)+/
"""


def _operators(givens: Givens) -> list[str]:
    """The rarer operators are offered only on a hint, since a model that is blocked elsewhere strays into them."""
    hinted = [signs for hint, signs in _RARE_OPERATORS.items() if re.search(hint, givens.request.lower())]
    return [" + ", " - ", " * ", " / ", *(sign for signs in hinted for sign in signs)]


def _variables(givens: Givens, lark: Lark) -> str:
    """A grammar cannot remember the names that a model makes up, but after a slip it can keep to the first try's."""
    replies = [r.reply for r in givens.brief.rejections[-1:] if NO_VALUE in " ".join(r.problems)]
    names = re.findall(r"^(\w+) = ", "".join(replies), re.MULTILINE)
    return "".join(lark.choice(names)) or "NAME"


class PlanGrammar:
    """`str()` gives the grammar.

    A program begins with the lookups that the request plainly needs, under names that the grammar chooses: a model
    that is kept from what it wanted to write would spell it into a name. Then a question gets one `answer(...)`.
    """

    def __init__(self, givens: Givens) -> None:
        self._givens = givens
        self._lark = Lark()
        self._values = Values(givens, self._lark)
        self._most_lines = min(2 + 2 * intent.parts(givens), MAX_LINES)
        self._any_variable = _variables(givens, self._lark)
        self._most_writes = intent.most_writes(givens)
        self._writes = [tool for tool in givens.tools if tool.writes and self._may_write(tool)]
        self._first_writes = [tool for tool in writes.likely_writes(givens) if tool in self._writes] or self._writes
        self._must_write = bool(self._writes) and writes.must_write(givens)
        self._is_elaborate = intent.is_elaborate(givens)
        self._lark.rule("start", self._openings)

    def __str__(self) -> str:
        return f"{self._lark}\nOPERATOR: {any_of(_operators(self._givens))}{_NAMES}{_TERMINALS}"

    def _may_write(self, write: Signature) -> bool:
        states = {report.state for report in self._givens.brief.progress if report.step.tool == write.spec.name}
        return self._most_writes > 0 and states != {"done"} and not writes.only_wants_an_address(self._givens)

    def _openings(self) -> Iterator[str]:
        brief = self._givens.brief
        if not brief.rejections and (formula := arithmetic.formula(self._givens)):
            yield dumps(f"answer({formula})")
            return
        if brief.mode == "auto" and intent.is_small_talk(self._givens):
            yield '"say(" STRING ")"'
            return
        due = [choices for choices in self._due() if choices]
        yield self._opening_lookups(due, Place())
        needs_tools = self._must_write or lookups.named_lookups(self._givens) or lookups.record_lookups(self._givens)
        if brief.mode == "auto" and not needs_tools and not brief.rejections:
            yield from ('"say(" STRING ")"', '"explore(" STRING ")"')
        elif brief.progress:
            yield '"say(" STRING ")"'

    def _due(self) -> Iterator[list[Signature]]:
        """The opening lookups, each as the tools that may make it."""
        givens = self._givens
        if self._writes and lookups.target(givens):
            yield lookups.level_lookups(givens)
        elif self._must_write:
            yield from self._due_for_write()
        elif records := lookups.record_lookups(givens):
            yield records
            yield overlooked(givens) or lookups.lookups_by_field(givens, records)
        elif intent.has_stages(givens):
            yield overlooked(givens) or lookups.named_lookups(givens) or self._values.callable
        else:
            yield overlooked(givens)

    def _due_for_write(self) -> Iterator[list[Signature]]:
        givens = self._givens
        kinds = {parameter.kind for tool in self._first_writes for parameter in tool.required}
        if "code" not in kinds and not self._is_elaborate:
            yield lookups.record_lookups(givens)
        is_message = "prose" in kinds and "moment" not in kinds
        is_given = any(figure.value >= 1 for figure in givens.figures) and not intent.has_condition(givens)
        if is_message or ("number" in kinds and writes.amount_is_implied(givens) and not is_given):
            yield lookups.named_lookups(givens)
        if len(self._first_writes) == 1 and not self._is_elaborate:
            yield lookups.address_lookups(givens, self._first_writes[0])

    def _opening_lookups(self, due: list[list[Signature]], place: Place) -> str:
        if not due:
            return self._line(0, 0, place)
        return either(
            [
                rf'"{name_for_result(tool)} = " {self._values.call(tool, place)} "\n" '
                + self._opening_lookups(due[1:], Place((*place.bound, tool.name)))
                for tool in due[0]
            ]
        )

    def _line(self, lines: int, written: int, place: Place) -> str:
        """The rest of a program, after this many of the model's own lines and writes."""
        return self._lark.rule(
            f"line{lines}_{written}{place}",
            lambda: [*self._line_options(lines, written, place)] or ['"say(" STRING ")"'],
        )

    def _line_options(self, lines: int, written: int, place: Place) -> Iterator[str]:
        later = Place(variables=self._any_variable)
        if written or not self._must_write:
            yield from self._endings(place)
        if lines < self._most_lines and (values := self._assigned(lines, place)):
            yield rf'NAME " = " {either(values)} "\n" {self._line(lines + 1, written, later)}'
        if self._writes and written < self._most_writes:
            offered = self._writes if written else self._first_writes
            write = either([self._values.call(tool, place) for tool in offered])
            rest = rf' ("\n" {self._line(lines + 1, written + 1, later)})?' if self._most_writes > 1 else ""
            yield f"{self._before_write(place, is_first=not written)} {write}{rest}"

    def _before_write(self, place: Place, *, is_first: bool) -> str:
        tests = self._values.tests(place) if intent.has_condition(self._givens) else []
        conditions = [f'"if " {test} ": "' for test in tests]
        if conditions and is_first and not self._is_elaborate and writes.is_conditional(self._givens):
            return either(conditions)
        return either(['NAME " = "', *conditions]) + "?"

    def _assigned(self, lines: int, place: Place) -> list[str]:
        """What the model may give a name of its own."""
        if self._is_elaborate:
            return self._values.assigned(place, self._writes)
        is_open = self._writes and lines + len(place.bound) < MAX_LOOKUP_LINES
        return self._values.lookups(place) if is_open else []

    def _sole_answer(self, place: Place) -> Signature | None:
        """The lookup that a record led to, if the request leaves nothing to compute. Only a price may be multiplied."""
        givens = self._givens
        tools = [tool for name in place.bound for tool in givens.tools if tool.name == name]
        if [tool.holds for tool in tools] != ["record", "number"] or is_money(tools[1]) or not measure_of(tools[1]):
            return None
        return None if arithmetic.is_called_for(givens) or intent.wants_yes_or_no(givens) else tools[1]

    def _endings(self, place: Place) -> Iterator[str]:
        if count := self._lark.choice(forgotten_counts(self._givens)):
            yield f'"answer(" {count[0]} {self._values.term(place)}{{1,12}} ")"'
            return
        numbers = self._values.results(place, "number")
        if numbers and (rate := self._lark.choice(forgotten_rates(self._givens))):
            yield f'"answer(" {numbers[0]} (" * " | " / ") {rate[0]} {self._values.term(place)}{{0,2}} ")"'
            return
        if found := self._sole_answer(place):
            yield dumps(f"answer({name_for_result(found)})")
            return
        if numbers and arithmetic.comparison(self._givens):
            yield f'"answer(" {numbers[0]} " - " {numbers[0]} ")"'
            return
        tests = self._values.tests(place) if intent.wants_yes_or_no(self._givens) else []
        if results := [*self._values.amounts(place), *self._values.results(place), *tests]:
            result = self._lark.rule(f"result{place}", lambda: results)
            # A model often closes the bracket early, as in `answer(a + b) / 2`.
            yield from (
                f'"answer(" {amount} ")" {self._values.term(place)}{{1,4}}' for amount in self._values.amounts(place)
            )
            more = intent.parts(self._givens) - 1
            yield f'("answer(" | "print(") {result} ' + f'(", " {result}){{0,{more}}} ' * (more > 0) + '")"'
        yield from (f'"explain(" {result} ")"' for result in self._values.results(place))
