"""llama.cpp itself, on files of a few kilobytes with no learnt weights."""

from typing import Literal

import pytest

from planrail import tool
from planrail.messages import Message, ModelRequest
from planrail.models.local import LocalModel
from planrail.models.local.engine import engine_for

gguf = pytest.importorskip("gguf")
np = pytest.importorskip("numpy")
pytest.importorskip("xllamacpp")

WIDTH = 32
END = "<|im_end|>"
TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}<|im_end|>{% endfor %}assistant: "
SHOWN = [*range(33, 127), *range(161, 173), *range(174, 256)]
TOKENS = [*map(chr, SHOWN), *map(chr, range(256, 512 - len(SHOWN))), "ab", END]
SHAPES = {
    "attn_norm.weight": [WIDTH],
    "post_attention_norm.weight": [WIDTH],
    **{f"ffn_{part}.weight": [WIDTH, WIDTH] for part in ("gate", "up", "down")},
}
RECURRENT = {
    "attn_qkv.weight": [3 * WIDTH, WIDTH],
    "attn_gate.weight": [WIDTH, WIDTH],
    "ssm_conv1d.weight": [3 * WIDTH, 4],
    "ssm_dt.bias": [1],
    "ssm_a": [1],
    "ssm_alpha.weight": [1, WIDTH],
    "ssm_beta.weight": [1, WIDTH],
    "ssm_norm.weight": [WIDTH],
    "ssm_out.weight": [WIDTH, WIDTH],
}
ATTENDING = {
    "attn_q.weight": [2 * WIDTH, WIDTH],
    **{f"attn_{part}.weight": [WIDTH, WIDTH] for part in ("k", "v", "output")},
    **{f"attn_{part}_norm.weight": [WIDTH] for part in ("q", "k")},
}


def write_hybrid(path, likelihoods, **options):
    """A model of Qwen3.5's architecture that gives each token the same logit at every step."""
    file = gguf.GGUFWriter(path, "qwen35", **options)
    file.add_context_length(8192)
    file.add_embedding_length(WIDTH)
    file.add_feed_forward_length(WIDTH)
    file.add_block_count(2)
    file.add_head_count(1)
    file.add_head_count_kv(1)
    file.add_layer_norm_rms_eps(1e-6)
    file.add_rope_dimension_sections([6, 5, 5, 0])
    file.add_full_attention_interval(2)
    file.add_ssm_conv_kernel(4)
    file.add_ssm_inner_size(WIDTH)
    file.add_ssm_state_size(WIDTH)
    file.add_ssm_time_step_rank(1)
    file.add_ssm_group_count(1)
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre("qwen2")
    file.add_token_merges(["a b"])
    file.add_token_list(TOKENS)
    file.add_token_types([1] * (len(TOKENS) - 1) + [3])
    file.add_eos_token_id(len(TOKENS) - 1)
    file.add_chat_template(TEMPLATE)
    file.add_tensor("token_embd.weight", np.ones((len(TOKENS), WIDTH), np.float32))
    logits = [[likelihoods.get(token, 0) / WIDTH] * WIDTH for token in TOKENS]
    file.add_tensor("output.weight", np.array(logits, np.float32))
    file.add_tensor("output_norm.weight", np.ones(WIDTH, np.float32))
    for layer, own in enumerate([RECURRENT, ATTENDING]):
        for name, shape in (SHAPES | own).items():
            file.add_tensor(f"blk.{layer}.{name}", np.zeros(shape, np.float32))
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


@pytest.fixture
def model_of(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    source = tmp_path / "model"
    source.mkdir()

    def make(likelihoods, **options):
        write_hybrid(source / "tiny.gguf", likelihoods, **options)
        return LocalModel(str(source), max_tokens=200)

    yield make
    engine_for(str(source), 8192).stop()


def asking(text, system="Be brief.", **options):
    return ModelRequest(messages=[Message("system", system), Message("user", text)], **options)


async def test_a_hybrid_model_goes_on_from_a_saved_prefix(model_of, tmp_path):
    model = model_of({"x": 30})
    system = "Be brief and kind. " * 60
    for text in ("Hi", "Hello"):
        reply = await model.complete(asking(text, system, max_tokens=3))
        assert reply.message.content == "xxx" and reply.cached_tokens > len(system)
        engine_for(str(tmp_path / "model"), 8192).stop()
    assert len(list(tmp_path.rglob("*.bin"))) == 1


async def test_a_hybrid_model_answers_when_it_cannot_go_back_to_the_prefix(model_of):
    model = model_of({"x": 30})
    for text in ("One " * 400, "Two"):
        reply = await model.complete(asking(text, "Be brief and kind. " * 60, max_tokens=3))
        assert reply.message.content == "xxx"


async def test_a_file_in_parts_loads_through_links(model_of, tmp_path):
    model = model_of({"x": 30}, split_max_tensors=16)
    for number, part in enumerate(list((tmp_path / "model").iterdir())):
        part.symlink_to(part.rename(tmp_path / f"blob{number}"))
    assert (await model.complete(asking("Hi", max_tokens=2))).message.content == "xx"


async def test_a_reply_that_loops_is_drawn_again(model_of):
    pieces = []
    model = model_of({"x": 30, "y": 29.9})
    reply = await model.complete(asking("Hi"), lambda channel, text: pieces.append((channel, text)))
    last_reset = max(at for at, (channel, _) in enumerate(pieces) if channel == "reset")
    assert set(reply.message.content) == {"x", "y"}
    assert "".join(text for _, text in pieces[last_reset:]) == reply.message.content


async def test_repetition_that_is_copied_from_the_request_is_left_alone(model_of):
    model = model_of({"x": 30, "y": 29.9})
    assert (await model.complete(asking(f"Copy {'x' * 200}"))).message.content == "x" * 200


async def test_drawing_again_never_changes_a_token_that_the_model_is_sure_of(model_of):
    model = model_of({"x": 30, "y": 28})
    assert (await model.complete(asking("Hi"))).message.content == "x" * 200


def get_fee(visitor: Literal["adult"]) -> float:
    """Get what a visitor pays."""
    return 14


async def test_a_turn_with_tools_that_names_one_must_call_it(model_of):
    model = model_of({END: 40, "\u010a": 30, "g": 20})  # The first is how the vocabulary spells a line break.
    reply = await model.complete(asking("Hi", tools=[tool(get_fee).spec]))
    assert (reply.message.calls[0].name, reply.message.calls[0].args) == ("get_fee", {"visitor": "adult"})


async def test_the_thought_before_an_answer_is_neither_streamed_nor_part_of_it(model_of):
    pieces = []
    model = model_of({END: 40, "\u010a": 30, "f": 20})
    reply = await model.complete(asking("Hi", tools=[tool(get_fee).spec]), lambda _, text: pieces.append(text))
    assert reply.message.reasoning == "Thought: f" and not reply.message.calls
    assert "Thought" not in reply.message.content + "".join(pieces)
