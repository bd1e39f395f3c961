"""Whether the words of an argument, such as a person, a place or a product, follow from the evidence."""

import re

from planrail.guards.evidence.passages import ASSUMED, FREE, Cite, weakest
from planrail.guards.grounding.aliases import find_alias, is_known, other_names
from planrail.guards.grounding.parameters import Argument
from planrail.guards.grounding.proposal import Proposal
from planrail.guards.grounding.roles import Role
from planrail.guards.grounding.wording import coverage
from planrail.language.words import FILLER, HAN, fold, name_parts, stem, terms, word_set

FILE = re.compile(r"([\w ./\\~-]*\w)\.[a-z]\w{0,4}", re.IGNORECASE)

_HANDLE = re.compile(r"[@#]?[A-Za-z]+(?:[_.-][A-Za-z]+)*")
_ZONE = re.compile(r"(?:Africa|America|Asia|Atlantic|Australia|Europe|Pacific)/(\w+)")
_GENERIC = frozenset(
    terms("city county state province downtown mount inc corp corporation ltd llc company international free")
)
_TICKERS = word_set("ticker tickers symbol symbols stock stocks")
_OWN_LANGUAGE = {False: word_set("en english en-us en_us"), True: word_set("zh chinese zh-cn zh_cn 中文")}
_LANGUAGE = re.compile(r"lang|locale|translat")
_LABELS = word_set(
    "priority severity urgency category label labels tag tags tone style format sort protocol encoding timezone tz"
)
_CURRENCIES = ("USD", "EUR", "GBP", "JPY", "HKD")
_SENTENCE_WORDS = 6
_MOST_WORDS = 0.61
"""Two words of three are enough, and three of five are not."""


def trace_names(proposal: Proposal, argument: Argument, text: str) -> Cite:
    if (
        argument.role is Role.OTHER
        and len(text.split()) > _SENTENCE_WORDS
        and coverage(proposal.evidence, text)[0] >= 0.5
    ):
        return FREE  # The request in the model's words.
    parts = [part.strip() for part in re.split(r"[,;，、；]", text) if re.search(r"[^\W\d_]", part)]
    # The state or country after a place only says which one is meant.
    if argument.role is Role.PLACE or (len(parts) == 2 and is_known(fold(parts[1]))):
        parts = [re.sub(r"(?<=[a-z]) [A-Z]{2,3}$", "", part) for part in parts[:1]]
    return weakest([_trace_name(proposal, argument, part) for part in parts])


def _trace_name(proposal: Proposal, argument: Argument, text: str) -> Cite:
    evidence, folded = proposal.evidence, fold(text)
    if cite := evidence.passages.find(folded.lstrip("#@")) or find_alias(evidence, text):
        return cite
    if (locale := re.fullmatch(r"([a-z]{2})[-_][A-Z]{2}", text)) and (cite := find_alias(evidence, locale[1])):
        return cite
    if zone := _ZONE.fullmatch(text):
        cite = _trace_name(proposal, argument, zone[1].replace("_", " "))
        return cite.derived(cite.quote) if cite.is_sound else ASSUMED
    if file := FILE.fullmatch(text):
        pieces = [piece for piece in re.split(r"[/\\]", folded) if piece.strip(".~")]
        found = [evidence.passages.find(piece) for piece in pieces]
        named = (all(found) and found[-1]) or evidence.passages.find(" ".join(name_parts(file[1])))
        if named:
            return named.derived(named.quote)
        return ASSUMED if proposal.composes("file") else proposal.guess
    if cite := _by_its_words(proposal, argument, text):
        return cite
    purpose = " ".join([*argument.words, proposal.spec.name.lower()])
    if folded in _OWN_LANGUAGE[evidence.chinese] and _LANGUAGE.search(purpose):
        is_target = {"target", "to"} & {*argument.words}
        return proposal.guess if is_target else Cite("derived", quote="the language of the request")
    if proposal.spec.effect != "write" and (cite := _other_form(proposal, argument, text)):
        return cite
    if (
        argument.role is Role.OTHER
        and evidence.chinese
        and re.fullmatch(r"[a-z][a-z _-]+", text)
        and not any(map(HAN.match, other_names(text)))
    ):
        # An English common noun for a Chinese request is a translation, which no rule here can check.
        return ASSUMED if proposal.spec.effect == "write" else Cite("free", quote="a translation")
    return ASSUMED if _is_judgement(proposal, argument, folded) else proposal.guess


def _is_judgement(proposal: Proposal, argument: Argument, folded: str) -> bool:
    """A label or a convention, which states no fact and so need not stop a write."""
    if argument.words[-1] == "currency":
        is_usual = folded in (("cny", "rmb") if proposal.evidence.chinese else ("usd",))
        return is_usual and not any(
            find_alias(proposal.evidence, code) for code in _CURRENCIES if code.lower() != folded
        )
    return argument.words[-1] in _LABELS


def _by_its_words(proposal: Proposal, argument: Argument, text: str) -> Cite | None:
    """People and handles need every word, other names most, and a plain phrase half."""
    is_handle = bool(_HANDLE.fullmatch(text)) and len(name_parts(text)) > 1 and not re.fullmatch(r"[a-z_]+", text)
    is_exact = is_handle or argument.role in (Role.PERSON, Role.IDENTIFIER)
    given = _GENERIC | terms(" ".join([*argument.words, *name_parts(proposal.spec.name)]))
    share, cite = coverage(proposal.evidence, text, given=given, exact=is_exact)
    is_proper = argument.role is not Role.OTHER or (text[0].isupper() and not text[1:].islower())
    needed = _MOST_WORDS if is_proper or HAN.search(text) else 0.5
    if not cite or share < (1 if is_exact else needed):
        return None
    if is_proper and share < 1:
        own = terms(fold(text)) - FILLER
        if any(len(name & own) > 1 and name - own - _GENERIC for name in proposal.evidence.names):
            return None  # "Museum of Modern Art" when the user said "Metropolitan Museum of Art".
    return cite.derived(cite.quote)


def _other_form(proposal: Proposal, argument: Argument, text: str) -> Cite | None:
    """A name of the request in full, as "Albert Einstein" for "Einstein", or cut down to a code."""
    names, words = proposal.evidence.names, [stem(word) for word in fold(text).split()]
    if argument.role is Role.OTHER and len(words) > 1 and text.istitle():
        for name in names:
            if words[-1] in name and name <= {*words} and 3 * len(name) >= len(words):
                return Cite("derived", quote=f"the full name of {' '.join(sorted(name))}")
    # Tickers are assigned and cannot be worked out, so one stays an assumption.
    if re.fullmatch(r"[A-Z]{3,4}", text) and _TICKERS.isdisjoint([*argument.words, *name_parts(proposal.spec.name)]):
        shortened = re.compile("[a-z]*".join(fold(text)))
        for word in re.findall(r"[a-z]{5,20}", " ".join(request[:1000] for request in proposal.evidence.requests)):
            if shortened.match(word) and any(stem(word) in name for name in names):
                return Cite("derived", quote=f"short for {word}")
    return None
