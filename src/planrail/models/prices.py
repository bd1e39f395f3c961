"""What a reply cost. Prices change too often to ship, so the user gives them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from planrail.errors import UsageError
from planrail.models.draft import Draft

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

    def of(self, draft: Draft) -> float | None:
        if draft.input_tokens is None or draft.output_tokens is None:
            return None
        cached, written = draft.cached_tokens or 0, draft.cache_written_tokens or 0
        fresh = max(draft.input_tokens - cached - written, 0)
        prompt = fresh * self.input + cached * self.cached + written * self.cache_write
        return (prompt + draft.output_tokens * self.output) / 1_000_000
