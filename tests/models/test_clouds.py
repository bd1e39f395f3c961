"""Azure OpenAI, Bedrock, Vertex and DashScope's regions. Every credential and address is the test's own."""

import base64
import json
import struct
from datetime import datetime
from itertools import count
from zlib import crc32

import google.auth.credentials
import pytest

from planrail import Message, Model
from planrail.errors import ModelError, UsageError
from planrail.messages import Document
from tests.endpoint import Raw, call, completion
from tests.models.talk import Screen, ask, converse, mock_client
from tests.models.vendors import Anthropic, OpenAI

HI = completion("Hi.", {})


@pytest.mark.parametrize(
    ("endpoint", "url"),
    [
        ("https://shop.openai.azure.com/", "https://shop.openai.azure.com/openai/v1/chat/completions"),
        ("https://shop.openai.azure.com/openai/v1/", "https://shop.openai.azure.com/openai/v1/chat/completions"),
        (old := "https://shop.openai.azure.com/openai/deployments/desk/chat/completions?api-version=2024-10-21", old),
    ],
)
async def test_azure_takes_its_endpoint_as_the_portal_shows_it_and_prices_what_answered(endpoint, url, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", endpoint)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key")
    monkeypatch.setenv("OPENAI_API_KEY", "other-key")
    seen = []
    async with mock_client(lambda r: seen.append(r) or Raw(HI.body | {"model": "gpt-4.1-2025-04-14"})) as client:
        reply = await ask(Model("azure:desk", http_client=client))
    assert (seen[0].url, seen[0].headers["api-key"], seen[0].headers.get("authorization")) == (url, "azure-key", None)
    assert reply.cost == pytest.approx((10 * 2 + 5 * 8) / 1e6)


@pytest.mark.parametrize("is_async", [False, True])
async def test_azure_gets_a_current_token_for_every_try(is_async, waits):
    numbers = count(1)

    def token():
        return f"token-{next(numbers)}"

    async def token_later():
        return token()

    with OpenAI(Raw({}, 503), "One.", "Two.") as server:
        model = server.model("azure:gpt-5.6-sol", api_key=token_later if is_async else token)
        await ask(model)
        await ask(model)
    assert [headers["authorization"] for headers in server.headers] == [f"Bearer token-{n}" for n in (1, 2, 3)]
    assert server.refusals == [] and "api-key" not in server.headers[0]


@pytest.mark.parametrize(("function", "words"), [(lambda: 1 / 0, "gave no token .*division"), (dict, "gave dict")])
async def test_a_token_function_that_fails_is_named(function, words):
    with OpenAI() as server, pytest.raises(ModelError, match=words):
        await ask(server.model("azure:desk", api_key=function))


async def test_azure_gets_a_pdf_through_responses():
    with OpenAI("Read.") as server:
        await ask(server.model("azure:gpt-4.1"), Message("user", "Read.", documents=(Document.from_bytes(b"%PDF-1"),)))
    assert server.paths == ["/v1/responses"]


def frame(payload, **headers):
    """One message of AWS's event stream."""
    names = {f":{name.replace('_', '-')}".encode(): value.encode() for name, value in headers.items()}
    head = b"".join(bytes([len(n)]) + n + b"\x07" + struct.pack(">H", len(v)) + v for n, v in names.items())
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(head) + len(body), len(head))
    message = prelude + struct.pack(">I", crc32(prelude)) + head + body
    return message + struct.pack(">I", crc32(message))


FRAMED = {"Content-Type": "application/vnd.amazon.eventstream"}


class Bedrock(Anthropic):
    name = "bedrock:us.anthropic.claude-haiku-4-5-20251001-v1:0"

    def check(self, body):
        assert self.paths[-1] == f"/v1/model/{self.name.partition(':')[2]}/invoke-with-response-stream"
        assert body["anthropic_version"] == "bedrock-2023-05-31" and not {"model", "stream"} & body.keys()
        self.check_body(body | {"model": self.name}, takes_temperature=True)

    def render(self, reply, body):
        events = [event.partition(b"data: ")[2] for event in super().render(reply, body | {"stream": True}).events]
        chunks = [{"bytes": base64.b64encode(event).decode()} for event in events]
        return Raw(events=[frame(chunk, message_type="event", event_type="chunk") for chunk in chunks], headers=FRAMED)


@pytest.fixture
def aws(monkeypatch, tmp_path):
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_REGION", "us-west-2")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDTEST")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test-secret")


