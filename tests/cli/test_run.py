import json
import shlex
from pathlib import Path

import pytest
from rich.cells import cell_len

from tests.cli.conftest import ORDER_PLAN, in_subprocess, orders
from tests.endpoint import call, error

ORDER = call("place_order", item="rose", quantity=50)
REACT = ["--strategy", "react"]


def printed_command(outcome):
    return shlex.split(next(line for line in outcome.err.splitlines() if "planrail resume" in line))[1:]


def test_the_answer_goes_to_stdout_and_plain_progress_to_stderr(model):
    endpoint = model(call("get_price", item="rose"), "A rose costs **12.5**.")
    outcome = in_subprocess("run", "-", *endpoint.flags, *REACT, typed="What does a rose cost?")
    assert (outcome.status, outcome.out) == (0, "A rose costs **12.5**.\n")
    assert '✓ get_price(item="rose") → 12.5' in outcome.err
    assert "completed · 2 model calls · 1 tool call · 20 tokens in, 10 out" in outcome.err
    assert "\x1b" not in outcome.err


def test_json_is_the_result_alone_even_when_a_tool_prints(planrail, model):
    endpoint = model(call("read_sign"), "A sale.")
    outcome = planrail("run", "Read the sign", *endpoint.flags, *REACT, "--json", "--id", "sign")
    assert outcome.json.items() >= {"id": "sign", "status": "completed", "output": "A sale."}.items()
    assert "a tool's own print" in outcome.err


def test_control_codes_and_markup_stay_text_everywhere(planrail, model):
    endpoint = model(call("read_sign"), "[/bold] \x1b[31m\x9b\u202e")
    outcomes = [planrail("run", "Read [red]it \x1b[1m", *endpoint.flags, *REACT), planrail("runs")]
    outcomes += [planrail("show", "last", *flag) for flag in ([], ["--json"], ["--mermaid"])]
    outcomes.append(planrail("export", "last"))
    for outcome in outcomes:
        assert outcome.status == 0
        assert not set("\x1b\x07\x9b\u202e") & set(outcome.out + outcome.err)
    assert "[bold red]sale[/]" in outcomes[0].err
    assert "[bold red]sale[/]" in outcomes[2].out


def test_without_a_terminal_a_run_waits_and_the_printed_command_answers_it(planrail, model, folder, monkeypatch):
    endpoint = model(ORDER_PLAN)
    journal = folder / "my runs.db"
    waiting = planrail("run", "Order 50 roses", *endpoint.flags, "--strategy", "plan", "--journal", journal)
    assert (waiting.status, orders()) == (3, [])
    assert waiting.err.count('place_order(item="rose", quantity=50)') == 1
    monkeypatch.chdir(folder.parent)
    done = planrail(*printed_command(waiting))
    assert (done.status, done.out) == (0, "Ordered for 625\n")
    assert (folder / "orders.txt").read_text() == "rose 50\n"
    assert len(endpoint.requests) == 1


def test_always_approves_the_tools_later_calls(planrail, model):
    endpoint = model(
        call("place_order", item="rose", quantity=5), call("place_order", item="lily", quantity=5), "Done."
    )
    planrail("run", "Order 5 each of rose and lily", *endpoint.flags, *REACT)
    assert (planrail("resume", "last", "--answer", "always").status, orders()) == (0, ["rose 5", "lily 5"])


def test_an_approval_shows_sources_and_takes_changed_arguments(planrail, model):
    endpoint = model(
        call("find_customer", name="Ana"), call("place_order", item="rose", quantity=50, phone="0555-0101"), "Done."
    )
    waiting = planrail("run", "Order 50 roses for Ana", *endpoint.flags, *REACT)
    rows = {line.split()[0]: line for line in waiting.err.splitlines() if "←" in line}
    assert "your words" in rows["quantity"]
    assert "find_customer" in rows["phone"]
    assert planrail("resume", "last", "--answer", "perhaps").status == 2
    assert planrail("resume", "last", "--answer", '{"quantity": 40}').status == 0
    assert orders() == ["rose 40 0555-0101"]


def test_yes_approves_a_write_but_not_the_same_write_again(planrail, model):
    Path("flow.py").write_text(
        "async def twice(run, task):\n"
        "    return [await run.tool('place_order', {'item': 'rose', 'quantity': 50}) for _ in range(2)]\n"
    )
    outcome = planrail("run", "Order 50 roses", *model().flags, "--strategy", "flow.py:twice", "--yes")
    assert (outcome.status, orders()) == (3, ["rose 50"])
    assert planrail("resume", "last", "--yes").status == 3
    assert planrail("resume", "last", "--answer", "yes").status == 0
    assert orders() == ["rose 50", "rose 50"]


