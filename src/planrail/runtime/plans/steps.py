"""Carries out one step of a plan."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from planrail._json import as_text, jsonable
from planrail._prompts import FACTS
from planrail._text import clip
from planrail.conversation import describe_call
from planrail.errors import Incomplete, PlanError, ToolError, Waiting
from planrail.events import ITEMS, ToolFinished
from planrail.guards.loops import SERVICE_DOWN
from planrail.guards.provenance import trace_expression
from planrail.messages import Message, ModelRequest, ToolCall
from planrail.plans import ITEM, REFERENCE, Step, referenced, resolve
from planrail.questions.answers import answer_in_words
from planrail.questions.kinds import StepReview
from planrail.results import Source
from planrail.runtime.concurrency import together
from planrail.runtime.false_results import as_if_raised, has_returned_failure
from planrail.runtime.knowledge import COMPUTED
from planrail.runtime.plans.items import approved_items
from planrail.runtime.prompts import MAY_GIVE_UP, opening, raise_if_given_up, require_done
from planrail.runtime.questions import ask_user
from planrail.runtime.scope import Scope
from planrail.runtime.steering import STEERED
from planrail.runtime.tool_calls import HELD_BACK, Before, call_tool, call_tools, is_a_new_no
from planrail.runtime.turns import send
from planrail.runtime.writes.proposal import Caller, Consent
from planrail.runtime.writes.values import CheckedCall
from planrail.tools import Tool
from planrail.tools.expressions import compute, plain

STEP = f"You carry out one step of a plan. Do that step and nothing else, in the user's language. {FACTS}"
CALL_STEP = "Call {tool} for this step: {description}"
FIX_CALL = (
    "{call} failed: {error}\nIf the error shows how to correct the arguments, call {tool} again with them. "
    "Never put another thing in place of the one that was asked for. Otherwise reply without a call."
)
THINK_STEP = "Step: {description}\nReply with the result alone, as JSON if it is a list or an object. " + MAY_GIVE_UP

_INLINE_CHARS = 200

_BEYOND_ARGUMENTS = (
    *SERVICE_DOWN,
    "refused",
    "blocked",
    "unauthorized",
    "crashed",
    "incomplete",
    "result_lost",
    STEERED,
)
_PARAMETER_KEYWORDS = (
    "properties",
    "additionalProperties",
    "patternProperties",
    "required",
    "$ref",
    "allOf",
    "anyOf",
    "oneOf",
)


def args_of(step: Step, scope: Scope) -> Mapping[str, Any] | None:
    """`None` where a model must work them out, which it need not for a tool that has no parameters."""
    if step.args is not None or (tool := scope.setup.find_tool(step.tool or "")) is None:
        return step.args
    schema = tool.spec.parameters
    is_closed = "properties" in schema or schema.get("additionalProperties") is False
    return {} if is_closed and not any(map(schema.get, _PARAMETER_KEYWORDS)) else None


_ITEM_CHARS = 80


@dataclass(frozen=True, kw_only=True)
class StepWork:
    """A step, and all that it may draw on. A failure is a `ToolError`, a `PlanError` or an `Incomplete`."""

    scope: Scope
    task: str
    step: Step
    results: Mapping[str, Any]
    """With the results of `expr` as fractions, so that a chain of them stays exact."""
    inputs: Mapping[str, tuple[str, Any]]
    """The results that a model is shown for this step, by id, each with its label."""
    caller: Caller
    consent: Consent
    reasoning_only: bool = False
    is_tested: bool = False
    """Whether a condition looks at its result, so that the plan itself deals with a failure that a write returns."""
    before: Before = "nothing"
    """What stands in its way among the earlier items of its `for_each`."""
    calls: list[ToolFinished] = field(default_factory=list)
    """Those that it has made, with those of its items."""

    @property
    def has_held_back_items(self) -> bool:
        return self.step.for_each is not None and any(call.message == HELD_BACK for call in self.calls)

    def is_due(self) -> bool:
        when = self.step.when
        return when is None or self._filters_items() or bool(compute(when, self.results))

    async def passes_review(self) -> bool:
        """Ask whether to run the step. It is a `"value"` question, because programs answer approvals unseen."""
        step = self.step
        say = self.scope.say
        is_bound = step.args is not None and step.for_each is None
        args = self._resolve(step.args) if is_bound else step.args or {}
        action = describe_call(step.tool, args) if step.tool else step.id
        found = [
            f"{name} = {clip(as_text(plain(self.results[name])), 300)}" for name in step.needs if name in self.results
        ]
        text = "\n".join([say("review_step", call=action, why=step.review), *found])
        subject = StepReview(step.id, step.review or "")

        def decision(answer: Any) -> bool:
            if (said := answer_in_words(as_text(answer))) is None:
                raise PlanError(say("yes_or_no"))
            return said is True

        return (await self.scope.asking.until_usable(partial(self.scope.key, "check"), text, subject, decision))[1]

    async def perform(self) -> Any:
        if self.step.for_each is not None:
            return await self._fan_out()
        if self.step.tool:
            return await self._call(self.step.tool)
        if self.step.expr:
            return await self._calculate(self.step.expr)
        if self.step.ask:
            return (await ask_user(self.scope, as_text(self._resolve(self.step.ask)), "value", {})).answer
        return await (self._nest(self.step.strategy) if self.step.strategy else self._think())

    def _resolve(self, value: Any) -> Any:
        return resolve(value, {name: plain(self.results[name]) for name in referenced(value) if name in self.results})

    def _brief(self) -> tuple[str, dict[str, Any]]:
        """The step's description and its inputs, with each value once: a short one in place, a long one beside it."""
        inputs = dict(self.inputs)

        def fill(reference: re.Match[str]) -> str:
            text = as_text(self._resolve(reference[0]))
            if len(text) > _INLINE_CHARS and reference[1] in self.inputs:
                return f"the result {reference[1]}{reference[2]}"
            if not reference[2]:
                inputs.pop(reference[1], None)
            return text

        return REFERENCE.sub(fill, self.step.description), dict(inputs.values())

    def _filters_items(self) -> bool:
        return self.step.for_each is not None and ITEM in referenced(self.step.when)

    async def _fan_out(self) -> list[Any]:
        items = self._resolve(self.step.for_each)
        limit = self.scope.budget.limits.fan_out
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
                caller=self.caller if self.caller.repeats == "never" else replace(self.caller, repeats="meant"),
                results={**self.results, ITEM: item},
                inputs={**self.inputs, ITEM: (f"{ITEM} (the current one)", item)},
            )
            for item in items
        ]
        named = [{"scope": w.scope.path, "text": clip(as_text(w.results[ITEM]), _ITEM_CHARS)} for w in each]
        await self.scope.record(ITEMS, lambda: named, if_any=True)
        due = [work for work in each if work.is_due()]
        tool = self.scope.setup.find_tool(self.step.tool or "")
        if tool is None or not self._may_be_declined(tool):
            return await together([work.perform() for work in due])
        if args_of(self.step, self.scope) is not None and not self.consent.approved:
            calls = [(work.scope, work._known_args()) for work in due]
            approved = await approved_items(
                self.scope, self.step.id, tool, due[0].caller if due else self.caller, calls
            )
            due = [replace(work, consent=Consent(place in approved)) for place, work in enumerate(due)]
        return await self._one_by_one(due)

    def _may_be_declined(self, tool: Tool) -> bool:
        is_routine = tool.name in self.scope.setup.routines
        return tool.effect != "read" and (tool.effect == "write" or is_routine or bool(tool.approve))

    def _known_args(self) -> dict[str, Any] | None:
        try:
            return dict(self._resolve(self.step.args or {}))
        except PlanError:
            return None

    async def _one_by_one(self, items: Sequence["StepWork"]) -> list[Any]:
        """No item overtakes one that waits or was declined. A steer stops the rest, and a failure does not."""
        values = []
        errors: list[Exception] = []
        before: Before = "nothing"
        for work in items:
            made = len(self.calls)
            try:
                values.append(await replace(work, before=before).perform())
            except Waiting:
                before = "waits"
            except (ToolError, PlanError, Incomplete) as error:
                is_declined = before == "nothing" and any(
                    is_a_new_no(self.scope.log, call) for call in self.calls[made:]
                )
                before = "declined" if is_declined else before
                errors.insert(0 if is_declined else len(errors), error)
                if isinstance(error, ToolError) and error.code == STEERED:
                    break
        if before == "waits":
            raise Waiting
        if errors:
            raise errors[0]
        return values

    async def _calculate(self, formula: str) -> Any:
        def trace(args: dict[str, Any]) -> list[Source]:
            sources = trace_expression(self.scope.evidence, args["expression"])
            return [replace(source, parameter="expression") for source in sources]

        if self.caller.author != "code":
            # A word problem needs common knowledge, but a nested one must not launder a guess for another step.
            lenient = self.reasoning_only and self.scope.depth == 0
            caller = replace(self.caller, guesses="report" if lenient else "ask")
            values = self.scope.values
            call = CheckedCall(self.scope.key("expr"), "expr", caller, trace)
            args, sources = await values.resolve(call, {"expression": formula})
            await values.report_assumptions(call.key, "expr", sources)
            formula = args["expression"]
        value = compute(formula, self.results)
        await self.scope.record(COMPUTED, lambda: plain(value))
        return value

    async def _call(self, tool: str) -> Any:
        if (args := args_of(self.step, self.scope)) is None:
            finished = await self._work_out_call(tool)
        else:
            call = ToolCall(tool, self._resolve(args))
            finished = self._judged(await call_tool(self.scope, call, self.caller, self.consent, self.before))
            self.calls.append(finished)
        if self._may_correct(finished):
            failed = describe_call(tool, finished.args)
            asked = FIX_CALL.format(call=failed, error=finished.message, tool=tool)
            finished = (
                await self._run_calls(tool, await self._ask_for(tool, asked, dict(self.inputs.values()))) or finished
            )
        if finished.error:
            # The user reads this, so it leaves out the warning that a repeat carries for the model.
            original = self.scope.log.stored(ToolFinished, finished.reused or finished.key) or finished
            raise ToolError((original if original.error else finished).message, code=finished.error)
        return finished.value

    def _judged(self, finished: ToolFinished) -> ToolFinished:
        has_failed = not self.is_tested and has_returned_failure(self.scope.started, finished)
        return as_if_raised(finished) if has_failed else finished

    def _may_correct(self, finished: ToolFinished) -> bool:
        if not finished.error or finished.error in _BEYOND_ARGUMENTS or finished.faults > 1:
            return False
        if self.step.args is None:
            return args_of(self.step, self.scope) is None
        # A plan of the user's own calls no model unless it says so, and a small model corrects by replanning.
        return self.caller.author == "plan" and not self.scope.setup.planning_model.takes_grammar

    async def _work_out_call(self, tool: str) -> ToolFinished:
        setup = self.scope.setup
        (description, inputs) = self._brief()
        asked = CALL_STEP.format(tool=tool, description=description or self.task)
        # A model that is forced to write, with nothing to write, saves its apology. A small one needs the force.
        force = setup.model.takes_grammar or any(each.name == tool and each.effect == "read" for each in setup.tools)
        said = await self._ask_for(tool, asked if force else f"{asked}\n{MAY_GIVE_UP}", inputs, force=force)
        if (finished := await self._run_calls(tool, said)) is None:
            raise_if_given_up(said.content)
            raise ToolError(f"The model gave no usable call of {tool}.", code="no_call")
        return finished

    async def _ask_for(self, tool: str, instruction: str, inputs: Mapping[str, Any], *, force: bool = False) -> Message:
        offered = [each.spec for each in self.scope.setup.tools if each.name == tool]
        request = replace(self._request(instruction, inputs), tools=offered, force_tool=tool if force else None)
        return (await send(self.scope, request)).message

    async def _run_calls(self, tool: str, said: Message) -> ToolFinished | None:
        calls = tuple(call for call in said.calls if call.name == tool)
        made = await call_tools(self.scope, calls, replace(self.caller, author="model"), self.before)
        results = [self._judged(each) for each in made]
        self.calls.extend(results)
        if len(results) > 1 and not any(each.error for each in results):
            return replace(results[0], value=[each.value for each in results])
        return min(results, key=lambda each: not each.error, default=None)

    async def _think(self) -> Any:
        description, inputs = self._brief()
        reply = await send(self.scope, self._request(THINK_STEP.format(description=description), inputs))
        text = reply.message.content.strip()
        if not text or reply.truncated:
            raise ToolError("The model gave no complete answer for this step.", code="no_answer")
        raise_if_given_up(text)
        with suppress(ValueError, RecursionError):
            return jsonable(json.loads(text.strip("`").removeprefix("json")))
        return text

    async def _nest(self, strategy: str) -> Any:
        nested = self.scope.nested("nested")
        (description, inputs) = self._brief()
        nested.inputs |= inputs
        result = await self.scope.setup.strategies[strategy](self.scope.setup.make_run(nested), description)
        require_done(nested, result)
        return jsonable(result)

    def _request(self, instruction: str, inputs: Mapping[str, Any]) -> ModelRequest:
        messages = opening(self.scope, self.task, STEP, inputs, instruction, is_step=True)
        return ModelRequest(messages=messages, purpose="step")
