"""A thread as a browser holds it, beside the turns that the journal has of it."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from ag_ui import core

from planrail._json import digest
from planrail.ag_ui.transcript import ThreadTranscript
from planrail.errors import RunNotFound
from planrail.journal import Journal

MAX_RESTORED_CHARS = 5_000_000
"""Older turns are left off a restored screen. The client fails on an event of over 10 MB, and sends it all back."""

_KEEP_ACTIVITIES: core.Metadata = {"@ag-ui/client": {"authoritativeActivityTypes": []}}
"""A browser does not send its activities, so a snapshot lacks those of earlier turns and must not delete them."""


class Thread:
    """A browser's messages only say what is on its screen. No model or guard sees any but the user's newest."""

    def __init__(
        self, journal: Journal, session: str, user: str | None, turns: Sequence[str], messages: Sequence[core.Message]
    ) -> None:
        self.user = user
        self.turns = dict.fromkeys(turns)
        """The ids of the session's runs, oldest first."""
        self._journal = journal
        self._session = session
        self._messages = messages
        self._owners = {message.id: self._owner_of(message) for message in messages}
        self._shown = [message.id for message in messages]
        self._earlier: list[core.Message] | None = None
        self._rebuilt: dict[str, list[core.Message]] = {}

    @classmethod
    async def load(cls, journal: Journal, session: str, user: str | None, messages: Sequence[core.Message]) -> "Thread":
        runs = await journal.runs(session=session, user=user, limit=sys.maxsize)
        return cls(journal, session, user, [run.id for run in reversed(runs)], messages)

    @property
    def latest(self) -> str | None:
        return next(reversed(self.turns), None)

    def run_id_for(self, message: core.UserMessage) -> str:
        """The id follows from the message, so that sending it again finds its run."""
        content = message.content if isinstance(message.content, str) else message.model_dump()["content"]
        return digest([self._session, message.id, content])

    def add_turn(self, run_id: str, message: core.UserMessage) -> None:
        self.turns[run_id] = None
        self._owners[message.id] = run_id

    def unknown(self) -> list[core.Message]:
        """The messages after the last one that the journal knows."""
        return [*takewhile(lambda message: not self._owners[message.id], reversed(self._messages))][::-1]

    def requests(self) -> list[core.UserMessage]:
        """What the user has said since the agent last spoke, and no run has had."""
        last = takewhile(lambda message: message.role not in ("assistant", "tool"), reversed(self.unknown()))
        return [message for message in last if isinstance(message, core.UserMessage)][::-1]

    def holds(self, run_id: str) -> bool:
        return run_id in self._owners.values()

    async def transcript(self, run_id: str) -> ThreadTranscript:
        own = [message for message in self._messages if self._owners[message.id] == run_id]
        return ThreadTranscript(await self._journal.events(run_id, user=self.user), own)

    async def is_out_of_date(self, current: ThreadTranscript) -> bool:
        """Whether the screen has missed something, as after a lost connection or a turn in another tab."""
        held = self._by_turn()
        earlier = [run_id for run_id in self.turns if run_id != current.view.id]
        seen = [run_id for run_id in earlier if run_id in held]
        for run_id in seen:
            if run_id == seen[-1] or _is_unfinished(held[run_id]):
                await self._rebuild(run_id)
        if seen != earlier[len(earlier) - len(seen) :]:
            return True
        fresh = {**self._rebuilt, current.view.id: current.messages()}
        pairs = ((held.get(run_id, []), messages) for run_id, messages in fresh.items())
        return any(_gist(self._merged(old, new)) != _gist(old) for old, new in pairs)

    async def snapshots(self, current: ThreadTranscript) -> list[core.BaseEvent]:
        """The events that make the screen show the whole thread."""
        held = self._by_turn()
        is_first = self._earlier is None
        if self._earlier is None:
            self._earlier = await self._before(current.view.id, held)
        current.has_withdrawn = False
        messages = [*self._earlier, *self._merged(held.get(current.view.id, []), current.messages())]
        # The client adds what it lacks at the end, so whatever should come after that has to be taken away first.
        wanted = {message.id for message in messages}
        staying = [name for name in self._shown if name in wanted]
        pairs = zip((each for each in messages if each.role != "activity"), staying, strict=False)
        in_place: list[core.Message] = [message for message, _ in takewhile(lambda pair: pair[0].id == pair[1], pairs)]
        steps: list[list[core.Message]] = (
            [in_place, messages] if is_first and len(in_place) < len(staying) else [messages]
        )
        return [core.MessagesSnapshotEvent(messages=each, metadata=_KEEP_ACTIVITIES) for each in steps]

    async def _before(self, current: str, held: dict[str | None, list[core.Message]]) -> list[core.Message]:
        turns = []
        room = MAX_RESTORED_CHARS
        for run_id in reversed(self.turns):
            if run_id == current:
                continue
            if run_id not in held and room > 0:
                room -= sum(len(repr(message)) for message in await self._rebuild(run_id))
                if room < 0:
                    continue
            messages = held.get(run_id, [])
            turns.append(self._merged(messages, self._rebuilt[run_id]) if run_id in self._rebuilt else messages)
        return [*held.get(None, []), *(message for turn in reversed(turns) for message in turn)]

    async def _rebuild(self, run_id: str) -> list[core.Message]:
        with suppress(RunNotFound):  # Deleted since it was listed.
            transcript = await self.transcript(run_id)
            transcript.close()
            self._rebuilt[run_id] = transcript.messages()
        return self._rebuilt.get(run_id, [])

    def _owner_of(self, message: core.Message) -> str | None:
        name = message.tool_call_id if isinstance(message, core.ToolMessage) else message.id
        run_id = name.partition(":")[0]
        if run_id not in self.turns and isinstance(message, core.UserMessage):
            run_id = self.run_id_for(message)
        return run_id if run_id in self.turns else None

    def _by_turn(self) -> dict[str | None, list[core.Message]]:
        """The browser's messages. One of its own, such as a greeting, stays with the turn before it."""
        turns: dict[str | None, list[core.Message]] = {}
        run_id = None
        for message in self._messages:
            run_id = self._owners[message.id] or run_id
            turns.setdefault(run_id, []).append(message)
        return turns

    def _merged(self, held: Sequence[core.Message], fresh: Sequence[core.Message]) -> list[core.Message]:
        """A turn as the journal has it, in the browser's order and with the browser's own messages."""
        left = {message.id: message for message in fresh}
        kept = [left.pop(each.id, each) for each in held if each.id in left or not self._owners[each.id]]
        return [*kept, *left.values()]


def _is_unfinished(messages: Sequence[core.Message]) -> bool:
    calls = {call.id for each in messages if isinstance(each, core.AssistantMessage) for call in each.tool_calls or ()}
    return bool(calls - {each.tool_call_id for each in messages if isinstance(each, core.ToolMessage)})


def _gist(messages: Sequence[core.Message]) -> list[object]:
    """What a person sees of messages, less the activities, which a browser does not send."""
    return [
        (each.id, each.content or "", [call.function.arguments for call in getattr(each, "tool_calls", None) or ()])
        for each in messages
        if each.role != "activity"
    ]