def test_yes_never_gives_a_value(planrail, model):
    endpoint = model(call("ask_user", question="Which flower?"), "Lilies, then.")
    waiting = planrail("run", "Order some", *endpoint.flags, "--tools", "toolbox", *REACT, "--yes", "--json")
    assert (waiting.status, waiting.json["questions"][0]["kind"]) == (3, "value")
    assert planrail("resume", "last", "--yes").status == 3
    assert planrail("resume", "last", "--answer", "lily").out == "Lilies, then.\n"


def test_yes_never_settles_an_unknown_outcome(planrail, model):
    endpoint = model(call("charge", amount=30), "Charged.")
    waiting = planrail("run", "Charge 30", *endpoint.flags, *REACT, "--yes", "--json")
    assert (waiting.status, waiting.json["questions"][0]["kind"]) == (3, "outcome")
    assert planrail("resume", "last", "--answer", "yes").status == 2
    assert planrail("resume", "last", "--answer", "done").status == 0


def test_a_failed_run_gets_one_message_and_can_go_on_with_another_endpoint(planrail, model):
    failed = planrail("run", "Hi", *model(error(400, "no such model")).flags)
    assert (failed.status, failed.out) == (1, "")
    assert failed.err.count("no such model") == 1
    assert planrail("resume", "last", "--base-url", model("Hello.").url).out == "Hello.\n"


def test_an_endpoints_credentials_are_not_stored(planrail, model):
    endpoint = model(ORDER, "Done.")
    secret_url = endpoint.url.replace("://", "://ana:hunter2@")
    waiting = planrail("run", "Order 50 roses", *endpoint.flags, "--base-url", secret_url, *REACT)
    assert "hunter2" not in waiting.err + planrail("show", "last", "--events").out
    assert "Give --base-url again" in planrail("resume", "last", "--yes").err
    assert planrail("resume", "last", "--yes", "--base-url", secret_url).status == 0


def test_a_session_remembers_and_an_image_is_sent(planrail, model):
    endpoint = model("A rose.", "Red.")
    Path("photo.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    planrail("run", "What is this?", *endpoint.flags, "--session", "s", "--image", "photo.png")
    planrail("run", "Its colour?", *endpoint.flags, "--session", "s")
    assert "data:image/png" in json.dumps(endpoint.requests[0])
    assert "A rose." in json.dumps(endpoint.requests[1])


def test_a_document_is_stored_with_the_run(planrail, model):
    Path("lease.pdf").write_bytes(b"%PDF-1.4")
    assert planrail("run", "What is this?", *model("A lease.").flags, "--document", "lease.pdf").status == 0
    assert "data:application/pdf" in planrail("show", "last", "--events").out


def test_a_chinese_request_is_answered_in_chinese_and_columns_line_up(planrail, model):
    endpoint = model(call("place_order", item="玫瑰", quantity=50))
    waiting = planrail("run", "帮我订50支玫瑰", *endpoint.flags, *REACT)
    assert "等待回答" in waiting.err
    assert "你的原话" in waiting.err
    assert len({cell_len(line.partition("←")[0]) for line in waiting.err.splitlines() if "←" in line}) == 1


@pytest.mark.parametrize(
    "arguments",
    [
        ["run"],
        ["run", "Hi", "--set", "a=1"],
        ["run", "Hi", "--model", "nobody:x"],
        ["run", "Hi", "--strategy", "guess"],
        ["run", "Hi", "--tools", "missing.py"],
        ["run", "Hi", "--image", "shop.py"],
        ["run", "Hi", "--base-url", "localhost"],
        ["run", "--plan", "missing.yaml"],
        ["show", "nothing"],
        ["resume", "last"],
        ["delete"],
        ["delete", "--older-than", "soon"],
        ["runs", "--status", "happy"],
    ],
    ids=" ".join,
)
def test_wrong_usage_exits_with_2_and_one_message(planrail, arguments):
    outcome = planrail(*arguments)
    assert (outcome.status, outcome.out, outcome.err.count("Error: ")) == (2, "", 1)
    assert "Unexpected" not in outcome.err


@pytest.mark.parametrize("amount", [5000, 10**40])
def test_a_value_in_a_question_is_never_split(planrail, model, amount):
    Path("plan.yaml").write_text(f"steps: [{{id: a, tool: charge, args: {{amount: {amount}}}}}]")
    asked = planrail("run", "--plan", "plan.yaml", "--yes", *model().flags)
    assert asked.status == 3
    assert f"\n    amount  {amount}" in asked.err
