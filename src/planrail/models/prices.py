"""A model's prices and context window: the user's, or those in the data that ships with genai-prices."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from planrail.errors import UsageError
from planrail.models.address import Address
from planrail.models.draft import Draft

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_NAMES = ("input", "output", "cached", "cache_write")


@dataclass(frozen=True)
class Prices:
    """Money per million tokens."""

    input: float
    output: float
    cached: float
    cache_write: float

    @classmethod
    def read(cls, prices: Mapping[str, float] | Sequence[float]) -> "Prices":
        given = dict(zip(_NAMES, prices, strict=False)) if isinstance(prices, list | tuple) else prices
        if not (
            isinstance(given, Mapping)
            and {"input", "output"} <= given.keys() <= set(_NAMES)
            and all(isinstance(price, int | float) and price >= 0 for price in given.values())
        ):
            raise UsageError(
                f"prices={prices!r} cannot be read. Give money per million tokens, as in "
                "{'input': 0.4, 'output': 1.2}; 'cached' and 'cache_write' are optional."
            )
        return cls(**(dict.fromkeys(_NAMES, given["input"]) | dict(given)))


def cost_of(draft: Draft, prices: Prices | None, address: Address, model: str) -> float | None:
    """By the user's prices, or else as the endpoint reports it, or else by the list price. `None` if unknown."""
    if draft.cost is not None and not prices:
        return draft.cost
    if draft.input_tokens is None or (output := draft.billed_output_tokens) is None:
        return None
    cached = draft.cached_tokens or 0
    written = draft.cache_written_tokens or 0
    fresh = max(draft.input_tokens - cached - written, 0)
    if prices:
        prompt = fresh * prices.input + cached * prices.cached + written * prices.cache_write
        return (prompt + output * prices.output) / 1_000_000
    served = draft.model if address.provider.names_deployments else ""
    if not (listed := _listing(address, served or model)):
        return None
    from genai_prices import Usage

    usage = Usage(
        input_tokens=fresh + cached + written,
        cache_read_tokens=cached,
        cache_write_tokens=written,
        output_tokens=output,
    )
    provider, info = listed
    return float(info.calc_price(usage, provider).total_price)


def listed_window(address: Address, model: str) -> int | None:
    listed = _listing(address, model)
    return listed[1].context_window if listed else None


def _listing(address: Address, model: str) -> "tuple[Provider, ModelInfo] | None":
    model = model.removeprefix("models/")  # As Gemini's own list of models names them.
    return _look_up(address.provider.price_list, "" if address.is_local else address.url, model)


@lru_cache(maxsize=256)
def _look_up(price_list: str, url: str, model: str) -> "tuple[Provider, ModelInfo] | None":
    """Find a model in genai-prices, by URL first, since `openai:` and `compatible:` also reach Groq and the like."""
    if not (price_list or url):
        return None
    from genai_prices.data_snapshot import get_snapshot

    for provider_id, provider_url in ((None, url), (price_list, None)):
        if provider_id or provider_url:
            with suppress(LookupError):
                return get_snapshot().find_provider_model(model, None, provider_id, provider_url)
    return None
