"""Questions as interrupts."""

from typing import Any

from ag_ui import core

from planrail._json import to_data
from planrail.events import QuestionAsked
from planrail.questions.kinds import (
    Approval,
    FormToFill,
    UnknownOutcome,
    subject_of,
)
from planrail.questions.rendering import how_to_answer, in_full, sample_answers
from planrail.results import Question

_REASONS = {"approve": "tool_call", "plan": "confirmation"}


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
