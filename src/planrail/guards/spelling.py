"""Whether a name or a short phrase is in the evidence, in another inflection, order, spelling or standard code."""

import re
from collections.abc import Set
from difflib import SequenceMatcher
from functools import cache, lru_cache
from importlib.resources import files

from anyascii import anyascii

from planrail._phrases import phrase
from planrail.guards.evidence import Evidence
from planrail.guards.passages import Cite, Trust, first
from planrail.language.numbers import UNITS
from planrail.language.words import FILLER, FILLER_CHARACTERS, HAN, TOKEN, fold, pairs, stem, terms, words

_PLACE_ENDINGS = "市省县区"
_GENERIC = terms("city county state province mount street st road rd avenue ave inc corp corporation ltd llc company")
_HANDLE = re.compile(r"[@#]?[A-Za-z]+(?:[_.-][A-Za-z]+)*")
_ENDING = re.compile(r".?(?:y|en|er|or|al|ic|ian|ish|ese|ist|ful|less)?s?")


@cache
def _codes() -> dict[str, list[str]]:
    lines = files(__package__).joinpath("codes.txt").read_text(encoding="utf-8").splitlines()
    groups = [line.split("|") for line in lines if not line.startswith("# ")]
    units = dict.fromkeys(unit for unit in UNITS.values() if unit.kind != "money")
    groups += [[word for word, other in UNITS.items() if other is unit] for unit in units]
    table: dict[str, list[str]] = {}
    for group in groups:
        for name in group:
            table.setdefault(name.lower(), []).extend(other for other in group if other != name)
    return table


def other_names(folded: str) -> list[str]:
    return _codes().get(folded, [])


def find_alias(evidence: Evidence, text: str) -> Cite | None:
    """The same thing by another name: USD for "dollars", NYC for "New York City", Beijing for 北京."""
    folded = fold(text)
    for alias in other_names(folded):
        if not alias[0].isalpha():
            cite = Cite("user", quote=alias) if any(alias in request for request in evidence.requests) else None
        else:
            cite = first(evidence.passages.find(alias.lower() + ending, bulk=False) for ending in ("", "s"))
        if cite and (not alias.isupper() or alias in cite.quote or (len(alias) > 2 and alias.lower() not in FILLER)):
            return cite.derived(f"= {alias}")
    parts = [word for word in re.findall(r"[a-z]+", folded) if word not in FILLER]
    if len(parts) > 1 and folded.isascii():
        initials = "".join(word[0] for word in parts)
        cite = first(evidence.passages.find(initials + ending, bulk=False) for ending in ("", "s"))
        if cite and initials.upper() in cite.quote:
            return cite.derived(f"= {initials.upper()}")
    letters = "".join(parts)
    may_be_initials = len(parts) == 1 and 2 < len(letters) < 7 and (text.isupper() or not re.search("[aeiou]", letters))
    for request in evidence.requests:
        if may_be_initials and letters in _initials(request):
            return Cite("derived", quote=phrase("derived_initials", evidence.chinese))
        # A Chinese name may have its family name last.
        if len(letters) > 3 and not request.isascii() and {letters, "".join(parts[::-1])} & _pinyin(request):
            return Cite("derived", quote=phrase("derived_pinyin", evidence.chinese))
    return None


@lru_cache(maxsize=32)
def _initials(request: str) -> str:
    return "".join(word[0] for word in re.findall(r"[a-z]+|[.,;?]", request[:400]) if word not in ("of", "and", "the"))


@lru_cache(maxsize=32)
def _pinyin(request: str) -> frozenset[str]:
    runs = [[anyascii(character).lower() for character in run] for run in HAN.findall(request[:1000])]
    return frozenset(
        "".join(run[start : start + size]) for run in runs for size in (2, 3, 4) for start in range(len(run) - size + 1)
    )


def find_name(evidence: Evidence, text: str, generic: set[str], *, exact: bool, proper: bool) -> Cite | None:
    """An `exact` name, such as a person's, needs every word, another name two of three, and a plain phrase half."""
    locale = re.fullmatch(r"([a-z]{2})[-_][A-Z]{2}", text)
    if cite := evidence.passages.find(fold(text).lstrip("#@")) or find_alias(evidence, locale[1] if locale else text):
        return cite
    exact = exact or (bool(_HANDLE.fullmatch(text)) and len(words(text)) > 1 and not re.fullmatch(r"[a-z_]+", text))
    proper = proper or (text[0].isupper() and not text[1:].islower())
    share, cite = coverage(evidence, text, optional=_GENERIC | generic, exact=exact)
    if not cite or share < (1 if exact else 0.61 if proper or HAN.search(text) else 0.5):
        return None
    # "Museum of Modern Art" is not the user's "Metropolitan Museum of Art".
    own = terms(fold(text)) - FILLER
    is_another = proper and share < 1 and any(len(name & own) > 1 and name - own - _GENERIC for name in evidence.names)
    return None if is_another else cite.derived()


