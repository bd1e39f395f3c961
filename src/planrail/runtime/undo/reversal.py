"""Reverses the writes of a run, latest first. Each undo is a call of its own, under the guarantees of any write."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from planrail import _keys
from planrail import events as ev
from planrail._text import clip
from planrail.conversation import describe_call
from planrail.errors import Waiting
from planrail.journal import RunView
from planrail.journal.ledger import Ledger, Write
from planrail.journal.undoing import inherited_keys, may_stand, unfinished_undo
from planrail.messages import ToolCall
from planrail.questions.kinds import BatchApproval, ShownCall, marked
from planrail.results import CallView, Finding
from planrail.runtime.endings import section
from planrail.runtime.scope import Scope
from planrail.runtime.tool_calls import CONFIRMED, call_tool
from planrail.runtime.writes.approval import approve
from planrail.runtime.writes.proposal import CODE
from planrail.runtime.writes.unknown_outcomes import ask_outcome, has_ended, late_result
from planrail.tools import Tool
from planrail.tools.memos import holding

ToolsByOwner = Mapping[tuple[str, str], Tool]
"""An agent's tools and those of the agents nested in it, by owner and name."""


@dataclass
class UndoReport:
    undone: list[str] = field(default_factory=list)
    left: list[Finding] = field(default_factory=list)
    """The writes that still stand, or may."""
    notes: list[Finding] = field(default_factory=list)
    refusal: str = ""
    """Why it did not begin."""

    def text(self, scope: Scope) -> str:
        state = scope.state
        parts = [self.refusal] if self.refusal else []
        if self.undone:
            parts.append(section(state, "undone_list", self.undone))
        if self.left:
            parts.append(section(state, "not_undone_list", [finding.message for finding in self.left]))
        return "\n\n".join([*(parts or [state.say("undo_nothing")]), *(note.message for note in self.notes)])


