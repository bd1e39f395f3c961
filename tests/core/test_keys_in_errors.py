import logging
from functools import partial

import pytest

from planrail import Agent, ToolError, tool
from planrail.testing import ScriptedModel, call

KEY = "SEKRET12345abc"
QUOTING = [
    "401 Client Error: Unauthorized for url: https://api.test/v1?q=O'Brien&apikey={}",
    "Client error '401 Unauthorized' for url 'https://api.test/v1?$top=5&code={}'",
    "404 Client Error: Not Found for url: https://api.test/bot{}/sendMessage",
    "Max retries exceeded with url: /hooks/T01/{} (Caused by NewConnectionError())",
    "URL can't contain control characters. '/v1?q=O Brien&k={}' (found at least ' ')",
    "Invalid leading whitespace in header value: 'Bearer {}\\n'",
    "Illegal header value b'{}\\n'",
    "Request failed, headers={{'X-Api-Key': '{}', 'Accept': '*/*'}}",
    "Authorization: Bearer {}",
    "cannot reach postgresql://ana:p@{}@db/shop",
    "cannot reach redis://:a/{}@cache:6379",
    "cannot connect with host=db user=ana password={} dbname=shop",
    "Incorrect API key provided: sk-proj-{}",
]


async def traces_of(tmp_path, caplog, *, tools=(), strategy="react", model=None, **options):
    """Everything that a run stored, logged, sent to the model and returned."""
    caplog.set_level(logging.DEBUG, "planrail")
    model = model or ScriptedModel(call("look_up"), "It failed.")
    result = await Agent(model, tools=tools, strategy=strategy, journal=tmp_path / "runs.db").run("Do it", **options)
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("runs.db*")).decode("latin-1")
    return f"{stored} {caplog.text} {model.requests} {result}"


def failing(error):
    def look_up():
        raise error

    return tool(look_up, effect="read")


async def message_of(broken):
    with pytest.raises(ToolError) as caught:
        await broken.invoke({})
    return caught.value.message


@pytest.mark.parametrize("template", QUOTING)
async def test_a_key_that_an_error_quotes_is_taken_out(template):
    assert "SEKRET" not in await message_of(failing(RuntimeError(template.format("SEKRET98765xyz"))))


@pytest.mark.parametrize(
    "text",
    [
        "No order ORD-2030-000123 for ana@example.com",
        "404 for url: https://api.test/v2/orders/1042/line-items",
        "Duplicate key: SKU-20300105",
        "Unexpected token: '<'. Basic authentication is required.",
        "quantity=0 is below the minimum of 10. Did you mean 100?",
    ],
)
async def test_an_ordinary_message_is_untouched(text):
    assert await message_of(failing(ValueError(text))) == text


async def test_a_link_that_the_tool_gives_on_purpose_stays():
    text = "The customer must confirm at https://pay.test/c/X7K2?lang=en"
    assert await message_of(failing(ToolError(text))) == text


@pytest.mark.parametrize("kind", [RuntimeError, ToolError])
@pytest.mark.parametrize("fixed", ["open sesame", {"X-Shop": "open sesame"}, ("ana", b"open sesame")])
async def test_what_a_partial_fixed_is_taken_out(tmp_path, caplog, fixed, kind):
    def look_up(*, login):
        raise kind(f"refused {login}")

    traces = await traces_of(tmp_path, caplog, tools=[tool(partial(look_up, login=fixed), effect="read")])
    assert "refused" in traces and "sesame" not in traces


async def test_credentials_that_the_failing_code_holds_are_taken_out(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "in-the-env-42")

    class Client:
        def __init__(self):
            self.api_key = "on-the-object-42"

        def look_up(self):
            key = "ORD-2030-000123x"
            raise RuntimeError(f"{self.api_key} in-the-env-42 {KEY} {key}")

    assert await message_of(tool(Client().look_up)) == "RuntimeError: [hidden] [hidden] [hidden] ORD-2030-000123x"


@pytest.mark.parametrize("place", ["workflow", "branch", "record", "ask", "listener", "wrapped"])
async def test_no_code_of_the_users_gets_a_key_stored_or_logged(tmp_path, caplog, place):
    def fail(*_):
        raise RuntimeError(QUOTING[2].format("SEKRET" + "98765xyz"))

    async def flow(run, task):
        match place:
            case "workflow":
                fail()
            case "branch":
                await run.parallel({"a": fail})
            case "record":
                await run.record("rate", fail)
            case "ask":
                await run.ask("Which?")
            case "wrapped":
                try:
                    fail()
                except RuntimeError as error:
                    raise ToolError(f"Lookup failed: {error}") from None

    options = {"ask": fail, "on_event": fail if place == "listener" else None}
    traces = await traces_of(tmp_path, caplog, strategy=flow, **options)
    assert "404 Client Error" in traces and "SEKRET98765xyz" not in traces


async def test_a_huge_error_is_cut_without_leaving_part_of_a_key():
    def look_up(*, login):
        raise RuntimeError(f"{'x' * 1990} {login} {'a://b:' * 1_000_000}")

    message = await message_of(tool(partial(look_up, login="open-sesame-" * 3)))
    assert len(message) < 2100 and "open" not in message
