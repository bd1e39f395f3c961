"""The tool effect. Every call takes this path, whether a model, a plan, a program or a workflow makes it.

`_ProposedCall` reads in the order of the steps, which are numbered as in docs/architecture.md. Any step may end the
call with a `ToolError`, which is stored as its result for the model to read, or raise `Waiting`, after which a resume
comes down the same path again.
"""

import asyncio
from dataclasses import replace
from itertools import groupby
from typing import Literal

from planrail import _keys
from planrail._json import digest
from planrail.errors import ToolError, Waiting
from planrail.events import QuestionAnswered, QuestionAsked, ToolFinished, ToolStarted
from planrail.journal.attempt import UnheardSteer
from planrail.journal.family import UnseenWrite
from planrail.journal.ledger import was_declined
from planrail.messages import ToolCall
from planrail.questions.kinds import also_in, calls_in, subject_of
from planrail.runtime.call_records import finish_unrun, note_edit, recorded_result
from planrail.runtime.concurrency import together
from planrail.runtime.endings import rejections_of_programs
from planrail.runtime.event_log import EventLog
from planrail.runtime.questions import ask_recorded_forms, record_forms
from planrail.runtime.scope import Scope
from planrail.runtime.spellings import spelt_as_before
from planrail.runtime.steering import NOT_RUN, STEERED
from planrail.runtime.tool_execution import Execution, shut_off
from planrail.runtime.writes.call_approval import CallApprover
from planrail.runtime.writes.proposal import (
    MODEL,
    NO_CONSENT,
    Caller,
    Consent,
    Proposal,
    heeds_steers,
    without_defaults,
)
from planrail.runtime.writes.reuse import Reuse
from planrail.runtime.writes.settling import Settling
from planrail.tools.forms import InputRequired

_NOT_SENT_AGAIN = "It may have taken effect, and was not sent again"
HELD_BACK = "It did not run, because the user declined a call before it. Send it again only if it is still right."

Before = Literal["nothing", "waits", "declined"]
"""What stands in a call's way among the earlier calls of its reply, or the earlier items of its step."""


async def call_tool(
    scope: Scope, call: ToolCall, caller: Caller, consent: Consent = NO_CONSENT, before: Before = "nothing"
) -> ToolFinished:
    return await _ProposedCall(scope, call, caller, consent).finish(before)


async def call_tools(
    scope: Scope, calls: tuple[ToolCall, ...], caller: Caller = MODEL, before: Before = "nothing"
) -> list[ToolFinished]:
    """A model's calls of one turn, in their order: reads next to each other overlap, the others run one by one."""
    finished: list[ToolFinished] = []
    # Every call takes its key now, so the keys are the same whichever of them waits or is passed over.
    prepared = [_ProposedCall(scope, call, caller, NO_CONSENT) for call in calls]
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
            if before == "nothing" and any(is_a_new_no(scope.log, each) for each in results):
                before = "declined"
    if before == "waits":
        raise Waiting
    return finished


def is_a_new_no(log: EventLog, finished: ToolFinished) -> bool:
    """Whether the user declined this very call. The model knew of an older no when it wrote the calls beside it."""
    return not finished.reused and (was_declined(finished) or any(rejections_of_programs(log, finished)))


def _was_shown_as_a_write(log: EventLog, tool: str) -> bool:
    """Once a tool has been removed, only the run's questions still say what it did."""
    subjects = (subject_of(event.question) for event in log.events if isinstance(event, QuestionAsked))
    shown = (call for subject in subjects for call in (*calls_in(subject), *also_in(subject)))
    return any(call.tool == tool and call.can_undo is not None for call in shown)


