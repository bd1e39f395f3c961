"""Runs and events as rows. Each function is a part of one transaction."""

import json
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from planrail._json import Large, digest, dumps, from_data, to_data, to_json
from planrail._phrases import phrase
from planrail._text import is_chinese
from planrail.errors import JournalError, RunNotFound, UsageError
from planrail.events import (
    BRIEFING,
    LOADED_SKILL,
    Event,
    RunEnded,
    ToolFinished,
    UndoStarted,
    ValueRecorded,
    event_from_data,
)
from planrail.journal import leases
from planrail.journal.database import Sql
from planrail.journal.ledger import Ledger, note_side_effects
from planrail.journal.loans import ANY_LOAN
from planrail.journal.ownership import ANYONE, Whose, is_visible
from planrail.journal.schema import FORMAT_VERSION, RUN_COLUMNS
from planrail.journal.steers import Steers
from planrail.journal.threads import answered_too_early
from planrail.journal.undoing import ROLLBACK, needs_rollback, unfinished_undo
from planrail.journal.view import RunState, RunView
from planrail.results import Usage

MAX_NAME_CHARS = 200
E = TypeVar("E", bound=Event)

LARGE_CHARS = 24_000
_EXCERPT_CHARS = 8000
_LEAST_CHARS = 200
_MAX_DEPTH = 8

_PIECE_CHARS = 2_000_000
_START_OF_A_WAIT = re.compile(r'\{"time":[0-9.]+,"status":"waiting"')
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")


def _excerpt_of(event: Event) -> Event | None:
    """`None` for an event that must stay whole. A result with pictures must, since their markers stand in it."""
    if isinstance(event, ToolFinished) and not event.images:
        return replace(event, value=_ends(event.value, _EXCERPT_CHARS), memo={}, excerpt=True)
    if isinstance(event, ValueRecorded) and event.name not in (BRIEFING, LOADED_SKILL):
        return replace(event, value=_ends(event.value, _EXCERPT_CHARS))
    return None


