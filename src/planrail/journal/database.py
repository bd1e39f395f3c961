"""What the journal needs of a database. SQLite and PostgreSQL each fill this in."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

T = TypeVar("T")

Mode = Literal["read", "write", "shared", "durable"]
"""A `write` survives the death of the process. So does a `shared` one, which may wait an instant to share its commit.
A `durable` one survives a power cut as well."""


class Sql(Protocol):
    """Runs one statement of a transaction and returns its rows.

    Statements use `?` for parameters, `{now}` for the database's clock in seconds, `{lock_name}` to
    hold a lock on the text in the column `name` until the commit, `{lock}` after a
    SELECT whose rows must stay as they are, and `{counter}` for a primary key that counts up.
    """

    def __call__(self, statement: str, /, *parameters: Any) -> list[Any]: ...


@dataclass(frozen=True)
class TextSearch:
    """How a database searches the table `planrail_words (rowid, words)`, which `{create_words}` makes."""

    matches: str
    """A condition on `words`, with the query as its parameter."""
    word: str
    prefix: str
    both: str
    """What joins the terms of a query."""
    newest_first: int = 0
    """How many of the newest runs to search before all of them, where a common word is slow to search for in all."""
    purge: str = ""
    """A step of wiping deleted words from the index, where the database does not do that itself."""


class Database(Protocol):
    name: str
    """The path or URL, without a password."""
    text_search: TextSearch

    async def transact(self, work: Callable[[Sql], T], mode: Mode) -> T:
        """Run `work` as one transaction.

        When a commit is in doubt `work` runs again, so it must recognise its own earlier success.
        """

    def transact_blocking(self, work: Callable[[Sql], T], mode: Mode, stop: threading.Event | None = None) -> T:
        """The same from a thread. Setting `stop` ends the retries."""

    async def wipe(self) -> None:
        """Overwrite the old copies of deleted rows, where the database lets us."""

    def close(self) -> None:
        """Give up the connections. The next transaction opens new ones."""


async def transact_in_thread(database: Database, threads: Executor, work: Callable[[Sql], T], mode: Mode) -> T:
    stop = threading.Event()
    future = asyncio.wrap_future(threads.submit(database.transact_blocking, work, mode, stop))
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        stop.set()
        if mode != "read":  # A write left running could land after the caller's next one.
            with suppress(Exception):
                await asyncio.shield(future)
        raise
