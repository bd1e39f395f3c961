"""A page is never taken for the whole list, and its link takes the user's key nowhere else."""

import json

import httpx2
import pytest

from planrail import Agent, ToolError
from planrail.openapi import OpenAPI
from planrail.testing import ScriptedModel, call
from tests.manual import blocks
from tests.tools.rig import use

KEY = "Zq8" + "x7Lw" * 4
PAGES = [["a", "b"], ["c", "d"], ["e"]]


class Tracker:
    """As at GitHub, its links have another path than the operation. They also repeat the caller's key."""

    def __init__(self, link='<{origin}/by-id/7?page={page}&key={key}>; rel="next"', origin="http://tracker.test"):
        self.link = link
        self.origin = origin
        self.requests = []

    def serve(self, request):
        self.requests.append(request)
        if request.url.path == "/moved":
            return httpx2.Response(302, headers={"Location": "http://elsewhere.test/issues"})
        page = int(request.url.params.get("page", 1))
        link = self.link.format(origin=self.origin, page=page + 1, key=KEY)
        return httpx2.Response(200, json=PAGES[page - 1], headers={"Link": link} if page < len(PAGES) else {})

    def api(self, *, declared=True, client=httpx2.AsyncClient, serve=None):
        response = {"headers": {"Link": {}}} if declared else {}
        page = {"name": "page", "in": "query", "schema": {"type": "integer"}}
        operation = {"operationId": "list_issues", "parameters": [page], "responses": {"200": response}}
        transport = httpx2.MockTransport(serve or self.serve)
        options = {"params": {"key": KEY}, "headers": {"X-Key": KEY}, "follow_redirects": True}
        document = {"openapi": "3.0.3", "paths": {"/issues": {"get": operation}}}
        return OpenAPI(document, client=client(base_url="http://tracker.test", transport=transport, **options))


def next_call(request):
    return call("list_issues", next_page=json.loads(request.messages[-1].content)["next_page"])


async def run_program(api, code):
    model = ScriptedModel(f"```python\n{code}\n```", *["Done."] * 5)
    return await Agent(model, tools=[api], strategy="program").run("How many issues are there?")


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize("client", [httpx2.AsyncClient, httpx2.Client])
async def test_a_model_sees_that_there_is_more_and_gets_it(declared, client):
    tracker = Tracker()
    model = ScriptedModel(call("list_issues"), next_call, next_call, "That is all.")
    agent = Agent(model, tools=[tracker.api(declared=declared, client=client)], strategy="react")
    result = await agent.run("List the issues")
    assert [each.value["items"] for each in result.calls] == PAGES and result.calls[-1].value["next_page"] is None
    assert [request.url.params.get_list("key") for request in tracker.requests] == [[KEY]] * 3
    assert KEY not in str(await agent.journal.events(result.id))


async def test_the_documented_program_goes_through_the_pages():
    [loop] = blocks("openapi.md", "py")
    result = await run_program(Tracker().api(), f"{loop.text}answer(''.join(issues))")
    assert [each.value["items"] for each in result.calls] == PAGES
    assert result.output == "abcde"


@pytest.mark.parametrize("declared", [True, False])
async def test_a_program_gets_one_page_as_a_list_only_if_it_chose_that_page(declared):
    unaware = await run_program(Tracker().api(declared=declared), "len(list_issues())")
    assert unaware.calls[0].error == "too_large"
    aware = await run_program(Tracker().api(declared=declared), "[list_issues(page=n) for n in [1, 2, 3]]")
    assert [each.value for each in aware.calls] == PAGES


@pytest.mark.parametrize(
    "link",
    [
        "<?page={page}>; rel=next",
        '</issues?page=1>; rel="first", </issues?x=a;b,c&page={page}>; title="a, b"; REL="Next last"',
    ],
)
async def test_any_form_of_a_link_is_followed_even_by_another_process(link):
    api = Tracker(link).api()
    second = await use(api, "list_issues", next_page=(await use(api, "list_issues"))["next_page"])
    assert (await use(Tracker(link).api(), "list_issues", next_page=second["next_page"]))["items"] == ["e"]


@pytest.mark.parametrize("origin", ["http://elsewhere.test", "//elsewhere.test", "http://tracker.test:81"])
async def test_a_link_to_another_host_is_shown_and_not_followed(origin):
    tracker = Tracker(origin=origin)
    api = tracker.api()
    first = await use(api, "list_issues")
    with pytest.raises(ToolError, match="own host"):
        await use(api, "list_issues", next_page=first["next_page"])
    assert len(tracker.requests) == 1


async def test_a_link_that_redirects_to_another_host_is_not_followed():
    tracker = Tracker("</moved>; rel=next")
    with pytest.raises(ToolError, match="302"):
        await use(tracker.api(), "list_issues", next_page="/moved")
    assert {request.url.host for request in tracker.requests} == {"tracker.test"}


async def test_a_link_that_the_service_never_gave_is_refused():
    tracker = Tracker()
    with pytest.raises(ToolError, match="no link that the service gives"):
        await use(tracker.api(), "list_issues", next_page="/payroll")
    assert "/payroll" not in [request.url.path for request in tracker.requests]


@pytest.mark.parametrize(
    ("headers", "is_partial"),
    [
        ({"X-Next-Page": "2"}, True),
        ({"X-Total-Count": "9"}, True),
        ({"Content-Range": "0-1/9"}, True),
        ({"X-Total-Count": "2"}, False),
        ({"X-Next-Page": "", "X-Total": "9"}, False),
        ({"Link": '</issues>; rel="prev"'}, False),
    ],
)
async def test_other_headers_that_tell_of_more(headers, is_partial):
    api = Tracker().api(serve=lambda request: httpx2.Response(200, json=["a", "b"], headers=headers))
    result = await use(api, "list_issues")
    if is_partial:
        assert list(result["headers"].values()) == list(headers.values())
    else:
        assert result == ["a", "b"]


async def test_an_object_keeps_its_fields():
    response = httpx2.Response(200, json={"runs": [1]}, headers={"Link": "<?page=2>; rel=next"})
    result = await use(Tracker().api(serve=lambda request: response), "list_issues")
    assert (result["runs"], result["next_page"]) == ([1], "/issues?page=2")


async def test_a_key_that_the_clients_auth_adds_is_not_shown_in_a_link():
    def sign(request):
        request.url = request.url.copy_add_param("t", "from-auth")
        return request

    tracker = Tracker("<?page={page}&t=from-auth>; rel=next")
    api = tracker.api(client=lambda **options: httpx2.AsyncClient(auth=sign, **options))
    assert (await use(api, "list_issues"))["next_page"] == "/issues?page=2"


async def test_a_plan_does_not_count_one_page_as_the_whole_list():
    steps = [{"id": "issues", "tool": "list_issues", "args": {}}, {"id": "count", "expr": "len({{issues}})"}]
    result = await Agent(ScriptedModel(), tools=[Tracker().api()]).run("Count", plan={"steps": steps})
    assert result.status != "completed" and result.calls[0].error == "too_large"
