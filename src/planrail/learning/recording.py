"""What a finished run did, as a routine has to do it again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from planrail import _keys
from planrail import events as ev
from planrail.errors import UsageError
from planrail.journal import Journal, RunView
from planrail.journal.undoing import is_undone
from planrail.language.dates import stated_clock
from planrail.language.zones import in_zone
from planrail.messages import Message
from planrail.results import CallView
from planrail.runtime.session import history_of, load_turns


@dataclass(frozen=True)
class RecordedProgram:
    source: str
    failed_at: int | None
    """The line of its error, 0 if that has none, or `None` if it ran to its end."""


@dataclass(frozen=True, kw_only=True)
class Recording:
    task: str
    instructions: str
    history: tuple[Message, ...]
    now: datetime
    """The date that the run went by."""
    calls: list[CallView]
    """The tools' own calls that have a result, without those of agents and routines that only enclose others."""
    programs: list[RecordedProgram]
    routines: list[tuple[str, dict[str, Any]]]
    """The routines that it called, with their arguments."""
    answers: list[tuple[str, Any]]
    """What it asked the user in words, and was told."""
    model_answers: list[dict[str, Any]]
    """What `ask_model` was told, as the journal stores it."""
    output: Any
    is_completed: bool

    @property
    def writes(self) -> list[CallView]:
        """The calls that may have changed something. A tool that declares no effect counts."""
        return [call for call in self.calls if call.effect != "read" and not call.error]


async def load_recording(journal: Journal, run_id: str) -> Recording:
    events = await journal.events(run_id)
    started = events[0]
    assert isinstance(started, ev.RunStarted)
    recording = read_recording(events, started.history or history_of(await load_turns(journal, started)))
    if not recording.is_completed:
        raise UsageError(
            f"The run {run_id} is {(await journal.summary(run_id)).status}, and only a completed run shows how a "
            "request is done. Finish it, or choose another."
        )
    if is_undone(events):
        raise UsageError(f"The run {run_id} was undone, or is an undo, so it does not show how a request is done.")
    if any(isinstance(each, ev.Steered) for each in events):
        raise UsageError(f"The run {run_id} was steered, so its calls do not follow from its request. Choose another.")
    if not recording.calls:
        raise UsageError(f"The run {run_id} called no tool, so it has no work to keep. Choose another.")
    return recording


def read_recording(events: Sequence[ev.Event], history: Sequence[Message] = ()) -> Recording:
    view = RunView.fold(events)
    enclosing = {each.key for each in events if isinstance(each, ev.ToolStarted) and each.nested}
    ends = {each.key: each for each in events if isinstance(each, ev.ProgramEnded)}
    asked = [each for each in view.asked.values() if each.kind == "value" and not each.data and each.id in view.answers]
    recorded = {each.name: each.value for each in reversed(events) if isinstance(each, ev.ValueRecorded)}
    instructions = recorded.get("planrail:instructions", view.started.instructions)
    if clock := recorded.get("planrail:clock"):
        now = datetime.fromisoformat(clock)
    else:
        now = stated_clock(instructions) or datetime.fromisoformat(view.started.now)
    return Recording(
        task=view.started.task,
        instructions=instructions,
        history=tuple(history),
        now=in_zone(now, view.started.timezone),
        calls=list(_calls(view, enclosing)),
        programs=[
            RecordedProgram(each.own_source, (ends[each.key].line or 0) if ends[each.key].error else None)
            for each in events
            if isinstance(each, ev.ProgramStarted) and each.key in ends and not ev.enclosing(each.key, enclosing)
        ],
        routines=[(each.name, each.args) for each in events if isinstance(each, ev.RoutineCalled)],
        answers=[(each.text, view.answers[each.id]) for each in asked],
        model_answers=[
            each.value for each in events if isinstance(each, ev.ValueRecorded) and each.name == "planrail:ask_model"
        ],
        output=view.result.output if view.result else None,
        is_completed=view.status == "completed",
    )


def _calls(view: RunView, enclosing: set[str]) -> Iterator[CallView]:
    """As the run itself saw them. A rehearsal's read counts only where the run then used its result."""
    for key, call in view.calls.items():
        if key in enclosing or _keys.is_in_rehearsal(key):
            continue
        if call.ran:
            yield call
        elif call.effect == "read" and call.reused in view.calls:
            yield replace(call, value=view.calls[call.reused].value)
