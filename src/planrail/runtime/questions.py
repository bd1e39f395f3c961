"""The effect that asks a person."""

import asyncio
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, TypeVar

from planrail import _keys
from planrail._json import digest, from_data, jsonable, to_data
from planrail._secrets import error_message
from planrail._threads import in_thread
from planrail.errors import JournalError, PlanError, Stopped, ToolError, Waiting
from planrail.events import QuestionAnswered, QuestionAsked, ValueRecorded
from planrail.journal.attempt import UnheardSteer
from planrail.journal.ledger import PAUSED
from planrail.journal.questions import answer_to, question_id
from planrail.journal.steering import withdrawal_of
from planrail.journal.superseding import withdrawal
from planrail.questions.kinds import FormToFill, Subject, is_about_the_same, with_details
from planrail.results import APPROVALS, Question, QuestionKind
from planrail.runtime.concurrency import maybe_await, together
from planrail.runtime.scope import Scope
from planrail.tools.forms import FilledForms, Form, InputRequired, fill_in

T = TypeVar("T")

Known = Callable[[Question], Any]
"""Gives the answer to a question if the user has in effect given it already, and otherwise `None`."""

_TRIES_ON_THE_SPOT = 3
"""How many unusable answers an `ask` callback may give before the question is left open."""


async def ask_user(scope: Scope, text: str, kind: QuestionKind, data: Mapping[str, Any]) -> QuestionAnswered:
    """A question of a workflow, a plan or a tool. Its key holds what it asks, so its answer reaches no other."""
    about = digest([kind, text, jsonable(dict(data))])[:10]
    key = scope.key("ask" if scope.started.key_scheme < 2 else f"ask:{about}")
    asked = scope.log.stored(QuestionAsked, key)
    if asked and (asked.question.kind, asked.question.text) != (kind, text):
        key = f"{key}:{about}"
    return await ask(scope, key, kind, text, dict(data))


async def ask_until_usable(
    scope: Scope,
    next_key: Callable[[], str],
    text: str,
    subject: Subject,
    use: Callable[[Any], T],
    known: Known | None = None,
    details: Sequence[str] = (),
    heard: int | None = None,
) -> tuple[QuestionAnswered, T]:
    """Ask until `use` accepts the answer. If it raises `ToolError` or `PlanError`, ask again and show the error."""
    tries = 0
    text, about = with_details(text, details)
    about |= subject.to_data()
    shown = text
    data = about
    name = None
    while True:
        key = next_key()
        is_new = scope.log.stored(QuestionAnswered, key) is None
        leave_open = tries >= _TRIES_ON_THE_SPOT
        answered = await ask(
            scope, key, subject.kind, shown, data, id=name, leave_open=leave_open, known=known, heard=heard
        )
        try:
            return answered, use(answered.answer)
        except (ToolError, PlanError) as error:
            tries += is_new
            name = answered.question_id
            shown = f"{scope.say('bad_answer' if subject.kind == 'value' else 'bad_edit', problem=error)}\n{text}"
            data = about | {"error": str(error), "edit": answered.answer}
            known = None  # The user wanted this one changed.


async def ask_form(scope: Scope, key: str, form: Form) -> Any:
    """The form's fields, or `False` if the user declines it."""
    keys = (_keys.follow_up(key, number) for number in count())
    use = partial(fill_in, form.schema)
    answered, fields = await ask_until_usable(scope, partial(next, keys), form.text, FormToFill(form.schema), use)
    return False if answered.reason else fields


async def record_forms(scope: Scope, call: str, required: InputRequired) -> None:
    """Store that a tool has stopped short until the user fills in its forms. The journal calls that a pause."""
    value = {"forms": {name: to_data(form) for name, form in required.forms.items()}, "state": required.state}
    key = _keys.pause(call, len(_form_requests(scope, call)))
    await scope.log.append(ValueRecorded(key=key, name=PAUSED, value=jsonable(value)), durable=True)


async def ask_recorded_forms(scope: Scope, call: str) -> FilledForms | None:
    """The user's answers to the forms that the call's tool last sent, or `None` if it has sent none."""
    if not (pauses := _form_requests(scope, call)):
        return None
    pause = pauses[-1]
    forms = {name: from_data(Form, form) for name, form in pause.value["forms"].items()}
    answers = await together(ask_form(scope, f"{pause.key}:{name}", form) for name, form in forms.items())
    is_retry = any(intent.seq > pause.seq for intent in scope.log.intents(call))
    return FilledForms(dict(zip(forms, answers, strict=True)), pause.value["state"], is_retry)


def _form_requests(scope: Scope, call: str) -> list[ValueRecorded]:
    pauses: list[ValueRecorded] = []
    while pause := scope.log.stored(ValueRecorded, _keys.pause(call, len(pauses))):
        pauses.append(pause)
    return pauses


