"""Finds the earlier writes that a proposed call may repeat. The user is then asked before it runs.

A call repeats a write in one of two ways. It may be the very same call. Or it may differ only in words that the model
chose, such as an email's body, where the model could not know that the first one worked.

`_Repeats.is_repeated` has the rules in their order. `candidates` only saves time.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from planrail import _keys
from planrail._json import digest, scalars_in
from planrail.conversation import UNDONE, result_value
from planrail.errors import ToolError
from planrail.events import ProgramStarted
from planrail.journal.ledger import Ledger, Series, Write, WriteState, canonical, given_arguments, is_given
from planrail.journal.threads import may_yet_happen
from planrail.messages import Message, ToolCall
from planrail.questions.fields import flattened
from planrail.runtime.event_log import EventLog
from planrail.runtime.session import Family
from planrail.runtime.writes.proposal import FindTool, Proposal
from planrail.tools import Tool


@dataclass
class RepeatFinder:
    log: EventLog
    family: Family
    imported: Mapping[str, tuple[ToolCall, Message | None]]
    """The calls in a `history=`, each with its result."""
    find_tool: FindTool
    nesting: tuple[str, ...]
    """The plans, subtasks and agents in which the calls are made."""

    def earlier_attempts(self, call: Proposal) -> list[Write]:
        """The writes of this run's family that the call would repeat, or that a person has declined."""
        if call.tool.effect == "read" or _keys.is_undo_tool(call.tool.name):  # An undo is made once for each write.
            return []
        repeats = _Repeats(call, self.log, self.family, self.find_tool, self.nesting)
        candidates = {write.number: write for write in repeats.candidates()}
        found = [write for _, write in sorted(candidates.items()) if repeats.is_repeated(write)]
        return [*self._imported_attempts(call), *found]

    def _imported_attempts(self, call: Proposal) -> Iterator[Write]:
        """The same write in a `history=`. It counts as it would in an earlier turn of a session."""
        if call.tool.effect != "write":
            return
        for name, (earlier, result) in self.imported.items():
            state = _imported_state(result) if _is_same_as_imported(call, earlier) else None
            if state == "refused" or (state and not call.tool.repeatable):
                yield Write(
                    run_id="",
                    key="",
                    id=name,
                    tool=call.tool.name,
                    args=call.tool.validate(earlier.args),
                    effect="write",
                    owner=call.owner,
                    fingerprint=call.fingerprint,
                    state=state,
                )


def _is_same_as_imported(call: Proposal, earlier: ToolCall) -> bool:
    if earlier.name != call.tool.name:
        return False
    try:
        return replace(call, args=call.tool.validate(earlier.args)).fingerprint == call.fingerprint
    except ToolError:
        return False


def _imported_state(result: Message | None) -> WriteState | None:
    """What a `history=` says became of a write, or `None` if it was undone. Even one that failed may have happened."""
    if result is None:
        return "unknown"
    if not result.is_error:
        return "done"
    said = result_value(result.content)
    code = said.get("error") if isinstance(said, dict) else None
    if code == UNDONE:
        return None
    return "refused" if code == "refused" else "unknown"


def is_same_tool(earlier: Write | Series, call: Proposal, find_tool: FindTool) -> bool:
    """Whether both are of one tool. A name that the agent no longer has may be this tool's old name."""
    is_gone = find_tool(earlier.tool) is None and not _keys.is_undo_tool(earlier.tool)
    return earlier.owner == call.owner and (earlier.tool == call.tool.name or is_gone)


def is_same_call(write: Write, call: Proposal) -> bool:
    """Whether the values are the same, whatever the tool and its parameters are now called."""
    if write.tool == call.tool.name:
        return write.fingerprint in call.fingerprints
    return _values(write.args) == _values(call.args)


def is_harmless(tool: Tool) -> bool:
    """Its author has said both that a second time does no harm and that nobody need be asked."""
    return tool.idempotent and tool.approve is False


def has_been_overwritten(ledger: Ledger, call: Proposal) -> bool:
    """Whether the latest write is another one, as in busy, free, busy."""
    latest = ledger.latest
    return latest is not None and latest.fingerprint not in call.fingerprints


