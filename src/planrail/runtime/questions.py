"""The effect that asks a person."""

import asyncio
import inspect
from typing import Any

from planrail._json import digest, jsonable
from planrail._secrets import error_message
from planrail._threads import in_thread
from planrail.errors import JournalError
from planrail.events import QuestionAnswered, QuestionAsked
from planrail.results import Question, QuestionKind
from planrail.runtime.answers import checked_answer
from planrail.runtime.scope import Scope, settled
from planrail.runtime.signals import Stopped, Waiting

MAX_EDITS = 3
"""How often an edit that cannot be used is sent back before it counts as a refusal."""


async def ask(scope: Scope, key: str, kind: QuestionKind, text: str, data: dict[str, Any]) -> QuestionAnswered:
    """The answer, from the journal or from the run's `ask`. Raises `Waiting` if there is none yet."""
    state, data = scope.state, jsonable(data)
    asked = state.stored(QuestionAsked, key)
    if asked is None:
        scope.require_live(f"a question at {key}")
        asked = QuestionAsked(key=key, question=Question(f"q{digest(key)[:7]}", kind, text, data))
        await state.append(asked, durable=True)
    elif kind != "value" and any(asked.question.data.get(name) != data.get(name) for name in ("tool", "args", "plan")):
        scope.diverge(
            f"The question at {key} was about other arguments than the code now gives, so its answer cannot stand. "
            "Resume with the code that started the run, or fork it."
        )
    if answered := state.stored(QuestionAnswered, key):
        return answered

    question = state.open_questions[key] = asked.question
    try:
        answer = await _put_to_user(scope, question)
    except asyncio.CancelledError:
        del state.open_questions[key]
        raise
    if answer is None:
        raise Waiting
    answered = QuestionAnswered(key=key, question_id=question.id, answer=answer)
    await state.append(answered, durable=True)
    del state.open_questions[key]
    return answered


async def _put_to_user(scope: Scope, question: Question) -> Any:
    state, callback = scope.state, scope.state.ask
    if callback is None:
        return None
    async with state.asking:
        with state.budget.paused():
            try:
                if inspect.iscoroutinefunction(callback):
                    answer = await callback(question)
                else:  # It may sit in input() for minutes, while other branches go on.
                    answer, error = await in_thread(lambda: callback(question), "ask")
                    if isinstance(error, KeyboardInterrupt):
                        raise Stopped(state.say("cancelled"), cancelled=True)
                    if error is not None:
                        raise error if isinstance(error, Exception) else RuntimeError(repr(error))
                answer = await settled(answer)
                return None if answer is None else checked_answer(question, answer)
            except JournalError:
                raise
            except Exception as error:
                raise Stopped(
                    f"The `ask` callback failed: {error_message(error)}", state.say("resume_remedy")
                ) from error
