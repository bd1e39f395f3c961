"""`Result.changes` says what a run changed, whatever its answer claims."""

import pytest

from planrail import Agent, Run, ToolError, tool
from planrail.errors import ModelError
from planrail.journal import RunView
from planrail.testing import ScriptedModel, call


def cancel(meeting: str) -> str:
    """Cancel a meeting."""
    if meeting == "locked":
        raise ToolError("It is locked.", code="conflict")
    if meeting == "broken":
        raise RuntimeError("The calendar broke halfway.")
    return "cancelled"


def agent_with(tools, *replies, **options):
    return Agent(ScriptedModel(*replies, *["All have been cancelled."] * 3), tools=tools, strategy="react", **options)


def changed(result):
    return [(each.tool, each.certain) for each in result.changes]


async def test_an_answer_that_claims_a_write_changed_nothing():
    result = await agent_with([tool(cancel, effect="write")]).run("Cancel them all")
    assert (result.output, result.changes) == ("All have been cancelled.", [])


@pytest.mark.parametrize(
    ("effect", "meeting", "answer", "expected"),
    [
        ("write", "standup", True, [("cancel", True)]),
        ("write", "standup", False, []),
        ("write", "locked", True, []),
        ("write", "broken", True, [("cancel", False)]),
        ("read", "standup", True, []),
        (None, "standup", True, [("cancel", False)]),
    ],
)
async def test_only_a_call_that_may_stand_is_a_change(effect, meeting, answer, expected):
    agent = agent_with([tool(cancel, effect=effect)], call("cancel", meeting=meeting))
    assert changed(await agent.run(f"Cancel {meeting}", ask=lambda _: answer)) == expected


@pytest.mark.parametrize("writes", [0, 1])
async def test_a_nested_agent_only_encloses_calls(writes):
    replies = [call("cancel", meeting="standup")] * writes
    clerk = agent_with([tool(cancel, effect="write", approve=False)], *replies, name="clerk", description="Cancels.")
    result = await agent_with([clerk.as_tool()], call("clerk", task="Cancel standup")).run("Cancel standup")
    assert changed(result) == [("cancel", True)] * writes


async def test_an_undeclared_tool_that_uses_the_run_may_still_have_changed_something():
    async def tidy(run: Run) -> int:
        """Tidy up."""
        return await run.record("count", lambda: 1)

    assert changed(await agent_with([tidy], call("tidy")).run("Tidy up")) == [("tidy", False)]


async def test_a_write_that_was_undone_is_a_change_of_the_undo_alone():
    reversible = tool(cancel, effect="write", approve=False, undo=lambda call: None)
    agent = agent_with([reversible], call("cancel", meeting="standup"))
    done = await agent.run("Cancel standup")
    undone = await agent.undo(done.id, ask=lambda _: True)
    assert (changed(done), changed(undone)) == ([("cancel", True)], [("undo:cancel", True)])
    assert RunView.fold(await agent.journal.events(done.id)).changes == []


async def test_a_run_that_rolled_back_changed_nothing():
    reversible = tool(cancel, effect="write", approve=False, undo=lambda call: None)
    agent = Agent(ScriptedModel(call("cancel", meeting="standup"), ModelError("Gone.")), tools=[reversible])
    result = await agent.run("Cancel standup", strategy="react", atomic=True)
    assert result.calls[0].undone and result.changes == []
