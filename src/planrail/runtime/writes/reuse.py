"""Answers a repeated call with its earlier result, where that needs no question."""

from dataclasses import dataclass

from planrail._phrases import Phrases
from planrail.conversation import describe_call
from planrail.events import ToolFinished
from planrail.guards.loops import CallMemory, runs_code
from planrail.journal.ledger import reports_failure
from planrail.results import Finding
from planrail.runtime.call_records import finish_unrun
from planrail.runtime.event_log import EventLog
from planrail.runtime.limits import Guards
from planrail.runtime.session import Family
from planrail.runtime.writes.proposal import Proposal
from planrail.runtime.writes.repeats import has_been_overwritten, is_harmless

_REPEAT_NOTES = {
    "known": "You already made this exact call; this is its result. Do not repeat it: answer, or try something else.",
    "stalled": "This call keeps giving this same result, so it was not run again. Answer, or try something else.",
    "written": "This was already done and was not done again. Do not repeat it, unless the user wants it done twice: "
    "then check its effect with another tool first.",
    "ran": "An earlier program made this call, so it was not made again. This is its result from then.",
    "refused": "The user already declined this call. Do not try it again.",
    "replaced": "The user edited this call, and their version ran in its place. Do not send the original again.",
}


@dataclass
class Reuse:
    log: EventLog
    family: Family
    call_memory: CallMemory
    guards: Guards
    say: Phrases

    async def answer_repeat(self, record: ToolFinished, proposal: Proposal) -> ToolFinished | None:
        """The answer to a call that is nothing new, or `None` if it should go on."""
        tool = proposal.tool
        if decided := self._decided_before(proposal):
            kind, earlier = decided
            if kind == "written" and proposal.caller.repeats != "never":
                text = self.say("repeat_not_run", call=describe_call(tool.name, proposal.args))
                await self.log.report(proposal.key, Finding("repeat_not_run", text, tool.name))
            return await self._reuse(record, kind, earlier)
        may_differ = tool.polled or tool.repeatable or self._means_its_repeats(proposal)
        if may_differ or not self.call_memory.repeat_of(proposal.fingerprint):
            return None
        await self.family.catch_up()
        if any(write.state == "running" or write.doubted for write in self.family.ledger.troubled):
            return None  # It may have taken effect at any moment since.
        known = self.call_memory.repeat_of(proposal.fingerprint)
        return await self._reuse(record, known.kind, known.earlier) if known else None

    def _decided_before(self, call: Proposal) -> tuple[str, ToolFinished] | None:
        """This run's decision about the same call, and that call, if it answers this one without a question."""
        decisions = (self.family.ledger.decision(self.log.run_id, each) for each in call.fingerprints)
        decision = next(filter(None, decisions), None)
        earlier = self.log.stored(ToolFinished, decision.key) if decision else None
        if decision is None or earlier is None:
            return None
        match decision.kind:
            case "refused":  # The user has said no, and is not asked twice.
                stands = True
            case "replaced":  # The user's edit ran in its place.
                stands = not self._means_its_repeats(call)
            case "ran":  # Its tool declares no effect, so only a program that is sent again takes it for a write.
                stands = call.caller.undeclared == "is_reused" and not call.tool.repeatable
            case "written" if reports_failure(earlier.args, earlier.value):
                stands = False  # It was not done. As after an error, the user is asked whether to try again.
            case "written":
                stands = not (
                    call.tool.repeatable or self._means_its_repeats(call) or self._may_be_meant(call, earlier)
                )
        return (decision.kind, earlier) if stands else None

    def _means_its_repeats(self, call: Proposal) -> bool:
        """The user's own code may retry, poll, or ask to write again."""
        return call.caller.author == "code" or not self.guards.loops

    def _may_be_meant(self, call: Proposal, earlier: ToolFinished) -> bool:
        """Whether a repeat of a finished write may be meant, so that it is not just answered with the old result.

        It may in a plan, or with another call in between, as in on, off, on. So may a command that is sent again at
        once, since that can be a check and not a change.
        """
        ledger = self.family.ledger
        if call.caller.repeats != "after_another":
            return call.caller.repeats == "meant" or (is_harmless(call.tool) and has_been_overwritten(ledger, call))
        write = ledger.get(earlier.run_id, earlier.key)
        if write and write.seen and runs_code(earlier.args):
            return True
        return call.caller.author == "plan" or ledger.last_ran.get(earlier.run_id) != earlier.key

    async def _reuse(self, record: ToolFinished, kind: str, earlier: ToolFinished) -> ToolFinished:
        note = _REPEAT_NOTES[kind]
        record.reused = earlier.key
        message = f"{earlier.message} {note}" if earlier.error else note
        return await finish_unrun(self.log, self.call_memory, record, earlier.error, message)
