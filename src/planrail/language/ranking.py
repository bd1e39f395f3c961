"""Ranks texts by the words that they share with a query, with BM25."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from functools import lru_cache
from typing import Generic, TypeVar

from planrail.language.words import keywords

K = TypeVar("K", bound=Hashable)

MAX_QUERY_CHARS = 4000

# BM25's usual constants.
_SATURATION = 1.2
_LENGTH_WEIGHT = 0.75


class Ranking(Generic[K]):
    def __init__(self, texts: Mapping[K, str]) -> None:
        counted = {key: _count_terms(text) for key, text in texts.items()}
        average = sum(counts.total() for counts in counted.values()) / max(len(counted), 1) or 1
        self._size = len(counted)
        self._weights: defaultdict[str, dict[K, float]] = defaultdict(dict)
        for key, counts in counted.items():
            damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * counts.total() / average)
            for term, count in counts.items():
                self._weights[term][key] = count / (count + damping)

    def scores(self, query: str, max_chars: int = MAX_QUERY_CHARS) -> dict[K, float]:
        """The score of each text that shares a word with the query."""
        scores: defaultdict[K, float] = defaultdict(float)
        for term in dict.fromkeys(keywords(query[:max_chars])):
            holders = self._weights.get(term, {})
            its_rarity = rarity(len(holders), self._size)
            for key, weight in holders.items():
                scores[key] += its_rarity * weight
        return dict(scores)


def rarity(holders: int, texts: int) -> float:
    """What a term counts for, if so many of all the texts hold it."""
    return math.log(1 + (max(texts - holders, 0) + 0.5) / (holders + 0.5))


@lru_cache(maxsize=4096)
def _count_terms(text: str) -> Counter[str]:
    return Counter(keywords(text))
