"""When a handoff takes effect.

A transfer is noted in the journal at once, but the calls, program or plan around it first run to their end, so that
nothing approved is dropped. The agent's part is over when it would next ask its model, or answer.
"""

from dataclasses import dataclass

from planrail import _keys
from planrail._json import from_data, to_data
from planrail.events import SpeakerCause, ValueRecorded
from planrail.runtime.scope import Scope

HANDOFFS = "handoffs"
"""The group of the tools that hand a conversation over."""


class Transferred(BaseException):
    """Ends the strategy of an agent that has handed over. It is no `Exception`, so a strategy cannot hide it."""


@dataclass(frozen=True)
class Transfer:
    to: str | None
    cause: SpeakerCause
    reason: str = ""
    key: str = ""
    """That of the call or scope which made it."""


def transfer_made(scope: Scope) -> Transfer | None:
    """The transfer that the agent at work here has made, if any."""
    noted = scope.log.stored(ValueRecorded, _transfer_key(scope)) if scope.setup.speaker else None
    return from_data(Transfer, noted.value) if noted else None


def note_transfer(scope: Scope, transfer: Transfer) -> None:
    """This does not await, so of two transfers at once the second sees the first."""
    scope.log.defer(ValueRecorded(key=_transfer_key(scope), name="planrail:transfer", value=to_data(transfer)))


def stop_if_transferred(scope: Scope) -> None:
    """Call this before a model call that the journal cannot serve. Those of other steps, and of tools, go ahead."""
    speaker = scope.setup.speaker
    transfer = transfer_made(scope)
    if speaker is None or transfer is None or is_within_a_call(scope.path, _keys.parent(speaker.key)):
        return
    if _keys.is_inside(transfer.key, scope.path):
        raise Transferred


def is_within_a_call(path: str, top: str) -> bool:
    """Whether a scope below `top` belongs to a tool, a routine or a nested agent."""
    return any(name.startswith("tool:") for name in path.removeprefix(top).split("/"))


def _transfer_key(scope: Scope) -> str:
    assert scope.setup.speaker is not None
    return _keys.child(scope.setup.speaker.key, "transfer", 0)
