"""Other names for a value: USD for "dollars", NYC for "New York", Beijing for 北京, km for "kilometres"."""

import re
from functools import cache, lru_cache
from importlib.resources import files

from anyascii import anyascii

from planrail.guards.evidence.passages import Cite
from planrail.guards.evidence.store import Evidence
from planrail.language.units import UNITS
from planrail.language.words import FILLER, HAN, fold


@cache
def _aliases() -> dict[str, list[str]]:
    lines = files(__package__).joinpath("aliases.txt").read_text(encoding="utf-8").splitlines()
    groups = [line.split("|") for line in lines if not line.startswith("# ")]
    units = dict.fromkeys(unit for unit in UNITS.values() if unit.kind != "money")
    groups += [[word for word, other in UNITS.items() if other is unit] for unit in units]
    table: dict[str, list[str]] = {}
    for group in groups:
        for name in group:
            table.setdefault(name.lower(), []).extend(other for other in group if other != name)
    return table


def is_known(folded: str) -> bool:
    return folded in _aliases()


def other_names(folded: str) -> list[str]:
    return _aliases().get(folded, [])


def find_alias(evidence: Evidence, text: str) -> Cite | None:
    """Evidence that names the same thing as `text` in another way."""
    folded = fold(text)
    for alias in other_names(folded):
        if not alias[0].isalpha():
            cite = Cite("user", quote=alias) if any(alias in request for request in evidence.requests) else None
        else:
            cite = evidence.passages.find(alias.lower(), bulk=False) or evidence.passages.find(alias + "s", bulk=False)
        if cite and (not alias.isupper() or alias in cite.quote or (len(alias) > 2 and alias.lower() not in FILLER)):
            return cite.derived(f"another name for {alias}")
    words = [word for word in re.findall(r"[a-z]+", folded) if word not in FILLER]
    if len(words) > 1 and folded.isascii():
        initials = "".join(word[0] for word in words)
        cite = evidence.passages.find(initials, bulk=False) or evidence.passages.find(initials + "s", bulk=False)
        if cite and initials.upper() in cite.quote:
            return cite.derived(f"{initials.upper()} written out")
    letters = "".join(words)
    for request in evidence.requests:
        if (
            len(words) == 1
            and 2 < len(letters) < 7
            and (text.isupper() or not re.search("[aeiou]", letters))
            and letters in _initials(request)
        ):
            return Cite("derived", quote="initials")
        if len(letters) > 3 and not request.isascii() and _spells(letters, words, request):
            return Cite("derived", quote="in pinyin")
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


def _spells(letters: str, words: list[str], request: str) -> bool:
    """A Chinese name may have its family name last."""
    return letters in _pinyin(request) or "".join(words[::-1]) in _pinyin(request)
