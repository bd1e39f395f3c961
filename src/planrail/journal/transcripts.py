"""A turn as its model saw it, read back from its stored requests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from planrail import _keys
from planrail import events as ev
from planrail._json import as_text
from planrail.conversation import Transcript
from planrail.journal.requests import RequestReader
from planrail.messages import Message


@dataclass(frozen=True)
class AsSent:
    """A turn's conversation, as a later turn is to see it."""

    sent: list[Message]
    """Its last request, from the user's own message on."""
    rest: list[Message]
    """The plain record of all that the model had not been shown by then, and the answer."""
    digests: frozenset[str]
    """Those of the messages that the turn has stored."""


def as_sent(events: Sequence[ev.Event]) -> AsSent | None:
    """`None` for a turn that was no conversation with a model, as a plan is not, or whose requests are not stored.

    So it is too once a write has been undone, since a result that still says "booked" would mislead.
    """
    started = events[0]
    assert isinstance(started, ev.RunStarted)
    reader = RequestReader(events)
    last = reader.last_of_conversation
    if last is None or any(isinstance(event, ev.WriteUndone) for event in events):
        return None
    if not (sent := reader.own_messages(last)):
        return None
    # A stored request has only digests of pictures. Those of tools are attached again by their markers.
    sent = [replace(each, images=(), documents=()) if each.images or each.documents else each for each in sent]
    sent[0] = replace(sent[0], images=started.images, documents=started.documents)
    _, *rest = Transcript().of(started, _not_shown(events[1:], sent[1:], last.seq), bare_programs=True)
    return AsSent(sent, rest, reader.digests)


def _not_shown(events: Sequence[ev.Event], work: Sequence[Message], until: int) -> list[ev.Event]:
    """The events, less those before the seq `until` that these messages tell of."""
    answered = {message.call_id for message in work if message.role == "tool"}
    said = "\n".join(message.content for message in work if message.role == "assistant")
    heard = "\n".join(message.content for message in work if message.role != "assistant")
    taken_over = max((event.seq for event in events if _is_handoff(event) and event.seq < until), default=0)
    shown: set[str] = set()
    shown_answers: set[str] = set()
    for event in events:
        match event:
            case _ if not 0 < event.seq < until:
                continue
            case ev.ToolFinished() | ev.ProgramStarted() if event.seq < taken_over:
                shown.add(event.key)  # The request of the agent that took over lists what the others did.
            case ev.ToolFinished() if event.call_id in answered:
                shown.add(event.key)
            case ev.ProgramStarted() if event.own_source.strip() in said:
                shown.add(event.key)
            case ev.QuestionAnswered() if as_text(event.answer) in heard:
                shown_answers.add(event.key)

    def is_shown(event: ev.Event) -> bool:
        match event:
            case ev.ToolFinished() | ev.ProgramStarted() | ev.ProgramEnded():
                return event.key in shown or not shown.isdisjoint(_keys.ancestors(event.key))
            case ev.QuestionAsked() | ev.QuestionAnswered():
                return event.key in shown_answers
            case ev.Steered():
                return event.seq < until and any(each.role == "user" and each.content == event.text for each in work)
        return False

    return [event for event in events if not is_shown(event)]


def _is_handoff(event: ev.Event) -> bool:
    return isinstance(event, ev.SpeakerChanged) and event.cause == "transfer" and not _keys.parent(event.key)
