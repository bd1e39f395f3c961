"""The strategies on the real 1.7B model. The tests share their tools, so that the prompt is read once."""

import re

import pytest

from planrail import Agent
from planrail.strategies import route
from planrail.toolbox import calculate, get_current_time
from tests.local.museum import get_entry_fee

pytestmark = pytest.mark.real_model


@pytest.fixture
def agent(planning_model):
    return Agent(planning_model, tools=[calculate, get_current_time, get_entry_fee])


def headline(result):
    assert result.status == "completed", result
    return result.output.splitlines()[0]


def test_arithmetic_is_exact(agent):
    assert headline(agent.run_sync("What is (3 + 5) * 2^3?")) == "Result: 64"


def test_the_time_comes_from_the_clock(agent):
    result = agent.run_sync("What time is it?")
    assert re.search(r"\d{4}-\d\d-\d\d \d\d:\d\d", headline(result))
    assert result.usage.tool_calls == 1


@pytest.mark.parametrize(("task", "choice"), [("Good morning!", "answer"), ("What does an adult pay?", "plan")])
def test_auto_answers_or_plans_in_one_call(agent, task, choice):
    events = []
    result = agent.run_sync(task, on_event=events.append)
    assert [event.strategy for event in events if type(event).__name__ == "StrategyChosen"] == [choice]
    assert result.usage.model_calls == 1


def test_an_error_leads_to_a_new_plan(agent):
    result = agent.run_sync("What do 4 pensioners pay?")
    assert headline(result) == "Result: 36"
    assert result.usage.model_calls > 1


def test_a_follow_up_builds_on_the_session(agent):
    assert "14" in headline(agent.run_sync("What does an adult pay?", session="visit"))
    assert headline(agent.run_sync("And 6 of them?", session="visit")) == "Result: 84"


def test_a_word_problem_is_solved(planning_model):
    problem = "A class has 20 students, and 25% of them take jazz. How many students do not take jazz?"
    result = Agent(planning_model, strategy="solve").run_sync(problem)
    assert (result.output.rstrip(".").endswith("15"), result.findings) == (True, [])


def test_a_request_is_routed_by_its_intent(planning_model):
    async def tickets(run, task):
        """Prices and bookings."""
        return "tickets"

    async def lost_property(run, task):
        """Things that a visitor has lost."""
        return "lost property"

    desk = Agent(planning_model, strategy=route({"tickets": tickets, "lost_property": lost_property}))
    assert desk.run_sync("I left my umbrella in the cloakroom.").output == "lost property"
    assert desk.run_sync("How much is it to get in?").output == "tickets"
