"""The tool effect up to the moment a call may run: replay, validation, loops, provenance and approval."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any, Literal

from planrail._json import digest, dumps, to_data
from planrail.errors import ToolError
from planrail.events import ToolFinished, ToolStarted
from planrail.guards.loops import Repeat, fingerprint
from planrail.guards.provenance import trace_call
from planrail.messages import ToolCall
from planrail.results import Source
from planrail.runtime.questions import MAX_EDITS, ask
from planrail.runtime.scope import Scope, settled, together
from planrail.runtime.signals import Waiting
from planrail.runtime.tool_runs import Execution, shut_off
from planrail.runtime.values import Author, ValueCheck
from planrail.runtime.views import describe_call
from planrail.tools import Tool

_REPEAT_NOTES = {
    "known": "You already made this exact call; this is its result. Do not repeat it: answer, or try something else.",
    "stalled": "This call keeps giving this same result, so it was not run again. Answer, or try something else.",
    "written": "This was already done and was not done again. Do not repeat it.",
    "refused": "The user already declined this call. Do not try it again.",
    "replaced": "The user edited this call, and their version ran in its place. Do not send the original again.",
}


Repeats = Literal["after_another", "never", "meant"]
"""When a write that was done in this turn may be put to the user again, rather than answered with its old result."""


async def call_tool(
    scope: Scope, call: ToolCall, author: Author, *, approved: bool = False, repeats: Repeats = "after_another"
) -> ToolFinished:
    """Make one call. `approved` says that the user has seen and approved exactly these arguments in a plan."""
    return await _Call(scope, call, author, approved, repeats).finish()


async def call_tools(
    scope: Scope, calls: tuple[ToolCall, ...], repeats: Repeats = "after_another"
) -> list[ToolFinished]:
    """A model's calls of one turn, in their order: reads next to each other overlap, the others run one by one."""
    finished: list[ToolFinished] = []
    waiting = False
    prepared = [_Call(scope, call, "model", False, repeats) for call in calls]
    for are_reads, group in groupby(prepared, key=lambda call: call.is_read):
        if are_reads and waiting:
            continue  # They are meant to see what the waiting write does.
        for batch in [list(group)] if are_reads else [[call] for call in group]:
            try:
                finished += await together(call.finish(may_run=not waiting) for call in batch)
            except Waiting:
                waiting = True  # Later calls still get their own questions, but do not overtake this one.
    if waiting:
        raise Waiting
    return finished


