"""An `Interpreter` with two tools, whose calls a test can see."""

from contextlib import asynccontextmanager
from datetime import UTC, datetime

from planrail.sandbox.interpreter import Interpreter

NOW = datetime(2027, 3, 1, 9, tzinfo=UTC)


@asynccontextmanager
async def interpreter(now=NOW, **variables):
    opened = Interpreter(["read", "write", "undo"], now, "seed", variables)
    try:
        yield opened
    finally:
        await opened.close()


def described(call):
    return (call.site.function, *call.args)


async def calls_of(source, result=lambda call: None, **options):
    """Run a program, and give its calls."""
    calls = []

    async def handle(call):
        if call.site.function != "<show>":
            calls.append(described(call))
            return result(call)
        return None

    async with interpreter(**options) as opened:
        await opened.run(opened.compile(source), handle)
    return calls
