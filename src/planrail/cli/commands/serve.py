"""`planrail serve`."""

from typing import Annotated

import typer

from planrail.cli.options import AgentOptions


def serve(
    options: AgentOptions,
    port: Annotated[int, typer.Option(help="The port to listen on; 0 picks a free one.")] = 8765,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    open_browser: Annotated[bool, typer.Option("--open", help="Open the page in a browser.")] = False,
) -> None:
    """See and steer runs in a web page.

    The token is PLANRAIL_TOKEN, or else a random one in the address that is printed.
    """
    import asyncio
    import secrets

    from planrail.cli.building import build_agent
    from planrail.cli.servers import announce_and_wait
    from planrail.cli.settings import launch_record, settle
    from planrail.serving.listener import configured_token, listen, running
    from planrail.web.app import PAGE_PATHS, unguarded_app

    agent = build_agent(options)
    app = unguarded_app(agent, launch_record(settle(options)))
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
            await announce_and_wait(f"{listener.url}/{url_query}", about, host=host, open_browser=open_browser)

    asyncio.run(run_server())


commands = [serve]
