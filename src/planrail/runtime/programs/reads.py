"""Makes the reads that need nothing of each other at once, and serves each when the program reaches it."""

from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

from planrail import _keys
from planrail._decimals import scaled_in
from planrail.events import ToolFinished, ValueRecorded
from planrail.runtime.concurrency import MAX_READS_AT_ONCE, together
from planrail.runtime.programs.breaker import Breaker, Placed, is_shut_off
from planrail.runtime.programs.calls import Bound, Calls, earlier_program, line_scope
from planrail.runtime.scope import Scope
from planrail.runtime.writes.proposal import Caller, Consent
from planrail.sandbox.compiler import Line, ProgramError
from planrail.sandbox.interpreter import Interpreter, PendingCall
from planrail.tools import Tool

_COST_OF_WASTE = 4
"""How many reads must be of use to make up for one that was made ahead in vain."""


def is_plain_read(tool: Tool) -> bool:
    return tool.effect == "read" and not (tool.approve or tool.polled)


class Reads:
    """Which reads go together is stored, and their keys follow the program's order, so no replay rests on timing."""

    def __init__(
        self, scope: Scope, interpreter: Interpreter, calls: Calls, is_wanted: Callable[[Bound], bool] = lambda _: True
    ) -> None:
        """Only reads that are wanted go ahead."""
        self._is_wanted = is_wanted
        self._scope = scope
        self._interpreter = interpreter
        self._calls = calls
        self._ready: dict[str, deque[ToolFinished]] = {}
        self._served = 0
        self._wasted = 0
        self._breaker = Breaker()

    def take(self, read: Bound) -> ToolFinished | None:
        """The result of a read that was made ahead."""
        if not (results := self._ready.get(read.digest)):
            return None
        self._served += 1
        return results.popleft()

    def forget(self) -> None:
        """The program has left the path on which those reads lay, and the world may change."""
        self._wasted += sum(map(len, self._ready.values()))
        self._ready.clear()

    async def start_with(
        self, scope: Scope, call: PendingCall, read: Bound, caller_of: Callable[[Bound], Caller]
    ) -> None:
        """Make this read together with those that certainly come next, if there are any. `take` then has them all."""
        is_planned = scope.log.stored(ValueRecorded, _keys.child(scope.path, "record:reads", 0))
        if not is_planned and (read.is_finished_in(scope) or scope.control.offline):
            return
        planned = await scope.record("planrail:reads", lambda: self._next_reads(scope, call), if_any=True)
        if not planned:
            return
        chains: defaultdict[str, list[Placed]] = defaultdict(list)
        chains[read.digest].append((scope, read))
        for each in planned:
            line = Line.of(each.get("program", ""), each["line"])
            place = line_scope(self._scope, line)
            if tool := self._calls.functions.get(each["function"]):
                later = Bound(tool, each["args"], line)
                chains[later.digest].append((place, later))
        waiting = list(chains.values())
        for at in range(0, len(waiting), MAX_READS_AT_ONCE):  # So an outage shuts its tool off for the later ones.
            group = waiting[at : at + MAX_READS_AT_ONCE]
            with self._breaker.judging([each for chain in group for each in chain]) as results:
                await together(self._make_in_turn(chain, caller_of(chain[0][1]), results) for chain in group)

    async def make_alone(self, scope: Scope, read: Bound, caller: Caller, consent: Consent) -> ToolFinished:
        with self._breaker.judging([(scope, read)]) as results:
            results.append(await self._calls.make(scope, read, caller, consent))
        return results[0]

    async def _make_in_turn(self, chain: list[Placed], caller: Caller, results: list[ToolFinished]) -> None:
        """Equal reads go one after the other, since each may give something else."""
        for place, read in chain:
            finished = await self._calls.make(place, read, caller)
            results.append(finished)
            self._ready.setdefault(read.digest, deque()).append(finished)
            caller = Caller(caller.author, caller.guesses, "meant")

    async def _next_reads(self, scope: Scope, call: PendingCall) -> list[dict[str, Any]]:
        # A failure wastes the rest of a group, so a group is at most as large as what has gone well before it,
        # and leaves half of the limit for the program that mends the failure.
        earned = max(MAX_READS_AT_ONCE - self._wasted, self._served - _COST_OF_WASTE * self._wasted)
        limit = int(min(earned, scope.budget.tool_calls_left / 2 - 1))
        found = []
        for each in await self._interpreter.look_ahead(call, self._may_go_ahead, limit) if limit > 0 else ():
            read = self._calls.bind(each)
            if self._calls.computed.note(each, read.tool) and self._calls.strict:
                break  # The program will be sent back there.
            found.append({"function": each.site.function, "args": read.args, "line": read.line})
            if program := earlier_program(self._scope, read.line):
                found[-1]["program"] = program
        await self._calls.computed.store(scope.child("ahead"))
        return found

    def _may_go_ahead(self, call: PendingCall) -> bool:
        if call.site.function in self._calls.routines:
            return False
        try:
            read = self._calls.bind(call)
        except ProgramError:
            return False
        if is_shut_off(self._scope, read) or scaled_in(read.args):  # The stored list would lose a decimal's scale.
            return False
        return is_plain_read(read.tool) and self._is_wanted(read) and not self._ready.get(read.digest)
