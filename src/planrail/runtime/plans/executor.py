"""`PlanExecutor`: checks a plan, has it approved and runs it, and then any later version of it."""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Any

from planrail._json import as_text, strings_in, to_data
from planrail._text import clip
from planrail.conversation import describe_call
from planrail.errors import Incomplete, PlanError, Rejected, Stopped, ToolError
from planrail.events import PlanProposed, QuestionAnswered
from planrail.guards.provenance import trace_call
from planrail.plans import ITEM, REFERENCE, Plan, Step, referenced, resolve
from planrail.results import CallView
from planrail.runtime.conclusion import partial_report
from planrail.runtime.plans.checks import guessed_values, plan_problems
from planrail.runtime.plans.scheduler import Scheduler, action, describe_steps
from planrail.runtime.plans.steps import args_of
from planrail.runtime.questions import ask_until_usable
from planrail.runtime.scope import Scope
from planrail.runtime.value_checks import ValueCheck
from planrail.tools.expressions import plain


class Objection(Exception):
    """The user rejected a model's plan and said why, so the model may write another."""


@dataclass
class Review:
    """Shows each version of a plan, and keeps track of which writes the user has approved."""

    execution: Scheduler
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
        """The steps that the plan's approval covers: only those whose arguments the plan already fixes."""
        return [step.id for step in plan.steps if action(step) in self._granted and self._is_fixed(step, plan)]

    async def settle(self, plan: Plan, reason: str = "") -> Plan:
        """Show a version, get approval if it has new writes, and return it with the user's edits."""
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
        covered = [step for step in writes if self._is_fixed(step, plan) and not step.for_each]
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
        assert tool is not None
        evidence, args = self._scope.state.knowledge.evidence, step.args or {}
        sources = trace_call(evidence, tool.spec, args)
        return {"step": step.id, "tool": step.tool, "args": args, "sources": [to_data(each) for each in sources]}

    def _is_fixed(self, step: Step, plan: Plan) -> bool:
        args, own = args_of(step, self._scope), {ITEM} if step.for_each is not None else set()
        return args is not None and set(referenced([args, step.for_each])) <= own | plan.inputs.keys()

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
        """Ask the user for the values that no step could look up and that an approval cannot just mark."""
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


