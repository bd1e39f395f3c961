"""Intent routing: one short model call picks a named branch."""

import inspect
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Protocol, runtime_checkable

from planrail._json import json_values
from planrail.errors import UsageError
from planrail.events import StrategyChosen
from planrail.messages import ModelRequest
from planrail.runtime.run import Run, Strategy
from planrail.strategies.auto import auto

ROUTE = "Which one of these fits the user's request?\n{branches}\n" + 'Reply with JSON: {{"route": "NAME"}}'
OTHER = "other"
_USAGE = 'route needs at least one branch, each an async function or an agent: route({"refund": refund}).'


@runtime_checkable
class _Agent(Protocol):
    name: str | None
    description: str

    async def _take_over(self, run: Run, task: str) -> None: ...


Destination = Strategy | _Agent


def route(
    branches: Mapping[str, Destination | tuple[str, Destination]] | Iterable[_Agent], *, fallback: Destination = auto
) -> Strategy:
    """A strategy that hands the task to the branch that fits it, or else to `fallback`.

    The model reads each branch's name and docstring, or the description given beside it:
    `route({"refund": refund, "stock": ("Questions about stock", react)})`.
    A branch may be an agent, which then answers the user itself. `route([billing, tech])` goes by the agents' names.
    """
    described = {name: _described(branch) for name, branch in _named(branches)}
    if not described:
        raise UsageError(_USAGE)
    described.setdefault(OTHER, _described(("None of the above.", fallback)))
    role = ROUTE.format(branches="\n".join(f"- {name}: {text}" for name, (text, _) in described.items()))
    schema = {"type": "object", "properties": {"route": {"enum": list(described)}}, "required": ["route"]}

    async def routed(run: Run, task: str) -> Any:
        run = run.child("route")
        reply = await run.request(
            ModelRequest(
                messages=run.prompt(task, role, ending="Reply with the route alone."), schema=schema, purpose="route"
            )
        )
        name = _chosen(reply.message.content, described)
        description, branch = described[name]
        await run.emit(StrategyChosen(strategy=name, reason=description))
        strategy = branch._take_over if isinstance(branch, _Agent) else branch
        return await strategy(run.child(f"branch:{name}"), task)

    # An agent with this strategy must know them, to resume their work and to undo it.
    vars(routed)["agents"] = [agent for _, branch in described.values() for agent in _agents_in(branch)]
    return routed


def _named(branches: Any) -> list[tuple[str, Any]]:
    if isinstance(branches, Mapping):
        return list(branches.items())
    agents = list(branches) if isinstance(branches, Iterable) else []
    if not all(isinstance(each, _Agent) for each in agents):
        raise UsageError(_USAGE)
    if len({each.name for each in agents} - {None}) < len(set(agents)):
        raise UsageError("Each agent of a route needs a name of its own: Agent(..., name='billing').")
    return [(each.name, each) for each in agents]


def _described(entry: Destination | tuple[str, Destination]) -> tuple[str, Destination]:
    branch = entry[1] if isinstance(entry, tuple) else entry
    if not (callable(branch) or isinstance(branch, _Agent)):
        raise UsageError(_USAGE)
    if isinstance(entry, tuple):
        return entry
    if isinstance(branch, _Agent):
        return branch.description, branch
    return (inspect.getdoc(branch) or "").split("\n\n")[0], branch


def _agents_in(branch: Destination) -> list[_Agent]:
    return [branch] if isinstance(branch, _Agent) else getattr(branch, "agents", [])


def _chosen(reply: str, names: Collection[str]) -> str:
    value = next(json_values(reply), None)
    said = str(value.get("route", reply) if isinstance(value, dict) else reply).strip()
    named = [name for name in names if re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", said, re.I | re.A)]
    if said in names:
        return said
    return named[0] if len(named) == 1 else OTHER
