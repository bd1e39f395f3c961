"""From options to an agent and its journal."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from planrail.cli.options import AgentOptions
from planrail.cli.settings import TOOLBOX, journal_location, provider_of, settle
from planrail.cli.user_code import load_agent, load_object, load_tools
from planrail.types.errors import RunNotFound, UsageError
from planrail.types.messages import Thinking
from planrail.types.text import read_text

if TYPE_CHECKING:
    from planrail.agent import Agent
    from planrail.fleet import Fleet
    from planrail.journal import Journal
    from planrail.models import Model
    from planrail.runtime.settings import Limits

_SEARCHED_RUNS = 2000


def build_agent(options: AgentOptions, launch: Mapping[str, Any] | None = None) -> "Agent":
    """The agent that flags and settings describe. With a run's `launch`, that run's agent, changed by the flags."""
    from planrail.agent import Agent
    from planrail.otel import instrument_from_environment
    from planrail.runtime.settings import Limits

    instrument_from_environment()
    settled = settle(options, launch)
    if settled.agent:
        if settled.journal:
            os.environ["PLANRAIL_JOURNAL"] = settled.journal  # For an Agent that names no journal of its own.
        return _changed(load_agent(settled.agent), settled, options)
    return Agent(
        build_model(settled),
        tools=_tools(settled if settled.tools or settled.mcp else AgentOptions(tools=[TOOLBOX])),
        journal=settled.journal,
        **_choices(settled, Limits()),
    )


def build_model(settled: AgentOptions, name: str | None = None) -> "Model":
    """The main model, or another. The endpoint goes only to models of the main one's provider."""
    from planrail.models import Model

    if settled.base_url and not settled.model:
        raise UsageError("An endpoint is set but no model. Add --model, such as --model compatible:NAME.")
    name = name or settled.model or "local"
    return Model(
        name,
        base_url=settled.base_url if provider_of(name) == provider_of(settled.model) else None,
        thinking=_thinking(settled.thinking),
        temperature=settled.temperature,
    )


def build_journal(flag: str | None) -> "Journal":
    """The journal that `--journal` or the settings name."""
    from planrail.journal import open_journal

    return open_journal(journal_location(flag))


def build_fleet(options: AgentOptions, temporal: str | None, queue: str | None) -> "Fleet":
    from planrail.fleet import Fleet

    agent = build_agent(options)
    if agent.journal.name == ":memory:":
        raise UsageError("A fleet cannot share a journal in memory. Give --journal a postgresql:// URL or a file.")
    return Fleet(agent, temporal=temporal, queue=queue)


async def find_run(journal: "Journal", name: str) -> str:
    """The id of the run that a user means by an id, the start of one, or `last`."""
    try:
        return (await journal.summary(name)).id
    except RunNotFound:
        recent = await journal.runs(limit=1 if name == "last" else _SEARCHED_RUNS)
    matches = [run.id for run in recent if name == "last" or (name and run.id.startswith(name))]
    if not matches:
        raise RunNotFound(f"There is no run '{name}' in this journal. `planrail runs` lists them.")
    if len(matches) > 1:
        raise UsageError(f"Several runs start with '{name}': {', '.join(matches[:5])}. Give more of the id.")
    return matches[0]


def _changed(agent: "Agent", settled: AgentOptions, flags: AgentOptions) -> "Agent":
    changes = _choices(settled, agent.limits)
    if settled.model or settled.base_url:
        changes["model"] = build_model(settled)
    elif settled.thinking or settled.temperature is not None:
        raise UsageError("The agent's file builds its own model. Set this there, or add --model.")
    if settled.tools or settled.mcp:
        changes["tools"] = _tools(settled)
    if flags.journal:
        changes["journal"] = settled.journal
    return agent.replace(**changes) if changes else agent


def _choices(settled: AgentOptions, usual: "Limits") -> dict[str, Any]:
    given = settled.given()
    choices: dict[str, Any] = {}
    for name in ("strategy", "planner"):
        if name in given:
            choices[name] = load_object(given[name]) if ".py" in given[name] else given[name]
    if text := settled.instructions:
        choices["instructions"] = read_text(text[1:]).strip() if text.startswith("@") else text
    if settled.planning_model:
        choices["planning_model"] = build_model(settled, settled.planning_model)
    if limits := {name.removeprefix("max_"): value for name, value in given.items() if name.startswith("max_")}:
        choices["limits"] = replace(usual, **limits)
    return choices


def _tools(settled: AgentOptions) -> list[Any]:
    tools: list[Any] = []
    for path in settled.tools or ():
        if path == TOOLBOX:
            from planrail.toolbox import toolbox

            found: list[Any] = toolbox()
        else:
            found = load_tools(path)
        tools += [tool for tool in found if not any(tool is known for known in tools)]
    for path in settled.mcp or ():
        from planrail.mcp import load_servers

        tools += load_servers(path)
    return tools


def _thinking(level: str | None) -> Thinking | None:
    match level:
        case None:
            return None
        case "on" | "off":
            return Thinking(enabled=level == "on")
        case "low" | "medium" | "high":
            return Thinking(effort=level)
        case _ if level.isdecimal():
            return Thinking(budget=int(level))
    raise UsageError(f"The thinking level '{level}' is unknown. Use on, off, low, medium, high or a number of tokens.")
