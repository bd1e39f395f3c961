"""The checks that every proposed write passes, in one order, whether it comes alone or in a plan or a program."""

from dataclasses import dataclass, replace
from typing import Any

from planrail.guards.provenance import trace_call
from planrail.questions.kinds import marked
from planrail.results import Source
from planrail.runtime.scope import Scope
from planrail.runtime.writes.hearsay import with_hearsay
from planrail.runtime.writes.proposal import Proposal
from planrail.runtime.writes.records import with_records_for_undo
from planrail.runtime.writes.repeats import earlier_attempts
from planrail.runtime.writes.rules import asks_first, is_always_approved, objection_to
from planrail.runtime.writes.values import ValueCheck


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


async def vet(scope: Scope, proposal: Proposal) -> Vetted:
    """Take a proposal through its values, the user's checks, repeats, and the rules of approval.

    A write of a batch comes through twice: ahead, to be listed in the batch's question, and when it is made, with the
    `Consent` that the answer gave. Raises `ToolError` if a guess is sent back or declined.
    """
    if not proposal.key:  # A call that is being made has just caught up.
        await scope.family.catch_up()
    settled = await settle_values(scope, proposal)
    proposal = settled if settled.args == proposal.args else replace(settled, args=proposal.tool.validate(settled.args))
    if objection := await objection_to(scope, proposal.tool.name, proposal.args):
        return Vetted(proposal, objection=objection)
    proposal = await with_records_for_undo(scope.state, proposal)
    await scope.family.recall(proposal.fingerprint)
    is_repeat = bool(earlier_attempts(scope, proposal))
    return Vetted(proposal, is_repeat=is_repeat, needs_approval=await _needs_approval(scope, proposal))


async def settle_values(scope: Scope, proposal: Proposal, *, is_template: bool = False) -> Proposal:
    """Trace the values, and ask about the guesses that an approval cannot just mark.

    A template's arguments still hold a plan's references, so they cannot be validated.
    """
    tool = proposal.tool
    consent = proposal.consent
    validate = dict if is_template else tool.validate

    async def is_put_to_user() -> bool:
        if is_template and callable(tool.approve):
            return False  # Its rule cannot judge references.
        return consent.approved or await asks_first(scope, tool, proposal.args)

    async def trace(args: dict[str, Any]) -> list[Source]:
        return await with_hearsay(scope, tool, args, trace_call(scope.evidence, tool.spec, args))

    key = consent.values_key or proposal.key
    check = ValueCheck(scope, key, tool.name, proposal.caller, trace, validate, is_put_to_user, consent.approved)
    args, sources = await check.settle(proposal.args)
    # An answer that changes a value ends an earlier approval, unless the approval came after that answer.
    approved = check.approved or (consent.approved and bool(consent.values_key))
    return replace(proposal, args=args, sources=sources, consent=replace(consent, approved=approved))


async def _needs_approval(scope: Scope, proposal: Proposal) -> bool:
    if marked(proposal.sources):
        return True
    if proposal.consent.approved or is_always_approved(scope, proposal.owner, proposal.tool.name):
        return False
    return await asks_first(scope, proposal.tool, proposal.args)
