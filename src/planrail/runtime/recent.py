"""What this process has read of its latest sessions, so that a turn does not read all the others again."""

from dataclasses import dataclass, field
from threading import Lock
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from planrail.journal import Journal

T = TypeVar("T")

_KEPT_SESSIONS = 16
MAX_KEPT_BYTES = 64_000_000


@dataclass
class Recent(Generic[T]):
    """One value for each of a journal's latest sessions. Whoever uses it must check it against the journal."""

    _kept: WeakKeyDictionary[Journal, dict[str, tuple[T, int]]] = field(default_factory=WeakKeyDictionary)
    _lock: Lock = field(default_factory=Lock)

    def get(self, journal: Journal, session: str | None) -> T | None:
        with self._lock:
            kept = self._kept.get(journal, {}).get(session or "")
            return kept[0] if kept else None

    def take(self, journal: Journal, session: str | None) -> T | None:
        """Remove the value, so that it can be changed and put back."""
        with self._lock:
            kept = self._kept.get(journal, {}).pop(session or "", None)
            return kept[0] if kept else None

    def put(self, journal: Journal, session: str | None, value: T, *, size: int = 0) -> None:
        """`size` is the bytes of the value's pictures and documents."""
        if not session:
            return
        with self._lock:
            sessions = self._kept.setdefault(journal, {})
            sessions.pop(session, None)
            sessions[session] = (value, size)
            while len(sessions) > _KEPT_SESSIONS or sum(size for _, size in sessions.values()) > MAX_KEPT_BYTES:
                del sessions[next(iter(sessions))]
