"""The journal's operations, written once for both databases, and `open_journal`."""

import asyncio
import os
import re
import secrets
import threading
import time
import weakref
from collections.abc import AsyncGenerator, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from os import PathLike
from typing import Any, Protocol

from planrail._extras import require_extra
from planrail._text import clip
from planrail.errors import RunConflict, UsageError
from planrail.events import (
    Event,
    ModelFailed,
    ModelReplied,
    RunForked,
    RunStarted,
    RunUndone,
    ToolStarted,
    UndoEnded,
    UndoStarted,
)
from planrail.journal import family, fulltext, leases, memories, rows
from planrail.journal.abridged import read_abridged
from planrail.journal.attempt import Attempt
from planrail.journal.database import Database, Sql
from planrail.journal.erasure import erase_turns
from planrail.journal.family import KEEP, events_for_fork
from planrail.journal.leases import Heartbeat
from planrail.journal.loans import read_loans
from planrail.journal.memories import Memory
from planrail.journal.ownership import ANYONE, Whose, is_visible, require_own_session
from planrail.journal.questions import AlreadyAnswered, answer_events
from planrail.journal.requests import RequestReader
from planrail.journal.routine_uses import Uses, count_uses
from planrail.journal.rows import MAX_NAME_CHARS, RunSummary, check_name, storable
from planrail.journal.schema import FIRST_WITH_USERS, stored_version
from planrail.journal.shelf import SHELF
from planrail.journal.sqlite import MEMORY, SqliteDatabase
from planrail.journal.steering import new_steer, store_steer
from planrail.journal.superseding import stop_earlier_turns
from planrail.journal.undoing import UNDO_ID_PREFIX, is_midway, unfinished_undo
from planrail.journal.view import RunState, RunView
from planrail.results import OVER

_STATES = ("queued", "running", "interrupted", "waiting", "completed", "partial", "failed", "cancelled")

_DELETE_BATCH = 200


class Resumer(Protocol):
    async def resume(self, id: str) -> object: ...


