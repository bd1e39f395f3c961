"""Turning traces on from the standard `OTEL_*` variables."""

import atexit
import logging
import sys
from typing import TYPE_CHECKING, Any

from planrail._extras import require_extra
from planrail.errors import UsageError
from planrail.otel.tracing import instrument, is_tracing, setting

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

_logger = logging.getLogger(__name__)


def instrument_from_environment() -> None:
    """Export spans as the standard `OTEL_*` variables say. With no endpoint or exporter named, do nothing."""
    exporter_name = setting("OTEL_TRACES_EXPORTER")
    wanted = exporter_name or setting("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or setting("OTEL_EXPORTER_OTLP_ENDPOINT")
    if is_tracing() or not wanted or exporter_name == "none" or setting("OTEL_SDK_DISABLED") == "true":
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
    protocol = setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or setting("OTEL_EXPORTER_OTLP_PROTOCOL")
    try:
        module = f"opentelemetry.exporter.otlp.proto.{'grpc' if protocol == 'grpc' else 'http'}.trace_exporter"
        return require_extra(module, "otel").OTLPSpanExporter()
    except UsageError as error:
        if protocol == "grpc":
            raise UsageError("For gRPC, install opentelemetry-exporter-otlp-proto-grpc.") from error
        raise
