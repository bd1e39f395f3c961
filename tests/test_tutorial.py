"""Follows each tutorial as a reader would, on a terminal, and compares what it prints with what the page shows."""

import os
import re
import signal
import termios
from pathlib import Path

import httpx2
import pytest

from tests.cli.terminal import ESCAPES, Terminal
from tests.manual import DOCS, PATH, blocks

ANSWERED_PROMPT = re.compile(r"(\[[yd]\].*[:：]) ?(\w+)$", re.MULTILINE)
READERS_FOLDER = "/home/you/shop"
COLUMNS = 400  # No line wraps, however long the temporary folder's name is.
ERASE = "\x1b[J"

VARYING = {
    "a run's id": r"\b(undo-[0-9a-f]{10}|[0-9a-f]{12})\b",
    "a time": r"\d+\.\d+ ?(s\b|秒)",
    "a count of tokens": r"[\d,]+ tokens in|输入 [\d,]+",
    "a port and a token": r"(?<=127\.0\.0\.1:)\d+/\?token=\S+",
    "pytest's padding": r" +(?=\[100%\])",
}


def steady(text):
    for name, pattern in VARYING.items():
        text = re.sub(pattern, f"<{name}>", text)
    return text


def on_screen(terminal):
    """A prompt erases its line and draws it again, so only the last drawing counts."""
    lines = [ESCAPES.sub("", line.rpartition(ERASE)[2]).rstrip() for line in terminal.raw.decode().split("\n")]
    return "\n".join(lines).replace(str(Path.cwd()), READERS_FOLDER).strip()


def start(command):
    terminal = Terminal(
        ["sh", "-c", f"exec env {command}"],
        PATH=PATH,
        NO_COLOR="1",
        COLUMNS=str(COLUMNS),
        PYTEST_ADDOPTS="",
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
    )
    termios.tcsetwinsize(terminal.master, (30, COLUMNS))
    return terminal


def use_the_server(terminal):
    """Lists the runs with the printed token. Returns the screen as it was before Ctrl-C."""
    terminal.expect("Ctrl-C")
    terminal.expect("\n")
    screen = on_screen(terminal)
    address, token = re.search(r"(http://\S+/)\?token=(\S+)", screen).groups()
    with httpx2.Client(base_url=address, headers={"Authorization": f"Bearer {token}"}, trust_env=False) as client:
        assert client.get("api/runs", timeout=60).json()["runs"][0]["status"] == "completed"
    terminal.process.send_signal(signal.SIGINT)
    terminal.status()
    return screen


def type_in(command, shown):
    """Runs a command, gives it the answers that the page shows, and returns the screen."""
    serves = command == "planrail serve"
    terminal = start(f"{command} --port 0" if serves else command)
    try:
        if serves:
            return use_the_server(terminal)
        for prompt, answer in ANSWERED_PROMPT.findall(shown):
            terminal.expect(prompt, then=f"{answer}\n")
        assert terminal.status() == int(command.startswith("CRASH=")), terminal.text
        return on_screen(terminal)
    finally:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.master)


def follow(page):
    """Saves each file, and yields each command's two outputs."""
    for block in blocks(page, "py", "json", "toml", "console"):
        if block.language == "console":
            command, _, shown = block.text.removeprefix("$ ").partition("\n")
            yield command, shown.strip(), type_in(command, shown)
        else:
            block.save()


@pytest.mark.parametrize("name", ["tutorial.md", "tutorial.zh.md"])
def test_each_step_prints_what_the_page_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PLANRAIL_JOURNAL")
    page = DOCS / name
    commands = []
    for command, shown, printed in follow(page):
        assert steady(printed) == steady(shown), f"$ {command}\n{printed}"
        commands.append(command)
    assert commands == re.findall(r"^\$ (.*)", page.read_text("utf-8"), re.MULTILINE)
    assert commands[-1] == "planrail serve"


def test_the_audit_prints_what_its_page_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [(_, shown, printed)] = follow("audit.md")
    assert printed == shown


@pytest.mark.parametrize("name", ["from-pydantic-ai.md", "from-langgraph.md"])
def test_a_comparison_shows_the_question_that_its_example_prints(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    example, shown = blocks(name, "python", "text")
    example.run({"__name__": __name__})
    assert capsys.readouterr().out == shown.text
