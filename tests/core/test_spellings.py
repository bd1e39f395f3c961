"""JSON can write one value in several ways, and a write that is spelt anew is still the same write."""

from dataclasses import dataclass
from datetime import datetime, time
from decimal import Decimal
from uuid import UUID

import pytest

from planrail import Agent, Guards, Tool, ToolError, tool
from planrail.testing import ScriptedModel, call

UNCHECKED = Guards(provenance="off")
ID = "0b9f4a52-7c1e-4d3a-9e55-2f6a8c1d7b40"


@dataclass
class Line:
    price: Decimal


SAME = [
    (Decimal, "12.50", 12.5),
    (Decimal, 12.5, "12.500"),
    (Decimal, "100.00", 100),
    *((Decimal, "40.00", again) for again in ("4E+1", "+40", "40.", "040.0", "４０")),
    (Decimal, "12345678901234567890.10", "12345678901234567890.1"),
    (Decimal | None, "12.50", "12.5"),
    (list[Line], [{"price": "3.10"}], [{"price": 3.1}]),
    (dict[str, Decimal], {"rent": "3.10"}, {"rent": 3.1}),
    (tuple[str, Decimal], ["rent", "3.10"], ["rent", 3.1]),
    (datetime, "2031-05-19T08:00", "2031-05-19 08:00:00"),
    (datetime, "2031-05-19T08:00:00Z", "2031-05-19T16:00:00+08:00"),
    (time, "08:00", "08:00:00"),
    (UUID, ID, ID.upper()),
]
DIFFERENT = [
    (Decimal, "12.50", 12.05),
    (Decimal, "100", "1"),
    (Decimal, "12345678901234567890.1", "12345678901234567890.2"),
    (str, "1.10", "1.1"),
    (int | str, "007", 7),
    (float | str, "007", 7),
    (float | str, "1e999999999", "NaN"),
    (tuple[str, Decimal], ["1.10", 1], ["1.1", 1]),
    (datetime, "2031-05-19T08:00:00Z", "2031-05-19T08:00:00+08:00"),
]


def payer(kind, *replies, fault=None):
    paid = []

    def pay(value, memo="") -> str:
        paid.append(value)
        if fault and len(paid) == 1:
            raise fault
        return "paid"

    pay.__annotations__ = {"value": kind, "memo": str}
    tools = [tool(pay, effect="write", approve=False)]
    return Agent(ScriptedModel(*replies), tools=tools, guards=UNCHECKED, strategy="react", journal=":memory:"), paid


@pytest.mark.parametrize(("kind", "first", "second"), SAME + DIFFERENT)
async def test_a_second_call_is_made_only_if_its_value_differs(kind, first, second):
    agent, paid = payer(kind, call("pay", value=first), call("pay", value=second), "Paid.")
    assert (await agent.run("Pay.")).status == "completed"
    assert len(paid) == (1 if (kind, first, second) in SAME else 2)


@pytest.mark.parametrize(("kind", "first", "second"), SAME + DIFFERENT)
async def test_a_later_turn_asks_only_about_the_same_value(kind, first, second):
    agent, _ = payer(kind, call("pay", value=first), "Paid.", call("pay", value=second), "Paid.")
    await agent.run("Pay.", session="s")
    asked = [question.data["repeat"] for question in (await agent.run("Go on.", session="s")).questions]
    assert asked == ([True] if (kind, first, second) in SAME else [])


@pytest.mark.parametrize(("second", "payments"), [(12.5, 1), ("12.60", 2)])
async def test_a_retry_after_a_crash_asks_although_it_is_reworded_too(second, payments):
    calls = [call("pay", value="12.50", memo="Rent"), call("pay", value=second, memo="The rent")]
    agent, paid = payer(Decimal, *calls, "Paid.", fault=RuntimeError("A bug."))
    await agent.run("Pay.")
    assert len(paid) == payments


