"""What this process has read of its latest sessions, so that a turn does not read all the others again."""

from dataclasses import dataclass, field
from threading import Lock
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from planrail.journal import Journal

T = TypeVar("T")

_KEPT_SESSIONS = 16


@dataclass
class Recent(Generic[T]):
    """One value for each of a journal's latest sessions. Whoever uses it must check it against the journal."""

    _kept: WeakKeyDictionary[Journal, dict[str, T]] = field(default_factory=WeakKeyDictionary)
    _lock: Lock = field(default_factory=Lock)

    def get(self, journal: Journal, session: str | None) -> T | None:
        with self._lock:
            return self._kept.get(journal, {}).get(session or "")

    def put(self, journal: Journal, session: str | None, value: T) -> None:
        if not session:
            return
        with self._lock:
            sessions = self._kept.setdefault(journal, {})
            sessions.pop(session, None)
            sessions[session] = value
            if len(sessions) > _KEPT_SESSIONS:
                del sessions[next(iter(sessions))]
