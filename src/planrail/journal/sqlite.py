"""The journal in a SQLite file, which many processes can share."""

import asyncio
import errno
import os
import random
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from planrail.errors import JournalError, PlanrailError
from planrail.journal.database import Mode, Sql, T, TextSearch, transact_in_thread
from planrail.journal.schema import FORMAT_TABLE, FORMAT_VERSION, IS_OUTDATED, OUTDATED, migrate, stored_version

MEMORY = ":memory:"
LOCK_WAIT_SECONDS = 60.0
_WIPE_WAIT_SECONDS = 5.0
"""If another program reads for longer, the log keeps the old pages until the next delete or the last close."""
_GROUP_WAIT_SECONDS = 0.002
"""How long a group of writes may hold up its loop for the heartbeat's thread, before each goes to a thread itself."""

_CREATE_WORDS = "CREATE VIRTUAL TABLE planrail_words USING fts5 (words, tokenize=ascii, detail=none, columnsize=0)"
_REFUSE_EARLIER_FORMATS = (
    f"CREATE TRIGGER planrail_refuse_earlier_formats BEFORE INSERT ON planrail_events WHEN {IS_OUTDATED} "
    f"BEGIN SELECT RAISE(ABORT, '{OUTDATED}'); END"
)

_ELSEWHERE = "Name another file with --journal, journal= or PLANRAIL_JOURNAL."
_FULL = "cannot be written: the disk is full. Free some space, then resume the run."
_READ_ONLY = f"is read-only. Make it and its folder writable. Or: {_ELSEWHERE}"
_FOREIGN = f"is not a Planrail journal, or its header is damaged. It was left as it is. {_ELSEWHERE}"
_PROBLEMS = {
    sqlite3.SQLITE_FULL: _FULL,
    sqlite3.SQLITE_READONLY: _READ_ONLY,
    sqlite3.SQLITE_NOTADB: _FOREIGN,
    sqlite3.SQLITE_CANTOPEN: f"cannot be opened. Check that it is a file that you may read and write. {_ELSEWHERE}",
    sqlite3.SQLITE_IOERR: "cannot be read or written: the disk is full or failing. Check it, then resume the run.",
}

_databases: "weakref.WeakSet[SqliteDatabase]" = weakref.WeakSet()


class _Busy(Exception):
    """Another thread or process is writing."""


