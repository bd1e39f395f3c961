"""Which write a request is an order for, and what it gives that write to work with."""

import re

from planrail.language.stems import stem
from planrail.language.words import fold, name_parts, word_set
from planrail.strategies.lines import intent, lookups
from planrail.strategies.lines.givens import Givens
from planrail.strategies.lines.relevance import is_spoken_of, own_topics, topics_of
from planrail.strategies.lines.signatures import Signature

_STUDYING = set(map(stem, word_set("tell show check look find list explain describe summarize summarise read search")))
_BY_AMOUNT = re.compile(r"\b(?:as many|as much|same|all|whole|every\w*|entire|full)\b|全部|所有|一样|同样")
_MESSAGE_WORDS = topics_of("send write email mail message text note sms page notify contact quick short letter emit")
_THRESHOLD = re.compile(
    r"\bif\b[^,.]*\b(?:below|under|above|over|(?:fewer|less|more) than|at (?:least|most))\b"
    r"|(?:如果|要是|若)[^，。]*(?:[低少高多]于|超过|不[足到])"
)
_ADDRESS = re.compile(r"e-?mail address|phone number")
_VAGUE = re.compile(r"\b(?:some|more|extra|low)\b|些|点")


def likely_writes(givens: Givens) -> list[Signature]:
    """The writes that the request points to most: by its verb, by their own words, or by a value that they take."""
    ordered = intent.ordered_writes(givens.request, givens.tools)
    if len(ordered) > 1 and len(intent.opening_verbs(givens.request)) > 1:
        return ordered
    spoken = topics_of(givens.request) - intent.COMMON_VERBS
    counted = {figure.unit for figure in givens.figures}
    is_timed = any(moment.times for moment in givens.moments)

    def signs(tool: Signature) -> int:
        takes_time = is_timed and any("%H" in parameter.layout for parameter in tool.required)
        amounts = [parameter.key for parameter in tool.required if parameter.kind == "number"]
        takes_amount = any(key in counted or lookups.target(givens) for key in amounts)
        return 2 * (tool in ordered) + len(spoken & own_topics(tool, givens.tools)) + takes_time + takes_amount

    writes = [tool for tool in givens.tools if tool.writes and signs(tool)] if intent.most_writes(givens) else []
    return [tool for tool in writes if signs(tool) == max(map(signs, writes))]


def must_write(givens: Givens) -> bool:
    """Whether the request is an order that only a write can carry out."""
    writes = [tool for tool in givens.tools if tool.writes]
    done = {report.step.tool for report in givens.brief.progress if report.state == "done"}
    planned = {report.step.tool for report in givens.brief.progress if not report.step.when}
    ordered = intent.ordered_writes(givens.request, givens.tools)
    if owed := [tool for tool in writes if tool in ordered or tool.spec.name in planned]:
        return any(tool.spec.name not in done for tool in owed)
    return bool(likely_writes(givens)) and not _may_only_look(givens)


def _may_only_look(givens: Givens) -> bool:
    """Whether a request that has no verb of a write could be met by a lookup."""
    if not _STUDYING.isdisjoint(intent.opening_verbs(givens.request)):
        return True
    is_named = any(is_spoken_of(tool, givens.request) for tool in givens.tools if not tool.writes)
    has_lookup = is_named or lookups.named_lookups(givens) or lookups.record_lookups(givens)
    return bool(has_lookup) and not lookups.target(givens)


def only_wants_an_address(givens: Givens) -> bool:
    """Whether a request asks for somebody's address, with no sign that anything is to be sent there."""
    return bool(_ADDRESS.search(fold(givens.request))) and not likely_writes(givens)


def is_conditional(givens: Givens) -> bool:
    """Whether the request wants a write only if a quantity passes a figure."""
    return bool(givens.figures and _THRESHOLD.search(givens.order)) and not lookups.target(givens)


def has_nothing_to_say(givens: Givens, write: Signature) -> bool:
    """Whether a request for a message names no more than who is to get it."""
    brief = givens.brief
    if brief.history or brief.context or brief.instructions or givens.order != fold(givens.request):
        return False
    english = givens.english
    for address in (*givens.shaped("email"), *givens.shaped("phone")):
        english = english.replace(address, "addressee")
    about = _MESSAGE_WORDS | topics_of(" ".join([*name_parts(write.name), *(p.key for p in write.parameters)]))
    is_addressed = any(parameter.kind in ("email", "phone", "code") for parameter in write.required)
    return is_addressed and len(topics_of(english) - about) < 2 and not givens.figures[1:] and not givens.moments


def amount_is_implied(givens: Givens) -> bool:
    """Whether a write's number may come from a lookup. "Order some more" gives no reason to take any."""
    request = fold(f"{givens.request} {givens.brief.context}")
    is_named = lookups.named_lookups(givens) and not _VAGUE.search(request)
    return bool(givens.numbers or givens.shaped("code") or is_named or _BY_AMOUNT.search(request))
