import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.conftest import COMMAND, SHOP
from tests.endpoint import call


def test_help_loads_neither_the_runtime_nor_rich():
    done = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True)
    shown, loaded = done.stdout, {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded and not loaded & {"rich", "pydantic", "asyncio", "planrail.agent"}
    for name in ("run", "chat", "runs", "show", "resume", "cancel", "fork", "export", "delete", "tools", "doctor"):
        assert f"\n  {name} " in shown


def test_version(planrail):
    assert planrail("--version").out.startswith("planrail 0.")


def test_flags_beat_the_environment_which_beats_dotenv_which_beats_toml(planrail, model):
    endpoint = model(lambda body: "Hello.")

    def model_used(*flags):
        assert planrail("run", "Hi", *flags).status == 0
        return endpoint.requests[-1]["model"]

    Path("planrail.toml").write_text(f'model = "compatible:toml"\nbase-url = "{endpoint.url}"\ntools = "shop.py"')
    assert model_used() == "toml"
    Path(".env").write_text("\ufeffexport PLANRAIL_MODEL='compatible:dotenv'\r\n", encoding="utf-8")
    assert model_used() == "dotenv"
    os.environ["PLANRAIL_MODEL"] = "compatible:environment"
    assert model_used() == "environment"
    assert model_used("--model", "compatible:flag") == "flag"


def test_an_endpoint_set_for_one_provider_is_not_given_to_another(planrail, model):
    ours, theirs = model("Hello."), model("Hello.")
    os.environ |= {"OPENAI_API_KEY": "for-openai", "OPENAI_BASE_URL": theirs.url}
    Path("planrail.toml").write_text(f'model = "compatible:a"\nbase_url = "{ours.url}"')
    planrail("run", "Hi", "--model", "openai:b")
    planrail("run", "Hi", "--model", "compatible:c")
    assert [{request["model"] for request in each.requests} for each in (ours, theirs)] == [{"c"}, {"b"}]


def test_paths_in_a_settings_file_are_relative_to_it(planrail, folder, monkeypatch):
    Path("planrail.toml").write_text('tools = ["shop.py"]')
    monkeypatch.chdir(folder.parent)
    monkeypatch.setenv("PLANRAIL_CONFIG", str(folder / "planrail.toml"))
    assert "get_price(item)" in planrail("tools").out


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('\nmodle = "x"', "line 2: modle is not a setting. Use model"),
        ("model = qwen", "line 1"),
        ('\n\nmax_tokens = "many"', "line 3: max_tokens must be a whole number"),
        ('api_key = "sk-secret"', ".env"),
    ],
)
def test_a_mistake_in_the_settings_file_names_its_line(planrail, text, cause):
    Path("planrail.toml").write_text(text)
    outcome = planrail("runs")
    assert outcome.status == 2
    assert cause in outcome.err
    assert "sk-secret" not in outcome.err


def test_a_bad_line_in_dotenv_is_named_but_not_shown(planrail):
    Path(".env").write_text("A=1\n\nKEY: sk-secret\nB=2\n")
    outcome = planrail("runs")
    assert (outcome.status, os.environ["B"]) == (0, "2")
    assert ".env, line 3" in outcome.err
    assert "sk-secret" not in outcome.err


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("x = 1\ndef broken(:\n", "bad.py, line 2: SyntaxError"),
        ("\n\nimport no_such_package\n", "bad.py, line 3: ModuleNotFoundError"),
        ("def load():\n    return 1 / 0\nload()\n", "bad.py, line 2: ZeroDivisionError"),
        ("raise SystemExit(0)\n", "__main__"),
        ("def plain(): ...\n", "has no tools"),
    ],
)
def test_a_broken_tools_file_gets_one_message(planrail, source, cause):
    Path("bad.py").write_text(source)
    outcome = planrail("run", "Hi", "--tools", "bad.py")
    assert (outcome.status, outcome.out) == (2, "")
    assert cause in outcome.err
    assert "Traceback" not in outcome.err


