"""The arguments of `ask_model`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from planrail._json import digest
from planrail.messages import ToolSpec
from planrail.sandbox.compiler import ASK_MODEL, ProgramError
from planrail.sandbox.interpreter import PendingCall, plain
from planrail.sandbox.stubs import bind

_SPEC = ToolSpec(ASK_MODEL, parameters={"properties": {"question": {}, "items": {}, "choices": {}}})
_USAGE = "Call it as ask_model(question, items, choices=None)."


@dataclass(frozen=True)
class ModelQuery:
    question: str
    items: list[Any]
    choices: list[Any] | None

    @classmethod
    def from_call(cls, call: PendingCall) -> Self:
        """Raises `ProgramError` if the arguments do not fit."""
        args = plain(bind(_SPEC, call.args, call.kwargs))
        question = args.pop("question", None)
        items = args.pop("items", None)
        choices = args.pop("choices", None)
        if args:
            raise ProgramError(f"ask_model has no parameter {', '.join(args)}. {_USAGE}")
        if not (isinstance(question, str) and question.strip()):
            raise ProgramError(f"ask_model takes its question first, as text. {_USAGE}")
        if not isinstance(items, list):
            raise ProgramError("ask_model takes a list of items. For one item, write ask_model(question, [item])[0].")
        if choices is not None and not (isinstance(choices, list) and choices):
            raise ProgramError("The choices of ask_model are a list of the answers that it may give, or None.")
        return cls(question, items, choices)

    @cached_property
    def topic(self) -> str:
        """What identifies the question with its choices."""
        return digest([self.question, self.choices])

    @cached_property
    def names(self) -> list[str]:
        """What identifies each item."""
        return [digest(item) for item in self.items]
