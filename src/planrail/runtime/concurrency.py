"""Concurrency inside a run: tasks that replay in order, parallel branches, and the gate for tool calls."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from inspect import isawaitable
from typing import Any, TypeVar
from weakref import WeakSet

from planrail.errors import Stopped, Waiting

T = TypeVar("T")

MAX_READS_AT_ONCE = 64

_ordered_tasks: "WeakSet[asyncio.Task[Any]]" = WeakSet()


async def maybe_await(value: T | Awaitable[T]) -> T:
    """The result of a function that may be sync or async."""
    return await value if isawaitable(value) else value


def is_ordered() -> bool:
    """False in a task of the user's own making, as by `asyncio.gather`, whose effects may replay in another order."""
    return asyncio.current_task() in _ordered_tasks


def start_task(work: Coroutine[Any, Any, T], *, ordered: bool = False) -> "asyncio.Task[T]":
    task = asyncio.Task(work)  # Not through a task factory, which might start it at once.
    if ordered or is_ordered():
        _ordered_tasks.add(task)
    return task


async def together(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Run everything to its end, so that no result is lost and each question is asked, then raise what matters most."""
    pending = list(work)
    if len(pending) == 1:
        return [await pending[0]]
    outcomes: list[Any] = await asyncio.gather(*map(start_task, pending), return_exceptions=True)
    for kind in (asyncio.CancelledError, Stopped, Waiting, BaseException):
        for outcome in outcomes:
            if isinstance(outcome, kind):
                raise outcome
    return outcomes


async def run_graph(waits_for: Mapping[str, Sequence[str]], work: Callable[[str], Awaitable[None]]) -> None:
    """Run each node once those that it waits for have ended. One that raises holds up only what waits for it."""
    ended = {name: asyncio.Event() for name in waits_for}
    passed: set[str] = set()

    async def run_node(name: str) -> None:
        earlier = [other for other in waits_for[name] if other in ended]
        try:
            for other in earlier:
                await ended[other].wait()
            if passed.issuperset(earlier):
                await work(name)
                passed.add(name)
        finally:
            ended[name].set()

    await together(run_node(name) for name in waits_for)


class Gate:
    """A fair readers-writer lock for tool calls: reads overlap and writes run alone, in order of arrival."""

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