class _Repeats:
    """The rules, for one proposed call."""

    def __init__(
        self, call: Proposal, log: EventLog, family: Family, find_tool: FindTool, nesting: tuple[str, ...]
    ) -> None:
        self._call = call
        self._log = log
        self._run = log.started
        self._retries = log.retries
        self._ledger = family.ledger
        self._distant_runs = family.distant
        self._find_tool = find_tool
        self._nesting = nesting

    def is_repeated(self, write: Write) -> bool:
        if self._is_the_call_itself(write) or not (self._is_twin(write) or self._is_same_tool(write)):
            return False
        if write.undone:  # Nothing is left of it, so doing it again doubles nothing.
            return False
        is_same = self._is_twin(write) or is_same_call(write, self._call)
        if not (write.may_have_happened or may_yet_happen(write)):
            return is_same and write.state == "refused"  # It never ran, but the user is reminded that they said no.
        if self._may_be_made_again(write) or self._was_turned_away(write):
            return False
        return is_same or (self._may_be_retried_in_other_words(write) and self._differs_only_in_wording(write))

    @cached_property
    def _args(self) -> dict[str, Any]:
        return self._call.tool.normal_args(self._call.args)

    @cached_property
    def _given(self) -> frozenset[str]:
        """The call's arguments that come from the evidence, as opposed to those that the model chose."""
        return given_arguments(self._call.sources)

    def _is_own(self, earlier: Write | Series) -> bool:
        return earlier.run_id == self._run.run_id

    def _is_same_tool(self, earlier: Write | Series) -> bool:
        return is_same_tool(earlier, self._call, self._find_tool)

    def _has_same_name(self, earlier: Write | Series) -> bool:
        return earlier.tool == self._call.tool.name

    def _is_the_call_itself(self, write: Write) -> bool:
        """A call that a resume sends again is in the ledger already."""
        return self._is_own(write) and write.key == self._call.key

    def _is_twin(self, write: Write) -> bool:
        """Whether another agent made the same call. Two nested agents may have been given one tool."""
        call = self._call
        is_anothers = write.owner != call.owner and write.tool == call.tool.name
        return is_anothers and canonical(call.tool.normal_args(write.args)) == canonical(self._args)

    def _may_be_made_again(self, write: Write) -> bool:
        """Whether the tool's declaration lets this write be followed by a like one with no question."""
        if self._call.tool.repeatable:
            return write.state != "unknown"  # A second one is fine, but the user must know whether there was a first.
        is_under_way = write.effect == "write" and write.state == "running"
        return not (write.doubted or is_under_way or self._counts_when_finished(write))

    def _counts_when_finished(self, earlier: Write | Series) -> bool:
        """Whether such a call can be repeated even though its outcome was never in doubt."""
        if earlier.effect != "write":  # Its tool declares no effect, which counts only in a program that is sent again.
            return self._call.caller.undeclared == "asks" and self._is_own(earlier)
        if not is_harmless(self._call.tool):
            return True
        # Another run has other idempotency keys, so there the same call twice in a row still asks.
        return not (self._is_own(earlier) or has_been_overwritten(self._ledger, self._call))

    def _was_turned_away(self, write: Write) -> bool:
        """The service turned it away, and the user resumed the run to try again."""
        is_retried = self._is_own(write) and write.key in self._retries.keys
        return is_retried and write.error == "unavailable" and not write.doubted

    def _may_be_retried_in_other_words(self, write: Write) -> bool:
        """A model words a call anew when it retries, or when it never saw the first one succeed."""
        if write.id in self._ledger.waived:  # The user was warned of it, and approved a like call all the same.
            return False
        if self._is_proposed_beside(write):
            return False
        return write.doubted or write.has_crashed or self._is_out_of_sight(write)

    def _is_proposed_beside(self, write: Write) -> bool:
        """The user's code, or one reply of a model, means each of its calls."""
        call = self._call
        in_one_reply = not write.seen and _keys.parent(write.key) == _keys.parent(call.key)
        return self._is_own(write) and (call.caller.author == "code" or (in_one_reply and self._has_same_name(write)))

    def _is_unseen_run(self, run_id: str, time: float) -> bool:
        """A fork, or a turn that overlaps this one. A turn from long ago counts only for the very same call."""
        if run_id in self._distant_runs:
            return False
        return run_id not in self._run.earlier or time > self._run.time

    def _is_out_of_sight(self, write: Write) -> bool:
        """Whether the model that makes the call may never have been shown the write."""
        if not self._is_own(write):
            return self._is_unseen_run(write.run_id, write.time) or write.state == "running"
        was_renamed = not self._has_same_name(write)
        return was_renamed or self._was_set_aside(write) or self._is_a_hidden_amount(write)

    def _was_set_aside(self, write: Write) -> bool:
        """A resume that tries a failed call again asks the model anew from there, and it then lacks what came later."""
        return write.seen and bool(self._retries.keys) and write.time < self._retries.time

    def _is_a_hidden_amount(self, write: Write) -> bool:
        """Whether another subtask or a routine, whose calls this model cannot see, wrote a number from the evidence.

        Without such a number it does not count: subtasks often mean to make like calls, as when each writes a file.
        """
        in_another_subtask = bool(self._nesting) and not _keys.is_inside(write.key, self._nesting[-1])
        return (in_another_subtask or self._is_in_another_routine(write)) and _has_an_amount(self._call.tool, write)

    def _is_in_another_routine(self, write: Write) -> bool:
        programs = (self._log.stored(ProgramStarted, key) for key in _keys.ancestors(write.key))
        return any(each and each.routines and not _keys.is_inside(self._call.key, each.key) for each in programs)

    def _differs_only_in_wording(self, write: Write) -> bool:
        """Whether the two differ only in text that the model chose, not in a number or a value from the evidence."""
        old = self._call.tool.normal_args(write.args)
        new = self._args
        if not self._has_same_name(write) and old.keys().isdisjoint(new):
            return False  # Nothing shows that they are calls of one tool.
        given = given_arguments(write.sources) & self._given
        return all(_says_the_same(old.get(name), new.get(name), is_given=name in given) for name in old | new)

    # The search. Trying every write of the ledger for each call would make a long run quadratic.

    def candidates(self) -> Iterator[Write]:
        """Every write that `is_repeated` may hold for. A series is one run's calls of one tool."""
        yield from self._ledger.troubled  # Under way, in doubt, crashed or declined. There are few.
        if self._call.tool.repeatable:
            return
        for series in filter(self._is_worth_searching, self._ledger.series):
            yield from self._same_calls_in(series)
            if self._may_hold_unseen_writes(series):
                yield from self._reworded_calls_in(series)

    def _is_worth_searching(self, series: Series) -> bool:
        call = self._call
        # An earlier turn that the model has seen matters only if it made the very same call, as few have.
        is_a_seen_turn = series.run_id in self._earlier_turns and series.time <= self._run.time
        is_this_tool = series.tool == call.tool.name and series.owner == call.owner
        if is_a_seen_turn and is_this_tool and series.fingerprints.isdisjoint(call.fingerprints):
            return False
        return (self._has_same_name(series) or self._is_same_tool(series)) and self._counts_when_finished(series)

    def _same_calls_in(self, series: Series) -> list[Write]:
        call = self._call
        if series.owner == call.owner and self._has_same_name(series):
            by_fingerprint = partial(series.having, "fingerprint", lambda write: write.fingerprint)
            return [write for each in call.fingerprints for write in by_fingerprint(each)]
        # A fingerprint holds the tool's name and its owner, so here only the values can be compared.
        return series.having("values", lambda write: _values(write.args), self._values)

    def _reworded_calls_in(self, series: Series) -> list[Write]:
        given = series.given & self._given
        return series.having(given, partial(_substance_of, self._call.tool, given), _substance(given, self._args))

    def _may_hold_unseen_writes(self, series: Series) -> bool:
        """Whether `_is_out_of_sight` may hold for one of its writes."""
        if not self._is_own(series):
            return self._is_unseen_run(series.run_id, series.time)
        if self._call.caller.author == "code":
            return False
        has_other_conversations = bool(self._retries.keys or self._nesting)
        return not self._has_same_name(series) or has_other_conversations or self._may_repeat_a_routine

    @cached_property
    def _may_repeat_a_routine(self) -> bool:
        return self._log.has_routines and _has_an_amount(self._call.tool, self._call)

    @cached_property
    def _earlier_turns(self) -> set[str]:
        return set(self._run.earlier)

    @cached_property
    def _values(self) -> str:
        return _values(self._call.args)


