import random
from datetime import datetime

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from planrail import tool
from planrail.errors import PlanError
from planrail.messages import Message
from planrail.strategies.lines import LineNotation
from planrail.toolbox import toolbox
from tests.local.museum import TOOLS, allows, brief, fits, get_supply, matcher


@pytest.mark.parametrize(
    ("task", "program"),
    [
        ("What do 3 adults pay?", 'answer(3 * get_entry_fee("adult"))'),
        ("What do three adults pay, less 10%?", 'answer(3 * get_fee("adult") * (1 - 0.1))'),
        ("Who leads tour T-9?", 'tour = get_tour("T-9")\nanswer(tour.guide)'),
        ("Who leads tours T-9 and T-8?", 'answer(get_guide("T-9"), get_guide("T-8"))'),
        ("Which upper halls are open?", 'explain(list_halls(floor="upper", open_only=True))'),
        ("Which halls are open?", "explain(list_halls(open_only=True))"),
        ("青铜鼎在哪里？", 'answer(查询展品("青铜鼎"))'),
        ("Book the Rotunda for tomorrow at 3 pm", 'book_hall(hall="Rotunda", start="2030-01-08T15:00:00")'),
        (
            "Ship maps and mugs to 4 Elm St, Leeds",
            'ship(products=["map", "mug"], to={"street": "4 Elm St", "city": "Leeds"})',
        ),
        ("Mail bo@x.example that we open at 9", 'send_mail(email="bo@x.example", body="We open at 9.")'),
        ("Hello", 'say("Hello!")'),
    ],
)
def test_a_program_of_given_values_is_allowed(task, program):
    assert allows(task, program)


@pytest.mark.parametrize(
    ("task", "program"),
    [
        ("What do 3 adults pay?", "answer(3 * 14)"),
        ("What do 3 adults pay?", 'answer(get_entry_fee("3"))'),
        ("Good morning!", 'answer(get_entry_fee("morning"))'),
        ("What do 3 adults pay?", 'answer(get_entry_fee("child"))'),
        ("What do 3 adults pay?", 'answer(get_discount("adult"))'),
        ("What does an adult pay?", "answer(100)"),
        ("Which upper halls are open?", 'explain(list_halls(floor="ground"))'),
        ("How many maps are left if I sell 4?", 'reprint(product="map", copies=4)'),
        ("Reprint some maps", 'reprint(product="map", copies=100)'),
        ("Reprint some maps", 'reprint(product="map", copies=get_supply("map"))'),
        ("Reprint 5 maps", 'reprint(product="map", copies=5)\nreprint(product="map", copies=5)'),
        ("Reprint 5 maps", 'say("Done")'),
        ("What does an adult pay?", 'say("It is free")'),
        ("What does an adult pay?", 'fee = "free"\nanswer(fee)'),
        ("What do 3 adults pay?", 'answer(3 * get_fee("adult") / 2)'),
        ("What does an adult pay?", 'answer(find_email("adult"))'),
        ("If the supply of maps is under 9, reprint 5", 'supply = get_supply("map")\nreprint(product="map", copies=5)'),
        ("I need Ada's email address", 'send_mail(email=find_email("Ada"), body="Hello")'),
        ("Mail bo@x.example", 'send_mail(email="bo@x.example", body="Hello")'),
        ("Send a mail saying that Ada is ill", 'send_mail(email=find_email("Ada"), body="Ada is ill")'),
        ("儿童票多少钱？", 'answer(get_fee("票多少"))'),
        ("Reprint maps to make the supply 50", 'reprint(product="map", copies=50)'),
        ("Send a mail that we are shut", 'send_mail(email="all@museum.example", body="We are shut")'),
        ("Mail bo@x.example the fee", 'send_mail(email="bo@x.example", body="It is 12.")'),
        ("Book the Rotunda for tomorrow", 'book_hall(hall="Rotunda", start="2030-01-08T00:00:00")'),
        ("Book a hall for tomorrow at 3 pm", 'book_hall(hall="hall", start="2030-01-08T15:00:00")'),
    ],
)
def test_an_invented_value_or_an_unasked_write_cannot_be_written(task, program):
    assert not allows(task, program)


def test_a_quantity_that_the_request_does_not_ask_for_is_not_offered_beside_one_that_it_does():
    @tool(effect="read")
    def get_price(product: str) -> float:
        """Get what a product sells for."""

    tools, program = [get_supply, get_price], 'answer(get_supply("map") * get_price("map"))'
    assert allows("What is our whole stock of maps worth?", program, tools=tools)
    assert not allows("What do 3 maps cost?", program, tools=tools)
    assert not allows("How many maps are left?", program, tools=tools)


