import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from planrail import Plan
from planrail.errors import PlanError, UsageError
from planrail.export import load_plan

STEP = '{"id": "a", "tool": "t", "args": {"text": "a } and a ]"}}'

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=8,
)
fields = st.sampled_from(["id", "step", "tool", "args", "after", "when", "for_each", "expr", "description", "note"])


@pytest.mark.parametrize(
    "text",
    [
        f'{{"steps": [{STEP}]}}',
        f'Sure [1]! Using {{{{a}}}}:\n```json\n{{"steps": [{STEP},],}}\n```\nAnything else?',
        f"[{STEP}]",
        f'\ufeff{{"plan": {{"steps": [{STEP}]}}}}',
        f'{{"steps": [{{"id": "old"}}]}} No, rather: {{"steps": [{STEP}]}}',
        f'{{"steps": [ // the only one\n{STEP}]}}',
        '[{"id": "a", "tool": "t", "arguments": "{\\"text\\": \\"a } and a ]\\"}"}]',
    ],
)
def test_a_plan_is_read_however_it_is_wrapped(text):
    assert Plan.parse(text) == Plan.parse({"steps": [json.loads(STEP)]})


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (f'{{"steps": [{STEP}, {{"id": "b", "tool": "pay", "args": {{"amount": 10', "cut off"),
        ("[" * 100_000, "No complete plan"),
        ("x" * 2_000_000, "longer than"),
        ({"steps": [{"id": "a", "wehn": "1 > 2"}]}, 'Did you mean "when"'),
        ({"steps": [{"id": "a b"}]}, "has the id"),
        ({"steps": [{"tool": "t", "args": [1]}]}, "Step 1"),
        ({"steps": [{}] * 1001}, "more than 1000"),
        ({"goal": "nothing"}, "steps"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unreadable_plan_says_why(source, said):
    with pytest.raises(PlanError, match=said):
        Plan.parse(source)


@given(st.lists(st.dictionaries(fields, json_values, max_size=4), max_size=3), json_values)
def test_any_data_gives_a_plan_that_round_trips_or_a_plan_error(steps, output):
    with suppress(PlanError):
        plan = Plan.parse({"steps": steps, "output": output})
        assert Plan.parse(f"Here:\n{json.dumps(plan.to_dict())}\nDone.") == plan


@given(st.text(alphabet='{}[]",:\\ ast1', max_size=40))
def test_any_text_gives_a_plan_or_a_plan_error(text):
    with suppress(PlanError):
        assert isinstance(Plan.parse('{"steps": [' + text), Plan)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    path = tmp_path / "plan.yaml"
    path.write_bytes("goal: 查询玫瑰的库存\r\n\r\nsteps:\r\n- expr: 1 + 1\r\n".encode(encoding))
    plan = load_plan(path)
    assert (plan.goal, plan.steps[0].expr) == ("查询玫瑰的库存", "1 + 1")


def test_a_huge_file_is_refused(tmp_path):
    path = tmp_path / "plan.yaml"
    path.write_bytes(b"#" * 20_000_000)
    with pytest.raises(UsageError, match="larger than"):
        load_plan(path)
