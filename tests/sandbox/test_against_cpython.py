"""A generated program gives what CPython gives, and makes the same calls, or the sandbox says that it cannot run it.

Set PLANRAIL_PROGRAMS to the number of programs of each kind for a longer search.
"""

import decimal
import os
import re
import warnings
from random import Random

import pytest

from planrail.sandbox.compiler import ProgramError
from tests.sandbox.programs import KINDS
from tests.sandbox.rig import interpreter

COUNT = int(os.environ.get("PLANRAIL_PROGRAMS", "50"))
REFUSED = "refused"
# Monty follows a later Python, which has another name for the first and tells the second from its parent.
SAME_ERRORS = {"PatternError": "error", "ConversionSyntax": "InvalidOperation"}


def in_cpython(source):
    writes = []
    names = {"write": lambda value: writes.append(value) or value}
    try:
        with decimal.localcontext(), warnings.catch_warnings(action="ignore"):
            exec(source, names)
    except Exception as error:
        return SAME_ERRORS.get(type(error).__name__, type(error).__name__), writes
    return repr(names["out"]), writes


async def in_sandbox(opened, source):
    writes = []
    printed = []

    async def handle(call):
        (writes if call.site.function == "write" else printed).append(call.args[0])
        return call.args[0]

    try:
        await opened.run(opened.compile(f"{source}\nprint(repr(out))"), handle)
    except ProgramError as error:
        if "sandbox" in str(error):
            return REFUSED
        kind = re.match(r"(?:\w+\.)*(\w+)", str(error))[1]
        return SAME_ERRORS.get(kind, kind), writes
    return printed[0], writes


@pytest.mark.parametrize("kind", KINDS)
async def test_a_program_gives_what_cpython_gives_or_is_refused(kind):
    random = Random(kind.__name__)
    differences = []
    refused = 0
    async with interpreter() as opened:
        for _ in range(COUNT):
            source = kind(random)
            expected = in_cpython(source)
            got = await in_sandbox(opened, source)
            refused += got == REFUSED
            if got not in (expected, REFUSED):
                differences.append(f"{source}\n# CPython: {expected}\n# sandbox: {got}\n")
    print(f"{kind.__name__}: {len(differences)} differ and {refused} are refused, of {COUNT}")
    assert not differences, "\n".join(sorted(differences, key=len)[:8])
    assert refused < COUNT / 3
