"""Whether the user can have meant one of the values that a schema offers."""

import re
from collections.abc import Sequence

from planrail.guards.evidence.passages import ASSUMED, FREE, Cite
from planrail.guards.grounding.aliases import other_names
from planrail.guards.grounding.parameters import Argument
from planrail.guards.grounding.proposal import Proposal, names_an_action
from planrail.guards.grounding.wording import coverage
from planrail.language.dates import MONTHS, WEEKDAYS
from planrail.language.words import FILLER, HAN, TOKEN, find_whole, fold, name_parts, stem, terms, word_set

TRUTH = word_set("true false yes no 是 否")
NO_PREFERENCE = word_set("any all none null dontcare default auto n/a * . 全部 所有 不限 无")

_ASKING = terms(
    "hi hello hey thanks thank kindly sure ok okay yes also just really there here am d m ll ve re "
    "want wish need like love hope interested curious wonder look looking plan planning try going let help assist "
    "assistance able possible tell show give get find search locate fetch retrieve provide check see know list make "
    "set up out use using recommend suggest suggestion recommendation information info details option available "
    "something anything someone somewhere one ones thing when where why other another specific specifically certain "
    "particular regarding related based located called named"
)
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}|[0-9]/[0-9]{2}")
_DATE_WORDS = terms(" ".join([*MONTHS, *WEEKDAYS, "today tomorrow next last week month"]))
_LEFT_OPEN = re.compile(r"\b(?:an?|some) (?:specific|certain|particular)\b")


def trace_choice(proposal: Proposal, argument: Argument, text: str, choices: Sequence[object]) -> Cite:
    """The schema vouches for its own choices, so none stops a call. One that nobody asked for is an assumption."""
    evidence, folded = proposal.evidence, fold(text)
    if cite := evidence.passages.find(folded, bulk=False):
        return cite
    if argument.is_prescribed(text):
        return Cite("default")
    if len(choices) < 2 or folded in TRUTH | NO_PREFERENCE or coverage(evidence, text)[0]:
        return FREE
    if _names_rival(proposal, choices):
        return ASSUMED
    if evidence.chinese:
        # Chinese synonyms nearly always share a character. An English word may be a translation.
        return ASSUMED if len(text) > 1 and HAN.fullmatch(text) else FREE
    if not re.search("[a-z]", folded):
        return FREE  # A code or a range, which may stand for anything.
    is_left_open = _LEFT_OPEN.search(evidence.request)
    # Any request may stand for a choice of action: "show my list" for `view`.
    is_action = any(names_an_action(str(choice)) for choice in choices[:100])
    return ASSUMED if is_left_open or not (is_action or _has_spare_word(proposal)) else FREE


def _names_rival(proposal: Proposal, choices: Sequence[object]) -> bool:
    """Whether the latest request names another of the choices, which the call leaves out."""
    names = (fold(choice) for choice in choices[:100] if isinstance(choice, str) and len(choice) > 3)
    unused = (name for name in names if name not in TRUTH and not any(name in text for text in proposal.strings))
    return any(find_whole(name, proposal.evidence.request[:2000]) >= 0 for name in unused)


def _has_spare_word(proposal: Proposal) -> bool:
    """Whether the user said anything that the rest of the call does not account for, as "scary" may mean Horror."""
    evidence, spec = proposal.evidence, proposal.spec
    if evidence.result_count or proposal.ignores_number:
        return True
    names = [part for name in (spec.name, *map(str, proposal.args)) for part in name_parts(name)]
    values = " ".join(text[:200] for text in proposal.strings[:10])
    used = _ASKING | terms(" ".join([*names, fold(spec.description[:500]), values]))
    if _DATE.search(values):
        used |= _DATE_WORDS
    words = (word for request in reversed(evidence.requests) for word in TOKEN.findall(request[:1000]))
    return any(
        len(word) > 2
        and word.isalpha()
        and word not in FILLER
        and used.isdisjoint(map(stem, [word, *other_names(word)]))
        for word in words
    )
