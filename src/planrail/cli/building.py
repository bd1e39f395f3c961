"""From options to an agent and its journal."""

import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from planrail._text import read_text
from planrail.cli.options import AgentOptions
from planrail.cli.settings import TOOLBOX, journal_location, load_settings, provider_of, read_thinking
from planrail.cli.user_code import load_agent, load_object, load_planner, load_tools
from planrail.errors import RunNotFound, UsageError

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
    settings = load_settings(options, launch)
    if settings.agent:
        if settings.journal:
            os.environ["PLANRAIL_JOURNAL"] = settings.journal  # For an Agent that names no journal of its own.
        return _changed(load_agent(settings.agent), settings, options)
    return Agent(
        build_model(settings),
        tools=_tools(settings if settings.tools or settings.mcp else AgentOptions(tools=[TOOLBOX])),
        journal=settings.journal,
        **_choices(settings, Limits()),
    )


def build_model(settings: AgentOptions, name: str | None = None) -> "Model":
    """The main model, or another. The endpoint goes only to the models of one provider."""
    from planrail.models import Model

    if settings.base_url and not (settings.model or settings.planning_model):
        raise UsageError("An endpoint is set but no model. Add --model, such as --model compatible:NAME.")
    name = name or settings.model or "local"
    owner = _owner_of_endpoint(settings)
    if provider_of(name) == "compatible" and provider_of(owner) != "compatible":
        raise UsageError(
            f"--base-url is the endpoint of {owner}, so {name} has none. "
            "For two endpoints, build the Agent in a file and use --agent."
        )
    return Model(
        name,
        base_url=settings.base_url if provider_of(name) == provider_of(owner) else None,
        thinking=read_thinking(settings.thinking) if settings.thinking else None,
        temperature=settings.temperature,
    )


def _owner_of_endpoint(settings: AgentOptions) -> str | None:
    """The main model. The local one has no endpoint, so beside it that is the planning model's."""
    is_local = provider_of(settings.model) == "local"
    return settings.planning_model if is_local and settings.planning_model else settings.model


def build_journal(flag: str | None) -> "Journal":
    """The journal that `--journal` or the settings name."""
    from planrail.journal import open_journal

    return open_journal(journal_location(flag))


def build_fleet(options: AgentOptions, temporal: str | None, queue: str | None) -> "Fleet":
    from planrail.fleet import Fleet

    agent = build_agent(options)
    if agent.journal.name == ":memory:":
        raise UsageError("A fleet cannot share a journal in memory. Give --journal a postgresql:// URL or a file.")
    return Fleet(agent, temporal=temporal, queue=queue or os.environ.get("PLANRAIL_QUEUE"))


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


def _changed(agent: "Agent", settings: AgentOptions, flags: AgentOptions) -> "Agent":
    changes = _choices(settings, agent.limits)
    if settings.model or (settings.base_url and not settings.planning_model):
        changes["model"] = build_model(settings)
    elif settings.thinking or settings.temperature is not None:
        raise UsageError("The agent's file builds its own model. Set this there, or add --model.")
    if settings.tools or settings.mcp:
        changes["tools"] = _tools(settings)
    if flags.journal:
        changes["journal"] = settings.journal
    return agent.replace(**changes) if changes else agent


def _choices(settings: AgentOptions, usual: "Limits") -> dict[str, Any]:
    choices: dict[str, Any] = {}
    if settings.strategy:
        choices["strategy"] = load_object(settings.strategy) if ".py" in settings.strategy else settings.strategy
    if settings.planner:
        choices["planner"] = _planner(settings.planner, settings.thinking)
    if text := settings.instructions:
        choices["instructions"] = read_text(text[1:]).strip() if text.startswith("@") else text
    if settings.planning_model:
        choices["planning_model"] = build_model(settings, settings.planning_model)
    limits = {name.removeprefix("max_"): value for name, value in settings.given().items() if name.startswith("max_")}
    if limits:
        choices["limits"] = replace(usual, **limits)
    return choices


def _planner(name: str, thinking: str | None) -> Any:
    from planrail.planners import BuiltinPlanner

    if name == "builtin" and thinking:  # The planner's own setting replaces the model's.
        return BuiltinPlanner(**asdict(read_thinking(thinking)))
    return load_planner(name) if ".py" in name else name


def _tools(settings: AgentOptions) -> list[Any]:
    tools: list[Any] = []
    for path in settings.tools or ():
        if path == TOOLBOX:
            from planrail.toolbox import toolbox

            found: list[Any] = toolbox()
        else:
            found = load_tools(path)
        tools += [tool for tool in found if not any(tool is known for known in tools)]
    for path in settings.mcp or ():
        from planrail.mcp import load_servers

        tools += load_servers(path)
    return tools
