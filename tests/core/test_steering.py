"""Words added to a run under way: no further write starts before the model has seen them."""

import asyncio
from itertools import pairwise

import pytest

from planrail import Agent, Guards, Limits, Message, Run, tool
from planrail.errors import ModelError, RunConflict, RunNotFound, ToolError, UsageError
from planrail.journal import RunView
from planrail.testing import ScriptedModel, call, replay
from tests.core.release import STOP, TARGETS, TASK, Release, calls_for, has_heard, plan_for, program_for

FOR_EACH = {"steps": [{"id": "all", "tool": "deploy", "for_each": TARGETS, "args": {"target": "{{item}}"}}]}
OPEN_STEP = {"steps": [*plan_for("staging")["steps"], {"id": "b", "tool": "deploy", "description": "Go to prod"}]}

WAYS = {
    "tool loop": ("react", calls_for(*TARGETS)),
    "auto with calls": ("auto", calls_for(*TARGETS)),
    "auto with a program": ("auto", program_for(*TARGETS)),
    "program": ("program", program_for(*TARGETS)),
    "program that catches": (
        "program",
        f"```python\nfor each in {TARGETS}:\n    try:\n        deploy(each)\n    except Exception:\n        pass\n```",
    ),
    "plan": ("plan", plan_for(*TARGETS)),
    "plan with for_each": ("plan", FOR_EACH),
    "plan with an open step": ("plan", OPEN_STEP),
}


def yes(question):
    return True


def kinds(result):
    return [finding.kind for finding in result.findings]


@pytest.mark.parametrize("approve", [False, True])
@pytest.mark.parametrize(("strategy", "reply"), WAYS.values(), ids=WAYS)
async def test_no_further_write_starts_and_the_model_answers_the_steer(strategy, reply, approve):
    release = Release(approve=approve)
    agent = release.agent(release.until_steered(reply), strategy=strategy, limits=Limits(replans=0))
    asked = []

    result = await agent.run(TASK, id="r", ask=lambda question: asked.append(question) or True)

    assert (release.deployed, result.status, result.output) == (["staging"], "completed", "Stopped.")
    assert len(release.model.requests) == 2
    assert len(asked) == approve
    assert "unread_steer" not in kinds(result)
    assert replay(agent, "r").output == "Stopped."


@pytest.mark.parametrize(("strategy", "write"), [("react", calls_for), ("program", program_for), ("plan", plan_for)])
async def test_what_is_still_wanted_is_approved_afresh_and_then_runs(strategy, write):
    release = Release(approve=True)
    agent = release.agent(write(*TARGETS), write("canary"), "Deployed.", strategy=strategy)

    result = await agent.run(TASK, id="r")
    questions = 0
    while result.status == "waiting":
        questions += 1
        result = await agent.resume("r", answers={result.questions[0].id: True})

    assert (release.deployed, result.output, questions) == (["staging", "canary"], "Deployed.", 2)
    assert replay(agent, "r").output == "Deployed."


@pytest.mark.parametrize(("strategy", "write"), [("react", calls_for), ("program", program_for), ("plan", plan_for)])
@pytest.mark.parametrize("answer_first", [False, True])
async def test_a_yes_approves_nothing_once_there_is_a_steer(strategy, write, answer_first):
    release = Release(approve=True, during=None)
    agent = release.agent(release.until_steered(write("prod")), strategy=strategy)
    answers = {each.id: True for each in (await agent.run(TASK, id="r")).questions}

    if answer_first:
        await agent.journal.answer("r", answers)
    await release.steer()
    assert (await agent.journal.summary("r")).status == "queued"
    assert RunView.fold(await agent.journal.events("r")).questions == []
    result = await agent.resume("r", answers=answers)

    assert (release.deployed, result.output) == ([], "Stopped.")


async def test_a_withdrawn_call_is_no_refusal_and_may_be_proposed_again():
    release = Release(approve=True, during=None)
    agent = release.agent(calls_for("prod"), calls_for("prod"), "Deployed.")
    old = (await agent.run(TASK, id="r")).questions[0]

    await release.steer("Tell me when it is done")
    new = (await agent.resume("r", answers={old.id: True})).questions[0]
    assert (release.deployed, new.text) == ([], old.text)
    result = await agent.resume("r", answers={new.id: True})

    assert (release.deployed, result.findings) == (["prod"], [])


