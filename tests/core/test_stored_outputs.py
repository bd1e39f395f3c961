"""A typed output is the same when its run is read again."""

from typing import Annotated
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, AliasPath, BaseModel, Field, Json, PlainSerializer, SecretStr, computed_field

from planrail import Agent
from planrail.errors import UsageError
from planrail.events import RunEnded
from planrail.testing import ScriptedModel


class Aliased(BaseModel):
    kilos: int = Field(0, validation_alias="weight")


class Renamed(BaseModel):
    kilos: int = Field(0, serialization_alias="kg")


class Nested(BaseModel):
    crates: list[Aliased]
    first: int = Field(validation_alias=AliasPath("sizes", 0))


class Converted(BaseModel):
    grams: Annotated[int, AfterValidator(lambda kilos: kilos * 1000)] = Field(validation_alias="kilos")
    id: UUID = Field(default_factory=uuid4)


class Rewritten(BaseModel):
    kilos: Annotated[int, PlainSerializer(lambda kilos: f"{kilos} kg")]
    note: str = Field("", exclude=True)


class Computed(BaseModel, extra="forbid"):
    sizes: Json[list[int]]

    @computed_field
    def count(self) -> int:
        return len(self.sizes)


@pytest.mark.parametrize(
    ("kind", "reply"),
    [
        (Aliased, '{"weight": 3}'),
        (Renamed, '{"kilos": 3}'),
        (list[Aliased], '[{"weight": 3}]'),
        (Nested, '{"crates": [{"weight": 3}], "sizes": [4], "first": 4}'),
        (Converted, '{"kilos": 3}'),
        (Rewritten, '{"kilos": 3, "note": "wet"}'),
        (Computed, '{"sizes": "[3, 4]"}'),
        (int | str, '"3"'),
    ],
)
async def test_a_typed_output_is_read_back_the_same(kind, reply, tmp_path):
    agent = Agent(ScriptedModel(lambda request: reply), journal=tmp_path / "runs.db")
    first = await agent.run("It weighs 3 kilos, or 3000 grams, in 2 sizes, 3 and 4.", output=kind)
    again = await Agent(ScriptedModel(), journal=tmp_path / "runs.db").resume(first.id, output=kind)
    assert first.status == "completed" and again.output == first.output


async def test_a_secret_is_not_stored_and_is_not_read_back_as_stars():
    class Login(BaseModel):
        password: SecretStr

    async def sign_up(run, task):
        return {"password": "open sesame"}

    agent = Agent(ScriptedModel(), strategy=sign_up)
    result = await agent.run("Sign up", output=Login)
    [ended] = [event for event in await agent.journal.events(result.id) if isinstance(event, RunEnded)]
    assert result.output.password.get_secret_value() == "open sesame" and "sesame" not in repr(ended)
    with pytest.raises(UsageError, match=r"cannot be read back as .*Login"):
        await agent.resume(result.id)


@pytest.mark.parametrize("source", ["model", "code"])
async def test_a_workflows_output_keeps_its_excluded_fields(source):
    class Verdict(BaseModel):
        why: str = Field(exclude=True)
        crates: list[Rewritten] = []

    async def judge(run, task):
        return await run.model(task, output=Verdict) if source == "model" else Verdict(why="wet")

    agent = Agent(ScriptedModel({"why": "wet", "crates": [{"kilos": 3, "note": "torn"}]}), strategy=judge)
    result = await agent.run("Judge", output=Verdict)
    assert (await agent.resume(result.id)).output == result.output and result.output.why == "wet"
