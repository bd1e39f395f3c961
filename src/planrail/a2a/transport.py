"""Requests to one remote agent, each with a deadline."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar
from urllib.parse import urlsplit

import httpx2
from a2a import types
from a2a.client import A2ACardResolver, Client, ClientConfig, ClientFactory
from a2a.client.errors import A2AClientError
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH
from a2a.utils.errors import A2AError, InternalError, TaskNotFoundError

from planrail._hosts import is_this_machine
from planrail._text import clip
from planrail.errors import ToolError
from planrail.serving.remote import Endpoint, Secrets, never_left

T = TypeVar("T")

REQUEST_SECONDS = 30


class Transport:
    """Every failure is a `ToolError`. The code "timeout" means that the request may have arrived."""

    def __init__(self, remote: Endpoint, secrets: Secrets) -> None:
        self.secrets = secrets
        self._remote = remote
        self._card: types.AgentCard | None = None

    async def card(self) -> types.AgentCard:
        if self._card is None:
            parts = self._remote.parts
            path = parts.path if parts.path.endswith(".json") else parts.path.rstrip("/") + AGENT_CARD_WELL_KNOWN_PATH
            url = parts._replace(path=path, query="", fragment="").geturl()
            async with self.connected() as http:
                card = await self._checked(A2ACardResolver(http, url, "").get_agent_card, REQUEST_SECONDS)
            for interface in card.supported_interfaces:
                interface.url = self._reachable(interface.url)
            self._card = card
        return self._card

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[httpx2.AsyncClient]:
        """A client for one call, since a call may come from any event loop."""
        with self.secrets.filtering_logs():
            async with self._remote.client(params=self._remote.parts.query or None) as http:
                yield http

    async def request(
        self, http: httpx2.AsyncClient, send: Callable[[Client], Awaitable[T]], seconds: float = REQUEST_SECONDS
    ) -> T:
        config = ClientConfig(
            streaming=False, polling=True, httpx_client=http, supported_protocol_bindings=["JSONRPC", "HTTP+JSON"]
        )
        card = await self.card()
        try:
            client = ClientFactory(config).create(card)
        except ValueError:
            raise self._failure("offers neither JSON-RPC nor HTTP+JSON in its card.", "misconfigured") from None
        return await self._checked(lambda: send(client), seconds)

    def _reachable(self, url: str) -> str:
        """A card must not send our credentials elsewhere, and one in a container often names its own loopback."""
        given = self._remote.parts
        try:
            named = urlsplit(url)
        except ValueError:
            return self._remote.url
        host = named.hostname or "localhost"
        has_credentials = self._remote.headers or given.password or given.query
        if has_credentials or is_this_machine(host):
            return named._replace(scheme=given.scheme, netloc=given.netloc).geturl()
        return url

    async def _checked(self, send: Callable[[], Awaitable[T]], seconds: float) -> T:
        try:
            async with asyncio.timeout(seconds):
                return await send()
        except Exception as error:
            failure = self._explain(error, seconds)
        raise failure  # Outside the handler: the runtime reads a time-out among its causes as an unknown outcome.

    def _explain(self, error: Exception, seconds: float) -> ToolError:
        cause = error.__cause__
        status = cause.response.status_code if isinstance(cause, httpx2.HTTPStatusError) else 0
        if status in (401, 403):
            return self._failure(f"refused us with HTTP {status}. Check its token or headers.", "unauthorized")
        if never_left(cause) or status in (429, 503):
            why = f"HTTP {status}" if status else type(cause).__name__
            return self._failure(f"cannot be reached ({why}). Check that it is running.", "unavailable")
        why = f"HTTP {status}" if status else type(cause or error).__name__
        if self._card is None:
            slow = isinstance(error, TimeoutError) or isinstance(cause, httpx2.TransportError) or status >= 500
            return self._failure(f"gave no card ({why}). Check the URL.", "unavailable" if slow else "misconfigured")
        if isinstance(error, TimeoutError):
            return self._failure(f"gave no reply within {seconds:g} s.", "timeout")
        if isinstance(error, A2AError) and not isinstance(error, A2AClientError | InternalError):
            code = "not_found" if isinstance(error, TaskNotFoundError) else "tool_error"
            return self._failure(f"reports: {error}", code)
        if 300 <= status < 500 or isinstance(error, InternalError):
            return self._failure(f"failed: {why if status else error}", "tool_error")
        return self._failure(f"gave no usable reply ({why}).", "timeout")

    def _failure(self, problem: str, code: str) -> ToolError:
        message = clip(f"The A2A agent at {self._remote.host} {self.secrets.from_text(problem)}", 2000)
        return ToolError(message, code=code, transient=code in ("unavailable", "timeout"))
