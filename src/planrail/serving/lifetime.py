"""Starting and stopping a server quietly."""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, nullcontext

from planrail._extras import require_extra
from planrail.errors import UsageError
from planrail.serving.access import Guard
from planrail.serving.asgi import App, Receive, Scope, Send
from planrail.serving.ports import Listener

_GRACE_SECONDS = 5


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
