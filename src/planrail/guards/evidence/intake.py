"""Reading a tool's result into the indexes, less whatever only repeats an unsupported argument."""

import re
from collections.abc import Sequence
from math import fsum
from typing import Any

from planrail._json import dumps
from planrail.guards.evidence.amounts import MAX_EXACT, tidy
from planrail.guards.evidence.facts import MAX_INDEXED, Facts, moments_in, read
from planrail.guards.evidence.passages import Cite, Passage
from planrail.language.dates import ISO, TIME_OF_DAY
from planrail.language.words import IDENTIFIER, fold, stem

_NUMBER = re.compile(r"(?<![\w.:/-])[0-9]+(?:\.[0-9]+)?(?![\w:/-])", re.ASCII)
_FREE_BEFORE = re.compile(r"(?<![0-9a-z])(?<![0-9][.,])")
_FREE_AFTER = re.compile(r"(?:\.0+)?(?![0-9a-z]|[.,][0-9])")
_ERROR_TEXT = re.compile(r"\W*(?:\w*(?:error|exception)\b|failed|traceback|错误|失败)", re.IGNORECASE)
_MAX_DEPTH = 40
_COST_OF_A_VALUE = 8


def reports_failure(value: Any) -> bool:
    """Whether a result that raised nothing says that the call failed."""
    if isinstance(value, dict):
        return bool(value.get("error")) or value.get("success") is False or value.get("status") == "error"
    return isinstance(value, str) and bool(_ERROR_TEXT.match(value[:200]))


def echoes_of(facts: Facts, given: list[str]) -> list[str]:
    """The arguments, and the ids and numbers inside them, that the evidence does not hold. Longest first."""
    unknown = {text for text in given if text and not _holds(facts, text)}
    inside = {part for text in unknown for pattern in (IDENTIFIER, _NUMBER) for part in pattern.findall(text[:1000])}
    return sorted(
        unknown | {part for part in inside - unknown if not _holds(facts, part)}, key=lambda text: (-len(text), text)
    )


def _holds(facts: Facts, folded: str) -> bool:
    if _NUMBER.fullmatch(folded.lstrip("-")) and abs(float(folded)) in facts.amounts.stated:
        return True
    return folded in facts.passages or facts.passages.find(folded[:200], joiners="_-.@", bulk=False) is not None


class Intake:
    """Walks one result, within a budget."""

    def __init__(self, facts: Facts, cite: Cite, echoes: Sequence[str] = ()) -> None:
        self._facts = facts
        self._cite = cite
        self._echoes = echoes
        self._numbers: list[float] = []
        self._budget = MAX_INDEXED

    def take(self, value: Any, name: str) -> list[float]:
        """Index a result and return its numbers."""
        self._read(value, name, 0)
        if self._budget < 0:
            self._facts.passages.add_bulk(
                self._without_echoes(value if isinstance(value, str) else dumps(value)), self._cite
            )
        if self._numbers:
            self._facts.amounts.results.append(self._numbers)
        return self._numbers

    def _without_echoes(self, text: str) -> str:
        folded = fold(text) if self._echoes else ""
        for echo in self._echoes:
            kept, position = [], 0
            start = folded.find(echo)
            while start >= 0:
                if _FREE_BEFORE.match(folded, start) and (after := _FREE_AFTER.match(folded, start + len(echo))):
                    kept.append(text[position:start])
                    position = after.end()
                start = folded.find(echo, max(position, start + 1))
            if kept:
                text = "*".join([*kept, text[position:]])
                folded = fold(text)
        return text

    def _read(self, value: Any, name: str, depth: int) -> None:
        self._budget -= _COST_OF_A_VALUE
        if self._budget < 0 or depth > _MAX_DEPTH:
            self._budget = -1
        elif isinstance(value, str):
            self._read_text(value)
        elif isinstance(value, dict):
            self._read_record(value, depth)
        elif isinstance(value, list | tuple):
            self._read_list(value, name, depth)
        elif isinstance(value, int | float) and not isinstance(value, bool):
            self._read_number(value, name)

    def _read_number(self, value: float, name: str) -> None:
        if not abs(value) < MAX_EXACT:
            self._read_text(str(value) if abs(value) < 10**300 else "")
        elif not (self._echoes and str(abs(value)).removesuffix(".0") in self._echoes):
            number, cite = abs(float(value)), self._cite
            self._numbers.append(number)
            if number not in self._facts.amounts.stated:
                label = "" if cite.quote.startswith(name) else f"{name} "
                self._facts.amounts.add(number, cite.saying(f"{cite.quote}{label}{value}"))

    def _read_text(self, text: str) -> None:
        facts, size = self._facts, len(text)
        if size > self._budget:
            text = text[: max(self._budget, 0)].rstrip("0123456789.,")
        self._budget -= size
        if self._echoes:
            text = self._without_echoes(text)
        if size < 40 and not text[:1].isdigit() and fold(text) in facts.passages and not _NUMBER.search(text):
            return
        if text.isascii() and text.replace("_", "").replace("-", "").isalnum() and not text[0].isdigit():
            facts.passages.add(Passage(text, text.lower(), self._cite))  # A name or an id holds no figure.
        elif ISO.fullmatch(text) or TIME_OF_DAY.fullmatch(text):
            if text.lower() not in facts.passages:
                facts.passages.add(Passage(text, text.lower(), self._cite))
                facts.add_moments(facts.timeline, moments_in(text, facts.now), self._cite)
        else:
            reading = read(text, facts.now)
            self._numbers += facts.add_reading(reading, self._cite)
            facts.add_moments(facts.timeline, reading.moments, self._cite)

    def _read_record(self, record: dict[Any, Any], depth: int) -> None:
        subjects, numbers = [], []
        for name, item in record.items():
            if self._budget < 0:
                return
            name = str(name)
            if name not in self._facts.passages:
                known = len(self._numbers)
                self._read_text(name)
                del self._numbers[known:]  # Nobody calculates with the digits of a field's name.
            self._read(item, name, depth + 1)
            if isinstance(item, str) and len(item) < 60:
                subjects.append(item)
            elif _is_amount(item):
                numbers.append(abs(float(item)))
                self._facts.amounts.add_record([stem(fold(name))], numbers[-1:])
        if numbers:
            self._facts.amounts.add_record((stem(fold(subject)) for subject in subjects), numbers)
            if len(numbers) == len(record) > 2:
                self._add_totals(numbers, "the values")

    def _read_list(self, items: Sequence[Any], name: str, depth: int) -> None:
        for item in items:
            if self._budget < 0:
                break
            self._read(item, name, depth + 1)
        amounts = self._facts.amounts
        amounts.most_items = max(amounts.most_items, len(items))
        amounts.totals[float(len(items))] = self._cite.derived(f"the number of {name}")
        if len(items) > 1 and isinstance(items[0], dict):
            for column in [column for column, item in items[0].items() if _is_amount(item)][:8]:
                self._add_totals([row.get(column) for row in items if isinstance(row, dict)], column)
        elif len(items) > 1 and _is_amount(items[0]):
            self._add_totals(items, name)

    def _add_totals(self, column: Sequence[Any], name: str) -> None:
        numbers = [item for item in column if _is_amount(item)]
        total, totals = abs(fsum(numbers)), self._facts.amounts.totals
        totals[tidy(total)] = self._cite.derived(f"the sum of {name}")
        totals[tidy(total / len(numbers))] = self._cite.derived(f"the mean of {name}")


def _is_amount(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < MAX_EXACT
