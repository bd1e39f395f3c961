"""What only this process knows of a write: whether its tool's thread is still at work, or has returned late."""

import asyncio
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any

from planrail import _keys
from planrail.events import ValueRecorded
from planrail.journal.ledger import STILL_AT_WORK, Write

THREAD_WAIT_SECONDS = 5.0
_KEPT_THREADS = 1000

_threads: dict[str, list["Future[Any]"]] = {}
"""By `Write.id`, the threads of sync tools whose result is not in the journal. Python cannot stop a thread."""


def threads_of(write_id: str) -> list["Future[Any]"]:
    """The list to which a write that starts adds its threads."""
    if len(_threads) > _KEPT_THREADS:
        for name, threads in list(_threads.items())[: _KEPT_THREADS // 2]:
            if all(thread.done() for thread in threads):
                _threads.pop(name, None)
    return _threads.setdefault(write_id, [])


def forget_threads(write_id: str) -> None:
    _threads.pop(write_id, None)


def is_alive(write: Write) -> bool:
    return not all(thread.done() for thread in _threads.get(write.id, ()))


def late_result(write: Write) -> "Future[Any] | None":
    """The thread of this write that returned after all."""
    return next((thread for thread in _threads.get(write.id, ()) if thread.done() and not thread.exception()), None)


def may_yet_happen(write: Write) -> bool:
    return is_alive(write) or late_result(write) is not None


async def has_ended(write: Write) -> bool:
    """Wait a while for the write's thread, and say whether it is over."""
    deadline = asyncio.get_running_loop().time() + THREAD_WAIT_SECONDS
    while is_alive(write) and asyncio.get_running_loop().time() < deadline:
        await asyncio.sleep(0.01)
    return not is_alive(write)


def answered_too_early(writes: Iterable[Write]) -> list[ValueRecorded]:
    """For a run that ends, the records that put back in doubt each write whose thread outlived a "retry" or "skip"."""
    return [
        ValueRecorded(
            key=_keys.follow_up(_keys.outcome(write.key, write.attempts), "at_work"),
            name=STILL_AT_WORK,
            value=write.id,
        )
        for write in writes
        if write.doubted and write.state in ("failed", "refused") and may_yet_happen(write)
    ]
