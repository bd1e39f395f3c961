"""Concurrency inside a run: tasks that replay in order, parallel branches, and the gate for tool calls."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from contextvars import copy_context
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
    _raise_what_matters_most(outcomes)
    return outcomes


def _raise_what_matters_most(outcomes: Sequence[object]) -> None:
    for kind in (asyncio.CancelledError, Stopped, Waiting, BaseException):
        for outcome in outcomes:
            if isinstance(outcome, kind):
                raise outcome


class Graph:
    """Runs each node once those that it waits for have ended. One that raises holds up only what waits for it."""

    def __init__(self, waits_for: Mapping[str, Sequence[str]], work: Callable[[str], Awaitable[None]]) -> None:
        self._work = work
        self._places = {name: place for place, name in enumerate(waits_for)}
        self._missing = {name: waits_for.keys() & earlier for name, earlier in waits_for.items()}
        self._followers: dict[str, list[str]] = {name: [] for name in waits_for}
        for name, earlier in self._missing.items():
            for other in earlier:
                self._followers[other].append(name)
        self._due = [name for name, earlier in self._missing.items() if not earlier]

    async def run(self) -> None:
        """If this raises, the next call starts again from the nodes that raised."""
        if len(self._places) == len(self._due) == 1:
            await self._work(self._due[0])
            return
        context = copy_context()
        running: set[asyncio.Task[None]] = set()
        errors: dict[str, BaseException] = {}
        cancellations: list[BaseException] = []

        def start(name: str) -> None:
            task = context.run(start_task, run_node(name))
            running.add(task)
            task.add_done_callback(running.discard)

        async def run_node(name: str) -> None:
            try:
                await self._work(name)
            except BaseException as error:
                errors[name] = error
                return
            for follower in self._followers[name]:
                self._missing[follower].remove(name)
                if not (self._missing[follower] or cancellations):
                    start(follower)

        for name in self._due:
            start(name)
        while running:
            try:
                await asyncio.wait(running)
            except asyncio.CancelledError as cancellation:
                cancellations.append(cancellation)
                for task in running:
                    task.cancel()
        self._due = sorted(errors, key=self._places.__getitem__)
        _raise_what_matters_most([*cancellations, *(errors[name] for name in self._due)])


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
