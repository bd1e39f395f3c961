"""A cookie that a service sets for one user is never sent for another."""

import httpx
import httpx2
import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.routing import Route

from planrail import Agent
from planrail.a2a import RemoteAgent
from planrail.openapi import OpenAPI
from planrail.testing import ScriptedModel
from planrail.toolbox import toolbox
from tests.asgi import Port

PATHS = {
    f"/{name}": {"get": {"operationId": name, "responses": {"200": {"description": "The cookies that came."}}}}
    for name in ("log_in", "log_out", "look", "detour")
}
DOCUMENT = {"openapi": "3.0.0", "info": {"title": "Shop", "version": "1"}, "paths": PATHS}


async def follow_steps(run, task):
    return [await run.tool(name, {}) for name in task.split()][-1]["cookies"]


@pytest.fixture(params=[httpx2.AsyncClient, httpx2.Client, httpx.AsyncClient], ids=["async", "sync", "httpx"])
def shop(request):
    library = httpx if request.param is httpx.AsyncClient else httpx2
    carts = iter(range(1, 100))

    def answer(sent):
        body = {"cookies": sorted(filter(None, sent.headers.get("cookie", "").split("; ")))}
        if sent.url.path == "/log_in":
            return library.Response(200, json=body, headers={"set-cookie": f"cart={next(carts)}"})
        if sent.url.path == "/log_out":
            return library.Response(200, json=body, headers={"set-cookie": "cart=; Max-Age=0"})
        if sent.url.path == "/detour":
            return library.Response(302, headers={"location": "/look"})
        return library.Response(200, json=body)

    transport = library.MockTransport(answer)
    client = request.param(base_url="http://shop.test", transport=transport, follow_redirects=True)
    client.cookies.set("app", "ours")
    tools = [OpenAPI(DOCUMENT, client=client)]
    agent = Agent(ScriptedModel(), tools=tools, strategy=follow_steps, journal=":memory:")

    async def cookies_at_the_end_of(steps, **who):
        result = await agent.run(steps, **who)
        assert result.status == "completed", result.error
        return result.output

    yield cookies_at_the_end_of
    assert dict(client.cookies) == {"app": "ours"}


async def test_each_user_keeps_their_own_cookies_in_all_their_runs(shop):
    assert await shop("log_in look", user="ann") == ["app=ours", "cart=1"]
    assert await shop("look", user="bob") == ["app=ours"]
    assert await shop("log_in detour", user="bob") == ["app=ours", "cart=2"]
    assert await shop("detour", user="ann", session="another") == ["app=ours", "cart=1"]
    assert await shop("look", session="ann") == ["app=ours"]
    assert await shop("log_out look", user="ann") == ["app=ours"]
    assert await shop("look", user="bob") == ["app=ours", "cart=2"]


async def test_with_no_user_a_cookie_stays_in_its_session_or_its_run(shop):
    assert await shop("log_in look") == ["app=ours", "cart=1"]
    assert await shop("look") == ["app=ours"]
    await shop("log_in", session="a")
    assert await shop("look", session="a") == ["app=ours", "cart=2"]
    assert await shop("look", session="b") == ["app=ours"]


async def test_the_toolbox_and_a_remote_agent_keep_no_cookie_between_calls():
    port = Port()
    came = []
    card = {
        "name": "x",
        "supportedInterfaces": [{"url": port.url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
    }

    async def answer(request):
        came.append((request.url.path, request.headers.get("cookie")))
        if request.method == "POST":
            message = {"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": "Open."}]}
            response = JSONResponse(
                {"jsonrpc": "2.0", "id": (await request.json())["id"], "result": {"message": message}}
            )
        else:
            response = (
                JSONResponse(card) if request.url.path.endswith(".json") else PlainTextResponse("We open at nine.")
            )
        response.set_cookie("cart", "ann")
        return response

    async def visit(run, task):
        await run.tool("read_web_page", {"url": f"{port.url}/hours"})
        return await run.tool("florist", {"task": task})

    florist = RemoteAgent(port.url, name="florist", description="Sells flowers.", effect="read")
    tools = [*toolbox("read_web_page", allow_private="127.0.0.1"), florist]
    agent = Agent(ScriptedModel(), tools=tools, strategy=visit, journal=":memory:")
    async with port.serving(Starlette(routes=[Route("/{path:path}", answer, methods=["GET", "POST"])])):
        assert (await agent.run("Open?", user="ann")).status == "completed"
        came.clear()
        assert (await agent.run("Open?", user="bob")).status == "completed"
    assert came == [("/hours", None), ("/", None)]