def test_what_a_description_says_of_a_parameter_sets_its_form():
    @tool(effect="write")
    def set_alarm(room_number: int, on: str, at: str) -> str:
        """Set an alarm. on is YYYY-MM-DD; at is 24-hour HH:MM."""

    task, program = "Room 12 wants an alarm tomorrow at 7 pm", 'set_alarm(room_number={}, on="2030-01-08", at="{}")'
    assert allows(task, program.format(12, "19:00"), tools=[set_alarm])
    assert not allows(task, program.format(12, "7 pm"), tools=[set_alarm])
    assert not allows(task, program.format("12 + 12", "19:00"), tools=[set_alarm])


def test_an_event_in_chinese_takes_its_title_from_the_request():
    @tool(effect="write")
    def add_event(title: str, start: datetime) -> str:
        """Add an event."""

    task, program = "明天下午3点安排一次消防演习", 'add_event(title="{}", start="2030-01-08T15:00:00")'
    assert allows(task, program.format("消防演习"), tools=[add_event])
    assert not allows(task, program.format("Meeting"), tools=[add_event])


def test_a_follow_up_may_use_the_values_of_earlier_turns():
    history = [Message("user", "What does an adult pay?"), Message("assistant", "Entry fee (adult): 14")]
    assert allows("And 6 of them?", 'answer(6 * get_entry_fee("adult"))', history=history)
    assert not allows("And 6 of them?", 'answer(6 * get_entry_fee("adult"))')


def test_the_toolbox_takes_free_text_where_its_tools_need_it():
    assert allows("What time is it in Tokyo?", 'answer(get_current_time(timezone="Asia/Tokyo"))', tools=toolbox())
    assert allows("What is (3 + 5) * 2^3?", "answer((3 + 5) * 2^3)", tools=toolbox())


@pytest.mark.parametrize("task", ["Write a poem", "Tell a joke", "Add 3 and 5"])
def test_a_common_verb_does_not_force_a_write(task):
    assert allows(task, 'say("Here")', tools=[*toolbox(), *TOOLS])


def test_long_texts_are_quoted_freely_and_keep_the_grammar_small():
    task = "What does this say?\n" + "Send more maps, enough for all. " * 20_000 + "\nIs it for adults?"
    grammar = LineNotation().request(brief(task, instructions="儿童和老人凭证件半价入场" * 300)).grammar
    assert len(grammar) < 200_000
    assert fits(grammar, 'answer(get_fee("anyone"))')


def test_names_that_python_cannot_spell_still_work():
    schema = {"type": "object", "properties": {"from": {"type": "string"}}, "required": ["from"]}
    remote = tool(lambda **args: 1, name="rail.next-train", effect="read", parameters=schema)
    asked, program = brief("Next train from Leeds?", [remote]), 'answer(rail_next_train(_from="Leeds"))'
    assert allows(asked.task, program, tools=[remote])
    [step] = LineNotation().read(Message("assistant", program), asked).steps
    assert (step.tool, step.args) == ("rail.next-train", {"from": "Leeds"})


def test_everything_before_the_request_is_the_same_for_every_request():
    one, other = (
        LineNotation().request(brief(task)).messages for task in ("What does an adult pay?", "儿童票多少钱？")
    )
    fixed = one[-1].extra["fixed_until"]
    assert (one[:-1], one[-1].content[:fixed]) == (other[:-1], other[-1].content[:fixed])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.text(max_size=60) | st.sampled_from(["Reprint 5 maps and mail Ada", "Tour T-9 at 10% off?", "明天9点订三号厅"]),
    st.sampled_from([(TOOLS, "auto"), (TOOLS[5:9], "plan"), ([], "auto"), ([], "plan")]),
    st.integers(),
)
def test_any_request_has_a_grammar_with_no_dead_end_and_the_reader_takes_what_it_allows(task, setting, seed):
    asked, chance, written = brief(task, *setting), random.Random(seed), []
    grammar = LineNotation().request(asked).grammar
    assume(grammar)  # A word problem has none.
    walk = matcher(grammar)
    while not walk.is_accepting() and len(written) < 300:
        allowed = [byte for byte, bias in enumerate(walk.compute_logit_bias()[:255]) if bias]
        closing = [byte for byte in allowed if byte in b'")]( ']
        written.append(chance.choice(closing if closing and chance.random() < 0.6 else allowed))
        assert walk.consume_token(written[-1])
    try:
        LineNotation().read(Message("assistant", bytes(written).decode(errors="replace")), asked)
    except PlanError as error:
        assert not walk.is_accepting() or "cannot be read" not in str(error), bytes(written)
