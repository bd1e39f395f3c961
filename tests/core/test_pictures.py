"""Pictures from tools, and pictures and PDFs in a task."""

import base64
import random
from dataclasses import dataclass

import pytest
from pydantic import BaseModel

from planrail import Agent, Document, Image, tool
from planrail.errors import UsageError
from planrail.testing import ScriptedModel, call


def picture(seed=0):
    return Image.from_bytes(b"\x89PNG" + random.Random(seed).randbytes(300))


CHART = picture()
PDF = b"%PDF-1.4\n" + random.Random(1).randbytes(300)


@dataclass
class Page:
    title: str
    shot: Image


class Listing(BaseModel):
    photos: list[Image]


def drawing(result):
    return tool(lambda name="": result, name="draw", description="Draw a chart.", effect="read")


def shown(request):
    return [(message.role, image) for message in request.messages for image in message.images]


async def copies(agent, attachment):
    stored = [str(await agent.journal.events(run.id)) for run in await agent.journal.runs()]
    return "".join(stored).count(attachment.url.partition(",")[2])


@pytest.mark.parametrize(
    "result", [CHART, ["Sales", CHART], {"chart": CHART}, Page("Sales", CHART), Listing(photos=[CHART, CHART])]
)
async def test_the_model_sees_a_picture_wherever_a_result_holds_it(result):
    model = ScriptedModel(call("draw"), "It rises.")
    done = await Agent(model, tools=[drawing(result)], strategy="react").run("Draw the sales")
    assert (done.status, done.findings) == ("completed", [])
    assert shown(model.requests[1]) == [("tool", CHART)]
    assert "base64" not in model.requests[1].messages[-1].content


@pytest.mark.parametrize("source", ["document", "tool", "nowhere"])
async def test_a_figure_that_may_have_been_read_from_an_attachment_raises_no_finding(source):
    model = ScriptedModel(call("draw"), lambda request: "The rent is 1,450 a month.")
    agent = Agent(model, tools=[drawing(CHART if source == "tool" else "A lease.")], strategy="react")
    documents = [Document.from_bytes(PDF)] if source == "document" else []
    turns = [
        await agent.run("What is the rent?", session="s", documents=documents),
        await agent.run("Sure?", session="s"),
    ]
    assert any(turn.findings for turn in turns) is (source == "nowhere")


async def test_a_record_that_only_has_a_url_stays_data():
    model = ScriptedModel(call("draw"), "Here.")
    await Agent(model, tools=[drawing([{"url": "https://example.com/a"}, CHART])], strategy="react").run("Draw")
    assert "https://example.com/a" in model.requests[1].messages[-1].content


async def test_a_picture_is_seen_in_later_turns_and_stored_once():
    model = ScriptedModel(call("draw"), call("draw", name="sales"), "It rises.", "Blue.", "Still blue.")
    agent = Agent(model, tools=[drawing(["Caption. " * 9000, CHART, "More. " * 9000])], strategy="react")
    for task in ("Draw the sales", "What colour is it?", "Sure?"):
        await agent.run(task, session="s")
    assert [[image for _, image in shown(request)] for request in model.requests[1:]] == [[CHART]] * 4
    assert await copies(agent, CHART) == 1


async def test_a_resumed_run_still_sees_the_picture():
    send = tool(lambda: "sent", name="send", description="Send it.", effect="write")
    model = ScriptedModel(call("draw"), call("send"), "Sent.")
    agent = Agent(model, tools=[drawing(CHART), send], strategy="react")
    waiting = await agent.run("Draw the sales and send them")
    await agent.resume(waiting.id, answers={waiting.questions[0].id: True})
    assert shown(model.requests[2]) == [("tool", CHART)]


async def test_a_plans_step_and_a_workflow_see_it():
    steps = [{"id": "chart", "tool": "draw", "args": {}}, {"id": "read", "description": "Describe {{chart}}"}]
    model = ScriptedModel(lambda request: "It rises.")
    await Agent(model, tools=[drawing(CHART)]).run("Describe the sales", plan={"steps": steps, "output": "{{read}}"})

    async def workflow(run, task):
        return await run.model(f"Describe {await run.tool('draw')}")

    await Agent(model, tools=[drawing(CHART)], strategy=workflow).run("Describe the sales")
    assert [shown(request) for request in model.requests] == [[("user", CHART)]] * 2


async def test_a_small_window_shows_only_the_newest_pictures():
    shots = iter(range(4))
    look = tool(lambda: picture(next(shots)), name="look", description="Look.", effect="read", polled=True)
    model = ScriptedModel(*[call("look")] * 4, "Done.", context_tokens=16_000)
    await Agent(model, tools=[look], strategy="react").run("Watch the screen")
    assert [image for _, image in shown(model.requests[-1])] == [picture(2), picture(3)]


@pytest.mark.parametrize("strategy", ["auto", "react"])
async def test_a_tasks_attachments_are_seen_in_later_turns_and_stored_once(tmp_path, strategy):
    (tmp_path / "租约.pdf").write_bytes(PDF)
    lease = Document(f"data:application/pdf;base64,{base64.b64encode(PDF).decode()}", "租约.pdf")
    model = ScriptedModel(lambda request: "A lease.")
    agent = Agent(model, tools=[drawing("")], strategy=strategy)
    await agent.run("What is this?", session="s", documents=tmp_path / "租约.pdf", images=[CHART])
    await agent.run("Who signed it?", session="s")
    for request in model.requests:
        assert [each for message in request.messages for each in message.documents] == [lease]
        assert shown(request) == [("user", CHART)]
    assert (await copies(agent, lease), await copies(agent, CHART)) == (1, 1)


@pytest.mark.parametrize(
    ("given", "message"), [("notes.txt", "not a PDF"), ("gone.pdf", "Cannot read"), (PDF, "from_bytes")], ids=range(3)
)
async def test_a_document_that_cannot_be_used_is_refused_at_once(tmp_path, monkeypatch, given, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("Notes")
    with pytest.raises(UsageError, match=message):
        await Agent(ScriptedModel()).run("Read it", documents=[given])
