"""Changing a file safely while other threads and processes do too."""

import errno
import hashlib
import os
import secrets
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from planrail.errors import ToolError

LOCK_SECONDS = 20


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Take turns with every thread and process that changes a file in this file's folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + LOCK_SECONDS
    with ExitStack() as held:
        while not _try_lock(path.parent, held):
            if time.monotonic() > deadline:
                raise ToolError(f"{path.name} is locked by another run. Try again.", code="unavailable")
            time.sleep(0.01)
        yield


def _try_lock(folder: Path, held: ExitStack) -> bool:
    """Lock a folder until `held` closes. Nothing is put in it, since a lock file would end up in the user's commits."""
    if sys.platform == "win32":  # It cannot lock a folder.
        import filelock
        from platformdirs import user_cache_path

        name = hashlib.sha256(os.fsencode(os.path.normcase(folder.resolve()))).hexdigest()
        with suppress(filelock.Timeout):
            held.enter_context(filelock.FileLock(user_cache_path("planrail") / "locks" / name, timeout=0))
            return True
        return False
    import fcntl

    with ExitStack() as attempt, suppress(BlockingIOError):
        descriptor = os.open(folder, os.O_RDONLY)
        attempt.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        attempt.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # A forked child would keep it past the close.
        held.push(attempt.pop_all())
        return True
    return False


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
