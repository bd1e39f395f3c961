"""The tool effect: replay, validation, repeats, provenance and approval, and then the call."""

import asyncio
from dataclasses import replace
from itertools import groupby
from typing import Any, Literal

from planrail import _keys
from planrail._json import digest, dumps
from planrail.conversation import describe_call
from planrail.errors import ToolError, Waiting
from planrail.events import QuestionAnswered, QuestionAsked, ToolFinished, ToolStarted
from planrail.journal.attempt import Outdated
from planrail.journal.family import Overtaken
from planrail.journal.ledger import Write, was_declined
from planrail.messages import ToolCall
from planrail.questions.kinds import calls_in, subject_of
from planrail.results import Finding
from planrail.runtime.concurrency import together
from planrail.runtime.endings import rejections_of_programs
from planrail.runtime.questions import answer_pause, record_pause
from planrail.runtime.scope import Scope
from planrail.runtime.steering import NOT_RUN, STEERED
from planrail.runtime.tool_execution import Execution, shut_off
from planrail.runtime.writes.approval import CallApprover
from planrail.runtime.writes.path import vet
from planrail.runtime.writes.proposal import (
    MODEL,
    NO_CONSENT,
    Caller,
    Consent,
    Proposal,
    heeds_steers,
    owner_of,
    propose,
    without_defaults,
)
from planrail.runtime.writes.repeats import is_same_call, is_same_tool, means_its_repeats, settled_before
from planrail.runtime.writes.rules import objection_to
from planrail.runtime.writes.unknown_outcomes import ask_outcome, has_ended, late_result, question_key
from planrail.runtime.writes.values import report_assumptions
from planrail.tools.forms import InputRequired

_REPEAT_NOTES = {
    "known": "You already made this exact call; this is its result. Do not repeat it: answer, or try something else.",
    "stalled": "This call keeps giving this same result, so it was not run again. Answer, or try something else.",
    "written": "This was already done and was not done again. Do not repeat it, unless the user wants it done twice: "
    "then check its effect with another tool first.",
    "ran": "An earlier program made this call, so it was not made again. This is its result from then.",
    "refused": "The user already declined this call. Do not try it again.",
    "replaced": "The user edited this call, and their version ran in its place. Do not send the original again.",
}
CONFIRMED = "Its result was lost, but the user confirmed that it took effect. Do not repeat it."
_SKIPPED = "Its result was lost. The user says that it did not take effect, and is not to be run. Do not try it again."
_NOT_SENT_AGAIN = "It may have taken effect, and was not sent again, because the user has since sent a new message."
HELD_BACK = "It did not run, because the user declined a call before it. Send it again only if it is still right."

Before = Literal["nothing", "waits", "declined"]
"""What stands in a call's way among the earlier calls of its reply, or the earlier items of its step."""


async def call_tool(
    scope: Scope, call: ToolCall, caller: Caller, consent: Consent = NO_CONSENT, before: Before = "nothing"
) -> ToolFinished:
    return await _Call(scope, call, caller, consent).finish(before)


async def call_tools(
    scope: Scope, calls: tuple[ToolCall, ...], caller: Caller = MODEL, before: Before = "nothing"
) -> list[ToolFinished]:
    """A model's calls of one turn, in their order: reads next to each other overlap, the others run one by one."""
    finished: list[ToolFinished] = []
    prepared = [_Call(scope, call, caller, NO_CONSENT) for call in calls]
    for are_reads, group in groupby(prepared, key=lambda call: call.is_read):
        if are_reads and before == "waits":
            continue  # They are meant to see what the waiting write does.
        for batch in [list(group)] if are_reads else [[call] for call in group]:
            try:
                results = await together(call.finish(before) for call in batch)
            except Waiting:
                before = "waits"  # Later calls still get their own questions, but do not overtake this one.
                continue
            finished += results
            if before == "nothing" and any(is_a_new_no(scope, each) for each in results):
                before = "declined"
    if before == "waits":
        raise Waiting
    return finished


