"""Turning traces on, from Python or from the standard `OTEL_*` variables, for every run of this process."""

import asyncio
import atexit
import logging
import os
import sys
import threading
from collections.abc import Callable
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from planrail import events
from planrail._extras import require_extra
from planrail.errors import UsageError
from planrail.otel.spans import AttemptSpans
from planrail.runtime.observers import add_observer, remove_observer

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer, TracerProvider

_logger = logging.getLogger(__name__)


def instrument(tracer_provider: "TracerProvider | None" = None, *, content: bool | None = None) -> Callable[[], None]:
    """Trace every run of this process, and return a function that stops it. A second call replaces the first.

    Spans go to `tracer_provider`, or to the global one. Tasks, replies, arguments and results are left out unless
    `content` is true; by default that is read from `OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT`.
    """
    global _active
    trace = require_extra("opentelemetry.trace", "otel")
    if content is None:
        captured = _setting("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
        content = captured in ("true", "span_only", "span_and_event")
    if _active:
        _active.stop()
    _active = _Tracing(trace.get_tracer("planrail", version("planrail"), tracer_provider), content)
    add_observer(_active.observe)
    return _active.stop


def instrument_from_environment() -> None:
    """Export spans as the standard `OTEL_*` variables say. With no endpoint or exporter named, do nothing."""
    exporter_name = _setting("OTEL_TRACES_EXPORTER")
    wanted = exporter_name or _setting("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or _setting("OTEL_EXPORTER_OTLP_ENDPOINT")
    if _active or not wanted or exporter_name == "none" or _setting("OTEL_SDK_DISABLED") == "true":
        return
    try:
        stop = instrument(_provider_from_environment((exporter_name or "otlp").split(",")))
        atexit.register(stop)  # Runs before the provider's own handler, which flushes.
    except ValueError as error:  # A wrong setting for traces must not stop the work that they describe.
        _logger.warning("Traces are off. %s", error)


def _provider_from_environment(exporter_names: list[str]) -> "TracerProvider":
    require_extra("opentelemetry.sdk.trace", "otel")
    from opentelemetry import trace
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    if isinstance(existing := trace.get_tracer_provider(), TracerProvider):
        return existing
    exporters = [_exporter(name.strip()) for name in exporter_names]
    resource = Resource.create({"service.name": "planrail"}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource)
    for exporter in exporters:
        provider.add_span_processor(BatchSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    return provider


def _exporter(name: str) -> Any:
    if name == "console":
        from opentelemetry.sdk.trace.export import ConsoleSpanExporter

        return ConsoleSpanExporter(out=sys.stderr)  # The answer has stdout to itself.
    if name != "otlp":
        raise UsageError(f"OTEL_TRACES_EXPORTER names '{name}'. Use 'otlp', 'console' or 'none'.")
    protocol = _setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or _setting("OTEL_EXPORTER_OTLP_PROTOCOL")
    try:
        module = f"opentelemetry.exporter.otlp.proto.{'grpc' if protocol == 'grpc' else 'http'}.trace_exporter"
        return require_extra(module, "otel").OTLPSpanExporter()
    except UsageError as error:
        if protocol == "grpc":
            raise UsageError("For gRPC, install opentelemetry-exporter-otlp-proto-grpc.") from error
        raise


def _setting(name: str) -> str:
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
