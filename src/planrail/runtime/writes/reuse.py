"""Answers a repeated call with its earlier result, where that needs no question."""

from planrail.conversation import describe_call
from planrail.events import ToolFinished
from planrail.results import Finding
from planrail.runtime.call_records import finish_unrun
from planrail.runtime.scope import Scope
from planrail.runtime.writes.proposal import Proposal
from planrail.runtime.writes.repeats import means_its_repeats, settled_before

_REPEAT_NOTES = {
    "known": "You already made this exact call; this is its result. Do not repeat it: answer, or try something else.",
    "stalled": "This call keeps giving this same result, so it was not run again. Answer, or try something else.",
    "written": "This was already done and was not done again. Do not repeat it, unless the user wants it done twice: "
    "then check its effect with another tool first.",
    "ran": "An earlier program made this call, so it was not made again. This is its result from then.",
    "refused": "The user already declined this call. Do not try it again.",
    "replaced": "The user edited this call, and their version ran in its place. Do not send the original again.",
}


async def answer_repeat(scope: Scope, record: ToolFinished, proposal: Proposal) -> ToolFinished | None:
    """The answer to a call that is nothing new, or `None` if it should go on."""
    tool = proposal.tool
    if settled := settled_before(scope, proposal):
        kind, earlier = settled
        if kind == "written" and proposal.caller.repeats != "never":
            text = scope.say("repeat_not_run", call=describe_call(tool.name, proposal.args))
            await scope.log.report(proposal.key, Finding("repeat_not_run", text, tool.name))
        return await _reuse(scope, record, kind, earlier)
    may_differ = tool.polled or tool.repeatable or means_its_repeats(scope, proposal)
    if may_differ or not scope.call_memory.repeat_of(proposal.fingerprint):
        return None
    await scope.family.catch_up()
    if any(write.state == "running" or write.doubted for write in scope.ledger.troubled):
        return None  # It may have taken effect at any moment since.
    known = scope.call_memory.repeat_of(proposal.fingerprint)
    return await _reuse(scope, record, known.kind, known.earlier) if known else None


async def _reuse(scope: Scope, record: ToolFinished, kind: str, earlier: ToolFinished) -> ToolFinished:
    note = _REPEAT_NOTES[kind]
    record.reused = earlier.key
    return await finish_unrun(scope, record, earlier.error, f"{earlier.message} {note}" if earlier.error else note)
