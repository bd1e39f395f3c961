"""The entries of a `resume` as answers, each of which reaches only the question that its interrupt showed."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from ag_ui import core

from planrail._json import dumps
from planrail._phrases import Phrases
from planrail._text import clip
from planrail.ag_ui.inputs import Task
from planrail.ag_ui.interrupts import interrupt_id
from planrail.ag_ui.thread import Thread
from planrail.ag_ui.transcript import call_asked_about, call_id
from planrail.errors import RunConflict, UsageError
from planrail.events import Event, QuestionAnswered, QuestionAsked
from planrail.journal import RunView
from planrail.questions.answers import parse_answer
from planrail.questions.kinds import Approval, CallApproval, FormToFill, Guess, PlanApproval, StepReview, subject_of
from planrail.results import Question, Reject
from planrail.serving.runner import Runner

_PATIENCE_SECONDS = 10
_PAUSE_SECONDS = 0.05


class BadResume(UsageError):
    """A `resume` that cannot be acted on. None of it was stored."""


async def take_resume(
    runner: Runner, given: core.RunAgentInput, thread: Thread, tasks: dict[str, Task]
) -> dict[str, Task]:
    """Store the answers, and return those of the user's messages that are more than a copy of one."""
    for entry in given.resume or ():
        if _run_of(entry) not in thread.turns:
            raise _unknown(entry)
    # Only the latest turn can take an answer, so every other entry is checked before anything is stored.
    for run_id in sorted({*map(_run_of, given.resume or ())}, key=lambda each: each == thread.latest):
        deadline = monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                tasks = await _answer(runner, run_id, given, thread, tasks)
                break
            except RunConflict:  # Another request was quicker, so the entries have to be checked again.
                if monotonic() > deadline:
                    raise
                await asyncio.sleep(_PAUSE_SECONDS)
    return tasks


async def _answer(
    runner: Runner, run_id: str, given: core.RunAgentInput, thread: Thread, tasks: dict[str, Task]
) -> dict[str, Task]:
    journal = runner.agent.journal
    entries = [entry for entry in given.resume or () if _run_of(entry) == run_id]
    events = await journal.store.abridged(run_id, user=thread.user)
    in_view = {interrupt_id(event) for event in events if isinstance(event, QuestionAsked)}
    if tasks or not in_view.issuperset(entry.interrupt_id for entry in entries):  # Earlier questions then matter.
        events = await journal.events(run_id, user=thread.user)
    resume = _read_resume(entries, _results_in(given, events), events, is_latest=run_id == thread.latest)
    tasks = {name: task for name, task in tasks.items() if not _is_a_copy(task, events, resume)}
    if resume.ends_the_run or (tasks and resume.declined and not resume.answers):
        await runner.cancel(run_id)
    elif answers := {question.id: False for question in resume.declined} | resume.answers:
        await runner.settle(run_id)
        await journal.store.answer(run_id, answers, as_of=events[-1].seq)
        if tasks:  # A new turn would stop this one before it had acted on the answers.
            await runner.finish(run_id, thread.user)
    return tasks


def _run_of(entry: core.ResumeEntry) -> str:
    return entry.interrupt_id.partition(":")[0]


def _results_in(given: core.RunAgentInput, events: Sequence[Event]) -> dict[str, Any]:
    """By interrupt, what the browser has sent as the result of the call that it is about."""
    sent = {each.tool_call_id: each.content for each in given.messages if isinstance(each, core.ToolMessage)}
    return {
        interrupt_id(event): sent.get(call_id(event.run_id, call_asked_about(event) or ""))
        for event in events
        if isinstance(event, QuestionAsked)
    }


@dataclass
class _Resume:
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


def _read_resume(
    entries: Sequence[core.ResumeEntry], results: Mapping[str, Any], events: Sequence[Event], *, is_latest: bool
) -> _Resume:
    """Check entries against a run's events. `results` stand in for missing payloads, by the interrupt's id."""
    view = RunView.fold(events)
    asked = {interrupt_id(event): event for event in events if isinstance(event, QuestionAsked)}
    answered = {event.key: event for event in events if isinstance(event, QuestionAnswered)}
    latest = {event.question.id: event for event in asked.values()}
    open_keys = {latest[question.id].key for question in view.questions if is_latest} - answered.keys()
    if len({entry.interrupt_id for entry in entries}) < len(entries):
        raise BadResume("The resume names an interrupt twice. Send one entry for each.")
    resume = _Resume()
    for entry in entries:
        if (event := asked.get(entry.interrupt_id)) is None:
            raise _unknown(entry)
        question = event.question
        if entry.status == "cancelled":
            resume.declined += [question] if event.key in open_keys else []
            continue
        answer = _answer_in(entry, results.get(entry.interrupt_id), question, Phrases.for_task(view.started.task))
        if event.key in open_keys:
            resume.answers[question.id] = answer
        elif not _is_same(question, answer, answered.get(event.key)):
            raise BadResume(
                f"The interrupt {entry.interrupt_id!r} was answered otherwise or withdrawn, so this answer was not "
                "used. Send it with the status 'cancelled' to see where the thread stands."
            )
    return resume


def _unknown(entry: core.ResumeEntry) -> BadResume:
    return BadResume(f"This thread has no interrupt {clip(entry.interrupt_id, 60)!r}. Check the id and the threadId.")


def _is_a_copy(task: Task, events: Sequence[Event], resume: _Resume) -> bool:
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


def _answer_in(entry: core.ResumeEntry, result: Any, question: Question, say: Phrases) -> Any:
    answer = result if entry.payload is None else entry.payload
    if answer is None:
        raise BadResume(f"The interrupt {entry.interrupt_id!r} is resolved with no payload. Send the answer as that.")
    answer = _from_verdict(answer, question)
    try:
        parse_answer(question, answer, say)
    except UsageError as error:
        if not isinstance(subject := subject_of(question), Approval) or (
            isinstance(subject, PlanApproval) and isinstance(answer, dict)
        ):
            raise BadResume(str(error)) from None
        # The person who typed it is shown this, so it is in their language and names no Python.
        raise BadResume(say("not_an_answer", given=clip(dumps(answer), 60))) from None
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
