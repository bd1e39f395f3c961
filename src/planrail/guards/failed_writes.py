"""What did not get done: writes that failed and were not made good."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from planrail import _keys
from planrail._json import as_text
from planrail.guards.evidence import Evidence
from planrail.guards.provenance import trace_call
from planrail.journal.ledger import reports_failure
from planrail.language.dates import NO_CLOCK, dates_in
from planrail.language.words import fold, terms
from planrail.messages import ToolSpec
from planrail.results import CallView


def succeeded(call: CallView) -> bool:
    return call.state == "done" and not reports_failure(call.args, call.value)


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
        if _keys.is_inside(new.key, failed.key):
            return False  # The user gave this value as they declined the call.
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
