"""Shows each version of a plan, and puts it to the user when it would write."""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Any

from planrail._json import to_data
from planrail.errors import PlanError, Rejected, ToolError
from planrail.events import PlanProposed
from planrail.guards.provenance import trace_call
from planrail.plans import ITEM, Plan, Step, referenced
from planrail.runtime.plans.checks import plan_problems
from planrail.runtime.plans.execution import Execution, action
from planrail.runtime.questions import ask_until_usable
from planrail.runtime.scope import Scope
from planrail.runtime.signals import Stopped
from planrail.runtime.values import ValueCheck


class Objection(Exception):
    """The user rejected a model's plan and said why, so the model may write another."""


@dataclass
class Review:
    execution: Execution
    version: int = 0
    output_is_stale: bool = False
    """Whether the user changed steps, and left the plan's `output` as it was written for the old ones."""
    _has_passed: bool = False
    _shown: Plan = field(default_factory=Plan)
    _accepted: list[Step] = field(default_factory=list)
    """The actions that the user has seen and accepted."""
    _granted: list[Step] = field(default_factory=list)
    """Those of them whose approval still stands: a fork inherits none."""
    _struck: list[Step] = field(default_factory=list)
    """The writes that the user edited away."""

    def restores_struck_write(self, plan: Plan) -> bool:
        return any(action(step) in self._struck for step in plan.steps)

    @property
    def _scope(self) -> Scope:
        return self.execution.scope

    def approved_steps(self, plan: Plan) -> list[str]:
        """Approval binds to arguments, so it covers only the steps whose arguments the plan already fixes."""
        return [step.id for step in plan.steps if action(step) in self._granted and _is_fixed(step, plan)]

    async def pass_through(self, plan: Plan, reason: str = "") -> Plan:
        """The plan to run, which the user may have edited."""
        first, written = not self._has_passed, plan
        if first and self.execution.author == "plan":
            plan = await self._with_missing_values(plan)
        diff = await self._show(plan, reason)
        new_writes = [s for s in self.execution.remaining(plan) if self._writes(s) and action(s) not in self._accepted]
        if new_writes or (first and self._scope.state.started.review_plan and self._scope.depth == 0):
            plan = await self._put_to_user(plan, new_writes, diff, first=first)
        self._has_passed = True
        self.output_is_stale = plan.output == written.output and plan.steps != written.steps
        return plan

    async def _put_to_user(self, plan: Plan, writes: list[Step], diff: dict[str, list[str]], *, first: bool) -> Plan:
        scope, state = self._scope, self._scope.state
        data: dict[str, Any] = {"plan": plan.to_dict(), "diff": diff, "writes": [step.id for step in writes]}
        covered = [step for step in writes if _is_fixed(step, plan) and not step.for_each]
        data["calls"] = [self._traced(step) for step in covered] if self.execution.author == "plan" else []
        keys, text = (scope.key("review") for _ in count()), state.say("plan" if first else "replan")
        answered, edited = await ask_until_usable(scope, keys, "plan", text, data, self._edited)
        if answered.answer is False:
            if answered.reason and self.execution.author == "plan":
                raise Objection(answered.reason)
            rejected = f"{state.say('plan_rejected')} {answered.reason}".strip()
            raise Stopped(rejected, cancelled=True) if first and scope.depth == 0 else Rejected(rejected)
        if edited is not None:
            plan, kept = edited, [action(step) for step in edited.steps]
            self._struck += [action(step) for step in writes if action(step) not in kept]
            await self._show(plan, state.say("plan_edited"))
        actions = [action(step) for step in plan.steps]
        self._accepted += actions
        self._granted += [] if state.predates_fork(answered) else actions
        return plan

    def _edited(self, answer: Any) -> Plan | None:
        if isinstance(answer, bool):
            return None
        edited = Plan.parse(answer)
        if problems := plan_problems(edited, self._scope.setup.tools, self._scope.strategies):
            raise PlanError(" ".join(map(str, problems)))
        return edited

    def _traced(self, step: Step) -> dict[str, Any]:
        """A write that this approval would cover, with where a model's values came from."""
        tool = self._scope.setup.tools.get(step.tool or "")
        assert tool is not None and step.args is not None
        evidence = self._scope.state.knowledge.evidence
        sources = trace_call(evidence, tool.spec, step.args)
        return {"step": step.id, "tool": step.tool, "args": step.args, "sources": [to_data(each) for each in sources]}

    def _writes(self, step: Step) -> bool:
        tool = self._scope.setup.tools.get(step.tool or "")
        return tool is not None and tool.effect == "write" and tool.approve in (None, True)

    async def _show(self, plan: Plan, reason: str) -> dict[str, list[str]]:
        old, new = ({step.id: action(step) for step in each.steps} for each in (self._shown, plan))
        changes = {
            "added": [name for name in new if name not in old],
            "removed": [name for name in old if name not in new],
            "changed": [name for name in new if old.get(name, new[name]) != new[name]],
        }
        diff = changes if self.version else {}
        self.version, self._shown = self.version + 1, plan
        due = {step.id for step in self.execution.remaining(plan)}
        proposed = PlanProposed(plan_id=self._scope.path, plan=plan.to_dict(), version=self.version, reason=reason)
        await self._scope.emit(replace(proposed, diff=diff, kept=[name for name in new if name not in due]))
        return diff

    async def _with_missing_values(self, plan: Plan) -> Plan:
        """Ask first for what no step could find out, and what the approval cannot just mark."""
        steps = list(plan.steps)
        for index, step in enumerate(steps):
            tool = self._scope.setup.tools.get(step.tool or "")
            if tool is None or tool.effect != "write" or step.args is None or step.needs or step.when:
                break
            trace = partial(trace_call, self._scope.state.knowledge.evidence, tool.spec)
            check = ValueCheck(self._scope, self._scope.key(f"values:{step.id}"), tool.name, "plan", trace)
            check.is_put_to_user = partial(self._writes, step)
            if not referenced(step.args):
                check.validate = tool.validate
            try:
                steps[index] = replace(step, args=(await check.settle(step.args))[0])
            except ToolError as error:
                raise Rejected(error.message) from error
        return replace(plan, steps=tuple(steps))


def _is_fixed(step: Step, plan: Plan) -> bool:
    own = {ITEM} if step.for_each is not None else set()
    return step.args is not None and set(referenced([step.args, step.for_each])) <= own | plan.inputs.keys()
