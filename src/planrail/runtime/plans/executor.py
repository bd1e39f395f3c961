"""`PlanExecutor`: checks a plan, has it approved and runs it, and then any later version of it."""

from typing import Any

from planrail._json import as_text
from planrail.errors import Incomplete, PlanError, Rejected
from planrail.plans import Plan, resolve
from planrail.runtime.account import give_account
from planrail.runtime.plans.checks import guessed_values, plan_problems
from planrail.runtime.plans.execution import Execution, action, describe_steps
from planrail.runtime.plans.review import Review
from planrail.runtime.scope import Scope
from planrail.tools.arithmetic import plain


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
        self._execution = Execution(scope, task, "plan", reasoning_only=common_knowledge)
        self._review = Review(self._execution)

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
        if not review.version:
            execution.author = "code" if self._is_the_users(plan) else "plan"
            plan = await review.pass_through(plan)
        else:
            reason = " ".join(f"{report.step.id}: {report.error}" for report in execution.troubles) or plan.goal
            try:
                plan = await review.pass_through(execution.continued_by(plan), reason)
            except Rejected as rejection:
                failure = self.failure(str(rejection))
                raise Rejected(str(failure), output=failure.output) from rejection
        await execution.run(plan, review.approved_steps(plan))

    @property
    def results(self) -> dict[str, Any]:
        """What became of each step, under a label that says what it did: the `results` of `run.prompt`."""
        execution = self._execution
        return describe_steps(execution.progress) | dict.fromkeys(sorted(execution.not_due), "skipped: not needed")

    @property
    def failed(self) -> bool:
        """Whether a step failed, or gave a result that the plan did not expect."""
        return bool(self._execution.troubles)

    @property
    def declined(self) -> bool:
        """Whether it failed only because the user said no."""
        return self.failed and all(report.code == "refused" for report in self._execution.troubles)

    @property
    def output(self) -> Any:
        """The plan's `output`, filled in, or `None` if the answer has to be written from the results."""
        execution, scope = self._execution, self._scope
        if execution.plan.output is None:
            return None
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
        """The error to raise on giving up: these words, and an account of what was tried and found."""
        execution, state = self._execution, self._scope.state
        failures = [state.say("step_failed", step=report.step.id, why=report.error) for report in execution.troubles]
        if skipped := [report.step.id for report in execution.progress if report.state == "pending"]:
            failures.append(state.say("step_skipped", steps=", ".join(skipped)))
        reason = " ".join(failures) or words
        kind = Rejected if any(report.code == "refused" for report in execution.troubles) else Incomplete
        account = give_account(state, reason, state.say("step_remedy"), under=self._scope.path)
        return kind(reason, output=f"{words}\n\n{account}".strip())

    def _is_the_users(self, plan: Plan) -> bool:
        """Whether it is the run's `plan=`, whose values are the user's own."""
        given = self._scope.state.started.plan
        return given is not None and self._scope.depth == 0 and Plan.parse(given) == plan
