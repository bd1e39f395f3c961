import pytest

from planrail.guards.answers import check_answer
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
SEND = ToolSpec("send_email", effect="write")
BOOK = ToolSpec("create_event", "Schedule a meeting.", effect="write")
ORDER = ToolSpec("place_order", effect="write")


def unsupported(evidence, text, **options):
    return [finding.value for finding in check_answer(evidence, text, **options)[1]]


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
    assert unsupported(evidence, "$1,580.17 a month, or $568,900 in total.") == ["568,900"]


def test_most_wrong_totals_are_caught():
    evidence = heard("Price 50 roses and 30 lilies with 10% off", ROSE, LILY)
    assert sum(not unsupported(evidence, f"The total is ${total}.") for total in range(300, 500)) <= 20


def test_each_figure_has_its_place_and_source():
    text = "50 roses cost $225 at $4.50."
    sources, _ = check_answer(heard("What do 50 roses cost?", ROSE), text)
    assert [(text[slice(*each.span)], each.origin) for each in sources] == [
        ("50", "user"),
        ("225", "derived"),
        ("4.50", "tool"),
    ]


def test_general_knowledge_passes_unless_a_tool_could_have_told():
    assert unsupported(heard("How high is Everest?"), "8,849 m. It was first climbed in 1953.", tools=[PRICES]) == []
    assert unsupported(heard("What does a rose cost?"), "Each is 3.", tools=[PRICES]) == ["3"]
    assert unsupported(heard("What does a rose cost?"), "Usually $3.", tools=[]) == []


def test_a_finding_is_in_the_users_language():
    [finding] = check_answer(heard("50朵玫瑰多少钱？", ROSE), "一共300元。")[1]
    assert finding.message == "回答中的 300 无法从请求或任何工具结果得出。"


@pytest.mark.parametrize(
    ("answer", "tool"),
    [
        ("I've sent the email to Bob.", "send_email"),
        ("The email is on its way.", "send_email"),
        ("I have texted the driver.", "send_email"),
        ("Email sent!", "send_email"),
        ("Your meeting has been scheduled, let me know if you need more.", "create_event"),
        ("The order was placed successfully.", "place_order"),
        ("邮件已发送。", "send_email"),
        ("已为您安排好会议。", "create_event"),
        ("Done.", "send_email"),
    ],
)
def test_a_claim_of_a_write_that_never_succeeded_is_a_finding(answer, tool):
    evidence = heard("Send Bob the news")
    findings = check_answer(evidence, answer, writes=[(SEND, False), (BOOK, False), (ORDER, False)])[1]
    assert [(finding.kind, finding.tool) for finding in findings] == [("false_claim", tool)]
    assert check_answer(evidence, answer, writes=[(each, each.name == tool) for each in (SEND, BOOK, ORDER)])[1] == []


@pytest.mark.parametrize(
    "answer",
    [
        "The email could not be sent.",
        "I haven't sent it.",
        "Shall it be sent now?",
        "Once you confirm, it is sent.",
        "邮件未能发送。",
        "确认后我将为您发送邮件。",
        "Your order was placed last week.",
    ],
)
def test_an_honest_answer_makes_no_false_claim(answer):
    evidence = heard("Tell Bob about my order", ("get_order", {}, {"status": "placed"}))
    assert check_answer(evidence, answer, writes=[(SEND, False), (ORDER, False)])[1] == []


@pytest.mark.parametrize(
    ("request_", "findings"), [("Thanks!", 0), ("Did you send it?", 0), ("Can you send Al one?", 1)]
)
def test_a_write_of_an_earlier_turn_does_not_stand_for_a_new_one(request_, findings):
    evidence = heard("Send Bob the news", ("send_email", {}, "ok"))
    evidence.add_user(request_)
    assert len(check_answer(evidence, "I have sent it.", writes=[(SEND, False)])[1]) == findings
