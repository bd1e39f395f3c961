"""Converts between A2A and runs: values and parts, a message into a task or answers, and a run into an A2A task."""

import base64
from collections.abc import Sequence
from typing import Any

from a2a import types
from a2a.helpers import new_data_part
from a2a.utils.errors import ContentTypeNotSupportedError
from google.protobuf.json_format import MessageToDict

from planrail import events as ev
from planrail._json import dumps, to_data
from planrail._text import decode
from planrail.errors import UsageError
from planrail.journal import RunView
from planrail.journal.changes import counted
from planrail.messages import Document, Image
from planrail.questions.rendering import how_to_answer, in_full
from planrail.results import Question
from planrail.serving.served_agent import ServedAgent, progress_line, what_changed

ANSWER = "answer"
"""The id of the one artifact."""

STATES = {
    "queued": types.TaskState.TASK_STATE_WORKING,
    "running": types.TaskState.TASK_STATE_WORKING,
    "interrupted": types.TaskState.TASK_STATE_WORKING,
    "waiting": types.TaskState.TASK_STATE_INPUT_REQUIRED,
    "completed": types.TaskState.TASK_STATE_COMPLETED,
    "partial": types.TaskState.TASK_STATE_FAILED,  # A2A has no such state, and a limit must not look like success.
    "failed": types.TaskState.TASK_STATE_FAILED,
    "cancelled": types.TaskState.TASK_STATE_CANCELED,
}

EXTENSION = "urn:planrail:a2a:1"
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")

_MAX_EXACT = 2**53


def part_of(value: Any) -> types.Part:
    return types.Part(text=value) if isinstance(value, str) else new_data_part(for_wire(value), "application/json")


def for_wire(value: Any) -> Any:
    """JSON values for protobuf, which holds every number as a float. An integer too large for that becomes text."""
    if isinstance(value, dict):
        return {key: for_wire(item) for key, item in value.items()}
    if isinstance(value, list):
        return [for_wire(item) for item in value]
    return str(value) if isinstance(value, int) and abs(value) > _MAX_EXACT else value


