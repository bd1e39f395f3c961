"""What is found against an answer: figures with no source, the user's own checks, and calls that went wrong."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from planrail import _keys
from planrail._json import as_text, jsonable
from planrail._phrases import Phrases
from planrail._text import clip
from planrail.conversation import describe_call
from planrail.guards.failed_writes import failed_writes
from planrail.guards.figures import is_surely_wrong, trace_answer
from planrail.guards.loops import SERVICE_DOWN
from planrail.journal import RunView
from planrail.journal.ledger import Ledger
from planrail.results import CallView, Finding, Source
from planrail.runtime.concurrency import maybe_await
from planrail.runtime.endings import calls_under, writes_of_rejected_plans
from planrail.runtime.event_log import EventLog
from planrail.runtime.false_results import was_given_to_code
from planrail.runtime.knowledge import Knowledge
from planrail.runtime.limits import Guards
from planrail.runtime.outputs import OutputType
from planrail.tools.registry import Registry
from planrail.tools.rules import blaming


@dataclass
class AnswerVerdict:
    findings: list[Finding] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """The findings that are sure enough to send the answer back for."""

    def add(self, finding: Finding, *, is_sure: bool) -> None:
        self.findings.append(finding)
        self.problems += [finding.message] if is_sure else []


@dataclass
class AnswerChecks:
    guards: Guards
    tools: Registry
    knowledge: Knowledge
    log: EventLog
    view: RunView
    ledger: Ledger
    say: Phrases
    path: str
    """The answer stands for the calls at or below this path."""

    async def check(self, answer: Any, output: OutputType | None) -> AnswerVerdict:
        verdict = AnswerVerdict()
        evidence = self.knowledge.evidence
        model_words = self.knowledge.model_words
        if self.guards.answers != "off" and answer is not None:
            specs = [tool.spec for tool in self.tools]
            data = jsonable(answer)
            verdict.sources = trace_answer(evidence, data, specs, output.schema if output else None)
            # What a program computed is its author's business.
            untraced = [
                each.value for each in verdict.sources if each.origin == "untraced" and each.value in model_words
            ]
            for value in dict.fromkeys(untraced):
                finding = Finding(
                    "unsupported_figure", self.say("unsupported_figure", value=clip(value, 120)), value=value
                )
                verdict.add(finding, is_sure=is_surely_wrong(evidence, as_text(data), value))
        for check in self.guards.after_answer:
            with blaming(check, "after_answer check"):
                objection = await maybe_await(check(answer))
            if objection:
                verdict.add(Finding("failed_check", str(objection)), is_sure=True)
        return verdict

    def outages(self) -> list[Finding]:
        """A finding for each read whose service was down at its last call, whether or not the answer says so."""
        last = {call.tool: call for call in self.knowledge.results.values() if _keys.is_within(call.key, self.path)}
        return [
            Finding("tool_unavailable", self.say("tool_down", tool=call.tool, why=call.message), call.tool)
            for call in last.values()
            if call.error in SERVICE_DOWN and call.effect != "write"
        ]

    def unseen_failure(self) -> str | None:
        """Why an atomic run must not complete: a write returned a failure to a workflow, and was not made good."""
        for call in self._failed_writes(calls_under(self.view, self.path)):
            if was_given_to_code(self.log, call):
                why = clip(as_text(call.value), 200)
                return self.say("failed_write", call=describe_call(call.tool, call.args), why=why)
        return None

    def _failed_writes(self, calls: list[CallView]) -> Iterator[CallView]:
        specs = {tool.name: tool.spec for tool in self.tools}
        return failed_writes(self.knowledge.evidence, specs, calls, self.knowledge.turns)

    def failures(self) -> Iterator[Finding]:
        """What the journal says did not get done, whatever the answer says."""
        calls = calls_under(self.view, self.path)
        for call in self._failed_writes(calls):
            shown = describe_call(call.tool, call.args)
            why = clip(call.message or as_text(call.value), 200)
            if call.state in ("running", "unknown"):
                yield Finding("unknown_outcome", self.say("outcome_unknown", call=shown), call.tool)
            elif (write := self.ledger.get(self.log.run_id, call.key)) and write.has_crashed:
                yield Finding("failed_write", self.say("crashed_write", call=shown, why=why), call.tool)
            else:
                phrase = "refused_write" if call.error == "refused" else "failed_write"
                yield Finding("failed_write", self.say(phrase, call=shown, why=why), call.tool)
        for tool, shown in writes_of_rejected_plans(self.log, self.view, self.path):
            yield Finding("failed_write", self.say("plan_said_no", call=shown), tool)
        for call in (each for each in calls if each.effect is None and each.state == "unknown"):
            write = self.ledger.get(self.log.run_id, call.key)
            is_made_good = any((each.tool, each.args, each.state) == (call.tool, call.args, "done") for each in calls)
            if write and write.may_have_happened and not is_made_good:  # An undeclared tool may be a write.
                shown = describe_call(call.tool, call.args)
                yield Finding("unknown_outcome", self.say("outcome_unknown", call=shown), call.tool)
