"""One program's writes: which were rehearsed, which were approved, and the question that approves them together."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from planrail import _keys
from planrail._json import from_data, to_data
from planrail.conversation import describe_call
from planrail.errors import Rejected, Stopped
from planrail.events import ValueRecorded
from planrail.questions.kinds import BatchApproval, ShownCall
from planrail.runtime.endings import calls_under
from planrail.runtime.pausing import pausing
from planrail.runtime.programs.calls import Bound, Calls, digest_of, earlier_program
from planrail.runtime.programs.file_lines import routine_line
from planrail.runtime.programs.output import MAX_LISTED_WRITES
from planrail.runtime.programs.rehearsal import Gap, Handover, Reach, Rehearsal, Rehearsed
from planrail.runtime.programs.resending import Resending
from planrail.runtime.programs.unmade import Unmade
from planrail.runtime.scope import Scope
from planrail.runtime.writes.approval import Withdrawn
from planrail.runtime.writes.proposal import Consent
from planrail.sandbox.compiler import Line
from planrail.sandbox.interpreter import Interpreter, PendingCall

_SEEN_TO_THE_END = {"reads_after_write", "repeats", "delegates"}
"""The gaps after which a rehearsal still follows the program to its end."""
_WITHDRAWN = "The user sent a new message before they approved these writes, so none of them ran."
_SPARE_CALLS = 100
"""Rehearsals may go through this many calls in vain, whatever the size of the program."""
_LARGE_COPY_BYTES = 300_000


class SentBack(Exception):
    """Ends a program with words for the model. Unlike a `ProgramError`, the program cannot catch it."""

    def __init__(self, problem: str, line: int | None, code: str) -> None:
        super().__init__(problem)
        self.line = line
        self.code = code


@dataclass(frozen=True)
class _ProgramApproval(BatchApproval):
    gaps: dict[Gap, int] = field(default_factory=dict)

    def to_data(self) -> dict[str, Any]:
        reasons = [{"reason": gap, "line": int(line)} for gap, line in self.gaps.items()]
        return super().to_data() | ({"incomplete": reasons} if reasons else {})


class Batch:
    """Each write is counted by occurrence: an approval of two equal writes covers two, and no third."""

    def __init__(
        self, scope: Scope, interpreter: Interpreter, calls: Calls, resending: Resending, unmade: Unmade
    ) -> None:
        self._scope = scope
        self._interpreter = interpreter
        self._calls = calls
        self._resending = resending
        self._unmade = unmade
        self.source = ""
        self.handover = Handover()
        self._rehearsed: Counter[str] = Counter()
        """By digest, how many more times a write may be reached without a new rehearsal."""
        self._approved: Counter[str] = Counter()
        """By digest, how many more times it may be made without a new approval."""
        self._due: dict[str, list[ShownCall]] = {}
        """By digest, the writes that the program has set out to make and has not reached yet."""
        self._rehearsals = 0
        self._lone_writes: Counter[int] = Counter()
        """By line, how many rehearsals in a row could not see past their first write."""
        self._longest_rehearsal = 0
        self._rehearsed_calls = 0
        self.real_calls = 0

    def has_rehearsed(self, write: Bound) -> bool:
        return self._rehearsed[write.digest] > 0

    def is_next_rehearsal_stored(self) -> bool:
        return self._stored_rehearsal(self._rehearsals) is not None

    def _stored_rehearsal(self, number: int) -> ValueRecorded | None:
        scope = _keys.child(self._scope.path, "rehearsal", number)
        return self._scope.log.stored(ValueRecorded, _keys.child(scope, "record:rehearsal", 0))

    def reach_call(self, scope: Scope, call: Bound) -> Consent:
        """Note that the program has come to this call, and give what the user has agreed to about it."""
        if paid := self.handover.paid.get(call.digest):
            scope.knowledge.rehearsed_in[scope.path] = paid.popleft()
        settled = self.handover.settled.get(call.digest)
        shown = settled.name if settled else call.digest
        if due := self._due.get(shown):
            due.pop()
        _use_one(self._rehearsed, call.digest)
        return Consent(_use_one(self._approved, shown), settled.key if settled else "")

    def cut_off(self) -> None:
        """The program or one of its writes has failed, so note the writes that it never reached."""
        self._expect_what_earlier_attempts_left()
        self._unmade.cut_off(write for alike in self._due.values() for write in alike)

    def _expect_what_earlier_attempts_left(self) -> None:
        """A resume may fail before it comes to writes that are approved already, as when a tool has been removed."""
        if (first := self._stored_rehearsal(self._rehearsals)) is None:
            return
        number = self._rehearsals
        while stored := self._stored_rehearsal(number):
            found = from_data(Rehearsed, stored.value)
            self._expect([ShownCall.from_data(each) for each in (*found.calls, *found.unasked)])
            number += 1
        for call in calls_under(self._scope.view, self._scope.path):
            if call.seq > first.seq and call.ran and (due := self._due.get(digest_of(call.tool, call.args))):
                due.pop()

    async def rehearse_and_ask(self, call: PendingCall, sentences: Sequence[str], *, is_finished: bool) -> None:
        """Rehearse the rest of the program from this write, and ask once for all that it would write."""
        found = await self._rehearse(call)
        listed = [ShownCall.from_data(each) for each in found.calls]
        unasked = [ShownCall.from_data(each) for each in found.unasked]
        if found.problem:
            self._calls.told.update(found.guesses)
            self._unmade.sent_back(found.tools)
            self._expect([*listed, *unasked])
            raise SentBack(found.problem, found.line and Line.of(found.line_in, found.line), found.code)
        _raise_to(self._rehearsed, Counter(found.seen))
        wanted: Counter[str] = Counter()
        new: dict[int, ShownCall] = {}
        for place, write in enumerate(listed):
            digest = digest_of(write.tool, write.args)
            wanted[digest] += 1
            if wanted[digest] > self._approved[digest]:
                new[place] = write
        gaps: dict[Gap, int] = {gap: Line.of(found.gaps_in.get(gap, ""), line) for gap, line in found.gaps.items()}
        also = [*(write for place, write in enumerate(listed) if place not in new), *unasked]
        is_due = bool(new.keys() - set(found.agreed))
        if is_due and await self.ask_approval(list(new.values()), [*sentences, *found.sentences], gaps, also):
            _raise_to(self._approved, wanted)
        if not is_finished:  # The run may have been resumed with lower limits.
            self._scope.budget.require_room_for(found.tool_calls)
        if found.gaps.keys() <= _SEEN_TO_THE_END:  # Then what an earlier rehearsal foresaw is out of date.
            self._due.clear()
        self._expect([*listed, *unasked])

    async def ask_approval(
        self,
        writes: list[ShownCall],
        sentences: Sequence[str] = (),
        gaps: dict[Gap, int] | None = None,
        also: Sequence[ShownCall] = (),
    ) -> bool:
        """Whether the approval stands. A fork inherits none, so its writes ask for themselves."""
        scope = self._scope
        subject = _ProgramApproval(calls=writes, program=self.source, also=list(also), gaps=gaps or {})
        text = self._text(subject, sentences)
        try:
            verdict = await pausing(scope, partial(scope.approvals.ask, partial(scope.key, "review"), text, subject))
        except Withdrawn:
            self._expect(writes)
            raise SentBack(_WITHDRAWN, None, "refused") from None
        if not verdict.is_rejection:
            return verdict.consent.approved
        if verdict.reason:
            self._unmade.declined(writes)
            shown = [describe_call(each.tool, each.args) for each in writes[:MAX_LISTED_WRITES]]
            problem = f"The user declined {', '.join(shown) or 'the program'}, so none of that ran."
            raise SentBack(f'{problem} They said: "{verdict.reason}"', None, "refused")
        # A no with no reason gives the model nothing to mend. If nothing has been written, the run is just cancelled.
        is_the_users_own = all(_keys.name_of(each) == "routine" for each in scope.nesting)
        if is_the_users_own and not any(write.may_have_happened for write in scope.ledger.of_run(scope.started.run_id)):
            raise Stopped(scope.say("program_rejected"), cancelled=True)
        self._unmade.rejected(writes)
        raise Rejected(scope.say("program_rejected"))

    def _text(self, subject: _ProgramApproval, sentences: Sequence[str]) -> str:
        say = self._scope.say
        count = len(subject.calls)
        lines = [*sentences[:MAX_LISTED_WRITES], *(["…"] if len(sentences) > MAX_LISTED_WRITES else [])]
        lines.append(say({0: "program", 1: "program_write"}.get(count, "program_writes"), count=count))
        for gap, line in subject.gaps.items():
            lines += self._gap_text(gap, line)
        return "\n".join(lines)

    def _gap_text(self, gap: Gap, line: int) -> list[str]:
        say = self._scope.say
        earlier = earlier_program(self._scope, line)
        at = routine_line(self._scope, earlier or self._scope.path, line)
        if at and at.file:
            return [say(f"gap_{gap}", place=say("at_line_of_file", line=at.number, file=at.file))]
        said = say(f"gap_{gap}", place=say("at_line", line=line))
        return [said, say("line_of_earlier_program", line=line)] if earlier else [said]

    async def _rehearse(self, call: PendingCall) -> Rehearsed:
        scope = self._scope.child("rehearsal")
        line = call.site.line
        reach = self._reach(line)
        rehearsal = Rehearsal(scope, self._interpreter, self._calls, self.handover, reach, self._resending)

        async def run() -> Any:
            return to_data(await rehearsal.run(call))

        # Recorded, because a resume knows more than this moment did and might judge the values otherwise.
        found = from_data(Rehearsed, await scope.record("planrail:rehearsal", run))
        self.handover.add(found)
        self._lone_writes[line] = self._lone_writes[line] + 1 if len(found.seen) == 1 and found.gaps else 0
        self._rehearsals += 1
        self._rehearsed_calls += found.tool_calls
        self._longest_rehearsal = max(self._longest_rehearsal, found.tool_calls)
        return found

    def _reach(self, line: int) -> Reach:
        """A loop that needs a rehearsal in each round must not pay for all its later rounds each time.

        Nor for a copy of much data. Where a line's writes keep turning out to be alone, only its 1st, 2nd, 4th, 8th
        and so on get one.
        """
        if not self._rehearsals:
            return "all"
        if self._interpreter.copied_bytes > _LARGE_COPY_BYTES and (self._lone_writes[line] + 1).bit_count() > 1:
            return "nowhere"
        earned = 2 * (self._longest_rehearsal + self.real_calls) + _SPARE_CALLS
        return "known" if self._rehearsed_calls <= earned else "one"

    def _expect(self, writes: list[ShownCall]) -> None:
        by_digest: dict[str, list[ShownCall]] = {}
        for write in writes:
            by_digest.setdefault(digest_of(write.tool, write.args), []).append(write)
        for digest, alike in by_digest.items():
            self._due[digest] = max(self._due.get(digest, []), alike, key=len)


# `Counter`'s own operators go through every entry, which would make a long program quadratic.


def _use_one(counts: Counter[str], digest: str) -> bool:
    if counts[digest] == 0:
        return False
    counts[digest] -= 1
    return True


def _raise_to(counts: Counter[str], least: Counter[str]) -> None:
    for digest, count in least.items():
        counts[digest] = max(counts[digest], count)
