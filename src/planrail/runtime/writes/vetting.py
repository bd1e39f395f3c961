"""The checks that every proposed write passes, in one order, whether it comes alone or in a plan or a program."""

from dataclasses import dataclass, replace
from typing import Any

from planrail.guards.evidence import Evidence
from planrail.guards.provenance import trace_call
from planrail.questions.kinds import marked
from planrail.results import Source
from planrail.runtime.session import Family
from planrail.runtime.writes.hearsay import Hearsay
from planrail.runtime.writes.proposal import Proposal
from planrail.runtime.writes.records import Records
from planrail.runtime.writes.repeats import RepeatFinder
from planrail.runtime.writes.rules import Rules
from planrail.runtime.writes.values import CheckedCall, ValueCheck


@dataclass(frozen=True)
class Vetted:
    """A proposal with the user's corrections and its sources, and what still stands between it and running."""

    proposal: Proposal
    objection: str | None = None
    """From a `before_call` check. Nobody is then asked."""
    is_repeat: bool = False
    needs_approval: bool = False

    @property
    def joins_a_batch(self) -> bool:
        """Whether one question may approve it with others. A repeat gets a question of its own."""
        return self.needs_approval and not self.is_repeat

    @property
    def runs_unasked(self) -> bool:
        return not (self.needs_approval or self.is_repeat or self.objection)


@dataclass
class Vetting:
    evidence: Evidence
    hearsay: Hearsay
    values: ValueCheck
    rules: Rules
    records: Records
    repeats: RepeatFinder
    family: Family

    async def vet(self, proposal: Proposal) -> Vetted:
        """Take a proposal through its values, the user's checks, repeats, and the rules of approval.

        A write of a batch comes through twice: ahead, to be listed in the batch's question, and when it is made,
        with the `Consent` that the answer gave. Raises `ToolError` if a guess is sent back or declined.
        """
        if not proposal.key:  # It is vetted ahead. One that is being made has caught up in `settle_earlier`.
            await self.family.catch_up()
        resolved = await self.resolve_values(proposal)
        if resolved.args != proposal.args:  # The user has corrected a guess.
            resolved = replace(resolved, args=proposal.tool.validate(resolved.args))
        proposal = resolved
        if objection := await self.rules.objection_to(proposal.tool, proposal.args):
            return Vetted(proposal, objection=objection)
        proposal = await self.records.for_undo(proposal)
        await self.family.recall(*proposal.fingerprints)
        is_repeat = bool(self.repeats.earlier_attempts(proposal))
        return Vetted(proposal, is_repeat=is_repeat, needs_approval=await self._needs_approval(proposal))

    async def resolve_values(self, proposal: Proposal, *, is_template: bool = False) -> Proposal:
        """Trace the values, and ask about the guesses that an approval cannot just mark.

        A template's arguments still hold a plan's references, so they cannot be validated.
        """
        tool = proposal.tool
        consent = proposal.consent
        validate = dict if is_template else tool.validate

        async def is_put_to_user() -> bool:
            if is_template and callable(tool.approve):
                return False  # Its rule cannot judge references.
            return consent.approved or await self.rules.asks_first(tool, proposal.args)

        async def trace(args: dict[str, Any]) -> list[Source]:
            return await self.hearsay.mark(tool, args, trace_call(self.evidence, tool.spec, args))

        key = consent.values_key or proposal.key
        call = CheckedCall(key, tool.name, proposal.caller, trace, validate, is_put_to_user, consent.approved)
        args, sources = await self.values.resolve(call, proposal.args)
        # An answer that changes a value ends an earlier approval, unless the approval came after that answer.
        approved = call.approved or (consent.approved and bool(consent.values_key))
        return replace(proposal, args=args, sources=sources, consent=replace(consent, approved=approved))

    async def _needs_approval(self, proposal: Proposal) -> bool:
        if marked(proposal.sources):  # No rule or earlier yes covers a value that a person has yet to see.
            return True
        if proposal.consent.approved or self.rules.is_always_approved(proposal.owner, proposal.tool.name):
            return False
        return await self.rules.asks_first(proposal.tool, proposal.args)
