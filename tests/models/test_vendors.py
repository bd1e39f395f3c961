import json
from dataclasses import replace
from typing import Literal

import pytest
from pydantic import BaseModel

from planrail import Agent, Image, Message, Thinking
from planrail.messages import ToolCall, ToolSpec
from tests.endpoint import Endpoint, Raw, call, chunk
from tests.models.talk import PRICE, SHAPE, TASK, TOOLS, Screen, ask, calls_of, converse, spec, stream
from tests.models.vendors import VENDORS, Anthropic, DashScope, DeepSeek, Gemini, OpenAI, named_events

every_vendor = pytest.mark.parametrize("vendor", VENDORS)
SCRIPT = (["Looking.", call("get_price", item="rose"), call("get_price", item="lily")], call("order", count=2), "Done.")


@every_vendor
async def test_a_tool_loop_replays_reasoning_and_is_never_refused(vendor):
    with vendor(*SCRIPT) as server:
        history = await converse(server.model(temperature=0.2, max_tokens=2000))
    assert server.refusals == []
    assert [c.args for m in history for c in m.calls] == [{"item": "rose"}, {"item": "lily"}, {"count": 2}]
    assert history[-1].content == "Done."


@every_vendor
@pytest.mark.parametrize("writer", [DeepSeek, Gemini, Anthropic, OpenAI])
async def test_turns_that_another_model_wrote_are_accepted(vendor, writer):
    if vendor is writer:
        history = [TASK, Message("assistant", calls=(ToolCall("查询.价格", id="functions.f:0"),))]
        history.append(Message("tool", "12", call_id="functions.f:0"))
    else:
        with writer(SCRIPT[0]) as first:
            history = await converse(first.model(), turns=1)
    with vendor("Done.") as server:
        await converse(server.model(), history)
    assert server.refusals == []
    assert "opaque" not in json.dumps(server.requests) and "signed-" not in json.dumps(server.requests)


@every_vendor
@pytest.mark.parametrize(
    "thinking", [None, True, False, "medium", Thinking(budget=500), Thinking(effort="low", budget=9000)]
)
async def test_thinking_goes_with_forced_tools_and_schemas(vendor, thinking):
    with vendor(call("get_price", item="rose"), {"total": 1}) as server:
        model = server.model(thinking=thinking, temperature=0)
        assert calls_of(await ask(model, tools=[PRICE], force_tool="get_price")) == [("get_price", {"item": "rose"})]
        assert (await ask(model, Message("user", "总价是多少？"), schema=SHAPE)).message.content == '{"total": 1}'
    assert server.refusals == []


@every_vendor
async def test_a_disordered_history_is_put_in_shape(vendor):
    calls = (ToolCall("order", id="a"), ToolCall("order", {"count": 1}, id="b"))
    with vendor("Done.") as server:
        await ask(
            server.model(),
            Message("system", "One."),
            Message("system", "Two."),
            Message("assistant", calls=calls),
            Message("user", "Hurry."),
            Message("tool", "fine", call_id="a"),
            Message("tool", "orphan", call_id="gone"),
            Message("assistant", ""),
            Message("system", "Late."),
        )
    assert server.refusals == []
    assert all(word in json.dumps(server.requests) for word in ("One.", "Two.", "Hurry.", "fine", "orphan", "Late."))


@every_vendor
@pytest.mark.parametrize("name", ["search", "files.read", "查询价格", "x" * 100])
async def test_any_tool_name_is_mapped_and_mapped_back(vendor, name):
    def call_it(body):
        names = [tool.get("function", tool)["name"] for tool in body["tools"]]
        assert len(set(names)) == 3
        return call(names[0], item="rose")

    with vendor(call_it, "Done.") as server:
        history = await converse(server.model(), tools=[spec(name), spec("files_read"), spec("查询库存")])
    assert server.refusals == []
    assert history[2].calls[0].name == name


class Part(BaseModel):
    title: str
    kind: Literal["part"]
    size: Literal[1, 2] = 1
    tags: list = []
    parts: list["Part"] | None = None
    notes: dict[str, int | str] = {}


