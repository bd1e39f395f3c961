"""The other branches of `run.parallel` go on after one has failed, and their approvals say that it has."""

import asyncio
from contextlib import suppress

import pytest

from planrail import Agent, tool
from planrail.errors import ToolError
from planrail.events import QuestionAsked
from planrail.testing import ScriptedModel, replay

WARNING = "The branch 'check', which ran beside this, has failed: Not insured.\n"


def clinic(booked, *, first, book=lambda run: run.tool("book", {"slot": "S-1"}), insured=False):
    """`first` says which comes first, the check's end or the booking's question."""

    @tool(effect="write", name="book")
    def write(slot: str) -> str:
        booked.append(slot)
        return "ok"

    async def flow(run, task):
        checked = asyncio.Event()
        asked = asyncio.Event()

        async def check():
            if first == "question":
                await asked.wait()
            checked.set()
            if not insured:
                raise ToolError("Not insured.")

        async def booking(run):
            if first == "check":
                await checked.wait()
            try:
                await book(run)
            finally:
                asked.set()

        with suppress(ToolError):
            await run.parallel({"check": check, "book": booking})
        return str(await run.ask("Go on?", kind="approve"))

    return Agent(ScriptedModel(), tools=[write], strategy=flow)


@pytest.mark.parametrize("first", ["check", "question"])
@pytest.mark.parametrize("answer", [True, False])
async def test_an_approval_says_that_a_branch_beside_it_has_failed(first, answer):
    booked = []
    agent = clinic(booked, first=first)
    waiting = await agent.run("Book")
    [question] = waiting.questions
    assert question.text.startswith(f"{WARNING}Run book(")
    assert (await agent.resume(waiting.id)).questions == [question]
    stored = [each.question for each in await agent.journal.events(waiting.id) if isinstance(each, QuestionAsked)]
    assert stored[-1] == question and len(stored) <= 2

    [later] = (await agent.resume(waiting.id, answers={question.id: answer})).questions
    assert (later.text, booked) == ("Go on?", ["S-1"] * answer)
    result = await agent.resume(waiting.id, answers={later.id: True})
    assert replay(agent, result.id).output == result.output == "True" and len(booked) == answer


async def test_a_callback_is_told_too():
    asked = []
    await clinic([], first="check").run("Book", ask=lambda question: asked.append(question.text) or True)
    assert [text.startswith(WARNING) for text in asked] == [True, False]


async def test_a_workflows_own_approval_is_warned_and_asked_once():
    agent = clinic([], first="question", book=lambda run: run.ask("Book?", kind="approve"))
    waiting = await agent.run("Book")
    [question] = waiting.questions
    [later] = (await agent.resume(waiting.id, answers={question.id: True})).questions
    assert (question.text, later.text) == (f"{WARNING}Book?", "Go on?")


async def test_nothing_is_added_while_all_is_well():
    [question] = (await clinic([], first="check", insured=True).run("Book")).questions
    assert question.text.startswith("Run book(")


async def test_after_must_name_a_branch():
    agent = Agent(ScriptedModel(), strategy=lambda run, _: run.parallel({"pay": dict}, after={"boook": ["pay"]}))
    assert "after= names 'boook', which is no branch" in (await agent.run("Go")).error
