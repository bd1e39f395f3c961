"""Whether a string in a call follows from the evidence."""

import re

from planrail.guards.evidence.passages import ASSUMED, FREE, UNTRACED, Cite, weakest
from planrail.guards.grounding.aliases import find_alias, is_known
from planrail.guards.grounding.choices import NO_PREFERENCE, TRUTH, trace_choice
from planrail.guards.grounding.constants import find_fact
from planrail.guards.grounding.identifiers import JOINERS, PHONE, find_identifier, find_other_page, is_only_the_ending
from planrail.guards.grounding.names import FILE, trace_names
from planrail.guards.grounding.parameters import Argument
from planrail.guards.grounding.proposal import Proposal
from planrail.guards.grounding.quantities import find_number, find_stated, trace_number
from planrail.guards.grounding.roles import Role
from planrail.guards.grounding.scheduling import find_calendar_part, find_length, find_moment, find_weekday
from planrail.guards.grounding.wording import coverage
from planrail.language.dates import NO_CLOCK, WEEKDAYS, Moment, dates_in
from planrail.language.numbers import figures_in
from planrail.language.units import UNITS
from planrail.language.words import FILLER, IDENTIFIER, fold, terms, word_set

_LONGEST_FACT = 300
_DAY_WORDS = word_set("date day due deadline")
_TIME_WORDS = word_set("time start when at datetime")
_NUMBER = re.compile(r"-?(?:0?[0-9]|[1-9][0-9]{0,5})(?:\.[0-9]+)?")
_TERM = re.compile(r"(?:[a-z]+|[a-z]{5,}-)[0-9]{1,2}|[a-z][0-9]+[a-z]")
_DOMAIN = re.compile(r"\.(?:com|org|net|edu|gov|io|cn)$")


def trace_string(proposal: Proposal, argument: Argument, text: str) -> Cite:
    evidence, role, folded = proposal.evidence, argument.role, fold(text)
    if role in (Role.PROSE, Role.CONTENT, Role.QUERY) or len(text) > _LONGEST_FACT:
        return _trace_prose(proposal, argument, text)
    if cite := evidence.passages.find(folded, joiners=JOINERS):
        is_partial = role is Role.IDENTIFIER and "last" not in argument.words and is_only_the_ending(cite, folded)
        return UNTRACED if is_partial else cite
    if role is Role.IDENTIFIER and not proposal.acts and (cite := find_other_page(evidence, folded)):
        return cite
    if role is Role.IDENTIFIER:
        cite = find_identifier(evidence, folded) or (find_stated(evidence, int(text)) if _is_digits(text) else None)
        if cite or (re.search(r"[0-9@.]", text) and not re.search("[,;<]", text)):
            return cite or UNTRACED
        return _trace_parts(proposal, argument, text, [])
    if _NUMBER.fullmatch(text):
        return trace_number(proposal, argument, float(text))
    if is_known(folded) and (cite := find_alias(evidence, text)):
        return cite
    if folded in TRUTH or (folded in NO_PREFERENCE and (role is Role.OTHER or proposal.spec.effect != "write")):
        return FREE
    if (file := FILE.fullmatch(text)) and (cite := evidence.passages.find(fold(file[1]), joiners="_-")):
        return cite.derived(cite.quote) if role is not Role.PERSON and not _DOMAIN.search(folded) else UNTRACED
    if re.fullmatch(r"[a-z]+_[0-9]{1,3}_[a-z]+", text):  # last_30_days
        text = text.replace("_", " ")
    text = text.replace("x", " ") if re.fullmatch(r"[1-9][0-9]*(?:x[0-9]+)+", text) else text
    moments = dates_in(text, evidence.now or NO_CLOCK)
    if (
        not moments
        and (IDENTIFIER.fullmatch(folded) or PHONE.fullmatch(text))
        and (cite := find_identifier(evidence, folded))
    ):
        return cite
    cite = _trace_parts(proposal, argument, text, moments)
    if not cite.is_sound and role is Role.OTHER and re.fullmatch(r"[A-Za-z_ -]+", text):
        # A name among the examples was copied from there, but a plain word is a setting.
        choices = argument.described_choices(examples=text.islower() and proposal.spec.effect != "write")
        if folded in choices:
            return trace_choice(proposal, argument, text, choices)
    return cite


def _is_digits(text: str) -> bool:
    return text.isascii() and text.isdigit() and text[0] != "0"


