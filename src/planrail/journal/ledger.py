"""The ledger: what became of each call that can change something, folded from the events of one run or several."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from planrail import events as ev
from planrail._json import digest
from planrail._phrases import phrase
from planrail.conversation import describe_call
from planrail.messages import Effect
from planrail.results import Finding, Question, Source

WriteState = Literal["running", "done", "failed", "unknown", "refused"]
"""`unknown`: it was started and no result came. `refused`: a person declined or skipped it."""

OUTCOMES: dict[str, WriteState] = {"done": "done", "retry": "failed", "skip": "refused"}
"""The answers to an `"outcome"` question, and what each makes of the write."""
LATE_RESULT = "planrail:late"
"""The name under which a run records that an attempt, given up on, returned after all."""
PAUSED = "planrail:paused"
"""The name under which a run records that a call stopped short, to ask the user something."""
_MAX_REMARKS = 10
_OWN_QUESTIONS = ("approve#", "value#", "outcome#", "earlier#")


def fingerprint(tool: str, args: dict[str, Any], owner: str = "") -> str:
    return digest([owner, tool, canonical(args)])


def canonical(value: Any) -> Any:
    """JSON values with whole floats as ints, so that 5 and 5.0 compare and hash alike."""
    if isinstance(value, dict):
        return {name: canonical(item) for name, item in value.items()}
    if isinstance(value, list):
        return [canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


@dataclass(frozen=True)
class Decision:
    """A call that its run has settled: it was written, refused, or replaced by the user's edit."""

    kind: Literal["written", "refused", "replaced"]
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
    state: WriteState = "running"
    time: float = 0.0
    error: str | None = None
    message: str = ""
    proposed: dict[str, Any] | None = None
    """The original arguments, where the user changed them."""
    sources: list[Source] = field(default_factory=list)
    started: bool = False
    """Whether the tool was started, and no person has said that nothing came of it."""
    doubted: bool = False
    """Whether its outcome was unknown at some time."""
    has_result: bool = False
    """Whether the tool itself said how it ended, which no answer can overrule."""
    seen: bool = False
    """Whether a model of its run has replied since."""

    @property
    def may_have_happened(self) -> bool:
        """True once the tool has started, since even one that raised may have done its work first."""
        return self.started or self.state == "done"


