"""Programs share a few processes, and outlive the loss of theirs."""

import asyncio
import os
import signal

import pytest

from planrail import Agent
from planrail.sandbox import workers
from planrail.sandbox.compiler import ProgramError
from planrail.sandbox.interpreter import SandboxCrashed
from planrail.testing import ScriptedModel
from tests.sandbox.rig import calls_of, interpreter

DRAWS = "import random\nfor n in range(4):\n    write(random.random(), read(n))\nanswer('Done.')"


def signal_workers(number):
    for session in list(workers._POOL._members):
        if session._pid:
            os.kill(session._pid, number)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP])
async def test_a_program_goes_on_after_its_worker_dies_or_stalls(number, monkeypatch):
    monkeypatch.setattr(workers, "STALL_SECONDS", (1, 20, 20))
    expected = await calls_of(DRAWS)
    assert await calls_of(DRAWS, lambda call: signal_workers(number) if call.args == (2,) else None) == expected


async def test_a_sandbox_that_cannot_start_is_a_crash_and_no_mistake(monkeypatch, tmp_path):
    monkeypatch.setenv("MONTY_BIN", str(tmp_path / "missing"))
    with pytest.raises(SandboxCrashed, match="Resume the run"):
        await calls_of(DRAWS)


async def test_programs_that_nest_wait_and_rehearse_share_one_worker(monkeypatch):
    expected = await calls_of(DRAWS)
    monkeypatch.setattr(workers, "MAX_WORKERS", 1)

    async def outer(name):
        seen = []

        async def rehearsed(call):
            assert await calls_of(DRAWS) == expected

        async def handle(call):
            if call.site.function == "write":
                await opened.rehearse(call, rehearsed)
                seen.append(call.args[0])
            assert len(workers._POOL._members) <= 1

        async with interpreter(name=name) as opened:
            for source in ("kept = name * 2\nwrite(kept)", "write(kept + '!')"):
                await opened.run(opened.compile(source), handle)
                await calls_of("x = 1")
        return seen

    assert await asyncio.gather(outer("a"), outer("b")) == [["aa", "aa!"], ["bb", "bb!"]]


async def test_a_programs_time_adds_up_over_the_workers_that_it_has_had(monkeypatch):
    monkeypatch.setattr(workers, "MAX_WORKERS", 1)
    monkeypatch.setitem(workers._LIMITS, "max_feed_duration_secs", 0.3)
    source = "for _ in range(60):\n    for _ in range(4_000_000): pass\n    read(1)"
    async with interpreter() as opened:
        with pytest.raises(ProgramError, match="TimeoutError"):
            await opened.run(opened.compile(source), lambda call: calls_of("x = 1"))


async def test_a_run_whose_sandbox_crashed_resumes_at_the_same_program(monkeypatch, tmp_path):
    agent = Agent(ScriptedModel("```python\nanswer('Done.')\n```"), strategy="program", journal=":memory:")
    with monkeypatch.context() as broken:
        broken.setenv("MONTY_BIN", str(tmp_path / "missing"))
        failed = await agent.run("Go")
    assert failed.status == "failed"
    result = await agent.resume(failed.id)
    assert (result.output, result.usage.model_calls) == ("Done.", 1)
