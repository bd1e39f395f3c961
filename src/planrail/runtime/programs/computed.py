"""Which of a program's values count as evidence."""

import ast
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from planrail._decimals import scaled_in, text_with_scales
from planrail._json import as_text, scalars_in
from planrail.guards.amounts import tidy
from planrail.guards.passages import Trust
from planrail.guards.places import Filling
from planrail.guards.provenance import trace_literal
from planrail.guards.tables import amount_in
from planrail.language.numbers import numbers_in
from planrail.language.words import fold
from planrail.results import Source
from planrail.runtime.knowledge import COMPUTED
from planrail.runtime.programs.calculated import Calculated, Filled, Making
from planrail.runtime.programs.leaving import as_data
from planrail.runtime.programs.routines import Routines
from planrail.runtime.scope import Scope
from planrail.sandbox.compiler import ASK_MODEL
from planrail.sandbox.dataflow import Dataflow, Origins
from planrail.sandbox.interpreter import PendingCall, plain
from planrail.tools import Tool
from planrail.tools.expressions import is_numeric

_MAX_NAME_CHARS = 200
"""A longer text is prose, of which only the figures count."""
_MAX_PROSE_CHARS = 30_000
_MAX_RATING = 10


class Computed:
    """Turns what a program computes from results into evidence, and nothing that the model only typed."""

    def __init__(
        self, scope: Scope, functions: Collection[str], untrusted: Collection[str], routines: Routines
    ) -> None:
        self._scope = scope
        self._routines = routines
        self._evidence = scope.evidence
        self._calculated = Calculated(Dataflow([*functions, ASK_MODEL]), self._is_a_results_field)
        self._untrusted = [*untrusted, ASK_MODEL]
        self._values: dict[Any, None] = {}
        self._has_model_words = False
        self._has_model_numbers = False
        """Whether `ask_model` has given a number that no evidence states."""

    def add_program(self, tree: ast.Module) -> None:
        self._calculated.add_program(tree)

    def note(self, call: PendingCall, tool: Tool | None = None) -> list[float]:
        """Keep what this call's arguments have computed. Gives the numbers of its calculations that nobody gave."""
        guesses = self._note_arguments(call, tool)
        if tool and self._values:  # A text parameter gets a decimal's digits, which are as sound as its number.
            decimals = scaled_in(as_data(self._scope, [call.args, call.kwargs]))
            sound = (each for each in decimals if each in self._values and each not in self._routines.doubted)
            self._values |= dict.fromkeys([each.digits for each in sound if each.digits != as_text(float(each))])
        return guesses

    def _note_arguments(self, call: PendingCall, tool: Tool | None) -> list[float]:
        if self._routines.vouches_for(call.site):
            own = self._routines.own_values(tool, call) if tool else []
            self._values |= {value: None for value in own if not self._may_be_a_models(value)}
            return []
        values = [*call.args, *call.kwargs.values()]
        written = call.site.arguments
        is_spread = len(values) != len(written) or any(isinstance(each, ast.Starred) for each in written)
        pairs = (
            [(values, written)]
            if is_spread
            else [(value, (each,)) for value, each in zip(values, written, strict=True)]
        )
        guesses: list[float] = []
        for value, expressions in pairs:
            if expressions and not tool:
                self._note_shown(plain(value), expressions)
            if (origins := self._calculated.origins(expressions)).is_computed:
                guesses += self._note(plain(value), origins)
        return list(dict.fromkeys(guesses))

    def note_answer(self, call: PendingCall, answer: Any, line: int | None) -> None:
        """Tell the check on the answer which of its figures this program calculated, and which it copied.

        `line` is that of the call, or `None` in a function of an earlier program, whose lines are not this one's.
        """
        text = text_with_scales(answer)
        fillings = [
            Filling(filled.span, filled.making is Making.CALCULATED, line=line and (filled.line or line))
            for filled, _ in (self._shown(call.site.arguments, text) if call.site.arguments else ())
            if filled.making is not Making.OVERWRITTEN
        ]
        self._evidence.filled_in = (text, tuple(fillings))

    def note_model_answers(self, answers: Sequence[Any], *, were_choices: bool) -> None:
        """What `ask_model` says is no evidence, and must not become any by passing through code."""
        self._has_model_words |= not were_choices
        self._evidence.read_results()
        numbers = {float(number) for answer in answers for number in numbers_in(as_text(answer))}
        stated_facts = (number for number in numbers if not (were_choices and abs(number) <= _MAX_RATING))
        self._has_model_numbers |= any(self._evidence.find_stated(number) is None for number in stated_facts)

    def _is_stated(self, number: float) -> bool:
        self._evidence.read_results()
        has_its_sign = number >= 0 or -number in self._evidence.amounts.negatives
        return has_its_sign and self._evidence.find_stated(number) is not None

    def _may_be_a_models(self, value: Any) -> bool:
        if isinstance(value, str):
            return self._has_model_words and not self._routines.holds(value)
        return self._has_model_numbers

    async def store(self, scope: Scope) -> None:
        """Make what was noted evidence."""
        values = [value for value in self._values if value not in self._routines.doubted]
        self._values = {}
        await scope.record(COMPUTED, lambda: values, if_any=True)

    def _is_a_results_field(self, name: str) -> bool:
        self._evidence.read_results()
        return any(self._evidence.passages.is_known(fold(name), trust) for trust in (Trust.DIRECT, Trust.OUTSIDER))

    def _operands_of(self, origins: Origins) -> list[Source]:
        operands = [float(each) for each in origins.parts if is_numeric(each)]
        return [trace_literal(self._evidence, int(each) if each.is_integer() else each) for each in operands]

    def _rests_on_evidence(self, origins: Origins, operands: list[Source]) -> bool:
        if any(source.origin == "untraced" for source in operands):
            return False
        if not origins.tools and all(source.origin == "free" for source in operands):
            return False  # Such as 1 + 1, or a count of things that the model typed.
        return not (ASK_MODEL in origins.tools and self._has_model_numbers)

    def _shown(self, expressions: Sequence[ast.expr], text: str) -> Iterator[tuple[Filled, float]]:
        """The numbers of a printed or answered text. Each is judged by itself, so that a guess spoils no other."""
        typed = _typed_numbers(self._calculated.origins(expressions))
        judged: dict[int, tuple[bool, set[float]]] = {}
        for filled in self._calculated.numbers(expressions, text):
            amount = amount_in(text[slice(*filled.span)])
            if amount is None or filled.making is Making.UNKNOWN:
                continue
            for each in filled.origins:
                if id(each) not in judged:
                    judged[id(each)] = self._rests_on_evidence(each, self._operands_of(each)), _typed_numbers(each)
            size = tidy(abs(amount))
            verdicts = (judged[id(each)] for each in filled.origins)
            if size not in typed and all(is_sound and size not in own for is_sound, own in verdicts):
                yield filled, size

    def _note_shown(self, value: Any, expressions: Sequence[ast.expr]) -> None:
        """These are the program's own even where a result happens to hold the same number."""
        shown = self._shown(expressions, as_text(value))
        self._values |= dict.fromkeys(sorted(size for filled, size in shown if filled.making is not Making.COPIED))

    def _note(self, value: Any, origins: Origins) -> list[float]:
        operands = self._operands_of(origins)
        if not self._rests_on_evidence(origins, operands):
            return sorted(source.value for source in operands if source.origin == "untraced")
        texts = _typed_texts(origins)
        typed = _typed_numbers(origins)
        # An address joined from a result and a typed domain is still the model's guess.
        is_pure = not any(isinstance(each, str) and any(map(str.isalnum, each)) for each in origins.parts)
        is_pure = is_pure and bool(origins.tools) and origins.tools.isdisjoint(self._untrusted)
        for scalar in scalars_in(value):
            is_name = isinstance(scalar, str) and len(scalar) <= _MAX_NAME_CHARS
            if is_name and is_pure and not any(scalar.casefold() in text.casefold() for text in texts):
                self._values[scalar] = None
                continue
            for number in map(float, numbers_in(scalar[:_MAX_PROSE_CHARS])) if isinstance(scalar, str) else [scalar]:
                if number not in typed and not self._is_stated(number):
                    self._values[number] = None
        return []


def _typed_texts(origins: Origins) -> list[str]:
    return [each for each in origins.whole | origins.parts if isinstance(each, str)]


def _typed_numbers(origins: Origins) -> set[float]:
    typed = {float(number) for text in _typed_texts(origins) for number in numbers_in(text)}
    return typed | {each for each in origins.whole if not isinstance(each, str)}
