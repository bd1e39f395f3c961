"""Questions as interrupts, and the entries of a `resume` as their answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ag_ui import core

from planrail._json import to_data
from planrail._text import clip
from planrail.ag_ui.inputs import Task
from planrail.errors import UsageError
from planrail.events import Event, QuestionAnswered, QuestionAsked
from planrail.journal import RunView
from planrail.questions.answers import parse_answer
from planrail.questions.kinds import (
    Approval,
    CallApproval,
    FormToFill,
    Guess,
    StepReview,
    UnknownOutcome,
    subject_of,
)
from planrail.questions.rendering import how_to_answer, in_full, sample_answers
from planrail.results import Question, Reject

_REASONS = {"approve": "tool_call", "plan": "confirmation"}


class BadResume(UsageError):
    """A `resume` that cannot be acted on. None of it was stored."""


def interrupt_id(asked: QuestionAsked) -> str:
    """A question that is asked again keeps its id, so an interrupt is named for the event that asked."""
    return f"{asked.run_id}:question:{asked.seq}"


def interrupt_for(asked: QuestionAsked, call_id: str | None) -> core.Interrupt:
    question = asked.question
    return core.Interrupt(
        id=interrupt_id(asked),
        reason=_REASONS.get(question.kind, "input_required"),
        message=in_full(question),
        tool_call_id=call_id,
        response_schema=_schema_of(question),
        metadata={"question": to_data(question)},
    )


def _schema_of(question: Question) -> dict[str, Any] | None:
    subject = subject_of(question)
    if isinstance(subject, FormToFill):
        return subject.schema
    if isinstance(subject, UnknownOutcome):
        return {"type": "string", "enum": list(sample_answers(question))}
    if isinstance(subject, Approval):
        return {"type": ["boolean", "string", "object"], "description": how_to_answer(question)}
    return None


@dataclass
class Resume:
    """What a request's entries come to, for a run as it stands."""

    answers: dict[str, Any] = field(default_factory=dict)
    """The new ones, by question id."""
    declined: list[Question] = field(default_factory=list)
    """The open questions that the user has dismissed."""

    @property
    def ends_the_run(self) -> bool:
        """Whether a question was dismissed that takes no "no"."""
        kinds = Approval | Guess | StepReview | FormToFill
        return not all(isinstance(subject_of(question), kinds) for question in self.declined)


def read_resume(
    entries: Sequence[core.ResumeEntry], results: Mapping[str, Any], events: Sequence[Event], *, is_latest: bool
) -> Resume:
    """Check entries against a run's events. `results` stand in for missing payloads, by the interrupt's id."""
    view = RunView.fold(events)
    asked = {interrupt_id(event): event for event in events if isinstance(event, QuestionAsked)}
    answered = {event.key: event for event in events if isinstance(event, QuestionAnswered)}
    latest = {event.question.id: event for event in asked.values()}
    open_keys = {latest[question.id].key for question in view.questions if is_latest} - answered.keys()
    if len({entry.interrupt_id for entry in entries}) < len(entries):
        raise BadResume("The resume names an interrupt twice. Send one entry for each.")
    resume = Resume()
    for entry in entries:
        if (event := asked.get(entry.interrupt_id)) is None:
            raise unknown(entry)
        question = event.question
        if entry.status == "cancelled":
            resume.declined += [question] if event.key in open_keys else []
            continue
        answer = _answer_in(entry, results.get(entry.interrupt_id), question)
        if event.key in open_keys:
            resume.answers[question.id] = answer
        elif not _is_same(question, answer, answered.get(event.key)):
            raise BadResume(
                f"The interrupt {entry.interrupt_id!r} was answered otherwise or withdrawn, so this answer was not "
                "used. Send it with the status 'cancelled' to see where the thread stands."
            )
    return resume


def unknown(entry: core.ResumeEntry) -> BadResume:
    return BadResume(f"This thread has no interrupt {clip(entry.interrupt_id, 60)!r}. Check the id and the threadId.")


def is_a_copy(task: Task, events: Sequence[Event], resume: Resume) -> bool:
    """Whether a message only shows the run's request or an answer to it, as some front ends add one to do."""
    view = RunView.fold(events)
    if task.images or task.documents:
        return False
    if task.text == view.started.task:
        return True
    given = {name: parse_answer(view.asked[name], answer).value for name, answer in resume.answers.items()}
    given |= {question.id: False for question in resume.declined}
    for name, value in (view.answers | given).items():
        try:
            said = parse_answer(view.asked[name], task.text)
        except UsageError:
            continue
        if said.value == value and not said.reason:
            return True
    return False


def _answer_in(entry: core.ResumeEntry, result: Any, question: Question) -> Any:
    answer = result if entry.payload is None else entry.payload
    if answer is None:
        raise BadResume(f"The interrupt {entry.interrupt_id!r} is resolved with no payload. Send the answer as that.")
    answer = _from_verdict(answer, question)
    try:
        parse_answer(question, answer)
    except UsageError as error:
        raise BadResume(str(error)) from None
    return answer


def _from_verdict(payload: Any, question: Question) -> Any:
    """AG-UI's usual `{"approved": false}` would otherwise be read as an edit of the call, which approves it."""
    subject = subject_of(question)
    if not (isinstance(subject, Approval | Guess | StepReview) and isinstance(payload, dict) and "approved" in payload):
        return payload
    if isinstance(subject, CallApproval) and "approved" in subject.call.args:
        raise BadResume('The call has an argument "approved". Send true, false, or an edit as {"args": {...}}.')
    if not isinstance(payload["approved"], bool):
        raise BadResume('"approved" must be true or false. Send one of those.')
    if payload["approved"]:
        return payload.get("editedArgs") or True
    return Reject(payload["reason"]) if payload.get("reason") and not isinstance(subject, StepReview) else False


def _is_same(question: Question, answer: Any, stored: QuestionAnswered | None) -> bool:
    return stored is not None and parse_answer(question, answer).value == stored.answer
