"""What a run has spent, held against its limits."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from planrail._phrases import phrase
from planrail.results import Usage
from planrail.runtime.settings import Limits
from planrail.runtime.signals import Stopped


class Budget:
    def __init__(self, limits: Limits, spent: Usage, cost: float, proposed_calls: int, *, chinese: bool) -> None:
        self.limits = limits
        self.refusal: Stopped | None = None
        """The last time that a limit stopped a call."""
        self._chinese = chinese
        self._seconds = spent.seconds
        self._since: float | None = None
        self._alarm: asyncio.TimerHandle | None = None
        self._on_timeout: Callable[[Stopped], None] | None = None
        # Calls count when they start, so that parallel branches cannot all take the last one.
        self._model_calls = spent.model_calls
        self._tool_calls = proposed_calls
        self._tokens = spent.input_tokens + spent.output_tokens
        self._cost = cost

    @property
    def model_calls_left(self) -> int:
        return 1000 if self.limits.model_calls is None else max(self.limits.model_calls - self._model_calls, 0)

    def take_model_call(self) -> None:
        self._require("model_calls", self._model_calls)
        self._require("tokens", self._tokens)
        self._require("cost", self._cost)
        self._require("seconds", self._elapsed())
        self._model_calls += 1

    def take_tool_call(self) -> None:
        self._require("tool_calls", self._tool_calls)
        self._require("seconds", self._elapsed())
        self._tool_calls += 1

    def spend(self, tokens: int, cost: float) -> None:
        self._tokens += tokens
        self._cost += cost

    def with_time(self, usage: Usage) -> Usage:
        return replace(usage, seconds=round(self._elapsed(), 3))

    def start_clock(self, on_timeout: Callable[[Stopped], None]) -> None:
        self._since, self._on_timeout = time.monotonic(), on_timeout
        if self.limits.seconds is not None:
            left = self.limits.seconds - self._seconds
            self._alarm = asyncio.get_running_loop().call_later(left, lambda: on_timeout(self._reached("seconds")))

    def stop_clock(self) -> None:
        self._seconds, self._since = self._elapsed(), None
        if self._alarm:
            self._alarm.cancel()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """While a person thinks."""
        self.stop_clock()
        try:
            yield
        finally:
            if self._on_timeout:
                self.start_clock(self._on_timeout)

    def _elapsed(self) -> float:
        return self._seconds + (0 if self._since is None else time.monotonic() - self._since)

    def _require(self, name: str, used: float) -> None:
        limit = getattr(self.limits, name)
        if limit is not None and used >= limit:
            self.refusal = self._reached(name)
            raise self.refusal

    def _reached(self, name: str) -> Stopped:
        reason = phrase("limit", self._chinese, name=name, value=getattr(self.limits, name))
        return Stopped(reason, phrase("limit_remedy", self._chinese, name=name))
