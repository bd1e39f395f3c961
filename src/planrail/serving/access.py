"""ASGI middleware that decides who may call a server."""

import hmac
import json
import re
from collections.abc import Awaitable, Callable, Collection, MutableMapping
from fnmatch import fnmatchcase
from typing import Any

from planrail._hosts import is_address, is_loopback, is_wildcard

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Scope]]
Send = Callable[[Scope], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]


MAX_BODY_BYTES = 10_000_000
_HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d{1,5})?")


def _host_name(header: str) -> str:
    match = _HOST_HEADER.fullmatch(header.strip().lower())
    return (match[1] or match[2]) if match else ""


class Guard:
    """ASGI middleware that refuses foreign `Host` headers, cross-site requests, wrong tokens and huge bodies.

    Loopback names are always accepted, and so are `hosts`; `"0.0.0.0"` or `"::"` among them accepts every IP address,
    since DNS rebinding needs a name. `public` holds patterns, such as `/static/*`, of paths readable with no token.
    """

    def __init__(
        self, app: App, *, token: str | None, hosts: Collection[str] = (), public: Collection[str] = ()
    ) -> None:
        self._app = app
        self._token = token
        self._hosts = {_host_name(host) or host.lower() for host in hosts if host}
        self._public = public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif scope["type"] != "http":
            await send({"type": "websocket.close", "code": 1008})
        elif refusal := self._refusal(scope):
            await _refuse(send, *refusal)
        elif (body := await _read_body(receive)) is None:
            await _refuse(send, 413, "too_large", f"The request is over {MAX_BODY_BYTES:,} bytes. Send less.")
        else:
            unread = [body]

            async def receive_again() -> Scope:
                return unread.pop() if unread else await receive()

            await self._app(scope, receive_again, send)

    def _refusal(self, scope: Scope) -> tuple[int, str, str] | None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        if not self._knows(_host_name(headers.get("host", ""))):
            return 403, "foreign_host", "This server does not go by that name. Add it to PLANRAIL_ALLOWED_HOSTS."
        public = scope["method"] in ("GET", "HEAD") and any(fnmatchcase(scope["path"], path) for path in self._public)
        followed_link = public and headers.get("sec-fetch-dest") == "document"
        if self._is_cross_site(headers) and not followed_link:
            return 403, "cross_site", "Requests from other sites are refused. Call this server from a program."
        if self._token is not None and not public:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            matches = hmac.compare_digest(given.strip().encode("latin-1"), self._token.encode())
            if scheme.lower() != "bearer" or not matches:
                return 401, "unauthorized", "The token is missing or wrong. Send 'Authorization: Bearer TOKEN'."
        return None

    def _knows(self, name: str) -> bool:
        any_address = any(map(is_wildcard, self._hosts))
        return is_loopback(name) or name in self._hosts or (any_address and is_address(name))

    def _is_cross_site(self, headers: dict[str, str]) -> bool:
        # A browser's own verdict holds behind a proxy that rewrites Host. Another port is "same-site", and refused.
        if headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            return True
        if "origin" not in headers:
            return False
        origin = headers["origin"].lower().partition("://")[2]
        vouched = headers.get("sec-fetch-site") == "same-origin" and self._knows(_host_name(origin))
        return origin != headers["host"].lower() and not vouched


async def _read_body(receive: Receive) -> Scope | None:
    """The whole request as one message, or `None` if it is too large."""
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if len(body) > MAX_BODY_BYTES:
            return None
        if not message.get("more_body"):
            return {"type": "http.request", "body": bytes(body)}
    return message


async def _refuse(send: Send, status: int, code: str, message: str) -> None:
    body = json.dumps({"error": code, "message": message}).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    if status == 401:
        headers.append((b"www-authenticate", b"Bearer"))
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
