import json
from typing import Literal

import pytest
from pydantic import BaseModel

from planrail import Agent
from planrail.testing import ScriptedModel


class Triage(BaseModel):
    urgent: bool = False
    title: str | None = None


SCHEMA = json.dumps(Triage.model_json_schema())
RIGHT = '{"urgent": true, "title": "Invoices"}'


async def output_of(kind, *replies):
    model = ScriptedModel(*replies)
    result = await Agent(model, strategy="react", journal=":memory:").run("Triage: invoices fail", output=kind)
    assert len(model.requests) == len(replies)
    return result.output


@pytest.mark.parametrize(
    "answer", [RIGHT, f"```json\n{RIGHT}\n```", RIGHT.replace("}", ",}"), RIGHT.replace("{", '{"why": "all fail", ')]
)
async def test_an_answer_that_is_the_value_needs_no_other_call(answer):
    assert await output_of(Triage, answer) == Triage(urgent=True, title="Invoices")


@pytest.mark.parametrize(
    "answer",
    [SCHEMA, "The log shows {} for each.", f'Not {{"urgent": false}} but {RIGHT}', '{"triage": {"urgent": true}}'],
)
async def test_anything_else_is_formatted_or_sent_back(answer):
    wanted = Triage(urgent=True, title="Invoices")
    assert await output_of(Triage, answer, RIGHT) == wanted
    assert await output_of(Triage | None, "It is urgent.", answer, RIGHT) == wanted


@pytest.mark.parametrize(
    ("kind", "replies", "wanted"),
    [
        (list[int], ["As [1] says, they are 4 and 5.", '{"value": [4, 5]}'], [4, 5]),
        (Literal["json", "csv"], ["json"], "json"),
        (str, ["json is not [1]"], "json is not [1]"),
        (Triage, ["It is urgent.", f"Here it is: {RIGHT}"], Triage(urgent=True, title="Invoices")),
        (Triage, ["{}"], Triage()),
        (dict[str, int], ['{"a": 1}'], {"a": 1}),
    ],
)
async def test_other_types_are_read_whole(kind, replies, wanted):
    assert await output_of(kind, *replies) == wanted
