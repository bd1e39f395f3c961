"""Questions and answers as the journal stores them: their ids, which are open, and the events of an answer."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from planrail import _keys
from planrail._json import digest
from planrail._phrases import Phrases, phrase
from planrail._text import is_chinese
from planrail.conversation import describe_call
from planrail.errors import RunConflict, UsageError
from planrail.events import Event, QuestionAnswered, QuestionAsked, RunStarted, ToolFinished, ToolStarted
from planrail.journal.ledger import Ledger
from planrail.journal.view import RunState, RunView
from planrail.questions.answers import parse_answer
from planrail.questions.kinds import CallApproval, ShownCall, UnknownOutcome, can_approve_in_advance, subject_of
from planrail.results import Question


class AlreadyAnswered(UsageError):
    """A question has another answer than the one now given."""


def question_id(run_id: str, key: str) -> str:
    return f"q{digest([run_id, key])[:7]}"


def version_of(asked: QuestionAsked) -> str:
    """Tells this asking from any other under the same id, such as the one that follows an edit that was refused."""
    return digest([asked.key, asked.question.text, asked.question.data])[:16]


def require_as_seen(events: Sequence[Event], seen: Mapping[str, str]) -> None:
    """Raise `RunConflict` if a question was withdrawn, or is no longer the version that a person saw."""
    if not seen:
        return
    asked = {
        each.question.id: each for each in (*events, *outcome_questions(events)) if isinstance(each, QuestionAsked)
    }
    withdrawn = {event.key for event in events if isinstance(event, QuestionAnswered) and event.withdrawn}
    for name, version in seen.items():
        if name not in asked or version_of(asked[name]) != version:
            raise RunConflict(f"The question {name!r} is not the one that you saw. Read the run's questions again.")
        if asked[name].key in withdrawn:
            raise RunConflict(f"A newer message has withdrawn the question {name!r}. Read the run's questions again.")


def outcome_questions(events: Sequence[Event]) -> list[QuestionAsked]:
    """What a resume would ask about the writes that were under way when the run's last attempt stopped."""
    started = events[0]
    assert isinstance(started, RunStarted)
    intents = [event for event in events if isinstance(event, ToolStarted)]
    attempts = Counter(intent.key for intent in intents)
    passed = {event.key for event in events if isinstance(event, QuestionAsked | ToolFinished)}
    passed |= {intent.key for intent in intents if intent.idempotent}
    questions = []
    for write in Ledger.fold(events):
        key = _keys.outcome(write.key, attempts[write.key])
        if passed.isdisjoint({key, write.key}):
            text = phrase("outcome", is_chinese(started.task), call=describe_call(write.tool, write.args))
            data = UnknownOutcome(ShownCall(write.tool, write.args)).to_data()
            question = Question(question_id(write.run_id, key), "outcome", text, data)
            questions.append(QuestionAsked(key=key, question=question))
    return questions


def open_questions(events: Sequence[Event], view: RunView, status: RunState) -> list[QuestionAsked]:
    """What a person has to settle, given the run's fold and status. After a crash, that is more than it has asked."""
    waiting = {question.id for question in view.questions}
    latest = {e.question.id: e for e in events if isinstance(e, QuestionAsked) and e.question.id in waiting}
    return [*latest.values(), *(outcome_questions(events) if status == "interrupted" else ())]


def answer_events(events: Sequence[Event], answers: Mapping[str, Any]) -> list[Event]:
    """What to append for the answers that are new. Raises `UsageError` if any of them does not fit.

    An answer to an approval that a steer has withdrawn comes too late, and is left out.
    """
    view = RunView.fold(events)
    say = Phrases.for_task(view.started.task)
    unasked = {each.question.id: each for each in outcome_questions(events)}
    asked = {event.question.id: event for event in events if isinstance(event, QuestionAsked)} | unasked
    withdrawn = {event.question_id for event in events if isinstance(event, QuestionAnswered) and event.withdrawn}
    stored = {event.question_id: event for event in events if isinstance(event, QuestionAnswered)}
    standing = {_tool_of(asked[name]) for name, answered in stored.items() if answered.always and name in asked}
    new: list[Event] = []
    for name, answer in answers.items():
        if name not in asked:
            open_ids = ", ".join([*(question.id for question in view.questions), *unasked]) or "none"
            raise UsageError(f"The run has no question {name!r}. Its open questions: {open_ids}.")
        if answer is None or name in withdrawn:
            continue
        answered = answer_to(asked[name], answer, say)
        if name not in view.answers:
            new += [unasked[name], answered] if name in unasked else [answered]
        elif not _says_the_same(stored[name], answered) or (answered.always and _tool_of(asked[name]) not in standing):
            raise AlreadyAnswered(f"The question {name!r} has another answer already. To change it, fork the run.")
    given = {event.question_id: event for event in new if isinstance(event, QuestionAnswered)}
    always = {_tool_of(asked[name]) for name, answered in given.items() if answered.always} - {None}
    for question in view.questions if always else ():
        if question.id not in given and _tool_of(asked[question.id]) in always and can_approve_in_advance(question):
            new.append(answer_to(asked[question.id], True, say))
    return new


def checked_answers(events: Sequence[Event], answers: Mapping[str, Any]) -> dict[str, Any]:
    """The answers that are new. Raises `UsageError` if any of them does not fit."""
    new = {event.question_id for event in answer_events(events, answers) if isinstance(event, QuestionAnswered)}
    return {name: answer for name, answer in answers.items() if name in new}


def answer_to(asked: QuestionAsked, given: Any, say: Phrases) -> QuestionAnswered:
    answer = parse_answer(asked.question, given, say)
    return QuestionAnswered(
        key=asked.key, question_id=asked.question.id, answer=answer.value, reason=answer.reason, always=answer.always
    )


def _says_the_same(first: QuestionAnswered, second: QuestionAnswered) -> bool:
    return (first.answer, first.reason) == (second.answer, second.reason)


def _tool_of(asked: QuestionAsked) -> tuple[str, str] | None:
    """The owner and name of the tool whose call the runtime asks to have approved."""
    subject = subject_of(asked.question)
    if isinstance(subject, CallApproval) and _keys.is_approval(asked.key):
        return subject.owner, subject.call.tool
    return None