class SqliteDatabase:
    """One connection. A transaction runs on the caller's loop unless it would have to wait."""

    text_search = TextSearch(
        matches="planrail_words MATCH ?",
        word='"{}"',
        prefix='"{}"*',
        both=" AND ",
        purge="INSERT INTO planrail_words (planrail_words, rank) VALUES ('merge', -200)",
    )

    def __init__(self, name: str) -> None:
        self.name = name
        self._connection: sqlite3.Connection | None = None
        self._close: Callable[[], object] = lambda: None
        self._inode: int | None = None
        self._lock = threading.RLock()
        self._thread = ThreadPoolExecutor(1, "planrail-journal")
        self._group = _GroupCommit()
        _databases.add(self)

    async def transact(self, work: Callable[[Sql], T], mode: Mode) -> T:
        if mode == "shared" and (outcome := await self._group.join(work, self._transact_group)):
            result: T = outcome[0]
            if outcome[1]:
                raise outcome[1]
            return result
        if mode != "durable" or self.name == MEMORY:
            with suppress(_Busy):
                return self._transact_now(work, mode)
        return await transact_in_thread(self, self._thread, work, mode)

    def _transact_group(self, work: Callable[[Sql], T]) -> T:
        return self._transact_now(work, "write", _GROUP_WAIT_SECONDS)

    def _transact_now(self, work: Callable[[Sql], T], mode: Mode, patience: float = 0) -> T:
        if not self._lock.acquire(timeout=patience):
            raise _Busy
        try:
            return self._try(work, mode)
        finally:
            self._lock.release()

    def transact_blocking(self, work: Callable[[Sql], T], mode: Mode, stop: threading.Event | None = None) -> T:
        # SQLite's own busy timeout would keep the connection from this process's readers meanwhile.
        stop = stop or threading.Event()
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        pause = 0.001
        while True:
            with self._lock, suppress(_Busy):
                return self._try(work, mode)
            if stop.wait(random.uniform(0, pause)) or time.monotonic() > deadline:
                raise self._error("is locked by another program. Close or end that program, then try again.")
            pause = min(pause * 2, 0.02)

    async def wipe(self) -> None:
        """`secure_delete` zeroes a page, but its old copies stay in the write-ahead log until that is emptied."""

        def is_emptied() -> bool:
            with self._lock, suppress(sqlite3.Error):
                return not (
                    self._connection and self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
                )
            return False

        deadline = time.monotonic() + _WIPE_WAIT_SECONDS
        while not await asyncio.to_thread(is_emptied) and time.monotonic() < deadline:
            await asyncio.sleep(0.02)

    def close(self) -> None:
        with self._lock:
            if self.name != MEMORY:
                self._close()
                self._connection = None

    def _try(self, work: Callable[[Sql], T], mode: Mode) -> T:
        try:
            inode = self._current_inode()
            if inode != self._inode:  # The file was deleted or replaced, and writes to the old one would be lost.
                self.close()
            if inode is None and mode == "read":
                with closing(_connect(MEMORY)) as empty:  # Looking at a journal does not create it.
                    migrate(partial(_execute, empty), 0)
                    return _transaction(empty, work, mode)
            return _transaction(self._connection or self._open(), work, mode)
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL):
                raise _Busy from error
            if code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN):
                self.close()  # Reopen next time, in case the permissions have been fixed.
                if mode == "read" and self._is_at_rest():
                    return self._read_unwritable(work)
            if OUTDATED in str(error):
                raise self._error(f"cannot be used: {OUTDATED}.") from error
            damaged = f"is damaged ({error}). Restore it from a backup, or move it away to start a new one."
            raise self._error(_PROBLEMS.get(code, damaged)) from error
        except OSError as error:
            problem = f"cannot be opened: {error.strerror}. {_ELSEWHERE}"
            raise self._error(_FULL if error.errno in (errno.ENOSPC, errno.EDQUOT) else problem) from error

    def _current_inode(self) -> int | None:
        try:
            return 0 if self.name == MEMORY else os.stat(self.name).st_ino
        except FileNotFoundError:
            return None

    def _open(self) -> sqlite3.Connection:
        if self.name != MEMORY:
            _create_private(Path(self.name))
        connection = _connect(self.name)
        try:
            version = _transaction(connection, self._version, "read")
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("PRAGMA fullfsync = ON")
            connection.execute("PRAGMA secure_delete = ON")
            connection.execute("PRAGMA temp_store = MEMORY")
            if version < FORMAT_VERSION:
                _transaction(connection, lambda sql: migrate(sql, self._version(sql)), "write")
        except BaseException:
            connection.close()
            raise
        self._connection = connection
        self._inode = self._current_inode()
        self._close = weakref.finalize(self, _close_when_idle, self._lock, connection)
        return connection

    def _version(self, sql: Sql) -> int:
        tables = [name for (name,) in sql("SELECT name FROM sqlite_master")]
        if tables and FORMAT_TABLE not in tables:
            raise self._error(_FOREIGN)
        return stored_version(sql, self.name) if tables else 0

    def _is_at_rest(self) -> bool:
        return os.path.isfile(self.name) and os.access(self.name, os.R_OK) and not os.path.exists(f"{self.name}-wal")

    def _read_unwritable(self, work: Callable[[Sql], T]) -> T:
        """Read a journal in a folder where SQLite cannot put its side files."""
        try:
            with closing(sqlite3.connect(f"{Path(self.name).as_uri()}?immutable=1", uri=True)) as connection:
                if not self._version(partial(_execute, connection)):  # An older format can be listed and shown.
                    raise self._error(_READ_ONLY)
                return work(partial(_execute, connection))
        except sqlite3.Error as error:
            raise self._error(f"cannot be read ({error}). Copy it to a folder that you may write to.") from error

    def _error(self, problem: str) -> JournalError:
        return JournalError(f"The journal {self.name} {problem}")


Work = Callable[[Sql], Any]
_WorkDone = tuple[Any, PlanrailError | None]


