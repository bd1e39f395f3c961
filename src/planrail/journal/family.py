"""A run's family: the turns of its session, its forks and their sources.

They share what is known about writes. This also picks the events that a new fork starts from.
"""

import json
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from planrail import _keys
from planrail import events as ev
from planrail._json import jsonable
from planrail.errors import UsageError
from planrail.events import Event, QuestionAnswered, QuestionAsked, RunEnded, StepChanged, ToolFinished
from planrail.journal import rows
from planrail.journal.database import Sql
from planrail.journal.undoing import ROLLBACK, cannot_build_on
from planrail.questions.kinds import CallApproval, Guess, UnknownOutcome, subject_of
from planrail.results import OVER, Question

REMEMBERED_RUNS = 50
MOST_REMEMBERED_RUNS = 75
"""A session's window grows to this many turns and then shrinks at once, since each step empties an endpoint's cache."""

_ABOUT_WRITES = (
    ev.ToolStarted,
    ev.ToolFinished,
    ev.QuestionAsked,
    ev.QuestionAnswered,
    ev.ValueRecorded,
    ev.RunResumed,
    ev.RunForked,
    ev.RunEnded,
    ev.WriteUndone,
)

ALWAYS_APPROVED = "always"
"""Stands among the fingerprints of `distant_runs` for the runs in which a person answered "always"."""
_FINGERPRINT = re.compile(r'"fingerprint": ?"(\w+)"')

_FAMILY = "(SELECT family FROM planrail_runs WHERE id = ?)"

Version = tuple[float, int, int]
"""When a run was created, its last seq and its epoch. One version has the same events, even if an id is reused."""

KEEP: Any = object()
"""The default of `result`, because `None` is a result too."""


class UnseenWrite(Exception):
    """Another run of the family started a write that this one has not seen."""


@dataclass(frozen=True)
class Relative:
    summary: rows.RunSummary
    events: list[ev.Event]
    """Those that bear on writes, since the last one seen."""


@dataclass(frozen=True)
class DistantRuns:
    """Where to look for a call among the runs that are too old to be loaded with each turn."""

    before: int = 0
    """The number of the first run that it does not cover."""
    size: tuple[Any, ...] = ()
    """Changes when one of the runs that it covers does."""
    runs: dict[str, dict[str, None]] = field(default_factory=dict)
    """By fingerprint, the ids of the runs that started or declined each call, oldest first."""


def family_of(sql: Sql, started: ev.RunStarted, source: str | None) -> str:
    """The family that a new run joins, or founds.

    A new one has a random name: forks outlive their source, and a reused id or session must not lead to them.
    """
    found = []
    if source:
        found = sql("SELECT family FROM planrail_runs WHERE id = ? AND user_id = ?", source, started.user or "")
    elif started.session:
        found = sql("SELECT family FROM planrail_runs WHERE session = ? ORDER BY number DESC LIMIT 1", started.session)
    return (found and found[0][0]) or secrets.token_hex(12)


def turns_to_remember(sql: Sql, session: str) -> tuple[str, ...]:
    """The earlier turns of the session's next one: those of its latest, and that one."""
    latest = "SELECT id FROM planrail_runs WHERE session = ? ORDER BY number DESC LIMIT ?"
    ids = [run_id for (run_id,) in reversed(sql(latest, rows.storable(session), MOST_REMEMBERED_RUNS + 1))]
    if ids[:1] == [session]:  # A fork is the first turn of a session of its own, and remembers what its source did.
        ids[:0] = turns_before(sql, session, _earlier_of(sql, session))
    if len(ids) <= REMEMBERED_RUNS:
        return tuple(ids)
    remembered = {*_earlier_of(sql, ids[-1]), ids[-1]}
    count = len(ids) - next(at for at, run_id in enumerate(ids) if run_id in remembered)
    return tuple(ids[-count:] if REMEMBERED_RUNS < count <= MOST_REMEMBERED_RUNS else ids[-REMEMBERED_RUNS:])


def _earlier_of(sql: Sql, run_id: str) -> list[str]:
    first = sql("SELECT data FROM planrail_events WHERE run_id = ? AND seq = 1", run_id)
    return [earlier for (text,) in first for earlier in json.loads(text).get("earlier", ())]


