"""`Agent.undo` and atomic runs."""

import asyncio
import threading

import pytest

from planrail import Agent, Guards, Limits, Run, ToolError, tool
from planrail.a2a import RemoteAgent, serve
from planrail.errors import ModelError, RunConflict, UsageError
from planrail.export import export_plan
from planrail.journal import RunView
from planrail.testing import ScriptedModel, call, replay


def yes(question):
    return True


def never(question):
    raise AssertionError(f"Nothing should be asked: {question.text}")


class Airline:
    def __init__(self):
        self.seats = []
        self.released = []
        self.faults = {}
        """What the release of a seat raises, once."""

    def release(self, call):
        seat = call.args["seat"]
        assert call.value in ({"booking": f"B-{seat}"}, None)
        if fault := self.faults.pop(seat, None):
            raise fault
        self.seats.remove(seat)
        self.released.append(seat)

    @tool(effect="write", undo=release, approve=False)
    def reserve(self, seat: str) -> dict:
        """Reserve a seat."""
        self.seats.append(seat)
        return {"booking": f"B-{seat}"}

    @tool(effect="write", approve=False)
    def mail(self) -> str:
        """Send the tickets."""
        return "sent"

    @tool(effect="write")
    def charge(self) -> str:
        """Charge the card."""
        raise ToolError("The card was declined.")

    def agent(self, *replies, **options):
        options = {"strategy": "react" if replies else steps, "journal": ":memory:", "tools": [], **options}
        options["tools"] = [self.reserve, self.mail, self.charge, *options["tools"]]
        return Agent(ScriptedModel(*replies), **options)


async def steps(run, task):
    """Each word is a seat, or a tool's name, or "ask" or "fail"."""
    for word in task.split():
        if word == "ask":
            await run.ask("Go on?")
        elif word == "fail":
            raise RuntimeError("The printer is on fire.")
        elif word[0].isdigit():
            await run.tool("reserve", {"seat": word})
        else:
            await run.tool(word)
    return "Booked."


@pytest.fixture
def airline():
    return Airline()


def messages(result, kind):
    return [finding.message for finding in result.findings if finding.kind == kind]


async def test_one_approval_undoes_every_write_latest_first_and_only_once(airline):
    agent = airline.agent()
    run = await agent.run("1A 2B 3C")
    asked = []
    undo = await agent.undo(run.id, ask=lambda question: asked.append(question) or True)

    assert undo.status == "completed" and airline.released == ["3C", "2B", "1A"]
    assert [[each["args"]["seat"] for each in question.data["calls"]] for question in asked] == [["3C", "2B", "1A"]]
    again = await agent.undo(run.id, ask=never)
    assert again.output == "There was nothing to undo." and len(airline.released) == 3
    stored = await agent.resume(run.id)
    assert (stored.status, stored.output) == ("completed", "Booked.") and messages(stored, "undone")
    assert all(each.undone for each in stored.calls) and replay(agent, run.id).output == "Booked."


async def test_a_rejected_undo_changes_nothing_and_the_run_can_go_on(airline):
    agent = airline.agent()
    run = await agent.run("1A ask 2B")
    undo = await agent.undo(run.id, ask=lambda question: False)

    assert undo.status == "cancelled" and "rejected" in undo.error and airline.seats == ["1A"]
    assert (await agent.resume(run.id, ask=yes)).status == "completed"
    assert (await agent.undo(run.id, ask=yes)).status == "completed" and airline.seats == []


async def test_a_waiting_undo_is_finished_by_another_agent(airline, tmp_path):
    run = await airline.agent(journal=tmp_path / "runs.db").run("1A")
    undo = await airline.agent(journal=tmp_path / "runs.db").undo(run.id)
    assert undo.status == "waiting" and airline.seats == ["1A"]

    done = await airline.agent(journal=tmp_path / "runs.db").resume(undo.id, answers={undo.questions[0].id: True})
    assert done.status == "completed" and airline.seats == []


