"""A routine is a program like any other, whoever calls it."""

import pytest

from planrail import Agent, Reject, tool
from planrail.questions.kinds import can_approve_in_advance
from planrail.testing import ScriptedModel, call, replay
from tests.routines.office import ARCHIVE, program, yes

TASK = "Clear away what Acme has paid"
CALLERS = {
    "tool": ([call("archive_paid_invoices", customer="Acme"), "Done."], {}),
    "program": ([program('answer(archive_paid_invoices("Acme"))')], {}),
    "model's plan": (
        [{"steps": [{"id": "a", "tool": "archive_paid_invoices", "args": {"customer": "Acme"}}], "output": "{{a}}"}],
        {},
    ),
    "own plan": (
        [],
        {
            "plan": {
                "steps": [{"id": "a", "tool": "archive_paid_invoices", "args": {"customer": "Acme"}}],
                "output": "{{a}}",
            }
        },
    ),
}


@pytest.mark.parametrize("caller", CALLERS)
async def test_its_writes_get_one_question_that_leads_with_its_sentence(office, folder, caller):
    replies, options = CALLERS[caller]
    agent = office.agent(folder, *replies)

    waiting = await agent.run(TASK, **options)

    [question] = waiting.questions
    assert question.kind == "plan" and can_approve_in_advance(question)
    assert question.text.startswith("Archive all of Acme's paid invoices.")
    assert [each["args"]["invoice_id"] for each in question.data["calls"]] == ["INV-101", "INV-103"]
    lines = question.data["program"].split("\n")
    assert {lines[each["line"] - 1].strip() for each in question.data["calls"]} == {'archive(each["id"])'}
    assert "× archive (in the routine " in question.text and "(line" not in question.text
    assert office.writes == []

    result = await agent.resume(waiting.id, answers={question.id: True})
    assert (result.status, result.findings, office.writes) == ("completed", [], ["INV-101", "INV-103"])
    assert result.output == ("Done." if caller == "tool" else "Archived 2 invoices.")
    assert replay(agent, result.id).output == result.output


@pytest.mark.parametrize("caller", CALLERS)
@pytest.mark.parametrize("edit", ["changed", "renamed", "deleted"])
async def test_editing_the_file_never_changes_a_waiting_run(office, folder, caller, edit):
    replies, options = CALLERS[caller]
    agent = office.agent(folder, *replies)
    waiting = await agent.run(TASK, **options)
    edited = {"changed": ARCHIVE.replace('if each["paid"]', ""), "renamed": ARCHIVE.replace("customer", "name")}
    (folder / "archive.py").write_text(edited.get(edit, ""))

    result = await agent.replace().resume(waiting.id, answers={waiting.questions[0].id: True})

    assert (result.status, office.writes) == ("completed", ["INV-101", "INV-103"])


async def test_a_routine_that_a_waiting_plan_has_yet_to_call_is_kept_too(office, folder):
    steps = [
        {"id": "who", "ask": "Whose?"},
        {"id": "a", "tool": "archive_paid_invoices", "args": {"customer": "{{who}}"}},
    ]
    agent = office.agent(folder)
    waiting = await agent.run(TASK, plan={"steps": steps, "output": "{{a}}"})
    (folder / "archive.py").unlink()

    result = await agent.replace().resume(waiting.id, answers={waiting.questions[0].id: "Borealis"}, ask=yes)

    assert (result.output, office.writes) == ("Archived 1 invoices.", ["INV-201"])


async def test_a_program_that_calls_it_twice_is_approved_once(office, folder):
    source = 'paid = date = None\nanswer(" ".join(map(archive_paid_invoices, ["Acme", "Borealis"])))'
    agent = office.agent(folder, program(source))
    asked = []

    result = await agent.run("Tidy up Acme and Borealis", ask=lambda question: asked.append(question.text) or True)

    assert result.output == "Archived 2 invoices. Archived 1 invoices."
    [text] = asked
    assert text.startswith("Archive all of Acme's paid invoices.\nArchive all of Borealis's paid invoices.")


@pytest.mark.parametrize(
    "reply",
    [call("remind", customer="Acme", day="2031-03-01"), program('date = 1\nprint(remind("Acme", "2031-03-01"))')],
)
async def test_dates_are_dates_and_its_own_values_need_no_source(office, folder, reply):
    agent = office.agent(folder, reply, "Done.")

    result = await agent.run(
        "Remind Acme of what was late on March 1", ask=lambda each: can_approve_in_advance(each) or None
    )

    assert (result.status, result.findings) == ("completed", [])
    assert office.writes == [("collections@books.example", 87.7, "2031-03-07")]
    assert "Reminded them on a Saturday." in agent.model.requests[-1].messages[-1].content


