"""What this process keeps of the runs that it has left waiting. It is bounded in time, in number and in size."""

import atexit
import os
import threading
import time
from collections.abc import Callable, Collection
from typing import Protocol, TypeVar

KEEP_SECONDS = 30.0
MAX_KEPT_RUNS = 16
MAX_KEPT_CHARS = 10_000_000
"""Of the stored events of all those runs together."""

_Slot = tuple[object, str]
"""A journal, and a run's id."""


class Kept(Protocol):
    @property
    def chars(self) -> int: ...

    def drop(self) -> None:
        """Give up all that it holds. This is called from any thread, perhaps one with no event loop."""


K = TypeVar("K", bound=Kept)


class Shelf:
    """Nothing depends on it, and it lasts as long as the process. Whoever takes something from it must check that."""

    def __init__(self) -> None:
        self._kept: dict[_Slot, tuple[Kept, float]] = {}
        """Each with the time at which it expires, the earliest first."""
        self._changed = threading.Condition()
        self._is_watched = False
        atexit.register(self.clear)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_afresh)

    def put(self, journal: object, run_id: str, kept: Kept) -> None:
        with self._changed:
            surplus = self._remove(lambda place: place == (journal, run_id))
            self._kept[journal, run_id] = (kept, time.monotonic() + KEEP_SECONDS)
            while len(self._kept) > MAX_KEPT_RUNS or sum(old.chars for old, _ in self._kept.values()) > MAX_KEPT_CHARS:
                surplus.append(self._kept.pop(next(iter(self._kept)))[0])
            if not self._is_watched:
                threading.Thread(target=self._watch, name="planrail-shelf", daemon=True).start()
                self._is_watched = True
            self._changed.notify()
        _drop(surplus)

    def take(self, journal: object, run_id: str, kind: type[K]) -> K | None:
        with self._changed:
            kept, _ = self._kept.pop((journal, run_id), (None, 0.0))
        return kept if isinstance(kept, kind) else None

    def clear(self, journal: object = None, run_ids: Collection[str] | None = None) -> None:
        """Drop these runs of a journal, or all of its runs, or everything."""
        with self._changed:
            _drop(self._remove(lambda place: journal in (None, place[0]) and (run_ids is None or place[1] in run_ids)))

    def _start_afresh(self) -> None:
        """For the child of a fork, which has neither the parent's threads nor a right to its sandboxes."""
        self._inherited = self._kept  # Freeing it would close them.
        self._kept = {}
        self._changed = threading.Condition()
        self._is_watched = False

    def _remove(self, is_wanted: Callable[[_Slot], bool]) -> list[Kept]:
        return [self._kept.pop(place)[0] for place in list(self._kept) if is_wanted(place)]

    def _watch(self) -> None:
        with self._changed:  # Held while dropping, so that an exit does not cut that short.
            while self._kept:
                self._changed.wait(min(expiry for _, expiry in self._kept.values()) - time.monotonic())
                _drop(self._remove(lambda place: self._kept[place][1] <= time.monotonic()))
            self._is_watched = False


def _drop(removed: list[Kept]) -> None:
    for kept in removed:
        kept.drop()


SHELF = Shelf()
"""The attempts that are paused."""
