from contextlib import suppress
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planrail import Agent, tool
from planrail.errors import PlanError
from planrail.plans import referenced
from planrail.strategies.formulas import compute
from planrail.strategies.lines.reader import read_lines
from planrail.strategies.lines.signatures import signatures
from tests.local.museum import TOOLS, Writer, book_hall, get_entry_fee, get_supply, run

# A request that speaks of a list may need steps of the model's own, so its grammar allows any line.
FREELY = " Mind the halls."
SIGNATURES = signatures([each.spec for each in TOOLS])


def test_the_answer_shows_its_working_and_costs_no_second_call():
    result, _ = run("What do 3 adults pay?", 'answer(3 * get_fee("adult"))')
    assert result.output == "Result: 42\n\n- Entry fee (adult): 14\n- 3 × 14 = 42"
    assert (result.status, result.findings, result.usage.model_calls) == ("completed", [], 1)


def test_a_name_for_a_field_and_a_whole_record_both_reach_the_field():
    program = 'tour = get_tour("T-9")\nentry_fee = get_fee(tour)\nanswer(entry_fee * get_size("T-9"))'
    result, _ = run("What does T-9 or T-8 pay?" + FREELY, program)
    assert result.output.startswith("Result: 110")
    assert result.usage.tool_calls == 2


def test_a_bracket_closed_early_still_covers_the_whole_sum():
    assert run("Add 3 and 5, times 2 cubed", "answer(3 + 5) * 2 ** 3")[0].output.startswith("Result: 64")


def test_small_talk_needs_no_plan():
    assert run("Hello", 'say("Hello!")')[0].output == "Hello!"


def test_a_list_is_put_into_words_by_the_model():
    assert run("Which halls are there?", "answer(list_halls())", "Two halls.")[0].output == "Two halls."


def test_a_loop_fans_out_over_a_result():
    program = "halls = list_halls()\nfees = [get_fee(x) for x in halls]\nanswer(sum(fees))"
    assert run("What do all the halls cost?", program)[0].output.startswith("Result: 19.5")


@pytest.mark.parametrize(("least", "writes"), [(40, [("reprint", {"product": "map", "copies": 9})]), (20, [])])
def test_a_write_under_a_condition_runs_only_if_it_holds(least, writes):
    program = f'left = get_supply("map")\nif left < {least}: reprint(product="map", copies=9)'
    assert run(f"If there are under {least} maps, reprint 9", program, *["Enough left."] * (not writes))[1] == writes


@pytest.mark.parametrize(("level", "writes"), [(50, [("reprint", {"product": "map", "copies": 20})]), (10, [])])
def test_a_level_to_reach_is_never_overshot(level, writes):
    program = f'supply = get_supply("map")\nreprint(product="map", copies={level} - supply)'
    assert run(f"Reprint maps until we have {level}", program, *["Enough left."] * (not writes))[1] == writes


def test_the_gap_to_a_level_is_taken_only_once():
    program = 'supply = get_supply("map")\ngap = 50 - supply\nreprint(product="map", copies=50 - gap)'
    assert run("Reprint maps until we have 50." + FREELY, program)[1] == [("reprint", {"product": "map", "copies": 20})]


def test_a_result_used_under_another_name_is_found():
    result, _ = run("What do 3 adults pay?" + FREELY, 'fee = get_fee("adult")\nanswer(3 * price)')
    assert result.output.startswith("Result: 42")


@pytest.mark.parametrize("body", ["An adult pays {entry_fee}", "An adult pays"])
def test_a_message_quotes_the_lookup_that_it_is_about(body):
    program = f'entry_fee = get_fee("adult")\nemail = find_email("Ada")\nsend_mail(email=email, body=f"{body}")'
    _, writes = run("Mail Ada what an adult pays", program)
    assert writes == [("send_mail", {"email": "ada@museum.example", "body": "An adult pays 14"})]


@pytest.mark.parametrize(
    ("task", "program", "question"),
    [
        ("Reprint some maps", 'reprint(product="map", copies=ask())', "What should 'copies' be for reprint?"),
        ("帮我加印地图", 'reprint(product="地图", copies=ask())', "请问"),
        (
            "Mail the tour T-9." + FREELY,
            'guide = get_guide("T-9")\nsend_mail(email=guide, body=f"Hi")',
            "'email'",
        ),
        ("Mail Ada", 'email = find_email("Ada")\nsend_mail(email=email, body=ask())', "'body'"),
        ("Reprint maps for 2 halls", 'halls = 2\nreprint(product="map", copies=count)', "'copies'"),
    ],
)
def test_a_value_that_nobody_gave_is_asked_for(task, program, question):
    result, writes = run(task, program)
    assert (result.status, writes) == ("waiting", [])
    assert question in result.questions[0].text


