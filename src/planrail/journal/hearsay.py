"""Digests of the outsiders' values that tools were given to save."""

from planrail.journal.database import Sql

_BATCH = 500


def add_marks(marks: list[int], sql: Sql) -> None:
    for start in range(0, len(marks), _BATCH):
        batch = marks[start : start + _BATCH]
        sql(f"INSERT INTO planrail_hearsay VALUES {', '.join(['(?)'] * len(batch))} ON CONFLICT DO NOTHING", *batch)


def find_marks(marks: list[int], sql: Sql) -> set[int]:
    batches = (marks[start : start + _BATCH] for start in range(0, len(marks), _BATCH))
    statement = "SELECT mark FROM planrail_hearsay WHERE mark IN ({})"
    return {mark for batch in batches for (mark,) in sql(statement.format(", ".join("?" * len(batch))), *batch)}
