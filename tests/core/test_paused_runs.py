"""A process goes on from where it left a run waiting, and that changes nothing but the cost."""

import asyncio
import os
import random
import subprocess
import sys
import time
from contextvars import ContextVar
from pathlib import Path

import pytest

from planrail import Agent, Guards, Limits, Reject, Run, tool
from planrail.errors import UsageError
from planrail.journal import Journal, shelf
from planrail.journal.sqlite import SqliteDatabase
from planrail.journal.store import Store
from planrail.runtime.state import State
from planrail.testing import ScriptedModel, call
from tests.core.shop import plan, step

TASK = "Pay 12 on INV-0, REF-0 and the ones after them."
CHAIN = "last = 'INV-0'\nfor _ in range(5):\n    last = pay(last, 12)\n"
ROUTINE = '''def pay_five(last: str) -> str:
    """Pay five from {last}."""
    for _ in range(5):
        last = pay(last, 12)
    return "Done."
'''
FIVE = [f"INV-{n}" for n in range(5)]
CALLER = ContextVar("caller", default="nobody")


def program(source):
    return lambda request: f"```python run\n{source}answer('Done.')\n```" if len(request.messages) < 3 else "Stopped."


def loop(*firsts):
    def reply(request):
        results = [each.content for each in request.messages if each.role == "tool"]
        latest = results[-len(firsts) :] or firsts
        if len(results) == 5 * len(firsts) or any(len(each) != 5 for each in latest):
            return "Done."
        return [call("pay", row=each, amount=12) for each in latest]

    return reply


def once(reply):
    return lambda request: reply if len(request.messages) < 3 else "Done."


def chain(name, first):
    rows = [first, *(f"{{{{{name}{n}}}}}" for n in range(4))]
    return [step(f"{name}{n}", "pay", row=row, amount=12) for n, row in enumerate(rows)]


class Bank:
    def __init__(self, folder):
        self.folder = folder
        self.paid = []
        self.callers = []

    @tool(effect="write")
    def pay(self, row: str, amount: float) -> str:
        """Pay a row, and give the id of the next."""
        self.paid.append(row)
        self.callers.append(CALLER.get())
        return f"{row[:4]}{int(row[4:]) + 1}"

    @tool(effect="read")
    async def confirm(self, run: Run, row: str) -> str:
        """Have the user confirm a row."""
        await run.ask(f"Who owes {row}?")
        return f"{row[:4]}{int(row[4:]) + 1}"

    def agent(self, reply, **options):
        options.setdefault("tools", [self.pay, self.confirm])
        options.setdefault("journal", self.folder / "runs.db")
        return Agent(ScriptedModel(reply), **options)

    def elsewhere(self, reply):
        """It shares nothing with the others but the journal's file, as in another process."""
        return self.agent(reply, journal=Journal(Store(SqliteDatabase(str(self.folder / "runs.db")))))

    async def start(self, shape, **options):
        self.folder.mkdir(exist_ok=True)
        (self.folder / "routines.py").write_text(ROUTINE)
        routines = self.folder / "routines.py"
        asking = CHAIN.replace("    last =", "    ask(f'Who owes {last}?')\n    last =")
        clerk = self.agent(loop("INV-0"), name="clerk")
        agent, given = {
            "program": (self.agent(program(CHAIN)), None),
            "program that asks": (self.agent(program(asking)), None),
            "tool that asks": (self.agent(program(CHAIN.replace("pay(last, 12)", "confirm(last)"))), None),
            "loop": (self.agent(loop("INV-0")), None),
            "two calls a turn": (self.agent(loop("INV-0", "REF-0")), None),
            "plan": (self.agent(once(plan(*chain("a", "INV-0"), output="Done."))), None),
            "two chains": (self.agent("Done."), plan(*chain("a", "INV-0"), *chain("b", "REF-0"), output="Done.")),
            "routine": (self.agent("Done.", routines=routines), plan(step("r", "pay_five", last="INV-0"), output="Ok")),
            "agent": (self.agent(once(call("clerk", task=TASK)), tools=[clerk]), None),
        }[shape]
        return agent, await agent.run(TASK, id="r", plan=given, **options)

    async def paused(self, shape="program", **options):
        """A run that has paid two rows, and is paused."""
        agent, result = await self.start(shape, **options)
        while len(self.paid) < 2:
            result = await agent.resume("r", answers=yes(result))
        return agent, result


