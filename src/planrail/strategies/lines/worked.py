"""A solution in words to a `Plan`: each calculation becomes a step, whose exact result replaces the model's.

A small model reasons better in words than as a program, and slips in its arithmetic.
"""

import re
from collections.abc import Collection
from decimal import Decimal
from fractions import Fraction
from itertools import islice

from planrail.errors import PlanError, ToolError
from planrail.plans import Plan, Step, reference_to
from planrail.strategies.formulas import compute
from planrail.strategies.lines.reader import MAX_CHARS, inert
from planrail.strategies.notation import Answer

MAX_CALCULATIONS = 40

_DIGITS = r"(?<![0-9A-Za-z_.])(?:[0-9]{1,3}(?:,[0-9]{3}){1,6}|[0-9]{1,20})(?:\.[0-9]{1,20})?(?![0-9]|\.[0-9])"
_MONEY = "[$€£¥￥]?"
_UNIT = r"(?:(?:[ /](?!of [$\d(])[A-Za-z]{2,20}){1,4}| ?[\u4e00-\u9fff]{1,2})?"
_OPERAND = rf"\({{0,4}}{_MONEY}{_DIGITS}%?{_UNIT}\){{0,4}}{_UNIT}"
_OPERATOR = r"(?: ?[-+*/×÷^] ?| x |(?:(?<=%)|(?<=/\d)|(?<=/\d\d)) of )"
_FORMULA = rf"{_OPERAND}(?:{_OPERATOR}{_OPERAND}){{1,20}}+"
# In `2 * 3 + 4 = 6 + 4 = 10` only the two ends count.
_CALCULATION = re.compile(
    rf"(?P<formula>{_FORMULA}) ?=(?: ?(?P<middle>{_FORMULA}) ?=){{0,6}} ?"
    rf"(?P<money>{_MONEY})(?P<result>-?{_DIGITS})(?P<percent>%?)"
    rf"(?!{_OPERATOR}{_MONEY}(?:[\d(]|[A-Za-z]\b)|[A-Za-z(]| \d+/)"
)
# What stands before a formula that is only the end of a longer one.
_GOES_ON_FROM = re.compile(
    r"(?:\S ?[-+*/×÷^]|[\d)]|\b(?:x|times|twice|plus|minus|(?:multiplied|divided) by)"
    r"|(?:half|third|quarter|th|percent|[%\d])s? of)[ $]{0,2}\Z|[A-Za-z]\Z",
    re.IGNORECASE,
)
_NUMBER = re.compile(_DIGITS)
_PIECE = re.compile(rf"(?P<number>{_DIGITS})(?P<percent>%?)|/(?![A-Za-z])|[-+*×÷^()]| x | of (?=[$\d(])")
_SIGNS = {"×": "*", "x": "*", "of": "*", "÷": "/"}
_TIGHT_FRACTION = re.compile(r"(?<![\d./])\d+/\d+(?![\d./])")


def read_worked(text: str, given: Collection[Decimal]) -> Plan | Answer:
    """`given` holds the problem's own figures, which stay as they are even where a result has the same value."""
    if len(text) > MAX_CHARS:
        raise PlanError(f"The solution is longer than {MAX_CHARS:,} characters. Write a shorter one.")
    return _Solution(text.strip(), given).read()


def _value(number: str) -> Fraction:
    return Fraction(number.replace(",", ""))


class _Solution:
    def __init__(self, text: str, given: Collection[Decimal]) -> None:
        self._text = text
        self._given = set(map(Fraction, given))
        self._steps: list[Step] = []
        self._stated: dict[str, Fraction] = {}
        """Each step's result as the model wrote it."""

    def read(self) -> Plan | Answer:
        template, position = "", 0
        for found in islice(_CALCULATION.finditer(self._text), MAX_CALCULATIONS):
            is_whole = not _GOES_ON_FROM.search(self._text[max(found.start() - 20, 0) : found.start()])
            if is_whole and (step := self._step(found)):
                words = self._linked(self._text[position : found.end("formula")])
                self._steps.append(step)
                self._stated[step.id] = _value(found["result"])
                template += f"{words} = {found['money']}{reference_to(step.id)}{found['percent']}"
                position = found.end()
        if not self._steps:
            return Answer(self._text)
        self._given.clear()  # What follows the last calculation states its result.
        return Plan(tuple(self._steps), output=template + self._linked(self._text[position:]))

    def _linked(self, words: str) -> str:
        return _NUMBER.sub(lambda number: self._reference(number[0]) or number[0], inert(words))

    def _reference(self, number: str) -> str | None:
        value = _value(number)
        steps = [step for step, stated in self._stated.items() if stated == value and value not in self._given]
        return reference_to(steps[-1]) if steps else None

    def _step(self, found: re.Match[str]) -> Step | None:
        """`None` for a calculation that cannot be read with certainty."""
        formula, stated = self._formula(found["formula"]), _value(found["result"])
        try:
            value = compute(formula, self._stated)
        except (ToolError, ValueError, ZeroDivisionError):
            return None
        if found["middle"] and value != stated and value in map(_value, _NUMBER.findall(found["middle"])):
            return None  # In `9 - 4 = 5 * 2 = 10` the middle goes on from the first result.
        if found["percent"] and abs(value * 100 - stated) < abs(value - stated):
            formula = f"({formula}) * 100"
        elif value and any(value * size == stated or value == stated * size for size in (60, 100)):
            return None  # It changed the unit on the way, as from cents to dollars.
        elif value == -stated < 0:
            formula = f"abs({formula})"
        elif "/" in formula and stated.denominator == 1 and 0 < abs(value - stated) < 1:
            formula = f"{'floor' if stated < value else 'ceil'}({formula})"  # Whole boxes, or buses.
        return Step(f"step{len(self._steps) + 1}", expr=formula)

    def _formula(self, written: str) -> str:
        def operand(piece: re.Match[str]) -> str:
            number = self._reference(piece["number"]) or piece["number"].replace(",", "")
            return f"({number} / 100)" if piece["percent"] else number

        if re.search(r" (?:[*/×÷x]|of) ", written):  # So `12 / 1/2` divides by a half.
            written = _TIGHT_FRACTION.sub(r"(\g<0>)", written)
        pieces = [
            operand(piece) if piece["number"] else _SIGNS.get(piece[0].strip(), piece[0])
            for piece in _PIECE.finditer(written)
        ]
        return " ".join(pieces).replace("( ", "(").replace(" )", ")")
