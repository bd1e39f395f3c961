"""What a remote agent said, as plain JSON values that the journal can keep."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from a2a import types
from google.protobuf.json_format import MessageToDict

from planrail._json import as_text, digest, from_data
from planrail.a2a.parts import data_in, field_in, from_wire, text_in
from planrail.errors import PlanError
from planrail.plans import Plan
from planrail.results import Finding, Question

_QUESTION_DATA = {"tool": str, "args": dict, "repeat": bool, "writes": list, "parameter": str, "guess": object}
"""What passes up with a question, besides a plan. The rest refers to the remote run's own events."""


@dataclass(frozen=True, kw_only=True)
class Reply:
    state: str
    """A task state in lower case, such as `input_required`."""
    task_id: str = ""
    context_id: str = ""
    stamp: str = ""
    """A fingerprint of the state and its time."""
    mark: str = ""
    """A fingerprint of the status message, if there is one."""
    said: str = ""
    output: Any = None
    questions: list[Question] = field(default_factory=list)
    """Typed ones, from another Planrail."""
    findings: list[Finding] = field(default_factory=list)

    def still_asks(self, last: "Reply") -> bool:
        return (self.stamp, self.mark) == (last.stamp, last.mark)

    def is_news(self, last: "Reply") -> bool:
        """A server that has taken an answer may for a moment show the old status, without its question."""
        return self.stamp != last.stamp or self.mark not in ("", last.mark)


def reply_of(received: types.Task | types.Message) -> Reply:
    if isinstance(received, types.Message):
        return Reply(state="completed", output=_content(received.parts, "\n"))
    status = received.status
    state = types.TaskState.Name(status.state).removeprefix("TASK_STATE_").lower()
    # Where there is no artifact, some agents leave their last words in the status and some in the history.
    spoken = [each for each in received.history[-1:] if each.role == types.Role.ROLE_AGENT]
    words = _content((status.message if status.message.parts or not spoken else spoken[0]).parts, "\n")
    outputs = [_content(artifact.parts, "") for artifact in received.artifacts]
    if all(isinstance(each, str) for each in outputs):
        outputs = ["\n\n".join(outputs)]
    output = outputs[0] if len(outputs) == 1 else outputs
    questions = _records(Question, field_in(status.message.parts, "questions"))
    return Reply(
        state=state,
        task_id=received.id,
        context_id=received.context_id,
        stamp=digest([state, status.timestamp.ToNanoseconds()]),
        mark=digest(MessageToDict(status.message)) if status.HasField("message") else "",
        said=text_in(status.message.parts) or as_text(words),
        output=words if output == "" and state == "completed" else output,
        questions=[replace(question, data=_passed_up(question.data)) for question in questions],
        findings=_records(Finding, from_wire(MessageToDict(received.metadata)).get("findings")),
    )


def _content(parts: Sequence[types.Part], separator: str) -> Any:
    """Text, or data, or a list of both. An artifact's text parts are the chunks of one text."""
    files = [
        f"[file {part.filename or part.media_type}: {part.url or f'{len(part.raw):,} bytes, not shown'}]"
        for part in parts
        if part.HasField("url") or part.HasField("raw")
    ]
    text = "\n".join(filter(None, [text_in(parts, separator), *files]))
    values = [*([text] if text else []), *data_in(parts)]
    return values if len(values) > 1 else values[0] if values else ""


def _records(kind: type, items: Any) -> list[Any]:
    with suppress(ValueError):  # Another agent may use the same name for something else.
        return [from_data(kind, item) for item in items] if isinstance(items, list) else []
    return []


def _passed_up(data: dict[str, Any]) -> dict[str, Any]:
    kept = {name: data[name] for name, kind in _QUESTION_DATA.items() if name in data and isinstance(data[name], kind)}
    with suppress(PlanError):
        if "plan" in data:
            kept["plan"] = Plan.parse(data["plan"]).to_dict()
    return kept
