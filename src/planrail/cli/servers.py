"""What a serving command does once its port is open."""

import asyncio
import webbrowser

from planrail._hosts import is_loopback
from planrail.cli.exits import note
from planrail.serving.listener import until_stopped


async def announce_and_wait(url: str, about: str, *, host: str, open_browser: bool = False) -> None:
    """Print the address, and wait for Ctrl-C or SIGTERM."""
    stopped = asyncio.ensure_future(until_stopped())
    await asyncio.sleep(0)  # Whoever reads the address may send a signal at once.
    print(url, flush=True)
    note(about)
    if not is_loopback(host):
        note("Warning: other machines can reach this address, and plain HTTP shows them the token. Add TLS.")
    if open_browser:
        await asyncio.to_thread(webbrowser.open, url)
    await stopped