class Ledger:
    """The state of each write. One that it does not hold was never tried. Apply each run's events in order."""

    def __init__(self, run_id: str | None = None) -> None:
        """With `run_id`, the other runs' copies of forked events are left out."""
        self._run_id = run_id
        self._writes: dict[tuple[str, str], Write] = {}
        self._questions: dict[tuple[str, str], Question] = {}
        self._outcomes: dict[str, WriteState] = {}
        self._unseen: list[Write] = []
        self._decisions: dict[tuple[str, str], Decision] = {}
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

    def __iter__(self) -> Iterator[Write]:
        return iter(self._writes.values())

    @property
    def writes(self) -> list[Write]:
        return list(self)

    def of_run(self, run_id: str) -> list[Write]:
        return [write for write in self if write.run_id == run_id]

    def get(self, run_id: str, key: str) -> Write | None:
        return self._writes.get((run_id, key))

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
            case ev.ValueRecorded() if event.name == PAUSED:
                self._writes.pop((event.run_id, event.key.rpartition("/")[0]), None)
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
            case ev.RunForked() if self._run_id not in (None, event.run_id):
                self._writes = {place: write for place, write in self._writes.items() if write.run_id != event.run_id}
            case ev.RunEnded() | ev.RunResumed() | ev.RunForked():
                self.end_attempt(event.run_id)

    def end_attempt(self, run_id: str) -> None:
        """Nothing drives this run any more, so what was under way has an unknown outcome."""
        for write in self.of_run(run_id):
            if write.state == "running":
                self._doubt(write)

    def _entry(self, event: ev.ToolStarted | ev.ToolFinished) -> Write:
        write = self._writes[event.run_id, event.key] = Write(
            run_id=event.run_id,
            key=event.key,
            tool=event.tool,
            args=event.args,
            effect=event.effect,
            owner=event.owner,
            fingerprint=event.fingerprint,
            id=digest([event.key, event.time]),
        )
        return write

    def _start(self, event: ev.ToolStarted) -> None:
        earlier, write = self.get(event.run_id, event.key), self._entry(event)
        write.started, write.sources, write.time = True, event.sources, event.time
        write.proposed, write.doubted = event.proposed, earlier is not None

    def _decide(self, event: ev.ToolFinished) -> None:
        if event.ran:
            self.last_ran[event.run_id] = event.key
        if event.proposed is not None:
            original = fingerprint(event.tool, event.proposed, event.owner)
            self._decisions[event.run_id, original] = Decision("replaced", event.key)
        if _was_declined(event):
            self._decisions[event.run_id, event.fingerprint] = Decision("refused", event.key)
        elif event.effect == "write" and not event.error:
            self._decisions[event.run_id, event.fingerprint] = Decision("written", event.key)

    def _finish(self, event: ev.ToolFinished) -> None:
        write = self.get(event.run_id, event.key)
        if write is None:
            if not _was_declined(event):  # A guard stopped it, or it worked through calls of its own.
                return
            write = self._entry(event)
        write.error, write.message, write.proposed, write.time = event.error, event.message, event.proposed, event.time
        self._unseen.append(write)
        if event.in_doubt:
            self._doubt(write)
        else:
            write.has_result = True
            write.state = "done" if not event.error else "refused" if _was_declined(event) else "failed"

    def _doubt(self, write: Write) -> None:
        write.state, write.doubted = self._outcomes.get(write.id, "unknown"), True
        write.started = write.state in ("unknown", "done")

    def _ask(self, event: ev.QuestionAsked) -> None:
        self._questions[event.run_id, event.key] = event.question
        if event.question.kind == "outcome" and (attempt := self._attempt_of(event)):
            self._settle(attempt, "unknown")
        elif not event.key.rpartition("/")[2].startswith(_OWN_QUESTIONS):
            self._forget_enclosing(event)

    def _answer(self, event: ev.QuestionAnswered) -> None:
        if (question := self._questions.get((event.run_id, event.key))) is None:
            return
        if question.kind == "approve" and event.answer is True:
            self.waived.update(question.data.get("earlier", ()))
        elif question.kind == "outcome" and (attempt := self._attempt_of(event)):
            self._settle(attempt, OUTCOMES.get(str(event.answer), "unknown"))

    def _attempt_of(self, event: ev.QuestionAsked | ev.QuestionAnswered) -> str | None:
        """The attempt that an outcome question is about: its own call's, or the earlier one that its key names."""
        key, _, name = event.key.rpartition("/")
        kind, _, number = name.partition("#")
        if kind == "earlier":
            return number.partition(".")[0]
        return write.id if kind == "outcome" and (write := self.get(event.run_id, key)) else None

    def _settle(self, attempt: str, state: WriteState) -> None:
        self._outcomes[attempt] = state
        for write in self:
            if write.id == attempt and not write.has_result:
                self._doubt(write)

    def _forget_enclosing(self, event: ev.Event) -> None:
        """Drop the undeclared tools that enclose this event.

        They work through the run, so only their own calls count.
        """
        key = event.key
        while key := key.rpartition("/")[0]:
            if (write := self.get(event.run_id or self._run_id or "", key)) and write.effect is None:
                del self._writes[write.run_id, key]


def _was_declined(finished: ev.ToolFinished) -> bool:
    """Whether a person declined the call, as opposed to a tool raising the code `refused`."""
    return finished.error == "refused" and not finished.ran


def note_side_effects(ended: ev.RunEnded, writes: Iterable[Write], chinese: bool) -> None:
    """Add to an early end what its run may have changed, so that "cancelled" is never read as "nothing happened"."""
    remarks = []
    for write in writes:
        call = describe_call(write.tool, write.args)
        if write.state in ("running", "unknown"):
            remarks.append(phrase("outcome_unknown", chinese, call=call))
            if (finding := Finding("unknown_outcome", remarks[-1], write.tool)) not in ended.findings:
                ended.findings.append(finding)
        elif write.state == "done" and write.effect == "write":
            remarks.append(phrase("took_effect", chinese, call=call))
    if ended.status == "cancelled":
        ended.error = " ".join([ended.error or "", *remarks[-_MAX_REMARKS:]])
