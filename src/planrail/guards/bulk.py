"""Searches a text that is too long to index as evidence. One that is searched often gets an index after all."""

import re
from itertools import pairwise

from planrail.language.words import find_whole

_SCANS_BEFORE_INDEX = 100
"""Building the index costs about as much as this many scans."""
_BLOCK_CHARS = 1000
_WORD = re.compile(r"[a-z0-9]+")
_JOINED_PAIR = re.compile(r"(?<![a-z0-9])(?=([a-z0-9]+[_.@-][a-z0-9]+))")
_SAFE_CUT = re.compile(r"[^a-z0-9_.@-]")


def _keys_in(folded: str) -> set[str]:
    """Pairs are keys too, since in a long table both halves of `12.50` are common."""
    return {*_WORD.findall(folded), *_JOINED_PAIR.findall(folded)}


class Bulk:
    def __init__(self, folded: str) -> None:
        self._folded = folded
        self._scans = 0
        self._cuts: list[int] = []
        """Where each block starts, and then where the last one ends. No cut divides a word or an identifier."""
        self._blocks_with: dict[str, list[int]] = {}

    def find(self, needle: str, joiners: str) -> int:
        """As `find_whole`."""
        self._scans += 1
        keys = _keys_in(needle) if self._scans > _SCANS_BEFORE_INDEX and len(needle) < _BLOCK_CHARS else ()
        if not keys:
            return find_whole(needle, self._folded, joiners=joiners)
        if not self._cuts:
            self._build_index()
        for block in min((self._blocks_with.get(key, []) for key in keys), key=len):
            start = self._cuts[max(block - 1, 0)]
            end = self._cuts[min(block + 2, len(self._cuts) - 1)]
            if (found := find_whole(needle, self._folded[start:end], joiners=joiners)) >= 0:
                return start + found
        return -1

    def _build_index(self) -> None:
        self._cuts = [0]
        while cut := _SAFE_CUT.search(self._folded, self._cuts[-1] + _BLOCK_CHARS):
            self._cuts.append(cut.start())
        self._cuts.append(len(self._folded))
        for block, (start, end) in enumerate(pairwise(self._cuts)):
            for key in _keys_in(self._folded[start:end]):
                self._blocks_with.setdefault(key, []).append(block)
