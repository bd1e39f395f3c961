from pathlib import Path

import pytest

from tests.cli.conftest import in_subprocess, orders
from tests.core.books import code

ROUTINE = '''\
def order_if_cheap(item: str, quantity: int) -> str:
    """Order {quantity} of {item}, if it costs under 15.

    Examples:
        Order 5 rose if cheap
        >>> order_if_cheap(item="rose", quantity=5)
    """
    if get_price(item) >= 15:
        return "Too dear."
    place_order(item, quantity)
    return f"Ordered {quantity}."
'''
PROGRAM = code('if get_price("rose") < 15:\n    place_order("rose", 5)\nanswer("Ordered.")', "python run")
FLAGS = ["--tools", "shop.py", "--routines", "mine.py"]
ORDER = ["run", *FLAGS, "--routine", "order_if_cheap"]


@pytest.fixture
def mine():
    Path("mine.py").write_text(ROUTINE, encoding="utf-8")


@pytest.mark.parametrize("edited", [ROUTINE.replace("(item, quantity)", "(item, quantity * 2)"), "def half(", None])
def test_a_routine_runs_with_no_model_and_as_it_was_when_it_began_to_wait(planrail, mine, edited):
    waiting = planrail(*ORDER, "--set", "item=rose", "--set", "quantity=8")
    assert waiting.status == 3 and "Order 8 of rose, if it costs under 15." in waiting.err
    Path("mine.py").unlink()
    if edited:
        Path("mine.py").write_text(edited, encoding="utf-8")

    done = planrail("resume", "last", "--yes", "--json").json

    assert (done["output"], done["usage"]["model_calls"], orders()) == ("Ordered 8.", 0, ["rose 8"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([*ORDER, "--set", "item=rose"], "'quantity' is missing"),
        ([*ORDER, "--set", "item=rose", "--set", "quantity=many"], "whole number"),
        ([*ORDER, "--set", "rose"], "NAME=VALUE"),
        ([*ORDER, "some words"], "Leave out TASK"),
        (["run", *FLAGS, "--routine", "order_if_cheep"], "Did you mean order_if_cheap"),
        (["run", "--tools", "shop.py", "--routine", "order_if_cheap"], "Add --routines"),
        (["routines", "--tools", "toolbox", "--routines", "mine.py"], "mine.py, line 10"),
    ],
)
def test_wrong_usage_names_the_cause(planrail, mine, arguments, cause):
    refused = planrail(*arguments)
    assert (refused.status, orders()) == (2, []) and cause in refused.err


def test_a_value_is_never_read_as_a_reference(planrail):
    Path("mine.py").write_text('def echo(text: str) -> str:\n    """Say {text}."""\n    return text\n')
    assert planrail("run", *FLAGS, "--routine", "echo", "--set", "text={{a}} 玫瑰").out == "{{a}} 玫瑰\n"


def test_routines_are_listed_with_their_uses_and_failures(planrail, mine):
    for item in ("rose", "lily", "weed"):
        planrail(*ORDER, "--set", f"item={item}", "--set", "quantity=2", "--yes")
    planrail(*ORDER, "--set", "item=rose", "--set", "quantity=3")
    planrail("resume", "last", "--answer", "no")

    [listed] = planrail("routines", "--routines", "mine.py", "--json").json

    assert [listed[name] for name in ("name", "uses", "failures", "declined")] == ["order_if_cheap", 4, 1, 1]
    assert "Order {quantity} of {item}" in planrail("routines", *FLAGS).out


@pytest.mark.parametrize(("typed", "status"), [("y\n", 0), ("n\n", 1), ("", 3)])
def test_a_learned_routine_is_shown_and_saved_only_after_a_yes(planrail, model, typed, status):
    endpoint = model(PROGRAM, code(ROUTINE, "python"))
    planrail("run", "Order 5 rose if cheap", *endpoint.flags, "--yes")

    learned = in_subprocess("learn", "last", "--routines", "new/mine.py", typed=typed)

    assert (learned.status, learned.out, orders()) == (status, ROUTINE, ["rose 5"])
    assert '9: return "Too dear."' in learned.err
    assert [file.read_text() for file in Path().glob("new/*")] == ([ROUTINE] if status == 0 else [])


def test_a_routine_shows_its_calls_and_not_the_plan_that_starts_it(planrail, mine):
    waiting = planrail(*ORDER, "--set", "item=rose", "--set", "quantity=8")
    resumed = planrail("resume", "last", "--answer", "yes")

    assert '✓ get_price(item="rose")' in waiting.err
    assert '✓ place_order(item="rose", quantity=8)' in resumed.err
    assert "{{" not in waiting.err + resumed.err


def test_a_saved_plan_that_calls_a_routine_is_shown(planrail, mine):
    step = '{"id": "routine", "tool": "order_if_cheap", "args": {"item": "rose", "quantity": 8}}'
    Path("plan.json").write_text(f'{{"steps": [{step}], "output": "{{{{routine}}}}"}}')

    assert "routine: order_if_cheap(" in planrail("run", *FLAGS, "--plan", "plan.json", "--yes").err
