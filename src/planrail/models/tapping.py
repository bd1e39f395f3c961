"""Copies what one request sends and receives into an `Exchange`, without any credential."""

import re
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import httpx2

from planrail._secrets import Secrets, credentials_among, without_credentials
from planrail.messages import Exchange, ModelRequest
from planrail.models.address import Address
from planrail.models.draft import Draft
from planrail.models.echoes import Echoes, WithoutKeys

MAX_KEPT_BYTES = 8_000_000

_LEAST_KEY_BYTES = 6
_ERROR = re.compile(rb'"error": ?[{"]|"type": ?"error"|event: ?error')
_ERROR_CHARS = 50_000
"""How much of the end of a response is searched for what looks like a key. That search is slow."""
_NO_HEADERS = httpx2.Headers()
_PLAIN_HEADERS = {b"host", b"accept", b"accept-encoding", b"connection", b"user-agent", b"content-type"}
_PLAIN_HEADERS |= {b"content-length"}
_SETTING = re.compile(r"(?:(?<![a-z])(?:stop|start|begin|end|[be]os|eo[tm]|pad|unk|sep|mask)_?token|cache_?key)$", re.I)
"""The fields of a body that are only named like a credential."""
_MARKER = re.compile(r"<.*>|\[.*\]")
"""One of a model's special tokens."""
_NOT_KEPT = b"[hidden] This response is not kept, because its reply held a key."


class Tap:
    """Listens to one try."""

    def __init__(self, exchange: Exchange, request: ModelRequest, address: Address) -> None:
        self._request = request
        self._address = address
        self._in_body = list(_named_texts(request.extra))
        """The user's own fields of the body, which may hold a key."""
        self._reply_held_a_key = False
        self.exchange = exchange
        self._headers = _NO_HEADERS
        self._query: list[tuple[str, str]] = []
        self._chunks: AsyncIterator[bytes]

    def listen(self, response: httpx2.Response) -> None:
        """Note the request as it left, which a cloud's SDK or the user's client may have changed, and what is read."""
        request = response.request
        self._headers = request.headers
        if request.url.query:
            self._query = request.url.params.multi_items()
        self.exchange.status = response.status_code
        with suppress(httpx2.RequestNotRead):  # After a redirect.
            self.exchange.sent = request.content if request.content.startswith(b"{") else self.exchange.sent
        self._chunks = response.aiter_bytes()
        response.aiter_bytes = lambda: self  # type: ignore[method-assign,assignment,misc]

    def listen_to_sdk(self, response: httpx2.Response) -> None:
        """An SDK works out the address itself."""
        self.exchange.url = without_credentials(str(response.request.url))
        self.listen(response)

    def __aiter__(self) -> "Tap":
        return self

    async def __anext__(self) -> bytes:
        chunk = await anext(self._chunks)
        if len(self.exchange.received) < MAX_KEPT_BYTES:
            self.exchange.received += chunk
        else:
            self.exchange.unkept += len(chunk)
        return chunk

    def _echoes(self) -> Echoes:
        headers = tuple(each for each in self._headers.raw if each[0].lower() not in _PLAIN_HEADERS)
        return _echoes_of((*self._address.logins, *self._query, *self._in_body), headers)

    def without_keys(self, text: str) -> str:
        return self._without_body_keys(self._echoes().from_text(text))

    def _without_body_keys(self, text: str) -> str:
        return str(Secrets(self._in_body).from_result(text))

    def _keys_are_data(self) -> bool:
        """A key that the conversation itself holds is data, such as a file's line that the model must write back."""
        echoes = self._echoes()
        return any(echoes.are_in(each.content) for each in self._request.messages)

    def stream_filter(self) -> WithoutKeys:
        """Does to a reply's pieces what `hide_in_reply` does to the whole. Make it once the response has begun."""
        return WithoutKeys(self._echoes(), cache(self._keys_are_data))

    def hide_in_reply(self, draft: Draft) -> None:
        echoes = self._echoes()
        self._reply_held_a_key = echoes.are_in_draft(draft)
        if self._reply_held_a_key and not self._keys_are_data():
            echoes.remove_from(draft)

    def hide_credentials(self) -> None:
        """A server may echo a key. Only an error also loses what merely looks like one."""
        exchange = self.exchange
        echoes = self._echoes()
        exchange.sent = echoes.from_request(exchange.sent)
        # A stream and a list of logprobs split a reply's key at any place, so it cannot be cut out of them.
        received = _NOT_KEPT if self._reply_held_a_key else echoes.from_response(bytes(exchange.received))
        exchange.received = bytearray(received)
        if self._in_body:
            exchange.sent = self._without_body_keys(exchange.sent.decode()).encode()
        is_error = exchange.status != 200 or (exchange.error and _ERROR.search(exchange.received))
        if is_error or self._in_body or self._query or self._echoes_a_header():
            text = exchange.received.decode(errors="backslashreplace")
            text = Secrets([*self._headers.items(), *self._query, *self._in_body]).from_result(text)
            if is_error:
                text = text[:-_ERROR_CHARS] + self._address.redact(text[-_ERROR_CHARS:], exchange.status)
            exchange.received = bytearray(text.encode())

    def _echoes_a_header(self) -> bool:
        for name, value in self._headers.raw:
            word = value.rpartition(b" ")[2]
            if len(word) >= _LEAST_KEY_BYTES and name.lower() not in _PLAIN_HEADERS and word in self.exchange.received:
                return True
        return False


@lru_cache(maxsize=64)
def _echoes_of(named: tuple[tuple[str, str], ...], headers: tuple[tuple[bytes, bytes], ...]) -> Echoes:
    decoded = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers]
    return Echoes(credentials_among([*named, *decoded]))


def _named_texts(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        if not (_SETTING.search(name) or (name.lower().endswith("token") and _MARKER.fullmatch(value))):
            yield name, value
    elif isinstance(value, Mapping):
        for field, item in value.items():
            yield from _named_texts(item, str(field))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _named_texts(item, name)
