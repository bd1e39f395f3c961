"""One workflow for each run. It holds no state of the run: it only sees to it that a worker drives the run when due."""

from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from planrail.fleet.jobs import CREATE, DRIVE, ID_PREFIX, WAKE, WORKFLOW, WorkflowInput

FIRST_CHECK_SECONDS = 2.0
LAST_CHECK_SECONDS = 300.0

_UNTIL_IT_WORKS = RetryPolicy(initial_interval=timedelta(seconds=0.5), maximum_interval=timedelta(seconds=10))


@workflow.defn(name=WORKFLOW, sandboxed=False)
class RunWorkflow:
    def __init__(self) -> None:
        self._woken = False

    @workflow.signal(name=WAKE)
    def wake(self) -> None:
        self._woken = True

    @workflow.run
    async def run(self, job: WorkflowInput) -> str:
        run_id = job.run_id or workflow.info().workflow_id.removeprefix(ID_PREFIX)
        if job.order:
            await workflow.execute_activity(
                CREATE,
                args=[run_id, job],
                start_to_close_timeout=timedelta(minutes=2),
                retry_policy=_UNTIL_IT_WORKS,
            )
        pause = FIRST_CHECK_SECONDS
        while True:
            self._woken = False
            status: str = await workflow.execute_activity(
                DRIVE,
                run_id,
                start_to_close_timeout=timedelta(days=30),  # The run's own limits bound it.
                heartbeat_timeout=timedelta(seconds=job.heartbeat_seconds),
                retry_policy=_UNTIL_IT_WORKS,
            )
            if status not in ("waiting", "running") and not self._woken:
                return status
            # The timer covers a lost signal, and an answer that went straight into the journal.
            with suppress(TimeoutError):
                await workflow.wait_condition(lambda: self._woken, timeout=pause)
            pause = FIRST_CHECK_SECONDS if self._woken else min(pause * 2, LAST_CHECK_SECONDS)
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(WorkflowInput(run_id, job.heartbeat_seconds))
