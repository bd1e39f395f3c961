"""Following and waking a fleet's run. This needs its journal, but not its agent."""

import logging
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import TYPE_CHECKING

from planrail._extras import require_extra
from planrail.errors import PlanrailError
from planrail.events import Event, RunEnded
from planrail.fleet.jobs import Posting
from planrail.journal import Journal, RunView
from planrail.results import Result
from planrail.runtime.session import stored_result

if TYPE_CHECKING:
    from planrail.fleet.temporal import Temporal

log = logging.getLogger("planrail.fleet")


def open_temporal(address: str | None) -> "Temporal":
    require_extra("temporalio", "fleet")
    from planrail.fleet.temporal import Temporal

    return Temporal(address)


async def follow(journal: Journal, run_id: str) -> AsyncIterator[Event]:
    """A run's events from its first, until it is over or waits for an answer."""
    view = RunView()
    known = (await journal.summary(run_id)).last_seq
    async with aclosing(journal.watch(run_id)) as events:
        async for event in events:
            view.apply(event)
            yield event
            if isinstance(event, RunEnded):
                known = (await journal.summary(run_id)).last_seq
            if view.ended and event.seq >= known:
                return


async def result_of(journal: Journal, run_id: str) -> Result:
    return await stored_result(journal, [event async for event in follow(journal, run_id)])


async def nudge(temporal: "Temporal", run_id: str, posting: Posting) -> None:
    """Tell a run's workflow of a change. The journal has the change already, so a failure only delays it."""
    try:
        await temporal.wake(run_id, posting)
    except PlanrailError as error:
        log.warning("The run %s is stored, and a worker will find it once Temporal is back. %s", run_id, error)
