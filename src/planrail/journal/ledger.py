"""The ledger: what became of each call that can change something, folded from the events of one run or several."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from planrail import _keys
from planrail import events as ev
from planrail._json import digest
from planrail._phrases import phrase
from planrail.conversation import describe_call
from planrail.messages import Effect
from planrail.questions.kinds import CallApproval, repeated_attempts, subject_of
from planrail.results import CallView, Finding, Question, Source

WriteState = Literal["running", "done", "failed", "unknown", "refused"]
"""`unknown`: it was started and no result came. `refused`: a person declined or skipped it."""

OUTCOMES: dict[str, WriteState] = {"done": "done", "retry": "failed", "skip": "refused"}
"""The answers to an `"outcome"` question, and what each makes of the write."""
LATE_RESULT = "planrail:late"
"""The name under which a run records that an attempt, given up on, returned after all."""
STILL_AT_WORK = "planrail:at_work"
"""The name under which a run records that an attempt outlived it, whatever a person had said of that attempt."""
PAUSED = "planrail:paused"
"""The name under which a run records that a call stopped short, to ask the user something."""
_MAX_REMARKS = 10
_CHOSEN_BY_THE_MODEL = ("free", "assumed", "default", "untraced")


def fingerprint(tool: str, args: dict[str, Any], owner: str = "") -> str:
    return digest([owner, tool, canonical(args)])


def attempt_of(event: ev.ToolStarted | ev.ToolFinished) -> str:
    """A call that never started has no name of its own, and nor has one of format 1 or 2."""
    name = event.attempt if isinstance(event, ev.ToolStarted) else ""
    return name or digest([event.key, event.time])


def canonical(value: Any) -> Any:
    """JSON values with whole floats as ints, so that 5 and 5.0 compare and hash alike."""
    if isinstance(value, dict):
        return {name: canonical(item) for name, item in value.items()}
    if isinstance(value, list):
        return [canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def reports_failure(args: Mapping[str, Any], value: Any) -> bool:
    """Whether a call returned an object with an `error`, `"success": false` or `"status": "error"`.

    A field that only repeats what the call was given is data, as when a tool logs an error or sets a status.
    """
    if not isinstance(value, dict):
        return False
    if value.get("success") is False and args.get("success") is not False:
        return True
    if value.get("status") == "error" and "error" not in args.values():
        return True
    return bool(value.get("error")) and value["error"] not in args.values()


def is_given(source: Source) -> bool:
    """Whether a value comes from the evidence, as opposed to being the model's choice."""
    return source.origin not in _CHOSEN_BY_THE_MODEL


def argument_of(source: Source) -> str:
    return source.parameter.split(".")[0].split("[")[0]


def given_arguments(sources: Iterable[Source]) -> frozenset[str]:
    return frozenset(argument_of(source) for source in sources if is_given(source))


@dataclass(frozen=True)
class Decision:
    """A call that its run has settled: written, refused, replaced by the user's edit, or run by an undeclared tool."""

    kind: Literal["written", "refused", "replaced", "ran"]
    key: str


@dataclass(kw_only=True)
class Write:
    """One call of a write, or of a tool whose `effect` is not declared."""

    run_id: str
    key: str
    tool: str
    args: dict[str, Any]
    """As it ran, after any edit."""
    effect: Effect | None
    owner: str
    fingerprint: str
    id: str = ""
    """Names the latest attempt. A fork's copy of an attempt has the same."""
    attempts: int = 1
    number: int = 0
    """Its place in the order in which the ledger heard of writes."""
    state: WriteState = "running"
    time: float = 0.0
    error: str | None = None
    unforeseen: bool = False
    """Whether it broke on an error that it did not raise itself."""
    message: str = ""
    proposed: dict[str, Any] | None = None
    """The original arguments, where the user changed them."""
    sources: list[Source] = field(default_factory=list)
    started: bool = False
    """Whether the tool was started, and no person has said that nothing came of it."""
    doubted: bool = False
    """Whether its outcome was unknown at some time."""
    last_at_work: float = 0.0
    """When its thread was last known to have outlived a person's answer."""
    has_result: bool = False
    """Whether the tool itself said how it ended, which no answer can overrule."""
    says_it_failed: bool = False
    """Whether it returned, with an object that says that it failed."""
    undone: bool = False
    seen: bool = False
    """Whether a model of its run has replied since."""

    @property
    def may_have_happened(self) -> bool:
        """True once the tool has started, since even one that raised may have done its work first."""
        return self.started or self.state == "done"

    @property
    def has_crashed(self) -> bool:
        """A tool that reports an error has turned the call down, but one that crashed may have got halfway."""
        return self.started and (self.error == "crashed" or self.unforeseen)

    @property
    def may_stand(self) -> bool:
        """Whether it has left, or may have left, a change."""
        return (self.state in ("done", "running", "unknown") or self.has_crashed) and not self.undone

    @property
    def surely_wrote(self) -> bool:
        return self.state == "done" and self.effect == "write" and not self.says_it_failed

    @property
    def is_troubled(self) -> bool:
        """Whether it is under way, was in doubt, crashed or was declined. Few are, however many a run makes."""
        return self.state in ("running", "refused") or self.doubted or self.has_crashed


