"""The user's checks and approval rules see each call of their run, with the values that its tool will get."""

from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field

from planrail import Agent, Guards, tool
from planrail.errors import ToolError, UsageError
from planrail.testing import ScriptedModel, call
from tests.core.test_one_path import WAYS, agent_of, replies

CAP = Guards(before_call=[lambda name, args: name == "refund" and args["amount"] > 500 and "Needs a manager."])


def refunder(made, default=900, **options):
    def refund(what: str, amount: Decimal = default) -> str:
        made.append(amount)
        return "ok"

    return tool(refund, **{"effect": "write", "approve": False, **options})


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("default", [400, 900, Decimal("900.50")])
async def test_a_check_and_a_rule_see_a_default(way, default):
    made = []
    said = replies(way, "refund", "rent")
    await agent_of(said, refunder(made, default), guards=CAP).run("Refund rent")
    result = await agent_of(said, refunder(made, default, approve=lambda args: args["amount"] > 500)).run("Refund rent")
    assert (made, len(result.questions)) == (([400, 400], 0) if default == 400 else ([], 1))


class Line(BaseModel):
    item: Annotated[str, AfterValidator(str.lower)]
    count: int = Field(3, alias="howMany")
    note: str | None = None


async def seen_by_a_check(checked, args):
    seen = []
    guards = Guards(before_call=[lambda name, args: seen.append(args)])
    agent = Agent(ScriptedModel(), tools=[checked], guards=guards, strategy=lambda run, _: run.tool("order", args))
    result = await agent.run("Go")
    assert result.calls[0].args == args
    return seen[0]


async def test_a_check_sees_nested_defaults_and_what_validators_made_as_json():
    def order(lines: list[Line], tags: list[str] = Field(default_factory=list), tip: float | None = None): ...  # noqa: B008

    args = await seen_by_a_check(order, {"lines": [{"item": "ROSE"}, {"item": "fern", "howMany": 1}]})
    assert args == {"lines": [{"item": "rose", "howMany": 3}, {"item": "fern", "howMany": 1}], "tags": []}
    assert (args["tip"], args.get("tip", 0), "tip" in args, args["lines"][0]["note"]) == (None, 0, False, None)
    with pytest.raises(KeyError):
        args["tpi"]


async def test_a_check_sees_the_defaults_of_a_ready_made_schema():
    line = {"properties": {"count": {"default": 3}}}
    schema = {"properties": {"lines": {"items": {"$ref": "#/$defs/line"}}, "rush": {"default": True}}}
    order = tool(lambda **args: None, name="order", parameters={**schema, "$defs": {"line": line}})
    assert await seen_by_a_check(order, {"lines": [{}]}) == {"lines": [{"count": 3}], "rush": True}


@pytest.mark.parametrize("amount", [400, 900])
@pytest.mark.parametrize("reached", ["tool", "tool of a tool", "handoff"])
async def test_a_callers_checks_cover_the_agents_in_its_run(reached, amount):
    made = []
    own = []
    model = ScriptedModel(call("refund", what="rent"), "Done.")
    guards = Guards(before_call=[lambda name, args: own.append(name)])
    inner = Agent(model, name="billing", tools=[refunder(made, amount)], guards=guards)
    if reached == "tool of a tool":
        inner = Agent(ScriptedModel(call("billing", task="Refund rent"), "Done."), name="desk", tools=[inner])
    if reached == "handoff":
        outer = Agent(ScriptedModel(call("transfer_to_billing")), name="front", handoffs=[inner], guards=CAP)
    else:
        outer = Agent(ScriptedModel(call(inner.name, task="Refund rent"), "Done."), tools=[inner], guards=CAP)
    await outer.run("Refund rent")
    assert (made, own) == (([400], ["refund"]) if amount == 400 else ([], []))


def broken(*values):
    raise KeyError("limit")


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("hook", ["before_call check on refund", "approve= rule for refund"])
async def test_a_check_that_raises_fails_the_run_and_is_named(way, hook):
    made = []
    guards = Guards(before_call=[broken] if "before" in hook else [])
    refund = refunder(made, approve="approve" in hook and broken)
    result = await agent_of(replies(way, "refund", "rent"), refund, guards=guards).run("Refund rent")
    assert (result.status, result.error, made) == ("failed", f"Your {hook}, broken, raised KeyError: 'limit'", [])


async def test_a_lambda_that_raises_is_named_by_its_place():
    result = await Agent(ScriptedModel("Hi."), guards=Guards(after_answer=[lambda answer: 1 / 0])).run("Hi")
    assert result.error.startswith("Your after_answer check, the lambda at test_own_checks.py:")


async def test_a_check_may_block_a_call_by_raising_a_tool_error():
    def frozen(name, args):
        raise ToolError("Frozen.")

    agent = agent_of(replies("call", "refund", "rent"), refunder([]), guards=Guards(before_call=[frozen]))
    result = await agent.run("Refund rent")
    assert (result.status, result.calls[0].message) == ("completed", "Frozen.")


@pytest.mark.parametrize("hook", ["before_call", "after_answer"])
def test_a_check_that_declares_a_bool_is_refused(hook):
    def is_allowed(*values) -> bool:
        return False

    with pytest.raises(UsageError, match="is_allowed returns a bool"):
        Guards(**{hook: [is_allowed]})


async def test_a_rule_may_give_none_for_no():
    made = []
    refund = refunder(made, approve=lambda args: args.get("force"))
    await agent_of(replies("call", "refund", "rent"), refund).run("Refund rent")
    assert made == [900]


def test_an_unknown_option_of_a_run_is_named():
    with pytest.raises(UsageError, match=r"no option 'sesion'.*session"):
        Agent(ScriptedModel()).run_sync("Hi", sesion="s")


@pytest.mark.parametrize("way", WAYS)
async def test_an_approval_shows_the_default_that_it_approves(way):
    refund = refunder([], Decimal("900.50"), approve=True)
    [question] = (await agent_of(replies(way, "refund", "rent"), refund).run("Refund rent")).questions
    assert "By default: amount: 900.50" in question.text
