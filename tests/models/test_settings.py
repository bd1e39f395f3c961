import subprocess
import sys

import pytest

from planrail import Agent, Model
from planrail.errors import ModelError, UsageError
from tests.endpoint import Endpoint
from tests.models.talk import ask
from tests.models.vendors import Anthropic

KEYS = {
    "openai": "OPENAI_API_KEY",
    "qwen": "DASHSCOPE_API_KEY",
    "deepseek": "DEEPSEEK_API_KEY",
    "gemini": "GEMINI_API_KEY",
    "openrouter": "OPENROUTER_API_KEY",
    "anthropic": "ANTHROPIC_API_KEY",
}


@pytest.mark.parametrize("provider", [*KEYS, "compatible", "ollama"])
async def test_each_provider_gets_its_own_key_and_no_other(provider, monkeypatch):
    for owner, variable in KEYS.items():
        monkeypatch.setenv(variable, f" secret-{owner}\r\n")
    for variable in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(variable, "secret-openai")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: secret-openai")
    with (Anthropic if provider == "anthropic" else Endpoint)("Hi.") as server:
        await ask(Model(f"{provider}:m", base_url=server.url, headers={"X-Team": "roses"}))
    headers = server.headers[0]
    sent = {value.removeprefix("Bearer ") for value in headers.values() if "secret" in value}
    assert sent == ({f"secret-{provider}"} if provider in KEYS else set())
    assert headers["x-team"] == "roses"


async def test_openai_gets_the_headers_that_its_variables_name(monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-roses")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj-lilies")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: http://a:1\r\nno header\nX-Team: tulips\n")
    with Endpoint("Hi.") as endpoint:
        await ask(Model("openai:m", base_url=f"{endpoint.url}?api-version=1", api_key="k", headers={"x-team": "roses"}))
    names = ("authorization", "openai-organization", "openai-project", "x-gateway", "x-team")
    sent = [endpoint.headers[0][name] for name in names]
    assert sent == ["Bearer k", "org-roses", "proj-lilies", "http://a:1", "roses"]
    assert endpoint.paths == ["/v1/chat/completions?api-version=1"]


async def test_the_other_key_variables_are_read(monkeypatch):
    monkeypatch.setenv("PLANRAIL_API_KEY", "mine")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "token")
    with Endpoint("Hi.") as endpoint, Anthropic("Hi.") as claude:
        await ask(endpoint.model())
        await ask(claude.model(api_key=None))
    assert (endpoint.headers[0]["authorization"], claude.headers[0]["authorization"]) == ("Bearer mine", "Bearer token")


@pytest.mark.parametrize(
    ("key", "words"), [(None, "Set DASHSCOPE_API_KEY"), ("sk-密钥", "Copy it again"), ("a\nb: c", "Copy it again")]
)
async def test_a_missing_or_mangled_key_is_named_at_the_first_call(key, words):
    with Endpoint() as endpoint:
        model = endpoint.model("qwen:qwen-plus", api_key=key)
        with pytest.raises(ModelError, match=words):
            await ask(model)
    assert endpoint.requests == []


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("gpt-4o", {}, "Did you mean 'openai:gpt-4o'"),
        ("qwen-plus", {}, "Did you mean 'qwen:qwen-plus'"),
        ("antropic:claude", {}, "Did you mean 'anthropic:claude'"),
        ("openai:", {}, "provider:model"),
        ("compatible:m", {}, "--base-url"),
        ("compatible:m", {"base_url": "localhost:8000"}, "http://"),
        ("compatible:m", {"base_url": "http://localhost:port"}, "http://"),
        ("local", {"base_url": "http://localhost:8000"}, "compatible:NAME"),
        ("qwen:m", {"thinking": "lots"}, "'low', 'medium' or 'high'"),
        ("qwen:m", {"timeout": 0}, "above zero"),
        ("qwen:m", {"retries": -1}, "from zero"),
        ("qwen:m", {"prices": {"in": 1}}, "per million"),
        ("qwen:m", {"tool_calling": "text"}, "'prompted'"),
        ("qwen:m", {"headers": {"X": "a\r\nY: b"}}, "one line"),
        ("gemini:m", {"api": "responses"}, "Use 'chat'"),
        ("azure:desk", {}, "AZURE_OPENAI_ENDPOINT"),
        ("qwen:m", {"api_key": 7}, "returns a token"),
        ("qwen:m", {"fallback": "nobody"}, "provider:model"),
    ],
)
def test_a_wrong_setting_is_refused_at_once(name, options, words):
    with pytest.raises(UsageError, match=words):
        Model(name, **options)


@pytest.mark.parametrize(
    ("ending", "path"), [("/", ""), ("/chat/completions", ""), ("?api-version=2", "?api-version=2")]
)
async def test_a_base_url_is_taken_as_people_paste_it(ending, path, monkeypatch):
    with Endpoint("Hi.") as endpoint:
        monkeypatch.setenv("PLANRAIL_MODEL", "compatible:org/model:8b")
        monkeypatch.setenv("PLANRAIL_BASE_URL", endpoint.url + ending)
        await ask(Agent(journal=":memory:").model)
    assert endpoint.paths == [f"/v1/chat/completions{path}"] and endpoint.requests[0]["model"] == "org/model:8b"


async def test_ollama_follows_its_own_variables(monkeypatch):
    with Endpoint("Hi.") as endpoint:
        monkeypatch.setenv("OLLAMA_HOST", endpoint.url.split("/")[2])
        monkeypatch.setenv("OLLAMA_CONTEXT_LENGTH", "32768")
        await ask(model := Model("ollama:qwen3:4b"))
    assert endpoint.paths == ["/v1/chat/completions"] and model.context_tokens == 32768


def test_the_default_model_is_the_embedded_one():
    assert Agent(journal=":memory:").model.name == "local" and Agent(journal=":memory:").model.takes_grammar


def test_importing_an_agent_loads_no_large_library():
    code = "import sys; from planrail import Agent; print({'pydantic', 'pydantic_monty', 'httpx2'} & {*sys.modules})"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_building_a_model_imports_no_sdk():
    code = (
        "import sys, planrail; planrail.Model('anthropic:m'); print({'openai', 'anthropic', 'httpx2'} & {*sys.modules})"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize("provider", ["compatible", "openai"])
def test_a_call_to_a_chat_completions_server_imports_no_sdk(provider):
    with Endpoint("Hello.") as endpoint:
        model = f"planrail.Model('{provider}:m', base_url={endpoint.url!r}, api_key='k')"
        code = f"import sys, planrail; print(planrail.Agent({model}).run_sync('Hi').output, 'openai' in sys.modules)"
        assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "Hello. False\n"
