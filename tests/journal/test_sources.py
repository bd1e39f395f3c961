import re
from datetime import date

import pytest

from planrail import Agent, Image, tool
from planrail._phrases import Phrases
from planrail.cli.display.widgets import source_table
from planrail.journal import RunView
from planrail.testing import ScriptedModel, call

PICTURE = Image("data:image/png;base64,iVBORw0KGgo=")


def shop(results, *replies, strategy="react"):
    @tool(effect="read")
    def price(item: str) -> object:
        """Get a price."""
        return results[item]

    return Agent(ScriptedModel(*replies), tools=[price], strategy=strategy, journal=":memory:")


async def sources_of(agent, task, **options):
    result = await agent.run(task, **options)
    return RunView.fold(await agent.journal.events(result.id)).sources


async def places(answer, results):
    """For each figure of the answer, the path of each place and what is written there."""
    # One read a reply, since the reads of one reply overlap and may end in any order.
    agent = shop(results, *(call("price", item=item) for item in results), lambda request: answer)
    sources = await sources_of(agent, f"Price them: {', '.join(results)}")
    return [[(place.path, place.written) for place in source.places] for source in sources]


@pytest.mark.parametrize("answer", ["A lily costs 12.5.", "A rose costs $12.50.", "百合 12.5 元。"])
async def test_every_place_is_given_in_the_order_of_the_results_whatever_the_sentence_names(answer):
    results = {"rose": {"rose": 12.5, "other": "112.5 or 12.65"}, "lily": [{"lily": "12.50"}]}
    assert await places(answer, results) == [[("rose", "12.5"), ("[0].lily", "12.50")]]


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        ("收入是12.5万元。", {"rate": 12.5, "revenue": 125000}),
        ("It has a margin of 18%.", {"staff": 18, "margin": 0.1812}),
        ("It costs $19.99.", {"price": "19.99", "cents": 1999}),
        ("It came on May 19, 2031.", {"sent": "2031-05-19T08:00:00", "note": "Due 19 May 2031", "paid": "2031-05-19"}),
        ("It is order W-1042.", {"id": "W-1042", "parent": "W-1042", "note": "See w-1042."}),
    ],
)
async def test_a_place_may_hold_the_figure_in_any_form(answer, result):
    [found] = await places(answer, {"rose": result})
    assert {path for path, _ in found} == set(result)


async def test_each_cell_of_a_table_has_all_its_places():
    rows = [{"q1": 40, "q2": 55}, {"q1": 55, "q2": 40}]
    found = await places("| 40 | 55 |", {"rose": rows})
    assert found == [[("[0].q1", "40"), ("[1].q2", "40")], [("[0].q2", "55"), ("[1].q1", "55")]]


async def test_of_very_many_places_the_first_and_the_latest_are_kept():
    [found] = await places("Each is 75.", {"rose": [75] * 500})
    assert (len(found), found[0][0], found[-1][0]) == (30, "[0]", "[499]")


async def test_the_words_of_an_earlier_turn_are_not_copied_into_its_places():
    agent = shop({"rose": "Now 48 each"}, "Noted.", call("price", item="rose"), "It is 48.")
    await agent.run("My secret limit is 48", session="s")
    [source] = await sources_of(agent, "Price a rose", session="s")
    assert [(place.origin, place.quote) for place in source.places] == [("user", ""), ("tool", "price: Now 48 each")]


ROSE = {"rose": {"each": 25, "count": 3, "stock": 75}}
TOTAL = 'rose = price("rose")\ntotal = rose["each"] * rose["count"]\n'


def origins(sources):
    return [[place.path or place.origin for place in source.places] for source in sources]


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("answer(total)", [["derived"]]),
        ('answer(f"The total is {total:.2f}.")', [["derived"]]),
        ('answer({"total": total})', [["derived"]]),
        ('lines = [f"Total: {total}"]\nanswer("\\n".join(lines))', [["derived"]]),
        ("answer(f\"There are {rose['stock']} left.\")", [["stock"]]),
        ("answer(f\"Total {total}, stock {rose['stock']}\")", [["derived"], ["stock"]]),
        ('answer({"total": total, "stock": rose["stock"]})', [["derived"], ["stock"]]),
        ('answer("Total " + str(total) + ", stock " + str(rose["stock"]))', [["derived"], ["stock"]]),
        ('answer("Total {}, stock {n}".format(total, n=rose["stock"]))', [["derived"], ["stock"]]),
        ('answer("Total %.2f, stock %d" % (total, rose["stock"]))', [["derived"], ["stock"]]),
        ('answer([total, rose["stock"]])', [["derived"], ["stock"]]),
        ('answer("Left: " + ", ".join(str(rose[name]) for name in ("each", "stock")))', [["each"], ["stock"]]),
        ('answer(f"Total ${total}k")', [["derived"]]),
        ('answer(f"Total {total}, a month {total / 17:.2f}")', [["derived"], []]),
        ("rose['sum'] = total\nanswer(f\"It is {rose['sum']}\")", [["derived"]]),
        ("rose['sum'] = total\nanswer(rose)", [["each"], ["count"], ["stock", "derived"], ["derived"]]),
        ("rose['each'] = total\nanswer(f\"It is {rose['each']}\")", [["stock", "derived"]]),
        ("answer('\\n'.join(f\"|{r['stock']}|{total}|\" for r in [rose] * 2))", [["stock"], ["derived"]] * 2),
        ('answer(f"Total {total}\\nTotal 987")', [["derived"], []]),
    ],
)
async def test_what_a_program_calculated_is_not_credited_to_a_field_that_holds_the_same(ending, expected):
    agent = shop(ROSE, f"```python\n{TOTAL}{ending}\n```", strategy="program")
    assert origins(await sources_of(agent, "Price a rose")) == expected


