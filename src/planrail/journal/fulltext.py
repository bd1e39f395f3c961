"""Text search over runs, on SQLite's FTS5 or PostgreSQL's tsvector.

Neither database can split Chinese into words, so both are given the same ready-made terms: whole words, and each
Chinese character alone and with its neighbour. A run's distinct terms are one row of `planrail_words`, or several if
there are very many. Runs are indexed in batches as they end, and whatever is left is indexed before a search.
"""

import asyncio
import json
import logging
import re
import threading
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial, reduce
from itertools import groupby, islice
from operator import add, itemgetter

from planrail._json import from_data
from planrail.errors import JournalError, UsageError
from planrail.events import ProgramStarted
from planrail.journal.database import Database, Sql

RUNS_PER_BATCH = 32
MAX_QUERY_TERMS = 100

_SEARCHED = {
    "run_started": ("task", "agent", "model", "session"),
    "run_ended": ("output", "error"),
    "steered": ("text",),
    "model_failed": ("error",),
    "tool_started": ("tool", "args"),
    "tool_finished": ("tool", "args", "value", "error", "message"),
    "question_asked": ("question.text", "question.data.args", "question.data.plan"),
    "question_answered": ("answer", "reason"),
    "step_changed": ("detail",),
    "subtask_changed": ("task", "detail"),
    "program_started": ("source",),
    "program_ended": ("printed", "error"),
}
"""The fields of each kind of event that a search looks in."""

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
_CHARACTERS = re.compile(f"[{_UNSPACED}]+")
_DECIMAL = re.compile(r"(?<!\d)(?=(\d{1,30})\.(\d{1,30}))")
_WORD = re.compile(f"[^\\W_{_UNSPACED}]{{1,64}}")
_POINT = "\ue000"
"""Stands for a decimal point, so that both databases leave the term whole."""
_ACCENTED = re.compile("[\u00df-\u024f\u0300-\u03ce\u1e00-\u1fff]")
_STROKED = {"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe"}
"""Letters that Unicode does not split into a plain one and a mark."""
_BREAK = re.compile(r"[\s\"，。]")

_SPLIT = "\ue001"
"""Starts each term of a run that has several rows. Only those runs need the slower search, word by word."""
_ROWS_PER_RUN = 2**20
_TERMS_PER_ROW = 3000
"""PostgreSQL allows a row 1 MB, and a write of this size holds up other writers for a few milliseconds."""
_TERMS_REMEMBERED = 200_000
_PIECE_CHARS = 50_000
_PAGE = 100
_SMALL_CHARS = 50_000
"""The most that a run may have stored to be indexed on another run's time."""

_EVENTS = f"FROM planrail_events WHERE run_id = ? AND seq BETWEEN ? AND ? AND type IN {tuple(_SEARCHED)}"
_CAUGHT_UP = (
    "UPDATE planrail_runs SET unindexed = CASE WHEN owner IS NULL AND last_seq = ? THEN NULL "
    "ELSE CAST(? AS INTEGER) END WHERE number = ?"
)

_log = logging.getLogger("planrail.journal")


def conditions(sql: Sql, database: Database, words: str, before: int) -> Iterator[tuple[str, list[str | int]]]:
    """SQL conditions, each starting with AND and with its parameters, for the runs that hold all these words.

    Try them in order. The first may cover only the newest runs; the last covers every run before `before`.
    """
    if not words.strip():
        yield "", []
        return
    dialect = database.text_search
    text = _normalised(words)
    terms = {word: dialect.prefix if _is_prefix(word) else dialect.word for word in _words(text)}
    for characters in _CHARACTERS.findall(text):
        terms |= dict.fromkeys(_pairs(characters) or characters, dialect.word)
    if len(terms) > MAX_QUERY_TERMS:
        raise UsageError(f"The search has more than {MAX_QUERY_TERMS} words. Use a few of the rarer ones.")
    if not terms:  # Punctuation is not indexed.
        return
    select = f"SELECT rowid / {_ROWS_PER_RUN} FROM planrail_words WHERE {dialect.matches}"
    in_any_rows = [form.format(_SPLIT + term) for term, form in terms.items()]
    in_one_row = dialect.both.join(form.format(term) for term, form in terms.items())
    opening = f"AND number IN ({' INTERSECT '.join([select] * len(terms))} UNION ALL {select}"
    last = min(before - 1, sql("SELECT max(number) FROM planrail_runs")[0][0] or 0)
    if 0 < dialect.newest_first < last:
        first = last - dialect.newest_first
        bounds = [_rowids(first)[0], _rowids(last)[1], first]
        yield f"{opening} AND rowid BETWEEN ? AND ?) AND number >= ?", [*in_any_rows, in_one_row, *bounds]
    yield f"{opening})", [*in_any_rows, in_one_row]


