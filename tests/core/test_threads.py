import asyncio
import os
import threading

import pytest

from planrail import _threads as threads
from planrail import tool


async def test_calls_in_a_row_reuse_a_thread():
    which = tool(lambda: threading.get_native_id(), name="which")
    assert len({await which.invoke({}) for _ in range(5)}) == 1


async def test_no_call_is_lost_to_a_thread_that_is_just_ending(monkeypatch):
    monkeypatch.setattr(threads, "_IDLE_SECONDS", 0.0005)
    for number in range(200):
        assert await asyncio.wait_for(threads.in_thread(lambda n=number: n, "test"), 30) == (number, None)
        await asyncio.sleep(0.0005 * (number % 2))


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
