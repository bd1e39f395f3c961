"""HTTP for the toolbox: bounded in size, quick to fail, and with errors that name the host but never the URL."""

import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from planrail._text import clip
from planrail.errors import ToolError, UsageError

if TYPE_CHECKING:
    from httpx2 import AsyncClient, Response


CONNECT_SECONDS = 4
READ_SECONDS = 15
MAX_BYTES = 3_000_000
USER_AGENT = "Mozilla/5.0 (compatible; Planrail)"


def service_url(url: str, setting: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    raise UsageError(f"The value of {setting} is not a URL. Write it like https://example.com.")


def unreachable(host: str, cause: object) -> ToolError:
    reason = clip(str(cause), 200)
    if "certificate" in reason.lower():
        return ToolError(f"Cannot trust {host} ({reason}). Check its name, or set SSL_CERT_FILE.", code="refused")
    message = f"Cannot reach {host} ({reason}). The network or the service is down."
    return ToolError(message, code="unavailable", transient=True)


@asynccontextmanager
async def client_for(host: str) -> AsyncIterator["AsyncClient"]:
    import httpx2

    timeout = httpx2.Timeout(READ_SECONDS, connect=CONNECT_SECONDS)
    try:
        async with httpx2.AsyncClient(timeout=timeout, headers={"User-Agent": USER_AGENT}) as client:
            yield client
    except httpx2.RequestError as error:
        raise unreachable(host, str(error) or type(error).__name__) from error


async def read_body(response: "Response") -> tuple[bytes, bool]:
    """Up to `MAX_BYTES`, counted after decompression, and whether there was more."""
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_BYTES:
            return bytes(body[:MAX_BYTES]), True
    return bytes(body), False


def status_error(host: str, status: int, detail: str = "") -> ToolError:
    transient = status in (408, 429) or status >= 500
    if transient:
        code = "unavailable"
    elif status in (404, 410):
        code = "not_found"
    else:
        code = "refused"
    return ToolError(f"{host} answered with HTTP {status}. {detail}".strip(), code=code, transient=transient)


async def get_json(
    base_url: str, path: str, query: Mapping[str, Any], *, advice: Mapping[int, str] | None = None
) -> dict[str, Any]:
    """Call a service that the user has configured. The base URL may end in `path`, and may carry a query."""
    import httpx2

    base = httpx2.URL(base_url)
    url = base.copy_with(path=base.path.rstrip("/").removesuffix(path) + path).copy_merge_params(query)
    async with client_for(base.host) as client, client.stream("GET", url, follow_redirects=True) as response:
        body, _ = await read_body(response)
    try:
        data = json.loads(body)
    except (ValueError, RecursionError):
        data = None
    if not response.is_success:
        reason = str(data.get("reason", "")) if isinstance(data, dict) else ""
        raise status_error(base.host, response.status_code, (advice or {}).get(response.status_code, clip(reason, 300)))
    if not isinstance(data, dict):
        raise unexpected_reply(base.host)
    return data


def unexpected_reply(service: str) -> ToolError:
    return ToolError(f"{service} did not answer with the expected JSON. Check its URL.", code="bad_reply")
