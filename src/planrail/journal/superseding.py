"""A new turn stops the earlier turns of its session that could still write, in the transaction that stores it."""

from collections.abc import Sequence
from itertools import dropwhile

from planrail import events as ev
from planrail._phrases import phrase
from planrail._text import is_chinese
from planrail.conversation import describe_call
from planrail.journal import rows
from planrail.journal.database import Sql
from planrail.journal.schema import IS_AT_WORK
from planrail.questions.kinds import PlanApproval, calls_in, subject_of
from planrail.results import APPROVALS, Question

_SAID_BY_THE_USER = (ev.QuestionAnswered, ev.Steered, ev.Superseded)


def stop_earlier_turns(sql: Sql, session: str, new_id: str) -> None:
    """The caller holds the session's lock, so of any number of turns that begin at once only the last is left."""
    at_work = f"WHERE session = ? AND {IS_AT_WORK} AND id <> ? ORDER BY number {{lock}}"
    for run in rows.select_runs(sql, at_work, session, new_id):
        run_id = run.summary.id
        if not run.driver:
            rows.append_unowned(sql, run_id, ev.Superseded(by=new_id))
            rows.end_cancelled(sql, run_id, _reason(rows.read_excerpts(sql, run_id)))
        elif not run.cancelling:
            rows.append_beside_owner(sql, run_id, ev.Superseded(by=new_id))
            sql("UPDATE planrail_runs SET cancelling = 1 WHERE id = ?", run_id)


def _reason(events: Sequence[ev.Event]) -> str:
    """It names the calls that the run had been waiting to make, whatever has been answered since."""
    started = events[0]
    assert isinstance(started, ev.RunStarted)
    chinese = is_chinese(started.task)
    last = next(dropwhile(lambda event: isinstance(event, _SAID_BY_THE_USER), reversed(events)))
    pending = [each for each in last.questions if each.kind in APPROVALS] if isinstance(last, ev.RunEnded) else []
    return withdrawal(pending, chinese) if pending else phrase("stopped_by_a_turn", chinese)


def was_stopped_unbegun(events: Sequence[ev.Event]) -> bool:
    """Whether a newer turn stopped it before it had done anything.

    Its own process may be about to start it, and that cannot be told from a resume on purpose.
    """
    has_done_nothing = all(isinstance(event, ev.Steered | ev.Superseded | ev.RunEnded) for event in events[1:])
    is_over = isinstance(last := events[-1], ev.RunEnded) and last.status == "cancelled"
    return is_over and has_done_nothing and any(isinstance(event, ev.Superseded) for event in events)


def withdrawal(questions: Sequence[Question], chinese: bool) -> str:
    pending = []
    for question in questions:
        subject = subject_of(question)
        calls = [describe_call(call.tool, call.args) for call in calls_in(subject) if call.tool]
        if isinstance(subject, PlanApproval):
            steps = [step for step in subject.plan.get("steps", ()) if step.get("id") in subject.writes]
            calls = [describe_call(step["tool"], step.get("args") or {}) for step in steps if "tool" in step] or calls
        pending += calls or [question.text]
    return phrase("superseded", chinese, pending="; ".join(pending))
