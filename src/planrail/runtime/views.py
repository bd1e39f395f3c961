"""Calls and results as text of a bounded size."""

from collections.abc import Sequence

from planrail._json import as_text
from planrail._text import clip
from planrail.conversation import describe_call as describe_call
from planrail.events import ToolFinished

_LEAST_CHARS_PER_LINE = 120


def describe_calls(calls: Sequence[ToolFinished], limit: int) -> str:
    """A line for each call with its result or error."""
    lines = [
        f"{describe_call(call.tool, call.args)} -> "
        + (f"failed: {call.message}" if call.error else clip(as_text(call.value), limit))
        for call in calls
    ]
    return fit_lines(lines, limit)


def fit_lines(lines: Sequence[str], limit: int) -> str:
    """Share `limit` characters among lines: short ones stay whole, and if there are too many the oldest go."""
    kept = list(lines[-max(limit // _LEAST_CHARS_PER_LINE, 1) :])
    room = limit
    for place, index in enumerate(sorted(range(len(kept)), key=lambda index: len(kept[index]))):
        kept[index] = clip(kept[index], max(room // (len(kept) - place), 1))
        room -= len(kept[index])
    left_out = len(lines) - len(kept)
    return "\n".join([f"({left_out} earlier lines are left out)", *kept] if left_out else kept)
