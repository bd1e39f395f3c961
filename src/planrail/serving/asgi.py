"""Serves an ASGI app on a port, and decides who may call it. Any host but loopback needs a token."""

import asyncio
import errno
import hmac
import json
import os
import re
import signal
import socket
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, MutableMapping
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from planrail._extras import require_extra
from planrail._hosts import is_address, is_loopback, is_wildcard
from planrail.errors import UsageError
from planrail.serving.paths import path_in_app, path_to_route

AsgiScope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[AsgiScope]]
Send = Callable[[AsgiScope], Awaitable[None]]
App = Callable[[AsgiScope, Receive, Send], Awaitable[None]]


MAX_BODY_BYTES = 10_000_000
_HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d{1,5})?")

LOOPBACK = "127.0.0.1"
_GRACE_SECONDS = 5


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

    async def __call__(self, scope: AsgiScope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif scope["type"] != "http":
            await send({"type": "websocket.close", "code": 1008})
        elif refusal := self._refusal(scope):
            await refuse(send, *refusal)
        elif (body := await read_request(receive)) is None:
            await refuse(send, 413, "too_large", f"The request is over {MAX_BODY_BYTES:,} bytes. Send less.")
        else:
            unread = [body]

            async def receive_again() -> AsgiScope:
                return unread.pop() if unread else await receive()

            await self._app(scope, receive_again, send)

    def _refusal(self, scope: AsgiScope) -> tuple[int, str, str] | None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        if not self._knows(_host_name(headers.get("host", ""))):
            return 403, "foreign_host", "This server does not go by that name. Add it to PLANRAIL_ALLOWED_HOSTS."
        public = is_public(scope, self._public)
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


def is_public(scope: AsgiScope, patterns: Collection[str]) -> bool:
    return scope["method"] in ("GET", "HEAD") and any(fnmatchcase(path_in_app(scope), each) for each in patterns)


def under_any_prefix(app: App) -> App:
    """ASGI middleware that lets an app's routes match wherever it is mounted."""

    async def call(scope: AsgiScope, receive: Receive, send: Send) -> None:
        await app({**scope, "path": path_to_route(scope)} if scope["type"] == "http" else scope, receive, send)

    return call


async def read_request(receive: Receive) -> AsgiScope | None:
    """The whole request as one message, or `None` if it is too large."""
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if len(body) > MAX_BODY_BYTES:
            return None
        if not message.get("more_body"):
            return {"type": "http.request", "body": bytes(body)}
    return message


async def refuse(send: Send, status: int, code: str, message: str) -> None:
    body = json.dumps({"error": code, "message": message}).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    if status == 401:
        headers.append((b"www-authenticate", b"Bearer"))
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


def configured_token() -> str | None:
    """The token in `PLANRAIL_TOKEN`, if there is one."""
    return os.environ.get("PLANRAIL_TOKEN", "").strip() or None


@dataclass(frozen=True)
class Listener:
    """A bound port, with the token and the names under which it may be called."""

    socket: socket.socket
    url: str
    """Such as `http://127.0.0.1:8765`, with the real port."""
    hosts: tuple[str, ...]
    token: str | None = field(repr=False)


def listen(host: str = LOOPBACK, port: int = 0, *, token: str | None = None, checks_users: bool = False) -> Listener:
    """Bind a port; 0 picks a free one. The token is `token` or `PLANRAIL_TOKEN`.

    Only loopback may go without one, or an app that `checks_users` by their own credentials.
    """
    host = host.strip().strip("[]").lower() or LOOPBACK
    token = token or configured_token()
    if token is None and not checks_users and not is_loopback(host):
        raise UsageError(f"Other machines can reach {host}, so it needs a token. Set PLANRAIL_TOKEN to a long secret.")
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise UsageError(
            "The token has spaces or characters outside ASCII, which a header cannot carry. Choose another."
        )
    if not 0 <= port <= 65535:
        raise UsageError(f"There is no port {port}. Use one from 1 to 65535, or 0 for any free port.")
    try:
        bound = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise UsageError(f"Port {port} is in use. Choose another with --port, or 0 for any free one.") from error
        raise UsageError(f"Cannot listen on {host}, port {port}: {error}. Check --host and --port.") from error
    # asyncio leaves Nagle's algorithm on for a socket that it did not create, which would delay each reply by 40 ms.
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    hosts = [host, *os.environ.get("PLANRAIL_ALLOWED_HOSTS", "").replace(",", " ").split()]
    if not is_loopback(host):
        hosts.append(socket.gethostname())
    return Listener(bound, f"http://{_name_in_url(host)}:{bound.getsockname()[1]}", tuple(hosts), token)


def _name_in_url(host: str) -> str:
    if is_wildcard(host):
        return socket.gethostname()
    return f"[{host}]" if ":" in host else host


class _Streams:
    """ASGI middleware that can end event streams, which would otherwise keep a stopping server waiting."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._open: set[asyncio.Timeout] = set()
        self._stopping = False

    def end_all(self) -> None:
        self._stopping = True
        while self._open:
            self._open.pop().reschedule(0)

    async def __call__(self, scope: AsgiScope, receive: Receive, send: Send) -> None:
        deadline = asyncio.timeout(None)
        is_complete = False

        async def send_and_note(message: AsgiScope) -> None:
            nonlocal is_complete
            await send(message)
            is_complete = message["type"] == "http.response.body" and not message.get("more_body")
            if dict(message.get("headers", ())).get(b"content-type", b"").startswith(b"text/event-stream"):
                self._open.add(deadline)
                if self._stopping:
                    self.end_all()

        try:
            async with deadline:
                await self._app(scope, receive, send_and_note)
        except TimeoutError:
            if not deadline.expired():
                raise
            if not is_complete:  # An app may still be tidying up after its last message.
                await send({"type": "http.response.body", "body": b""})
        finally:
            self._open.discard(deadline)


@asynccontextmanager
async def running(app: App, listener: Listener, *, public: Collection[str] = ()) -> AsyncIterator[None]:
    """Serve `app` behind a `Guard` for the length of the block, with no access log."""
    uvicorn = require_extra("uvicorn", "web")
    streams = _Streams(Guard(app, token=listener.token, hosts=listener.hosts, public=public))
    config = uvicorn.Config(
        streams,
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = uvicorn.Server(config)
    server.capture_signals = nullcontext  # Signals belong to the program around us.

    async def serve_until_told() -> None:
        try:
            await server.serve(sockets=[listener.socket])
        except SystemExit as error:
            raise UsageError("The server could not start. See the error above.") from error

    task = asyncio.create_task(serve_until_told())
    try:
        while not server.started and not task.done():
            await asyncio.wait([task], timeout=0.01)
        if task.done():
            task.result()
        yield
    finally:
        server.should_exit = True
        streams.end_all()
        await asyncio.wait([task])
        listener.socket.close()


async def until_stopped() -> None:
    """Wait for Ctrl-C or SIGTERM. Outside the main thread, wait until cancelled."""
    loop = asyncio.get_running_loop()
    stopped = asyncio.Event()
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopped.set)) for number in signals}
    try:
        await stopped.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
