"""The commands that serve an agent: `serve`, `mcp`, `a2a` and `ag-ui`."""

import sys
from contextlib import AbstractAsyncContextManager, redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from planrail._hosts import is_loopback
from planrail.cli.exits import note
from planrail.cli.options import AgentOptions
from planrail.errors import UsageError

if TYPE_CHECKING:
    from planrail.agent import Agent
    from planrail.serving.callers import Identify


MCP_PORT = 8766
A2A_PORT = 8767
AG_UI_PORT = 8768
_LOOPBACK = "127.0.0.1"

Name = Annotated[str | None, Option(help="The name that callers see.")]
Description = Annotated[str | None, Option(help="What the agent is for. A caller's model reads this.")]


def serve(
    options: AgentOptions,
    port: Annotated[int, Option(help="The port to listen on; 0 picks a free one.")] = 8765,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    open_browser: Annotated[bool, Option("--open", help="Open the page in a browser.")] = False,
) -> None:
    """See and steer runs in a web page.

    The token is PLANRAIL_TOKEN, or else a random one in the address that is printed.
    """
    import asyncio
    import secrets

    from planrail.cli.loading import build_agent
    from planrail.cli.settings import launch_record, load_settings
    from planrail.serving.asgi import configured_token, listen, running
    from planrail.web.app import PAGE_PATHS, unguarded_app

    agent = build_agent(options)
    app = unguarded_app(agent, launch_record(load_settings(options)), user=_one_user(options))
    # A token that the user chose outlives this process, so it is not printed into logs.
    made_up = None if configured_token() else secrets.token_urlsafe(24)
    url_query = f"?token={made_up}" if made_up else ""
    about = f"Serving {agent.journal.name} with the model {agent.model.name}. Ctrl-C stops it."
    if not made_up:
        about += "\nThe page asks for the token in PLANRAIL_TOKEN."

    async def run_server() -> None:
        await agent.journal.runs(limit=1)  # A journal that cannot be read fails here, with one message.
        listener = listen(host, port, token=made_up)
        async with running(app, listener, public=PAGE_PATHS):
            await _announce_and_wait(f"{listener.url}/{url_query}", about, host=host, open_browser=open_browser)

    asyncio.run(run_server())


def mcp(
    options: AgentOptions,
    http: Annotated[bool, Option("--http", help="Serve streamable HTTP in place of stdio.")] = False,
    port: Annotated[int | None, Option(help=f"Implies --http. {MCP_PORT} by default; 0 picks a free one.")] = None,
    host: Annotated[str | None, Option(help="Implies --http. Any address but loopback needs PLANRAIL_TOKEN.")] = None,
    name: Name = None,
    description: Description = None,
) -> None:
    """Offer the agent as an MCP server, over stdio or HTTP."""
    import asyncio
    import signal

    from planrail.cli.settings import acting_user
    from planrail.mcp import serve, serve_stdio

    agent, launch = _build(options, name, description)
    if http or port is not None or host is not None:
        host = host or _LOOPBACK
        port = MCP_PORT if port is None else port
        _run(serve(agent, host=host, port=port, user=_one_user(options), _launch=launch), agent, host)
        return
    if sys.stdin.isatty():
        note("Waiting for an MCP client on stdin. Add this command to the client's settings, or use --http.")
    # The thread that reads stdin cannot be interrupted. A run that is cut off can be resumed.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    asyncio.run(serve_stdio(agent, user=acting_user(options.user), _launch=launch))


def a2a(
    options: AgentOptions,
    port: Annotated[int, Option(help="The port to listen on; 0 picks a free one.")] = A2A_PORT,
    host: Annotated[str, Option(help="The address to listen on. Any but loopback needs PLANRAIL_TOKEN.")] = _LOOPBACK,
    url: Annotated[str | None, Option(help="The address for the agent's card to name, behind a proxy.")] = None,
    name: Name = None,
    description: Description = None,
) -> None:
    """Serve the agent to other agents, over A2A."""
    from planrail.a2a import serve

    agent, launch = _build(options, name, description)
    _run(serve(agent, host=host, port=port, url=url, user=_one_user(options), _launch=launch), agent, host)


def ag_ui(
    options: AgentOptions,
    port: Annotated[int, Option(help="The port to listen on; 0 picks a free one.")] = AG_UI_PORT,
    host: Annotated[str, Option(help="The address to listen on. Any but loopback needs PLANRAIL_TOKEN.")] = _LOOPBACK,
    name: Name = None,
) -> None:
    """Serve the agent to a chat front end, over AG-UI."""
    from planrail.ag_ui import serve

    agent, launch = _build(options, name, None)
    _run(serve(agent, host=host, port=port, user=_one_user(options), _launch=launch), agent, host)


def _one_user(options: AgentOptions) -> "Identify | None":
    from planrail.cli.settings import acting_user
    from planrail.serving.callers import OneUser

    user = acting_user(options.user)
    return OneUser(user) if user else None


def _build(options: AgentOptions, name: str | None, description: str | None) -> tuple["Agent", dict[str, Any]]:
    from planrail.cli.loading import build_agent
    from planrail.cli.settings import launch_record, load_settings

    if name is not None and not (name.strip() and name.isprintable()):
        raise UsageError("The name is empty or holds a control character. Give a short one, such as florist.")
    with redirect_stdout(sys.stderr):  # The user's files may print as they load, and stdout is for callers.
        agent = build_agent(options)
    if name or description:
        agent = agent.replace(name=name or agent.name, description=description or agent.description)
    return agent, launch_record(load_settings(options))


def _run(server: AbstractAsyncContextManager[str], agent: "Agent", host: str) -> None:
    import asyncio

    async def run_server() -> None:
        async with server as url:
            about = f"Serving {agent.name or 'the agent'} with the model {agent.model.name}. Ctrl-C stops it."
            await _announce_and_wait(url, about, host=host)

    asyncio.run(run_server())


async def _announce_and_wait(url: str, about: str, *, host: str, open_browser: bool = False) -> None:
    """Print the address, and wait for Ctrl-C or SIGTERM."""
    import asyncio
    import webbrowser

    from planrail.serving.asgi import until_stopped

    stopped = asyncio.ensure_future(until_stopped())
    await asyncio.sleep(0)  # Whoever reads the address may send a signal at once.
    print(url, flush=True)
    note(about)
    if not is_loopback(host):
        note("Warning: other machines can reach this address, and plain HTTP shows them the token. Add TLS.")
    if open_browser:
        await asyncio.to_thread(webbrowser.open, url)
    await stopped
