"""Offers an agent as an MCP server."""

import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

from planrail._extras import require_extra
from planrail.serving.asgi import LOOPBACK, MAX_BODY_BYTES, listen, running

if TYPE_CHECKING:
    from mcp.server.lowlevel import Server

    from planrail.agent import Agent


@asynccontextmanager
async def serve(
    agent: "Agent",
    *,
    host: str = LOOPBACK,
    port: int = 0,
    token: str | None = None,
    _launch: Mapping[str, Any] | None = None,
) -> AsyncIterator[str]:
    """Serve `agent` over streamable HTTP for the length of the block, and give its URL.

    Port 0 picks a free one. Any host but loopback needs `token` or `PLANRAIL_TOKEN`.
    """
    server = await _new_server(agent, _launch)
    from mcp.server.transport_security import TransportSecuritySettings

    # Our guard checks Host and Origin, and knows the names that the user allowed.
    unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    app = server.streamable_http_app(transport_security=unchecked, max_request_body_size=MAX_BODY_BYTES)
    listener = listen(host, port, token=token)
    async with running(app, listener):
        yield f"{listener.url}/mcp"


async def serve_stdio(agent: "Agent", *, _launch: Mapping[str, Any] | None = None) -> None:
    """Serve `agent` on stdin and stdout until stdin closes. What its tools print goes to stderr."""
    server = await _new_server(agent, _launch)
    from mcp.server.stdio import stdio_server

    async with stdio_server() as (reading, writing):
        with redirect_stdout(sys.stderr):
            await server.run(reading, writing, server.create_initialization_options())


async def _new_server(agent: "Agent", launch: Mapping[str, Any] | None) -> "Server[Any]":
    require_extra("mcp", "mcp")
    from planrail.mcp.handler import Handler

    await agent.journal.runs(limit=1)  # A journal that cannot be read fails here, with one message.
    return Handler(agent, launch).server()
