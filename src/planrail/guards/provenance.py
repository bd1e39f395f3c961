"""Where each argument of a call came from, and how much it matters if it came from nowhere."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from math import pi
from typing import Any

from planrail._json import as_text, scalars_in
from planrail.guards.amounts import Target, decimals_of, tidy
from planrail.guards.evidence import Evidence
from planrail.guards.figures import find_constant
from planrail.guards.parameters import (
    COUNTS,
    EXTENSION,
    MONEY,
    PLAIN_NUMBER,
    TERM,
    TEXTS,
    Argument,
    Role,
    Verb,
    arguments_of,
    composes,
    effect_of,
    verb_of,
)
from planrail.guards.passages import ASSUMED, FREE, JOINERS, UNCONFIRMED, UNTRACED, Cite, Trust, first, weakest
from planrail.guards.reports import Report, is_cell
from planrail.guards.spelling import coverage, find_alias, find_name, find_other_form, other_names
from planrail.guards.tables import MAX_EXACT
from planrail.language.dates import NO_CLOCK, WEEKDAYS, Moment, dates_in
from planrail.language.numbers import UNITS, Figure, figures_in
from planrail.language.words import FILLER, HAN, IDENTIFIER, find_whole, fold, name_parts, terms, word_set
from planrail.messages import ToolSpec
from planrail.plans import REFERENCE
from planrail.results import Source

# Words in the names of parameters.
_RESULTS = word_set("total sum end to max until new final amount remaining balance")
_LENGTHS = word_set(
    "length duration period periods interval frame timeframe range span term time window horizon "
    "frequency times compounding compounded compounds"
)
_COORDINATES = word_set("latitude longitude lat lon lng long")
_LAYOUT = word_set("x y width height left top row rows col cols column columns index level font slide dpi")
_LABELS = word_set(
    "category label labels tag tags tone style format sort protocol timezone tz language lang locale color colour theme"
)
_KINDS = word_set("type kind mode scheme direction")
_NEW_NAMES = word_set("name branch slug alias nickname topic")
_DESTINATIONS = word_set("destination dest dst target to new output out")
_AUDIENCES = word_set("channel chat group room target handle repo repository webhook endpoint 群 频道")
_DAYS = word_set("date day due deadline")
_TIMES = word_set("time start when at datetime")
_HOW_MANY = word_set("count num max top last size many")
_PAGE_WORDS = _HOW_MANY | word_set("number of how n result results item items entries records return to")
_EFFORT = word_set("steps iterations epochs samples passes workers threads quality strength guidance fps")
_MARKS = word_set("score rating stars")
_CALENDAR_PARTS = ("year", "quarter", "month", "day", "hour", "minute")
_MAX_EFFORT = 500
"""More steps than this were counted on someone's wrist, not chosen for a job."""

# Words in the names of tools that only move about, so that how far or how long is the model's choice.
_MOVES = word_set("wait sleep scroll click hover drag swipe zoom")

# Values.
_TRUTH = word_set("true false yes no 是 否")
_NO_PREFERENCE = word_set("any all none null dontcare default auto n/a * . 全部 所有 不限 无")
_ZONE = re.compile(r"(?:Africa|America|Asia|Atlantic|Australia|Europe|Pacific)/(\w+)")
_PUBLIC_PAGE = re.compile(r"https?://((?:[a-z-]{1,30}\.){1,3}[a-z]{2,6})(?:/[a-z_.-]{0,30}){0,4}")
_SERIAL = re.compile(r"#?[a-z]{0,4}[-_]?([0-9]{5,})")
_PAGE_NUMBER = re.compile(r"[?&](?:page|offset|start|skip)=[0-9]+(?=&|$)")
_QUOTED = re.compile(r"(?<![a-z0-9])(['\"])(\S[^\n]{2,400}?)\1(?![a-z0-9])")


