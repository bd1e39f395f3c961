"""What an attempt has in flight: calls that run or wait, and open questions. None of it is stored."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable

from planrail.results import Question
from planrail.runtime.concurrency import Gate

Ask = Callable[[Question], object]


class CallsUnderWay:
    def __init__(self) -> None:
        self.gate = Gate()
        self.running: dict[str, asyncio.Future[None]] = {}
        """By fingerprint, so that an identical call waits for the first."""
        self.held: set[str] = set()
        """The fingerprints of calls that wait for an answer."""
        self.settling: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        """By `Write.id`, so that one call at a time asks what became of it."""

    def after_pause(self) -> None:
        """The calls that waited are replayed, perhaps on another event loop."""
        self.held.clear()
        self.settling.clear()


class Asking:
    def __init__(self, ask: Ask | None) -> None:
        self.ask = ask
        """Answers in this process. Without it, a question makes the run wait."""
        self.lock = asyncio.Lock()
        self.open: dict[str, Question] = {}
        """The questions that the run waits for, by key."""
        self.before_pause: list[Callable[[], Awaitable[None]]] = []
        """What the code under way would do on a `Waiting`, which does not reach it if the run pauses."""
        self.changed_defaults: dict[tuple[str, str], object] = {}
        """By tool and parameter, the new defaults that have put an approval out of date."""

    def after_pause(self, ask: Ask | None) -> None:
        """The questions that are still open are asked again, perhaps on another event loop."""
        self.ask = ask
        self.lock = asyncio.Lock()
        self.open.clear()
