"""A standard notation gives its value a source. A part of it, or the same digits in a list or an id, get none."""

from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import Field

from planrail import Agent, tool
from planrail.testing import ScriptedModel, call


@tool(effect="write")
def save(
    amount: Decimal = Decimal(0),
    millions: Annotated[float, Field(description="In millions")] = 0,
    distance: Annotated[float, Field(description="In kilometers")] = 0,
    when: str = "",
) -> str:
    """Save."""
    return "ok"


def agent_that_finds(found, *replies):
    look = tool(lambda: found, name="look", effect="read")
    return Agent(ScriptedModel(call("look"), *replies), tools=[look, save], instructions="Today is 2031-03-12.")


async def passes(task, found="", **args):
    result = await agent_that_finds(found, call("save", **args), call("save", **args)).run(task)
    question = result.questions[0]
    return question.kind == "approve" and all(each["origin"] != "untraced" for each in question.data["sources"])


@pytest.mark.parametrize(
    ("task", "right", "wrong"),
    [
        ("Pay USD1250", "1250", "125"),
        ("Pay usd1,250.50.", "1250.50", "250.50"),
        ("报销CNY350.50", "350.50", "350"),
        ("Pay twelve dollars and fifty cents", "12.50", "50 12"),
        ("Pay $12 and 5 cents", "12.05", "12.50 5"),
        ("Pay 12,50 €", "12.50", "50 12 1250"),
        ("Pay EUR12,5", "12.50", "12"),
        ("Pay €1.234,50, please", "1234.50", "1.234 50"),
        ("Pay 1 234,50 EUR", "1234.50", "234.50"),
        ("Pay 1.234.567 €", "1234567", "1.234"),
        ("Pay €2,5 million", "2500000", "5000000"),
        ("Rent 1.234,50 €\nPower 45,20 €\nWater 12,50 €", "45.20", "20"),
        ("Pay ₹1,25,000", "125000", "25000"),
        ("Pay CHF 1'250.00", "1250", "250"),
        ("报销1，234元", "1234", "1243"),
        ("报销1，234.50元", "1234.50", "1234"),
        ("数量3，200元", "200", "320"),
        ("报销120，000元", "120000", "120"),
        ("工资1.2w", "12000", "1.2"),
        ("工资2w", "20000", "2"),
        ("工资1w2", "12000", "10000"),
        ("工资8k5", "8500", "8000 5"),
        ("报销壹仟贰佰叁拾肆元伍角陆分", "1234.56", "1234 1234.50"),
        ("报销拾贰圆零伍分", "12.05", "12.50"),
        ("Pay $1,234.56", "1234.56", "1234 1235 1234.60"),
        ("Pay $125k", "125000", "125"),
        ("工资1.2万", "12000", "1.2"),
        ("Take sizes 12,50 and 7", "50", "12.50"),
        ("Pay 10,20,50 €", "50", "20.50 10.20"),
        ("各付100，200元", "200", "100200"),
        ("工号12，500元", "500", "12500"),
        ("买个65W充电器", "65", "650000"),
        ("Pay 30 for a 60w bulb", "60", "600000"),
        ("Pay 30 for ABC350, INV-USD1250 and USD777-2", "30", "350 1250 777"),
    ],
)
async def test_an_amount_passes_and_its_misreadings_do_not(task, right, wrong):
    assert await passes(task, amount=right)
    assert [each for each in wrong.split() if await passes(task, amount=each)] == []


@pytest.mark.parametrize(
    ("found", "right", "wrong"),
    [
        ("Order USD1250 costs 30", "30", "1250"),
        ({"id": "USD1250", "total": 1234.5}, "1234.50", "1250 1235"),
        ({"share": 33.3333}, "33.33", "33.34"),
        ("Total: 12,50 €", "12.50", "50"),
        ("Ana,12,50 €", "50", "12.50"),
        ("count,price\n12,50 €\n7,45 €", "45", "12.50"),
        ("price,count\n€12,50\n€7,45", "45", "12.50"),
        ("name;price\nAna;12,50 €\nBo;7,45 €", "7.45", "45"),
    ],
)
async def test_a_result_vouches_only_for_its_amounts(found, right, wrong):
    assert await passes("Pay it", found, amount=right)
    assert [each for each in wrong.split() if await passes("Pay it", found, amount=each)] == []


async def test_a_program_may_round_a_result():
    program = "```python run\nsave(amount=round(look()['total']))\nanswer('ok')\n```"
    result = await agent_that_finds({"total": 1234.56}, program).run("Pay it in whole dollars")
    [write] = result.questions[0].data["calls"]
    assert [each["origin"] for each in write["sources"] if each["parameter"] == "amount"] == ["derived"]


async def test_a_parameter_may_count_in_a_scale_or_a_measure():
    assert await passes("Budget 1.2 million", millions=1.2)
    assert await passes("Log a 5k run", distance=5)


@pytest.mark.parametrize(
    ("found", "answer", "is_right"),
    [
        (6100.499, "It is 6.100,50 €.", True),
        (6100.9, "It is 6.100,50 €.", False),
        (12.5, "It is 12 dollars and 50 cents.", True),
        ("13h 45m", "It takes 13h45.", True),
        ({"watts": 65}, "功率是65w。", True),
    ],
)
async def test_an_answer_may_use_a_notation(found, answer, is_right):
    result = await agent_that_finds(found, answer, answer).run("Look it up")
    assert (not result.findings) == is_right


@pytest.mark.parametrize(
    ("task", "right", "wrong"),
    [
        ("Book nine thirty", "09:30", "09:00"),
        ("Book eleven oh five tomorrow", "11:05", "11:00"),
        ("Book six twenty-five pm", "18:25", "06:25"),
        ("Book 930am", "09:30", "21:30"),
        ("Book 1245 pm", "12:45", "00:45"),
        ("Book 17h30", "17:30", "05:30"),
        ("Book it at 9h15", "09:15", "09:00"),
        ("Book 1h45 at 9am", "09:00", "01:45"),
        ("Book two thirty-dollar seats at noon", "12:00", "14:30"),
        ("约本月十五", "2031-03-15", "2031-04-15"),
        ("明天处理本月十五单", "2031-03-13", "2031-03-15"),
        ("Book 05MAR31", "2031-03-05", "2031-03-31"),
        ("Book 5Apr2032", "2032-04-05", "2031-04-05"),
        ("Book the last Friday of this month", "2031-03-28", "2031-03-07"),
        ("Book the first Monday of next month", "2031-04-07", "2031-03-17"),
        ("Book the 2nd Tuesday in May 2032", "2032-05-11", "2031-05-13"),
        ("约下个月最后一个周五", "2031-04-25", "2031-03-14"),
        ("约五月第二个星期日", "2031-05-11", "2031-03-16"),
    ],
)
async def test_a_day_or_a_time_passes_and_its_misreading_does_not(task, right, wrong):
    assert await passes(task, when=right)
    assert not await passes(task, when=wrong)
