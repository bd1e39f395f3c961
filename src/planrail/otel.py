"""OpenTelemetry spans for runs, after the GenAI semantic conventions. Nothing is traced until you ask."""

import asyncio
import atexit
import logging
import os
import sys
import threading
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from planrail import events
from planrail._extras import require_extra
from planrail._json import as_text, dumps
from planrail._text import clip
from planrail.errors import UsageError
from planrail.events import enclosing
from planrail.messages import Billed, Message, ModelReply, ModelRequest
from planrail.runtime.listeners import add_observer, remove_observer

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer, TracerProvider

__all__ = ["instrument", "instrument_from_environment"]


MAX_CONTENT_CHARS = 16_000
_PROVIDERS = {"gemini": "gcp.gemini", "vertex": "gcp.vertex_ai", "azure": "azure.ai.openai", "bedrock": "aws.bedrock"}
_USAGE = {
    "gen_ai.usage.input_tokens": "input_tokens",
    "gen_ai.usage.output_tokens": "output_tokens",
    "gen_ai.usage.cache_read.input_tokens": "cached_tokens",
    "planrail.cost": "cost",
}

_logger = logging.getLogger(__name__)


class AttemptSpans:
    """One attempt at a run. Open spans are held by event key, so a span's parent is its nearest enclosing scope."""

    def __init__(self, tracer: "Tracer", started: events.RunStarted, content: bool) -> None:
        self._tracer = tracer
        self._content = content
        self.task = asyncio.current_task()
        self._open: dict[str, Span] = {}
        self._tokens = {"gen_ai.usage.input_tokens": 0, "gen_ai.usage.output_tokens": 0}
        self._shared = _given({"gen_ai.conversation.id": started.session, "planrail.run.id": started.run_id})
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": started.agent,
            "planrail.strategy": started.strategy,
            **_model_attributes(started.model),
        }
        self._root = tracer.start_span(
            f"invoke_agent {started.agent or ''}".strip(), attributes=_given(attributes | self._shared)
        )
        self._current: dict[str, tuple[object, Any]] = {}
        self._capture(self._root, "gen_ai.input.messages", lambda: [{"role": "user", "parts": [_text(started.task)]}])
        if started.instructions:
            self._capture(self._root, "gen_ai.system_instructions", lambda: [_text(started.instructions)])

    def apply(self, event: events.Event) -> None:
        match event:
            case events.ModelStarted():
                self._start_chat(event)
                self._enter(event.key)
            case events.ModelReplied():
                self._leave(event.key)
                self._count_usage(event.key, [event.reply, *event.billed])
                self._end_chat(event.key, event.reply)
            case events.ModelFailed():
                self._leave(event.key)
                self._count_usage(event.key, event.billed)
                self._close(event.key, "model_error" if event.error else "stopped", event.error)
            case events.ProgramStarted():
                self._capture(self._start(event.key, "program", {}), "planrail.program.source", lambda: event.source)
            case events.ProgramEnded():
                self._close(event.key, event.error and "program_error", event.error)
            case events.ToolStarted():
                self._start_tool(event)
                self._enter(event.key)
            case events.ToolFinished():
                self._leave(event.key)
                self._end_tool(event)
            case events.StepChanged():
                self._change_scope(event, f"step {event.step}", {"planrail.step.id": event.step})
            case events.SubtaskChanged():
                self._change_scope(event, "subtask", {})
            case events.RunEnded():
                self._end_run(event)
            case events.RunResumed():
                self._root.set_attributes(_given({"planrail.run.epoch": event.epoch, **_model_attributes(event.model)}))
            case events.PlanProposed():
                self._note(event, version=event.version, steps=len(event.plan.get("steps", ())))
            case events.StrategyChosen():
                self._note(event, strategy=event.strategy)
            case events.SpeakerChanged():
                self._note(event, agent=event.agent, cause=event.cause)
            case events.QuestionAsked():
                self._note(event, kind=event.question.kind)
            case events.QuestionAnswered() | events.Steered():
                self._note(event)
            case events.FindingRaised():
                self._note(event, kind=event.finding.kind, tool=event.finding.tool)

    def end(self, status: str) -> None:
        for span in reversed(self._open.values()):
            if status == "failed":
                _fail(span, "unfinished")
            span.set_attribute("planrail.unfinished", True)
            span.end()
        self._root.set_attributes({"planrail.run.status": status, **self._tokens})
        self._root.end()

    def _parent(self, key: str) -> "Span":
        return self._open.get(enclosing(key, self._open), self._root)

    def _start(self, key: str, name: str, attributes: dict[str, Any], *, client: bool = False) -> "Span":
        from opentelemetry.trace import SpanKind, set_span_in_context

        self._close(key, "retried", None)
        kind = SpanKind.CLIENT if client else SpanKind.INTERNAL
        context = set_span_in_context(self._parent(key))
        span = self._tracer.start_span(name, context, kind, _given(attributes | self._shared | {"planrail.key": key}))
        self._open[key] = span
        return span

    def _close(self, key: str, error_type: str | None, description: str | None) -> None:
        if span := self._open.pop(key, None):
            if error_type:
                _fail(span, error_type, description if self._content else None)
            span.end()

    def _enter(self, key: str) -> None:
        """Make a call's span current, so that the spans of an HTTP client or a database driver nest under it."""
        from opentelemetry import context, trace

        self._leave(key)
        self._current[key] = asyncio.current_task(), context.attach(trace.set_span_in_context(self._open[key]))

    def _leave(self, key: str) -> None:
        from opentelemetry import context

        task, token = self._current.pop(key, (None, None))
        if token and task is asyncio.current_task():
            context.detach(token)

    def _note(self, event: events.Event, **attributes: Any) -> None:
        self._parent(event.key).add_event(f"planrail.{event.type}", _given(attributes))

    def _capture(self, span: "Span", name: str, value: Callable[[], Any]) -> None:
        if self._content:
            data = value()
            span.set_attribute(name, clip(data, MAX_CONTENT_CHARS) if isinstance(data, str) else dumps(data))

    def _start_chat(self, event: events.ModelStarted) -> None:
        request = event.request or ModelRequest(messages=())
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.temperature": request.temperature,
            "gen_ai.request.max_tokens": request.max_tokens,
            "planrail.purpose": event.purpose,
            **_model_attributes(event.model),
        }
        span = self._start(event.key, f"chat {attributes['gen_ai.request.model']}", attributes, client=True)
        self._capture(
            span, "gen_ai.input.messages", lambda: [{"role": m.role, "parts": _parts(m)} for m in request.messages]
        )

    def _count_usage(self, key: str, charges: Sequence[ModelReply | Billed]) -> None:
        for attribute, field in _USAGE.items():
            amounts = [amount for each in charges if (amount := getattr(each, field)) is not None]
            if attribute in self._tokens:
                self._tokens[attribute] += sum(amounts)
            if amounts and key in self._open:
                self._open[key].set_attribute(attribute, sum(amounts))

    def _end_chat(self, key: str, reply: ModelReply) -> None:
        if (span := self._open.pop(key, None)) is None:
            return
        message = reply.message
        if reply.filtered:
            reason = "content_filter"
        elif reply.truncated:
            reason = "length"
        elif message.calls:
            reason = "tool_call"
        else:
            reason = "stop"
        attributes: dict[str, Any] = {
            "gen_ai.response.model": reply.response_model,
            "gen_ai.response.finish_reasons": [reason],
            "gen_ai.usage.cache_creation.input_tokens": reply.cache_written_tokens,
        }
        if reply.model:  # It may be a fallback.
            attributes |= _model_attributes(reply.model)
            span.update_name(f"chat {attributes['gen_ai.request.model']}")
        span.set_attributes(_given(attributes))
        self._capture(span, "gen_ai.output.messages", lambda: _assistant(_parts(message), reason))
        span.end()

    def _start_tool(self, event: events.ToolStarted | events.ToolFinished) -> None:
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": event.tool,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": event.call_id,
            "planrail.tool.effect": event.effect,
        }
        span = self._start(event.key, f"execute_tool {event.tool}", attributes)
        self._capture(span, "gen_ai.tool.call.arguments", lambda: dumps(event.args))

    def _end_tool(self, event: events.ToolFinished) -> None:
        if event.key not in self._open:  # A guard answered or stopped the call.
            self._start_tool(event)
        span = self._open.pop(event.key)
        span.set_attributes(_given({"planrail.tool.ran": event.ran, "planrail.tool.reused": event.reused}))
        if event.error:
            _fail(span, event.error, event.message if self._content else None)
        elif not event.reused:
            self._capture(span, "gen_ai.tool.call.result", lambda: as_text(event.value))
        span.end()

    def _change_scope(
        self, event: events.StepChanged | events.SubtaskChanged, name: str, attributes: dict[str, Any]
    ) -> None:
        if not event.scope:
            return
        if event.state == "running":
            if event.scope not in self._open:
                self._start(event.scope, name, attributes)
        elif span := self._open.pop(event.scope, None):
            span.set_attribute("planrail.state", event.state)
            if event.state == "failed":
                _fail(span, "failed", event.detail if self._content else None)
            span.end()

    def _end_run(self, event: events.RunEnded) -> None:
        if event.status in ("failed", "partial"):
            _fail(self._root, event.status, event.error if self._content else None)
        if event.output is not None:
            reason = "stop" if event.status == "completed" else "error"
            self._capture(self._root, "gen_ai.output.messages", lambda: _assistant([_text(event.output)], reason))
        self.end(event.status)


def _given(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None and value != ""}


def _model_attributes(name: str) -> dict[str, str]:
    provider, _, model = name.partition(":")
    return {"gen_ai.provider.name": _PROVIDERS.get(provider, provider), "gen_ai.request.model": model or name}


def _text(content: Any) -> dict[str, Any]:
    return {"type": "text", "content": clip(as_text(content), MAX_CONTENT_CHARS)}


def _parts(message: Message) -> list[dict[str, Any]]:
    """Pictures and documents are left out."""
    if message.role == "tool":
        response = clip(message.content, MAX_CONTENT_CHARS)
        return [{"type": "tool_call_response", "id": message.call_id, "response": response}]
    calls = [{"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.args} for call in message.calls]
    return [_text(message.content), *calls] if message.content else calls


def _assistant(parts: list[dict[str, Any]], finish_reason: str) -> list[dict[str, Any]]:
    return [{"role": "assistant", "parts": parts, "finish_reason": finish_reason}]


def _fail(span: "Span", error_type: str, description: str | None = None) -> None:
    from opentelemetry.trace import StatusCode

    span.set_attribute("error.type", error_type)
    span.set_status(StatusCode.ERROR, description)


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
