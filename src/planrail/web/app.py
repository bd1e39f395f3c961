"""The ASGI app: the API, the page's files, and the headers that keep a browser from trusting anything else."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route

from planrail.agent import Agent
from planrail.errors import UsageError
from planrail.serving.asgi import App, AsgiScope, Guard, Receive, Send, under_any_prefix
from planrail.serving.callers import GiveContext, Identified, Identify
from planrail.serving.responses import ERROR_HANDLERS
from planrail.web.api import RunsApi
from planrail.web.inbox import Inbox
from planrail.web.lessons import Teachers
from planrail.web.memory_api import memory_routes
from planrail.web.page_api import PageApi
from planrail.web.protocol import own_runs_only
from planrail.web.routine_api import RoutinesApi
from planrail.web.runner import PageRunner
from planrail.web.shown_user import for_shown_user
from planrail.web.trust import Trust
from planrail.web.undo_api import UndoApi

PAGE_PATHS = ("", "/", "/static/*")
"""The page's own files hold no data, so they need no token. The empty path, a bare prefix, redirects to the page."""

_STATIC = Path(__file__).parent / "static"
# Not left to `mimetypes`: on Windows it may call a script plain text, which a browser then refuses to run.
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


def create_app(
    agent: Agent,
    *,
    token: str | None = None,
    hosts: Collection[str] = (),
    user: Identify | None = None,
    context: GiveContext | None = None,
    teachers: Collection[str] = (),
) -> Starlette:
    """The page and API for `agent` and its journal, to run with any ASGI server or mount in another app.

    Every call needs `token`, if there is one. `user(request)` says who is calling, and each user reaches only their
    own runs. `hosts` are the names, besides loopback, under which the server is reached.
    `context(request)` gives a new run its `context`. With `user`, a caller can send neither that nor a `history`.
    With `user`, only the users in `teachers` may learn and save routines, since all users share those.
    """
    if token == "" or (token is None and user is None):
        raise UsageError("The web page needs a token. Pass a long secret as token=, or check each caller with user=.")
    app = unguarded_app(agent, user=user, context=context, teachers=teachers)
    app.add_middleware(Guard, token=token, hosts=hosts, public=PAGE_PATHS)
    return app


def unguarded_app(
    agent: Agent,
    launch: Mapping[str, Any] | None = None,
    *,
    user: Identify | None = None,
    context: GiveContext | None = None,
    teachers: Collection[str] = (),
) -> Starlette:
    """The app for `serving.running`, which adds the guard. `launch` is how a command built the agent."""
    runner = PageRunner(agent, launch)
    inbox = Inbox(runner)

    files = {f"/static/{path.relative_to(_STATIC).as_posix()}": path for path in _STATIC.rglob("*.*")}
    files["/"] = _STATIC / "index.html"
    trust = Trust(user, context)
    apis = (RunsApi(runner, trust), RoutinesApi(runner, Teachers(teachers, user), trust), UndoApi(runner))
    documented = [route for api in apis for route in api.routes()]
    of_the_page = own_runs_only(agent.journal, [*PageApi(runner).routes(), *inbox.page_routes()])
    api = [
        Mount("/page", routes=of_the_page),
        *own_runs_only(agent.journal, documented),
        *inbox.routes(),
        *memory_routes(agent.journal),
    ]
    routes = [
        Mount("/api", routes=api, middleware=[Middleware(for_shown_user)]),
        *(_file_route(url, path) for url, path in files.items() if path.suffix in _MEDIA_TYPES),
    ]
    middleware = [Middleware(_hardened), Middleware(under_any_prefix), Middleware(Identified, user, public=PAGE_PATHS)]
    return Starlette(routes=routes, middleware=middleware, lifespan=runner.lifespan, exception_handlers=ERROR_HANDLERS)


def _file_route(url: str, path: Path) -> Route:
    async def send_file(_: Request) -> Response:
        return Response(path.read_bytes(), media_type=_MEDIA_TYPES[path.suffix])

    return Route(url, send_file)


def _hardened(app: App) -> App:
    async def call(scope: AsgiScope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: AsgiScope) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        await app(scope, receive, send_with_headers)

    return call
