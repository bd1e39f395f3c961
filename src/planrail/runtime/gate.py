"""Reads overlap and writes run alone, in the order in which they arrive."""

import asyncio
from collections import deque

MAX_READS_AT_ONCE = 64


class Gate:
    def __init__(self) -> None:
        self._inside = 0
        self._queue: deque[tuple[int, asyncio.Future[None]]] = deque()

    async def enter(self, *, alone: bool) -> None:
        """Whoever enters must `leave` with the same `alone`."""
        if not self._queue and self._inside + _places(alone) <= MAX_READS_AT_ONCE:
            self._inside += _places(alone)
            return
        admitted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._queue.append((_places(alone), admitted))
        try:
            await admitted
        except asyncio.CancelledError:
            if not admitted.cancelled():
                self._inside -= _places(alone)
            self._admit()
            raise

    def leave(self, *, alone: bool) -> None:
        self._inside -= _places(alone)
        self._admit()

    def _admit(self) -> None:
        while self._queue:
            places, admitted = self._queue[0]
            if not admitted.cancelled():
                if self._inside + places > MAX_READS_AT_ONCE:
                    return
                self._inside += places
                admitted.set_result(None)
            self._queue.popleft()


def _places(alone: bool) -> int:
    return MAX_READS_AT_ONCE if alone else 1
