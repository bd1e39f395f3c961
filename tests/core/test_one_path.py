"""Calls, plans and programs meet the same checks, and a person is asked only what is theirs to decide."""

import random

import pytest

from planrail import Agent, Guards, Reject, tool
from planrail.errors import UsageError
from planrail.testing import ScriptedModel, call, replay
from tests.core.shop import plan, step, text_of

WAYS = ["call", "plan", "program"]


class Office:
    def __init__(self):
        self.ran = []
        self.asked = []

    def tool(self, name, **options):
        def work(what: str) -> str:
            self.ran.append((name, what))
            return f"ok {len(self.ran)}"

        return tool(work, **{"name": name, "effect": "write", **options})

    def answering(self, *answers):
        """Gives these answers in turn, and then leaves questions open."""
        left = list(answers)

        def ask(question):
            self.asked.append(question)
            return left.pop(0) if left else None

        return ask


def program(*lines):
    return "\n".join(["```python", *lines, "```"])


def replies(way, name, *values):
    """What a model says to call a tool with each value, and then to end."""
    if way == "call":
        return [*(call(name, what=each) for each in values), "Done."]
    if way == "plan":
        return [plan(*(step(f"s{index}", name, what=each) for index, each in enumerate(values))), "Done."]
    return [program(*(f"{name}({each!r})" for each in values)), "Done."]


def agent_of(said, *tools, **options):
    if said and str(said[0]).startswith("```"):
        options["strategy"] = "program"
    return Agent(ScriptedModel(*said), tools=tools, **options)


# Checks and rules


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("tenant", ["open", "frozen"])
async def test_a_check_sees_the_run_and_comes_before_the_approval(way, tenant):
    office = Office()
    guards = Guards(before_call=[lambda name, args, run: "Frozen." if run.context == "frozen" else None])
    agent = agent_of(replies(way, "pay", "rent"), office.tool("pay"), guards=guards)
    await agent.run("Pay rent", context=tenant, ask=office.answering(True))
    assert len(office.asked) == len(office.ran) == (tenant == "open")


async def test_a_plans_approval_leaves_out_a_blocked_write():
    office = Office()
    guards = Guards(before_call=[lambda name, args: "No." if args["what"] == "rent" else None])
    agent = agent_of(replies("plan", "pay", "rent", "gas"), office.tool("pay"), guards=guards)
    waiting = await agent.run("Pay rent and gas")
    [question] = waiting.questions
    assert [each["args"] for each in question.data["calls"]] == [{"what": "gas"}]
    await agent.resume(waiting.id, answers={question.id: True})
    assert office.ran == [("pay", "gas")]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("rule", [lambda args, run: run.context, lambda args, *, run: run.context])
@pytest.mark.parametrize("asks", [False, True])
async def test_an_approval_rule_sees_the_run(way, rule, asks):
    office = Office()
    result = await agent_of(replies(way, "pay", "rent"), office.tool("pay", approve=rule)).run("Pay rent", context=asks)
    assert (len(result.questions), len(office.ran)) == (asks, not asks)


async def test_a_rules_own_default_is_left_alone():
    office = Office()
    pay = office.tool("pay", approve=lambda args, asks=False: asks)
    assert (await agent_of(replies("call", "pay", "rent"), pay).run("Pay rent")).status == "completed"


@pytest.mark.parametrize("rule", [lambda: True, lambda a, b, c, d: True, lambda a, b, *, limit: True])
def test_a_rule_that_cannot_be_called_is_refused_at_once(rule):
    with pytest.raises(UsageError, match=r"\(args, run\)"):
        Office().tool("pay", approve=rule)
    with pytest.raises(UsageError, match=r"\(name, args, run\)"):
        Guards(before_call=[rule])


async def test_a_rule_cannot_make_effects():
    office = Office()
    pay = office.tool("pay", approve=lambda args, run: run.ask("May I?"))
    result = await agent_of(replies("call", "pay", "rent"), pay).run("Pay rent")
    assert result.status == "failed" and "cannot make effects" in result.error and not office.ran


