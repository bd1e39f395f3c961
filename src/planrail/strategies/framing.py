"""Puts a task into words for a model, with all that it needs to know besides."""

import re

from planrail.guards.evidence.store import is_clock
from planrail.language.dates import dates_in
from planrail.messages import ToolCall, ToolSpec
from planrail.runtime.scope import Scope
from planrail.runtime.tool_calls import call_tool
from planrail.strategies.prompts import in_language_of
from planrail.tools import Tool

_CLOCK = re.compile(
    r"\b(?:current|today['’]s) (?:local |weekday, )?(?:date|time)\b(?! ?zone)|当前的?(?:日期|时间)|现在的(?:日期|时间)",
    re.IGNORECASE,
)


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
        reading = scope.child("clock")
        finished = await call_tool(reading, ToolCall(clock.name), "code")
        if not finished.error and not is_clock(clock.name):
            await reading.record("now", lambda: finished.value)  # The guards know a clock only by its name.


def mentions_dates(scope: Scope) -> bool:
    return bool(dates_in(scope.setup.task[:5000], scope.state.now))


def _clock_of(scope: Scope) -> Tool | None:
    return next((tool for tool in scope.setup.tools if tells_time(tool.spec)), None)


def tells_time(tool: ToolSpec) -> bool:
    """Whether a tool is a clock that can be read with no arguments."""
    is_named = is_clock(tool.name) or _CLOCK.search(tool.description.partition("\n\n")[0])
    return bool(is_named) and tool.effect != "write" and not tool.parameters.get("required")
