"""Binding a port, which needs a token wherever other machines can reach it."""

import errno
import os
import re
import socket
from dataclasses import dataclass, field

from planrail._hosts import is_loopback, is_wildcard
from planrail.errors import UsageError

LOOPBACK = "127.0.0.1"


def configured_token() -> str | None:
    """The token in `PLANRAIL_TOKEN`, if there is one."""
    return os.environ.get("PLANRAIL_TOKEN", "").strip() or None


@dataclass(frozen=True)
class Listener:
    """A bound port, with the token and the names under which it may be called."""

    socket: socket.socket
    url: str
    """Such as `http://127.0.0.1:8765`, with the real port."""
    hosts: tuple[str, ...]
    token: str | None = field(repr=False)


def listen(host: str = LOOPBACK, port: int = 0, *, token: str | None = None) -> Listener:
    """Bind a port; 0 picks a free one. The token is `token` or `PLANRAIL_TOKEN`, and only loopback may go without."""
    host = host.strip().strip("[]").lower() or LOOPBACK
    token = token or configured_token()
    if token is None and not is_loopback(host):
        raise UsageError(f"Other machines can reach {host}, so it needs a token. Set PLANRAIL_TOKEN to a long secret.")
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise UsageError(
            "The token has spaces or characters outside ASCII, which a header cannot carry. Choose another."
        )
    if not 0 <= port <= 65535:
        raise UsageError(f"There is no port {port}. Use one from 1 to 65535, or 0 for any free port.")
    try:
        bound = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise UsageError(f"Port {port} is in use. Choose another with --port, or 0 for any free one.") from error
        raise UsageError(f"Cannot listen on {host}, port {port}: {error}. Check --host and --port.") from error
    # asyncio leaves Nagle's algorithm on for a socket that it did not create, which would delay each reply by 40 ms.
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    hosts = [host, *os.environ.get("PLANRAIL_ALLOWED_HOSTS", "").replace(",", " ").split()]
    if not is_loopback(host):
        hosts.append(socket.gethostname())
    return Listener(bound, f"http://{_name_in_url(host)}:{bound.getsockname()[1]}", tuple(hosts), token)


def _name_in_url(host: str) -> str:
    if is_wildcard(host):
        return socket.gethostname()
    return f"[{host}]" if ":" in host else host