async def test_bedrock_is_signed_streamed_retried_and_priced(aws, waits):
    throttle = frame({"message": "Slow down"}, message_type="exception", exception_type="throttlingException")
    screen = Screen()
    with Bedrock(Raw(events=[throttle], headers=FRAMED), call("order", count=2), "Done.", "Again.") as server:
        history = await converse(server.model(api_key=None, thinking=True))
        reply = await ask(server.model(api_key=None, temperature=0), on_delta=screen)
    assert server.refusals == [] and waits[0] >= 1
    assert (history[2].calls[0].args, history[-1].content, screen.text) == ({"count": 2}, "Done.", "Again.")
    assert server.requests[2]["messages"][1]["content"] == server.issued[2] and server.requests[3]["temperature"] == 0
    assert all("AKIDTEST" in h["authorization"] and "/us-west-2/bedrock/" in h["authorization"] for h in server.headers)
    assert reply.cost > 0


async def test_bedrock_takes_an_api_key_and_finds_its_regions_address(aws, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "bedrock-key")
    seen = []
    async with mock_client(lambda request: seen.append(request) or Raw({"message": "No access"}, 403)) as client:
        with pytest.raises(ModelError, match=r"No access.*AWS_BEARER_TOKEN_BEDROCK"):
            await ask(Model(Bedrock.name, http_client=client))
    assert seen[0].url.host == "bedrock-runtime.us-west-2.amazonaws.com"
    assert seen[0].headers["authorization"] == "Bearer bedrock-key"


async def test_bedrock_without_a_region_says_so(aws, monkeypatch):
    monkeypatch.delenv("AWS_REGION")
    with Bedrock() as server, pytest.raises(ModelError, match=r"not set up.*AWS_REGION"):
        await ask(server.model(api_key=None))


class Vertex(Anthropic):
    name = "vertex:claude-haiku-4-5@20251001"

    def check(self, body):
        model = "publishers/anthropic/models/claude-haiku-4-5@20251001:streamRawPredict"
        assert self.paths[-1] == f"/v1/projects/shop/locations/us-east5/{model}" and body["anthropic_version"]
        self.check_body(body | {"model": self.name})


@pytest.fixture
def google_credentials(monkeypatch, tmp_path):
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("CLOUD_ML_REGION", "us-east5")
    monkeypatch.setenv("ANTHROPIC_VERTEX_PROJECT_ID", "shop")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(path := tmp_path / "credentials.json"))
    return path


async def test_vertex_is_reached_with_a_token(google_credentials):
    with Vertex(call("order", count=2), "Done.") as server:
        model = server.model(api_key=lambda: "google-token", thinking=True, temperature=0)
        assert (await converse(model))[-1].content == "Done."
    assert server.refusals == [] and server.headers[1]["authorization"] == "Bearer google-token"
    assert model.context_tokens == 200_000


async def test_vertex_refreshes_the_default_credentials_as_they_expire(google_credentials, monkeypatch):
    class Credentials(google.auth.credentials.Credentials):
        numbers = count(1)

        def refresh(self, request):
            self.token, self.expiry = f"token-{next(self.numbers)}", None

    credentials = Credentials()
    monkeypatch.setattr("google.auth.default", lambda **_: (credentials, "shop"))
    with Vertex("One.", "Two.", "Three.") as server:
        model = server.model(api_key=None)
        await ask(model)
        await ask(model)
        credentials.expiry = datetime(2020, 1, 1)
        await ask(model)
    assert [headers["authorization"] for headers in server.headers] == [f"Bearer token-{n}" for n in (1, 1, 2)]


async def test_vertex_without_credentials_says_so(google_credentials):
    with Vertex() as server, pytest.raises(ModelError, match=r"not set up.*credentials\.json"):
        await ask(server.model(api_key=None))


@pytest.mark.parametrize(
    ("region", "workspace", "host"),
    [
        ("", "", "dashscope.aliyuncs.com"),
        ("ap-southeast-1", "", "dashscope-intl.aliyuncs.com"),
        ("cn-hongkong", "", "cn-hongkong.dashscope.aliyuncs.com"),
        ("", "ws-1", "ws-1.cn-beijing.maas.aliyuncs.com"),
        ("eu-central-1", "ws-1", "ws-1.eu-central-1.maas.aliyuncs.com"),
    ],
)
async def test_qwen_follows_its_region_and_workspace(region, workspace, host, monkeypatch):
    monkeypatch.setenv("DASHSCOPE_REGION", region)
    monkeypatch.setenv("DASHSCOPE_WORKSPACE", workspace)
    seen = []
    async with mock_client(lambda request: seen.append(request.url) or HI) as client:
        await ask(Model("qwen:qwen-plus", http_client=client))
    assert seen == [f"https://{host}/compatible-mode/v1/chat/completions"]


@pytest.mark.parametrize(("name", "value"), [("DASHSCOPE_REGION", "singapore"), ("DASHSCOPE_WORKSPACE", "a.b/")])
def test_a_wrong_region_or_workspace_is_named(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    with pytest.raises(UsageError, match=name):
        Model("qwen:qwen-plus")