def relatives(sql: Sql, run_id: str, seen: Mapping[str, int]) -> list[Relative]:
    """Those of the family's latest runs that may have news, oldest first. `seen` has the last seq known of each."""
    latest = sql(
        f"SELECT id, last_seq, status FROM planrail_runs WHERE family = {_FAMILY} AND id <> ? "
        "ORDER BY number DESC LIMIT ?",
        run_id,
        run_id,
        REMEMBERED_RUNS,
    )
    changing = [other for other, last_seq, status in latest if last_seq != seen.get(other) or status not in OVER]
    return [found for other in reversed(changing) for found in relative(sql, run_id, other, seen)]


def relative(sql: Sql, run_id: str, other: str, seen: Mapping[str, int]) -> list[Relative]:
    """That one other run of the family, unless it has been deleted."""
    found = []
    after = seen.get(other, 0)
    for row in rows.select_runs(sql, f"WHERE id = ? AND family = {_FAMILY}", other, run_id):
        events = rows.read_excerpts(sql, other, after, _ABOUT_WRITES) if row.summary.last_seq > after else []
        found.append(Relative(row.summary, events))
    return found


def turns_before(sql: Sql, run_id: str, earlier: Sequence[str]) -> dict[str, Version]:
    """The version of each of a run's earlier turns that still exists, oldest first.

    A run that has taken a deleted turn's id is not that turn: it was stored later, or is another user's.
    """
    if not earlier:
        return {}
    found = sql(
        "SELECT turn.id, turn.created, turn.last_seq, turn.epoch FROM planrail_runs AS turn JOIN planrail_runs AS own "
        "ON turn.number < own.number AND turn.user_id = own.user_id "
        f"WHERE own.id = ? AND turn.id IN ({', '.join('?' * len(earlier))}) ORDER BY turn.number",
        run_id,
        *earlier,
    )
    return {row[0]: row[1:] for row in found}


def distant_runs(sql: Sql, run_id: str, known: DistantRuns | None) -> DistantRuns:
    """Go through the runs before the family's latest, but for those that are `known` and have not changed.

    The events are not decoded, so a text that only looks like a fingerprint may name a run in vain.
    """
    [(family,)] = sql("SELECT family FROM planrail_runs WHERE id = ?", run_id)
    latest = "SELECT number FROM planrail_runs WHERE family = ? AND id <> ? ORDER BY number DESC LIMIT ?"
    before = min((number for (number,) in sql(latest, family, run_id, REMEMBERED_RUNS)), default=0)

    def size_of(start: int, end: int) -> tuple[int, int, float]:
        size = "SELECT count(*), sum(last_seq), max(created) FROM planrail_runs WHERE family = ? AND number >= ? "
        count, events, newest = sql(f"{size} AND number < ?", family, start, end)[0]
        return count, events or 0, newest or 0.0

    if known is None or known.before > before or known.size != (family, *size_of(0, known.before)):
        known = DistantRuns(size=(family, 0, 0, 0.0))
    # First, so that an event which comes meanwhile is never counted and missed.
    count, events, newest = size_of(known.before, before)
    size = (family, known.size[1] + count, known.size[2] + events, max(known.size[3], newest))
    found = sql(
        "SELECT r.id, e.type, e.data FROM planrail_runs AS r JOIN planrail_events AS e ON e.run_id = r.id "
        "WHERE r.family = ? AND r.number >= ? AND r.number < ? "
        "AND (e.type = ? OR (e.type = ? AND e.data LIKE ?) OR (e.type = ? AND e.data LIKE ?)) ORDER BY r.number",
        *(family, known.before, before),
        ev.ToolStarted.type,
        *(ToolFinished.type, '%"refused"%'),
        *(QuestionAnswered.type, '%"always":true%'),
    )
    for other, kind, text in found:
        for name in [ALWAYS_APPROVED] if kind == QuestionAnswered.type else _FINGERPRINT.findall(text):
            known.runs.setdefault(name, {})[other] = None
    return DistantRuns(before, size, known.runs)


def require_no_new_writes(sql: Sql, run_id: str, seen: Mapping[str, int]) -> None:
    """Raise `UnseenWrite` if a relative has started a write that `seen` lacks.

    It holds the family's lock until the commit, so of two writes at once the second always learns of the first.
    """
    sql("SELECT {lock_name} FROM (SELECT family AS name FROM planrail_runs WHERE id = ?) AS own", run_id)
    for relative in relatives(sql, run_id, seen):
        if any(isinstance(event, ev.ToolStarted) and event.effect == "write" for event in relative.events):
            raise UnseenWrite