class _Call:
    def __init__(self, scope: Scope, call: ToolCall, author: Author, approved: bool, repeats: Repeats) -> None:
        self._scope, self._state, self._call = scope, scope.state, call
        self._author, self._approved, self._repeats, self._may_run = author, approved, repeats, True
        self._tool = tool = scope.setup.find_tool(call.name)
        self._record = ToolFinished(
            key=scope.key(f"tool:{call.name}"),
            tool=call.name,
            args=call.args,
            effect=tool.effect if tool else None,
            owner="" if tool is None or _same(scope.state.tools.get(call.name), tool) else scope.setup.name,
            input_hash=digest([call.name, call.args]),
        )

    @property
    def is_read(self) -> bool:
        return self._tool is None or self._tool.effect == "read"

    async def finish(self, *, may_run: bool = True) -> ToolFinished:
        state, key, self._may_run = self._state, self._record.key, may_run
        finished = state.stored(ToolFinished, key)
        earlier = finished or state.stored(ToolStarted, key)
        if earlier and earlier.input_hash != self._record.input_hash:
            self._scope.diverge(
                f"The journal holds {describe_call(earlier.tool, earlier.args)} at {key}, but the code now calls "
                f"{describe_call(self._call.name, self._call.args)}. "
                "Resume with the code that started the run, or fork it."
            )
        if finished is None:
            state.budget.take_tool_call()
            if not state.questions_under(key):
                self._scope.require_live(f"a result at {key}")
            try:
                finished = await self._perform()
            except ToolError as error:
                finished = await self._stop(error.code, error.message)
        self._scope.turn.add(finished.progress)
        original = state.stored(ToolFinished, finished.reused) if finished.reused else None
        return replace(finished, value=original.value) if original else finished

    async def _perform(self) -> ToolFinished:
        tool, record, state = self._tool, self._record, self._state
        if tool is None:
            raise ToolError(self._scope.setup.tools.unknown(record.tool), code="unknown_tool")
        if self._call.problem:
            raise ToolError(self._call.problem, code="unreadable_arguments")
        self._set_args(tool, tool.validate(record.args))

        # Identical calls go one after the other, so that the second sees the first as a repeat.
        call = record.fingerprint
        while (twin := state.calling.get(call)) and not tool.takes_run:
            await asyncio.shield(twin)
        if call in state.held and self._author != "code":
            raise Waiting
        done = state.calling[call] = asyncio.get_running_loop().create_future()
        try:
            return await self._admit_and_run(tool)
        except Waiting:
            state.held.add(call)
            raise
        finally:
            state.calling.pop(call, None)
            done.set_result(None)

    async def _admit_and_run(self, tool: Tool) -> ToolFinished:
        record, proposed = self._record, self._record.args
        if started := self._state.stored(ToolStarted, record.key):  # It passed every check before the crash.
            self._set_args(tool, started.args)
            sources = started.sources
        else:
            if repeat := self._repeat(tool):
                return await self._reuse(repeat)
            self._require_healthy()
            trace = partial(trace_call, self._state.knowledge.evidence, tool.spec)
            args, sources = await ValueCheck(self._scope, record.key, tool.name, self._author, trace).settle(proposed)
            if args != proposed:
                self._change_args(tool, _validated_answer(tool, args))
                if repeat := self._repeat(tool):
                    return await self._reuse(repeat)
            await self._run_user_checks()
            sources = await self._get_approval(tool, sources)
        if not self._may_run:
            raise Waiting
        if record.args != proposed:
            record.proposed = _without_defaults(tool, proposed)
            record.message = (
                f"The user changed the arguments to {dumps(record.args)}. "
                "That replaces the request, so do not send the original call."
            )
        return await Execution(self._scope, tool, record, sources).run()

    def _set_args(self, tool: Tool, args: dict[str, Any]) -> None:
        record = self._record
        record.args, record.fingerprint = args, fingerprint(tool.name, _without_defaults(tool, args), record.owner)

    def _change_args(self, tool: Tool, args: dict[str, Any]) -> None:
        self._approved = self._approved and args == self._record.args
        self._set_args(tool, args)

    def _repeat(self, tool: Tool) -> Repeat | None:
        memory = self._state.knowledge.calls
        repeat = memory.repeat_of(self._record.fingerprint, polled=tool.polled)
        if repeat is None or repeat.kind == "refused":
            return repeat
        if self._author == "code":  # A program means its repeats: it may retry, poll, or ask to write again.
            meant = tool.effect != "read" or repeat.earlier.error is not None
        else:  # On, off, on is no loop.
            superseded = self._repeats == "after_another" and memory.last_write is not repeat.earlier
            meant = repeat.kind == "written" and (superseded or self._repeats == "meant")
        return None if meant or not self._scope.setup.guards.loops else repeat

    async def _reuse(self, repeat: Repeat) -> ToolFinished:
        note, earlier = _REPEAT_NOTES[repeat.kind], repeat.earlier
        self._record.reused = earlier.key
        return await self._stop(earlier.error, f"{earlier.message} {note}" if earlier.error else note)

    async def _stop(self, code: str | None, message: str) -> ToolFinished:
        record = replace(self._record, error=code, message=message, ran=False)
        record.progress = self._state.knowledge.calls.progress_of(record)
        await self._state.append(record)
        return record

    def _require_healthy(self) -> None:
        if reason := shut_off(self._scope, self._record):
            raise ToolError(reason, code="circuit_open")

    async def _run_user_checks(self) -> None:
        for check in self._scope.setup.guards.before_call:
            if objection := await settled(check(self._record.tool, dict(self._record.args))):
                raise ToolError(str(objection), code="blocked")

    async def _apply(self, rule: Callable[[dict[str, Any]], object]) -> object:
        await self._state.flush()
        return await settled(rule(dict(self._record.args)))

    async def _get_approval(self, tool: Tool, sources: list[Source]) -> list[Source]:
        state, record, memory = self._state, self._record, self._state.knowledge.calls
        attempted = self._scope.setup.guards.loops and memory.was_attempted(record.fingerprint)
        declined = memory.was_declined(record.fingerprint)
        rule = tool.effect == "write" if tool.approve is None else tool.approve
        wanted = not self._approved and (await self._apply(rule) if callable(rule) else rule)
        asked = any(event.question.kind == "approve" for event in state.questions_under(record.key))
        if not (wanted or attempted or declined or asked):
            return sources

        phrase = "approve_again" if attempted else "approve_declined" if declined else "approve"
        text = question = state.say(phrase, call=describe_call(tool.name, record.args))
        data = {"tool": tool.name, "args": record.args, "repeat": attempted or declined}
        data["sources"] = [to_data(source) for source in sources]
        for number in range(MAX_EDITS):
            answered = await ask(self._scope, f"{record.key}/approve#{number}", "approve", text, data)
            if answered.answer is True:
                return sources
            if answered.reason:
                raise ToolError(f"The user declined this call, so it did not run: {answered.reason}", code="refused")
            if answered.answer is False:
                break
            try:
                edited = tool.validate(record.args | answered.answer)
            except ToolError as error:
                text = f"{state.say('bad_edit', problem=error.message)}\n{question}"
                continue
            changed = [name for name in edited if edited[name] != record.args.get(name)]
            self._change_args(tool, edited)
            await self._run_user_checks()
            kept = [source for source in sources if source.parameter.split(".")[0].split("[")[0] not in changed]
            return [*kept, *(Source(edited[name], "user", name, answered.key) for name in changed)]
        raise ToolError("The user declined this call, so it did not run. Do not try it again.", code="refused")


def _without_defaults(tool: Tool, args: dict[str, Any]) -> dict[str, Any]:
    declared = tool.spec.parameters.get("properties") or {}
    defaults = {
        name: each["default"] for name, each in declared.items() if isinstance(each, dict) and "default" in each
    }
    return {name: value for name, value in args.items() if value is not None and (name, value) not in defaults.items()}


def _same(own: Tool | None, tool: Tool) -> bool:
    return own is not None and own.fn == tool.fn


def _validated_answer(tool: Tool, args: dict[str, Any]) -> dict[str, Any]:
    try:
        return tool.validate(args)
    except ToolError as error:
        message = f"The user's answer makes the arguments {dumps(args)}. Put it in the right form. {error.message}"
        raise ToolError(message, code=error.code) from error
