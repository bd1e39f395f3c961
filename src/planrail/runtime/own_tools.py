"""The runtime's own tools, which fetch what a model was not shown: the rest of a result, and further tools."""

from planrail._text import clip
from planrail.runtime import excerpts, offers
from planrail.runtime.run import Run, scope_of
from planrail.tools import tool

_FOUND_TOOLS = 8


def _read_result(run: Run, id: str, offset: int = 0, search: str = "") -> str:
    """Read a result that was cut or is no longer shown, from an offset or around each match of a search.

    Args:
        id: The result's id.
        offset: The character to start from.
        search: Text to look for.
    """
    return scope_of(run).excerpts.read(id, offset, search)


def _find_tools(run: Run, query: str) -> dict[str, str]:
    """Get more tools when none of those offered fits. Those found can be called from the next turn on.

    Args:
        query: Names from the list of all tools, or a few words in the language of that list.
    """
    found = scope_of(run).setup.tools.shortlist(query, _FOUND_TOOLS)
    return {each.name: clip(each.spec.description, 200) for each in found}


READ_RESULT = tool(_read_result, name=excerpts.READ_RESULT, effect="read", free=("id", "offset", "search"))
FIND_TOOLS = tool(_find_tools, name=offers.FIND_TOOLS, effect="read", free=("query",))
OWN_TOOLS = {each.name: each for each in (READ_RESULT, FIND_TOOLS)}
