"""An exported plan repeats what ran, and leaves to a person what it could not capture."""

from datetime import date, timedelta

import pytest

from planrail import Agent, tool
from planrail.errors import UsageError
from planrail.export import export_plan, load_plan
from planrail.export.routines import export_routine
from planrail.testing import ScriptedModel, call

TOMORROW = str(date.today() + timedelta(days=1))
STOCK = {"id": "stock", "tool": "get_stock", "args": {"item": "rose"}}
ORDER = {"id": "order", "tool": "order", "args": {"item": "rose", "quantity": 120}}


def in_advance(question):
    return True if question.kind in ("plan", "approve") else None


class Shop:
    def __init__(self, folder):
        self.file, self.stock, self.orders = folder / "plan.yaml", {"rose": 3, "lily": 4}, []

    @tool(effect="read")
    def get_stock(self, item: str) -> int:
        return self.stock[item]

    @tool(effect="write", free=["note"])
    def order(self, item: str, quantity: int, day: str = "", note: str = "") -> str:
        self.orders.append(f"{quantity} {item} {day}".strip())
        return "ordered"

    def agent(self, *replies, **options):
        options = {"tools": [self.get_stock, self.order], "journal": ":memory:", **options}
        return Agent(ScriptedModel(*replies), **options)

    async def export(self, task, *replies, ask=in_advance, plan=None, **options):
        agent = self.agent(*replies, lambda request: "Done.", **{"strategy": "react", **options})
        result = await agent.run(task, ask=ask, plan=plan)
        self.file.write_text(export_plan(await agent.journal.events(result.id)), encoding="utf-8")
        self.orders.clear()
        return load_plan(self.file)

    async def run(self, plan, ask=in_advance):
        return await self.agent("Done.").run("Run it", plan=plan, ask=ask)


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.mark.parametrize(("answers", "orders"), [([None], []), (["no"], []), (["maybe", "是"], ["120 rose"])])
async def test_a_write_that_followed_a_result_needs_a_person(shop, answers, orders):
    replies = call("get_stock", item="rose"), call("order", item="rose", quantity=120)
    plan = await shop.export("If the stock of roses is under 10, order 120", *replies)
    shop.stock["rose"] = 900
    asked = []

    def ask(question):
        asked.append(question.text)
        return in_advance(question) or answers.pop(0)

    await shop.run(plan, ask)
    assert shop.orders == orders and "get_stock = 900" in asked[1]


@pytest.mark.parametrize("cause", ["a failed read", "an undeclared tool", "a replan"])
async def test_other_hidden_conditions_need_a_person_too(shop, cause):
    task, ordering = (
        "If there are no tulips or few roses, order 120 roses",
        call("order", item="rose", quantity=120),
    )
    if cause == "a failed read":
        plan = await shop.export(task, call("get_stock", item="tulip"), ordering)
    elif cause == "an undeclared tool":
        tools = [shop.get_stock, tool(shop.order, effect=None)]
        plan = await shop.export(task, call("get_stock", item="rose"), ordering, tools=tools)
    else:
        first = {
            "steps": [{**STOCK, "expect": "{{stock}} == 0"}, {**ORDER, "when": "{{stock}} == 0"}],
            "output": "Enough.",
        }
        plan = await shop.export(task, first, {"steps": [ORDER], "output": "Ordered."}, strategy="plan")
    assert [step.tool for step in plan.steps if step.review] == ["order"]


async def test_a_stated_condition_and_a_lone_write_run_unattended(shop):
    written = {"steps": [STOCK, {**ORDER, "when": "{{stock}} < 10"}], "output": "Checked."}
    conditional = await shop.export("If the stock of roses is under 10, order 120", written, strategy="plan")
    lone = await shop.export("Order 7 lilies", call("order", item="lily", quantity=7))
    for plan in (conditional, lone):
        assert (await shop.run(plan)).status == "completed"
    shop.stock["rose"] = 900
    assert (await shop.run(conditional)).status == "completed"
    assert shop.orders == ["120 rose", "7 lily"]


@pytest.mark.parametrize("task", ["Order 120 roses for tomorrow", "订 120 支 rose，明天送到"])
@pytest.mark.parametrize("strategy", ["react", "plan"])
async def test_a_day_worked_out_from_the_clock_must_be_set(shop, task, strategy):
    args = {**ORDER["args"], "day": TOMORROW}
    reply = call("order", **args) if strategy == "react" else {"steps": [{**ORDER, "args": args}], "output": "Done."}
    plan = await shop.export(task, reply, strategy=strategy)
    with pytest.raises(UsageError, match="day"):
        await shop.run(plan)
    await shop.run(plan.with_inputs({"day": "2040-01-02"}))
    assert shop.orders == ["120 rose 2040-01-02"]


