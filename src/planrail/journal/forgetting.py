"""Takes deleted memories out of the runs that saved or showed them.

What other tools were given or gave stays, since repeats and undos rest on it. A run that can still go on also keeps
its request and its programs, or it would carry out something that nobody had asked for.
"""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any

from planrail import _keys
from planrail._json import dumps
from planrail.journal import fulltext, rows
from planrail.journal.database import Database, Sql
from planrail.journal.erasure import ERASED, rewrite_run
from planrail.journal.exchanges import without_bodies

ID_PREFIX = "mem_"
REMEMBER = "remember"

_ID = re.compile(rf"{ID_PREFIX}[a-z]{{12}}")
_SHOWN_LINE = re.compile(rf"^- ({_ID.pattern}) \(.*", re.MULTILINE)
_BEFORE_A_CALLS_TEXT = re.compile(r"""(?:remember\(\s*(?:text\s*=\s*)?|"remember"[^{}]*\{\s*"text":\s*)['"]+\Z""")
_CHUNK = re.compile(r"[A-Za-z0-9]+|\S")
_PROSE = {"content", "reasoning", "task", "output", "source", "text", "notes", "printed", "detail", "quote", "goal"}
_PROSE |= {"program", "answer", "reason", "error", "message", "review", "partial_answer"}
_HEAD_CHARS = 20
_MAX_QUOTE_CHARS = 1200
_LEAST_BYTES = 10
"""A shorter text stands in a conversation by chance."""


def evidence_key(memory_id: str) -> str:
    """The `key` of a source that is this memory."""
    return f"memory:{memory_id}"


async def erase(
    database: Database, owner: str, texts: Mapping[str, str], savers: Mapping[str, str], *, since: float
) -> None:
    """From each family of the user's runs that met one. `texts` and the runs that saved them are by id."""

    def find(sql: Sql) -> dict[str, set[str]]:
        met = sql(
            "SELECT family, data FROM planrail_runs JOIN planrail_events ON run_id = id WHERE user_id = ? "
            "AND updated >= ? AND type IN ('value_recorded', 'tool_finished') AND data LIKE ?",
            owner,
            since - 3600,  # The machines of a fleet may differ on the time.
            f"%{min(texts) if len(texts) == 1 else ID_PREFIX}%",
        )
        for name, run_id in savers.items():
            saver = sql("SELECT family FROM planrail_runs WHERE id = ? AND user_id = ?", run_id, owner)
            met += [(family, name) for (family,) in saver]
        ids = defaultdict[str, set[str]](set)
        for family, data in met:
            ids[family].update(filter(texts.__contains__, _ID.findall(data)))
        members = "SELECT id FROM planrail_runs WHERE family = ?"
        return {run_id: own for family, own in ids.items() if own for (run_id,) in sql(members, family)}

    for run_id, ids in (await asyncio.to_thread(database.transact_blocking, find, "read")).items():
        await database.transact(partial(_erase_from_run, run_id, {name: texts[name] for name in ids}), "write")
        await asyncio.sleep(0)


async def erase_from_family(database: Database, run_id: str, texts: Mapping[str, str]) -> None:
    """For a run that held these memories while they were deleted. It may have lent them to an earlier turn."""
    members = "SELECT id FROM planrail_runs WHERE family = (SELECT family FROM planrail_runs WHERE id = ?)"
    for (member,) in await database.transact(lambda sql: sql(members, run_id), "read"):
        await database.transact(partial(_erase_from_run, member, texts), "write")
    await fulltext.purge(database)


def _erase_from_run(run_id: str, texts: Mapping[str, str], sql: Sql) -> None:
    for run in rows.select_runs(sql, "WHERE id = ? {lock}", run_id):
        eraser = Eraser(texts, can_go_on=run.summary.status != "completed")
        rewrite_run(sql, run_id, eraser.clean_stored)