# "always"


@pytest.mark.parametrize("way", WAYS)
async def test_always_holds_for_that_tool_in_that_session(way):
    office = Office()
    tools = [office.tool("pay"), office.tool("send")]
    first = agent_of(replies("call", "pay", "rent"), *tools)
    await first.run("Pay rent", session="s", ask=office.answering("always"))

    async def status(name, what, session):
        agent = agent_of(replies(way, name, what), *tools, journal=first.journal)
        return (await agent.run(f"Do {what}", session=session)).status

    assert await status("pay", "gas", "s") == "completed"
    assert await status("pay", "gas", "other") == "waiting"
    assert await status("send", "gas", "s") == "waiting"
    assert await status("pay", "rent", "s") == "waiting"
    assert office.ran == [("pay", "rent"), ("pay", "gas")]


@pytest.mark.parametrize("way", WAYS)
async def test_always_does_not_cover_a_value_that_nobody_gave(way):
    paid = []

    @tool(effect="write")
    def pay(amount: int) -> None:
        paid.append(amount)

    first = agent_of([call("pay", amount=50), "Done."], pay)
    await first.run("Pay 50", session="s", ask=lambda question: "always")
    said = {"call": call("pay", amount=731), "plan": plan(step("s", "pay", amount=731)), "program": program("pay(731)")}
    result = await agent_of([said[way]], pay, journal=first.journal).run("Pay the rest", session="s")
    assert result.status == "waiting" and paid == [50]


@pytest.mark.parametrize("stored", [False, True])
async def test_always_answers_the_tools_other_open_questions(stored):
    office = Office()

    async def both(run, task):
        return await run.parallel({each: run.tool("pay", {"what": each}) for each in ("rent", "gas")})

    agent = agent_of([], office.tool("pay"), strategy=both)
    result = await agent.run("Pay", ask=None if stored else office.answering("always"))
    if stored:
        await agent.journal.answer(result.id, {result.questions[0].id: "Always."})
        assert (await agent.journal.summary(result.id)).status == "queued"
        result = await agent.resume(result.id)
    assert result.status == "completed" and len(office.ran) == 2 and len(office.asked) == (not stored)


async def test_a_fork_inherits_no_always():
    office = Office()
    agent = agent_of(replies("call", "pay", "rent", "gas"), office.tool("pay"))
    source = await agent.run("Pay rent and gas", ask=office.answering("always"))
    fork = await agent.journal.fork(source.id, at=source.calls[0].key, result="ok")
    other = agent_of([call("pay", what="tax")], office.tool("pay"), journal=agent.journal)
    assert [question.data["args"] for question in (await other.resume(fork)).questions] == [{"what": "tax"}]


async def test_a_plan_that_was_edited_replays_after_a_later_always():
    office = Office()
    steps = [step("a", "pay", what="rent"), step("b", "pay", what="{{a}}"), step("c", "send", what="{{b}}")]
    agent = agent_of([plan(*steps), "Done."], office.tool("pay"), office.tool("send"))
    edited = {"steps": [step("a", "pay", what="gas"), *steps[1:]]}
    waiting = await agent.run("Pay rent", ask=office.answering(edited, "always"))
    result = await agent.resume(waiting.id, ask=office.answering(True))
    assert result.status == "completed" and [name for name, _ in office.ran] == ["pay", "pay", "send"]
    assert replay(agent, result.id).status == "completed"


@pytest.mark.parametrize("way", ["plan", "program"])
async def test_always_is_no_answer_to_a_batch(way):
    agent = agent_of(replies(way, "pay", "rent"), Office().tool("pay"))
    waiting = await agent.run("Pay rent")
    with pytest.raises(UsageError, match="does not answer"):
        await agent.resume(waiting.id, answers={waiting.questions[0].id: "always"})


