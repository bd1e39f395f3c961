"""Runs an admitted call: the gate, the intent, retries and the circuit breaker."""

import asyncio
import secrets
import time
from dataclasses import replace
from typing import Any

from planrail._decimals import with_scales
from planrail._json import LostResult, digest
from planrail._secrets import redact, redact_failure
from planrail.errors import Incomplete, Rejected, ToolError
from planrail.events import Progress, ToolFinished, ToolStarted
from planrail.journal.family import UnseenWrite
from planrail.journal.ledger import Write, reports_failure
from planrail.journal.threads import forget_threads, has_ended, late_result, threads_of
from planrail.runtime.concurrency import start_task
from planrail.runtime.scope import Scope
from planrail.runtime.writes.call_approval import CallApprover
from planrail.runtime.writes.proposal import heeds_steers
from planrail.tools.calling import Unforeseen, lift_timeout, may_have_arrived, watch_threads
from planrail.tools.forms import FilledForms, giving
from planrail.tools.memos import holding
from planrail.tools.owners import on_behalf_of

WRITE_GRACE_SECONDS = 2.0
"""How long a cancelled run waits for a write under way, whose outcome would otherwise be unknown."""

_MAYBE = "It may have taken effect all the same. If you call it again, the user is asked first."


def shut_off(scope: Scope, owner: str, tool: str) -> str | None:
    """What to tell the model, if this tool has failed too often to be tried again."""
    limit = scope.setup.guards.tool_failures
    if limit is None or scope.call_memory.faults[owner, tool] < limit:
        return None
    return f"{tool} failed {limit} times in a row and is shut off."


