"""An answer that says something was done when the write failed or never ran."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from planrail._json import as_text, scalars_in
from planrail._phrases import phrase
from planrail.guards.evidence.store import Evidence
from planrail.language.words import FILLER, find_whole, fold, name_parts, stem, terms, word_set
from planrail.messages import ToolSpec
from planrail.results import Finding


class _Action(NamedTuple):
    """The verbs that a tool's name may use for one kind of action, and the words that report it as done."""

    verbs: frozenset[str]
    reports: frozenset[str]


_ACTION_TABLE = (
    (
        "send email mail text message notify reply forward invite sms",
        "sent emailed mailed messaged notified forwarded invited 发送 发出 发给 发了 通知 寄出",
    ),
    (
        "book reserve schedule meeting event appointment",
        "booked reserved scheduled arranged created added 预订 预定 预约 安排 订好 创建 添加",
    ),
    ("order buy purchase place restock", "ordered bought purchased placed restocked 下单 订购 购买 下了 补货 订了"),
    ("pay charge transfer refund", "paid charged transferred refunded sent processed issued 支付 付款 转账 退款 扣款"),
    ("cancel", "cancelled canceled 取消"),
    ("delete remove drop clear", "deleted removed cleared 删除 删掉 移除 清除"),
    ("create add insert register open make", "created added inserted registered opened 创建 添加 新建 注册"),
    (
        "update change edit modify set move reschedule",
        "updated changed edited modified moved rescheduled 更新 修改 更改 设置 改为",
    ),
    ("save write store record export", "saved written wrote stored recorded exported 保存 写入 记录 导出"),
    ("post publish submit upload deploy", "posted published submitted uploaded deployed 发布 提交 上传 部署"),
)
_ACTIONS = [_Action(word_set(verbs), word_set(reports)) for verbs, reports in _ACTION_TABLE]
_CLAUSE = re.compile(r"(?:(?! but )[^.!?;\n。，,；]|[.,](?=[!-~]))+[.!?。]?")
_NOT_A_CLAIM = re.compile(
    r"\b(?:not|no|never|nothing|none|unable|fail\w*|cannot|if|once|when|before|until|unless|will|would|should|could|can"
    r"|may|must|need\w*|want\w*|to be|being|whether|declined|refused|tried"
    r"|rejected|skipped|except|instead|rather|without|pending)\b|n't|'ll|\?"
    r"|[未没不无]|失败|如果|是否|[将会要]被|将会|之?后[再即就]|需要|可以|吗|拒绝|除了|而非|跳过"
)
_OWN_DEED = (
    r"\b(?:i|we)(?:'ve| have)? (?:\w+ly |just |now |also |already |gone ahead and )*{0}\b"
    r"|successfully {0}\b|\b{0} successfully"
)
_STATE = r"\b(?:been|was|were|is|are|'s)(?: \w+ly| now| all)? {0}\b|^\W*(?:\w+ ){{0,2}}{0}\b(?! (?:by|items?)\b)"
_CHINESE_DEED = r"(?:已|成功).{{0,30}}?{0}|{0}.{{0,12}}?(?:成功|完成|完毕|好了)|{0}了"
_DONE = re.compile(r"\W*(?:(?:all |it's |it is )?done|all set|已完成|完成了|已办好|办好了|搞定了?)\W*")
_ASKS_WHETHER = re.compile(r"^\W*(?:did|have|has|was|were|is|what|when|who)\b|了吗|了没")
_ALL = re.compile(r"\b(?:all|both|every\w*)\b|都|全部")
_CONJUNCTION = re.compile(r"\band\b|[,和、，]")
_ITEM = re.compile(r"[a-z0-9](?:[a-z0-9@._-]*[a-z0-9])?|[,和、，给向]|(?<=[和、给向])[\u4e00-\u9fff]{2}")
_IN_PASSING = word_set("also ve dollars euros yuan")
_ASIDES = word_set("for about with from in on at of that saying")
_ACTION_WORDS = {word for action in _ACTIONS for word in action.verbs | action.reports}
_EARLIER = re.compile(r"earlier|already|previous|before|之前|刚才|此前|先前")


