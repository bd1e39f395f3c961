"""What a run changed, from its events alone, since an answer may claim writes that were never made."""

from collections.abc import Sequence

from planrail.events import Event, ToolStarted, ValueRecorded, enclosing
from planrail.journal.ledger import Ledger, Write
from planrail.results import Change

_SENT_TO_A_REMOTE_AGENT = "planrail:a2a"
"""How the names of a delegation's records start. What that agent writes is not in this journal."""


def changes_in(events: Sequence[Event]) -> list[Change]:
    """One run's calls that changed something or may have. A nested agent or a routine only encloses such calls."""
    intents = {each.key: each for each in events if isinstance(each, ToolStarted)}
    records = (each for each in events if isinstance(each, ValueRecorded))
    remote = {enclosing(each.key, intents) for each in records if each.name.startswith(_SENT_TO_A_REMOTE_AGENT)}
    candidates = [
        intent for intent in intents.values() if intent.effect != "read" and (not intent.nested or intent.key in remote)
    ]
    if not candidates:
        return []
    writes = {write.key: write for write in Ledger.fold(events)}
    changes = []
    for intent in candidates:
        # The ledger drops an undeclared tool that uses the run, though it may do work of its own as well.
        write = writes.get(intent.key)
        if write is None or _may_stand(write):
            is_certain = write is not None and write.state == "done" and write.effect == "write" and not intent.nested
            changes.append(Change(intent.key, intent.tool, intent.args, is_certain))
    return changes


def _may_stand(write: Write) -> bool:
    """A tool that reports an error has turned the call down, but one that crashed may have got halfway."""
    if write.state in ("failed", "refused"):
        return write.started and write.error == "crashed"
    return True
