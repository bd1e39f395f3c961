"""The tree of subtasks that `auto` and `decompose` share. A task is split only where it is too big or has failed."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from planrail._json import as_text, json_values
from planrail._phrases import phrase
from planrail._prompts import ANSWER
from planrail._secrets import error_message
from planrail._text import clip, is_chinese
from planrail.errors import Incomplete, NoProgress, PlanError, Rejected
from planrail.events import StepState, SubtaskChanged
from planrail.messages import ModelRequest
from planrail.plans import Plan, Step
from planrail.runtime.run import Run
from planrail.strategies.planning import Split, is_for_the_strategy, written_answer
from planrail.strategies.react import converse

SPLIT = (
    "Split the task into at most {breadth} smaller tasks that can each be done alone.\n"
    'Reply with JSON: {{"subtasks": [{{"id": "a", "task": "...", "after": []}}]}}. "after" lists the earlier subtasks '
    "whose results it needs; the others run at once. If the task is small enough to do directly, give an empty list.\n"
    "Tools:\n{tools}"
)
SPLIT_FAILED = "An attempt to do it in one go failed:\n{failure}"

_TEXT = {"type": "string"}
_SUBTASK = {"id": _TEXT, "task": _TEXT, "after": {"type": "array", "items": _TEXT}}

Divide = Callable[[Split], Awaitable[Any]]
"""Carries out the parts of a task, and gives the task's result."""


@dataclass
class Node:
    """One task in the tree. It is tried whole, or split into child nodes whose results are rolled up."""

    run: Run
    task: str
    attempt: Callable[[Run, str, Divide], Awaitable[Any]]
    """Tries a task whole, unless the model splits it."""
    parent: str | None = None
    _is_divided: bool = False

    async def solve(self, split: Split | None = None) -> Any:
        await self._announce("running")
        try:
            result = await (self._divide(split) if split else self._try_whole())
        except Incomplete as failure:
            await self._announce("failed", error_message(failure))
            raise
        await self._announce("done", as_text(result))
        return result

    async def _announce(self, state: StepState, detail: str = "") -> None:
        event = SubtaskChanged(scope=self.run.key, task=self.task, state=state, parent=self.parent, detail=detail)
        await self.run.emit(event)

    async def _try_whole(self) -> Any:
        try:
            whole = self.run.child("auto")
            outcome = await self.attempt(whole, self.task, self._divide)
            whole.require_done(outcome)
            return outcome
        except (Rejected, NoProgress):  # Smaller parts would only ask again, or loop again.
            raise
        except Incomplete as failure:
            why = failure.output or error_message(failure)
            if self._is_divided or not (subtasks := await self._ask_for_subtasks(why)):
                raise
            return await self._roll_up(subtasks, Split())

    async def _divide(self, split: Split) -> Any:
        self._is_divided = True
        if split.go_on and not self._read(split.subtasks):
            return await split.go_on({})
        if subtasks := self._read(split.subtasks) or await self._ask_for_subtasks():
            return await self._roll_up(subtasks, split)
        is_plan = partial(is_for_the_strategy, self.run)
        return self._unless_given_up(await converse(self.run.child("react"), self.task, hide=is_plan))

    def _unless_given_up(self, answer: Any) -> Any:
        if self.parent:
            self.run.require_done(answer)
        return answer

    async def _ask_for_subtasks(self, failure: str = "") -> list[Step]:
        run = self.run
        breadth = self.run.limits.breadth
        if run.depth >= run.limits.depth:
            return []
        tools = run.catalogue or "\n".join(f"- {spec.name}: {clip(spec.description, 150)}" for spec in run.tools)
        role = SPLIT.format(breadth=breadth, tools=tools or "(none)")
        messages = run.prompt(self.task, role, ending=SPLIT_FAILED.format(failure=failure) if failure else "")
        item = {"type": "object", "properties": _SUBTASK, "required": ["id", "task"]}
        listed = {"subtasks": {"type": "array", "items": item, "maxItems": breadth}}
        schema = {"type": "object", "properties": listed, "required": ["subtasks"]}
        reply = await run.request(ModelRequest(messages=messages, schema=schema, purpose="split"), planning=True)
        value = next(json_values(reply.message.content), None)
        return self._read(value.get("subtasks", value.get("steps")) if isinstance(value, dict) else value)

    def _read(self, listed: Any) -> list[Step]:
        steps: list[Step] = []
        with suppress(PlanError):
            steps = list({step.id: step for step in Plan.parse(listed or []).steps if step.description}.values())
        if [step.description for step in steps] == [self.task]:
            return []
        breadth = max(self.run.limits.breadth, 1)
        if len(steps) > breadth:  # Nothing is dropped: the last subtask takes the rest, and may split in turn.
            rest = steps[breadth - 1 :]
            after = tuple(name for step in rest for name in step.needs)
            steps = [
                *steps[: breadth - 1],
                Step(rest[0].id, description="; ".join(s.description for s in rest), after=after),
            ]
        ids = [step.id for step in steps]
        # Only what stands above a subtask can come before it, which rules cycles out.
        return [replace(s, after=tuple(name for name in ids[:at] if name in s.needs)) for at, s in enumerate(steps)]

    async def _roll_up(self, subtasks: Sequence[Step], split: Split) -> Any:
        run = self.run
        after = {step.id: step.after for step in subtasks}
        chinese = is_chinese(run.task)
        nodes = {
            step.id: Node(run.child(f"subtask:{step.id}", nested=True), step.description, self.attempt, run.key)
            for step in subtasks
        }
        results: dict[str, Any] = {}
        failures: dict[str, str] = {}
        for node in nodes.values():
            await node._announce("waiting")

        def labelled(names: Sequence[str]) -> dict[str, Any]:
            return {f"{name} ({nodes[name].task})": results[name] for name in names}

        async def work(name: str) -> None:
            node = nodes[name]
            try:
                if blocker := next((other for other in after[name] if other in failures), None):
                    await node._announce("skipped", phrase("skipped_needs", chinese, name=blocker))
                    raise Incomplete(phrase("subtask_skipped", chinese, task=nodes[blocker].task))
                node.run.inputs.update({**split.found, **labelled(after[name])})
                results[name] = await node.solve()
            except Incomplete as failure:
                failures[name] = phrase("subtask_failed", chinese, task=node.task, why=error_message(failure))
                results[name] = f"FAILED: {failure.output or error_message(failure)}"

        await run.parallel({name: partial(work, name) for name in nodes}, after=after)
        answer = await (split.go_on or self._write_answer)(labelled(list(nodes)))
        if failures:
            reason = " ".join(failures[name] for name in nodes if name in failures)
            raise Incomplete(reason, output=f"{as_text(answer)}\n\n{reason}", answer=as_text(answer))
        return self._unless_given_up(answer)

    async def _write_answer(self, results: dict[str, Any]) -> str:
        messages = self.run.prompt(self.task, ANSWER, results=results)
        reply = await written_answer(self.run, ModelRequest(messages=messages, purpose="answer"))
        return reply.message.content.strip()