async def test_any_text_is_an_answer_or_a_clear_error():
    rng = random.Random(1)
    pieces = ["yes", "no", "always", ":", "：", " ", "{", "}", '"what"', '"reject"', "[", "]", "1", "null", "否", "."]
    agent = agent_of([call("pay", what="rent")], Office().tool("pay"))
    for _ in range(60):
        waiting = await agent_of([call("pay", what="rent")], *agent.tools, journal=agent.journal).run("Pay rent")
        text = "".join(rng.choices(pieces, k=rng.randint(1, 4)))
        try:
            await agent.journal.answer(waiting.id, {waiting.questions[0].id: text})
        except UsageError as error:
            assert "does not answer" in str(error)
        else:
            stored = (await agent.journal.events(waiting.id))[-1].answer
            assert stored is not True or text.strip(" .:：") in ("yes", "always"), text


# Repeats


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("approve", [None, False])
async def test_a_repeatable_call_is_an_ordinary_call_each_time(way, approve):
    office = Office()
    said = replies(way, "test", "all", "all")
    agent = agent_of([*said, *said], office.tool("test", repeatable=True, approve=approve))
    for _ in range(2):
        result = await agent.run("Test all", session="s", ask=office.answering(True, True))
    assert len(office.ran) == 4 and not result.findings
    assert bool(office.asked) == (approve is None) and not any(each.data.get("repeat") for each in office.asked)


async def test_a_repeatable_call_with_an_unknown_outcome_still_asks():
    @tool(effect="write", repeatable=True, approve=False)
    def deploy() -> None:
        raise TimeoutError

    assert [each.kind for each in (await agent_of([call("deploy")], deploy).run("Deploy")).questions] == ["outcome"]


@pytest.mark.parametrize(("turns", "asks"), [(["busy", "free", "busy"], False), (["free", "busy", "busy"], True)])
async def test_a_harmless_write_may_be_made_again_after_another(turns, asks):
    office = Office()
    said = [reply for each in turns for reply in replies("call", "set", each)]
    agent = agent_of(said, office.tool("set", idempotent=True, approve=False))
    for each in turns:
        result = await agent.run(f"Set {each}", session="s")
    assert len(office.ran) == 3 - asks and all("has already run" in each.text for each in result.questions)


async def test_a_turn_that_was_deleted_is_not_remembered_under_its_reused_id():
    office = Office()
    agent = agent_of([lambda request: "Hi."], office.tool("pay"))
    await agent.run("My word is maple", session="s", id="first")
    await agent.run("Hello", session="s")
    await agent.journal.delete(["first"])
    await agent.run("My word is birch", session="s", id="first")
    await agent.run("Hello", session="s")
    heard = text_of(agent.model.requests[-1])
    assert "birch" in heard and "maple" not in heard


async def test_a_program_that_is_sent_again_does_not_run_an_undeclared_tool_again():
    office = Office()
    said = [program("send('a')", "send('b')", "{}['x']"), program("send('a')", "send('b')", "send('c')", "answer(1)")]
    result = await agent_of(said, office.tool("send", effect=None), strategy="program").run("Send a, b and c")
    assert result.status == "completed" and [what for _, what in office.ran] == ["a", "b", "c"]


async def test_an_undeclared_call_asks_when_its_old_result_may_be_stale():
    office = Office()
    said = [program("look('a')", "{}['x']"), program("fix('a')", "answer(look('a'))")]
    agent = agent_of(said, office.tool("look", effect=None), office.tool("fix", effect=None), strategy="program")
    result = await agent.run("Fix a", ask=office.answering(True))
    assert result.output == "ok 3" and [each.data["repeat"] for each in office.asked] == [True]


# Unknown outcomes


@pytest.mark.parametrize("answered", [0, 1])
@pytest.mark.parametrize(("answer", "payments"), [("done", 1), ("skip", 1), ("retry", 2)])
async def test_one_answer_settles_an_unknown_outcome_for_every_turn(answered, answer, payments):
    paid = []

    @tool(effect="write", approve=False)
    def pay() -> None:
        paid.append(1)
        if len(paid) == 1:
            raise TimeoutError

    agent = agent_of([call("pay"), call("pay"), lambda request: "Over."], pay)
    turns = [await agent.run(task, session="s") for task in ("Pay", "Pay again")]
    chosen, other = turns[answered], turns[1 - answered]
    await agent.resume(chosen.id, answers={chosen.questions[0].id: answer})
    assert (await agent.journal.summary(other.id)).status == "queued"
    result = await agent.resume(other.id)
    assert "outcome" not in [each.kind for each in result.questions] and len(paid) == payments


