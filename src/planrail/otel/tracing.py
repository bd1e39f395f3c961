"""Following every run of this process."""

import asyncio
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from planrail import events
from planrail._extras import require_extra
from planrail.otel.spans import AttemptSpans
from planrail.runtime.observers import add_observer, remove_observer

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer, TracerProvider


def instrument(tracer_provider: "TracerProvider | None" = None, *, content: bool | None = None) -> Callable[[], None]:
    """Trace every run of this process, and return a function that stops it. A second call replaces the first.

    Spans go to `tracer_provider`, or to the global one. Tasks, replies, arguments and results are left out unless
    `content` is true; by default that is read from `OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT`.
    """
    global _active
    trace = require_extra("opentelemetry.trace", "otel")
    from importlib.metadata import version

    if content is None:
        captured = setting("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
        content = captured in ("true", "span_only", "span_and_event")
    if _active:
        _active.stop()
    _active = _Tracing(trace.get_tracer("planrail", version("planrail"), tracer_provider), content)
    add_observer(_active.observe)
    return _active.stop


def is_tracing() -> bool:
    return _active is not None


def setting(name: str) -> str:
    """One of OpenTelemetry's variables, whose values ignore case."""
    return os.environ.get(name, "").strip().lower()


class _Tracing:
    """The attempts that are open in this process. Runs may live on several threads' loops."""

    def __init__(self, tracer: "Tracer", content: bool) -> None:
        self._tracer = tracer
        self._content = content
        self._attempts: dict[str, AttemptSpans] = {}
        self._lock = threading.Lock()

    def observe(self, event: events.Event) -> None:
        with self._lock:
            if isinstance(event, events.RunStarted):
                self._abandon(event.run_id)
                self._attempts[event.run_id] = AttemptSpans(self._tracer, event, self._content)
                if task := asyncio.current_task():  # An interrupted attempt has no last event, but its task ends.
                    task.remove_done_callback(self._abandon_task)
                    task.add_done_callback(self._abandon_task)
            elif attempt := self._attempts.get(event.run_id):
                attempt.apply(event)
                if isinstance(event, events.RunEnded):
                    del self._attempts[event.run_id]

    def _abandon(self, run_id: str) -> None:
        if attempt := self._attempts.pop(run_id, None):
            attempt.end("interrupted")

    def _abandon_task(self, task: object) -> None:
        with self._lock:
            for run_id in [run_id for run_id, attempt in self._attempts.items() if attempt.task is task]:
                self._abandon(run_id)

    def stop(self) -> None:
        global _active
        if _active is self:
            _active = None
            remove_observer(self.observe)
        with self._lock:
            for run_id in list(self._attempts):
                self._abandon(run_id)


_active: _Tracing | None = None
