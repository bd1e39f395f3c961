"""Puts a question to a person, or finds its answer in the journal. Every kind of question comes through here."""

import asyncio
import inspect
import math
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from planrail import _keys
from planrail._json import jsonable
from planrail._phrases import Phrases
from planrail._secrets import error_message
from planrail._threads import in_thread
from planrail.errors import JournalError, PlanError, Stopped, ToolError, Waiting
from planrail.events import QuestionAnswered, QuestionAsked
from planrail.journal.attempt import UnheardSteer
from planrail.journal.questions import answer_to, question_id
from planrail.journal.steering import withdrawal_of
from planrail.journal.steers import Steers
from planrail.journal.superseding import withdrawal
from planrail.questions.kinds import Subject, is_about_the_same, warning_in, with_details, with_warning
from planrail.results import APPROVALS, Question, QuestionKind
from planrail.runtime.concurrency import maybe_await
from planrail.runtime.control import Control
from planrail.runtime.event_log import EventLog
from planrail.runtime.limits import Budget
from planrail.runtime.session import Family

T = TypeVar("T")

Ask = Callable[[Question], object]

Known = Callable[[Question], Any]
"""Gives the answer to a question if the user has in effect given it already, and otherwise `None`."""

_TRIES_ON_THE_SPOT = 3
"""How many unusable answers an `ask` callback may give before the question is left open."""


