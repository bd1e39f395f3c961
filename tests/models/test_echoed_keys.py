"""A key that an endpoint echoes is hidden while the reply streams, as it is in the journal."""

import pytest

from planrail import Agent
from planrail.events import TextDelta
from tests.endpoint import Endpoint, Raw, chunk
from tests.models.talk import TOOLS, Screen, ask, mock_client, spelled, stream
from tests.models.vendors import KEY, Anthropic, OpenAI
from tests.web.test_wire import OWN_KEY, SPELLINGS


def in_pieces(field, text, size):
    return [chunk(**{field: text[at : at + size]}) for at in range(0, len(text), size)]


async def shown_of(*replies, key=KEY, **options):
    screen = Screen()
    with Endpoint(*replies) as endpoint:
        await ask(endpoint.model(api_key=key), on_delta=screen, **options)
    return screen


def was_withdrawn(screen):
    return ("reset", "") in screen.deltas


async def test_a_runs_stream_has_no_key():
    thought = in_pieces("reasoning_content", f"They sent {KEY}", 5)
    with Endpoint(stream(*thought, *in_pieces("content", f"Your key is {KEY}. Keep it.", 5))) as endpoint:
        async with Agent(endpoint.model(api_key=KEY), journal=":memory:").stream("Hello") as events:
            deltas = [event async for event in events if isinstance(event, TextDelta)]

    assert "".join(each.text for each in deltas if each.channel == "reasoning") == "They sent [hidden]"
    assert "".join(each.text for each in deltas if each.channel == "text") == "Your key is [hidden]. Keep it."
    assert events.result.output == "Your key is [hidden]. Keep it."


@pytest.mark.parametrize("size", [1, 4, 500])
@pytest.mark.parametrize("spelling", SPELLINGS)
async def test_each_spelling_is_hidden_wherever_it_is_split(spelling, size):
    reply = spelled(f"<think>Z{spelling}?</think>密钥是{spelling}，or {spelling}{spelling}", size)
    screen = await shown_of(reply, key=OWN_KEY, tools=TOOLS)
    assert (screen.reasoning, screen.text) == ("Z[hidden]?", "密钥是[hidden]，or [hidden][hidden]")
    assert not was_withdrawn(screen)


@pytest.mark.parametrize("streams", [True, False])
@pytest.mark.parametrize(("vendor", "options"), [(OpenAI, {"api": "responses"}), (Anthropic, {})])
async def test_a_key_is_hidden_in_each_format(vendor, options, streams):
    screen = Screen()
    with vendor(f"Your key is {KEY}.") as endpoint:
        endpoint.check = lambda body: None
        await ask(endpoint.model(**options, extra={"stream": streams}), on_delta=screen)
    assert screen.ever == "Your key is [hidden]."


async def test_a_key_is_hidden_when_text_and_reasoning_take_turns():
    screen = await shown_of(stream(*(chunk(content=each, reasoning_content=each) for each in f"It is {KEY}")))
    assert screen.ever == screen.reasoning == "It is [hidden]"


async def test_a_reply_that_breaks_off_shows_no_part_of_the_key(waits):
    screen = await shown_of(Raw(events=in_pieces("content", f"It is {KEY[:-1]}", 3)), "Hello.")
    assert screen.ever == "It is Hello."


async def test_a_key_that_the_users_client_adds_is_hidden():
    screen = Screen()
    with Endpoint() as endpoint:
        async with mock_client(lambda _: spelled(f"It is {KEY}."), headers={"X-Gateway-Token": KEY}) as client:
            await ask(endpoint.model(http_client=client), on_delta=screen)
    assert screen.ever == "It is [hidden]."


async def test_other_text_is_passed_on_piece_by_piece():
    pieces = ["A", " rose", " is 50% off,", " 玫瑰", "也是。", " See", " sk-other", " or", " C:\\tmp."]
    screen = await shown_of(stream(*(chunk(content=each) for each in pieces)))
    assert [text for _, text in screen.deltas] == pieces


async def test_what_only_begins_like_the_key_waits_no_longer_than_its_word():
    pieces = ["Roses", " need", " sk-test-", "9", " and", " cost 5%", " less"]
    screen = await shown_of(stream(*(chunk(content=each) for each in pieces)))
    expected = ["Rose", "s need", " ", "sk-test-9 and", " cost 5", "% les", "s"]
    assert [text for _, text in screen.deltas] == expected


async def test_a_dummy_key_holds_nothing_back():
    pieces = ["Run", " ol", "lama", " at 5%"]
    screen = await shown_of(stream(*(chunk(content=each) for each in pieces)), key="ollama")
    assert [text for _, text in screen.deltas] == pieces


async def test_a_key_that_the_user_gave_as_data_streams_as_it_is_stored():
    with Endpoint(spelled(f"KEY={KEY} is set.")) as endpoint:
        async with Agent(endpoint.model(api_key=KEY), journal=":memory:").stream(f"Set {KEY}") as events:
            texts = [event.text async for event in events if isinstance(event, TextDelta)]
    assert "".join(texts) == events.result.output == f"KEY={KEY} is set."
