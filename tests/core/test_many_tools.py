"""More tools than can be offered at once."""

from functools import cache

import pytest

from planrail import Agent, tool
from planrail.testing import ScriptedModel, call

KINDS = ["invoice", "shipment", "customer", "warehouse", "voucher", "supplier", "contract", "payslip"]
TASK = "看看 A-17 到哪儿了"


def made(name, description, effect="read", **options):
    def run(id: str) -> str:
        return "at sea"

    return tool(run, name=name, description=description, effect=effect, **options)


@cache
def suite(copies):
    return [made(f"get_{kind}_v{n}", f"Get one {kind}, in version {n}.") for kind in KINDS for n in range(copies)]


def shown(request):
    return " ".join([*(each.content for each in request.messages), *(each.description for each in request.tools)])


@pytest.mark.parametrize("strategy", ["auto", "react", "plan", "decompose"])
@pytest.mark.parametrize("copies", [5, 20, 60])
async def test_the_model_sees_every_kind_of_tool_whatever_the_language(strategy, copies):
    model = ScriptedModel(lambda request: "好的。", context_tokens=16_000)
    await Agent(model, tools=suite(copies), strategy=strategy).run(TASK)
    text = shown(model.requests[0])
    assert all(kind in text for kind in KINDS) and len(text) < 7500


async def test_every_group_is_named_however_many_there_are():
    tools = [made(f"do_{n}_{m}", "Do it.", group=f"team{n}") for n in range(200) for m in range(2)]
    model = ScriptedModel("好的。")
    await Agent(model, tools=tools, strategy="react").run(TASK)
    assert all(f"team{n}" in shown(model.requests[0]) for n in range(200))


@pytest.mark.parametrize(
    "first", [call("find_tools", query="get_voucher_v1, get_shipment_v3"), call("get_shipment_v3", parcel="A-17")]
)
async def test_a_name_from_the_catalogue_brings_the_tools_schema(first):
    model = ScriptedModel(first, call("get_shipment_v3", id="A-17"), "在海上。")
    result = await Agent(model, tools=suite(5), strategy="react").run(TASK)
    offered = ["get_shipment_v3" in [spec.name for spec in request.tools] for request in model.requests]
    assert (offered, result.calls[-1].value) == ([False, True, True], "at sea")


async def test_a_plan_can_use_a_tool_that_it_knows_only_by_name():
    plan = {"steps": [{"id": "a", "tool": "get_shipment_v3", "description": "查 A-17"}], "output": "{{a}}"}
    model = ScriptedModel(plan, call("get_shipment_v3", id="A-17"))
    assert (await Agent(model, tools=suite(5), strategy="plan").run(TASK)).output == "at sea"
    assert [spec.name for spec in model.requests[1].tools] == ["get_shipment_v3"]


async def test_writes_that_match_better_do_not_crowd_out_the_read():
    writes = [made(f"set_parcel_field_{n}", "Change a parcel.", "write") for n in range(40)]
    read = made("inspect", "Get details. " + "It has many modes and options. " * 20 + "It works on a parcel.")
    model = ScriptedModel("Fine.")
    await Agent(model, tools=[*writes, read, *suite(2)], strategy="react").run("Summarise parcel 42")
    assert "inspect" in [spec.name for spec in model.requests[0].tools]