SHAPES = ["program", "program that asks", "tool that asks", "loop", "two calls a turn", "plan", "two chains"]
SHAPES += ["routine", "agent"]


@pytest.fixture
def bank(tmp_path):
    yield Bank(tmp_path)
    shelf.SHELF.clear()


@pytest.fixture
def replays(monkeypatch):
    """Holds an entry for each attempt that read its run from the start."""
    found = []
    start = State.__init__
    monkeypatch.setattr(State, "__init__", lambda *args, **kwargs: found.append(start(*args, **kwargs)))
    return found


def yes(result):
    return {question.id: "Ana" if question.kind == "value" else True for question in result.questions}


async def finish(agent, result):
    while result.questions:
        result = await agent.resume(result.id, answers=yes(result))
    return result


def children():
    return {pid for file in Path("/proc/self/task").glob("*/children") for pid in file.read_text().split()}


@pytest.mark.parametrize("shape", SHAPES)
async def test_a_run_is_replayed_once_however_often_it_waits(bank, replays, shape):
    result = await finish(*await bank.start(shape))

    assert result.status == "completed"
    assert [row for row in bank.paid if row.startswith("INV")] == ([] if shape == "tool that asks" else FIVE)
    assert len(replays) == 2


async def history(folder, shape, seed):
    """All that a user sees of a run that gets random answers, and all that it stores."""
    bank = Bank(folder)
    chance = random.Random(seed)
    agent, result = await bank.start(shape)
    results = [result]
    while result.questions:
        question = chance.choice(sorted(result.questions, key=lambda each: each.id))
        choices = [True] * 12 + [False, Reject("Not now.")]
        if question.kind == "approve":
            choices += ["always", question.data["args"] | {"amount": 11}, {"amount": "much"}]
        answers = {question.id: "Ana" if question.kind == "value" else chance.choice(choices)}
        if chance.random() < 0.3:
            await agent.journal.answer("r", answers)
            answers = {}
        results.append(result := await agent.resume("r", answers=answers))
    seen = [
        (
            (each.status, each.output, each.findings, sorted(question.text for question in each.questions)),
            (each.usage.model_calls, each.usage.tool_calls, sorted(change.key for change in each.changes)),
            sorted((made.key, made.state) for made in each.calls),
            sorted(message.content for message in each.messages),
        )
        for each in results
    ]
    return sorted(bank.paid), seen, sorted((each.type, each.key) for each in await agent.journal.events("r"))


@pytest.mark.parametrize("shape", SHAPES)
async def test_going_on_gives_what_a_replay_gives(bank, monkeypatch, shape):
    seeds = range(int(os.environ.get("PLANRAIL_TEST_SEEDS", "2")))
    kept = [await history(bank.folder / f"kept{seed}", shape, seed) for seed in seeds]
    monkeypatch.setattr(shelf, "MAX_KEPT_RUNS", 0)

    assert kept == [await history(bank.folder / f"replayed{seed}", shape, seed) for seed in seeds]


async def test_a_run_that_went_on_elsewhere_is_not_paid_again(bank):
    agent, result = await bank.paused()
    later = await bank.elsewhere("unused").resume("r", answers=yes(result))

    assert (await agent.resume("r", answers=yes(result))).questions == later.questions
    assert (await finish(agent, later)).status == "completed"
    assert bank.paid == FIVE


