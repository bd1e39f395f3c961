"""The journal's inner interface: what the runtime, the servers and the command do to it, and an application may not."""

import asyncio
import time
import weakref
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol, Self

from planrail._text import clip
from planrail.errors import RunConflict, UsageError
from planrail.events import Event, ModelFailed, ModelReplied, RunForked, RunStarted, RunUndone, UndoEnded, UndoStarted
from planrail.journal import family, fulltext, hearsay, leases, memories, rows
from planrail.journal.abridged import read_abridged
from planrail.journal.attempt import Attempt
from planrail.journal.database import Database, Sql
from planrail.journal.forgetting import erase_from_family
from planrail.journal.leases import Heartbeat
from planrail.journal.loans import read_loans
from planrail.journal.ownership import ANYONE, Whose, require_own_session
from planrail.journal.questions import AlreadyAnswered, answer_events, require_as_seen
from planrail.journal.requests import RequestReader
from planrail.journal.routine_uses import Uses, count_uses
from planrail.journal.rows import MAX_NAME_CHARS, check_name, storable
from planrail.journal.steering import new_steer, store_steer
from planrail.journal.superseding import stop_earlier_turns
from planrail.journal.undoing import unfinished_undo
from planrail.journal.view import RunView
from planrail.results import OVER


class Resumer(Protocol):
    async def resume(self, id: str) -> object: ...


