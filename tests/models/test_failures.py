import socket
import threading
import time
import traceback
from email.utils import formatdate

import httpx2
import pytest

from planrail import Model
from planrail.errors import ContextOverflow, ModelError
from tests.endpoint import Endpoint, Raw, call, chunk, completion, error
from tests.models.talk import PRICE, SHAPE, TOOLS, Screen, ask, converse, piece, stream
from tests.models.vendors import KEY

QUOTA = "You exceeded your current quota, please check your plan and billing details."


def gemini_quota(name):
    details = [{"violations": [{"quotaId": name}]}, {"retryDelay": "37s"}]
    return Raw([{"error": {"code": 429, "message": QUOTA, "status": "RESOURCE_EXHAUSTED", "details": details}}], 429)


@pytest.mark.parametrize(
    ("provider", "failure", "least", "most"),
    [
        ("openai", error(429, "Slow down", headers={"Retry-After": "7"}), 7, 7),
        ("openai", error(429, "Slow down", headers={"retry-after-ms": "1500", "Retry-After": "2"}), 1.5, 1.5),
        (
            "openai",
            lambda body: error(429, "Slow", headers={"Retry-After": formatdate(time.time() + 90, usegmt=True)}),
            60,
            90,
        ),
        ("openai", error(429, "Slow down", headers={"Retry-After": "soon"}), 1, 1.25),
        ("openai", error(429, "Rate limit reached on tokens per min (TPM): Limit 30000, Used 29000."), 1, 1.25),
        ("qwen", error(429, f"{QUOTA} See error-code#token-limit", code="insufficient_quota"), 1, 1.25),
        ("gemini", gemini_quota("GenerateRequestsPerMinutePerProjectPerModel"), 37, 37),
        ("deepseek", Raw(b"<html><title>502 Bad Gateway</title></html>", 502), 0.5, 0.625),
        ("deepseek", stream(chunk(content="Hal"), finish="insufficient_system_resource"), 0.5, 0.625),
        ("openrouter", Raw({"error": {"code": 502, "message": "Upstream is down"}}), 0.5, 0.625),
        ("openrouter", Raw(events=[chunk(content="Hal"), {"error": {"code": 429, "message": "Busy"}}]), 1, 1.25),
        ("compatible", error(529, "Overloaded"), 0.5, 0.625),
        ("compatible", Raw(events=[b"data: {broken\n\n"]), 0.5, 0.625),
    ],
)
async def test_a_passing_fault_is_retried_after_the_right_wait(provider, failure, least, most, waits):
    screen = Screen()
    with Endpoint(failure, "Fine.") as endpoint:
        await ask(endpoint.model(f"{provider}:m", api_key=KEY), on_delta=screen)
    assert screen.text == "Fine."
    assert len(waits) == 1 and least <= waits[0] <= most