async def test_a_date_stated_in_full_is_kept_and_one_inside_a_text_is_reviewed(shop):
    plan = await shop.export("Order 120 roses for 5 March 2040", call("order", **ORDER["args"], day="2040-03-05"))
    assert (plan.inputs["day"], plan.steps[0].review) == ("2040-03-05", None)
    plan = await shop.export("Order 120 roses for tomorrow", call("order", **ORDER["args"], note=f"Due {TOMORROW}."))
    assert None in plan.inputs.values() or TOMORROW in plan.steps[0].review


@pytest.mark.parametrize("strategy", ["react", "plan"])
@pytest.mark.parametrize(
    "period",
    [
        "21-27 December",
        "Dec 21 to Dec 27",
        "12月21日至27日",
        "12/21",
        "December",
        "Q4",
        "W{week}",
        "第{week}周",
        "FY{year}",
    ],
)
async def test_a_period_that_the_model_wrote_is_not_repeated_unseen(shop, period, strategy):
    period = period.format(week=date.today().isocalendar().week, year=date.today().year)
    args = {**ORDER["args"], "note": f"Standing order, {period}"}
    reply = call("order", **args) if strategy == "react" else {"steps": [{**ORDER, "args": args}], "output": "Done."}
    plan = await shop.export("Order 120 roses as usual", reply, strategy=strategy)
    assert period not in str(plan.to_dict()) or "date" in plan.steps[0].review


@pytest.mark.parametrize(
    ("note", "is_stale"), [("For 21-27 December", True), ("12月21日起", True), ("On Monday", False)]
)
async def test_a_routine_with_a_period_that_the_model_wrote_does_not_run_as_it_is(shop, note, is_stale):
    agent = shop.agent(f'```python\norder("rose", 120, note="{note}")\n```', "Done.", strategy="program")
    result = await agent.run("Order 120 rose as usual", ask=in_advance)
    assert ("a date of this run" in export_routine(await agent.journal.events(result.id))) == is_stale


@pytest.mark.parametrize("note", ["As every Monday at 10:01", "For next week", "Due 5 March", "The March order"])
async def test_a_date_that_was_stated_or_that_moves_with_the_day_needs_no_review(shop, note):
    plan = await shop.export("Order 120 roses for March 5th", call("order", **ORDER["args"], note=note))
    assert plan.steps[0].review is None and None not in plan.inputs.values()


@pytest.mark.parametrize("origin", ["react", "plan", "saved plan", "edited plan"])
async def test_an_edit_is_exported_in_place_of_the_request(shop, origin):
    edit = {"item": "lily", "quantity": 7}
    step = {**ORDER, "args": {"item": "rose", "quantity": "{{stock}}"}}
    written = {"goal": "Order roses", "steps": [STOCK, step], "output": "I ordered roses."}

    def ask(question):
        if question.kind == "plan" and origin == "edited plan":
            return {**written, "steps": [{**ORDER, "args": edit}]}
        return edit if question.kind == "approve" else True

    replies = {"react": [call("order", **ORDER["args"])], "saved plan": []}.get(origin, [written])
    strategy, saved = "react" if origin == "react" else "plan", written if origin == "saved plan" else None
    plan = await shop.export("Order 120 roses", *replies, ask=ask, strategy=strategy, plan=saved)
    assert "rose" not in f"{plan.goal} {plan.output}"
    await shop.run(plan)
    assert shop.orders == ["7 lily"]


@pytest.mark.parametrize("refused", ["plan", "approve"])
async def test_a_refused_write_is_left_out_with_what_needs_it(shop, refused):
    step = {**ORDER, "args": {"item": "rose", "quantity": "{{stock}}"}}
    written = {"steps": [STOCK, step, {"id": "receipt", "expr": "{{order}}"}], "output": "Ordered."}
    plan = await shop.export("Order roses", written, strategy="plan", ask=lambda question: question.kind != refused)
    assert ([step.id for step in plan.steps], plan.output) == (["stock"], None)


async def test_a_write_that_nobody_approved_needs_a_person(shop):
    plan = await shop.export("Order 120 roses", {"steps": [ORDER], "output": "Done."}, strategy="plan", ask=None)
    assert ((await shop.run(plan)).status, shop.orders) == ("waiting", [])
