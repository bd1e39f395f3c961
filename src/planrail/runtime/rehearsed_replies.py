"""A read that a program's rehearsal made is made again after the writes. Its model calls need not be.

While the read sends its model what it sent then, it is given the replies from then. If a write has changed what it
reads, its request differs, and from there on it calls the model.
"""

from planrail import _keys
from planrail.events import ModelReplied, ValueRecorded
from planrail.runtime.event_log import EventLog
from planrail.runtime.knowledge import REHEARSED_REPLY


def served_rehearsed_reply(log: EventLog, key: str) -> ModelReplied | None:
    """The rehearsal's reply that an earlier attempt was given at `key`."""
    served = log.stored(ValueRecorded, key)
    return log.stored(ModelReplied, served.value) if served else None


async def rehearsed_reply(log: EventLog, twins: dict[str, str], key: str, input_hash: str) -> ModelReplied | None:
    """The rehearsal's reply for the model call at `key`, if that still stands. `twins` is `rehearsed_in`."""
    scope = next((each for each in _keys.ancestors(key) if each in twins), None)
    if scope is None:
        return None
    replied = log.stored(ModelReplied, twins[scope] + key.removeprefix(scope))
    # A hash covers only the newest messages, so one difference ends the match for good.
    if log.stored(ModelReplied, key) or replied is None or replied.input_hash != input_hash:
        del twins[scope]
        return None
    await log.append_once(ValueRecorded(key=key, name=REHEARSED_REPLY, value=replied.key))
    return replied
