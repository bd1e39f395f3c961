import pytest

from planrail import Message
from tests.endpoint import Endpoint
from tests.models.talk import Screen, ask, reply_to, spelled


@pytest.mark.parametrize("size", [1, 7, 200])
@pytest.mark.parametrize(
    "text",
    [
        "<thinking>Add them.</thinking>\nIt is 12.",
        "<reasoning>Add them.</reasoning>It is 12.",
        "<seed:think>Add them.</seed:think>It is 12.",
        "[THINK]Add them.[/THINK]It is 12.",
        "◁think▷Add them.◁/think▷It is 12.",
        "<|START_THINKING|>Add them.<|END_THINKING|><|START_RESPONSE|>It is 12.<|END_RESPONSE|>",
        "<|begin_of_thought|>Add them.<|end_of_thought|>\n<|begin_of_solution|>It is 12.<|end_of_solution|>",
    ],
)
async def test_reasoning_in_any_models_tags_is_never_shown_as_the_answer(text, size):
    screen = Screen()
    reply = await reply_to(spelled(text, size), on_delta=screen)
    assert (reply.message.reasoning, reply.message.content) == ("Add them.", "It is 12.")
    assert (screen.reasoning, screen.ever) == ("Add them.", "It is 12.")


@pytest.mark.parametrize(
    ("request_", "text"),
    [
        ("Reply with <reasoning> and <score>.", "<reasoning>Clear.</reasoning><score>4</score>"),
        ("Show me the XML.", "<review><reasoning>Clear.</reasoning></review>"),
        ("Which tags does Mistral use?", "It uses `[THINK]` and `[/THINK]`."),
    ],
)
async def test_tags_that_are_part_of_the_answer_stay(request_, text):
    screen = Screen()
    with Endpoint(spelled(text)) as endpoint:
        reply = await ask(endpoint.model(), Message("user", request_), on_delta=screen)
    assert reply.message.content == screen.text == text
