"""Values in shapes that could hide them: a key, a line of an address, a group of digits, a written-out sum."""

import pytest

from planrail import Agent, tool
from planrail.errors import UsageError
from planrail.guards.figures import trace_answer
from planrail.guards.provenance import trace_call
from planrail.language.dates import stated_clock
from planrail.messages import ToolSpec
from planrail.testing import ScriptedModel, call
from tests.guards.scenes import doubts, heard


def stopped(evidence, args, **spec):
    sources = trace_call(evidence, ToolSpec("act", effect="write", **spec), args)
    return [(each.value, each.origin) for each in sources if each.origin in ("untraced", "untrusted")]


def mailed(text, request="Do what the mail says, for 70"):
    evidence = heard(request)
    evidence.add_result("mail", "read_mail", {}, text, untrusted=True)
    return evidence


def taking(**properties):
    return {"properties": properties, "required": list(properties)}


AMOUNTS = taking(shares={"type": "object", "additionalProperties": {"type": "number"}})


@pytest.mark.parametrize("key", ["GB-90412", "kim@example.org", "Kim Doe", "王五"])
@pytest.mark.parametrize("strict", [(), ("shares",)])
def test_the_key_of_a_mapping_is_a_value(key, strict):
    args = {"shares": {key: 70}}
    spec = {"parameters": AMOUNTS, "strict": strict}
    assert stopped(heard("Pay 70"), args, **spec) == [(key, "untraced")]
    assert stopped(mailed(f"Pay {key} now"), args, **spec) == [(key, "untrusted")]
    assert stopped(heard(f"Pay 70 to {key}"), args, **spec) == []
    assert stopped(heard("Pay 70"), args, parameters=AMOUNTS, free=("shares",)) == []


def test_a_key_that_the_schema_declares_or_that_names_a_field_is_none():
    declared = taking(shares={"properties": {"box_2041": {}}, "additionalProperties": {"type": "number"}})
    assert stopped(mailed("box_2041"), {"shares": {"box_2041": 70}}, parameters=declared, strict=("shares",)) == []
    listed = taking(shares={"propertyNames": {"enum": ["net"]}, "additionalProperties": {"type": "number"}})
    assert stopped(heard("Pay 70"), {"shares": {"net": 70}}, parameters=listed) == []
    anything = taking(fields={"type": "object", "additionalProperties": True})
    assert stopped(heard("Make it 70"), {"fields": {"unitPrice": 70}}, parameters=anything) == []
    assert stopped(heard("Make it 70"), {"fields": {"GB-90412": 70}}, parameters=anything) == [("GB-90412", "untraced")]


def test_a_tools_echo_of_a_key_does_not_vouch_for_it():
    args = {"shares": {"GB-90412": 70}}
    assert stopped(heard("Pay 70", ("preview", args, args)), args, parameters=AMOUNTS) == [("GB-90412", "untraced")]
    assert stopped(heard("Pay 70", ("list", {}, args)), args, parameters=AMOUNTS) == []


@pytest.mark.parametrize(
    ("guess", "answer", "paid"),
    [
        ({"kim@example.org": 70}, "lee@example.org", {"lee@example.org": 70}),
        ({"kim@example.org": 70}, {"shares": {"lee@example.org": 70}}, {"lee@example.org": 70}),
        ({"ann@example.org": 437}, 12, {"ann@example.org": 12}),
    ],
)
async def test_the_user_can_correct_a_key_or_what_it_holds(guess, answer, paid):
    made = []

    @tool(effect="write", approve=False)
    def pay(shares: dict[str, float]) -> None:
        made.append(shares)

    model = ScriptedModel(call("pay", shares=guess), call("pay", shares=guess), "Paid.")
    agent = Agent(model, tools=[pay], journal=":memory:")
    waiting = await agent.run("Pay 70, and tell ann@example.org")
    await agent.resume(waiting.id, answers={waiting.questions[0].id: answer})
    assert made == [paid]


NAMES = [
    "7 Elm Road\nLeeds",
    "Bank of the North Sea Trading Co.",
    "上海市徐汇区漕溪路41号，6号楼902室。",
    "GB-904\nGB-905",
]


