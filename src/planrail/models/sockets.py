"""One HTTP/1.1 connection: its socket, its TLS and the response that it is reading."""

import asyncio
import os
import ssl
from contextlib import suppress
from functools import cache

import httptools
import httpx2

CONNECT_SECONDS = 5
_MAX_HEAD_BYTES = 200_000


def tls_context() -> ssl.SSLContext:
    """The SDKs' own choice of certificates, loaded once."""
    return _load_certificates(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@cache
def _load_certificates(file: str | None, folder: str | None) -> ssl.SSLContext:
    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        raise httpx2.ConnectError(f"the certificates in {file or folder} cannot be read: {error}") from error


class Connection(asyncio.Protocol):
    """One socket, with one response at a time. The `on_...` methods are called by the parser."""

    def __init__(self) -> None:
        self.closed = False
        self._error: Exception | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._tls: ssl.SSLObject | None = None
        self._shaking_hands = False
        self._parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)
        self._expect_response()
        self.complete = True

    def _expect_response(self) -> None:
        self.status = self.received = 0
        self.headers: list[tuple[bytes, bytes]] = []
        self.chunks: list[bytes] = []
        self.complete = self.reusable = False

    async def start_tls(self, context: ssl.SSLContext, host: str) -> None:
        # asyncio's own TLS layer holds a 256 KB buffer for each connection.
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        self._shaking_hands = True
        self.data_received(b"")
        while self._shaking_hands:
            await self.wait()

    async def exchange(self, data: bytes) -> None:
        """Send a request and wait for the head of its response."""
        self._expect_response()
        if self._tls:
            self._tls.write(data)
            data = self._outgoing.read()
        self._transport.write(data)
        del data
        while not self.status:
            await self.wait()

    async def wait(self) -> None:
        if self.closed:
            raise self._error or ConnectionResetError("the server closed the connection")
        self._waiter = asyncio.get_running_loop().create_future()
        await self._waiter

    def close(self, error: Exception | None = None) -> None:
        self.closed = True
        self._error = self._error or error
        self._parser = None  # It refers back to this object.
        self._transport.abort()
        self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._transport = transport

    def connection_lost(self, exc: Exception | None) -> None:
        framed = self.has_header(b"content-length") or self.has_header(b"transfer-encoding")
        if self.status and not framed and not (exc or self._error):
            self.complete = True
        self.close(exc)

    def data_received(self, data: bytes) -> None:
        try:
            data = self._decrypt(self._tls, data) if self._tls else data
            if data and self._parser:
                self.received += len(data)
                if self.complete or (not self.status and self.received - len(data) > _MAX_HEAD_BYTES):
                    raise ConnectionError("the server sent something that is not a response")
                self._parser.feed_data(data)
        except OSError as error:
            self.close(error)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.close(ConnectionError("the server does not speak HTTP"))
        self._wake()

    def _decrypt(self, tls: ssl.SSLObject, data: bytes) -> bytes:
        self._incoming.write(data)
        pieces = []
        with suppress(ssl.SSLWantReadError):
            if self._shaking_hands:
                tls.do_handshake()
                self._shaking_hands = False
            while piece := tls.read(16384):
                pieces.append(piece)
            self._transport.close()  # An empty read is the server's goodbye.
        if self._outgoing.pending:
            self._transport.write(self._outgoing.read())
        return b"".join(pieces)

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name.lower(), value))

    def on_headers_complete(self) -> None:
        if self._parser and (status := self._parser.get_status_code()) >= 200:
            self.status = status
        else:
            self.headers.clear()

    def on_body(self, body: bytes) -> None:
        self.chunks.append(body)

    def on_message_complete(self) -> None:
        if self.status and self._parser:
            self.complete = True
            self.reusable = self._parser.should_keep_alive()

    def has_header(self, name: bytes) -> bool:
        return name in dict(self.headers)

    @property
    def open(self) -> bool:
        return not self._transport.is_closing()


async def connect(url: httpx2.URL) -> Connection:
    host = url.raw_host.decode()
    context = tls_context() if url.scheme == "https" else None
    connection = None
    try:
        async with asyncio.timeout(CONNECT_SECONDS) as deadline:
            _, connection = await asyncio.get_running_loop().create_connection(
                Connection,
                host,
                url.port or (443 if context else 80),
                # Racing IPv6 against IPv4 is of use only for a name.
                happy_eyeballs_delay=None if host.replace(".", "").isdigit() else 0.25,
            )
            if context:
                await connection.start_tls(context, host)
    except BaseException as error:
        if connection:
            connection.close()
        if isinstance(error, OSError):
            reason = f"no answer in {CONNECT_SECONDS} seconds" if deadline.expired() else str(error)
            raise httpx2.ConnectError(reason) from error
        raise
    return connection
