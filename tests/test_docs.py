"""The manual's examples run, its links lead somewhere, and its reference names everything public.

`python` blocks run here. An `output` block is what the block before it prints, with `...` for a part of a line that
varies. Other blocks need files or servers, and run beside the tests of their feature, which read them with `blocks`.
"""

import importlib
import os
import re
import subprocess
import sys
import types
from itertools import dropwhile

import pytest
from typer.main import get_command

from benchmarks.__main__ import parse as parse_benchmarks
from planrail.cli.app import build_app
from tests.manual import ROOT, blocks
from tests.mcp.rig import reference_server
from tests.toolbox.conftest import Site

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
PUBLIC_MODULES = [
    ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("src/**/*.py"))
    if "\n__all__" in path.read_text("utf-8")
]
SERVICES = {"mcp.md": "npx", "openapi.md": "shop_service"}
"""The fixture that a page's examples need. It gives the addresses to replace."""


@pytest.fixture
def npx(tmp_path, monkeypatch):
    """Starts the installed copy of the package that the real `npx` would download."""
    script = tmp_path / "npx"
    is_known = '[ "$1 $2" = "-y @modelcontextprotocol/server-filesystem" ]'
    script.write_text(
        f'#!/bin/sh\n{is_known} && shift 2 && DO_NOT_TRACK=1 exec "{reference_server("filesystem")}" "$@"'
    )
    script.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    return {}


@pytest.fixture
def shop_service():
    parameters = [{"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}]
    order = {"parameters": parameters, "get": {"operationId": "get_order"}, "delete": {"operationId": "cancel_order"}}
    with Site() as site:
        site.routes["/openapi.json"] = lambda query: {"openapi": "3.1.0", "paths": {"/orders/{id}": order}}
        site.routes["/orders/A-101"] = lambda query: {"id": "A-101", "item": "roses", "status": "open"}
        site.start()
        yield {"https://shop.example.com": site.url}
        site.shutdown()


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python", "py")], ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, tmp_path, monkeypatch, capsys, request):
    monkeypatch.chdir(tmp_path)
    addresses = request.getfixturevalue(SERVICES[page.name]) if page.name in SERVICES else {}
    module = types.ModuleType("manual_page")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for block in blocks(page, "python", "py", "output"):
        printed = capsys.readouterr().out
        if block.language == "output":
            assert re.fullmatch(".*".join(map(re.escape, block.text.split("..."))), printed), printed
        elif block.language == "python":
            block.replacing(addresses).run(vars(module))
        else:
            block.compiled()


@pytest.fixture(scope="module")
def commands():
    return get_command(build_app()).commands


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_of_a_page_exist_and_take_their_options(page, commands):
    for block in blocks(page, "sh", "console"):
        for words in block.commands():
            program, *arguments = list(dropwhile(lambda word: "=" in word, words)) or [""]
            if program.rpartition("/")[2] == "planrail":
                commands[arguments[0]].make_context(arguments[0], arguments[1:])
    # Prose leaves out arguments, so only the names can be checked.
    for name, rest in re.findall(r"`planrail ([a-z][\w-]*)([^`\n]*)`", page.read_text("utf-8")):
        options = {option for parameter in commands[name].params for option in parameter.opts}
        assert set(re.findall(r"(?<= )--?[a-z][\w-]*", rest)) <= {*options, "--help"}, name + rest


def test_the_commands_that_repeat_the_comparison_take_their_options():
    commands = [words for block in blocks("benchmarks.md", "sh") for words in block.commands()]
    assert [parse_benchmarks(words[3:]) for words in commands if words[:3] == ["python", "-m", "benchmarks"]]


def test_the_command_that_lists_a_local_models_devices_runs():
    pytest.importorskip("xllamacpp")
    [block] = blocks("local.md", "sh")
    _install, (_python, *arguments) = block.commands()
    assert "CPU" in subprocess.check_output([sys.executable, *arguments], text=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings], anchor


@pytest.mark.parametrize("name", PUBLIC_MODULES)
def test_the_reference_names_everything_public(name):
    section = (ROOT / "docs" / "api.md").read_text("utf-8").split(f"## `{name}`\n")[1].split("\n## ")[0]
    assert [each for each in importlib.import_module(name).__all__ if not re.search(rf"`{each}\b", section)] == []