class Journal:
    """Every run's events. Get one from `open_journal`; it works from any thread and event loop.

    With `user=`, a method reaches only that user's runs, and with `user=None` only those that have no user.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._heartbeat = Heartbeat(database)
        self._agents: weakref.WeakValueDictionary[str, Resumer] = weakref.WeakValueDictionary()
        """By the id of a run that waits, the agent of this process that could roll it back."""

    def __repr__(self) -> str:
        return f"Journal({self.name!r})"

    @property
    def name(self) -> str:
        """The path, or the URL without its password."""
        return self._database.name

    async def _create(self, started: RunStarted, *, relative: str | None = None) -> None:
        """Store a new run as "queued", in the family of `relative`. Raises `RunConflict` if its id is taken.

        A turn of a session is given its `earlier` turns, and stops those that could still write.
        Raises `ForeignSession` if someone else began its session.
        """
        started.time = started.time or time.time()
        await self._insert(started.run_id, started, [], created=started.time, source=relative)
        started.seq = 1

    async def _claim(
        self,
        run_id: str,
        *,
        force: bool = False,
        known: Sequence[Event] = (),
        on_cancel: Callable[[], None] | None = None,
        on_lost: Callable[[], None] | None = None,
    ) -> Attempt:
        """Start driving a run under a new epoch. Raises `RunConflict` if a live owner has it, unless `force`.

        The callbacks run on this loop, within about a second of a `cancel` or a takeover anywhere.
        `known` are the run's events up to an end, which are not read again if only answers have followed.
        """
        if self._heartbeat.owner != leases.this_process():  # We are the child of a fork.
            self._heartbeat = Heartbeat(self._database)
        attempt = Attempt(self._database, self._heartbeat, run_id, on_cancel, on_lost)
        await attempt.begin(force=force, known=known)
        return attempt

    async def events(self, run_id: str, *, after: int = 0, user: Whose = ANYONE) -> list[Event]:
        """A run's events in order, from the one after seq `after`. Raises `RunNotFound`."""
        return await self._database.transact(lambda sql: rows.read_events(sql, run_id, after, user), "read")

    async def _abridged(self, run_id: str, names: Collection[str] = (), *, user: Whose = ANYONE) -> list[Event]:
        """The events that tell a run's status and open questions, and check answers to the questions `names`."""
        return await self._database.transact(lambda sql: read_abridged(sql, run_id, names, user), "read")

    async def _started(self, run_id: str) -> RunStarted:
        """A run's first event alone."""

        def work(sql: Sql) -> Event:
            rows.get_run(sql, run_id)
            return rows.read_start(sql, run_id)

        started = await self._database.transact(work, "read")
        assert isinstance(started, RunStarted)
        return started

    async def _requests(self, run_id: str, *, user: Whose = ANYONE) -> RequestReader:
        """A run's model calls, with what each was sent."""
        events = await self.events(run_id, user=user)
        reader = RequestReader(events)
        for lender in await self._turns_before(run_id, events[0].earlier if isinstance(events[0], RunStarted) else ()):
            calls = partial(rows.read_excerpts, run_id=lender, kinds=[ModelReplied, ModelFailed])
            reader.add_parts(await self._database.transact(calls, "read"))
            reader.loans |= await self._database.transact(partial(read_loans, holder=lender), "read")
        return reader

    async def _turns_before(self, run_id: str, earlier: Iterable[str]) -> dict[str, family.Version]:
        """Those of the earlier turns that a run names which are still stored, with the version of each."""
        return await self._database.transact(partial(family.turns_before, run_id=run_id, earlier=[*earlier]), "read")

    async def _excerpts(self, ids: Iterable[str]) -> list[list[Event]]:
        """The events of those of these runs that still exist, with an excerpt for each large result."""
        found = [await self._database.transact(partial(rows.read_excerpts, run_id=run_id), "read") for run_id in ids]
        return [events for events in found if events]

    async def _withdraw(self, run_id: str, last_seq: int, reason: str) -> None:
        """Cancel a run that still waits where it did."""

        def work(sql: Sql) -> None:
            run = rows.get_run(sql, run_id, lock=True).summary
            if (run.status, run.last_seq) == ("waiting", last_seq):
                rows.end_cancelled(sql, run_id, reason)

        await self._database.transact(work, "write")

    async def _begin_undo(self, run_id: str, by: str, last_seq: int) -> bool:
        """Close a run for good, as another is about to undo its writes. False if it has gone on since `last_seq`."""

        def work(sql: Sql) -> bool:
            run = rows.get_run(sql, run_id, lock=True)
            if rows.read_excerpts(sql, run_id, kinds=[RunUndone]):
                return True
            if run.driver or run.summary.last_seq != last_seq:
                return False
            rows.append_unowned(sql, run_id, RunUndone(by=by))
            if run.summary.status not in OVER:
                rows.end_cancelled(sql, run_id)
            return True

        return await self._database.transact(work, "durable")

    async def _annotate(self, run_id: str, events: Sequence[Event]) -> None:
        """Add to a run that `_begin_undo` has closed. A resume that claims it meanwhile lets go at once."""

        def work(sql: Sql) -> bool:
            if rows.get_run(sql, run_id, lock=True).driver:
                return False
            for event in events:
                rows.append_unowned(sql, run_id, event)
            return True

        while not await self._database.transact(work, "write"):
            await asyncio.sleep(0.02)

    async def _owes_rollback(self, run_id: str) -> bool:
        """Whether it is an atomic run that was cancelled while no process was there to undo its writes."""

        def work(sql: Sql) -> bool:
            if not rows.select_runs(sql, "WHERE id = ? AND status IN ('cancelled', 'queued')", run_id):
                return False
            undo = unfinished_undo(rows.read_excerpts(sql, run_id, kinds=[UndoStarted, UndoEnded]))
            return undo is not None and undo.ending is not None

        return await self._database.transact(work, "read")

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
        await self._update_index()
        return await asyncio.to_thread(self._database.transact_blocking, work, "read")

    async def _sessions(self, names: Iterable[str]) -> dict[str, tuple[str, int]]:
        """The first task of each session, and how many turns it has."""
        if not (wanted := list(names)):
            return {}
        statement = (
            "SELECT first.session, first.task, turns FROM planrail_runs AS first JOIN (SELECT min(number) AS number, "
            f"count(*) AS turns FROM planrail_runs WHERE session IN ({', '.join('?' * len(wanted))}) GROUP BY session"
            ") AS sessions ON first.number = sessions.number"
        )
        found = await self._database.transact(lambda sql: sql(statement, *wanted), "read")
        return {session: (task, turns) for session, task, turns in found}

    async def _routine_uses(self) -> dict[str, Uses]:
        return await self._database.transact(count_uses, "read")

    async def _update_index(self) -> None:
        await fulltext.index_all(self._database)

    async def answer(self, run_id: str, answers: Mapping[str, Any], *, user: Whose = ANYONE) -> None:
        """Store answers, by question id, on a run that nobody drives. With none left open it becomes "queued".

        An answer that does not suit its question raises `UsageError`. Giving the same one again has no effect.
        """
        await self._answer(run_id, answers, user=user)

    async def _answer(
        self, run_id: str, answers: Mapping[str, Any], *, user: Whose = ANYONE, as_of: int | None = None
    ) -> None:
        """With `as_of`, raises `RunConflict` if the run has gone past that seq, where an id may mean a new question."""

        def work(sql: Sql) -> None:
            run = rows.get_run(sql, run_id, lock=True, user=user)
            if as_of not in (None, run.summary.last_seq):
                raise RunConflict(f"The run {run_id!r} has gone on meanwhile. Read its questions again.")
            events = read_abridged(sql, run_id, answers)
            try:
                new = answer_events(events, answers)
            except AlreadyAnswered as error:
                raise RunConflict(str(error)) from None
            if new and run.driver:
                raise RunConflict(
                    f"The run {run_id!r} is being driven by {leases.describe(run.driver)}. Answer once it waits."
                )
            for event in new:
                rows.append_unowned(sql, run_id, event)
            if new and RunView.fold([*events, *new]).status == "queued":
                sql("UPDATE planrail_runs SET status = 'queued' WHERE id = ?", run_id)

        await self._database.transact(work, "durable")

    async def _steer(self, run_id: str, text: str, *, user: Whose = ANYONE) -> None:
        """Add the user's words to a run that has not ended, wherever it is driven."""
        await self._database.transact(partial(store_steer, run_id, user, new_steer(text)), "durable")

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
        agent = self._agents.pop(run_id, None)
        if agent and await self._owes_rollback(run_id):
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
        started.earlier = tuple(await self._turns_before(run_id, started.earlier))
        if launch is not None:
            started.launch = dict(launch)
        forked = RunForked(source=run_id, at="" if at is None else str(at), time=time.time())
        fork_id = secrets.token_hex(6) if id is None else id
        started.session = fork_id  # Its own, so that the source's later turns do not remember both versions.
        await self._insert(fork_id, started, [*rest, forked], created=forked.time, source=run_id)
        return fork_id

    async def delete(
        self, ids: Iterable[str] = (), *, older_than: timedelta | None = None, user: Whose = ANYONE
    ) -> int:
        """Delete these runs, and those that have not changed for `older_than`. Returns how many went.

        If one of `ids` is unknown or being driven, none is deleted. Age spares the runs that work or wait.
        An undo that stopped midway goes only with or after the run that it undoes.
        """
        if older_than is not None and older_than < timedelta(0):
            raise UsageError("An age cannot be negative. Use timedelta(0) to delete every run.")
        named = sorted({ids} if isinstance(ids, str) else set(ids))
        count = await self._database.transact(partial(_delete_named, named, user), "write") if named else 0
        SHELF.clear(self, named)
        if older_than is not None:
            cutoff = time.time() - older_than.total_seconds()
            position: int | None = 0
            while position is not None:  # In batches, so that running agents get their turn at the database.
                batch = partial(_delete_old, cutoff, position, user)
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

    async def _insert(
        self, run_id: str, started: RunStarted, rest: list[Event], *, created: float, source: str | None = None
    ) -> None:
        if not (isinstance(run_id, str) and run_id.strip() and len(run_id) <= MAX_NAME_CHARS and run_id.isprintable()):
            raise UsageError(f"{clip(repr(run_id), 60)} cannot be a run's id. Use 1 to 200 printable characters.")
        check_name("session", started.session)
        check_name("user", started.user)
        encoded = [rows.encode(event) for event in (started, *rest)]
        joins = None if rest else started.session  # A fork comes with events, and begins a session of its own.
        columns = [clip(started.task, 500), started.agent, started.model, started.session, started.user or ""]
        inserted = False

        def work(sql: Sql) -> None:
            nonlocal inserted
            if started.session:
                require_own_session(sql, started.session, started.user)
            earlier = family.turns_to_remember(sql, joins) if joins else started.earlier
            sql(
                "INSERT INTO planrail_runs "
                "(id, status, task, agent, model, session, user_id, created, updated, last_seq, family) "
                "VALUES (?, 'queued', ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING",
                run_id,
                *(text and storable(text) for text in columns),
                created,
                created,
                len(encoded),
                family.family_of(sql, started, source),
            )
            if sql("SELECT 1 FROM planrail_events WHERE run_id = ? AND seq = 1", run_id):
                if inserted and rows.holds_event(sql, run_id, len(encoded), encoded[-1].text):
                    return
                raise RunConflict(f"A run with the id {run_id!r} exists already. Resume it, or choose another id.")
            inserted = True
            if joins:
                stop_earlier_turns(sql, joins, run_id)
            if earlier != started.earlier:
                started.earlier = earlier
                encoded[0] = rows.encode(started)
            for seq, row in enumerate(encoded, 1):
                rows.insert_event(sql, run_id, seq, row)
                for piece in row.pieces:
                    rows.insert_piece(sql, run_id, piece)

        await self._database.transact(work, self._heartbeat.write_mode)