@pytest.mark.parametrize(
    ("provider", "failure", "words"),
    [
        ("openai", error(429, QUOTA, code="insufficient_quota"), "out of credit"),
        ("deepseek", error(402, "Insufficient Balance"), "out of credit"),
        ("qwen", error(400, "Access denied", code="Arrearage"), "out of credit"),
        ("anthropic", error(400, "Your credit balance is too low"), "out of credit"),
        ("gemini", gemini_quota("GenerateRequestsPerDayPerProjectPerModel"), "out of credit or quota"),
        ("gemini", Raw([{"error": {"code": 400, "message": "API key not valid."}}], 400), "Check the key in api_key="),
        ("qwen", error(401, "Incorrect API key"), "one region only"),
        ("qwen", error(400, "Inappropriate content", code="data_inspection_failed"), "content filter"),
        ("openai", stream(finish="content_filter"), "content filter"),
        ("openai", error(429, "Slow down", headers={"Retry-After": "7200"}), "Try again in 7200 seconds"),
        (
            "openrouter",
            error(400, "Provider returned error", metadata={"raw": "the upstream's reason"}),
            "upstream's reason",
        ),
        ("openai", error(429, "No more.", code="project_spend_limit_exceeded"), "out of credit"),
        ("openai", error(429, "No more.", code="credit_balance_exhausted"), "out of credit"),
        ("anthropic", error(429, "Cap.", details={"error_code": "enforced_spend_limit_reached"}), "out of credit"),
        ("openai", error(503, "Never.", headers={"x-should-retry": "false"}), "failed once"),
        ("anthropic", error(429, "Never.", headers={"x-should-retry": "false"}), "rate limited"),
        *(
            ("openai", Raw(events=[{"error": {"code": code, "message": "No."}}]), words)
            for code, words in {
                "bio_policy": "content filter",
                "misalignment_policy_violation": "content filter",
                "image_too_large": "refused the request",
                "failed_to_download_image": "refused the request",
                "data_residency_mismatch": "refused the request",
            }.items()
        ),
        ("ollama", error(404, "model 'm' not found"), "Check the model's name"),
        ("compatible", Raw(b"<!doctype html><p>A home page"), "ends in /v1"),
        ("compatible", Raw({"choices": "nonsense"}), "not in the format"),
        ("compatible", Raw({"hello": "world"}), "not in the format"),
        ("compatible", error(400, "Bad \x1b[2Jthing"), "Bad �"),
    ],
)
async def test_a_lasting_fault_is_reported_at_once(provider, failure, words):
    with Endpoint(failure) as endpoint, pytest.raises(ModelError) as caught:
        await ask(endpoint.model(f"{provider}:m", api_key=KEY))
    assert words in str(caught.value) and "\n" not in str(caught.value)
    assert len(endpoint.requests) == 1


async def test_retries_back_off_and_a_throttle_is_given_a_minute(waits):
    with (
        Endpoint(lambda body: error(503, "Down")) as endpoint,
        pytest.raises(ModelError, match=r"failed 5 times.*Down"),
    ):
        await ask(endpoint.model())
    assert waits == sorted(waits) and len(waits) == 4 and sum(waits) < 10
    waits.clear()
    with Endpoint(lambda body: error(429, "Busy")) as endpoint, pytest.raises(ModelError, match="rate limited"):
        await ask(endpoint.model())
    assert sum(waits) > 60


@pytest.mark.parametrize(
    "failure",
    [
        error(400, "Your input exceeds the context window of this model."),
        error(400, "This model's maximum context length is 8192 tokens. Reduce the messages or max_tokens."),
        error(400, "prompt is too long: 210000 tokens > 200000 maximum"),
        Raw(
            [{"error": {"message": "The input token count (9) exceeds the maximum number of tokens allowed (8)"}}], 400
        ),
        error(400, "Range of input length should be [1, 30720]"),
        Raw(events=[{"error": {"code": 400, "message": "the request exceeds the available context size"}}]),
        Raw(b"Too large", 413),
        error(
            429, "Request too large for gpt-4o in organization o on tokens per min (TPM): Limit 30000, Requested 41000."
        ),
        Raw({"error": "prompt too long; exceeded max context length by 12 tokens"}, 400),
    ],
)
async def test_overflow_is_recognised_and_is_not_passed_to_the_fallback(failure):
    with Endpoint(failure) as endpoint, pytest.raises(ContextOverflow):
        await ask(endpoint.model(fallback=endpoint.model()))
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize("provider", ["compatible", "anthropic"])
@pytest.mark.parametrize("status", [200, 400, 401])
async def test_an_echoed_key_is_in_no_error_or_traceback(provider, status):
    secret = "Zq8" + "x7Lw" * 6
    with (
        Endpoint(error(status, f"Bad key {secret}, or sk-ab****wxyz")) as endpoint,
        pytest.raises(ModelError) as caught,
    ):
        await ask(endpoint.model(f"{provider}:m", api_key=secret, retries=0))
    printed = "".join(traceback.format_exception(caught.value))
    assert "Bad key [hidden], or [hidden]" in printed and secret not in printed
    assert caught.value.__context__ is None


async def test_keep_alive_lines_do_not_extend_the_deadline():
    over = threading.Event()

    def keep_alive():
        while not over.wait(0.02):
            yield b": keep-alive\n\n"

    with (
        Endpoint(Raw(events=keep_alive())) as endpoint,
        pytest.raises(ModelError, match=r"no whole reply in 0\.3 seconds"),
    ):
        await ask(endpoint.model(timeout=0.3))
    over.set()


