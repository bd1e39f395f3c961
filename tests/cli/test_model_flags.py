"""`--planner`, `--planning-model` and `--thinking`, as the endpoint sees them."""

from pathlib import Path

import pytest

from tests.endpoint import call

TASK = "What does a rose cost?"
PRICE_PLAN = {"goal": "Price a rose", "steps": [{"id": "price", "tool": "get_price", "args": {"item": "rose"}}]}
PLANNERS = """
from dataclasses import replace


class Cold:
    def prepare(self, request):
        return replace(request, temperature=0.25)

    def process(self, reply):
        return reply


class Tuned(Cold):
    def __init__(self, temperature):
        self.temperature = temperature


cold = Cold()
"""


def test_the_tagged_planner_shows_its_sections_apart_from_the_answer(planrail, model):
    endpoint = model(["/*PLANNING*/ Look it up.", call("get_price", item="rose")], "/*FINAL_ANSWER*/ It costs 12.5.")
    done = planrail("run", TASK, *endpoint.flags, "--planner", "tagged")
    assert (done.status, done.out) == (0, "It costs 12.5.\n")
    assert "planning: Look it up." in done.err
    assert "/*FINAL_ANSWER*/" in endpoint.requests[0]["messages"][0]["content"]


@pytest.mark.parametrize("name", ["cold", "Cold"])
def test_a_planner_of_ones_own_is_an_object_or_its_class(planrail, model, name):
    Path("mine.py").write_text(PLANNERS)
    endpoint = model("Hello.")
    assert planrail("run", "Hi", *endpoint.flags, "--planner", f"mine.py:{name}").status == 0
    assert endpoint.requests[0]["temperature"] == 0.25


@pytest.mark.parametrize("planner", [[], ["--planner", "builtin"]], ids=["alone", "with the builtin planner"])
@pytest.mark.parametrize(
    ("level", "sent"),
    [
        ("on", (True, None, None)),
        ("off", (False, None, None)),
        ("High", (True, "high", None)),
        ("900", (True, None, 900)),
    ],
)
def test_the_thinking_level_reaches_the_endpoint(planrail, model, planner, level, sent):
    endpoint = model("Hello.")
    assert planrail("run", "Hi", *endpoint.flags, *planner, "--thinking", level).status == 0
    [body] = endpoint.requests
    enabled = body["chat_template_kwargs"]["enable_thinking"]
    assert (enabled, body.get("reasoning_effort"), body.get("thinking_token_budget")) == sent


def test_a_wrong_thinking_level_in_the_settings_names_its_line(planrail, model):
    Path("planrail.toml").write_text('temperature = 0\nthinking = "hard"\n')
    done = planrail("run", "Hi", *model().flags)
    assert done.status == 2
    assert "planrail.toml, line 2: thinking must be on, off" in done.err


@pytest.mark.parametrize("strategy", ["auto", "plan"])
def test_the_planning_model_plans_and_the_other_answers(planrail, model, strategy):
    endpoint = model(PRICE_PLAN, "It costs 12.5.")
    done = planrail("run", TASK, *endpoint.flags, "--planning-model", "compatible:big", "--strategy", strategy)
    assert (done.status, done.out) == (0, "It costs 12.5.\n")
    assert [body["model"] for body in endpoint.requests] == ["big", "test"]


def test_beside_the_local_model_the_endpoint_is_the_planning_models(planrail, model):
    endpoint = model(PRICE_PLAN | {"output": "{{price}}"})
    flags = ["--model", "local:unused.gguf", "--planning-model", "compatible:big", "--base-url", endpoint.url]
    done = planrail("run", TASK, *flags, "--tools", "shop.py")
    assert (done.status, done.out) == (0, "12.5\n")


def test_a_planning_model_and_its_endpoint_leave_an_agent_its_own_model(planrail, model):
    Path("app.py").write_text(
        "from planrail import Agent\nfrom planrail.testing import ScriptedModel\n"
        "agent = Agent(ScriptedModel('It is 6.'), strategy='plan')\n"
    )
    endpoint = model({"steps": [{"id": "total", "expr": "2 * 3"}]})
    flags = ["--agent", "app.py", "--planning-model", "compatible:big", "--base-url", endpoint.url]
    assert planrail("run", "What is 2 * 3?", *flags).out == "It is 6.\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--thinking 0", "--thinking must be on, off"),
        ("--planner sly", "'sly' is unknown"),
        ("--planner mine.py", "mine.py is only a file. Write mine.py:NAME"),
        ("--planner mine.py:Tuned", "Cannot make a Tuned with no arguments"),
        ("--planning-model big", "is not provider:model"),
        ("--model ollama:small --planning-model compatible:big", "--base-url is the endpoint of ollama:small"),
    ],
)
def test_a_wrong_flag_is_refused_before_any_call(planrail, model, flags, message):
    Path("mine.py").write_text(PLANNERS)
    endpoint = model()
    done = planrail("run", "Hi", *endpoint.flags, *flags.split())
    assert (done.status, endpoint.requests) == (2, [])
    assert message in done.err
