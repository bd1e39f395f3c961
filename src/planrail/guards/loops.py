"""Memory of the calls so far: what is a repeat, what is progress, and which tool keeps failing."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

from planrail import _keys
from planrail._json import digest
from planrail.errors import ToolError
from planrail.events import Progress, ToolFinished, ToolStarted
from planrail.guards.parameters import Role, arguments_of
from planrail.journal.ledger import fingerprint

PATIENT_POLLS = 10
"""How often a polled read may return the same result before that counts as no progress."""

SERVICE_DOWN = ("unavailable", "timeout", "circuit_open")

_Tool = tuple[str, str]
"""The agent that owns a tool, and its name."""


def runs_code(args: dict[str, Any]) -> bool:
    """Whether a call hands its tool a command, a statement or a script, which may do anything and fail in any way."""
    return any(isinstance(each.value, str) and each.role is Role.CODE for each in arguments_of({}, args))


@dataclass(frozen=True)
class Repeat:
    """Why a proposed call is nothing new.

    `known`: its result is known and nothing has changed since. `stalled`: arguments and result have both repeated.
    """

    kind: Literal["known", "stalled"]
    earlier: ToolFinished


@dataclass(frozen=True)
class _LastResult:
    digest: str = ""
    repeats: int = 0
    changes: int = 0
    """How many changes the run had made by then."""


class CallMemory:
    """Built from a session's calls in order, so it is the same after a resume. Each operation takes constant time."""

    def __init__(self) -> None:
        self._known: dict[str, Repeat] = {}
        self._stalled = ""
        self._last_result: dict[str, _LastResult] = {}
        self._seen_results: set[tuple[str, str]] = set()
        self._last_of_tool: dict[str, str] = {}
        self._mistakes: set[tuple[str, str]] = set()
        self._changes = 0
        """How many new things other than reads have been done."""
        self._last_failure: dict[_Tool, tuple[str, int]] = {}
        self.faults: Counter[_Tool] = Counter()
        """Executions in a row that failed through no fault of their arguments."""

    def repeat_of(self, call: str) -> Repeat | None:
        """What is known about the call with this fingerprint."""
        return self._known.get(call)

    def forget_results(self) -> None:
        """The world may have changed: something other than a read has started, the user spoke, or time has passed."""
        self._known.clear()

    def note_new_turn(self, *, max_faults: int) -> None:
        """A new request may repeat an earlier one on purpose, and a tool that was shut off gets one more try."""
        self.forget_results()
        self._seen_results.clear()
        self._mistakes.clear()
        self.faults = Counter({tool: min(count, max_faults - 1) for tool, count in self.faults.items()})

    def progress_of(self, finished: ToolFinished, *, polled: bool = False, guessing: bool = False) -> Progress:
        """Judge a call before it is noted. `guessing` says that none of its arguments rests on evidence."""
        if finished.reused:
            return "none"
        if finished.error and (finished.faults or not finished.ran):
            return "none" if _mistake(finished) in self._mistakes else "neutral"
        if finished.error and self.faults[finished.owner, finished.tool] > 1:
            return "none"
        call, result = _identity(finished)
        last = self._last_result.get(call, _LastResult())
        if guessing and self._last_of_tool.get(finished.tool) == result and _is_fruitless(finished):
            return "none"
        if (call, result) not in self._seen_results or last.digest != result:
            return "new"
        # That a test still fails after an edit is worth knowing.
        return "neutral" if last.changes < self._changes or (polled and last.repeats < PATIENT_POLLS) else "none"

    def note_execution(self, call: ToolFinished, error: ToolError | None) -> bool:
        """Count one execution for the circuit breaker, at once, since calls beside it must see that.

        Says whether the error is an outage by its code. A crash counts only while it is the tool that seems
        unwell: it fails alike, with nothing done in between that a failing test or query would respond to.
        """
        tool = (call.owner, call.tool)
        is_outage = error is not None and (error.transient or error.code in SERVICE_DOWN)
        if _keys.is_in_rehearsal(call.key):  # It may fail only because the writes before it were not made.
            return is_outage
        if is_outage:
            self.faults[tool] += 1
            return True
        if error is None or error.code != "crashed" or runs_code(call.args):
            self.faults[tool] = 0
            self._last_failure.pop(tool, None)
            return False
        failure = (error.message, self._changes)
        self.faults[tool] = self.faults[tool] + 1 if self._last_failure.get(tool, failure) == failure else 1
        self._last_failure[tool] = failure
        return False

    def note_health(self, finished: ToolFinished) -> None:
        """The same for a stored call."""
        if finished.ran and not _keys.is_in_rehearsal(finished.key):
            tool = (finished.owner, finished.tool)
            self.faults[tool] = self.faults[tool] + finished.faults if finished.faults else 0

    def note_started(self, started: ToolStarted) -> None:
        if started.effect != "read":
            self.forget_results()

    def note_finished(self, finished: ToolFinished) -> None:
        if finished.reused:
            return
        if finished.error and (finished.faults or not finished.ran):
            self._mistakes.add(_mistake(finished))
        if finished.ran:
            self._note_result(finished, *_identity(finished))

    def _note_result(self, finished: ToolFinished, call: str, result: str) -> None:
        last = self._last_result.get(call, _LastResult())
        is_new = (call, result) not in self._seen_results
        unchanged = last.digest == result and not is_new
        if finished.effect != "read":
            self.forget_results()
            # An undeclared tool may only read, so it counts once it has been used in more than one way.
            may_change = finished.effect == "write" or finished.tool in self._last_of_tool
            self._changes += is_new and may_change and not finished.error
        elif is_new:  # "Next" gives the same "ok" each time, and yet the page has turned.
            self._known.pop(self._stalled, None)
        self._last_result[call] = _LastResult(result, last.repeats + 1 if unchanged else 0, self._changes)
        self._seen_results.add((call, result))
        self._last_of_tool[finished.tool] = result
        if finished.effect is None and unchanged and not finished.in_doubt:
            self._known[call] = Repeat("stalled", finished)
            self._stalled = call
        # An error that does not say whose fault it is may pass, so the read gets one more try.
        is_final = unchanged or finished.error in (None, "not_found", "invalid_arguments")
        if finished.effect == "read" and is_final and not finished.faults and finished.error != "crashed":
            self._known[call] = Repeat("known", finished)


def _is_fruitless(finished: ToolFinished) -> bool:
    """Whether a call that was only reworded came to nothing again: the same error, or a search with the same result."""
    if finished.effect == "write" or runs_code(finished.args):
        return False
    if finished.error or finished.value in ([], {}):
        return True
    # A tool that is not declared a read may change something each time, and still always say the same.
    is_search = any(each.role is Role.QUERY for each in arguments_of({}, finished.args))
    return finished.effect == "read" and (is_search or finished.value is None)


def _identity(finished: ToolFinished) -> tuple[str, str]:
    outcome = [finished.error, finished.message] if finished.error else finished.value
    return finished.fingerprint or fingerprint(finished.tool, finished.args, finished.owner), digest(outcome)


def _mistake(finished: ToolFinished) -> tuple[str, str]:
    return finished.error or "", "" if finished.error == "unknown_tool" else finished.tool
