"""The grammars under which a small model writes plans. The model is scripted; the grammars are real."""

import json

import pytest

from tests.local.test_small_model import allows, close_hall, get_fee, get_tour, list_halls, run

FEE = {"tool": "get_fee", "args": {"visitor": "adult"}}
HALLS = {"tool": "list_halls", "args": {}}


def written(*steps, first="a", **ending):
    numbered = [{"id": chr(ord(first) + at), "description": "it", **step} for at, step in enumerate(steps)]
    lines = ",\n".join(json.dumps(step, ensure_ascii=False) for step in numbered)
    return json.dumps({"goal": "Do it", "steps": [], **ending}).replace("[]", f"[\n{lines}\n]" if steps else "[\n]")


@pytest.mark.parametrize(
    ("plan", "allowed"),
    [
        (written(FEE, {"expr": "50 * {{a}}"}), True),
        (written(FEE, {"expr": "round(({{a}} - 1.5) / 3, 2)"}), True),
        (written(HALLS, {"for_each": "{{a}}", "tool": "close_hall", "args": {"hall_id": "{{item.id}}"}}), True),
        (written(HALLS, {"tool": "close_hall", "when": "{{a[0].座位}} < 5"}), True),
        (written({"ask": "Who?"}, {**FEE, "after": ["a"]}), True),
        (written(*[FEE] * 11, {"expr": "{{k}}"}), True),
        (written(output="Hello."), True),
        (written(FEE, {"expr": "50 * adult_fee"}), False),
        (written(FEE, {"expr": "50 * {{b}}"}), False),
        (written({"expr": "50 * {{b}}"}, FEE), False),
        (written(output="They pay {{total}}."), False),
        (written(HALLS, {"tool": "close_hall", "args": {"hall_id": "{{item.id}}"}}), False),
        (written({"tool": "get_price", "args": {}}), False),
        (written({"tool": "close_hall", "args": {}}), False),
        ("I cannot.", False),
    ],
)
async def test_a_plan_names_only_real_tools_and_earlier_steps(plan, allowed):
    _, [request] = await run("Hello", [list_halls, get_fee, close_hall], written(output="Hello."), strategy="plan")
    assert allows(request, plan) is allowed


async def test_a_later_plan_may_use_what_has_finished_or_give_up():
    first = written(FEE, {"tool": "get_tour", "args": {"tour_id": "T-8"}, "after": ["a"]})
    _, [_, again] = await run("Price T-8 for an adult", [get_fee, get_tour], first, "There is none.", strategy="plan")
    assert allows(again, written({"expr": "2 * {{a}}"}, first="b")) and allows(again, "There is none.")
    assert not allows(again, written(FEE))


async def test_a_solution_ends_in_its_last_result():
    steps = {"description": "all", "expr": "5 * 12"}, {"description": "left", "expr": "{{a}} - 17"}
    solution = written(*steps, output="Of {{a}}, {{b}} are left.")
    result, [request] = await run("5 rows of 12, less 17?", [], solution, strategy="solve")
    assert result.output == "Of 60, 43 are left." and allows(request, solution)
    assert not allows(request, written(*steps, output="43 are left."))


@pytest.mark.parametrize("strategy", ["plan", "solve"])
async def test_the_worked_examples_fit_the_grammar(strategy):
    def get_boat(boat: str) -> dict: ...
    def get_rate(boat: str) -> float: ...
    def hire(boat: str, hours: int) -> str: ...
    def notify(phone: str, text: str) -> str: ...

    _, [request] = await run("Hello", [get_boat, get_rate, hire, notify], written(output="Hello."), strategy=strategy)
    examples = [each.content for each in request.messages if each.role == "assistant" and "steps" in each.content]
    assert examples and all(allows(request, each) for each in examples)
