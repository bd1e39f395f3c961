"""Which tools a model is offered when there are too many to offer all."""

from collections.abc import Sequence
from dataclasses import replace

from planrail.messages import ToolSpec
from planrail.runtime.excerpts import READ_RESULT
from planrail.runtime.scope import Scope

FIND_TOOLS = "find_tools"
MAX_CATALOGUE_CHARS = 6000


def tools_for(scope: Scope, task: str) -> list[ToolSpec]:
    """All the tools, or if they are too many those that best match the task, and `find_tools` to search the rest."""
    tools, limit = scope.setup.tools, scope.state.budget.limits.offered_tools
    if len(tools) <= limit:
        return [each.spec for each in tools]
    recent = " ".join(message.content for message in [m for m in scope.setup.history if m.role != "tool"][-2:])
    chosen = {each.name for each in tools.shortlist(task, max(limit // 2, 1))}
    chosen |= {each.name for each in tools.shortlist(recent, limit // 4)}
    search = scope.setup.own_tools[FIND_TOOLS].spec
    search = replace(search, description=f"{search.description}\nAll the tools:\n{catalogue(scope)}")
    return [*(each.spec for each in tools if each.name in chosen), search]


def catalogue(scope: Scope) -> str:
    """What tools there are, if not all are offered. Matching words cannot cross languages, but a model can."""
    tools = scope.setup.tools
    if len(tools) <= scope.state.budget.limits.offered_tools:
        return ""
    return tools.catalogue(min(scope.setup.model.context_tokens // 4, MAX_CATALOGUE_CHARS))


def offered(scope: Scope, specs: Sequence[ToolSpec]) -> Sequence[ToolSpec]:
    """These tools, with those that the model has found, and `read_result` once something has been cut."""
    if not specs or not (scope.found_tools or scope.excerpts.has_cut):
        return specs
    names = {spec.name for spec in specs}
    more = [*(scope.found_tools if FIND_TOOLS in names else ()), *([READ_RESULT] if scope.excerpts.has_cut else ())]
    if names.issuperset(more):
        return specs
    added = [scope.setup.find_tool(name) for name in more if name not in names]
    return [*specs, *(each.spec for each in added if each)]
