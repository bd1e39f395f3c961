"""`planrail mcp` and `planrail a2a`."""

import sys
from contextlib import AbstractAsyncContextManager, redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from planrail.cli.exits import note
from planrail.cli.options import AgentOptions
from planrail.errors import UsageError

if TYPE_CHECKING:
    from planrail.agent import Agent

MCP_PORT = 8766
A2A_PORT = 8767
_LOOPBACK = "127.0.0.1"

Name = Annotated[str | None, Option(help="The name that callers see.")]
Description = Annotated[str | None, Option(help="What the agent is for. A caller's model reads this.")]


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

    from planrail.mcp import serve, serve_stdio

    agent, launch = _build(options, name, description)
    if http or port is not None or host is not None:
        host = host or _LOOPBACK
        _run(serve(agent, host=host, port=MCP_PORT if port is None else port, _launch=launch), agent, host)
        return
    if sys.stdin.isatty():
        note("Waiting for an MCP client on stdin. Add this command to the client's settings, or use --http.")
    # The thread that reads stdin cannot be interrupted. A run that is cut off can be resumed.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    asyncio.run(serve_stdio(agent, _launch=launch))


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
    _run(serve(agent, host=host, port=port, url=url, _launch=launch), agent, host)


def _build(options: AgentOptions, name: str | None, description: str | None) -> tuple["Agent", dict[str, Any]]:
    from planrail.cli.building import build_agent
    from planrail.cli.settings import launch_record, settle

    if name is not None and not (name.strip() and name.isprintable()):
        raise UsageError("The name is empty or holds a control character. Give a short one, such as florist.")
    with redirect_stdout(sys.stderr):  # The user's files may print as they load, and stdout is for callers.
        agent = build_agent(options)
    if name or description:
        agent = agent.replace(name=name or agent.name, description=description or agent.description)
    return agent, launch_record(settle(options))


def _run(server: AbstractAsyncContextManager[str], agent: "Agent", host: str) -> None:
    import asyncio

    from planrail.cli.servers import announce_and_wait

    async def run_server() -> None:
        async with server as url:
            about = f"Serving {agent.name or 'the agent'} with the model {agent.model.name}. Ctrl-C stops it."
            await announce_and_wait(url, about, host=host)

    asyncio.run(run_server())


commands = [mcp, a2a]
