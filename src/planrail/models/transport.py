"""One request through httpx2, and its response as JSON events. Claude is reached through Anthropic's SDK."""

import asyncio
import json
import re
import sys
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import lru_cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from types import ModuleType
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit
from urllib.request import getproxies

import httpx2

from planrail._extras import require_extra
from planrail._secrets import Secrets, error_message
from planrail._text import clip
from planrail.models.address import Address
from planrail.models.failures import Failure, classify
from planrail.models.pools import IDLE_CONNECTIONS, IDLE_SECONDS, SmallPools
from planrail.models.request_log import logged_without_credentials
from planrail.models.tapping import Tap

END = object()
"""The event `[DONE]`."""

MAX_REPLY_BYTES = 200_000_000
_CONNECT_SECONDS = 5
_CUT_WORD = re.compile(r"[\w+/=%\\.-]{8,}…$", re.ASCII)
"""It may be the start of a key, which could no longer be recognised."""
_STREAM = {"content-type": "text/event-stream"}


class WholeBody(NamedTuple):
    """The response of a server that did not stream."""

    value: Any


_parse_url = lru_cache(maxsize=256)(httpx2.URL)
_decode = json.JSONDecoder(strict=False).decode
_shared_clients: dict[tuple[asyncio.AbstractEventLoop, bool], tuple[httpx2.AsyncClient, object]] = {}


class Transport:
    """Sends one model's requests through the user's client, or else through the one that all models share."""

    def __init__(self, client: httpx2.AsyncClient | None, address: Address) -> None:
        self._client = client
        self._direct = address.is_local
        self._sdk_client: tuple[httpx2.AsyncClient, Address, Any] | None = None

    async def client(self) -> httpx2.AsyncClient:
        return self._client or await _shared_client(direct=self._direct)

    async def events(
        self, address: Address, path: str, body: bytes, tap: Tap, *, patience: float | None
    ) -> AsyncGenerator[Any, None]:
        """Each event of the response, or its one body, with `patience` seconds between bytes. Raises `Failure`."""
        try:
            client = await self.client()
            timeout = httpx2.Timeout(None, connect=client.timeout.connect, read=patience)
            if address.provider.sdk_class:
                events = self._post_through_sdk(client, address, path, body, timeout, tap)
            else:
                events = _post(client, address, path, body, timeout, tap)
            async with aclosing(events):
                async for event in events:
                    yield event
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.InvalidURL) as error:
            raise Failure("unreachable", str(error) or "it did not answer in time") from None
        except httpx2.ReadTimeout:
            raise Failure("stalled", "the server fell silent") from None
        except httpx2.RequestError as error:
            raise Failure("transient", f"the connection broke: {str(error) or type(error).__name__}") from None

    async def _post_through_sdk(
        self, client: httpx2.AsyncClient, address: Address, path: str, body: bytes, timeout: httpx2.Timeout, tap: Tap
    ) -> AsyncGenerator[Any, None]:
        sdk = require_extra("anthropic", address.provider.extra)
        for module in address.provider.modules:
            require_extra(module, address.provider.extra)
        try:
            known = self._sdk_client
            if known is None or known[:2] != (client, address):
                known = self._sdk_client = client, address, _new_sdk_client(sdk, client, address)
            with logged_without_credentials(address.url):
                stream = await known[2].post(
                    path,
                    body=json.loads(body),
                    cast_to=object,
                    stream=True,
                    stream_cls=sdk.AsyncStream[object],
                    options={"timeout": timeout},
                )
        except sdk.APIStatusError as error:
            tap.listen_to_sdk(error.response)
            raise _refusal(address, error.response, await _body(error.response)) from None
        except sdk.APIConnectionError as error:
            raise error.__cause__ or httpx2.ConnectError(str(error)) from None
        except Exception as error:  # The clouds' libraries share no class for a missing region or missing credentials.
            raise Failure("setup", error_message(error)) from None
        tap.listen_to_sdk(stream.response)
        # Only the SDK can read Bedrock's binary frames.
        framed = "amazon.eventstream" in stream.response.headers.get("content-type", "")
        try:
            async with aclosing(aiter(stream) if framed else _read(stream.response)) as events:
                async for event in events:
                    yield event
        except sdk.APIStatusError as error:
            raise classify(address.provider, None, error.body) from None
        except sdk.APIConnectionError as error:
            raise error.__cause__ or httpx2.ReadError(str(error)) from None
        finally:
            await stream.close()


def _new_sdk_client(sdk: ModuleType, client: httpx2.AsyncClient, address: Address) -> Any:
    headers: dict[str, Any] = dict(address.headers)
    options: dict[str, Any] = {address.provider.sdk_key_option: address.key or None}
    if not address.key and address.provider.needs_key:  # The user's client supplies it.
        options["api_key"] = "none"
        headers.setdefault("Authorization", sdk.omit)
    parts = urlsplit(address.url)
    return getattr(sdk, address.provider.sdk_class)(
        **options,
        base_url=parts._replace(query="").geturl() or None,
        default_query=dict(parse_qsl(parts.query)),
        default_headers=headers,
        http_client=client,
        max_retries=0,
        open_telemetry=False,  # `planrail.otel` has a span for the call already.
    )


