import json
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Literal

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from planrail import ToolError, tool


class Line(BaseModel):
    item: str
    count: int = Field(gt=0)


@tool
def typed(
    count: int = 1,
    price: float = 1.0,
    text: str = "",
    flag: bool = False,
    tags: list[str] = (),
    unit: Literal["celsius", "fahrenheit"] = "celsius",
    lines: list[Line] | None = None,
    either: int | str = 0,
    day: date | None = None,
    small: Annotated[int, Field(le=9)] = 0,
): ...


remote = tool(lambda **args: args, name="remote", parameters=typed.spec.parameters)
both = pytest.mark.parametrize("subject", [typed, remote], ids=["hints", "schema"])


@both
@pytest.mark.parametrize(
    ("sent", "mended"),
    [
        ({"count": "5"}, {"count": 5}),
        ({"count": 5.0}, {"count": 5}),
        ({"count": "12345678901234567890"}, {"count": 12345678901234567890}),
        ({"price": " 2.5"}, {"price": 2.5}),
        ({"text": 600.0}, {"text": "600"}),
        ({"text": "[1]"}, {"text": "[1]"}),
        ({"flag": "False"}, {"flag": False}),
        ({"tags": '["a", 1]'}, {"tags": ["a", "1"]}),
        ({"tags": "['a']"}, {"tags": ["a"]}),
        ({"tags": "a"}, {"tags": ["a"]}),
        ({"unit": "Celsius"}, {"unit": "celsius"}),
        ({"lines": '[{"item": "a", "count": "2"}]'}, {"lines": [{"item": "a", "count": 2}]}),
        ({"either": "007"}, {"either": "007"}),
        ({"count": None, "lines": None}, {"lines": None}),
    ],
)
def test_slips_with_one_reading_are_mended(subject, sent, mended):
    assert json.dumps(subject.validate(sent)) == json.dumps(mended)


@both
@pytest.mark.parametrize(
    ("sent", "words"),
    [
        ({"count": 2.5}, "'count' must be a whole number, not 2.5"),
        ({"count": True}, "'count' must be a whole number"),
        ({"price": "1,200"}, "'price' must be a number"),
        ({"price": float("nan")}, "finite"),
        ({"text": {"a": 1}}, "'text' must be a string"),
        ({"tags": "a, b"}, "'tags' must be a list"),
        ({"tags": '["a", "b'}, "'tags' must be a list"),
        ({"unit": "kelvin"}, 'one of "celsius", "fahrenheit"'),
        ({"lines": [{"item": "a"}]}, "'lines[0].count' is missing (a whole number)"),
        ({"day": 86400}, "a date such as"),
        ({"small": 10}, "'small'"),
        ({"cuont": 1}, "there is no argument 'cuont' (use count, price"),
        ({"tags": "[" * 5000 + "]" * 5000}, "nested"),
    ],
)
def test_a_wrong_argument_is_named_with_what_is_expected(subject, sent, words):
    with pytest.raises(ToolError) as caught:
        subject.validate(sent)
    assert caught.value.code == "invalid_arguments"
    assert words in caught.value.message


async def test_the_function_gets_python_values():
    @tool
    def kinds(line: Line, at: datetime, amount: Decimal, pair: tuple[int, str], n: int = Field(7), **rest: float):
        return [type(line).__name__, at.hour, str(amount), type(pair).__name__, n, rest]

    args = {"line": {"item": "a", "count": 1}, "at": "2030-01-02 10:00", "amount": "0.10", "pair": ["1", 2], "x": "2"}
    assert await kinds.invoke(kinds.validate(args)) == ["Line", 10, "0.10", "tuple", 7, {"x": 2.0}]


@pytest.mark.parametrize(
    "schema",
    [
        {},
        {"properties": {"a": {"type": "string", "pattern": r"^\p{L}+$"}}},
        {"properties": {"a": {"$ref": "#/missing"}}},
        {"properties": {"a": {"type": "dict", "required": True}}},
        {"properties": {}, "additionalProperties": {"type": "string"}},
    ],
)
def test_an_open_or_unusable_schema_lets_the_call_through(schema):
    assert tool(lambda **args: args, name="odd", parameters=schema).validate({"a": "x"}) == {"a": "x"}


values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=6)
    | st.sampled_from(["5", "[1]", "1e999"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["item", "count"]), inner),
    max_leaves=5,
)


@given(st.sampled_from(list(typed.spec.parameters["properties"])), values)
def test_what_passes_fits_the_schema_and_passes_again_unchanged(name, value):
    try:
        args = typed.validate({name: value})
    except ToolError as error:
        assert name in error.message
    else:
        jsonschema.validate(args, typed.spec.parameters)
        assert typed.validate(args) == args


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"maximum": "10"}, 11),
        ({"maximum": 10, "exclusiveMaximum": True}, 10),
        ({"pattern": r"^\p{L}+$", "maxLength": 2}, "abc"),
        ({"type": "string", "nullable": True}, None),
    ],
)
def test_a_ready_made_schema_in_another_dialect_still_refuses_by_name(schema, value):
    ready = tool(lambda **args: args, name="ready", parameters={"properties": {"size": schema}})
    with pytest.raises(ToolError, match="'size'"):
        ready.validate({"size": value})