@dataclass(frozen=True)
class Attempt:
    """One call of a write in this run."""

    tool: str
    args: dict[str, Any]
    succeeded: bool
    refused: bool = False


@dataclass(frozen=True)
class _Write:
    spec: ToolSpec
    succeeded: bool
    verbs: frozenset[str]
    reports: frozenset[str]

    @classmethod
    def of(cls, spec: ToolSpec, succeeded: bool) -> "_Write":
        words = [*name_parts(spec.name), *name_parts(spec.description)[:1]] or [spec.name]
        verb = words[0]
        actions = [action for action in _ACTIONS if verb in action.verbs]
        if not actions or verb in ("create", "add", "make", "place"):  # In `create_order` the noun is the action.
            actions = [action for action in _ACTIONS if not action.verbs.isdisjoint(words)]
        reports = {word for action in actions for word in action.reports}
        if verb.isascii():
            reports |= {word.removesuffix("e") + "ed" for word in words}
            reports |= {"on its way", "texted"} if "sent" in reports else set()
        else:
            reports |= {word for action in _ACTIONS for word in action.reports if word in spec.name}
        verbs = frozenset({verb}).union(*(action.verbs for action in actions))
        return cls(spec, succeeded, verbs, frozenset(reports))

    def is_asked_for(self, request: str) -> bool:
        """Whether a request wants this done, as opposed to asking whether it was."""
        own = {*map(stem, self.verbs), *self.reports, *(word[0] for word in self.reports if not word.isascii())}
        return not _ASKS_WHETHER.search(request) and not own.isdisjoint(terms(request[:2000]))

    @property
    def objects(self) -> set[str]:
        """What it acts on: "email" for `send_email`."""
        return {stem(word) for word in name_parts(self.spec.name)[1:] if word not in FILLER}


def false_claims(
    evidence: Evidence, text: str, writes: Sequence[tuple[ToolSpec, bool]], attempts: Sequence[Attempt] = ()
) -> list[Finding]:
    all_ran = all(succeeded for _, succeeded in writes) and all(attempt.succeeded for attempt in attempts)
    if all_ran and not (attempts and _CONJUNCTION.search(evidence.request)):
        return []
    tools = [_Write.of(spec, succeeded) for spec, succeeded in writes]
    findings: dict[str, Finding] = {}
    for match in _CLAUSE.finditer(text):
        clause = fold(match[0]).strip()
        # "If you agree, it is booked" has its condition in the clause before.
        sentence = fold(re.split(r"[.!?\n。]", text[max(match.start() - 200, 0) : match.start()])[-1])
        if _NOT_A_CLAIM.search(clause) or re.match(r"\W*(?:if|once|when|after|如果|一旦)", sentence):
            continue
        if (tool := _blamed(evidence, clause, tools, attempts)) and tool.spec.name not in findings:
            name, words = tool.spec.name, match[0].strip()
            message = phrase(
                "partly_false_claim" if tool.succeeded else "false_claim",
                evidence.chinese,
                tool=name,
                value=words,
            )
            findings[name] = Finding("false_claim", message, name, value=words)
    return list(findings.values())


def _blamed(evidence: Evidence, clause: str, tools: list[_Write], attempts: Sequence[Attempt]) -> _Write | None:
    """The write that a clause reports as done, unless one that succeeded accounts for the report."""
    if _DONE.fullmatch(clause):
        wanted = [tool for tool in tools if tool.is_asked_for(evidence.request)]
        return wanted[0] if wanted and not any(tool.succeeded for tool in tools) else None
    meant = [
        tool for tool in tools if any(word in clause and _reports(evidence, clause, word) for word in tool.reports)
    ]
    named = [tool for tool in meant if not tool.objects.isdisjoint(terms(clause))]
    for tool in named or meant:
        looks_back = _EARLIER.search(clause) or not tool.is_asked_for(evidence.request)
        own = [each for each in attempts if each.tool == tool.spec.name]
        if tool.succeeded and (_names_a_failure(clause, own) or _names_an_omission(evidence, clause, tool, attempts)):
            return tool
        if tool.succeeded or (looks_back and tool.spec.name in evidence.succeeded):
            return None
    return next(iter(named or meant), None)


