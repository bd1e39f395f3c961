"""`PlanExecutor`: checks a plan, has it approved and runs it, and then any later version of it."""

from typing import Any

from planrail import _keys
from planrail._json import as_text, strings_in
from planrail._text import clip
from planrail.conversation import describe_call
from planrail.errors import Incomplete, PlanError, Rejected
from planrail.events import QuestionAnswered
from planrail.plans import REFERENCE, Plan, referenced, resolve
from planrail.results import CallView
from planrail.routines.direct import only_calls_a_routine
from planrail.runtime.endings import calls_under, partial_report, rejection_report
from planrail.runtime.plans.checks import guessed_values, plan_problems
from planrail.runtime.plans.fillings import fillings_of
from planrail.runtime.plans.review import Objection, Review
from planrail.runtime.plans.scheduler import Scheduler, action, describe_steps
from planrail.runtime.scope import Scope
from planrail.runtime.steering import STEERED
from planrail.runtime.writes.approval import Withdrawn
from planrail.tools.expressions import plain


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
        self._withdrawn: Plan | None = None
        """The latest version, if a steer withdrew its approval."""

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
        return guessed_values(plan, self._scope.setup.tools, self._scope.evidence)

    def is_new(self, plan: Plan) -> bool:
        """Whether a later version would try something else, other than a write that the user has struck out."""
        execution = self._execution
        if self._review.restores_struck_write(plan):
            return False
        if self.steered:
            return bool(execution.remaining(plan))
        if self._rejected:
            return [*map(action, plan.steps)] != [*map(action, self._rejected[0].steps)]
        earlier = [action(report.step) for report in execution.progress if report.step.id not in execution.held]
        if any(action(step) not in earlier for step in execution.remaining(plan)):
            return True
        # After a result that was only unexpected, going on regardless is a decision too.
        return self.failed and all(report.state == "done" for report in execution.troubles)

    async def run(self, plan: Plan) -> None:
        """Run every step that can run. A plan with `problems` raises `PlanError`; a step's failure raises nothing."""
        execution = self._execution
        review = self._review
        shown = self._scope.view.plans.get(self._scope.path)
        is_replay = shown is not None and len(shown.versions) > review.version  # Its tools may have changed since.
        if not (is_replay or self._is_the_users(plan)) and (problems := self.problems(plan)):
            raise PlanError(" ".join(problems))
        is_first = not review.version
        proposed = plan
        self._rejected = None
        if self._withdrawn or execution.unheard:
            review.forget_consent()
        self._withdrawn = None
        execution.unheard = False
        if is_first:
            execution.author = "code" if self._is_the_users(plan) else "plan"
        reason = " ".join(f"{report.step.id}: {report.error}" for report in execution.troubles) or plan.goal
        try:
            plan = await (review.settle(plan) if is_first else review.settle(execution.continued_by(plan), reason))
        except Objection as objection:
            self._rejected = proposed, str(objection)
            return
        except Withdrawn:
            self._withdrawn = proposed
            return
        except Rejected as rejection:
            if is_first:
                raise
            failure = self.failure(str(rejection))
            raise Rejected(str(failure), output=failure.output, answer="") from rejection
        await execution.run(plan, review.approved_steps(plan))

    @property
    def results(self) -> dict[str, Any]:
        """What became of each step, under a label that says what it did: the `results` of `run.prompt`."""
        execution = self._execution
        results = describe_steps(execution.progress) | dict.fromkeys(sorted(execution.not_due), "skipped: not needed")
        if execution.held:
            results["These writes were held back, as the user declined a step before them"] = sorted(execution.held)
        if self._withdrawn:
            results["The user sent a new message, so none of this plan ran"] = self._withdrawn.to_dict()["steps"]
        if self._rejected:
            results["The user rejected this plan, so none of it ran"] = self._rejected[0].to_dict()["steps"]
            results["The user said"] = self._rejected[1]
        return results

    @property
    def failed(self) -> bool:
        """Whether a step failed, or gave a result that the plan did not expect, or the user said why not to run it."""
        return bool(self._execution.troubles or self._rejected or self.steered)

    @property
    def steered(self) -> bool:
        """Whether it stopped short because the user has said more. Its planner must hear that before it can go on."""
        execution = self._execution
        is_unfinished = any(report.state != "done" for report in execution.progress)
        return self._withdrawn is not None or (execution.unheard and is_unfinished)

    @property
    def declined(self) -> bool:
        """Whether it failed only because the user said no, with no reason that another plan could meet.

        Where that held later writes back, the model must hear it and say whether they are still right.
        """
        if self._execution.held or self.steered:
            return False
        answers = [event for event in self._scope.log.events if isinstance(event, QuestionAnswered)]
        if any(answered.reason and _keys.is_inside(answered.key, self._scope.path) for answered in answers):
            return False
        return self.failed and all(report.code == "refused" for report in self._execution.troubles)

    @property
    def output(self) -> Any:
        """The plan's `output`, filled in, or `None` if the answer has to be written from the results."""
        execution = self._execution
        scope = self._scope
        if execution.plan.output is None or (execution.unheard and execution.author == "plan"):
            return None
        if self._misstates_an_edit():
            return self._what_ran() if execution.author == "code" else None
        skipped = dict.fromkeys(execution.not_due, "(skipped)") if execution.author == "code" else {}
        results = {**plain(execution.results), **skipped}
        try:
            output = resolve(execution.plan.output, results)
        except PlanError as error:
            if execution.author == "code":
                raise Incomplete(str(error)) from error
            return None  # The model misjudged the shape of a result, and can still answer from it.
        text = as_text(output)
        scope.evidence.filled_in = (text, tuple(fillings_of(execution.plan, results, text)))
        is_final = scope.depth == 0 and scope.started.output_schema is None
        return text if is_final or output is None else output

    def failure(self, words: str = "") -> Incomplete:
        """The error to raise on giving up: these words, and a report of what was tried and found."""
        execution = self._execution
        scope = self._scope
        # Whoever ran a routine directly has seen no plan, so the routine's own words say all.
        is_a_routine = execution.author == "code" and only_calls_a_routine(execution.plan.to_dict())
        failures = [
            report.refusal
            or (report.error if is_a_routine else scope.say("step_failed", step=report.step.id, why=report.error))
            for report in execution.troubles
        ]
        if skipped := [report.step.id for report in execution.progress if report.state == "pending"]:
            failures.append(scope.say("step_skipped", steps=", ".join(skipped)))
        if self._rejected:
            failures.append(f"{scope.say('plan_rejected')} {self._rejected[1]}")
        if self.steered:
            failures.insert(0, scope.say("steer_stopped"))
        reason = " ".join(failures) or words
        is_the_users_wish = self.steered or any(report.code == "refused" for report in execution.troubles)
        kind = Rejected if self._rejected or is_the_users_wish else Incomplete
        if kind is Rejected and all(report.refusal or report.code == STEERED for report in execution.troubles):
            account = rejection_report(scope.say, calls_under(scope.view, scope.path), reason)
        elif is_a_routine:
            account = reason
        else:
            account = partial_report(scope.say, calls_under(scope.view, scope.path), reason, scope.say("step_remedy"))
        return kind(reason, output=f"{words}\n\n{account}".strip(), answer=words.strip())

    def _calls(self) -> list[CallView]:
        return [call for key, call in self._scope.view.calls.items() if _keys.is_inside(key, self._scope.path)]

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
            self._scope.say(
                "ran_as_edited", call=describe_call(call.tool, call.args), result=clip(as_text(call.value), 500)
            )
            if call.proposed is not None
            else f"{describe_call(call.tool, call.args)}: {clip(as_text(call.value), 500)}"
            for call in self._calls()
            if not call.error
        )

    def _is_the_users(self, plan: Plan) -> bool:
        """Whether it is the run's `plan=`, whose values are the user's own."""
        given = self._scope.started.plan
        return given is not None and self._scope.depth == 0 and Plan.parse(given) == plan
