"""The one parser of answers, whether they come from code, a keyboard or another program."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from planrail._json import jsonable
from planrail._phrases import Phrases
from planrail._text import clip
from planrail.errors import PlanError, UsageError
from planrail.plans import Plan
from planrail.questions.kinds import (
    BatchApproval,
    CallApproval,
    FormToFill,
    Guess,
    OpenQuestion,
    PlanApproval,
    StepReview,
    Subject,
    UnknownOutcome,
    calls_in,
    marked,
    subject_of,
)
from planrail.results import YES_OR_NO, Question, Reject

ALWAYS = "always"

_ENGLISH = Phrases()
_ALWAYS_WORDS = (ALWAYS, "总是", "始终")
_OUTCOME_WORDS = {
    **dict.fromkeys(("done", "d", "已生效"), "done"),
    **dict.fromkeys(("retry", "r", "重试"), "retry"),
    **dict.fromkeys(("skip", "s", "跳过"), "skip"),
}
_CANCEL_WORDS = ("cancel", "取消")
"""To "Cancel the order?" these may mean yes, so they are not in `YES_OR_NO`. Here a no is the safe reading."""
_WANTED: dict[type, str] = {
    CallApproval: "wanted_for_call",
    PlanApproval: "wanted_for_plan",
    BatchApproval: "wanted_for_batch",
    UnknownOutcome: "wanted_for_outcome",
}


@dataclass(frozen=True)
class Answer:
    """An answer as the journal stores it."""

    value: Any
    reason: str = ""
    """Why the user said no."""
    always: bool = False
    """Whether a yes also holds for the tool's later calls."""


class _Misfit(Exception):
    """The answer is not one that its question takes. It may say why, by the key of a phrase."""

    def __init__(self, why: str = "", **values: object) -> None:
        self.why = why
        self.values = values


def parse_answer(question: Question, given: Any, say: Phrases = _ENGLISH) -> Answer:
    """What was meant by an answer to this question. Raises `UsageError` if it is no answer to it."""
    subject = subject_of(question)
    try:
        return _parse(subject, given)
    except _Misfit as misfit:
        wanted = say(_WANTED.get(type(subject), "wanted_value"))
        why = say(misfit.why, **misfit.values) if misfit.why else ""
        problem = say("misfit", given=clip(repr(given), 60), id=repr(question.id), wanted=wanted, why=why)
        raise UsageError(problem.strip()) from None


def answer_in_words(text: str) -> bool | Reject | None:
    """A typed "yes", "no" or "no: the reason", or `None` for anything else."""
    word, _, reason = text.replace("：", ":", 1).partition(":")
    answer = False if _word(word) in _CANCEL_WORDS else YES_OR_NO.get(_word(word))
    if not reason.strip():
        return answer
    return Reject(text[len(word) + 1 :].strip()) if answer is False else None


def _parse(subject: Subject, given: Any) -> Answer:
    if isinstance(subject, UnknownOutcome):
        if _word(given) not in _OUTCOME_WORDS:
            raise _Misfit
        return Answer(_OUTCOME_WORDS[_word(given)])
    if isinstance(subject, OpenQuestion | StepReview):
        if isinstance(given, Reject):
            raise _Misfit
        return Answer(jsonable(given))
    if isinstance(given, str) and not isinstance(subject, FormToFill):
        if isinstance(subject, CallApproval) and _word(given) in _ALWAYS_WORDS:
            return Answer(True, always=True)
        given = _from_text(subject, given)
    if refusal := _refusal(subject, given):
        return refusal
    if isinstance(subject, CallApproval | Guess) and _is_empty(subject, given):
        raise _Misfit("misfit_empty")
    if isinstance(given, bool) or isinstance(subject, Guess | FormToFill):
        return Answer(jsonable(given))
    if isinstance(subject, CallApproval):
        return Answer(_edited_call(subject, given))
    if isinstance(subject, PlanApproval):
        return Answer(_edited_plan(given))
    raise _Misfit("misfit_batch" if subject.program is None else "misfit_program")


def _from_text(subject: Subject, text: str) -> Any:
    """A yes, a no or an edit in JSON. Text that replaces text stays as it is, so that "007" is not 7."""
    if (said := answer_in_words(text)) is not None:
        return said
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        return text
    if isinstance(subject, Guess):
        return text if isinstance(subject.guess, str) else parsed
    replaces_text = any(isinstance(each.value, str) for call in calls_in(subject) for each in marked(call.sources))
    return text if replaces_text and not isinstance(parsed, dict) else parsed


def _refusal(subject: Subject, given: Any) -> Answer | None:
    """A no with its reason. `{"reject": ...}` is one, unless the call has an argument of that name."""
    is_an_argument = isinstance(subject, CallApproval | Guess) and "reject" in subject.call.args
    if isinstance(given, Mapping) and given.keys() == {"reject"} and not is_an_argument:
        given = Reject(given["reject"])
    if not isinstance(given, Reject):
        return None
    if not isinstance(given.reason, str):
        raise _Misfit("misfit_reason")
    return Answer(False, jsonable(given.reason.strip()))


def _is_empty(subject: CallApproval | Guess, given: Any) -> bool:
    """A form with nothing filled in sends this. As an edit that changes nothing, it would be a yes."""
    is_empty_wrapper = given == {"args": {}} and bool(subject.call.args) and "args" not in subject.call.args
    return given == {} or is_empty_wrapper


def _edited_call(subject: CallApproval, given: Any) -> Any:
    if subject.takes_a_value and isinstance(given, str | int | float):
        return jsonable(given)
    if not isinstance(given, Mapping):
        raise _Misfit
    # The question's own `data`, edited, is an answer too.
    is_wrapped = isinstance(given.get("args"), Mapping) and "args" not in subject.call.args
    return jsonable(dict(given["args"] if is_wrapped else given))


def _edited_plan(given: Any) -> dict[str, Any]:
    try:
        return Plan.parse(given).to_dict()
    except PlanError as error:
        raise _Misfit("bad_edit", problem=error) from error


def _word(given: Any) -> str:
    return given.strip().rstrip(".!。！").lower() if isinstance(given, str) else ""
