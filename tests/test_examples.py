"""Each example, run as a user runs it."""

import email
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from aiosmtpd.controller import Controller

from tests.endpoint import Endpoint, call
from tests.local.models import planning_model  # noqa: F401

ROOT = Path(__file__).parents[1]
ANALYSIS = {"cause": "连接没有归还", "impact": "下单超时", "remedy": "终止慢查询"}


@pytest.fixture
def example(tmp_path):
    def run(name, *args, replies, typed="", **variables):
        with Endpoint(*replies) as endpoint:
            environment = os.environ | {"PLANRAIL_MODEL": "compatible:test", "PLANRAIL_BASE_URL": endpoint.url}
            done = subprocess.run(
                [sys.executable, ROOT / "examples" / name, *args],
                env=environment | variables,
                cwd=tmp_path,
                input=typed,
                capture_output=True,
                encoding="utf-8",
            )
        assert done.returncode == 0, done.stderr
        return done.stdout, str(endpoint.requests)

    return run


def test_fault_triage_reads_the_screenshot_and_finds_the_runbooks_entry(example):
    printed, asked = example("fault_triage.py", replies=[ANALYSIS])
    assert "too many connections" in asked and "慢查询长时间占用连接" in asked
    assert "原因分析：连接没有归还" in printed and "依据：运维手册《数据库连接池耗尽》" in printed


def test_fault_triage_marks_the_models_own_analysis(example, tmp_path):
    from PIL import Image, ImageDraw

    picture = Image.new("RGB", (640, 120), "white")
    ImageDraw.Draw(picture).text((20, 40), "Printer tray jammed", fill="black", font_size=32)
    picture.save(tmp_path / "other.png")
    printed, asked = example("fault_triage.py", "other.png", replies=[ANALYSIS])
    assert "jammed" in asked and "模型自行分析" in printed


@pytest.mark.parametrize(
    ("task", "replies", "expected"),
    [
        ("河畔理工学院的分数线？", [{"route": "cutoff"}, {"school_name": "河畔理工学院"}], "612"),
        ("Where can I go with 580?", [{"route": "schools_for_score"}, {"score": 580}], "Maple Hill"),
        ("Any tips?", [{"route": "other"}, "Sleep well."], "Sleep well."),
    ],
)
def test_admissions_routes_by_intent(example, task, replies, expected):
    printed, _ = example("admissions.py", task, replies=replies)
    assert expected in printed and "Northgate" not in printed


@pytest.mark.parametrize("answer", ["y", "n"])
def test_the_weekly_report_is_emailed_only_after_approval(example, answer):
    received = []

    class Inbox:
        async def handle_DATA(self, server, session, envelope):
            received.append(email.message_from_bytes(envelope.content))
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = Controller(Inbox(), hostname="127.0.0.1", port=port, ready_timeout=60)
    server.start()
    try:
        settings = {"PLANRAIL_SMTP_URL": f"smtp://127.0.0.1:{port}", "PLANRAIL_EMAIL_FROM": "shop@example.com"}
        _, asked = example("weekly_report.py", replies=["We took 191 orders."], typed=answer, **settings)
    finally:
        server.stop()
    assert "7725" in asked and "T-302" in asked
    assert [(mail["To"], mail.get_payload().strip()) for mail in received] == (
        [("team@example.com", "We took 191 orders.")] if answer == "y" else []
    )


def test_the_weekly_report_is_saved_when_no_mail_server_is_set(example, tmp_path):
    example("weekly_report.py", replies=["A good week."], typed="y")
    assert "A good week." in (tmp_path / "weekly_report.eml").read_text()


def test_the_custom_planner_sets_assumptions_apart(example):
    printed, asked = example("custom_planner.py", replies=["Assuming: fresh stems\nKeep them cool."])
    assert printed == "[assumptions] fresh stems\nKeep them cool.\n" and "Assuming:" in asked


@pytest.mark.real_model
@pytest.mark.timeout(1200)
def test_the_readmes_commands_teach_and_reuse_a_routine_on_the_local_model(planning_model, tmp_path):  # noqa: F811
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    fees, untaught, learn, taught, undo = re.findall(
        r"\.venv/bin/planrail (.*)", (ROOT / "README.md").read_text("utf-8")
    )

    def planrail(command, *flags):
        arguments = [sys.executable, "-m", "planrail", *shlex.split(command), *flags]
        done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def returned():
        loans = json.loads((tmp_path / "loans.json").read_text("utf-8")).values()
        return [loan["member"] for loan in loans if loan["returned"]]

    assert "Mei owes 4.25" in planrail(fees)
    planrail(untaught, "--yes")
    assert "return_book" in planrail(learn, "--yes")
    assert json.loads(planrail(taught, "--yes", "--json"))["usage"]["model_calls"] == 1
    assert returned() == ["Omar"] * 2 + ["Lena"] * 3
    planrail(undo, "--yes")
    assert returned() == ["Omar"] * 2


@pytest.mark.parametrize(("page", "flower"), [("README.md", "rose"), ("README.zh.md", "玫瑰")])
def test_the_readmes_example_runs(page, flower, monkeypatch, capsys):
    source = re.search(r"```py\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)[1]
    guess = call("order_flowers", item="百合" if "zh" in page else "lily", quantity=73)
    with Endpoint(call("get_unit_price", item=flower), "175", guess, guess) as endpoint:
        monkeypatch.setenv("PLANRAIL_MODEL", "compatible:test")
        monkeypatch.setenv("PLANRAIL_BASE_URL", endpoint.url)
        exec(source.replace('Agent("qwen:qwen-plus", tools=[', "Agent(tools=["), {})
    answer, question = capsys.readouterr().out.splitlines()
    assert answer == "175" and "kind='approve'" in question and "'untraced'" in question
