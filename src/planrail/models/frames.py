"""A response's bytes as JSON objects: server-sent events, or the one body of a server that does not stream."""

import json
from collections.abc import Iterator
from typing import Any

from planrail._text import clip
from planrail.models.failures import Failure

MAX_REPLY_BYTES = 200_000_000
_BOM = b"\xef\xbb\xbf"


class Frames:
    def __init__(self) -> None:
        self.done = False
        """Whether `[DONE]` has come."""
        self._rest = bytearray()
        self._data = b""
        self._size = 0
        self._streamed: bool | None = None
        self._is_error = False

    def feed(self, chunk: bytes) -> Iterator[Any]:
        self._size += len(chunk)
        if self._size > MAX_REPLY_BYTES:
            raise Failure("refused", f"the reply is larger than {MAX_REPLY_BYTES:,} bytes")
        self._rest += chunk
        if self._streamed is None:
            # Content types are unreliable, so the first character decides.
            start = self._rest.removeprefix(_BOM).lstrip()
            if not start or _BOM.startswith(start):
                return
            self._rest, self._streamed = start, start[0] not in b"{[<"
        if self._streamed and b"\n" in chunk:
            *lines, self._rest = self._rest.split(b"\n")
            for line in lines:
                if (event := self._read(bytes(line.rstrip()))) is not None:
                    yield event

    @property
    def whole(self) -> bool:
        """Whether the server sent one body rather than a stream."""
        return self._streamed is False

    def end(self) -> Iterator[Any]:
        """What is left once the response is over."""
        if self._streamed:
            if (event := self._read(bytes(self._rest.rstrip()))) is not None:
                yield event
        elif self._streamed is False:
            try:
                body = json.loads(self._rest.decode(errors="replace"), strict=False)
            except (ValueError, RecursionError):
                start = clip(" ".join(self._rest[:400].decode(errors="replace").split()), 80)
                raise Failure("missing", f"the server answered with something other than JSON: {start}") from None
            yield body

    def _read(self, line: bytes) -> Any:
        name, _, value = line.partition(b":")
        if name == b"event":
            self._is_error = value.strip() == b"error"
        elif not line:
            self._is_error = False
            if self._data.strip():
                raise Failure("transient", "the stream held an event that is not JSON")
        elif name in (b"data", b"error") and not self.done:
            return self._parse(value, self._is_error or name == b"error")
        return None

    def _parse(self, value: bytes, is_error: bool) -> Any:
        if value.strip() == b"[DONE]":
            self.done = True
            return None
        self._data += value
        text = self._data.decode(errors="replace")
        try:
            event = _decode(text)
        except (ValueError, RecursionError):
            if not is_error:
                return None  # An event's data may go on in the next line.
            event = text
        self._data = b""
        return {"error": event} if is_error and not (isinstance(event, dict) and "error" in event) else event


_decode = json.JSONDecoder(strict=False).decode
