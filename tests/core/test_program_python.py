"""The sandbox runs the Python that models write, and gives what CPython gives, less the float noise."""

import json
from decimal import Decimal
from random import Random

import pytest

from planrail import Agent, tool
from planrail.testing import ScriptedModel

ROWS = [
    {"id": "R-71", "flat": "1A", "quote": 65, "items": ["tap"]},
    {"id": "R-72", "flat": "2B", "quote": 480, "items": []},
    {"id": "R-73", "flat": "2B", "quote": 130.25, "items": ["pane", "putty"]},
]


async def run_all(sources, *, tools=()):
    async def strategy(run, task):
        results = []
        async with run.child("all").sandbox(variables={"rows": ROWS}) as sandbox:
            for source in sources:
                results.append(await sandbox.run(source))
        return [[each.output, each.error] for each in results]

    result = await Agent(ScriptedModel(), tools=tools, strategy=strategy, journal=":memory:").run("R-71, R-72, R-73")
    assert result.status == "completed", result.error
    return result.output


def in_cpython(source, **functions):
    names = {"rows": json.loads(json.dumps(ROWS)), "__name__": "__main__", **functions}
    exec(source, names)
    return json.loads(json.dumps(names["out"]))


IDIOMS = [
    "out = ascii(['é', '元😀', 1])",
    "out = [f'{None!s:>6}']\nfor v in (None, [1], 1.5):\n    try:\n        out.append(f'{v:>6}')\n"
    "    except TypeError as error:\n        out.append(str(error))",
    "totals = {'a': 1, 'b': 3}\nout = [max(totals, key=totals.get), sorted(totals, key=totals.get, reverse=True)]",
    "out = [sorted(['b', 'A'], key=str.lower), list(map(str.strip, [' a'])), str.join(',', ['a', 'b'])]",
    "out = {row['id']: 1 for row in rows}\ndel out['R-71']",
    "list, dict, str, float, len = 1, 2, 'abc', 4, 5\nout = [str.upper(), max([1], key=abs), 1.5 + 1]",
    "sum = 0\nfor row in rows:\n    sum += row['quote']\nout = sum",
    "a = b = {1, 2}\nb -= {1}\nc = d = [1]\nd *= 2\nd += (3,)\nout = [sorted(a), c]",
    "ids = (row['id'] for row in rows)\nout = [next(ids), next(ids), list(ids)]",
    "out = next(row['id'] for row in rows if row['items'][0] == 'tap')",
    "out = [next((x for x in [1] if not x), None), any(x for x in []), all(x for x in []), all(x for x in [1, 0])]",
    "from collections import OrderedDict, defaultdict\nout = defaultdict(float, OrderedDict(a=1))\n"
    "for row in rows:\n    out[row.get('flat').lower()] += row['quote']",
    "from operator import itemgetter\nimport operator as op, heapq\n"
    "out = [sorted(rows, key=itemgetter('flat', 'quote')), heapq.nlargest(2, rows, key=op.itemgetter('quote'))]",
    "import calendar\nout = [calendar.monthrange(2028, 2), calendar.monthrange(2027, 12), calendar.month_name[3]]",
    "import csv, io\nfile = io.StringIO()\ncsv.writer(file).writerows([['a', 'b'], [1, 'x,y']])\n"
    "out = list(csv.DictReader(io.StringIO(file.getvalue())))",
    "from __future__ import annotations\nimport traceback, logging\nfrom typing import Any\n"
    "def main() -> list[Any]:\n    '''Doc.'''\n    return [1]\nif __name__ == '__main__':\n    out = main()",
    "from dataclasses import asdict, dataclass\n@dataclass\nclass Job:\n    id: str\n    hours: int = 0\n"
    "job = Job('a')\njob.hours += 2\nout = job.hours",
    "from datetime import date, datetime, timedelta\nday = datetime.strptime('2027-03-01', '%Y-%m-%d').date()\n"
    "out = [(day + timedelta(days=1)).isoformat(), f'{day:%b %d}', (date(2027, 4, 11) - day).days]",
    "match rows[0]:\n    case {'flat': '1A'}:\n        out = '%s: %.2f' % ('a', 1.5)",
    "out = [-7.5 % 2, -7.5 // 2, 2.0 ** -1, 4.0 ** 0.5, 0.0 ** 0, float('inf') - 1 > 0, 1 / 3 * 3, 1e300 % 7.0]",
    "def apply(quote, value):\n    return quote(value)\nout = apply(lambda x: x + 1, 2)",
    "quote = quote('R-71')\nout = quote * 2",
    "out = sorted((row['id'] for row in rows[:2]), key=quote)",
    "out = [any(quote(row['id']) > 1 for row in rows), next(row for row in rows if quote(row['id']))]",
]


