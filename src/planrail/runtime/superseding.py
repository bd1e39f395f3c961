"""A new turn waits for the earlier ones that it has stopped, so that it hears how they really ended."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from planrail.errors import RunNotFound
from planrail.events import RunEnded, RunStarted
from planrail.journal import Journal
from planrail.runtime.session import Turn

_PATIENCE_SECONDS = 10.0
"""A turn whose process is stuck is not waited for any longer. Once cancelled, it can start no write."""
_POLL_SECONDS = 0.03


async def stop_live_turns(journal: Journal, started: RunStarted, turns: Sequence[Turn]) -> bool:
    """Wait for their ends, in whichever process they run. Says whether `turns` is now out of date."""
    unsettled = [turn for turn in turns if turn.started.session == started.session and _may_be_live(turn)]
    return any(await asyncio.gather(*(_stop(journal, turn) for turn in unsettled)))


def _may_be_live(turn: Turn) -> bool:
    return not isinstance(turn.events[-1], RunEnded)


async def _stop(journal: Journal, turn: Turn) -> bool:
    run_id = turn.started.run_id
    with suppress(RunNotFound, TimeoutError):
        run = await journal.summary(run_id)
        if run.status not in ("running", "queued", "interrupted"):
            return run.last_seq > turn.events[-1].seq
        await journal.cancel(run_id)  # Its process may have died before it could obey.
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while (await journal.summary(run_id)).status == "running":
                await asyncio.sleep(_POLL_SECONDS)
    return True
