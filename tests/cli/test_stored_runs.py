import json
import signal
import subprocess
import time
from pathlib import Path

import pytest

from planrail import Agent
from planrail.testing import ScriptedModel
from tests.cli.conftest import COMMAND, ORDER_PLAN, orders
from tests.endpoint import call


@pytest.fixture
def ordered(planrail, model):
    flags = [*model(ORDER_PLAN).flags, "--strategy", "plan", "--yes", "--id", "first"]
    assert planrail("run", "Order 50 roses", *flags).status == 0


def test_show_gives_the_plan_calls_evidence_and_usage(planrail, ordered):
    shown = planrail("show", "fir").out
    for part in ("✓ total: = {{price}} * 50 → 625", "2. ✓ place_order", "← your words", "1 model call · 2 tool calls"):
        assert part in shown
    assert [each["tool"] for each in planrail("show", "first", "--json").json["calls"]] == ["get_price", "place_order"]


def test_show_prints_what_each_model_call_was_sent(planrail, model):
    endpoint = model(call("get_price", item="rose"), "A rose costs 12.5.\x1b[K")
    planrail("run", "Price a rose", *endpoint.flags, "--strategy", "react", "--instructions", "Be brief.", "--id", "r")
    shown = planrail("show", "r", "--requests").out
    for part in ("Model call 2", "Be brief.", "[tool] get_price", "[the first 2 of the messages of call 1]"):
        assert part in shown
    assert "\x1b" not in shown and "Be brief." not in planrail("show", "r").out
    last = planrail("show", "r", "--requests", "--json").json["model_calls"][-1]
    assert [message["role"] for message in last["request"]["messages"]] == ["system", "user", "assistant", "tool"]
    assert [run["id"] for run in planrail("runs", "--search", "costs 12.5", "--json").json] == ["r"]
    assert "No run matches" in planrail("runs", "--search", "lily").err


def test_mermaid_draws_data_and_order_differently(planrail, ordered):
    lines = [line.strip() for line in planrail("show", "first", "--mermaid").out.splitlines()]
    assert lines[:2] == ["flowchart TD", 'n1["price: get_price(item=#34;rose#34;)"]:::done']
    assert {"n1 --> n2", "n2 -.-> n3"} <= set(lines)


def test_runs_are_listed_filtered_and_deleted(planrail, model, ordered):
    planrail("run", "你好", *model("你好！").flags, "--id", "second", "--session", "s")
    assert [line.split()[0] for line in planrail("runs").out.splitlines()] == ["RUN", "second", "first"]
    assert [run["id"] for run in planrail("runs", "--session", "s", "--json").json] == ["second"]
    assert planrail("delete", "first", "missing").status == 2
    assert "Deleted 0 runs" in planrail("delete", "--older-than", "1d").err
    assert "Deleted 1 run." in planrail("delete", "first").err
    assert "Deleted 1 run." in planrail("delete", "--older-than", "0s").err


def test_deleting_by_age_says_what_it_spared(planrail, ordered):
    assert planrail("fork", "first", "--at", "price", "--result", "10", "--id", "waits").status == 3
    assert "Spared" not in planrail("delete", "--older-than", "1d").err
    assert "Spared" not in planrail("delete", "--older-than", "0s", "--user", "other").err
    said = " ".join(planrail("delete", "--older-than", "0s").err.split())
    assert "Deleted 1 run. Spared 1 unfinished run." in said and said.endswith("planrail delete waits")
    assert "Deleted 1 run." in planrail("delete", "waits").err


def test_a_fork_takes_an_edited_result_and_asks_afresh(planrail, ordered):
    waiting = planrail("fork", "first", "--at", "price", "--result", "10", "--id", "cheaper")
    assert (waiting.status, orders()) == (3, ["rose 50"])
    assert (planrail("resume", "cheaper", "--yes").status, orders()) == (3, ["rose 50"])  # It would be a repeat.
    assert planrail("resume", "cheaper", "--answer", "yes").out == "Ordered for 500\n"
    assert planrail("resume", "first").out == "Ordered for 625\n"


def test_a_fork_stays_on_its_new_model(planrail, model):
    planrail("run", "Order 50 roses", *model(call("get_price", item="rose"), "No.").flags, "--strategy", "react")
    other = model(call("place_order", item="rose", quantity=50), "Ordered.")
    flags = ["--model", "compatible:other", "--base-url", other.url]
    assert planrail("fork", "last", "--at", "1", "--result", "9", *flags).status == 3
    assert planrail("resume", "last", "--yes").out == "Ordered.\n"
    assert [request["model"] for request in other.requests] == ["other", "other"]


def test_an_agent_with_its_own_journal_is_reviewed_edited_and_resumed(planrail, model):
    endpoint = model({"steps": ORDER_PLAN["steps"][:2], "output": "{{total}}"})
    Path("mine.py").write_text(
        "from planrail import Agent, Model\nfrom shop import get_price\n"
        f"agent = Agent(Model('compatible:x', base_url='{endpoint.url}'), tools=[get_price], journal='mine.db')\n"
    )
    waiting = planrail("run", "Price 50 roses", "--agent", "mine.py", "--review", "--id", "own")
    assert waiting.status == 3
    assert "planrail resume own --agent mine.py --answer" in waiting.err
    Path("edit.yaml").write_text("steps: [{id: p, tool: get_price, args: {item: lily}}]\noutput: {{p}}")
    assert planrail("resume", "own", "--agent", "mine.py", "--answer", "@edit.yaml").out == "20\n"


def test_a_programs_run_needs_its_tools_named(planrail):
    Agent(ScriptedModel(RuntimeError("down"))).run_sync("Hi", id="theirs")
    outcome = planrail("resume", "theirs")
    assert outcome.status == 2
    assert "--agent" in outcome.err


@pytest.mark.parametrize("how", ["ctrl-c", "cancel", "kill"])
def test_a_stopped_run_is_kept_and_goes_on(planrail, model, how):
    endpoint = model(call("wait_for_van"), "It is here.")
    command = [*COMMAND, "run", "Wait for the van", *endpoint.flags, "--strategy", "react", "--id", "van", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            while not Path("waiting").exists() and process.poll() is None:
                time.sleep(0.05)
            if how == "cancel":
                assert planrail("cancel", "van").status == 0
            else:
                process.send_signal(signal.SIGINT if how == "ctrl-c" else signal.SIGKILL)
            out, err = process.communicate(timeout=60)
        finally:
            process.kill()
    if how != "kill":
        assert (process.returncode, json.loads(out)["status"]) == (1, "cancelled")
        assert "planrail resume van" in err
        assert "Traceback" not in err
    assert planrail("runs", "--json").json[0]["status"] == ("interrupted" if how == "kill" else "cancelled")
    Path("arrived").touch()
    assert planrail("resume", "van").out == "It is here.\n"
    assert len(endpoint.requests) == 2
