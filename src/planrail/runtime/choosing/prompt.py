"""How a model is asked which routine a request is for, and how its reply is read."""

import ast
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from planrail.language.dates import dates_in
from planrail.messages import Message, ModelReply, ModelRequest
from planrail.routines.definition import Definition
from planrail.routines.grammar import NONE, call_grammar
from planrail.routines.library import Library
from planrail.sandbox.blocks import any_program

ROLE = f"""\
You pick the routine that does the user's request, and reply with only its call. Take each value from the request. \
If no routine does exactly what is asked, with the same conditions, reply {NONE}.

Routines:
"""
_EXAMPLES = 3


@dataclass(frozen=True)
class Pick:
    routine: Definition
    args: dict[str, Any]
    probability: float | None = None
    """That of the routine's name, where the endpoint gives it."""


def choosing_request(library: Library, task: str, now: datetime, history: Sequence[Message]) -> ModelRequest:
    listed = list(library)
    messages = [
        Message("system", ROLE + "\n".join(f"{each.name}: {each.summary}" for each in listed)),
        Message("user", "Hello, what can you do?", extra={"ends_prefix": True}),
        Message("assistant", NONE),
    ]
    for routine in reversed(library.nearest(task, _EXAMPLES)):
        if example := library.nearest_example(task, routine):
            messages += [Message("user", example.request), Message("assistant", routine.write_call(example.args))]
    days = [
        f'"{moment.text}" is {moment.when:%Y-%m-%d}.'
        for moment in dates_in(task[:5000], now)
        if moment.has_date and moment.stated != "fully"
    ]
    messages.append(Message("user", f"{task}\n({' '.join(days)})" if days else task))
    return ModelRequest(messages=messages, grammar=call_grammar(listed), logprobs=True, purpose="route", max_tokens=400)


def read_pick(reply: ModelReply, library: Library) -> Pick | None:
    """`None` unless the reply is one valid call of a routine."""
    said = reply.message
    with suppress(SyntaxError, ValueError, RecursionError):
        if len(said.calls) == 1 and said.calls[0].name in library:
            routine = library[said.calls[0].name]
            routine.arguments(said.calls[0].args)
            return Pick(routine, said.calls[0].args)
        match ast.parse((any_program(said.content) or said.content).strip(" \n`"), mode="eval").body:
            case ast.Call(ast.Name(name)) as call if name in library and not reply.truncated:
                return Pick(library[name], library[name].read_call(call), _probability_of(name, reply))
    return None


def _probability_of(name: str, reply: ModelReply) -> float | None:
    """That of the tokens up to the bracket after the name, where it stands last: a model may have thought first."""
    start = "".join(token for token, _ in reply.logprobs).rfind(f"{name}(")
    if start < 0:
        return None
    total = 0.0
    position = 0
    for token, logprob in reply.logprobs:
        if start < position + len(token) and position <= start + len(name):
            total += logprob
        position += len(token)
    return math.exp(total)