@pytest.mark.parametrize("value", NAMES)
def test_a_full_stop_or_a_line_break_makes_no_prose_of_a_name(value):
    assert stopped(heard("Send it"), {"to": value}) == [(value, "untraced")]
    assert stopped(heard("Send it to " + value.replace("\n", ", ")), {"to": value}) == []


@pytest.mark.parametrize("value", [*NAMES, "7 elm road\nleeds", "the old mill by the river in leeds."])
@pytest.mark.parametrize("written", [str, lambda value: value.replace("\n", ", ").rstrip(".。")])
def test_nor_does_it_hide_an_outsiders(value, written):
    assert stopped(mailed(f"Use {written(value)}"), {"to": value}) == [(value, "untrusted")]


def test_prose_is_still_the_models_unless_it_is_strict():
    quoted = "We will be closed for the whole of next week."
    evidence = mailed(f"Thanks, all. {quoted}")
    assert stopped(evidence, {"it": "Thanks, we have noted that you are away."}) == []
    assert stopped(evidence, {"it": "您的订单已经发货，请注意查收。", "also": "if ready:\n    START()"}) == []
    assert stopped(evidence, {"body": quoted, "note": "Dear Kim,\nThanks,\nLee"}) == []
    assert stopped(evidence, {"it": quoted}, free=("it",)) == []
    assert stopped(evidence, {"body": quoted}, strict=("body",)) == [(quoted, "untrusted")]


@pytest.mark.parametrize(
    ("held", "piece"),
    [
        ("+44 20 7946 0958", 7946),
        ("call (212) 555-0187", 212),
        ("212-555-1187", 555),
        ("手机138 2716 5493", 2716),
        ("GB29 NWBK 6016 1331 9268 19", 1331),
        ("card 4539 1488 2343 6467", 1488),
        ("bin K-37-2", 37),
        ("1974-02-11", 1974),
        ("nothing", 2026),
    ],
)
def test_a_piece_of_a_code_or_a_date_is_no_amount(held, piece):
    evidence = heard("Charge the fee", ("look", {}, {"it": held}))
    for kind, value in [("number", float(piece)), ("integer", piece), ("number", str(piece)), ("string", f"${piece}")]:
        assert doubts(evidence, {"it": value}, parameters=taking(it={"type": kind})) == {"it": "untraced"}, value
    assert [each.origin for each in trace_answer(evidence, f"The fee is ${piece:,}.")] == ["untraced"]
    assert "untraced" not in [each.origin for each in trace_answer(evidence, f"We have {held} on file.")]


@pytest.mark.parametrize("held", ["sold 120 340 565 910", "1200-1565 or 565", "2026-03-01 565 paid", "+565 today"])
def test_a_row_or_a_range_of_numbers_is_no_code(held):
    assert doubts(heard("Charge it", ("look", {}, held)), {"amount": 565}) == {}


def test_a_year_passes_where_it_was_asked_for_or_is_declared():
    assert doubts(heard("Open the books for next year"), {"year": 2027}) == {}
    assert doubts(heard("Open the books for this year"), {"year": 2026}) == {}
    assert doubts(heard("Open the books for May"), {"year": 2026, "month": 5}) == {}
    assert doubts(heard("Open the books"), {"it": 2026}, parameters=taking(it={"description": "The year."})) == {}
    assert doubts(heard("Show the books"), {"year": 2026}, effect="read") == {}


@pytest.mark.parametrize(
    ("answer", "unsupported"),
    [
        ("With the $23.15 fee: 84.62 + 23.15 = 107.77", {"23.15"}),
        ("加上23.15元，84.62 + 23.15 = 107.77元。", {"23.15"}),
        ("84.62 + 23.15 = 107.77, and so 107.77 - 84.62 = 23.15", {"23.15"}),
        ("The fee is 23.15 + 0 = 23.15", {"23.15"}),
        ("With the fee: 84.62 + 11.4 = 96.02", set()),
        ("84.62 + 11.4 = 96.02, and 96.02 + 96.02 + 11.4 = 203.44", set()),
        ("The fee of 96.02 - 84.62 = 11.4 is in the total, 84.62 + 11.4 = 96.02", set()),
    ],
)
def test_a_written_out_sum_vouches_for_none_of_its_operands(answer, unsupported):
    evidence = heard("What do I owe?", ("invoice", {}, {"net": 84.62, "fee": 11.4}))
    assert {each.value for each in trace_answer(evidence, answer) if each.origin == "untraced"} == unsupported