def _is_prefix(word: str) -> bool:
    """Whether to match a word as a prefix: "rose" finds "roses", but "A12" must not find "A120"."""
    return len(word) >= 3 and word.isalpha()


def _normalised(text: str) -> str:
    """Without case, and without the accents of Latin and Greek letters, which people often leave out when they type."""
    text = unicodedata.normalize("NFKC", text).casefold()
    return text if text.isascii() else _ACCENTED.sub(lambda letter: _bare(letter[0]), text)


@cache
def _bare(letter: str) -> str:
    parts = unicodedata.normalize("NFD", letter)
    return "".join(_STROKED.get(part, part) for part in parts if not unicodedata.combining(part))


def _words(text: str) -> list[str]:
    """The words to index. A decimal is also a word of its own, so 12.5 does not find every run with a 12 and a 5."""
    return [*_WORD.findall(text), *map(_POINT.join, _DECIMAL.findall(text))]


def _pairs(characters: str) -> list[str]:
    return list(map(add, characters, characters[1:]))


def _rows(texts: Iterable[str], stop: threading.Event) -> Iterator[list[str]]:
    """The distinct terms of the texts, as full rows and then one that is not."""
    seen: set[str] = set()
    row: list[str] = []
    for piece in _pieces(texts):
        if stop.is_set():
            raise InterruptedError
        text = _normalised(" ".join(set(piece.split())))  # No term holds a space, and most words come many times.
        terms = set(_words(text))
        for characters in set(_CHARACTERS.findall(text)):
            terms.update(characters, _pairs(characters))
        row += terms - seen
        if len(seen) < _TERMS_REMEMBERED:
            seen |= terms
        while len(row) >= _TERMS_PER_ROW:
            yield row[:_TERMS_PER_ROW]
            del row[:_TERMS_PER_ROW]
    yield row


def _pieces(texts: Iterable[str]) -> Iterator[str]:
    """The texts in small pieces, since a regular expression holds the GIL until it is done."""
    pending = iter(texts)
    while batch := list(islice(pending, 500)):
        text = "\n".join(batch)
        start = 0
        while start < len(text):
            end = start + _PIECE_CHARS
            gap = _BREAK.search(text, end, end + _PIECE_CHARS)
            end = gap.end() if gap else end
            yield text[start : end if gap else end + 1]  # With no gap, the pair across the cut is kept.
            start = end


def _texts(run_id: str, events: Iterable[tuple[str, str]]) -> Iterator[str]:
    yield run_id
    for kind, stored in events:
        with suppress(ValueError, TypeError):  # A damaged run must not keep the others from being found.
            data = json.loads(stored)
            if kind == ProgramStarted.type:  # A routine's source, with its examples, is not this run's words.
                data["source"] = from_data(ProgramStarted, data).own_source
            pending = [reduce(dict.get, path.split("."), data) for path in _SEARCHED[kind]]
            while pending:
                value = pending.pop()
                if isinstance(value, dict):
                    pending += [*value, *value.values()]
                elif isinstance(value, list):
                    pending += value
                elif value is not None:
                    yield str(value)


@dataclass
class _Pending:
    """A run that has events which the index lacks."""

    number: int
    id: str
    created: float
    first_seq: int
    last_seq: int
    owner: str | None
    events: list[tuple[str, str]] | None = None


def _rowids(number: int) -> tuple[int, int]:
    return number * _ROWS_PER_RUN, (number + 1) * _ROWS_PER_RUN - 1


async def index_recent(database: Database, number: int) -> None:
    """Index the small runs that ended before this one. One transaction for many costs far less than one each."""

    def work() -> None:
        runs = _pending(database, number - 2 * RUNS_PER_BATCH, number)
        _index(database, [run for run in runs if not run.owner], threading.Event(), large_too=False)

    try:
        await asyncio.to_thread(work)
    except JournalError as error:  # The next search meets the same fault, and reports it.
        _log.debug("Indexing failed: %s", error)


async def index_all(database: Database) -> None:
    """Index everything that is stored by now, in short transactions on a thread."""
    stop = threading.Event()

    def work() -> None:
        [(newest,)] = database.transact_blocking(lambda sql: sql("SELECT max(number) FROM planrail_runs"), "read")
        done = 0
        with suppress(InterruptedError):
            while runs := _pending(database, done, newest or 0):
                _index(database, runs, stop, large_too=True)
                done = runs[-1].number

    try:
        await asyncio.to_thread(work)
    finally:
        stop.set()


