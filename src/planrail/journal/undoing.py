"""What a run's events say about its being undone."""

from collections.abc import Iterable, Sequence
from itertools import takewhile

from planrail import _keys
from planrail import events as ev
from planrail._json import digest
from planrail.conversation import describe_call
from planrail.errors import UsageError
from planrail.journal.changes import changes_beyond_the_ledger
from planrail.journal.ledger import Ledger, Write

ROLLBACK = _keys.undo(0)
"""The scope in which an atomic run undoes its own writes."""
UNDO_ID_PREFIX = "undo-"


def undo_run_id(started: ev.RunStarted) -> str:
    """Every undo of a run goes on in this one other run, so two at once meet at its claim."""
    return f"{UNDO_ID_PREFIX}{digest([started.run_id, started.time])[:10]}"


def unfinished_undo(events: Iterable[ev.Event]) -> ev.UndoStarted | None:
    """The undo that the run's next attempt has to go on with, in place of any strategy."""
    latest = None
    for event in events:
        if isinstance(event, ev.UndoStarted | ev.UndoEnded):
            latest = event
    return latest if isinstance(latest, ev.UndoStarted) else None


def possibly_reversed(undo_events: Iterable[ev.Event]) -> set[str]:
    """The attempts that an undo's run has reversed, or may have, since a call of it crashed or was cut off."""
    undos = (write for write in Ledger.fold(undo_events) if write.may_stand and not write.says_it_failed)
    return {_keys.undone_attempt(write.key) for write in undos}


def is_undone(events: Iterable[ev.Event]) -> bool:
    """Whether an undo has begun on the run's writes, so that its results no longer describe the world."""
    return any(isinstance(event, ev.RunUndone | ev.UndoStarted) for event in events)


def before_undo(events: Iterable[ev.Event]) -> list[ev.Event]:
    """What the run did for its task, without what was later done to take that back."""
    return list(takewhile(lambda event: not isinstance(event, ev.RunUndone | ev.UndoStarted), events))


def is_closed(events: Sequence[ev.Event]) -> bool:
    """Whether it has been rolled back, or undone by another run, so that nothing is left for a resume to do."""
    is_undo = isinstance(started := events[0], ev.RunStarted) and started.undoes is not None
    return not is_undo and any(isinstance(event, ev.RunUndone | ev.UndoEnded) for event in events)


def may_stand(write: Write) -> bool:
    """Whether a write has left, or may have left, something to undo."""
    return write.may_stand and not _keys.is_undo_tool(write.tool)


def needs_rollback(events: Sequence[ev.Event], writes: Iterable[Write], ending: ev.RunEnded) -> bool:
    started = events[0]
    assert isinstance(started, ev.RunStarted)
    falls_short = ending.status in ("partial", "failed", "cancelled")
    if not (started.atomic and falls_short) or is_undone(events):
        return False
    inherited = inherited_keys(events)
    standing = [write.key for write in writes if may_stand(write)]
    standing += [change.key for change in changes_beyond_the_ledger(events)]
    return not inherited.issuperset(standing)


def inherited_keys(events: Sequence[ev.Event]) -> set[str]:
    """The keys of the calls that a fork's source started, and the fork has only copied."""
    forked_at = max((event.seq for event in events if isinstance(event, ev.RunForked)), default=0)
    intents = {event.key: event.seq for event in events if isinstance(event, ev.ToolStarted)}
    return {key for key, seq in intents.items() if seq < forked_at}


def cannot_build_on(write: Write | ev.WriteUndone) -> UsageError:
    """The error for a fork that would go on as if an undone write still stood."""
    return UsageError(
        f"A fork cannot build on {describe_call(write.tool, write.args)}, which has been undone. "
        f"Fork the run from before that call, at {write.key!r}, or start a new run."
    )
