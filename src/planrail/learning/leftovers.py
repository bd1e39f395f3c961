"""Finds what a routine still holds of the run that it was learned from: an id, a date, or a value of the request."""

import ast
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Any

from planrail._json import as_text, dumps, scalars_in
from planrail._text import clip
from planrail.language.dates import ISO, TIME_OF_DAY, dates_in
from planrail.language.numbers import numbers_in
from planrail.language.words import IDENTIFIER, find_whole, fold
from planrail.learning.recording import Recording
from planrail.messages import ToolSpec
from planrail.routines.definition import Definition
from planrail.routines.parameters import literal

_DATE_PARTS = ("year", "month", "day")
_SHORTEST_ID = 4
"""A shorter run of digits is as likely a count or an hour."""


@dataclass(frozen=True)
class Leftover:
    line: int
    value: Any
    advice: str

    @property
    def about(self) -> str:
        return f"The routine holds {clip(dumps(self.value), 80)}, {self.advice}"

    def __str__(self) -> str:
        return f"Line {self.line}: {self.about}"


def leftovers(
    routine: Definition, args: Mapping[str, Any], recording: Recording, tools: Iterable[ToolSpec]
) -> list[Leftover]:
    """`args` are those with which the routine does the run's request."""
    facts = _Facts(recording, tools)
    choices = [each for parameter in routine.parameters for each in parameter.choices]
    defaults = [parameter.schema.get("default") for parameter in routine.parameters]
    given = [each for each in scalars_in(dict(args)) if each not in [*choices, *defaults, 0, 1]]
    found = []
    for line, value in _constants(routine):
        if facts.is_date_of_the_run(value):
            advice = "a date of this run. Make it a parameter, or work it out from date.today()."
        elif facts.is_id_of_the_run(value):
            advice = "which belongs to this run. Look it up with a tool, or make it a parameter."
        elif any(facts.holds_argument(value, each) for each in given):
            advice = "with the value of a parameter in it. Use that parameter."
        else:
            continue
        found.append(Leftover(line, value, advice))
    for value in scalars_in(dict(args)):
        if facts.came_only_from_a_result(value):
            advice = "in the example's call, and the request does not give it. Have the routine look it up."
            found.append(Leftover(routine.line, value, advice))
    return found


class _Facts:
    def __init__(self, recording: Recording, tools: Iterable[ToolSpec]) -> None:
        described = [dumps([each.description, each.parameters, each.returns]) for each in tools]
        self._declared = fold("\n".join([recording.instructions, *described]))
        self._said = fold("\n".join([recording.task, *(each.content for each in recording.history)]))
        passed = [value for call in recording.calls for value in scalars_in(call.args)]
        returned = [value for call in recording.calls for value in scalars_in(call.value)]
        texts = {each for each in [*passed, *returned] if isinstance(each, str)}
        self._now = recording.now
        self._passed = "\n".join(each for each in passed if isinstance(each, str))
        self._days = {match[0][:10] for text in texts for match in ISO.finditer(text)}
        self._days |= {f"{day}" for moment in dates_in(recording.task, recording.now) for day in moment.days}
        self._days.add(f"{recording.now:%Y-%m-%d}")
        self._ids = {fold(each) for each in texts if _has_the_form_of_an_id(each)}
        self._ids |= set(IDENTIFIER.findall(fold(recording.task)))
        self._written = {value for call in recording.writes for value in scalars_in(call.args)}
        self._looked_up = {
            as_text(source.value)
            for call in recording.writes
            for source in call.sources
            if source.origin in ("tool", "untrusted") and source.value not in (0, 1) and not source.span
        } & set(map(as_text, returned))

    def is_declared(self, value: Any) -> bool:
        """Whether the tools or the instructions name it, so that it holds for every run."""
        return find_whole(fold(as_text(value)), self._declared) >= 0

    def holds_argument(self, constant: Any, argument: Any) -> bool:
        """A number counts only where a write has it, since the code may need the same one for something else."""
        if isinstance(argument, str) and not (argument.isdecimal() and len(argument) < _SHORTEST_ID):
            is_in_it = (
                isinstance(constant, str) and len(argument) > 1 and find_whole(fold(argument), fold(constant)) >= 0
            )
            return is_in_it and not self.is_declared(constant)
        if isinstance(constant, str):
            is_written = any(isinstance(each, str) and constant in each for each in self._written)
            return is_written and any(map(str.isalpha, constant)) and argument in map(float, numbers_in(constant))
        return bool(constant == argument) and constant in self._written

    def is_date_of_the_run(self, value: Any) -> bool:
        if not isinstance(value, str):
            return False
        return any(match[0][:10] in self._days for match in ISO.finditer(value)) or self._has_worked_out_date(value)

    def _has_worked_out_date(self, text: str) -> bool:
        """Whether a call was given a date from this text, such as "21-27 December", that nobody had stated."""
        for moment in dates_in(text, self._now):
            is_a_name = moment.until and moment.text == text  # As in a table of the months.
            if not moment.days or moment.stated == "relative" or is_a_name:
                continue
            is_stated = self.is_declared(moment.text) or find_whole(fold(moment.text), self._said) >= 0
            if not is_stated and moment.text in self._passed:
                return True
        return False

    def came_only_from_a_result(self, value: Any) -> bool:
        text = as_text(value)
        return text in self._looked_up and find_whole(fold(text), self._said) < 0 and not self.is_declared(value)

    def is_id_of_the_run(self, value: Any) -> bool:
        folded = fold(as_text(value))
        parts = {folded, *folded.split(), *IDENTIFIER.findall(folded)} & self._ids if isinstance(value, str) else ()
        return any(not self.is_declared(part) for part in parts) or self.came_only_from_a_result(value)


def _has_the_form_of_an_id(text: str) -> bool:
    if len(text) < _SHORTEST_ID or TIME_OF_DAY.fullmatch(text) or TIME_OF_DAY.fullmatch(f"{text}:00"):
        return False
    return text.isdecimal() or bool(IDENTIFIER.fullmatch(fold(text)))


def _constants(routine: Definition) -> Iterator[tuple[int, Any]]:
    """Each text, number and date in the code, with its line. Docstrings and the names of fields are not code."""
    nodes = list(ast.walk(ast.parse(routine.source)))
    skipped = {id(each.value) for each in nodes if isinstance(each, ast.Expr)}
    for node in nodes:
        match node:
            case ast.Constant(str() | int() | float() as value) if id(node) not in skipped and value != "":
                yield node.lineno, value
            case ast.Call(ast.Name("date" | "datetime") | ast.Attribute(attr="date" | "datetime"), parts, keywords):
                with suppress(TypeError, ValueError):
                    named = {str(each.arg): literal(each.value) for each in keywords if each.arg in _DATE_PARTS}
                    yield node.lineno, date(*map(literal, parts[:3]), **named).isoformat()
