"""A tree of subtasks, split only where a task is too big or has failed. `auto` starts at its root without splitting."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from planrail._json import as_text, json_values
from planrail._text import clip
from planrail.errors import Incomplete, PlanError
from planrail.events import StepState, SubtaskChanged
from planrail.messages import ModelRequest
from planrail.plans import Plan, Step
from planrail.runtime.model_calls import call_model
from planrail.runtime.offers import relevant_tools
from planrail.runtime.run import Run, conversation, scope_of
from planrail.runtime.scope import Scope
from planrail.runtime.signals import NoProgress, Rejected
from planrail.runtime.views import fit_lines
from planrail.strategies import prompts
from planrail.strategies.attempts import attempt
from planrail.strategies.framing import frame
from planrail.strategies.graph import run_graph
from planrail.strategies.notation import Split
from planrail.strategies.react_loop import final_text, react
from planrail.strategies.steps import require_last_write

_TEXT = {"type": "string"}
_SUBTASK = {"id": _TEXT, "task": _TEXT, "after": {"type": "array", "items": _TEXT}}


async def auto(run: Run, task: str) -> Any:
    """One call answers, writes a plan, starts calling tools or splits the task. The choice costs no call of its own."""
    scope = scope_of(run).child("auto")
    outcome = await attempt(scope, task)
    return await _Node(scope.child("decompose"), task).solve(outcome) if isinstance(outcome, Split) else outcome


async def decompose(run: Run, task: str) -> Any:
    """Split a task into subtasks, run independent ones at once, and roll their results up."""
    return await _Node(scope_of(run).child("decompose"), task).solve(Split(""))


class _Node:
    def __init__(self, scope: Scope, task: str, parent: str | None = None) -> None:
        self.scope, self.task, self.parent = scope, task, parent

    async def announce(self, state: StepState, detail: str = "") -> None:
        path = self.scope.path
        await self.scope.emit(
            SubtaskChanged(scope=path, task=self.task, state=state, parent=self.parent, detail=detail)
        )

    async def solve(self, split: Split | None = None) -> Any:
        await self.announce("running")
        try:
            result = await (self._divide(split) if split else self._try_whole())
        except Incomplete as failure:
            await self.announce("failed", str(failure))
            raise
        await self.announce("done", as_text(result))
        return result

    async def _try_whole(self) -> Any:
        try:
            whole = self.scope.child("auto")
            outcome = await attempt(whole, self.task)
            require_last_write(whole)
        except (Rejected, NoProgress):  # Smaller parts would only ask again, or loop again.
            raise
        except Incomplete as failure:
            if not (subtasks := await self._ask_for_subtasks(failure.output or str(failure))):
                raise
            return await self._roll_up(subtasks)
        return await self._divide(outcome) if isinstance(outcome, Split) else outcome

    async def _divide(self, split: Split) -> Any:
        subtasks = self._read(split.subtasks) or await self._ask_for_subtasks()
        return await self._roll_up(subtasks) if subtasks else await react(Run(self.scope), self.task)

    async def _ask_for_subtasks(self, failure: str = "") -> list[Step]:
        scope, limits = self.scope, self.scope.state.budget.limits
        if scope.depth >= limits.depth:
            return []
        tools = "\n".join(f"- {spec.name}: {clip(spec.description, 150)}" for spec in relevant_tools(scope, self.task))
        role = prompts.SPLIT.format(breadth=limits.breadth, tools=tools or "(none)")
        prompt = frame(scope, self.task) + (f"\n\n{prompts.SPLIT_FAILED.format(failure=failure)}" if failure else "")
        item = {"type": "object", "properties": _SUBTASK, "required": ["id", "task"]}
        listed = {"subtasks": {"type": "array", "items": item, "maxItems": limits.breadth}}
        schema = {"type": "object", "properties": listed, "required": ["subtasks"]}
        request = ModelRequest(messages=conversation(scope, role, prompt), schema=schema, purpose="split")
        reply = await call_model(scope, request, model=scope.setup.planning_model)
        value = next(json_values(reply.message.content), None)
        return self._read(value.get("subtasks", value.get("steps")) if isinstance(value, dict) else value)

    def _read(self, listed: Any) -> list[Step]:
        steps: list[Step] = []
        with suppress(PlanError):
            steps = list({step.id: step for step in Plan.parse(listed or []).steps if step.description}.values())
        if [step.description for step in steps] == [self.task]:
            return []
        breadth = max(self.scope.state.budget.limits.breadth, 1)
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

    async def _roll_up(self, subtasks: Sequence[Step]) -> str:
        scope, steps = self.scope, {step.id: step for step in subtasks}
        nodes = {s.id: _Node(scope.nested(f"subtask:{s.id}"), s.description, scope.path) for s in subtasks}
        lines: dict[str, str] = {}
        failures: dict[str, str] = {}
        for node in nodes.values():
            await node.announce("waiting")

        def results(names: Sequence[str]) -> str:
            return "Results:\n" + fit_lines([lines[name] for name in names], 2 * scope.setup.result_chars)

        async def work(name: str) -> None:
            node, after = nodes[name], steps[name].after
            try:
                if blocker := next((other for other in after if other in failures), None):
                    await node.announce("skipped", scope.state.say("skipped_needs", name=blocker))
                    raise Incomplete(scope.state.say("subtask_skipped", task=nodes[blocker].task))
                node.scope.context = "\n\n".join(filter(None, [scope.context, results(after) if after else ""]))
                lines[name] = f"- {name} ({node.task}): {as_text(await node.solve())}"
            except Incomplete as failure:
                failures[name] = scope.state.say("subtask_failed", task=node.task, why=failure)
                lines[name] = f"- {name} ({node.task}) FAILED: {failure.output or failure}"

        await run_graph({step.id: step.after for step in subtasks}, work)
        messages = conversation(scope, prompts.ANSWER, f"{frame(scope, self.task)}\n\n{results(list(steps))}")
        reply = await call_model(scope, ModelRequest(messages=messages, purpose="answer"), speak=True)
        answer = await final_text(scope, reply)
        if failures:
            reason = " ".join(failures[name] for name in steps if name in failures)
            raise Incomplete(reason, output=f"{answer}\n\n{reason}")
        return answer