async def test_a_default_in_another_spelling_is_the_same_call():
    paid = []

    @tool(effect="write", approve=False)
    def pay(bonus: Decimal = Decimal("750.00")) -> None:
        paid.append(bonus)

    await Agent(ScriptedModel(call("pay"), call("pay", bonus=750), "Paid."), tools=[pay]).run("Pay 750.")
    assert paid == [750]


async def test_a_ready_made_schema_declares_its_numbers_too():
    paid = []
    schema = {"properties": {"amount": {"type": "string", "format": "decimal"}}}
    pay = tool(lambda amount: paid.append(amount), name="pay", effect="write", approve=False, parameters=schema)
    model = ScriptedModel(call("pay", amount="12.50"), call("pay", amount="12.5"), "Paid.")
    await Agent(model, tools=[pay]).run("Pay 12.50.")
    assert paid == ["12.50"]


@pytest.mark.parametrize("amount", ["500.10", 500.1])
async def test_checks_and_rules_get_a_decimal_however_it_was_spelt(amount):
    seen = []

    @tool(effect="write", approve=lambda args: seen.append(args["amount"]))
    def pay(amount: Decimal) -> None: ...

    guards = Guards(before_call=[lambda name, args: seen.append(args["amount"])])
    await Agent(ScriptedModel(call("pay", amount=amount), "Paid."), tools=[pay], guards=guards).run("Pay 500.10.")
    assert len(seen) > 1 and set(seen) == {Decimal("500.10")}


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (Decimal, [Decimal("5200.00"), 6000.1, 7000.1]),
        (datetime, [datetime(2031, 5, 19), "2031-05-20T08:00", "2031-05-21T08:00"]),
    ],
)
async def test_an_undo_holds_back_a_write_whose_value_a_failed_undo_spells_differently(kind, values):
    held = [values[0]]
    faults = [ToolError("Busy.")]

    def restore(call):
        if faults:
            raise faults.pop()
        held.pop()

    @tool(effect="write", approve=False, undo=restore)
    def put(value: kind) -> dict:
        held.append(round(value, 2) if kind is Decimal else value)
        return {"old": held[-2]}

    model = ScriptedModel(call("put", value=values[1]), call("put", value=values[2]), "Done.")
    agent = Agent(model, tools=[put], guards=UNCHECKED)
    undo = await agent.undo((await agent.run("Change it twice.")).id, ask=lambda question: True)
    assert (undo.status, len(held)) == ("failed", 3)


SETTLE = '''
def settle() -> str:
    """Settle the bill."""
    pay(bill()["amount"])
    return "Settled."
'''


@pytest.mark.parametrize("settling", [call("settle"), "```python run\nprint(settle())\n```"])
@pytest.mark.parametrize(("amount", "status"), [("95.10", "waiting"), (95.1, "waiting"), (5, "completed")])
async def test_a_payment_that_a_routine_made_is_not_made_again_under_a_new_memo(tmp_path, settling, amount, status):
    (routines := tmp_path / "routines.py").write_text(SETTLE)
    agent, paid = payer(Decimal, call("bill"), settling, call("pay", value=amount, memo="The bill"), "Paid.")
    bill = tool(lambda: {"amount": "95.10", "tip": 5}, name="bill", effect="read")
    agent = agent.replace(tools=[*agent.tools, bill], routines=routines, strategy="auto", guards=Guards())
    assert ((await agent.run("Settle it.")).status, len(paid)) == (status, 1 if status == "waiting" else 2)


async def test_a_write_that_was_stored_with_a_digest_of_its_spelling_is_still_a_repeat(monkeypatch):
    agent, paid = payer(Decimal, call("pay", value="12.50"), "Paid.", call("pay", value="12.50"), "Paid.")
    with monkeypatch.context() as as_in_format_2:
        as_in_format_2.setattr(Tool, "normal_args", lambda tool, args: args)
        await agent.run("Pay.", session="s")
    assert ((await agent.run("Go on.", session="s")).status, len(paid)) == ("waiting", 1)
