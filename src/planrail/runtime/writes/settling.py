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
    # A fork has idempotency keys of its own, so the original's key would not protect a retry.
    has_key = (started.idempotent or scope.started.key_scheme < 2) and not scope.log.predates_fork(started)
    is_safe = (
        tool is not None
        and tool.idempotent
        and has_key
        and not scope.log.stored(QuestionAsked, _outcome_key(scope, record))
    )
    if not (is_safe and await has_ended(write)):
        return await ask_own_outcome(scope, record)
    return await _finish_as_done(scope, record, write) if late_result(write) else None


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
        is_open = write.state == "unknown" and (not asks_itself if write.tool == tool.name else is_same)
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
    outcome = await ask_outcome(scope, _outcome_key(scope, record), write)
    if outcome == "skip":
        raise ToolError(_SKIPPED, code="refused")
    return await _finish_as_done(scope, record, write) if outcome == "done" else None


def _outcome_key(scope: Scope, record: ToolFinished) -> str:
    return question_key(scope, record.key)


async def _finish_as_done(scope: Scope, record: ToolFinished, write: Write) -> ToolFinished:
    record = replace(record, ran=write is write_of(scope, record))
    if late := late_result(write):
        record.value, record.images = scope.knowledge.pictures.split(late.result())
    else:
        record.value = {"status": "done"}
        record.message = f"{record.message} {CONFIRMED}".strip()
    await scope.log.append(record, durable=True)
    return record
