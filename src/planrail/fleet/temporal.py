"""The calls that the fleet makes to Temporal, with its failures turned into ours."""

import logging
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from functools import cache

from temporalio import client as temporal
from temporalio import runtime
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from planrail._json import digest
from planrail._text import clip
from planrail.errors import PlanrailError, UsageError
from planrail.fleet.jobs import ID_PREFIX, WAKE, WORKFLOW, Schedule, Submission, WorkflowInput
from planrail.journal.ownership import Whose, is_visible

_PATIENCE = timedelta(seconds=15)


class TemporalError(PlanrailError):
    """Temporal cannot be reached, or refused a call."""


class Temporal:
    """A connection, made on first use. The namespace, TLS and key come from Temporal's own settings."""

    def __init__(self, address: str | None) -> None:
        try:
            self._settings = ClientConfig.load_client_connect_config()
        except RuntimeError as error:
            raise UsageError(f"Temporal's settings cannot be read: {error}. Check the TEMPORAL_ variables.") from error
        self.address = self._settings["target_host"] = address or self._settings.get("target_host", "localhost:7233")
        self._client: temporal.Client | None = None

    @asynccontextmanager
    async def client(self) -> AsyncIterator[temporal.Client]:
        try:
            self._client = self._client or await temporal.Client.connect(**self._settings, runtime=_runtime())
        except (RuntimeError, ValueError) as error:
            raise TemporalError(
                f"Cannot reach Temporal at {self.address} ({_cause(error)}). Start it with "
                "`temporal server start-dev`, or name yours as HOST:PORT with --temporal or TEMPORAL_ADDRESS."
            ) from error
        try:
            yield self._client
        except RPCError as error:
            raise TemporalError(
                f"Temporal at {self.address} failed: {_cause(error)}. Check the server and TEMPORAL_NAMESPACE."
            ) from error

    async def wake(self, run_id: str, submission: Submission, *, signal: bool = True) -> None:
        """Start the run's workflow unless it is running, and tell it to look at the run now."""
        async with self.client() as client:
            await client.start_workflow(
                WORKFLOW,
                WorkflowInput(run_id, submission.heartbeat_seconds),
                id=ID_PREFIX + run_id,
                task_queue=submission.queue,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                start_signal=WAKE if signal else None,
                rpc_timeout=_PATIENCE,
            )

    async def schedule(self, name: str, job: WorkflowInput, queue: str, when: str | timedelta, timezone: str) -> None:
        """Create a schedule, or replace its user's one of this name."""
        assert job.order
        user = job.order.user
        schedule_id = _schedule_id(name, user)
        # Run ids are shared by all users, so another must not be able to guess the next one and take it.
        run_name = name if user is None else f"{name}-{secrets.token_hex(4)}"
        if isinstance(when, str):
            spec = temporal.ScheduleSpec(cron_expressions=[when], time_zone_name=timezone)
            words = f"{when} {timezone}"
        else:
            spec = temporal.ScheduleSpec(intervals=[temporal.ScheduleIntervalSpec(when)])
            words = f"every {when}"
        schedule = temporal.Schedule(
            action=temporal.ScheduleActionStartWorkflow(WORKFLOW, job, id=ID_PREFIX + run_name, task_queue=queue),
            spec=spec,
            # After an outage, do not make up for days of missed writes in one burst.
            policy=temporal.SchedulePolicy(temporal.ScheduleOverlapPolicy.SKIP, catchup_window=timedelta(hours=1)),
            state=temporal.ScheduleState(note=f"{words}\n{clip(job.order.task, 200)}"),
        )
        async with self.client() as client:
            try:
                with suppress(temporal.ScheduleAlreadyRunningError):
                    await client.create_schedule(schedule_id, schedule, memo={"user": user}, rpc_timeout=_PATIENCE)
                    return
                await client.get_schedule_handle(schedule_id).update(lambda _: temporal.ScheduleUpdate(schedule))
            except RPCError as error:
                if error.status != RPCStatusCode.INVALID_ARGUMENT:
                    raise
                raise UsageError(
                    f"Temporal refused the schedule '{words}': {_cause(error)}. Write cron as five fields, "
                    "such as '0 9 * * MON-FRI', and a time zone such as Asia/Shanghai."
                ) from error

    async def unschedule(self, name: str, user: str | None) -> None:
        async with self.client() as client:
            try:
                await client.get_schedule_handle(_schedule_id(name, user)).delete(rpc_timeout=_PATIENCE)
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise
                whose = "without a user" if user is None else "of this user"
                raise UsageError(f"There is no schedule '{name}' {whose}. `planrail schedules` lists them.") from error

    async def schedules(self, user: Whose) -> list[Schedule]:
        found = []
        async with self.client() as client:
            async for entry in await client.list_schedules(rpc_timeout=_PATIENCE):
                if not entry.id.startswith(ID_PREFIX):
                    continue
                owner = await entry.memo_value("user", None)
                if is_visible(owner, user):
                    name = entry.id.removeprefix(ID_PREFIX).partition("@")[0]
                    note = entry.schedule.state.note if entry.schedule else None
                    when, _, task = (note or "").partition("\n")
                    times = entry.info.next_action_times if entry.info else ()
                    found.append(Schedule(name, task, when, min(times, default=None), owner))
        return sorted(found, key=lambda schedule: (schedule.name, schedule.user or ""))


def _schedule_id(name: str, user: str | None) -> str:
    """Each user has names of their own. No name holds an @, so none can pass for another user's."""
    if not re.fullmatch(r"[\w.-]{1,100}", name):
        raise UsageError(f"{name!r} cannot name a schedule. Use up to 100 letters, digits, '_', '.' and '-'.")
    return ID_PREFIX + (name if user is None else f"{name}@{digest(user)}")


@cache
def _runtime() -> runtime.Runtime:
    """A runtime that logs only errors. By default Temporal prints a warning to stdout for each stale task."""
    forwarding = runtime.LogForwardingConfig(logging.getLogger("temporalio"))
    logs = runtime.LoggingConfig(runtime.TelemetryFilter("ERROR", "ERROR"), forwarding)
    return runtime.Runtime(telemetry=runtime.TelemetryConfig(logs), disable_environment_info=True)


def _cause(error: Exception) -> str:
    """The innermost message of the Rust client's nested errors."""
    messages = re.findall(r'message: "([^"]+)"', str(error))
    return clip(messages[-1] if messages else str(error), 200).rstrip(".")