async def ask(
    scope: Scope,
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
        (asked := scope.log.stored(QuestionAsked, key))
        and kind != "value"
        and not is_about_the_same(asked.question, data)
    ):
        if not scope.log.retries.is_provisional(asked):
            scope.diverge(
                f"The question at {key} was about other arguments than the code now gives, so its answer cannot stand. "
                "Resume with the code that started the run, or fork it."
            )
        key = _keys.successor(key)
    if asked is None:
        scope.require_live(f"a question at {key}")
        question = Question(id or question_id(scope.started.run_id, key), kind, text, data)
        asked = QuestionAsked(key=key, question=question)
        await scope.log.append(asked, durable=True)
    else:
        await _require_current(scope, asked)
    if heard is not None and heard < len(scope.steers) and not scope.log.stored(QuestionAnswered, key):
        await _store_answer(scope, asked, withdrawal_of(asked))
    if answered := scope.log.stored(QuestionAnswered, key):
        return answered

    scope.asking.open[key] = asked.question
    try:
        answered = None if leave_open else await _get_answer(scope, asked, known)
    except asyncio.CancelledError:
        del scope.asking.open[key]
        raise
    if answered is None:
        raise Waiting
    del scope.asking.open[key]
    await _require_current(scope, asked)
    return answered


async def _require_current(scope: Scope, asked: QuestionAsked) -> None:
    """Cancel the run if its approval is stale: the user has since sent a new turn, such as "make that six"."""
    answered = scope.log.stored(QuestionAnswered, asked.key)
    if asked.question.kind not in APPROVALS or scope.started.session is None or (answered and answered.answer is False):
        return
    await scope.family.catch_up()
    if scope.family.has_turn_between(scope.started.session, asked.time, answered.time if answered else math.inf):
        raise Stopped(withdrawal([asked.question], scope.state.chinese), cancelled=True)


async def _get_answer(scope: Scope, asked: QuestionAsked, known: Known | None) -> QuestionAnswered | None:
    """Questions take turns, and each answer is stored within its turn, since it may settle the next one too."""
    async with scope.asking.lock:
        # A steer may have withdrawn it while it stood in line.
        if scope.log.stored(QuestionAnswered, asked.key) is None:
            answer = known(asked.question) if known else None
            answered = await _put_until_withdrawn(scope, asked) if answer is None else answer_to(asked, answer)
            if answered:
                await _store_answer(scope, asked, answered)
        return scope.log.stored(QuestionAnswered, asked.key)


async def _store_answer(scope: Scope, asked: QuestionAsked, answered: QuestionAnswered) -> None:
    """A steer that is stored first has withdrawn an approval, and then its answer comes too late."""
    if scope.log.stored(QuestionAnswered, asked.key) is None:
        with suppress(UnheardSteer):
            heard = len(scope.steers) if asked.question.kind in APPROVALS else None
            await scope.log.append(answered, durable=True, heard=heard)


async def _put_until_withdrawn(scope: Scope, asked: QuestionAsked) -> QuestionAnswered | None:
    """The callback is cancelled if a steer withdraws its question."""
    if scope.asking.ask is None or asked.question.kind not in APPROVALS:
        return await _put_to_user(scope, asked)

    async def watch(patience: asyncio.Timeout) -> None:
        with suppress(JournalError):  # The answer's append meets the same fault, and reports it.
            while scope.log.stored(QuestionAnswered, asked.key) is None:
                await scope.log.wait_for_news()
            patience.reschedule(0)

    with suppress(TimeoutError):
        async with asyncio.timeout(None) as patience:
            watching = asyncio.create_task(watch(patience))
            try:
                return await _put_to_user(scope, asked)
            finally:
                watching.cancel()
    return None


async def _put_to_user(scope: Scope, asked: QuestionAsked) -> QuestionAnswered | None:
    callback = scope.asking.ask
    question = asked.question
    if callback is None:
        return None
    with scope.budget.paused():
        try:
            if inspect.iscoroutinefunction(callback):
                answer = await callback(question)
            else:  # It may sit in input() for minutes, while other branches go on.
                answer, error = await in_thread(lambda: callback(question), "ask")
                if isinstance(error, KeyboardInterrupt):
                    raise Stopped(scope.say("cancelled"), cancelled=True)
                if error is not None:
                    raise error if isinstance(error, Exception) else RuntimeError(repr(error))
            answer = await maybe_await(answer)
            return None if answer is None else answer_to(asked, answer)
        except JournalError:
            raise
        except Exception as error:
            raise Stopped(f"The `ask` callback failed: {error_message(error)}", scope.say("resume_remedy")) from error