def quote(repair_id: str) -> float:
    """Get a repair's quote."""
    return {"R-71": 65, "R-72": 48}[repair_id]


@pytest.mark.parametrize("source", IDIOMS, ids=range(len(IDIOMS)))
async def test_an_idiom_gives_what_cpython_gives(source):
    [(output, error)] = await run_all([f"{source}\nprint([out])"], tools=[tool(quote, effect="read")])
    assert error is None, output
    assert json.loads(output) == [in_cpython(source, quote=quote)]


@pytest.mark.parametrize("ending", ["exit()", "import sys\nsys.exit(0)", "raise SystemExit(0)"])
async def test_a_program_may_end_early(ending):
    assert await run_all([f"print('a', 'b', sep=None)\n{ending}\nprint('c')"]) == [["a b", None]]


async def test_arithmetic_on_money_is_that_of_decimals():
    random, sources, expected = Random(1), [], []
    for _ in range(20):
        a, b, c = (Decimal(random.randrange(1, 10**6)) / 100 for _ in range(3))
        count = random.randrange(1, 50)
        sources.append(
            f"import math\nt = {{'a': {a}}}\nt['A'.lower()] -= {b}\n"
            f"print([sum([{a}, {b}, {c}]), math.fsum([{a}, {b}]), t['a'], {a} * {count} + {c}, {a} % {b}, {c} ** 2])"
        )
        expected.append([float(each) for each in (a + b + c, a + b, a - b, a * count + c, a % b, c**2)])
    assert [json.loads(output) for output, _ in await run_all(sources)] == expected


def expression(random, depth):
    if depth == 0:
        return random.choice(["a", "b", "cell['n']", str(random.randrange(-3, 9))])
    x, y, z = (f"({expression(random, random.randrange(depth))})" for _ in range(3))
    return random.choice(
        [
            f"{x} {random.choice(['+', '-', '*', '//', '%', 'and', 'or'])} {y}",
            f"{x} if {y} < {z} else {y}",
            f"{random.choice(['sum', 'min', 'max'])}([{x},\n {y}, {z}])",
            f"next((n for n in [{x}, {y}] if 6 // n), {z})",
            f"int({random.choice(['any', 'all'])}(6 % n for n in [{x}, {y}]))",
            f"sorted([{x}, {y}], key=lambda n: -n)[0]",
            f"twice({x})",
        ]
    )


def statements(random, depth):
    lines = []
    for _ in range(random.randrange(1, 4)):
        target, value = random.choice(["a", "b", "cell['n']"]), expression(random, 2)
        if depth and random.random() < 0.4:
            inner = [f"    {line}" for line in statements(random, depth - 1)]
            heads = [([f"if {value}:"], []), (["for _ in range(2):"], []), (["try:"], ["except KeyError:", "    pass"])]
            before, after = random.choice(heads)
            lines += [*before, *inner, *after]
        else:
            lines += [*random.choice([[], [""], ["# A note."]]), f"{target} {random.choice(['=', '+=', '-='])} {value}"]
    return lines


async def test_random_programs_give_cpythons_values_or_fail_in_the_same_statement():
    random = Random(2)
    opening = ["a, b, cell = 2, 5, {'n': 3}", "def twice(n):", "    return n * 2"]
    sources = ["\n".join([*opening, *statements(random, 2), "out = [a, b, cell]"]) for _ in range(60)]
    failures = 0
    for source, (output, _) in zip(sources, await run_all([f"{each}\nprint(out)" for each in sources]), strict=True):
        try:
            expected = in_cpython(source)
        except ZeroDivisionError as error:
            failures, line = failures + 1, error.__traceback__.tb_next.tb_next.tb_lineno
            while source.splitlines()[line - 1].removeprefix(" ").startswith("(") and line:  # A statement's later line.
                line -= 1
            assert output.startswith(f"Error in line {line}: ZeroDivisionError"), source
        else:
            assert json.loads(output) == expected, source
    assert 5 < failures < 60
