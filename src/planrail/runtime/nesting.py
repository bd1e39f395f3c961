"""An agent as a tool of another, within whose run, limits and journal it works."""

from dataclasses import replace
from typing import Any

from planrail._decimals import decimals_as_text
from planrail.errors import ToolError
from planrail.runtime.members import Member, guest_setup
from planrail.runtime.prompts import raise_if_given_up
from planrail.runtime.scope import Scope
from planrail.runtime.team import Team


async def delegate(agent: Member, team: Team, caller: Scope, task: str) -> Any:
    if caller.depth >= caller.budget.limits.depth:
        raise ToolError("Agents are nested too deeply. Do this task without another agent.", code="too_deep")
    setup = replace(await guest_setup(agent, caller), is_nested=True, delegated=task)
    scope = caller.nested("agent", setup=setup)
    outcome = await team.answer(scope, task, agent._label(agent.strategy), None)
    for finding in outcome.findings:  # Its answer is about to count as a tool's result.
        await scope.log.report(scope.path, finding)
    if outcome.shortfall:
        raise ToolError(str(outcome.output), code="incomplete")
    raise_if_given_up(outcome.output)
    return decimals_as_text(outcome.output)