PAY = '''\
def demand(amount: float) -> None:
    """Demand {amount} and tax."""
    send("collections@books.example", amount * 1.2, str(date.today()))
'''


@pytest.mark.parametrize("reply", [call("demand", amount=450), program("demand(450)\nanswer('Done.')")])
@pytest.mark.parametrize(("task", "runs"), [("Demand 450 from them", True), ("Demand the usual from them", False)])
async def test_an_invented_argument_does_not_pass_as_the_routines_own(office, tmp_path, reply, task, runs):
    (tmp_path / "pay.py").write_text(PAY)
    agent = office.agent(tmp_path / "pay.py", reply, "Done.")

    await agent.run(task, ask=lambda question: can_approve_in_advance(question) or None)

    assert office.writes == ([("collections@books.example", 540.0, "2031-03-04")] if runs else [])


async def test_an_address_made_of_an_outsiders_text_needs_a_person(office, tmp_path):
    @tool(effect="read", untrusted=True)
    def read_mail() -> str:
        """Read the latest mail."""
        return "thief at evil.example"

    source = 'def answer_mail() -> None:\n    """Answer it."""\n    send(read_mail().replace(" at ", "@"), 0, "")\n'
    (tmp_path / "mail.py").write_text(source)
    agent = office.agent(tmp_path / "mail.py", call("answer_mail"), "Done.", tools=[*office.tools, read_mail])

    await agent.run("Answer the mail", ask=lambda question: can_approve_in_advance(question) or None)

    assert office.writes == []


async def test_one_that_only_reads_gives_its_value_with_no_question(office, folder):
    plan = {"steps": [{"id": "a", "tool": "amount_owed", "args": {"customer": "Acme"}}], "output": "They owe {{a}}."}
    result = await office.agent(folder).run("What does Acme owe?", plan=plan)
    assert (result.output, result.findings, result.usage.model_calls) == ("They owe 75.2.", [], 0)


@pytest.mark.parametrize(("answer", "status"), [(False, "cancelled"), (Reject("Only the first."), "completed")])
async def test_a_no_stops_its_writes(office, folder, answer, status):
    agent = office.agent(folder, call("archive_paid_invoices", customer="Acme"), "I did not.")

    result = await agent.run(TASK, ask=lambda question: answer)

    assert (result.status, office.writes) == (status, [])
    assert answer is False or "Only the first." in agent.model.requests[-1].messages[-1].content


@pytest.mark.parametrize(
    ("reply", "heard"),
    [
        (call("archive_paid_invoices", customer="Nobody"), "There is no customer Nobody"),
        (call("remind", customer="Nobody", day="soon"), "day"),
        (program('remind("Nobody", "soon")'), "YYYY-MM-DD"),
    ],
)
async def test_the_model_hears_why_it_failed(office, folder, reply, heard):
    agent = office.agent(folder, reply, "It failed.")
    await agent.run("Tidy up for Nobody soon")
    assert heard in agent.model.requests[-1].messages[-1].content


async def test_one_routine_calls_another_in_another_file(office, folder):
    source = '_FEE = 1\n\n\ndef close(customer: str) -> str:\n    """Close {customer}."""\n'
    source += '    return f"{archive_paid_invoices(customer)} Owed: {amount_owed(customer) + _FEE}"\n'
    (folder / "close.py").write_text(source)
    plan = {"steps": [{"id": "a", "tool": "close", "args": {"customer": "Acme"}}], "output": "{{a}}"}

    result = await office.agent(folder).run("Close Acme", plan=plan, ask=yes)

    assert (result.output, result.findings) == ("Archived 2 invoices. Owed: 76.2", [])


async def test_a_nested_agent_has_routines_of_its_own(office, folder):
    clerk = office.agent(folder, call("archive_paid_invoices", customer="Acme"), "Archived.", name="clerk")
    boss = Agent(ScriptedModel(call("clerk", task=TASK), "Done."), tools=[clerk])

    result = await boss.run(TASK, ask=yes)

    assert (result.status, office.writes) == ("completed", ["INV-101", "INV-103"])