@pytest.mark.parametrize("goes_on_to_say_yes", [False, True])
async def test_a_steer_withdraws_the_approval_that_a_callback_is_showing(goes_on_to_say_yes):
    release = Release(approve=True, during=None)

    async def ask(question):
        await release.steer()
        return goes_on_to_say_yes or await asyncio.Event().wait()

    result = await release.agent(release.until_steered(calls_for("prod"))).run(TASK, id="r", ask=ask)

    assert (release.deployed, result.output) == ([], "Stopped.")


async def test_a_steer_just_as_the_run_begins_to_wait_is_acted_on():
    release = Release(approve=True, during=None)

    async def ask(question):
        await release.steer()

    result = await release.agent(release.until_steered(calls_for("prod"))).run(TASK, id="r", ask=ask)

    assert (result.status, result.output) == ("completed", "Stopped.")


async def test_a_steer_after_the_last_check_still_stops_the_write():
    release = Release(during=None)

    async def check(name, args):
        await release.steer()

    agent = release.agent(release.until_steered(calls_for("prod")), guards=Guards(before_call=[check]))

    assert ((await agent.run(TASK, id="r")).output, release.deployed) == ("Stopped.", [])


@pytest.mark.parametrize("strategy", ["react", "auto", "program"])
async def test_a_steer_during_the_last_model_call_is_answered_and_the_draft_withdrawn(strategy):
    release = Release()

    async def slow(request):
        await release.steer("In French, please")
        return "Hello."

    agent = release.agent(slow, "Bonjour.", strategy=strategy)
    shown = ""
    async with agent.stream("Greet me", id="r") as stream:
        events = [event async for event in stream]
    for event in (each for each in events if each.type == "text_delta"):
        shown = "" if event.channel == "reset" else shown + event.text

    first, second = release.model.requests
    assert list(second.messages) == [*first.messages, Message("user", "In French, please")]
    assert (stream.result.output, shown) == ("Bonjour.", "Bonjour.")
    assert [event.text for event in events if event.type == "steered"] == ["In French, please"]
    assert replay(agent, "r").output == "Bonjour."


@pytest.mark.parametrize(("strategy", "write"), [("program", program_for), ("plan", plan_for)])
async def test_a_steer_during_the_last_write_is_answered(strategy, write):
    release = Release()
    agent = release.agent(release.until_steered(write("staging")), strategy=strategy)

    assert (await agent.run(TASK, id="r")).output == "Stopped."
    assert replay(agent, "r").output == "Stopped."


@pytest.mark.parametrize("targets", [["staging"], TARGETS])
async def test_a_program_that_was_steered_goes_on_in_the_same_conversation(targets):
    release = Release()
    agent = release.agent(program_for(*targets), program_for("canary"), strategy="auto")

    result = await agent.run(TASK, id="r")

    first, second = (list(each.messages) for each in release.model.requests)
    assert (second[: len(first)], second[-1].content) == (first, STOP)
    assert (release.deployed, result.output) == (["staging", "canary"], "Deployed.")
    assert replay(agent, "r").output == "Deployed."


async def test_a_steer_while_the_answer_is_checked_is_answered():
    release = Release()

    async def check(answer):
        if answer == "Hello." and not RunView.fold(await agent.journal.events("r")).steers:
            await release.steer()

    agent = release.agent(release.until_steered("Hello."), guards=Guards(after_answer=[check]))

    assert (await agent.run("Greet me", id="r")).output == "Stopped."


async def test_each_request_starts_with_the_one_before_also_across_resumes():
    release = Release(approve=True, words="Take your time")
    agent = release.agent(*(calls_for(each) for each in ["staging", "canary", "canary", "prod"]), "Deployed.")

    result = await agent.run(TASK, id="r")
    result = await agent.resume("r", answers={result.questions[0].id: True})
    await release.steer("And carry on")
    while (result := await agent.resume("r")).questions:
        await agent.journal.answer("r", {result.questions[0].id: True})

    sent = [list(each.messages) for each in release.model.requests]
    assert release.deployed == TARGETS
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(sent))
    assert [each.content for each in sent[-1] if each.role == "user"][1:] == ["Take your time", "And carry on"]


async def test_a_value_in_a_steer_is_the_users():
    release = Release(words="Use cluster EU-4471 next")
    agent = release.agent(calls_for("staging"), calls_for("EU-4471"), "Deployed.")

    result = await agent.run(TASK, id="r")

    assert (release.deployed, result.findings) == (["staging", "EU-4471"], [])
    assert [source.origin for source in result.calls[-1].sources] == ["user"]


