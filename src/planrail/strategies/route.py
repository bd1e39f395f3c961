"""Intent routing: one short model call picks a named branch."""

import inspect
import re
from collections.abc import Collection, Mapping
from typing import Any

from planrail._json import json_values
from planrail.errors import UsageError
from planrail.events import StrategyChosen
from planrail.messages import ModelRequest
from planrail.runtime.run import Run, Strategy
from planrail.strategies.auto import auto

ROUTE = "Which one of these fits the user's request?\n{branches}\n" + 'Reply with JSON: {{"route": "NAME"}}'
OTHER = "other"


def route(branches: Mapping[str, Strategy | tuple[str, Strategy]], *, fallback: Strategy = auto) -> Strategy:
    """A strategy that hands the task to the branch that fits it, or else to `fallback`.

    The model reads each branch's name and docstring, or the description given beside it:
    `route({"refund": refund, "stock": ("Questions about stock", react)})`.
    """
    described = {
        name: branch if isinstance(branch, tuple) else ((inspect.getdoc(branch) or "").split("\n\n")[0], branch)
        for name, branch in branches.items()
    }
    if not described or not all(callable(branch) for _, branch in described.values()):
        raise UsageError('route needs at least one branch, each an async function: route({"refund": refund}).')
    described.setdefault(OTHER, ("None of the above.", fallback))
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
        return await branch(run.child(f"branch:{name}"), task)

    return routed


def _chosen(reply: str, names: Collection[str]) -> str:
    value = next(json_values(reply), None)
    said = str(value.get("route", reply) if isinstance(value, dict) else reply).strip()
    named = [name for name in names if re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", said, re.I | re.A)]
    return said if said in names else named[0] if len(named) == 1 else OTHER
