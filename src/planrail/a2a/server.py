"""Serves an agent over A2A."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from planrail._extras import require_extra
from planrail.serving.asgi import LOOPBACK, listen, running
from planrail.serving.endpoint import Endpoint

if TYPE_CHECKING:
    from planrail.agent import Agent
    from planrail.serving.callers import Identify

_CARD_PATHS = ("/.well-known/*",)


@asynccontextmanager
async def serve(
    agent: "Agent",
    *,
    host: str = LOOPBACK,
    port: int = 0,
    token: str | None = None,
    url: str | None = None,
    user: "Identify | None" = None,
    _launch: Mapping[str, Any] | None = None,
) -> AsyncIterator[str]:
    """Serve `agent` for the length of the block, and give its URL. Tasks that a restart cut off go on.

    Port 0 picks a free one. `url` is the address for the card to name, behind a proxy. `user(request)` says who is
    calling, and each user reaches only their own tasks. Any host but loopback needs that, `token` or `PLANRAIL_TOKEN`.
    """
    require_extra("a2a.server.routes", "a2a")
    from planrail.a2a.handler import new_app
    from planrail.a2a.runs import Runs
    from planrail.serving.callers import Identified, checks_callers
    from planrail.serving.served_agent import ServedAgent

    public_url = Endpoint(url, None, None).url if url else None
    runs = Runs(ServedAgent(agent, "a2a", _launch))
    listener = listen(host, port, token=token, checks_users=checks_callers(user))
    try:
        await runs.recover()
        app = new_app(runs, url=public_url, needs_token=listener.token is not None)
        async with running(Identified(app, user, public=_CARD_PATHS), listener, public=_CARD_PATHS):
            try:
                yield listener.url
            finally:
                await runs.stop()  # Before the server waits for its requests, which wait for the runs.
    finally:
        await runs.stop()
        listener.socket.close()
