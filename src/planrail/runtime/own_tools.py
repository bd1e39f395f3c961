"""The runtime's own tools, which fetch what a model was not shown: the rest of a result, and further tools."""

import asyncio
from typing import Annotated

from planrail._text import clip
from planrail.errors import RunNotFound, ToolError
from planrail.events import ToolFinished
from planrail.runtime.context_window import READ_RESULT
from planrail.runtime.run import Run, scope_of
from planrail.runtime.shortlist import FIND_TOOLS
from planrail.sandbox.stubs import stubs_by_tool
from planrail.tools import tool

_FOUND_TOOLS = 8


# With an "Args:" section, the first long result would hold up every run while griffe is imported.
async def _read_result(
    run: Run,
    id: Annotated[str, "The result's id."],
    offset: Annotated[int, "The character to start from."] = 0,
    search: Annotated[str, "Text to look for."] = "",
) -> str:
    """Read a result that was cut or is no longer shown, from an offset or around each match of a search."""
    scope = scope_of(run)
    excerpt = scope.knowledge.excerpted.get(id)
    if excerpt and id not in scope.setup.cut_texts:
        try:
            whole, *_ = await scope.journal.events(excerpt.run_id, after=excerpt.seq - 1)
        except RunNotFound:
            raise ToolError("The turn that had this result has been deleted.", code="not_found") from None
        assert isinstance(whole, ToolFinished)
        scope.setup.cut_texts[id] = whole.value
    return await asyncio.to_thread(scope.excerpts.read, id, offset, search)


def _find_tools(run: Run, query: str) -> dict[str, str]:
    """Get more tools when none of those offered fits. Those found can be called from the next turn on.

    Args:
        query: Names from the list of all tools, or a few words in the language of that list.
    """
    scope = scope_of(run)
    found = scope.setup.tools.shortlist(query, _FOUND_TOOLS)
    if scope.has_fixed_tools:
        return stubs_by_tool(run.tools, [each.spec for each in found])
    return {each.name: clip(each.spec.description, 200) for each in found}


_READ = tool(_read_result, name=READ_RESULT, effect="read", free=("id", "offset", "search"))
_FIND = tool(_find_tools, name=FIND_TOOLS, effect="read", free=("query",))
OWN_TOOLS = {each.name: each for each in (_READ, _FIND)}
