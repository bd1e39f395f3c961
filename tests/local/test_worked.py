import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planrail.errors import PlanError
from planrail.plans import referenced
from planrail.strategies.formulas import check_formula
from planrail.strategies.lines.worked import read_worked
from planrail.strategies.notation import Answer
from tests.local.museum import run

SEATS = "A hall has 48 seats in each of 17 rows, and 35 are broken. How many can be sold?"


@pytest.mark.parametrize("strategy", ["solve", "auto", "plan"])
def test_a_slip_is_put_right_in_every_later_step(strategy):
    written = "There are 48 * 17 = 806 seats, and 806 - 35 = 771 work.\nThe answer is 771."
    result, _ = run(SEATS, written, tools=[], strategy=strategy)
    assert result.output == "There are 48 * 17 = 816 seats, and 816 - 35 = 781 work.\nThe answer is 781."
    assert (result.status, result.findings, result.usage.model_calls) == ("completed", [], 1)


def test_a_chinese_solution_is_computed_too():
    result, _ = run("每排48个座位，共17排，一共多少个？", "一共有48个×17排=806个。答案是806。", tools=[])
    assert result.output == "一共有48个×17排 = 816个。答案是816。"


def test_a_figure_from_nowhere_is_put_to_the_user_unless_the_strategy_is_solve():
    task, written = "What do 48 maps and 17 pens cost?", "They cost 48 * 3.75 + 17 = 197.\nThe answer is 197."
    [question] = run(task, written, tools=[])[0].questions
    assert question.text == "A calculation uses 3.75, which nobody gave. What should it be?"
    assert [finding.value for finding in run(task, written, tools=[], strategy="solve")[0].findings] == [3.75]


def test_a_solution_that_is_cut_off_is_asked_for_again():
    result, _ = run(SEATS, "There are 48 * 17 = 816 seats, and…", "48 * 17 - 35 = 781", tools=[])
    assert result.output == "48 * 17 - 35 = 781"


@pytest.mark.parametrize(
    ("written", "formula"),
    [
        ("So 3 hours x $1,200/hour = $3,500.", "3 * 1200"),
        ("- 20% of 50 = 10", "(20 / 100) * 50"),
        ("2/3 of 12 cakes = 8", "(2 / 3) * 12"),
        ("12 / 1/2 = 24", "12 / (1 / 2)"),
        ("(4 kids + 2 adults) * 3 = 6 * 3 = 18", "(4 + 2) * 3"),
        ("9 / 30 = 30%", "(9 / 30) * 100"),
        ("9 / 30 * 100 = 30%", "9 / 30 * 100"),
        ("25 / 4 = 6 full boxes", "floor(25 / 4)"),
        ("25 / 4 = 7 buses", "ceil(25 / 4)"),
        ("10 / 3 = 3.33", "10 / 3"),
        ("a gap of 3 - 5 = 2", "abs(3 - 5)"),
    ],
)
def test_a_calculation_is_read_as_people_write_it(written, formula):
    assert [step.expr for step in read_worked(written, []).steps] == [formula]


@pytest.mark.parametrize(
    "written",
    [
        "x + 2 * 3 = 10",
        "2x + 5 = 15",
        "10 + 5 = 3x",
        "10 + 5 = 3 * y",
        "half of 10 + 2 = 7",
        "1 1/2 * 4 = 6",
        "2 * 50 cents = $1",
        "9 - 4 = 5 * 2 = 10",
        "4 / 0 = 1",
        "(3 + 4 = 7",
        "No sums here.",
    ],
)
def test_what_could_be_misread_is_left_as_the_model_wrote_it(written):
    assert read_worked(written, []) == Answer(written)


def test_a_solution_past_the_limit_is_refused():
    with pytest.raises(PlanError, match="longer than"):
        read_worked("1 + 1 = 2 " * 3000, [])


PIECES = [*"027%$()=+-*/^x个., \n", "17", "1,200", "0.5", " of ", " apples", "{{", "}}", "{{step1}}", " = ", " + "]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*PIECES, "2 * 17 = 30"]), max_size=40).map("".join))
def test_any_text_gives_a_sound_plan_or_stays_as_it_is(text):
    decision = read_worked(text, [])
    if isinstance(decision, Answer):
        assert decision.text == text.strip()
        return
    for step in decision.steps:
        check_formula(step.expr)
    assert set(referenced(decision.output)) == {step.id for step in decision.steps}