def _has_an_amount(tool: Tool, call: Write | Proposal) -> bool:
    """Whether one of its numbers came from the evidence. A `Decimal` may be spelt as a text."""
    values = dict(flattened(tool.normal_args(call.args), lists=True))
    given = (values.get(source.parameter, source.value) for source in call.sources if is_given(source))
    return any(type(value) in (int, float) for value in given)


def _says_the_same(old: Any, new: Any, *, is_given: bool) -> bool:
    """Whether two values of one argument are equal, or are texts of which one may be the other reworded."""
    if canonical(old) == canonical(new):
        return True
    old_parts = list(scalars_in(old))
    new_parts = list(scalars_in(new))
    parts = [*old_parts, *new_parts]
    if not parts or not all(isinstance(each, str) for each in parts):
        return False
    # A text from the evidence, such as an address, names a thing. Only its case may differ.
    return not is_given or str(old_parts).casefold() == str(new_parts).casefold()


def _values(args: dict[str, Any]) -> str:
    """A digest of the values alone, without the names of their parameters."""
    return digest(sorted(digest(canonical(each)) for each in args.values()))


def _substance(given: frozenset[str], args: dict[str, Any]) -> str:
    """What rewording leaves alone: the arguments that hold a number, and the texts that were `given`."""
    kept = {}
    for name, value in args.items():
        scalars = list(scalars_in(canonical(value)))
        if scalars and (name in given or not all(isinstance(each, str) for each in scalars)):
            kept[name] = sorted(str(each).casefold() for each in scalars)
    return digest(sorted(kept.items()))


def _substance_of(tool: Tool, given: frozenset[str], write: Write) -> str:
    return _substance(given, tool.normal_args(write.args))
