"""What `planrail show --requests` reads back is what the model was given, and each message is stored once."""

import asyncio
import json
import random
import sqlite3
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import pytest

from planrail import Agent, Image, Limits, Message, tool
from planrail.errors import ContextOverflow, ModelError
from planrail.journal import open_journal
from planrail.testing import ScriptedModel, call

NO_LIMITS = Limits(model_calls=None, tool_calls=None, tokens=None)


@pytest.fixture
def journal():
    return open_journal(":memory:")


@tool(effect="read")
def read_page(page: int) -> str:
    """Read a page."""
    return f"Page {page} goes on at page {page + 1}. " + "text " * 50


@tool(effect="write")
def sign(page: int) -> str:
    """Sign a page."""
    return "signed"


def plain(request):
    return json.loads(json.dumps(asdict(request)))


async def read_back(journal, run_id):
    reader = await journal.store.requests(run_id)
    return [reader.to_data(each) for each in reader.calls]


async def stored_text(journal, *run_ids):
    return "".join([repr(await journal.events(run_id)) for run_id in run_ids])


@pytest.mark.parametrize("seed", range(10))
async def test_any_sequence_of_requests_is_read_back_exactly(journal, seed):
    async def branch(run, chance):
        messages = [Message("user", "start")]
        for _ in range(12):
            at, new = chance.randrange(len(messages)), Message("user", f"note {chance.randrange(8)} 玫瑰")
            edits = [[*messages, new], [new, *messages], [*messages[:at], new, *messages[at + 1 :]], messages[at:]]
            messages = chance.choice(edits)
            await run.model(messages)

    async def strategy(run, task):
        await run.parallel({name: partial(branch, chance=random.Random(f"{seed}{name}")) for name in "abc"})

    model = ScriptedModel(lambda request: "Noted.")
    result = await Agent(model, strategy=strategy, limits=NO_LIMITS, journal=journal).run("Go")
    assert result.status == "completed", result.error
    stored = [each["request"] for each in await read_back(journal, result.id)]
    assert sorted(map(json.dumps, stored)) == sorted(json.dumps(plain(request)) for request in model.requests)


async def test_the_journal_grows_linearly_even_with_a_changing_system_prompt_and_a_resume_each_turn(journal):
    class Clock:
        def prepare(self, request):
            system = replace(request.messages[0], content=f"It is turn {len(request.messages)}.")
            return replace(request, messages=[system, *request.messages[1:]])

        def process(self, reply):
            return reply

    async def size(turns):
        replies = [[call("read_page", page=page), call("sign", page=page)] for page in range(1, turns + 1)]
        model = ScriptedModel(*replies, "Done.")
        options = {"strategy": "react", "planner": Clock(), "limits": NO_LIMITS, "journal": journal}
        agent = Agent(model, tools=[read_page, sign], **options)
        result = await agent.run("Read and sign from page 1")
        while result.questions:
            result = await agent.resume(result.id, answers={result.questions[0].id: True})
        calls = await read_back(journal, result.id)
        assert [each["request"] for each in calls] == [plain(request) for request in model.requests]
        return sum(len(repr(getattr(event, "request", ""))) for event in await journal.events(result.id))

    assert await size(24) < 2.05 * await size(12)


async def test_a_session_stores_its_history_once_and_says_what_was_deleted(journal):
    model = ScriptedModel(lambda request: f"Answer number {len(request.messages) // 2} of many.")
    agent = Agent(model, strategy="react", instructions="Be kind.", journal=journal)
    for turn in "abcde":
        await agent.run(f"Question {turn}", id=turn, session="s")
    assert (await read_back(journal, "e"))[0]["request"] == plain(model.requests[-1])
    assert "Answer number 1" not in await stored_text(journal, *"cde")

    await journal.delete(["a", "b"])
    [system, *history] = (await read_back(journal, "e"))[0]["request"]["messages"]
    assert "Be kind." in system["content"] and "has been deleted" in history[0]["content"]
    await agent.run("Question f", id="f", session="s")
    assert (await read_back(journal, "f"))[0]["request"] == plain(model.requests[-1])


async def test_a_failed_call_is_kept_beside_the_one_that_worked_and_a_fork_has_both(journal):
    model = ScriptedModel(ModelError("The endpoint is down."), "Hello.")
    agent = Agent(model, strategy="react", journal=journal)
    await agent.run("Greet me", id="r")
    await agent.resume("r")
    for run_id in ("r", await journal.fork("r")):
        failed, replied = await read_back(journal, run_id)
        assert (failed["error"], replied["reply"]["message"]["content"]) == ("The endpoint is down.", "Hello.")
        assert failed["request"] == replied["request"] == plain(model.requests[0])


async def test_a_request_that_overflowed_is_kept_and_so_is_its_shorter_successor(journal):
    reads = [call("read_page", page=page) for page in range(1, 9)]
    model = ScriptedModel(*reads, ContextOverflow("Too long."), lambda request: "Done.")
    result = await Agent(model, tools=[read_page], strategy="react", journal=journal).run("Read from page 1")
    calls = await read_back(journal, result.id)
    assert [each["request"] for each in calls] == [plain(request) for request in model.requests]
    assert [each["error"] for each in calls if "error" in each] == ["Too long."]


async def test_a_call_that_is_cancelled_is_kept(journal):
    async def hang(request):
        await journal.cancel("r")
        await asyncio.sleep(60)

    assert (
        await Agent(ScriptedModel(hang), strategy="react", journal=journal).run("Wait", id="r")
    ).status == "cancelled"
    [stopped] = await read_back(journal, "r")
    assert (stopped["type"], stopped["error"]) == ("model_failed", "")


async def test_an_image_is_stored_with_its_task_and_not_again(journal):
    image = Image("data:image/png;base64," + "QUJD" * 1000)
    await Agent(ScriptedModel("A rose."), strategy="react", journal=journal).run("What is it?", id="r", images=[image])
    [sent] = (await read_back(journal, "r"))[0]["request"]["messages"][-1]["images"]
    assert "digest=" in sent["url"] and (await stored_text(journal, "r")).count(image.url) == 1


async def test_a_run_of_format_1_has_replies_but_no_requests(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as old:
        old.executescript((Path(__file__).parents[1] / "compat/format1/journal.sql").read_text(encoding="utf-8"))
    calls = await read_back(open_journal(tmp_path / "old.db"), "parallel-plan.finished")
    assert calls and all(each["request"] is None and each["reply"] for each in calls)
