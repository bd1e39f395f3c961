"""Replaces a file so that a crash leaves the old content or the new, never a part of either."""

import errno
import os
import secrets
import shutil
from pathlib import Path


def save(path: Path, data: bytes) -> None:
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "The file is read-only")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".planrail-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
