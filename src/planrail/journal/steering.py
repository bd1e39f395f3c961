"""Stores a steer. It goes straight into the run's events, even under a live owner, so the journal orders it."""

import time

from planrail import _keys
from planrail.errors import RunConflict, UsageError
from planrail.events import Event, QuestionAnswered, QuestionAsked, RunStarted, Steered, UndoEnded, UndoStarted
from planrail.journal import rows
from planrail.journal.database import Sql
from planrail.journal.ownership import Whose
from planrail.journal.undoing import unfinished_undo
from planrail.journal.view import RunView
from planrail.results import APPROVALS, OVER

MAX_STEER_CHARS = 100_000

_KINDS = (RunStarted, Steered, QuestionAsked, QuestionAnswered, UndoStarted, UndoEnded)


def new_steer(text: str) -> Steered:
    if not isinstance(text, str) or not text.strip():
        raise UsageError("The steer is empty or is not text. Say in words what the agent should do differently.")
    if len(text) > MAX_STEER_CHARS:
        raise UsageError(f"The steer is over {MAX_STEER_CHARS:,} characters. Have a tool read the long text instead.")
    return Steered(text=rows.storable(text), time=time.time())


def store_steer(run_id: str, user: Whose, steer: Steered, sql: Sql) -> None:
    """Add the steer and withdraw the open approvals, under the lock that a write's intent takes too."""
    run = rows.get_run(sql, run_id, lock=True, user=user)
    events = rows.read_excerpts(sql, run_id, kinds=_KINDS)
    earlier = [event for event in events if isinstance(event, Steered)]
    if any((each.time, each.text) == (steer.time, steer.text) for each in earlier):
        return  # A commit that was in doubt had gone through.
    _require_steerable(run, events)
    steer.key = _keys.child("", "steer", len(earlier))
    for event in [steer, *map(withdrawal_of, _open_approvals(events))]:
        rows.append_beside_owner(sql, run_id, event)
    if run.summary.status == "waiting" and not RunView.fold(rows.read_excerpts(sql, run_id)).questions:
        sql("UPDATE planrail_runs SET status = 'queued' WHERE id = ?", run_id)


def withdrawal_of(asked: QuestionAsked) -> QuestionAnswered:
    return QuestionAnswered(key=asked.key, question_id=asked.question.id, answer=False, withdrawn=True)


def _require_steerable(run: rows.RunRow, events: list[Event]) -> None:
    started = events[0]
    assert isinstance(started, RunStarted)
    name = f"The run {started.run_id!r}"
    instead = f"Send the words as a new turn of the session {started.session!r}." if started.session else ""
    instead = instead or "Start a new run with the words."
    if run.summary.status in OVER:
        raise RunConflict(f"{name} has ended ({run.summary.status}), so it cannot be steered. {instead}")
    if run.cancelling:
        raise RunConflict(f"{name} is being cancelled, so it cannot be steered. {instead}")
    if started.undoes or unfinished_undo(events):
        raise RunConflict(f"{name} is undoing writes, and no model would read a steer. {instead}")


def _open_approvals(events: list[Event]) -> list[QuestionAsked]:
    asked: dict[str, QuestionAsked] = {}
    for event in events:
        if isinstance(event, QuestionAsked) and event.question.kind in APPROVALS:
            asked[event.key] = event
        elif isinstance(event, QuestionAnswered):
            asked.pop(event.key, None)
    return list(asked.values())
