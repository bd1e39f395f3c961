import pytest

from planrail.guards.figures import trace_answer
from planrail.messages import ToolSpec
from tests.guards.scenes import heard

ROSE = ("get_price", {"item": "rose"}, 4.5)
LILY = ("get_price", {"item": "lily"}, 7.25)
ORDERS = (
    "list_orders",
    {},
    [{"id": "A-101", "total": 19.99}, {"id": "A-102", "total": 42.5}, {"id": "A-103", "total": 8}],
)
PRICES = ToolSpec("get_price", "Get the price of a flower, such as a rose.")


def unsupported(evidence, text, **options):
    return [source.value for source in trace_answer(evidence, text, **options) if source.origin == "untraced"]


@pytest.mark.parametrize(
    ("request_", "results", "answer"),
    [
        ("What do 50 roses cost?", [ROSE], "50 roses cost $225.00, at $4.50 each."),
        ("Price 50 roses and 30 lilies", [ROSE, LILY], "That comes to $442.50."),
        ("Price 50 roses with 15% off", [ROSE], "You pay $191.25 and save $33.75."),
        ("Price 50 roses, 10% off, plus 8 for delivery", [ROSE], "The total is 210.50."),
        ("50朵玫瑰打八折多少钱？", [ROSE], "原价225元，打八折后是180元。"),
        ("How much dearer is a lily?", [ROSE, LILY], "It costs $2.75 more, which is 61.1% more."),
        (
            "Sum up my orders",
            [ORDERS],
            "1. A-101: $19.99\n2. A-102: $42.50\n\nAll 3 total $70.49, or $23.50 on average.",
        ),
        ("Divide it", [("calculate", {}, 33.333333)], "It is 33.33, or about 33."),
        ("How many live there?", [("census", {}, 8_336_817)], "About 8.3 million, or roughly 8,300,000 (834万)."),
        ("What is the rate?", [("rate", {}, {"rate": 0.0425})], "The rate is 4.25%."),
        ("How warm is it?", [("weather", {}, "21°C, wind 10 km/h")], "It is 21°C (70°F)."),
        ("How warm is it in Fahrenheit?", [("weather", {}, {"celsius": 21})], "It is 69.8°F."),
        ("When is it?", [("event", {}, {"start": "2026-05-19T15:30:00"})], "On Tuesday, May 19th, 2026 at 3:30 PM."),
        ("What time is it?", [("get_current_time", {}, "2031-07-01T14:05:33")], "It is 2:05 PM on July 1, 2031."),
        ("明天上午10点开会", [("book", {"time": "2026-03-05T10:00"}, "ok")], "会议定在2026年3月5日上午10:00。"),
        ("Roll back", [("status", {}, {"version": "v2.3.0", "bytes": 2**29})], "It runs 2.3.0 with 512 MiB."),
        ("How warm is it?", [("weather", {}, {"celsius": -5})], "It is 23°F."),
        ("How did it go?", [("test", {}, "212 passed, 9 failed, 4 skipped in 31.2s")], "Of 225, 94.2% passed."),
        ("How did it go?", [("test", {}, "212 passed, 9 failed, 4 skipped in 31.2s")], "94% passed."),
        ("Growth?", [("sales", {}, {"a": 1200, "b": 1500, "c": 1740, "d": 2300})], "It grew 24.2% a year."),
        ("Add 8.25% tax", [("cart", {}, [{"n": n, "price": 19.99 * n} for n in range(3, 9)])], "It is $4,306.20."),
        ("怎么办？", [ROSE], "方案1：提价。方案2：降本。方案3：不变。"),
        ("Which model?", [("list", {}, ["qwen2.5vl"])], "Use Qwen2.5VL."),
        ("Show me code", [ROSE], "Step 1: run\n```py\nprint(range(4096))\n```"),
    ],
)
def test_a_figure_that_follows_from_the_evidence_passes(request_, results, answer):
    assert unsupported(heard(request_, *results), answer) == []


@pytest.mark.parametrize(
    ("answer", "figures"),
    [
        ("50 roses cost $230.", ["230"]),
        ("A rose costs $4.99.", ["4.99"]),
        ("A rose costs $5.", ["5"]),
        ("玫瑰每支八元。", ["八"]),
        ("They cost $225, and we have 120 in stock.", ["120"]),
        ("They cost $225 with 7% tax.", ["7"]),
        ("They cost $225, in box 7.", ["7"]),
        ("Your reference is ORD-88231.", ["ORD-88231"]),
        ("Call 415-555-0132 or write to help@shop.com.", ["415-555-0132", "help@shop.com"]),
        ("They arrive on March 12 at 14:30.", ["March 12 at 14:30"]),
    ],
)
def test_a_figure_from_nowhere_is_a_finding(answer, figures):
    assert unsupported(heard("What do 50 roses cost?", ROSE), answer) == figures


def test_a_total_may_use_a_stated_length_in_another_unit():
    evidence = heard("What does 250,000 at 6.5% over 30 years cost?", ("calculate", {}, 1580.17))
    assert unsupported(evidence, "$1,580.17 a month, or $568,861 in total.") == []
    assert unsupported(evidence, "$1,580.17 a month, or $586,861 in total.") == ["586,861"]


