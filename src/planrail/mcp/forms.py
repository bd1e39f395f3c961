"""A run's questions as elicitation forms, which a client shows to its user rather than to its model."""

from collections.abc import Mapping, Sequence
from typing import Any

from mcp import types

from planrail.peers.served import how_to_answer, in_full, read_answer
from planrail.results import Question


def shows_forms(capabilities: types.ClientCapabilities | None) -> bool:
    offered = capabilities.elicitation if capabilities else None
    return offered is not None and (offered.form is not None or offered.url is None)


def form_for(question: Question) -> types.ElicitRequestFormParams:
    field: dict[str, Any]
    if question.kind in ("approve", "plan"):
        field = {"type": "boolean", "title": "Approve"}
    elif question.kind == "outcome":
        field = {"type": "string", "title": "Outcome", "enum": ["done", "retry"]}
    else:
        field = {"type": "string", "title": "Answer", "description": how_to_answer(question)}
    schema = {"type": "object", "properties": {"answer": field}, "required": ["answer"]}
    return types.ElicitRequestFormParams(message=in_full(question), requested_schema=schema)


def answers_in(replies: Mapping[str, Any], questions: Sequence[Question]) -> dict[str, Any]:
    """Declining refuses what can be refused. A form that was dismissed leaves its question open."""
    answers: dict[str, Any] = {}
    for question in questions:
        if not isinstance(reply := replies.get(question.id), types.ElicitResult):
            continue
        if reply.action == "accept" and (given := (reply.content or {}).get("answer")) not in (None, ""):
            answers[question.id] = read_answer(question, given)
        elif reply.action == "decline" and (question.kind in ("approve", "plan") or "guess" in question.data):
            answers[question.id] = False
    return answers
