import asyncio
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from opentelemetry.trace import SpanKind, StatusCode

from planrail import Agent, Message, ToolError, tool
from planrail.errors import ModelError
from planrail.messages import ModelReply, ToolCall
from planrail.otel import instrument
from planrail.testing import ScriptedModel, call
from tests.endpoint import Endpoint
from tests.manual import PATH, blocks
from tests.otel.rig import Traces


@pytest.fixture
def traces(monkeypatch):
    monkeypatch.delenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", raising=False)
    traces = Traces()
    yield traces
    traces.stop()


@tool(effect="read")
def look_up(item: str) -> str:
    """Look an item up."""
    if item == "orchid":
        raise ToolError("No orchid is known.", code="not_found")
    return "a secret shelf"


@tool(effect="write")
def order(item: str) -> str:
    """Order an item."""
    return "ordered"


def shop(*replies, tools=(look_up, order)):
    return Agent(ScriptedModel(*replies), tools=tools, name="shop", instructions="Be discreet.")


async def test_a_run_is_an_agent_span_over_its_model_and_tool_calls(traces):
    result = await shop(call("look_up", item="rose"), "Found.").run("Find a rose", session="s1")

    [root], [execution], chats = (traces.named(name) for name in ("invoke_agent shop", "execute_tool look_up", "chat"))
    assert [span.parent.span_id for span in [execution, *chats]] == [root.context.span_id] * 3
    assert (root.kind, chats[0].kind) == (SpanKind.INTERNAL, SpanKind.CLIENT)
    assert [chat.attributes["gen_ai.response.finish_reasons"] for chat in chats] == [("tool_call",), ("stop",)]
    assert root.attributes["gen_ai.usage.input_tokens"] == result.usage.input_tokens
    assert root.attributes["planrail.run.status"] == "completed"
    assert {span.attributes["gen_ai.conversation.id"] for span in traces.named()} == {"s1"}


async def test_no_text_leaves_the_process_by_default(traces):
    await shop(call("look_up", item="rose"), call("look_up", item="orchid"), "On a secret shelf.").run("rose, orchid")

    everything = "".join(span.to_json() for span in traces.named())
    assert [word for word in ("rose", "orchid", "secret", "discreet") if word in everything] == []
    failed = traces.named("execute_tool")[1]
    assert (failed.status.status_code, failed.attributes["error.type"]) == (StatusCode.ERROR, "not_found")


async def test_content_is_added_on_request_under_the_conventions_names(traces):
    traces.stop = instrument(traces.provider, content=True)
    await shop(call("look_up", item="rose"), "Found.").run("Find a rose")

    [root], [execution] = traces.named("invoke_agent"), traces.named("execute_tool")
    assert json.loads(root.attributes["gen_ai.input.messages"])[0]["parts"] == [
        {"type": "text", "content": "Find a rose"}
    ]
    assert json.loads(root.attributes["gen_ai.output.messages"])[0]["parts"][0]["content"] == "Found."
    assert json.loads(execution.attributes["gen_ai.tool.call.arguments"]) == {"item": "rose"}
    assert execution.attributes["gen_ai.tool.call.result"] == "a secret shelf"
    used = {name for span in traces.named() for name in span.attributes if name.startswith("gen_ai.")}
    assert used <= {value for name, value in vars(gen_ai_attributes).items() if name.startswith("GEN_AI_")}


async def test_a_chat_span_has_its_input_and_the_endpoints_own_names(traces):
    traces.stop = instrument(traces.provider, content=True)
    asked = ToolCall("look_up", {"item": "rose"}, id="call_7")
    await shop(ModelReply(Message("assistant", calls=(asked,)), response_model="m-2030-01"), "Found.").run(
        "Find a rose"
    )

    [execution], (first, second) = traces.named("execute_tool"), traces.named("chat")
    assert execution.attributes["gen_ai.tool.call.id"] == "call_7"
    assert first.attributes["gen_ai.response.model"] == "m-2030-01" and "gen_ai.response.model" not in second.attributes
    sent = json.loads(second.attributes["gen_ai.input.messages"])
    assert [message["role"] for message in sent] == ["system", "user", "assistant", "tool"]
    assert sent[-1]["parts"] == [{"type": "tool_call_response", "id": "call_7", "response": "a secret shelf"}]


async def test_parallel_steps_each_hold_their_own_call(traces):
    steps = [{"id": item, "tool": "look_up", "args": {"item": item}} for item in ("rose", "lily")]
    await shop().run("Find both", plan={"steps": steps, "output": "{{rose}}, {{lily}}"})

    parents = {span.parent.span_id for span in traces.named("execute_tool")}
    assert parents == {span.context.span_id for span in traces.named("step ")}
    assert len(parents) == 2
    assert "planrail.plan_proposed" in [event.name for event in traces.named("invoke_agent")[0].events]


