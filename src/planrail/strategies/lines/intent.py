"""What the form of a request says about its plan. Where it says nothing, the model decides."""

import re
from collections.abc import Sequence

from planrail.language.figures import figures_in
from planrail.language.stems import stem
from planrail.language.words import FILLER, fold, name_parts, terms, word_set
from planrail.strategies.lines.givens import Givens
from planrail.strategies.lines.relevance import cue_for, is_spoken_of
from planrail.strategies.lines.signatures import Signature

_CLAUSE_END = re.compile(r"[.?!;,:](?:\s|$)|[。？！；，]|\n|\b(?:and|then)\b")
_OPENING = re.compile(r"(?:\W|please|kindly|now|also|just|(?:can|could|would|will) you|i(?:'d like| want| need) to)*")
_QUESTION = re.compile(
    r"^\W*(?:what|how|who|which|where|when|why|is|are|does|do we|did)\b|[,:] (?:so |and )?(?:what|how)\b"
    r"|多少|(?<![好这那])几(?!乎)|什么|哪|是否|谁"
)
_ORDER = re.compile(
    r"\b(?:please|(?:can|could|would|will) you|(?<!\w )can (?:we|i))\b(?! (?:tell me|check|show))"
    r"|帮(?!我[查算看])|请(?![问查算])|给(?!出|我)|告诉(?!我)|通知|发送?邮件"
)
_LOOKS = re.compile(
    r"(?:tell me|show me|give me|check|look up|list|count|calculate|compute)\b|(?:然后|再)?(?:查|算|给出|告诉我)"
)
LOOKING = word_set("tell show give check look find get list count")
COMMON_VERBS = {stem(verb) for verb in ("write", "create", "make", "add", "run", "start")}
_ACTS = (
    ("schedule book reserve arrange", "安排|预约|预[订定]|约个", ("moment",)),
    (
        "email mail message text notify inform tell",
        r"发.{0,8}(?:邮件|短信|消息)|通知|告诉(?!我)|\blet (?!me|us)[^.?!]{1,40} know\b|\bby (?:e-?mail|text|sms)\b"
        r"|\b(?:drop|send|shoot|write) (?:\w+ ){0,3}an? (?:e-?mail|text|message|line)\b",
        ("email", "phone"),
    ),
    ("buy purchase order reorder restock", "买|订购|采购|进货|补货|下单|订(?![单阅])", ()),
)
"""Kinds of act: their verbs, other wordings, and the kinds of parameter that mark a tool for them."""
_YES_OR_NO = re.compile(r"^\W*(?:is|are|does|do|did|can|will|has|have)\b|\bwhether\b|吗|是否|够不够")
_CONDITION = re.compile(r"\b(?:if|when|unless|provided|in case)\b|如果|要是|的话|若")
_SEQUENCE = re.compile(r"\bthen\b|然后|接着|之后")
_SMALL_TALK = re.compile(
    r"(?:hi|hello|hey|there|good (?:morning|afternoon|evening|night)|thanks|thank you|goodbye|bye|how are you"
    r"|[你您]好|早上好|晚上好|谢谢|再见|\W)+"
)


def wants_yes_or_no(givens: Givens) -> bool:
    return bool(_YES_OR_NO.search(fold(givens.request)))


def has_condition(givens: Givens) -> bool:
    return bool(_CONDITION.search(fold(" ".join([givens.request, givens.brief.instructions]))))


def is_small_talk(givens: Givens) -> bool:
    return bool(_SMALL_TALK.fullmatch(fold(givens.request)[:80]))


def has_stages(givens: Givens) -> bool:
    return bool(_SEQUENCE.search(fold(givens.request)))


def is_elaborate(givens: Givens) -> bool:
    """Whether a plan may need steps of the model's own. Given them for less, a small model rambles."""
    lists = [tool for tool in givens.tools if tool.holds == "list" and not tool.writes]
    has_lists = any(is_spoken_of(tool, givens.request) or cue_for(tool, givens.request, givens.tools) for tool in lists)
    is_long = len(givens.english.split()) > 40 or len(givens.figures) > 4
    return has_lists or is_long or len(ordered_writes(givens.request, givens.tools)) > 1


def last_stage(givens: Givens) -> str:
    """The part of a request that the answer rests on: what follows "then", if it brings a figure of its own."""
    *_, last = _SEQUENCE.split(fold(givens.request))
    return last if figures_in(last) and not most_writes(givens) else givens.request


def _clauses(request: str) -> list[str]:
    return [clause.strip() for clause in _CLAUSE_END.split(fold(request)) if clause.strip()]


def opening_verbs(request: str) -> set[str]:
    """The first word of each clause, which in an order is its verb."""
    return {stem(word) for c in _clauses(request) for word in re.findall(r"^[a-z]+", _OPENING.sub("", c, count=1))}


def ordered_writes(request: str, tools: Sequence[Signature]) -> list[Signature]:
    """The writes whose own verb, or one like it, opens a clause of the request."""
    openings = opening_verbs(request) - LOOKING - FILLER
    alike = _of_same_kind(request, tools)
    spoken = terms(fold(request))
    nouns = {stem(word) for tool in tools for p in tool.parameters for word in name_parts(p.key)}

    def is_ordered(tool: Signature) -> bool:
        # "Write a poem" is no order for `write_file`: a verb this common needs its object too.
        verbs = openings & verbs_of(tool) - (nouns - set(map(stem, name_parts(tool.name)[:1])))
        return bool(verbs - COMMON_VERBS or (verbs and spoken & (verbs_of(tool) - verbs)))

    return [tool for tool in tools if tool.writes and (tool in alike or is_ordered(tool))]


def _of_same_kind(request: str, tools: Sequence[Signature]) -> list[Signature]:
    """The writes that do what a verb of the request means, as `create_event` does for "schedule" or 安排."""
    english, found = opening_verbs(request), []
    if re.search(r"\btell (?:me|us|an?|about|what|how)\b", fold(request)):
        english -= {"tell"}
    for verbs, wordings, kinds in _ACTS:
        meant = set(map(stem, verbs.split()))
        if english & meant or (re.search(wordings, fold(request)) and not _QUESTION.search(fold(request))):
            for tool in tools:
                about = {stem(word) for word in name_parts(tool.name)[:1] + name_parts(tool.summary)[:1]}
                does_it = about & meant or re.search(wordings, tool.name + tool.summary)
                if tool.writes and (does_it or any(p.required and p.kind in kinds for p in tool.parameters)):
                    found.append(tool)
    return found


def verbs_of(tool: Signature) -> set[str]:
    return {stem(word) for word in (*name_parts(tool.spec.name), *name_parts(tool.summary)[:1])}


def parts(givens: Givens) -> int:
    """How many things the request may want: its clauses and listed items."""
    request = fold(givens.request)
    return min(len(_clauses(request)) + len(re.findall(r"[、和并]|\b(?:both|each)\b", request)), 7) or 1


def most_writes(givens: Givens) -> int:
    """None for a plain question, and otherwise one for each clause or listed thing."""
    request = fold(givens.request)
    *_, last = _clauses(request) or [""]
    *_, sentence = [each for each in re.split(r"[.?!](?:\s|$)|[。？！\n]", request) if each.strip()] or [""]
    asks = request.rstrip().endswith("?") or _QUESTION.search(sentence) or _LOOKS.match(last)
    if asks and not _ORDER.search(request) and not ordered_writes(request, givens.tools):
        return 0
    return parts(givens)