class Undo:
    """One pass over the writes of a run: this one, if it is atomic and fell short, or another."""

    def __init__(self, scope: Scope, events: Sequence[ev.Event], tools: ToolsByOwner) -> None:
        guards = replace(scope.setup.guards, tool_failures=None)  # A few failures must not leave the rest untried.
        self._scope = Scope(scope.state, replace(scope.setup, guards=guards), scope.path)
        self._state = scope.state
        self._tools = tools
        self._view = RunView.fold(events)
        self._is_rollback = self._view.id == scope.state.started.run_id
        self._rolls_itself_back = unfinished_undo(events) is not None
        self._is_resumed = isinstance(events[-1], ev.RunResumed | ev.QuestionAnswered)
        self._last_seq = next((each.seq - 1 for each in events if isinstance(each, ev.RunUndone)), events[-1].seq)
        self._memos = {event.key: event.memo for event in events if isinstance(event, ev.ToolFinished)}
        self._nested = {event.key for event in events if isinstance(event, ev.ToolStarted) and event.nested}
        self._inherited = inherited_keys(events)
        self._writes = {write.key: write for write in Ledger.fold(events) if write.key not in self._inherited}
        self._report = UndoReport()

    async def is_outdated(self) -> bool:
        """Whether the other run has gone on since this pass began, so that its list and answers no longer hold."""
        return bool(await self._scope.record("planrail:seq", lambda: self._last_seq) != self._last_seq)

    async def run(self) -> UndoReport:
        await self._state.family.catch_up()
        # Recorded, because a resume knows of the undos that this pass has already made.
        keys = await self._scope.record("planrail:standing", self._standing_keys)
        standing = [self._writes[key] for key in keys]
        happened = [write for write in standing if await self._has_happened(write)]
        calls = self._grouped(happened)
        if not calls:
            return self._report
        if not self._is_rollback and not await self._begin(list(calls)):
            return self._report
        for key, covered in calls.items():
            await self._reverse(self._writes[key], covered)
        return self._report

    def _standing_keys(self) -> list[str]:
        """Latest first. A call that makes others ends after them, so it comes before them."""
        writes = sorted(filter(may_stand, self._writes.values()), key=lambda write: write.time)
        return [write.key for write in reversed(writes)]

    async def _has_happened(self, write: Write) -> bool:
        """Nobody is asked about a write that could not be undone anyway."""
        if write.state == "done" or self._undo_of(write) is None:
            return True
        key = _keys.earlier_outcome(self._scope.path, write.id)
        known = self._state.ledger.get(write.run_id, write.key) or write  # Another turn may have settled it.
        state = await self._scope.record(f"planrail:state:{write.id}", partial(_state_by_now, known))
        if state not in ("running", "unknown"):
            return bool(state == "done")
        if not self._is_rollback:
            return await ask_outcome(self._scope, key, known) == "done"
        # A rollback never waits for this. It asks only someone who has resumed it, as after a crash.
        if self._state.stored(ev.QuestionAnswered, key) or (self._is_resumed and self._state.ask):
            try:
                return await ask_outcome(self._scope, key, known) == "done"
            except Waiting:
                self._state.open_questions.clear()
        self._leave(write, "undo_unknown", run=write.run_id)
        return False

    def _grouped(self, writes: Sequence[Write]) -> dict[str, list[Write]]:
        """By the key of each call to undo, the writes that its undo reverses: itself, and those that it made."""
        reversible = {write.key for write in writes if self._undo_of(write)}
        groups: dict[str, list[Write]] = {write.key: [] for write in writes if write.key in reversible}
        for write in writes:
            if around := [key for key in (write.key, *_keys.ancestors(write.key)) if key in reversible]:
                groups[around[-1]].append(write)
            elif write.key not in self._nested:
                self._note_irreversible(write)
        if self._inherited and self._view.forked and self._inherits_writes():
            self._note(self._state.say("undo_inherited", run=self._view.forked.source))
        return {key: covered for key, covered in groups.items() if covered}

    def _inherits_writes(self) -> bool:
        return any(self._view.calls[key].effect == "write" for key in self._inherited)

    def _note_irreversible(self, write: Write) -> None:
        if write.effect is None:
            self._note(self._state.say("undo_undeclared", tool=write.tool), write.tool)
        else:
            self._leave(write, "undo_lacking" if (write.owner, write.tool) in self._tools else "undo_tool_gone")

    async def _begin(self, keys: list[str]) -> bool:
        """Get the one approval, and then stop the other run from going on."""
        state = self._state
        calls = [self._shown(self._view.calls[key]) for key in keys]
        lines = [state.say("undo_write" if len(calls) == 1 else "undo_writes", count=len(calls), run=self._view.id)]
        if self._report.left:
            lines.append(section(state, "not_undone_list", [finding.message for finding in self._report.left]))
        next_key = partial(self._scope.key, "approve")
        verdict = await approve(self._scope, next_key, "\n".join(lines), BatchApproval(calls))
        if verdict.is_rejection:
            self._report.refusal = state.say("undo_rejected")
        elif self._rolls_itself_back or not await self._close_run():
            self._report.refusal = state.say("undo_outdated")
        return not self._report.refusal

    async def _close_run(self) -> bool:
        return await self._state.journal._begin_undo(self._view.id, self._state.started.run_id, self._last_seq)

    def _shown(self, call: CallView) -> ShownCall:
        """A mark warns of a value that is about to be used, and these have been used already."""
        doubtful = marked(call.sources)
        return ShownCall(_keys.undo_tool(call.tool), call.args, [each for each in call.sources if each not in doubtful])

    async def _reverse(self, write: Write, covered: list[Write]) -> None:
        if not write.undone:
            tool = self._as_tool(write)
            setup = replace(self._scope.setup, own_tools={tool.name: tool})
            scope = Scope(self._state, setup, _keys.child(self._scope.path, "write", write.id))
            finished = await call_tool(scope, ToolCall(tool.name, write.args), CODE)
            if finished.error:
                self._leave(write, "undo_failed", why=clip(finished.message, 300))
                return
            await self._mark_undone(covered)
        self._report.undone.append(describe_call(write.tool, write.args))

    async def _mark_undone(self, writes: Sequence[Write]) -> None:
        """In one commit. After a crash before it, the undo's stored result leads here again."""
        marks = [ev.WriteUndone(key=each.key, tool=each.tool, args=each.args, attempt=each.id) for each in writes]
        if not self._is_rollback:
            await self._state.journal._annotate(self._view.id, marks)
            return
        for mark in marks:
            self._state.defer(mark)
        await self._state.flush()

    def _undo_of(self, write: Write) -> Callable[..., Any] | None:
        tool = self._tools.get((write.owner, write.tool))
        return tool.undo if tool else None

    def _as_tool(self, write: Write) -> Tool:
        original = self._tools[write.owner, write.tool]
        undo = original.undo
        assert undo is not None
        call = replace(self._view.calls[write.key], state="done")
        if late := late_result(write):
            call.value = late.result()
        elif CONFIRMED in call.message:  # Its value only stands in for the lost result.
            call.value = None
        memo = self._memos.get(write.key, {})

        def reverse(**_: Any) -> Any:
            with holding(memo):
                return undo(call)

        async def reverse_async(**_: Any) -> Any:
            with holding(memo):
                return await undo(call)

        return Tool(
            fn=reverse_async if inspect.iscoroutinefunction(undo) else reverse,
            name=_keys.undo_tool(write.tool),
            effect="write",
            timeout=original.timeout,
            parameters={"additionalProperties": True},
        )

    def _leave(self, write: Write, phrase: str, **values: object) -> None:
        message = self._state.say(phrase, call=describe_call(write.tool, write.args), **values)
        self._report.left.append(Finding("not_undone", message, write.tool))

    def _note(self, message: str, tool: str | None = None) -> None:
        if (finding := Finding("left_alone", message, tool)) not in self._report.notes:
            self._report.notes.append(finding)


async def _state_by_now(write: Write) -> str:
    """A sync tool's thread outlives its cancelled call, and may yet return."""
    if write.state in ("running", "unknown") and await has_ended(write) and late_result(write):
        return "done"
    return write.state