async def test_an_answer_stored_elsewhere_needs_no_replay(bank, replays):
    agent, result = await bank.paused()
    await bank.elsewhere("unused").journal.answer("r", {result.questions[0].id: False})

    assert (await agent.resume("r")).status == "partial"
    assert (bank.paid, len(replays)) == (FIVE[:2], 2)


async def test_an_atomic_run_that_was_cancelled_elsewhere_pays_no_more(bank):
    bank.pay = tool(bank.pay.fn, effect="write", undo=lambda made: bank.paid.remove(made.args["row"]))
    agent, _ = await bank.paused(atomic=True)
    await bank.elsewhere("unused").journal.cancel("r")

    assert (await agent.resume("r")).status == "cancelled"
    assert bank.paid == []


async def test_a_new_run_under_a_deleted_runs_id_starts_afresh(bank):
    agent, _ = await bank.paused()
    other = bank.elsewhere(program(CHAIN.replace("INV", "REF")))
    await other.journal.delete(["r"])
    result = await other.run(TASK, id="r")
    for _ in range(2):
        result = await other.resume("r", answers=yes(result))

    await finish(agent, result)

    assert bank.paid == [*FIVE[:2], *(f"REF-{n}" for n in range(5))]


async def test_a_newer_turn_still_withdraws_the_approval(bank):
    agent, result = await bank.paused(session="s")
    await bank.elsewhere("Fine.").submit("Pay no more.", session="s")

    assert (await agent.resume("r", answers=yes(result))).status == "cancelled"
    assert bank.paid == FIVE[:2]


async def test_a_steer_from_elsewhere_withdraws_the_approval(bank):
    agent, _ = await bank.paused()
    await bank.elsewhere("unused").steer("r", "Pay no more.")

    assert (await agent.resume("r")).output == "Stopped."
    assert bank.paid == FIVE[:2]


@pytest.mark.parametrize(("rows", "copies"), [(10, [True] * 5), (10_000, [True, True, True, False, True])])
async def test_much_data_is_not_copied_for_each_write_that_comes_alone(bank, rows, copies):
    data = f"data = [{{'text': f'row {{n}}'}} for n in range({rows})]\n"
    agent = bank.agent(program(f"{data}{CHAIN}for row in ['REF-0', 'REF-7']:\n    pay(row, 12)\n"))
    asked = []

    await agent.run(f"{TASK} And REF-7.", ask=lambda question: asked.append(question.data) or True)

    reasons = [[gap["reason"] for gap in each.get("incomplete", ())] for each in asked]
    assert ["unseen" not in each for each in reasons[:5]] == copies
    listed = [[made["args"]["row"] for made in each["calls"]] for each in asked]
    assert listed == [["INV-0", "REF-0", "REF-7"], *([row] for row in FIVE[1:])]
    assert bank.paid == [*FIVE, "REF-0", "REF-7"]


async def test_another_agent_resumes_with_its_own_tools_and_limits(bank):
    agent, result = await bank.paused("loop")
    other = Bank(bank.folder)
    result = await agent.replace(tools=[other.pay]).resume("r", answers=yes(result))
    result = await agent.resume("r", answers=yes(result))
    agent.limits = Limits(tool_calls=4)

    assert (await agent.resume("r", answers=yes(result))).status == "partial"
    assert (bank.paid, other.paid) == (["INV-0", "INV-1", "INV-3"], ["INV-2"])


async def test_a_call_that_waited_counts_once_against_the_limit(bank):
    agent = bank.agent(loop("INV-0"), limits=Limits(tool_calls=5))

    assert (await finish(agent, await agent.run(TASK))).status == "completed"


async def test_checks_run_again_after_the_answer(bank):
    frozen = []
    agent = bank.agent(loop("INV-0"), guards=Guards(before_call=[lambda name, args: "Frozen." if frozen else None]))
    result = await agent.run(TASK)
    result = await agent.resume(result.id, answers=yes(result))
    frozen.append(True)

    await agent.resume(result.id, answers=yes(result))

    assert bank.paid == ["INV-0"]


