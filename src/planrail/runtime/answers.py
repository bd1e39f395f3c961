"""Which answers each kind of question takes."""

from collections.abc import Mapping, Sequence
from typing import Any

from planrail._json import jsonable
from planrail._text import clip
from planrail.errors import PlanError, UsageError
from planrail.events import Event
from planrail.journal import RunView
from planrail.plans import Plan
from planrail.results import YES_OR_NO, Question


def checked_answers(events: Sequence[Event], answers: Mapping[str, Any]) -> dict[str, Any]:
    """The answers that are new, as they are stored. Raises `UsageError` if any of them does not fit."""
    view = RunView.fold(events)
    checked = {}
    for question_id, answer in answers.items():
        if question_id not in view.asked:
            open_ids = ", ".join(question.id for question in view.questions) or "none"
            raise UsageError(f"The run has no question {question_id!r}. Its open questions: {open_ids}.")
        if answer is None:
            continue
        answer = checked_answer(view.asked[question_id], answer)
        if question_id not in view.answers:
            checked[question_id] = answer
        elif view.answers[question_id] != answer:
            raise UsageError(f"The question {question_id!r} has another answer already. To change it, fork the run.")
    return checked


def checked_answer(question: Question, answer: Any) -> Any:
    word = answer.strip().lower() if isinstance(answer, str) else None
    if question.kind == "value":
        return YES_OR_NO[word] if word in YES_OR_NO and "guess" in question.data else jsonable(answer)
    if question.kind == "outcome":
        if word in ("done", "retry"):
            return word
        raise _misfit(question, answer, '"done" or "retry"')
    if isinstance(answer, bool) or word in YES_OR_NO:
        return YES_OR_NO.get(word or "", answer)
    if question.kind == "plan":
        try:
            return Plan.parse(answer).to_dict()
        except PlanError as error:
            raise _misfit(question, answer, f"True, False or an edited plan. {str(error).rstrip('.')}") from error
    if not isinstance(answer, Mapping):
        raise _misfit(question, answer, "True, False or a mapping of the arguments to change")
    # The question's own `data`, edited, is an answer too.
    wrapped = isinstance(answer.get("args"), Mapping) and "args" not in question.data.get("args", {})
    return jsonable(dict(answer["args"] if wrapped else answer))


def _misfit(question: Question, answer: Any, wanted: str) -> UsageError:
    return UsageError(f"{clip(repr(answer), 60)} does not answer the question {question.id!r}. Give {wanted}.")