def is_a_new_no(scope: Scope, finished: ToolFinished) -> bool:
    return not finished.reused and (was_declined(finished) or any(rejections_of_programs(scope.state, finished)))


class _Call:
    """One proposed call, from the look-up in the journal through every guard to its stored result."""

    def __init__(self, scope: Scope, call: ToolCall, caller: Caller, consent: Consent) -> None:
        self._scope = scope
        self._state = scope.state
        self._call = call
        self._heard = scope.hearing.heard_by(call) if caller.heard is None else caller.heard
        self._caller = replace(caller, heard=self._heard)
        self._consent = consent
        self._before: Before = "nothing"
        self._tool = tool = scope.setup.find_tool(call.name)
        self._record = ToolFinished(
            key=scope.key(f"tool:{call.name}"),
            tool=call.name,
            args=call.args,
            effect=tool.effect if tool else None,
            call_id=call.id,
            owner=owner_of(scope, tool) if tool else "",
            input_hash=digest([call.name, call.args]),
        )

    @property
    def is_read(self) -> bool:
        return self._tool is not None and self._tool.effect == "read"

    @property
    def _write(self) -> Write | None:
        return self._state.ledger.get(self._state.started.run_id, self._record.key)

    async def finish(self, before: Before = "nothing") -> ToolFinished:
        state = self._state
        self._before = before
        if (finished := self._stored_result()) is None:
            if not _keys.is_rehearsed_read(self._record.key):
                state.budget.take_tool_call()
            if not state.log.questions_under(self._record.key):
                self._scope.require_live(f"a result at {self._record.key}")
            elif state.asking.open:
                self._wait_if_still_asking()
            try:
                finished = await self._perform()
            except ToolError as error:
                finished = await self._stop(error.code, error.message)
        self._scope.turn.add(finished.progress)
        original = state.log.stored(ToolFinished, finished.reused) if finished.reused else None
        return replace(finished, value=original.value) if original else finished

    def _wait_if_still_asking(self) -> None:
        """The run waits anyway. So a call whose approval is still open is checked again only once that is answered."""
        state = self._state
        asked = state.log.questions_under(self._record.key)[-1]
        is_open = _keys.is_approval(asked.key) and state.log.stored(QuestionAnswered, asked.key) is None
        if is_open and self._tool and state.asking.ask is None:
            [shown] = calls_in(subject_of(asked.question))
            state.under_way.held.add(propose(self._scope, self._tool, shown.args, self._caller).fingerprint)
            state.asking.open[asked.key] = asked.question
            raise Waiting

    def _stored_result(self) -> ToolFinished | None:
        """The call's result in the journal, if any. A call that a resume has set aside gets a new key."""
        state = self._state
        record = self._record
        while earlier := state.log.stored(ToolFinished, record.key) or state.log.stored(ToolStarted, record.key):
            finished = earlier if isinstance(earlier, ToolFinished) else None
            is_same = earlier.input_hash in (record.input_hash, "")  # A deleted memory's call has no hash.
            is_void = finished and state.log.retries.is_void(finished)
            is_outdated = state.log.retries.is_provisional(earlier) and (
                not is_same or earlier.seq < self._scope.last_reply
            )
            if is_outdated or (is_void and not state.log.retries.encloses_one(record.key)):
                record.key = _keys.successor(record.key)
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
        tool = self._tool
        record = self._record
        state = self._state
        # An intent is settled first, since its tool may be gone or changed by now.
        if started := state.log.stored(ToolStarted, record.key):
            record.args = started.args
            record.fingerprint = started.fingerprint
            record.effect = started.effect
            self._note_edit(started.proposed)
            if finished := await self._settle(started):
                return finished
        if tool is None:
            raise ToolError(self._scope.setup.tools.unknown(record.tool), code="unknown_tool")
        if self._call.problem:
            raise ToolError(self._call.problem, code="unreadable_arguments")
        record.effect = tool.effect
        # This only saves questions about a call that cannot run. The check that counts is stored with the intent.
        if not started and heeds_steers(tool) and self._heard < len(state.steers):
            raise ToolError(NOT_RUN, code=STEERED)
        proposal = propose(self._scope, tool, tool.validate(record.args), self._caller, self._consent, record.key)
        self._adopt(proposal)

        # Identical calls go one after the other, so that the second sees the first as a repeat.
        call = record.fingerprint
        while (twin := state.under_way.running.get(call)) and not tool.takes_run:
            await asyncio.shield(twin)
        if call in state.under_way.held and self._caller.author != "code":
            raise Waiting
        done = state.under_way.running[call] = asyncio.get_running_loop().create_future()
        try:
            if started:  # It passed every check before.
                return await self._run(replace(proposal, sources=started.sources), needs_approval=False)
            return await self._admit_and_run(proposal)
        except Waiting:
            state.under_way.held.add(call)
            raise
        finally:
            state.under_way.running.pop(call, None)
            done.set_result(None)

    async def _admit_and_run(self, proposal: Proposal) -> ToolFinished:
        if _keys.is_undo_tool(proposal.tool.name):
            return await self._admit_undo(proposal)
        if finished := await self._answer_repeat(proposal):
            return finished
        if reason := shut_off(self._scope, self._record):
            raise ToolError(reason, code="circuit_open")
        if finished := await self._settle_earlier(proposal):
            return finished
        vetted = await vet(self._scope, proposal)
        if vetted.proposal.args != proposal.args:
            self._adopt(vetted.proposal)
            self._note_edit(without_defaults(proposal.tool, proposal.args))
            if finished := await self._answer_repeat(vetted.proposal):
                return finished
        if vetted.objection:
            raise ToolError(vetted.objection, code="blocked")
        return await self._run(vetted.proposal, needs_approval=vetted.needs_approval)

    async def _admit_undo(self, proposal: Proposal) -> ToolFinished:
        """An undo has the values of a call that ran, and its approval already. Only the user's checks are left."""
        await self._state.family.catch_up()
        if objection := await objection_to(self._scope, proposal.tool.name, proposal.args):
            raise ToolError(objection, code="blocked")
        return await self._run(proposal, needs_approval=False)

    async def _run(self, proposal: Proposal, *, needs_approval: bool) -> ToolFinished:
        record = self._record
        tool = proposal.tool
        approver = CallApprover(self._scope, proposal)
        while True:
            try:
                await approver.obtain(is_needed=needs_approval)
            finally:  # An edit that a check then blocks is recorded as edited.
                self._adopt(approver.proposal)
            if record.args != proposal.args and record.proposed is None:
                record.proposed = without_defaults(tool, proposal.args)
            self._note_edit(record.proposed)
            if self._before == "waits":
                raise Waiting
            # The model wrote it before the user said no. An approval of its own, or an earlier start, outweighs that.
            if self._before == "declined" and not (
                self.is_read or approver.has_asked or self._state.log.intents(record.key)
            ):
                raise ToolError(HELD_BACK, code="blocked")
            needs_approval = False
            await report_assumptions(self._scope, record.key, tool.name, approver.proposal.sources)
            filled = await answer_pause(self._scope, record.key)
            try:
                finished = await Execution(self._scope, tool, record, approver, filled).run()
            except InputRequired as required:
                await record_pause(self._scope, record.key, required)
                continue
            except Overtaken:
                await self._state.family.catch_up()
                continue
            except Outdated:
                return await self._hold_for_steer()
            if finished := finished or await self._ask_outcome():
                return finished

    async def _hold_for_steer(self) -> ToolFinished:
        """An idempotent write that a resume was about to send again may have taken effect the first time."""
        self._record.in_doubt = self._write is not None and self._write.state == "unknown"
        return await self._stop(STEERED, _NOT_SENT_AGAIN if self._record.in_doubt else NOT_RUN)

    def _adopt(self, proposal: Proposal) -> None:
        self._record.args = proposal.args
        self._record.fingerprint = proposal.fingerprint

    def _note_edit(self, proposed: dict[str, Any] | None) -> None:
        if proposed is not None:
            self._record.proposed = proposed
            self._record.message = (
                f"The user changed the arguments to {dumps(self._record.args)}. "
                "That replaces the request, so do not send the original call."
            )

    async def _settle(self, started: ToolStarted) -> ToolFinished | None:
        """What became of a call that an earlier attempt started. `None` lets it run again."""
        state = self._state
        tool = self._tool
        write = self._write
        if write is None or (tool and tool.nested and write.effect is None):
            return None
        await state.family.catch_up()
        # A fork has idempotency keys of its own, so the original's key would not protect a retry.
        has_key = (started.idempotent or state.started.key_scheme < 2) and not state.log.predates_fork(started)
        is_safe = (
            tool is not None
            and tool.idempotent
            and has_key
            and not state.log.stored(QuestionAsked, self._outcome_key())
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
        state = self._state
        record = replace(self._record, ran=write is self._write)
        if late := late_result(write):
            record.value, record.images = state.knowledge.pictures.split(late.result())
        else:
            record.value, record.message = {"status": "done"}, f"{record.message} {CONFIRMED}".strip()
        await state.log.append(record, durable=True)
        return record

    async def _settle_earlier(self, proposal: Proposal) -> ToolFinished | None:
        """Before a tool runs again, a person says what became of its calls that have no outcome."""
        state = self._state
        record = self._record
        tool = proposal.tool
        if tool.effect == "read" or (tool.nested and tool.effect is None):
            return None
        if tool.effect == "write" or state.started.session:
            await state.family.catch_up()
            await state.family.recall(proposal.fingerprint)
        for write in state.ledger.troubled:
            if not write.doubted or write.undone or not is_same_tool(self._scope, write, proposal):
                continue
            is_same = is_same_call(write, proposal)
            # One of this run that has no result yet asks for itself.
            asks_itself = write.run_id == state.started.run_id and not write.error
            is_open = write.state == "unknown" and (not asks_itself if write.tool == tool.name else is_same)
            key = _keys.earlier_outcome(record.key, write.id)
            if state.log.stored(QuestionAsked, key) or is_open:
                outcome = await ask_outcome(self._scope, key, write)
                if is_same and outcome == "skip":
                    raise ToolError(_SKIPPED, code="refused")
                if is_same and outcome == "done":
                    return await self._finish_as_done(write)
        return None

    async def _answer_repeat(self, proposal: Proposal) -> ToolFinished | None:
        """The answer to a call that is nothing new, or `None` if it should go on."""
        state = self._state
        tool = proposal.tool
        if settled := settled_before(self._scope, proposal):
            kind, earlier = settled
            if kind == "written" and proposal.caller.repeats != "never":
                text = state.say("repeat_not_run", call=describe_call(tool.name, proposal.args))
                await state.log.report(proposal.key, Finding("repeat_not_run", text, tool.name))
            return await self._reuse(kind, earlier)
        may_differ = tool.polled or tool.repeatable or means_its_repeats(self._scope, proposal)
        if may_differ or not state.call_memory.repeat_of(proposal.fingerprint):
            return None
        await state.family.catch_up()
        if any(write.state == "running" or write.doubted for write in state.ledger.troubled):
            return None  # It may have taken effect at any moment since.
        known = state.call_memory.repeat_of(proposal.fingerprint)
        return await self._reuse(known.kind, known.earlier) if known else None

    async def _reuse(self, kind: str, earlier: ToolFinished) -> ToolFinished:
        note = _REPEAT_NOTES[kind]
        self._record.reused = earlier.key
        return await self._stop(earlier.error, f"{earlier.message} {note}" if earlier.error else note)

    async def _stop(self, code: str | None, message: str) -> ToolFinished:
        record = replace(self._record, error=code, message=message, ran=False, proposed=None)
        record.progress = self._state.call_memory.progress_of(record)
        await self._state.log.append(record)
        return record