async def _post(
    client: httpx2.AsyncClient, address: Address, path: str, body: bytes, timeout: httpx2.Timeout, tap: Tap
) -> AsyncGenerator[Any, None]:
    url = _parse_url(address.url_of(path))
    headers = address.request_headers()
    request = client.build_request("POST", url, content=body, headers=headers, timeout=timeout)
    with logged_without_credentials(address.url):
        response = await client.send(request, stream=True)
    async with aclosing(response):
        tap.listen(response)
        if not response.is_success:
            raise _refusal(address, response, await _body(response))
        async with aclosing(_read(response)) as events:
            async for event in events:
                yield event


async def _read(response: httpx2.Response) -> AsyncGenerator[Any, None]:
    if "text/event-stream" not in response.headers.get("content-type", "").lower():
        body = await _body(response)
        if not body.lstrip().startswith((b"data:", b"event:", b":")):
            yield WholeBody(_parse_body(body))
            return
        # Some servers label a stream as something else.
        response = httpx2.Response(200, headers=_STREAM, content=body, request=response.request)
    response.encoding = "utf-8-sig"
    async for event in httpx2.EventSource(response, max_event_size=MAX_REPLY_BYTES):
        _check_size(response.num_bytes_downloaded)
        if data := event.data.strip():
            yield END if data == "[DONE]" else _parse_event(data, is_error=event.event == "error")


def _parse_body(body: bytes) -> Any:
    text = body.decode("utf-8-sig", "replace")
    try:
        return _decode(text)
    except (ValueError, RecursionError):
        start = _CUT_WORD.sub("…", clip(" ".join(text[:400].split()), 80))
        raise Failure("missing", f"the server answered with something other than JSON: {start}") from None


def _parse_event(data: str, *, is_error: bool) -> Any:
    try:
        event = _decode(data)
    except (ValueError, RecursionError):
        if not is_error:
            raise Failure("transient", "the stream held an event that is not JSON") from None
        event = data
    return {"error": event} if is_error and not (isinstance(event, dict) and "error" in event) else event


async def _body(response: httpx2.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        _check_size(len(body))
    return bytes(body)


def _check_size(size: int) -> None:
    if size > MAX_REPLY_BYTES:
        raise Failure("refused", f"the reply is larger than {MAX_REPLY_BYTES:,} bytes")


def _refusal(address: Address, response: httpx2.Response, body: bytes) -> Failure:
    text = body.decode(errors="replace")
    # A server may echo credentials that only the request knows: those of the user's client, or of a cloud's SDK.
    text = Secrets(response.request.headers.items()).from_result(text)
    try:
        said = json.loads(text)
    except (ValueError, RecursionError):
        said = text
    return classify(address.provider, response.status_code, said, response.headers)


async def _shared_client(*, direct: bool) -> httpx2.AsyncClient:
    """Connections belong to an event loop, so each loop has its own client. A `direct` one uses no proxy."""
    key = asyncio.get_running_loop(), direct
    if key not in _shared_clients:
        for other in list(_shared_clients):
            if other[0].is_closed():
                _shared_clients.pop(other, None)
        client = _new_client(direct=direct)
        closer = _close_with_the_loop(key, client)
        _shared_clients[key] = client, closer
        await anext(closer)
    return _shared_clients[key][0]


async def _close_with_the_loop(
    key: tuple[asyncio.AbstractEventLoop, bool], client: httpx2.AsyncClient
) -> AsyncGenerator[None, None]:
    # A loop closes its unfinished async generators as it shuts down; it offers no other hook.
    try:
        yield
    finally:
        _shared_clients.pop(key, None)
        await client.aclose()


def _new_client(*, direct: bool) -> httpx2.AsyncClient:
    most = _max_connections()
    limits = httpx2.Limits(
        max_connections=most, max_keepalive_connections=IDLE_CONNECTIONS, keepalive_expiry=IDLE_SECONDS
    )
    try:
        return httpx2.AsyncClient(
            # httpx2 follows the proxy variables only through transports that it makes itself.
            transport=SmallPools(most) if direct or not getproxies() else None,
            limits=limits,
            timeout=_CONNECT_SECONDS,
            follow_redirects=True,
            headers={"User-Agent": "planrail"},
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),  # Different accounts share this client.
        )
    except ImportError:
        raise httpx2.ProxyError("a SOCKS proxy is set, which needs `pip install socksio`") from None
    except OSError as error:
        raise httpx2.ConnectError(f"the certificates in SSL_CERT_FILE cannot be read: {error}") from None
    except (ValueError, httpx2.InvalidURL):
        raise httpx2.ProxyError("a proxy variable is not an http://, https:// or socks5:// URL") from None


def _max_connections() -> int:
    """Half of the files that the process may open, so that journals and tools keep theirs."""
    if sys.platform == "win32":
        return 1000
    import resource

    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return 1000 if allowed < 0 else min(allowed // 2, 1000)
