from pathlib import Path

from tests.cli.conftest import in_subprocess, orders
from tests.core.books import code

TASK = "Order 5 each of rose and lily, if they cost under 15"
SOURCE = """
for item in ["rose", "lily"]:
    if get_price(item) < 15:
        place_order(item, 5)  # [bold]cheap[/]
answer("Ordered.")
"""
ORDER = code(SOURCE, "python run")


def test_a_program_is_shown_with_its_calls_and_its_approval_and_can_be_finished_later(planrail, model):
    endpoint = model(code('get_price("rose")["eur"]', "python run"), ORDER)
    waiting = planrail("run", TASK, *endpoint.flags, "--id", "first")
    assert waiting.err.count("3          place_order(item, 5)  # [bold]cheap[/]") == 1
    assert "✗ line 1: TypeError" in waiting.err
    assert '✓ get_price(item="lily") → 20' in waiting.err
    assert "place_order (line 3)\n    item      rose  ←" in waiting.err
    assert "? Let the program make this write?" in waiting.err
    assert "no: REASON" in planrail("resume", "first", "--answer", "@plan.yaml").err

    assert (planrail("resume", "first", "--answer", "yes").out, orders()) == ("Ordered.\n", ["rose 5"])
    shown = planrail("show", "first").out
    assert shown.index("✗ line 1") < shown.index("place_order(item, 5)") < shown.index('place_order(item="rose"')


def test_chat_runs_a_program_and_passes_on_the_reason_for_a_no(model):
    endpoint = model(ORDER, code(SOURCE.replace(", 5)", ", 3)")))
    done = in_subprocess("chat", *endpoint.flags, typed=f"/program {TASK}\nno: only 3\ny\n")
    assert ("Ordered." in done.out, orders()) == (True, ["rose 3"])


def test_an_exported_program_is_a_routine_that_runs_with_no_model(planrail, model):
    endpoint = model(ORDER)
    planrail("run", TASK, *endpoint.flags, "--id", "first", "--yes")
    Path("kept.py").write_text(planrail("export", "first").out, encoding="utf-8")
    values = ["--set", "quantity=7", "--set", "item_2=rose", "--set", "item_3=lily", "--set", "value=25"]
    routine = ["--routines", "kept.py", "--routine", "order_each_of_and_if_they", *values]
    again = planrail("run", *routine, *endpoint.flags, "--yes")
    assert (again.out, orders()) == ("Ordered.\n", ["rose 5", "rose 7", "lily 7"]), again.err


def test_a_program_exported_as_a_plan_is_written_anew_for_the_data_of_the_day(planrail, model):
    endpoint = model(ORDER, code(SOURCE.replace(", 5)", ", 7)")))
    planrail("run", TASK, *endpoint.flags, "--id", "first", "--yes")
    planrail("export", "first", "-o", "plan.yaml")
    exported = Path("plan.yaml").read_text(encoding="utf-8")
    assert "strategy: program" in exported
    assert "place_order" not in exported
    again = planrail("run", "--plan", "plan.yaml", "--set", "quantity=7", *endpoint.flags, "--yes")
    assert (again.out, orders()) == ("Ordered.\n", ["rose 5", "rose 7"]), again.err + exported
