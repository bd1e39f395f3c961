"""Whether a number in a call follows from the evidence."""

import re
from collections.abc import Collection, Sequence

from planrail._json import as_text
from planrail.guards.evidence.amounts import MAX_EXACT, decimals_of, tidy
from planrail.guards.evidence.passages import FREE, UNTRACED, Cite
from planrail.guards.evidence.store import Evidence
from planrail.guards.grounding.arithmetic import derive
from planrail.guards.grounding.constants import find_fact, find_list_length
from planrail.guards.grounding.identifiers import find_identifier
from planrail.guards.grounding.parameters import Argument
from planrail.guards.grounding.proposal import Proposal
from planrail.guards.grounding.roles import Role
from planrail.guards.grounding.scheduling import find_calendar_part, find_length, find_timestamp
from planrail.guards.grounding.wording import coverage
from planrail.language.numbers import numbers_in
from planrail.language.units import UNITS, Unit
from planrail.language.words import stem, word_set

_ONE = re.compile(r"\b(?:an?|another|each|every|i|me|myself|alone|solo)\b|[份个张间次位]")
_SEVERAL = re.compile(r"\b(?:some|several|few|many|more|we|us)\b|[些几]|我们")
# On a scale from 0 to 1 whose ends are named, 1 is to be taken like `true`.
_SWITCH = re.compile(
    r"\b0(?:\.0)? ?(?:\(|for |means |is |表示).{1,40}\b1(?:\.0)? ?(?:\(|for |means |is |表示)(?!.*\b2\b)"
)
_COUNTS = word_set("count number num quantity qty n no")
_PARTY = _COUNTS | word_set("guests adults people passengers tickets seats size")
_LENGTHS = word_set(
    "length duration period periods interval frame timeframe range span term time window horizon "
    "frequency times compounding compounded compounds"
)
_RESULTS = word_set("total sum end to max until new final amount remaining balance")
_SUMS = word_set("amount price quantity qty total")
_COMPANY = re.compile(r"\b(?:(?:me|myself) and (?:my|a) (\w+)|my (\w+) and (?:i|me|myself))\b|我和我?(\w\w)")
_EXTREME = re.compile(
    r"\b(?:max(?:imum)?|minimum|full|fully|completely|all the way|top|urgent\w*|critical|high(?:est)?|low(?:est)?)\b"
    r"|最[大小高低强弱]|满分|紧急"
)
_PAGED = re.compile(r"pag[ei]|offset|first (?:result|item|row|record)|分页")
_COORDINATES = word_set("latitude longitude lat lon lng long")
_CALENDAR_PARTS = ("year", "quarter", "month", "day", "hour", "minute")
_NAMED_UNIT = re.compile(r"\b(?:in|of|e\.g\.,?) ([a-z]{3,})|(?:单位[为是:]?|以)(分钟|小时|公里|千米|[秒天米克])")


def trace_number(proposal: Proposal, argument: Argument, value: float) -> Cite:
    evidence = proposal.evidence
    if cite := find_stated(evidence, value):
        return cite
    if not abs(value) < MAX_EXACT:
        return UNTRACED
    if argument.role is Role.IDENTIFIER:
        return find_identifier(evidence, as_text(value)) or _explained_code(evidence, argument, value) or UNTRACED
    if argument.role is Role.TUNING and not proposal.acts:
        return FREE
    if proposal.spec.effect != "write" and _is_position(argument):
        return FREE
    if cite := _derive(proposal, argument, float(value)):
        return cite
    if value == 0 and not (argument.required and proposal.acts and argument.words[-1] in _SUMS):
        return Cite("derived", quote="none")
    if not _PARTY.isdisjoint(argument.words) and (cite := _find_party(evidence, value)):
        return cite
    if value == 1 and _is_one(proposal, argument):
        return Cite("derived", quote="one")
    is_scale = value <= 100 and _SUMS.isdisjoint(argument.words)
    if is_scale and value in argument.bounds and (extreme := _EXTREME.search(evidence.request)):
        return Cite("derived", quote=extreme[0])
    if value == 1 and _SWITCH.search(argument.description):
        return FREE
    return proposal.guess if argument.words[-1] in _COORDINATES else UNTRACED


def _is_position(argument: Argument) -> bool:
    """Whether it says where to go on reading, which only a read does, whatever the verb in its name."""
    if argument.words[-1] in ("start", "from", "index"):
        return bool(_PAGED.search(argument.description))
    return argument.words[-1] in ("page", "offset") or (argument.role is Role.TUNING and "page" in argument.words)


def _derive(proposal: Proposal, argument: Argument, value: float) -> Cite | None:
    evidence, unit = proposal.evidence, _unit_of(argument)
    part = next((part for part in _CALENDAR_PARTS if part in argument.words), None)
    if not part and not proposal.acts:
        part = {"years": "year", "hours": "hour", "minutes": "minute"}.get(argument.words[-1])
    is_length = (unit and unit.kind == "time") or not _LENGTHS.isdisjoint(argument.words)
    # What the call passes on as it is has been used: a base of 15 does not follow from 10 and a height of 5.
    spent = proposal.numbers if _RESULTS.isdisjoint(argument.words) else set()
    return (
        (find_calendar_part(evidence, part, value) if part else None)
        or find_number(evidence, value, related=proposal.related, unit=unit, spent=spent)
        or (find_number(evidence, value / 100, related=proposal.related) if unit and unit.name == "cent" else None)
        or (find_length(evidence, value, unit) if is_length else None)
        or find_timestamp(evidence, value)
        or _explained_code(evidence, argument, value)
        or (find_fact(evidence, value) if not proposal.acts else None)
        or _remainder(proposal, value)
    )