async def test_a_total_that_the_model_copied_from_its_program_has_both_places():
    agent = shop(ROSE, f'```python\n{TOTAL}print("Total:", total)\n```', "It is 75.", strategy="program")
    [source] = await sources_of(agent, "Price a rose")
    assert (source.origin, origins([source])) == ("derived", [["stock", "derived"]])


async def test_what_a_step_calculated_is_not_credited_to_a_field_that_holds_the_same():
    steps = [
        {"id": "rose", "tool": "price", "args": {"item": "rose"}},
        {"id": "total", "expr": "{{rose.each}} * {{rose.count}}"},
    ]
    plan = {"steps": steps, "output": "At {{rose.each}}, the total is {{total}}."}
    each, total = await sources_of(shop(ROSE), "Price a rose", plan=plan)
    assert origins([each, total]) == [["each"], ["derived"]] and "step:total" in total.key


@pytest.mark.parametrize(
    "output", ["{{a}} 万, {{b}}, {{rose.stock}}", {"a": "{{a}}", "75": ['"{{b}}', "{{rose.stock}}"]}]
)
async def test_steps_with_one_value_are_each_credited_with_their_own(output):
    steps = [
        {"id": "rose", "tool": "price", "args": {"item": "rose"}},
        {"id": "a", "expr": "{{rose.each}} * {{rose.count}}"},
        {"id": "b", "expr": "{{rose.stock}} * 1"},
    ]
    first, *_, second, stock = await sources_of(shop(ROSE), "Price a rose", plan={"steps": steps, "output": output})
    lines = source_table([first, second, stock], Phrases(False)).plain.splitlines()
    assert [line.partition("← ")[2] for line in lines] == [
        "computed by the step a: = 75",
        "computed by the step b: = 75",
        "a tool's result: price: stock 75",
    ]


async def test_a_programs_figure_has_the_line_that_calculated_it():
    ending = 'same = rose["stock"] * 1\nanswer(f"Total {round(total)}, same {same}, less {total - rose[\'each\']}")'
    sources = await sources_of(shop(ROSE, f"```python\n{TOTAL}{ending}\n```", strategy="program"), "Price a rose")
    assert [[place.line for place in source.places] for source in sources] == [[2], [3], [4]]
    assert "computed in line 2 of the program" in source_table(sources, Phrases(False)).plain


async def test_the_places_of_one_result_are_in_its_own_order():
    found = await places("It is 18%.", {"rose": {"margin": 0.1812, "note": "17.9 or 18", "staff": 18}})
    assert found == [[("margin", "0.1812"), ("note", "17.9"), ("note", "18"), ("staff", "18")]]


async def test_each_cell_of_a_csv_is_a_place_and_two_make_no_number():
    table = 'item,count,price\nrose,12,350\nlily,350,77\nfern,"4,500",350'
    found = await places("Those are 350, 4,500 and 12,350.", {"rose": table})
    assert [len(each) for each in found] == [3, 1, 0]


async def test_a_picture_excuses_figures_until_a_later_turn_gets_a_result():
    replies = ["The rent is $1,450.", "The deposit is $913.", call("price", item="rose"), "$87.25, and $1,450 rent."]
    agent = shop({"rose": 3.5}, *replies)
    assert not (await agent.run("What is the rent?", images=[PICTURE], session="s")).findings
    assert not (await agent.run("And the deposit?", session="s")).findings
    result = await agent.run("Price a rose", session="s")
    assert ([finding.value for finding in result.findings], result.usage.model_calls) == (["87.25"], 2)


async def test_a_report_in_a_turn_after_a_picture_is_checked():
    price = tool(lambda: 3.5, name="price", effect="read")
    post = tool(lambda text: "ok", name="post", effect="write", approve=False)
    report = call("post", text="We have looked it up.\nA rose now costs $87.25 at the market.")
    model = ScriptedModel("Nice.", call("price"), report, "Posted.")
    agent = Agent(model, tools=[price, post], strategy="react", journal=":memory:")
    await agent.run("Hello", images=[PICTURE], session="s")
    assert [finding.value for finding in (await agent.run("Post the price", session="s")).findings] == ["87.25"]


async def test_a_chinese_task_gets_its_derivations_and_skip_reasons_without_english():
    plan = {"steps": [{"id": "甲", "expr": "10 / 3"}, {"id": "乙", "expr": "1", "when": "{{甲}} > 5"}]}
    model = ScriptedModel(f"今天是 {date.today()}，每人约 3.33 个。")
    agent = Agent(model, journal=":memory:")
    view = RunView.fold(await agent.journal.events((await agent.run("把 10 个分给 3 人", plan=plan)).id))
    [steps] = [each.steps for each in view.plans.values()]
    said = [steps["乙"].detail, *(source.quote for source in view.sources if source.origin == "derived")]
    assert len(said) == 3 and not re.search("[A-Za-z]", "".join(said))


async def test_the_terminal_lists_each_place_and_calls_none_likelier():
    agent = shop({"rose": {"staff": 18, "margin": 0.1812}}, call("price", item="rose"), "The margin is 18%.")
    lines = source_table(await sources_of(agent, "Price a rose"), Phrases(False)).plain.splitlines()
    assert [line.strip() for line in lines] == [
        "18  ← appears in 2 places",
        "a tool's result (staff): price: staff 18",
        "a tool's result (margin): price: margin 0.1812",
    ]
