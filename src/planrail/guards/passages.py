"""The words of the evidence, indexed so that a search costs the same however much there is."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Final, NamedTuple

from planrail.guards.bulk import Bulk
from planrail.language.words import TOKEN, find_whole, stem, terms
from planrail.results import Origin

JOINERS = "_-.@"
"""Characters that continue an identifier: `bob@x.com` is not in `jim.bob@x.com`."""
VERSION = re.compile(r"(?<![\w.])v?[0-9]+\.[0-9]+\.[0-9]+(?!\.?[0-9])", re.ASCII)
PHONE = re.compile(r"\+?\(?\d[\d ()-]{5,20}\d")

_PASSAGES_PER_TERM = 24
_MAX_BULK_CHARACTERS = 12_000_000
_MARGIN = 24
_VERSION_SUFFIX = r"(?:[-_.:@]?v[0-9]+(?:\.[0-9]+)*|[-@:][0-9]+(?:\.[0-9]+)+)"
_GROUPED = re.compile(r"\+?[a-z0-9 ().-]{7,50}")


class Trust(IntEnum):
    """Whose word a text is. A value is credited to the first of these that holds it."""

    DIRECT = 0
    """The user, the instructions or a tool of the user's own."""
    OUTSIDER = 1
    """An `untrusted` result."""
    RELAYED = 2
    """A computed value, or a proposal that the user agreed to. Either may only repeat an outsider."""


@dataclass(slots=True, unsafe_hash=True)
class Cite:
    """Where a piece of evidence stands, or why a value needs none.

    Each value of a result gets one. So its fields are `Final`, since a frozen class takes four times as long to build.
    """

    origin: Final[Origin]
    key: Final[str] = ""
    quote: Final[str] = ""
    trust: Final[Trust] = Trust.DIRECT
    path: Final[str] = ""
    """Where in a result, such as `items[2].price`."""
    written: Final[str] = ""
    """The value as the evidence writes it."""
    arrival: Final[int] = field(default=0, compare=False)
    """How many texts and results had come by then."""
    position: Final[tuple[int, int]] = (0, 0)
    """Which value of a result it stands in, counted from the first, and at which character of that."""
    line: Final[int | None] = None

    @property
    def is_sound(self) -> bool:
        return self.origin not in ("assumed", "untraced")

    @property
    def rank(self) -> tuple[Trust, bool]:
        """A value is credited to the lowest. The user's word goes before a result's, whichever came first."""
        return self.trust, self.origin not in ("user", "instructions")

    def saying(self, quote: str, written: str = "", start: int = 0) -> "Cite":
        position = (self.position[0], start)
        return Cite(self.origin, self.key, quote, self.trust, self.path, written, self.arrival, position)

    def at(self, path: str, ordinal: int) -> "Cite":
        return Cite(self.origin, self.key, self.quote, self.trust, path, self.written, self.arrival, (ordinal, 0))

    def derived(self, how: str = "") -> "Cite":
        return Cite("derived", self.key, how or self.quote, self.trust)


FREE = Cite("free")
ASSUMED = Cite("assumed")
UNTRACED = Cite("untraced")


def weakest(cites: Iterable[Cite]) -> Cite:
    """The least certain of these citations, which stands for a value made of all their parts."""

    def doubt(cite: Cite) -> tuple[bool, ...]:
        is_outsiders = cite.trust is Trust.OUTSIDER
        return cite is UNTRACED, is_outsiders, cite is ASSUMED, cite.origin == "derived"

    return max(cites, key=doubt, default=FREE)


def first(cites: Iterable[Cite | None]) -> Cite | None:
    return next(filter(None, cites), None)


class Passage(NamedTuple):
    text: str
    folded: str
    cite: Cite
    bulk: Bulk | None = None

    def find(self, folded: str, joiners: str) -> int:
        return self.bulk.find(folded, joiners) if self.bulk else find_whole(folded, self.folded, joiners=joiners)

    def around(self, start: int, end: int) -> Cite:
        """A citation of these characters, with a few words on either side."""
        if len(self.text) <= 2 * _MARGIN + end - start:
            words = self.text
        else:
            left = max(start - _MARGIN, 0)
            right = end + _MARGIN
            words = ("…" if left else "") + self.text[left:right] + ("…" if right < len(self.text) else "")
        return self.cite.saying(f"{self.cite.quote}{' '.join(words.split())}", self.text[start:end], start)


