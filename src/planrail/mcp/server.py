"""Offers an agent as an MCP server."""

import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

from planrail._extras import require_extra
from planrail.journal.rows import check_name
from planrail.serving.asgi import LOOPBACK, MAX_BODY_BYTES, App, AsgiScope, Receive, Send, listen, running

if TYPE_CHECKING:
    from mcp.server.lowlevel import Server

    from planrail.agent import Agent
    from planrail.mcp.handler import CallContext
    from planrail.serving.callers import Identify


@asynccontextmanager
async def serve(
    agent: "Agent",
    *,
    host: str = LOOPBACK,
    port: int = 0,
    token: str | None = None,
    user: "Identify | None" = None,
    _launch: Mapping[str, Any] | None = None,
) -> AsyncIterator[str]:
    """Serve `agent` over streamable HTTP for the length of the block, and give its URL.

    Port 0 picks a free one. `user(request)` says who is calling, and each user reaches only their own runs.
    Any host but loopback needs that, `token` or `PLANRAIL_TOKEN`.
    """
    require_extra("mcp", "mcp")
    from mcp.server.transport_security import TransportSecuritySettings

    from planrail.serving.callers import Identified, checks_callers, user_of

    def caller(context: "CallContext") -> str | None:
        assert context.request is not None
        return user_of(context.request)

    server = await _new_server(agent, _launch, caller)
    # Our guard checks Host and Origin, and knows the names that the user allowed.
    unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    app = server.streamable_http_app(transport_security=unchecked, max_request_body_size=MAX_BODY_BYTES)
    listener = listen(host, port, token=token, checks_users=checks_callers(user))
    async with running(Identified(_with_own_connections(app), user), listener):
        yield f"{listener.url}/mcp"


def _with_own_connections(app: App) -> App:
    """Tell the SDK who is calling. It then refuses a connection's id, and so its streams and forms, to anyone else."""
    from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
    from mcp.server.auth.provider import AccessToken
    from starlette.requests import Request

    from planrail.serving.callers import user_of

    async def call(scope: AsgiScope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (user := user_of(Request(scope))):
            scope["user"] = AuthenticatedUser(AccessToken(token="", client_id=user, scopes=[]))
        await app(scope, receive, send)

    return call


async def serve_stdio(agent: "Agent", *, user: str | None = None, _launch: Mapping[str, Any] | None = None) -> None:
    """Serve `agent` on stdin and stdout until stdin closes. What its tools print goes to stderr.

    There is one caller, so `user` is a name.
    """
    check_name("user", user)
    server = await _new_server(agent, _launch, lambda _: user)
    from mcp.server.stdio import stdio_server

    async with stdio_server() as (reading, writing):
        with redirect_stdout(sys.stderr):
            await server.run(reading, writing, server.create_initialization_options())


async def _new_server(
    agent: "Agent", launch: Mapping[str, Any] | None, caller: "Callable[[CallContext], str | None]"
) -> "Server[Any]":
    require_extra("mcp", "mcp")
    from planrail.mcp.handler import McpHandler

    await agent.journal.runs(limit=1)  # A journal that cannot be read fails here, with one message.
    return McpHandler(agent, launch, caller).server()
