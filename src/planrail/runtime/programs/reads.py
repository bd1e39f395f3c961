"""Makes the reads that need nothing of each other at once, and serves each when the program reaches it."""

from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

from planrail import _keys
from planrail.events import ToolFinished, ValueRecorded
from planrail.runtime.concurrency import MAX_READS_AT_ONCE, together
from planrail.runtime.programs.calls import Bound, Calls, line_scope
from planrail.runtime.scope import Scope
from planrail.runtime.writes.proposal import Caller, owner_of
from planrail.sandbox.compiler import ProgramError
from planrail.sandbox.interpreter import Call, Interpreter
from planrail.tools import Tool

_Placed = tuple[Scope, Bound]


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

    def take(self, read: Bound) -> ToolFinished | None:
        """The result of a read that was made ahead."""
        if not (results := self._ready.get(read.name)):
            return None
        self._served += 1
        return results.popleft()

    def forget(self) -> None:
        """The program has left the path on which those reads lay, and the world may change."""
        self._ready.clear()

    async def start_with(self, scope: Scope, call: Call, read: Bound, caller_of: Callable[[Bound], Caller]) -> None:
        """Make this read together with those that certainly come next, if there are any. `take` then has them all."""
        is_planned = scope.state.stored(ValueRecorded, _keys.child(scope.path, "record:reads", 0))
        if not is_planned and (read.is_finished_in(scope) or scope.state.offline):
            return
        planned = await scope.record("planrail:reads", lambda: self._next_reads(scope, call), if_any=True)
        if not planned:
            return
        chains: defaultdict[str, list[_Placed]] = defaultdict(list)
        chains[read.name].append((scope, read))
        for each in planned:
            place = line_scope(self._scope, each["line"])
            if tool := self._calls.functions.get(each["function"]):
                later = Bound(tool, each["args"], each["line"])
                chains[later.name].append((place, later))
        faults_before = scope.state.knowledge.calls.faults.copy()
        await together(self._make_in_turn(chain, caller_of(chain[0][1])) for chain in chains.values())
        for (_, first), *_ in chains.values():
            # One mistake in a loop fails all its reads at once. That counts as one failure, as it would have in turn.
            tool_id = (owner_of(scope, first.tool), first.tool.name)
            if any(each.error and not each.faults for each in self._ready.get(first.name, ())):
                faults = scope.state.knowledge.calls.faults
                faults[tool_id] = min(faults[tool_id], faults_before[tool_id] + 1)

    async def _make_in_turn(self, chain: list[_Placed], caller: Caller) -> None:
        """Equal reads go one after the other, since each may give something else."""
        for place, read in chain:
            finished = await self._calls.make(place, read, caller)
            if finished.error != "circuit_open":  # It is tried when the program gets there.
                self._ready.setdefault(read.name, deque()).append(finished)
            caller = Caller(caller.author, caller.guesses, "meant")

    async def _next_reads(self, scope: Scope, call: Call) -> list[dict[str, Any]]:
        # A failure wastes the rest of a group, so a group is at most as large as what has gone well before it.
        limit = min(max(MAX_READS_AT_ONCE, self._served), scope.state.budget.tool_calls_left - 1)
        found = []
        for each in await self._interpreter.look_ahead(call, self._may_go_ahead, int(limit)) if limit > 0 else ():
            read = self._calls.bind(each)
            if self._calls.computed.note(each, read.tool) and self._calls.strict:
                break  # The program will be sent back there.
            found.append({"function": each.site.function, "args": read.args, "line": read.line})
        await self._calls.computed.store(scope.child("ahead"))
        return found

    def _may_go_ahead(self, call: Call) -> bool:
        if call.site.function in self._calls.routines:
            return False
        try:
            read = self._calls.bind(call)
        except ProgramError:
            return False
        return is_plain_read(read.tool) and self._is_wanted(read) and not self._ready.get(read.name)
