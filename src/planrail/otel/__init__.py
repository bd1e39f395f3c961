"""OpenTelemetry spans for runs, after the GenAI semantic conventions. Nothing is traced until you ask."""

from planrail.otel.tracing import instrument, instrument_from_environment

__all__ = ["instrument", "instrument_from_environment"]