def _remainder(proposal: Proposal, value: float) -> Cite | None:
    """What is left of a capacity that the tool's description states, as 38 of "holds 50" with 12 in the tank."""
    latest = [number for numbers in [*proposal.evidence.amounts.results][-4:] if len(numbers) < 4 for number in numbers]
    for capacity in map(float, numbers_in(proposal.spec.description[:500]) if latest else ()):
        if used := next((number for number in latest if tidy(capacity - number) == value), None):
            return Cite("derived", quote=f"{capacity:g} - {used:g}")
    return None


def _find_party(evidence: Evidence, value: float) -> Cite | None:
    """The user and those with them."""
    if match := _COMPANY.search(evidence.request):
        is_three = (match[1] or match[2] or match[3]) in ("parents", "父母", "爸妈")
        if value == (3 if is_three else 2):
            return Cite("derived", quote=match[0])
    return find_list_length(evidence, value)


def find_stated(evidence: Evidence, value: float) -> Cite | None:
    """This very number."""
    if abs(value) < MAX_EXACT:
        return evidence.amounts.stated.get(abs(value)) or evidence.passages.find_in_bulk(
            str(abs(value)).removesuffix(".0"), joiners="."
        )
    if isinstance(value, int):
        # A float cannot tell two long ids apart, but it can stand for 5e20.
        is_round = abs(value) < 10**300 and value % MAX_EXACT == 0
        if not is_round:
            return evidence.passages.find(str(abs(value))) if abs(value) < 10**300 else None
    return evidence.amounts.stated.get(abs(float(value)))


def find_number(
    evidence: Evidence,
    value: float,
    *,
    related: Sequence[float] = (),
    unit: Unit | None = None,
    spent: Collection[float] = (),
    chance: float = 0.15,
) -> Cite | None:
    """A stated number, the same amount in another unit, a total, a rounding or one step of arithmetic."""
    amounts, value = evidence.amounts, abs(value)
    if not value < MAX_EXACT:
        return amounts.stated.get(value)
    if (
        cite := amounts.stated.get(tidy(value))
        or amounts.find_converted(value, unit)
        or amounts.totals.get(tidy(value))
    ):
        return cite
    decimals = decimals_of(value)
    # Few digits are too easily the rounding of something else.
    tolerance = 0.5 * 10.0**-decimals if value * 10**decimals >= 100 and (decimals or value % 10) else 0.0
    cite = amounts.near(value, tolerance) if tolerance else None
    if cite := cite or amounts.near_converted(value, 0.5 * 10.0**-decimals if unit else tolerance, unit):
        return cite.derived(f"rounded from {cite.quote}")
    if how := derive(
        amounts, value, related=related, spent=spent, tolerance=tolerance if decimals else 0, chance=chance
    ):
        return Cite("derived", quote=how)
    return None


def _unit_of(argument: Argument) -> Unit | None:
    described = [english or chinese for english, chinese in _NAMED_UNIT.findall(argument.description)]
    described += ["cent"] if "cents" in argument.description else []
    names = [
        word for word in (*reversed(argument.words), *described) if word in UNITS and not re.fullmatch("[a-z]", word)
    ]
    return UNITS[names[0]] if names else None


def _is_one(proposal: Proposal, argument: Argument) -> bool:
    """Whether the request speaks of one of what is counted: "book a room", but not "order roses"."""
    words, request = argument.words, " ".join(text[:1000] for text in proposal.evidence.requests)
    is_count = not _COUNTS.isdisjoint(words) or words[-1].endswith(("s", "size"))
    if not is_count and words[-1] != "amount":
        return False
    counted = [word for word in (*words, *proposal.strings) if word not in _COUNTS and 2 < len(word) < 30]
    for word in counted:
        root = re.escape(stem(word).rstrip("i"))
        if re.search(rf"\b(?:an?|another|each|every) (?:\w+ ){{0,2}}{root}\w{{0,4}}(?<!s)\b", request):
            return True
        if re.search(rf"\b{root}\w*s\b", request):
            return False
    is_singular = _ONE.search(request) or not proposal.acts or words[-1].endswith("s")
    return is_count and bool(is_singular) and not _SEVERAL.search(request)


def _explained_code(evidence: Evidence, argument: Argument, value: float) -> Cite | None:
    """A code that the description explains, as in "1 for economy, 2 for business"."""
    text = as_text(value)
    if text not in argument.description:
        return None
    link = r"[\"']? ?(?:[:=-]|for|represents?|means|indicates|is|代表|表示|为) ?"
    if match := re.search(rf"(?<![\w.]){re.escape(text)}{link}([^\d,;.，；。]+)", argument.description):
        meaning = [word for word in match[1].split() if stem(word) not in map(stem, argument.words)]
        share, cite = coverage(evidence, " ".join(meaning))
        if cite and share >= 0.5:
            return cite.derived(f"the code for {match[1].strip()}")
    return None
