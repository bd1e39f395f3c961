"""A session is a chain of runs. Each turn reads the earlier ones from the journal, so nothing is stored twice."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeGuard

from planrail import events as ev
from planrail._json import as_text
from planrail.errors import RunNotFound
from planrail.journal import Journal
from planrail.messages import Message
from planrail.runtime.views import describe_calls

REMEMBERED_TURNS = 50
_RESULT_CHARS_PER_TURN = 3000


@dataclass(frozen=True)
class Turn:
    events: list[ev.Event]

    @property
    def answer(self) -> str:
        ended = next((event for event in reversed(self.events) if isinstance(event, ev.RunEnded)), None)
        if ended is None:
            return "(No answer: this turn was interrupted.)"
        if ended.questions:
            return "\n".join(question.text for question in ended.questions)
        return as_text(ended.output) if ended.output not in (None, "") else f"(No answer: {ended.error})"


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
    """Two messages a turn. Results follow the request as text, which any model accepts, whichever made the calls."""
    messages = []
    for turn in turns:
        started = turn.events[0]
        assert isinstance(started, ev.RunStarted)
        calls = [e for e in turn.events if isinstance(e, ev.ToolFinished) and (e.ran or e.error == "refused")]
        said = [f"The user added: {as_text(e.answer)}" for e in turn.events if _is_spoken_answer(e)]
        results = [f"[Calls made for this request]\n{describe_calls(calls, _RESULT_CHARS_PER_TURN)}"] if calls else []
        request = "\n\n".join([started.task, *said, *results])
        messages.append(Message("user", request, images=started.images, documents=started.documents))
        messages.append(Message("assistant", turn.answer))
    return messages


def _is_spoken_answer(event: ev.Event) -> TypeGuard[ev.QuestionAnswered]:
    return isinstance(event, ev.QuestionAnswered) and isinstance(event.answer, str) and "/outcome#" not in event.key
