"""Planning by a model's native thinking."""

from dataclasses import replace
from typing import Literal

from planrail.messages import ModelReply, ModelRequest, Thinking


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