async def test_an_unreachable_server_is_tried_only_twice(waits):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}/v1"
        with pytest.raises(ModelError, match=f"Cannot reach compatible:m at http://{address} ") as caught:
            await ask(Model("compatible:m", base_url=f"http://me:hunter2@{address}?key=hunter3"))
    assert sum(waits) < 1 and "hunter" not in str(caught.value)


@pytest.mark.parametrize("name", ["compatible:m", "anthropic:m"])
async def test_a_key_in_the_base_url_is_not_logged_but_the_applications_own_requests_are(name, caplog):
    caplog.set_level("DEBUG")
    with Endpoint(lambda body: error(400, "No")) as endpoint:
        url = endpoint.url.replace("//", "//me:hunter2@") + "?key=hunter3"
        with pytest.raises(ModelError, match="No"):
            await ask(Model(name, base_url=url, api_key=KEY))
        assert "HTTP Request: POST http://127.0.0.1" in caplog.text and "hunter" not in caplog.text
        async with httpx2.AsyncClient(trust_env=False) as client:
            await client.post(f"{endpoint.url}/chat/completions?page=2", json={})
    assert "?page=2" in caplog.text


async def test_the_fallback_answers_and_a_model_that_is_down_is_left_to_rest():
    with Endpoint(lambda body: error(503, "Down")) as down, Endpoint("One.", "Two.") as up:
        model = down.model(retries=0, fallback=up.model("compatible:spare"))
        replies = [await ask(model), await ask(model)]
        with pytest.raises(ModelError, match=r"Down.*fallback failed too.*no reply left"):
            await ask(model)
    assert [(reply.message.content, reply.model) for reply in replies] == [
        ("One.", "compatible:spare"),
        ("Two.", "compatible:spare"),
    ]
    assert len(down.requests) == 1


@pytest.mark.parametrize(
    ("field", "refusal", "options"),
    [
        ("stream_options", "Unknown parameter: 'stream_options'.", {}),
        ("stream", "Streaming is not supported with tools", {"tools": TOOLS}),
        ("response_format", "response_format is not supported", {"schema": SHAPE}),
        ("tool_choice", "Invalid tool_choice type", {"tools": [PRICE], "force_tool": "get_price"}),
        ("temperature", "Unsupported value: 'temperature' does not support 0.5", {"temperature": 0.5}),
        ("max_tokens", "'max_tokens' is not supported. Use 'max_completion_tokens' instead.", {"max_tokens": 99}),
        ("chat_template_kwargs", "property 'chat_template_kwargs' is unsupported", {}),
    ],
)
async def test_a_field_that_the_server_refuses_is_dropped_for_good(field, refusal, options):
    with Endpoint(lambda body: error(400, refusal) if body.get(field) else "Fine.") as endpoint:
        model = endpoint.model(thinking=False, retries=0)
        await ask(model, **options)
        first = len(endpoint.requests)
        assert (await ask(model, **options)).message.content == "Fine."
    assert 1 < first == len(endpoint.requests) - 1
    assert ("tools" in endpoint.requests[-1]) == ("tools" in options)


async def test_a_server_that_refuses_its_own_reasoning_gets_none_back():
    def answer(body):
        if any("reasoning" in message for message in body["messages"]):
            return error(400, "'messages.2': property 'reasoning' is unsupported")
        return "Done." if len(body["messages"]) > 2 else stream(chunk(reasoning="Hmm."), piece("{}", "order", id="a"))

    with Endpoint(answer) as endpoint:
        assert (await converse(endpoint.model()))[-1].content == "Done."


async def test_instructions_move_to_the_user_where_there_is_no_system_role():
    with Endpoint(error(500, "System role not supported"), "Done.") as endpoint:
        await converse(endpoint.model())
    assert endpoint.requests[1]["messages"] == [{"role": "user", "content": "Be brief.\n\nWhat does a rose cost?"}]


async def test_a_server_that_never_streams_still_gives_calls():
    with Endpoint(
        completion([call("order", count=1), call("order", count=2)], {}), completion("Done.", {})
    ) as endpoint:
        history = await converse(endpoint.model())
    assert [call.args for call in history[2].calls] == [{"count": 1}, {"count": 2}]