class Execution:
    """One start of a call: one intent, and the retries that are safe under it."""

    def __init__(
        self,
        scope: Scope,
        record: ToolFinished,
        approver: CallApprover,
        filled: FilledForms | None,
        given: dict[str, Any],
    ) -> None:
        """`given` are the arguments as the caller gave them. Only they have the scale of a `Decimal`."""
        self._args = with_scales(record.args, given)
        self._scope = scope
        self._log = scope.log
        self._approver = approver
        self._proposal = approver.proposal
        self._tool = approver.proposal.tool
        # A copy, so that a second start of the call inherits nothing of this one's outcome.
        self._record = replace(record, retries=[], memo={}, untrusted=self._tool.untrusted)
        self._filled = filled
        self._in_gate = False
        self._made_effects = False

    async def run(self) -> ToolFinished | None:
        """Run the call. `None` means a write whose outcome is unknown.

        Raises `UnseenWrite` if it has become a repeat, and `UnheardSteer` if a steer has come before its intent.
        """
        if self._tool.nested:  # Only its own calls change anything, and they pass the gate themselves.
            return await self._run_under_intent()
        await self._scope.under_way.gate.enter(alone=self._tool.effect != "read")
        self._in_gate = True
        try:
            return await (self._run_under_intent() if self._tool.effect == "read" else self._run_with_grace())
        finally:
            self._leave_gate()

    @property
    def _write(self) -> Write | None:
        """The call's entry in the ledger. There is none for a read, nor before the first intent."""
        return self._scope.family.own_write(self._record.key)

    def _shut_off(self) -> str | None:
        return shut_off(self._scope, self._record.owner, self._record.tool)

    def _leave_gate(self) -> None:
        if self._in_gate:
            self._in_gate = False
            self._scope.under_way.gate.leave(alone=self._tool.effect != "read")

    def _note_effect(self) -> None:
        """The tool has begun to make effects through the run. Release the gate, which its own calls will need."""
        self._made_effects = True
        lift_timeout()
        self._leave_gate()

    async def _run_with_grace(self) -> ToolFinished | None:
        """A cancel gives a write a moment to end and be stored, since its outcome would otherwise be unknown."""
        running = start_task(self._run_under_intent())
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            try:
                if not self._made_effects:
                    await asyncio.wait([running], timeout=WRITE_GRACE_SECONDS)
                running.cancel()
                await asyncio.wait([running], timeout=WRITE_GRACE_SECONDS)
            finally:
                running.cancel()
                running.add_done_callback(lambda task: task.cancelled() or task.exception())
            raise

    async def _run_under_intent(self) -> ToolFinished | None:
        """The intent, the tool and the result. A write in doubt gets no result, so that a person must settle it."""
        record = self._record
        self._scope.control.require_live(record.tool)
        if not self._log.intents(record.key) and (reason := self._shut_off()):
            raise ToolError(reason, code="circuit_open")  # It broke while this call waited at the gate.
        earlier = self._write
        was_in_doubt = earlier is not None and earlier.state == "unknown"  # A resume is sending it again.
        # Before the tool can save an outsider's words, so that no crash leaves them saved and unmarked.
        await self._scope.hearsay.note(self._tool, record.args, self._proposal.sources)
        await self._declare_intent()
        began = time.monotonic()
        error, has_left_doubt = await self._invoke_with_retries()
        in_doubt = was_in_doubt or has_left_doubt
        if error is not None:
            if in_doubt and self._tool.effect == "write":
                return None
            notes = [error.message, _MAYBE if in_doubt else "", self._shut_off(), record.message]
            record.error = error.code
            record.in_doubt = in_doubt
            record.unforeseen = isinstance(error, Unforeseen) and self._tool.effect == "write"
            record.message = " ".join(filter(None, notes))
        record.seconds = round(time.monotonic() - began, 4)
        record.progress = self._progress(has_succeeded=error is None)
        await self._log.append(record, durable=self._tool.effect == "write")
        if self._write and not record.in_doubt:
            forget_threads(self._write.id)
        return record

    def _progress(self, *, has_succeeded: bool) -> Progress:
        """Whether the result is news, which the guard against loops goes by."""
        sources = self._proposal.sources
        guessing = bool(sources) and all(each.origin in ("free", "assumed", "default") for each in sources)
        # A call that is meant to be made again may well give the same result, as a poll does.
        polled = self._tool.polled or (self._tool.repeatable and has_succeeded)
        return self._scope.call_memory.progress_of(self._record, polled=polled, guessing=guessing)

    async def _invoke_with_retries(self) -> tuple[ToolError | None, bool]:
        """The last try's error, and whether a try that failed may have taken effect all the same."""
        record = self._record
        in_doubt = False
        while True:
            error = await self._invoke()
            if error and self._write and may_have_arrived(error, is_write=self._tool.effect == "write"):
                in_doubt = True
            is_outage = self._scope.call_memory.note_execution(record, error)
            if error is None or not is_outage:
                record.faults = 0
                break
            record.faults += 1
            if not self._worth_retrying(error):
                break
            await asyncio.sleep(self._scope.setup.guards.backoff * 2 ** (record.faults - 1))
            if self._shut_off() or (self._write and not await has_ended(self._write)):
                break
            record.retries.append(error.message)
            self._filled = self._filled and replace(self._filled, is_retry=True)
        return error, in_doubt

    def _worth_retrying(self, error: ToolError) -> bool:
        safe = (self._tool.effect == "read" or self._tool.idempotent) and not self._made_effects
        allowed = self._record.faults <= self._scope.setup.guards.retries and not self._shut_off()
        return error.transient and safe and allowed

    async def _declare_intent(self) -> None:
        """Store that the call is about to run, so that a crash cannot hide it.

        The same commit checks that no related run has begun a write (`seen`), and that no steer is unheard (`heard`).
        """
        record = self._record
        tool = self._tool
        if tool.takes_run and self._log.intents(record.key) and not self._write:
            return  # It goes on from its own stored effects.
        if self._approver.unshown_repeats():
            raise UnseenWrite  # The ledger has heard of a like write since the approval, as it may at the gate.
        started = ToolStarted(
            key=record.key,
            tool=record.tool,
            args=record.args,
            effect=record.effect,
            call_id=record.call_id,
            sources=self._proposal.sources,
            proposed=record.proposed,
            idempotent=tool.idempotent,
            nested=tool.nested,
            owner=record.owner,
            fingerprint=record.fingerprint,
            input_hash=record.input_hash,
            attempt="" if tool.effect == "read" else secrets.token_hex(8),
        )
        seen = dict(self._scope.family.seen) if tool.effect == "write" else None
        heard = self._proposal.caller.heard if heeds_steers(tool) else None
        await self._log.append(started, durable=tool.effect != "read", seen=seen, heard=heard)

    async def _invoke(self) -> ToolError | None:
        record = self._record
        write = self._write
        heard = self._proposal.caller.heard or 0
        run = self._scope.run_for_tool(record.key, heard, self._note_effect) if self._tool.takes_run else None
        started = self._log.started
        # The same on every resume, and another in a fork, which has an id of its own.
        idempotency_key = digest([started.run_id, started.time, record.key])
        value: Any
        try:
            if write and (late := late_result(write)):  # A try that timed out has returned after all.
                value = late.result()
            else:
                with (
                    watch_threads(threads_of(write.id) if write else []),
                    giving(self._filled),
                    holding(record.memo),
                    on_behalf_of(started, record.key),
                ):
                    value = await self._tool.invoke(self._args, key=idempotency_key, run=run)
            record.value, record.images = self._scope.knowledge.pictures.split(value)
            record.lost = isinstance(value, LostResult)
            if reports_failure(record.args, record.value):
                record.value = redact_failure(record.value, self._tool.fn)
        except ToolError as error:
            return error
        except Incomplete as error:
            return ToolError(
                redact(error.output or str(error), error),
                code="refused" if isinstance(error, Rejected) else "incomplete",
            )
        return None