async def test_an_approval_does_not_cover_a_run_that_has_gone_on(airline):
    agent = airline.agent()
    run = await agent.run("1A ask 2B")
    undo = await agent.undo(run.id)
    await agent.resume(run.id, ask=yes)

    late = await agent.resume(undo.id, answers={undo.questions[0].id: True})
    assert [len(question.data["calls"]) for question in late.questions] == [2] and airline.seats == ["1A", "2B"]


async def test_nothing_is_undone_if_the_run_goes_on_while_a_person_decides(airline):
    async def decide_late(question):
        await agent.resume(run.id, ask=yes)
        return True

    agent = airline.agent()
    run = await agent.run("1A ask 2B")
    late = await agent.undo(run.id, ask=decide_late)
    assert late.status == "failed" and "gone on" in late.error and airline.seats == ["1A", "2B"]


async def test_two_undos_at_once_undo_each_write_once(airline):
    agent = airline.agent()
    run = await agent.run("1A 2B")
    outcomes = await asyncio.gather(*(agent.undo(run.id, ask=yes) for _ in range(2)), return_exceptions=True)

    assert sorted(type(each).__name__ for each in outcomes) == ["Result", "RunConflict"]
    assert airline.released == ["2B", "1A"]


async def test_an_undo_says_what_it_left_and_a_second_tries_only_that(airline):
    agent = airline.agent()
    run = await agent.run("1A 2B 3C 4D 5E mail")
    airline.faults = {seat: ToolError("The desk is closed.", transient=True) for seat in ("2B", "3C", "4D", "5E")}
    first = await agent.undo(run.id, ask=yes)

    assert first.status == "partial" and airline.released == ["1A"]
    assert "mail() cannot be undone" in first.output and len(messages(first, "not_undone")) == 5
    second = await agent.undo(run.id, ask=yes)
    assert airline.released == ["1A", "5E", "4D", "3C", "2B"] and len(messages(second, "not_undone")) == 1


@pytest.mark.parametrize(("answer", "released"), [("done", ["1A"]), ("retry", ["2B", "1A"]), ("skip", ["1A"])])
async def test_an_undo_whose_outcome_is_unknown_is_asked_about(airline, answer, released):
    agent = airline.agent()
    run = await agent.run("1A 2B")
    airline.faults["2B"] = ConnectionResetError()
    undo = await agent.undo(run.id, ask=lambda question: question.kind == "plan" or None)

    assert [question.kind for question in undo.questions] == ["outcome"] and airline.released == []
    done = await agent.undo(run.id, ask=lambda question: answer)
    assert airline.released == released and done.status == ("partial" if answer == "skip" else "completed")


@pytest.mark.parametrize(("answer", "undos"), [("done", 1), ("skip", 0)])
async def test_a_write_whose_outcome_is_unknown_is_undone_only_if_it_happened(airline, answer, undos):
    undone = []

    @tool(effect="write", approve=False, undo=undone.append)
    def pay() -> str:
        raise ConnectionResetError

    agent = airline.agent(tools=[pay])
    run = await agent.run("1A pay")
    undo = await agent.undo(run.id, ask=lambda question: answer if question.kind == "outcome" else True)

    assert undo.status == "completed" and len(undone) == undos and airline.seats == []
    assert (await agent.journal.summary(run.id)).status == "cancelled"
    with pytest.raises(UsageError, match="has been undone"):
        await agent.resume(run.id, ask=yes)


async def test_a_run_at_work_and_an_undo_cannot_be_undone(airline):
    async def undo_itself(question):
        with pytest.raises(RunConflict, match="still at work"):
            await agent.undo("trip")
        return True

    agent = airline.agent()
    assert (await agent.run("1A ask", id="trip", ask=undo_itself)).status == "completed"
    undo = await agent.undo("trip", ask=yes)
    with pytest.raises(UsageError, match="itself an undo"):
        await agent.undo(undo.id)


