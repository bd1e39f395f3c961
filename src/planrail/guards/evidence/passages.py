"""The words of the evidence, indexed so that a search costs the same however much there is."""

from collections import deque
from dataclasses import dataclass

from planrail.language.words import TOKEN, find_whole, stem, terms
from planrail.results import Origin

_PASSAGES_PER_TERM = 24
_MAX_BULK_CHARACTERS = 12_000_000
_MARGIN = 24


@dataclass(frozen=True, slots=True)
class Cite:
    """Where a piece of evidence stands."""

    origin: Origin
    key: str = ""
    quote: str = ""

    @property
    def is_sound(self) -> bool:
        return self.origin not in ("assumed", "untraced")

    def saying(self, quote: str) -> "Cite":
        return Cite(self.origin, self.key, quote)

    def derived(self, how: str) -> "Cite":
        return Cite("derived", self.key, how)


FREE = Cite("free")
ASSUMED = Cite("assumed")
UNTRACED = Cite("untraced")


def weakest(cites: list[Cite]) -> Cite:
    return max(cites, key=lambda cite: {"untraced": 3, "assumed": 2, "derived": 1}.get(cite.origin, 0), default=FREE)


@dataclass(frozen=True, slots=True)
class Passage:
    text: str
    folded: str
    cite: Cite

    def around(self, start: int, end: int) -> Cite:
        """A citation of these characters, with a few words on either side."""
        if len(self.text) <= 2 * _MARGIN + end - start:
            words = self.text
        else:
            first, last = max(start - _MARGIN, 0), end + _MARGIN
            words = ("…" if first else "") + self.text[first:last] + ("…" if last < len(self.text) else "")
        return self.cite.saying(f"{self.cite.quote}{' '.join(words.split())}")


class Passages:
    """Texts by the terms that they hold."""

    def __init__(self) -> None:
        self._whole: dict[str, Passage] = {}
        self._by_term: dict[str, list[Passage]] = {}
        self._bulk: deque[Passage] = deque()

    def __contains__(self, folded: str) -> bool:
        """Whether a passage is exactly this text."""
        return folded in self._whole

    def add(self, passage: Passage, its_terms: set[str] | None = None) -> None:
        self._whole.setdefault(passage.folded, passage)
        for term in terms(passage.folded) if its_terms is None else its_terms:
            self._by_term.setdefault(term, []).append(passage)

    def add_bulk(self, text: str, cite: Cite) -> None:
        """Keep a text that is too long to index. It is scanned only for what the index lacks."""
        self._bulk.appendleft(Passage(text, text.replace("İ", "i").lower(), cite))
        while len(self._bulk) > 1 and sum(len(passage.text) for passage in self._bulk) > _MAX_BULK_CHARACTERS:
            self._bulk.pop()

    def holding(self, term: str) -> list[Passage]:
        """The first and the latest passages with this term."""
        passages = self._by_term.get(term, [])
        half = _PASSAGES_PER_TERM // 2
        return passages if len(passages) <= _PASSAGES_PER_TERM else [*passages[:half], *passages[-half:]]

    def has(self, term: str) -> bool:
        return term in self._by_term

    def find(self, folded: str, *, joiners: str = "", bulk: bool = True) -> Cite | None:
        """Where this exact text stands, apart from case, and not as part of a longer word."""
        keys = [token[:2] if token[0] >= "\u4e00" else stem(token) for token in TOKEN.findall(folded)[:12]]
        rarest = min(keys, key=lambda key: len(self._by_term.get(key, ())), default="")
        for passage in self.holding(rarest):
            if (start := find_whole(folded, passage.folded, joiners=joiners)) >= 0:
                return passage.around(start, start + len(folded))
        if whole := self._whole.get(folded):
            return whole.around(0, len(folded))
        return self.find_in_bulk(folded, joiners=joiners) if bulk else None

    def find_in_bulk(self, folded: str, *, joiners: str = "") -> Cite | None:
        for passage in self._bulk:
            if (start := find_whole(folded, passage.folded, joiners=joiners)) >= 0:
                return passage.around(start, start + len(folded))
        return None
