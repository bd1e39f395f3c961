"""Two results that must not pass for a success's value: a failure that a write returned, and one that was lost."""

from dataclasses import replace

from planrail import _keys
from planrail._json import LostResult, as_text
from planrail._phrases import Phrases
from planrail._text import clip
from planrail.conversation import describe_call
from planrail.events import RunStarted, ToolFinished, ValueRecorded
from planrail.journal.ledger import reports_failure
from planrail.results import CallView
from planrail.runtime.event_log import EventLog

_FAILURE_CHARS = 2000


def has_returned_failure(started: RunStarted, call: ToolFinished | CallView) -> bool:
    """Whether a write returned an object that says that it failed. An older run went past that, and replays so."""
    return call.effect == "write" and reports_failure(call.args, call.value) and started.key_scheme >= 3


def as_if_raised(finished: ToolFinished) -> ToolFinished:
    """The call as it would be if its tool had raised the failure that it returned."""
    return replace(finished, error="tool_error", message=clip(as_text(finished.value), _FAILURE_CHARS))


async def note_given_to_code(log: EventLog, failure: ToolFinished) -> None:
    """Store that a workflow got this failure as a value. Nothing shows whether Python code then looks at it."""
    await log.append_once(ValueRecorded(key=_keys.follow_up(failure.key, "to_code"), name="planrail:to_code"))


def was_given_to_code(log: EventLog, failure: CallView) -> bool:
    return log.stored(ValueRecorded, _keys.follow_up(failure.key, "to_code")) is not None


def lost_result(say: Phrases, finished: ToolFinished) -> LostResult:
    return LostResult(say("result_lost", call=describe_call(finished.tool, finished.args, 120)))
