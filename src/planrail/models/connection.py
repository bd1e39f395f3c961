"""Requests with ready-made bodies. Every model on an event loop shares its connections.

For `anthropic` the vendor's SDK makes the first request to an address. Later ones differ only in their body, so they
reuse its URL and headers: building those again would cost more CPU than all the rest of a call. Other providers need
nothing from an SDK.
"""

import asyncio
import json
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from types import ModuleType
from typing import Any
from urllib.parse import parse_qsl, urlsplit
from urllib.request import getproxies

import httpx2

from planrail._extras import require_extra
from planrail._hosts import is_this_machine
from planrail.models.address import Address
from planrail.models.failures import Failure, classify
from planrail.models.pool import Pool, Reply, Target, most_connections
from planrail.models.providers import PROVIDERS
from planrail.models.sockets import CONNECT_SECONDS, tls_context

_MAX_CLIENTS = 256
_DRAIN_SECONDS = 0.25
# The whole call has one deadline, because keep-alive lines defeat a read timeout.
_TIMEOUT = httpx2.Timeout(None, connect=CONNECT_SECONDS)


class _Http(httpx2.AsyncClient):
    """The way to one path of one address, which an SDK can also send through."""

    def __init__(self, address: Address, path: str, session: "_Session") -> None:
        url = httpx2.URL(address.url)
        proxies = {} if is_this_machine(url.host) else getproxies()
        self._proxied = session.proxied() if proxies.get(url.scheme) or proxies.get("all") else None
        self._pool = session.pool
        self.sdk_client: Any = None
        self.prepared = _without_sdk(address, path)
        self._target: Target | None = None
        super().__init__(transport=session.pool, trust_env=False, follow_redirects=True, timeout=_TIMEOUT)

    def build_request(self, method: str, url: Any, **options: Any) -> httpx2.Request:
        target = httpx2.URL(url, params=options["params"]) if options.get("params") else httpx2.URL(url)
        self.prepared = target, httpx2.Headers(options["headers"])
        return self._request_with(options["content"])

    def _request_with(self, body: bytes) -> httpx2.Request:
        assert self.prepared
        url, headers = self.prepared
        return httpx2.Request("POST", url, headers=headers, content=body, extensions={"timeout": _TIMEOUT.as_dict()})

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if self._proxied:
            return await self._proxied.send(request, **options)
        if request.url.userinfo:
            return await super().send(request, **options)
        return await self._unless_redirected(await self._pool.handle_async_request(request), **options)

    async def send_prepared(self, body: bytes) -> Reply | httpx2.Response:
        """httpx2's request and response cost more CPU than the exchange, so they are built only when needed."""
        assert self.prepared
        if self._proxied or self.prepared[0].userinfo:
            return await self.send(self._request_with(body), stream=True)
        self._target = self._target or Target(self._request_with(b""))
        reply = await self._pool.send(self._target, body)
        if reply.is_plain_success:
            return reply
        return await self._unless_redirected(reply.as_response(self._request_with(body)), stream=True)

    async def _unless_redirected(self, response: httpx2.Response, **options: Any) -> httpx2.Response:
        """Cookies, hooks and logging are skipped, unless the server turns out to redirect."""
        if not response.has_redirect_location:
            return response
        await response.aclose()
        return await super().send(response.request, **options)


class _Decoded:
    """An httpx2 response, read in the same way as a `Reply`."""

    def __init__(self, response: httpx2.Response) -> None:
        self._response = response
        self._chunks = response.aiter_bytes()

    @property
    def arrived(self) -> bool:
        return self._response.is_closed

    async def read(self) -> bytes:
        return await anext(self._chunks, b"")

    async def aclose(self) -> None:
        try:
            await self._chunks.aclose()
        finally:
            await self._response.aclose()


def _without_sdk(address: Address, path: str) -> tuple[httpx2.URL, httpx2.Headers] | None:
    if address.provider == "anthropic":
        return None
    headers = httpx2.Headers({"Content-Type": "application/json", "User-Agent": "planrail"})
    if address.key:
        headers["Authorization"] = f"Bearer {address.key}"
    for name, value in address.headers:
        headers[name] = value
    parts = urlsplit(address.url)
    return httpx2.URL(parts._replace(path=parts.path + path).geturl()), headers


