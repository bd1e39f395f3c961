"""Attempts at runs that a server or a worker makes in the background, where no caller would see an error."""

import asyncio
from collections.abc import Iterable

from planrail.events import RunEnded
from planrail.journal import Journal, RunView
from planrail.runtime.driver import INTERRUPTED

_RETURN_SECONDS = 5


async def interrupt(attempts: Iterable["asyncio.Task[object]"]) -> None:
    """Stop attempts and leave their runs "interrupted", for whoever goes on with them."""
    tasks = list(attempts)
    for task in tasks:
        task.cancel(INTERRUPTED)
    await asyncio.gather(*tasks, return_exceptions=True)


async def let_return(attempt: "asyncio.Task[object] | None") -> None:
    """A quick client can act on an attempt's last event before its task has returned."""
    if attempt:
        await asyncio.wait([attempt], timeout=_RETURN_SECONDS)


async def record_failure(journal: Journal, run_id: str, reason: str, *, force: bool = False) -> None:
    """End a run that cannot be driven as "failed", or whoever watches it would wait for ever."""
    attempt = await journal._claim(run_id, force=force)
    try:
        await attempt.append(RunEnded(status="failed", error=reason, usage=RunView.fold(attempt.events).usage))
    finally:
        await attempt.release()