def trace_call(evidence: Evidence, spec: ToolSpec, args: dict[str, Any], *, thorough: bool = False) -> list[Source]:
    """One source for each scalar, for each number of an expression, and for each unsupported figure of a report.

    "untraced" and "untrusted" need a person. "assumed" is a harmless guess, which may run and is reported.
    With `thorough`, a choice of the model's that is unlike anything in the evidence is "assumed" too.
    """
    call, report, sources = _Call(evidence, spec, args), Report(evidence, spec, args), []
    for argument in arguments_of(spec.parameters, args):
        if argument.role is Role.EXPRESSION and isinstance(argument.value, str) and not argument.is_among(spec.free):
            sources += trace_expression(evidence, argument.value, parameter=argument.path)
            continue
        cite = call.trace(argument)
        is_settled = cite.origin in ("user", "instructions", "default") and cite.trust is Trust.DIRECT
        if not is_settled and (cite.origin != "free" or thorough) and evidence.read_results():
            cite = call.trace(argument)
        source = Source(argument.value, cite.origin, argument.path, cite.key, cite.quote)
        if cite is UNCONFIRMED and thorough:
            source = replace(source, origin="assumed")
        elif cite is UNTRACED:
            source = replace(source, identifies=argument.identifies)
        elif outsider := call.find_outsider(argument, cite):
            source = Source(argument.value, "untrusted", argument.path, outsider.key, outsider.quote, identifies=True)
        sources += [source, *report.unsupported_figures(argument)]
    return sources


def targets_of(spec: ToolSpec, args: dict[str, Any]) -> set[str]:
    """The paths of the arguments that say who or what a write acts on, which no outsider may choose."""
    arguments = arguments_of(spec.parameters, args) if effect_of(spec) == "write" else ()
    return {argument.path for argument in arguments if _is_target(argument)}


def _is_target(argument: Argument) -> bool:
    value = argument.value
    is_audience = isinstance(value, str) and (argument.words[-1] in _AUDIENCES or value[:1] == "@")
    return type(value) in (str, int) and (argument.identifies or (is_audience and argument.role not in TEXTS))


def trace_literal(evidence: Evidence, value: float | str, *, parameter: str = "") -> Source:
    """A number or a text that a model wrote into a calculation or a program."""
    evidence.read_results()
    if isinstance(value, str):
        cite = _Call(evidence, ToolSpec("", effect="write"), {}).trace(Argument(parameter, (), value, ()))
    else:
        cite = evidence.find_stated(value) or _find_operand(evidence, abs(value)) or UNTRACED
    return Source(value, cite.origin, parameter, cite.key, cite.quote)


def _find_operand(evidence: Evidence, size: float) -> Cite | None:
    if size in (0, 1) or not size < MAX_EXACT:
        return FREE if size in (0, 1) else None
    if size > 3 and round(pi, decimals_of(size)) == tidy(size):
        return Cite("derived", quote="π")
    cite = find_constant(evidence, size) or evidence.timeline.find_part("hour", size)
    return cite or evidence.amounts.find(size, chance=0.08)


def trace_expression(evidence: Evidence, text: str, *, parameter: str = "") -> list[Source]:
    """One source for each number in an expression. References to results and quoted strings are passed over."""
    text = re.sub(r"\"[^\"]*\"|'[^']*'", "x", REFERENCE.sub("x", text))
    if re.search(r"[\[a-z]\(|\[", text):
        text = text.replace(",", ", ")  # In max(100,200) the comma does not group digits.
    sources = []
    for figure in (each for each in figures_in(text)[:500] if not (each.embedded or each.in_words)):
        value, (start, end) = abs(float(figure.value)), figure.span
        source = trace_literal(evidence, int(value) if value.is_integer() else value, parameter=parameter)
        is_free = source.origin == "untraced" and _is_structural(value, text[:start].rstrip(), text[end:].lstrip())
        sources.append(replace(source, origin="free") if is_free else source)
    return sources


def _is_structural(value: float, before: str, after: str) -> bool:
    """A power, a number of decimals, a count of terms or the 100 of a percentage, none of which states a fact."""
    if before.endswith(("**", "^")):
        return value in (2, 3, 0.5)
    if "round(" in before and before.endswith(",") and after.startswith(")"):
        return value <= 10
    if before.endswith("/"):
        return value in (2, 100, before.count("+") + 1, before.rpartition("(")[2].count("+") + 1)
    return value == 100 and "/" in before + after and (before.endswith("*") or after.startswith("*"))