async def test_a_run_can_be_steered_before_it_starts():
    release = Release()
    agent = release.agent(release.until_steered(calls_for("prod")))
    heard = []

    await agent.submit(TASK, id="r")
    await release.steer()
    result = await agent.resume("r", on_event=heard.append)

    assert (result.output, [each.type for each in heard[:2]]) == ("Stopped.", ["run_started", "steered"])


async def test_a_steer_that_cannot_be_taken_is_refused_with_the_reason():
    agent = Release().agent("Hello.")
    await agent.run("Greet me", id="r", session="s")

    with pytest.raises(RunConflict, match=r"has ended \(completed\).*new turn of the session 's'"):
        await agent.steer("r", STOP)
    with pytest.raises(RunNotFound):
        await agent.steer("other", STOP)
    for text in (" ", None, "x" * 100_001):
        with pytest.raises(UsageError):
            await agent.steer("r", text)
    assert RunView.fold(await agent.journal.events("r")).steers == []


async def test_a_nested_agent_and_its_caller_both_hear_it():
    release = Release()
    inner = ScriptedModel(release.until_steered(calls_for(*TARGETS)))
    helper = Agent(inner, name="ops", tools=[release.deploy], strategy="react")
    first = [call("ops", task=TASK), call("deploy", target="prod")]
    agent = release.agent(release.until_steered(first), tools=[helper, release.deploy])

    result = await agent.run(TASK, id="r")

    assert (release.deployed, result.output, has_heard(inner.requests[-1])) == (["staging"], "Stopped.", True)


async def test_a_subtask_that_starts_later_hears_it():
    release = Release()
    split = {"subtasks": [{"id": "a", "task": "Do staging"}, {"id": "b", "task": "Do prod", "after": ["a"]}]}

    def reply(request):
        if has_heard(request):
            return "Stopped."
        return split if request.purpose == "split" else calls_for("staging")

    agent = release.agent(reply, strategy="decompose")

    assert ((await agent.run(TASK, id="r")).output, release.deployed) == ("Stopped.", ["staging"])
    assert any(has_heard(each) and "Do prod" in each.messages[-2].content for each in release.model.requests)


async def test_one_branch_hearing_it_does_not_free_the_writes_of_another():
    release = Release(during=None)
    proposed, heard = asyncio.Event(), asyncio.Event()

    async def flow(run, task):
        async def writer(run):
            said = await run.turn(run.prompt(task), tools=["deploy"])
            proposed.set()
            await heard.wait()
            return (await run.calls(said.calls))[0].is_error

        async def talker(run):
            await proposed.wait()
            await release.steer()
            await run.model("Anything new?")
            heard.set()

        return await run.parallel({"writer": writer, "talker": talker})

    result = await release.agent(release.until_steered(calls_for("prod")), strategy=flow).run(TASK, id="r")

    assert (release.deployed, result.output["writer"]) == ([], True)


async def in_order(run: Run, task: str) -> str:
    for target in TARGETS:
        await run.tool("deploy", {"target": target})
    return "Deployed."


async def at_once(run: Run, task: str) -> str:
    await run.parallel({each: lambda run, each=each: run.tool("deploy", {"target": each}) for each in TARGETS})
    return "Deployed."


@pytest.mark.parametrize("flow", [in_order, at_once])
async def test_the_model_is_asked_about_each_write_of_a_workflow(flow):
    release = Release()

    def judge(request):
        assert has_heard(request)
        return {"value": "hold" if 'target="prod"' in request.messages[-2].content else "run"}

    agent = release.agent(judge, strategy=flow)
    result = await agent.run(TASK, id="r")

    assert (release.deployed, result.status) == (["staging", "canary"], "partial")
    assert result.error == "The run stopped, because you sent a new message."
    assert replay(agent, "r").output == result.output


@pytest.mark.parametrize("reply", [ModelError("down"), lambda request: "Sure thing!"])
async def test_a_workflow_writes_no_more_without_a_clear_word_from_the_model(reply):
    release = Release()

    async def flow(run, task):
        try:
            return await in_order(run, task)
        except ToolError as error:
            return error.code

    result = await release.agent(reply, strategy=flow).run(TASK, id="r")

    assert (release.deployed, result.output) == (["staging"], "steered")


