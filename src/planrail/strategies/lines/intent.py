"""What the form of a request says about its plan. Where it says nothing, the model decides."""

import re
from collections.abc import Sequence

from planrail.guards.language.words import FILLER, fold, name_parts, stem, terms, word_set
from planrail.strategies.lines.aliases import topic
from planrail.strategies.lines.givens import Givens, show_number
from planrail.strategies.lines.signatures import Signature
from planrail.tools.expressions import check_syntax
from planrail.types.errors import ToolError

_CLAUSE_END = re.compile(r"[.?!;,:](?:\s|$)|[。？！；，]|\n|\b(?:and|then)\b")
_OPENING = re.compile(r"(?:\W|please|kindly|now|also|just|(?:can|could|would|will) you|i(?:'d like| want| need) to)*")
_QUESTION = re.compile(
    r"^\W*(?:what|how|who|which|where|when|why|is|are|does|do we|did)\b|多少|几[个点号]|什么|哪|是否|谁"
)
_ORDER = re.compile(
    r"\b(?:please|(?:can|could|would|will) (?:you|we)|can i)\b(?! (?:tell me|check|show))"
    r"|帮(?!我[查算看])|请(?![问查算])|给(?!出|我)|告诉(?!我)|通知|发送?邮件"
)
_LOOKS = re.compile(
    r"(?:tell me|show me|give me|check|look up|list|count|calculate|compute)\b|(?:然后|再)?(?:查|算|给出|告诉我)"
)
_LOOKING = word_set("tell show give check look find get list count")
_COMMON_VERBS = {stem(verb) for verb in ("write", "create", "make", "add", "run", "start")}
_BY_AMOUNT = re.compile(r"\b(?:as many|as much|same|all|whole|every\w*|entire|full)\b|全部|所有|一样|同样")


_ACTS = (
    ("schedule book reserve arrange", "安排|预约|预[订定]|约个", ("moment",)),
    ("email mail message text notify inform tell", "发.{0,8}(?:邮件|短信|消息)|通知|告诉(?!我)", ("email", "phone")),
    ("buy purchase order reorder restock", "买|订购|采购|进货|补货|下单|订(?![单阅])", ()),
)
"""Kinds of act: their verbs in English and in Chinese, and the kinds of parameter that mark a tool for them."""
_YES_OR_NO = re.compile(r"^\W*(?:is|are|does|do|did|can|will|has|have)\b|\bwhether\b|吗|是否|够不够")
_CONDITION = re.compile(r"\b(?:if|when|unless|provided|in case)\b|如果|要是|的话|若")
_SEQUENCE = re.compile(r"\bthen\b|然后|接着|之后")
_TIME = re.compile(r"time|date|day|clock|now|hour|week|month|year|late|early|[时日天点周月年号期]|现在")
_TARGET = re.compile(
    r"(?<!for )\b(?:up to|down to|until|so that|to reach|enough\b.*\bto)\b|[补加增充凑][^，。]{0,6}[到至]"
)
_ASKS_TO_COMPUTE = re.compile(
    r"\b(?:what|is|s|how much|calculate|compute|work out|evaluate|please)\b|[请帮我计算一下等于是多少几]"
)
_SMALL_TALK = re.compile(
    r"(?:hi|hello|hey|there|good (?:morning|afternoon|evening|night)|thanks|thank you|goodbye|bye|how are you"
    r"|[你您]好|早上好|晚上好|谢谢|再见|\W)+"
)
_SETTING = ("set", "update", "change", "adjust")
_AVERAGE = re.compile(r"\b(?:average|the mean)\b|平均")


def wants_yes_or_no(givens: Givens) -> bool:
    return bool(_YES_OR_NO.search(fold(givens.request)))


def has_condition(givens: Givens) -> bool:
    return bool(_CONDITION.search(fold(" ".join([givens.request, givens.brief.instructions]))))


def mentions_time(givens: Givens) -> bool:
    return bool(givens.moments or _TIME.search(fold(" ".join(givens.texts[:3]))))


def formula(givens: Givens) -> str | None:
    """The formula that the request asks for, if it is that and little else."""
    rest = _ASKS_TO_COMPUTE.sub("", fold(givens.request)).translate(str.maketrans("×÷", "*/")).strip(" ?.!:='，。")
    if not re.fullmatch(r"[0-9.+*/^() -]+", rest) or not re.search(r"[\d)] ?[-+*/^]+ ?[\d(]", rest):
        return None
    try:
        check_syntax(rest)
    except ToolError:
        return None
    return rest


def is_small_talk(givens: Givens) -> bool:
    return bool(_SMALL_TALK.fullmatch(fold(givens.request)[:80]))


def has_stages(givens: Givens) -> bool:
    return bool(_SEQUENCE.search(fold(givens.request)))


def wants_average(givens: Givens) -> bool:
    return bool(_AVERAGE.search(fold(givens.request)))


def _clauses(request: str) -> list[str]:
    return [clause.strip() for clause in _CLAUSE_END.split(fold(request)) if clause.strip()]


def _openings(request: str) -> set[str]:
    """The first word of each clause, which in an order is its verb."""
    return {stem(word) for c in _clauses(request) for word in re.findall(r"^[a-z]+", _OPENING.sub("", c, count=1))}


