"""A `Decimal` keeps its scale when it leaves a program, and is otherwise the number that it was."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any

import pytest
from pydantic import Field

from planrail import Agent, tool
from planrail.testing import ScriptedModel, call, replay
from tests.routines.office import fenced, program, yes

IMPORT = "from decimal import Decimal\n"
TASK = "Refund 100.10"


@dataclass
class Line:
    amount: Decimal


def shop(kind, *replies, deposit="100.10", routines=None, **options):
    got = []

    def refund(amount):
        """Refund an amount."""
        got.append(amount)
        return "refunded"

    refund.__annotations__ = {"amount": kind}
    read = tool(lambda: {"deposit": deposit, "fee": 7.25}, name="booking", effect="read")
    tools = [tool(refund, **{"effect": "write"} | options), read]
    return Agent(ScriptedModel(*replies), tools=tools, routines=routines), got


def refunding(amount):
    return program(f'{IMPORT}refund({amount})\nanswer("Done.")')


def one_step(name):
    return {"steps": [{"id": "a", "tool": name, "args": {}}], "output": "{{a}}"}


@pytest.mark.parametrize(
    ("kind", "given", "wanted"),
    [
        (Decimal, 'Decimal("100.10")', Decimal("100.10")),
        (Decimal, 'Decimal("100.00")', Decimal("100.00")),
        (Decimal | None, 'Decimal("100")', Decimal("100")),
        (list[Line], '[{"amount": Decimal("100.10")}]', [Line(Decimal("100.10"))]),
        (str, 'Decimal("100.10")', "100.10"),
        (str | None, 'Decimal("100.00")', "100.00"),
        (list[str], 'Decimal("100.10")', ["100.10"]),
        (Annotated[str, Field(pattern=r"^\d+\.\d\d$")], 'Decimal("100.10")', "100.10"),
        (float, 'Decimal("100.10")', 100.1),
        (int, 'Decimal("100.00")', 100),
        (str | float, 'Decimal("100.10")', 100.1),
        (Any, 'Decimal("100.10")', 100.1),
        (dict, '{"sum": Decimal("100.10")}', {"sum": 100.1}),
    ],
)
async def test_each_type_of_parameter_gets_its_own_form_after_a_wait(kind, given, wanted):
    agent, got = shop(kind, refunding(given))
    waiting = await agent.run("Refund 100.10 or 100.00")
    [question] = waiting.questions
    result = await agent.replace().resume(waiting.id, answers={question.id: True})
    assert (result.status, result.findings, repr(got), type(got[0])) == ("completed", [], repr([wanted]), type(wanted))
    assert replay(agent, result.id).output == "Done."


async def test_a_rule_still_judges_a_number():
    agent, got = shop(Decimal, refunding('Decimal("100.10")'), approve=lambda args: args["amount"] > 500)
    assert ((await agent.run(TASK)).status, repr(got)) == ("completed", "[Decimal('100.10')]")


async def test_reads_in_a_row_keep_it():
    agent, got = shop(
        str, program(f'{IMPORT}for n in ("1.10", "2.20", "3.30"):\n    refund(Decimal(n))'), "Done.", effect="read"
    )
    await agent.run("Look at 1.10, 2.20 and 3.30")
    assert got == ["1.10", "2.20", "3.30"]


@pytest.mark.parametrize("kind", [Decimal, str, float])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("other", ["100.1", 'Decimal("100.1")', 'Decimal("100.100")'])
async def test_another_scale_is_the_same_write(kind, order, other):
    agent, got = shop(kind, *map(refunding, ['Decimal("100.10")', other][::order]))
    await agent.run(TASK, session="s", ask=yes)
    [question] = (await agent.run(TASK, session="s", ask=lambda question: question.kind == "plan" or None)).questions
    assert question.kind == "approve" and "already" in question.text and len(got) == 1


async def test_texts_that_differ_in_a_zero_are_other_writes():
    agent, got = shop(str, call("refund", amount="1.1"), call("refund", amount="1.10"), "Done.", approve=False)
    assert ((await agent.run("Do 1.1 and 1.10")).status, got) == ("completed", ["1.1", "1.10"])


@pytest.mark.parametrize("kind", [Decimal, str])
@pytest.mark.parametrize("deposit", ["100.10", 100.1, "2500100.10", 2500100.1, 2500100])
@pytest.mark.parametrize("in_routine", [False, True])
@pytest.mark.parametrize("amount", ["deposit", "deposit + fee + fee"])
async def test_it_is_traced(tmp_path, kind, deposit, amount, in_routine):
    lines = [f'{name} = Decimal(str(booking()["{name}"]))' for name in ("deposit", "fee")]
    lines.append(f"refund(round({amount}, 2))")
    (tmp_path / "r.py").write_text(f'{IMPORT}def pay():\n    """Pay."""\n    ' + "\n    ".join(lines))
    source = "pay()" if in_routine else IMPORT + "\n".join(lines)
    agent, got = shop(kind, program(source), "Done.", deposit=deposit, routines=tmp_path, approve=False)
    result = await agent.run("Refund the deposit")
    assert (result.status, result.findings, [str(each)[-3] for each in got]) == ("completed", [], ["."])


@pytest.mark.parametrize("kind", [Decimal, str])
@pytest.mark.parametrize("amount", ["873.10", "8731234.10"])
async def test_an_invented_one_is_stopped(kind, amount):
    agent, got = shop(kind, refunding(f'Decimal("{amount}")'), "I do not know the amount.", approve=False)
    await agent.run("Refund the deposit")
    assert got == []


@pytest.mark.parametrize(
    ("given", "output", "wanted"),
    [
        ("total", str, "200.20"),
        ('{"total": [total, None]}', str, '{"total": [200.20, null]}'),
        ("total", Decimal, Decimal("200.20")),
        ("total", float, 200.2),
        ('{"amount": total}', Line, Line(Decimal("200.20"))),
        ('{"amount": total}', dict, {"amount": 200.2}),
    ],
)
async def test_a_programs_answer_keeps_it(given, output, wanted):
    source = f'{IMPORT}total = sum(Decimal(booking()["deposit"]) for _ in "ab")\nanswer({given})'
    agent, _ = shop(str, program(source))
    result = await agent.run("Add up both deposits", output=output)
    assert (repr(result.output), result.findings) == (repr(wanted), [])
    assert repr((await agent.resume(result.id)).output) == repr(wanted)


@pytest.mark.parametrize(("output", "wanted"), [(str, "200.10"), (Decimal, Decimal("200.10")), (float, 200.1)])
async def test_a_routines_answer_keeps_it(tmp_path, output, wanted):
    (tmp_path / "r.py").write_text(f'{IMPORT}def total():\n    """Add up."""\n    return Decimal("200.10")\n')
    agent, _ = shop(str, routines=tmp_path)
    assert repr((await agent.run("Add up", plan=one_step("total"), output=output)).output) == repr(wanted)


async def test_a_plan_can_calculate_with_a_routines_answer(tmp_path):
    (tmp_path / "r.py").write_text(f'{IMPORT}def total():\n    """Add up."""\n    return Decimal("200.10")\n')
    agent, got = shop(float, routines=tmp_path)
    steps = [
        {"id": "a", "tool": "total", "args": {}},
        {"id": "b", "expr": "{{a}} + {{a}}"},
        {"id": "c", "tool": "refund", "args": {"amount": "{{b}}"}, "when": "{{a}} > 30"},
    ]
    await agent.run("Refund it twice over", plan={"steps": steps, "output": "{{c}}"}, ask=yes)
    assert got == [400.2]


async def test_the_model_reads_it_as_printed():
    agent, _ = shop(str, program(f'{IMPORT}print(Decimal(booking()["deposit"]), "in all")'), "Done.")
    await agent.run("Show the deposit")
    assert "100.10 in all" in agent.model.requests[-1].messages[-1].content


@pytest.mark.parametrize("amount", ['Decimal(booking()["deposit"])', 'float(booking()["deposit"])'])
async def test_a_routine_with_a_decimal_can_be_learned(amount):
    docstring = '"""Refund the deposit.\n\n    Examples:\n        Refund it\n        >>> pay()\n    """'
    source = f'{IMPORT}\n\ndef pay():\n    {docstring}\n    refund(Decimal(booking()["deposit"]))\n'
    agent, _ = shop(str, refunding(amount), fenced(source))
    assert (await agent.learn((await agent.run("Refund it", ask=yes)).id)).writes == 1


@pytest.mark.parametrize("sent", ["100.10", 100.1])
async def test_a_routine_is_learned_however_the_run_spelt_its_decimal(sent):
    docstring = '"""Refund the deposit.\n\n    Examples:\n        Refund it\n        >>> pay()\n    """'
    source = f'{IMPORT}\n\ndef pay():\n    {docstring}\n    refund(Decimal(booking()["deposit"]))\n'
    agent, _ = shop(Decimal, call("booking"), call("refund", amount=sent), "Done.", fenced(source))
    assert (await agent.learn((await agent.run("Refund it", ask=yes)).id)).writes == 1


async def test_a_run_from_before_scales_were_kept_finishes_as_it_was_approved(monkeypatch):
    agent, got = shop(str, refunding('Decimal("100.10")'))
    create = agent.journal.store.create

    async def create_older(started):
        started.key_scheme = 2
        await create(started)

    monkeypatch.setattr(agent.journal.store, "create", create_older)
    waiting = await agent.run(TASK)
    result = await agent.replace().resume(waiting.id, answers={waiting.questions[0].id: True})
    assert (result.status, got) == ("completed", ["100.1"])


@pytest.mark.parametrize("kind", [Decimal, str])
async def test_a_write_that_is_tried_again_keeps_it(kind):
    got = []

    def refund(amount: kind):
        """Refund an amount."""
        got.append(str(amount))
        if len(got) == 1:
            raise TimeoutError

    agent = Agent(ScriptedModel(refunding('Decimal("100.10")')), tools=[tool(refund, effect="write", approve=False)])
    waiting = await agent.run(TASK)
    result = await agent.replace().resume(waiting.id, answers={waiting.questions[0].id: "retry"})
    assert (result.status, got) == ("completed", ["100.10", "100.10"])


async def test_a_strict_parameter_takes_a_calculated_one():
    source = f'{IMPORT}refund(Decimal(booking()["deposit"]) + Decimal(booking()["deposit"]))'
    agent, got = shop(str, program(source), "Done.", strict=["amount"], approve=False)
    assert ((await agent.run("Refund both deposits")).status, got) == ("completed", ["200.20"])
