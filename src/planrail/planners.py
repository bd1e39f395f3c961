"""Planners: two hooks around each model call, which shape how a model thinks under any strategy."""

import re
from dataclasses import replace
from typing import Literal

from planrail._streaming import OneSection
from planrail.messages import Message, ModelReply, ModelRequest, Planner, StreamFilter, Thinking

__all__ = ["BuiltinPlanner", "ModelReply", "ModelRequest", "Planner", "TaggedPlanner"]


_FINAL = "FINAL_ANSWER"
_TAG = re.compile(rf"/\*\s*(PLANNING|REASONING|ACTION|REPLANNING|{_FINAL})\s*\*/")

_TAG_INSTRUCTIONS = """\
Write each reply in sections, each opened by its tag.
/*PLANNING*/ First of all, a short numbered plan.
/*ACTION*/ What you call now, with the calls themselves in the same reply.
/*REASONING*/ After results come: what they show and what is next.
/*REPLANNING*/ Only if the plan has failed: the new plan.
/*FINAL_ANSWER*/ Last: the answer, which is all that the user sees."""


class BuiltinPlanner:
    """Sets thinking on each call, and emits what the model thought as a `Thought`. `planner="builtin"` turns it on."""

    def __init__(
        self, *, enabled: bool = True, effort: Literal["low", "medium", "high"] | None = None, budget: int | None = None
    ) -> None:
        self._thinking = Thinking(enabled=enabled, effort=effort, budget=budget)

    def prepare(self, request: ModelRequest) -> ModelRequest:
        return replace(request, thinking=self._thinking)

    def process(self, reply: ModelReply) -> ModelReply:
        thought = reply.message.reasoning.strip()
        return replace(reply, thoughts=(("reasoning", thought),)) if thought else reply


class TaggedPlanner:
    """Has the model plan and reason under tags, emits each section as a `Thought`, and keeps only the final answer."""

    def prepare(self, request: ModelRequest) -> ModelRequest:
        if request.purpose != "act" or request.grammar:  # Other replies have a format of their own.
            return request
        first, *rest = request.messages
        if first.role == "system":
            return replace(request, messages=[Message("system", f"{first.content}\n\n{_TAG_INSTRUCTIONS}"), *rest])
        return replace(request, messages=[Message("system", _TAG_INSTRUCTIONS), first, *rest])

    def process(self, reply: ModelReply) -> ModelReply:
        message = replace(reply.message, calls=tuple(call for call in reply.message.calls if call.name.strip()))
        _, *parts = _TAG.split(message.content)
        sections = [(tag, text.strip()) for tag, text in zip(parts[::2], parts[1::2], strict=True)]
        answers = [text for tag, text in sections if tag == _FINAL]
        thoughts = tuple((tag.lower(), text) for tag, text in sections if tag != _FINAL and text)
        if message.calls:
            # An answer beside a call was written before its result. The sections stay, for the model's next turn.
            message = replace(message, content=re.split(rf"/\*\s*{_FINAL}\s*\*/", message.content)[0].strip())
        elif answers:
            message = replace(message, content=answers[-1])
        unfinished = not message.calls and not answers and bool(sections or reply.message.calls)
        return replace(reply, message=message, thoughts=thoughts, unfinished=unfinished)

    def stream(self) -> StreamFilter:
        return OneSection(_TAG, _FINAL)