def test_most_wrong_totals_are_caught():
    evidence = heard("Price 50 roses and 30 lilies with 10% off", ROSE, LILY)
    assert sum(not unsupported(evidence, f"The total is ${total}.") for total in range(300, 500)) <= 20


def test_each_figure_has_its_place_and_source():
    text = "50 roses cost $225 at $4.50."
    sources = trace_answer(heard("What do 50 roses cost?", ROSE), text)
    assert [(text[slice(*each.span)], each.origin) for each in sources] == [
        ("50", "user"),
        ("225", "derived"),
        ("4.50", "tool"),
    ]


def test_general_knowledge_passes_unless_a_tool_could_have_told():
    assert unsupported(heard("How high is Everest?"), "8,849 m. It was first climbed in 1953.", tools=[PRICES]) == []
    assert unsupported(heard("What does a rose cost?"), "Each is 3.", tools=[PRICES]) == ["3"]
    assert unsupported(heard("What does a rose cost?"), "Usually $3.", tools=[]) == []


SALES = [("East", 70145.43, 70545.85), ("South", 48814.71, 54453.08), ("North", 43440.45, 32758.37)]
SALES += [(f"Depot {chr(65 + n)}", 20000 + 1371.19 * n * n % 9000, 21000 + 977.31 * n) for n in range(20)]
SALES = [(name, round(q2, 2), round(q3, 2)) for name, q2, q3 in SALES]
Q2, Q3 = (sum(row[column] for row in SALES) for column in (1, 2))
SHAPES = {
    "records": [{"region": name, "q2": q2, "q3": q3} for name, q2, q3 in SALES],
    "rows": [list(row) for row in SALES],
    "keyed": {name: {"q2": q2, "q3": q3} for name, q2, q3 in SALES},
    "csv": "region,q2,q3\n" + "\n".join(",".join(map(str, row)) for row in SALES),
    "markdown": "| region | q2 | q3 |\n" + "\n".join(f"| {name} | ${q2:,} | ${q3:,} |" for name, q2, q3 in SALES),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_sums_shares_and_growth_rates_of_a_table_pass_and_wrong_ones_do_not(shape):
    evidence = heard("Compare Q3 with Q2", ("get_sales", {}, SHAPES[shape]))
    right = [
        "South grew 11.6%.",
        "North lost 10,682, or 24.6%.",
        f"East has {70545.85 / Q3:.1%} of sales.",
        f"Sales came to ${Q3:,.2f}, a change of {Q3 / Q2 - 1:.1%}.",
        f"The mean is about {Q3 / len(SALES) / 1000:.1f}k.",
    ]
    assert [unsupported(evidence, answer) for answer in right] == [[]] * len(right)
    assert unsupported(evidence, "South grew 14.9%.") == ["14.9"]
    assert sum(not unsupported(evidence, f"North lost {loss:,}.") for loss in range(10_001, 11_000, 7)) <= 7


def test_the_totals_of_groups_pass():
    orders = [{"city": ("Oslo", "Lima", "Pune")[n % 3], "units": 3 + n % 7, "price": 11.25 + n} for n in range(60)]
    lima = [order for order in orders if order["city"] == "Lima"]
    units, revenue = sum(order["units"] for order in lima), sum(order["units"] * order["price"] for order in lima)
    evidence = heard("Sum up by city", ("orders", {}, orders))
    assert unsupported(evidence, f"Lima: {units} units for ${revenue:,.2f}.") == []
    assert unsupported(evidence, f"Lima: {units} units for ${revenue + 310:,.2f}.") == [f"{revenue + 310:,.2f}"]


def test_a_result_in_another_unit_passes():
    evidence = heard("How far is it?", ("route", {}, {"distance": 5768.9, "duration": 26700, "cap": 76770}))
    assert unsupported(evidence, "It is 5.77 km and takes 7h 25m. The firm is worth $76.77 billion.") == []


@pytest.mark.parametrize(
    ("owed", "share", "flagged"),
    [("215", "15.1", set()), ("215", "18.37", {"18.37"}), ("893", "15.1", {"893"})],
)
def test_working_that_is_shown_is_checked_exactly(owed, share, flagged):
    students = [{"id": n, "due": due, "age": 21 + 3 * n} for n, due in enumerate([215, 140, 87.5, 36, 0, 0, 0, 0])]
    fees = [260, 275, 310, 345, 420, 199]
    courses = [{"fee": fee, "enrolled": n, "seats": 12 + n} for fee, n in zip(fees, [3, 2, 1, 2, 2, 0], strict=True)]
    evidence = heard("What share is unpaid?", ("students", {}, students), ("courses", {}, courses))
    answer = (
        f"About **{share}%** is unpaid.\n- Unpaid: {owed} + 140 + 87.50 + 36 = $478.50\n"
        "- Fees: 260 × 3 + 275 × 2 + 310 × 1 + 345 × 2 + 420 × 2 = 3,170\n"
        f"- Share: $478.50 ÷ 3,170 ≈ {share}%"
    )
    assert set(unsupported(evidence, answer)) == flagged
