"""An agent's tools and routines, which are listed, checked and joined once and not for each run."""

from collections.abc import Sequence
from os import PathLike

from planrail.routines.checks import check_library
from planrail.routines.library import Library, load_library
from planrail.runtime.routine_tools import with_routines
from planrail.tools import Tool, ToolSource
from planrail.tools.registry import Registry


class Equipment:
    def __init__(self, sources: Sequence[Tool | ToolSource]) -> None:
        self.sources = sources
        self.library = Library()
        self._fixed = Registry(each for each in sources if isinstance(each, Tool))
        self._has_servers = not all(isinstance(each, Tool) for each in sources)
        self._listed: list[Tool] | None = None
        self._checked = self._fixed
        self._joined: Registry | None = None

    def load_routines(self, path: str | PathLike[str] | None) -> None:
        """Routines over a server's tools are checked only once those are listed."""
        library = Library() if path is None else load_library(path)
        if library and not self._has_servers:
            check_library(library, [each.spec for each in self._fixed])
        self.library = library
        self._listed = None
        self._checked = self._fixed
        self._joined = None

    async def plain_tools(self) -> Registry:
        """All the tools but the routines, with those that servers list."""
        if not self._has_servers:
            return self._fixed
        groups = [[each] if isinstance(each, Tool) else await each.list_tools() for each in self.sources]
        listed = [each for group in groups for each in group]
        if listed != self._listed:  # A server gives the same objects until its tools change.
            tools = Registry(listed)
            check_library(self.library, [each.spec for each in tools])
            self._listed = listed
            self._checked = tools
            self._joined = None
        return self._checked

    async def all_tools(self) -> Registry:
        return self.join(await self.plain_tools(), self.library)

    def join(self, tools: Registry, library: Library) -> Registry:
        """The agent's own tools and routines are joined once, since there may be hundreds."""
        if tools is not self._checked or library is not self.library:
            return with_routines(tools, library)
        self._joined = self._joined or with_routines(tools, library)
        return self._joined
