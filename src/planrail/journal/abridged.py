"""Reads only what a run's questions need, so that an answer costs the same however long the run is."""

from collections.abc import Collection

from planrail.events import Event, QuestionAnswered, QuestionAsked, RunEnded, RunForked
from planrail.journal import rows
from planrail.journal.database import Sql
from planrail.journal.ownership import ANYONE, Whose


def read_abridged(sql: Sql, run_id: str, names: Collection[str] = (), user: Whose = ANYONE) -> list[Event]:
    """Enough of a run's events to tell its status and open questions, and to check answers to the questions `names`.

    Of a run that waits, that is its start or fork, its last end, the questions of that end and the answers since.
    In any other case it is what a replay reads.
    """
    run = rows.get_run(sql, run_id, user=user).summary
    for ended in rows.read_latest(sql, run_id, RunEnded, 1):
        ids = {question.id for question in ended.questions}
        if ids and ids.issuperset(names):
            asked = _asked(sql, run_id, ids)
            since = rows.read_events(sql, run_id, after=ended.seq)
            has_only_answers = all(isinstance(each, QuestionAnswered) for each in since)
            if has_only_answers and ids == {each.question.id for each in asked}:
                return [*_origin(sql, run), *asked, ended, *since]
    return rows.read_for_replay(sql, run_id)


def _asked(sql: Sql, run_id: str, ids: set[str]) -> list[QuestionAsked]:
    """The open questions are the latest ones, unless they are being answered out of order."""
    latest = rows.read_latest(sql, run_id, QuestionAsked, len(ids))
    if ids == {each.question.id for each in latest}:
        return latest
    every = rows.read_excerpts(sql, run_id, kinds=[QuestionAsked])
    found = {each.question.id: each for each in every if isinstance(each, QuestionAsked)}
    return [each for name, each in found.items() if name in ids]


def _origin(sql: Sql, run: rows.RunSummary) -> list[Event]:
    """A fork is the first turn of a session of its own, so no other run is searched for a `RunForked`."""
    forked = rows.read_latest(sql, run.id, RunForked, 1) if run.session == run.id else []
    return [rows.read_start(sql, run.id), *forked]
