"""What a model is shown of tools and results when there is too much of either."""

from planrail._json import as_text, dumps
from planrail._text import clip
from planrail.events import ToolFinished
from planrail.messages import Message, ToolSpec
from planrail.runtime.knowledge import result_id
from planrail.runtime.own_tools import FIND_TOOLS, READ_RESULT
from planrail.runtime.scope import Scope


def relevant_tools(scope: Scope, task: str) -> list[ToolSpec]:
    """All the tools, or if they are too many those that best match the task, in the order given."""
    tools, limit = scope.setup.tools, scope.state.budget.limits.offered_tools
    if len(tools) <= limit:
        return [each.spec for each in tools]
    recent = " ".join(message.content for message in scope.setup.history[-2:])
    chosen = {each.name for each in tools.search(task, max(limit // 2, 1))}
    chosen |= {each.name for each in tools.search(recent, limit // 4)}
    return [each.spec for each in tools if each.name in chosen]


class Offer:
    """The tools of one conversation. It only grows, since withdrawing a tool would invalidate the history."""

    def __init__(self, scope: Scope, specs: list[ToolSpec]) -> None:
        self._scope = scope
        self.specs = specs

    @classmethod
    def for_task(cls, scope: Scope, task: str) -> "Offer":
        specs = relevant_tools(scope, task)
        return cls(scope, [*specs, FIND_TOOLS.spec] if len(specs) < len(scope.setup.tools) else specs)

    def observe(self, call_id: str, finished: ToolFinished) -> Message:
        """The message that answers a call."""
        if finished.error:
            content = dumps({"error": finished.error, "message": clip(finished.message, 4000)})
            return Message("tool", content, call_id=call_id, is_error=True)
        if finished.tool == FIND_TOOLS.name and isinstance(finished.value, dict):
            self._add(*finished.value)
        text, limit = as_text(finished.value), self._scope.setup.result_chars
        if len(text) > limit:
            self._add(READ_RESULT.name)
            text = (
                f"{text[: limit - 200]}\n[Cut: the result has {len(text)} characters. To see more, call read_result "
                f'with id "{result_id(finished)}" and an offset or a search.]'
            )
        return Message("tool", f"{text}\n[{finished.message}]" if finished.message else text, call_id=call_id)

    def _add(self, *names: str) -> None:
        offered = {spec.name for spec in self.specs}
        found = [self._scope.setup.find_tool(name) for name in names if name not in offered]
        self.specs = [*self.specs, *(each.spec for each in found if each)]
