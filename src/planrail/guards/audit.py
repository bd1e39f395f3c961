"""The guards, run over a finished transcript with no model."""

import re
from dataclasses import dataclass
from typing import Any

from planrail._json import as_text
from planrail._phrases import phrase
from planrail._text import clip
from planrail.conversation import result_value
from planrail.guards.evidence import Evidence
from planrail.guards.failed_writes import reports_failure
from planrail.guards.figures import trace_answer
from planrail.guards.parameters import effect_of
from planrail.guards.provenance import trace_call
from planrail.guards.transcripts import Transcript
from planrail.journal.ledger import fingerprint
from planrail.messages import Message, ToolCall, ToolSpec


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
    """Whether it is a guess that a live run would let pass, if the tool is a read."""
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
    may_repeat: bool = False
    """Whether it repeats an earlier call, unless its result turns out to differ."""


class _Auditor:
    def __init__(self, tools: dict[str, ToolSpec]) -> None:
        self.findings: list[AuditFinding] = []
        self._tools = tools
        self._evidence = Evidence()
        self._open: list[_OpenCall] = []
        self._read: dict[str, Any] = {}
        """The result of each read since the last write or the user's last words."""
        self._written: set[str] = set()
        self._failed: dict[str, Any] = {}
        """Unlike a result, a failure is remembered across the user's turns."""
        self._changing: set[str] = set()
        self._figures: set[str] = set()

    def read(self, index: int, message: Message) -> None:
        self._evidence.has_pictures |= bool(message.images or message.documents)
        if message.role == "system":
            self._evidence.add_instructions(message.content)
        elif message.role == "user":
            self._evidence.add_user(message.content)
            self._read.clear()
            self._written.clear()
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
        """Judge the calls that got no result: a possible repeat is judged by the results before it."""
        for opened in self._open:
            if opened.may_repeat and opened.identity not in self._changing:
                self._report_repeat(opened)
        self._open = []

    def _spec(self, call: ToolCall) -> ToolSpec:
        return self._tools.get(call.name) or ToolSpec(call.name)

    def _report(self, opened: _OpenCall, kind: str, situation: str, **details: Any) -> None:
        call, path, value = opened.call, details.get("path", ""), details.get("value")
        shown = clip(as_text(value), 120)
        message = phrase(situation, self._evidence.chinese, tool=call.name, parameter=path, value=shown)
        place: dict[str, Any] = {"tool": call.name, "message_index": opened.index, "call_id": call.id or None}
        self.findings.append(AuditFinding(kind=kind, message=message, **place, **details))

    def _report_repeat(self, opened: _OpenCall) -> None:
        situation = "repeated_failure" if opened.identity in self._failed else "repeated_call"
        self._report(opened, "repeated_call", situation)

    def _check_call(self, opened: _OpenCall) -> None:
        call = opened.call
        is_twin = any(opened.identity == other.identity for other in self._open)
        self._open.append(opened)
        if call.problem is not None:
            self._report(opened, "broken_arguments", "broken_arguments", value=call.problem[:200])
            return
        if is_twin or opened.identity in self._written:
            self._report_repeat(opened)
        else:
            opened.may_repeat = opened.identity in self._failed or opened.identity in self._read
        for source in trace_call(self._evidence, self._spec(call), call.args, thorough=True):
            if source.origin in ("untraced", "assumed"):
                path = source.parameter
                parameter = path if path in call.args else re.split(r"[.\[]", path)[0]
                details = {"parameter": parameter, "path": path, "value": source.value}
                if source.span:
                    self._report(opened, "unsupported_figure", "unsupported_in_call", assumed=True, **details)
                else:
                    self._report(
                        opened, "invented_argument", source.origin, assumed=source.origin == "assumed", **details
                    )

    def _check_reply(self, index: int, text: str) -> None:
        sources = trace_answer(self._evidence, text, list(self._tools.values()) or None)
        self._evidence.add_answer(sources)
        for source in sources:
            if source.origin == "untraced" and source.value not in self._figures:
                self._figures.add(source.value)
                message = phrase("unsupported_figure", self._evidence.chinese, value=clip(source.value, 120))
                self.findings.append(
                    AuditFinding(kind="unsupported_figure", message=message, value=source.value, message_index=index)
                )

    def _note_result(self, index: int, message: Message) -> None:
        value = result_value(message.content)
        failed = message.is_error or reports_failure(value)
        if not self._open:
            self._evidence.add_result(str(index), "tool", {}, value, failed=failed)
            return
        opened = self._open.pop(next((n for n, each in enumerate(self._open) if each.call.id == message.call_id), 0))
        call, identity = opened.call, opened.identity
        self._evidence.add_result(str(index), call.name, call.args, value, failed=failed)
        if opened.may_repeat and self._failed.get(identity, self._read.get(identity)) == value:
            self._report_repeat(opened)
            self._changing.discard(identity)
        elif opened.may_repeat:
            self._changing.add(identity)
        if failed:
            self._failed[identity] = value
            return
        self._failed.pop(identity, None)
        if effect_of(self._spec(call)) == "write":
            self._read.clear()
            self._written = {identity}  # With another write in between, as in on, off, on, it is no repeat.
        else:
            self._read[identity] = value
