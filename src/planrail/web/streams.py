"""A run as it unfolds: its events for programs, and its board for the page."""

import asyncio
from collections.abc import AsyncGenerator
from time import monotonic

from planrail.events import Event, event_to_data
from planrail.web.board import Board
from planrail.web.protocol import server_event
from planrail.web.runner import Runner

POLL_SECONDS = 0.3
"""How often the journal is read for what other processes have stored."""
FRAME_SECONDS = 0.06


def _encoded(event: Event) -> bytes:
    return server_event(event.type, event_to_data(event), id=event.seq)


async def run_events(runner: Runner, run_id: str, after: int) -> AsyncGenerator[bytes]:
    """Stored events after `after`, with deltas in their places, until the run is neither running nor queued."""
    journal = runner.agent.journal
    with runner.live.listening(run_id) as listener:
        while True:
            going = runner.is_driving(run_id) or (await journal.summary(run_id)).status in ("running", "queued")
            chunks = []
            for event in await journal.events(run_id, after=after):
                chunks += [*map(_encoded, listener.take_unstored(after)), _encoded(event)]
                after = event.seq
            yield b"".join([*chunks, *map(_encoded, listener.take_unstored(after))])
            if not going:
                return
            await listener.wait(POLL_SECONDS)


async def board_changes(runner: Runner, run_id: str) -> AsyncGenerator[bytes]:
    """The whole board, then the rows that change."""
    journal = runner.agent.journal
    board = Board(runner.of)
    drawn = None
    with runner.live.listening(run_id) as listener:
        while True:
            summary = await journal.summary(run_id)
            began = monotonic()
            for event in await journal.events(run_id, after=board.view.last_seq):
                board.apply(event)
            status, live = runner.status(summary, board.view), runner.live.of(run_id)
            state = (status, board.view.last_seq, live.revision, live.error)
            changes = state != drawn and board.changes(status, live)
            drawn, spent = state, monotonic() - began
            yield server_event("board", changes) if changes else b""
            await asyncio.sleep(min(max(FRAME_SECONDS, 4 * spent), 1))  # Watching must not slow the run down.
            await listener.wait(POLL_SECONDS)