@dataclass
class Series:
    """One run's calls of one tool, which can be looked up by anything that is fixed when they start."""

    run_id: str
    owner: str
    tool: str
    effect: Effect | None
    given: frozenset[str]
    """The arguments that came from the evidence in every one of them."""
    is_current: Callable[[Write], bool]
    time: float = 0.0
    """When one last started or ended."""
    fingerprints: set[str] = field(default_factory=set)
    _writes: list[Write] = field(default_factory=list)
    _indexes: dict[Hashable, tuple[int, defaultdict[str, list[Write]]]] = field(default_factory=dict)

    def add(self, write: Write) -> None:
        self._writes.append(write)
        self.fingerprints.add(write.fingerprint)
        self.given &= given_arguments(write.sources)

    def having(self, index: Hashable, value_of: Callable[[Write], str], value: str) -> list[Write]:
        """The writes with this value. `index` names `value_of`, which is worked out once for each write."""
        done, groups = self._indexes.get(index, (0, defaultdict(list)))
        for write in self._writes[done:]:
            groups[value_of(write)].append(write)
        self._indexes[index] = len(self._writes), groups
        return list(filter(self.is_current, groups.get(value, ())))


class Ledger:
    """The state of each write. One that it does not hold was never tried. Apply each run's events in order."""

    def __init__(self, run_id: str | None = None) -> None:
        """With `run_id`, the other runs' copies of forked events are left out."""
        self._run_id = run_id
        self._writes: defaultdict[str, dict[str, Write]] = defaultdict(dict)
        self._count = 0
        self._attempts: defaultdict[str, list[Write]] = defaultdict(list)
        self._troubled: dict[int, Write] = {}
        self._series: dict[tuple[str, str, str, Effect | None], Series] = {}
        self._questions: dict[tuple[str, str], Question] = {}
        self._outcomes: dict[str, WriteState] = {}
        self._outcome_answers: defaultdict[str, dict[str, str | None]] = defaultdict(dict)
        self._outcome_questions: defaultdict[str, dict[tuple[str, str], Question]] = defaultdict(dict)
        self._always: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        self._unseen: list[Write] = []
        self._decisions: dict[tuple[str, str], Decision] = {}
        self.latest: Write | None = None
        """The declared write that started last."""
        self.last_ran: dict[str, str] = {}
        """The key of each run's latest call that ran."""
        self.waived: set[str] = set()
        """The ids of attempts that a person was shown, and still approved a call like them."""

    @classmethod
    def fold(cls, events: Iterable[ev.Event]) -> "Ledger":
        ledger = cls()
        for event in events:
            ledger.apply(event)
        return ledger

    def hand_to(self, run_id: str) -> None:
        """Make it the ledger of this run, whose events are yet to come."""
        self._run_id = run_id

    def __iter__(self) -> Iterator[Write]:
        return (write for writes in self._writes.values() for write in writes.values())

    @property
    def troubled(self) -> list[Write]:
        return list(self._troubled.values())

    @property
    def series(self) -> Collection[Series]:
        """The writes that were started, by run and tool."""
        return self._series.values()

    def of_run(self, run_id: str) -> list[Write]:
        return list(self._writes[run_id].values())

    def get(self, run_id: str, key: str) -> Write | None:
        return self._writes[run_id].get(key)

    def always_approved_in(self, owner: str, tool: str) -> Collection[str]:
        """The runs in which a person answered "always" for this tool."""
        return self._always.get((owner, tool), ())

    def outcome_answers(self, attempt: str) -> dict[str, str]:
        """What a person last said became of an attempt, by the run that asked."""
        return {run_id: answer for run_id, answer in self._outcome_answers[attempt].items() if answer}

    def open_outcome_questions(self, attempt: str) -> dict[tuple[str, str], Question]:
        """The unanswered questions about an attempt, by run and key."""
        return dict(self._outcome_questions[attempt])

    def decision(self, run_id: str, call: str) -> Decision | None:
        """What this run has settled about the call with this fingerprint, which may be a read."""
        return self._decisions.get((run_id, call))

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.ToolStarted():
                self._forget_enclosing(event)
                if event.effect == "write" or (event.effect is None and not event.nested):
                    self._start(event)
            case ev.ToolFinished() if not event.reused:
                self._decide(event)
                if event.effect != "read":
                    self._finish(event)
            case ev.ValueRecorded() if event.name == LATE_RESULT:
                self._settle(event.value, "done")
            case ev.ValueRecorded() if event.name == STILL_AT_WORK:
                self._outcome_answers.pop(event.value, None)
                self._settle(event.value, "unknown")
                for write in self._attempts[event.value]:
                    write.last_at_work = event.time
            case ev.ValueRecorded() if event.name == PAUSED:
                self._drop(event.run_id, _keys.parent(event.key))
            case ev.ValueRecorded():
                self._forget_enclosing(event)
            case ev.ModelReplied():
                self._forget_enclosing(event)
                while self._unseen:
                    self._unseen.pop().seen = True
            case ev.QuestionAsked():
                self._ask(event)
            case ev.QuestionAnswered():
                self._answer(event)
            case ev.Steered():
                self._reopen_refusals(event.run_id)
            case ev.WriteUndone():
                for write in self._attempts[event.attempt]:
                    write.undone = True
            case ev.RunForked():
                self._fork(event.run_id)
            case ev.RunEnded() | ev.RunResumed() | ev.UndoStarted():
                self.end_attempt(event.run_id)

    def end_attempt(self, run_id: str) -> None:
        """Nothing drives this run any more, so what was under way has an unknown outcome."""
        for write in self.troubled:
            if write.run_id == run_id and write.state == "running":
                self._doubt(write)

    def _reopen_refusals(self, run_id: str) -> None:
        """The user may have changed their mind, so a call that they declined is put to them again."""
        for write in self.troubled:
            if write.run_id == run_id and write.state == "refused":
                self._decisions.pop((run_id, write.fingerprint), None)

    def _fork(self, run_id: str) -> None:
        for runs in self._always.values():  # A fork inherits no approval.
            runs.discard(run_id)
        if self._run_id not in (None, run_id):
            for key in list(self._writes[run_id]):
                self._drop(run_id, key)
        self.end_attempt(run_id)

    def _is_current(self, write: Write) -> bool:
        return self.get(write.run_id, write.key) is write

    def _drop(self, run_id: str, key: str) -> None:
        if write := self._writes[run_id].pop(key, None):
            self._troubled.pop(write.number, None)

    def _entry(self, event: ev.ToolStarted | ev.ToolFinished) -> Write:
        self._drop(event.run_id, event.key)
        self._count += 1
        write = Write(
            run_id=event.run_id,
            key=event.key,
            tool=event.tool,
            args=event.args,
            effect=event.effect,
            owner=event.owner,
            fingerprint=event.fingerprint,
            id=attempt_of(event),
            number=self._count,
        )
        self._writes[event.run_id][event.key] = write
        self._attempts[write.id].append(write)
        self._troubled[write.number] = write
        return write

    def _start(self, event: ev.ToolStarted) -> None:
        earlier = self.get(event.run_id, event.key)
        write = self._entry(event)
        write.started = True
        write.sources = event.sources
        write.proposed = event.proposed
        write.doubted = earlier is not None
        write.attempts = earlier.attempts + 1 if earlier else 1
        self._note_time(write, event.time).add(write)
        if write.effect == "write" and (self.latest is None or self.latest.time <= write.time):
            self.latest = write

    def _note_time(self, write: Write, time: float) -> Series:
        place = (write.run_id, write.owner, write.tool, write.effect)
        if place not in self._series:
            self._series[place] = Series(*place, given_arguments(write.sources), self._is_current)
        series = self._series[place]
        series.time = max(series.time, time)
        write.time = time
        return series

    def _decide(self, event: ev.ToolFinished) -> None:
        if event.ran:
            self.last_ran[event.run_id] = event.key
        if event.proposed is not None:
            original = fingerprint(event.tool, event.proposed, event.owner)
            self._decisions[event.run_id, original] = Decision("replaced", event.key)
        if was_declined(event):
            self._decisions[event.run_id, event.fingerprint] = Decision("refused", event.key)
        elif event.effect == "write" and not event.error:
            self._decisions[event.run_id, event.fingerprint] = Decision("written", event.key)
        elif not event.error and self.get(event.run_id, event.key):
            self._decisions[event.run_id, event.fingerprint] = Decision("ran", event.key)

    def _finish(self, event: ev.ToolFinished) -> None:
        write = self.get(event.run_id, event.key)
        if write is None:
            if not was_declined(event):  # A guard stopped it, or it worked through calls of its own.
                return
            write = self._entry(event)
        write.error = event.error
        write.unforeseen = event.unforeseen
        write.message = event.message
        write.proposed = event.proposed
        self._note_time(write, event.time)
        self._unseen.append(write)
        if event.in_doubt:
            self._doubt(write)
        else:
            write.has_result = True
            write.says_it_failed = not event.error and reports_failure(event.args, event.value)
            if not event.error:
                write.state = "done"
            elif was_declined(event):
                write.state = "refused"
            else:
                write.state = "failed"
        if not write.is_troubled:
            self._troubled.pop(write.number, None)

    def _doubt(self, write: Write) -> None:
        write.state = self._outcomes.get(write.id, "unknown")
        write.doubted = True
        write.started = write.state in ("unknown", "done")

    def _ask(self, event: ev.QuestionAsked) -> None:
        self._questions[event.run_id, event.key] = event.question
        if event.question.kind == "outcome" and (attempt := self._attempt_of(event)):
            self._outcome_questions[attempt][event.run_id, event.key] = event.question
            self._outcome_answers[attempt][event.run_id] = None
            self._settle(attempt, "unknown")
        elif not _keys.is_about_its_call(event.key):
            self._forget_enclosing(event)

    def _answer(self, event: ev.QuestionAnswered) -> None:
        if (question := self._questions.get((event.run_id, event.key))) is None:
            return
        if question.kind == "approve" and event.answer is True:
            self.waived.update(repeated_attempts(question))
            # A workflow's own question, or a remote agent's, is about no tool of this agent.
            if event.always and _keys.is_approval(event.key):
                approval = subject_of(question)
                assert isinstance(approval, CallApproval)
                self._always[approval.owner, approval.call.tool].add(event.run_id)
        elif question.kind == "outcome" and (attempt := self._attempt_of(event)):
            self._outcome_questions[attempt].pop((event.run_id, event.key), None)
            self._outcome_answers[attempt][event.run_id] = str(event.answer)
            self._settle(attempt, OUTCOMES.get(str(event.answer), "unknown"))

    def _attempt_of(self, event: ev.QuestionAsked | ev.QuestionAnswered) -> str | None:
        """The attempt that an outcome question is about: its own call's, or the earlier one that its key names."""
        if _keys.is_outcome(event.key) and (write := self.get(event.run_id, _keys.parent(event.key))):
            return write.id
        return _keys.earlier_attempt(event.key)

    def _settle(self, attempt: str, state: WriteState) -> None:
        self._outcomes[attempt] = state
        for write in self._attempts[attempt]:
            if not write.has_result:
                self._doubt(write)

    def _forget_enclosing(self, event: ev.Event) -> None:
        """Drop the undeclared tools that enclose this event.

        They work through the run, so only their own calls count.
        """
        for key in _keys.ancestors(event.key):
            write = self.get(event.run_id or self._run_id or "", key)
            if write and write.effect is None:
                self._drop(write.run_id, key)


def was_declined(finished: ev.ToolFinished | CallView) -> bool:
    """Whether a person declined the call, as opposed to a tool raising the code `refused`."""
    return finished.error == "refused" and not finished.ran


def note_side_effects(ended: ev.RunEnded, writes: Iterable[Write], chinese: bool) -> None:
    """Add to an early end what its run may have changed, so that "cancelled" is never read as "nothing happened"."""
    remarks = []
    for write in writes:
        if write.undone:
            continue
        call = describe_call(write.tool, write.args)
        if write.state in ("running", "unknown"):
            remarks.append(phrase("outcome_unknown", chinese, call=call))
            if (finding := Finding("unknown_outcome", remarks[-1], write.tool)) not in ended.findings:
                ended.findings.append(finding)
        elif write.surely_wrote:
            remarks.append(phrase("took_effect", chinese, call=call))
    if ended.status == "cancelled":
        ended.error = " ".join([ended.error or "", *remarks[-_MAX_REMARKS:]])
