"""The manual's commands and files, taken from its pages. A scripted endpoint stands in for each vendor."""

import json
import os
import re
import shlex
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest

from planrail import Agent
from planrail.a2a import RemoteAgent
from planrail.mcp import MCPServer, load_servers
from planrail.testing import ScriptedModel, call
from tests.cli.conftest import orders
from tests.cli.terminal import Terminal
from tests.manual import DOCS, PATH, blocks
from tests.mcp.rig import eventually
from tests.tools.rig import use

PRICE = call("get_price", item="rose")
ORDER = call("place_order", item="rose", quantity=50)


@pytest.fixture
def vendor(model, monkeypatch):
    """Start the endpoint that answers for every model, whether a command names one or not."""

    def start(*replies):
        endpoint = model(*replies)
        for name in ("DASHSCOPE", "OPENAI"):
            monkeypatch.setenv(f"{name}_BASE_URL", endpoint.url)
            monkeypatch.setenv(f"{name}_API_KEY", "not-a-key")
        monkeypatch.setenv("PLANRAIL_MODEL", "qwen:the-default")
        return endpoint

    return start


@pytest.fixture
def typed(planrail):
    """Run a command of a page, and check its exit status."""

    def run(words, status=0):
        assert words[0] == "planrail"
        outcome = planrail(*words[1:])
        assert outcome.status == status, outcome.err
        return outcome

    return run


@contextmanager
def serving(words):
    """The address of the server that a command starts, on a free port."""
    terminal = Terminal([*words, "--port", "0"], PATH=PATH, COLUMNS="400")
    try:
        terminal.expect("http://127.0.0.1:")
        terminal.expect("\n")
        yield re.search(r"http://\S+", terminal.text)[0]
    finally:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.master)


def save_the_tutorials_shop():
    Path("shop.py").unlink()
    for block in blocks("tutorial.md", "py", "json"):
        block.save()
    Path("routines.py").touch()


def test_the_commands_page_runs_shows_answers_resumes_and_forks(typed, vendor):
    first, answering, again = blocks("command.md", "sh")
    endpoint = vendor(PRICE, ORDER, PRICE, ORDER, "Ordered.", "Not ordered.")
    run, show = first.commands()
    typed(run, status=3)
    assert endpoint.requests[0]["model"] == "qwen-plus"
    assert "place_order" in typed(show).out

    [[*_, run_id, _, shown_answer]] = answering.commands()
    printed = typed([*run, "--id", run_id], status=3).err
    question_id = re.search(r"--answer (q\w{7})=", printed)[1]
    [answer] = answering.replacing({shown_answer.partition("=")[0]: question_id}).commands()
    assert shlex.join(answer) in printed
    assert (typed(answer).out, orders()) == ("Ordered.\n", ["rose 50"])

    resume, fork = again.commands()
    assert typed(resume).out == "Ordered.\n"
    forked = typed(fork, status=3).err
    assert "has already run. Run it again?" in forked
    assert typed(["planrail", "resume", "last", "--answer", "no"]).out == "Not ordered.\n"
    assert endpoint.requests[-1]["model"] == "gpt-5"


def test_the_settings_file(planrail, vendor, monkeypatch):
    [settings] = blocks("command.md", "toml")
    settings.save()
    Path("rules.md").write_text("Quote in euros.")
    endpoint = vendor(PRICE, call("calculate", expression="2 * 12.5"), "25")
    monkeypatch.delenv("PLANRAIL_MODEL")
    assert 'model = "qwen:' in settings.text  # With no model, the command would download the local one.
    result = planrail("run", "What do 2 roses cost?", "--json").json
    assert [each["value"] for each in result["calls"]] == [12.5, 25]
    assert "Quote in euros." in endpoint.requests[0]["messages"][0]["content"]


def exported():
    """The file, without the comments at its top that name the run."""
    return re.sub(r"\A(#.*\n)+", "", Path("price.yaml").read_text("utf-8"))


def test_a_saved_plan_is_the_file_shown_and_runs_with_other_inputs(typed, vendor):
    commands, in_python, shown = blocks("saved-plans.md")
    Path("shop.py").write_text(Path("shop.py").read_text("utf-8").replace("get_price", "get_unit_price"), "utf-8")
    price = call("get_unit_price", item="rose")
    endpoint = vendor(price, "A rose costs 12.5.", "A lily costs 20.")
    run, export, run_again = commands.commands()
    typed(run)
    typed(export)
    assert exported() == shown.text
    assert [each["value"] for each in typed([*run_again, "--json"]).json["calls"]] == [20]

    Path("price.yaml").write_text(shown.text.replace("# output", "output"))
    assert (typed(run_again).out, len(endpoint.requests)) == ("A lily costs 20.\n", 3)

    tools = [sys.modules["shop"].get_unit_price]
    agent = Agent(ScriptedModel(price, "A rose costs 12.5.", "A lily costs 20."), tools=tools)
    names = {"agent": agent, "run_id": agent.run_sync("What does a rose cost?").id}
    in_python.run(names)
    assert exported() == shown.text
    assert [each.value for each in names["result"].calls] == [20]


