"""The append-only record of every run, in SQLite or PostgreSQL."""

from planrail.journal.attempt import Attempt as Attempt
from planrail.journal.memories import Memory
from planrail.journal.rows import RunSummary
from planrail.journal.runs import Journal, open_journal
from planrail.journal.view import RunState, RunView

__all__ = ["Journal", "Memory", "RunState", "RunSummary", "RunView", "open_journal"]
