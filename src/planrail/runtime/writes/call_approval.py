"""The approval of one call that is about to run."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from planrail import _keys
from planrail._json import dumps
from planrail._phrases import Phrases
from planrail.conversation import describe_call
from planrail.errors import ToolError
from planrail.events import QuestionAnswered, QuestionAsked
from planrail.journal.ledger import Write, argument_of
from planrail.questions.kinds import CallApproval, can_approve_in_advance, marked, subject_of
from planrail.results import Question, Source
from planrail.runtime.event_log import EventLog
from planrail.runtime.session import Family
from planrail.runtime.writes.approval import Approvals
from planrail.runtime.writes.proposal import Proposal, heeds_steers
from planrail.runtime.writes.records import Records
from planrail.runtime.writes.repeats import RepeatFinder
from planrail.runtime.writes.rules import Rules
from planrail.runtime.writes.values import listed, require_an_edit, with_answer


@dataclass
class CallApprover:
    """Gets one call's own approval, as often as edits and news of repeats require. An edit replaces `proposal`."""

    proposal: Proposal
    approvals: Approvals
    repeats: RepeatFinder
    rules: Rules
    records: Records
    family: Family
    log: EventLog
    time_of_answer: Callable[[str], datetime]
    say: Phrases

    def __post_init__(self) -> None:
        call = self.proposal.key
        # The approvals from before the latest intent are used up. Later ones are replayed, under the same keys.
        started_at = max((intent.seq for intent in self.log.intents(call)), default=0)
        used = [subject_of(each.question) for each in self.log.questions_under(call) if each.seq < started_at]
        shown = [each for each in used if isinstance(each, CallApproval)]
        self._told = {name for each in shown for name in each.earlier or ()}
        """The ids of the earlier writes that the user has been warned of."""
        self._number = len(shown)
        """That of the next approval under this call."""

    @property
    def has_asked(self) -> bool:
        return self._number > 0

    def unshown_repeats(self) -> list[Write]:
        """The earlier writes that this call would repeat and that the user has not been shown yet."""
        return [write for write in self.repeats.earlier_attempts(self.proposal) if write.id not in self._told]

    async def obtain(self, *, is_needed: bool) -> None:
        """Return once the call may run, or raise `ToolError`. A repeat asks even if no approval `is_needed`."""
        is_needed = is_needed or self._is_superseded()
        # A question that was asked stands, whatever a resume knows.
        while is_needed or self.unshown_repeats() or self.log.stored(QuestionAsked, self._key(self._number)):
            is_needed = not await self._ask()
            if self.proposal.tool.effect == "write":  # A related run may have made it while the user was deciding.
                await self.family.catch_up()

    def _is_superseded(self) -> bool:
        """Whether a newer turn has stopped the run, and the user has not agreed to this write since."""
        tool = self.proposal.tool
        if not self.log.predates_newer_turn(self.log.started) or not heeds_steers(tool) or tool.nested:
            return False
        answers = (
            self.log.stored(QuestionAnswered, asked.key) for asked in self.log.questions_under(self.proposal.key)
        )
        return not self.proposal.consent.approved and all(map(self.log.predates_newer_turn, filter(None, answers)))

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
        earlier = self.unshown_repeats()
        ids = [write.id for write in earlier]
        subject = CallApproval(proposal.shown(), bool(earlier), ids, proposal.tool.spec.parameters, proposal.owner)
        text = " ".join([self._text(earlier), *self._warnings()])
        verdict = await self.approvals.ask(
            self._next_key, text, subject, self._edited, self._standing_answer, proposal.caller.heard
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
        is_covered = self.rules.is_always_approved(self.proposal.owner, self.proposal.tool.name)
        return True if is_covered and not self._is_superseded() and can_approve_in_advance(question) else None

    def _last_shown(self) -> CallApproval:
        asked = self.log.stored(QuestionAsked, self._key(self._number - 1))
        assert asked is not None
        shown = subject_of(asked.question)
        assert isinstance(shown, CallApproval)
        return shown

    def _edited(self, answer: Any) -> dict[str, Any]:
        now = self.time_of_answer(self._key(self._number - 1))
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
        self.proposal = await self.records.for_undo(self.proposal)
        if objection := await self.rules.objection_to(proposal.tool, edited):
            raise ToolError(objection, code="blocked")
        await self.family.recall(*self.proposal.fingerprints)

    def _warnings(self) -> Iterator[str]:
        if self._is_superseded():
            yield self.say("approve_superseded")
        defaults = self.approvals.new_defaults_of(self.proposal.tool.name)
        changed = [f"{name}={dumps(value)}" for name, value in defaults.items() if name not in self.proposal.args]
        if changed:
            yield self.say("approve_defaults", values=", ".join(changed))
        for origin in ("untraced", "untrusted"):
            if values := [source for source in self.proposal.sources if source.origin == origin]:
                yield self.say(f"approve_{origin}", values=listed(values))

    def _text(self, earlier: Sequence[Write]) -> str:
        say = self.say
        call = describe_call(self.proposal.tool.name, self.proposal.args)
        tried = [write for write in earlier if write.state != "refused"]
        if not tried:
            return say("approve_declined" if earlier else "approve", call=call)
        if same := [write for write in tried if write.fingerprint in self.proposal.fingerprints]:
            is_done = any(write.state == "done" for write in same)
            return say("approve_done" if is_done else "approve_again", call=call)
        phrase = "approve_similar_done" if tried[-1].state == "done" else "approve_similar"
        return say(phrase, call=call, earlier=describe_call(tried[-1].tool, tried[-1].args))


def _refusal(reason: str) -> ToolError:
    why = f'Do not send it again as it is. They said: "{reason}"' if reason else "Do not try it again."
    return ToolError(f"The user declined this call, so it did not run. {why}", code="refused")
