import asyncio

from mcp import Client

from planrail.mcp import serve
from planrail.testing import call
from tests.a2a.rig import Van
from tests.mcp.rig import PATIENCE, agent_with


async def test_resuming_a_run_that_is_at_work_waits_for_its_answer():
    van = Van()
    agent = agent_with([van.wait_for_van], call("wait_for_van"), "Delivered.")

    async def let_it_arrive(*_):
        van.arrived.set()

    async with serve(agent) as url, Client(url) as client, asyncio.timeout(PATIENCE):
        first = asyncio.create_task(client.call_tool("run_task", {"task": "Wait"}))
        await van.awaited.wait()
        (run,) = await agent.journal.runs()
        second = await client.call_tool("resume_task", {"run_id": run.id}, progress_callback=let_it_arrive)
        assert second.content[0].text == (await first).content[0].text == "Delivered."
    assert len(agent.model.requests) == 2