class PlanExecutor:
    """Runs the versions of one plan. A later version keeps the results of finished steps, and may refer to them.

    ```python
    executor = run.executor(task)
    await executor.run(plan)
    if executor.failed:
        raise executor.failure()
    return executor.output
    ```
    """

    def __init__(self, scope: Scope, task: str, *, common_knowledge: bool) -> None:
        self._scope = scope
        self._execution = Scheduler(scope, task, "plan", reasoning_only=common_knowledge)
        self._review = Review(self._execution)
        self._rejected: tuple[Plan, str] | None = None
        """The latest version and the user's reason, if they rejected it with one."""

    def problems(self, plan: Plan) -> list[str]:
        """Why a plan cannot run, in words for the model that wrote it."""
        finished = [report.step.id for report in self._execution.progress if report.state == "done"]
        if problems := plan_problems(plan, self._scope.setup.tools, self._scope.strategies, finished):
            return [str(problem) for problem in problems[:10]]
        if plan.inputs:  # Or a model could pass its guesses off as settings.
            return ['Leave "inputs" out, and write each value where it is used.']
        return []

    def guesses(self, plan: Plan) -> list[tuple[str, Any]]:
        """The values of a plan that trace to nothing, each with its step's id. The user would be asked for them."""
        if self._execution.reasoning_only or self._scope.setup.guards.provenance != "ask":
            return []
        return guessed_values(plan, self._scope.setup.tools, self._scope.state.knowledge.evidence)

    def is_new(self, plan: Plan) -> bool:
        """Whether a later version would try something else, other than a write that the user has struck out."""
        execution = self._execution
        if self._review.restores_struck_write(plan):
            return False
        if self._rejected:
            return [*map(action, plan.steps)] != [*map(action, self._rejected[0].steps)]
        earlier = [action(report.step) for report in execution.progress]
        if any(action(step) not in earlier for step in execution.remaining(plan)):
            return True
        # After a result that was only unexpected, going on regardless is a decision too.
        return self.failed and all(report.state == "done" for report in execution.troubles)

    async def run(self, plan: Plan) -> None:
        """Run every step that can run. A plan with `problems` raises `PlanError`; a step's failure raises nothing."""
        execution, review = self._execution, self._review
        shown = self._scope.state.view.plans.get(self._scope.path)
        is_replay = shown is not None and len(shown.versions) > review.version  # Its tools may have changed since.
        if not (is_replay or self._is_the_users(plan)) and (problems := self.problems(plan)):
            raise PlanError(" ".join(problems))
        is_first, proposed, self._rejected = not review.version, plan, None
        if is_first:
            execution.author = "code" if self._is_the_users(plan) else "plan"
        reason = " ".join(f"{report.step.id}: {report.error}" for report in execution.troubles) or plan.goal
        try:
            plan = await (review.settle(plan) if is_first else review.settle(execution.continued_by(plan), reason))
        except Objection as objection:
            self._rejected = proposed, str(objection)
            return
        except Rejected as rejection:
            if is_first:
                raise
            failure = self.failure(str(rejection))
            raise Rejected(str(failure), output=failure.output) from rejection
        await execution.run(plan, review.approved_steps(plan))

    @property
    def results(self) -> dict[str, Any]:
        """What became of each step, under a label that says what it did: the `results` of `run.prompt`."""
        execution = self._execution
        results = describe_steps(execution.progress) | dict.fromkeys(sorted(execution.not_due), "skipped: not needed")
        if self._rejected:
            results["The user rejected this plan, so none of it ran"] = self._rejected[0].to_dict()["steps"]
            results["The user said"] = self._rejected[1]
        return results

    @property
    def failed(self) -> bool:
        """Whether a step failed, or gave a result that the plan did not expect, or the user said why not to run it."""
        return bool(self._execution.troubles or self._rejected)

    @property
    def declined(self) -> bool:
        """Whether it failed only because the user said no, with no reason that another plan could meet."""
        answers = [event for event in self._scope.state.events if isinstance(event, QuestionAnswered)]
        if any(answered.reason and answered.key.startswith(self._scope.path) for answered in answers):
            return False
        return self.failed and all(report.code == "refused" for report in self._execution.troubles)

    @property
    def output(self) -> Any:
        """The plan's `output`, filled in, or `None` if the answer has to be written from the results."""
        execution, scope = self._execution, self._scope
        if execution.plan.output is None:
            return None
        if self._misstates_an_edit():
            return self._what_ran() if execution.author == "code" else None
        skipped = dict.fromkeys(execution.not_due, "(skipped)") if execution.author == "code" else {}
        try:
            output = resolve(execution.plan.output, {**plain(execution.results), **skipped})
        except PlanError as error:
            if execution.author == "code":
                raise Incomplete(str(error)) from error
            return None  # The model misjudged the shape of a result, and can still answer from it.
        is_final = scope.depth == 0 and scope.state.started.output_schema is None
        return as_text(output) if is_final or output is None else output

    def failure(self, words: str = "") -> Incomplete:
        """The error to raise on giving up: these words, and a report of what was tried and found."""
        execution, state = self._execution, self._scope.state
        failures = [state.say("step_failed", step=report.step.id, why=report.error) for report in execution.troubles]
        if skipped := [report.step.id for report in execution.progress if report.state == "pending"]:
            failures.append(state.say("step_skipped", steps=", ".join(skipped)))
        if self._rejected:
            failures.append(f"{state.say('plan_rejected')} {self._rejected[1]}")
        reason = " ".join(failures) or words
        kind = (
            Rejected if self._rejected or any(report.code == "refused" for report in execution.troubles) else Incomplete
        )
        account = partial_report(state, reason, state.say("step_remedy"), under=self._scope.path)
        return kind(reason, output=f"{words}\n\n{account}".strip())

    def _calls(self) -> list[CallView]:
        return [call for key, call in self._scope.state.view.calls.items() if key.startswith(f"{self._scope.path}/")]

    def _misstates_an_edit(self) -> bool:
        """Whether the plan's `output` may be wrong, since its own words were written before the user edited a call."""
        plan = self._execution.plan
        has_words = any(REFERENCE.sub("", text).strip() for text in strings_in(plan.output))
        is_own = (
            has_words or not isinstance(plan.output, str) or not plan.inputs.keys().isdisjoint(referenced(plan.output))
        )
        return is_own and (self._review.output_is_stale or any(call.proposed is not None for call in self._calls()))

    def _what_ran(self) -> str:
        return "\n".join(
            self._scope.state.say(
                "ran_as_edited", call=describe_call(call.tool, call.args), result=clip(as_text(call.value), 500)
            )
            if call.proposed is not None
            else f"{describe_call(call.tool, call.args)}: {clip(as_text(call.value), 500)}"
            for call in self._calls()
            if not call.error
        )

    def _is_the_users(self, plan: Plan) -> bool:
        """Whether it is the run's `plan=`, whose values are the user's own."""
        given = self._scope.state.started.plan
        return given is not None and self._scope.depth == 0 and Plan.parse(given) == plan