async def test_a_resume_has_its_own_context_listener_and_ask(bank, replays):
    CALLER.set("first")
    agent, _ = await bank.paused("routine")
    CALLER.set("second")
    heard = []

    result = await agent.resume("r", ask=lambda question: True, on_event=heard.append)

    assert (result.status, len(replays)) == ("completed", 2)
    assert bank.callers == ["first"] * 2 + ["second"] * 3
    assert (heard[0].type, heard[-1].type) == ("run_resumed", "run_ended")


async def test_changing_a_result_does_not_change_the_run(bank):
    agent, result = await bank.paused("loop")
    result.questions[0].data["args"]["row"] = "INV-9"
    for made in result.calls:
        made.args["row"] = "INV-9"

    result = await finish(agent, result)

    assert bank.paid == [made.args["row"] for made in result.calls] == FIVE


async def test_an_answer_that_does_not_fit_loses_nothing(bank):
    agent, result = await bank.paused()
    with pytest.raises(UsageError, match=result.questions[0].id):
        await agent.resume("r", answers={"q0": True})

    assert (await finish(agent, result)).status == "completed"
    assert bank.paid == FIVE


async def test_a_users_strategy_leaves_its_blocks_whenever_it_waits(bank):
    lock = asyncio.Lock()

    async def workflow(run, task):
        async with lock:
            for row in FIVE:
                await run.calls([call("pay", row=row, amount=12)])
        return "Done."

    agent = bank.agent("unused", strategy=workflow)
    result = await agent.run(f"Pay 12 on {' '.join(FIVE)}.")
    while result.questions:
        assert not lock.locked()
        result = await agent.resume(result.id, answers=yes(result))
    assert bank.paid == FIVE


@pytest.mark.parametrize("shape", ["routine", "two chains"])
def test_each_resume_may_have_another_event_loop(bank, replays, shape):
    agent, result = asyncio.run(bank.start(shape))
    while result.questions:
        result = asyncio.run(agent.resume("r", answers=yes(result)))
        result = agent.resume_sync("r", answers=yes(result))

    assert (result.status, len(replays)) == ("completed", 2)


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
@pytest.mark.parametrize("end", ["time", "number", "size", "cancel", "delete", "close"])
async def test_a_paused_run_has_no_task_and_gives_up_its_sandbox(bank, monkeypatch, caplog, end):
    before = children()
    bounds = {"time": ("KEEP_SECONDS", 0.3), "number": ("MAX_KEPT_RUNS", 1), "size": ("MAX_KEPT_CHARS", 100)}
    if end in bounds:
        monkeypatch.setattr(shelf, *bounds[end])
    agent, result = await bank.paused("routine")
    assert asyncio.all_tasks() == {asyncio.current_task()}
    assert end in ("time", "size") or children() - before

    if end == "number":
        await Bank(bank.folder / "other").paused("loop")
    elif end == "close":
        agent.journal.close()
    elif end in ("cancel", "delete"):
        await getattr(agent.journal, end)("r")
    deadline = time.monotonic() + (10 if end == "time" else 0)
    while children() - before and time.monotonic() < deadline:
        await asyncio.sleep(0.05)

    assert not children() - before and not caplog.records
    if end not in ("cancel", "delete"):
        await finish(agent, result)
        assert bank.paid == FIVE


def test_a_process_exits_quietly_with_a_paused_run(bank):
    script = "import asyncio, pathlib, sys; from tests.core.test_paused_runs import Bank; "
    script += "asyncio.run(Bank(pathlib.Path(sys.argv[1])).paused())"
    command = [sys.executable, "-c", script, str(bank.folder)]

    done = subprocess.run(command, capture_output=True, text=True, timeout=25, cwd=Path(__file__).parents[2])

    assert (done.returncode, done.stderr) == (0, "")
    assert bank.agent("unused").resume_sync("r", ask=lambda question: True).status == "completed"
    assert bank.paid == FIVE[2:]
