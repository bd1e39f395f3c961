"""Keep-alive HTTP/1.1 connections, which also serve as a transport for httpx2.

Its own pool looks at every connection twice per request, which dominates the CPU of many concurrent runs.
Here a request takes the last idle connection or opens one.
"""

import asyncio
import sys
from collections import deque
from collections.abc import AsyncIterator

import httpx2

from planrail.models.sockets import Connection, connect

_IDLE_SECONDS = 30

Origin = tuple[str, str, int | None]


def most_connections() -> int:
    """Half of the files that the process may open, so that journals and tools keep theirs."""
    if sys.platform == "win32":
        return 1000
    import resource

    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return 1000 if allowed < 0 else min(allowed // 2, 1000)


class Target:
    """All of a request but its body, written once for any number of bodies."""

    def __init__(self, request: httpx2.Request) -> None:
        url = self.url = request.url
        self.origin: Origin = (url.scheme, url.host, url.port)
        headers = [b"%b: %b\r\n" % header for header in request.headers.raw if header[0].lower() != b"content-length"]
        self._head = b"%b %b HTTP/1.1\r\n%b" % (request.method.encode(), url.raw_path, b"".join(headers))

    def with_body(self, body: bytes) -> bytes:
        return b"%bContent-Length: %d\r\n\r\n%b" % (self._head, len(body), body)


class Pool(httpx2.AsyncBaseTransport):
    """The connections of one event loop."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._idle: dict[Origin, deque[tuple[Connection, float]]] = {}
        """Each connection with the time at which it expires, oldest first."""
        self._sweep: asyncio.TimerHandle | None = None
        self._slots = asyncio.Semaphore(most_connections())

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        return (await self.send(Target(request), await request.aread())).as_response(request)

    async def send(self, target: Target, body: bytes) -> "Reply":
        await self._slots.acquire()
        try:
            return Reply(self, target.origin, await self._exchange(target, body))
        except BaseException:
            self._slots.release()
            raise

    async def _exchange(self, target: Target, body: bytes) -> Connection:
        idle = self._take_idle(target.origin)
        while True:
            connection = idle or await connect(target.url)
            try:
                await connection.exchange(target.with_body(body))
            except OSError as error:
                connection.close()
                # The server may drop an idle connection just as it is reused.
                if not idle or connection.received:
                    raise httpx2.ReadError(str(error)) from error
                idle = None
            except BaseException:
                connection.close()
                raise
            else:
                return connection

    def _take_idle(self, origin: Origin) -> Connection | None:
        idle = self._idle.get(origin)
        while idle:
            connection, _ = idle.pop()
            if connection.open:
                return connection
        return None

    def release(self, origin: Origin, connection: Connection) -> None:
        self._slots.release()
        if connection.reusable and connection.open:
            self._idle.setdefault(origin, deque()).append((connection, self._loop.time() + _IDLE_SECONDS))
            self._sweep = self._sweep or self._loop.call_later(_IDLE_SECONDS, self._close_expired)
        else:
            connection.close()

    def _close_expired(self) -> None:
        for idle in self._idle.values():
            while idle and idle[0][1] <= self._loop.time():
                idle.popleft()[0].close()
        expiries = [idle[0][1] for idle in self._idle.values() if idle]
        self._sweep = self._loop.call_at(min(expiries), self._close_expired) if expiries else None

    async def aclose(self) -> None:
        for origin in self._idle:
            while connection := self._take_idle(origin):
                connection.close()


class Reply(httpx2.AsyncByteStream):
    """A response whose head has come. Closing it hands its connection back."""

    def __init__(self, pool: Pool, origin: Origin, connection: Connection) -> None:
        self._pool, self._origin, self._connection = pool, origin, connection

    @property
    def is_plain_success(self) -> bool:
        """Whether its bytes are the answer as they come, with no redirect to follow and nothing to decode."""
        return self._connection.status == 200 and not self._connection.has_header(b"content-encoding")

    @property
    def arrived(self) -> bool:
        """Whether the server has sent all of it."""
        return self._connection.complete

    def as_response(self, request: httpx2.Request) -> httpx2.Response:
        return httpx2.Response(self._connection.status, headers=self._connection.headers, stream=self, request=request)

    async def read(self) -> bytes:
        """The next bytes, or none at the end."""
        connection = self._connection
        while not (connection.chunks or connection.complete):
            try:
                await connection.wait()
            except OSError as error:
                raise httpx2.ReadError(str(error)) from error
        data = b"".join(connection.chunks)
        connection.chunks.clear()
        return data

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while data := await self.read():
            yield data

    async def aclose(self) -> None:
        self._pool.release(self._origin, self._connection)