class Passages:
    """Texts by the terms that they hold. All searches take folded text."""

    def __init__(self) -> None:
        self._whole: dict[tuple[Trust, str], Passage] = {}
        self._by_term: dict[tuple[Trust, bool], dict[str, list[Passage]]] = {
            (trust, is_result): {} for trust in Trust for is_result in (False, True)
        }
        self._bulk: deque[Passage] = deque()

    def is_known(self, folded: str, trust: Trust) -> bool:
        """Whether a passage is exactly this text."""
        return (trust, folded) in self._whole

    def latest(self) -> Iterator[Passage]:
        return reversed(self._whole.values())

    def add(self, passage: Passage, its_terms: set[str] | None = None) -> None:
        self._whole.setdefault((passage.cite.trust, passage.folded), passage)
        index = self._by_term[passage.cite.rank]
        for term in terms(passage.folded) if its_terms is None else its_terms:
            index.setdefault(term, []).append(passage)

    def add_bulk(self, text: str, cite: Cite) -> None:
        """Keep a text that is too long to index. It is scanned only for what the index lacks."""
        folded = (text if text.isascii() else text.replace("İ", "i")).lower()
        self._bulk.appendleft(Passage(text, folded, cite, Bulk(folded)))
        while len(self._bulk) > 1 and sum(len(passage.text) for passage in self._bulk) > _MAX_BULK_CHARACTERS:
            self._bulk.pop()

    def holding(self, term: str) -> list[Passage]:
        """The first and the latest passages with this term, the most trusted first."""
        return [passage for index in self._by_term.values() for passage in _ends(index.get(term, []))]

    def has(self, term: str) -> bool:
        return any(term in index for index in self._by_term.values())

    def find(self, folded: str, *, joiners: str = "", bulk: bool = True) -> Cite | None:
        """Where this exact text stands, apart from case, and not as part of a longer word."""
        return _search(self._candidates(folded, bulk), folded, joiners) if folded else None

    def find_all(self, folded: str, *, joiners: str = "") -> list[Cite]:
        """As `find`, in each text that holds it."""
        found = _search_all(self._candidates(folded, False), folded, joiners) if folded else ()
        return self.with_bulk(list(found), folded, joiners)

    def with_bulk(self, indexed: list[Cite], folded: str, joiners: str) -> list[Cite]:
        """These places, and one in each long text that has none among them. Only its start is indexed."""
        seen = {cite.arrival for cite in indexed}
        others = (passage for passage in self._bulk if passage.cite.arrival not in seen)
        return [*indexed, *_search_all(others, folded, joiners)]

    def find_in_bulk(self, folded: str, *, joiners: str = "") -> Cite | None:
        return _search(sorted(self._bulk, key=lambda passage: passage.cite.trust), folded, joiners)

    def codes(self) -> Iterator[tuple[str, Cite]]:
        """Each phone, card or account number, as its digits alone."""
        for passage in self._whole.values():
            for match in PHONE.finditer(passage.folded):
                yield re.sub(r"\D", "", match[0]), passage.around(*match.span())

    def _candidates(self, folded: str, bulk: bool) -> Iterator[Passage]:
        keys = [token[:2] if token[0] >= "\u4e00" else stem(token) for token in TOKEN.findall(folded)[:12]]
        for (trust, is_result), index in self._by_term.items():
            if index:
                yield from _ends(min([index.get(key, []) for key in keys], key=len, default=[]))
            if not is_result:
                continue
            if whole := self._whole.get((trust, folded)):
                yield whole
            if bulk:
                yield from (passage for passage in self._bulk if passage.cite.trust is trust)

    def find_identifier(self, folded: str) -> Cite | None:
        """The same identifier, apart from case, grouping, a URL's scheme, a label and a version."""
        if cite := self.find(folded, joiners=JOINERS):
            return cite
        bare = re.sub(r"^(?:https?://)?(?:www\.)?|^[#@]|/$", "", folded)
        forms = [bare, "www." + bare] if "." in bare else [bare]
        if VERSION.fullmatch(folded):
            forms = [folded[1:] if folded[0] == "v" else "v" + folded]
        elif folded.isdigit():
            forms = [label + folded for label in ("id", "no", "no.")]
        found = first(self.find(form, joiners=JOINERS) for form in forms if form != folded)
        others = (self._find_versioned, self._find_shortened, self._find_regrouped, self._find_spaced)
        return found or first(find(folded) for find in others)

    def _find_versioned(self, folded: str) -> Cite | None:
        """`2401.01234` in `2401.01234v2`, `NM_000546` in `NM_000546.6`, or a known name at a known version."""
        name, _, version = folded.rpartition("@")
        if VERSION.fullmatch(version) and (named := self.find(name, joiners=JOINERS)) and (at := self.find(version)):
            return weakest([named, at]).derived()
        if len(folded) < 4:
            return None
        revision = r"|\.[0-9]{1,2}" if re.fullmatch(r"[a-z]+[_-]?[0-9]+", folded) else ""
        pattern = rf"(?<![a-z0-9])(?<![a-z0-9][_.@-]){re.escape(folded)}(?:{_VERSION_SUFFIX}{revision})(?![a-z0-9])"
        return _match((each for each in self._candidates(folded, True) if folded in each.folded), pattern)

    def _find_shortened(self, folded: str) -> Cite | None:
        """The start of a hash, or the number of `PROJ-4312` without its key."""
        if re.fullmatch(r"[0-9]{3,}", folded):
            return _match(self._candidates(folded, False), rf"(?<![\w.-])[a-z]+-{folded}(?![\w-]|\.[0-9])")
        if re.fullmatch(r"[0-9a-f]{7,39}", folded):
            whole = max(TOKEN.findall(folded)[:-1], key=len, default="")
            return _match(self._candidates(whole, False), rf"(?<![\w-])(?=[0-9a-f]{{32}}){folded}")
        return None

    def _find_regrouped(self, folded: str) -> Cite | None:
        """A phone number, an IBAN or a UUID with other spaces or dashes."""
        plain = re.sub(r"[^a-z0-9]", "", folded)
        if not _GROUPED.fullmatch(folded) or sum(map(str.isdigit, plain)) < 7:
            return None
        # A leading "+" shows that the first digits are a country code, which either side may leave out.
        forms = [plain, *(plain[size:] for size in (1, 2, 3) if folded[0] == "+" and len(plain) - size >= 9)]
        keys = [*TOKEN.findall(plain)[-1:], *TOKEN.findall(folded)[-1:], *(plain[-size:] for size in range(2, 14))]
        passages = sorted((each for key in keys for each in self.holding(key)), key=lambda each: each.cite.trust)
        spread = "|".join("[ ().-]{0,2}".join(form) for form in forms) if passages else ""
        return _match(passages, rf"(?:\+[0-9]{{1,3}}[ (-]*|(?<![a-z0-9])(?<![0-9][.-]))(?:{spread})(?![.-]?[a-z0-9])")

    def _find_spaced(self, folded: str) -> Cite | None:
        """`BA117` where the evidence has `BA 117`."""
        code = re.fullmatch(r"([a-z]{1,4})(\d+)", folded)
        cite = self.find(f"{code[1]} {code[2]}") if code else None
        return cite if code and cite and f"{code[1].upper()} {code[2]}" in cite.quote else None

    def find_joined(self, folded: str) -> Cite | None:
        """A path or a URL whose parts are each known, as a folder plus a name from its listing."""
        if url := re.fullmatch(r"(https?://[^/]+)/(.+)", folded):
            site = self.find_identifier(url[1])
            if site and site.trust is Trust.OUTSIDER:
                # An outsider's address takes only an outsider's path, or a read could carry the user's data to them.
                path = self.find(url[2], joiners=JOINERS)
                return site.derived() if path and path.trust is Trust.OUTSIDER else None
            parts = [site, *(self.find(part, joiners=JOINERS) for part in url[2].split("/") if part)]
        else:
            names = [name for name in re.split(r"[/\\]", folded) if name.strip(".~")]
            parts = [self.find(name, joiners=JOINERS) for name in names] if names != [folded] else []
        found = [part for part in parts if part]
        return replace(weakest(found[::-1]), origin="derived") if found and len(found) == len(parts) else None


def _ends(passages: list[Passage]) -> list[Passage]:
    half = _PASSAGES_PER_TERM // 2
    return passages if len(passages) <= _PASSAGES_PER_TERM else [*passages[:half], *passages[-half:]]


def _search(passages: Iterable[Passage], folded: str, joiners: str) -> Cite | None:
    return first(_search_all(passages, folded, joiners))


def _search_all(passages: Iterable[Passage], folded: str, joiners: str) -> Iterator[Cite]:
    for passage in passages:
        if (start := passage.find(folded, joiners)) >= 0:
            yield passage.around(start, start + len(folded))


def _match(passages: Iterable[Passage], pattern: str) -> Cite | None:
    for passage in passages:
        if match := re.search(pattern, passage.folded):
            return passage.around(*match.span())
    return None
