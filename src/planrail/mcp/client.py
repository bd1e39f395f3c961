"""`MCPServer`: a server's tools, for an agent."""

import asyncio
import re
import weakref
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from planrail._extras import require_extra
from planrail.errors import ToolError, UsageError
from planrail.mcp.connection import Connection
from planrail.mcp.program import Program
from planrail.mcp.results import value_of
from planrail.mcp.session import CLOSE_SECONDS, Target
from planrail.serving.endpoint import Endpoint, checked_seconds
from planrail.serving.redaction import Secrets
from planrail.tools import Tool, tool
from planrail.tools.definition import ToolOptions

if TYPE_CHECKING:
    from mcp import types


class MCPServer:
    """An MCP server whose tools an agent may use. It is started on first use, and ended at exit or by `close`.

    ```python
    files = MCPServer("npx", args=["-y", "@modelcontextprotocol/server-filesystem", "."], include=["read_*"])
    agent = Agent("qwen:qwen-plus", tools=[files, MCPServer("https://example.com/mcp", token=token)])
    ```

    Args:
        server: A program to run, or a URL.
        args, env, cwd: For a program. It inherits only a minimal environment, to which `env` adds.
        headers, token: For a URL. `token` is sent as a bearer token.
        transport: For a URL: `"http"`, or the older `"sse"`, which is the default for a path that ends in `/sse`.
        name: What messages call the server, and the group of its tools.
        include, exclude: Names or patterns, such as `read_*`, of the server's tools.
        prefix: Put before each tool's name, against clashes.
        overrides: Options of `tool` by name or pattern, such as `{"search": {"effect": "read"}}`.
        timeout: Seconds for one call, or for listing the tools.
        start_timeout: Seconds for starting and the handshake.
    """

    def __init__(
        self,
        server: str | PathLike[str],
        *,
        args: Sequence[str | PathLike[str]] = (),
        env: Mapping[str, str] | None = None,
        cwd: str | PathLike[str] | None = None,
        headers: Mapping[str, str] | None = None,
        token: str | None = None,
        transport: Literal["http", "sse"] | None = None,
        name: str | None = None,
        include: Sequence[str] | None = None,
        exclude: Sequence[str] = (),
        prefix: str = "",
        overrides: Mapping[str, ToolOptions] | None = None,
        timeout: float = 60,
        start_timeout: float = 60,
    ) -> None:
        server = fspath(server)
        place: Program | Endpoint
        if re.match(r"\s*[A-Za-z][\w+.-]+://", server):
            if args or env or cwd:
                raise UsageError("A server at a URL takes no args, env or cwd. Use headers or token.")
            if transport not in (None, "http", "sse"):
                raise UsageError(f"The transport {transport!r} is unknown. Use 'http' or 'sse'.")
            place = Endpoint(server, headers, token)
            self.name = name or place.host
            transport = transport or ("sse" if place.parts.path.rstrip("/").endswith("/sse") else "http")
        else:
            if headers or token or transport:
                raise UsageError("Only a server at a URL takes headers, a token or a transport. Add https://, or env.")
            place = Program(server, args, env, cwd)
            self.name = name or Path(place.command).name
        self._target = Target(
            name=self.name,
            place=place,
            sse=transport == "sse",
            secrets=Secrets(place.secrets()),
            timeout=checked_seconds("timeout", timeout),
            start_timeout=checked_seconds("start_timeout", start_timeout),
        )
        self._include = None if include is None else _patterns(include)
        self._exclude = _patterns(exclude)
        self._prefix = prefix
        self._overrides = dict(overrides or {})
        self._owners: dict[str, str] = {}
        """Which server has each tool name. The servers of one file share this."""
        self._listed: list[types.Tool] | None = None
        self._tools: list[Tool] = []
        self._connection = Connection(self._target)
        weakref.finalize(self, self._connection.abandon).atexit = False

    def __repr__(self) -> str:
        return f"MCPServer({self.name!r})"

    async def list_tools(self) -> list[Tool]:
        """The server's tools that pass the filters."""
        await asyncio.to_thread(require_extra, "mcp", "mcp")  # A slow import, which must not stall other runs.
        try:
            listed = await self._connection.list_tools()
        except ToolError as error:
            if error.transient:
                raise
            raise UsageError(error.message) from None
        if listed != self._listed:
            self._tools, self._listed = [self._as_tool(each) for each in self._chosen(listed)], listed
        return list(self._tools)

    def close(self) -> None:
        """End the server, and wait for that. Using it again starts it again."""
        self._connection.close().result()

    async def aclose(self) -> None:
        """`close` for async code."""
        await asyncio.shield(asyncio.wrap_future(self._connection.close()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _chosen(self, listed: "list[types.Tool]") -> "list[types.Tool]":
        names = [each.name for each in listed]
        for pattern in [*(self._include or ()), *self._overrides]:
            if not any(fnmatchcase(name, pattern) for name in names):
                raise UsageError(
                    f"The MCP server '{self.name}' has no tool '{pattern}'. Use: {', '.join(names[:50]) or '(none)'}."
                )
        return [
            each
            for each in listed
            if (self._include is None or _matches(each.name, self._include))
            and not _matches(each.name, self._exclude)
            and not (each.execution and each.execution.task_support == "required")  # A plain call of one fails.
        ]

    def _as_tool(self, listed: "types.Tool") -> Tool:
        target = self._target

        async def call(**arguments: Any) -> Any:
            return value_of(await self._connection.call_tool(listed.name, arguments), target.secrets)

        name = self._prefix + listed.name
        if self._owners.setdefault(name, self.name) != self.name:
            name = re.sub(r"\W+", "_", self.name) + "_" + name
        options: ToolOptions = {
            "name": name,
            "description": target.secrets.from_result(listed.description or listed.title or ""),
            "parameters": target.secrets.from_result({"properties": {}, **listed.input_schema}),
            "effect": "read" if listed.annotations and listed.annotations.read_only_hint else "write",
            "group": self.name,
            # Only a backstop: the connection's own deadlines can tell a slow start from a lost call.
            "timeout": 2 * (target.start_timeout + target.timeout + CLOSE_SECONDS),
        }
        for pattern, changes in self._overrides.items():
            if fnmatchcase(listed.name, pattern):
                options.update(changes)
        return tool(call, **options)


def _patterns(given: Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
