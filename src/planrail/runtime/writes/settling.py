"""Settles the writes that have an intent but no result, before their tool runs again."""

from dataclasses import replace

from planrail import _keys
from planrail.errors import ToolError
from planrail.events import QuestionAsked, ToolFinished, ToolStarted
from planrail.journal.ledger import Write
from planrail.runtime.call_records import write_of
from planrail.runtime.scope import Scope
from planrail.runtime.writes.proposal import Proposal
from planrail.runtime.writes.repeats import is_same_call, is_same_tool
from planrail.runtime.writes.unknown_outcomes import ask_outcome, has_ended, late_result, question_key
from planrail.tools import Tool

CONFIRMED = "Its result was lost, but the user confirmed that it took effect. Do not repeat it."

_SKIPPED = "Its result was lost. The user says that it did not take effect, and is not to be run. Do not try it again."


async def settle_interrupted(
    scope: Scope, record: ToolFinished, tool: Tool | None, started: ToolStarted
) -> ToolFinished | None:
    """What became of a call that an earlier attempt started. `None` lets it run again."""
    write = write_of(scope, record)
    if write is None or (tool and tool.nested and write.effect is None):
        return None
    await scope.family.catch_up()
    if not (_may_send_again_unasked(scope, tool, started) and await has_ended(write)):
        return await ask_own_outcome(scope, record)
    return await _finish_as_done(scope, record, write) if late_result(write) else None


def _may_send_again_unasked(scope: Scope, tool: Tool | None, started: ToolStarted) -> bool:
    was_idempotent = started.idempotent or scope.started.key_scheme < 2  # Older intents do not say.
    if not (was_idempotent and tool is not None and tool.idempotent):
        return False
    if scope.log.predates_fork(started):
        return False  # A fork has idempotency keys of its own, so the original's key would not protect a retry.
    if scope.log.predates_newer_turn(started):
        return False  # The user must agree anew, and a no to an approval would not say what became of the first try.
    return scope.log.stored(QuestionAsked, question_key(scope, started.key)) is None


async def settle_earlier(scope: Scope, record: ToolFinished, proposal: Proposal) -> ToolFinished | None:
    """Before a tool runs again, a person says what became of its calls that have no outcome."""
    tool = proposal.tool
    if tool.effect == "read" or (tool.nested and tool.effect is None):
        return None
    if tool.effect == "write" or scope.started.session:
        await scope.family.catch_up()
        await scope.family.recall(proposal.fingerprint)
    for write in scope.ledger.troubled:
        if not write.doubted or write.undone or not is_same_tool(scope, write, proposal):
            continue
        is_same = is_same_call(write, proposal)
        # One of this run that has no result yet asks for itself.
        asks_itself = write.run_id == scope.started.run_id and not write.error
        # Under a name that the agent no longer has, only the same values show that it was this tool.
        is_ours_to_ask = not asks_itself if write.tool == tool.name else is_same
        is_open = write.state == "unknown" and is_ours_to_ask
        key = _keys.earlier_outcome(record.key, write.id)
        if scope.log.stored(QuestionAsked, key) or is_open:
            outcome = await ask_outcome(scope, key, write)
            if is_same and outcome == "skip":
                raise ToolError(_SKIPPED, code="refused")
            if is_same and outcome == "done":
                return await _finish_as_done(scope, record, write)
    return None


async def ask_own_outcome(scope: Scope, record: ToolFinished) -> ToolFinished | None:
    """Ask the user what became of this write. `None` means that it should run again."""
    write = write_of(scope, record)
    assert write is not None
    outcome = await ask_outcome(scope, question_key(scope, record.key), write)
    if outcome == "skip":
        raise ToolError(_SKIPPED, code="refused")
    return await _finish_as_done(scope, record, write) if outcome == "done" else None


async def _finish_as_done(scope: Scope, record: ToolFinished, write: Write) -> ToolFinished:
    record = replace(record, ran=write is write_of(scope, record))
    if late := late_result(write):
        record.value, record.images = scope.knowledge.pictures.split(late.result())
    else:
        record.value = {"status": "done"}
        record.message = f"{record.message} {CONFIRMED}".strip()
    await scope.log.append(record, durable=True)
    return record
