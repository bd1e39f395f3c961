"""What did not get done: writes that failed and were not made good, and an answer that claims one that never ran."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from planrail._json import as_text
from planrail.guards.evidence import Evidence
from planrail.guards.provenance import trace_call
from planrail.language.dates import NO_CLOCK, dates_in
from planrail.language.words import fold, name_parts, stem, terms
from planrail.messages import ToolSpec
from planrail.results import CallView

_PAST_FORMS = {
    "send": "sent 发送",
    "pay": "paid 支付 付款",
    "buy": "bought 购买",
    "write": "written 写入",
    "sell": "sold",
}
_PAST_FORMS |= {
    "book": "booked 预订",
    "order": "ordered 下单",
    "cancel": "cancelled canceled 取消",
    "delete": "deleted 删除",
}
_PAST_FORMS |= {
    "create": "created 创建",
    "schedule": "scheduled 安排",
    "transfer": "transferred 转账",
    "save": "saved 保存",
}
_OWN_DEED = r"(?:^|(?<=[.!\n。]))\W*(?:i(?:'ve| have)? (?:just |now |successfully )?{0}\b|我?已经?[为帮][您你]{0})"


def reports_failure(value: Any) -> bool:
    """Whether a result that raised nothing has the usual shape of an error."""
    if isinstance(value, dict):
        return bool(value.get("error")) or value.get("success") is False or value.get("status") == "error"
    return isinstance(value, str) and bool(
        re.match(r"\W*(?:\w*(?:error|exception)|failed|错误|失败) ?[:：]", value[:60], re.I)
    )


def succeeded(call: CallView) -> bool:
    return call.state == "done" and not reports_failure(call.value)


def failed_writes(
    evidence: Evidence, specs: Mapping[str, ToolSpec], calls: Sequence[CallView], turns: Mapping[str, int]
) -> Iterator[CallView]:
    """The writes that failed, were stopped or have an unknown outcome, unless a later call made them good.

    `turns` gives, by a call's key, how many times a model had replied when the call ended.
    """
    writes = [call for call in calls if call.effect == "write" and not call.reused]
    for index, call in enumerate(writes):
        if not succeeded(call):
            later = (each for each in writes[index + 1 :] if each.tool == call.tool and succeeded(each))
            spec = specs.get(call.tool) or ToolSpec(call.tool, effect="write")
            # Only a call that the model proposed after it saw the failure can be a correction of it.
            may_correct = call.state != "unknown" and call.key in turns
            if not any(
                each.args == call.args
                or (
                    may_correct
                    and turns.get(each.key, 0) > turns[call.key]
                    and not _is_other_work(evidence, spec, call, each)
                )
                for each in later
            ):
                yield call


def _is_other_work(evidence: Evidence, spec: ToolSpec, failed: CallView, later: CallView) -> bool:
    """Whether the later call is about another thing that the user named, or another record that a tool listed."""
    after = {source.parameter: source for source in trace_call(evidence, spec, later.args)}
    for position, old in enumerate(trace_call(evidence, spec, failed.args)):
        new = after.get(old.parameter)
        if new is None or _is_same(old.value, new.value) or (position and not isinstance(old.value, str)):
            continue
        origins = {old.origin, new.origin}
        if origins <= {"user", "instructions", "derived"} or (position == 0 and origins <= {"tool", "untrusted"}):
            return True
    return False


def _is_same(one: Any, other: Any) -> bool:
    """Whether two values differ only in spelling."""
    texts = [as_text(one), as_text(other)]
    moments = [
        [(each.when.month, each.when.day, each.when.time()) for each in dates_in(text, NO_CLOCK)] for text in texts
    ]
    return terms(fold(texts[0])) == terms(fold(texts[1])) or (bool(moments[0]) and moments[0] == moments[1])


def false_claim(answer: str, writes: Sequence[ToolSpec]) -> tuple[str, str] | None:
    """A tool and the words, if a sentence opens by saying "I have" done what the tool's name says.

    It is only asked where no write has succeeded at all, so that any such sentence is false.
    """
    folded = fold(answer[:10_000])
    for spec in writes[:200]:
        for word in name_parts(spec.name)[:2]:
            regular = f"{stem(word).removesuffix('e')}\\w{{0,4}}ed" if word.isascii() and len(word) > 3 else ""
            forms = [*_PAST_FORMS.get(word, "").split(), *filter(None, [regular])]
            if forms and (match := re.search(_OWN_DEED.format(f"(?:{'|'.join(forms)})"), folded)):
                return spec.name, re.split(r"[.!\n。](?:\s|$)", answer[match.start() :].strip())[0]
    return None
