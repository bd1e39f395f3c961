"""The questions that the application's own code asks: in words, or as a form that a tool sends."""

from collections.abc import Mapping
from functools import partial
from itertools import count
from typing import Any

from planrail import _keys
from planrail._json import digest, from_data, jsonable, to_data
from planrail.events import QuestionAnswered, QuestionAsked, ValueRecorded
from planrail.journal.ledger import PAUSED
from planrail.questions.kinds import FormToFill, warning_in
from planrail.results import QuestionKind
from planrail.runtime.asking import Asking
from planrail.runtime.concurrency import together
from planrail.runtime.event_log import EventLog
from planrail.runtime.scope import Scope
from planrail.tools.forms import FilledForms, Form, InputRequired, fill_in


async def ask_user(scope: Scope, text: str, kind: QuestionKind, data: Mapping[str, Any]) -> QuestionAnswered:
    """A question of a workflow, a plan or a tool. Its key holds what it asks, so its answer reaches no other."""
    about = digest([kind, text, jsonable(dict(data))])[:10]
    key = scope.key("ask" if scope.started.key_scheme < 2 else f"ask:{about}")
    asked = scope.log.stored(QuestionAsked, key)
    if asked and (asked.question.kind, asked.question.text) != (kind, warning_in(asked.question) + text):
        key = f"{key}:{about}"
    return await scope.asking.ask(key, kind, text, dict(data))


async def ask_form(asking: Asking, key: str, form: Form) -> Any:
    """The form's fields, or `False` if the user declines it."""
    keys = (_keys.follow_up(key, number) for number in count())
    use = partial(fill_in, form.schema)
    answered, fields = await asking.until_usable(partial(next, keys), form.text, FormToFill(form.schema), use)
    return False if answered.reason else fields


async def record_forms(log: EventLog, call: str, required: InputRequired) -> None:
    """Store that a tool has stopped short until the user fills in its forms. The journal calls that a pause."""
    value = {"forms": {name: to_data(form) for name, form in required.forms.items()}, "state": required.state}
    key = _keys.pause(call, len(_form_requests(log, call)))
    await log.append(ValueRecorded(key=key, name=PAUSED, value=jsonable(value)), durable=True)


async def ask_recorded_forms(asking: Asking, log: EventLog, call: str) -> FilledForms | None:
    """The user's answers to the forms that the call's tool last sent, or `None` if it has sent none."""
    if not (pauses := _form_requests(log, call)):
        return None
    pause = pauses[-1]
    forms = {name: from_data(Form, form) for name, form in pause.value["forms"].items()}
    answers = await together(ask_form(asking, f"{pause.key}:{name}", form) for name, form in forms.items())
    is_retry = any(intent.seq > pause.seq for intent in log.intents(call))
    return FilledForms(dict(zip(forms, answers, strict=True)), pause.value["state"], is_retry)


def _form_requests(log: EventLog, call: str) -> list[ValueRecorded]:
    pauses: list[ValueRecorded] = []
    while pause := log.stored(ValueRecorded, _keys.pause(call, len(pauses))):
        pauses.append(pause)
    return pauses
