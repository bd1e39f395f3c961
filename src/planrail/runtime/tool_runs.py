"""Runs an admitted call: intent first, then retries, the circuit breaker and unknown outcomes."""

import asyncio
import time
from dataclasses import replace

from planrail._json import digest
from planrail.errors import Incomplete, ToolError
from planrail.events import QuestionAsked, ToolFinished, ToolStarted
from planrail.guards.loops import is_fault
from planrail.results import Source
from planrail.runtime.questions import ask
from planrail.runtime.scope import Scope
from planrail.runtime.signals import Rejected
from planrail.runtime.views import describe_call
from planrail.tools import Tool

WRITE_GRACE_SECONDS = 2.0
"""How long a cancelled run waits for a write under way, whose outcome would otherwise be unknown."""


def shut_off(scope: Scope, call: ToolFinished) -> str | None:
    """What to tell the model, if this tool has failed too often to be tried again."""
    limit = scope.setup.guards.tool_failures
    if limit is None or scope.state.knowledge.calls.faults[call.owner, call.tool] < limit:
        return None
    return f"{call.tool} failed {limit} times in a row and is shut off. Go another way, or say that it is unavailable."


class Execution:
    def __init__(self, scope: Scope, tool: Tool, record: ToolFinished, sources: list[Source]) -> None:
        self._scope, self._state, self._tool, self._record, self._sources = scope, scope.state, tool, record, sources
        # A tool that takes the run acts through effects of its own, which replay and take the gate themselves.
        self._repeatable = tool.effect == "read" or tool.idempotent or (tool.takes_run and tool.effect != "write")

    async def run(self) -> ToolFinished:
        in_doubt = self._is_in_doubt()
        while True:
            if in_doubt and await self._took_effect():
                note = "Its result was lost, but the user confirmed that it took effect. Do not repeat it."
                return await self._finish(replace(self._record, value={"status": "done"}, message=note))
            finished = await (self._attempt() if self._tool.takes_run else self._through_the_gate())
            if finished is not None:
                return finished
            in_doubt = True

    def _is_in_doubt(self) -> bool:
        """Whether an earlier attempt started this call, and only a person can say if it may run again."""
        intents = self._state.intents(self._record.key)
        if not intents:
            return False
        # A fork has idempotency keys of its own, so the original's key would not protect a retry.
        inherited = self._tool.idempotent and self._tool.effect != "read" and self._state.predates_fork(intents[-1])
        return not self._repeatable or inherited or self._state.stored(QuestionAsked, self._outcome_key()) is not None

    def _outcome_key(self) -> str:
        # One question for each intent: a crash after "retry" leaves a new intent, and so a new question.
        return f"{self._record.key}/outcome#{len(self._state.intents(self._record.key)) - 1}"

    async def _took_effect(self) -> bool:
        record, key = self._record, self._outcome_key()
        text = self._state.say("outcome", call=describe_call(record.tool, record.args))
        answered = await ask(self._scope, key, "outcome", text, {"tool": record.tool, "args": record.args})
        if answered.answer == "skip":
            raise ToolError("The user says that it did not take effect, and is not to be run.", code="refused")
        return bool(answered.answer == "done")

    async def _through_the_gate(self) -> ToolFinished | None:
        gate, alone = self._state.gate, self._tool.effect != "read"
        await gate.enter(alone=alone)
        try:
            return await (self._protected() if self._tool.effect == "write" else self._attempt())
        finally:
            gate.leave(alone=alone)

    async def _protected(self) -> ToolFinished | None:
        attempt = asyncio.ensure_future(self._attempt())
        try:
            return await asyncio.shield(attempt)
        except asyncio.CancelledError:
            try:
                await asyncio.wait([attempt], timeout=WRITE_GRACE_SECONDS)
            finally:
                attempt.cancel()
                attempt.add_done_callback(lambda task: task.cancelled() or task.exception())
            raise

    async def _attempt(self) -> ToolFinished | None:
        """`None` means a write whose outcome is unknown."""
        record, guards, faults = replace(self._record), self._scope.setup.guards, self._state.knowledge.calls.faults
        self._scope.require_live(record.tool)
        if not self._state.intents(record.key) and (reason := shut_off(self._scope, record)):
            raise ToolError(reason, code="circuit_open")  # It broke while this call waited at the gate.
        await self._declare_intent()
        began = time.monotonic()
        while True:
            error = await self._invoke(record)
            if error is None or not is_fault(error, record.args):
                faults[record.owner, record.tool] = record.faults = 0
                break
            faults[record.owner, record.tool] += 1
            record.faults += 1
            if not self._worth_retrying(error, record):
                break
            await asyncio.sleep(guards.backoff * 2 ** (record.faults - 1))
            if shut_off(self._scope, record):
                break
        if error is not None:
            if self._tool.effect == "write" and _timed_out(error):
                return None
            record.error = error.code
            record.message = " ".join(filter(None, [error.message, shut_off(self._scope, record), record.message]))
        record.seconds = round(time.monotonic() - began, 4)
        return await self._finish(record)

    def _worth_retrying(self, error: ToolError, record: ToolFinished) -> bool:
        allowed = record.faults <= self._scope.setup.guards.retries and not shut_off(self._scope, record)
        return error.transient and self._repeatable and not self._tool.takes_run and allowed

    async def _declare_intent(self) -> None:
        record = self._record
        if self._tool.takes_run and self._repeatable and self._state.intents(record.key):
            return
        started = ToolStarted(
            key=record.key,
            tool=record.tool,
            args=record.args,
            effect=record.effect,
            sources=self._sources,
            owner=record.owner,
            fingerprint=record.fingerprint,
            input_hash=record.input_hash,
        )
        await self._state.append(started, durable=self._tool.effect != "read")

    async def _invoke(self, record: ToolFinished) -> ToolError | None:
        run = None
        if self._tool.takes_run:
            from planrail.runtime.run import Run  # A run makes calls, and a call may hand a tool a run.

            run = Run(self._scope.at(record.key))
        key = digest([self._state.started.run_id, self._state.started.time, record.key])
        try:
            value = await self._tool.invoke(record.args, key=key, run=run)
            record.value, record.images = self._state.knowledge.pictures.split(value)
        except ToolError as error:
            return error
        except Incomplete as error:
            return ToolError(
                error.output or str(error), code="refused" if isinstance(error, Rejected) else "incomplete"
            )
        return None

    async def _finish(self, record: ToolFinished) -> ToolFinished:
        guessing = bool(self._sources) and all(each.origin in ("free", "assumed", "default") for each in self._sources)
        record.progress = self._state.knowledge.calls.progress_of(record, polled=self._tool.polled, guessing=guessing)
        await self._state.append(record, durable=self._tool.effect == "write")
        return record


def _timed_out(error: ToolError) -> bool:
    """Whether we, or the tool's own client, stopped waiting for a request that may have arrived."""
    cause = error.__cause__ or error.__context__
    names = [kind.__name__ for kind in type(cause).__mro__]
    return error.code == "timeout" or (any("Timeout" in name for name in names) and "ConnectTimeout" not in names)
