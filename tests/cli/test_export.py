import re
from pathlib import Path

import pytest

from planrail.export import load_plan
from tests.cli.conftest import ORDER_PLAN, orders
from tests.endpoint import call


@pytest.fixture
def exported(planrail, model):
    def run(task, strategy, *replies):
        flags = [*model(*replies).flags, "--tools", "toolbox", "--strategy", strategy, "--yes"]
        outcome = planrail("run", task, *flags)
        assert outcome.status == 0, outcome.err
        assert planrail("export", "last", "-o", "plan.yaml").status == 0
        return load_plan("plan.yaml")

    return run


def test_a_planned_run_repeats_with_other_inputs_and_no_model(planrail, model, exported):
    plan = exported("Order 50 roses", "plan", ORDER_PLAN)
    assert plan.inputs == {"item": "rose", "quantity": 50}
    silent = model()
    again = planrail("run", "--plan", "plan.yaml", "--set", "item=lily", "--set", "quantity=3", "--yes", *silent.flags)
    assert (again.out, orders(), silent.requests) == ("Ordered for 60\n", ["rose 50", "lily 3"], [])
    assert planrail("runs", "--json").json[0]["task"] == "Order 3 lilys"


def test_a_react_run_becomes_steps_with_references(planrail, model, exported):
    plan = exported(
        "Order 50 roses for Ana and tell me the total",
        "react",
        [call("get_price", item="rose"), call("find_customer", name="Ana"), call("get_price", item="roses")],
        call("calculate", expression="12.5 * 50"),
        call("place_order", item="rose", quantity=50, phone="0555-0101"),
        "The total is 625.",
    )
    assert plan.inputs == {"item": "rose", "name": "Ana", "quantity": 50}
    assert [step.args for step in plan.steps] == [
        {"item": "{{item}}"},
        {"name": "{{name}}"},
        {"expression": "{{get_price}} * {{quantity}}"},
        {"item": "{{item}}", "quantity": "{{quantity}}", "phone": "{{find_customer.phone}}"},
    ]
    assert plan.steps[3].after == ("get_price", "calculate")
    file = Path("plan.yaml")
    file.write_text(re.sub(r".*review:.*\n", "", file.read_text().replace("# output:", "output:")))
    flags = ["--set", "name=Ben", "--set", "quantity=2", "--tools", "toolbox", "--yes"]
    assert planrail("run", "--plan", file, *flags, *model().flags).out == "The total is 25.\n"
    assert orders()[-1] == "rose 2 0555-0199"


def test_a_value_that_the_model_computed_is_left_to_the_model(exported):
    plan = exported(
        "Spend 100 on roses",
        "react",
        call("get_price", item="rose"),
        call("place_order", item="rose", quantity=8),
        "Ordered.",
    )
    assert (plan.steps[1].args, plan.steps[1].needs) == (None, ["item", "get_price"])
    assert "# The model works out the arguments of place_order" in Path("plan.yaml").read_text()


def test_arguments_that_the_model_filled_in_are_bound(exported):
    loose = {"steps": [{"id": "price", "tool": "get_price", "description": "Price it"}], "output": "{{price}}"}
    plan = exported("Price a lily", "plan", loose, call("get_price", item="lily"))
    assert (plan.steps[0].args, plan.inputs) == ({"item": "{{item}}"}, {"item": "lily"})


def test_a_replanned_run_gives_the_way_that_worked(planrail, model, exported):
    def price(name, item):
        return {"id": name, "tool": "get_price", "args": {"item": item}}

    first = {"steps": [price("a", "rose"), price("b", "tulip")], "output": "{{a}} and {{b}}"}
    second = {"steps": [price("c", "lily")], "output": "{{a}} and {{c}}"}
    asked = []

    def reply(body):
        asked.append(body)
        return first if len(asked) == 1 else second

    plan = exported("Price a rose and a tulip, or else a lily", "plan", reply)
    assert [step.id for step in plan.steps] == ["a", "c"]
    assert planrail("run", "--plan", "plan.yaml", *model().flags).out == "12.5 and 20\n"


def test_figures_and_braces_in_free_text_are_not_frozen_or_expanded(exported):
    Path("shop.py").write_text(
        Path("shop.py").read_text(encoding="utf-8")
        + "@tool(effect='write', free=['text', 'footer'])\ndef post(text: str, footer: str): return 'sent'",
        encoding="utf-8",
    )
    post = call("post", text="Roses are 12.5 today", footer="{{signature}}")
    plan = exported("Post the price of a rose", "react", call("get_price", item="rose"), post, "Posted.")
    assert plan.steps[1].args == {"text": "{{item}}s are {{get_price}} today", "footer": "{{footer}}"}
    assert plan.inputs["footer"] == "{{signature}}"


def test_export_refuses_an_empty_run_and_keeps_an_existing_file(planrail, model, exported):
    exported("Order 50 roses", "plan", ORDER_PLAN)
    Path("plan.yaml").write_text("edited by hand")
    assert planrail("export", "last", "-o", "plan.yaml").status == 2
    assert Path("plan.yaml").read_text() == "edited by hand"
    planrail("run", "Hi", *model("Hello.").flags)
    assert "nothing to export" in planrail("export", "last").err


SAVED = """\
inputs: {item: null, quantity: 1, phone: "0"}
steps:
  - id: price
    tool: get_price
    args: {item: {{item}}}
  - id: order
    tool: place_order
    args: {item: {{item}}, quantity: {{quantity}}, phone: {{phone}}}
output: {{order}}
"""


@pytest.mark.parametrize(
    ("settings", "cause"),
    [([], "--set item=VALUE"), (["colour=red"], "no input 'colour'"), (["quantity=many"], "a number"), (["item"], "=")],
)
def test_a_missing_or_wrong_input_stops_before_anything_runs(planrail, settings, cause):
    Path("plan.yaml").write_text(SAVED)
    outcome = planrail("run", "--plan", "plan.yaml", "--tools", "shop.py", *(f"--set={each}" for each in settings))
    assert outcome.status == 2
    assert cause in outcome.err


def test_an_input_keeps_the_type_that_the_file_gives_it(planrail, model):
    Path("plan.yaml").write_text(SAVED)
    planrail("run", "--plan", "plan.yaml", *model().flags, "--set", "item=rose", "--set", "phone=1.10", "--yes")
    assert orders() == ["rose 1 1.10"]


@pytest.mark.parametrize(("right", "wrong"), [("place_order", "place_ordre"), ("{{phone}}", "{{phon}}")])
def test_an_unknown_tool_or_reference_names_its_steps_line(planrail, model, right, wrong):
    Path("plan.yaml").write_text(SAVED.replace(right, wrong))
    outcome = planrail("run", "--plan", "plan.yaml", *model().flags, "--set", "item=rose", "--yes")
    assert (outcome.status, orders()) == (2, [])
    assert "plan.yaml, line 6: " in outcome.err


def test_a_step_to_review_waits_even_with_yes(planrail, model, exported):
    replies = call("get_price", item="rose"), call("place_order", item="rose", quantity=50), "Ordered."
    exported("If roses cost under 15, order 50", "react", *replies)
    waiting = planrail("run", "--plan", "plan.yaml", "--set", "item=lily", "--yes", *model("Ordered.").flags)
    assert (waiting.status, orders()) == (3, ["rose 50"])
    assert "get_price = 20" in waiting.err and "=yes" in waiting.err
    assert planrail("resume", "last", "--answer", "yes", "--yes").status == 0
    assert orders() == ["rose 50", "lily 50"]
