"""`MCPServer`: a server's tools, for an agent."""

import asyncio
import re
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from planrail._extras import require_extra
from planrail._secrets import Secrets
from planrail._text import clip
from planrail.errors import ToolError, UsageError
from planrail.mcp.calls import value_of, value_schema
from planrail.mcp.connection import McpConnection
from planrail.mcp.session import CLOSE_SECONDS, SIGN_IN_SECONDS, Command, ServerTarget
from planrail.serving.endpoint import Endpoint, checked_seconds
from planrail.tools import Tool, tool
from planrail.tools.calling import current_key
from planrail.tools.definition import ToolOptions
from planrail.tools.forms import filled_forms
from planrail.tools.registry import Selection

if TYPE_CHECKING:
    import httpx2
    from mcp import types

MAX_INSTRUCTION_CHARS = 4000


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
        auth: For a URL: `"oauth"` to sign in with this machine's browser, or any provider from `mcp.client.oauth`.
        transport: For a URL: `"http"` or the older `"sse"`. By default, whichever the server speaks.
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
        auth: "httpx2.Auth | Literal['oauth'] | None" = None,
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
        place: Command | Endpoint
        if re.match(r"\s*[A-Za-z][\w+.-]+://", server):
            if args or env or cwd:
                raise UsageError("A server at a URL takes no args, env or cwd. Use headers or token.")
            if transport not in (None, "http", "sse"):
                raise UsageError(f"The transport {transport!r} is unknown. Use 'http' or 'sse'.")
            if auth not in (None, "oauth") and not hasattr(auth, "async_auth_flow"):
                raise UsageError("auth= takes 'oauth' or an httpx2.Auth. Give a bearer token as token=.")
            place = Endpoint(server, headers, token)
            self.name = name or place.host
            transport = transport or ("sse" if place.parts.path.rstrip("/").endswith("/sse") else None)
        else:
            if headers or token or auth or transport:
                raise UsageError(
                    "Only a server at a URL takes headers, a token, auth or a transport. Add https://, or env."
                )
            place = Command(server, args, env, cwd)
            self.name = name or Path(place.command).name
        self._target = ServerTarget(
            name=self.name,
            place=place,
            transport=transport,
            auth=auth,
            secrets=Secrets(place.secrets()),
            timeout=checked_seconds("timeout", timeout),
            start_timeout=checked_seconds("start_timeout", start_timeout),
        )
        self._selection = Selection(include, exclude, overrides)
        self._prefix = prefix
        self._owners: dict[str, str] = {}
        """Which server has each tool name. The servers of one file share this."""
        self._listed: list[types.Tool] | None = None
        self._tools: list[Tool] = []
        self._connection = McpConnection(self._target)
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
            self._tools = [self._as_tool(each) for each in self._chosen(listed)]
            self._listed = listed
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
        self._selection.check(f"The MCP server '{self.name}'", [each.name for each in listed])
        return [
            each
            for each in listed
            if self._selection.keeps(each.name)
            and not (each.execution and each.execution.task_support == "required")  # A plain call of one fails.
        ]

    def _as_tool(self, listed: "types.Tool") -> Tool:
        target = self._target
        hints = listed.annotations

        async def call(**arguments: Any) -> Any:
            result = await self._connection.call_tool(listed.name, arguments, current_key(), filled_forms.get())
            return value_of(result, target.secrets)

        name = self._prefix + listed.name
        if self._owners.setdefault(name, self.name) != self.name:
            name = re.sub(r"\W+", "_", self.name) + "_" + name
        options: ToolOptions = {
            "name": name,
            "description": target.secrets.from_result(listed.description or listed.title or ""),
            "parameters": target.secrets.from_result({"properties": {}, **listed.input_schema}),
            "returns": target.secrets.from_result(value_schema(listed.output_schema)),
            # Without hints, the specification has a tool write and reach the open world.
            "effect": "read" if hints and hints.read_only_hint else "write",
            "untrusted": not (hints and hints.open_world_hint is False),
            "group": self.name,
            # Only a backstop: the connection's own deadlines can tell a slow start from a lost call.
            "timeout": 2
            * (target.start_timeout + target.timeout + CLOSE_SECONDS + (SIGN_IN_SECONDS if target.auth else 0)),
        }
        instructions = clip(target.secrets.from_result(self._connection.instructions).strip(), MAX_INSTRUCTION_CHARS)
        return replace(tool(call, **self._selection.options(listed.name, options)), group_instructions=instructions)
