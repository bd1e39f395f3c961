"""Tool names and call ids in the form that every endpoint takes."""

import re
from functools import lru_cache

from planrail._json import digest

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")


@lru_cache(maxsize=4096)
def wire_name(name: str, reserved: tuple[str, ...] = ()) -> str:
    """Depends on no other tool, so it stays the same as the list grows and after a resume."""
    if _NAME.fullmatch(name) and name not in reserved:
        return name
    stem = re.sub(r"[^A-Za-z0-9_-]+", "_", name).lstrip("0123456789_-").rstrip("_")
    return f"{stem[:55] or 'tool'}_{digest(name)[:8]}"


def plain_id(id: str) -> str:
    """For a call that another endpoint wrote."""
    return id if _ID.fullmatch(id) else digest(id)


def new_id() -> str:
    """Nine letters or digits, which is all that Mistral's templates take."""
    from secrets import token_hex

    return token_hex(5)[:9]
