"""A worker: the activities that drive runs, and the sweep for runs that Temporal does not know of."""

import asyncio
import json
import logging
import time
from contextlib import suppress
from dataclasses import asdict
from datetime import timedelta
from importlib import import_module
from typing import Any

from temporalio import activity
from temporalio.worker import PollerBehaviorSimpleMaximum
from temporalio.worker import Worker as TemporalWorker

from planrail import events as ev
from planrail._secrets import error_message, error_trace
from planrail.agent import Agent
from planrail.errors import JournalError, PlanrailError, RunConflict, RunNotFound, UsageError
from planrail.fleet.jobs import CREATE, DRIVE, Submission, WorkflowInput
from planrail.fleet.temporal import Temporal, TemporalError
from planrail.fleet.workflow import RunWorkflow
from planrail.journal import Attempt, Journal, RunSummary, RunView
from planrail.journal.store import Store
from planrail.messages import ChatModel
from planrail.plans import Plan
from planrail.questions.kinds import can_approve_in_advance
from planrail.results import OVER, Question, Status
from planrail.runtime.driver import INTERRUPTED
from planrail.serving.served_agent import record_failure

MAX_STALLED_ATTEMPTS = 20

_log = logging.getLogger("planrail.fleet")
_PROGRESS = (ev.ModelReplied, ev.ToolFinished, ev.QuestionAnswered, ev.RunEnded)

PAUSE_SECONDS = 2.0
BATCH = 100


class _DueRunsOnly(Store):
    """`Agent.resume` would revive a run that was cancelled a moment after the worker looked. This refuses it."""

    async def claim(self, run_id: str, **options: Any) -> Attempt:
        attempt = await super().claim(run_id, **options)
        if RunView.fold(attempt.events).ended:
            await attempt.release()
            raise RunConflict(f"The run {run_id!r} is not due.")
        return attempt


class Worker:
    def __init__(self, agent: Agent, temporal: Temporal, queue: str, heartbeat_seconds: float) -> None:
        self._journal = Journal(_DueRunsOnly.beside(agent.journal.store))
        self._agent = agent.replace(journal=self._journal)
        self._temporal = temporal
        self._queue = queue
        self._sweep = _Sweep(self._journal, temporal, queue, heartbeat_seconds)

    async def work(self, stop: asyncio.Event, *, concurrency: int, drain_seconds: float) -> None:
        # A wrong setting should stop the worker now, not fail every run that it takes.
        await self._journal.runs(limit=1)
        await self._agent.list_tools()
        _load_sdk(self._agent.model)
        async with self._temporal.client() as client:
            worker = TemporalWorker(
                client,
                task_queue=self._queue,
                workflows=[RunWorkflow],
                activities=[self.drive, self.create],
                max_concurrent_activities=concurrency,
                max_concurrent_workflow_tasks=8,  # A busy worker leaves the rest to others.
                graceful_shutdown_timeout=timedelta(seconds=drain_seconds),
                # These histories are short. Uncached, a waiting run holds no memory here and no tie to this worker.
                max_cached_workflows=0,
                # Each open poll of a frozen worker swallows a task until that times out, so keep them few.
                workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(2),
                activity_task_poller_behavior=PollerBehaviorSimpleMaximum(2),
                build_id="planrail",  # The default hashes every loaded module, which takes seconds.
            )
        running = asyncio.create_task(worker.run())
        stopping = asyncio.create_task(stop.wait())
        sweeping = asyncio.create_task(self._sweep.run())
        _log.info(
            "Serving the queue '%s' at %s, with runs in %s.", self._queue, self._temporal.address, self._journal.name
        )
        try:
            await asyncio.wait([running, stopping, sweeping], return_when=asyncio.FIRST_COMPLETED)
        finally:
            stopping.cancel()
            sweeping.cancel()
            await worker.shutdown()
            try:
                await running
            except RuntimeError as error:
                raise TemporalError(f"The worker stopped: {error}. Check the server and TEMPORAL_NAMESPACE.") from error
        if sweeping.done() and not sweeping.cancelled():
            sweeping.result()

    @activity.defn(name=CREATE)
    async def create(self, run_id: str, job: WorkflowInput) -> None:
        order = job.order
        assert order
        launch = {"fleet": asdict(Submission(self._queue, job.heartbeat_seconds, order.approve))}
        with suppress(RunConflict):  # An earlier try stored it.
            try:
                plan = Plan.parse(order.plan)
                context = json.loads(order.context)
                agent = self._agent.replace(timezone=order.timezone) if order.timezone else self._agent
                await agent.submit(order.task, id=run_id, user=order.user, plan=plan, context=context, launch=launch)
            except UsageError as error:  # The tools have changed since. Leave a run that says so.
                await self._journal.store.create(ev.RunStarted(run_id=run_id, task=order.task, user=order.user))
                await self._fail(run_id, str(error))

    @activity.defn(name=DRIVE)
    async def drive(self, run_id: str) -> str:
        """Drive a run until it ends or waits, and return its status: "running" if another process has it."""
        info = activity.info()
        assert info.heartbeat_timeout
        # A retry means that the last worker fell silent. If it is only frozen, the new epoch fences it off.
        driving = asyncio.create_task(self._drive(run_id, force=info.attempt > 1))
        try:
            while not driving.done():
                await asyncio.wait([driving], timeout=info.heartbeat_timeout.total_seconds() / 4)
                activity.heartbeat()
        except asyncio.CancelledError:
            driving.cancel(INTERRUPTED)
            await asyncio.wait([driving])
            details = activity.cancellation_details()
            if details and details.cancel_requested:  # Someone cancelled the workflow in Temporal.
                await self._journal.cancel(run_id)
            _log.info("%s: handed back", run_id)
            raise
        return driving.result()

    async def _drive(self, run_id: str, *, force: bool) -> str:
        try:
            status = (await self._journal.summary(run_id)).status
            if status in (*OVER, "waiting") or (status == "running" and not force):
                return status
            status = await self._resume(run_id, force=force)
        except RunConflict:
            return "running"
        except RunNotFound:
            _log.warning("%s: not in %s. It was deleted, or submitted to another journal.", run_id, self._journal.name)
            return "missing"
        _log.info("%s: %s", run_id, status)
        return status

    async def _resume(self, run_id: str, *, force: bool) -> Status:
        submission, stalled = _inspect(await self._journal.events(run_id))
        if stalled >= MAX_STALLED_ATTEMPTS:
            reason = f"{stalled} workers in a row stopped before it got any further."
            return await self._fail(run_id, reason, force=force)
        try:
            ask = _approve if submission and submission.approve else None
            return (await self._agent.resume(run_id, ask=ask, force=force)).status
        except JournalError:
            raise  # Temporal tries again until the journal is back.
        except Exception as error:  # Another try would end the same way, and whoever watches would wait for ever.
            _log.debug("%s could not be driven\n%s", run_id, error_trace(error))
            return await self._fail(run_id, error_message(error))

    async def _fail(self, run_id: str, reason: str, *, force: bool = False) -> Status:
        await record_failure(self._journal, run_id, f"The fleet gave up on it: {reason}", force=force)
        return "failed"