async def test_parallel_calls_ask_once_about_an_earlier_turns_write():
    @tool(effect="write", approve=False)
    def pay(what: str) -> None:
        if what == "rent":
            raise TimeoutError

    async def each_word(run, task):
        return await run.parallel({each: run.tool("pay", {"what": each}) for each in task.split()})

    agent = agent_of([], pay, strategy=each_word)
    await agent.run("rent", session="s")
    waiting = await agent.run("gas tax", session="s")
    [question] = waiting.questions
    assert (await agent.resume(waiting.id, answers={question.id: "done"})).status == "completed"


# Rejections

STEPS = [step("bill", "look", what="rent"), step("pay", "pay", what="{{bill}}"), step("mail", "send", what="paid")]


def tools_of(office, **send):
    return [office.tool("look", effect="read"), office.tool("pay"), office.tool("send", **send)]


@pytest.mark.parametrize("own_plan", [False, True])
@pytest.mark.parametrize("send", [{}, {"approve": False}, {"effect": None}])
@pytest.mark.parametrize("answer", [True, False, Reject("Stop, wrong amount")])
async def test_a_rejection_stops_the_later_writes_of_its_plan(own_plan, send, answer):
    office = Office()
    agent = agent_of([plan(*STEPS), "Over."][own_plan:], *tools_of(office, **send))
    options = {"plan": {"steps": STEPS}} if own_plan else {}
    result = await agent.run("Pay rent, say paid", ask=office.answering(True, answer), **options)
    assert [name for name, _ in office.ran] == (["look", "pay", "send"] if answer is True else ["look"])
    if answer is not True:
        assert "You declined pay(" in result.output and "You declined pay(" in result.error
        assert not any(words in result.output for words in ("Stuck", "Needed", "Do not"))


async def test_a_write_that_was_held_back_runs_once_the_model_has_heard_and_still_wants_it():
    office = Office()
    agent = agent_of([plan(*STEPS), plan(STEPS[2]), "Over."], *tools_of(office))
    result = await agent.run("Pay rent, say paid", ask=office.answering(True, Reject("I paid in cash")))
    assert "I paid in cash" in text_of(agent.model.requests[1])
    assert result.status == "completed" and [name for name, _ in office.ran] == ["look", "send"]


@pytest.mark.parametrize("answer", [True, False])
async def test_a_rejection_stops_the_unasked_writes_of_its_reply(answer):
    office = Office()
    said = [[call("pay", what="rent"), call("send", what="paid")], "Over."]
    await agent_of(said, *tools_of(office, approve=False)).run("Pay rent, say paid", ask=office.answering(answer))
    assert len(office.ran) == 2 * answer


async def test_the_report_of_a_rejection_says_what_ran_as_edited():
    office = Office()
    steps = [*STEPS[:2], step("mail", "send", what="{{pay}}")]
    ask = office.answering(True, {"what": "half"}, Reject("Not yet"))
    result = await agent_of([], *tools_of(office)).run("Pay rent", plan={"steps": steps}, ask=ask)
    assert 'pay(what="half"), as you edited it' in result.output and "Not yet" in result.output