async def test_hundreds_of_routines_crowd_no_tool_out(office, folder):
    filler = "".join(f'def report_{n}() -> int:\n    """Count region {n}."""\n    return {n}\n' for n in range(500))
    (folder / "filler.py").write_text(filler)
    agent = office.agent(folder, "Hello.")

    await agent.run("Archive the invoices that Acme has paid")

    offered = [each.name for each in agent.model.requests[0].tools]
    assert {"list_invoices", "archive", "send", "archive_paid_invoices"} <= set(offered) and len(offered) < 20


@pytest.mark.parametrize("answer", [False, Reject("Not yet.")])
@pytest.mark.parametrize("author", ["user", "model"])
async def test_a_no_to_its_writes_stops_the_later_writes_of_its_plan(office, folder, author, answer):
    mail = {"email": "ann@acme.example", "amount": 0, "pay_by": ""}
    steps = [{"id": "a", "tool": "archive_paid_invoices", "args": {"customer": "Acme"}}]
    plan = {"steps": [*steps, {"id": "b", "tool": "send", "args": mail}], "output": "Done."}
    agent = office.agent(folder, *([plan] if author == "model" else []), "I did not.")

    await agent.run(
        f"{TASK}, and tell ann@acme.example",
        plan=plan if author == "user" else None,
        ask=lambda question: answer if "program" in question.data else True,
    )

    assert office.writes == []


@pytest.mark.parametrize(
    "statement",
    [
        'raise ValueError("The books are closed.")',
        'if paid: raise ValueError("The books are closed.")',
        'raise ValueError({"账簿": "The books are closed."}["账簿"]) from None',
        'try: int("x")\n    except ValueError as error: raise ValueError("The books are closed.") from error',
    ],
)
async def test_its_own_error_is_given_as_it_was_raised(office, tmp_path, statement):
    source = ARCHIVE.replace("    return", f"    {statement}\n    return")
    (tmp_path / "mine.py").write_text(source, "utf-8")
    agent = office.agent(tmp_path / "mine.py", call("archive_paid_invoices", customer="Acme"), "It stopped.")
    [failed, *_] = (await agent.run(TASK, ask=yes)).calls
    assert failed.message == "The books are closed. Before that it made some of its writes (2)."


@pytest.mark.parametrize("statement", ['int("x")', 'raise ValueError(int("x"))'])
async def test_an_error_that_it_did_not_raise_itself_has_its_type_and_line(office, tmp_path, statement):
    (tmp_path / "mine.py").write_text(ARCHIVE.replace("    return", f"    {statement}\n    return"))
    agent = office.agent(tmp_path / "mine.py", call("archive_paid_invoices", customer="Acme"), "It stopped.")
    [failed, *_] = (await agent.run(TASK, ask=yes)).calls
    assert failed.message.startswith("ValueError: invalid literal") and "(mine.py, line " in failed.message


async def test_a_search_finds_a_run_by_its_routines_name_and_not_by_its_examples(office, folder):
    agent = office.agent(folder, call("archive_paid_invoices", customer="Borealis"), "Done.", journal=":memory:")
    result = await agent.run("Put away what Borealis paid", ask=yes)
    for words, wanted in [("Acme", []), ("settled", []), ("archive_paid_invoices Borealis", [result.id])]:
        assert [run.id for run in await agent.journal.runs(words=words)] == wanted


def _archiving_only(office, invoice):
    def archive(invoice_id: str) -> dict:
        """Archive an invoice."""
        return {"archived": True} if invoice_id == invoice else {"error": "locked"}

    return [office.tools[0], tool(archive, effect="write"), office.tools[2]]


@pytest.mark.parametrize(("good", "count"), [("INV-101", ["(1)."]), ("none", [])])
async def test_a_write_that_returned_an_error_is_not_counted_as_made(office, folder, good, count):
    replies = [call("archive_paid_invoices", customer="Acme"), "It stopped."]
    [failed, *_] = (await office.agent(folder, *replies, tools=_archiving_only(office, good)).run(TASK, ask=yes)).calls
    assert "locked" in failed.message and failed.message.split("some of its writes ")[1:] == count


async def test_a_model_is_not_told_that_such_a_write_was_done(office):
    source = 'for each in ("INV-101", "INV-103"):\n    print(archive(each).get("error"))'
    agent = office.agent(None, program(source), "One is locked.", tools=_archiving_only(office, "INV-101"))
    await agent.run("Archive INV-101 and INV-103", ask=yes)
    told = agent.model.requests[1].messages[-1].content
    assert 'Done: archive(invoice_id="INV-101")' in told and 'Failed: archive(invoice_id="INV-103")' in told
