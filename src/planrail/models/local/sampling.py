"""How tokens are drawn: the likeliest ones, and others only for thinking or after a reply has begun to loop.

No penalty on repetition is used. llama.cpp counts the prompt's tokens too, so a penalty falls on exactly the id, name
or number that is being copied from the request.
"""

from dataclasses import replace
from typing import Literal

from planrail.messages import ModelReply, ModelRequest, OnDelta
from planrail.models.remote import RemoteModel

# Qwen's advice, without its presence penalty. A token that is copied is far likelier than `top_p`, so it stands alone.
_PLAIN = {"top_p": 0.8, "top_k": 20, "min_p": 0.0}
_THINKING = _PLAIN | {"top_p": 0.95}
_THINKING_TEMPERATURE = 0.6
_TEMPERATURES_AFTER_A_LOOP = (0.7, 1.0)

_LOOP_CHARS = 120
_LOOP_TURNS = 4
_PROBE_CHARS = 30


def with_sampling(request: ModelRequest) -> ModelRequest:
    """The request with the settings that it leaves open filled in."""
    thinks = bool(request.thinking and request.thinking.enabled)
    temperature = request.temperature
    if temperature is None:
        temperature = _THINKING_TEMPERATURE if thinks else 0.0
    return replace(request, temperature=temperature, extra={**(_THINKING if thinks else _PLAIN), **request.extra})


async def without_loops(model: RemoteModel, request: ModelRequest, on_delta: OnDelta | None) -> ModelReply:
    """A reply that loops is dropped and drawn again. The last try stands, since repetition may be what was asked."""
    for seed, temperature in enumerate(_TEMPERATURES_AFTER_A_LOOP, 1):
        try:
            return await model.complete(request, _Watch(request, on_delta).feed)
        except _Looping:
            request = replace(request, temperature=temperature, extra={**request.extra, "seed": seed})
    return await model.complete(request, on_delta)


class _Looping(Exception):
    pass


class _Watch:
    """Passes a reply's pieces on, and raises once it repeats itself in a way that the prompt does not."""

    def __init__(self, request: ModelRequest, on_delta: OnDelta | None) -> None:
        self._request = request
        self._on_delta = on_delta
        self._written = ""

    def feed(self, channel: Literal["text", "reasoning", "reset"], text: str) -> None:
        self._written = "" if channel == "reset" else self._written + text
        loop = _loop_at_end(self._written)
        if loop and not any(loop in message.content for message in self._request.messages):
            raise _Looping
        if self._on_delta:
            self._on_delta(channel, text)


def _loop_at_end(text: str) -> str:
    """The end of the text, if that is one phrase over and over."""
    before = text.rfind(text[-_PROBE_CHARS:], 0, len(text) - 1)
    if before < 0:
        return ""
    period = len(text) - _PROBE_CHARS - before
    length = max(period * _LOOP_TURNS, _LOOP_CHARS)
    end = text[-length:]
    return end if len(end) == length and end[period:] == end[:-period] else ""
