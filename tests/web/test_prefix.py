"""The page and its API under a prefix: mounted in an application, or behind a proxy."""

import asyncio

import httpx
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from planrail import Agent, ag_ui
from planrail.testing import ScriptedModel, call
from planrail.web import create_app
from tests.web.pages import expect, press, started, status
from tests.web.shop import PATIENCE, PLAN, TOKEN

SIGNED_IN = {"Authorization": f"Bearer {TOKEN}"}


def by_token(request):
    return "ana" if request.headers.get("authorization") == SIGNED_IN["Authorization"] else None


def mounted(app, prefix="/desk"):
    return Starlette(routes=[Mount(prefix, app)], lifespan=app.router.lifespan_context)


def behind_a_proxy(app):
    """As with `uvicorn --root-path /desk`, which gives the whole path."""

    async def with_root_path(scope, receive, send):
        await app({**scope, "root_path": "/desk"}, receive, send)

    return with_root_path


def behind_a_proxy_that_strips(app):
    """As with `FastAPI(root_path="/site")`, which gives the path that the proxy sent."""
    site = mounted(app)

    async def stripped(scope, receive, send):
        if scope["type"] == "http":
            paths = {"path": scope["path"].removeprefix("/site"), "raw_path": scope["raw_path"].removeprefix(b"/site")}
            scope = {**scope, **paths, "root_path": "/site"}
        await site(scope, receive, send)

    return stripped


PLACES = [
    ("/desk", mounted),
    ("/desk", behind_a_proxy),
    ("/site/desk", behind_a_proxy_that_strips),
    ("/static", lambda app: mounted(app, "/static")),
    ("/%E5%89%8D%20%E5%8F%B0", lambda app: mounted(app, "/前 台")),
]


def client(site, prefix):
    return httpx.AsyncClient(transport=httpx.ASGITransport(site), base_url=f"http://127.0.0.1{prefix}/")


@pytest.mark.parametrize("check", [{"token": TOKEN}, {"user": by_token}])
@pytest.mark.parametrize(("prefix", "place"), PLACES)
async def test_only_the_pages_own_files_need_no_token(prefix, place, check):
    agent = Agent(ScriptedModel("Hello."))
    await agent.run("Hi", id="a/b", user="ana" if "user" in check else None)
    async with client(place(create_app(agent, **check)), prefix) as http:
        paths = ["", "static/js/main.js", "api/runs", "api/runs/a%2Fb"]
        assert [(await http.get(path)).status_code for path in paths] == [200, 200, 401, 401]
        assert [(await http.get(path, headers=SIGNED_IN)).status_code for path in paths] == [200] * 4
        assert (await http.get(f"http://127.0.0.1{prefix}", follow_redirects=True)).url.path.endswith("/")
        assert (await http.get(f"http://127.0.0.1{prefix}%2Fstatic/api/runs")).status_code == 404


@pytest.mark.parametrize(("prefix", "place"), PLACES)
async def test_ag_ui_answers_under_a_prefix(prefix, place):
    app = ag_ui.create_app(Agent(ScriptedModel()), user=by_token)
    async with client(place(app), prefix) as http:
        assert (await http.post("cancel", json={"threadId": "t"})).status_code == 401
        assert (await http.post("cancel", json={"threadId": "t"}, headers=SIGNED_IN)).json() == {"status": None}


def test_the_lifespan_of_a_mounted_page_leaves_its_runs_interrupted(shop, serve):
    agent = shop.agent(call("hold"), strategy="react")
    server = serve(agent, site=mounted(create_app(agent, token=TOKEN)), prefix="/desk")
    server.post("runs", task="Wait", id="held")
    assert shop.holding.wait(PATIENCE)
    server.stop()
    assert asyncio.run(agent.journal.summary("held")).status == "interrupted"


@pytest.mark.parametrize(("prefix", "place"), PLACES[:3])
def test_a_person_signs_in_approves_and_signs_out(shop, serve, visit, prefix, place):
    agent = shop.agent()
    app = place(create_app(agent, user=by_token))
    server = serve(agent, site=app, prefix=prefix)
    page = visit(server, started(server, plan=PLAN), token="")
    page.get_by_label("Token").fill(TOKEN)
    press(page, "Sign in")
    page.locator(".question button.primary").click()
    expect(status(page)).to_have_text("Completed")
    with page.expect_download():
        press(page, "Export plan")
    page.get_by_role("link", name="Inbox").click()
    page.reload()
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()
    assert (page.url, shop.orders) == (f"{server.url}/", [("rose", 50)])


def test_pages_of_one_site_keep_their_own_sign_ins(shop, serve, visit):
    agent = shop.agent()
    routes = [
        Mount("/desk", create_app(agent, user=by_token)),
        Mount("/till", create_app(agent, user=lambda request: request.cookies.get("user"))),
    ]
    server = serve(agent, site=Starlette(routes=routes))
    page = visit(server, token="")
    page.goto(f"{server.url}/desk?token={TOKEN}")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()

    page.context.add_cookies([{"name": "user", "value": "bo", "url": f"{server.url}/till/"}])
    with page.expect_request("**/till/api/server") as sent:
        page.goto(f"{server.url}/till/")
    expect(page.locator("footer", has_text="Signed in as bo")).to_be_visible()
    assert TOKEN not in sent.value.headers["authorization"]
