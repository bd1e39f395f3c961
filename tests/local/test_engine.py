import json
import os
import subprocess
import sys
import time
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from planrail.errors import ContextOverflow, ModelError
from planrail.messages import Message, ModelRequest
from planrail.models.local import LocalModel
from planrail.models.local.engine import engine_for
from tests.local.models import TINY
from tests.local.museum import get_supply, list_halls

real_model = pytest.mark.real_model


def asking(text, **options):
    return ModelRequest(messages=[Message("user", text)], **options)


@real_model
async def test_a_reply_streams_and_is_counted(tiny_model):
    pieces = []
    reply = await tiny_model.complete(asking("What is the capital of France?"), lambda _, text: pieces.append(text))
    assert "Paris" in reply.message.content
    assert "".join(pieces) == reply.message.content
    assert reply.input_tokens > 10
    assert 0 < reply.output_tokens <= 40


@real_model
async def test_a_grammar_and_a_schema_are_enforced(tiny_model):
    assert (await tiny_model.complete(asking("Hi", grammar='root ::= "玫瑰"'))).message.content == "玫瑰"
    schema = {"type": "object", "properties": {"size": {"enum": ["S", "L"]}}, "required": ["size"]}
    assert json.loads((await tiny_model.complete(asking("Hi", schema=schema))).message.content)["size"] in "SL"


@real_model
async def test_a_grammar_that_cannot_be_used_is_an_error(tiny_model):
    with pytest.raises(ModelError, match="grammar"):
        await tiny_model.complete(asking("Hi", grammar="%llguidance {}\nstart: missing", max_tokens=2))


@real_model
async def test_a_forced_call_is_valid_and_is_not_streamed_as_text(tiny_model):
    pieces = []
    request = asking("Which halls?", tools=[get_supply.spec, list_halls.spec], force_tool="list_halls", max_tokens=80)
    [call] = (await tiny_model.complete(request, lambda _, text: pieces.append(text))).message.calls
    assert (call.name, call.problem, pieces) == ("list_halls", None, [])
    assert list_halls.validate(call.args) == call.args


@real_model
async def test_too_long_a_request_is_an_overflow(tiny_model):
    with pytest.raises(ContextOverflow):
        await tiny_model.complete(asking("word " * 9000))


@real_model
async def test_the_port_wants_the_key_and_a_dead_engine_is_restarted(tiny_model):
    engine = engine_for(TINY, tiny_model.context_tokens)
    connection = HTTPConnection(urlsplit(engine.url).netloc)
    connection.request("POST", "/v1/completions", "{}")
    assert connection.getresponse().status == 401
    connection.close()
    engine.stop()
    assert (await tiny_model.complete(asking("Hi", max_tokens=2))).output_tokens == 2


@real_model
async def test_a_file_that_is_no_model_says_so(tmp_path):
    (tmp_path / "cut.gguf").write_bytes(b"GGUF\x03")
    with pytest.raises(ModelError, match=r"cannot load .*cut\.gguf"):
        await LocalModel(str(tmp_path / "cut.gguf")).complete(asking("Hi"))


PROGRAM = """
import asyncio, os, sys
from planrail.models.local import LocalModel, engine
from planrail.messages import Message
from planrail.messages import ModelRequest

model, long = LocalModel(sys.argv[1], max_tokens=1), Message("system", "Be brief and kind. " * 40)
async def main():
    await model.complete(ModelRequest(messages=[long, Message("user", "Hi")]))
    await model.complete(ModelRequest(messages=[Message("user", "Something else")]))
    return await model.complete(ModelRequest(messages=[long, Message("user", "Hello")]))
print(asyncio.run(main()).cached_tokens, engine.engine_for(sys.argv[1], model.context_tokens).url, flush=True)
os._exit(0)
"""


@real_model
def test_a_prefix_outlasts_other_prompts_and_its_process_and_the_engine_does_not(tiny_model, tmp_path):
    weights = engine_for(TINY, tiny_model.context_tokens).weights
    environment, states = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}, []
    for _ in range(2):
        ended = subprocess.run(
            [sys.executable, "-c", PROGRAM, weights], env=environment, capture_output=True, text=True
        )
        assert ended.stderr == ""
        cached, url = ended.stdout.split()
        assert int(cached) > 200
        states += [file.stat().st_ino for file in tmp_path.rglob("*.bin")]
    assert states[0] == states[1], "the second process wrote the state again"
    with pytest.raises(ConnectionError):
        for _ in range(300):
            HTTPConnection(urlsplit(url).netloc).connect()
            time.sleep(0.1)
