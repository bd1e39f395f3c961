import re
from datetime import date

import pytest

from planrail import Agent, tool
from planrail.journal import RunView
from planrail.testing import ScriptedModel, call


async def credited(answer, results, task="Price them"):
    """Each figure of the answer with the item whose call it is credited to, and how many other places hold it."""

    @tool(effect="read")
    def price(item: str) -> object:
        """Get a price."""
        return results[item]

    model = ScriptedModel([call("price", item=item) for item in results], lambda request: answer)
    agent = Agent(model, tools=[price], strategy="react", journal=":memory:")
    view = RunView.fold(await agent.journal.events((await agent.run(f"{task}: {', '.join(results)}")).id))
    return [(view.calls[each.key].args["item"] if each.key else "task", len(each.also)) for each in view.sources]


@pytest.mark.parametrize(
    ("answer", "items"),
    [
        ("A rose costs 12.5, and a lily costs 12.5.", ["rose", "lily"]),
        ("Lilies are $12.50 and roses are $12.50.", ["lily", "rose"]),
        ("It is 12.5 for a rose and 12.5 for a lily.", ["rose", "lily"]),
        ("I looked at roses too. A lily costs 12.5.", ["lily"]),
        ("It costs 12.5.", ["rose"]),
    ],
)
async def test_a_figure_that_two_calls_returned_names_both_with_the_likeliest_first(answer, items):
    assert await credited(answer, {"rose": 12.5, "lily": 12.5}) == [(item, 1) for item in items]


async def test_chinese_labels_and_the_fields_of_a_record_tell_places_apart():
    assert await credited("百合 12.5 元，玫瑰 12.5 元。", {"玫瑰": 12.5, "百合": 12.5}) == [("百合", 1), ("玫瑰", 1)]
    results = {"a1": {"name": "Vase", "price": 15587.5}, "b2": {"name": "Urn", "price": "15,587.50"}}
    assert await credited("The urn is 15,587.50.", results) == [("b2", 1)]


async def test_a_figure_with_one_source_names_no_other():
    assert await credited("A lily costs 12.5.", {"rose": "112.5, 12.55 or 0.12.5", "lily": 12.5}) == [("lily", 0)]


async def test_a_chinese_task_gets_its_derivations_and_skip_reasons_without_english():
    plan = {"steps": [{"id": "甲", "expr": "10 / 3"}, {"id": "乙", "expr": "1", "when": "{{甲}} > 5"}]}
    model = ScriptedModel(f"今天是 {date.today()}，每人约 3.33 个。")
    agent = Agent(model, journal=":memory:")
    view = RunView.fold(await agent.journal.events((await agent.run("把 10 个分给 3 人", plan=plan)).id))
    [steps] = [each.steps for each in view.plans.values()]
    said = [steps["乙"].detail, *(source.quote for source in view.sources if source.origin == "derived")]
    assert len(said) == 3 and not re.search("[A-Za-z]", "".join(said))
