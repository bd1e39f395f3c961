import asyncio
import os
import subprocess
import sys
import threading

import pytest

from planrail import tool


async def test_blocked_tools_never_keep_another_from_starting():
    everyone = threading.Barrier(100, timeout=60)
    meet = tool(lambda: everyone.wait(), name="meet")
    assert sorted(await asyncio.gather(*(meet.invoke({}) for _ in range(100)))) == list(range(100))


def test_a_stuck_tool_does_not_keep_the_program_from_exiting():
    code = (
        "import asyncio, time, planrail; stuck = planrail.tool(lambda: time.sleep(600), name='stuck', timeout=0.01);"
        "asyncio.run(stuck.invoke({}))"
    )
    assert (
        "ToolError" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60).stderr
    )


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_child_of_a_fork_does_not_wait_for_its_parents_threads():
    seven = tool(lambda: 7, name="seven", timeout=30)
    assert asyncio.run(seven.invoke({})) == 7
    if (child := os.fork()) == 0:
        try:
            os._exit(asyncio.run(seven.invoke({})))
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