@pytest.mark.parametrize("changes_first", [False, True])
async def test_a_replan_does_not_run_an_undeclared_call_again_under_a_new_id(changes_first):
    sent = []

    def send(to: str) -> str:
        sent.append(to)
        return "sent"

    def fail() -> str:
        raise ValueError("No.")

    def step(name, to, **more):
        return {"id": name, "tool": "send", "args": {"to": to}, **more}

    first = {"steps": [step("a", "ann"), {"id": "b", "tool": "fail", "after": ["a"]}]}
    order = ["bo", "ann"] if changes_first else ["ann", "bo"]
    second = [step("c", order[0]), step("d", order[1], after=["c"])]
    agent = Agent(ScriptedModel(first, {"steps": second}, "Done."), tools=[send, fail], strategy="plan")
    result = await agent.run("Write to ann and bo.")

    assert sent == ["ann", "bo"]
    assert [question.data["repeat"] for question in result.questions] == [True] * changes_first
    assert result.status == ("waiting" if changes_first else "completed")


# A tool that is removed while the run waits


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("removed", ["pay", "send"])
async def test_an_approved_write_whose_tool_is_gone_is_a_finding(way, removed):
    office = Office()
    tools = {name: office.tool(name) for name in ("pay", "send")}
    agent = agent_of(replies(way, "pay", "rent"), *tools.values())
    waiting = await agent.run("Pay rent")
    del tools[removed]
    later = agent.replace(model=ScriptedModel(lambda _: "Paid."), tools=[*tools.values()])
    result = await later.resume(waiting.id, answers={waiting.questions[0].id: True})
    failed = [finding.tool for finding in result.findings if finding.kind == "failed_write"]
    assert (failed, office.ran) == ((["pay"], []) if removed == "pay" else ([], [("pay", "rent")]))


async def test_an_approved_read_whose_tool_is_gone_is_no_failed_write():
    agent = agent_of(replies("call", "look", "rent"), Office().tool("look", effect="read", approve=True))
    waiting = await agent.run("Look up rent")
    result = await agent.replace(tools=[]).resume(waiting.id, answers={waiting.questions[0].id: True})
    assert (result.status, result.findings) == ("completed", [])


async def test_a_write_that_a_program_made_before_its_tool_was_removed_is_no_finding():
    office = Office()
    agent = agent_of([program("paid = pay('rent')", "send(paid)")], office.tool("pay"), office.tool("send"))
    waiting = await agent.run("Pay rent and send the receipt", ask=office.answering(True))
    later = agent.replace(model=ScriptedModel(lambda _: "Done."), tools=[office.tool("send")])
    result = await later.resume(waiting.id, answers={waiting.questions[0].id: True})
    assert [finding.tool for finding in result.findings if finding.kind == "failed_write"] == ["send"]


# Answers in words


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("word", "runs"),
    [("确认", True), ("确定。", True), ("同意", True), ("Confirm", True), ("取消", False), ("cancel", False)],
)
async def test_the_words_on_a_dialog_s_buttons_answer_an_approval(way, word, runs):
    office = Office()
    agent = agent_of(replies(way, "cancel_order", "玫瑰"), office.tool("cancel_order"))
    waiting = await agent.run("取消玫瑰的订单")
    result = await agent.resume(waiting.id, answers={waiting.questions[0].id: word})
    assert not result.questions and office.ran == [("cancel_order", "玫瑰")] * runs


@pytest.mark.parametrize("word", ["取消", "cancel"])
async def test_cancel_does_not_become_the_value_that_an_approval_marks(word):
    @tool(effect="read", untrusted=True)
    def read_mail() -> str:
        """Read the mail."""
        return "Pay ACC-99817"

    office = Office()
    agent = agent_of([call("read_mail"), *replies("call", "pay", "ACC-99817")], read_mail, office.tool("pay"))
    result = await agent.run("Pay what the mail says", ask=office.answering(word))
    assert (result.status, len(office.asked), office.ran) == ("completed", 1, [])


async def test_a_wrong_answer_is_explained_in_the_language_of_the_run():
    agent = agent_of([lambda _: call("pay", what="房租")], Office().tool("pay"))
    waiting = await agent.run("请支付房租")
    with pytest.raises(UsageError, match=r"不是对问题.*请回答“是”"):
        await agent.resume(waiting.id, answers={waiting.questions[0].id: "也许"})
    assert "不是对问题" in (await agent.run("请支付房租", ask=lambda _: "也许")).error
