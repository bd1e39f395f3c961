"""A file of routines is parsed and checked when the agent is made, and a mistake is refused with its line."""

import codecs
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planrail import PlanrailError, tool
from planrail.errors import UsageError
from planrail.routines.parsing import RoutineFile
from planrail.testing import call
from tests.routines.office import ARCHIVE, REMIND, yes

HEAD = 'def f(customer: str) -> str:\n    """Do it for {customer}."""\n'
EXAMPLE = 'def f(count: int):\n    """Do it.\n\n    Examples:\n        Do it\n        >>> %s\n    """\n'


@pytest.mark.parametrize(
    ("source", "line", "cause"),
    [
        (HEAD + "    return (\n", 3, "not valid Python"),
        (HEAD + "    x = 1\n    return delete_all(customer)\n", 4, "no tool has that name"),
        (HEAD + "    return list_invoice(customer)\n", 3, "Did you mean list_invoices"),
        ("def _h():\n    return gone()\n" + HEAD + "    return _h()\n", 2, "gone"),
        (HEAD + "    archive(id=customer)\n", 3, "no parameter id"),
        (HEAD + "    send(customer)\n", 3, "needs a value for amount"),
        (HEAD + "    archive(customer, 2)\n", 3, "at most 1"),
        (HEAD + "    answer(customer)\n", 3, "return"),
        (HEAD + "    yield customer\n", 3, "yield"),
        (HEAD + "    import subprocess\n", 3, "no module subprocess"),
        ("import os\n" + HEAD + "    return os.sep\n", 1, "no module os"),
        (HEAD + "    return 1\nprint('loaded')\n", 4, "only imports, constants and functions"),
        ("_ALL = list_invoices('Acme')\n" + HEAD + "    return _ALL\n", 1, "constant cannot call"),
        (HEAD + HEAD, 3, "defined already"),
        ("def f(customer):\n    'Do it.'\n", 1, "has no type"),
        ("def f(\n    rows: list[dict],\n):\n    'Do it.'\n", 2, "cannot be list[dict]"),
        ("def f(count: int = 'x'):\n    'Do it.'\n", 1, "count takes int"),
        ("def f(*names: str):\n    'Do it.'\n", 1, "by name"),
        ("def f():\n    return 1\n", 1, "needs a docstring"),
        ("def f():\n    'Do it for {who}.'\n", 2, "{who}"),
        ("def archive():\n    'Do it.'\n", 1, "a tool has the name"),
        ("async def f():\n    'Do it.'\n", 1, "async"),
        ("@tool\ndef f():\n    'Do it.'\n", 2, "decorator"),
        (EXAMPLE % "g(count=1)", 6, "one call of f"),
        (EXAMPLE % "f(count='one')", 6, "count takes int"),
        (EXAMPLE % "f(number=1)", 6, "no parameter number"),
        (EXAMPLE % "f(count=1 + 1)", 6, "not a plain value"),
    ],
)
def test_a_mistake_is_refused_with_its_line(office, tmp_path, source, line, cause):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(UsageError, match=rf"mine\.py, line {line}: .*{re.escape(cause)}"):
        office.agent(tmp_path / "mine.py")


def test_the_file_is_never_run(office, tmp_path):
    (tmp_path / "mine.py").write_text(f"_MARK = open({str(tmp_path / 'ran')!r}, 'w')\n{ARCHIVE}")
    office.agent(tmp_path / "mine.py")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + ARCHIVE.replace("\n", "\r\n").encode(),
        ARCHIVE.encode("utf-16"),
        ARCHIVE.replace("    ", "\t").rstrip().encode(),
        ('"""Ours."""\n\n\nfrom __future__ import annotations\nfrom books import archive\n\n' + ARCHIVE).encode(),
        ("from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from books import *\n" + ARCHIVE).encode(),
    ],
)
async def test_a_file_as_people_save_it_runs_as_a_clean_one(office, tmp_path, content):
    (tmp_path / "mine.py").write_bytes(content)
    agent = office.agent(tmp_path / "mine.py", call("archive_paid_invoices", customer="Acme"), "Done.")
    await agent.run("Tidy up Acme", ask=yes)
    assert office.writes == ["INV-101", "INV-103"]


