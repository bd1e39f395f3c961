"""What a text that a model saves is worth when it comes back: each part is only as good as its source was."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from typing import Literal

from planrail._json import digest
from planrail.guards.evidence import Evidence
from planrail.guards.index import MAX_INDEXED
from planrail.guards.passages import PHONE, Cite, Trust
from planrail.language.dates import NO_CLOCK, dates_in
from planrail.language.numbers import UNITS, figures_in
from planrail.language.words import FILLER, FILLER_CHARACTERS, IDENTIFIER, fold

_WORD = re.compile(r"[\u4e00-\u9fff]|[^\W_\u4e00-\u9fff]+")
_LEFT_OUT = " * "


class _Backing(IntEnum):
    USER = 0
    TOOL = 1
    UNTRUSTED = 2
    NONE = 3


@dataclass(frozen=True, order=True)
class _Part:
    start: int
    end: int
    backing: _Backing
    is_word: bool = False


@dataclass(frozen=True)
class Retelling:
    vouched: dict[str, str]
    """By origin, best first: the text without the parts that had a worse source, or none."""
    doubt: Literal["untrusted", "untraced"] | None


def retell(evidence: Evidence, text: str) -> Retelling:
    parts = _parts(evidence, text)
    folded = fold(text)
    # An outsider's "Acme Holdings" is not made good by an "Acme" here and a "Holdings" there.
    joints = {
        right.start
        for left, right in pairwise(parts)
        if evidence.has_untrusted
        and _backing(evidence.passages.find(folded[left.start : right.end], bulk=False)) is _Backing.UNTRUSTED
    }
    vouched: dict[str, str] = {}
    for worst in (_Backing.USER, _Backing.TOOL, _Backing.UNTRUSTED):
        kept = _keeping(text, parts, worst, set() if worst is _Backing.UNTRUSTED else joints)
        if kept not in vouched.values() and _WORD.search(kept):
            vouched[worst.name.lower()] = kept
    if any(_is_an_outsiders(part, folded) for part in parts):
        return Retelling(vouched, "untrusted")
    has_a_guess = any(part.backing is _Backing.NONE and not part.is_word for part in parts)
    return Retelling(vouched, "untraced" if has_a_guess else None)


def outsiders_marks(evidence: Evidence, text: str, user: str) -> set[int]:
    """Marks by which `marks_of` knows an outsider's value in this text, when the application shows the text again.

    A mark is a digest of two neighbouring words, of which only an outsider gave at least one. Those hold for all
    users, since notes may be shared. The marks of a value with no words around it hold only for this `user`.
    """
    folded = fold(text[:MAX_INDEXED])
    spans = [part for part in _parts(evidence, folded) if _is_an_outsiders(part, folded)]
    theirs = {position for part in spans for position in range(part.start, part.end)}
    words = list(_WORD.finditer(folded))
    pairs = (pair for pair in pairwise(words) if any(word.start() in theirs for word in pair))
    marks = {_mark(left[0], right[0]) for left, right in pairs}
    marks |= {_mark("alone", user, *_WORD.findall(folded[part.start : part.end])) for part in spans if not part.is_word}
    return marks | {_mark("whole", user, *(word[0] for word in words))} if spans else marks


def marks_of(value: str, quote: str, user: str, *, is_instruction: bool = False) -> set[int]:
    """The marks that would show that a value stands where it does because a model once saved it.

    In a result it must stand among the same words, since the user's own records may well hold it too.
    """
    if not (own := _WORD.findall(fold(value))):
        return set()
    marks = {_mark("whole", user, *own)}
    names = [_WORD.findall(name) for name in [fold(value), *IDENTIFIER.findall(fold(value))]]
    marks |= {_mark("alone", user, *name) for name in names if is_instruction}
    if around := _split_at("".join(own)[:100], fold(quote)):
        before, inside, after = map(_WORD.findall, around)
        marks |= {_mark(word, inside[0]) for word in before[-1:]}
        marks |= {_mark(inside[-1], word) for word in after[:1]}
    return marks


def _split_at(letters: str, text: str) -> tuple[str, str, str] | None:
    """The text before, of and after these letters, however it groups them. A pattern for each value would be slow."""
    first = "".join(_WORD.findall(text)).find(letters)
    if first < 0:
        return None
    positions = [at for word in _WORD.finditer(text) for at in range(*word.span())]
    start = positions[first]
    end = positions[first + len(letters) - 1] + 1
    return text[:start], text[start:end], text[end:]


def _mark(*words: str) -> int:
    return int(digest(words)[:15], 16)


def _is_an_outsiders(part: _Part, folded: str) -> bool:
    word = folded[part.start : part.end]
    return part.backing is _Backing.UNTRUSTED and word not in FILLER and word not in FILLER_CHARACTERS


def _backing(cite: Cite | None) -> _Backing:
    if cite is None or not cite.is_sound:
        return _Backing.NONE
    if cite.trust is Trust.OUTSIDER:
        return _Backing.UNTRUSTED
    return _Backing.USER if cite.origin == "user" else _Backing.TOOL


def _parts(evidence: Evidence, text: str) -> list[_Part]:
    """The identifiers, then the dates, the numbers and the words. Each is blanked, so that nothing is read twice."""
    evidence.read_results()
    rest = list(fold(text))
    parts = []
    for find in (_identifiers, _dates, _grouped_digits, _figures, _words):
        for (start, end), cite in find(evidence, "".join(rest)):
            parts.append(_Part(start, end, _backing(cite), is_word=find is _words and not rest[start].isdigit()))
            rest[start:end] = " " * (end - start)
    return sorted(parts)


_Found = Iterator[tuple[tuple[int, int], Cite | None]]


def _identifiers(evidence: Evidence, folded: str) -> _Found:
    for found in IDENTIFIER.finditer(folded):
        yield found.span(), evidence.passages.find_identifier(found[0])


def _dates(evidence: Evidence, folded: str) -> _Found:
    for moment in dates_in(folded, evidence.now or NO_CLOCK):
        yield moment.span, evidence.passages.find(moment.text) or evidence.timeline.find(moment, loose=False)


def _grouped_digits(evidence: Evidence, folded: str) -> _Found:
    for found in PHONE.finditer(folded):
        cite = evidence.passages.find_identifier(found[0])
        if cite or not found[0].isdigit():
            yield found.span(), cite


def _figures(evidence: Evidence, folded: str) -> _Found:
    for figure in figures_in(folded):
        if not figure.embedded:
            value = float(figure.value)
            cite = evidence.find_stated(value) or evidence.amounts.find(abs(value), unit=UNITS.get(figure.unit))
            if cite or not figure.in_words or abs(value) > 1:  # The 一 of 一只猫 is "a".
                yield figure.span, cite


def _words(evidence: Evidence, folded: str) -> _Found:
    cites: dict[str, Cite | None] = {}
    for found in _WORD.finditer(folded):
        if found[0] not in cites:
            cites[found[0]] = evidence.passages.find(found[0], bulk=False)
        yield found.span(), cites[found[0]]


def _keeping(text: str, parts: list[_Part], worst: _Backing, joints: set[int]) -> str:
    pieces = []
    position = 0
    for part in parts:
        pieces.append(text[position : part.start] + (_LEFT_OUT if part.start in joints else ""))
        pieces.append(text[part.start : part.end] if part.backing <= worst else _LEFT_OUT)
        position = part.end
    return re.sub(r" *\*[* ]*", _LEFT_OUT, "".join(pieces) + text[position:])
