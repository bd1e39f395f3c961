"""Reverses the writes of a run, latest first. Each undo is a call of its own, under the guarantees of any write."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from planrail import _keys
from planrail import events as ev
from planrail._json import as_text, digest, scalars_in
from planrail._phrases import Phrases
from planrail._text import clip
from planrail.conversation import describe_call
from planrail.errors import Waiting
from planrail.journal import RunView
from planrail.journal.changes import changes_beyond_the_ledger
from planrail.journal.ledger import Ledger, Write, reports_failure
from planrail.journal.threads import has_ended, late_result
from planrail.journal.undoing import inherited_keys, may_stand, unfinished_undo
from planrail.messages import ToolCall
from planrail.questions.details import ALERT, cell, some
from planrail.questions.kinds import BatchApproval, ShownCall, calls_in, marked, subject_of
from planrail.results import CallView, Finding, Source
from planrail.runtime.endings import undo_section
from planrail.runtime.run import Run
from planrail.runtime.scope import Scope
from planrail.runtime.tool_calls import call_tool
from planrail.runtime.undo.overlaps import LaterWrite, ToolsByOwner, later_writes, undone_too_early
from planrail.runtime.writes.proposal import CODE
from planrail.runtime.writes.records import written_by_code
from planrail.runtime.writes.settling import CONFIRMED, SKIPPED
from planrail.tools import Tool
from planrail.tools.definition import ESSENTIAL, undo_takes_run
from planrail.tools.memos import holding
from planrail.tools.normal_form import normal_moment, normal_number


@dataclass
class UndoReport:
    undone: list[str] = field(default_factory=list)
    left: list[Finding] = field(default_factory=list)
    """The writes that still stand, or may."""
    notes: list[Finding] = field(default_factory=list)
    refusal: str = ""
    """Why it did not begin."""
    was_rejected: bool = False

    def text(self, say: Phrases) -> str:
        parts = [self.refusal] if self.refusal else []
        if self.undone:
            parts.append(undo_section(say, "undone_list", self.undone))
        if self.left:
            parts.append(undo_section(say, "not_undone_list", [finding.message for finding in self.left]))
        parts = parts or [say("nothing_undone" if self.notes else "undo_nothing")]
        return "\n\n".join([*parts, *(note.message for note in self.notes)])


class Undo:
    """One pass over the writes of a run: this one, if it is atomic and fell short, or another."""

    def __init__(self, scope: Scope, events: Sequence[ev.Event], tools: ToolsByOwner) -> None:
        guards = replace(scope.setup.guards, tool_failures=None)  # A few failures must not leave the rest untried.
        self._scope = Scope(scope.state, replace(scope.setup, guards=guards), scope.path)
        self._tools = tools
        self._view = RunView.fold(events)
        self._is_rollback = self._view.id == scope.started.run_id
        self._rolls_itself_back = unfinished_undo(events) is not None
        self._is_resumed = isinstance(events[-1], ev.RunResumed | ev.QuestionAnswered)
        self._last_seq = next((each.seq - 1 for each in events if isinstance(each, ev.RunUndone)), events[-1].seq)
        self._lost = {event.key for event in events if isinstance(event, ev.ToolFinished) and event.lost}
        self._memos = {event.key: event.memo for event in events if isinstance(event, ev.ToolFinished)}
        self._nested = {event.key for event in events if isinstance(event, ev.ToolStarted) and event.nested}
        self._inherited = inherited_keys(events)
        self._writes = {write.key: write for write in Ledger.fold(events) if write.key not in self._inherited}
        self._unrecorded = [each for each in changes_beyond_the_ledger(events) if each.key not in self._inherited]
        self._report = UndoReport()
        self._noted: set[str] = set()
        self._irreversible: list[str] = []
        self._crashed_undos: dict[str, Write] = {}
        """By the id of a write, an undo of it from an earlier pass that may have done its work."""
        self._yet_to_restore: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        """By owner and tool, the values that the undos which failed may put back when they are tried again."""

    async def is_outdated(self) -> bool:
        """Whether the other run has gone on since this pass began, so that its list and answers no longer hold."""
        return bool(await self._scope.record("planrail:seq", lambda: self._last_seq) != self._last_seq)

    async def run(self) -> UndoReport:
        await self._scope.family.catch_up()
        # Recorded, because a resume knows of the undos that this pass has already made.
        keys = await self._scope.record("planrail:standing", self._standing_keys)
        standing = [self._writes[key] for key in keys]
        was_standing = set(keys)
        await self._recall_crashed_undos()
        happened = [write for write in standing if await self._has_happened(write)]
        calls = self._grouped(happened)
        if not calls:
            return self._report
        settled = await self._settle_crashed_undos(list(calls))
        due = [self._writes[key] for key in calls if key not in settled]
        undone = [write for write in self._writes.values() if write.undone and write.key not in was_standing]
        undone += [self._writes[key] for key, outcome in settled.items() if outcome == "done"]
        overtaken = undone_too_early(due, undone, self._tools)
        if not self._is_rollback and not await self._begin(due, overtaken):
            return self._report
        reversed_keys = {key for key, covered in calls.items() if await self._reverse(self._writes[key], covered)}
        if late := {key: earlier for key, earlier in overtaken.items() if key in reversed_keys}:
            self._report.notes.append(Finding("undone_out_of_order", self._pairs("undone_out_of_order", late)))
        return self._report

    async def _recall_crashed_undos(self) -> None:
        ledger = self._scope.ledger
        crashed = [write for write in ledger.troubled if write.has_crashed and _keys.is_undo_tool(write.tool)]

        def unsettled() -> list[str]:
            """Without those of which a person has said that nothing came."""
            return [each.id for each in crashed if set(ledger.outcome_answers(each.id).values()) <= {"done"}]

        attempts = set(await self._scope.record("planrail:crashed", unsettled))
        self._crashed_undos = {_keys.undone_attempt(each.key): each for each in crashed if each.id in attempts}

    async def _settle_crashed_undos(self, keys: Sequence[str]) -> dict[str, str]:
        """Ask what became of each. By key, the answers for the writes whose undo is not to run again."""
        crashed = {key: undo for key in keys if (undo := self._crashed_undos.get(self._writes[key].id))}
        if not crashed:
            return {}
        # A stored pass may have asked for its approval first, and the list in that must not change.
        approval = self._scope.log.stored(ev.QuestionAsked, _keys.approval(self._scope.path, 0))
        if not await self._scope.record("planrail:settles_first", lambda: approval is None):
            return {}
        outcomes = {key: await self._outcome_of(undo) for key, undo in crashed.items()}
        return {key: outcome for key, outcome in outcomes.items() if outcome != "retry"}

    async def _outcome_of(self, undo: Write) -> str:
        return await self._scope.outcomes.ask(_keys.earlier_outcome(self._scope.path, undo.id), undo)

    def _pairs(self, title: str, overtaken: Mapping[str, Write]) -> str:
        say = self._scope.say
        lines = [
            say("came_after", call=_described(self._writes[key]), earlier=_described(earlier))
            for key, earlier in overtaken.items()
        ]
        return undo_section(say, title, lines)

    def _standing_keys(self) -> list[str]:
        """Latest first. A call that makes others ends after them, so it comes before them."""
        writes = sorted(filter(may_stand, self._writes.values()), key=lambda write: write.time)
        return [write.key for write in reversed(writes)]

    async def _has_happened(self, write: Write) -> bool:
        """Nobody is asked about a write that could not be undone anyway."""
        if write.state == "done" or self._undo_of(write) is None:
            return True
        key = _keys.earlier_outcome(self._scope.path, write.id)
        known = self._scope.ledger.get(write.run_id, write.key) or write  # Another turn may have settled it.
        state = await self._scope.record(f"planrail:state:{write.id}", partial(_state_by_now, known))
        if state not in ("running", "unknown") and not write.has_crashed:
            return bool(state == "done")
        if not self._is_rollback:
            return await self._scope.outcomes.ask(key, known) == "done"
        # A rollback never waits for this. It asks only someone who has resumed it, as after a crash.
        if self._scope.log.stored(ev.QuestionAnswered, key) or (self._is_resumed and self._scope.asking.callback):
            try:
                return await self._scope.outcomes.ask(key, known) == "done"
            except Waiting:
                self._scope.asking.open.clear()
        self._leave(write, "undo_unknown", run=write.run_id)
        return False

    def _grouped(self, writes: Sequence[Write]) -> dict[str, list[Write]]:
        """By the key of each call to undo, the writes that its undo reverses: itself, and those that it made."""
        reversible = {write.key for write in writes if self._undo_of(write) and not write.says_it_failed}
        groups: dict[str, list[Write]] = {write.key: [] for write in writes if write.key in reversible}
        for write in writes:
            if around := [key for key in (write.key, *_keys.ancestors(write.key)) if key in reversible]:
                groups[around[-1]].append(write)
            elif write.key not in self._nested:
                self._note_irreversible(write)
        for change in self._unrecorded:
            if not self._is_covered(change.key, reversible):
                phrase = "undo_remote" if change.key in self._nested else "undo_unrecorded"
                self._note(self._scope.say(phrase, tool=change.tool), change.tool)
        if self._inherited and self._view.forked and self._inherits_writes():
            self._note(self._scope.say("undo_inherited", run=self._view.forked.source))
        return {key: covered for key, covered in groups.items() if covered}

    def _is_covered(self, key: str, reversible: set[str]) -> bool:
        """Whether the undo of a call around this one stands for it, in this pass or an earlier one."""
        around = [self._writes[each] for each in (key, *_keys.ancestors(key)) if each in self._writes]
        return any(write.undone or write.key in reversible for write in around)

    def _inherits_writes(self) -> bool:
        return any(self._view.calls[key].effect == "write" for key in self._inherited)

    def _note_irreversible(self, write: Write) -> None:
        if write.says_it_failed:
            call = _described(write)
            self._note(self._scope.say("undo_said_it_failed", call=call), write.tool)
            return
        self._irreversible.append(write.key)
        if write.effect is None:
            self._note(self._scope.say("undo_undeclared", tool=write.tool), write.tool)
        elif write.state != "done":
            self._leave(write, "undo_lacking_in_doubt")
        else:
            self._leave(write, "undo_lacking" if (write.owner, write.tool) in self._tools else "undo_tool_gone")

    async def _begin(self, due: list[Write], overtaken: Mapping[str, Write]) -> bool:
        """Get the one approval, if any undo is to run, and then stop the other run from going on."""
        say = self._scope.say
        if due and not await self._is_approved(due, overtaken):
            self._report.refusal = say("undo_rejected")
            self._report.was_rejected = True
        elif self._rolls_itself_back or not await self._close_run():
            self._report.refusal = say("undo_outdated")
        return not self._report.refusal

    async def _is_approved(self, due: list[Write], overtaken: Mapping[str, Write]) -> bool:
        """It asks again if another run has written to one of the same things while a person decided."""
        described = _described_by_other_tools(self._view.calls.values())
        calls = [self._shown(self._view.calls[write.key], described) for write in due]
        next_key = partial(self._scope.key, "approve")
        while True:
            later = self._later_writes(due)
            subject = BatchApproval(calls, staying=self._staying(), later=[each.write.id for each in later])
            verdict = await self._scope.approvals.ask(next_key, self._question(due, overtaken, later), subject)
            if verdict.is_rejection:
                return False
            await self._scope.family.catch_up()
            if await self._scope.record("planrail:told_all", partial(self._told_all, verdict.answered.key, due)):
                return True

    def _later_writes(self, due: list[Write]) -> list[LaterWrite]:
        """Undoing a write from before these is a later change too. Undoing one from after them only cancels it."""
        others = [write for write in self._scope.ledger if write.run_id != self._view.id]
        last = max((write.time for write in due), default=0.0)
        earlier = {write.id for write in others if write.time < last}
        undos = [each for each in others if _keys.is_undo_tool(each.tool) and _keys.undone_attempt(each.key) in earlier]
        return later_writes(due, [*filter(may_stand, others), *undos], self._tools)

    def _told_all(self, key: str, due: list[Write]) -> bool:
        """Whether the approval with this key warned of the later writes that are known by now."""
        asked = self._scope.log.stored(ev.QuestionAsked, key)
        assert asked is not None
        shown = subject_of(asked.question)
        assert isinstance(shown, BatchApproval)
        return {each.write.id for each in self._later_writes(due)} <= set(shown.later)

    def _question(self, due: list[Write], overtaken: Mapping[str, Write], later: list[LaterWrite]) -> str:
        say = self._scope.say
        lines = [say("undo_write" if len(due) == 1 else "undo_writes", count=len(due), run=self._view.id)]
        lines += dict.fromkeys(filter(None, map(self._purpose, due)))
        lines += _warnings_of(later, say)
        if overtaken:
            lines.append(self._pairs("undo_out_of_order", overtaken))
        if self._report.left:
            lines.append(undo_section(say, "not_undone_list", [finding.message for finding in self._report.left]))
        return "\n".join([*lines, *(note.message for note in self._report.notes)])

    def _staying(self) -> list[ShownCall]:
        """The writes that have no undo. Only the approval that they had holds their records."""
        staying = []
        for call in (self._view.calls[key] for key in self._irreversible):
            shown = self._as_approved(call)
            doubtful = marked(shown.sources)
            sources = [each for each in shown.sources if each not in doubtful]
            staying.append(ShownCall(call.tool, call.args, sources, can_undo=False, targets=shown.targets))
        return staying

    @cached_property
    def _approved(self) -> dict[str, ShownCall]:
        calls = (call for question in self._view.asked.values() for call in calls_in(subject_of(question)))
        return {digest([call.tool, call.args]): call for call in calls}

    def _as_approved(self, call: CallView) -> ShownCall:
        return self._approved.get(digest([call.tool, call.args])) or ShownCall(call.tool, call.args, call.sources)

    async def _close_run(self) -> bool:
        return await self._scope.journal.store.begin_undo(self._view.id, self._scope.started.run_id, self._last_seq)

    def _purpose(self, write: Write) -> str:
        """What the write's undo says that it does, in the first line of its docstring."""
        undo = self._undo_of(write)
        function = undo.func if isinstance(undo, partial) else undo
        said = inspect.getdoc(function) if inspect.isroutine(function) else None
        return f"{_keys.undo_tool(write.tool)}: {said.splitlines()[0]}" if said else ""

    def _shown(self, call: CallView, described: set[str]) -> ShownCall:
        """A mark warns of a value that is about to be used, and these have been used already.

        What an earlier call of the same tool returned may describe only that call. It is shown as this one's record
        if another tool has `described` the same value, since it is then a later state of that thing.
        """
        doubtful = marked(call.sources)
        sources = [
            each if _argument_id(call, each) in described else replace(each, record=None)
            for each in call.sources
            if each not in doubtful
        ]
        shown = ShownCall(_keys.undo_tool(call.tool), call.args, sources, targets=self._as_approved(call).targets)
        return shown if self._view.usage.model_calls else written_by_code(shown)

    async def _reverse(self, write: Write, covered: list[Write]) -> bool:
        if not write.undone:
            if problem := await self._call_undo(write):
                self._report.left.append(problem)
                self._yet_to_restore[write.owner, write.tool] |= self._found_by(write)
                return False
            await self._mark_undone(covered)
        self._report.undone.append(_described(write))
        return True

    async def _call_undo(self, write: Write) -> Finding | None:
        """Why the write still stands, if it does."""
        say = self._scope.say
        if crashed := self._crashed_undos.get(write.id):
            outcome = await self._outcome_of(crashed)
            if outcome != "retry":
                return None if outcome == "done" else self._not_undone(write, "undo_failed", why=say("undo_skipped"))
        if not self._yet_to_restore[write.owner, write.tool].isdisjoint(_values_in(write.args)):
            return self._not_undone(write, "undo_failed", why=say("undo_held_back"))
        tool = self._as_tool(write)
        setup = replace(self._scope.setup, own_tools={tool.name: tool})
        scope = Scope(self._scope.state, setup, _keys.undo_of(self._scope.path, write.id))
        finished = await call_tool(scope, ToolCall(tool.name, write.args), CODE)
        if not (finished.error or reports_failure(write.args, finished.value)):
            return None
        if finished.error == "refused" and finished.message == SKIPPED:  # Those words are meant for a model.
            return self._not_undone(write, "undo_failed", why=say("undo_skipped"))
        why = (finished.message or finished.error) if finished.error else as_text(finished.value)
        undo = scope.family.own_write(finished.key)
        return self._not_undone(
            write, "undo_crashed" if undo and undo.has_crashed else "undo_failed", why=clip(why, 300)
        )

    def _found_by(self, write: Write) -> set[str]:
        """The values that a call found in place, as far as its result and its records tell."""
        call = self._view.calls[write.key]
        return _values_in([call.value, *(source.record for source in call.sources)]) - _values_in(call.args)

    async def _mark_undone(self, writes: Sequence[Write]) -> None:
        """In one commit. After a crash before it, the undo's stored result leads here again."""
        marks = [ev.WriteUndone(key=each.key, tool=each.tool, args=each.args, attempt=each.id) for each in writes]
        if not self._is_rollback:
            await self._scope.journal.store.annotate(self._view.id, marks)
            return
        for mark in marks:
            self._scope.log.defer(mark)
        await self._scope.log.flush()

    def _undo_of(self, write: Write) -> Callable[..., Any] | None:
        tool = self._tools.get((write.owner, write.tool))
        return tool.undo if tool else None

    def _as_tool(self, write: Write) -> Tool:
        original = self._tools[write.owner, write.tool]
        undo = original.undo
        assert undo is not None
        if original.group == ESSENTIAL:  # A memory is in the run's journal, which need not be its agent's own.
            undo = partial(undo, journal=self._scope.journal)
        call = replace(self._view.calls[write.key], state="done", error=None)
        if late := late_result(write):
            call.value = late.result()
        elif write.key in self._lost or CONFIRMED in call.message:  # Older runs say so only in the message.
            call.value = None
        memo = self._memos.get(write.key, {})

        def reverse(**_: Any) -> Any:
            with holding(memo):
                return undo(call)

        async def reverse_async(**_: Any) -> Any:
            with holding(memo):
                return await undo(call)

        def reverse_in_run(run: Run, /, **_: Any) -> Any:
            with holding(memo):
                return undo(call, run=run)

        async def reverse_in_run_async(run: Run, /, **_: Any) -> Any:
            with holding(memo):
                return await undo(call, run=run)

        is_async = inspect.iscoroutinefunction(undo)
        fn: Callable[..., Any] = reverse_async if is_async else reverse
        if undo_takes_run(undo):
            fn = reverse_in_run_async if is_async else reverse_in_run
        return Tool(
            fn=fn,
            name=_keys.undo_tool(write.tool),
            effect="write",
            timeout=original.timeout,
            parameters={"additionalProperties": True},
        )

    def _leave(self, write: Write, phrase: str, **values: object) -> None:
        self._report.left.append(self._not_undone(write, phrase, **values))

    def _not_undone(self, write: Write, phrase: str, **values: object) -> Finding:
        message = self._scope.say(phrase, call=_described(write), **values)
        return Finding("not_undone", message, write.tool)

    def _note(self, message: str, tool: str | None = None) -> None:
        if message not in self._noted:
            self._noted.add(message)
            self._report.notes.append(Finding("left_alone", message, tool))


