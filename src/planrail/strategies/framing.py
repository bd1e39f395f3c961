"""Puts a task into words for a model, with all that it needs to know besides."""

from planrail.guards.evidence.store import is_clock
from planrail.guards.language.dates import dates_in
from planrail.runtime.scope import Scope
from planrail.runtime.tool_calls import call_tool
from planrail.strategies.prompts import in_language_of
from planrail.tools import Tool
from planrail.types.messages import ToolCall


def background(scope: Scope, task: str) -> str:
    """A part of a larger task still has to honour the user's original words."""
    original = f"The user's whole request: {scope.setup.task}" if task != scope.setup.task else ""
    return "\n\n".join(filter(None, [original, scope.context]))


def frame(scope: Scope, task: str) -> str:
    known = background(scope, task)
    text = f"{known}\n\nDo only this part of it: {task}" if task != scope.setup.task else f"{task}\n\n{known}".strip()
    if mentions_dates(scope) and _clock_of(scope) is None:
        text += f"\n\n(Now: {scope.state.now:%Y-%m-%d %H:%M, %A})"
    return text + in_language_of(scope.setup.task)


async def read_clock(scope: Scope) -> None:
    """A planner cannot call tools, so "tomorrow" is resolved for it, against the agent's own clock if it has one."""
    if mentions_dates(scope) and (clock := _clock_of(scope)):
        await call_tool(scope.child("clock"), ToolCall(clock.name), "code")


def mentions_dates(scope: Scope) -> bool:
    return bool(dates_in(scope.setup.task[:5000], scope.state.now))


def _clock_of(scope: Scope) -> Tool | None:
    clocks = (tool for tool in scope.setup.tools if tool.effect != "write" and is_clock(tool.name))
    return next((tool for tool in clocks if not tool.spec.parameters.get("required")), None)
