"""Carries out one step of a plan."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from planrail._json import as_text, jsonable
from planrail._text import clip
from planrail.errors import Incomplete, ToolError
from planrail.events import ToolFinished
from planrail.guards.provenance import trace_expression
from planrail.messages import ModelRequest, ToolCall
from planrail.plans import ITEM, Step, referenced, resolve
from planrail.results import Source
from planrail.runtime.knowledge import COMPUTED
from planrail.runtime.model_calls import call_model
from planrail.runtime.questions import ask
from planrail.runtime.run import Run, conversation
from planrail.runtime.scope import Scope, together
from planrail.runtime.signals import Rejected
from planrail.runtime.tool_calls import Repeats, call_tool, call_tools
from planrail.runtime.values import Author, ValueCheck
from planrail.runtime.views import describe_call
from planrail.strategies import prompts
from planrail.strategies.formulas import compute
from planrail.strategies.framing import frame
from planrail.tools.arithmetic import plain

SERVICE_DOWN = ("unavailable", "timeout", "circuit_open")
_BEYOND_ARGUMENTS = (*SERVICE_DOWN, "refused", "blocked", "crashed", "incomplete")


@dataclass(frozen=True, kw_only=True)
class StepWork:
    """A step, and all that it may draw on. A failure is a `ToolError`, a `PlanError` or an `Incomplete`."""

    scope: Scope
    task: str
    step: Step
    results: Mapping[str, Any]
    """With the results of `expr` as fractions, so that a chain of them stays exact."""
    seen: str
    """The results that a model is shown for this step."""
    author: Author
    approved: bool
    repeats: Repeats = "after_another"
    reasoning_only: bool = False

    def is_due(self) -> bool:
        when = self.step.when
        return when is None or self._filters_items() or bool(compute(when, self.results))

    async def perform(self) -> Any:
        if self.step.for_each is not None:
            return await self._fan_out()
        if self.step.tool:
            return await self._call(self.step.tool)
        if self.step.expr:
            return await self._calculate(self.step.expr)
        if self.step.ask:
            return (await ask(self.scope, self.scope.key("ask"), "value", self._text(self.step.ask), {})).answer
        return await (self._nest(self.step.strategy) if self.step.strategy else self._think())

    def _resolve(self, value: Any) -> Any:
        return resolve(value, {name: plain(self.results[name]) for name in referenced(value) if name in self.results})

    def _text(self, template: str) -> str:
        return clip(as_text(self._resolve(template)), self.scope.setup.guards.result_chars or 10**9)

    def _filters_items(self) -> bool:
        return self.step.for_each is not None and ITEM in referenced(self.step.when)

    async def _fan_out(self) -> list[Any]:
        items, limit = self._resolve(self.step.for_each), self.scope.state.budget.limits.fan_out
        if not isinstance(items, list):
            raise ToolError(f"for_each needs a list, but got {clip(as_text(items), 100)}.", code="bad_reference")
        if len(items) > limit:
            raise ToolError(f"for_each has {len(items)} items, over the limit fan_out={limit}.", code="too_many")
        single = replace(self.step, for_each=None, when=self.step.when if self._filters_items() else None)
        each = [
            replace(
                self,
                scope=self.scope.child("item"),
                step=single,
                repeats="never" if self.repeats == "never" else "meant",
                results={**self.results, ITEM: item},
                seen=f"{self.seen}\nThe current item: {clip(as_text(item), 2000)}".strip(),
            )
            for item in items
        ]
        return await together([work.perform() for work in [work for work in each if work.is_due()]])

    async def _calculate(self, formula: str) -> Any:
        def trace(args: dict[str, Any]) -> list[Source]:
            sources = trace_expression(self.scope.state.knowledge.evidence, args["expression"])
            return [replace(source, parameter="expression") for source in sources]

        if self.author != "code":
            # A word problem needs common knowledge, but a nested one must not launder a guess for another step.
            lenient = self.reasoning_only and self.scope.depth == 0
            check = ValueCheck(self.scope, self.scope.key("expr"), "expr", self.author, trace, lenient=lenient)
            formula = (await check.settle({"expression": formula}))[0]["expression"]
        value = compute(formula, self.results)
        await self.scope.record(COMPUTED, lambda: plain(value))
        return value

    async def _call(self, tool: str) -> Any:
        step = self.step
        if step.args is None:
            asked = prompts.CALL_STEP.format(tool=tool, description=self._text(step.description) or self.task)
            finished = await self._call_by_model(tool, asked, force=True)
            if finished is None:
                raise ToolError(f"The model gave no usable call of {tool}.", code="no_call")
        else:
            call = ToolCall(tool, self._resolve(step.args))
            finished = await call_tool(self.scope, call, self.author, approved=self.approved, repeats=self.repeats)
        if self._may_correct(finished):
            failed = describe_call(tool, finished.args)
            asked = prompts.FIX_CALL.format(call=failed, error=finished.message, tool=tool)
            finished = await self._call_by_model(tool, asked, force=False) or finished
        if finished.error:
            # The user reads this, so it leaves out the warning that a repeat carries for the model.
            original = self.scope.state.stored(ToolFinished, finished.reused or finished.key) or finished
            raise ToolError(original.message, code=finished.error)
        return finished.value

    def _may_correct(self, finished: ToolFinished) -> bool:
        if not finished.error or finished.error in _BEYOND_ARGUMENTS or finished.faults > 1:
            return False
        # A plan of the user's own calls no model unless it says so, and a small model corrects by replanning.
        return self.step.args is None or (self.author == "plan" and not self.scope.setup.planning_model.takes_grammar)

    async def _call_by_model(self, tool: str, instruction: str, *, force: bool) -> ToolFinished | None:
        offered = [each.spec for each in self.scope.setup.tools if each.name == tool]
        request = replace(self._request(instruction), tools=offered, force_tool=tool if force else None)
        reply = await call_model(self.scope, request)
        results = await call_tools(
            self.scope, tuple(call for call in reply.message.calls if call.name == tool), self.repeats
        )
        if len(results) > 1 and not any(each.error for each in results):
            return replace(results[0], value=[each.value for each in results])
        return min(results, key=lambda each: not each.error, default=None)

    async def _think(self) -> Any:
        instruction = prompts.THINK_STEP.format(description=self._text(self.step.description))
        reply = await call_model(self.scope, self._request(instruction))
        text = reply.message.content.strip()
        if not text or reply.truncated:
            raise ToolError("The model gave no complete answer for this step.", code="no_answer")
        with suppress(ValueError, RecursionError):
            return jsonable(json.loads(text.strip("`").removeprefix("json")))
        return text

    async def _nest(self, strategy: str) -> Any:
        nested = self.scope.nested("nested", self.seen)
        result = await self.scope.setup.strategies[strategy](Run(nested), self._text(self.step.description))
        require_last_write(nested)
        return jsonable(result)

    def _request(self, instruction: str) -> ModelRequest:
        prompt = "\n\n".join(filter(None, [frame(self.scope, self.task), self.seen, instruction]))
        return ModelRequest(messages=conversation(self.scope, prompts.STEP, prompt), purpose="step")


def require_last_write(scope: Scope) -> None:
    """A nested task whose last write failed has not been done, however politely its model says so."""
    calls = scope.state.view.calls
    writes = [call for key, call in calls.items() if call.effect == "write" and key.startswith(f"{scope.path}/")]
    if writes and (last := writes[-1]).error:
        reason = scope.state.say("call_failed", call=describe_call(last.tool, last.args), why=last.message)
        raise Rejected(reason) if last.error == "refused" else Incomplete(reason)
