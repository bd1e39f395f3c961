"""Where a short string that a call passes came from: an address, a path, or a mix of dates, ids, numbers and names."""

import re
from collections.abc import Iterator
from datetime import timedelta
from string import ascii_lowercase

from planrail.guards.call_numbers import lacks_its_sign, trace_number
from planrail.guards.calls import ProposedCall
from planrail.guards.parameters import EXTENSION, PLAIN_NUMBER, TERM, Argument
from planrail.guards.passages import ASSUMED, FREE, JOINERS, UNTRACED, Cite, Trust, weakest
from planrail.guards.reported_numbers import is_money
from planrail.guards.spelling import coverage, find_alias, find_name, find_other_form, other_names
from planrail.language.dates import NO_CLOCK, Moment, dates_in
from planrail.language.numbers import UNITS, Figure, figures_in
from planrail.language.words import HAN, IDENTIFIER, fold, name_parts, terms

_PUBLIC_PAGE = re.compile(r"https?://((?:[a-z-]{1,30}\.){1,3}[a-z]{2,6})(?:/[a-z_.-]{0,30}){0,4}")
_PAGE_NUMBER = re.compile(r"[?&][a-z]+=[0-9]{1,3}(?=&|$)")
_SERIAL = re.compile(r"#?[a-z]{0,4}[-_]?([0-9]{5,})")
_JOINED_FIGURES = re.compile(r"[a-z]+_[0-9]{1,3}_[a-z]+|[1-9][0-9]*(?:x[0-9]+)+")
"""last_30_days, 800x600"""
_ZONE = re.compile(r"(?:Africa|America|Asia|Atlantic|Australia|Europe|Pacific)/(\w+)")
_OF_A_COMMAND = re.compile(
    r"(?<= )-[a-zA-Z]{1,3} ?['\"]?[0-9]{1,5}(?:[,;][0-9]{1,5}[a-z]?)*+(?![\w.,-])"
    r"|(?<![^\s'\"=])(?![^\s@]*(?:@|://))[\w./~*-]*\w(?:\.[a-z]{1,4}(?:::\S+)?|/[a-z][\w./-]*)(?![^\s'\";])"
    r"|\b(?:[a-z]{1,20}_){1,4}[0-9]{1,2}[a-z]?(?:_[a-z]+)+\b"
)
"""The counts after a short option, as in `head -n 200`, the name of a file, and words such as `last_30_days`."""
_LETTER = re.compile(r"[^\W\d_]")
_NEAR_DAYS = 31
_MAX_LABEL = 99
"""Among words, a whole number up to this may be part of a title, as in "Top 10"."""


def trace_string(call: ProposedCall, argument: Argument, text: str) -> Cite:
    evidence = call.evidence
    folded = fold(text)
    is_number = bool(PLAIN_NUMBER.fullmatch(text))
    is_an_amount = argument.takes_fractions and not call.is_read  # As a `Decimal` is, which may come as text.
    if is_number and (is_an_amount or lacks_its_sign(call, argument, float(text))):
        return trace_number(call, argument, float(text))
    if cite := evidence.passages.find(folded, joiners=JOINERS):
        return cite
    if argument.is_address or "://" in text:
        return _trace_address(call, argument, folded)
    if argument.is_path:
        return _trace_path(call, folded)
    if call.is_read and call.is_setting(argument):
        return FREE
    if other_names(folded) and (cite := find_alias(evidence, text)):
        return cite
    cite = trace_number(call, argument, float(text)) if is_number else _trace_parts(call, argument, text)
    if cite.is_sound:
        return cite
    return (
        evidence.timeline.find_in_layout(folded, today=call.is_read)
        or evidence.passages.find_identifier(folded)
        or evidence.passages.find_joined(folded)
        or _trace_prefixed(call, argument, folded)
        or cite
    )


def trace_among_words(call: ProposedCall, argument: Argument, text: str) -> Cite:
    """The weakest source of the identifiers, dates and amounts in a text whose words are the model's to choose."""
    values = _values_in(call, argument, _OF_A_COMMAND.sub(" ", text))
    cite = weakest(cite for cite, is_surely_a_value, _ in values if is_surely_a_value)
    # The whole may be known in a form that its parts are not.
    return trace_string(call, argument, text) if cite is UNTRACED else cite


