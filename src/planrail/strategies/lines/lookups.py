"""Which lookups a request needs, and which it has no use for."""

import re

from planrail.language.stems import stem
from planrail.language.words import FILLER, fold, terms
from planrail.strategies.lines import intent
from planrail.strategies.lines.aliases import topic
from planrail.strategies.lines.givens import Givens, show_number
from planrail.strategies.lines.relevance import Cue, cue_for, field_may_serve, is_money, outranked
from planrail.strategies.lines.signatures import Signature, address_kind, field_for

_TIME = re.compile(r"time|date|day|clock|now|hour|week|month|year|late|early|[时日天点周月年号期]|现在")
_TARGET = re.compile(
    r"(?<!for )\b(?:up to|down to|until|so that|to reach|to make|enough\b.*\bto)\b"
    r"|\b(?:raise|bring|top|restock|replenish|increase|fill)\b[^.?!\d]*\bto (?=\d)|[补加增充凑][^，。]{0,6}[到至]"
)
_REACHING = re.compile(r"mail|phone|number|mobile|contact|reach|call|ring|address|exten|page|邮|电话|手机|号|联系")
_PLAINLY_A_CODE = re.compile(r"[A-Za-z]+(?:-\d|\d{3})")
_SHORTFALL = re.compile(
    r"\b(?:the difference|short|shortfall|the rest|the gap|lacking|missing|needed)\b|差多少|补齐|补足"
)
_SETTING = ("set", "update", "change", "adjust")


def can_call(givens: Givens, tool: Signature) -> bool:
    """Whether the conversation holds the code, address or choice that a lookup needs."""
    request = givens.request
    # A code need not hold a digit: "flight to JFK", "account alice".
    is_named = not (terms(fold(request)) - intent.opening_verbs(request)).isdisjoint(map(stem, topic(tool)[-1:]))
    may_hold_code = is_named or re.search(r"\b[A-Z]{2,}\b", request)
    described = terms(fold(f"{' '.join(topic(tool))} {tool.summary}")) - FILLER - intent.LOOKING
    is_meant = givens.chinese or givens.brief.history or not described.isdisjoint(terms(fold(request)))
    if not is_meant and any(p.required and p.kind == "choice" and not givens.choices(p) for p in tool.parameters):
        return False
    shaped = [p for p in tool.parameters if p.required and p.kind in ("code", "email", "phone", "url")]
    return all(givens.shaped(p.kind) or (p.kind == "code" and may_hold_code) for p in shaped)


def named_lookups(givens: Givens) -> list[Signature]:
    """The lookups of a number that the request plainly asks for. The words of a message to send ask for nothing."""
    request = givens.order if intent.most_writes(givens) else givens.request
    reads = [tool for tool in givens.tools if tool.holds == "number" and not tool.writes]
    return [tool for tool in reads if cue_for(tool, request, givens.tools) is Cue.CLEAR and can_call(givens, tool)]


def usable_tools(givens: Givens) -> list[Signature]:
    """The tools that a program may name. The grammar and the reader must agree on them, or their aliases differ."""
    return [tool for tool in givens.tools if not _is_needless(givens, tool)]


def _is_needless(givens: Givens, tool: Signature) -> bool:
    """Whether a lookup gives the time or an address, to a question that has nothing to do with either."""
    if address_kind(tool):
        return not (intent.most_writes(givens) or givens.brief.history or _REACHING.search(fold(givens.request)))
    return tool.holds == "clock" and not (givens.moments or _TIME.search(fold(" ".join(givens.texts[:3]))))


def address_lookups(givens: Givens, write: Signature) -> list[Signature]:
    """The lookups that give a write its addressee, where the request does not spell the address out."""
    kinds = [parameter.kind for parameter in write.required if not givens.values(write, parameter)]
    found = [tool for tool in givens.tools if address_kind(tool) in kinds]
    return [tool for tool in found if givens.values(tool, tool.required[0]) or record_lookups(givens)]


def lookups_by_field(givens: Givens, records: list[Signature]) -> list[Signature]:
    """The lookups that take a field of these records, and give what the request asks for and no field holds."""
    fields = [field for record in records for field in record.fields]
    found = [tool for tool in givens.tools if tool.holds == "number" and not tool.writes and len(tool.required) == 1]
    is_counting = re.search(r"how many|number|quantity|count|几|多少(?!钱)", fold(givens.request))

    def is_asked_for(tool: Signature) -> bool:
        least = Cue.FAINT if is_money(tool) and not is_counting else Cue.CLEAR
        return cue_for(tool, givens.request, givens.tools) >= least and not field_may_serve(tool, fields)

    # Once arithmetic on the record alone has failed, any lookup may be the missing one.
    if not any(report.state == "failed" and report.step.expr for report in givens.brief.progress):
        kinds = [kind for kind in ("email", "phone") if kind in fold(givens.english) and kind not in " ".join(fields)]
        addresses = [tool for tool in givens.tools if address_kind(tool) in kinds]
        found = [tool for tool in found if is_asked_for(tool)] or addresses
    return [tool for tool in found if any(field_for(tool.required[0].key, each) for each in records)] or found


def record_lookups(givens: Givens) -> list[Signature]:
    """The lookups to begin with, where the request gives one code and only records are found by a code."""
    coded = [tool for tool in givens.tools if not tool.writes and [p.kind for p in tool.required] == ["code"]]
    failed = {report.step.tool for report in givens.brief.progress if report.state == "failed"}
    if any(tool.holds not in ("record", "anything") or tool.spec.name in failed for tool in coded):
        return []
    # A4 paper and 1500 grams hold no code, unless the request calls it one.
    called = "|".join(["#", "号", "单", *(re.escape(word) for tool in coded for word in topic(tool))])
    codes = {
        code
        for code in givens.shaped("code")
        if _PLAINLY_A_CODE.match(code) or re.search(rf"(?:{called}) ?{re.escape(fold(code))}", fold(givens.request))
    }
    if len(codes) != 1 or min(codes) not in givens.request:
        return []
    return [tool for tool in coded if cue_for(tool, givens.request, givens.tools)] or coded


def target(givens: Givens) -> str | None:
    """A figure that is a level to reach, not an amount to add, where a lookup can give the present level."""
    request = fold(givens.request)
    cue = _TARGET.search(request)
    levels = [figure for figure in givens.figures if cue and figure.span[0] >= cue.end()]
    if not levels and len(givens.figures) == 1 and _SHORTFALL.search(request, givens.figures[0].span[1] + 12):
        levels = givens.figures
    return show_number(levels[0].value) if len(levels) == 1 and level_lookups(givens) else None


def level_lookups(givens: Givens) -> list[Signature]:
    """The lookups that give a number about something that a write adds to."""
    adding = [tool for tool in givens.tools if tool.writes and intent.verbs_of(tool).isdisjoint(map(stem, _SETTING))]
    keys = {p.key for tool in adding if any(p.kind == "number" for p in tool.parameters) for p in tool.parameters}
    reads = [tool for tool in givens.tools if not tool.writes and tool.holds == "number"]
    found = [tool for tool in reads if any(p.key in keys for p in tool.parameters)]
    return [tool for tool in found if tool not in outranked(f"{givens.request} how many", givens.tools)]