class Eraser:
    """Works on an event or a message as JSON."""

    def __init__(self, texts: Mapping[str, str], *, can_go_on: bool) -> None:
        self._ids = set(texts)
        self._texts = set(texts.values())
        self._keys = set(map(evidence_key, texts))
        self._can_go_on = can_go_on
        chunks = {text: _CHUNK.findall(text) for text in self._texts}
        counts = Counter(chunk for each in chunks.values() for chunk in each)
        self._by_rarest_chunk = defaultdict[str, list[str]](list)
        """So that deleting thousands does not search every message for each of them."""
        for text, its_chunks in chunks.items():
            self._by_rarest_chunk[min(its_chunks, key=counts.__getitem__)].append(text)
        self._by_head = defaultdict[str, set[str]](set)
        for form in (*self._texts, *(dumps(text)[1:-1] for text in self._texts)):
            self._by_head[form[:_HEAD_CHARS]].add(form)

    def clean_stored(self, data: Any) -> Any:
        return self.clean(without_bodies(data))

    def clean(self, value: Any, name: str = "") -> Any:
        if isinstance(value, list):
            return [self.clean(item, name) for item in value]
        if isinstance(value, dict):
            return self._clean_object(value, name)
        if not isinstance(value, str):
            return value
        text = _SHOWN_LINE.sub(lambda line: f"- {line[1]} {ERASED}" if line[1] in self._ids else line[0], value)
        return self._clean_prose(text) if name in _PROSE else text

    def _clean_object(self, data: dict[str, Any], name: str) -> dict[str, Any]:
        if name == "memories":
            return data | {"text": ERASED, "vouched": {}} if data.get("id") in self._ids else data
        if name == "extra":  # A vendor's own copy of a reply is signed, so it cannot be edited.
            return {} if self._held_in(dumps(data)) else data
        tool = data.get("tool") or data.get("name")
        if tool in (REMEMBER, _keys.undo_tool(REMEMBER)):
            return self._clean_call(data)
        if tool and ("args" in data or "call_id" in data):
            return data | {"sources": self.clean(data["sources"], "sources")} if "sources" in data else data
        if name == "sources":
            return data | {"quote": ""} if data.get("key") in self._keys else data
        cleaned = {field: self.clean(item, field) for field, item in data.items()}
        if "status" in data and cleaned.get("output") != data.get("output"):  # These point into the old answer.
            findings = [
                each for each in cleaned.get("findings", ()) if each.get("tool") or not self._is_about_one(each)
            ]
            cleaned |= {"sources": [], "findings": findings}
        return cleaned

    def _clean_call(self, data: dict[str, Any]) -> dict[str, Any]:
        """A call of `remember`, or a finding about a value in one. A replay takes an empty hash to fit any call."""
        if "args" not in data:
            return data | {"message": ERASED, "value": None} if self._is_about_one(data) else data
        if not isinstance(data["args"], dict) or " ".join(str(data["args"].get("text")).split()) not in self._texts:
            return data
        blanks: dict[str, Any] = {
            "args": {"text": ERASED},
            "sources": [],
            "proposed": None,
            "fingerprint": "",
            "input_hash": "",
        }
        return data | {field: blank for field, blank in blanks.items() if field in data}

    def _is_about_one(self, finding: dict[str, Any]) -> bool:
        return "kind" in finding and "value" in finding and any(str(finding["value"]) in text for text in self._texts)

    def _clean_prose(self, prose: str) -> str:
        for text in self._held_in(prose):
            is_free_to_go = not self._can_go_on and len(text.encode()) >= _LEAST_BYTES
            prose = _pattern(text).sub(ERASED if is_free_to_go else _erase_in_a_call, prose)
        *clipped, rest = prose.split("…")
        return "".join([*map(self._clean_clipped, clipped), rest])

    def _clean_clipped(self, before: str) -> str:
        """What stands before a "…", with it. Reports and questions show only the start of a long text."""
        for start in range(max(len(before) - _MAX_QUOTE_CHARS, 0), len(before) - _HEAD_CHARS + 1):
            if any(
                form.startswith(before[start:]) for form in self._by_head.get(before[start : start + _HEAD_CHARS], ())
            ):
                return before[:start] + ERASED
        return f"{before}…"

    def _held_in(self, prose: str) -> list[str]:
        """The longest first, since one may hold another."""
        chunks = set(_CHUNK.findall(prose.replace("\\n", " ")))
        candidates = [text for chunk in chunks for text in self._by_rarest_chunk.get(chunk, ())]
        return sorted((text for text in candidates if _pattern(text).search(prose)), key=len, reverse=True)


def _erase_in_a_call(found: re.Match[str]) -> str:
    before = found.string[max(found.start() - 100, 0) : found.start()]
    is_all_of_it = found.string[found.end() :][:1] in ("'", '"')
    return ERASED if is_all_of_it and _BEFORE_A_CALLS_TEXT.search(before) else found[0]


def _pattern(text: str) -> re.Pattern[str]:
    """The text as whole words, as it stands in prose or inside quotes in JSON or Python."""
    words = (re.sub(r"""['"]""", r"\\\\*\g<0>", re.escape(word)) for word in text.split())
    before = r"(?<![A-Za-z0-9])" if text[0].isascii() else ""
    after = r"(?![A-Za-z0-9])" if text[-1].isascii() else ""
    return re.compile(before + r"(?:\s|\\n)+".join(words) + after)
