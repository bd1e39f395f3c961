"""Which runs may be deleted, and all that goes with them."""

from planrail.errors import RunConflict
from planrail.events import RunForked, RunStarted, WriteUndone
from planrail.journal import fulltext, leases, rows
from planrail.journal.database import Sql
from planrail.journal.erasure import erase_turns
from planrail.journal.ownership import Whose
from planrail.journal.rows import RunSummary
from planrail.journal.undoing import UNDO_ID_PREFIX, possibly_reversed, undo_run_id

_DELETE_BATCH = 200


def delete_named(ids: list[str], user: Whose, sql: Sql) -> int:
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
    """The run that this one undoes, if that has a write of which only this one knows that it may be undone."""
    if not run_id.startswith(UNDO_ID_PREFIX):
        return None
    started = rows.read_start(sql, run_id)
    assert isinstance(started, RunStarted)
    if not (started.undoes and rows.select_runs(sql, "WHERE id = ?", started.undoes)):
        return None
    original, *marks = rows.read_excerpts(sql, started.undoes, kinds=[RunStarted, WriteUndone])
    assert isinstance(original, RunStarted)
    if undo_run_id(original) != run_id:  # Its id has been used again.
        return None
    marked = {mark.attempt for mark in marks if isinstance(mark, WriteUndone)}
    return started.undoes if possibly_reversed(rows.read_excerpts(sql, run_id)) - marked else None


def forks_of(ids: list[str], user: Whose, sql: Sql) -> list[str]:
    """The other runs that began as a copy of one of these, or of such a copy."""
    copied = set(ids)
    forks = []
    families = {family for run_id in ids for (family,) in sql("SELECT family FROM planrail_runs WHERE id = ?", run_id)}
    conditions = " AND ".join(["family = ?", *rows.of_user(user)])
    for family in sorted(families):
        for run in rows.select_runs(sql, f"WHERE {conditions} ORDER BY number", family, *rows.of_user(user).values()):
            run_id = run.summary.id
            made = rows.read_excerpts(sql, run_id, kinds=[RunForked])
            if run_id not in copied and any(isinstance(each, RunForked) and each.source in copied for each in made):
                copied.add(run_id)
                forks.append(run_id)
    return forks


def delete_old(cutoff: float, position: int, user: Whose, sql: Sql) -> tuple[int, int | None]:
    conditions = {"number > ?": position, "updated <= ?": cutoff, **rows.of_user(user)}
    clause = f"WHERE {' AND '.join(conditions)} ORDER BY number LIMIT ? {{lock}}"
    old = rows.select_runs(sql, clause, *conditions.values(), _DELETE_BATCH)
    idle = [row.summary.id for row in old if not row.driver and not _waits(row.summary)]
    unneeded = [run_id for run_id in idle if _run_that_needs(sql, run_id) in (None, *idle)]
    return _delete(sql, unneeded), old[-1].number if old else None


def spared(cutoff: float, user: Whose, sql: Sql) -> list[str]:
    """The runs that are as old as this, and that deleting by age leaves."""
    conditions = {"updated <= ?": cutoff, **rows.of_user(user)}
    old = rows.select_runs(sql, f"WHERE {' AND '.join(conditions)} ORDER BY number", *conditions.values())
    return [row.summary.id for row in old if row.driver or _waits(row.summary) or _run_that_needs(sql, row.summary.id)]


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
