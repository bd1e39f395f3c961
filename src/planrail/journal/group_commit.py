"""The writes that several runs make in one turn of their event loop share a SQLite transaction."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from planrail.errors import PlanrailError
from planrail.journal.database import Sql

Work = Callable[[Sql], Any]
Outcome = tuple[Any, PlanrailError | None]


class GroupCommit:
    """A commit costs more than the statements in it. Each writer still waits for its own, so none is less safe."""

    def __init__(self) -> None:
        self._groups: dict[asyncio.AbstractEventLoop, dict[asyncio.Future[Outcome | None], Work]] = {}

    def join(self, work: Work, transact: Callable[[Work], Any]) -> "asyncio.Future[Outcome | None]":
        """The work's value and its error, once committed. `None` means that it must be tried again, alone."""
        loop = asyncio.get_running_loop()
        if loop not in self._groups:
            self._groups[loop] = {}
            # This comes before any of the writers can wake, so even a cancelled one keeps the order of its writes.
            loop.call_soon(self._commit, loop, transact)
        future: asyncio.Future[Outcome | None] = loop.create_future()
        self._groups[loop][future] = work
        return future

    def _commit(self, loop: asyncio.AbstractEventLoop, transact: Callable[[Work], Any]) -> None:
        group = self._groups.pop(loop)
        outcomes = [None] * len(group)
        try:
            outcomes = transact(lambda sql: list(map(partial(_apart, sql), group.values())))
        except Exception:  # Alone, each writer waits for a busy file, or meets the fault and reports it.
            pass
        finally:
            for future, outcome in zip(group, outcomes, strict=True):
                if not future.done():
                    future.set_result(outcome)


def _apart(sql: Sql, work: Work) -> Outcome:
    """A writer that is refused takes back its own statements, and no others."""
    sql("SAVEPOINT writer")
    try:
        outcome: Outcome = work(sql), None
    except PlanrailError as error:
        sql("ROLLBACK TO writer")
        outcome = None, error
    sql("RELEASE writer")
    return outcome
