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
