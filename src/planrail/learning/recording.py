"""What a finished run did, as a routine has to do it again."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from planrail import events as ev
from planrail.errors import UsageError
from planrail.journal import Journal, RunView
from planrail.language.dates import stated_clock
from planrail.messages import Message
from planrail.results import CallView
from planrail.runtime.session import history_of, load_turns


@dataclass(frozen=True)
class Program:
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
    programs: list[Program]
    routines: list[tuple[str, dict[str, Any]]]
    """The routines that it called, with their arguments."""
    answers: list[tuple[str, Any]]
    """What it asked the user in words, and was told."""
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
        now=now,
        calls=[call for key, call in view.calls.items() if call.ran and key not in enclosing],
        programs=[
            Program(_own_source(each), (ends[each.key].line or 0) if ends[each.key].error else None)
            for each in events
            if isinstance(each, ev.ProgramStarted) and each.key in ends and not ev.enclosing(each.key, enclosing)
        ],
        routines=[(each.name, each.args) for each in events if isinstance(each, ev.RoutineCalled)],
        answers=[(each.text, view.answers[each.id]) for each in asked],
        output=view.result.output if view.result else None,
        is_completed=view.status == "completed",
    )


def _own_source(program: ev.ProgramStarted) -> str:
    """Without the routines that stand after it."""
    end = min(program.routines.values(), default=None)
    return "\n".join(program.source.split("\n")[: end and end - 1])
