import httpx2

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
        assert (await client.delete(f"/memories/{tea.id}")).json() == {"deleted": 1}
        assert (await client.delete("/memories")).json() == {"deleted": 1}
    assert await agent.journal.memories() == [bens]
