"""What generated programs do not reach: zones, values that leave the sandbox, endings and refusals."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from planrail.sandbox.compiler import ProgramError
from planrail.sandbox.interpreter import plain
from planrail.tools.expressions import compute
from tests.sandbox.rig import calls_of


async def test_local_time_follows_summer_time():
    source = "write([datetime.fromisoformat(f'2024-0{m}-01T12:00Z').astimezone().hour for m in (1, 7)])"
    now = datetime(2027, 1, 2, tzinfo=ZoneInfo("America/New_York"))
    assert await calls_of(source, now=now) == [("write", [7, 8])]


async def test_numbers_leave_with_all_their_digits():
    source = "from decimal import Decimal as D\nwrite([D('1.5'), D('1.000000000000000001'), sum([1.5, float('nan')])])"
    [(_, value)] = await calls_of(source)
    assert plain(value) == [1.5, "1.000000000000000001", "NaN"]


async def test_answer_runs_finally_and_no_except():
    source = "try:\n    answer(1)\nexcept:\n    write(2)\nfinally:\n    undo(3)\nwrite(4)"
    assert await calls_of(source) == [("undo", 3), ("answer", 1)]


@pytest.mark.parametrize("lack", ["date.today().ctime()", "re.findall('a*', 'baac')", "re.Scanner", "[].append"])
async def test_a_lack_of_the_sandbox_cannot_be_caught(lack):
    with pytest.raises(ProgramError, match="The sandbox cannot") as raised:
        await calls_of(f"import re\ntry:\n    x = {lack}\nexcept Exception:\n    x = 0")
    assert raised.value.line == 3


@pytest.mark.parametrize(
    ("gap", "advice"),
    [
        ("from typing import NamedTuple; NamedTuple", "namedtuple"),
        ("import zoneinfo; zoneinfo", "timezone"),
        ("import heapq; heapq.heapify([])", "plain list"),
        ("from collections import OrderedDict; OrderedDict(a=1).move_to_end('a')", "pop"),
        ("import json, collections; json.dumps(collections.namedtuple('P', 'a')(1))", "list or a dict"),
        ("{1}.union([2], [3])", "plainest form"),
        ("float('１２')", "0 to 9"),
        ("raise ValueError(42)", "str"),
        ("import csv, decimal; csv.QUOTE_NONNUMERIC, decimal.Decimal", "floats"),
    ],
)
async def test_a_gap_that_looks_like_an_ordinary_error_says_what_to_write(gap, advice):
    with pytest.raises(ProgramError, match=f"The sandbox.*{advice}"):
        await calls_of(f"try:\n    {gap}\nexcept Exception:\n    pass")


@pytest.mark.parametrize(
    "error",
    [
        "float(None)",
        "float('十')",
        "D(1) + 0.5",
        "date.today() < 'a'",
        "json.dumps(D(1))",
        "timedelta('1')",
        "nameless",
    ],
)
async def test_an_error_that_cpython_raises_too_can_be_caught(error):
    source = f"import json\nfrom decimal import Decimal as D\ntry:\n    {error}\nexcept Exception:\n    write(1)"
    assert await calls_of(source) == [("write", 1)]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("str(timedelta(hours=7.5) + 1.5 * timedelta(minutes=90 / 2) / 0.5)", "9:45:00"),
        ("str(statistics.mean([Decimal('1.10'), Decimal('2.30')]))", "1.7"),
        ("(m := re.search('(a)(b)?(?P<n>c)', '-ac')).span('n'), m.groups('')", ((2, 3), ("a", "", "c"))),
        ("divmod(1.0, 0.1), divmod(-7, 2)", ((10.0, 0.0), (-4, 1))),
    ],
)
async def test_everyday_code_that_monty_lacks_works(source, expected):
    opening = "import re, statistics\nfrom decimal import Decimal"
    assert await calls_of(f"{opening}\nwrite(({source}))") == [("write", expected)]


@pytest.mark.parametrize("formula", ["round(2.675, 2)", "round(2.5)", "round(0.125, 2)", "round(1250, -2)"])
async def test_a_plan_rounds_as_a_program_does(formula):
    assert await calls_of(f"write({formula})") == [("write", float(compute(formula, {})))]


async def test_a_function_may_have_annotations_helpers_and_imports():
    source = '''
def due(day: date, kind: Literal["a", "b"], names: list[str] | None = None) -> list[str]:
    """Say what is due."""
    import re

    def tidy(name: str) -> str:
        return re.sub(r"(\\w+) (\\w+)", r"\\1_\\2", name)

    return [tidy(name) for name in names] + [str(day)]
answer(due(date.today(), "a", ["Ana Lima"]))
'''
    assert await calls_of(source) == [("answer", ["Ana_Lima", "2027-03-01"])]


async def test_a_word_is_found_at_the_end_of_a_long_text():
    source = r"import re; write(re.search(r'\bend\b', 'some words ' * 60_000 + 'end').start())"
    assert await calls_of(source) == [("write", 660_000)]
