"""A run's family: the turns of its session, its forks and their sources. They share what is known about writes."""

from collections.abc import Mapping
from dataclasses import dataclass

from planrail import events as ev
from planrail.journal import rows
from planrail.journal.database import Sql

REMEMBERED_RUNS = 50

_ABOUT_WRITES = (
    ev.ToolStarted,
    ev.ToolFinished,
    ev.QuestionAsked,
    ev.QuestionAnswered,
    ev.ValueRecorded,
    ev.RunResumed,
    ev.RunForked,
    ev.RunEnded,
)


class Overtaken(Exception):
    """Another run of the family started a write that this one has not heard of."""


@dataclass(frozen=True)
class Relative:
    summary: rows.RunSummary
    events: list[ev.Event]
    """Those that bear on writes, since the last one seen."""


def family_of(sql: Sql, started: ev.RunStarted, run_id: str, source: str | None) -> str:
    """The family that a new run joins, or founds."""
    session = started.session and rows.storable(started.session)
    found = []
    if source:
        found = sql("SELECT family FROM planrail_runs WHERE id = ?", source)
    elif session:
        found = sql("SELECT family FROM planrail_runs WHERE session = ? ORDER BY number DESC LIMIT 1", session)
    return (found and found[0][0]) or (f"session:{session}" if session else f"run:{run_id}")


def relatives(sql: Sql, run_id: str, seen: Mapping[str, int]) -> list[Relative]:
    """The family's latest runs, oldest first. `seen` has the last seq that the caller knows of each."""
    clause = "WHERE family = (SELECT family FROM planrail_runs WHERE id = ?) AND id <> ? ORDER BY number DESC LIMIT ?"
    found = []
    for row in reversed(rows.select_runs(sql, clause, run_id, run_id, REMEMBERED_RUNS)):
        run, after = row.summary, seen.get(row.summary.id, 0)
        found.append(
            Relative(run, rows.read_excerpts(sql, run.id, after, _ABOUT_WRITES) if run.last_seq > after else [])
        )
    return found


def require_no_new_writes(sql: Sql, run_id: str, seen: Mapping[str, int]) -> None:
    """Raise `Overtaken` if a relative has started a write that `seen` lacks.

    It holds the family's lock until the commit, so of two writes at once the second always learns of the first.
    """
    sql("SELECT {lock_name} FROM (SELECT family AS name FROM planrail_runs WHERE id = ?) AS own", run_id)
    for relative in relatives(sql, run_id, seen):
        if any(isinstance(event, ev.ToolStarted) and event.effect == "write" for event in relative.events):
            raise Overtaken
