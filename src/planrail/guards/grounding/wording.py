"""Whether a name or a short phrase is in the evidence, in any inflection, order or spelling."""

import re
from difflib import SequenceMatcher
from functools import lru_cache

from planrail.guards.evidence.passages import Cite
from planrail.guards.evidence.store import Evidence
from planrail.guards.grounding.aliases import find_alias
from planrail.language.words import FILLER, FILLER_CHARACTERS, HAN, TOKEN, fold, name_parts, pairs, stem

_PLACE_ENDINGS = "市省县区"
_ENDING = re.compile(r".?(?:y|en|er|or|al|ic|ian|ish|ese|ist|ful|less)?s?")


def coverage(
    evidence: Evidence, text: str, *, given: frozenset[str] = frozenset(), exact: bool = False
) -> tuple[float, Cite | None]:
    """The share of the words of `text` that the evidence holds, and where the first stands.

    Terms in `given` count neither way. With `exact`, a word that only looks like another does not count.
    """
    if "-" in text and (cite := evidence.passages.find(fold(text).replace("-", "") or text, bulk=False)):
        return 1.0, cite
    found = total = 0.0
    first: Cite | None = None
    for token in _tokens(text):
        if HAN.match(token):
            share, weight, cite = _chinese(evidence, token, given, exact)
        elif token in FILLER:
            continue
        else:
            cite = _word(evidence, token, exact or text.isupper())
            share, weight = (1, 1) if cite else (0, 0 if stem(token) in given else 1)
        found, total, first = found + share * weight, total + weight, first or cite
    return (found / total if total else 0.0), first


def _tokens(text: str) -> list[str]:
    tokens: list[str] = []
    for token in TOKEN.findall(text)[:60]:
        is_compound = token.isascii() and not (
            token.islower() or token.istitle() or token.isupper() or token[1:].istitle()
        )
        tokens += name_parts(token) if is_compound else [fold(token)]
    return [token for token in tokens if not token.isdigit()]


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
                if _resemble(word, other, 0.8 if any(stem(other) in name for name in evidence.names) else 0.82):
                    return Cite("derived", quote=other)
    return None


@lru_cache(maxsize=32)
def _vocabulary(request: str) -> dict[str, list[str]]:
    """Long words by their first letter, and neighbours run together, as "e-mail" gives "email"."""
    words = TOKEN.findall(request[:3000])
    by_letter: dict[str, list[str]] = {}
    for word in dict.fromkeys([*words, *map(stem, words), *map(str.__add__, words, words[1:])]):
        if len(word) > 3 and word not in FILLER:
            by_letter.setdefault(word[0], []).append(word)
    return by_letter


def _resemble(word: str, other: str, likeness: float) -> bool:
    """A corrected misspelling, or two forms of a word that stemming leaves apart."""
    shorter, longer = sorted((word, other), key=len)
    if longer.startswith(shorter[:6]) and (len(shorter) > 4 or _ENDING.fullmatch(longer, len(shorter))):
        return True
    if abs(len(word) - len(other)) > 2 or len(set(word) ^ set(other)) > 2:
        return False
    return SequenceMatcher(None, word, other).ratio() >= likeness


def _chinese(evidence: Evidence, run: str, given: frozenset[str], exact: bool) -> tuple[float, float, Cite | None]:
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
        if has(pair):
            # A long text that the user did not write holds many common words by chance.
            is_telling = any(
                each.cite.origin == "user" or len(each.text) < 200 for each in evidence.passages.holding(pair)
            )
            scores[index : index + 2] = [max(score, 1.0 if is_telling else 0.6) for score in scores[index : index + 2]]
            cite = cite or _holder(evidence, pair, pair)
        elif pair in given:
            ignored |= {index, index + 1}
    counted = [score for index, score in enumerate(scores) if score == 1 or index not in ignored]
    return (sum(counted) / len(counted) if counted else 0.0), len(counted) / 2, cite