def _trace_address(call: ProposedCall, argument: Argument, folded: str) -> Cite:
    passages = call.evidence.passages
    cite = passages.find_identifier(folded) or passages.find_joined(folded) or _trace_prefixed(call, argument, folded)
    if cite or not call.is_read:
        return cite or UNTRACED
    if "://" in folded and (cite := passages.find(_PAGE_NUMBER.sub("", folded))):
        # A number could carry the user's data to an outsider's site.
        is_paging = cite.trust is Trust.DIRECT or all("page=" in each for each in _PAGE_NUMBER.findall(folded))
        return cite if is_paging else UNTRACED
    # Until an outsider has spoken, nobody can have asked for the user's words to be sent off in a query.
    address = folded if call.evidence.has_untrusted else re.sub(r"\?[a-z_]+=[^0-9@]*$", "", folded)
    if page := _PUBLIC_PAGE.fullmatch(address):
        # A site's name and plain words are general knowledge, and hold nobody's data.
        site = passages.find(page[1].removeprefix("www."))
        return UNTRACED if site and site.trust is Trust.OUTSIDER else ASSUMED
    return UNTRACED


def _trace_prefixed(call: ProposedCall, argument: Argument, folded: str) -> Cite | None:
    """Trace a known number under the prefix that the schema shows. A read may try another prefix."""
    serial = _SERIAL.fullmatch(folded)
    if not (serial and (cite := call.evidence.passages.find(serial[1], joiners=JOINERS))):
        return None
    if argument.has_described_layout(folded):
        return cite
    return ASSUMED if call.is_read else None


def _trace_path(call: ProposedCall, folded: str) -> Cite:
    passages = call.evidence.passages
    bare = EXTENSION.sub(lambda match: match[0][0], folded)
    spelled_out = " ".join(name_parts(bare[:100]))
    if cite := passages.find_joined(folded) or passages.find(bare, joiners="_-") or passages.find(spelled_out):
        return cite.derived()
    if call.has_contents and not call.is_read:
        return FREE  # Where to save them is the model's to choose.
    # Whether a file of a plain name exists is for a read to find out. A numbered name is a guess at a record.
    is_numbered = any(not passages.find(name) for name in re.findall(r"[\w-]*[0-9][\w-]*", folded))
    if call.is_write or is_numbered:
        return UNTRACED
    return FREE if call.is_read else ASSUMED


def _values_in(call: ProposedCall, argument: Argument, text: str) -> Iterator[tuple[Cite, bool, str]]:
    """Each date, identifier and number: its source, whether its shape rules out wording, and the text that is left."""
    evidence = call.evidence

    def without(start: int, end: int) -> str:
        return text[:start] + " " * (end - start) + text[end:]

    for moment in dates_in(text, evidence.now or NO_CLOCK):
        # "The past five years" is a length, and is judged by its number.
        if not (moment.stated == "relative" and moment.until and figures_in(moment.text)):
            text = without(*moment.span)
            yield _trace_moment(call, argument, moment), any(map(str.isdigit, moment.text)), text
    for match in IDENTIFIER.finditer(fold(text)):
        is_a_term = bool(TERM.fullmatch(match[0]))
        unknown = call.guess(argument) if is_a_term else UNTRACED
        text = without(*match.span())
        yield evidence.passages.find_identifier(match[0]) or unknown, not is_a_term, text
    for figure in figures_in(text):
        if not figure.in_words or (figure.unit in UNITS and figure.value > 1):
            text = without(*figure.span)
            yield _trace_figure(call, argument, figure), _is_an_amount(figure), text


def _is_an_amount(figure: Figure) -> bool:
    if figure.in_words:
        return is_money(figure)
    has_a_unit = figure.unit in (*UNITS, "%") and figure.unit not in set(ascii_lowercase)  # A letter may mean anything.
    may_be_a_label = abs(figure.value) <= _MAX_LABEL and figure.value == int(figure.value)
    return figure.money or has_a_unit or not may_be_a_label


def _trace_parts(call: ProposedCall, argument: Argument, text: str) -> Cite:
    """Trace the dates, identifiers, numbers and words in a string, and cite the weakest."""
    if _JOINED_FIGURES.fullmatch(text):
        text = text.replace("_" if "_" in text else "x", " ")
    cites = []
    for cite, _, rest in _values_in(call, argument, text):
        cites.append(cite)
        text = rest
    if _LETTER.search(text):
        # Beside a traced figure, a word or two is a unit or a label: "5 kg", "Room 12".
        is_label = bool(cites) and len(text.split()) < 3 and len(text.strip()) < 16
        words = _trace_names(call, argument, text)
        if words.is_sound or not is_label:
            cites.append(words)
    return weakest(cites)


