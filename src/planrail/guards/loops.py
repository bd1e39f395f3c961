"""Memory of the calls so far: what is a repeat, what is progress, and which tool keeps failing."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

from planrail._json import as_text, digest, strings_in
from planrail.errors import ToolError
from planrail.events import Progress, ToolFinished, ToolStarted
from planrail.journal.writes import fingerprint as fingerprint

PATIENT_POLLS = 10
"""How often a polled read may return the same result before that counts as no progress."""

_NOT_FOUND = re.compile(
    r"not found|no such|unknown (?!error)|does ?n[o']t exist|\b404\b"
    r"|\bno (?:\w+ )?(?:found|named|results?|match|record)"
    r"|\bno \w+ (?:with|for)|(?:cannot|can't|could ?n[o']t) find|invalid (?:\w+ )?(?:id|name|key|number|code)"
    r"|不存在|未找到|找不到|没有(?:找到|这|该|此|结果)|查无|无此|未知(?!错误|异常)",
    re.IGNORECASE,
)
_OUTAGE = re.compile(
    r"\b(?:50[0-4]|unavailable|unreachable|offline|is down|timed? ?out|overloaded)\b|不可用|超时|离线|服务异常",
    re.IGNORECASE,
)


def is_fault(error: ToolError, args: dict[str, Any]) -> bool:
    """Whether an error says that the tool is unwell, as opposed to these arguments being wrong."""
    if error.transient or error.code == "refused":
        return error.transient
    rest = error.message
    for value in [*strings_in(args), *(as_text(each) for each in args.values() if isinstance(each, int | float))]:
        rest = re.sub(rf"(?<![A-Za-z0-9]){re.escape(value[:200])}", " ", rest) if value else rest
    quotes_argument = rest != error.message
    if error.message.startswith("FileNotFoundError"):  # A file of the tool's own is missing, unless it was named.
        return not quotes_argument
    if error.code == "not_found":
        return False
    if _OUTAGE.search(rest):
        return True
    return not _NOT_FOUND.search(error.message) and (error.code == "crashed" or not quotes_argument)


def _is_empty(value: Any) -> bool:
    """Whether a result only says that there is none."""
    if isinstance(value, dict):
        return "error" in value or all(item in (None, "", [], {}) for item in value.values())
    if isinstance(value, str):
        return len(value) < 100 and (not value.strip() or bool(_NOT_FOUND.search(value) or _OUTAGE.search(value)))
    return value is None or value == []


@dataclass(frozen=True)
class Repeat:
    """Why a proposed call is nothing new.

    `known`: its result is known and nothing has changed since. `stalled`: arguments and result have both repeated.
    """

    kind: Literal["known", "stalled", "written"]
    earlier: ToolFinished


class CallMemory:
    """Built from a session's calls in order, so it is the same after a resume. Each operation takes constant time."""

    def __init__(self) -> None:
        self._known: dict[str, Repeat] = {}
        self._written: dict[str, Repeat] = {}
        """For `audit`. A run asks its ledger."""
        self._last_result: dict[str, tuple[str, int]] = {}
        self._seen_results: set[tuple[str, str]] = set()
        self._last_of_tool: dict[str, str] = {}
        self._mistakes: set[tuple[str, str]] = set()
        self.faults: Counter[tuple[str, str]] = Counter()
        """Failed executions in a row, by owner and tool."""

    def repeat_of(self, call: str) -> Repeat | None:
        """What is known about the call with this fingerprint."""
        return self._written.get(call) or self._known.get(call)

    def forget_results(self) -> None:
        """The world may have changed: something other than a read has started, the user spoke, or time has passed."""
        self._known.clear()

    note_user_spoke = forget_results

    def note_new_turn(self, *, max_faults: int) -> None:
        """A new request may repeat an earlier one on purpose, and a tool that was shut off gets one more try."""
        self.forget_results()
        self._written.clear()
        self._seen_results.clear()
        self._mistakes.clear()
        self.faults = Counter({tool: min(count, max_faults - 1) for tool, count in self.faults.items()})

    def progress_of(self, finished: ToolFinished, *, polled: bool = False, guessing: bool = False) -> Progress:
        """Judge a call before it is noted. `guessing` says that none of its arguments rests on evidence."""
        if finished.reused:
            return "none"
        if finished.error and (finished.faults or not finished.ran):
            return "none" if _mistake(finished) in self._mistakes else "neutral"
        call, result = _identity(finished)
        reworded = guessing and finished.effect != "write" and self._last_of_tool.get(finished.tool) == result
        if reworded and (finished.error or _is_empty(finished.value)):
            return "none"
        last, repeats = self._last_result.get(call, ("", 0))
        if (call, result) not in self._seen_results or last != result:
            return "new"
        return "neutral" if polled and repeats < PATIENT_POLLS else "none"

    def note_started(self, started: ToolStarted) -> None:
        if started.effect != "read":
            self.forget_results()

    def note_finished(self, finished: ToolFinished) -> None:
        if finished.reused:
            return
        call, result = _identity(finished)
        if finished.error and (finished.faults or not finished.ran):
            self._mistakes.add(_mistake(finished))
        if finished.ran:
            self._note_result(finished, call, result)

    def note_health(self, finished: ToolFinished) -> None:
        """For stored calls. A live one counts each execution as it fails, which calls beside it must see at once."""
        if finished.ran:
            tool = (finished.owner, finished.tool)
            self.faults[tool] = self.faults[tool] + finished.faults if finished.faults else 0

    def _note_result(self, finished: ToolFinished, call: str, result: str) -> None:
        last, repeats = self._last_result.get(call, ("", 0))
        unchanged = last == result and (call, result) in self._seen_results
        self._last_result[call] = (result, repeats + 1 if unchanged else 0)
        self._seen_results.add((call, result))
        self._last_of_tool[finished.tool] = result
        if finished.effect != "read":
            self.forget_results()
        if finished.effect == "write" and not finished.error:
            self._written[call] = Repeat("written", finished)
        elif finished.effect is None and unchanged and not finished.in_doubt:
            self._known[call] = Repeat("stalled", finished)
        elif finished.effect == "read" and not finished.faults:
            self._known[call] = Repeat("known", finished)


def _call_of(event: ToolStarted | ToolFinished) -> str:
    return event.fingerprint or fingerprint(event.tool, event.args, event.owner)


def _identity(finished: ToolFinished) -> tuple[str, str]:
    outcome = [finished.error, finished.message] if finished.error else finished.value
    return _call_of(finished), digest(outcome)


def _mistake(finished: ToolFinished) -> tuple[str, str]:
    return finished.error or "", "" if finished.error == "unknown_tool" else finished.tool
