"""From a path or a URL to its journal, of which a process has one."""

import os
import re
import threading
import weakref
from os import PathLike

from planrail._extras import require_extra
from planrail.errors import UsageError
from planrail.journal.database import Database
from planrail.journal.sqlite import MEMORY, SqliteDatabase
from planrail.journal.store import Journal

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
