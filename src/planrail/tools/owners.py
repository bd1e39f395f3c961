"""For whom a tool is being called, so that a tool which many runs share can keep their state apart."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from planrail.events import RunStarted

_owner: ContextVar[Hashable | None] = ContextVar("planrail_owner", default=None)


@contextmanager
def on_behalf_of(started: RunStarted) -> Iterator[None]:
    token = _owner.set(_owner_of(started))
    try:
        yield
    finally:
        with suppress(ValueError):  # An abandoned coroutine is closed in another context.
            _owner.reset(token)


def current_owner() -> Hashable | None:
    """Equal for two calls only if they are known to be for the same person. `None` outside a run."""
    return _owner.get()


def _owner_of(started: RunStarted) -> Hashable:
    if started.user:
        return "user", started.user
    if started.session:
        return "session", started.session
    return "run", started.run_id, started.time