def test_a_tools_file_may_be_in_gbk_import_its_neighbour_and_share_a_name_with_a_module(planrail):
    Path("shop_prices.py").write_text("ROSE = 3")
    Path("json.py").write_bytes(f"# coding: gbk\nimport shop_prices\n# 花店的工具，查询价格\n{SHOP}".encode("gbk"))
    assert "get_price" in planrail("tools", "--tools", "json.py").out
    assert hasattr(sys.modules["json"], "loads")


def test_the_toolbox_is_the_default_and_can_be_added(planrail):
    def names(*flags):
        return {tool["name"] for tool in planrail("tools", "--json", *flags).json}

    assert "calculate" in names()
    assert "calculate" not in names("--tools", "shop.py")
    assert {"calculate", "get_price"} <= names("--tools", "shop.py", "--tools", "toolbox")


def test_tools_points_out_weak_descriptions(planrail):
    outcome = planrail("tools", "customer", "--tools", "shop.py", "--strict")
    assert outcome.status == 1
    assert outcome.out.startswith("find_customer(name)  read")
    assert "    ! " in outcome.out


def test_a_users_own_agent_runs_and_flags_change_it(planrail, model):
    own, other = model("Mine."), model("Other.")
    Path("mine.py").write_text(
        "from planrail import Agent, Model\n"
        f"helper = Agent(Model('compatible:own', base_url='{own.url}'), instructions='Be a florist.')\n"
    )
    os.environ["PLANRAIL_MODEL"] = "compatible:ignored"
    assert planrail("run", "Hi", "--agent", "mine.py").out == "Mine.\n"
    assert planrail("run", "Hi", "--agent", "mine.py:helper", *other.flags).out == "Other.\n"
    assert "Be a florist." in str(other.requests[0])
    assert "has the agents helper" in planrail("run", "Hi", "--agent", "mine.py:nobody").err


def test_instructions_limits_and_a_strategy_come_from_flags(planrail, model):
    endpoint = model(call("get_price", item="rose"), call("get_price", item="lily"), "Done.")
    Path("rules.md").write_text("Quote in euros.")
    flags = ["--instructions", "@rules.md", "--max-tool-calls", "1", "--strategy", "react", "--json"]
    outcome = planrail("run", "Price a rose and a lily", *endpoint.flags, *flags)
    assert (outcome.status, outcome.json["usage"]["tool_calls"]) == (1, 1)
    assert "Quote in euros." in str(endpoint.requests[0])
    Path("flow.py").write_text("async def shout(run, task):\n    return task.upper()\n")
    assert planrail("run", "hi", *endpoint.flags, "--strategy", "flow.py:shout").out == "HI\n"


def test_doctor_passes_a_model_that_calls_tools(planrail, model):
    endpoint = model("OK", call("get_locker_code", locker="B7"), lambda body: body["messages"][-1]["content"])
    outcome = planrail("doctor", *endpoint.flags, "--json")
    assert (outcome.status, {check["state"] for check in outcome.json}) == (0, {"ok"})
    assert planrail("runs", "--json").json == []


def test_doctor_says_what_to_fix(planrail, model, monkeypatch):
    endpoint = model("OK", "I cannot open lockers.")
    outcome = planrail("doctor", *endpoint.flags)
    assert outcome.status == 1
    assert "✗ Tool calling" in outcome.out
    monkeypatch.delenv("DEEPSEEK_API_KEY", raising=False)
    assert "DEEPSEEK_API_KEY" in planrail("doctor", "--model", "deepseek:deepseek-chat").out


def test_the_time_zone_comes_from_a_flag_or_the_settings_file(planrail, model):
    run = ("run", "Hi", *model(lambda body: "Hello.").flags)
    Path("planrail.toml").write_text('timezone = "Asia/Tokyo"')
    for flags, offset in [((), "+09:00"), (("--timezone", "Asia/Shanghai"), "+08:00")]:
        assert planrail(*run, *flags).status == 0
        assert offset in planrail("show", "last", "--json").out
    refused = planrail(*run, "--timezone", "Mars/Olympus")
    assert refused.status == 2 and "'Mars/Olympus' is unknown" in refused.err