@every_vendor
async def test_awkward_schemas_are_accepted(vendor):
    union = {"oneOf": [{"properties": {"a": {"type": ["string", "null"]}}}, {"properties": {"b": {"type": "array"}}}]}
    tools = [ToolSpec("build", "", Part.model_json_schema()), ToolSpec("pick", "", union), ToolSpec("bare")]
    with vendor("Done.") as server:
        await ask(server.model(), tools=tools)
    assert server.refusals == []
    sent = [tool.get("function", tool) for tool in server.requests[0]["tools"]]
    build, pick, bare = (tool.get("parameters") or tool["input_schema"] for tool in sent)
    assert list(build["properties"]) == list(Part.model_fields) and build["required"] == ["title", "kind"]
    assert list(pick["properties"]) == ["a", "b"]
    assert bare == {"type": "object", "properties": {}}


@every_vendor
async def test_a_schema_is_never_sent_beside_tools(vendor):
    with vendor("Done.") as server:
        await ask(server.model(), tools=TOOLS, schema=SHAPE)
    assert not {"response_format", "text", "output_config", "tool_choice"} & server.requests[0].keys()


@pytest.mark.parametrize(
    ("name", "thinking", "expected"),
    [
        ("qwen:qwen-plus", Thinking(budget=500), {"enable_thinking": True, "thinking_budget": 500}),
        ("qwen:qwen-plus", False, {"enable_thinking": False}),
        ("qwen:qwen3.5-27b", True, {"enable_thinking": True, "thinking_budget": 24576}),
        ("qwen:qwen3-235b-thinking", False, {"enable_thinking": True, "thinking_budget": 2048}),
        ("deepseek:deepseek-v4", "medium", {"thinking": {"type": "enabled"}, "reasoning_effort": "high"}),
        ("deepseek:deepseek-v4", False, {"thinking": {"type": "disabled"}}),
        ("openai:o3", Thinking(budget=1000), {"reasoning_effort": "low"}),
        ("openai:gpt-4.1", "high", {}),
        ("gemini:gemini-2.5-flash", False, {"reasoning_effort": "none"}),
        ("gemini:gemini-2.5-pro", False, {"reasoning_effort": "low"}),
        (
            "gemini:gemini-2.5-pro",
            Thinking(budget=600),
            {"extra_body": {"google": {"thinking_config": {"thinking_budget": 600}}}},
        ),
        ("openrouter:a/b", Thinking(effort="low", budget=600), {"reasoning": {"max_tokens": 600}}),
        ("ollama:qwen3", False, {"reasoning_effort": "none"}),
        ("compatible:any", False, {"chat_template_kwargs": {"enable_thinking": False, "thinking": False}}),
        ("qwen:qwen-plus", None, {}),
    ],
)
async def test_one_thinking_setting_is_translated(name, thinking, expected):
    with Endpoint("Hi.") as endpoint:
        await ask(endpoint.model(name, api_key="k", thinking=thinking))
    usual = ("model", "messages", "stream", "stream_options")
    assert {field: value for field, value in endpoint.requests[0].items() if field not in usual} == expected


@pytest.mark.parametrize(
    ("vendor", "name", "thinking", "forced"),
    [
        (DashScope, None, None, True),
        (DashScope, None, True, False),
        (DashScope, "qwen:qwen3.5-plus", None, False),
        (DeepSeek, None, False, True),
        (Anthropic, "anthropic:claude-haiku-4-5", None, True),
        (Anthropic, "anthropic:claude-haiku-4-5-20251001", True, False),
        (OpenAI, None, None, True),
    ],
)
async def test_a_tool_is_forced_only_where_allowed(vendor, name, thinking, forced):
    with vendor(call("get_price")) as server:
        await ask(
            server.model(name, thinking=thinking, max_tokens=500, temperature=0), tools=TOOLS, force_tool="get_price"
        )
    assert server.refusals == []
    assert ("get_price" in json.dumps(server.requests[0].get("tool_choice"))) is forced


@pytest.mark.parametrize(
    ("name", "thinking", "effort"),
    [
        ("gpt-6-astra", False, "low"),
        ("gpt-6.1-sol", False, "low"),
        ("gpt-6-luna", False, "none"),
        ("gpt-5.5-pro", False, "medium"),
        ("gpt-5.5-pro", "low", "medium"),
        ("gpt-5.5-pro", "high", "high"),
        ("gpt-5-pro", True, "high"),
    ],
)
async def test_openai_gets_the_nearest_effort_that_the_model_takes(name, thinking, effort):
    with OpenAI("Hi.") as server:
        await ask(server.model(f"openai:{name}", thinking=thinking))
    assert [body["reasoning"]["effort"] for body in server.requests] == [effort]


