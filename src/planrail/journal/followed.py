"""A run's events and their fold, which are brought up to date by reading only what is new."""

from collections.abc import Iterable

from planrail.events import Event
from planrail.journal import rows
from planrail.journal.database import Sql
from planrail.journal.ownership import ANYONE, Whose
from planrail.journal.runs import Journal
from planrail.journal.view import RunView


class FollowedRun:
    def __init__(self, journal: Journal, run_id: str) -> None:
        self._journal = journal
        self._run_id = run_id
        self._forget()

    def drop(self) -> None:
        """It holds nothing but memory."""

    def _forget(self) -> None:
        self.events: list[Event] = []
        self.view = RunView()
        self.chars = 0
        """About how much is stored of the run."""
        self._event_chars = 0

    async def catch_up(self, *, user: Whose = ANYONE, max_chars: int | None = None) -> bool:
        """Gives `False`, and reads nothing, if the run has grown past `max_chars`. Raises `RunNotFound`."""

        def read(sql: Sql) -> list[Event] | None:
            rows.get_run(sql, self._run_id, user=user)
            new = rows.read_since(sql, self.events[-1]) if self.events else None
            if new is None:
                self._forget()
            size = rows.size_of(sql, self._run_id, after=self.view.last_seq)
            self.chars = self._event_chars + size.new_events + size.huge_results
            if max_chars is not None and self.chars > max_chars:
                return None
            self._event_chars += size.new_events
            return rows.read_events(sql, self._run_id) if new is None else new

        new = await self._journal.store.database.transact(read, "read")
        self.add(new or ())
        return new is not None

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            self.events.append(event)
            self.view.apply(event)
