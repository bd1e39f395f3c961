"""For whom a tool is being called, so that a tool which many runs share can keep their state apart."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from planrail import _keys
from planrail.events import RunStarted

_run: ContextVar[RunStarted | None] = ContextVar("planrail_calling_run", default=None)
_call: ContextVar[str] = ContextVar("planrail_calling_key", default="")


@contextmanager
def on_behalf_of(started: RunStarted, call: str) -> Iterator[None]:
    """`call` is the key of the call that is being made."""
    token = _run.set(started)
    call_token = _call.set(call)
    try:
        yield
    finally:
        with suppress(ValueError):  # An abandoned coroutine is closed in another context.
            _run.reset(token)
            _call.reset(call_token)


def current_owner() -> Hashable | None:
    """Equal for two calls only if they are known to be for the same person. `None` outside a run."""
    started = _run.get()
    return _owner_of(started) if started else None


def is_code_calling() -> bool:
    """Whether the result goes to a program or a plan, which unlike a model cannot heed a note in it."""
    return _keys.is_read_by_code(_call.get())


def current_timezone() -> str | None:
    """The zone that the calling run was given."""
    started = _run.get()
    return started.timezone if started else None


def _owner_of(started: RunStarted) -> Hashable:
    if started.user:
        return "user", started.user
    if started.session:
        return "session", started.session
    return "run", started.run_id, started.time
