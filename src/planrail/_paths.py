"""Keeps a path that a model wrote inside one folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from planrail._text import printable


def place_in(root: Path, path: str) -> Path | None:
    """Where a path really leads, links followed, or `None` if that is outside the real path `root`, or hidden."""
    if printable(path) != path:
        return None
    target = Path(os.path.realpath(root / os.path.expanduser(path.replace("\\", "/"))))
    # At a loop of links, realpath gives up and leaves the rest of the path unresolved.
    return target if is_open(target, root) and Path(os.path.realpath(target)) == target else None


def is_open(real: Path, root: Path) -> bool:
    """Whether a path is in the folder and not hidden: .env holds keys, and .git holds hooks that run."""
    return real.is_relative_to(root) and not any(part.startswith(".") for part in real.relative_to(root).parts)


def visible_paths(start: Path, *, deep: bool = True) -> Iterator[Path]:
    for parent, folders, files in os.walk(start):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in folders + sorted(files) if not name.startswith("."))
        if not deep:
            return