async def test_writes_of_programs_routines_and_nested_agents_are_undone(airline, tmp_path):
    (tmp_path / "routines.py").write_text(
        'def book(seat: str) -> str:\n    """Book {seat}."""\n    return reserve(seat)["booking"]\n'
    )
    hotel = Airline()
    clerk = hotel.agent(call("reserve", seat="3C"), "Done.", name="clerk")
    agent = airline.agent(tools=[clerk], routines=tmp_path / "routines.py")
    by_program = ScriptedModel('```python run\nreserve("1A")\nprint(book("2B"))\n```', "Done.")
    by_calls = ScriptedModel(call("clerk", task="Reserve 3C."), call("book", seat="4D"), "Done.")
    runs = [
        await agent.replace(model=by_program, strategy="program").run("Reserve 1A and 2B.", ask=yes),
        await agent.replace(model=by_calls, strategy="react").run("Reserve 3C and 4D.", ask=yes),
    ]
    assert (airline.seats, hotel.seats) == (["1A", "2B", "4D"], ["3C"])

    undos = [await agent.undo(run.id, ask=yes) for run in runs]
    assert [(undo.status, undo.findings) for undo in undos] == [("completed", [])] * 2
    assert (airline.released, hotel.released) == (["2B", "1A", "4D"], ["3C"])


async def test_the_undo_of_a_call_stands_for_the_calls_that_it_made(airline):
    async def cancel_group(call):
        airline.seats.clear()

    @tool(effect="write", approve=False, undo=cancel_group)
    async def group(run: Run) -> None:
        await run.tool("reserve", {"seat": "1A"})

    agent = airline.agent(tools=[group])
    run = await agent.run("group")
    assert (await agent.undo(run.id, ask=yes)).status == "completed"
    assert airline.seats == airline.released == []
    assert (await agent.undo(run.id, ask=never)).output == "There was nothing to undo."


async def test_an_undo_gets_a_large_result_whole_and_the_sources(airline):
    given = []

    @tool(effect="write", approve=False, undo=given.append)
    def clear(table: str) -> list[int]:
        return list(range(400_000))

    agent = airline.agent(call("clear", table="T-17"), "Done.", tools=[clear])
    run = await agent.run("Clear the table T-17.")
    await agent.undo(run.id, ask=yes)
    assert given[0].value == list(range(400_000)) and given[0].sources[0].origin == "user"


@pytest.mark.parametrize("carried_by", ["session", "history"])
async def test_a_later_turn_hears_of_the_undo_and_may_write_again(airline, carried_by):
    agent = airline.agent(*[call("reserve", seat="1A"), "Booked."] * 3)
    run = await agent.run("Reserve 1A.", session="trip")
    await agent.undo(run.id, ask=yes)
    earlier = {"session": "trip"} if carried_by == "session" else {"history": (await agent.resume(run.id)).messages}
    again = await agent.run("Reserve 1A after all.", ask=never, **earlier)

    assert again.status == "completed" and airline.seats == ["1A"]
    assert 'since undone: reserve(seat="1A")' in agent.model.requests[2].messages[-2].content
    earlier = {"history": again.messages} if carried_by == "history" else earlier
    assert (await agent.run("Reserve 1A.", **earlier)).questions[0].data["repeat"]


async def test_a_fork_undoes_only_its_own_writes_and_never_builds_on_an_undone_one(airline):
    agent = airline.agent()
    run = await agent.run("1A ask 2B")
    early, late = [await agent.journal.fork(run.id) for _ in range(2)]
    await agent.resume(early, ask=yes)
    undo = await agent.undo(early, ask=yes)
    assert airline.seats == ["1A"] and run.id in undo.output

    await agent.undo(run.id, ask=yes)
    for attempt in (agent.resume(late, ask=yes), agent.journal.fork(run.id)):
        with pytest.raises(UsageError, match="has been undone"):
            await attempt
    afresh = await agent.journal.fork(run.id, at="tool:reserve#0")
    assert (await agent.resume(afresh, ask=lambda question: question.kind == "value")).status == "completed"
    assert airline.seats == ["1A", "2B"]


async def test_the_users_checks_see_an_undo(airline):
    agent = airline.agent(guards=Guards(before_call=[lambda name, args: "Frozen." if name == "undo:reserve" else None]))
    undo = await agent.undo((await agent.run("1A")).id, ask=yes)
    assert undo.status == "failed" and "Frozen." in undo.output and airline.seats == ["1A"]