class _GroupCommit:
    """The writes that several runs make in one turn of their event loop share a transaction.

    A commit costs more than the statements in it. Each writer still waits for its own, so none is less safe.
    """

    def __init__(self) -> None:
        self._groups: dict[asyncio.AbstractEventLoop, dict[asyncio.Future[_WorkDone | None], Work]] = {}

    def join(self, work: Work, transact: Callable[[Work], Any]) -> "asyncio.Future[_WorkDone | None]":
        """The work's value and its error, once committed. `None` means that it must be tried again, alone."""
        loop = asyncio.get_running_loop()
        if loop not in self._groups:
            self._groups[loop] = {}
            # This comes before any of the writers can wake, so even a cancelled one keeps the order of its writes.
            loop.call_soon(self._commit, loop, transact)
        future: asyncio.Future[_WorkDone | None] = loop.create_future()
        self._groups[loop][future] = work
        return future

    def _commit(self, loop: asyncio.AbstractEventLoop, transact: Callable[[Work], Any]) -> None:
        group = self._groups.pop(loop)
        outcomes = [None] * len(group)
        try:
            outcomes = transact(lambda sql: list(map(partial(_in_savepoint, sql), group.values())))
        except Exception:  # Alone, each writer waits for a busy file, or meets the fault and reports it.
            pass
        finally:
            for future, outcome in zip(group, outcomes, strict=True):
                if not future.done():
                    future.set_result(outcome)


def _in_savepoint(sql: Sql, work: Work) -> _WorkDone:
    """Run one writer's work in a savepoint, so that its failure undoes only its own statements."""
    sql("SAVEPOINT writer")
    try:
        outcome: _WorkDone = work(sql), None
    except PlanrailError as error:
        sql("ROLLBACK TO writer")
        outcome = None, error
    sql("RELEASE writer")
    return outcome


def _create_private(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    if not path.is_file():
        raise JournalError(f"The journal {path} is not a file. {_ELSEWHERE}")
    if path.stat().st_size == 1:  # SQLite would take it for an empty database and overwrite it.
        raise JournalError(f"The journal {path} {_FOREIGN}")


def _connect(name: str) -> sqlite3.Connection:
    connection = sqlite3.connect(name, timeout=0, isolation_level=None, check_same_thread=False)
    options = connection.execute("PRAGMA compile_options").fetchall()
    if sqlite3.sqlite_version_info < (3, 24) or ("ENABLE_FTS5",) not in options:
        connection.close()
        raise JournalError(
            f"The journal needs SQLite 3.24 or later with FTS5, and this Python has {sqlite3.sqlite_version}. "
            "Use a Python from python.org, uv or conda, or a PostgreSQL journal."
        )
    return connection


def _close_when_idle(lock: threading.RLock, connection: sqlite3.Connection) -> None:
    with lock:
        connection.close()


def _transaction(connection: sqlite3.Connection, work: Callable[[Sql], T], mode: Mode) -> T:
    try:
        if mode == "durable":
            connection.execute("PRAGMA synchronous = FULL")
        connection.execute("BEGIN" if mode == "read" else "BEGIN IMMEDIATE")
        result = work(partial(_execute, connection))
        connection.execute("COMMIT")
        return result
    finally:
        if connection.in_transaction:
            connection.execute("ROLLBACK")
        if mode == "durable":
            connection.execute("PRAGMA synchronous = NORMAL")


def _execute(connection: sqlite3.Connection, statement: str, /, *parameters: Any) -> list[Any]:
    return connection.execute(_translate(statement), parameters).fetchall()


@lru_cache(maxsize=128)
def _translate(statement: str) -> str:
    return (
        statement.replace("{now}", "((julianday('now') - 2440587.5) * 86400)")
        .replace("{lock}", "")
        .replace("{lock_name}", "name")
        .replace("{counter}", "INTEGER PRIMARY KEY")
        .replace("{create_words}", _CREATE_WORDS)
        .replace("{refuse_earlier_formats}", _REFUSE_EARLIER_FORMATS)
    )


# A connection that crosses a fork can corrupt the file, so each is closed first and opened again when needed.
_forking: list[SqliteDatabase] = []


def _before_fork() -> None:
    for database in list(_databases):
        database._lock.acquire()
        _forking.append(database)
        database.close()


def _after_fork(*, in_child: bool) -> None:
    while _forking:
        database = _forking.pop()
        if in_child:
            database._thread = ThreadPoolExecutor(1, "planrail-journal")
        database._lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=partial(_after_fork, in_child=False),
        after_in_child=partial(_after_fork, in_child=True),
    )