def _trace_prose(proposal: Proposal, argument: Argument, text: str) -> Cite:
    """Prose never stops a call. It is reported only where it stands in for words that the user gave or must give."""
    evidence, role = proposal.evidence, argument.role
    if len(text) > _LONGEST_FACT:
        return FREE
    if cite := evidence.passages.find(fold(text), bulk=False):
        return cite
    if (text.isascii() and evidence.chinese) or not re.search(r"[^\W\d]", text):
        return FREE
    must_exist = role is Role.CONTENT and argument.required and not proposal.composes(argument.words[-1])
    if proposal.ignores_dictation(argument) or (must_exist and argument.words[-1] == "title"):
        return ASSUMED if coverage(evidence, text, exact=True)[0] < 0.7 else FREE
    if must_exist or (role is not Role.PROSE and proposal.ignores_quotation):
        return ASSUMED if coverage(evidence, text, exact=True)[0] < 0.4 else FREE
    # Before any result, a query that has no word of the request is about something else.
    is_first_query = (
        (role is Role.QUERY or proposal.looks_up) and not evidence.result_count and proposal.spec.effect != "write"
    )
    if is_first_query and len(terms(evidence.request[:500]) - FILLER) > 1 and not coverage(evidence, text)[0]:
        return ASSUMED
    return FREE


def _trace_parts(proposal: Proposal, argument: Argument, text: str, moments: list[Moment]) -> Cite:
    """A string may hold dates, identifiers, numbers and words. It is as sound as its weakest part."""
    evidence, cites = proposal.evidence, []
    rest = text

    def take(cite: Cite, start: int, end: int) -> None:
        nonlocal rest
        cites.append(cite)
        rest = rest[:start] + " " * (end - start) + rest[end:]

    for moment in moments:
        # "The past five years" is a length, and is judged by its number.
        if not (moment.stated == "relative" and moment.until and figures_in(moment.text)):
            take(_trace_moment(proposal, argument, moment), *moment.span)
    for match in IDENTIFIER.finditer(fold(rest)):
        take(find_identifier(evidence, match[0]) or _unknown_identifier(proposal, argument, match[0]), *match.span())
    for figure in figures_in(rest):
        if not figure.in_words or (figure.unit in UNITS and figure.value > 1):
            value, unit = float(figure.value), UNITS.get(figure.unit)
            cite = find_number(evidence, value, unit=unit) or find_calendar_part(evidence, "year", value)
            if not cite and (figure.unit in ("d", "w", "y", "m", "mo") or (unit and unit.kind == "time")):
                cite = find_length(evidence, value, unit if len(figure.unit) > 2 or not figure.unit.isascii() else None)
            if not cite and not unit:
                cite = FREE if value == 0 else evidence.passages.find(fold(figure.text), joiners=".")
            cite = cite or find_fact(evidence, value)
            take(cite or UNTRACED, *figure.span)
    if re.search(r"[^\W\d_]", rest):
        # Beside a traced figure, a word or two is a unit or a label: "5 kg", "Room 12".
        is_label = bool(cites) and argument.role is Role.OTHER and len(rest.split()) < 3 and len(rest.strip()) < 16
        words = trace_names(proposal, argument, rest)
        if words.is_sound or not is_label:
            cites.append(words)
    return weakest(cites)


def _unknown_identifier(proposal: Proposal, argument: Argument, folded: str) -> Cite:
    """A term such as mp3 or h264 is a word like any other."""
    return proposal.guess if argument.role is not Role.IDENTIFIER and _TERM.fullmatch(folded) else UNTRACED


def _trace_moment(proposal: Proposal, argument: Argument, moment: Moment) -> Cite:
    evidence, words = proposal.evidence, argument.words
    if (day := fold(moment.text)) in WEEKDAYS and argument.path.endswith("]") and (cite := find_weekday(evidence, day)):
        return cite
    midnight = not _DAY_WORDS.isdisjoint(words) or _TIME_WORDS.isdisjoint(words)
    cite = find_moment(evidence, moment, loose=not proposal.acts, today=proposal.may_use_today, midnight=midnight)
    if cite and cite is evidence.turn.unanchored and proposal.ignores_date:
        return ASSUMED
    if cite := cite or evidence.passages.find(fold(moment.text)):
        return cite
    if moment.stated == "relative" or moment.hours:
        return UNTRACED if proposal.acts else ASSUMED
    # A lookup has to choose some window, and one around today harms nothing.
    is_near = evidence.now and abs((moment.when.date() - evidence.now.date()).days) <= 31
    return ASSUMED if proposal.spec.effect == "read" and is_near else UNTRACED