def test_an_error_that_names_the_right_value_corrects_one_argument_and_keeps_the_plan():
    result, _ = run("What do 4 pensioners pay?", 'answer(4 * get_fee("pensioner"))', 'get_entry_fee("senior")')
    assert result.output.startswith("Result: 36\n\n- Entry fee (senior): 9")


def test_an_unknown_thing_is_not_swapped_for_one_from_the_errors_list():
    result, _ = run("What does a dog pay?", 'answer(get_fee("dog"))', 'say("It is free")')
    assert result.status != "completed"
    assert "free" not in result.output
    assert "choose from" in result.output


def test_a_skipped_lookup_is_put_in():
    result, _ = run("What is the fee of tour T-9, and of T-8?", 'answer(get_size("T-9") * get_fee("T-9"))')
    assert (result.output.partition("\n")[0], result.usage.tool_calls) == ("Result: 110", 2)


def test_a_name_is_dropped_from_a_product():
    program = 'tour = get_tour("T-9")\nanswer(tour.visitor * tour.size * get_fee(tour.visitor))'
    assert run("What does T-9 or T-8 pay?" + FREELY, program)[0].output.startswith("Result: 110")


def test_an_average_is_divided_by_its_count():
    result, _ = run("What is the average fee of an adult and a senior?", 'answer(get_fee("adult") + get_fee("senior"))')
    assert result.output.startswith("Result: 11.5")


def test_a_new_plan_takes_another_route_and_keeps_what_is_done():
    second = 'tour = get_tour("T-9")\nentry_fee = get_entry_fee(tour.visitor)\nanswer(tour.size * entry_fee)'
    result, _ = run("What does T-9 bring in?", 'tour = get_tour("T-9")\nanswer(tour.size * tour.guide)', second)
    assert (result.output.partition("\n")[0], result.usage.tool_calls) == ("Result: 110", 2)


def test_a_write_that_waits_on_a_refused_value_asks_for_it():
    program = 'email = find_email("{}")\nsend_mail(email=email, body=f"Hi")'
    result, writes = run("Mail our greetings to Bo, not Ada", program.format("Bo"), program.format("Ada"))
    assert (result.status, writes) == ("waiting", [])


def test_a_chinese_request_is_shown_in_english_and_the_tool_gets_the_users_word():
    writer = Writer('answer(2 * get_fee("child"))')
    result = Agent(writer, tools=TOOLS, journal=":memory:").run_sync("两个儿童一共多少钱？")
    assert "In English: 2 child in total cost how much?" in writer.requests[0].messages[-1].content
    assert result.output == "结果: 11\n\n- Entry fee (儿童): 5.5\n- 2 × 5.5 = 11"


def test_a_refused_chinese_name_is_tried_in_english():
    result, _ = run("成人多少钱？", 'answer(get_fee("adult"))', 'get_entry_fee("adult")')
    assert (result.output, result.usage.tool_calls) == ("Entry fee (adult): 14", 2)


@pytest.mark.parametrize(
    "task", ["How much more does an adult pay than a child?", "How much less does a child pay than an adult?"]
)
@pytest.mark.parametrize("names", [("adult", "child"), ("child", "adult")])
def test_a_difference_is_taken_in_the_order_of_the_comparison(task, names):
    result, _ = run(task, 'answer(get_fee("{}") - get_fee("{}"))'.format(*names))
    assert result.output.startswith("Result: 8.5")


@tool(effect="read")
def get_shop_price(product: str) -> float:
    """Get what a product sells for."""
    return {"map": 4}[product]


@tool(effect="read")
def get_locker_count(size: str) -> int:
    """Count the lockers of a size."""
    raise RuntimeError("the locker system is offline; call reception")


SHOP = [get_entry_fee, get_supply, get_shop_price, get_locker_count]


def test_a_name_that_one_price_list_lacks_is_looked_up_in_the_other():
    result, _ = run("What do 2 maps cost?", 'answer(2 * get_entry_fee("map"))', 'get_shop_price("map")', tools=SHOP)
    assert result.output == "Result: 8\n\n- Shop price (map): 4\n- 2 × 4 = 8"


def test_a_price_times_itself_becomes_the_worth_of_the_stock():
    result, _ = run("What are all our maps worth?", 'answer(get_price("map") * get_price("map"))', tools=SHOP)
    assert result.output.startswith("Result: 120")


def test_a_plan_that_misses_the_quantity_asked_for_is_sent_back():
    second = 'shop_price = get_shop_price("map")\nanswer(3 * shop_price)'
    result, _ = run("What do 3 maps cost?", "answer(3 * 3)", second, tools=SHOP)
    assert result.output.startswith("Result: 12")


def test_the_wrong_word_for_a_name_gives_way_to_one_that_the_tool_lists():
    result, _ = run("What does the mayor's child pay?", 'answer(get_fee("mayor"))', 'get_entry_fee("child")')
    assert result.output == "Entry fee (child): 5.5"


