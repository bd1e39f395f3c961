"""OpenTelemetry spans for runs, after the GenAI semantic conventions. Nothing is traced until you ask."""

from planrail.otel.environment import instrument_from_environment
from planrail.otel.tracing import instrument

__all__ = ["instrument", "instrument_from_environment"]
