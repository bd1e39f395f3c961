"""Identifiers, addresses and phone numbers, which must match the evidence exactly."""

import re

from planrail.guards.evidence.passages import Cite
from planrail.guards.evidence.store import Evidence

JOINERS = "_-.@"
VERSION = re.compile(r"(?<![\w.])v?[0-9]+\.[0-9]+\.[0-9]+(?!\.?[0-9])", re.ASCII)
PHONE = re.compile(r"\+?\(?\d[\d ()-]{5,20}\d")
_PAGE = re.compile(r"[?&](?:page|offset|start|skip)=([0-9]+)(?=&|$)")
_ENDING = re.compile(r"(?:end(?:s|ing)(?: in| with)?|last (?:four|4)(?: digits)?(?: are| is)?|尾号[是为]?|\*{2,})\W*$")


def find_identifier(evidence: Evidence, folded: str) -> Cite | None:
    """The same identifier, apart from case, a URL's scheme and the grouping of digits."""
    passages = evidence.passages
    if cite := passages.find(folded, joiners=JOINERS):
        return cite
    bare = re.sub(r"^(?:https?://)?(?:www\.)?|^[#@]|/$", "", folded)
    if bare and bare != folded:
        forms = [bare, "www." + bare] if "." in bare else [bare]
        return next(filter(None, (passages.find(form, joiners=JOINERS) for form in forms)), None)
    if VERSION.fullmatch(folded):
        return passages.find(folded[1:] if folded[0] == "v" else "v" + folded, joiners=JOINERS)
    if PHONE.fullmatch(folded):
        return _find_phone(evidence, folded)
    if flight := re.fullmatch(r"([a-z]{1,4})(\d+)", folded):
        cite = passages.find(f"{flight[1]} {flight[2]}")
        return cite if cite and f"{flight[1].upper()} {flight[2]}" in cite.quote else None
    if folded.isdigit():
        labelled = (passages.find(label + folded, joiners=JOINERS) for label in ("id", "no", "no."))
        return next(filter(None, labelled), None)
    return None


def find_other_page(evidence: Evidence, url: str) -> Cite | None:
    """A known URL that differs only in the page that it asks for."""
    if not (page := _PAGE.search(url)):
        return None
    bare = url[: page.start()] + url[page.end() :]
    forms = (bare, *(f"{url[: page.start(1)]}{first}{url[page.end() :]}" for first in (0, 1)))
    cite = next(filter(None, (find_identifier(evidence, form) for form in forms)), None)
    return cite.derived(f"another page of {bare}") if cite else None


def is_only_the_ending(cite: Cite, folded: str) -> bool:
    """Whether the evidence gives these digits as the end of a longer number."""
    return folded.isdigit() and bool(_ENDING.search(cite.quote.lower().rpartition(folded)[0]))


def _find_phone(evidence: Evidence, folded: str) -> Cite | None:
    digits = re.sub(r"\D", "", folded)
    # A leading "+" shows that the first digits are a country code, which the model may add.
    forms = {digits, *(digits[size:] for size in (1, 2, 3) if folded[0] == "+" and len(digits) - size >= 9)}
    keys = [*forms, *(digits[-size:] for size in (4, 3, 2, 5, 6, 7, 8, 10, 11))]
    for passage in (passage for key in keys for passage in evidence.passages.holding(key)):
        for match in PHONE.finditer(passage.folded):
            theirs = re.sub(r"\D", "", match[0])
            if theirs in forms or (match[0][0] == "+" and theirs.endswith(digits) and len(theirs) - 3 <= len(digits)):
                return passage.around(*match.span())
    return None
