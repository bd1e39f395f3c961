"""A deleted turn's words leave the journal, and no turn is stored again with each later one."""

from dataclasses import replace

import pytest

from planrail import Agent, Message, tool
from planrail.journal import RunView
from planrail.testing import ScriptedModel, call

SECRETS = ("zq9921", "wv5530", "kx7714")


@tool(effect="read")
def look_up(locker: str) -> str:
    """Look up a locker."""
    return "Its combination, which nobody else may ever see, is wv5530."


async def all_stored(journal):
    tables = ("planrail_events", "planrail_excerpts", "planrail_pieces", "planrail_runs")
    return str(
        await journal.store.database.transact(lambda sql: [sql(f"SELECT * FROM {each}") for each in tables], "read")
    )


async def sends_its_history(run, task):
    return (await run.turn([*run.history, Message("user", task)])).content


async def quotes_its_history(run, task):
    return await run.model([Message("user", "\n".join([*(each.content for each in run.history), task]))])


class Shouting:
    def prepare(self, request):
        return replace(request, messages=[replace(each, content=f"{each.content}!") for each in request.messages])

    def process(self, reply):
        return reply


LATER_TURNS = {
    "auto": {},
    "run.history": {"strategy": sends_its_history},
    "quoted": {"strategy": quotes_its_history},
    "planner": {"planner": Shouting()},
    "excerpt": {"model": ScriptedModel(lambda request: "Well. " * 500, context_tokens=8000)},
}


@pytest.mark.parametrize("later", LATER_TURNS)
async def test_a_deleted_turn_is_gone_from_every_table_and_from_later_requests(journal, later):
    first = Agent(ScriptedModel(call("look_up", locker="zq9921"), "Noted as kx7714."), tools=[look_up], journal=journal)
    await first.run("My locker is zq9921", id="first", session="s")
    agent = first.replace(**{"model": ScriptedModel(lambda request: "Fine."), **LATER_TURNS[later]})
    for turn in range(4):
        await agent.run(f"Question {turn}", id=f"t{turn}", session="s")
    fork = await journal.fork("t3")
    assert "zq9921" in str(agent.model.requests[-1])

    await journal.delete(["first"])
    stored = await all_stored(journal)
    assert [each for each in SECRETS if each in stored] == []
    for run_id in ("t3", fork):
        reader = await journal.store.requests(run_id)
        assert "deleted" in str(reader.read(reader.calls[0]))
    await agent.run("Question 4", session="s")
    sent = str(agent.model.requests[-1])
    assert "Question 3" in sent and not any(each in sent for each in SECRETS)


async def test_a_turn_that_is_deleted_while_the_next_one_runs_is_not_stored_again(journal):
    async def delete_meanwhile(request):
        await journal.delete(["first"])
        return "Fine."

    agent = Agent(ScriptedModel("Noted.", delete_meanwhile), journal=journal)
    await agent.run("My locker is zq9921", id="first", session="s")
    assert (await agent.run("Hello", session="s")).status == "completed"
    assert "zq9921" not in await all_stored(journal)


async def test_a_later_turn_keeps_its_own_words_though_they_are_the_same(journal):
    agent = Agent(ScriptedModel(lambda request: "Hello to you, and welcome to our shop."), journal=journal)
    for run_id in "ab":
        await agent.run("Hello", id=run_id, session="s")
    await journal.delete(["a"])
    await agent.run("Bye", session="s")
    second, third = agent.model.requests[1:]
    assert third.messages[1] == second.messages[-1]


@pytest.mark.parametrize("strategy", ["auto", sends_its_history])
async def test_a_turn_stores_no_copy_of_the_earlier_ones(place, strategy):
    agent = Agent(ScriptedModel(lambda request: "Fine."), journal=place, strategy=strategy)
    await agent.run("My locker is zq9921", session="s")
    counts = []
    for turn in range(12):
        await agent.run(f"Question {turn}", session="s")
        counts.append((await all_stored(agent.journal)).count("zq9921"))
    assert counts[-1] == counts[0]
    agent.journal.close()


@tool(effect="read")
def patients(ward: str) -> list[dict]:
    """List a ward's patients."""
    return [{"id": f"{ward}-1", "diagnosis": f"{ward}okapi fever"}, {"id": f"{ward}-2", "diagnosis": "none"}]


@tool(effect="write", undo=lambda made: None)
def bill(patient: str) -> str:
    """Bill a patient."""
    return "ok"


@pytest.mark.parametrize("task", ["Bill the first of each ward, and mine", "Bill A-1, B-1 and mine"])
@pytest.mark.parametrize("way", ["calls", "program"])
async def test_later_approvals_lose_what_they_copied_from_a_deleted_turn_and_keep_the_rest(journal, way, task):
    ids = ["A-1", "B-1", "C-77"]
    billing = [call("bill", patient=each) for each in ids]
    program = "```python run\n" + "\n".join(f"bill({each!r})" for each in ids) + "\nanswer('Billed.')\n```"
    reads = [call("patients", ward="A"), "Seen.", call("patients", ward="B"), "Seen."]
    model = ScriptedModel(*reads, billing if way == "calls" else program, lambda request: "Billed.")
    agent = Agent(model, tools=[patients, bill], journal=journal)
    await agent.run("I am zq9921, patient C-77. List ward A", id="first", session="s")
    await agent.run("List ward B", session="s")
    waiting = await agent.run(task, session="s")
    assert "Aokapi" in "".join(question.text for question in waiting.questions)
    done = await agent.resume(waiting.id, answers={question.id: True for question in waiting.questions})
    assert (await agent.undo(done.id, ask=lambda question: True)).status == "completed"

    await journal.delete(["first"])
    stored = await all_stored(journal)
    assert ("Aokapi" in stored, "zq9921" in stored, await journal.runs(words="Aokapi")) == (False, False, [])
    view = RunView.fold(await journal.events(done.id))
    assert "Bokapi" in "".join(question.text for question in view.asked.values())
    assert [each.args["patient"] for each in view.calls.values()] == ids
    assert view.calls[list(view.calls)[1]].sources[0].record["id"] == "B-1"


async def test_a_turn_that_waits_can_be_answered_after_the_turn_that_it_cites_is_deleted(journal):
    model = ScriptedModel(call("patients", ward="A"), "Seen.", call("bill", patient="A-1"), "Billed.")
    agent = Agent(model, tools=[patients, bill], journal=journal)
    await agent.run("List ward A", id="first", session="s")
    waiting = await agent.run("Bill A-1", session="s")
    await journal.delete(["first"])
    result = await agent.resume(waiting.id, answers={waiting.questions[0].id: True})
    assert (result.status, len(result.changes), "Aokapi" in await all_stored(journal)) == ("completed", 1, False)
