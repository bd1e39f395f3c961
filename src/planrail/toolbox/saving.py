"""Changing a file that other runs and programs also use."""

import errno
import os
import secrets
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from planrail.errors import ToolError

ENCODING_SETTING = "encoding= or PLANRAIL_ENCODING"
LOCK_SECONDS = 20


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Take turns with every thread and process that changes a file in this file's folder."""
    import filelock

    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path.with_name(".planrail.lock"))
    with suppress(filelock.Timeout):  # As the cause of an error, a timeout would say that the write may have happened.
        lock.acquire(timeout=LOCK_SECONDS, poll_interval=0.01)
    if not lock.is_locked:
        raise ToolError(f"{path.name} is locked by another run. Try again.", code="unavailable")
    try:
        yield
    finally:
        lock.release()


def save(path: Path, data: bytes, *, like: Path | None = None, provided: Callable[[], bool] = lambda: True) -> bool:
    """Replace a file, so that a crash leaves the old content or the new. It keeps its mode, or takes that of `like`.

    `provided` is checked at the last moment. If it is false, nothing is changed and the result is false.
    """
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "The file is read-only")
    like = like or path
    mode = stat.S_IMODE(like.stat().st_mode) if like.exists() else None
    draft = path.with_name(f".planrail-{secrets.token_hex(8)}.tmp")
    try:
        draft.touch(0o666 if mode is None else 0o600, exist_ok=False)
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if mode is not None:
            draft.chmod(mode)
        if not provided():
            return False
        draft.replace(path)
        return True
    finally:
        draft.unlink(missing_ok=True)


def append(path: Path, data: bytes) -> None:
    """Add to a file in place, so that nothing is lost of what another program appends meanwhile."""
    with path.open("ab") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
