"""What the application and its page bring to a run."""

import asyncio
import subprocess
from pathlib import Path

import pytest
from pydantic import BaseModel
from starlette.applications import Starlette
from starlette.routing import Mount

from planrail import Agent, Run, tool
from planrail.strategies import route
from planrail.testing import ScriptedModel, call
from tests.ag_ui_app.conftest import installed_client, serving
from tests.ag_ui_app.shop import ORDER
from tests.asgi import Port
from tests.manual import blocks

PAGE = [{"description": "Open order", "value": "A-17"}]
BROWSER = """
const send = fetch;
globalThis.fetch = (url, options) => send(new URL(url, process.argv[2]), options);
globalThis.alert = console.log;
globalThis.confirm = (message) => (console.log(message), true);
globalThis.prompt = (message) => (console.log(message), "tulip");
"""


class Tenant(BaseModel):
    shop: str


def recipe(word):
    [block] = [each.text for each in blocks("ag-ui.md", "js") if word in each.text]
    return block


@pytest.mark.parametrize("is_typed", [False, True])
async def test_the_application_gives_a_run_its_context_beside_the_page(shop, tab, is_typed):
    @tool(effect="read")
    def which_shop(run: Run) -> str:
        """Name the shop."""
        return run.context.shop if is_typed else run.context["shop"]

    def context(request):
        name = f"bloom-{request.headers['x-user']}"
        return Tenant(shop=name) if is_typed else {"shop": name}

    agent = shop.agent(call("which_shop"), call("read_user_screen"), "Done.", tools=[which_shop])
    async with serving(agent, context=context) as url:
        page = await tab(url).run("Where am I?", context=PAGE, forwardedProps={"shop": "thorn"})
    assert page.screen[2] == "tool: bloom-ana"
    assert "A-17" in page.screen[4]


async def test_an_agent_of_a_route_can_read_the_screen(shop, tab):
    billing = Agent(ScriptedModel(call("read_user_screen"), "Paid."), name="billing", description="Bills.")
    async with serving(shop.agent({"route": "billing"}, strategy=route([billing]))) as url:
        page = await tab(url).run("Is this one paid?", context=PAGE)
    assert "A-17" in page.screen[2]
    assert page.screen[3] == "assistant: Paid."


async def test_the_documented_way_to_an_action_of_the_page(shop, tab):
    show = tool(lambda item: "shown", name="show_item", description="Show an item.", effect="read")
    tools = [{"name": "show_item", "description": "Show an item.", "parameters": {"type": "object"}}]
    async with serving(shop.agent(call("show_item", item="rose"), "There.", tools=[show])) as url:
        setup = "const actions = { show_item: (args) => (chat.notes = args) };" + recipe("actions")
        page = await tab(url, setup=setup).run("Show me a rose", tools=tools)
    assert (page.outcome, page.notes) == ("success", {"item": "rose"})


async def test_the_documented_way_to_send_only_what_is_new(shop, tab):
    agent = shop.agent(call("order", item="rose", quantity=5), "Ordered.", "Hello.")
    async with serving(agent) as url:
        page = await (await tab(url, setup=recipe("findLastIndex")).run("Order 5 of rose")).answer(True)
        before = page.screen
        after = (await page.run("Hi")).screen
        await page.run()  # This replaces the screen.
    assert before[0] == "user: Order 5 of rose"
    assert page.screen == after == [*before, "user: Hi", "assistant: Hello."]
    assert (shop.orders, len(await agent.journal.runs())) == (["5 rose"], 2)


async def documented_page(agent, script):
    """What the page shows as it runs this script, with the documented server mounted beside it."""
    Path("node_modules").symlink_to(installed_client().parents[1])
    Path("browser.mjs").write_text(BROWSER)
    Path("page.mjs").write_text(script)
    [server] = blocks("ag-ui.md", "python")
    names = {"florist": agent}
    server.replacing({'Agent("qwen:qwen-plus", name="florist")': "florist"}).run(names)
    site = Starlette(routes=[Mount("/agent", names["app"])], lifespan=names["app"].router.lifespan_context)

    async def signed_in(scope, receive, send):
        await site(scope | {"session": {"user_id": "ana"}}, receive, send)

    port = Port()
    async with port.serving(signed_in):
        command = ["node", "--import", "./browser.mjs", "page.mjs", port.url]
        return await asyncio.to_thread(subprocess.check_output, command, text=True, timeout=60)


async def test_the_documented_page_answers_each_question_by_its_kind(shop, tmp_path, monkeypatch):
    async def two_orders(run, task):
        await run.tool("order", {"item": "rose", "quantity": 5})
        return await run.tool("order", {"item": await run.ask("And which other?"), "quantity": 5})

    monkeypatch.chdir(tmp_path)
    agent = shop.agent(strategy=two_orders)
    shown = await documented_page(agent, recipe("HttpAgent"))
    [run] = await agent.journal.runs(user="ana")
    assert "order(" in shown and (shop.orders, run.status) == (["5 rose", "5 tulip"], "completed")


async def test_the_documented_page_stops_asking_when_the_run_fails(shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown = await documented_page(shop.agent(ORDER), recipe("HttpAgent"))
    assert (shown.count("order("), shop.orders) == (1, ["5 rose"])


async def test_the_documented_page_sends_a_message_during_an_approval(shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    agent = shop.agent(ORDER, "Hello.")
    typed = (
        'chat.addMessage({ id: "1", role: "user", content: "Order 5 roses" }); await chat.runAgent(); await send("Hi")'
    )
    await documented_page(agent, recipe("HttpAgent").replace('await send("Order 5 roses")', typed))
    assert ([run.status for run in await agent.journal.runs(user="ana")], shop.orders) == (
        ["completed", "cancelled"],
        [],
    )
