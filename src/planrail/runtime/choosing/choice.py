"""Before any planning, the cheaper model is asked whether a routine does the request."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypedDict

from planrail import _keys
from planrail._json import as_text
from planrail.errors import Incomplete
from planrail.events import StrategyChosen, ValueRecorded
from planrail.language.dates import days_in_words
from planrail.messages import ToolCall
from planrail.results import YES_OR_NO
from planrail.runtime.choosing.mismatches import mismatches
from planrail.runtime.choosing.prompt import Pick, among_the_others, choosing_request, read_pick
from planrail.runtime.model_calls import call_model_aside
from planrail.runtime.programs.pinning import pin
from planrail.runtime.programs.routines import doubtful_values
from planrail.runtime.prompts import now_of
from planrail.runtime.questions import ask_user
from planrail.runtime.scope import Scope
from planrail.runtime.steering import STEERED
from planrail.runtime.tool_calls import call_tool
from planrail.runtime.writes.proposal import Caller

SURE = 0.1
"""A call runs with no question of its own only if its name, and each token after that, is at least this likely.

For a near miss a model often takes the nearest name readily, and then balks at one argument. The probability of the
whole call would show that too, but it also falls with the length of a right call.
"""
FAR_OFF = 0.01
"""A small model seldom says that no routine fits. It writes the nearest call, and finds that less likely than this."""

_MAX_TASK_CHARS = 4000
"""A longer request brings material of its own, which no parameter could hold."""


@dataclass(frozen=True)
class Done:
    """A routine did the task."""

    answer: Any


class _Choice(TypedDict, total=False):
    """What the model picked, as the journal stores it. It is empty if no routine fits."""

    name: str
    args: dict[str, Any]
    sentence: str
    probability: float | None
    doubts: list[str]
    is_left_to_the_planner: bool


async def try_routines(parent: Scope, task: str) -> Done | None:
    """`None` leaves the task to planning. What the user said on the way is then among the scope's inputs."""
    scope = parent.child("routine")
    if not _applies(parent, scope, task):
        return None
    choice: _Choice = await scope.record("planrail:choice", partial(_choose, scope, task))
    if not choice or choice["is_left_to_the_planner"]:
        return None
    say = scope.say
    if choice["doubts"]:
        answer = (await ask_user(scope, say("routine_meant", sentence=choice["sentence"]), "value", {})).answer
        is_meant = YES_OR_NO.get(as_text(answer).strip().lower())
        if not is_meant:
            label = f"Asked whether they meant '{choice['sentence']}', the user said"
            parent.inputs[label] = "no" if is_meant is False else answer
            return None
        await scope.record("the user's yes", lambda: choice["args"])  # Those values are now theirs.
    await scope.emit(StrategyChosen(strategy="routine", reason=choice["sentence"]))
    finished = await call_tool(scope, ToolCall(choice["name"], choice["args"]), Caller("plan"))
    if finished.error in ("refused", STEERED):
        parent.inputs[f"The attempt '{choice['sentence']}' was stopped"] = finished.message
        return None
    if finished.error:
        failure = say("routine_failed", name=choice["name"], why=finished.message)
        raise Incomplete(failure, output=failure, answer="")
    return Done(finished.value if scope.setup.output_schema or scope.depth else as_text(finished.value))


def _applies(parent: Scope, scope: Scope, task: str) -> bool:
    """A model that plans well is offered the routines as tools, and needs no call of this kind."""
    setup = scope.setup
    if scope.log.stored(ValueRecorded, _keys.child(scope.path, "record:choice", 0)):
        return True
    if scope.steers:  # A model that may only pick a routine could not act on one.
        return False
    if not setup.routines or setup.images or setup.documents or len(task) > _MAX_TASK_CHARS:
        return False
    if setup.planning_model is setup.model and not setup.model.takes_grammar:
        return False
    return not parent.has_stored_effects_ahead()  # A run that went on without routines goes on as it did.


async def _choose(scope: Scope, task: str) -> _Choice:
    setup = scope.setup
    pick = await _pick(scope, task)
    if pick is None:
        return {}
    doubts = list(_doubts(scope, task, pick))
    probability = math.prod(pick.odds) if pick.odds else None
    if doubts and probability is not None and probability < FAR_OFF:
        return {}
    is_left = bool(doubts) and setup.planning_model is not setup.model
    if not is_left:
        await pin(scope, setup.routines.reached_from([pick.routine.name]))
    return {
        "name": pick.routine.name,
        "args": pick.args,
        "sentence": pick.routine.sentence(pick.args),
        "probability": probability,
        "doubts": doubts,
        "is_left_to_the_planner": is_left,
    }


async def _pick(scope: Scope, task: str) -> Pick | None:
    """The model's first pick, unless that is doubtful and its second is not."""
    setup = scope.setup
    request = choosing_request(setup, task, now_of(scope))
    if request is None:
        return None
    first = read_pick(await call_model_aside(scope, request), setup.routines)
    if first is None or not setup.model.takes_grammar or not any(_doubts(scope, task, first)):
        return first
    # A name is written before the arguments, which may then show that it was the wrong one of two that look alike.
    again = among_the_others(request, setup, task, first.routine)
    if again is None or not first.odds:  # Only its probabilities can vouch for a second pick.
        return first
    second = read_pick(await call_model_aside(scope, again), setup.routines)
    return second if second and not any(_doubts(scope, task, second)) else first


def _doubts(scope: Scope, task: str, pick: Pick) -> Iterator[str]:
    """The facts that speak against running the routine unasked."""
    if min(pick.odds, default=1) < SURE:
        yield "unlikely"
    if doubtful_values(scope, pick.routine, pick.args):
        yield "untraced_value"
    now = now_of(scope)
    said = "\n".join(
        [*(each.content for each in scope.setup.history), scope.setup.task, task, *days_in_words(task, now)]
    )
    yield from mismatches(pick.routine, pick.args, task, said, now)
