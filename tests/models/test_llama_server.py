"""The basics against llama.cpp's real server. The model is tiny, so these check the wire and not its wits."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from planrail import Message, Model
from planrail.errors import ContextOverflow, ModelError
from planrail.messages import ToolSpec
from planrail.models import local
from tests.models.talk import Screen, ask

pytestmark = pytest.mark.real_model

KEY = "test-key-for-llama"
ITEM = {"type": "object", "properties": {"item": {"enum": ["rose", "lily"]}}, "required": ["item"]}
TOOL = ToolSpec("花店.price", "Get the price of a flower.", ITEM)
# The model's own template ignores tools.
TEMPLATE = r"""
{%- if tools %}{{ '<|im_start|>system\nTools: ' + tools | tojson + '<|im_end|>\n' }}{% endif %}
{%- for m in messages %}{{ '<|im_start|>' + m.role + '\n' + (m.content or '') }}
{%- for c in m.tool_calls or [] %}
{{- '<tool_call>\n{"name": "' + c.function.name + '", "arguments": ' + c.function.arguments | tojson }}
{{- '}\n</tool_call>' }}
{%- endfor %}{{ '<|im_end|>\n' }}{% endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"""


def serve(**settings):
    pytest.importorskip("xllamacpp")
    try:
        weights = local.find_weights("HuggingFaceTB/SmolLM2-135M-Instruct")
    except ModelError as error:
        pytest.skip(str(error))
    settings |= {"path": str(weights), "threads": 1, "hostnames": ["127.0.0.1"], "api_keys": [KEY], "n_ctx": 512}
    command = [sys.executable, "-P", Path(local.__file__).with_name("server.py")]
    environment = os.environ | {"OMP_WAIT_POLICY": "PASSIVE"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment) as server:
        print(json.dumps(settings | {"n_parallel": 1, "ui": False, "verbosity": 1}), file=server.stdin, flush=True)
        yield server.stdout.readline().strip() + "/v1"


@pytest.fixture(scope="module")
def url():
    yield from serve(chat_template=TEMPLATE)


@pytest.fixture(scope="module")
def url_without_tools():
    yield from serve(use_jinja=False)


def model(url, **options):
    return Model("compatible:smol", base_url=url, **{"api_key": KEY, "temperature": 0, "max_tokens": 12, **options})


async def test_text_streams_with_usage_and_a_cached_prefix(url):
    screen = Screen()
    first = await ask(model(url, thinking=False), Message("user", "Tell me a long story."), on_delta=screen)
    again = await ask(model(url, extra={"stream": False}), Message("user", "Tell me a long story."))
    assert screen.text == first.message.content and len(screen.deltas) > 1
    assert first.truncated and first.output_tokens == again.output_tokens == 12
    assert 0 < again.cached_tokens <= again.input_tokens


async def test_a_forced_call_and_its_result_make_the_round_trip(url):
    # llama.cpp allows prose before a required call, and this model would never stop writing it.
    task = Message("user", 'Reply with only <tool_call>\n{"name": ...')
    reply = await ask(model(url, max_tokens=150), task, tools=[TOOL], force_tool=TOOL.name)
    call = reply.message.calls[0]
    assert (call.name, call.problem) == (TOOL.name, None) and call.args["item"] in ("rose", "lily")
    result = Message("tool", "12", call_id=call.id)
    after = await ask(model(url, max_tokens=150), task, reply.message, result, tools=[TOOL])
    assert after.input_tokens > reply.input_tokens


async def test_a_schema_and_a_grammar_bind_the_reply(url):
    shaped = await ask(model(url, max_tokens=60), schema=ITEM | {"additionalProperties": False})
    assert json.loads(shaped.message.content)["item"] in ("rose", "lily")
    assert (await ask(model(url), grammar='root ::= "玫瑰"')).message.content == "玫瑰"


async def test_its_errors_are_understood(url):
    with pytest.raises(ContextOverflow):
        await ask(model(url), Message("user", "rose " * 2000))
    with pytest.raises(ModelError, match="Check the key"):
        await ask(model(url, api_key="wrong"))


async def test_tools_move_to_the_prompt_when_it_runs_without_tool_support(url_without_tools):
    with pytest.raises(ModelError, match="jinja"):
        await ask(model(url_without_tools, tool_calling="native", retries=0), tools=[TOOL])
    plain = await ask(model(url_without_tools))
    prompted = await ask(model(url_without_tools), tools=[TOOL], grammar='root ::= "ok"')
    assert prompted.input_tokens > plain.input_tokens + 50
