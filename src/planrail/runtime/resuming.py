"""What a run's stored events say about how it may go on."""

from collections.abc import Sequence

from planrail import events as ev
from planrail.errors import UsageError
from planrail.journal import RunView
from planrail.journal.superseding import was_stopped_unbegun
from planrail.journal.undoing import cannot_build_on, is_closed, unfinished_undo
from planrail.results import APPROVALS
from planrail.runtime.session import Family


def is_final(started: ev.RunStarted, events: list[ev.Event]) -> bool:
    """Whether a resume only gives the stored result. Raises `UsageError` if it cannot even do that."""
    last = next(event for event in reversed(events) if not isinstance(event, ev.RunUndone | ev.WriteUndone))
    if isinstance(last, ev.RunEnded) and last.status == "completed":
        return True
    if undone := next((event for event in events if isinstance(event, ev.RunUndone)), None):
        raise UsageError(
            f"The run {started.run_id!r} has been undone by the run {undone.by!r}, so it cannot go on "
            "from its results. Start a new run."
        )
    return is_closed(events) or was_stopped_unbegun(events)


def comes_after_a_cancel(answers: Sequence[ev.Event], events: Sequence[ev.Event]) -> bool:
    """A late click on Approve must not revive the run. A resume without it is on purpose, and asks again."""
    if not (isinstance(last := events[-1], ev.RunEnded) and last.status == "cancelled") or unfinished_undo(events):
        return False
    approvals = {each.key for each in events if isinstance(each, ev.QuestionAsked) and each.question.kind in APPROVALS}
    return any(isinstance(each, ev.QuestionAnswered) and each.key in approvals and each.answer for each in answers)


def is_first_attempt(events: Sequence[ev.Event]) -> bool:
    return all(isinstance(event, ev.Steered | ev.Superseded) for event in events[1:])


def has_waited(events: Sequence[ev.Event]) -> bool:
    """Most runs wait once if at all, and keeping those would cost more than their one replay."""
    return any(isinstance(event, ev.RunEnded) and event.status == "waiting" for event in reversed(events))


def last_end(events: Sequence[ev.Event]) -> ev.RunEnded:
    return next(event for event in reversed(events) if isinstance(event, ev.RunEnded))


async def require_inherited_writes(view: RunView, family: Family) -> None:
    """A fork's source may have been undone since the fork was made."""
    if view.forked:
        await family.catch_up()
        if undone := next((write for write in family.ledger.of_run(view.id) if write.undone), None):
            raise cannot_build_on(undone)
