"""Which version of `auto` works at a place in a run.

A run's label cannot say, since `auto` may also be called by a workflow, a plan's step, a router or a nested agent.
"""

from planrail import _keys
from planrail.events import StrategyChosen
from planrail.runtime.run import Run, scope_of


async def uses_the_loop(run: Run) -> bool:
    """False for a small model, and where version 1 has made its choice. It is stored, as a resume may change models."""
    scope = scope_of(run)
    choice = _keys.child(scope.path, StrategyChosen.type, 0)

    def decide() -> bool:
        return not run.takes_grammar and scope.log.stored(StrategyChosen, choice) is None

    return bool(await scope.record("planrail:loop", decide))
