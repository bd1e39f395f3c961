"""What the application and its page bring to a run."""

import re
from pathlib import Path

import pytest
from pydantic import BaseModel

from planrail import Agent, Run, tool
from planrail.strategies import route
from planrail.testing import ScriptedModel, call
from tests.ag_ui_app.conftest import serving

PAGE = [{"description": "Open order", "value": "A-17"}]


class Tenant(BaseModel):
    shop: str


def recipe(word):
    blocks = re.findall(
        r"```js\n(.*?)```", Path(__file__).parents[2].joinpath("docs/ag-ui.md").read_text("utf-8"), re.S
    )
    [block] = [each for each in blocks if word in each]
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