class _Call:
    """A proposed call, held against the evidence."""

    def __init__(self, evidence: Evidence, spec: ToolSpec, args: dict[str, Any]) -> None:
        self._evidence, self._spec, self._args = evidence, spec, args
        self._verb = verb_of(spec.name)
        self._acts = effect_of(spec) == "write"
        self._is_write = spec.effect == "write"
        self._guess = UNTRACED if self._is_write else ASSUMED
        """What becomes of an unsupported fact that is not a number, a date or an identifier."""
        self._composes = composes(spec)

    @cached_property
    def _strings(self) -> list[str]:
        return [fold(value) for value in scalars_in(self._args) if isinstance(value, str)][:50]

    def trace(self, argument: Argument) -> Cite:
        value, evidence = argument.value, self._evidence
        if argument.is_among(self._spec.free) or value is None or isinstance(value, bool):
            return FREE
        if argument.is_default:
            return Cite("default")
        is_number = isinstance(value, int | float)
        text = as_text(value) if is_number else REFERENCE.sub(" ", str(value)).strip()
        if not text:
            return Cite("code") if value.strip() else FREE
        if argument.is_among(self._spec.strict):
            exact = evidence.find_stated(value) if is_number else evidence.passages.find(fold(text), joiners=JOINERS)
            return UNTRACED if exact is None or (is_number and self._lacks_its_sign(argument, value)) else exact
        if value in argument.choices:
            return self._trace_choice(argument, text, argument.choices)
        if is_cell(self._spec, argument):
            return FREE  # Its figures are checked as a report's.
        cite = self._trace_number(argument, value) if is_number else self._trace_string(argument, text)
        is_open = not cite.is_sound and not (cite is UNCONFIRMED and is_number and argument.role is not Role.OTHER)
        return (is_open and self._trace_described(argument, text)) or cite

    def find_outsider(self, argument: Argument, cite: Cite) -> Cite | None:
        """The untrusted result that alone gives a write's recipient or identifier."""
        evidence = self._evidence
        if not (evidence.has_untrusted and self._acts and _is_target(argument)):
            return None
        if cite.trust is Trust.OUTSIDER or argument.is_default or argument.choices:
            return cite if cite.trust is Trust.OUTSIDER else None
        # A parameter that is free, a list of addresses and a number that happens to be derivable are caught here.
        evidence.read_results()
        folded = fold(as_text(argument.value)).strip()
        parts = [folded, *IDENTIFIER.findall(folded), *(part.strip() for part in re.split(r"[,;<>，、]", folded))]
        cites = (evidence.passages.find_identifier(part) for part in dict.fromkeys(parts) if part)
        return first(cite for cite in cites if cite and cite.trust is Trust.OUTSIDER)

    # Choices and prose

    def _trace_described(self, argument: Argument, text: str) -> Cite | None:
        """Trace a value to its parameter's description, which counts as an enum does. An example in it does not."""
        is_number = bool(PLAIN_NUMBER.fullmatch(text))
        if argument.role in (*TEXTS, Role.PLACE) or (
            is_number and argument.required and not MONEY.isdisjoint(argument.words)
        ):
            return None
        # A name among the examples was copied from there, but a plain word or a small code is a setting.
        is_setting = (text.isalpha() and text.islower() and argument.role is Role.OTHER) or (
            is_number and len(text) < 2
        )
        meaning = argument.described_as(text, examples=is_setting and not self._is_write)
        if meaning is None:
            return None
        if not is_number:
            return self._trace_choice(argument, text, [text, *re.findall(r"['\"]([\w ]+)['\"]", argument.description)])
        own = terms(" ".join(argument.words))
        is_code = isinstance(argument.value, int) and bool(terms(meaning) - FILLER - own)
        return UNCONFIRMED if is_code and not coverage(self._evidence, meaning, ignored=own)[0] else FREE

    def _trace_choice(self, argument: Argument, text: str, choices: Sequence[object]) -> Cite:
        """Trace one of an enum's values. The schema allows it, so it never stops a call."""
        evidence, folded = self._evidence, fold(text)
        if cite := evidence.passages.find(folded, bulk=False):
            return cite
        if len(choices) < 2 or folded in _TRUTH | _NO_PREFERENCE:
            return FREE
        names = (fold(choice) for choice in choices[:100] if isinstance(choice, str) and len(choice) > 3)
        unused = (name for name in names if name not in _TRUTH and not any(name in each for each in self._strings))
        names_another = any(find_whole(name, evidence.request[:2000]) >= 0 for name in unused)
        # Chinese synonyms nearly always share a character.
        is_unlike = names_another or (evidence.chinese and len(text) > 1 and HAN.fullmatch(text))
        return UNCONFIRMED if is_unlike and not coverage(evidence, text)[0] else FREE

    def _trace_prose(self, argument: Argument, text: str) -> Cite:
        """Trace free text, which never stops a call.

        It is unconfirmed where it replaces words that the user must give.
        """
        evidence, role = self._evidence, argument.role
        if argument.is_long:
            return FREE
        if cite := evidence.passages.find(fold(text), bulk=False):
            return cite
        if role is Role.CODE or (text.isascii() and evidence.chinese) or not re.search(r"[^\W\d]", text):
            return FREE
        quotations = [match[2].strip(".,!?，。") for match in _QUOTED.finditer(evidence.request[:4000])]
        ignores_quotation = quotations and not any(words in each for words in quotations for each in self._strings)
        must_exist = role is Role.CONTENT and argument.required and not self._composes
        must_exist = must_exist and (self._verb is not None or argument.words[-1] != "title")
        if must_exist or ignores_quotation:
            return UNCONFIRMED if coverage(evidence, text, exact=True)[0] < (0.7 if must_exist else 0.4) else FREE
        # A first query, or a content, that has no word of the evidence is about something else.
        must_relate = (role is Role.QUERY or not self._acts) and role is not Role.PROSE and not evidence.result_count
        must_relate |= role is Role.CONTENT and argument.required and argument.words[-1] != "title"
        has_a_subject = len(terms(evidence.request[:500]) - FILLER) > 1
        return UNCONFIRMED if must_relate and has_a_subject and not coverage(evidence, text)[0] else FREE

    # Numbers

    def _lacks_its_sign(self, argument: Argument, value: float) -> bool:
        is_unstated = value < 0 and -value not in self._evidence.amounts.negatives
        return is_unstated and self._acts and not argument.takes_negatives

    def _trace_number(self, argument: Argument, value: float) -> Cite:
        evidence, role, words = self._evidence, argument.role, argument.words
        is_quantity = self._acts and words[-1] in ("limit", "n", "count", "items")
        is_chosen = role in (Role.SETTING, Role.JUDGEMENT) or (role is Role.PAGING and not is_quantity)
        if not abs(value) < MAX_EXACT:
            return evidence.find_stated(value) or UNTRACED
        if self._lacks_its_sign(argument, value) and not is_chosen:
            return evidence.amounts.derive_difference(Target(-value), self._related()) or UNTRACED
        if cite := evidence.find_stated(value):
            return cite
        if is_chosen:
            return UNCONFIRMED if role is Role.JUDGEMENT else self._chosen_number
        if role is Role.IDENTIFIER:
            return evidence.passages.find_identifier(as_text(value)) or UNTRACED
        return self._derive(argument, float(value)) or self._judge_unsourced(argument, value)

    def _judge_unsourced(self, argument: Argument, value: float) -> Cite:
        """Judge a number with no source. It needs a person, unless it is of a kind that is the model's to choose."""
        words, scale = argument.words, argument.scale
        if value == 1 and (argument.is_count or words[-1] == "size"):
            return self._chosen_number
        if not MONEY.isdisjoint(words):
            return FREE if value == 0 and not (argument.required and self._acts) else UNTRACED
        if words[-1] in _COORDINATES and value:
            return self._guess
        if value == 0 or not (argument.required or self._acts):
            return self._chosen_number if value else FREE
        if self._is_page_size(argument):
            return UNCONFIRMED
        is_effort = self._verb in (Verb.CREATES, None) and words[-1] in _EFFORT and 0 < value <= _MAX_EFFORT
        if is_effort or (words[-1] in _MARKS and 0 < value <= 10 and not (scale and scale[1] > 10)):
            return UNCONFIRMED
        is_rating = scale and (scale[1] <= 10 or (value in scale and scale[1] <= 100)) and COUNTS.isdisjoint(words)
        is_layout = self._acts and self._composes and not _LAYOUT.isdisjoint(words)
        is_option = self._verb is Verb.CREATES and not (argument.required or argument.is_quantity)
        is_move = self._verb is None and not _MOVES.isdisjoint(name_parts(self._spec.name))
        return UNCONFIRMED if (is_rating and not argument.unit) or is_layout or is_option or is_move else UNTRACED

    def _is_page_size(self, argument: Argument) -> bool:
        """How many of the things that a read is named for are wanted, as opposed to how many guests or nights."""
        words = set(argument.words)
        is_count = not _HOW_MANY.isdisjoint(words) or {"number", "of"} <= words
        listed = terms(" ".join(name_parts(self._spec.name)))
        is_own = terms(" ".join(words - _PAGE_WORDS)) <= listed and len(argument.names) == 1
        is_listing = self._verb is Verb.LOOKS or words == {"count"}
        return (
            is_count and is_own and is_listing and not self._acts and type(argument.value) is int and not argument.unit
        )

    @cached_property
    def _chosen_number(self) -> Cite:
        """The citation for a number of the model's choice: unconfirmed if the call omits a count that the user gave."""
        used = {abs(figure.value) for figure in figures_in(" ; ".join(map(str, scalars_in(self._args)))[:5000])}
        counts = (each for each in self._evidence.amounts.counted if not each.in_words and each.unit not in UNITS)
        is_left_out = not self._evidence.result_count and any(abs(each.value) not in used for each in counts)
        return UNCONFIRMED if is_left_out else FREE

    def _related(self) -> list[float]:
        """The numbers that results gave for the things that this call names."""
        return self._evidence.amounts.about(" ".join(text for text in self._strings if len(text) < 60)[:300])[::-1]

    def _derive(self, argument: Argument, value: float) -> Cite | None:
        evidence, words, unit, related = self._evidence, argument.words, argument.unit, self._related()
        part = next((part for part in _CALENDAR_PARTS if part in words), None)
        if not part and not self._acts:
            part = {"years": "year", "hours": "hour", "minutes": "minute"}.get(words[-1])
        if not part and value in range(1000, 2200) and not self._acts and MONEY.isdisjoint(words):
            part = "year"
        is_length = (unit and unit.kind == "time") or not _LENGTHS.isdisjoint(words)
        # What the call passes on as it is has been used: a base of 15 does not follow from 10 and a height of 5.
        spent = [abs(each) for each in scalars_in(self._args) if not isinstance(each, str)]
        spent = spent[:50] if _RESULTS.isdisjoint(words) else []
        return (
            (evidence.timeline.find_part(part, value) if part else None)
            or evidence.amounts.find(value, related=related, unit=unit, spent=spent)
            or (evidence.amounts.find(value / 100, related=related) if unit and unit.name == "cent" else None)
            or (evidence.timeline.find_length(value, unit) if is_length else None)
            or evidence.timeline.find_timestamp(value)
        )

    # Strings

    def _trace_string(self, argument: Argument, text: str) -> Cite:
        evidence, role, folded = self._evidence, argument.role, fold(text)
        if role in TEXTS or argument.is_long:
            return self._trace_prose(argument, text)
        is_number = bool(PLAIN_NUMBER.fullmatch(text)) and role not in (Role.IDENTIFIER, Role.PATH)
        if is_number and self._lacks_its_sign(argument, float(text)):
            return self._trace_number(argument, float(text))
        if cite := evidence.passages.find(folded, joiners=JOINERS):
            return cite
        if role is Role.IDENTIFIER:
            return self._trace_identifier(argument, text)
        if role is Role.PATH:
            return self._trace_path(argument, text)
        if role in (Role.SETTING, Role.JUDGEMENT) or (role is Role.PAGING and not self._acts):
            return FREE
        if other_names(folded) and (cite := find_alias(evidence, text)):
            return cite
        if folded in _TRUTH or (folded in _NO_PREFERENCE and (role is Role.OTHER or not self._is_write)):
            return FREE
        if (
            cite := self._trace_number(argument, float(text)) if is_number else self._trace_parts(argument, text)
        ).is_sound:
            return cite
        in_layout = evidence.timeline.find_in_layout(folded, today=not self._acts)
        if found := in_layout or evidence.passages.find_identifier(folded) or self._trace_prefixed(argument, folded):
            return found
        # The only thing that a search must be given is its query, whatever that is called.
        is_query = "search" in name_parts(self._spec.name) and len(self._spec.parameters.get("required", ())) == 1
        is_option = role is Role.OTHER and (is_query or not argument.required) and not self._acts and cite is ASSUMED
        return UNCONFIRMED if is_option or self._is_new_name(argument) or self._is_label(argument, text) else cite

    def _is_new_name(self, argument: Argument) -> bool:
        """The name of the thing that the tool makes, unless that is a person."""
        *qualifiers, last = argument.words
        made = name_parts(self._spec.name)
        is_own = all(word in made or word == "new" for word in qualifiers) and len(argument.names) == 1
        is_person = any(Argument("", (word,), None, ()).role in (Role.PERSON, Role.IDENTIFIER) for word in made)
        return self._verb is Verb.CREATES and last in _NEW_NAMES and is_own and not is_person

    def _is_label(self, argument: Argument, text: str) -> bool:
        """A label or a convention, which states no fact. A currency is one only if the evidence names no other."""
        if argument.words[-1] == "currency":
            named = (code for code in ("USD", "EUR", "GBP", "JPY", "HKD", "CNY") if find_alias(self._evidence, code))
            return fold(text) in (("cny", "rmb") if self._evidence.chinese else ("usd",)) and not any(named)
        is_weekday = fold(text) in WEEKDAYS and argument.path.endswith("]")
        is_kind = (argument.words[-1] in _KINDS or argument.words[0] == "sort") and not argument.identifies
        return is_weekday or is_kind or argument.words[-1] in _LABELS

    def _trace_identifier(self, argument: Argument, text: str) -> Cite:
        evidence, folded = self._evidence, fold(text)
        passages = evidence.passages
        cite = passages.find_identifier(folded) or passages.find_joined(folded)
        if not cite and text.isascii() and text.isdigit() and text[0] != "0":
            cite = evidence.find_stated(int(text))
        if not cite and not self._acts and _PAGE_NUMBER.search(folded):
            bare = _PAGE_NUMBER.sub("", folded)
            cite = passages.find(bare) if "://" in bare else None
        if cite := cite or self._trace_prefixed(argument, folded):
            return cite
        # Until an outsider has spoken, nobody can have asked for the user's words to be sent off in a query.
        address = folded if evidence.has_untrusted else re.sub(r"\?[a-z_]+=[^0-9@]*$", "", folded)
        if not self._acts and (page := _PUBLIC_PAGE.fullmatch(address)):
            # A site's name and plain words are general knowledge, and hold nobody's data.
            site = passages.find(page[1].removeprefix("www."))
            return UNTRACED if site and site.trust is Trust.OUTSIDER else ASSUMED
        if re.search(r"[0-9@.]", text) and not re.search("[,;<|]", text):
            return UNTRACED
        return self._trace_parts(argument, text)

    def _trace_prefixed(self, argument: Argument, folded: str) -> Cite | None:
        """Trace a known number under the prefix that the schema shows. A read may try another prefix."""
        serial = _SERIAL.fullmatch(folded)
        if not (serial and (cite := self._evidence.passages.find(serial[1], joiners=JOINERS))):
            return None
        return cite if argument.has_described_layout(folded) else None if self._acts else ASSUMED

    def _trace_path(self, argument: Argument, text: str) -> Cite:
        passages, folded = self._evidence.passages, fold(text)
        bare = EXTENSION.sub(lambda match: match[0][0], folded)
        spelled_out = " ".join(name_parts(bare[:100]))
        if cite := passages.find_joined(folded) or passages.find(bare, joiners="_-") or passages.find(spelled_out):
            return cite.derived()
        if not folded.strip("./\\~*"):
            return FREE
        is_new = self._acts and (self._composes or not _DESTINATIONS.isdisjoint(argument.words))
        if is_new and self._verb is not Verb.COMPOSES:
            return UNCONFIRMED
        # Whether a file of a plain name exists is for the read to find out. A numbered name is a guess at a record.
        is_numbered = any(not passages.find(name) for name in re.findall(r"[\w-]*[0-9][\w-]*", folded))
        return UNTRACED if self._is_write or is_numbered else UNCONFIRMED

    def _trace_parts(self, argument: Argument, text: str) -> Cite:
        """Trace the dates, identifiers, numbers and words in a string, and cite the weakest."""
        evidence, cites = self._evidence, []
        if re.fullmatch(r"[a-z]+_[0-9]{1,3}_[a-z]+|[1-9][0-9]*(?:x[0-9]+)+", text):  # last_30_days, 800x600
            text = text.replace("_" if "_" in text else "x", " ")

        def take(cite: Cite, start: int, end: int) -> None:
            nonlocal text
            cites.append(cite)
            text = text[:start] + " " * (end - start) + text[end:]

        for moment in dates_in(text, evidence.now or NO_CLOCK) if argument.role is not Role.IDENTIFIER else ():
            # "The past five years" is a length, and is judged by its number.
            if not (moment.stated == "relative" and moment.until and figures_in(moment.text)):
                take(self._trace_moment(argument, moment), *moment.span)
        for match in IDENTIFIER.finditer(fold(text)):
            is_word = argument.role is not Role.IDENTIFIER and TERM.fullmatch(match[0])
            take(evidence.passages.find_identifier(match[0]) or (self._guess if is_word else UNTRACED), *match.span())
        for figure in figures_in(text):
            if not figure.in_words or (figure.unit in UNITS and figure.value > 1):
                take(self._trace_figure(argument, figure), *figure.span)
        if re.search(r"[^\W\d_]", text):
            # Beside a traced figure, a word or two is a unit or a label: "5 kg", "Room 12".
            is_label = bool(cites) and argument.role is Role.OTHER and len(text.split()) < 3 and len(text.strip()) < 16
            if (words := self._trace_names(argument, text)).is_sound or not is_label:
                cites.append(words)
        return weakest(cites)

    def _trace_figure(self, argument: Argument, figure: Figure) -> Cite:
        evidence, value, unit = self._evidence, float(figure.value), UNITS.get(figure.unit)
        cite = evidence.amounts.find(value, unit=unit) or evidence.timeline.find_part("year", value)
        if not cite and (figure.unit in ("d", "w", "y", "m", "mo") or (unit and unit.kind == "time")):
            is_letter = len(figure.unit) <= 2 and figure.unit.isascii()
            cite = evidence.timeline.find_length(value, None if is_letter else unit)
        if not cite and not unit:
            cite = FREE if value == 0 else evidence.passages.find(fold(figure.text), joiners=".")
        return cite or (UNTRACED if argument.required or self._acts or argument.role is not Role.OTHER else ASSUMED)

    def _trace_moment(self, argument: Argument, moment: Moment) -> Cite:
        evidence, words, timeline = self._evidence, set(argument.words), self._evidence.timeline
        midnight = not _DAYS.isdisjoint(words) or _TIMES.isdisjoint(words)
        # A lookup or a record is about today unless the user says otherwise. An appointment is not.
        today = not self._acts or not {"log", "record"}.isdisjoint(name_parts(self._spec.name))
        cite = timeline.find(moment, loose=not self._acts, today=today, midnight=midnight)
        if cite := cite or evidence.passages.find(fold(moment.text)):
            return cite
        # A lookup has to choose some window, and one around today harms nothing.
        is_near = evidence.now and abs((moment.when.date() - evidence.now.date()).days) <= 31
        is_harmless = is_near or moment.stated == "relative" or moment.hours or not argument.required
        return ASSUMED if is_harmless and not self._acts else UNTRACED

    def _trace_names(self, argument: Argument, text: str) -> Cite:
        if argument.role is Role.OTHER and len(text.split()) > 6 and coverage(self._evidence, text)[0] >= 0.5:
            return FREE  # The request in the model's words.
        parts = [part.strip() for part in re.split(r"[,;|，、；]", text) if re.search(r"[^\W\d_]", part)]
        # The state or country after a place only says which one is meant.
        if argument.role is Role.PLACE or (len(parts) == 2 and other_names(fold(parts[1]))):
            parts = [re.sub(r"(?<=[a-z]) [A-Z]{2,3}$", "", part) for part in parts[:1]]
        return weakest([self._trace_name(argument, part) for part in parts])

    def _trace_name(self, argument: Argument, text: str) -> Cite:
        evidence, folded, role = self._evidence, fold(text), argument.role
        zone = _ZONE.fullmatch(text)
        generic = terms(" ".join([*argument.words, *name_parts(self._spec.name)]))
        name = zone[1].replace("_", " ") if zone else text
        is_exact = role in (Role.PERSON, Role.IDENTIFIER)
        if cite := find_name(evidence, name, generic, exact=is_exact, proper=role is not Role.OTHER):
            return cite
        if not self._is_write and role is not Role.PERSON and (cite := find_other_form(evidence, name)):
            return cite
        own_language = ("zh", "chinese", "zh-cn", "中文") if evidence.chinese else ("en", "english", "en-us")
        if folded.replace("_", "-") in own_language and _DESTINATIONS.isdisjoint(argument.words):
            return FREE
        # No rule here can check a translation.
        if role is Role.OTHER and evidence.chinese and re.fullmatch(r"[a-z][a-z _-]+", text):
            return ASSUMED if self._is_write or any(map(HAN.match, other_names(text))) else FREE
        if HAN.search(text) and not evidence.chinese and not self._acts:
            return UNCONFIRMED
        return ASSUMED if zone else self._guess