@pytest.mark.parametrize("options", [{"effect": "read", "undo": yes}, {"undo": lambda: None}, {"undo": "release"}])
def test_an_undo_that_could_never_run_is_refused_at_once(options):
    with pytest.raises(UsageError, match="undo"):
        tool(yes, **options)


@pytest.mark.parametrize(
    ("task", "limits", "status"),
    [("1A 2B fail", Limits(), "failed"), ("1A 2B 3C", Limits(tool_calls=2), "partial")],
)
async def test_an_atomic_run_that_falls_short_is_undone_for_good(airline, task, limits, status):
    agent = airline.agent(limits=limits)
    run = await agent.run(task, atomic=True, ask=never)

    assert run.status == status and airline.released == ["2B", "1A"]
    assert "Undone:" in run.output and "resume" not in run.output and messages(run, "undone")
    assert "undo:" not in export_plan(await agent.journal.events(run.id))
    again = await agent.replace(limits=Limits()).resume(run.id)
    assert (again.status, again.output) == (status, run.output) and airline.seats == []


async def test_an_atomic_run_out_of_time_is_undone(airline):
    async def wait() -> None:
        await asyncio.sleep(60)

    agent = airline.agent(limits=Limits(seconds=0.5), tools=[tool(wait, effect="read")])
    assert (await agent.run("1A wait", atomic=True)).status == "partial" and airline.released == ["1A"]


async def test_an_atomic_run_keeps_its_writes_if_it_recovers_or_waits(airline):
    agent = airline.agent(call("reserve", seat="1A"), call("charge"), "Reserved, to be paid at the desk.")
    run = await agent.run("Reserve 1A.", atomic=True)
    assert run.status == "waiting" and airline.seats == ["1A"]
    assert (await agent.resume(run.id, ask=yes)).status == "completed" and airline.seats == ["1A"]


async def test_an_atomic_run_that_failed_before_any_write_can_be_resumed(airline):
    agent = airline.agent(ModelError("Down."), "Hello.")
    run = await agent.run("Hi.", atomic=True)
    assert run.status == "failed" and (await agent.resume(run.id)).output == "Hello."


async def test_cancelling_an_atomic_run_that_waits_undoes_it(airline):
    agent = airline.agent()
    run = await agent.run("1A ask 2B", atomic=True)
    await agent.journal.cancel(run.id)

    result = RunView.fold(await agent.journal.events(run.id)).result
    assert result.status == "cancelled" and airline.seats == [] and "taken effect" not in result.error


@pytest.mark.parametrize("finish", ["resume", "undo"])
async def test_a_cancel_from_a_process_without_the_tools_leaves_the_rollback_owed(airline, finish):
    agent = airline.agent()
    run = await agent.run("1A ask 2B", atomic=True)
    agent.journal.store.waiting_agents.clear()
    await agent.journal.cancel(run.id)
    assert "not undone yet" in RunView.fold(await agent.journal.events(run.id)).result.error

    assert (await getattr(agent, finish)(run.id, ask=never)).status == "cancelled" and airline.released == ["1A"]


@pytest.mark.parametrize("how", ["task", "journal", "stream"])
async def test_an_atomic_run_is_undone_when_it_is_cancelled_at_work(airline, how):
    reached = asyncio.Event()

    async def wait() -> None:
        reached.set()
        await asyncio.sleep(60)

    agent = airline.agent(tools=[tool(wait, effect="read")])
    if how == "stream":
        async with agent.stream("1A wait", id="trip", atomic=True):
            await reached.wait()
    else:
        task = asyncio.create_task(agent.run("1A wait", id="trip", atomic=True))
        await reached.wait()
        task.cancel() if how == "task" else await agent.journal.cancel("trip")
        await asyncio.wait([task])
    assert airline.released == ["1A"] and (await agent.journal.summary("trip")).status == "cancelled"


