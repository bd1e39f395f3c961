"""A run keeps the source of each routine that it uses, so that editing a file never changes a run under way."""

import re
from collections.abc import Iterable

from planrail import _keys
from planrail._json import dumps
from planrail.events import Event, ModelReplied, PlanProposed, ValueRecorded
from planrail.routines.definition import Definition
from planrail.routines.library import Library
from planrail.routines.parsing import RoutineFile
from planrail.runtime.scope import Scope

_PINNED = "planrail:routine"


async def pin(scope: Scope, routines: Iterable[Definition]) -> None:
    agent = scope.setup.name if scope.setup.is_guest else ""
    for routine in routines:
        key = _keys.child("", _keys.safe_name(f"routines:{agent}"), routine.name)
        if scope.log.stored(ValueRecorded, key) is None:
            value = {"agent": agent, "source": routine.source}
            await scope.log.append(ValueRecorded(key=key, name=_PINNED, value=value))


async def pin_named(scope: Scope) -> None:
    """Before a run waits, keep the routines that its plans and replies name and that it has yet to call."""
    if not scope.setup.routines:
        return
    texts = [dumps(scope.started.plan)]
    for event in scope.log.events:
        if isinstance(event, PlanProposed):
            texts.append(dumps(event.plan))
        elif isinstance(event, ModelReplied):
            texts += [event.reply.message.content, *(call.name for call in event.reply.message.calls)]
    await pin(scope, scope.setup.routines.reached_from(re.findall(r"\w+", "\n".join(texts))))


def as_pinned(library: Library, events: Iterable[Event], agent: str = "") -> Library:
    """The routines as a run has them. `agent` names one that is not the run's own."""
    pins = [each.value for each in events if isinstance(each, ValueRecorded) and each.name == _PINNED]
    sources = [each["source"] for each in pins if each["agent"] == agent]
    changed = [source for source in sources if source not in library.sources]
    return library.replacing(RoutineFile(source).definitions()[0] for source in changed) if changed else library
