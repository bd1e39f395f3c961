"""Asks a person what became of a write whose outcome is unknown."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from planrail import _keys
from planrail._phrases import Phrases
from planrail.conversation import describe_call
from planrail.errors import RunConflict, RunNotFound, UsageError, Waiting
from planrail.events import QuestionAnswered, QuestionAsked, ValueRecorded
from planrail.journal import Journal
from planrail.journal.ledger import LATE_RESULT, Write
from planrail.journal.questions import question_id
from planrail.journal.threads import has_ended, is_alive, late_result
from planrail.questions.kinds import ShownCall, UnknownOutcome
from planrail.results import Question
from planrail.runtime.asking import Asking
from planrail.runtime.event_log import EventLog
from planrail.runtime.session import Family
from planrail.runtime.writes.proposal import FindTool


def _wording(write: Write) -> str:
    if not (write.has_crashed and write.has_result):
        return "outcome"
    return "outcome_of_crashed_undo" if _keys.is_undo_tool(write.tool) else "outcome_of_crash"


@dataclass
class UnknownOutcomes:
    log: EventLog
    family: Family
    asking: Asking
    journal: Journal
    locks: Mapping[str, asyncio.Lock]
    """By `Write.id`, so that one call at a time asks what became of it."""
    say: Phrases

    def question_key(self, call: str) -> str:
        return _keys.outcome(call, len(self.log.intents(call)))

    async def settle_orphans(self, find_tool: FindTool) -> None:
        """Ask about the writes that were under way when their tool went away. No plan or program reaches them."""
        for write in self.family.ledger.of_run(self.log.run_id):
            if write.state == "unknown" and not (write.error or write.owner or find_tool(write.tool)):
                await self.ask(self.question_key(write.key), write)

    async def ask(self, key: str, write: Write) -> str:
        """Ask what became of a write: `"done"`, `"retry"` or `"skip"`.

        One answer serves every call and every turn of the session that needs it.
        """
        async with self.locks[write.id]:
            is_unasked = self.log.stored(QuestionAsked, key) is None
            if is_unasked and any(open_key in self.asking.open for _, open_key in self._open_questions(write)):
                raise Waiting  # Another call of this run is waiting for the same answer.
            answer = self._given_answer(write) if is_unasked else None
            if answer is None or not (answer == "done" or await has_ended(write)):
                answer = await self._ask(key, write)
                await self._share(write, answer)
        late = _keys.follow_up(key, "late")
        if answer != "done" and late_result(write):
            await self.log.append(ValueRecorded(key=late, name=LATE_RESULT, value=write.id), durable=True)
        return "done" if write.state == "done" or self.log.stored(ValueRecorded, late) else answer

    async def _ask(self, key: str, write: Write) -> str:
        """While the write's thread is alive only `"done"` is accepted, since it may still happen."""
        call = describe_call(write.tool, write.args)
        data = UnknownOutcome(ShownCall(write.tool, write.args)).to_data()
        text = self.say(_wording(write), call=call)
        answered = await self.asking.ask(key, "outcome", text, data, known=lambda _: self._given_answer(write))
        for number in count(1):
            again = _keys.follow_up(key, number)
            is_new = self.log.stored(QuestionAsked, again) is None
            if is_new and await self._holds(answered, write):
                break
            text = self.say("still_running" if is_alive(write) else "outcome", call=call)
            answered = await self.asking.ask(again, "outcome", text, data, id=answered.question_id, leave_open=is_new)
        return str(answered.answer)

    async def _holds(self, answered: QuestionAnswered, write: Write) -> bool:
        """A "retry" or "skip" does not, if the write went on after it and nobody saw how that ended."""
        if answered.answer == "done":
            return True
        was_too_early = answered.time <= write.last_at_work
        return await has_ended(write) and (not was_too_early or late_result(write) is not None)

    def _given_answer(self, write: Write) -> str | None:
        """What a person has said in this session. A fork asks afresh, since that is how an answer is changed."""
        answers = self.family.ledger.outcome_answers(write.id)
        return next((answer for run_id, answer in answers.items() if self.family.is_of_session(run_id)), None)

    def _open_questions(self, write: Write) -> dict[tuple[str, str], Question]:
        asked = self.family.ledger.open_outcome_questions(write.id)
        return {place: question for place, question in asked.items() if self.family.is_of_session(place[0])}

    async def _share(self, write: Write, answer: str) -> None:
        """Close the question in the session's other turns that show it."""
        shown = {run_id: question.id for (run_id, _), question in self._open_questions(write).items()}
        if self.family.is_of_session(write.run_id):  # A turn that crashed shows its question, but never stored it.
            shown.setdefault(write.run_id, question_id(write.run_id, _keys.outcome(write.key, write.attempts)))
        shown.pop(self.log.run_id, None)
        for run_id, name in shown.items():
            # A turn that is at work finds the answer itself, and one that is over, answered or gone needs none.
            with suppress(RunConflict, RunNotFound, UsageError):
                if (await self.journal.summary(run_id)).status in ("waiting", "interrupted"):
                    await self.journal.answer(run_id, {name: answer})
