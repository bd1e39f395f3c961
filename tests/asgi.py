"""Serves an ASGI app on loopback, with uvicorn alone."""

import asyncio
import socket
from contextlib import asynccontextmanager, nullcontext

import uvicorn
from starlette.responses import Response


class Port:
    """Bound at once, so that an app can be built with its own URL. With `token`, each request must bear that."""

    def __init__(self, token=None):
        self._socket, self._token = socket.create_server(("127.0.0.1", 0)), token
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"

    @asynccontextmanager
    async def serving(self, app):
        async def checked(scope, receive, send):
            bearer = (b"authorization", f"Bearer {self._token}".encode())
            is_refused = self._token and scope["type"] == "http" and bearer not in scope["headers"]
            await (Response(status_code=401) if is_refused else app)(scope, receive, send)

        config = uvicorn.Config(checked, log_config=None, access_log=False, timeout_graceful_shutdown=1)
        server = uvicorn.Server(config)
        server.capture_signals = nullcontext
        task = asyncio.create_task(server.serve(sockets=[self._socket]))
        while not (server.started or task.done()):
            await asyncio.sleep(0.01)
        try:
            yield
        finally:
            server.should_exit = True
            await task