def _ends(value: Any, room: int, depth: int = 0) -> Any:
    """About `room` characters of a value, in its own shape. What is left out is never read."""
    if isinstance(value, str) and len(value) > room:
        return f"{value[: room * 2 // 3]}\n{_gap(len(value) - room, 'characters')}\n{value[-room // 3 :]}"
    if not isinstance(value, list | dict) or not value:
        return value
    if depth == _MAX_DEPTH:
        return _gap(len(value), "items")
    each = max(room // len(value), _LEAST_CHARS if isinstance(value, dict) else room // 4)
    entries: Any = value.items() if isinstance(value, dict) else value

    def take(items: Any, left: int) -> list[Any]:
        taken = []
        for item in items:
            if left <= 0:
                break
            if isinstance(value, dict):
                taken.append((item[0], _ends(item[1], each, depth + 1)))
            else:
                taken.append(_ends(item, each, depth + 1))
            left -= len(dumps(taken[-1])) + 1
        return taken

    head = take(entries, room * 2 // 3)
    tail = take(islice(reversed(entries), len(value) - len(head)), room // 3)[::-1]
    missing = len(value) - len(head) - len(tail)
    if isinstance(value, dict):
        return dict([*head, *([("…", _gap(missing, "items"))] if missing else []), *tail])
    return [*head, *([_gap(missing, "items")] if missing else []), *tail]


def _gap(count: int, what: str) -> str:
    return f"[{count} {what} are left out]"


@dataclass(frozen=True)
class RunSummary:
    """A run as a listing shows it. Times are seconds since 1970."""

    id: str
    status: RunState
    task: str
    """The start of the task; the first event has all of it."""
    agent: str | None = None
    model: str = ""
    session: str | None = None
    created: float = 0.0
    updated: float = 0.0
    usage: Usage = field(default_factory=Usage)
    """As of the last attempt that ended."""
    last_seq: int = 0
    user: str | None = None


@dataclass(frozen=True)
class RunRow:
    summary: RunSummary
    number: int
    epoch: int
    driver: str | None
    """The owner, if it is alive."""
    cancelling: bool


def select_runs(sql: Sql, clause: str, *parameters: Any) -> list[RunRow]:
    found = sql(f"SELECT lease > {{now}}, * FROM planrail_runs {clause}", *parameters)
    return [_run_row(dict(zip(RUN_COLUMNS, values, strict=False)), leased) for leased, *values in found]


def _run_row(row: dict[str, Any], leased: bool) -> RunRow:
    owner = row["owner"]
    driver = owner if owner and leased and not leases.is_known_dead(owner) else None
    try:
        spent = from_data(Usage, json.loads(row["usage"]))
    except ValueError:  # One damaged row must not hide the others; its events still hold the figures.
        spent = Usage()
    summary = RunSummary(
        id=row["id"],
        status="interrupted" if row["status"] == "running" and not driver else row["status"],
        task=row["task"],
        agent=row["agent"],
        model=row["model"],
        session=row["session"],
        created=row["created"],
        updated=row["updated"],
        usage=spent,
        last_seq=row["last_seq"],
        user=row.get("user_id") or None,
    )
    return RunRow(summary, row["number"], row["epoch"], driver, bool(row["cancelling"]))


def get_run(sql: Sql, run_id: str, *, lock: bool = False, user: Whose = ANYONE) -> RunRow:
    """Raises `RunNotFound`, in the same words for a run that is another user's."""
    check_run_id(run_id)
    rows = select_runs(sql, "WHERE id = ? {lock}" if lock else "WHERE id = ?", storable(run_id))
    if not rows or not is_visible(rows[0].summary.user, user):
        raise RunNotFound(f"The journal has no run {run_id!r}. Check the id against its list of runs.")
    return rows[0]


def of_user(user: Whose) -> dict[str, Any]:
    """The condition for a user's runs, with its parameter."""
    if user is ANYONE:
        return {}
    check_name("user", user)
    return {"user_id = ?": user or ""}


def check_run_id(run_id: object) -> None:
    if not isinstance(run_id, str):
        raise UsageError(f"A run's id cannot be a {type(run_id).__name__}. Give text, such as `result.id`.")


def check_name(what: str, name: object) -> None:
    """Refuse a session's or a user's name that different callers could come to share by accident."""
    if name is None:
        return
    if not isinstance(name, str):
        raise UsageError(f"{what}= cannot be a {type(name).__name__}. Give text.")
    if not name.strip():
        raise UsageError(f"The {what}'s name is empty. Give a name, or leave the {what} out.")
    if len(name) > MAX_NAME_CHARS:
        raise UsageError(f"The {what}'s name is too long. Use at most {MAX_NAME_CHARS} characters.")
    if _UNSTORABLE.search(name):
        raise UsageError(f"The {what}'s name holds a NUL or half a surrogate pair. Use whole characters.")


def storable(text: str) -> str:
    """Text for a plain column, which can hold neither a NUL nor half a surrogate pair."""
    return _UNSTORABLE.sub("\ufffd", text)


@dataclass(frozen=True)
class EventRow:
    kind: str
    text: str
    excerpt: str | None = None
    pieces: list[tuple[str, int, str]] = field(default_factory=list)
    """A huge result, whose `text` is then its excerpt. In one commit it would keep other runs from the database."""


def encode(event: Event) -> EventRow:
    text = _as_json(event)
    excerpt = _excerpt_of(event) if len(text) > LARGE_CHARS else None
    if excerpt is None:
        return EventRow(event.type, text)
    if len(text) <= _PIECE_CHARS or not isinstance(event, ToolFinished):
        return EventRow(event.type, text, _as_json(excerpt))
    name = _name_of_pieces(event)
    starts = range(0, len(text), _PIECE_CHARS)
    return EventRow(event.type, _as_json(excerpt), pieces=[(name, at, text[at : at + _PIECE_CHARS]) for at in starts])


def _name_of_pieces(event: Event) -> str:
    return digest([event.key, event.time])


def insert_piece(sql: Sql, run_id: str, piece: tuple[str, int, str]) -> None:
    sql(
        "INSERT INTO planrail_pieces (run_id, name, start, data) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
        run_id,
        *piece,
    )


def _whole(sql: Sql, event: Event) -> Event:
    if not (isinstance(event, ToolFinished) and event.excerpt):
        return event
    name = _name_of_pieces(event)
    pieces = sql("SELECT data FROM planrail_pieces WHERE run_id = ? AND name = ? ORDER BY start", event.run_id, name)
    return _decode(event.run_id, event.seq, event.type, "".join(piece for (piece,) in pieces))


def _as_json(event: Event) -> str:
    if isinstance(event, ToolFinished) and isinstance(event.value, Large):
        return f'{_as_json(replace(event, value=None))[:-1]},"value":{event.value.json}}}'
    try:
        return to_json(event, without={"run_id", "seq"})  # Those are columns.
    except (ValueError, TypeError, RecursionError) as error:
        raise JournalError(f"Cannot store {event.type} {event.key!r}: {error}. Use plain JSON values.") from error


def read_events(sql: Sql, run_id: str, after: int = 0, user: Whose = ANYONE) -> list[Event]:
    return [_whole(sql, _decode(run_id, *row)) for row in _event_rows(sql, run_id, after, user)]


def read_for_replay(sql: Sql, run_id: str) -> list[Event]:
    """All of a run's events, but of an earlier wait only the fact. Each may list hundreds of open questions."""
    found = _event_rows(sql, run_id, 0, ANYONE)
    last_end = max((seq for seq, kind, _ in found if kind == RunEnded.type), default=0)
    events = []
    for seq, kind, text in found:
        waited = _START_OF_A_WAIT.match(text) if kind == RunEnded.type and seq < last_end else None
        events.append(_whole(sql, _decode(run_id, seq, kind, waited[0] + "}" if waited else text)))
    return events


def _event_rows(sql: Sql, run_id: str, after: int, user: Whose) -> list[tuple[int, str, str]]:
    last_seq = get_run(sql, run_id, user=user).summary.last_seq
    rows = sql(
        "SELECT seq, type, data FROM planrail_events WHERE run_id = ? AND seq > ? AND seq <= ? ORDER BY seq",
        run_id,
        min(after, last_seq),
        last_seq,
    )
    if len(rows) < last_seq - max(after, 0):  # Going on without a write's intent could repeat the write.
        raise JournalError(f"The run {run_id!r} is damaged: events are missing. Restore the journal from a backup.")
    return rows


def read_excerpts(sql: Sql, run_id: str, after: int = 0, kinds: Sequence[type[Event]] = ()) -> list[Event]:
    """A run's events, or those of some kinds, with each large result replaced by its excerpt."""
    of_kinds = f"AND type IN ({', '.join('?' * len(kinds))})" if kinds else ""
    rows = sql(
        "SELECT e.seq, type, coalesce(x.data, e.data) FROM planrail_events AS e LEFT JOIN planrail_excerpts AS x "
        f"ON x.run_id = e.run_id AND x.seq = e.seq WHERE e.run_id = ? AND e.seq > ? {of_kinds} ORDER BY e.seq",
        run_id,
        after,
        *(kind.type for kind in kinds),
    )
    events = []
    for seq, kind, text in rows:
        event = _decode(run_id, seq, kind, text)
        events.append((len(text) > LARGE_CHARS and _excerpt_of(event)) or event)  # Format 1 stored no excerpts.
    return events


def read_since(sql: Sql, known: Event) -> list[Event] | None:
    """The events after this one. `None` if it is gone, as its run was deleted and the id given to another."""
    events = read_events(sql, known.run_id, after=known.seq - 1)
    return events[1:] if events and (events[0].type, events[0].time) == (known.type, known.time) else None


def read_latest(sql: Sql, run_id: str, kind: type[E], count: int) -> list[E]:
    """A run's last few events of one kind, in order."""
    rows = sql(
        "SELECT seq, type, data FROM planrail_events WHERE run_id = ? AND type = ? ORDER BY seq DESC LIMIT ?",
        run_id,
        kind.type,
        count,
    )
    return [event for row in reversed(rows) if isinstance(event := _decode(run_id, *row), kind)]


def read_start(sql: Sql, run_id: str) -> Event:
    [row] = sql("SELECT seq, type, data FROM planrail_events WHERE run_id = ? AND seq = 1", run_id)
    return _decode(run_id, *row)


class Size(NamedTuple):
    """In characters, roughly."""

    new_events: int
    huge_results: int
    """All of the run's, which are stored apart from their events."""


def size_of(sql: Sql, run_id: str, after: int) -> Size:
    [(chars,)] = sql("SELECT sum(length(data)) FROM planrail_events WHERE run_id = ? AND seq > ?", run_id, after)
    [(pieces,)] = sql("SELECT count(*) FROM planrail_pieces WHERE run_id = ? AND name NOT LIKE ?", run_id, ANY_LOAN)
    return Size(int(chars or 0), pieces * _PIECE_CHARS)


def _decode(run_id: str, seq: int, kind: str, text: str) -> Event:
    try:
        return event_from_data({**json.loads(text), "type": kind, "run_id": run_id, "seq": seq})
    except (KeyError, ValueError, TypeError) as error:
        raise JournalError(
            f"Event {seq} ({kind}) of the run {run_id!r} is damaged or comes from a newer Planrail. "
            "Upgrade Planrail, or restore the journal from a backup."
        ) from error


def insert_event(sql: Sql, run_id: str, seq: int, row: EventRow) -> None:
    columns = (run_id, seq, row.kind, row.text, FORMAT_VERSION)
    sql("INSERT INTO planrail_events (run_id, seq, type, data, format) VALUES (?, ?, ?, ?, ?)", *columns)
    if row.excerpt:
        sql("INSERT INTO planrail_excerpts (run_id, seq, data) VALUES (?, ?, ?)", run_id, seq, row.excerpt)


def holds_event(sql: Sql, run_id: str, seq: int, text: str) -> bool:
    return bool(sql("SELECT 1 FROM planrail_events WHERE run_id = ? AND seq = ? AND data = ?", run_id, seq, text))


def append_unowned(sql: Sql, run_id: str, event: Event) -> None:
    """Add an event to a locked run that nobody drives. The new epoch fences off an owner that only seemed dead."""
    sql("UPDATE planrail_runs SET owner = NULL, epoch = epoch + 1 WHERE id = ? AND owner IS NOT NULL", run_id)
    event.time = time.time()
    append_beside_owner(sql, run_id, event)


def append_beside_owner(sql: Sql, run_id: str, event: Event) -> None:
    """Add an event to a locked run. Its owner, if it has one, finds the event at its next append."""
    event.time = event.time or time.time()
    sql(
        "UPDATE planrail_runs SET last_seq = last_seq + 1, unindexed = coalesce(unindexed, last_seq + 1), updated = ? "
        "WHERE id = ?",
        event.time,
        run_id,
    )
    [(seq,)] = sql("SELECT last_seq FROM planrail_runs WHERE id = ?", run_id)
    insert_event(sql, run_id, seq, encode(event))


def mark_ended(sql: Sql, run_id: str, ended: RunEnded) -> None:
    sql(
        "UPDATE planrail_runs SET status = ?, usage = ?, owner = NULL, cancelling = 0 WHERE id = ?",
        ended.status,
        dumps(to_data(ended.usage, defaults=False)),
        run_id,
    )


def end_cancelled(sql: Sql, run_id: str, reason: str = "") -> None:
    events = read_events(sql, run_id)
    ledger = Ledger.fold(events)
    for record in answered_too_early(ledger):
        append_unowned(sql, run_id, record)
        events.append(record)
        ledger.apply(record)
    view = RunView.fold(events)
    chinese = is_chinese(view.started.task)
    error = reason or phrase("cancelled", chinese)
    steers = Steers()
    for event in events:
        steers.apply(event)
    findings = [*view.findings, *(each for each in steers.unread(chinese) if each not in view.findings)]
    ended = RunEnded(status="cancelled", error=error, findings=findings, usage=view.usage)
    if needs_rollback(events, ledger, ended):
        events.append(UndoStarted(key=ROLLBACK, ending=ended))
        append_unowned(sql, run_id, events[-1])
    note_side_effects(ended, ledger, chinese)
    if view.started.atomic and unfinished_undo(events):  # The journal has no tools, so an agent has to finish it.
        if "fleet" in view.started.launch and not view.forked:  # Workers look for queued runs.
            sql("UPDATE planrail_runs SET status = 'queued', owner = NULL, cancelling = 0 WHERE id = ?", run_id)
            return
        ended.error = f"{ended.error} {phrase('undo_owed', chinese, run=run_id)}"
    append_unowned(sql, run_id, ended)
    mark_ended(sql, run_id, ended)