def _trace_figure(call: ProposedCall, argument: Argument, figure: Figure) -> Cite:
    evidence = call.evidence
    value = float(figure.value)
    unit = UNITS.get(figure.unit)
    cite = evidence.amounts.find(
        value, unit=unit, in_full=call.needs_in_full(argument) and (is_money(figure) or not unit)
    )
    if not cite and not is_money(figure):
        cite = evidence.timeline.find_part("year", value)
    is_letter = len(figure.unit) in (1, 2) and figure.unit.isascii()
    if not cite and (is_letter or (unit and unit.kind == "time")):
        cite = evidence.timeline.find_length(value, None if is_letter else unit)
    if not cite and not unit and value == 0:
        cite = FREE
    elif not cite and not unit:
        find = evidence.passages.find_in_bulk if is_money(figure) else evidence.passages.find
        cite = find(fold(figure.text), joiners=".")
    return cite or call.without_source(argument)


def _trace_moment(call: ProposedCall, argument: Argument, moment: Moment) -> Cite:
    evidence = call.evidence
    # A lookup is about today unless the user says otherwise. An appointment is not.
    # And midnight stands for a whole day only at an end of a range, since a meeting's time may be missing.
    is_an_end = len(call.days) > 1 or any(each.hour == 23 for each in moment.times)
    cite = evidence.timeline.find(moment, loose=call.is_read, today=call.is_read, midnight=is_an_end)
    if cite := cite or evidence.passages.find(fold(moment.text)) or _find_end_of_range(call, moment):
        return cite
    if moment.as_decimal is not None and (cite := evidence.amounts.find(moment.as_decimal)):
        return cite
    if not call.is_read:
        return call.without_source(argument)
    # A lookup has to choose some window, and one around today harms nothing.
    is_near = evidence.now and abs((moment.when.date() - evidence.now.date()).days) <= _NEAR_DAYS
    return ASSUMED if is_near or moment.stated == "relative" or moment.hours or not argument.required else UNTRACED


def _find_end_of_range(call: ProposedCall, moment: Moment) -> Cite | None:
    """A range that looks back ends today or yesterday, the last whole day. Its start needs a source of its own."""
    now = call.evidence.now
    if not now or not moment.has_date:
        return None
    day = moment.days[0]
    today = now.date()
    looks_back = len(call.days) > 1 and max(call.days) <= today
    is_whole_day = not moment.times or (moment.times[0].hour, moment.times[0].minute) in ((0, 0), (23, 59))
    if looks_back and is_whole_day and day in (today, today - timedelta(1)):
        return Cite("derived", quote=f"{min(call.days)} → {max(call.days)}")
    return None


def _trace_names(call: ProposedCall, argument: Argument, text: str) -> Cite:
    if len(text.split()) > 6 and coverage(call.evidence, text)[0] >= 0.5:
        return FREE  # The request in the model's words.
    parts = [part.strip() for part in re.split(r"[,;|，、；\n]", text) if _LETTER.search(part)]
    # The state or country after a place only says which one is meant.
    if len(parts) > 1 and other_names(fold(parts[-1])) and (len(parts) == 2 or call.is_read):
        parts = parts[:1]
    return weakest([_trace_name(call, argument, part) for part in parts])


def _trace_name(call: ProposedCall, argument: Argument, text: str) -> Cite:
    evidence = call.evidence
    if zone := _ZONE.fullmatch(text):
        is_the_clocks = evidence.now is not None and str(evidence.now.tzinfo) == text
        city = find_name(evidence, zone[1].replace("_", " "), set(), exact=False, proper=True)
        return FREE if is_the_clocks else city or ASSUMED
    if fold(text) in (("zh", "chinese", "中文") if evidence.chinese else ("en", "english")):
        return Cite("derived", quote=evidence.request[:40])  # The request is written in it.
    generic = terms(" ".join(argument.words)) if call.is_read else set()
    if cite := find_name(evidence, text, generic, exact=call.is_write and text.istitle(), proper=call.is_write):
        return cite
    if not call.is_write and (cite := find_other_form(evidence, text)):
        return cite
    # No rule here can check a translation.
    if evidence.chinese and re.fullmatch(r"[a-z][a-z _-]+", text):
        return ASSUMED if call.is_write or any(map(HAN.match, other_names(text))) else FREE
    if HAN.search(text) and not evidence.chinese and call.is_read:
        return FREE
    return call.guess(argument)
