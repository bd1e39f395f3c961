"""The tool effect: replay, validation, repeats, provenance and approval, and then the call."""

import asyncio
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any, Literal

from planrail._json import digest, dumps
from planrail.conversation import describe_call
from planrail.errors import ToolError, Waiting
from planrail.events import QuestionAsked, ToolFinished, ToolStarted
from planrail.guards.loops import runs_code
from planrail.guards.provenance import trace_call
from planrail.journal.family import Overtaken
from planrail.journal.ledger import Write
from planrail.messages import ToolCall
from planrail.results import Finding
from planrail.runtime.approval import (
    Approval,
    earlier_attempts,
    is_renamed,
    is_same_tool,
    is_wanted,
    needs_a_person,
    set_args,
    without_defaults,
)
from planrail.runtime.concurrency import together
from planrail.runtime.questions import answer_pause, record_pause
from planrail.runtime.scope import Scope
from planrail.runtime.tool_execution import Execution, shut_off
from planrail.runtime.unknown_outcomes import ask_outcome, has_ended, late_result, question_key
from planrail.runtime.value_checks import Author, ValueCheck, report_assumptions
from planrail.tools import Tool
from planrail.tools.forms import InputRequired

_REPEAT_NOTES = {
    "known": "You already made this exact call; this is its result. Do not repeat it: answer, or try something else.",
    "stalled": "This call keeps giving this same result, so it was not run again. Answer, or try something else.",
    "written": "This was already done and was not done again. Do not repeat it, unless the user wants it done twice: "
    "then check its effect with another tool first.",
    "refused": "The user already declined this call. Do not try it again.",
    "replaced": "The user edited this call, and their version ran in its place. Do not send the original again.",
}
_CONFIRMED = "Its result was lost, but the user confirmed that it took effect. Do not repeat it."
_SKIPPED = "Its result was lost. The user says that it did not take effect, and is not to be run. Do not try it again."


Repeats = Literal["after_another", "never", "meant"]
"""When a write that was done in this run may be put to the user again, rather than answered with its old result."""


async def call_tool(
    scope: Scope,
    call: ToolCall,
    author: Author,
    *,
    approved: bool = False,
    marks: bool = True,
    repeats: Repeats = "after_another",
    asked_at: str = "",
) -> ToolFinished:
    """Make one call. `approved` says that the user has seen and approved exactly these arguments in a plan.

    Without `marks`, an untraced quantity or date gets a `"value"` question, as an identifier does.
    `asked_at` is the key under which that question was asked in advance. `approved` is then for the call as answered.
    """
    return await _Call(scope, call, author, approved, repeats, marks, asked_at).finish()


async def call_tools(
    scope: Scope, calls: tuple[ToolCall, ...], repeats: Repeats = "after_another"
) -> list[ToolFinished]:
    """A model's calls of one turn, in their order: reads next to each other overlap, the others run one by one."""
    finished: list[ToolFinished] = []
    waiting = False
    prepared = [_Call(scope, call, "model", False, repeats) for call in calls]
    for are_reads, group in groupby(prepared, key=lambda call: call.is_read):
        if are_reads and waiting:
            continue  # They are meant to see what the waiting write does.
        for batch in [list(group)] if are_reads else [[call] for call in group]:
            try:
                finished += await together(call.finish(may_run=not waiting) for call in batch)
            except Waiting:
                waiting = True  # Later calls still get their own questions, but do not overtake this one.
    if waiting:
        raise Waiting
    return finished


async def would_repeat(scope: Scope, name: str, args: dict[str, Any]) -> bool:
    """Whether a model's call with these valid arguments would be put to the user as a repeat, if it were made now."""
    if (tool := scope.setup.find_tool(name)) is None:
        return False
    call = ToolFinished(tool=name, effect=tool.effect, owner=_owner(scope, tool))
    set_args(call, tool, args)
    await scope.state.family.catch_up()
    return bool(
        earlier_attempts(scope, call, trace_call(scope.state.knowledge.evidence, tool.spec, args), by_code=False)
    )


