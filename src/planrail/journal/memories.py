"""Each user's memories, and an index of their words by user, so that a search never touches another user's."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from itertools import chain
from typing import Any, Literal

from planrail._json import digest, dumps
from planrail._text import without_digits
from planrail.journal import fulltext
from planrail.journal.database import Database, Sql
from planrail.journal.forgetting import ID_PREFIX, erase
from planrail.journal.ownership import ANYONE, Whose
from planrail.journal.rows import storable
from planrail.language.ranking import rarity
from planrail.language.words import FILLER, FILLER_CHARACTERS, fold, stem, terms

_COLUMNS = "id, text, user_id, created, run_id, doubt, saved_at, vouched"
_NOT_INDEXED = {*map(stem, FILLER), *FILLER_CHARACTERS}
_MAX_TERM_CHARS = 64
_ROOT_CHARS = 6
"""A stemmer leaves "allergies" and "allergic" apart, so a long word is also indexed under its start."""
_MAX_SEARCHED_TERMS = 256
_MAX_HOLDERS = 30_000
"""A search takes the rarest terms first, until it has this many entries of the index to read."""
_LEAST_SHARE_OF_BEST = 0.25
_BATCH = 500


@dataclass(frozen=True, kw_only=True)
class Memory:
    """Something that an agent saved about a user."""

    id: str
    text: str
    user: str | None = None
    created: float
    """In seconds since 1970."""
    run_id: str
    """The run that saved it."""
    doubt: Literal["untrusted", "untraced"] | None = None
    """Whether part of it came only from an outsider, or a value in it from nowhere."""


@dataclass(frozen=True, kw_only=True)
class StoredMemory(Memory):
    saved_at: str
    """The run's own date and time, against which "tomorrow" in it is read."""
    vouched: dict[str, str] = field(default_factory=dict)
    """By origin, as much of the text as had that source or a better one."""


def id_for(key: str) -> str:
    return ID_PREFIX + without_digits(digest(key)[:12])


def save(memory: StoredMemory, sql: Sql) -> str:
    """Gives its id, or that of the user's memory with the same text. The user may since have confirmed that one."""
    owner = memory.user or ""
    same = digest(memory.text)
    found = (memory.doubt, memory.saved_at, dumps(memory.vouched))
    row = (memory.id, memory.text, owner, memory.created, memory.run_id, *found, same)
    sql(f"INSERT INTO planrail_memories ({_COLUMNS}, digest) VALUES ({_marks(row)}) ON CONFLICT DO NOTHING", *row)
    [(number, name)] = sql("SELECT number, id FROM planrail_memories WHERE user_id = ? AND digest = ?", owner, same)
    if name != memory.id and memory.doubt is None:
        sql("UPDATE planrail_memories SET doubt = ?, saved_at = ?, vouched = ? WHERE number = ?", *found, number)
    if entries := [(owner, term, number) for term in _terms(memory.text)]:
        marks = ", ".join(["(?, ?, ?)"] * len(entries))
        sql(f"INSERT INTO planrail_memory_terms VALUES {marks} ON CONFLICT DO NOTHING", *chain(*entries))
    return str(name)


def recall(
    user: str | None, query: str, most_matches: int, most_latest: int, sql: Sql
) -> tuple[list[StoredMemory], list[StoredMemory]]:
    """The memories that best match the query, and the latest ones."""
    owner = user or ""
    latest = _select(sql, "user_id = ? ORDER BY number DESC LIMIT ?", owner, most_latest)
    best = _search(sql, owner, query, most_matches) if latest else []
    return [memory for number in best for memory in _select(sql, "number = ?", number)], latest


def _search(sql: Sql, owner: str, query: str, limit: int) -> list[int]:
    holders = "FROM planrail_memory_terms WHERE user_id = ? AND term IN"
    counts = []
    for wanted in _batches(_terms(query)):
        counts += sql(f"SELECT count(*), term {holders} ({_marks(wanted)}) GROUP BY term", owner, *wanted)
    [(total,)] = sql("SELECT count(*) FROM planrail_memories WHERE user_id = ?", owner)
    weights: dict[str, int] = {}
    entries = 0
    for count, term in sorted(counts, key=lambda each: (each[0], each[1].isdigit()))[:_MAX_SEARCHED_TERMS]:
        if entries < _MAX_HOLDERS:
            # A long request holds many numbers, and some meet a memory's by chance.
            weights[term] = round((500 if term.isdigit() else 1000) * rarity(count, total))
            entries += count
    if not weights:
        return []
    score = f"sum(CASE term {' '.join(f'WHEN ? THEN {weight}' for weight in weights.values())} END)"
    ranked = sql(
        f"SELECT number, {score} {holders} ({_marks(weights)}) GROUP BY number ORDER BY 2 DESC, 1 DESC LIMIT ?",
        *weights,
        owner,
        *weights,
        limit,
    )
    return [number for number, score in ranked if score >= ranked[0][1] * _LEAST_SHARE_OF_BEST]


