"""A way to write a date: its pattern, and the function that reads what the pattern matches."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from planrail.language.dates.moment import Moment

ENDS = r"(?= ?(?:$|[\n;!?)\u3000-\uffef]|[.,](?!\d))| (?:and|at|in|so|but|or|please|i)\b)"
"""What may follow a short form that ends a date, and does not follow a count or most other words."""

_Reader = Callable[[re.Match[str], datetime], Moment | None]


@dataclass
class Rule:
    """A pattern and its meaning. It is compiled and run only on a text that holds one of its hints."""

    source: str
    hints: frozenset[str]
    read: _Reader
    sees_case: bool

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        # With ASCII classes, a word boundary falls between a digit and a Chinese character.
        return re.compile(self.source, re.ASCII)


class RuleBook:
    def __init__(self) -> None:
        self.rules: list[Rule] = []
        """In order of precedence."""

    def rule(self, pattern: str, hints: str, *, sees_case: bool = False) -> Callable[[_Reader], _Reader]:
        """A hint is an English word, one other character, or `0` for digits that are grouped like a date."""

        def register(read: _Reader) -> _Reader:
            # Stacked decorators run from the bottom up; this keeps them in the order written.
            position = next((index for index, rule in enumerate(self.rules) if rule.read is read), len(self.rules))
            self.rules.insert(position, Rule(pattern, frozenset(hints.split()), read, sees_case))
            return read

        return register