class _ProposedCall:
    """One proposed call, from the look-up in the journal through every guard to its stored result."""

    def __init__(self, scope: Scope, call: ToolCall, caller: Caller, consent: Consent) -> None:
        self._scope = scope
        self._log = scope.log
        self._reuse = Reuse(scope.log, scope.family, scope.call_memory, scope.setup.guards, scope.say)
        self._settling = Settling(
            scope.log, scope.family, scope.outcomes, scope.knowledge.pictures, scope.setup.find_tool
        )
        self._call = call
        self._heard = scope.hearing.heard_by(call) if caller.heard is None else caller.heard
        self._caller = replace(caller, heard=self._heard)
        self._consent = consent
        self._before: Before = "nothing"
        tool = scope.setup.find_tool(call.name)
        self._tool = tool
        # The draft of its result. `input_hash` is of the call as it was written, so a resume can tell a changed one.
        self._record = ToolFinished(
            key=scope.key(f"tool:{call.name}"),
            tool=call.name,
            args=call.args,
            effect=tool.effect if tool else None,
            call_id=call.id,
            owner=scope.owner_of(tool) if tool else "",
            input_hash=digest([call.name, call.args]),
            shadows=call.name in scope.setup.own_tools and not scope.setup.is_own(call.name),
        )

    @property
    def is_read(self) -> bool:
        return self._tool is not None and self._tool.effect == "read"

    async def finish(self, before: Before = "nothing") -> ToolFinished:
        """Step 1: serve the call from the journal, or else make it."""
        scope = self._scope
        self._before = before
        if (finished := recorded_result(self._log, scope.control, self._record, scope.last_reply)) is None:
            if not _keys.is_rehearsed_read(self._record.key):  # The real program pays for that when it makes it.
                scope.budget.take_tool_call()
            # Even an offline replay goes on to a question that is stored, so that it waits where the run did.
            if not self._log.questions_under(self._record.key):
                scope.control.require_live(f"a result at {self._record.key}")
            elif scope.asking.open:
                self._wait_if_still_asking()
            try:
                finished = await self._propose_and_run()
            except ToolError as error:
                finished = await self._end_unrun(error)
        scope.idling.note(finished.progress)
        # A call that was answered with an earlier result stores only the key of that.
        original = self._log.stored(ToolFinished, finished.reused) if finished.reused else None
        return replace(finished, value=original.value, lost=original.lost) if original else finished

    def _wait_if_still_asking(self) -> None:
        """Another question is open, so the run will wait. Save the time of vetting a call that is unanswered too."""
        scope = self._scope
        asked = self._log.questions_under(self._record.key)[-1]
        is_open = _keys.is_approval(asked.key) and self._log.stored(QuestionAnswered, asked.key) is None
        if is_open and self._tool and scope.asking.callback is None:
            [shown] = calls_in(subject_of(asked.question))
            scope.under_way.held.add(Proposal(self._tool, shown.args, self._record.owner, self._caller).fingerprint)
            scope.asking.open[asked.key] = asked.question
            raise Waiting

    async def _propose_and_run(self) -> ToolFinished:
        """Step 2: validate the arguments. Before that, deal with an intent that a crash has left without a result."""
        tool = self._tool
        record = self._record
        scope = self._scope
        # This comes before the tool is looked for, since the write may have happened even if its tool is now gone.
        if started := self._log.stored(ToolStarted, record.key):
            record.args = started.args
            record.fingerprint = started.fingerprint
            record.effect = started.effect
            note_edit(record, started.proposed)
            if finished := await self._settling.settle_interrupted(record, tool, started):
                return finished
        if tool is None:
            if record.effect is None and _was_shown_as_a_write(self._log, record.tool):
                record.effect = "write"  # So that its failure is a finding.
            raise ToolError(scope.setup.tools.unknown(record.tool), code="unknown_tool")
        if self._call.problem:
            raise ToolError(self._call.problem, code="unreadable_arguments")
        record.effect = tool.effect
        # This only saves questions about a call that cannot run. The check that counts is stored with the intent.
        if not started and heeds_steers(tool) and self._heard < len(scope.steers):
            raise ToolError(NOT_RUN, code=STEERED)
        args = tool.validate(record.args)
        if tool.effect == "write" and not tool.repeatable:
            args = spelt_as_before(scope.family.ledger, tool.name, record.args, args)
        proposal = Proposal(tool, args, record.owner, self._caller, self._consent, record.key)
        self._adopt(proposal)
        return await self._run_after_twins(proposal, started)

    async def _run_after_twins(self, proposal: Proposal, started: ToolStarted | None) -> ToolFinished:
        """Identical calls go one after the other, so that the second sees the first as a repeat."""
        under_way = self._scope.under_way
        fingerprint = proposal.fingerprint
        # A tool that takes the run may be inside its twin, and would then wait for ever.
        while (twin := under_way.running.get(fingerprint)) and not proposal.tool.takes_run:
            await asyncio.shield(twin)
        # The answer that its twin waits for will decide a model's call too. The application's code means both calls.
        if fingerprint in under_way.held and self._caller.author != "code":
            raise Waiting
        done = asyncio.get_running_loop().create_future()
        under_way.running[fingerprint] = done
        try:
            if started:  # It is being sent again, and passed steps 3 to 5 before its first intent.
                return await self._approve_and_run(replace(proposal, sources=started.sources), needs_approval=False)
            return await self._admit_and_run(proposal)
        except Waiting:
            under_way.held.add(fingerprint)
            raise
        finally:
            under_way.running.pop(fingerprint, None)
            done.set_result(None)

    async def _admit_and_run(self, proposal: Proposal) -> ToolFinished:
        """Steps 3 to 5. The guards that need no person come first, so nobody is asked about a call that cannot run."""
        if _keys.is_undo_tool(proposal.tool.name):
            return await self._admit_undo(proposal)
        if finished := await self._reuse.answer_repeat(self._record, proposal):
            return finished
        if reason := shut_off(self._scope, self._record.owner, self._record.tool):
            raise ToolError(reason, code="circuit_open")
        if finished := await self._settling.settle_earlier(self._record, proposal):
            return finished
        vetted = await self._scope.vetting.vet(proposal)
        if vetted.proposal.args != proposal.args:  # The user has corrected a guess, so it is another call now.
            self._adopt(vetted.proposal)
            note_edit(self._record, without_defaults(proposal.tool, proposal.args))
            if finished := await self._reuse.answer_repeat(self._record, vetted.proposal):
                return finished
        if vetted.objection:
            raise ToolError(vetted.objection, code="blocked")
        return await self._approve_and_run(vetted.proposal, needs_approval=vetted.needs_approval)

    async def _admit_undo(self, proposal: Proposal) -> ToolFinished:
        """An undo has the values of a call that ran, and its approval already. Only the user's checks are left."""
        await self._scope.family.catch_up()
        if objection := await self._scope.rules.objection_to(proposal.tool, proposal.args):
            raise ToolError(objection, code="blocked")
        return await self._approve_and_run(proposal, needs_approval=False)

    async def _approve_and_run(self, proposal: Proposal, *, needs_approval: bool) -> ToolFinished:
        """Step 6, then `Execution` for steps 7 to 9. It goes round again whenever the user has more to decide."""
        record = self._record
        tool = proposal.tool
        approver = self._approver(proposal)
        while True:
            try:
                await approver.obtain(is_needed=needs_approval)
            finally:  # An edit that a check then blocks is recorded as edited.
                self._adopt(approver.proposal)
            if record.args != proposal.args and record.proposed is None:
                record.proposed = without_defaults(tool, proposal.args)
            note_edit(record, record.proposed)
            self._yield_to_earlier_calls(approver)
            needs_approval = False  # On a later round, only a new repeat is asked about.
            await self._scope.values.report_assumptions(record.key, tool.name, approver.proposal.sources)
            filled = await ask_recorded_forms(self._scope.asking, self._log, record.key)
            try:
                finished = await Execution(self._scope, record, approver, filled, self._call.args).run()
            except InputRequired as required:  # The tool has a form for the user to fill in.
                await record_forms(self._log, record.key, required)
                continue
            except UnseenWrite:  # Another write has begun since this one looked, and this may repeat it.
                await self._scope.family.catch_up()
                continue
            except UnheardSteer:  # The user has steered the run since this call was written.
                return await self._end_unrun(ToolError(NOT_RUN, code=STEERED))
            if finished:
                return finished
            # It failed in a way that may have taken effect, such as a timeout, and only a person can say.
            if confirmed := await self._settling.ask_own_outcome(record):
                return confirmed
            # They said "retry", so it is started again.

    def _yield_to_earlier_calls(self, approver: CallApprover) -> None:
        """Raise if an earlier call of the same reply still waits for an answer, or was declined."""
        if self._before == "waits":
            raise Waiting
        if self._before == "declined" and not self.is_read:
            # The model wrote it before the user said no. An approval of its own, or an earlier start, outweighs that.
            stands_alone = approver.has_asked or self._log.intents(self._record.key)
            if not stands_alone:
                raise ToolError(HELD_BACK, code="blocked")

    async def _end_unrun(self, error: ToolError) -> ToolFinished:
        """Store why the tool did not run.

        An idempotent write that a resume was about to send again may still have taken effect the first time.
        """
        write = self._scope.family.own_write(self._record.key)
        self._record.in_doubt = write is not None and write.state == "unknown"
        if not self._record.in_doubt:
            message = error.message
        elif error.code == STEERED:
            message = f"{_NOT_SENT_AGAIN}, because the user has since sent a new message."
        else:
            message = f"{_NOT_SENT_AGAIN}. {error.message}"
        return await finish_unrun(self._log, self._scope.call_memory, self._record, error.code, message)

    def _adopt(self, proposal: Proposal) -> None:
        """Keep the record in step with the arguments, which validation, an answer or an edit may change."""
        self._record.args = proposal.args
        self._record.fingerprint = proposal.fingerprint

    def _approver(self, proposal: Proposal) -> CallApprover:
        scope = self._scope
        return CallApprover(
            proposal,
            scope.approvals,
            scope.repeats,
            scope.rules,
            scope.records,
            scope.family,
            scope.log,
            scope.knowledge.time_of_answer,
            scope.say,
        )
