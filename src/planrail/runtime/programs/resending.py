"""After an error, a model sends the rest of its program, or all of it with the calls that were already made."""

import ast
from collections import Counter
from dataclasses import dataclass

from planrail.events import ToolFinished
from planrail.runtime.programs.calls import Bound
from planrail.runtime.writes.proposal import Repeats, Undeclared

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
        self._has_new_effect = False
        """Whether the current program has run anything but reads."""
        self._current = _Outline([], set())
        self._failed: _Outline | None = None
        """The last program, up to the line of its error."""
        self.is_same_start = False
        """Whether the current program is the failed one up to its error, so that its equal calls are the old ones."""

    def start_program(self, source: str, tree: ast.Module) -> None:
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
        self._has_new_effect = False

    def was_made_before_error(self, call: Bound) -> bool:
        return call.tool.effect != "read" and self._made[call.name] < self._made_before_error[call.name]

    def repeats(self, call: Bound) -> Repeats:
        """Once another program has done something new, an equal write may be new too, and the user is asked."""
        if self.was_made_before_error(call):
            return "meant" if self._has_new_effect and not self.is_same_start else "never"
        return "meant" if self._made[call.name] else "after_another"

    def if_undeclared(self, call: Bound) -> Undeclared:
        """Such a call may be a write, so a program that is sent again does not just make it again.

        It may also be a read, whose old result is of no use once the program has changed something.
        """
        if call.tool.effect is not None or not self.was_made_before_error(call):
            return "runs"
        return "asks" if self._has_new_effect else "is_reused"

    def note(self, call: Bound, finished: ToolFinished) -> None:
        self._has_new_effect |= finished.ran and call.tool.effect != "read"
        if not finished.error:
            self._made[call.name] += 1
