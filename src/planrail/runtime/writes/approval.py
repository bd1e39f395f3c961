"""Puts vetted writes to the user: one call, or a batch under one question."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from planrail import _keys
from planrail._json import dumps, jsonable
from planrail.conversation import describe_call
from planrail.errors import ToolError
from planrail.events import QuestionAnswered, QuestionAsked
from planrail.journal.ledger import Write, argument_of
from planrail.questions.kinds import Approval, CallApproval, calls_in, can_approve_in_advance, marked, subject_of
from planrail.results import Question, Source
from planrail.runtime.questions import Known, ask_until_usable
from planrail.runtime.scope import Scope
from planrail.runtime.steering import NOT_RUN, STEERED
from planrail.runtime.writes.proposal import Consent, Proposal, defaults_used, heeds_steers
from planrail.runtime.writes.records import made_readable, with_records_for_undo
from planrail.runtime.writes.repeats import earlier_attempts
from planrail.runtime.writes.rules import is_always_approved, objection_to
from planrail.runtime.writes.values import listed, require_an_edit, with_answer


class Withdrawn(ToolError):
    """A steer has withdrawn an approval. Unlike after a no, the same calls may be proposed again."""

    def __init__(self) -> None:
        super().__init__(NOT_RUN, code=STEERED)


@dataclass(frozen=True)
class Verdict:
    """What the user said to an approval."""

    answered: QuestionAnswered
    consent: Consent
    """What to make each listed write with. Where the yes no longer stands, each of them asks for itself."""
    edit: Any = None

    @property
    def is_rejection(self) -> bool:
        return self.answered.answer is False

    @property
    def reason(self) -> str:
        return self.answered.reason


async def approve(
    scope: Scope,
    next_key: Callable[[], str],
    text: str,
    subject: Approval,
    read_edit: Callable[[Any], Any] = lambda edit: edit,
    known: Known | None = None,
    heard: int | None = None,
) -> Verdict:
    """Ask for an approval, with the records of its calls below `text`.

    If `read_edit` raises `ToolError` or `PlanError` for an edit, it is asked again. Raises `Withdrawn` if there is a
    steer that the author of the calls has not `heard`, or one comes before the answer.
    """

    def use(answer: Any) -> Any:
        return None if isinstance(answer, bool) else read_edit(answer)

    readable, details = await made_readable(scope.state, subject)
    heard = scope.hearing.heard if heard is None else heard
    answered, edit = await ask_until_usable(scope, next_key, text, readable, use, known, details, heard)
    if answered.withdrawn:
        raise Withdrawn
    return Verdict(answered, Consent(approved=answered.answer is not False and _still_stands(scope, answered)), edit)


def _still_stands(scope: Scope, answered: QuestionAnswered) -> bool:
    """A yes is for this run, for what the user had said by then, and for the values that the tools then used."""
    if scope.log.predates_fork(answered) or scope.log.predates_newer_turn(answered):
        return False
    changed = _changed_defaults(scope, answered.key)
    scope.asking.changed_defaults |= changed
    return not changed


def _changed_defaults(scope: Scope, key: str) -> dict[tuple[str, str], Any]:
    """By tool and parameter, the defaults that the calls of an approval would get now, and would not have then."""
    asked = scope.log.stored(QuestionAsked, key)
    if asked is None:
        return {}
    subject = subject_of(asked.question)
    calls = calls_in(subject)
    if scope.started.key_scheme < 3:  # Only the approval of one call says what the defaults were.
        schema = subject.parameters if isinstance(subject, CallApproval) else {}
        calls = [replace(call, defaults=defaults_used(schema, call.args)) for call in calls if schema]
    changed: dict[tuple[str, str], Any] = {}
    for call in calls:
        tool = scope.setup.find_tool(call.tool)
        parameters = tool.spec.parameters if tool else {}
        now = jsonable(defaults_used(parameters, call.args))
        for name in parameters.get("properties") or ():
            if now.get(name) != call.defaults.get(name):
                changed[call.tool, name] = now.get(name)
    return changed


class CallApprover:
    """Gets one call's own approval, as often as edits and news of repeats require. An edit replaces `proposal`."""

    def __init__(self, scope: Scope, proposal: Proposal) -> None:
        self.proposal = proposal
        self._scope = scope
        self._log = scope.log
        # The approvals from before the latest intent are used up. Later ones are replayed, under the same keys.
        started_at = max((intent.seq for intent in self._log.intents(proposal.key)), default=0)
        used = [subject_of(each.question) for each in self._log.questions_under(proposal.key) if each.seq < started_at]
        approvals = [each for each in used if isinstance(each, CallApproval)]
        self._told = {name for each in approvals for name in each.earlier or ()}
        """The ids of the earlier writes that the user has been warned of."""
        self._number = len(approvals)
        """That of the next approval under this call."""

    @property
    def has_asked(self) -> bool:
        return self._number > 0

    def unmentioned_attempts(self) -> list[Write]:
        """The earlier attempts that this call would repeat and that the user has not been shown yet."""
        return [write for write in earlier_attempts(self._scope, self.proposal) if write.id not in self._told]

    async def obtain(self, *, is_needed: bool) -> None:
        """Return once the call may run, or raise `ToolError`. A repeat asks even if no approval `is_needed`."""
        is_needed = is_needed or self._is_superseded()
        # A question that was asked stands, whatever a resume knows.
        while is_needed or self.unmentioned_attempts() or self._log.stored(QuestionAsked, self._key(self._number)):
            is_needed = not await self._ask()
            if self.proposal.tool.effect == "write":
                await self._scope.family.catch_up()

    def _is_superseded(self) -> bool:
        """Whether a newer turn has stopped the run, and the user has not agreed to this write since."""
        tool = self.proposal.tool
        if not self._log.predates_newer_turn(self._scope.started) or not heeds_steers(tool) or tool.nested:
            return False
        answers = (
            self._log.stored(QuestionAnswered, asked.key) for asked in self._log.questions_under(self.proposal.key)
        )
        return not self.proposal.consent.approved and all(map(self._log.predates_newer_turn, filter(None, answers)))

    def _key(self, number: int) -> str:
        return _keys.approval(self.proposal.key, number)

    def _next_key(self) -> str:
        self._number += 1
        return self._key(self._number - 1)

    async def _ask(self) -> bool:
        """Ask once, and return whether the answer was consent.

        A bare value only fills a gap, so the call is shown again.
        """
        proposal = self.proposal
        earlier = self.unmentioned_attempts()
        ids = [write.id for write in earlier]
        subject = CallApproval(proposal.shown(), bool(earlier), ids, proposal.tool.spec.parameters, proposal.owner)
        text = " ".join([self._text(earlier), *self._warnings()])
        verdict = await approve(
            self._scope, self._next_key, text, subject, self._edited, self._standing_answer, proposal.caller.heard
        )
        if verdict.is_rejection:
            raise _refusal(verdict.reason)
        shown = self._last_shown()  # On a resume, what was known when it was asked.
        self._told.update((shown.earlier or ids) if shown.repeat else ())
        if verdict.edit is not None:
            await self._apply(verdict.edit, verdict.answered.key)
        return verdict.consent.approved and isinstance(verdict.answered.answer, bool | dict)

    def _standing_answer(self, question: Question) -> bool | None:
        """A yes, if the user said "always" to a call beside this one while its question waited."""
        is_covered = is_always_approved(self._scope, self.proposal.owner, self.proposal.tool.name)
        return True if is_covered and not self._is_superseded() and can_approve_in_advance(question) else None

    def _last_shown(self) -> CallApproval:
        asked = self._log.stored(QuestionAsked, self._key(self._number - 1))
        assert asked is not None
        shown = subject_of(asked.question)
        assert isinstance(shown, CallApproval)
        return shown

    def _edited(self, answer: Any) -> dict[str, Any]:
        scope = self._scope
        now = scope.knowledge.answered_at.get(self._key(self._number - 1)) or scope.state.now
        args, _ = with_answer(self.proposal.args, marked(self._last_shown().call.sources), answer, now)
        edited = self.proposal.tool.validate(args)
        require_an_edit(answer, args, self.proposal.args, self.proposal.tool)
        return edited

    async def _apply(self, edited: dict[str, Any], key: str) -> None:
        proposal = self.proposal
        changed = [name for name in edited | proposal.args if edited.get(name) != proposal.args.get(name)]
        if not changed:
            return
        kept = [source for source in proposal.sources if argument_of(source) not in changed]
        given = [Source(edited[name], "user", name, key) for name in changed if name in edited]
        self.proposal = replace(proposal, args=edited, sources=[*kept, *given])
        self.proposal = await with_records_for_undo(self._scope.state, self.proposal)
        if objection := await objection_to(self._scope, proposal.tool.name, edited):
            raise ToolError(objection, code="blocked")
        await self._scope.family.recall(self.proposal.fingerprint)

    def _warnings(self) -> Iterator[str]:
        if self._is_superseded():
            yield self._scope.say("approve_superseded")
        changed = [
            f"{name}={dumps(value)}"
            for (tool, name), value in self._scope.asking.changed_defaults.items()
            if tool == self.proposal.tool.name and name not in self.proposal.args
        ]
        if changed:
            yield self._scope.say("approve_defaults", values=", ".join(changed))
        for origin in ("untraced", "untrusted"):
            if values := [source for source in self.proposal.sources if source.origin == origin]:
                yield self._scope.say(f"approve_{origin}", values=listed(values))

    def _text(self, earlier: Sequence[Write]) -> str:
        say = self._scope.say
        call = describe_call(self.proposal.tool.name, self.proposal.args)
        tried = [write for write in earlier if write.state != "refused"]
        if not tried:
            return say("approve_declined" if earlier else "approve", call=call)
        if same := [write for write in tried if write.fingerprint == self.proposal.fingerprint]:
            is_done = any(write.state == "done" for write in same)
            return say("approve_done" if is_done else "approve_again", call=call)
        phrase = "approve_similar_done" if tried[-1].state == "done" else "approve_similar"
        return say(phrase, call=call, earlier=describe_call(tried[-1].tool, tried[-1].args))


def _refusal(reason: str) -> ToolError:
    why = f'Do not send it again as it is. They said: "{reason}"' if reason else "Do not try it again."
    return ToolError(f"The user declined this call, so it did not run. {why}", code="refused")
