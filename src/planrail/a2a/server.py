"""Serves an agent over A2A."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from planrail._extras import require_extra
from planrail.serving.asgi import LOOPBACK, listen, running
from planrail.serving.endpoint import Endpoint

if TYPE_CHECKING:
    from planrail.agent import Agent


@asynccontextmanager
async def serve(
    agent: "Agent",
    *,
    host: str = LOOPBACK,
    port: int = 0,
    token: str | None = None,
    url: str | None = None,
    _launch: Mapping[str, Any] | None = None,
) -> AsyncIterator[str]:
    """Serve `agent` for the length of the block, and give its URL. Tasks that a restart cut off go on.

    Port 0 picks a free one. Any host but loopback needs `token` or `PLANRAIL_TOKEN`. `url` is the address for the
    card to name, behind a proxy.
    """
    require_extra("a2a.server.routes", "a2a")
    from planrail.a2a.handler import Runs, new_app
    from planrail.serving.served_agent import ServedAgent

    public_url = Endpoint(url, None, None).url if url else None
    runs = Runs(ServedAgent(agent, "a2a", _launch))
    listener = listen(host, port, token=token)
    try:
        await runs.recover()
        app = new_app(runs, url=public_url, needs_token=listener.token is not None)
        async with running(app, listener, public=["/.well-known/*"]):
            try:
                yield listener.url
            finally:
                await runs.stop()  # Before the server waits for its requests, which wait for the runs.
    finally:
        await runs.stop()
        listener.socket.close()
