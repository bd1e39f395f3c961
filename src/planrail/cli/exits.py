"""The one place where errors become a message and an exit status."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from planrail._text import printable
from planrail.errors import PlanrailError, RunNotFound, UsageError

FAILED = 1
WRONG_USAGE = 2
WAITING = 3


def exit_status(status: str) -> int:
    """The exit status for a run that ended with this status."""
    return {"completed": 0, "waiting": WAITING}.get(status, FAILED)


def note(text: str) -> None:
    """Print a line for the person, on stderr and with control codes made harmless."""
    print(printable(text), file=sys.stderr, flush=True)


def explain(error: BaseException) -> str:
    """An error as one message."""
    from planrail._threads import first_error

    error = first_error(error)
    if isinstance(error, PlanrailError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return f"Unexpected {type(error).__name__}: {error}. Set PLANRAIL_DEBUG=1 to see the traceback."


@contextmanager
def clear_errors() -> Iterator[None]:
    """Leave with one message and the right status in place of a traceback."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Cron's locale is often plain ASCII, although whatever reads its output takes UTF-8.
            stream.reconfigure(encoding="utf-8" if stream.encoding == "ascii" else None, errors="backslashreplace")
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        if os.environ.get("PLANRAIL_DEBUG"):
            raise
        note(f"Error: {explain(error)}")
        sys.exit(WRONG_USAGE if isinstance(error, UsageError | RunNotFound) else FAILED)
