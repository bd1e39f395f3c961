"""Blocking work beside the event loop."""

import asyncio
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

Outcome = tuple[Any, BaseException | None]

_IDLE_SECONDS = 5.0

_idle: list["_Worker"] = []
"""The threads that have nothing to do. Whoever takes one out of here must give it a call."""


def in_thread(fn: Callable[[], Any], name: str) -> "asyncio.Future[Outcome]":
    """The function's value and its error, one of them `None`. A `SystemExit` raised in a task would stop the loop.

    Each call gets a daemon thread at once, idle or new: in a pool of fixed size, stuck calls would starve the others
    and block the program's exit.
    """
    future: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
    try:
        worker = _idle.pop()
    except IndexError:
        worker = _Worker()
        worker.start()
    worker.name = f"planrail-{name}"
    worker.calls.put((partial(copy_context().run, fn), future))
    return future


def first_error(error: BaseException) -> BaseException:
    """The error itself, or the first one inside a task group's."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


class _Worker(threading.Thread):
    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.calls: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Outcome]]] = SimpleQueue()

    def run(self) -> None:
        while True:
            try:
                self._call(*self.calls.get(timeout=_IDLE_SECONDS))
            except Empty:
                with suppress(ValueError):  # It was taken just now, so a call is on its way.
                    return _idle.remove(self)

    def _call(self, fn: Callable[[], Any], future: "asyncio.Future[Outcome]") -> None:
        value, error = None, None
        try:
            value = fn()
        except BaseException as raised:
            error = raised
        _idle.append(self)  # First, so that the caller's next call finds it.
        with suppress(RuntimeError):  # The loop closed while the call was stuck.
            future.get_loop().call_soon_threadsafe(_deliver, future, (value, error))


def _deliver(future: "asyncio.Future[Outcome]", outcome: Outcome) -> None:
    if not future.done():
        future.set_result(outcome)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)  # A child has none of its parent's threads.
