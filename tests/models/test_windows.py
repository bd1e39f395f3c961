import json

import pytest

from planrail import Agent, Message, Model, tool
from planrail.errors import ContextOverflow
from tests.endpoint import Raw
from tests.models.talk import ask, mock_client

PROSE = "The tenant keeps the garden in good order. "


def model_at(name, answer, **options):
    """A model, and the list of the sizes in tokens of the requests that reach `answer`."""
    sizes = []

    def serve(request):
        sizes.append(len(request.content) // 4)
        return answer(json.loads(request.content), sizes[-1])

    return Model(name, base_url="http://model.test/v1", http_client=mock_client(serve), **options), sizes


def says(message, tokens=10):
    return Raw(body={"choices": [{"message": message}], "usage": {"prompt_tokens": tokens, "completion_tokens": 5}})


def fine(body, tokens):
    return says({"content": "Fine."})


@pytest.mark.parametrize(("name", "options"), [("ollama:qwen3", {}), ("compatible:m", {"context_tokens": 4096})])
@pytest.mark.parametrize(
    ("text", "fits"), [(PROSE * 250, True), (PROSE * 700, False), ("租客保持花园整洁。" * 700, False)], ids=range(3)
)
async def test_a_request_over_a_known_window_is_not_sent(name, options, text, fits):
    model, sizes = model_at(name, fine, **options)
    result = await Agent(model).run(text)
    assert (result.status == "completed", bool(sizes)) == (fits, fits)
    assert fits or "window of 4,096" in result.error


async def test_a_window_that_is_only_assumed_refuses_nothing():
    model, _ = model_at("compatible:m", fine)
    assert (await ask(model, Message("user", PROSE * 15_000))).message.content == "Fine."


async def test_a_reply_to_a_prompt_that_ollama_cut_is_not_used():
    model, _ = model_at("ollama:qwen3", lambda body, tokens: says({"content": "Boats."}, 4096))
    with pytest.raises(ContextOverflow, match="cut it"):
        await ask(model)


@pytest.mark.parametrize(
    ("error", "window"),
    [
        ({"message": "the request exceeds the available context size", "n_prompt_tokens": 9000, "n_ctx": 4096}, 4096),
        ("request (9000 tokens) exceeds the available context size (4096 tokens), try increasing it", 4096),
        ("This model's maximum context length is 4096 tokens. However, you requested 9000 tokens", 4096),
        ("The decoder prompt (length 9000) is longer than the maximum model length of 4096.", 4096),
        ("The prompt (total length 9000) is too long to fit into the model (context length 4096).", 4096),
        ("Input prompt (9000 tokens) is too long and exceeds limit of 4096", 4096),
        ("However, the model is loaded with context length of only 4096 tokens, which is not enough.", 4096),
        ("Cannot truncate prompt with n_keep (9000) >= n_ctx (4096)", 4096),
        ("The initial prompt is greater than the context length (n_keep: 9000>= n_ctx: 4096).", 4096),
        ("prompt is too long: 213462 tokens > 200000 maximum", 200_000),
        ("The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)", 1_048_575),
        ("This model's maximum prompt length is 131072 but the request contains 537812 tokens", 131_072),
        ("Range of input length should be [1, 30720]", 30_720),
        ("Prompt contains 140000 tokens, too large for model with 131072 maximum context length", 131_072),
        ("You passed 9000 input tokens. However, the model's context length is only 4096 tokens", 4096),
        ("invalid params, context window exceeds limit (2013)", None),
        ("Please reduce the length of the messages or completion", None),
        ("Your input exceeds the context window of this model", None),
    ],
)
async def test_a_refusal_is_an_overflow_and_gives_the_window_that_it_names(error, window):
    model, _ = model_at("compatible:m", lambda body, tokens: Raw(status=400, body={"error": error}))
    with pytest.raises(ContextOverflow) as raised:
        await ask(model)
    assert raised.value.window == window


async def test_after_one_refusal_no_request_is_over_the_window():
    @tool(effect="read")
    def read_report() -> str:
        """Read the report."""
        return PROSE * 1500

    def answer(body, tokens):
        if tokens > 4096:
            return Raw(status=400, body={"error": "This model's maximum context length is 4096 tokens."})
        if body.get("tools") and len(body["messages"]) == 2:
            return says({"tool_calls": [{"id": "c1", "function": {"name": "read_report", "arguments": "{}"}}]})
        return says({"content": "A garden."})

    model, sizes = model_at("compatible:m", answer)
    for _ in range(2):
        result = await Agent(model, tools=[read_report], strategy="react").run("What is the report about?")
        assert result.output == "A garden."
    assert sum(size > 4096 for size in sizes) == 1
