"""A session is a chain of runs. Each turn reads the earlier ones from the journal, so nothing is stored twice."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

from planrail import events as ev
from planrail._text import clip
from planrail.conversation import answer_of, conversation_of
from planrail.errors import RunNotFound
from planrail.journal import Journal, RunView
from planrail.messages import Message
from planrail.results import Result
from planrail.tools.pictures import markers_in

REMEMBERED_TURNS = 50
_RESULT_CHARS_PER_TURN = 3000


@dataclass(frozen=True)
class Turn:
    events: list[ev.Event]

    @property
    def answer(self) -> str:
        return answer_of(self.events)


async def earlier_ids(journal: Journal, session: str | None) -> tuple[str, ...]:
    if session is None:
        return ()
    return tuple(run.id for run in reversed(await journal.runs(session=session, limit=REMEMBERED_TURNS)))


async def load_turns(journal: Journal, ids: Sequence[str]) -> list[Turn]:
    turns = []
    for run_id in ids:
        with suppress(RunNotFound):  # A deleted turn is forgotten.
            turns.append(Turn(await journal.events(run_id)))
    return turns


def history_of(turns: Sequence[Turn]) -> list[Message]:
    return conversation_of(turn.events for turn in turns)


def with_history(result: Result, started: ev.RunStarted, history: Sequence[Message]) -> Result:
    """A turn's result, with the session's earlier turns in its `messages`."""
    return result if started.history else replace(result, messages=[*history, *result.messages])


async def stored_result(journal: Journal, events: Sequence[ev.Event]) -> Result:
    """The result of a run that is over or waits."""
    view = RunView.fold(events)
    result = view.result
    assert result is not None
    return with_history(result, view.started, history_of(await load_turns(journal, view.started.earlier)))


def shown_history(messages: Sequence[Message]) -> tuple[Message, ...]:
    """Earlier turns as a model sees them: the results of each share a fixed room."""
    shown = list(messages)
    turns = [0, *(at for at, message in enumerate(shown) if message.role == "user"), len(shown)]
    for start, end in pairwise(turns):
        results = [at for at in range(start, end) if shown[at].role == "tool"]
        for at in results:
            text, room = shown[at].content, max(_RESULT_CHARS_PER_TURN // len(results), 200)
            # A picture with a marker is attached when the request is sent, if there is room for it.
            pictures = () if markers_in(text) else shown[at].images
            shown[at] = replace(shown[at], content=clip(text, room) + "".join(markers_in(text[room:])), images=pictures)
    return tuple(shown)