def _load_sdk(model: ChatModel) -> None:
    """Import the model's SDK now. On first use, that would hold up the heartbeats of many runs for seconds."""
    if model.name.startswith("anthropic:"):
        with suppress(ImportError):  # The first run says which extra is missing.
            import_module("anthropic")


def _inspect(events: list[ev.Event]) -> tuple[Submission | None, int]:
    """Where a run was submitted, and how many attempts have begun since it last got further."""
    stalled = 0
    for event in events:
        if isinstance(event, _PROGRESS):
            stalled = 0
        elif isinstance(event, ev.RunResumed):
            stalled += 1
    return Submission.of(RunView.fold(events)), stalled


async def _approve(question: Question) -> bool | None:
    return True if can_approve_in_advance(question) else None


class _Sweep:
    """Wakes the runs that are due although Temporal was not told.

    The web page may store answers without a signal, a submitter can die between the journal and Temporal, and
    Temporal can lose its data.
    """

    def __init__(self, journal: Journal, temporal: Temporal, queue: str, heartbeat_seconds: float) -> None:
        self._journal = journal
        self._patience = 1.5 * heartbeat_seconds
        self._temporal = temporal
        self._queue = queue
        self._next_look: dict[tuple[str, int], float] = {}

    async def run(self) -> None:
        while True:
            began = time.monotonic()
            try:
                await self._sweep()
            except PlanrailError as error:
                _log.warning("Could not look for forgotten runs: %s", error)
            # With a long backlog it runs less often, so that it never takes much of the worker's time.
            await asyncio.sleep(min(max(PAUSE_SECONDS, 20 * (time.monotonic() - began)), self._patience))

    async def _sweep(self) -> None:
        runs = [
            run for status in ("interrupted", "queued") for run in await self._journal.runs(status=status, limit=20_000)
        ]
        self._next_look = {_state(run): self._next_look.get(_state(run), self._first_look(run)) for run in runs}
        due = [run for run in runs if self._next_look[_state(run)] <= time.time()]
        for run in sorted(due, key=lambda run: (not _was_answered(run), self._next_look[_state(run)]))[:BATCH]:
            submission = None
            with suppress(JournalError):  # Deleted meanwhile, or damaged.
                submission = Submission.of(RunView.fold(await self._journal.events(run.id)))
            if submission and submission.queue == self._queue:
                await self._temporal.wake(run.id, submission, signal=_was_answered(run))
                self._next_look[_state(run)] = time.time() + 4 * self._patience
            else:
                self._next_look[_state(run)] = float("inf")

    def _first_look(self, run: RunSummary) -> float:
        """When the sweep may first wake a run: late enough that the usual signal has had its chance."""
        return run.updated + (PAUSE_SECONDS if _was_answered(run) else self._patience)


def _state(run: RunSummary) -> tuple[str, int]:
    return run.id, run.last_seq


def _was_answered(run: RunSummary) -> bool:
    return run.status == "queued" and run.last_seq > 1
