"""Questions and answers as the journal stores them: their ids, and which answers each kind takes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from planrail._json import digest, jsonable
from planrail._phrases import phrase
from planrail._text import clip, is_chinese
from planrail.conversation import describe_call
from planrail.errors import PlanError, UsageError
from planrail.events import Event, QuestionAnswered, QuestionAsked, RunStarted, ToolFinished, ToolStarted
from planrail.journal.ledger import OUTCOMES, Ledger
from planrail.journal.view import RunState, RunView
from planrail.plans import Plan
from planrail.results import YES_OR_NO, Question, Reject, takes_a_value


class AlreadyAnswered(UsageError):
    """A question has another answer than the one now given."""


def question_id(run_id: str, key: str) -> str:
    return f"q{digest([run_id, key])[:7]}"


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
        key = f"{write.key}/outcome#{attempts[write.key] - 1}"
        if passed.isdisjoint({key, write.key}):
            text = phrase("outcome", is_chinese(started.task), call=describe_call(write.tool, write.args))
            data = {"tool": write.tool, "args": write.args}
            question = Question(question_id(write.run_id, key), "outcome", text, data)
            questions.append(QuestionAsked(key=key, question=question))
    return questions


def open_questions(events: Sequence[Event], view: RunView, status: RunState) -> list[QuestionAsked]:
    """What a person has to settle, given the run's fold and status. After a crash, that is more than it has asked."""
    waiting = {question.id for question in view.questions}
    latest = {e.question.id: e for e in events if isinstance(e, QuestionAsked) and e.question.id in waiting}
    return [*latest.values(), *(outcome_questions(events) if status == "interrupted" else ())]


def answer_events(events: Sequence[Event], answers: Mapping[str, Any]) -> list[Event]:
    """What to append for the answers that are new. Raises `UsageError` if any of them does not fit."""
    view = RunView.fold(events)
    unasked = {each.question.id: each for each in outcome_questions(events)}
    asked = {event.question.id: event for event in events if isinstance(event, QuestionAsked)} | unasked
    new: list[Event] = []
    for name, answer in answers.items():
        if name not in asked:
            open_ids = ", ".join([*(question.id for question in view.questions), *unasked]) or "none"
            raise UsageError(f"The run has no question {name!r}. Its open questions: {open_ids}.")
        if answer is None:
            continue
        answered = answer_to(asked[name], answer)
        if name not in view.answers:
            new += [unasked[name], answered] if name in unasked else [answered]
        elif view.answers[name] != answered.answer:
            raise AlreadyAnswered(f"The question {name!r} has another answer already. To change it, fork the run.")
    return new


def checked_answers(events: Sequence[Event], answers: Mapping[str, Any]) -> dict[str, Any]:
    """The answers that are new. Raises `UsageError` if any of them does not fit."""
    new = [event.question_id for event in answer_events(events, answers) if isinstance(event, QuestionAnswered)]
    return {name: answers[name] for name in new}


def answer_to(asked: QuestionAsked, answer: Any) -> QuestionAnswered:
    answer, reason = checked_answer(asked.question, answer), ""
    if isinstance(answer, Reject):
        answer, reason = False, jsonable(answer.reason.strip())
    return QuestionAnswered(key=asked.key, question_id=asked.question.id, answer=answer, reason=reason)


def checked_answer(question: Question, answer: Any) -> Any:
    word = answer.strip().lower() if isinstance(answer, str) else None
    if question.kind == "outcome":
        if word in OUTCOMES:
            return word
        raise _misfit(question, answer, '"done", "retry" or "skip"')
    is_refusal = isinstance(answer, Reject) or (isinstance(answer, Mapping) and answer.keys() == {"reject"})
    if question.kind == "value" and "guess" not in question.data and not (is_refusal and "form" in question.data):
        if isinstance(answer, Reject):
            raise _misfit(question, answer, "the value that it asks for")
        return jsonable(answer)
    if isinstance(answer, Mapping) and answer.keys() == {"reject"} and "reject" not in question.data.get("args", {}):
        answer = Reject(answer["reject"])
    if isinstance(answer, Reject):
        if not isinstance(answer.reason, str):
            raise _misfit(question, answer, "the reason as text")
        return answer
    if isinstance(answer, bool) or word in YES_OR_NO:
        return YES_OR_NO.get(word or "", answer)
    if question.kind == "value" or (takes_a_value(question) and isinstance(answer, str | int | float)):
        return jsonable(answer)
    if "program" in question.data:
        raise _misfit(question, answer, "True, False or a Reject that says what to change. A program cannot be edited")
    if question.kind == "plan":
        try:
            return Plan.parse(answer).to_dict()
        except PlanError as error:
            wanted = f"True, False, a Reject or an edited plan. {str(error).rstrip('.')}"
            raise _misfit(question, answer, wanted) from error
    if not isinstance(answer, Mapping):
        raise _misfit(question, answer, "True, False, a Reject or a mapping of the arguments to change")
    # The question's own `data`, edited, is an answer too.
    wrapped = isinstance(answer.get("args"), Mapping) and "args" not in question.data.get("args", {})
    return jsonable(dict(answer["args"] if wrapped else answer))


def answer_in_words(text: str) -> bool | Reject | None:
    """A typed "yes", "no" or "no: the reason", or `None` for anything else."""
    word, _, reason = text.replace("：", ":", 1).partition(":")
    answer = YES_OR_NO.get(word.strip().rstrip(".!。！").lower())
    if not reason.strip():
        return answer
    return Reject(text[len(word) + 1 :].strip()) if answer is False else None


def _misfit(question: Question, answer: Any, wanted: str) -> UsageError:
    return UsageError(f"{clip(repr(answer), 60)} does not answer the question {question.id!r}. Give {wanted}.")
