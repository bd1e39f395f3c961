"""`Limits` and `Guards`, which a user sets, and the `Budget` that holds a run to its limits."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal

from planrail._phrases import phrase
from planrail.errors import Stopped, UsageError
from planrail.results import Usage
from planrail.tools.rules import require_check, require_rule

CheckResult = str | None | Awaitable[str | None]


@dataclass(frozen=True, kw_only=True)
class Limits:
    """One budget for a run and everything nested in it. `None` lifts one of the first five."""

    model_calls: int | None = 200
    tool_calls: int | None = 1000
    """Calls that a guard answers or stops count too. The reads of a program's rehearsal do not."""
    tokens: int | None = 6_000_000
    seconds: float | None = 3600
    """Time at work. Waiting for a person does not count."""
    cost: float | None = None
    """Money, in the currency of the model's `prices`."""
    repairs: int = 2
    """How often a bad plan, or an answer of the wrong type, is sent back."""
    replans: int = 2
    depth: int = 3
    """How deep plans and subtasks may nest."""
    breadth: int = 8
    """The most subtasks of one task."""
    fan_out: int = 100
    """The most items of one `for_each`."""
    offered_tools: int = 30
    """With more tools than this, the model is offered the most relevant and can search for the rest."""

    def __post_init__(self) -> None:
        for name in ("model_calls", "tool_calls", "tokens", "seconds", "cost"):
            _check_number(self, name, optional=True)
        for name in ("repairs", "replans", "depth", "breadth", "fan_out", "offered_tools"):
            _check_number(self, name, whole=True)


@dataclass(frozen=True, kw_only=True)
class Guards:
    """Which guards hold. All of them do by default."""

    loops: bool = True
    """Reuse repeated reads, and stop repeated calls and turns without progress."""
    idle_turns: int = 3
    """How many turns in a row may bring nothing new."""
    tool_failures: int | None = 3
    """How many failed executions in a row shut a tool off. `None` never does."""
    retries: int = 2
    """How often a read or an idempotent write is retried after a transient error."""
    backoff: float = 0.2
    """Seconds before the first retry. It doubles each time."""
    provenance: Literal["ask", "report", "off"] = "ask"
    """What an argument that traces to no evidence leads to: a question, only a finding, or nothing."""
    answers: Literal["correct", "report", "off"] = "correct"
    """What a figure from nowhere leads to: a finding and, in a short answer, a correction; a finding; or nothing."""
    result_chars: int | Literal["auto"] | None = "auto"
    """The most characters of one result that a model sees at a time. `"auto"` follows its context window."""
    compaction: bool = True
    """Near the end of the context window, have the model write notes and go on from those."""
    before_call: Sequence[
        Callable[[str, dict[str, Any]], CheckResult] | Callable[[str, dict[str, Any], Any], CheckResult]
    ] = ()
    """Each gets a tool's name, its arguments and perhaps the `Run`, and gives a reason to stop the call, or `None`."""
    after_answer: Sequence[Callable[[Any], CheckResult]] = ()
    """Each gets the answer, and returns what is wrong with it, or `None`."""

    def __post_init__(self) -> None:
        if self.provenance not in ("ask", "report", "off"):
            raise UsageError(f"provenance={self.provenance!r} is unknown. Use 'ask', 'report' or 'off'.")
        if self.answers not in ("correct", "report", "off"):
            raise UsageError(f"answers={self.answers!r} is unknown. Use 'correct', 'report' or 'off'.")
        _check_number(self, "idle_turns", least=1)
        _check_number(self, "tool_failures", least=1, optional=True)
        _check_number(self, "retries")
        _check_number(self, "backoff")
        if self.result_chars != "auto":
            _check_number(self, "result_chars", least=200, whole=True, optional=True)
        if callable(self.before_call) or callable(self.after_answer):
            raise UsageError("before_call and after_answer take a list of checks. Write [check].")
        for check in self.before_call:
            require_rule(check, ("name", "args"), "A before_call check")
            require_check(check, "A before_call check")
        for answer_check in self.after_answer:
            require_check(answer_check, "An after_answer check")


def _check_number(settings: object, name: str, *, least: int = 0, whole: bool = False, optional: bool = False) -> None:
    value = getattr(settings, name)
    if not ((value is None and optional) or (isinstance(value, int if whole else int | float) and value >= least)):
        wanted = "a whole number" if whole else "a number"
        raise UsageError(f"{name}={value!r} is not valid. Use {wanted}, {least} or more.")


class Budget:
    """What a run has spent. Each `take_` method raises `Stopped` once a limit is reached."""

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
        self.tool_calls_taken = proposed_calls
        self._tokens = spent.input_tokens + spent.output_tokens
        self._cost = cost

    @property
    def model_calls_left(self) -> int:
        return 1000 if self.limits.model_calls is None else max(self.limits.model_calls - self._model_calls, 0)

    @property
    def tool_calls_left(self) -> float:
        return math.inf if self.limits.tool_calls is None else max(self.limits.tool_calls - self.tool_calls_taken, 0)

    def require_room_for(self, tool_calls: int) -> None:
        """Stop before a batch of writes that the limit would cut short."""
        if tool_calls > self.tool_calls_left:
            self.refusal = self._reached(
                "tool_calls", phrase("batch_over_limit", self._chinese, left=self.tool_calls_left)
            )
            raise self.refusal

    def take_model_call(self) -> None:
        self._require("model_calls", self._model_calls)
        self._require("tokens", self._tokens)
        self._require("cost", self._cost)
        self._require("seconds", self._elapsed())
        self._model_calls += 1

    def take_tool_call(self) -> None:
        self._require("tool_calls", self.tool_calls_taken)
        self._require("seconds", self._elapsed())
        self.tool_calls_taken += 1

    def spend(self, tokens: int, cost: float) -> None:
        self._tokens += tokens
        self._cost += cost

    def with_time(self, usage: Usage) -> Usage:
        return replace(usage, seconds=round(self._elapsed(), 3))

    def start_clock(self, on_timeout: Callable[[Stopped], None]) -> None:
        self._since = time.monotonic()
        self._on_timeout = on_timeout
        if self.limits.seconds is not None:
            left = self.limits.seconds - self._seconds
            self._alarm = asyncio.get_running_loop().call_later(left, lambda: on_timeout(self._reached("seconds")))

    def stop_clock(self) -> None:
        self._seconds = self._elapsed()
        self._since = None
        if self._alarm:
            self._alarm.cancel()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the clock while the run waits for a person."""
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

    def _reached(self, name: str, detail: str = "") -> Stopped:
        reason = phrase("limit", self._chinese, name=name, value=getattr(self.limits, name))
        return Stopped(f"{reason} {detail}".rstrip(), phrase("limit_remedy", self._chinese, name=name))
