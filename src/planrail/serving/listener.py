"""Binds a port and serves an ASGI app on it. Any host but loopback needs a token."""

import asyncio
import errno
import os
import re
import signal
import socket
import threading
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field

from planrail._extras import require_extra
from planrail._hosts import is_loopback, is_wildcard
from planrail.errors import UsageError
from planrail.serving.access import App, Guard, Receive, Scope, Send

LOOPBACK = "127.0.0.1"
_GRACE_SECONDS = 5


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


def listen(host: str = LOOPBACK, port: int = 0, *, token: str | None = None) -> Listener:
    """Bind a port; 0 picks a free one. The token is `token` or `PLANRAIL_TOKEN`, and only loopback may go without."""
    host = host.strip().strip("[]").lower() or LOOPBACK
    token = token or configured_token()
    if token is None and not is_loopback(host):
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

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        deadline = asyncio.timeout(None)

        async def send_and_note(message: Scope) -> None:
            await send(message)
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
    loop, stopped = asyncio.get_running_loop(), asyncio.Event()
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopped.set)) for number in signals}
    try:
        await stopped.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
