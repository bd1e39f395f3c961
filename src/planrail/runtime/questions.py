"""The effect that asks a person."""

import asyncio
import inspect
from collections.abc import Mapping
from typing import Any

from planrail._json import digest, jsonable
from planrail._secrets import error_message
from planrail._threads import in_thread
from planrail.errors import JournalError
from planrail.events import QuestionAnswered, QuestionAsked
from planrail.journal.questions import answer_to, question_id
from planrail.results import Question, QuestionKind
from planrail.runtime.scope import Scope, settled
from planrail.runtime.signals import Stopped, Waiting

MAX_EDITS = 3
"""How often an edit that cannot be used is sent back before it counts as a refusal."""


async def ask_user(scope: Scope, text: str, kind: QuestionKind, data: Mapping[str, Any]) -> QuestionAnswered:
    """A question of a workflow, a plan or a tool. Its key holds what it asks, so its answer reaches no other."""
    data = jsonable(dict(data))
    name = "ask" if scope.state.started.key_scheme < 2 else f"ask:{digest([kind, text, data])[:10]}"
    key = scope.key(name)
    asked = scope.state.stored(QuestionAsked, key)
    if asked and (asked.question.kind, asked.question.text) != (kind, text):
        key = f"{key}:{digest([kind, text, data])[:10]}"
    return await ask(scope, key, kind, text, data)


async def ask(scope: Scope, key: str, kind: QuestionKind, text: str, data: dict[str, Any]) -> QuestionAnswered:
    """The answer, from the journal or from the run's `ask`. Raises `Waiting` if there is none yet."""
    state, data = scope.state, jsonable(data)
    asked = state.stored(QuestionAsked, key)
    if asked is None:
        scope.require_live(f"a question at {key}")
        asked = QuestionAsked(key=key, question=Question(question_id(state.started.run_id, key), kind, text, data))
        await state.append(asked, durable=True)
    elif kind != "value" and any(asked.question.data.get(name) != data.get(name) for name in ("tool", "args", "plan")):
        scope.diverge(
            f"The question at {key} was about other arguments than the code now gives, so its answer cannot stand. "
            "Resume with the code that started the run, or fork it."
        )
    if answered := state.stored(QuestionAnswered, key):
        return answered

    state.open_questions[key] = asked.question
    try:
        answered = await _put_to_user(scope, asked)
    except asyncio.CancelledError:
        del state.open_questions[key]
        raise
    if answered is None:
        raise Waiting
    await state.append(answered, durable=True)
    del state.open_questions[key]
    return answered


async def _put_to_user(scope: Scope, asked: QuestionAsked) -> QuestionAnswered | None:
    state, callback, question = scope.state, scope.state.ask, asked.question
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
                return None if answer is None else answer_to(asked, answer)
            except JournalError:
                raise
            except Exception as error:
                raise Stopped(
                    f"The `ask` callback failed: {error_message(error)}", state.say("resume_remedy")
                ) from error
