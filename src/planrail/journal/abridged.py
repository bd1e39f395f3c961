"""Reads only what a run's questions need, so that an answer costs the same however long the run is."""

from collections.abc import Collection

from planrail.events import Event, QuestionAnswered, QuestionAsked, RunEnded
from planrail.journal import rows
from planrail.journal.database import Sql
from planrail.journal.ownership import ANYONE, Whose


def read_abridged(sql: Sql, run_id: str, names: Collection[str] = (), user: Whose = ANYONE) -> list[Event]:
    """Enough of a run's events to tell its status and open questions, and to check answers to the questions `names`.

    Of a run that waits, that is its start, its last end, the questions of that end and the answers since.
    In any other case it is all the events.
    """
    rows.get_run(sql, run_id, user=user)  # An unknown run is an error, and so is another user's.
    for ended in rows.read_latest(sql, run_id, RunEnded, 1):
        ids = {question.id for question in ended.questions}
        if ids and ids.issuperset(names):
            asked = rows.read_latest(sql, run_id, QuestionAsked, len(ids))
            since = rows.read_events(sql, run_id, after=ended.seq)
            has_only_answers = all(isinstance(each, QuestionAnswered) for each in since)
            if has_only_answers and ids == {each.question.id for each in asked}:
                return [rows.read_start(sql, run_id), *asked, ended, *since]
    return rows.read_events(sql, run_id)
