"""Takes deleted words out of the stored requests of other runs.

A request only refers to the earlier turns. But some prompts quote them, and format 2 stored each turn with the next.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from planrail import events as ev
from planrail._json import dumps
from planrail.conversation import conversation_of
from planrail.journal import rows
from planrail.journal.database import Sql
from planrail.journal.family import MOST_REMEMBERED_RUNS
from planrail.journal.loans import OF_SEVERAL_TURNS
from planrail.journal.requests import ModelEvent, RequestReader
from planrail.journal.transcripts import as_sent

ERASED = "[deleted]"

_HEAD_CHARS = 30
"""A prompt that quotes a long text may clip it, but keeps at least so much of its start."""

_Part = dict[str, Any]


def erase_turns(sql: Sql, run_ids: Sequence[str]) -> None:
    """Call this before the runs are deleted. What a later turn did and said itself stays."""
    quotes: dict[str, set[str]] = {}
    for borrower, lenders in _borrowers(sql, run_ids):
        for lender in lenders - quotes.keys():
            quotes[lender] = _heads_of(rows.read_excerpts(sql, lender))
        calls = _model_calls(sql, borrower)
        reader = RequestReader(calls)
        last = reader.last_of_conversation
        own = set(reader.own_digests(last)) if last else set()
        _rewrite(sql, calls, _Quotes(set().union(*(quotes[each] for each in lenders))).remove, spared=own)
        sql("DELETE FROM planrail_pieces WHERE run_id = ? AND name LIKE ?", borrower, f"{OF_SEVERAL_TURNS}%")


def _borrowers(sql: Sql, run_ids: Sequence[str]) -> Iterator[tuple[str, set[str]]]:
    """Each run that stays and remembers some of these, with those."""
    deleted = set(run_ids)
    firsts: defaultdict[str, list[int]] = defaultdict(list)
    for run_id in run_ids:
        for family, number in sql("SELECT family, number FROM planrail_runs WHERE id = ? AND session <> ''", run_id):
            firsts[family].append(number)
    for family, numbers in firsts.items():
        later = "SELECT id, session FROM planrail_runs WHERE family = ? AND number >= ? ORDER BY number"
        since = 0
        forks = set()
        for run_id, session in sql(later, family, min(numbers)):
            if session == run_id:  # A fork's session may remember turns from long before.
                forks.add(session)
            if run_id in deleted:
                since = 0
            elif session in forks or (since := since + 1) <= 2 * MOST_REMEMBERED_RUNS:
                started = rows.read_start(sql, run_id)
                assert isinstance(started, ev.RunStarted)
                if lenders := deleted.intersection(started.earlier):
                    yield run_id, lenders


def _heads_of(events: Sequence[ev.Event]) -> set[str]:
    turn = as_sent(events)
    messages = [*conversation_of([events]), *(turn.sent if turn else ())]
    texts = [message.content.strip() for message in messages]
    texts += [dumps(call.args) for message in messages for call in message.calls if call.args]
    texts += [event.question.text for event in events if isinstance(event, ev.QuestionAsked)]
    return {text[:_HEAD_CHARS] for text in texts if text}


class _Quotes:
    """Finds the texts of deleted turns in a stored message, by how they start."""

    def __init__(self, heads: set[str]) -> None:
        self._heads = heads
        self._long = [head for head in heads if len(head) == _HEAD_CHARS]
        short = sorted(heads.difference(self._long), key=len, reverse=True)
        self._short = re.compile(f"(?<![0-9A-Za-z])(?:{'|'.join(map(re.escape, short)) or '(?!)'})(?![0-9A-Za-z])")

    def remove(self, part: _Part) -> _Part:
        if part.get("role", "system") == "system":
            return part
        content = part.get("content", "")
        has_call = any(dumps(call.get("args"))[:_HEAD_CHARS] in self._heads for call in part.get("calls", ()))
        if has_call or any(head in content for head in self._long):  # Where such a quote ends cannot be told.
            return {"role": part["role"], "content": ERASED}
        return part | {"content": self._short.sub(ERASED, content)} if content else part


def _model_calls(sql: Sql, run_id: str) -> list[ev.Event]:
    return rows.read_excerpts(sql, run_id, kinds=[ev.ModelReplied, ev.ModelFailed])


def _rewrite(
    sql: Sql, calls: Iterable[ev.Event], change: Callable[[_Part], _Part], spared: Collection[str] = ()
) -> None:
    """A part keeps its digest, by which other requests name it."""
    for call in calls:
        if isinstance(call, ModelEvent) and call.request:
            parts = {name: part if name in spared else change(part) for name, part in call.request.parts.items()}
            if parts != call.request.parts:
                call.request.parts = parts
                update = "UPDATE planrail_events SET data = ? WHERE run_id = ? AND seq = ?"
                sql(update, rows.encode(call).text, call.run_id, call.seq)