async def test_a_tool_called_by_a_model_that_has_heard_makes_its_own_calls_unasked():
    release = Release()

    @tool
    async def finish(run: Run) -> str:
        """Deploy the canary."""
        return await run.tool("deploy", {"target": "canary"})

    agent = release.agent(calls_for("staging"), call("finish"), "Done.", tools=[release.deploy, finish])

    assert ((await agent.run(TASK, id="r")).output, release.deployed) == ("Done.", ["staging", "canary"])


ROUTINE = '''
def roll_out() -> str:
    """Deploy everywhere."""
    for each in ["staging", "canary", "prod"]:
        deploy(each)
    return "Deployed."
'''


@pytest.fixture
def routines(tmp_path):
    (tmp_path / "routines.py").write_text(ROUTINE)
    return tmp_path / "routines.py"


@pytest.mark.parametrize("plan", [plan_for(*TARGETS), {"steps": [{"id": "a", "tool": "roll_out", "args": {}}]}])
async def test_a_run_with_no_model_stops_and_says_that_nobody_read_the_steer(plan, routines):
    release = Release()

    result = await release.agent(routines=routines).run(TASK, id="r", plan=plan)

    assert (release.deployed, result.status, release.model.requests) == (["staging"], "partial", [])
    assert result.error.startswith("The run stopped, because you sent a new message.")
    assert STOP in next(each.message for each in result.findings if each.kind == "unread_steer")


async def test_a_routine_that_a_small_model_chose_stops_and_the_planner_takes_over(routines):
    release = Release(approve=True)
    planner = ScriptedModel("Stopped.")
    agent = release.agent("roll_out()", strategy="auto", routines=routines, planning_model=planner)

    result = await agent.run("Deploy everywhere", id="r", ask=yes)

    assert (release.deployed, result.output, has_heard(planner.requests[0])) == (["staging"], "Stopped.", True)
    assert replay(agent, "r").output == "Stopped."


async def test_an_atomic_run_that_a_steer_stops_is_rolled_back():
    release = Release()
    deploy = tool(release.deploy.fn, effect="write", approve=False, undo=lambda made: release.deployed.clear())

    result = await release.agent(tools=[deploy]).run(TASK, id="r", plan=plan_for(*TARGETS), atomic=True)

    assert (result.status, release.deployed) == ("partial", [])


async def test_a_declined_call_is_asked_about_again_after_a_steer():
    release = Release(approve=True, during=None)

    async def change_of_mind(request):
        await release.steer("On second thoughts, do it")
        return "Not deployed."

    answers = iter([False, True])
    agent = release.agent(calls_for("prod"), change_of_mind, calls_for("prod"), "Deployed.")

    await agent.run(TASK, id="r", ask=lambda question: next(answers))

    assert release.deployed == ["prod"]


async def test_a_later_turn_sees_the_steer_once_and_may_use_its_values():
    release = Release(words="My cluster is EU-4471")
    agent = release.agent(calls_for("staging"), "Noted.", calls_for("EU-4471"), "Deployed.")
    await agent.run(TASK, id="r", session="s")

    result = await agent.run("Now deploy to my cluster", session="s")

    assert [each.content for each in release.model.requests[-1].messages].count("My cluster is EU-4471") == 1
    assert (release.deployed, result.findings) == (["staging", "EU-4471"], [])


async def test_a_later_turn_sees_a_steer_that_no_model_read():
    release = Release()
    agent = release.agent("It stopped.")
    await agent.run(TASK, id="r", session="s", plan=plan_for(*TARGETS))

    await agent.run("What happened?", session="s")

    assert has_heard(release.model.requests[0])


async def test_a_steer_outlasts_compaction():
    release = Release()
    read = tool(lambda page: f"Page {page}. " + "words " * 600, name="read", description="Read.", effect="read")
    reads = [call("read", page=page) for page in range(12)]
    agent = release.agent(calls_for("staging"), *reads, "Done.", tools=[release.deploy, read])
    release.model.context_tokens = 5000

    await agent.run(TASK, id="r")

    assert any(each.purpose == "summary" for each in release.model.requests)
    assert all(has_heard(each) for each in release.model.requests[1:] if each.purpose == "act")


async def test_the_agent_that_takes_over_hears_it_once():
    release = Release()
    ops = Agent(ScriptedModel("Stopped."), name="ops")
    agent = release.agent(calls_for("staging"), call("transfer_to_ops"), name="desk", handoffs=[ops])

    assert (await agent.run(TASK, id="r")).output == "Stopped."
    assert sum(each.content.count(STOP) for each in ops.model.requests[0].messages) == 1