async def test_a_reply_that_failed_claudes_schema_is_discarded():
    block = {"type": "tool_use", "id": "a", "name": "order", "input": {"count": 1}}
    failed = Raw({"type": "message", "content": [block], "stop_reason": "schema_enforcement_failed"})
    with Anthropic(failed, "Done.") as server:
        reply = await ask(server.model(), tools=TOOLS)
    assert (reply.message.content, reply.message.calls) == ("Done.", ())


async def test_raw_fields_merge_last_and_none_removes_one():
    extra = {"chat_template_kwargs": {"x": 1}, "stream_options": None, "top_k": 5, "tools": [{"type": "web_search"}]}
    with Endpoint("Hi.") as endpoint:
        await ask(endpoint.model(thinking=False, extra=extra), tools=[PRICE], extra={"top_k": 7})
    body = endpoint.requests[0]
    assert body["chat_template_kwargs"] == {"enable_thinking": False, "thinking": False, "x": 1}
    assert body["top_k"] == 7 and "stream_options" not in body
    assert [tool["type"] for tool in body["tools"]] == ["function", "web_search"]


async def test_dashscope_caps_are_learned_from_its_refusals():
    with DashScope("One.", "Two.") as server:
        model = server.model(max_tokens=99_999, thinking=Thinking(budget=99_999))
        await ask(model)
        await ask(model)
    assert len(server.refusals) == 2
    assert (server.requests[-1]["max_tokens"], server.requests[-1]["thinking_budget"]) == (8192, 38912)


@pytest.mark.parametrize(
    ("name", "api", "path"),
    [
        ("openai:gpt-4.1", None, "/v1/chat/completions"),
        ("openai:gpt-5-mini", None, "/v1/chat/completions"),
        ("openai:gpt-5.4", None, "/v1/responses"),
        ("openai:gpt-6.1-sol", None, "/v1/responses"),
        ("openai:o3-pro", None, "/v1/responses"),
        ("openai:gpt-4.1", "responses", "/v1/responses"),
        ("openai:gpt-5.6-sol", "chat", "/v1/chat/completions"),
        ("compatible:gpt-5.4", None, "/v1/chat/completions"),
        ("compatible:any", "responses", "/v1/responses"),
    ],
)
async def test_the_api_is_chosen_per_model(name, api, path):
    with OpenAI("Done.") as server:
        await ask(server.model(name, api=api), tools=TOOLS)
    assert server.paths == [path]


@pytest.mark.parametrize(
    ("name", "path"), [("openai:next", "/v1/responses"), ("compatible:next", "/v1/chat/completions")]
)
async def test_an_unknown_model_that_refuses_tools_with_reasoning_still_works(name, path):
    with OpenAI(call("order")) as server:
        assert calls_of(await ask(server.model(name), tools=TOOLS)) == [("order", {})]
    assert server.paths[-1] == path and "tools" in server.requests[-1]


@pytest.mark.parametrize("vendor", [OpenAI, Anthropic])
@pytest.mark.parametrize("streamed", [True, False])
async def test_text_reasoning_and_usage_are_read(vendor, streamed):
    screen = Screen()
    with vendor(["Looking.", call("order", count=2), call("get_price")]) as server:
        reply = await ask(server.model(extra={"stream": streamed}), tools=TOOLS, on_delta=screen)
    assert (screen.text, screen.reasoning) == (reply.message.content, reply.message.reasoning) == ("Looking.", "Hmm.")
    assert calls_of(reply) == [("order", {"count": 2}), ("get_price", {})]
    assert (reply.input_tokens, reply.output_tokens) == (10, 5) and reply.cached_tokens in (4, 5)


