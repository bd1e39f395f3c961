"""Whose runs and sessions are whose. In the column `user_id`, a run with no user has the empty text."""

from enum import Enum
from typing import Final

from planrail._text import clip
from planrail.errors import UsageError
from planrail.journal.database import Sql


class Anyone(Enum):
    ANYONE = "anyone"


ANYONE: Final = Anyone.ANYONE
"""The default of a `user` filter. It is not `None`, so that a caller who has no user is never shown everyone's runs."""

Whose = str | None | Anyone


class ForeignSession(UsageError):
    """A run may not join a session that someone else began."""


def is_visible(owner: str | None, user: Whose) -> bool:
    return user is ANYONE or owner == user


def require_own_session(sql: Sql, session: str, user: str | None) -> None:
    """It holds the name's lock until the commit, so of two who begin a session at once the second sees the first."""
    sql("SELECT {lock_name} FROM (SELECT CAST(? AS TEXT) AS name) AS own", f"session:{session}")
    for (owner,) in sql("SELECT user_id FROM planrail_runs WHERE session = ? ORDER BY number LIMIT 1", session):
        if owner != (user or ""):
            raise foreign_session(session, owner or None, user)


def foreign_session(session: str, owner: str | None, user: str | None) -> ForeignSession:
    """It never names the owner."""
    name = f"The session {clip(session, 80)!r}"
    if user is None:
        return ForeignSession(f"{name} belongs to a user. Say which user is calling, or choose another session.")
    if owner is None:
        return ForeignSession(f"{name} was begun with no user, so no user can continue it. Choose another session.")
    return ForeignSession(f"{name} belongs to another user. Choose another session.")
