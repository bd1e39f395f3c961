"""A tool gets the very object that a workflow gave it, or the call is refused before anything runs."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Literal
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, BaseModel, Field, RootModel, SecretStr, computed_field

from planrail import Agent, tool
from planrail.testing import ScriptedModel, call, replay


class Patch(BaseModel):
    phone: str | None = None
    allergy: str | None = None
    ward: str = "A"


class Bill(BaseModel):
    net: Decimal
    due: date = Field(alias="dueOn")

    @computed_field
    def gross(self) -> Decimal:
        return self.net + 1


class Renamed(BaseModel):
    kilos: int = Field(serialization_alias="kg")


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


@dataclass
class Visit:
    patches: list[Patch]
    room: int = 1


class Login(BaseModel):
    pin: SecretStr


class Charge(BaseModel):
    fee: Annotated[int, AfterValidator(lambda fee: fee * 100)]


class Noted(BaseModel):
    note: str = Field("", exclude=True)


class Ticket(BaseModel):
    id: UUID = Field(default_factory=uuid4)


@dataclass
class Doubled:
    fee: int

    def __post_init__(self):
        self.fee *= 2


def writer(hint, got):
    def write(x) -> str:
        got.append(x)
        return "ok"

    write.__annotations__["x"] = hint
    return tool(write, effect="write", free=["x"])


async def send(hint, value):
    got = []
    agent = Agent(ScriptedModel(), tools=[writer(hint, got)], strategy=lambda run, _: run.tool("write", {"x": value}))
    result = await agent.run("Go")
    if result.questions:
        result = await agent.resume(result.id, answers={result.questions[0].id: True})
        assert replay(agent, result.id).output == "ok"
    return result, got


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (Bill, Bill(net="1.10", dueOn="2030-01-31")),
        (Renamed, Renamed(kilos=3)),
        (Noted, Noted()),
        (Ticket, Ticket(id=UUID(int=1))),
        (Cat | Dog, Dog()),
        (list[Annotated[Cat | Dog, Field(discriminator="kind")]], [Dog(), Cat()]),
        (RootModel[list[int]], RootModel[list[int]]([1])),
        (dict[int, Patch], {1: Patch(ward="B")}),
    ],
)
async def test_an_object_arrives_equal(hint, value):
    assert (await send(hint, value))[1] == [value]


@pytest.mark.parametrize(
    ("hint", "wrap", "unwrap"),
    [
        (Patch, lambda patch: patch, lambda x: x),
        (Patch | None, lambda patch: patch, lambda x: x),
        (list[Patch], lambda patch: [patch], lambda x: x[0]),
        (dict[str, Patch], lambda patch: {"a": patch}, lambda x: x["a"]),
        (Visit, lambda patch: Visit([patch]), lambda x: x.patches[0]),
        (Visit, lambda patch: {"patches": [patch]}, lambda x: x.patches[0]),
    ],
)
@pytest.mark.parametrize("given", [{"phone": "2"}, {"allergy": None, "ward": "A"}, {}])
async def test_unset_fields_stay_unset_and_set_ones_set(hint, wrap, unwrap, given):
    _, [got] = await send(hint, wrap(Patch(**given)))
    assert unwrap(got).model_dump(exclude_unset=True) == given


async def test_the_unset_fields_of_a_models_json_stay_unset():
    got = []
    model = ScriptedModel(call("write", x={"patches": [{"phone": "2"}, {"allergy": None}]}), "Done.")
    agent = Agent(model, tools=[writer(Visit, got)])
    waiting = await agent.run("Set the phone to 2")
    await agent.resume(waiting.id, answers={waiting.questions[0].id: True})
    assert [each.model_fields_set for each in got[0].patches] == [{"phone"}, {"allergy"}]


@pytest.mark.parametrize(
    ("hint", "value", "named"),
    [
        (Login, Login(pin="1234"), "x.pin"),
        (dict, Login(pin="1234"), "x"),
        (SecretStr, SecretStr("1234"), "x"),
        (list[str], [SecretStr("1234")], "x[0]"),
        (Charge, Charge(fee=2), "x.fee"),
        (list[Charge], [Charge(fee=0), Charge(fee=2)], "x[1].fee"),
        (list[Charge], Charge(fee=2), "x.fee"),
        (Noted, Noted(note="allergic"), "x.note"),
        (Ticket, Ticket(), "x.id"),
        (Doubled, Doubled(2), "x.fee"),
    ],
)
async def test_an_object_that_would_change_is_refused_before_anything_runs(hint, value, named):
    result, got = await send(hint, value)
    assert (result.status, result.calls, got) == ("failed", [], [])
    assert result.error.startswith(f"{named} would not reach the tool 'write'") and "1234" not in result.error


@pytest.mark.parametrize("hint", [dict, Any])
async def test_a_tool_that_takes_json_gets_every_field(hint):
    assert (await send(hint, Patch(phone="2")))[1] == [{"phone": "2", "allergy": None, "ward": "A"}]


async def test_a_dict_is_validated_once():
    assert (await send(Charge, {"fee": 2}))[1][0].fee == 200


async def test_an_object_of_the_wrong_shape_fails_on_its_arguments():
    assert "Wrong arguments for write" in (await send(Charge, Patch(phone="2")))[0].error