def _described(write: Write) -> str:
    return describe_call(write.tool, write.args)


def _warnings_of(later: Sequence[LaterWrite], say: Phrases) -> Iterator[str]:
    """They quote only this run's own values, so deleting the other run leaves nothing of it to erase here."""
    values: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for each in later:
        values[each.write.run_id, each.write.tool].append(f"{cell(each.parameter)} {cell(each.value)}")
    for (run_id, tool), named in values.items():
        yield ALERT + say("undo_written_since", run=cell(run_id), tool=cell(tool), values=some(named, say))


def _described_by_other_tools(calls: Iterable[CallView]) -> set[str]:
    return {
        _argument_id(call, source)
        for call in calls
        for source in call.sources
        if source.record and _keys.tool_of(source.record_key or source.key) != call.tool
    }


def _argument_id(call: CallView, source: Source) -> str:
    return digest([call.tool, source.value])


def _values_in(data: Any) -> set[str]:
    """In one spelling, since a write that was given 6000.1 may leave a value that reads "6000.10"."""
    return {as_text(normal_number(normal_moment(as_text(each)))) for each in scalars_in(data)}


async def _state_by_now(write: Write) -> str:
    """A sync tool's thread outlives its cancelled call, and may yet return."""
    if write.state in ("running", "unknown") and await has_ended(write) and late_result(write):
        return "done"
    return write.state
