"""How the journal names a strategy, and how a resume finds it again. `own` are those that the agent was given."""

from collections.abc import Mapping

from planrail import strategies as builtin
from planrail.errors import UsageError
from planrail.runtime.run import Strategy

_STRATEGY_VERSION = 1
"""Of the built-in strategies. It goes up when the keys of their effects change, and the old code then stays."""

BUILT_IN: dict[str, Strategy] = {
    each.__name__: each
    for each in (builtin.auto, builtin.react, builtin.plan, builtin.program, builtin.decompose, builtin.solve)
}


def label_of(strategy: str | Strategy, own: Mapping[str, Strategy]) -> str:
    """How the journal names a strategy: `react@1`, or a name of the user's."""
    name = strategy if isinstance(strategy, str) else getattr(strategy, "__name__", "workflow")
    if isinstance(strategy, str) and name in own:
        return name
    if name in BUILT_IN and strategy in (name, BUILT_IN[name]):
        return f"{name}@{_STRATEGY_VERSION}"
    if not callable(strategy):
        names = ", ".join([*BUILT_IN, *own])
        raise UsageError(f"There is no strategy {strategy!r}. Use one of {names}, or an async function.")
    return name


def find_strategy(label: str, own: Mapping[str, Strategy], default: str | Strategy) -> Strategy:
    name, _, version = label.partition("@")
    if version == str(_STRATEGY_VERSION) and name in BUILT_IN:
        return BUILT_IN[name]
    if version:
        raise UsageError(f"The run was made by the strategy {label}, which this Planrail lacks. Upgrade Planrail.")
    found = own.get(name, default)
    if isinstance(found, str):
        raise UsageError(f"The run was made by the strategy '{name}'. Resume it with an agent that has that one.")
    return found