def _pending(database: Database, after: int, last: int) -> list[_Pending]:
    """A page of the runs to index, oldest first, since FTS5 is fastest with rising rowids."""
    statement = (
        "SELECT number, id, created, unindexed, last_seq, owner FROM planrail_runs WHERE unindexed IS NOT NULL "
        f"AND number > ? AND number <= ? AND (unindexed <= last_seq OR owner IS NULL) ORDER BY number LIMIT {_PAGE}"
    )
    return [_Pending(*row) for row in database.transact_blocking(lambda sql: sql(statement, after, last), "read")]


def _index(database: Database, runs: list[_Pending], stop: threading.Event, *, large_too: bool) -> None:
    def write(work: Callable[[Sql], object]) -> None:
        database.transact_blocking(work, "write", stop)
        time.sleep(0.002)  # Other writers get their turn.

    def read_small(sql: Sql) -> None:
        for run in runs:
            [(size,)] = sql(f"SELECT sum(length(data)) {_EVENTS}", run.id, run.first_seq, run.last_seq)
            is_huge = sql("SELECT 1 FROM planrail_pieces WHERE run_id = ? LIMIT 1", run.id)
            run.events = _read(run, sql) if (size or 0) <= _SMALL_CHARS and not is_huge else None

    def finish(sql: Sql) -> None:
        for run, row in last_rows:
            if _add(run, row, sql):
                sql(_CAUGHT_UP, run.last_seq, run.last_seq + 1, run.number)

    database.transact_blocking(read_small, "read", stop)
    last_rows = []
    for run in runs:
        events = run.events
        if events is None and large_too:
            events = database.transact_blocking(partial(_read, run), "read", stop)
        for row in [] if events is None else _rows(_texts(run.id, events), stop):
            if len(row) < _TERMS_PER_ROW:
                last_rows.append((run, row))
            else:
                write(partial(_add, run, row))
    if last_rows:
        write(finish)


def _read(run: _Pending, sql: Sql) -> list[tuple[str, str]]:
    pieces = sql("SELECT name, data FROM planrail_pieces WHERE run_id = ? ORDER BY name, start", run.id)
    huge = [("tool_finished", "".join(data for _, data in own)) for _, own in groupby(pieces, key=itemgetter(0))]
    return [*sql(f"SELECT type, data {_EVENTS}", run.id, run.first_seq, run.last_seq), *huge]


def _add(run: _Pending, terms: list[str], sql: Sql) -> bool:
    """Add terms to a run's last row, or to a new one. False if the run was deleted, or another process indexed it."""
    unchanged = "SELECT 1 FROM planrail_runs WHERE number = ? AND id = ? AND created = ? AND unindexed = ? {lock}"
    if not sql(unchanged, run.number, run.id, run.created, run.first_seq):
        return False
    rows = {_rowids(run.number)[0]: set(terms)}
    newest = "SELECT rowid, words FROM planrail_words WHERE rowid BETWEEN ? AND ? ORDER BY rowid DESC LIMIT 1"
    for rowid, stored in sql(newest, *_rowids(run.number)):
        old = set(stored.replace("'", "").split())  # PostgreSQL quotes each term.
        was_split = _SPLIT in stored
        marked = {_SPLIT + term for term in terms}
        if len(both := old.union(marked if was_split else terms)) <= _TERMS_PER_ROW:
            rows = {rowid: both}
        else:
            rows = ({} if was_split else {rowid: {_SPLIT + term for term in old}}) | {rowid + 1: marked}
        if rowid in rows:
            sql("DELETE FROM planrail_words WHERE rowid = ?", rowid)
    for rowid, words in rows.items():
        sql("INSERT INTO planrail_words (rowid, words) VALUES (?, ?)", rowid, " ".join(words))
    return True


def forget(sql: Sql, run_id: str) -> None:
    for (number,) in sql("SELECT number FROM planrail_runs WHERE id = ?", run_id):
        sql("DELETE FROM planrail_words WHERE rowid BETWEEN ? AND ?", *_rowids(number))


def index_again(sql: Sql, run_id: str) -> None:
    """For a run whose events were changed. The mark changes too, so that what was read before is not indexed."""
    forget(sql, run_id)
    sql("UPDATE planrail_runs SET unindexed = CASE WHEN unindexed = 1 THEN 0 ELSE 1 END WHERE id = ?", run_id)


async def purge(database: Database) -> None:
    """Rewrite the index without deleted words, a little at a time, and then wipe the pages that held them."""

    def step(sql: Sql) -> bool:
        [(before,)] = sql("SELECT total_changes()")
        sql(database.text_search.purge)
        return bool(sql("SELECT total_changes()")[0][0] - before >= 2)  # As FTS5 documents for "there is more to do".

    if database.text_search.purge:
        while await database.transact(step, "write"):
            await asyncio.sleep(0.005)
    await database.wipe()
