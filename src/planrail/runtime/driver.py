"""Drives one attempt at a run, from its claim to the event that ends it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from planrail import events as ev
from planrail._json import jsonable
from planrail._secrets import error_message, error_trace
from planrail.errors import Incomplete, JournalError, ModelError, Rejected, ReplayError, RunConflict, Stopped, Waiting
from planrail.journal import Attempt, Journal
from planrail.journal.ledger import note_side_effects
from planrail.journal.questions import answer_events
from planrail.results import Result, Status
from planrail.runtime.conclusion import Outcome
from planrail.runtime.concurrency import start_task
from planrail.runtime.endings import found_anything, partial_report, rejection_report
from planrail.runtime.limits import Limits
from planrail.runtime.listeners import OnEvent, notify, observers
from planrail.runtime.outputs import OutputType
from planrail.runtime.scope import Scope, Setup
from planrail.runtime.session import load_turns, stored_result, with_history
from planrail.runtime.state import Ask, State

INTERRUPTED = "interrupted"
"""`task.cancel(INTERRUPTED)` gives the run up without ending it, so that another process can go on."""

_log = logging.getLogger("planrail")


Job = Callable[[Scope, OutputType | None], Awaitable[Outcome]]
Prepare = Callable[[Sequence[ev.Event]], Awaitable[tuple[Setup, Job]]]


@dataclass(kw_only=True)
class Driver:
    """Claims a run, rebuilds its state from the journal, runs its strategy and stores how that ended."""

    journal: Journal
    limits: Limits
    prepare: Prepare
    ask: Ask | None = None
    on_event: OnEvent | None = None
    output: Any = None
    offline: bool = False
    _state: State | None = None
    _early_stop: BaseException | None = None

    async def drive(self, run_id: str, answers: Mapping[str, Any], *, force: bool = False) -> Result:
        taken_over = RunConflict(f"Another process took over the run {run_id!r}. See `planrail show {run_id}`.")
        attempt = await self.journal._claim(
            run_id,
            force=force,
            on_cancel=lambda: self._abort(Stopped("", cancelled=True)),
            on_lost=lambda: self._abort(taken_over),
        )
        try:
            return await self._drive(attempt, answers)
        finally:
            await attempt.release()

    def _abort(self, reason: BaseException) -> None:
        if self._state:
            self._state.abort(reason)
        else:
            self._early_stop = reason

    async def _drive(self, attempt: Attempt, answers: Mapping[str, Any]) -> Result:
        started, last = attempt.events[0], attempt.events[-1]
        assert isinstance(started, ev.RunStarted)
        output_type = OutputType.of_run(started, self.output)
        new_answers = answer_events(attempt.events, answers) if answers else []
        if isinstance(last, ev.RunEnded) and last.status == "completed":
            result = await stored_result(self.journal, attempt.events)
            return replace(result, output=output_type.read(result.output)) if output_type else result

        setup, job = await self.prepare(attempt.events)
        state = self._state = State(
            attempt,
            await load_turns(self.journal, started, withdraw=True),
            journal=self.journal,
            tools=setup.tools,
            limits=self.limits,
            guards=setup.guards,
            ask=self.ask,
            on_event=self.on_event,
            offline=self.offline,
        )
        state.stop = self._early_stop
        await self._open(state, attempt, setup, new_answers)
        scope = Scope(state, replace(setup, history=tuple(started.history or state.history)))
        return await self._supervise(state, job(scope, output_type), typed=output_type is not None)

    async def _open(self, state: State, attempt: Attempt, setup: Setup, answers: list[ev.Event]) -> None:
        if len(attempt.events) == 1:
            state.publish(state.started)
        else:
            for observer in observers:
                notify(observer, state.started)
            await state.append(ev.RunResumed(epoch=attempt.epoch, model=setup.model.name, retry=state.retries.due))
        if setup.instructions != state.started.instructions:
            state.knowledge.evidence.add_instructions(setup.instructions)
        for event in answers:
            await state.append(event, durable=True)

    async def _supervise(self, state: State, work: Awaitable[Outcome], *, typed: bool) -> Result:
        async def caught() -> Outcome | BaseException:
            state.task = asyncio.current_task()
            state.budget.start_clock(state.abort)
            try:
                try:
                    return await work
                finally:  # A bare `asyncio.gather` leaves its other calls running when one raises.
                    while state.calling and state.stop is None:
                        await asyncio.wait(state.calling.values())
                    await state.flush()
            except BaseException as error:  # Even SystemExit, which would otherwise stop the event loop.
                return _deciding_error(error)
            finally:
                state.task = None
                state.budget.stop_clock()

        task = start_task(caught(), ordered=True)
        try:
            outcome = await asyncio.shield(task)
        except asyncio.CancelledError as cancellation:
            handing_over = cancellation.args == (INTERRUPTED,)
            state.abort(Stopped(INTERRUPTED if handing_over else "", cancelled=True))
            await asyncio.wait([task])
            if not handing_over and not isinstance(state.stop, JournalError):
                await self._end(state, Stopped("", cancelled=True), typed=typed)
            raise
        if state.stop is not None and (not isinstance(outcome, Outcome) or not isinstance(state.stop, Stopped)):
            outcome = state.stop
        if isinstance(outcome, JournalError) or (self.offline and isinstance(outcome, ReplayError)):
            raise outcome
        return await self._end(state, outcome, typed=typed)

    async def _end(self, state: State, outcome: Outcome | BaseException, *, typed: bool) -> Result:
        if isinstance(outcome, Outcome):
            output = outcome.output
            status: Status = "partial" if outcome.shortfall else "completed"
            ended = ev.RunEnded(status=status, output=jsonable(output), error=outcome.shortfall)
            ended.findings, ended.sources = outcome.findings, outcome.sources
        else:
            ended = _early_end(state, outcome)
            if typed and ended.output is not None:  # Prose is not of the promised type.
                ended.error, ended.output = ended.output, None
            output = ended.output
        raised = list(state.findings.values())
        ended.findings = [*raised, *(new for new in ended.findings if new not in raised)]
        if ended.status != "waiting" and not isinstance(outcome, Outcome):
            note_side_effects(ended, state.ledger.of_run(state.started.run_id), state.chinese)
        # After a limit or the model's failure, a resume simply goes on.
        if ended.status in ("partial", "failed") and not isinstance(outcome, Stopped | ModelError | ReplayError):
            ended.retry = state.retries.keys_to_retry(state.events)
        ended.usage = state.budget.with_time(state.view.usage)
        await state.append(ended)
        result = state.view.result
        assert result is not None
        return with_history(replace(result, output=output), state.started, state.history)


def _deciding_error(error: BaseException) -> BaseException:
    """The error that decides how the run ends, where an `asyncio.TaskGroup` raised several."""
    if not isinstance(error, BaseExceptionGroup):
        return error
    errors = [_deciding_error(each) for each in error.exceptions]
    return min(errors, key=lambda each: (not isinstance(each, Stopped), not isinstance(each, Waiting)))


def _early_end(state: State, cause: BaseException) -> ev.RunEnded:
    if isinstance(cause, Waiting):
        return ev.RunEnded(status="waiting", questions=list(state.open_questions.values()))
    if isinstance(cause, KeyboardInterrupt) or (isinstance(cause, Stopped) and cause.cancelled):
        return ev.RunEnded(status="cancelled", error=getattr(cause, "reason", "") or state.say("cancelled"))
    fell_short = isinstance(cause, Stopped | Incomplete)
    if isinstance(cause, Stopped):
        reason, remedy = cause.reason, cause.remedy
    elif isinstance(cause, Incomplete):
        reason, remedy = error_message(cause), state.say("no_progress_remedy")
    else:
        reason = error_message(cause)
        remedy = state.say("resume_remedy")
        _log.info("The run %s failed\n%s", state.started.run_id, error_trace(cause))
    # A run that failed before any call has nothing to add to its error.
    report = partial_report(state, reason, remedy) if fell_short or state.view.calls else None
    if isinstance(cause, Rejected):
        report = rejection_report(state, reason)
    return ev.RunEnded(
        status="partial" if fell_short and found_anything(state) else "failed", output=report, error=reason
    )
