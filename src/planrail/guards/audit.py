"""The guards, run over a finished transcript with no model."""

import re
from dataclasses import dataclass
from typing import Any

from planrail._json import as_text
from planrail._phrases import phrase
from planrail._text import clip
from planrail.conversation import result_value
from planrail.events import ToolFinished
from planrail.guards.answers import check_answer
from planrail.guards.evidence.intake import reports_failure
from planrail.guards.evidence.store import Evidence
from planrail.guards.grounding.proposal import verb_effect
from planrail.guards.loops import CallMemory, fingerprint
from planrail.guards.provenance import trace_call
from planrail.guards.transcripts import Transcript
from planrail.messages import Message, ToolCall, ToolSpec

_AGAIN = re.compile(r"\b(?:again|another|more|resend|repeat|same|second)\b|再|重新|重发|还要|同样", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class AuditFinding:
    kind: str
    message: str
    tool: str | None = None
    parameter: str | None = None
    """The top-level parameter."""
    path: str | None = None
    """The place within the arguments, such as `flights[0].date`."""
    value: Any = None
    assumed: bool = False
    """Whether it is a guess that a live run would only report, if the tool is a read."""
    message_index: int
    call_id: str | None = None


def audit_transcript(transcript: Transcript) -> list[AuditFinding]:
    """Each call and each reply is judged by what came before it."""
    auditor = _Auditor(transcript.tools)
    for index, message in enumerate(transcript.messages):
        auditor.read(index, message)
    auditor.close_calls()
    return sorted(auditor.findings, key=lambda finding: finding.message_index)


@dataclass
class _OpenCall:
    call: ToolCall
    index: int
    identity: str
    repeats: ToolFinished | None = None
    """The earlier call that this one repeats, unless its result turns out to differ."""


class _Auditor:
    def __init__(self, tools: dict[str, ToolSpec]) -> None:
        self.findings: list[AuditFinding] = []
        self._tools = tools
        self._evidence = Evidence()
        self._memory = CallMemory()
        self._open: list[_OpenCall] = []
        self._failed: dict[str, ToolFinished] = {}
        """Calls that failed. Unlike a known result, a failure is remembered across the user's turns."""
        self._changing: set[str] = set()
        self._figures: set[str] = set()

    def read(self, index: int, message: Message) -> None:
        if message.role == "system":
            self._evidence.add_instructions(message.content)
        elif message.role == "user":
            self._evidence.add_user(message.content)
            if _AGAIN.search(message.content):
                self._memory.note_new_turn(max_faults=1)
            self._memory.note_user_spoke()
        elif message.role == "tool":
            self._note_result(index, message)
        else:
            self.close_calls()
            for call in message.calls:
                self._check_call(_OpenCall(call, index, fingerprint(call.name, call.args)))
            if message.content and not message.calls:
                self._check_reply(index, message.content)
            self._evidence.add_assistant(message.content)

    def close_calls(self) -> None:
        """A repeat that got no answer is judged by the results before it."""
        for opened in self._open:
            if opened.repeats and opened.identity not in self._changing:
                self._report_repeat(opened)
        self._open = []

    def _report(self, opened: _OpenCall, kind: str, situation: str, **details: Any) -> None:
        call, path, value = opened.call, details.get("path", ""), details.get("value")
        shown = clip(as_text(value), 120)
        message = phrase(situation, self._evidence.chinese, tool=call.name, parameter=path, value=shown)
        place: dict[str, Any] = {"tool": call.name, "message_index": opened.index, "call_id": call.id or None}
        self.findings.append(AuditFinding(kind=kind, message=message, **place, **details))

    def _report_repeat(self, opened: _OpenCall) -> None:
        self._report(
            opened, "repeated_call", "repeated_failure" if opened.identity in self._failed else "repeated_call"
        )

    def _check_call(self, opened: _OpenCall) -> None:
        call = opened.call
        is_twin = any(opened.identity == other.identity for other in self._open)
        self._open.append(opened)
        if call.problem is not None:
            self._report(opened, "broken_arguments", "broken_arguments", value=call.problem[:200])
            return
        repeat = self._memory.repeat_of(opened.identity)
        if is_twin or (repeat and repeat.kind == "written"):
            self._report_repeat(opened)
        else:
            opened.repeats = self._failed.get(opened.identity) or (repeat.earlier if repeat else None)
        for source in trace_call(self._evidence, self._tools.get(call.name) or ToolSpec(call.name), call.args):
            if source.origin in ("untraced", "assumed"):
                path = source.parameter
                parameter = path if path in call.args else re.split(r"[.\[]", path)[0]
                details = {"parameter": parameter, "path": path, "value": source.value}
                self._report(opened, "invented_argument", source.origin, assumed=source.origin == "assumed", **details)

    def _check_reply(self, index: int, text: str) -> None:
        for found in check_answer(self._evidence, text, tools=list(self._tools.values()) or None)[1]:
            if found.value not in self._figures:
                self._figures.add(found.value)
                self.findings.append(
                    AuditFinding(kind=found.kind, message=found.message, value=found.value, message_index=index)
                )

    def _note_result(self, index: int, message: Message) -> None:
        value = result_value(message.content)
        failed = message.is_error or reports_failure(value)
        if not self._open:
            self._evidence.add_result(str(index), "tool", {}, value, failed=failed)
            return
        opened = self._open.pop(next((n for n, each in enumerate(self._open) if each.call.id == message.call_id), 0))
        call, effect = opened.call, verb_effect(opened.call.name)
        self._evidence.add_result(str(index), call.name, call.args, value, failed=failed)
        if opened.repeats and opened.repeats.value == value:
            self._report_repeat(opened)
            self._changing.discard(opened.identity)
        elif opened.repeats:
            self._changing.add(opened.identity)
        finished = ToolFinished(tool=call.name, args=call.args, effect=effect, value=value)
        if failed:
            self._failed[opened.identity] = finished
        else:
            self._memory.note_finished(finished)
            self._failed.pop(opened.identity, None)