def listing(user: Whose, sql: Sql) -> list[Memory]:
    condition, owner = _of(user)
    found = _select(sql, f"{condition} ORDER BY number DESC", *owner)
    return [Memory(**{each.name: getattr(memory, each.name) for each in fields(Memory)}) for memory in found]


def missing(ids: Sequence[str], sql: Sql) -> list[str]:
    statement = "SELECT id FROM planrail_memories WHERE digest IS NOT NULL AND id IN ({})"
    present = {name for batch in _batches(ids) for (name,) in sql(statement.format(_marks(batch)), *batch)}
    return [name for name in ids if name not in present]


def find(user: str | None, name: str, sql: Sql) -> StoredMemory | None:
    return next(iter(_select(sql, "user_id = ? AND id = ?", user or "", storable(name))), None)


async def delete(database: Database, ids: Sequence[str], user: Whose) -> int:
    """A memory is hidden first and its row goes last, so the next delete finishes one that a crash cut short."""
    count = 0
    for batch in _batches(ids):
        count += await database.transact(partial(_hide, batch, user), "durable")
    hidden = "SELECT user_id, id, text, created, run_id FROM planrail_memories WHERE digest IS NULL"
    if found := await database.transact(lambda sql: sql(hidden), "read"):
        for owner in {row[0] for row in found}:
            own = [row[1:] for row in found if row[0] == owner]
            texts = {name: text for name, text, _, _ in own}
            savers = {name: run_id for name, _, _, run_id in own}
            await erase(database, owner, texts, savers, since=min(created for _, _, created, _ in own))
        for batch in _batches([row[1] for row in found]):
            await database.transact(partial(_drop, batch), "write")
        await fulltext.purge(database)
    return count


def _hide(ids: Sequence[str], user: Whose, sql: Sql) -> int:
    condition, owner = _of(user)
    statement = f"SELECT number FROM planrail_memories WHERE {condition} AND id IN ({_marks(ids)})"
    found = sql(statement, *owner, *map(storable, ids))
    for (number,) in found:
        sql("UPDATE planrail_memories SET digest = NULL WHERE number = ?", number)
        sql("DELETE FROM planrail_memory_terms WHERE number = ?", number)
    return len(found)


def _drop(ids: Sequence[str], sql: Sql) -> None:
    sql(f"DELETE FROM planrail_memories WHERE id IN ({_marks(ids)})", *ids)


def _select(sql: Sql, clause: str, *parameters: Any) -> list[StoredMemory]:
    found = sql(f"SELECT {_COLUMNS} FROM planrail_memories WHERE digest IS NOT NULL AND {clause}", *parameters)
    return [
        StoredMemory(
            id=name,
            text=text,
            user=owner or None,
            created=created,
            run_id=run_id,
            doubt=doubt,
            saved_at=saved_at,
            vouched=json.loads(vouched),
        )
        for name, text, owner, created, run_id, doubt, saved_at, vouched in found
    ]


def _of(user: Whose) -> tuple[str, list[str]]:
    return ("1 = 1", []) if user is ANYONE else ("user_id = ?", [storable(user or "")])


def _terms(text: str) -> list[str]:
    """Single Chinese characters count too, since many words are one, as 猫 is."""
    whole = {term[:_MAX_TERM_CHARS] for term in terms(fold(text)) - _NOT_INDEXED if term}
    return sorted(whole | {term[:_ROOT_CHARS] for term in whole if term.isalpha()})


def _marks(values: Sequence[Any] | dict[str, int]) -> str:
    return ", ".join("?" * len(values))


def _batches(ids: Sequence[str]) -> list[Sequence[str]]:
    return [ids[start : start + _BATCH] for start in range(0, len(ids), _BATCH)]
