"""The account of a run that could not finish. The runtime writes it, since the model may be out of reach."""

from planrail._json import as_text
from planrail._text import clip
from planrail.conversation import describe_call
from planrail.journal.view import CallView
from planrail.runtime.state import State

_MAX_LINES = 12


def found_anything(state: State) -> bool:
    return any(call.state == "done" for call in state.view.calls.values())


def give_account(state: State, stuck: str, needed: str, *, under: str = "") -> str:
    """What was tried, what was found, where it stuck and what is needed, from the calls under a scope."""
    calls = [call for key, call in state.view.calls.items() if key.startswith(under) and not call.reused]
    found = [f"{_named(call)} = {clip(as_text(call.value), 200)}" for call in calls if call.state == "done"]
    tried = [_tried(state, call) for call in calls]
    sections = [state.say("unfinished"), f"{state.say('stuck')} {stuck}"]
    if calls:
        sections += [_section(state, "tried", tried), _section(state, "found", found)]
    return "\n\n".join([*sections, f"{state.say('needed')} {needed}"] if needed else sections)


def _tried(state: State, call: CallView) -> str:
    if call.error:
        # Where the runtime stopped a call, its message goes on to tell the model what to do instead.
        why = call.message if call.ran else call.message.partition(". ")[0]
        return state.say("call_failed", call=_named(call), why=clip(why, 200))
    return (
        state.say("call_unknown", call=_named(call)) if call.state != "done" and call.effect != "read" else _named(call)
    )


def _named(call: CallView) -> str:
    return describe_call(call.tool, call.args, 120)


def _section(state: State, title: str, lines: list[str]) -> str:
    lines = list(dict.fromkeys(lines))
    if not lines:
        return f"{state.say(title)} {state.say('nothing')}"
    more = [state.say("more", count=len(lines) - _MAX_LINES)] if len(lines) > _MAX_LINES else []
    return "\n- ".join([state.say(title), *lines[-_MAX_LINES:], *more])