def _delete_named(ids: list[str], user: Whose, sql: Sql) -> int:
    for run_id in ids:
        if driver := rows.get_run(sql, run_id, lock=True, user=user).driver:
            raise RunConflict(f"The run {run_id!r} is being driven by {leases.describe(driver)}. Cancel it first.")
        undone = _run_that_needs(sql, run_id)
        if undone and undone not in ids:
            raise RunConflict(
                f"The run {run_id!r} is an undo that stopped midway, and without it a write could be undone twice. "
                f"Finish it with `planrail undo {undone}`, or delete the run {undone!r} with it."
            )
    return _delete(sql, ids)


def _run_that_needs(sql: Sql, run_id: str) -> str | None:
    """The run that this one was undoing when it stopped, if that is still stored."""
    if not run_id.startswith(UNDO_ID_PREFIX):
        return None
    started, *rest = rows.read_excerpts(sql, run_id, kinds=[RunStarted, UndoStarted, UndoEnded, ToolStarted])
    assert isinstance(started, RunStarted)
    is_needed = is_midway(rest) and rows.select_runs(sql, "WHERE id = ?", started.undoes)
    return started.undoes if is_needed else None


def _delete_old(cutoff: float, position: int, user: Whose, sql: Sql) -> tuple[int, int | None]:
    conditions = {"number > ?": position, "updated <= ?": cutoff, **rows.of_user(user)}
    clause = f"WHERE {' AND '.join(conditions)} ORDER BY number LIMIT ? {{lock}}"
    old = rows.select_runs(sql, clause, *conditions.values(), _DELETE_BATCH)
    idle = [row.summary.id for row in old if not row.driver and not _waits(row.summary)]
    unneeded = [run_id for run_id in idle if _run_that_needs(sql, run_id) in (None, *idle)]
    return _delete(sql, unneeded), old[-1].number if old else None


