"""Blocking work beside the event loop."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from typing import Any

Outcome = tuple[Any, BaseException | None]


def in_thread(fn: Callable[[], Any], name: str) -> "asyncio.Future[Outcome]":
    """The function's value and its error, one of them `None`. A `SystemExit` raised in a task would stop the loop.

    Each call gets a daemon thread of its own. With `asyncio.to_thread`, a few stuck tools would use up the pool,
    and one would keep the program from exiting.
    """
    loop = asyncio.get_running_loop()
    future: asyncio.Future[Outcome] = loop.create_future()

    def deliver(outcome: Outcome) -> None:
        if not future.done():
            future.set_result(outcome)

    def call() -> None:
        value, error = None, None
        try:
            value = fn()
        except BaseException as raised:
            error = raised
        with suppress(RuntimeError):  # The loop closed while the call was stuck.
            loop.call_soon_threadsafe(deliver, (value, error))

    threading.Thread(target=copy_context().run, args=(call,), name=f"planrail-{name}", daemon=True).start()
    return future


def first_error(error: BaseException) -> BaseException:
    """The error itself, or the first one inside a task group's."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