def _ordered(request: str, tools: Sequence[Signature]) -> list[Signature]:
    """The writes whose own verb, or one like it, opens a clause of the request."""
    openings = _openings(request) - _LOOKING - FILLER
    alike = _of_same_kind(request, tools)
    spoken = terms(fold(request))

    def is_ordered(tool: Signature) -> bool:
        # "Write a poem" is no order for `write_file`: a verb this common needs its object too.
        verbs = openings & _verbs(tool)
        return bool(verbs - _COMMON_VERBS or (verbs and spoken & (_verbs(tool) - verbs)))

    return [tool for tool in tools if tool.writes and (tool in alike or is_ordered(tool))]


def _of_same_kind(request: str, tools: Sequence[Signature]) -> list[Signature]:
    """The writes that do what a verb of the request means, as `create_event` does for "schedule" or 安排."""
    english, found = _openings(request), []
    if re.search(r"\btell (?:me|us|an?|about|what|how)\b", fold(request)):
        english -= {"tell"}
    for verbs, chinese, kinds in _ACTS:
        meant = set(map(stem, verbs.split()))
        if english & meant or (re.search(chinese, request) and not _QUESTION.search(request)):
            for tool in tools:
                about = {stem(word) for word in name_parts(tool.name)[:1] + name_parts(tool.summary)[:1]}
                does_it = about & meant or re.search(chinese, tool.name + tool.summary)
                if tool.writes and (does_it or any(p.required and p.kind in kinds for p in tool.parameters)):
                    found.append(tool)
    return found


def likely_write(givens: Givens) -> Signature | None:
    """The one write that fits the request's verb, where the request names none."""
    request = givens.request
    spoken = terms(fold(request))
    named = [tool for tool in givens.tools if tool.writes and not spoken.isdisjoint(map(stem, topic(tool)))]
    found = _of_same_kind(request, givens.tools)
    return found[0] if len(found) == len(_ordered(request, givens.tools)) == 1 and not named else None


def _verbs(tool: Signature) -> set[str]:
    return {stem(word) for word in (*name_parts(tool.spec.name), *name_parts(tool.summary)[:1])}


def must_write(givens: Givens) -> bool:
    """Whether the request is an order that only a write can carry out."""
    done = {report.step.tool for report in givens.brief.progress if report.state == "done"}
    planned = {report.step.tool for report in givens.brief.progress if not report.step.when}
    owed = [
        *_ordered(givens.request, givens.tools),
        *(t for t in givens.tools if t.writes and t.spec.name in planned),
    ]
    return any(tool.spec.name not in done for tool in owed)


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
    if asks and not _ORDER.search(request) and not _ordered(request, givens.tools):
        return 0
    return parts(givens)


def can_call(givens: Givens, tool: Signature) -> bool:
    """Whether the conversation holds the code, address or choice that a lookup needs."""
    request = givens.request
    # A code need not hold a digit: "flight to JFK", "account alice".
    is_spoken_of = not (terms(fold(request)) - _openings(request)).isdisjoint(map(stem, topic(tool)[-1:]))
    may_hold_code = is_spoken_of or re.search(r"\b[A-Z]{2,}\b", request)
    described = terms(fold(f"{' '.join(topic(tool))} {tool.summary}")) - FILLER - _LOOKING
    is_meant = givens.chinese or givens.brief.history or not described.isdisjoint(terms(fold(request)))
    if not is_meant and any(p.required and p.kind == "choice" and not givens.choices(p) for p in tool.parameters):
        return False
    shaped = [p for p in tool.parameters if p.required and p.kind in ("code", "email", "phone", "url")]
    return all(givens.shaped(p.kind) or (p.kind == "code" and may_hold_code) for p in shaped)


def named_lookups(givens: Givens) -> list[Signature]:
    """The lookups whose subject the request speaks of, as "half my balance" does of `get_balance`."""
    request = givens.request
    about_writes = {
        stem(word)
        for tool in givens.tools
        for word in name_parts(" ".join([tool.name, *(p.key for p in tool.parameters)]))
        if tool.writes
    }
    spoken = terms(fold(request)) - about_writes - _openings(request)
    subjects = [[stem(word) for word in topic(tool)[-1:]] for tool in givens.tools]
    return [
        tool
        for tool, subject in zip(givens.tools, subjects, strict=True)
        if tool.holds == "number" and not tool.writes and subjects.count(subject) == 1
        if spoken.intersection(subject) and can_call(givens, tool)
    ]


def target(givens: Givens) -> str | None:
    """A figure that is a level to reach, not an amount to add, where a lookup can give the present level."""
    request = fold(givens.request)
    cue = _TARGET.search(request)
    later = [figure for figure in givens.figures if cue and figure.span[0] >= cue.end()]
    return show_number(later[0].value) if later and level_lookups(givens) else None


def level_lookups(givens: Givens) -> list[Signature]:
    """The lookups that give a number about something that a write adds to."""
    adding = [tool for tool in givens.tools if tool.writes and _verbs(tool).isdisjoint(map(stem, _SETTING))]
    keys = {p.key for tool in adding if any(p.kind == "number" for p in tool.parameters) for p in tool.parameters}
    reads = [tool for tool in givens.tools if not tool.writes and tool.holds == "number"]
    return [tool for tool in reads if any(p.key in keys for p in tool.parameters)]


def amount_is_implied(givens: Givens) -> bool:
    """Whether a write's number may come from a lookup. "Order some more" gives no reason to take any."""
    request = fold(f"{givens.request} {givens.brief.context}")
    return bool(givens.numbers or givens.shaped("code") or named_lookups(givens) or _BY_AMOUNT.search(request))