def test_a_name_is_not_corrected_to_one_that_only_ends_like_it():
    result, _ = run("What does a dult pay?", 'answer(get_fee("dult"))', 'say("No")')
    assert result.status == "partial"


def test_a_rate_that_was_left_out_is_put_to_use():
    task, first = "With 3 maps a class, how many classes does our supply serve?", 'answer(get_supply("map"))'
    assert run(task, first, 'answer(get_supply("map") / 3)')[0].output.startswith("Result: 10")


def test_the_fields_of_a_record_are_read_from_its_returns_section():
    @tool(effect="read")
    def find_group(group_id: str):
        """Find a group.

        Returns:
            A dict of leader (who booked), visitor_type (such as adult) and size.
        """
        return {"leader": "Ada", "visitor_type": "adult", "size": 3}

    program = 'group = find_group("G-1")\nentry_fee = get_fee(group.visitor_type)\nanswer(group.size * entry_fee)'
    assert run("What does G-1 pay?", program, tools=[find_group, get_entry_fee])[0].output.startswith("Result: 42")


@pytest.mark.parametrize("name", ["check_clock", "wall_display"])
def test_tomorrow_is_resolved_against_a_clock_of_any_name(name):
    clock = tool(lambda: "Thursday, October 11, 2029 at 3:25 PM", name=name, description="Today's date.", effect="read")
    program = 'book_hall(hall="Rotunda", start="2029-10-12T15:00:00")'
    result, writes = run("Book the Rotunda for tomorrow at 3 pm", program, tools=[clock, book_hall])
    assert (result.status, result.findings, len(writes)) == ("completed", [], 1)


def test_an_outage_is_admitted_and_not_planned_around():
    result, _ = run("How many large lockers are there?", 'answer(get_locker_count("large"))', tools=SHOP)
    assert (result.status, result.usage.model_calls) == ("partial", 1)
    assert "offline" in result.output


def test_an_unused_figure_gets_one_repair():
    result, _ = run("What do 7 adults pay?", 'answer(get_fee("adult"))', 'answer(7 * get_fee("adult"))')
    assert result.output.startswith("Result: 98")


def test_a_write_written_twice_is_one_step_and_waits_for_the_lines_above():
    plan = read_lines('left = get_supply("map")\nreprint("map", 5)\nreprint(product="map", copies=5)', SIGNATURES)
    assert [(step.id, step.after) for step in plan.steps] == [("left", ()), ("reprint", ("left",))]


@pytest.mark.parametrize(
    "program",
    [
        "import os",
        '__import__("os").system("true")',
        'answer(get_fee("a").__class__())',
        "answer((lambda: 1)())",
        "answer(price)",
        'get_fee("a", "b")',
        "answer(b'x')",
        "answer(" + "(" * 500 + "1" + ")" * 500 + ")",
        "answer(" + "1+" * 5000 + "1)",
        "x" * 30_000,
        "",
    ],
    ids=lambda program: program[:30],
)
def test_anything_but_calls_and_arithmetic_is_refused(program):
    with pytest.raises(PlanError):
        read_lines(program, SIGNATURES)


PIECES = [
    "get_fee",
    "reprint",
    "answer",
    "ask",
    "sum",
    "a",
    "x",
    " = ",
    "\n",
    '"map"',
    "1",
    "2.5",
    'f"{',
    '}"',
    ".size",
]
PIECES += [*"()[]{},:^-*", " for x in ", "if ", " < ", "copies=", "None", "..."]


@settings(derandomize=True, max_examples=600, deadline=None)
@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_gives_a_decision_or_a_plan_error(text):
    with suppress(PlanError):
        assert read_lines(text, SIGNATURES) is not None


def _combined(parts):
    signs = {"+": Fraction.__add__, "-": Fraction.__sub__, "*": Fraction.__mul__}
    pairs = st.tuples(parts, st.sampled_from(list(signs)), parts)
    squares = parts.map(lambda part: (f"({part[0]})^2", part[1] ** 2))
    return squares | pairs.map(lambda p: (f"({p[0][0]} {p[1]} {p[2][0]})", signs[p[1]](p[0][1], p[2][1])))


@settings(derandomize=True, deadline=None)
@given(st.recursive(st.integers(0, 999).map(lambda n: (str(n / 10), Fraction(n, 10))), _combined, max_leaves=5))
def test_arithmetic_keeps_its_exact_value(formula):
    [step] = read_lines(f"answer(0 + {formula[0]})", ()).steps
    assert compute(step.expr, {}) == formula[1]


@settings(derandomize=True, deadline=None)
@given(st.text("{}a. ", max_size=12))
def test_text_never_becomes_a_reference(text):
    [step] = read_lines(f'get_fee("{text}")', SIGNATURES).steps
    assert referenced(step.args) == []
