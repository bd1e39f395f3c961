"""What a run says when it ends without an answer. No model writes it: the model may be out of reach."""

from collections import Counter
from collections.abc import Callable, Iterator

from planrail import _keys
from planrail._json import as_text
from planrail._text import clip
from planrail.conversation import describe_call
from planrail.events import QuestionAnswered, ToolFinished
from planrail.journal.ledger import was_declined
from planrail.questions.kinds import PlanApproval, subject_of
from planrail.results import CallView
from planrail.runtime.state import State

_MAX_LINES = 12


def found_anything(state: State) -> bool:
    return any(call.state == "done" for call in state.view.calls.values())


def partial_report(state: State, stuck: str, needed: str, *, under: str = "") -> str:
    """What a run that could not finish tried, found and still needs."""
    calls = [call for call in _calls(state, under) if not call.reused]
    found = [_with_result(state, call) for call in calls if call.state == "done"]
    tried = [_tried(state, call) for call in calls]
    sections = [state.say("unfinished"), f"{state.say('stuck')} {stuck}"]
    if calls:
        sections += [section(state, "tried", tried), section(state, "found", found)]
    return "\n\n".join([*sections, f"{state.say('needed')} {needed}"] if needed else sections)


def rejection_report(state: State, rejection: str, *, under: str = "") -> str:
    """What the user said no to, and what ran all the same. Nothing is broken, so nothing is needed."""
    calls = [call for call in _calls(state, under) if call.ran]
    lines = [_with_result(state, call) if call.state == "done" else _tried(state, call) for call in calls]
    return f"{rejection}\n\n{section(state, 'done_before', lines)}"


def declined_under(state: State, scope: str) -> list[str]:
    """The calls that the user declined in a scope, each with their reason, in words for them."""
    declined = []
    for call in _calls(state, scope):
        if was_declined(call):
            asked = state.log.questions_under(call.reused or call.key)
            answers = [state.log.stored(QuestionAnswered, each.key) for each in asked]
        elif not (answers := [*rejections_of_programs(state, call)]):
            continue
        reason = next((answered.reason for answered in answers if answered and answered.reason), "")
        shown = describe_call(call.tool, call.args, 120)
        declined.append(state.say("you_declined_because" if reason else "you_declined", call=shown, reason=reason))
    return declined


def rejections_of_programs(state: State, call: CallView | ToolFinished) -> Iterator[QuestionAnswered]:
    """The no that ended a call which runs a program of its own, as a routine does."""
    for event in state.log.events if call.error == "refused" and call.ran else ():
        is_no = isinstance(event, QuestionAnswered) and event.answer is False
        if is_no and _keys.is_inside(event.key, call.key) and _keys.name_of(event.key) == "review":
            assert isinstance(event, QuestionAnswered)
            yield event


def writes_of_rejected_plans(state: State, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, str]]:
    """The tool and the call of each write in a plan that the user said no to, unless that tool was called later."""
    last_called = {call.tool: call.seq for call in state.view.calls.values() if call.ran}
    for event in state.log.events:
        if not (isinstance(event, QuestionAnswered) and event.answer is False and is_wanted(event.key)):
            continue
        subject = subject_of(state.view.asked[event.question_id])
        if isinstance(subject, PlanApproval) and not event.withdrawn:
            for step in subject.plan.get("steps", ()):
                if step.get("id") in subject.writes and last_called.get(step["tool"], 0) < event.seq:
                    yield step["tool"], describe_call(step["tool"], step.get("args") or {})


def _calls(state: State, under: str) -> list[CallView]:
    return [call for key, call in state.view.calls.items() if _keys.is_within(key, under)]


def _tried(state: State, call: CallView) -> str:
    named = _named(state, call)
    if was_declined(call):
        return state.say("call_declined", call=named)
    if call.error:
        # Where the runtime stopped a call, its message goes on to tell the model what to do instead.
        why = call.message if call.ran else call.message.partition(". ")[0]
        return state.say("call_failed", call=named, why=clip(why, 200))
    return state.say("call_unknown", call=named) if call.state != "done" and call.effect != "read" else named


def _with_result(state: State, call: CallView) -> str:
    return f"{_named(state, call)} = {clip(as_text(call.value), 200)}"


def _named(state: State, call: CallView) -> str:
    shown = describe_call(call.tool, call.args, 120)
    return shown if call.proposed is None else state.say("call_edited", call=shown)


def section(state: State, title: str, lines: list[str]) -> str:
    lines = [
        state.say("times", line=line, count=count) if count > 1 else line for line, count in Counter(lines).items()
    ]
    if not lines:
        return f"{state.say(title)} {state.say('nothing')}"
    more = [state.say("more", count=len(lines) - _MAX_LINES)] if len(lines) > _MAX_LINES else []
    return "\n- ".join([state.say(title), *lines[-_MAX_LINES:], *more])
