"""After an error, a model sends the rest of its program, or all of it with the calls that were already made."""

import ast
from collections import Counter
from copy import copy
from dataclasses import dataclass

from planrail.events import ToolFinished
from planrail.runtime.programs.calls import Bound
from planrail.runtime.writes.proposal import Repeats, Undeclared
from planrail.sandbox.stubs import identifier
from planrail.sandbox.syntax import names_in

_LOOPS = (ast.For, ast.comprehension)


@dataclass(frozen=True)
class _Outline:
    """Enough of a program to tell whether another starts as it did."""

    lines: list[str]
    loops: set[str]
    """What its loops go through."""


class Resending:
    """Counts each occurrence of a call, so that only as many are taken for old ones as were made."""

    def __init__(self) -> None:
        self._made: Counter[str] = Counter()
        """By the current program, with those that an earlier program's result answered."""
        self._made_before_error: Counter[str] = Counter()
        self._new_effects: set[tuple[str, int]] = set()
        """The tool and the line of each call that the current program has run, apart from reads."""
        self._repeatables: dict[str, list[ToolFinished]] = {}
        """By name, the result of each occurrence of a `repeatable` call since the last program without an error."""
        self._order: dict[tuple[str, int], int] = {}
        """By name and occurrence, when each of those programs' writes last ran."""
        self._clock = 0
        self._last_ran: dict[str, int] = {}
        self._last_reached: dict[str, int] = {}
        """By tool, when the latest of its old writes ran that the current program has sent again."""
        self._names: set[str] = set()
        self._current = _Outline([], set())
        self._failed: _Outline | None = None
        """The last program, up to the line of its error."""
        self.is_same_start = False
        """Whether the current program is the failed one up to its error, so that its equal calls are the old ones."""

    def start_program(self, source: str, tree: ast.Module, with_routines: ast.Module) -> None:
        self._names = names_in(with_routines, ast.Load)
        loops = {ast.dump(node.iter) for node in ast.walk(tree) if isinstance(node, _LOOPS)}
        self._current = _Outline(source.split("\n"), loops)
        failed = self._failed
        self.is_same_start = (
            failed is not None and self._current.lines[: len(failed.lines)] == failed.lines and failed.loops <= loops
        )

    def end_program(self, *, failed: bool, line: int | None) -> None:
        self._made_before_error = self._made_before_error | self._made if failed else Counter()
        self._failed = _Outline(self._current.lines[: line - 1], self._current.loops) if failed and line else None
        self._made = Counter()
        self._new_effects = set()
        self._last_reached = {}
        if not failed:
            self._repeatables = {}
            self._order = {}
            self._last_ran = {}

    def for_rehearsal(self) -> "Resending":
        """A copy that `foresee` may change."""
        if not self._repeatables or not self._made_before_error or len(self._new_effects) > 1:
            return Resending()  # Nothing more will be reused, and a long program may rehearse often.
        other = copy(self)
        other._made = self._made.copy()
        other._new_effects = self._new_effects.copy()
        other._last_reached = self._last_reached.copy()
        return other

    def reuse(self, call: Bound) -> ToolFinished | None:
        """The old result of a `repeatable` call that a failed program made, unless a write has come in between.

        No guard answers such a call, since elsewhere it is never a repeat.
        """
        if not (call.tool.repeatable and self.was_made_before_error(call)) or self._has_write_since(call):
            return None
        old = self._repeatables[call.name][self._made[call.name]]
        self._pass(call)
        return old

    def _has_write_since(self, call: Bound) -> bool:
        """An old write that this program has yet to send again comes after the call, as it did then."""
        same_loop = {(call.tool.name, call.line)} if self.is_same_start else set()
        ran_at = self._order.get((call.name, self._made[call.name]), 0)
        return bool(self._new_effects - same_loop) or any(
            self._last_reached.get(tool, 0) > ran_at or (at > ran_at and identifier(tool) not in self._names)
            for tool, at in self._last_ran.items()
            if tool != call.tool.name
        )

    def _pass(self, call: Bound) -> None:
        """Count a call that was answered with an old result."""
        ran_at = self._order.get((call.name, self._made[call.name]), 0)
        self._last_reached[call.tool.name] = max(self._last_reached.get(call.tool.name, 0), ran_at)
        self._made[call.name] += 1

    def foresee(self, call: Bound) -> None:
        """In a rehearsal, note a call that was not reused here as the real pass will."""
        if call.tool.effect == "read":
            return
        if self.was_made_before_error(call) and not call.tool.repeatable:
            self._pass(call)
        else:
            self._new_effects.add((call.tool.name, call.line))
            self._made[call.name] += 1

    def was_made_before_error(self, call: Bound) -> bool:
        return call.tool.effect != "read" and self._made[call.name] < self._made_before_error[call.name]

    def repeats(self, call: Bound) -> Repeats:
        """Once another program has done something new, an equal write may be new too, and the user is asked."""
        if self.was_made_before_error(call):
            return "meant" if self._new_effects and not self.is_same_start else "never"
        return "meant" if self._made[call.name] else "after_another"

    def if_undeclared(self, call: Bound) -> Undeclared:
        """Such a call may be a write, so a program that is sent again does not just make it again.

        It may also be a read, whose old result is of no use once the program has changed something.
        """
        if call.tool.effect is not None or not self.was_made_before_error(call):
            return "runs"
        return "asks" if self._new_effects else "is_reused"

    def note(self, call: Bound, finished: ToolFinished) -> None:
        is_new_effect = finished.ran and call.tool.effect != "read"
        if is_new_effect:
            self._new_effects.add((call.tool.name, call.line))
        if finished.error:
            return
        occurrence = self._made[call.name]
        if is_new_effect:
            self._clock += 1
            self._last_ran[call.tool.name] = self._order[call.name, occurrence] = self._clock
            self._made[call.name] += 1
        else:
            self._pass(call)
        if call.tool.repeatable:
            self._repeatables.setdefault(call.name, [])[occurrence : occurrence + 1] = [finished]
