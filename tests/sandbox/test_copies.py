"""A copy of a program finds the calls that come next, and guesses no branch."""

import pytest

from planrail.sandbox.interpreter import PENDING, Halt
from tests.sandbox.rig import described, interpreter


async def at_first_call(source, look):
    found = []

    async def handle(call):
        found.append(await look(opened, call))
        raise Halt

    async with interpreter() as opened:
        await opened.run(opened.compile(source), handle)
    return found[0]


async def rehearsal(opened, first):
    calls = []

    async def handle(call):
        if call.site.function in ("write", "undo"):
            calls.append(described(call))
        return PENDING

    line = await opened.rehearse(first, handle)
    return [each[1] for each in calls], line


@pytest.mark.parametrize(
    ("source", "writes", "line"),
    [
        ("r = write(1)\nif r.get('error'): undo(2)\nelse: write(3)\nwrite(4)", [1, 4], 2),
        ("r = write(1)\nr is None or undo(2)", [1], 2),
        ("r = write(1)\nif 'error' in str(r).lower(): undo(2)", [1], 2),
        ("r = write(1)\nif r['ok']: answer('Done.')\nundo(2)", [1], 2),
        ("bad = []\nif not write(1): bad.append(1)\nif bad: undo(2)", [1], 3),
        ("def ok(r):\n    if r['error']: return False\n    return True\nif ok(write(1)): write(2)", [1], 4),
        ("for n in range(3):\n    if write(n)['error']: break", [0, 1, 2], 2),
        ("for n in range(3):\n    if write(7)['ok']: break", [7], 2),
        ("while True:\n    if write(7)['ok']: break", [7], 2),
        ("n = 0\nfor i in range(2):\n    if write(i)['ok']: n += 1\nwrite(5)\nanswer(f'{n}')", [0, 1, 5], None),
        ("done = [f'{write(i)}' for i in range(3)]\nwrite(5)", [0, 1, 2, 5], None),
        ("write(1)\ntry:\n    answer('Done.')\nfinally:\n    undo(2)", [1, 2], None),
    ],
)
async def test_a_rehearsal_says_where_its_path_depends_on_a_write(source, writes, line):
    assert await at_first_call(source, rehearsal) == (writes, line)


@pytest.mark.parametrize(
    ("source", "reads"),
    [
        ("rows = [read(n) for n in range(4)]", [1, 2, 3]),
        ("total = sum(read(n)['x'] * 2 for n in range(4))", [1, 2, 3]),
        ("big = [n for n in range(4) if read(n)['x'] > 2]\nread(len(big))", [1, 2, 3]),
        ("out = []\nfor n in range(4):\n    row = read(n)\n    if row['x']: out.append(n)\n    print(row)", [1, 2, 3]),
        ("for n in range(99): read(n)", [1, 2, 3, 4, 5]),
        ("read(0)\nread(1)\nwrite(1)\nread(2)", [1]),
        ("read(read(0)['next'])", []),
        ("for n in range(4):\n    if read(n): break", []),
        ("for n in range(4):\n    if read(n): write(n)", []),
        ("x = any(read(n) for n in range(4))", []),
    ],
)
async def test_looking_ahead_finds_the_reads_that_certainly_come_next(source, reads):
    async def look(opened, call):
        return [each.args[0] for each in await opened.look_ahead(call, lambda each: each.site.function == "read", 5)]

    assert await at_first_call(source, look) == reads