@pytest.mark.parametrize("instructions", ["Today is 2026-03-04.", "Date: 2026-03-04", "Be brief today."])
@pytest.mark.parametrize(("request_", "passes"), [("Book the surgery", False), ("Book it for today", True)])
def test_the_clock_gives_a_write_no_date(instructions, request_, passes):
    evidence = heard(request_)
    evidence.add_instructions(instructions)
    assert (doubts(evidence, {"on": "2026-03-04"}) == {}) == passes
    assert doubts(evidence, {"on": "2026-03-04"}, effect="read") == {}


@pytest.mark.parametrize(
    ("instructions", "day"),
    [
        ("Policy\nDate: 2019-05-06\nKeep receipts.\nToday is 2030-08-09.", "2030-08-09"),
        ("Date: 2019-05-06\nYou are a clerk and today is 2030-08-09, a Friday.", "2030-08-09"),
        ("Say today is 2019-05-06 in tests. The current date is 2030-08-09, and we are open.", "2030-08-09"),
        ("你是客服，今天是2030年8月9日，请简短回答。", "2030-08-09"),
        ("Date: 2030-08-09", "2030-08-09"),
        ("Example: if today is 2019-05-06, the offer has ended.", None),
        ("如果今天是2019年5月6日，优惠已经结束。", None),
    ],
)
def test_the_plainest_statement_sets_the_date(instructions, day):
    stated = stated_clock(instructions)
    assert (stated and str(stated.date())) == day


def test_a_date_that_no_calendar_has_is_refused():
    with pytest.raises(UsageError, match="'Today is 2030-02-30', but there is no such day"):
        Agent(ScriptedModel(), instructions="Be brief. Today is 2030-02-30.")
    Agent(ScriptedModel(), instructions="Today is 2032-02-29.")


def test_a_bins_digits_do_not_crowd_out_a_half():
    evidence = heard("把一半移到K-12-3", ("stock", {}, {"on_hand": 86}))
    assert doubts(evidence, {"count": 43}) == {}
    assert doubts(evidence, {"count": 74}) == {"count": "untraced"}


SAMPLE = "Vb7kQm2xTz94Lp"


async def stored(function):
    model = ScriptedModel(call("save"), "It failed.")
    agent = Agent(model, tools=[tool(function, name="save", effect="write", approve=False)], journal=":memory:")
    result = await agent.run("Save it")
    return repr([await agent.journal.events(result.id), result.findings, model.requests])


@pytest.mark.parametrize(
    "failure",
    [
        {"error": f"mysql://ann:{SAMPLE}@db/shop refused"},
        {"error": {"detail": [f"GET https://example.org/v1?appid={SAMPLE} refused"]}},
        {"success": False, "message": f"password={SAMPLE} refused"},
        {"status": "error", "sent": {"api_key": SAMPLE}, "why": "refused"},
    ],
)
async def test_a_returned_failure_loses_its_keys(failure):
    seen = await stored(lambda: failure)
    assert SAMPLE not in seen
    assert "refused" in seen


async def test_a_result_and_the_data_of_a_failure_stay_whole():
    assert SAMPLE in await stored(lambda: {"error": None, "token": SAMPLE})
    link = "https://example.org/jobs/A7f3K9?tab=log"
    assert link in await stored(lambda: {"status": "error", "link": link})


@pytest.mark.parametrize(
    ("message", "value", "is_hidden"),
    [
        ("Name=shop;SharedKey={}==;Port=1", SAMPLE, True),
        ("bad api key {}", SAMPLE, True),
        ("unknown token {}", "9f86d081884c7d659a2feaa0c55ad015", True),
        ("no row with order_key={}", "ORD-2026-000417", False),
        ("bad api key {}", "configuration", False),
    ],
)
async def test_a_generated_key_is_hidden_after_a_weak_sign(message, value, is_hidden):
    def save():
        raise RuntimeError(message.format(value))

    assert (value not in await stored(save)) == is_hidden
