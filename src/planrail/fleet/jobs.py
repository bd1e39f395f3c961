"""What the fleet stores outside a run's own events. Old workflows hold these, so fields are only ever added."""

from dataclasses import dataclass
from datetime import datetime

from planrail.journal import RunView

WORKFLOW = "planrail.run"
DRIVE = "planrail.drive"
CREATE = "planrail.create"
WAKE = "wake"
ID_PREFIX = "planrail-"
"""A run's workflow is named by this and the run's id."""


@dataclass(frozen=True)
class ScheduledPlan:
    """What each run of a schedule does."""

    task: str
    plan: str
    """As JSON text."""
    approve: bool = False
    context: str = "null"
    """As JSON text."""
    user: str | None = None
    timezone: str | None = None
    """With none, a run goes by the zone of the worker's agent."""


@dataclass(frozen=True)
class WorkflowInput:
    """A workflow's input."""

    run_id: str
    heartbeat_seconds: float
    order: ScheduledPlan | None = None
    """From a schedule, whose runs do not exist yet and take their ids from their workflows."""


@dataclass(frozen=True)
class Submission:
    """Where a run was submitted, kept under `fleet` in its `RunStarted.launch`."""

    queue: str
    heartbeat_seconds: float
    approve: bool = False

    @classmethod
    def of(cls, view: RunView) -> "Submission | None":
        """How a run was submitted. `None` for a fork, which must not inherit its source's approval."""
        stored = None if view.forked else view.started.launch.get("fleet")
        return cls(stored["queue"], stored["heartbeat_seconds"], stored["approve"]) if stored else None


@dataclass(frozen=True)
class Schedule:
    """A saved plan that runs at set times. Its runs are named `NAME-TIME`, or `NAME-CODE-TIME` for a user."""

    name: str
    task: str
    when: str
    next_time: datetime | None
    user: str | None = None
