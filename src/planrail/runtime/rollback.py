"""Ends an atomic run that fell short, by undoing its writes."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace

from planrail import events as ev
from planrail._secrets import error_message
from planrail.errors import JournalError, Stopped, Waiting
from planrail.journal.ledger import Ledger
from planrail.journal.undoing import ROLLBACK, needs_rollback
from planrail.results import Result
from planrail.runtime.concurrency import start_task
from planrail.runtime.event_log import EventLog
from planrail.runtime.run_end import early_end, store_end
from planrail.runtime.scope import Scope
from planrail.runtime.state import State
from planrail.runtime.supervising import INTERRUPTED, caught
from planrail.runtime.tool_execution import WRITE_GRACE_SECONDS
from planrail.runtime.undo.jobs import roll_back
from planrail.runtime.undo.overlaps import ToolsByOwner

LoadTools = Callable[[], Awaitable[ToolsByOwner]]


def must_roll_back(log: EventLog, ledger: Ledger, ended: ev.RunEnded) -> bool:
    return log.started.atomic and needs_rollback(log.events, ledger.of_run(log.run_id), ended)


async def begin_rollback(state: State, ending: ev.RunEnded) -> ev.UndoStarted:
    """Stop the strategy's work, and store that the run is to be undone, so that a resume goes on with that."""
    state.control.abort(Stopped("", cancelled=True))
    if state.under_way.running:
        await asyncio.wait(state.under_way.running.values(), timeout=2 * WRITE_GRACE_SECONDS)
    ending = replace(ending, partial_answer="")  # It may speak of writes that are about to be undone.
    begun = ev.UndoStarted(key=ROLLBACK, ending=ending)
    await state.log.append(begun, durable=True)
    return begun


async def finish_rollback(scope: Scope, begun: ev.UndoStarted, tools_by_owner: LoadTools) -> Result:
    """A cancel lets it finish. Only a handover or a second cancel leaves the rest to a resume."""
    task = start_task(_undo_and_end(scope, begun, tools_by_owner), ordered=True)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError as cancellation:
        if cancellation.args != (INTERRUPTED,):
            await asyncio.wait([task])
        raise
    finally:
        scope.control.abort(Stopped(INTERRUPTED, cancelled=True))
        await asyncio.gather(task, return_exceptions=True)


async def _undo_and_end(scope: Scope, begun: ev.UndoStarted, tools_by_owner: LoadTools) -> Result:
    state = scope.state
    events = await state.journal.events(state.log.run_id)

    async def undo() -> ev.RunEnded:
        return await roll_back(scope, events, begun, await tools_by_owner())

    outcome = await caught(state, undo())
    if isinstance(outcome, ev.RunEnded):
        state.log.defer(ev.UndoEnded(key=begun.key))
        return await store_end(state, outcome)
    if state.control.stop is not None or isinstance(outcome, JournalError):
        raise state.control.stop or outcome
    if state.asking.open:
        return await store_end(state, early_end(state, Waiting()))
    owed = state.say("undo_owed", run=state.log.run_id)
    return await store_end(state, ev.RunEnded(status="failed", error=f"{error_message(outcome)} {owed}"))
