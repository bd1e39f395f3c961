from pathlib import Path

from tests.cli.conftest import in_subprocess, orders
from tests.endpoint import call

DESK = """
from shop import place_order

from planrail import Agent

sales = Agent(name="sales", tools=[place_order])
agent = Agent(name="triage", handoffs=[sales])
"""


def test_the_command_says_who_speaks_and_resumes_a_specialist(planrail, model):
    Path("desk.py").write_text(DESK)
    order = call("place_order", item="rose", quantity=50)
    endpoint = model(call("transfer_to_sales"), "How many?", order, "Ordered.")
    flags = ["--agent", "desk.py", "--model", "compatible:test", "--base-url", endpoint.url]
    chat = in_subprocess("chat", *flags, typed="I want roses\n50")
    assert chat.out == "How many?\n"
    assert "sales takes over" in chat.err and "sales goes on" in chat.err
    waiting, first = [run["id"] for run in planrail("runs", "--json").json]
    assert "triage → sales" in planrail("show", first).out
    result = planrail("resume", waiting, "--yes", "--json").json
    assert (result["output"], result["agent"], orders()) == ("Ordered.", "sales", ["rose 50"])