async def test_a_cancel_lets_a_rollback_finish(airline):
    reached, go_on = threading.Event(), threading.Event()
    hold = tool(
        lambda: None, name="hold", effect="write", approve=False, undo=lambda _: (reached.set(), go_on.wait(30))
    )
    agent = airline.agent(tools=[hold])
    task = asyncio.create_task(agent.run("1A hold fail", id="trip", atomic=True))
    await asyncio.to_thread(reached.wait)
    await agent.journal.cancel("trip")
    task.cancel()
    go_on.set()
    await asyncio.wait([task])
    assert airline.released == ["1A"] and (await agent.journal.summary("trip")).status == "failed"


async def test_a_rollback_waits_for_an_unknown_outcome_and_what_it_left_can_be_undone_later(airline):
    agent = airline.agent()
    airline.faults = {"2B": ConnectionResetError(), "1A": ToolError("The desk is closed.")}
    run = await agent.run("1A 2B fail", atomic=True)
    assert run.status == "waiting"

    run = await agent.resume(run.id, answers={run.questions[0].id: "retry"})
    assert run.status == "failed" and "The desk is closed." in run.output and airline.seats == ["1A"]
    assert (await agent.undo(run.id, ask=yes)).status == "completed" and airline.released == ["2B", "1A"]


async def test_a_new_turn_rolls_back_the_atomic_turn_that_it_withdraws(airline):
    agent = airline.agent(call("reserve", seat="1A"), call("charge"), "No seat is reserved.")
    await agent.run("Reserve 1A.", session="trip", atomic=True)
    await agent.run("Forget it.", session="trip")
    assert airline.seats == [] and "later undone" in str(agent.model.requests[-1].messages)


@pytest.mark.parametrize(("answer", "given"), [("done", [None]), (None, [])])
async def test_a_resumed_rollback_asks_about_a_lost_write_but_does_not_wait(airline, answer, given):
    values = []

    @tool(effect="write", approve=False, undo=lambda call: values.append(call.value))
    def pay() -> str:
        raise ConnectionResetError

    agent = airline.agent(tools=[pay])
    run = await agent.run("1A pay", atomic=True)
    agent.journal.store.waiting_agents.clear()
    await agent.journal.cancel(run.id)
    run = await agent.resume(run.id, ask=lambda question: answer)

    assert (run.status, run.questions, airline.seats, values) == ("cancelled", [], [], given)
    assert bool(messages(run, "not_undone")) == (answer is None)
    await agent.undo(run.id, ask=lambda question: "done" if question.kind == "outcome" else True)
    assert values == [None]


def paying(result, undo):
    def pay() -> object:
        if isinstance(result, Exception):
            raise result
        return result

    return tool(pay, effect="write", approve=False, undo=undo)


@pytest.mark.parametrize("atomic", [False, True])
@pytest.mark.parametrize(
    ("result", "is_paid"),
    [({"success": False}, False), ({"error": "declined"}, False), ({"success": True, "error": None}, True)],
)
async def test_a_write_whose_result_says_that_it_failed_is_not_undone(airline, atomic, result, is_paid):
    refunds = []
    agent = airline.agent(tools=[paying(result, refunds.append)])
    ended = await agent.run("1A pay fail", atomic=atomic)
    if not atomic:
        assert ended.changes[-1].certain == is_paid
        ended = await agent.undo(ended.id, ask=yes)
    assert airline.seats == [] and len(refunds) == is_paid
    assert bool(messages(ended, "left_alone")) != is_paid


async def test_an_undo_whose_result_says_that_it_failed_is_not_done(airline):
    replies = [{"success": True}, {"success": False, "error": "refund refused"}]
    agent = airline.agent(tools=[paying("paid", lambda call: replies.pop())])
    run = await agent.run("pay")
    first = await agent.undo(run.id, ask=yes)
    assert first.status == "failed" and "refund refused" in messages(first, "not_undone")[0]
    assert (await agent.undo(run.id, ask=yes)).status == "completed" and replies == []


@pytest.mark.parametrize(("answer", "given"), [("done", [None]), ("skip", [])])
async def test_a_write_that_crashed_is_reported_and_undone_only_if_it_happened(airline, answer, given):
    values = []
    agent = airline.agent(tools=[paying(RuntimeError("A bug."), lambda call: values.append(call.value))])
    run = await agent.run("pay", atomic=True)
    assert messages(run, "not_undone") and values == []

    undo = await agent.undo(run.id, ask=lambda question: answer if question.kind == "outcome" else True)
    assert undo.status == "completed" and values == given
    assert (await agent.undo(run.id, ask=never)).status == "completed" and values == given


