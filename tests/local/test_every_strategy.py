"""Each way of planning, on the real model. `auto`, `program` and `decompose` share one saved prefix."""

import runpy
from pathlib import Path

import pytest

from planrail import Agent

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(900)]

SHOP = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "flower_shop.py"))
TOOLS = [SHOP[name] for name in ("get_stock", "get_unit_price", "order_flowers")]
ROSES = "Check the rose stock, then tell me what 50 roses cost"


@pytest.mark.parametrize(
    ("strategy", "task"),
    [
        ("plan", ROSES),
        ("react", ROSES),
        ("program", ROSES),
        ("auto", "查一下玫瑰的库存，然后告诉我50朵玫瑰多少钱"),
        ("decompose", ROSES),
    ],
    ids=["plan", "react", "program", "auto-in-chinese", "decompose"],
)
async def test_roses_are_priced_from_the_tools(planning_model, strategy, task):
    result = await Agent(planning_model, tools=TOOLS, strategy=strategy, journal=":memory:").run(task)
    assert result.status == "completed" and "175" in result.output, result
    assert {call.tool for call in result.calls} == {"get_stock", "get_unit_price"}


async def test_a_word_problem_is_solved(planning_model):
    agent = Agent(planning_model, strategy="solve", journal=":memory:")
    result = await agent.run("A baker fills 7 trays with 14 rolls each, and 9 burn. How many can she sell?")
    assert "89" in result.output and "roll" in result.output, result