class _Call:
    """One proposed call, from the look-up in the journal through every guard to its stored result."""

    def __init__(
        self,
        scope: Scope,
        call: ToolCall,
        author: Author,
        approved: bool,
        repeats: Repeats,
        marks: bool = True,
        asked_at: str = "",
    ) -> None:
        self._scope, self._state, self._call = scope, scope.state, call
        self._author, self._approved, self._repeats, self._may_run = author, approved, repeats, True
        self._marks, self._asked_at = marks, asked_at
        self._tool = tool = scope.setup.find_tool(call.name)
        self._record = ToolFinished(
            key=scope.key(f"tool:{call.name}"),
            tool=call.name,
            args=call.args,
            effect=tool.effect if tool else None,
            call_id=call.id,
            owner=_owner(scope, tool) if tool else "",
            input_hash=digest([call.name, call.args]),
        )

    @property
    def is_read(self) -> bool:
        return self._tool is not None and self._tool.effect == "read"

    @property
    def _write(self) -> Write | None:
        return self._state.ledger.get(self._state.started.run_id, self._record.key)

    async def finish(self, *, may_run: bool = True) -> ToolFinished:
        state, self._may_run = self._state, may_run
        if (finished := self._stored_result()) is None:
            state.budget.take_tool_call()
            if not state.questions_under(self._record.key):
                self._scope.require_live(f"a result at {self._record.key}")
            try:
                finished = await self._perform()
            except ToolError as error:
                finished = await self._stop(error.code, error.message)
        self._scope.turn.add(finished.progress)
        original = state.stored(ToolFinished, finished.reused) if finished.reused else None
        return replace(finished, value=original.value) if original else finished

    def _stored_result(self) -> ToolFinished | None:
        """The call's result in the journal, if any. A call that a resume has set aside gets a new key."""
        state, record = self._state, self._record
        while earlier := state.stored(ToolFinished, record.key) or state.stored(ToolStarted, record.key):
            finished = earlier if isinstance(earlier, ToolFinished) else None
            is_same, is_void = earlier.input_hash == record.input_hash, finished and state.retries.is_void(finished)
            is_outdated = state.retries.is_provisional(earlier) and (
                not is_same or earlier.seq < self._scope.last_reply
            )
            if is_outdated or (is_void and not state.retries.encloses_one(record.key)):
                record.key += "+"
                continue
            if not is_same:
                self._scope.diverge(
                    f"The journal holds {describe_call(earlier.tool, earlier.args)} at {record.key}, but the code now "
                    f"calls {describe_call(self._call.name, self._call.args)}. "
                    "Resume with the code that started the run, or fork it."
                )
            return None if is_void else finished
        return None

    async def _perform(self) -> ToolFinished:
        tool, record, state = self._tool, self._record, self._state
        # An intent is settled first, since its tool may be gone or changed by now.
        if started := state.stored(ToolStarted, record.key):
            record.args, record.fingerprint, record.effect = started.args, started.fingerprint, started.effect
            self._note_edit(started.proposed)
            if finished := await self._settle(started):
                return finished
        if tool is None:
            raise ToolError(self._scope.setup.tools.unknown(record.tool), code="unknown_tool")
        if self._call.problem:
            raise ToolError(self._call.problem, code="unreadable_arguments")
        record.effect = tool.effect
        set_args(record, tool, tool.validate(record.args))

        # Identical calls go one after the other, so that the second sees the first as a repeat.
        call = record.fingerprint
        while (twin := state.calling.get(call)) and not tool.takes_run:
            await asyncio.shield(twin)
        if call in state.held and self._author != "code":
            raise Waiting
        done = state.calling[call] = asyncio.get_running_loop().create_future()
        try:
            if started:  # It passed every check before.
                approval = Approval(self._scope, tool, record, started.sources, by_code=self._author == "code")
                return await self._run(tool, approval, granted=True)
            return await self._admit_and_run(tool)
        except Waiting:
            state.held.add(call)
            raise
        finally:
            state.calling.pop(call, None)
            done.set_result(None)

    async def _admit_and_run(self, tool: Tool) -> ToolFinished:
        record, proposed = self._record, self._record.args
        if finished := await self._answer_repeat(tool):
            return finished
        if reason := shut_off(self._scope, record):
            raise ToolError(reason, code="circuit_open")
        if finished := await self._settle_earlier(tool):
            return finished
        trace = partial(trace_call, self._state.knowledge.evidence, tool.spec)
        check = ValueCheck(self._scope, self._asked_at or record.key, tool.name, self._author, trace, tool.validate)
        check.marks, check.approved = self._marks, self._approved
        check.is_put_to_user = lambda: self._approved or is_wanted(self._scope, tool, proposed)
        args, sources = await check.settle(proposed)
        if args != proposed:
            set_args(record, tool, tool.validate(args))
            self._note_edit(without_defaults(tool, proposed))
            if finished := await self._answer_repeat(tool):
                return finished
        approval = Approval(self._scope, tool, record, sources, by_code=self._author == "code")
        await approval.run_checks()
        approved = check.approved or (self._approved and bool(self._asked_at))
        return await self._run(tool, approval, granted=approved and not needs_a_person(sources))

    async def _run(self, tool: Tool, approval: Approval, *, granted: bool) -> ToolFinished:
        record = self._record
        while True:
            before = record.args
            await approval.obtain(granted=granted)
            if record.args != before and record.proposed is None:
                record.proposed = without_defaults(tool, before)
            self._note_edit(record.proposed)
            if not self._may_run:
                raise Waiting
            granted = True
            await report_assumptions(self._scope, record.key, tool.name, approval.sources)
            filled = await answer_pause(self._scope, record.key)
            try:
                finished = await Execution(self._scope, tool, record, approval, filled).run()
            except InputRequired as required:
                await record_pause(self._scope, record.key, required)
                continue
            except Overtaken:
                await self._state.family.catch_up()
                continue
            if finished := finished or await self._ask_outcome():
                return finished

    def _note_edit(self, proposed: dict[str, Any] | None) -> None:
        if proposed is not None:
            self._record.proposed = proposed
            self._record.message = (
                f"The user changed the arguments to {dumps(self._record.args)}. "
                "That replaces the request, so do not send the original call."
            )

    async def _settle(self, started: ToolStarted) -> ToolFinished | None:
        """What became of a call that an earlier attempt started. `None` lets it run again."""
        state, tool, write = self._state, self._tool, self._write
        if write is None or (tool and tool.nested and write.effect is None):
            return None
        await state.family.catch_up()
        # A fork has idempotency keys of its own, so the original's key would not protect a retry.
        has_key = (started.idempotent or state.started.key_scheme < 2) and not state.predates_fork(started)
        is_safe = (
            tool is not None and tool.idempotent and has_key and not state.stored(QuestionAsked, self._outcome_key())
        )
        if not (is_safe and await has_ended(write)):
            return await self._ask_outcome()
        return await self._finish_as_done(write) if late_result(write) else None

    def _outcome_key(self) -> str:
        return question_key(self._scope, self._record.key)

    async def _ask_outcome(self) -> ToolFinished | None:
        """Ask the user what became of this write. `None` means that it should run again."""
        write = self._write
        assert write is not None
        outcome = await ask_outcome(self._scope, self._outcome_key(), write)
        if outcome == "skip":
            raise ToolError(_SKIPPED, code="refused")
        return await self._finish_as_done(write) if outcome == "done" else None

    async def _finish_as_done(self, write: Write) -> ToolFinished:
        state, record = self._state, replace(self._record, ran=write is self._write)
        if late := late_result(write):
            record.value, record.images = state.knowledge.pictures.split(late.result())
        else:
            record.value, record.message = {"status": "done"}, f"{record.message} {_CONFIRMED}".strip()
        await state.append(record, durable=True)
        return record

    async def _settle_earlier(self, tool: Tool) -> ToolFinished | None:
        """Before a tool runs again, a person says what became of its calls that have no outcome."""
        state, record = self._state, self._record
        if tool.effect == "read" or (tool.nested and tool.effect is None):
            return None
        if tool.effect == "write" or state.started.session:
            await state.family.catch_up()
        for write in list(state.ledger):
            if not write.doubted or not is_same_tool(self._scope, write, record):
                continue
            is_same = write.fingerprint == record.fingerprint or is_renamed(write, record)
            # One of this run that has no result yet asks for itself.
            asks_itself = write.run_id == state.started.run_id and not write.error
            is_open = write.state == "unknown" and (not asks_itself if write.tool == tool.name else is_same)
            key = f"{record.key}/earlier#{write.id}"
            if state.is_answered(key) or is_open:
                outcome = await ask_outcome(self._scope, key, write)
                if is_same and outcome == "skip":
                    raise ToolError(_SKIPPED, code="refused")
                if is_same and outcome == "done":
                    return await self._finish_as_done(write)
        return None

    async def _answer_repeat(self, tool: Tool) -> ToolFinished | None:
        """The answer to a call that is nothing new, or `None` if it should go on."""
        state, record = self._state, self._record
        # A program means its repeats: it may retry, poll, or ask to write again.
        is_meant = self._author == "code" or not self._scope.setup.guards.loops
        decision = state.ledger.decision(state.started.run_id, record.fingerprint)
        if decision and (earlier := state.stored(ToolFinished, decision.key)):
            if decision.kind != "refused" and (
                is_meant or (decision.kind == "written" and self._may_be_meant(earlier))
            ):
                return None
            if decision.kind == "written" and self._repeats != "never":
                text = state.say("repeat_not_run", call=describe_call(record.tool, record.args))
                await state.report(record.key, Finding("repeat_not_run", text, record.tool))
            return await self._reuse(decision.kind, earlier)
        if is_meant or tool.polled or not state.knowledge.calls.repeat_of(record.fingerprint):
            return None
        await state.family.catch_up()
        if any(write.state == "running" or write.doubted for write in state.ledger):
            return None  # It may have taken effect at any moment since.
        known = state.knowledge.calls.repeat_of(record.fingerprint)
        return await self._reuse(known.kind, known.earlier) if known else None

    def _may_be_meant(self, earlier: ToolFinished) -> bool:
        """Whether a repeat of a finished write may be meant, so that it goes to the user and is not just answered.

        It may in a plan, or with another call in between, as in on, off, on. So may a command that is sent again at
        once, since that can be a check and not a change.
        """
        if self._repeats != "after_another":
            return self._repeats == "meant"
        write = self._state.ledger.get(earlier.run_id, earlier.key)
        if write and write.seen and runs_code(earlier.args):
            return True
        return self._author == "plan" or self._state.ledger.last_ran.get(earlier.run_id) != earlier.key

    async def _reuse(self, kind: str, earlier: ToolFinished) -> ToolFinished:
        note, self._record.reused = _REPEAT_NOTES[kind], earlier.key
        return await self._stop(earlier.error, f"{earlier.message} {note}" if earlier.error else note)

    async def _stop(self, code: str | None, message: str) -> ToolFinished:
        record = replace(self._record, error=code, message=message, ran=False, proposed=None)
        record.progress = self._state.knowledge.calls.progress_of(record)
        await self._state.append(record)
        return record


def _owner(scope: Scope, tool: Tool) -> str:
    own = scope.state.tools.get(tool.name)
    return "" if own is not None and own.fn == tool.fn else scope.setup.name
