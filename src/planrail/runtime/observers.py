"""Who hears of a run's events."""

import asyncio
import inspect
import logging
from collections.abc import Callable

from planrail._secrets import error_trace
from planrail.events import Event

OnEvent = Callable[[Event], object]

observers: list[OnEvent] = []
_listening: set[object] = set()
"""Async listeners under way, which the event loop alone would not keep alive."""
_log = logging.getLogger("planrail")


def add_observer(callback: OnEvent) -> None:
    """Hear every event of every run in this process, with the run's `RunStarted` at the start of each attempt."""
    if callback not in observers:
        observers.append(callback)


def remove_observer(callback: OnEvent) -> None:
    if callback in observers:
        observers.remove(callback)


def notify(listener: OnEvent, event: Event) -> None:
    """A broken display must not stop a run between a write and its record."""
    try:
        outcome = listener(event)
        if inspect.isawaitable(outcome):
            task = asyncio.ensure_future(outcome)
            _listening.add(task)
            task.add_done_callback(_listening.discard)
    except Exception as error:
        _log.error("An event listener failed on %s\n%s", event.type, error_trace(error))
