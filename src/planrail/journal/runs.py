"""What an application may do with its runs: read, answer, cancel, fork and delete them."""

import asyncio
import os
import re
import secrets
import threading
import time
import weakref
from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import suppress
from datetime import timedelta
from functools import partial
from os import PathLike
from typing import Any

from planrail._extras import require_extra
from planrail.errors import RunConflict, UsageError
from planrail.events import Event, RunForked, RunStarted
from planrail.journal import fulltext, memories, rows
from planrail.journal.database import Database, Sql
from planrail.journal.deletion import delete_named, delete_old
from planrail.journal.family import KEEP, events_for_fork
from planrail.journal.memories import Memory
from planrail.journal.ownership import ANYONE, Whose, is_visible
from planrail.journal.rows import RunSummary, storable
from planrail.journal.schema import FIRST_WITH_USERS, stored_version
from planrail.journal.shelf import SHELF
from planrail.journal.sqlite import MEMORY, SqliteDatabase
from planrail.journal.store import Store
from planrail.journal.view import RunState

_STATES = ("queued", "running", "interrupted", "waiting", "completed", "partial", "failed", "cancelled")


class Journal:
    """Every run's events. Get one from `open_journal`; it works from any thread and event loop.

    With `user=`, a method reaches only that user's runs, and with `user=None` only those that have no user.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        """For Planrail's own packages. It is no part of the public API."""
        self._database = store.database

    def __repr__(self) -> str:
        return f"Journal({self.name!r})"

    @property
    def name(self) -> str:
        """The path, or the URL without its password."""
        return self._database.name

    async def events(self, run_id: str, *, after: int = 0, user: Whose = ANYONE) -> list[Event]:
        """A run's events in order, from the one after seq `after`. Raises `RunNotFound`."""
        return await self._database.transact(lambda sql: rows.read_events(sql, run_id, after, user), "read")

    async def watch(self, run_id: str, *, after: int = 0, user: Whose = ANYONE) -> AsyncGenerator[Event, None]:
        """Stored events as they come, from any process. A run can go on after a `RunEnded`, so this never stops."""
        pause = 0.02
        while True:
            events = await self.events(run_id, after=after, user=user)
            for event in events:
                after = event.seq
                yield event
            pause = 0.02 if events else min(pause * 1.5, 0.3)
            await asyncio.sleep(pause)

    async def summary(self, run_id: str, *, user: Whose = ANYONE) -> RunSummary:
        """Raises `RunNotFound`."""
        return await self._database.transact(lambda sql: rows.get_run(sql, run_id, user=user).summary, "read")

    async def runs(
        self,
        *,
        limit: int = 50,
        status: RunState | str | None = None,
        session: str | None = None,
        user: Whose = ANYONE,
        before: str | None = None,
        words: str = "",
        since: float | None = None,
        until: float | None = None,
    ) -> list[RunSummary]:
        """Runs, newest first. For the next page, pass the last one's id as `before`.

        With `words`, those that hold them all. `since` and `until` bound a run's start, in seconds since 1970.
        """
        if status is not None and status not in _STATES:
            raise UsageError(f"No run has the status {status!r}. Use one of: {', '.join(_STATES)}.")
        if limit < 0:
            raise UsageError(f"A limit of {limit} runs is negative. Use 0 or more.")

        def work(sql: Sql) -> list[RunSummary]:
            end = rows.get_run(sql, before, user=user).number if before else 2**62
            conditions: dict[str, Any] = {"number < ?": end}
            if session is not None:  # All its runs are one user's, and its own index is the narrower one.
                conditions["session = ?"] = storable(session)
            elif user is ANYONE or stored_version(sql, self.name) >= FIRST_WITH_USERS:
                conditions |= rows.of_user(user)
            elif user is not None:  # A read-only journal from before there were users.
                return []
            if since is not None:
                conditions["created >= ?"] = since
            if until is not None:
                conditions["created < ?"] = until
            if status is not None:
                # A run stored as "running" is interrupted if its owner has died.
                conditions["status IN (?, 'running')" if status == "interrupted" else "status = ?"] = status
            most = 2**62 if status in ("running", "interrupted") else min(limit, 2**62)
            order = "+number" if status == "interrupted" else "number"  # The plus keeps SQLite to the index by status.
            found = []
            for holds_words, terms in fulltext.conditions(sql, self._database, words, end):
                clause = f"WHERE {' AND '.join(conditions)} {holds_words} ORDER BY {order} DESC LIMIT ?"
                if len(found := rows.select_runs(sql, clause, *conditions.values(), *terms, most)) == most:
                    break
            own = [row.summary for row in found if is_visible(row.summary.user, user)]
            return [run for run in own if status in (None, run.status)][:limit]

        if not words.strip():
            return await self._database.transact(work, "read")
        await self.store.update_index()
        return await asyncio.to_thread(self._database.transact_blocking, work, "read")

    async def answer(self, run_id: str, answers: Mapping[str, Any], *, user: Whose = ANYONE) -> None:
        """Store answers, by question id, on a run that nobody drives. With none left open it becomes "queued".

        An answer that does not suit its question raises `UsageError`. Giving the same one again has no effect.
        """
        await self.store.answer(run_id, answers, user=user)

    async def cancel(self, run_id: str, *, user: Whose = ANYONE) -> None:
        """Cancel a run, wherever it is driven. One that is over stays as it is.

        An atomic run is rolled back by the process that drives it, or by this one if its agent left the run waiting.
        Otherwise `Agent.resume` does that.
        """

        def work(sql: Sql) -> None:
            run = rows.get_run(sql, run_id, lock=True, user=user)
            if run.summary.status == "running":
                sql("UPDATE planrail_runs SET cancelling = 1 WHERE id = ?", run_id)
            elif run.summary.status in ("queued", "waiting", "interrupted"):
                rows.end_cancelled(sql, run_id)

        await self._database.transact(work, "durable")
        SHELF.clear(self, [run_id])
        agent = self.store.waiting_agents.pop(run_id, None)
        if agent and await self.store.owes_rollback(run_id):
            with suppress(RunConflict):  # Another process is at it.
                await agent.resume(run_id)

    async def fork(
        self,
        run_id: str,
        *,
        at: str | int | None = None,
        result: Any = KEEP,
        id: str | None = None,
        launch: Mapping[str, Any] | None = None,
        user: Whose = ANYONE,
    ) -> str:
        """Copy the events before `at` (a step's id, an effect's key or a seq) to a new run, and return its id.

        With `result`, the call at `at` is kept and gives that result. `Agent.resume` goes on from there.
        `launch` replaces the record of how a command built the agent.
        """
        started, *rest = events_for_fork(await self.events(run_id, user=user), at, result)
        assert isinstance(started, RunStarted)
        started.earlier = tuple(await self.store.turns_before(run_id, started.earlier))
        if launch is not None:
            started.launch = dict(launch)
        forked = RunForked(source=run_id, at="" if at is None else str(at), time=time.time())
        fork_id = secrets.token_hex(6) if id is None else id
        started.session = fork_id  # Its own, so that the source's later turns do not remember both versions.
        await self.store.insert(fork_id, started, [*rest, forked], created=forked.time, source=run_id)
        return fork_id

    async def delete(
        self, ids: Iterable[str] = (), *, older_than: timedelta | None = None, user: Whose = ANYONE
    ) -> int:
        """Delete these runs, and those that have not changed for `older_than`. Returns how many went.

        If one of `ids` is unknown or being driven, none is deleted. Age spares the runs that work or wait.
        An undo that stopped midway goes only with or after the run that it undoes. A run's forks stay.
        """
        if older_than is not None and older_than < timedelta(0):
            raise UsageError("An age cannot be negative. Use timedelta(0) to delete every run.")
        given = list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]
        for each in given:
            rows.check_run_id(each)
        named = sorted(set(given))
        count = await self._database.transact(partial(delete_named, named, user), "write") if named else 0
        SHELF.clear(self, named)
        if older_than is not None:
            cutoff = time.time() - older_than.total_seconds()
            position: int | None = 0
            while position is not None:  # In batches, so that running agents get their turn at the database.
                batch = partial(delete_old, cutoff, position, user)
                deleted, position = await self._database.transact(batch, "write")
                count += deleted
                await asyncio.sleep(0.005)
        if count:
            await fulltext.purge(self._database)
        return count

    async def memories(self, *, user: Whose = ANYONE) -> list[Memory]:
        """What agents with `memory=True` have saved, newest first."""
        return await self._database.transact(partial(memories.listing, user), "read")

    async def forget(self, ids: Iterable[str], *, user: Whose = ANYONE) -> int:
        """Delete these memories for good, also from the runs that saved or showed them. Returns how many there were."""
        return await memories.delete(self._database, sorted({ids} if isinstance(ids, str) else set(ids)), user)

    def close(self) -> None:
        """Give up the connections, as happens at exit. Using the journal again opens new ones."""
        SHELF.clear(self)
        self._database.close()