def events_for_fork(events: list[Event], at: str | int | None, result: Any) -> list[Event]:
    """The events before `at`. With a result, those up to the end of the call at `at`, which gets that result."""
    if at is None:
        if result is not KEEP:
            raise UsageError("An edited result needs the call that it belongs to. Name its step or key with `at`.")
        kept = events
    elif result is KEEP:
        kept = events[: max(_events_at(events, at)[0].seq - 1, 1)]
    else:
        call = _call_at(events, at)
        edited = replace(call, value=jsonable(result), error=None, message="", faults=0, reused=None)
        kept = [*events[: call.seq - 1], edited]
    _require_nothing_undone(events, kept)
    stale = _stale_questions(kept)
    return [
        event
        for event in kept
        if not isinstance(event, RunEnded | ev.RunUndone | ev.UndoStarted | ev.UndoEnded)
        and not _keys.is_inside(event.key, ROLLBACK)
        and not (isinstance(event, QuestionAsked | QuestionAnswered) and event.key in stale)
    ]


def _require_nothing_undone(events: list[Event], kept: list[Event]) -> None:
    if isinstance(started := events[0], ev.RunStarted) and started.undoes:
        raise UsageError(f"An undo cannot be forked. To try it again, undo the run {started.undoes!r}.")
    undone = {event.key: event for event in events if isinstance(event, ev.WriteUndone)}
    for event in kept:
        if isinstance(event, ev.ToolStarted) and event.key in undone:
            raise cannot_build_on(undone[event.key])


def _events_at(events: list[Event], at: str | int) -> list[Event]:
    """The events of a step, an effect or a seq. A step's id wins over a seq that looks the same."""
    changes = [event for event in events if isinstance(event, StepChanged)]
    if own := [change for change in changes if change.step == at and change.state != "waiting"]:
        scopes = {change.scope for change in own if change.scope}
        return [event for event in events if event in own or any(_keys.is_within(event.key, scope) for scope in scopes)]
    if found := [
        event for event in events if str(event.seq) == str(at) or (at and _keys.is_within(event.key, str(at)))
    ]:
        return found
    steps = ", ".join(dict.fromkeys(change.step for change in changes if change.state != "waiting"))
    raise UsageError(
        f"The run never reached a step, key or event {at!r}. "
        + (f"Its steps: {steps}. " if steps else "")
        + f"{_call_keys(events)} Its events are numbered 1 to {len(events)}."
    )


def _call_keys(events: list[Event]) -> str:
    keys = list(dict.fromkeys(event.key for event in events if isinstance(event, ToolFinished)))
    more = f", and {len(keys) - 10} more" if len(keys) > 10 else ""
    return f"The keys of its calls: {', '.join(keys[:10])}{more}." if keys else "It has no finished call."


def _call_at(events: list[Event], at: str | int) -> ToolFinished:
    keys = {event.key for event in _events_at(events, at)}
    calls = {event.key: event for event in events if isinstance(event, ToolFinished) and event.key in keys}
    if not calls:
        place = f"Event {at}" if isinstance(at, int) else repr(at)
        raise UsageError(
            f"{place} has no finished tool call whose result could be edited. "
            f"Fork the run at a call, or without a result. {_call_keys(events)}"
        )
    if at in calls:
        return calls[str(at)]
    if len(calls) > 1:
        raise UsageError(f"{at!r} made several calls. Name one by its key: {', '.join(list(calls)[:10])}.")
    return next(iter(calls.values()))


def _stale_questions(events: list[Event]) -> set[str]:
    """The keys of questions that a fork must ask afresh: open ones, and those about a call that has yet to finish."""
    finished = [event.key for event in events if isinstance(event, ToolFinished)]
    answered = {event.key for event in events if isinstance(event, QuestionAnswered)}
    return {
        event.key
        for event in events
        if isinstance(event, QuestionAsked)
        and (
            event.key not in answered
            or (_is_permission(event.question) and not any(_keys.is_within(event.key, call) for call in finished))
        )
    }


def _is_permission(question: Question) -> bool:
    subject = subject_of(question)
    return isinstance(subject, CallApproval) or (
        isinstance(subject, Guess | UnknownOutcome) and bool(subject.call.tool)
    )