def test_the_skill_is_offered_and_its_id_is_no_guess(planrail, vendor):
    [skill] = blocks("skills.md")
    skill.save()
    Path("depot.py").write_text(
        "from planrail import tool\n"
        "book = tool(lambda depot_id: 'booked', name='book_pickup', description='Book a pickup.', effect='write')\n"
    )
    endpoint = vendor(call("load_skill", name="returns"), call("book_pickup", depot_id="DEP-4410"), "Booked.")
    result = planrail("run", "Take my roses back", "--tools", "depot.py", "--skills", "skills", "--yes", "--json").json
    offer = json.dumps(endpoint.requests[0])
    assert "wants to send something back" in offer and "DEP-4410" not in offer
    assert (result["calls"][-1]["value"], result["findings"]) == ("booked", [])


def test_a_routine_runs_with_no_model(typed, vendor, capsys):
    example, *_ = blocks("routines.md", "python")
    [command] = blocks("routines.md", "sh")
    Path("invoices.py").write_text(example.text.partition("SOURCE = ")[0])
    example.run({})
    capsys.readouterr()
    endpoint = vendor()
    [words] = command.commands()
    assert "Let the program make this write?" in typed(words, status=3).err
    assert (typed([*words, "--yes"]).out, endpoint.requests) == ("Invoices archived: 1\n", [])


def test_erasing_a_user_leaves_the_others(typed, planrail):
    [commands] = blocks("users.md", "sh")
    for user in ("ana", "bo"):
        model = ScriptedModel(call("remember", text="I live in Lima."), "Noted.")
        Agent(model, memory=True).run_sync("Remember that I live in Lima.", user=user, ask=lambda question: True)
    for words in commands.commands():
        typed(words)
    assert [run["user"] for run in planrail("runs", "--json").json] == ["bo"]
    assert [memory["user"] for memory in planrail("memory", "--json").json] == ["bo"]


def test_the_server_for_two_people_keeps_their_runs_apart(monkeypatch):
    save_the_tutorials_shop()
    [server] = blocks("users.md", "py")
    Path("server.py").write_text(server.text)
    [command] = re.findall(r"`(uvicorn .*?)`", (DOCS / "users.md").read_text("utf-8"))
    monkeypatch.setenv("ANA_KEY", "the-secret-of-ana")
    monkeypatch.setenv("BO_KEY", "the-secret-of-bo")
    with (
        serving(command.split()) as url,
        httpx2.Client(base_url=url, timeout=60) as client,
    ):
        ana, bo, stranger = ({"Authorization": f"Bearer the-secret-of-{name}"} for name in ("ana", "bo", "eve"))
        run_id = client.post("/api/runs", json={"task": "What has Ana ordered?"}, headers=ana).json()["id"]
        statuses = [client.get(f"/api/runs/{run_id}", headers=each).status_code for each in (ana, bo, stranger)]
        assert (statuses, client.get("/").status_code) == ([200, 404, 401], 200)


def test_the_web_page_is_served_and_opened(monkeypatch):
    save_the_tutorials_shop()
    [command] = blocks("web.md", "sh")
    [words] = command.commands()
    monkeypatch.setenv("BROWSER", "sh -c 'echo \"$0\" > opened' %s")
    with serving(words) as url:
        assert httpx2.get(url, timeout=60).status_code == 200
        eventually(lambda: Path("opened").exists() and Path("opened").read_text() == f"{url}\n")


async def test_the_a2a_server_takes_a_task():
    save_the_tutorials_shop()
    [command] = blocks("a2a.md", "sh")
    [words] = command.commands()
    with serving(words) as url:
        model = ScriptedModel(call("florist", task="What has Ana ordered?"), "Done.")
        result = await Agent(model, tools=[RemoteAgent(url)]).run("Ask the florist what Ana has ordered")
    assert result.calls[0].value == "Ana has ordered roses and lilies."


async def test_the_mcp_server_takes_a_task_over_stdio_and_from_the_json_file(vendor, monkeypatch):
    file, commands = blocks("mcp.md", "json", "sh")
    (program, *arguments), over_http = commands.commands()
    vendor("Over stdio.", "Over HTTP.")
    async with MCPServer(program, args=arguments, env={**os.environ, "PATH": PATH}) as server:
        assert (await use(server, "run_task", task="Hello"))["output"] == "Over stdio."

    monkeypatch.setenv("PLANRAIL_TOKEN", "a-long-secret-of-the-server")
    monkeypatch.setenv("TOKEN", "a-long-secret-of-the-server")
    with serving(over_http) as url:
        Path("mcp.json").write_text(file.replacing({"https://example.com/mcp": url}).text)
        [server] = load_servers("mcp.json")
        async with server:
            assert (await use(server, "run_task", task="Hello"))["output"] == "Over HTTP."