def _names_a_failure(clause: str, attempts: list[Attempt]) -> bool:
    """Whether a clause names what only a failed call was about: Al, if Bob was paid and Al was not."""
    done = " ".join(text for attempt in attempts if attempt.succeeded for text in _subjects(attempt))
    for attempt in attempts:
        own = [] if attempt.succeeded else [text for text in _subjects(attempt) if find_whole(text, done) < 0]
        if any(find_whole(text, clause, joiners=".") >= 0 for text in own) or (
            own and attempt.refused and _ALL.search(clause)
        ):
            return True
    return False


def _names_an_omission(evidence: Evidence, clause: str, tool: _Write, attempts: Sequence[Attempt]) -> bool:
    """Whether a clause reports Al as paid, if the request lists Bob and Al and the only call was for Bob."""
    done = [attempt for attempt in attempts if attempt.succeeded]
    own = [attempt for attempt in done if attempt.tool == tool.spec.name]
    sent = fold(" ".join(as_text(value)[:2000] for attempt in done for value in scalars_in(attempt.args)))
    asked, claimed = _listed(evidence.request[:2000], tool.verbs), _listed(clause, tool.reports)
    missing = [item for item in asked if not terms(item) <= terms(sent)]
    if not any(item in claimed for item in missing):
        return False
    # Al may have been paid under another name, so the calls must also be too few for the list.
    for name in own[0].args if own else ():
        values = [fold(as_text(value)) for attempt in own for value in scalars_in(attempt.args.get(name))]
        served = [item for item in asked if any(len(text) < 60 and terms(item) <= terms(text) for text in values)]
        is_joined = any(_CONJUNCTION.search(text) for text in values)
        if served and not is_joined and len(values) < len(served) + len(missing):
            return True
    return False


def _listed(folded: str, verbs: frozenset[str]) -> list[str]:
    """The objects of one of these verbs: Bob and Al in "pay Bob 5 and Al 6", but only Bob in "pay Bob for A and B"."""
    items: list[str] = []
    expected = is_open = False
    for word in _ITEM.findall(folded):
        if word in verbs or word in ("给", "向"):
            expected = is_open = True
        elif _CONJUNCTION.fullmatch(word):
            expected = is_open
        elif word in _ACTION_WORDS or (word in _ASIDES and not expected):
            expected = is_open = False
        elif expected and word not in FILLER and word not in _IN_PASSING and not word[0].isdigit():
            items.append(word)
            expected = False
    return list(dict.fromkeys(items))


def _subjects(attempt: Attempt) -> list[str]:
    """Its short arguments. An email address also stands for the name before the @."""
    texts = [fold(as_text(value)).strip() for value in scalars_in(attempt.args)]
    return [part for text in texts if len(text) < 60 for part in (text, text.partition("@")[0]) if part]


def _reports(evidence: Evidence, clause: str, word: str) -> bool:
    if word.isascii() and re.search(_OWN_DEED.format(word), clause):
        return True
    if not re.search((_STATE if word.isascii() else _CHINESE_DEED).format(word), clause):
        return False
    if re.search(r"我已|[为帮给替][您你]|成功", clause):
        return True
    # "The order was placed on Monday" may only pass on what a lookup returned.
    evidence.read_results()
    holders = evidence.passages.holding(stem(word) if word.isascii() else word)
    if any(
        each.cite.origin == "tool" and each.cite.key not in evidence.failures and word in each.folded
        for each in holders
    ):
        return False
    asks_about_it = re.match(r"\W*(?:when|what|which|who|where|how|why|is|was|are|were|list|show)\b", evidence.request)
    return not (asks_about_it and evidence.succeeded)
