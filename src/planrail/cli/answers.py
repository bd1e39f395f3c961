"""What a typed reply or an `--answer` means for a question."""

from collections.abc import Sequence
from typing import Any

from planrail.cli.inputs import plan_with_inputs, read_value
from planrail.errors import UsageError
from planrail.results import YES_OR_NO, Question

EDIT = ("e", "edit", "编辑")
_OUTCOMES = {"d": "done", "done": "done", "已生效": "done", "r": "retry", "retry": "retry", "重试": "retry"}


def read_answer(question: Question, text: str) -> Any:
    """What a typed reply means for this question, or `None` if it is no answer to it."""
    text = text.strip()
    word = text.lower()
    if question.kind == "outcome":
        return _OUTCOMES.get(word)
    if question.kind == "value" and "guess" not in question.data:
        return text or None
    if word in YES_OR_NO:
        return YES_OR_NO[word]
    if question.kind == "value":
        is_text = isinstance(question.data["guess"], str)
        return (text if is_text else read_value(text)) if text else None
    edit = read_value(text)
    return edit if isinstance(edit, dict) else None


def answers_from_flags(questions: Sequence[Question], answers: Sequence[str]) -> dict[str, Any]:
    """Read each `--answer [ID=]VALUE`. The id may be left out when one question is open."""
    if answers and not questions:
        raise UsageError("The run has no open question. Leave out --answer.")
    read: dict[str, Any] = {}
    for text in answers:
        question = next((question for question in questions if text.startswith(question.id + "=")), None)
        if question:
            text = text.removeprefix(question.id + "=")
        elif len(questions) == 1:
            question = questions[0]
        else:
            raise UsageError(f"Write --answer ID=VALUE with one of the open ids: {', '.join(q.id for q in questions)}.")
        if question.id in read:
            raise UsageError(f"Question {question.id} is answered twice. Give one --answer for it.")
        read[question.id] = _flag_answer(question, text)
    return read


def _flag_answer(question: Question, text: str) -> Any:
    if question.kind == "plan" and text.startswith("@"):
        return plan_with_inputs(text[1:], ()).to_dict()
    if (answer := read_answer(question, text)) is not None:
        return answer
    expected = {
        "plan": "yes, no, or @FILE with an edited plan",
        "approve": "yes, no, or a JSON object of changed arguments",
        "outcome": "done or retry",
        "value": "the value",
    }
    raise UsageError(f"'{text}' does not answer question {question.id}. Give {expected[question.kind]}.")
