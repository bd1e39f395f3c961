"""The runtime's own tools, which fetch what a model was not shown: the rest of a result, and further tools."""

import re

from planrail._json import as_text
from planrail._text import clip
from planrail.errors import ToolError
from planrail.runtime.knowledge import result_id
from planrail.runtime.run import Run, scope_of
from planrail.tools import tool

_FOUND_TOOLS = 8
_MAX_MATCHES = 20


def _read_result(run: Run, id: str, offset: int = 0, search: str = "") -> str:
    """Read more of a long result that was cut short, from an offset or around each match of a search.

    Args:
        id: The result's id.
        offset: The character to start from.
        search: Text to look for.
    """
    scope = scope_of(run)
    results = scope.state.knowledge.results.values()
    found = next((finished for finished in results if result_id(finished) == id), None)
    if found is None:
        raise ToolError(f"No result has the id {id!r}. Use the id given where the result was cut.", code="not_found")
    page = scope.setup.result_chars if scope.setup.guards.result_chars else 8000
    text, room, offset = as_text(found.value), page - 150, max(offset, 0)
    if not search:
        end = min(offset + room, len(text))
        return f"[Characters {offset} to {end} of {len(text)}]\n{text[offset:end]}"
    lines: list[str] = []
    for match in re.compile(re.escape(search), re.IGNORECASE).finditer(text, offset):
        line = f"[At {match.start()}] {text[max(match.start() - 120, 0) : match.end() + 200]}"
        if lines and (len(lines) == _MAX_MATCHES or sum(map(len, lines)) + len(line) > room):
            lines.append(f"[More matches follow from offset {match.start()}]")
            break
        lines.append(clip(line, room))
    return "\n".join(lines) or f"{search!r} does not occur in this result."


def _find_tools(run: Run, query: str) -> dict[str, str]:
    """Search for more tools when none of those offered fits. Those found can be called from the next turn on.

    Args:
        query: A few words on what the tool should do.
    """
    found = scope_of(run).setup.tools.search(query, _FOUND_TOOLS)
    return {each.name: clip(each.spec.description, 200) for each in found}


READ_RESULT = tool(_read_result, name="read_result", effect="read", free=("id", "offset", "search"))
FIND_TOOLS = tool(_find_tools, name="find_tools", effect="read", free=("query",))
OWN_TOOLS = {each.name: each for each in (READ_RESULT, FIND_TOOLS)}
