"""Turns what a strategy came to, an outcome or an exception, into the event that ends its run, and stores it."""

import logging

from planrail import events as ev
from planrail._json import jsonable
from planrail._phrases import Phrases
from planrail._secrets import error_message, error_trace
from planrail.errors import Incomplete, ModelError, Rejected, ReplayError, Stopped, ToolsUnavailable, Waiting
from planrail.journal import Attempt
from planrail.journal.ledger import Ledger, note_side_effects
from planrail.journal.threads import answered_too_early
from planrail.results import Result, Status
from planrail.runtime.conclusion import Outcome
from planrail.runtime.endings import partial_report, rejection_report, without_unfinished_routines
from planrail.runtime.event_log import EventLog
from planrail.runtime.kept import KeptAttempt
from planrail.runtime.session import with_history
from planrail.runtime.state import State

_log = logging.getLogger("planrail")


def run_ended(state: State, outcome: Outcome | BaseException, *, can_go_on: bool = True) -> ev.RunEnded:
    if isinstance(outcome, Outcome):
        status: Status = outcome.status_if_short if outcome.shortfall else "completed"
        ended = ev.RunEnded(status=status, output=jsonable(outcome.output), error=outcome.shortfall)
        ended.findings = outcome.findings
        ended.sources = outcome.sources
        ended.typed = outcome.typed
        ended.partial_answer = jsonable(outcome.partial_answer)
    else:
        ended = early_end(state, outcome, can_go_on=can_go_on)
        if state.started.output_schema is not None and ended.output is not None:  # Prose is not of the promised type.
            ended.error = ended.output
            ended.output = None
    if ended.status != "waiting":
        ended.findings = [*ended.findings, *state.steers.unread(state.say.chinese)]
    raised = list(state.log.findings.values())
    ended.findings = [*raised, *(new for new in ended.findings if new not in raised)]
    return ended


def note_what_is_left(
    ended: ev.RunEnded, outcome: Outcome | BaseException, log: EventLog, ledger: Ledger, say: Phrases
) -> None:
    """Add to an ending with no answer what the run has changed, and to a failure which calls a resume tries again."""
    if ended.status != "waiting" and not isinstance(outcome, Outcome):
        for record in answered_too_early(ledger.of_run(log.run_id)):
            log.defer(record)
        note_side_effects(ended, ledger.of_run(log.run_id), say.chinese)
    # After a limit or an outage, a resume simply goes on. An undo tries again by a pass of its own.
    may_retry = not (isinstance(outcome, Stopped | ModelError | ToolsUnavailable | ReplayError) or log.started.undoes)
    if ended.status in ("partial", "failed") and may_retry:
        ended.retry = log.retries.keys_to_retry(log.events)


async def store_end(
    state: State, ended: ev.RunEnded, *, heard: int | None = None, kept: KeptAttempt | None = None
) -> Result:
    ended.usage = state.budget.with_time(state.view.usage)
    await state.log.append(ended, heard=heard)
    result = kept.result_of(ended) if kept else state.view.result
    assert result is not None
    return with_history(result, state.started, state.history)


def early_end(state: State, cause: BaseException, *, can_go_on: bool = True) -> ev.RunEnded:
    say = state.say
    calls = state.view.calls.values()
    if isinstance(cause, Waiting):
        return ev.RunEnded(status="waiting", questions=list(state.asking.open.values()))
    if isinstance(cause, KeyboardInterrupt) or (isinstance(cause, Stopped) and cause.cancelled):
        return ev.RunEnded(status="cancelled", error=getattr(cause, "reason", "") or say("cancelled"))
    fell_short = isinstance(cause, Stopped | Incomplete)
    if isinstance(cause, Stopped):
        reason = cause.reason
        remedy = cause.remedy
    elif isinstance(cause, Incomplete):
        reason = error_message(cause)
        remedy = say("no_progress_remedy")
    else:
        reason = error_message(cause)
        remedy = say("resume_remedy")
        _log.info("The run %s failed\n%s", state.started.run_id, error_trace(cause))
    # A run that failed before any call has nothing to add to its error.
    made = without_unfinished_routines(state.view)
    report = partial_report(say, made, reason, remedy if can_go_on else "") if fell_short or calls else None
    if isinstance(cause, Rejected):
        report = rejection_report(say, calls, reason)
    found_anything = any(call.state == "done" for call in calls)
    return ev.RunEnded(status="partial" if fell_short and found_anything else "failed", output=report, error=reason)


def deciding_error(error: BaseException) -> BaseException:
    """The error that decides how the run ends, where an `asyncio.TaskGroup` raised several."""
    if not isinstance(error, BaseExceptionGroup):
        return error
    errors = [deciding_error(each) for each in error.exceptions]
    return min(errors, key=lambda each: (not isinstance(each, Stopped), not isinstance(each, Waiting)))


def steers_allowed_for(outcome: Outcome | BaseException, attempt: Attempt) -> int | None:
    """An answer must not pass over a steer, and a run must not wait for an approval that one has withdrawn."""
    if isinstance(outcome, Waiting):
        return sum(isinstance(event, ev.Steered) for event in attempt.events)
    return outcome.steers if isinstance(outcome, Outcome) else None
