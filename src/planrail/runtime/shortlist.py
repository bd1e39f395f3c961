"""Which tools a request offers, where an agent has more than a request should hold."""

from collections.abc import Sequence
from dataclasses import replace

from planrail.messages import ToolSpec
from planrail.runtime.context_window import READ_RESULT
from planrail.runtime.scope import Scope
from planrail.runtime.speakers import HANDOFFS
from planrail.tools.definition import ESSENTIAL

FIND_TOOLS = "find_tools"

MAX_CATALOGUE_CHARS = 6000


def tools_for(scope: Scope, task: str, *, routines: bool = True) -> list[ToolSpec]:
    """All the tools, or if they are too many those that best match the task, and `find_tools` to search the rest.

    Routines are counted apart, so that however many there are, they crowd no tool out.
    """
    setup = scope.setup
    limit = scope.budget.limits.offered_tools
    tools = setup.tools if routines else setup.plain_tools
    if _offers_all(scope) or len(tools) <= limit:
        return [each.spec for each in tools]
    chosen = {each.name for each in setup.plain_tools}
    if len(chosen) > limit:
        recent = " ".join(message.content for message in [m for m in setup.history if m.role != "tool"][-2:])
        chosen = {each.name for each in setup.plain_tools.shortlist(task, max(limit // 2, 1))}
        chosen |= {each.name for each in setup.plain_tools.shortlist(recent, limit // 4)}
    chosen.update([each.name for each in setup.plain_tools if each.group == HANDOFFS][-limit:])
    chosen.update(each.name for each in setup.plain_tools if each.group == ESSENTIAL)
    nearest = setup.routines if len(setup.routines) <= limit else setup.routines.nearest(task, max(limit // 4, 1))
    chosen |= {each.name for each in nearest}
    search = setup.own_tools[FIND_TOOLS].spec
    search = replace(search, description=f"{search.description}\nAll the tools:\n{catalogue(scope)}")
    return [*(each.spec for each in tools if each.name in chosen), search]


def _offers_all(scope: Scope) -> bool:
    if FIND_TOOLS in scope.setup.tools:
        return True  # The user's tool has taken the name, so nothing could search for the rest.
    return max(len(scope.setup.plain_tools), len(scope.setup.routines)) <= scope.budget.limits.offered_tools


def catalogue(scope: Scope) -> str:
    """A list of all the tools, if not all are offered. A model can search it across languages, as keywords cannot."""
    if _offers_all(scope):
        return ""
    return scope.setup.tools.catalogue(min(scope.setup.model.context_tokens // 4, MAX_CATALOGUE_CHARS))


def with_found_tools(scope: Scope, specs: Sequence[ToolSpec]) -> Sequence[ToolSpec]:
    """These tools, with those that the model has found, and `read_result` once something has been cut."""
    if not specs or not (scope.found_tools or scope.excerpts.has_cut):
        return specs
    names = {spec.name for spec in specs}
    can_search = FIND_TOOLS in names and scope.setup.is_own(FIND_TOOLS) and not scope.has_fixed_tools
    can_page = scope.excerpts.has_cut and scope.setup.is_own(READ_RESULT)
    more = [*(scope.found_tools if can_search else ()), *([READ_RESULT] if can_page else ())]
    if names.issuperset(more):
        return specs
    added = [scope.setup.find_tool(name) for name in more if name not in names]
    return [*specs, *(each.spec for each in added if each)]
