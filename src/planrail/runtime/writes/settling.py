"""Settles the writes that have an intent but no result, before their tool runs again."""

from dataclasses import dataclass, replace

from planrail import _keys
from planrail._json import LostResult
from planrail.errors import ToolError
from planrail.events import QuestionAsked, ToolFinished, ToolStarted
from planrail.journal.ledger import Write
from planrail.journal.threads import has_ended, late_result
from planrail.runtime.event_log import EventLog
from planrail.runtime.session import Family
from planrail.runtime.writes.proposal import FindTool, Proposal
from planrail.runtime.writes.repeats import is_same_call, is_same_tool
from planrail.runtime.writes.unknown_outcomes import UnknownOutcomes
from planrail.tools import Tool
from planrail.tools.results import Pictures

CONFIRMED = "Its result was lost, but the user confirmed that it took effect. Do not repeat it."

SKIPPED = "Its result was lost. The user says that it did not take effect, and is not to be run. Do not try it again."


@dataclass
class Settling:
    log: EventLog
    family: Family
    outcomes: UnknownOutcomes
    pictures: Pictures
    find_tool: FindTool

    async def settle_interrupted(
        self, record: ToolFinished, tool: Tool | None, started: ToolStarted
    ) -> ToolFinished | None:
        """The result of a call that an earlier attempt started, or `None` if the caller is to run it again."""
        write = self.family.own_write(record.key)
        if write is None or (tool and tool.nested and write.effect is None):
            return None  # A read changes nothing, and a nested tool's own calls are each settled for themselves.
        await self.family.catch_up()
        # After a cancel, as opposed to a crash, the first try's thread may still be at work in this process.
        if not (self._may_send_again_unasked(tool, started) and await has_ended(write)):
            return await self.ask_own_outcome(record)
        return await self._finish_as_done(record, write) if late_result(write) else None

    def _may_send_again_unasked(self, tool: Tool | None, started: ToolStarted) -> bool:
        was_idempotent = started.idempotent or self.log.started.key_scheme < 2  # Older intents do not say.
        if not (was_idempotent and tool is not None and tool.idempotent):
            return False
        if self.log.predates_fork(started):
            return False  # A fork has idempotency keys of its own, so the original's key would not protect a retry.
        if self.log.predates_newer_turn(started):
            # The user must agree anew, and a no to an approval would not say what became of the first try.
            return False
        # Once the user has been asked, their answer decides.
        return self.log.stored(QuestionAsked, self.outcomes.question_key(started.key)) is None

    async def settle_earlier(self, record: ToolFinished, proposal: Proposal) -> ToolFinished | None:
        """Before a tool runs again, a person says what became of its calls that have no outcome."""
        tool = proposal.tool
        if tool.effect == "read" or (tool.nested and tool.effect is None):
            return None
        if tool.effect == "write" or self.log.started.session:
            await self.family.catch_up()
            await self.family.recall(*proposal.fingerprints)
        for write in self.family.ledger.troubled:
            if not write.doubted or write.undone or not is_same_tool(write, proposal, self.find_tool):
                continue
            is_same = is_same_call(write, proposal)
            # One of this run that has no result yet asks for itself.
            asks_itself = write.run_id == self.log.run_id and not write.error
            # Under a name that the agent no longer has, only the same values show that it was this tool.
            is_ours_to_ask = not asks_itself if write.tool == tool.name else is_same
            is_open = write.state == "unknown" and is_ours_to_ask
            key = _keys.earlier_outcome(record.key, write.id)
            if self.log.stored(QuestionAsked, key) or is_open:
                outcome = await self.outcomes.ask(key, write)
                if is_same and outcome == "skip":
                    raise ToolError(SKIPPED, code="refused")
                if is_same and outcome == "done":
                    return await self._finish_as_done(record, write)
        return None

    async def ask_own_outcome(self, record: ToolFinished) -> ToolFinished | None:
        """Ask about this write. "done" gives a result, "skip" raises `ToolError`, and "retry" gives `None`."""
        write = self.family.own_write(record.key)
        assert write is not None
        outcome = await self.outcomes.ask(self.outcomes.question_key(record.key), write)
        if outcome == "skip":
            raise ToolError(SKIPPED, code="refused")
        return await self._finish_as_done(record, write) if outcome == "done" else None

    async def _finish_as_done(self, record: ToolFinished, write: Write) -> ToolFinished:
        record = replace(record, ran=write is self.family.own_write(record.key))
        if late := late_result(write):
            record.value, record.images = self.pictures.split(late.result())
            record.lost = isinstance(record.value, LostResult)
        else:
            record.value = {"status": "done"}
            record.lost = True
            record.message = f"{record.message} {CONFIRMED}".strip()
        await self.log.append(record, durable=True)
        return record
