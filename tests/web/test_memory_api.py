from uuid import UUID

import httpx2
import pytest

from planrail import Agent
from planrail.testing import ScriptedModel, call
from planrail.web import create_app


async def test_a_caller_lists_and_deletes_only_their_own_memories():
    agent = Agent(ScriptedModel(), memory=True)
    for user, text in [("ana", "Likes tea."), ("ana", "Likes figs."), ("ben", "Likes coffee.")]:
        await agent.replace(model=ScriptedModel(call("remember", text=text), "Noted.")).run(text, user=user)
    bens, figs, tea = await agent.journal.memories()
    transport = httpx2.ASGITransport(create_app(agent, user=lambda request: request.headers.get("x-user")))
    async with httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1/api") as client:
        assert (await client.get("/memories")).status_code == 401
        client.headers["x-user"] = "ana"
        assert [each["text"] for each in (await client.get("/memories")).json()["memories"]] == [figs.text, tea.text]
        assert (await client.delete(f"/memories/{bens.id}")).status_code == 404
        for empty in ("/memories/", "/memories//"):
            assert (await client.delete(empty, follow_redirects=True)).status_code == 404
        assert (await client.delete(f"/memories/{tea.id}")).json() == {"deleted": 1}
        assert (await client.delete("/memories")).json() == {"deleted": 1}
    assert await agent.journal.memories() == [bens]


@pytest.mark.parametrize(("given", "status"), [(0, 200), (42, 200), (UUID(int=7), 200), (True, 500), (4.2, 500)])
async def test_a_users_id_may_be_an_int_or_a_uuid(given, status):
    agent = Agent(ScriptedModel(call("remember", text="Likes tea."), "Noted."), memory=True)
    await agent.run("Likes tea.", user=str(given))
    transport = httpx2.ASGITransport(create_app(agent, user=lambda request: given))
    async with httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1/api") as client:
        response = await client.get("/memories")
    assert (response.status_code, "Likes tea." in response.text) == (status, status == 200)