@pytest.mark.parametrize(
    ("vendor", "expected"),
    [
        (DashScope, {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}),
        (OpenAI, {"type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "auto"}),
        (Anthropic, {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}),
    ],
)
async def test_images_are_sent_in_each_format(vendor, expected):
    images = (Image("data:image/png;base64,AAAA"), Image("https://example.com/a.png"))
    with vendor("A rose.") as server:
        await ask(server.model(), Message("user", "What is this?", images=images))
    body = server.requests[0]
    content = body.get("input", body.get("messages"))[0]["content"]
    assert expected in content and "https://example.com/a.png" in json.dumps(content)


def thinking_turns(body):
    return [any(block["type"] == "thinking" for block in turn["content"]) for turn in body["messages"][1::2]]


@pytest.mark.parametrize("name", ["anthropic:claude-opus-5-5", "anthropic:claude-haiku-4-5"])
async def test_claude_gets_its_blocks_back_in_order_and_the_prompt_is_cached(name):
    with Anthropic(*SCRIPT) as server:
        await converse(server.model(name, thinking=True))
    body = server.requests[-1]
    assert [turn["content"] for turn in body["messages"][1::2]] == [server.issued[1], server.issued[2]]
    assert "cache_control" in body["system"][0] and "cache_control" in body["messages"][-1]["content"][-1]


async def test_claude_loses_only_the_thinking_from_before_a_tool_was_added():
    with Anthropic(*SCRIPT) as server:
        history = await converse(server.model(), tools=[PRICE], turns=1)
        await converse(server.model(), history, tools=TOOLS)
    assert server.refusals == []
    assert thinking_turns(server.requests[-1]) == [False, True]


async def test_claude_loses_only_the_thinking_after_a_shortened_result():
    with Anthropic(*SCRIPT) as server:
        history = await converse(server.model(), turns=2)
        history[3] = replace(history[3], content="(shortened)")
        await converse(server.model(), history)
    assert server.refusals == []
    assert thinking_turns(server.requests[-1]) == [True, False]


async def test_thinking_that_claude_rejects_all_the_same_is_dropped_for_that_call_only():
    with Anthropic(call("order"), "Done.", *SCRIPT) as server:
        model = server.model()
        history = await converse(model, turns=1)
        history[2].extra["anthropic"]["blocks"][0]["signature"] = "from another account"
        assert (await converse(model, history))[-1].content == "Done."
        await converse(model)
    assert len(server.refusals) == 1
    assert thinking_turns(server.requests[-1]) == [True, True]


async def test_claude_is_held_to_a_schema_unless_it_has_open_objects():
    with Anthropic({"total": 1}, {"args": {}}) as server:
        await ask(server.model(), schema=SHAPE)
        await ask(server.model(), schema={"type": "object", "properties": {"args": {"type": "object"}}})
    assert ["output_config" in body for body in server.requests] == [True, False]


async def test_a_cut_off_call_does_not_run_on_messages_or_responses():
    block = {"type": "tool_use", "id": "a", "name": "order", "input": {"count": 1}}
    with Anthropic(Raw({"type": "message", "content": [block], "stop_reason": "max_tokens"})) as server:
        first = await ask(server.model(), tools=TOOLS)
    item = {"type": "function_call", "call_id": "a", "name": "order", "arguments": "{}"}
    response = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}, "output": [item]}
    with OpenAI(named_events([{"type": "response.incomplete", "response": response}])) as server:
        second = await ask(server.model(), tools=TOOLS)
    assert all(reply.truncated and "cut off" in reply.message.calls[0].problem for reply in (first, second))


@pytest.mark.parametrize(
    ("vendor", "event"),
    [
        (Anthropic, {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}),
        (OpenAI, {"type": "error", "code": "server_error", "message": "Try again"}),
        (
            OpenAI,
            {"type": "response.failed", "response": {"status": "failed", "error": {"code": "rate_limit_exceeded"}}},
        ),
    ],
)
async def test_an_error_inside_a_stream_is_retried(vendor, event, waits):
    with vendor(named_events([event]), "Done.") as server:
        assert (await ask(server.model())).message.content == "Done."
    assert len(waits) == 1


def cut_chat(reason):
    return Endpoint(stream(chunk(content="It was"), finish=reason))


def cut_message(reason):
    return Anthropic(Raw({"type": "message", "content": [{"type": "text", "text": "It was"}], "stop_reason": reason}))


def cut_response(reason):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "It was"}]}
    response = {"status": "incomplete", "incomplete_details": {"reason": reason}, "output": [item]}
    return OpenAI(named_events([{"type": "response.incomplete", "response": response}]))


@pytest.mark.parametrize(
    ("serve", "reason", "cause"),
    [
        (cut_chat, "content_filter", "content filter"),
        (cut_chat, "RECITATION", "content filter"),
        (cut_chat, "length", "max_tokens"),
        (cut_message, "refusal", "content filter"),
        (cut_message, "max_tokens", "max_tokens"),
        (cut_response, "content_filter", "content filter"),
        (cut_response, "max_output_tokens", "max_tokens"),
    ],
)
async def test_the_finding_of_a_cut_answer_names_its_cause(serve, reason, cause):
    with serve(reason) as server:
        [finding] = (await Agent(server.model(), journal=":memory:").run("Recite it")).findings
    assert finding.kind == "truncated_answer" and cause in finding.message