class Asking:
    """The questions of one attempt."""

    def __init__(
        self,
        callback: Ask | None,
        log: EventLog,
        family: Family,
        steers: Steers,
        budget: Budget,
        control: Control,
        say: Phrases,
    ) -> None:
        self.callback = callback
        """Answers in this process. Without it, a question makes the run wait."""
        self.open: dict[str, Question] = {}
        """The questions that the run waits for, by key."""
        self.before_pause: list[Callable[[], Awaitable[None]]] = []
        """What the code under way would do on a `Waiting`, which does not reach it if the run pauses."""
        self.changed_defaults: dict[tuple[str, str], object] = {}
        """By tool and parameter, the new defaults that have put an approval out of date."""
        self._warnings: dict[str, str] = {}
        """By the path of a scope, what the approvals within it must say first."""
        self._lock = asyncio.Lock()
        self._log = log
        self._family = family
        self._steers = steers
        self._budget = budget
        self._control = control
        self._say = say

    def after_pause(self, callback: Ask | None) -> None:
        """The questions that are still open are asked again, perhaps on another event loop."""
        self.callback = callback
        self._lock = asyncio.Lock()
        self.open.clear()

    def warn_within(self, paths: Iterable[str], warning: str) -> None:
        """From now on, each approval that is put to a person from one of these scopes begins with the warning."""
        self._warnings |= dict.fromkeys(paths, warning)

    async def restate_open(self) -> None:
        """Add the warnings to the approvals that were left open before there were any."""
        async with self._lock:
            for key in list(self.open):
                if asked := self._log.stored(QuestionAsked, key):
                    await self._restated(asked)

    async def _restated(self, asked: QuestionAsked) -> QuestionAsked:
        """The question with its warning, stored again under the same key and id, so that a replay is not affected."""
        question = asked.question
        if not self._warnings or question.kind not in APPROVALS or warning_in(question) or self._control.offline:
            return asked
        warning = next(filter(None, map(self._warnings.get, _keys.ancestors(asked.key))), None)
        if warning is None or self._log.stored(QuestionAnswered, asked.key):
            return asked
        restated = QuestionAsked(key=asked.key, question=with_warning(question, warning))
        try:
            await self._log.append(restated, durable=True, heard=len(self._steers))
        except UnheardSteer:  # That has withdrawn it.
            return asked
        self.open[asked.key] = restated.question
        return restated

    async def until_usable(
        self,
        next_key: Callable[[], str],
        text: str,
        subject: Subject,
        use: Callable[[Any], T],
        known: Known | None = None,
        details: Sequence[str] = (),
        heard: int | None = None,
    ) -> tuple[QuestionAnswered, T]:
        """Ask until `use` accepts the answer. If it raises `ToolError` or `PlanError`, ask again and show why."""
        tries = 0
        text, about = with_details(text, details)
        about |= subject.to_data()
        shown = text
        data = about
        name = None
        while True:
            key = next_key()
            is_new = self._log.stored(QuestionAnswered, key) is None
            leave_open = tries >= _TRIES_ON_THE_SPOT
            answered = await self.ask(
                key, subject.kind, shown, data, id=name, leave_open=leave_open, known=known, heard=heard
            )
            try:
                return answered, use(answered.answer)
            except (ToolError, PlanError) as error:
                tries += is_new
                name = answered.question_id
                shown = f"{self._say('bad_answer' if subject.kind == 'value' else 'bad_edit', problem=error)}\n{text}"
                data = about | {"error": str(error), "edit": answered.answer}
                known = None  # The user wanted this one changed.

    async def ask(
        self,
        key: str,
        kind: QuestionKind,
        text: str,
        data: dict[str, Any],
        *,
        id: str | None = None,
        leave_open: bool = False,
        known: Known | None = None,
        heard: int | None = None,
    ) -> QuestionAnswered:
        """The answer, from the journal or from the run's `ask`. Raises `Waiting` if there is none yet.

        If the run has more steers than `heard`, the question is out of date already, and is withdrawn unseen.
        """
        data = jsonable(data)
        while (
            (asked := self._log.stored(QuestionAsked, key))
            and kind != "value"
            and not is_about_the_same(asked.question, data)
        ):
            if not self._log.retries.is_provisional(asked):
                self._control.diverge(
                    f"The question at {key} was about other arguments than the code now gives, "
                    "so its answer cannot stand. Resume with the code that started the run, or fork it."
                )
            key = _keys.successor(key)
        if asked is None:
            self._control.require_live(f"a question at {key}")
            question = Question(id or question_id(self._log.run_id, key), kind, text, data)
            asked = QuestionAsked(key=key, question=question)
            await self._log.append(asked, durable=True)
        else:
            await self._require_current(asked)
        if heard is not None and heard < len(self._steers) and not self._log.stored(QuestionAnswered, key):
            await self._store_answer(asked, withdrawal_of(asked))
        if answered := self._log.stored(QuestionAnswered, key):
            return answered

        self.open[key] = asked.question
        try:
            answered = None if leave_open else await self._get_answer(asked, known)
        except asyncio.CancelledError:
            del self.open[key]
            raise
        if answered is None:
            raise Waiting
        del self.open[key]
        await self._require_current(asked)
        return answered

    async def _require_current(self, asked: QuestionAsked) -> None:
        """Cancel the run if its approval is stale: the user has since sent a new turn, such as "make that six"."""
        answered = self._log.stored(QuestionAnswered, asked.key)
        session = self._log.started.session
        if asked.question.kind not in APPROVALS or session is None or (answered and answered.answer is False):
            return
        await self._family.catch_up()
        if self._family.has_turn_between(session, asked.time, answered.time if answered else math.inf):
            raise Stopped(withdrawal([asked.question], self._say.chinese), cancelled=True)

    async def _get_answer(self, asked: QuestionAsked, known: Known | None) -> QuestionAnswered | None:
        """Questions take turns, and each answer is stored within its turn, since it may settle the next one too."""
        async with self._lock:
            asked = await self._restated(asked)
            # A steer may have withdrawn it while it stood in line.
            if self._log.stored(QuestionAnswered, asked.key) is None:
                answer = known(asked.question) if known else None
                if answer is None:
                    answered = await self._put_until_withdrawn(asked)
                else:
                    answered = answer_to(asked, answer, self._say)
                if answered:
                    await self._store_answer(asked, answered)
            return self._log.stored(QuestionAnswered, asked.key)

    async def _store_answer(self, asked: QuestionAsked, answered: QuestionAnswered) -> None:
        """A steer that is stored first has withdrawn an approval, and then its answer comes too late."""
        if self._log.stored(QuestionAnswered, asked.key) is None:
            with suppress(UnheardSteer):
                heard = len(self._steers) if asked.question.kind in APPROVALS else None
                await self._log.append(answered, durable=True, heard=heard)

    async def _put_until_withdrawn(self, asked: QuestionAsked) -> QuestionAnswered | None:
        """The callback is cancelled if a steer withdraws its question."""
        if self.callback is None or asked.question.kind not in APPROVALS:
            return await self._put_to_user(asked)

        async def watch(patience: asyncio.Timeout) -> None:
            with suppress(JournalError):  # The answer's append meets the same fault, and reports it.
                while self._log.stored(QuestionAnswered, asked.key) is None:
                    await self._log.wait_for_news()
                patience.reschedule(0)

        with suppress(TimeoutError):
            async with asyncio.timeout(None) as patience:
                watching = asyncio.create_task(watch(patience))
                try:
                    return await self._put_to_user(asked)
                finally:
                    watching.cancel()
        return None

    async def _put_to_user(self, asked: QuestionAsked) -> QuestionAnswered | None:
        callback = self.callback
        question = asked.question
        if callback is None:
            return None
        with self._budget.paused():
            try:
                if inspect.iscoroutinefunction(callback):
                    answer = await callback(question)
                else:  # It may sit in input() for minutes, while other branches go on.
                    answer, error = await in_thread(lambda: callback(question), "ask")
                    if isinstance(error, KeyboardInterrupt):
                        raise Stopped(self._say("cancelled"), cancelled=True)
                    if error is not None:
                        raise error if isinstance(error, Exception) else RuntimeError(repr(error))
                answer = await maybe_await(answer)
                return None if answer is None else answer_to(asked, answer, self._say)
            except JournalError:
                raise
            except Exception as error:
                raise Stopped(
                    f"The `ask` callback failed: {error_message(error)}", self._say("resume_remedy")
                ) from error