class _Session:
    """The clients and connections of one event loop."""

    def __init__(self) -> None:
        self.pool = Pool()
        self._clients: dict[tuple[Address, str], _Http] = {}
        self._proxied: httpx2.AsyncClient | None = None
        self.lifetime = self._close_with_the_loop()

    async def _close_with_the_loop(self) -> AsyncGenerator[None, None]:
        # A loop closes its unfinished async generators as it shuts down; it offers no other hook.
        loop = asyncio.get_running_loop()
        try:
            yield
        finally:
            _sessions.pop(loop, None)
            await self.pool.aclose()
            if self._proxied:
                await self._proxied.aclose()

    def proxied(self) -> httpx2.AsyncClient:
        """A stock client, which reads the proxy variables exactly as the SDKs do."""
        if not self._proxied:
            limits = httpx2.Limits(max_connections=most_connections(), max_keepalive_connections=100)
            try:
                self._proxied = httpx2.AsyncClient(verify=tls_context(), limits=limits, follow_redirects=True)
            except ImportError as error:
                raise httpx2.ProxyError("a SOCKS proxy is set, which needs `pip install socksio`") from error
            except (ValueError, httpx2.InvalidURL) as error:
                raise httpx2.ProxyError("a proxy variable is not an http://, https:// or socks5:// URL") from error
        return self._proxied

    def client(self, address: Address, path: str) -> _Http:
        if found := self._clients.get((address, path)):
            return found
        if len(self._clients) >= _MAX_CLIENTS:
            del self._clients[next(iter(self._clients))]
        return self._clients.setdefault((address, path), _Http(address, path, self))


_sessions: dict[asyncio.AbstractEventLoop, _Session] = {}


async def _session() -> _Session:
    loop = asyncio.get_running_loop()
    if loop not in _sessions:
        for other in list(_sessions):
            if other.is_closed():
                _sessions.pop(other, None)
        _sessions[loop] = _Session()
        await anext(_sessions[loop].lifetime)
    return _sessions[loop]


async def post(address: Address, path: str, body: bytes, receive: Callable[[bytes], bool]) -> None:
    """Send a request and pass on the response's bytes until `receive` says that the reply is whole."""
    try:
        reply = await _open(address, path, body)
        try:
            while (chunk := await reply.read()) and not receive(chunk):
                pass
            if not reply.arrived:  # Reading to the end keeps the connection, but some servers never end a stream.
                with suppress(TimeoutError):
                    async with asyncio.timeout(_DRAIN_SECONDS):
                        while await reply.read():
                            pass
        finally:
            await reply.aclose()
    except (httpx2.RequestError, httpx2.InvalidURL) as error:
        raise _network_failure(error) from None


async def _open(address: Address, path: str, body: bytes) -> Reply | _Decoded:
    """A successful response, or else a `Failure` is raised."""
    http = (await _session()).client(address, path)
    response = await (http.send_prepared(body) if http.prepared else _send_by_sdk(http, address, path, body))
    if isinstance(response, Reply):
        return response
    if response.is_success:
        return _Decoded(response)
    try:
        raise await _refusal(address, response)
    finally:
        await response.aclose()


async def _send_by_sdk(http: _Http, address: Address, path: str, body: bytes) -> httpx2.Response:
    sdk = require_extra("anthropic", "anthropic")
    http.sdk_client = http.sdk_client or _sdk_client(sdk, address, http)
    try:
        response: httpx2.Response = await http.sdk_client.post(path, cast_to=httpx2.Response, content=body, stream=True)
    except sdk.APIStatusError as error:
        response = error.response
    except sdk.APIConnectionError as error:
        raise _network_failure(error.__cause__ or error) from None
    return response


def _sdk_client(sdk: ModuleType, address: Address, http: _Http) -> Any:
    parts = urlsplit(address.url)
    key = {"auth_token" if address.key_source == "ANTHROPIC_AUTH_TOKEN" else "api_key": address.key or "none"}
    return sdk.AsyncAnthropic(
        **key,
        base_url=parts._replace(query="").geturl(),
        default_query=dict(parse_qsl(parts.query)),
        default_headers=dict(address.headers),
        http_client=http,
        timeout=_TIMEOUT,
        max_retries=0,
    )


async def _refusal(address: Address, response: httpx2.Response) -> Failure:
    said: Any = None
    with suppress(ValueError, RecursionError, httpx2.StreamError):
        said = (await response.aread()).decode(errors="replace")
        said = json.loads(said)
    return classify(PROVIDERS[address.provider], response.status_code, said, response.headers)


def _network_failure(error: BaseException) -> Failure:
    words = str(error) or type(error).__name__
    if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError | httpx2.InvalidURL):
        return Failure("unreachable", words)
    return Failure("transient", f"the connection broke: {words}")