_opened: "weakref.WeakValueDictionary[str, Journal]" = weakref.WeakValueDictionary()
_opening = threading.Lock()


def open_journal(where: str | PathLike[str] | Journal | None = None) -> Journal:
    """The journal at a path, a `postgresql://` URL or `":memory:"`. Nothing is touched until it is used.

    The default is `PLANRAIL_JOURNAL`, else a private file in the user's data folder.
    """
    if isinstance(where, Journal):
        return where
    place = os.fspath(where or os.environ.get("PLANRAIL_JOURNAL") or _default_path())
    if place == MEMORY:
        return Journal(Store(SqliteDatabase(MEMORY)))
    scheme = re.match(r"\s*([A-Za-z][\w+.-]+)://", place)
    if (scheme and scheme[1] not in ("postgresql", "postgres")) or "password=" in place.split("?")[0] or "\0" in place:
        raise UsageError('A journal is a file\'s path, ":memory:" or a URL that starts with postgresql://. Use one.')
    place = place.strip() if scheme else os.path.realpath(os.path.expanduser(place))
    with _opening:
        journal = _opened.get(place)
        if journal is None:
            database = _postgres(place) if scheme else SqliteDatabase(place)
            journal = _opened[place] = Journal(Store(database))
        return journal


def _postgres(url: str) -> Database:
    require_extra("psycopg", "fleet")
    from planrail.journal.postgres import PostgresDatabase

    return PostgresDatabase(url)


def _default_path() -> str:
    from platformdirs import user_data_dir

    return os.path.join(user_data_dir("planrail", appauthor=False), "journal.db")
