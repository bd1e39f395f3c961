"""Writes whose outcome is unknown: asking a person, and waiting for a thread that is still at work."""

import asyncio
from concurrent.futures import Future
from itertools import count
from typing import Any

from planrail.conversation import describe_call
from planrail.events import QuestionAsked, ValueRecorded
from planrail.journal.ledger import LATE_RESULT, Write
from planrail.runtime.questions import ask
from planrail.runtime.scope import Scope

THREAD_WAIT_SECONDS = 5.0
_KEPT_THREADS = 1000

_threads: dict[str, list["Future[Any]"]] = {}
"""By attempt, the threads of sync tools whose result is not in the journal. Python cannot stop a thread."""


def threads_of(attempt: str) -> list["Future[Any]"]:
    """The list to which a new attempt adds its threads."""
    if len(_threads) > _KEPT_THREADS:
        for name, threads in list(_threads.items())[: _KEPT_THREADS // 2]:
            if all(thread.done() for thread in threads):
                _threads.pop(name, None)
    return _threads.setdefault(attempt, [])


def forget_threads(attempt: str) -> None:
    _threads.pop(attempt, None)


def is_alive(write: Write) -> bool:
    return not all(thread.done() for thread in _threads.get(write.id, ()))


def late_result(write: Write) -> "Future[Any] | None":
    """The thread of this attempt that returned after all."""
    return next((thread for thread in _threads.get(write.id, ()) if thread.done() and not thread.exception()), None)


def may_yet_happen(write: Write) -> bool:
    return is_alive(write) or late_result(write) is not None


async def has_ended(write: Write) -> bool:
    """Wait a while for the attempt's thread, and say whether it is over."""
    deadline = asyncio.get_running_loop().time() + THREAD_WAIT_SECONDS
    while is_alive(write) and asyncio.get_running_loop().time() < deadline:
        await asyncio.sleep(0.01)
    return not is_alive(write)


def question_key(scope: Scope, call: str) -> str:
    """The key of a call's outcome question. A crash after "retry" leaves a new intent, which gets a new question."""
    return f"{call}/outcome#{len(scope.state.intents(call)) - 1}"


async def settle_orphans(scope: Scope) -> None:
    """Ask about the writes that were under way when their tool went away. A plan or a program never reaches them."""
    for write in scope.state.ledger.of_run(scope.state.started.run_id):
        if write.state == "unknown" and not (write.error or write.owner or scope.setup.find_tool(write.tool)):
            await ask_outcome(scope, question_key(scope, write.key), write)


async def ask_outcome(scope: Scope, key: str, write: Write) -> str:
    """Ask what became of a write: `"done"`, `"retry"` or `"skip"`.

    While its thread is alive only `"done"` is accepted, since the write may still happen.
    """
    state, call = scope.state, describe_call(write.tool, write.args)
    data, name = {"tool": write.tool, "args": write.args}, None
    for number in count():
        text = state.say("still_running" if number else "outcome", call=call)
        own_key = f"{key}.{number}" if number else key
        is_new = number > 0 and state.stored(QuestionAsked, own_key) is None
        answered = await ask(scope, own_key, "outcome", text, data, id=name, leave_open=is_new)
        name = answered.question_id
        if not state.stored(QuestionAsked, f"{key}.{number + 1}") and (
            answered.answer == "done" or await has_ended(write)
        ):
            break
    if answered.answer != "done" and late_result(write):
        await state.append(ValueRecorded(key=f"{key}.late", name=LATE_RESULT, value=write.id), durable=True)
    return "done" if write.state == "done" or state.stored(ValueRecorded, f"{key}.late") else str(answered.answer)