class Store:
    """Each operation is written once for both databases. No code outside `journal/` sends SQL or sees `database`."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.waiting_agents: weakref.WeakValueDictionary[str, Resumer] = weakref.WeakValueDictionary()
        """By the id of a run that waits, the agent of this process that could roll it back."""
        self._heartbeat = Heartbeat(database)

    @classmethod
    def beside(cls, other: "Store") -> Self:
        """Another store over the same connections."""
        return cls(other.database)

    async def create(self, started: RunStarted, *, relative: str | None = None) -> None:
        """Store a new run as "queued", in the family of `relative`. Raises `RunConflict` if its id is taken.

        A turn of a session is given its `earlier` turns, and stops those that could still write.
        Raises `ForeignSession` if someone else began its session.
        """
        started.time = started.time or time.time()
        await self.insert(started.run_id, started, [], created=started.time, source=relative)
        started.seq = 1

    async def claim(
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
            self._heartbeat = Heartbeat(self.database)
        attempt = Attempt(self.database, self._heartbeat, run_id, on_cancel, on_lost)
        await attempt.begin(force=force, known=known)
        return attempt

    async def abridged(self, run_id: str, names: Collection[str] = (), *, user: Whose = ANYONE) -> list[Event]:
        """The events that tell a run's status and open questions, and check answers to the questions `names`."""
        return await self.database.transact(lambda sql: read_abridged(sql, run_id, names, user), "read")

    async def of_kinds(self, run_id: str, *kinds: type[Event]) -> list[Event]:
        """A run's events of these kinds, with excerpts for large results. A long run has many of other kinds."""
        return await self.database.transact(partial(rows.read_excerpts, run_id=run_id, kinds=kinds), "read")

    async def started(self, run_id: str) -> RunStarted:
        """A run's first event alone."""

        def work(sql: Sql) -> Event:
            rows.get_run(sql, run_id)
            return rows.read_start(sql, run_id)

        started = await self.database.transact(work, "read")
        assert isinstance(started, RunStarted)
        return started

    async def requests(self, run_id: str, *, user: Whose = ANYONE) -> RequestReader:
        """A run's model calls, with what each was sent."""
        events = await self.database.transact(lambda sql: rows.read_events(sql, run_id, 0, user), "read")
        reader = RequestReader(events)
        for lender in await self.turns_before(run_id, events[0].earlier if isinstance(events[0], RunStarted) else ()):
            calls = partial(rows.read_excerpts, run_id=lender, kinds=[ModelReplied, ModelFailed])
            reader.add_parts(await self.database.transact(calls, "read"))
            reader.loans |= await self.database.transact(partial(read_loans, holder=lender), "read")
        return reader

    async def turns_before(self, run_id: str, earlier: Iterable[str]) -> dict[str, family.Version]:
        """Those of the earlier turns that a run names which are still stored, with the version of each."""
        return await self.database.transact(partial(family.turns_before, run_id=run_id, earlier=[*earlier]), "read")

    async def excerpts(self, ids: Iterable[str]) -> list[list[Event]]:
        """The events of those of these runs that still exist, with an excerpt for each large result."""
        found = [await self.database.transact(partial(rows.read_excerpts, run_id=run_id), "read") for run_id in ids]
        return [events for events in found if events]

    async def withdraw(self, run_id: str, last_seq: int, reason: str) -> None:
        """Cancel a run that still waits where it did."""

        def work(sql: Sql) -> None:
            run = rows.get_run(sql, run_id, lock=True).summary
            if (run.status, run.last_seq) == ("waiting", last_seq):
                rows.end_cancelled(sql, run_id, reason)

        await self.database.transact(work, "write")

    async def begin_undo(self, run_id: str, by: str, last_seq: int) -> bool:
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

        return await self.database.transact(work, "durable")

    async def annotate(self, run_id: str, events: Sequence[Event]) -> None:
        """Add to a run that `begin_undo` has closed. A resume that claims it meanwhile lets go at once."""

        def work(sql: Sql) -> bool:
            if rows.get_run(sql, run_id, lock=True).driver:
                return False
            for event in events:
                rows.append_unowned(sql, run_id, event)
            return True

        while not await self.database.transact(work, "write"):
            await asyncio.sleep(0.02)

    async def owes_rollback(self, run_id: str) -> bool:
        """Whether it is an atomic run that was cancelled while no process was there to undo its writes."""

        def work(sql: Sql) -> bool:
            if not rows.select_runs(sql, "WHERE id = ? AND status IN ('cancelled', 'queued')", run_id):
                return False
            undo = unfinished_undo(rows.read_excerpts(sql, run_id, kinds=[UndoStarted, UndoEnded]))
            return undo is not None and undo.ending is not None

        return await self.database.transact(work, "read")

    async def sessions(self, names: Iterable[str]) -> dict[str, tuple[str, int]]:
        """The first task of each session, and how many turns it has."""
        if not (wanted := list(names)):
            return {}
        statement = (
            "SELECT first.session, first.task, turns FROM planrail_runs AS first JOIN (SELECT min(number) AS number, "
            f"count(*) AS turns FROM planrail_runs WHERE session IN ({', '.join('?' * len(wanted))}) GROUP BY session"
            ") AS sessions ON first.number = sessions.number"
        )
        found = await self.database.transact(lambda sql: sql(statement, *wanted), "read")
        return {session: (task, turns) for session, task, turns in found}

    async def is_fork(self, run_id: str) -> bool:
        return bool(await self.database.transact(lambda sql: rows.read_latest(sql, run_id, RunForked, 1), "read"))

    async def routine_uses(self, *, user: Whose = ANYONE) -> dict[str, Uses]:
        return await self.database.transact(partial(count_uses, user), "read")

    async def update_index(self) -> None:
        await fulltext.index_all(self.database)

    async def answer(
        self,
        run_id: str,
        answers: Mapping[str, Any],
        *,
        user: Whose = ANYONE,
        as_of: int | None = None,
        seen: Mapping[str, str] | None = None,
    ) -> None:
        """With `as_of`, raises `RunConflict` if the run has gone past that seq, where an id may mean a new question.

        `seen` does that for single questions: it has the version of each that was answered.
        """

        def work(sql: Sql) -> None:
            run = rows.get_run(sql, run_id, lock=True, user=user)
            if as_of not in (None, run.summary.last_seq):
                raise RunConflict(f"The run {run_id!r} has gone on meanwhile. Read its questions again.")
            events = read_abridged(sql, run_id, answers)
            require_as_seen(events, seen or {})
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

        await self.database.transact(work, "durable")

    async def steer(self, run_id: str, text: str, *, user: Whose = ANYONE) -> None:
        """Add the user's words to a run that has not ended, wherever it is driven."""
        await self.database.transact(partial(store_steer, run_id, user, new_steer(text)), "durable")

    async def add_hearsay(self, marks: list[int]) -> None:
        await self.database.transact(partial(hearsay.add_marks, marks), "write")

    async def known_hearsay(self, marks: list[int]) -> set[int]:
        return await self.database.transact(partial(hearsay.find_marks, marks), "read")

    async def save_memory(self, memory: memories.StoredMemory) -> str:
        """Gives its id, or that of an equal one that was there already."""
        return await self.database.transact(partial(memories.save, memory), "write")

    async def recall_memories(
        self, user: str | None, request: str, max_matches: int, max_latest: int
    ) -> tuple[list[memories.StoredMemory], list[memories.StoredMemory]]:
        """Those of the user's memories that bear on the request, and the latest ones."""
        return await self.database.transact(partial(memories.recall, user, request, max_matches, max_latest), "read")

    async def find_memory(self, user: str | None, id: str) -> memories.StoredMemory | None:
        return await self.database.transact(partial(memories.find, user, id), "read")

    async def missing_memories(self, ids: list[str]) -> Collection[str]:
        return await self.database.transact(partial(memories.missing, ids), "read")

    async def erase_memories(self, run_id: str, texts: dict[str, str]) -> None:
        """Take deleted memories, given by id, out of the events of this run's family."""
        await erase_from_family(self.database, run_id, texts)

    async def distant_runs(self, run_id: str, known: family.DistantRuns | None) -> family.DistantRuns:
        return await self.database.transact(partial(family.distant_runs, run_id=run_id, known=known), "read")

    async def relative(self, run_id: str, other: str) -> list[family.Relative]:
        """The writes of one other run of this run's family."""
        return await self.database.transact(partial(family.relative, run_id=run_id, other=other, seen={}), "read")

    async def insert(
        self, run_id: str, started: RunStarted, rest: list[Event], *, created: float, source: str | None = None
    ) -> None:
        if not (isinstance(run_id, str) and run_id.strip() and len(run_id) <= MAX_NAME_CHARS and run_id.isprintable()):
            raise UsageError(f"{clip(repr(run_id), 60)} cannot be a run's id. Use 1 to 200 printable characters.")
        if run_id in (".", ".."):
            raise UsageError(f"{run_id!r} cannot be a run's id, since no URL can name it. Choose another.")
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

        await self.database.transact(work, self._heartbeat.write_mode)
