"""That a write failed is known from an exception or a field, and never from the words of its result."""

import pytest

from planrail import Agent, tool
from planrail.testing import ScriptedModel, call


async def findings_after(result, text):
    log = tool(lambda text: result, name="log_line", description="Append a line.", effect="write", approve=False)
    agent = Agent(ScriptedModel(call("log_line", text=text), "Logged."), tools=[log])
    return [finding.kind for finding in (await agent.run(f"Log this: {text}")).findings]


@pytest.mark.parametrize("result", ["Error: disk full", "ValueError: no", "Failed: two tests", "错误：磁盘已满"])
async def test_a_text_is_a_result_whatever_it_says(result):
    assert await findings_after(result, "the latest line") == []


@pytest.mark.parametrize(("result", "text"), [({"error": "disk full"}, "disk full"), ({"status": "error"}, "error")])
async def test_a_field_that_repeats_an_argument_is_data(result, text):
    assert await findings_after(result, text) == []


@pytest.mark.parametrize("result", [{"error": "disk full"}, {"success": False}, {"status": "error"}])
async def test_a_field_may_say_that_a_write_failed(result):
    assert await findings_after(result, "hello") == ["failed_write"]
