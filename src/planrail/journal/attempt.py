"""The right to append to one run, until it ends or another attempt takes over."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from planrail.errors import RunConflict, Stopped
from planrail.events import Event, QuestionAnswered, RunEnded, RunResumed, Steered, ToolStarted
from planrail.journal import family, fulltext, leases, rows
from planrail.journal.database import Database, Sql
from planrail.journal.leases import Heartbeat
from planrail.journal.requests import RequestWriter
from planrail.journal.view import RunState

_HELD = "id = ? AND epoch = ? AND owner = ?"
_LOCK_IF_HELD = f"SELECT last_seq, cancelling FROM planrail_runs WHERE {_HELD} {{lock}}"


class UnheardSteer(Exception):
    """The run has a steer that an event did not take into account, so the event was not stored."""


class _Cancelling(Exception):
    """Rolls back the intent of a write in a run that has been told to stop."""


class Attempt:
    """One process's turn at driving a run. Get one from `Store.claim`."""

    def __init__(
        self,
        database: Database,
        heartbeat: Heartbeat,
        run_id: str,
        on_cancel: Callable[[], None] | None,
        on_lost: Callable[[], None] | None,
    ) -> None:
        self.run_id = run_id
        self.epoch = 0
        self.events: list[Event] = []
        """Everything stored before this claim."""
        self.answers_since: list[Event] | None = None
        """What has followed the events that its claimant knew, if that is nothing but answers."""
        self.requests = RequestWriter()
        self._database = database
        self._heartbeat = heartbeat
        self._on_cancel = on_cancel
        self._on_lost = on_lost
        self._loop = asyncio.get_running_loop()
        self._turn = asyncio.Lock()
        self._status_before: RunState = "interrupted"
        self._claimed_at = 0
        self._last_seq = 0
        self._steers = 0
        self._news: list[Event] = []
        self._may_have_news = asyncio.Event()
        self._number = -1
        self._active = False
        self._released = False

    async def append(
        self, *events: Event, durable: bool = False, seen: Mapping[str, int] | None = None, heard: int | None = None
    ) -> None:
        """Store events in one commit, and set their `seq` and `run_id`. With `durable`, they survive a power cut too.

        Raises `RunConflict` if another attempt has taken over. A `RunEnded`, which comes last, releases the run.
        With `seen`, raises `UnseenWrite` if a relative has started a write after the seq given for it.
        With `heard`, raises `UnheardSteer` if the run has more steers than that, and an intent raises `Stopped` if the
        run is being cancelled. Both take the same lock as this, so neither can slip in before the commit.
        """
        for event in events:
            event.time = event.time or time.time()
        encoded = [rows.encode(event) for event in events]
        ended = events[-1] if isinstance(events[-1], RunEnded) else None
        loans = list(self.requests.unstored)
        last_seq = 0
        news: list[Event] = []

        def work(sql: Sql) -> bool:
            nonlocal last_seq, news
            if last_seq:  # An earlier try may have committed; the lock waits for its outcome.
                run = rows.get_run(sql, self.run_id, lock=True)
                if rows.holds_event(sql, self.run_id, last_seq, encoded[-1].text):
                    return run.cancelling
            if seen is not None:
                family.require_no_new_writes(sql, self.run_id, seen)
            for loan in loans:  # Before the lock on this run, since a delete locks the older runs first.
                loan.store(sql, self.run_id)
            held = sql(_LOCK_IF_HELD, *self._identity)
            if not held:
                raise RunConflict(
                    f"This process no longer drives the run {self.run_id!r}: it has ended, or another process "
                    f"took it over. See where it stands with `planrail show {self.run_id}`."
                )
            stored, cancelling = held[0]
            news = self._read_news(sql) if stored > self._last_seq else []
            if heard is not None and heard < self._steers + _count_steers(news):
                raise UnheardSteer
            if heard is not None and cancelling and isinstance(events[-1], ToolStarted):
                raise _Cancelling
            last_seq = stored + len(events)
            sql("UPDATE planrail_runs SET last_seq = ?, updated = ? WHERE id = ?", last_seq, time.time(), self.run_id)
            for seq, row in enumerate(encoded, last_seq - len(events) + 1):
                rows.insert_event(sql, self.run_id, seq, row)
            if ended:
                rows.mark_ended(sql, self.run_id, ended)
                if cancelling and ended.status == "waiting":
                    rows.end_cancelled(sql, self.run_id)
            return bool(cancelling)

        async with self._turn:
            for piece in (piece for row in encoded for piece in row.pieces):
                await self._database.transact(partial(rows.insert_piece, run_id=self.run_id, piece=piece), "durable")
            if ended:
                self._stop_listening()
            try:
                cancelling = await self._database.transact(work, "durable" if durable else self._heartbeat.write_mode)
            except UnheardSteer:
                self._note_news(news)
                raise
            except _Cancelling:
                self.notice_cancel()
                raise Stopped("", cancelled=True) from None
            self._note_news(news)
            self._last_seq = last_seq
        for seq, event in enumerate(events, last_seq - len(events) + 1):
            event.run_id = self.run_id
            event.seq = seq
        self.requests.note_stored(loans)
        self._released = self._released or ended is not None
        if cancelling:
            self.notice_cancel()

    async def start_over(self) -> None:
        """Read the run's events again, and go on holding it, after its end was `UnheardSteer`."""
        await self.read_again()
        self._start_listening()

    def _start_from(self, events: list[Event]) -> None:
        self.events = events
        self._last_seq = events[-1].seq
        self._steers = _count_steers(events)
        self._news = []

    def take_news(self) -> list[Event]:
        """The steers and withdrawals that this attempt has come across since it was last asked."""
        news = self._news
        self._news = []
        return news

    async def wait_for_news(self) -> None:
        """Return once the heartbeat has seen the run grow. `take_news` then has what was added."""
        await self._may_have_news.wait()
        async with self._turn:
            self._may_have_news.clear()
            self._note_news(await self._database.transact(self._read_news, "read"))

    def _read_news(self, sql: Sql) -> list[Event]:
        """An append of this attempt's own that was cancelled may have committed all the same, and is no news."""
        found = rows.read_excerpts(sql, self.run_id, self._last_seq, [Steered, QuestionAnswered])
        return [event for event in found if not isinstance(event, QuestionAnswered) or event.withdrawn]

    def _note_news(self, news: list[Event]) -> None:
        if news:
            self._news += news
            self._steers += _count_steers(news)
            self._last_seq = news[-1].seq

    async def relatives(self, seen: Mapping[str, int]) -> list[family.Relative]:
        return await self._database.transact(lambda sql: family.relatives(sql, self.run_id, seen), "read")

    async def release(self) -> None:
        """Give the run up without ending it. If nothing was appended, it gets its earlier status back."""

        def work(sql: Sql) -> None:
            for last_seq, cancelling in sql(_LOCK_IF_HELD, *self._identity):
                status = self._status_before if last_seq == self._claimed_at else "interrupted"
                sql("UPDATE planrail_runs SET owner = NULL, status = ? WHERE id = ?", status, self.run_id)
                if cancelling:
                    rows.end_cancelled(sql, self.run_id)

        self._stop_listening()
        async with self._turn:
            if not self._released:
                await self._database.transact(work, "write")
                self._released = True
        if self._number % fulltext.RUNS_PER_BATCH == 0:
            await fulltext.index_recent(self._database, self._number)

    async def begin(self, *, force: bool, known: Sequence[Event] = ()) -> None:
        owner = self._heartbeat.owner

        def work(sql: Sql) -> bool:
            run = rows.get_run(sql, self.run_id, lock=True)
            if self.epoch and (run.epoch, run.driver) == (self.epoch, owner):
                return run.cancelling
            if run.driver and not force:
                raise RunConflict(
                    f"The run {self.run_id!r} is being driven by {leases.describe(run.driver)}. Wait for it, or stop "
                    f"it with `planrail cancel {self.run_id}`. If that machine is down, try again in "
                    f"{leases.LEASE_SECONDS:.0f} seconds."
                )
            self.answers_since = _answers_since(sql, known[-1]) if _last_epoch(known) == run.epoch else None
            if self.answers_since is None:
                self._read_run(sql)
            else:
                self._start_from([*known, *self.answers_since])
            self.epoch = run.epoch + 1
            self._claimed_at = run.summary.last_seq
            self._number = run.number
            self._status_before = "interrupted" if run.summary.status == "running" else run.summary.status
            sql(
                "UPDATE planrail_runs SET epoch = ?, owner = ?, lease = {now} + ?, status = ?, "
                "unindexed = coalesce(unindexed, last_seq + 1) WHERE id = ?",
                self.epoch,
                owner,
                leases.LEASE_SECONDS,
                "completed" if run.summary.status == "completed" else "running",
                self.run_id,
            )
            return run.cancelling

        try:
            cancelling = await self._database.transact(work, self._heartbeat.write_mode)
        except asyncio.CancelledError:
            await self.release()
            raise
        self._start_listening()
        if cancelling:  # The last owner died before it could obey.
            self.notice_cancel()

    async def read_again(self) -> None:
        await self._database.transact(self._read_run, "read")

    def _read_run(self, sql: Sql) -> None:
        self.answers_since = None
        self._start_from(rows.read_for_replay(sql, self.run_id))
        self.requests = RequestWriter(self.events)

    @property
    def _identity(self) -> tuple[str, int, str]:
        return self.run_id, self.epoch, self._heartbeat.owner

    @property
    def is_abandoned(self) -> bool:
        return self._loop.is_closed()

    def notice_cancel(self) -> None:
        callback = self._on_cancel
        self._on_cancel = None
        self._call_on_loop(callback)

    def notice_length(self, last_seq: int) -> None:
        if last_seq > self._last_seq:
            self._call_on_loop(self._may_have_news.set)

    def notice_loss(self) -> None:
        self._heartbeat.discard(self)
        self._call_on_loop(self._on_lost)

    def _call_on_loop(self, callback: Callable[[], None] | None) -> None:
        if callback:
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(lambda: callback() if self._active else None)

    def _start_listening(self) -> None:
        self._active = True
        self._heartbeat.add(self)

    def _stop_listening(self) -> None:
        self._active = False
        self._heartbeat.discard(self)


def _count_steers(events: list[Event]) -> int:
    return sum(isinstance(event, Steered) for event in events)


def _last_epoch(events: Sequence[Event]) -> int | None:
    """A run that has a later one may have been changed, as it is when a memory is deleted."""
    return next((event.epoch for event in reversed(events) if isinstance(event, RunResumed)), None)


def _answers_since(sql: Sql, ended: Event) -> list[Event] | None:
    events = rows.read_since(sql, ended)
    return events if all(isinstance(each, QuestionAnswered) for each in events or ()) else None
