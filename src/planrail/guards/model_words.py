"""What only a model said, which is no evidence."""

import re
from decimal import Decimal
from typing import Any

from planrail._json import as_text
from planrail.language.numbers import (
    numbers_in,
)

_TOKEN = re.compile(r"[a-z0-9]+|[^\W\x00-\x7f]")


class ModelWords:
    """All that models have written. It is indexed on first need, since most runs never ask."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._indexed = 0
        self._numbers: set[Decimal] = set()
        self._holders: dict[str, list[str]] = {}

    def add(self, text: str) -> None:
        self._texts.append(text)

    def __contains__(self, value: Any) -> bool:
        self._index()
        text = as_text(value).casefold()
        numbers = set(numbers_in(text)) if re.fullmatch(r"[^a-z]{1,40}", text) else set()
        if numbers and numbers <= self._numbers:
            return True
        exact = re.compile(rf"(?<![a-z0-9]){re.escape(text)}(?![a-z0-9])")
        candidates = min((self._holders.get(token, []) for token in _TOKEN.findall(text)), key=len, default=[])
        return any(exact.search(words) for words in reversed(candidates))

    def _index(self) -> None:
        for text in self._texts[self._indexed :]:
            folded = text.casefold()
            self._numbers.update(numbers_in(text))
            for token in set(_TOKEN.findall(folded)):
                self._holders.setdefault(token, []).append(folded)
        self._indexed = len(self._texts)