def from_wire(value: Any) -> Any:
    """The inverse: 3.0 is 3 again."""
    if isinstance(value, dict):
        return {key: from_wire(item) for key, item in value.items()}
    if isinstance(value, list):
        return [from_wire(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= _MAX_EXACT else value


def data_in(parts: Sequence[types.Part]) -> list[Any]:
    return [from_wire(MessageToDict(part.data)) for part in parts if part.HasField("data")]


def text_in(parts: Sequence[types.Part], separator: str = "\n") -> str:
    return separator.join(part.text for part in parts if part.HasField("text"))


def field_in(parts: Sequence[types.Part], name: str) -> Any:
    """The value under `name` in the first data part that has one."""
    return next((data[name] for data in data_in(parts) if isinstance(data, dict) and name in data), None)


def task_of(served: ServedAgent, events: Sequence[ev.Event], *, is_stalled: bool = False) -> types.Task:
    """A task that `is_stalled` ends in a failure that may pass. It is still at work, since a failed task is final."""
    view = RunView.fold(events)
    task = types.Task(id=view.id, context_id=served.conversation_of(view))
    status = "interrupted" if is_stalled else view.status
    task.status.state = STATES[status]
    task.status.timestamp.FromMilliseconds(int(view.updated * 1000))
    if said := _status_parts(view):
        task.status.message.CopyFrom(_message(task, f"status-{view.last_seq}", types.Role.ROLE_AGENT, said))
    for event in events:
        if isinstance(event, ev.Steered):
            task.history.append(_message(task, event.seq, types.Role.ROLE_USER, [part_of(event.text)]))
        elif isinstance(event, ev.RunStarted) or (isinstance(event, ev.QuestionAnswered) and not event.withdrawn):
            words = event.task if isinstance(event, ev.RunStarted) else event.answer
            task.history.append(_message(task, event.seq, types.Role.ROLE_USER, [part_of(words)]))
        elif isinstance(event, ev.QuestionAsked):
            task.history.append(_message(task, event.seq, types.Role.ROLE_AGENT, [part_of(event.question.text)]))
    if view.ended and view.ended.output is not None:
        task.artifacts.append(_answer(part_of(view.ended.output)))
    findings = [to_data(finding) for finding in view.findings]
    facts = {"status": status, "findings": findings, "changes": counted(view.changes), "usage": to_data(view.usage)}
    task.metadata.update(for_wire(facts))
    return task


def _status_parts(view: RunView) -> list[types.Part]:
    if view.status == "waiting" and view.questions:
        return [part_of(_wording(view.questions)), part_of({"questions": [to_data(each) for each in view.questions]})]
    if view.ended is None:
        return []
    lines = [view.ended.error, *(f"Warning: {finding.message}" for finding in view.findings)]
    return [part_of("\n".join(filter(None, [*lines, what_changed(view)])))]


def _wording(questions: Sequence[Question]) -> str:
    """The text of the first open question, which is the one that a reply in words answers."""
    more = f"(Question 1 of {len(questions)}.)" if len(questions) > 1 else ""
    return "\n".join(filter(None, [in_full(questions[0]), how_to_answer(questions[0]), more]))


def _message(task: types.Task, label: object, role: types.Role, parts: list[types.Part]) -> types.Message:
    return types.Message(
        message_id=f"{task.id}-{label}", task_id=task.id, context_id=task.context_id, role=role, parts=parts
    )


def _answer(part: types.Part) -> types.Artifact:
    return types.Artifact(artifact_id=ANSWER, name=ANSWER, parts=[part])


Update = types.TaskStatusUpdateEvent | types.TaskArtifactUpdateEvent


class Updates:
    """One stream's updates. Text streams into the artifact, and is replaced if it turns out not to be the answer."""

    def __init__(self, task: types.Task) -> None:
        self._task = task
        self._texts: dict[str, list[str]] = {}
        self._shown: str | None = None
        """The key of the model call whose text the artifact holds."""

    def during(self, event: ev.Event) -> Update | None:
        if isinstance(event, ev.TextDelta) and event.channel != "reasoning":
            pieces = self._texts.setdefault(event.key, [])
            if event.channel == "reset":
                pieces.clear()
            pieces.append(event.text)
            append = self._shown == event.key and event.channel == "text"
            self._shown = event.key
            return self._chunk(part_of(event.text if append else "".join(pieces)), append=append)
        if line := progress_line(event):
            message = _message(self._task, f"progress-{event.seq}", types.Role.ROLE_AGENT, [part_of(line)])
            status = types.TaskStatus(state=types.TaskState.TASK_STATE_WORKING, message=message)
            status.timestamp.GetCurrentTime()
            return types.TaskStatusUpdateEvent(task_id=self._task.id, context_id=self._task.context_id, status=status)
        return None

    def at_end(self, task: types.Task) -> list[Update]:
        updates: list[Update] = []
        if task.artifacts or self._shown is not None:
            final = task.artifacts[0].parts[0] if task.artifacts else part_of("")
            streamed = self._shown is not None and final == part_of("".join(self._texts[self._shown]))
            updates.append(self._chunk(part_of("") if streamed else final, append=streamed, last=True))
        ended = types.TaskStatusUpdateEvent(
            task_id=task.id, context_id=task.context_id, status=task.status, metadata=task.metadata
        )
        return [*updates, ended]

    def _chunk(self, part: types.Part, *, append: bool, last: bool = False) -> Update:
        return types.TaskArtifactUpdateEvent(
            task_id=self._task.id,
            context_id=self._task.context_id,
            artifact=_answer(part),
            append=append,
            last_chunk=last,
        )


def task_in(message: types.Message) -> tuple[str, list[Image], list[Document]]:
    """Text, data and text files make up the task's words. No URL is fetched."""
    words = []
    images = []
    documents = []
    for part in message.parts:
        kind = part.media_type.partition(";")[0].strip().lower()
        if part.HasField("text"):
            words.append(part.text)
        elif part.HasField("data"):
            words.append(dumps(data_in([part])[0]))
        elif part.HasField("raw") and kind in IMAGE_TYPES:
            images.append(Image(f"data:{kind};base64,{base64.b64encode(part.raw).decode()}"))
        elif part.HasField("raw") and kind == "application/pdf":
            documents.append(Document.from_bytes(part.raw, name=part.filename or Document.name))
        elif part.HasField("raw") and (kind.startswith("text/") or kind == "application/json"):
            words.append(f"{part.filename or 'File'}:\n{decode(part.raw)}")
        else:
            raise ContentTypeNotSupportedError(
                "Send text, data, or the bytes of a text file, an image or a PDF, not a URL."
            )
    return "\n\n".join(words), images, documents


def answers_in(message: types.Message, view: RunView) -> dict[str, Any]:
    """`{"answers": {ID: ANSWER}}` in a data part names its questions. Anything else answers the first open one."""
    if isinstance(named := field_in(message.parts, "answers"), dict):
        return named
    if view.status != "waiting" or not view.questions:
        return {}
    given = next(iter(data_in(message.parts)), text_in(message.parts).strip())
    if given in ("", None):
        raise UsageError("The message is empty. Send the answer to the task's question.")
    return {view.questions[0].id: given}