def _waits(run: RunSummary) -> bool:
    """Whether a run waits for an answer or, once it has one, for a process to go on with it."""
    return run.status == "waiting" or (run.status == "queued" and run.last_seq > 1)


def _delete(sql: Sql, ids: list[str]) -> int:
    erase_turns(sql, ids)
    for run_id in ids:
        fulltext.forget(sql, run_id)
        for table in ("planrail_events", "planrail_excerpts", "planrail_pieces"):
            sql(f"DELETE FROM {table} WHERE run_id = ?", run_id)
        sql("DELETE FROM planrail_runs WHERE id = ?", run_id)
    return len(ids)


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
        return Journal(SqliteDatabase(MEMORY))
    scheme = re.match(r"\s*([A-Za-z][\w+.-]+)://", place)
    if (scheme and scheme[1] not in ("postgresql", "postgres")) or "password=" in place.split("?")[0] or "\0" in place:
        raise UsageError('A journal is a file\'s path, ":memory:" or a URL that starts with postgresql://. Use one.')
    place = place.strip() if scheme else os.path.realpath(os.path.expanduser(place))
    with _opening:
        journal = _opened.get(place)
        if journal is None:
            journal = _opened[place] = Journal(_postgres(place) if scheme else SqliteDatabase(place))
        return journal


def _postgres(url: str) -> Database:
    require_extra("psycopg", "fleet")
    from planrail.journal.postgres import PostgresDatabase

    return PostgresDatabase(url)


def _default_path() -> str:
    from platformdirs import user_data_dir

    return os.path.join(user_data_dir("planrail", appauthor=False), "journal.db")
