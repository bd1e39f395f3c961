"""A request's path within an app that may be mounted under a prefix, or stand behind a proxy that adds one."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote


def path_in_app(scope: Mapping[str, Any]) -> str:
    path: str = scope["path"]
    root: str = scope.get("root_path", "")
    # `FastAPI(root_path=...)` leaves the proxy's part of the prefix out of the path.
    mounts = root.removeprefix(scope.get("app_root_path", root))
    for prefix in (root, mounts):
        if path == prefix or path.startswith(f"{prefix}/"):
            return path.removeprefix(prefix)
    return path


def path_to_route(scope: Mapping[str, Any]) -> str:
    """The whole prefix, and then the rest as it was sent: a run's id may hold an encoded slash."""
    inner = path_in_app(scope)
    depth = scope["path"].removesuffix(inner).count("/")
    segments = (scope.get("raw_path") or b"").decode("latin-1").split("/")
    as_sent = "/" + "/".join(segments[depth + 1 :])
    # The routes must see the same path as the check of the token did.
    return f"{scope.get('root_path', '')}{as_sent if unquote(as_sent) == inner else inner}"