async def test_a_resumed_run_does_not_trace_replayed_calls_again(traces):
    agent = shop(call("look_up", item="rose"), call("order", item="rose"), "Done.")
    waiting = await agent.run("Order a rose")
    await agent.resume(waiting.id, answers={waiting.questions[0].id: True})

    roots = traces.named("invoke_agent shop")
    assert [root.attributes["planrail.run.status"] for root in roots] == ["waiting", "completed"]
    assert roots[0].status.status_code == StatusCode.UNSET
    assert [span.name for span in traces.named("execute_tool")] == ["execute_tool look_up", "execute_tool order"]
    assert len(traces.named("chat")) == 3


def test_a_run_nests_in_the_callers_span_and_a_tools_spans_nest_in_its_call(traces):
    @tool(effect="read")
    def query() -> str:
        """Query a database."""
        with traces.tracer.start_as_current_span("SELECT"):
            return "rows"

    with traces.tracer.start_as_current_span("request") as request:
        shop(call("query"), "Done.", tools=[query]).run_sync("Query it")

    assert traces.named("invoke_agent")[0].parent.span_id == request.get_span_context().span_id
    assert traces.named("SELECT")[0].parent.span_id == traces.named("execute_tool")[0].context.span_id


async def test_a_failed_model_call_fails_its_span_and_the_run(traces):
    await shop(ModelError("The endpoint is down.")).run("Hello")

    assert [span.status.status_code for span in traces.named()] == [StatusCode.ERROR] * 2


async def test_an_interrupted_attempt_still_ends_its_spans(traces):
    started = asyncio.Event()

    @tool(effect="read")
    async def wait() -> None:
        """Wait for ever."""
        started.set()
        await asyncio.Event().wait()

    task = asyncio.create_task(shop(call("wait"), tools=[wait]).run("Wait"))
    await started.wait()
    task.cancel("interrupted")
    await asyncio.wait([task])
    await asyncio.sleep(0)

    assert traces.named("invoke_agent")[0].attributes["planrail.run.status"] == "interrupted"
    assert traces.named("execute_tool")[0].attributes["planrail.unfinished"]


async def test_nothing_is_traced_after_stop(traces):
    traces.stop()
    await shop("Hello.").run("Hello")

    assert traces.named() == []


@pytest.fixture
def receiver():
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            received.append((self.path, request))
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", received
        server.shutdown()


def run_command(folder, **settings):
    (folder / "app.py").write_text(
        "from planrail import Agent\nfrom planrail.testing import ScriptedModel\n"
        "agent = Agent(ScriptedModel('Hello.'), name='greeter')\n"
    )
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    command = [sys.executable, "-m", "planrail", "run", "Say hello", "--agent", "app.py:agent"]
    environment |= {"NO_PROXY": "127.0.0.1", **settings}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=True)


def test_the_command_exports_to_the_endpoint_in_the_environment(receiver, tmp_path):
    url, received = receiver
    run_command(tmp_path, OTEL_EXPORTER_OTLP_ENDPOINT=url)

    [(path, request)] = received
    [spans] = request.resource_spans
    assert path == "/v1/traces"
    assert ("service.name", "planrail") in [(item.key, item.value.string_value) for item in spans.resource.attributes]
    assert "invoke_agent greeter" in [span.name for span in spans.scope_spans[0].spans]


def test_the_documented_command_exports_its_run(receiver, tmp_path):
    url, received = receiver
    [command] = blocks("traces.md", "sh")
    script = command.replacing({"http://localhost:4318": url}).text
    with Endpoint(call("calculate", expression="(3 + 5) * 2^3"), "64") as endpoint:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
        environment |= {"PATH": PATH, "PLANRAIL_MODEL": "compatible:test", "PLANRAIL_BASE_URL": endpoint.url}
        subprocess.run(script, shell=True, cwd=tmp_path, env=environment, check=True)

    spans = [span for _, request in received for span in request.resource_spans[0].scope_spans[0].spans]
    assert "execute_tool calculate" in [span.name for span in spans]


@pytest.mark.parametrize("settings", [{"OTEL_SDK_DISABLED": "true"}, {"OTEL_TRACES_EXPORTER": "pigeon"}])
def test_a_disabled_or_wrong_exporter_sends_nothing_and_stops_nothing(receiver, tmp_path, settings):
    url, received = receiver
    finished = run_command(tmp_path, OTEL_EXPORTER_OTLP_ENDPOINT=url, **settings)

    assert (finished.stdout, received) == ("Hello.\n", [])
    assert ("Traces are off" in finished.stderr) == ("OTEL_TRACES_EXPORTER" in settings)


async def test_a_steer_is_an_event_of_the_runs_span_without_its_words(traces):
    async def steer(request):
        await agent.steer("r", "Only the secret shelf")
        return "A draft."

    agent = shop(steer, "Done.")
    await agent.run("Look around", id="r")
    [event] = [each for span in traces.named() for each in span.events if each.name == "planrail.steered"]
    assert event in traces.named("invoke_agent")[0].events and not event.attributes