@pytest.mark.parametrize(("error", "status"), [(RuntimeError("A bug."), "partial"), (ToolError("No."), "completed")])
async def test_a_write_with_no_undo_may_stand_after_a_crash_but_not_after_a_refusal(airline, error, status):
    agent = airline.agent(tools=[paying(error, None)])
    assert (await agent.undo((await agent.run("1A pay")).id, ask=yes)).status == status


@pytest.mark.parametrize("atomic", [False, True])
async def test_what_a_remote_agent_did_is_said_to_stay(airline, atomic):
    async def delegate(run, task):
        await run.tool("desk", {"task": "Reserve 1A."})
        raise RuntimeError("The printer is on fire.")

    async with serve(airline.agent(call("reserve", seat="1A"), "Done.", name="desk", description="Books.")) as url:
        agent = Agent(ScriptedModel(), tools=[RemoteAgent(url)], strategy=delegate, journal=":memory:")
        ended = await agent.run("Book.", atomic=atomic, ask=yes)
        ended = ended if atomic else await agent.undo(ended.id, ask=never)
    assert airline.seats == ["1A"] and "remote agent" in messages(ended, "left_alone")[0]
    assert "nothing to undo" not in ended.output


async def test_an_undo_that_would_restore_an_earlier_writes_value_holds_that_write_back(airline):
    held = ["first"]
    faults = [ToolError("Busy.")]

    def restore(call):
        if faults:
            raise faults.pop()
        held[0] = call.value["old"]

    @tool(effect="write", approve=False, undo=restore)
    def put(value: str) -> dict:
        result = {"old": held[0]}
        held[0] = value
        return result

    agent = airline.agent(call("put", value="second"), call("put", value="third"), "Done.", tools=[put])
    run = await agent.run("Put second, then third.")
    assert len(messages(await agent.undo(run.id, ask=yes), "not_undone")) == 2 and held == ["third"]
    again = await agent.undo(run.id, ask=yes)
    assert (again.status, again.findings, held) == ("completed", [], ["first"])


async def test_an_undo_that_stopped_midway_is_not_deleted_without_its_run(airline):
    agent = airline.agent()
    undos = []
    for seat in ("1A", "2B"):
        await agent.run(seat, id=seat)
        airline.faults[seat] = ConnectionResetError()
        undos.append(await agent.undo(seat, ask=lambda question: question.kind == "plan" or None))
        await agent.journal.cancel(undos[-1].id)
        with pytest.raises(RunConflict, match="undone twice"):
            await agent.journal.delete(undos[-1].id)

    assert await agent.journal.delete(["1A", undos[0].id]) == 2
    await agent.undo("2B", ask=lambda question: "done")
    assert await agent.journal.delete(undos[1].id) == 1


@pytest.mark.parametrize("answer", ["done", "retry"])
async def test_an_undo_that_crashed_is_kept_until_a_person_has_settled_it(airline, answer):
    agent = airline.agent()
    run = await agent.run("1A 2B")
    airline.faults["1A"] = RuntimeError("A bug.")
    undo = await agent.undo(run.id, ask=yes)
    assert undo.status == "partial"
    with pytest.raises(RunConflict, match="undone twice"):
        await agent.journal.delete(undo.id)

    await agent.undo(run.id, ask=lambda question: answer if question.kind == "outcome" else True)
    assert await agent.journal.delete(undo.id) == 1


async def test_an_undo_that_was_refused_can_be_deleted(airline):
    agent = airline.agent()
    run = await agent.run("1A 2B")
    airline.faults["1A"] = ToolError("Too late.")
    undo = await agent.undo(run.id, ask=yes)
    assert (undo.status, await agent.journal.delete(undo.id)) == ("partial", 1)
    assert (await agent.undo(run.id, ask=yes)).status == "completed" and airline.released == ["2B", "1A"]