async def test_every_type_of_parameter_arrives_as_that_type(office, tmp_path):
    source = """\
import datetime
from typing import Literal

Size = Literal["small", "large"]


def show(a: int, b: float, c: bool, days: list[datetime.date], size: Size, note: str | None = None) -> str:
    \"""Show {a}.\"""
    return f"{a + 1} {b} {c} {[day.year for day in days]} {size} {note}"
"""
    (tmp_path / "mine.py").write_text(source)
    args = {"a": "4", "b": 2.5, "c": True, "days": ["2031-03-05"], "size": "large"}
    plan = {"steps": [{"id": "a", "tool": "show", "args": args}], "output": "{{a}}"}
    assert (await office.agent(tmp_path / "mine.py").run("Show", plan=plan)).output == "5 2.5 True [2031] large None"


async def test_routines_are_listed_after_the_tools_and_helpers_are_not(office, folder):
    listed = [each.name for each in await office.agent(folder).list_tools()]
    assert listed[3:] == ["archive_paid_invoices", "remind", "amount_owed"]


async def test_a_tool_that_is_imported_by_name_counts_as_any_other(office, folder):
    source = 'from books import archive, amount_owed\n\n\ndef f() -> float:\n    """Do it."""\n    %s\n'
    (folder / "mine.py").write_text(source % 'return amount_owed("Acme") or archive("INV-101")')
    agent = office.agent(folder)
    assert {each.name: each.effect for each in await agent.list_tools()}["f"] is None
    plan = {"steps": [{"id": "a", "tool": "f", "args": {}}], "output": "{{a}}"}
    assert str((await agent.run("Do it", plan=plan)).output) == "75.2"

    (folder / "mine.py").write_text(source % "archive(number=1)")
    with pytest.raises(UsageError, match="line 6: archive has no parameter number"):
        office.agent(folder)


def test_two_files_cannot_have_one_routine(office, folder):
    (folder / "copy.py").write_text(ARCHIVE)
    with pytest.raises(UsageError, match=r"copy\.py, line 1: .*defined already, in .*archive\.py"):
        office.agent(folder)


@pytest.mark.parametrize(("name", "cause"), [("absent", "no routines at"), ("notes.txt", "not a file of routines")])
def test_a_wrong_path_is_refused(office, tmp_path, name, cause):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(UsageError, match=cause):
        office.agent(tmp_path / name)


async def test_the_tools_of_a_server_are_checked_once_it_lists_them(office, folder):
    class Server:
        async def list_tools(self):
            return [tool(office.list_invoices, effect="read")]

    agent = office.agent(folder, tools=[Server()])
    with pytest.raises(UsageError, match=r"archive\.py, line 10: .*archive, and no tool"):
        await agent.run("Tidy up Acme")


async def test_routines_are_checked_again_only_when_a_servers_tools_change(office, folder):
    listed = list(office.agent(None).tools)

    class Server:
        async def list_tools(self):
            return listed

    agent = office.agent(folder, tools=[Server()])
    first = await agent.list_tools()
    assert await agent.list_tools() == first

    listed.remove(next(each for each in listed if each.name == "archive"))
    for _ in range(2):
        with pytest.raises(UsageError, match="archive, and no tool"):
            await agent.list_tools()


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.data())
def test_a_damaged_file_is_read_or_refused_in_words(data):
    text = ARCHIVE + "\n\n" + REMIND
    start = data.draw(st.integers(0, len(text)))
    end = start + data.draw(st.integers(0, 12))
    try:
        found = RoutineFile(text[:start] + data.draw(st.text('\n "(){}:=#_>.\\\x0c\0中a1', max_size=4)) + text[end:])
        routines = found.definitions()
    except PlanrailError:
        return
    for routine in routines:  # What a run stores of a routine is the same routine.
        [again] = RoutineFile(routine.source).definitions()
        assert (again.source, again.signature, again.examples) == (routine.source, routine.signature, routine.examples)