def find_other_form(evidence: Evidence, text: str) -> Cite | None:
    """A name of the request in full, as "Albert Einstein" for "Einstein", or cut down to a code, as NVDA is."""
    stems = [stem(word) for word in fold(text).split()]
    is_code = re.fullmatch(r"[A-Z]{3,4}", text)
    for name in evidence.names:
        is_in_full = text.istitle() and stems[-1] in name and name <= {*stems} and 2 * len(name) >= len(stems)
        if is_in_full or (is_code and any(re.match("[a-z]*".join(fold(text)), word) for word in name)):
            return Cite("derived", quote=f"= {' '.join(sorted(name))}")
    return None


def coverage(
    evidence: Evidence,
    text: str,
    *,
    optional: Set[str] = frozenset(),
    ignored: Set[str] = frozenset(),
    exact: bool = False,
) -> tuple[float, Cite | None]:
    """The share of the words of `text` that the evidence holds, and where one stands: an outsider's, if any is.

    Terms in `optional` may be absent, and those in `ignored` do not count.
    With `exact`, a word that only looks like another does not count.
    """
    if "-" in text and (cite := evidence.passages.find(fold(text).replace("-", "") or text, bulk=False)):
        return 1.0, cite
    found = total = 0.0
    cites = []
    for token in words(text)[:60]:
        if HAN.match(token):
            share, weight, cite = _chinese(evidence, token, optional, exact)
        elif token in FILLER or token.isdigit() or stem(token) in ignored:
            continue
        else:
            cite = _word(evidence, token, exact or text.isupper())
            share, weight = (1, 1) if cite else (0, 0 if stem(token) in optional else 1)
        found = found + share * weight
        total = total + weight
        cites += [cite] if cite else []
    return found / total if total else 0.0, max(cites, key=lambda cite: cite.trust is Trust.OUTSIDER, default=None)


def _holder(evidence: Evidence, term: str, word: str) -> Cite | None:
    for passage in evidence.passages.holding(term)[:1]:
        start = max(passage.folded.find(word[:4]), 0)
        return passage.around(start, start + len(word))
    return None


def _word(evidence: Evidence, word: str, exact: bool) -> Cite | None:
    if cite := _holder(evidence, stem(word), word) or (len(word) > 1 and find_alias(evidence, word)):
        return cite
    if len(word) > 3 and not exact:
        for request in reversed(evidence.requests):
            for other in _vocabulary(request).get(word[0], ()):
                if _resemble(word, other):
                    return Cite("derived", quote=other)
    return None


@lru_cache(maxsize=32)
def _vocabulary(request: str) -> dict[str, list[str]]:
    """Long words by their first letter, and neighbours run together, as "e-mail" gives "email"."""
    tokens = TOKEN.findall(request[:3000])
    by_letter: dict[str, list[str]] = {}
    for word in dict.fromkeys([*tokens, *map(stem, tokens), *map(str.__add__, tokens, tokens[1:])]):
        if len(word) > 3 and word not in FILLER:
            by_letter.setdefault(word[0], []).append(word)
    return by_letter


def _resemble(word: str, other: str) -> bool:
    """A short form, a corrected misspelling, or two forms of a word that stemming leaves apart."""
    shorter, longer = sorted((word, other), key=len)
    if longer.startswith(shorter[:6]) and (
        len(shorter) > 4 or shorter == word or _ENDING.fullmatch(longer, len(shorter))
    ):
        return True
    if abs(len(word) - len(other)) > 2 or len(set(word) ^ set(other)) > 2:
        return False
    return SequenceMatcher(None, word, other).ratio() >= 0.8


def _chinese(evidence: Evidence, run: str, optional: Set[str], exact: bool) -> tuple[float, float, Cite | None]:
    """The share of a run of characters that the evidence holds, its weight in words, and where it stands."""
    if len(run) > 2:
        run = run.rstrip(_PLACE_ENDINGS) or run
    if cite := find_alias(evidence, run):
        return 1, len(run) / 2, cite
    has = evidence.passages.has
    # A character that the evidence holds only outside its pair counts in part, unless it is the whole word.
    in_part = 0.0 if exact else 0.5
    alone = 1.0 if len(run) == 1 else in_part
    scores = [alone if has(character) else 0.0 for character in run]
    ignored = {index for index, character in enumerate(run) if character in FILLER_CHARACTERS}
    for index, pair in enumerate(pairs(run)):
        if holders := evidence.passages.holding(pair):
            # A long text that the user did not write holds many common words by chance.
            is_telling = any(each.cite.origin == "user" or len(each.text) < 200 for each in holders)
            scores[index : index + 2] = [max(score, 1.0 if is_telling else 0.6) for score in scores[index : index + 2]]
            cite = cite or _holder(evidence, pair, pair)
        elif pair in optional:
            ignored |= {index, index + 1}
    counted = [score for index, score in enumerate(scores) if score == 1 or index not in ignored]
    return (sum(counted) / len(counted) if counted else 0.0), len(counted) / 2, cite
