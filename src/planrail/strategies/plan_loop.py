"""Plan-and-execute: plan, approve, run, plan again where that can help, and answer."""

from typing import Any

from planrail._json import as_text
from planrail.errors import Incomplete, PlanError
from planrail.events import StrategyChosen
from planrail.messages import ModelReply, ModelRequest, ToolSpec
from planrail.plans import Plan, holds_plan, resolve
from planrail.runtime.account import give_account
from planrail.runtime.model_calls import call_model
from planrail.runtime.offers import relevant_tools
from planrail.runtime.run import Run, conversation, scope_of
from planrail.runtime.scope import Scope
from planrail.runtime.signals import Rejected
from planrail.runtime.values import Author
from planrail.strategies import prompts
from planrail.strategies.execution import Execution, action
from planrail.strategies.framing import frame
from planrail.strategies.json_notation import ProseOnly, describe_progress
from planrail.strategies.notation import Answer
from planrail.strategies.plan_review import Review
from planrail.strategies.planning import Mode, decide
from planrail.strategies.react_loop import final_text, react_instead
from planrail.tools.arithmetic import plain


async def plan(run: Run, task: str) -> Any:
    """Write a plan, then run it. A step whose arguments are bound costs no model call."""
    return await _plan_and_follow(scope_of(run).child("plan"), task, "plan")


async def solve(run: Run, task: str) -> Any:
    """Plan-and-Solve, for reasoning with no outside facts: the model lays out the arithmetic, the runtime does it."""
    return await _plan_and_follow(scope_of(run).child("solve"), task, "solve")


async def _plan_and_follow(scope: Scope, task: str, mode: Mode) -> Any:
    decision = (await decide(scope, task, mode)).decision
    if isinstance(decision, Plan):
        return await follow(scope, task, decision, mode=mode)
    if isinstance(decision, Answer):
        return decision.text
    await scope.emit(StrategyChosen(strategy="react", reason=decision.reason))
    return await react_instead(scope, task)


async def follow(scope: Scope, task: str, first: Plan, *, author: Author = "plan", mode: Mode = "plan") -> Any:
    """Run a checked plan to its answer. The user's own plan (`author="code"`) is never planned again."""
    execution = Execution(scope, task, author, reasoning_only=mode == "solve")
    review = Review(execution)
    replans = scope.state.budget.limits.replans if author == "plan" else 0
    current = await review.pass_through(first)
    while True:
        await execution.run(current, review.approved_steps(current))
        reply = None
        if not execution.troubles:
            if (output := _output(execution, current)) is not None:
                return output
            reply = await _write_answer(execution, may_replan=replans > 0)
            if not (replans and holds_plan(reply.message.content)):
                return await final_text(scope, reply)
        elif not replans or not _worth_replanning(execution):
            raise _admission(execution)

        replans -= 1
        progress = execution.progress
        decision = (await decide(scope, task, mode, previous=current, progress=progress, reply=reply)).decision
        if (
            isinstance(decision, Plan)
            and _goes_another_way(execution, decision)
            and not review.restores_struck_write(decision)
        ):
            reason = " ".join(f"{report.step.id}: {report.error}" for report in execution.troubles)
            try:
                current = await review.pass_through(execution.continued_by(decision), reason or decision.goal)
            except Rejected as rejection:
                raise _admission(execution, str(rejection), Rejected) from rejection
        elif execution.troubles:
            raise _admission(execution, decision.text if isinstance(decision, Answer) else "")
        else:
            return await final_text(scope, await _write_answer(execution, may_replan=False))


def _worth_replanning(execution: Execution) -> bool:
    return any(report.code != "refused" for report in execution.troubles)


def _goes_another_way(execution: Execution, new: Plan) -> bool:
    earlier = [action(report.step) for report in execution.progress]
    if any(action(step) not in earlier for step in execution.remaining(new)):
        return True
    # After a result that was only unexpected, going on regardless is a decision too.
    return bool(execution.troubles) and all(report.state == "done" for report in execution.troubles)


def _output(execution: Execution, current: Plan) -> Any:
    if current.output is None:
        return None
    skipped = dict.fromkeys(execution.not_due, "(skipped)") if execution.author == "code" else {}
    try:
        output = resolve(current.output, {**plain(execution.results), **skipped})
    except PlanError as error:
        if execution.author == "code":
            raise Incomplete(str(error)) from error
        return None  # The model misjudged the shape of a result, and can still answer from it.
    is_final = execution.scope.depth == 0 and execution.scope.state.started.output_schema is None
    return as_text(output) if is_final or output is None else output


async def _write_answer(execution: Execution, *, may_replan: bool) -> ModelReply:
    scope = execution.scope
    results = describe_progress(execution.progress, 2 * scope.setup.result_chars)
    parts = [frame(scope, execution.task), f"Results:\n{results}"]
    if execution.not_due:
        parts.append(f"Skipped, because their condition was false: {', '.join(sorted(execution.not_due))}")
    if may_replan and (tools := relevant_tools(scope, execution.task)):
        parts += [prompts.MAY_REPLAN, "Tools: " + ", ".join(_signature(spec) for spec in tools)]
    request = ModelRequest(messages=conversation(scope, prompts.ANSWER, "\n\n".join(parts)), purpose="answer")
    return await call_model(scope, request, speak=ProseOnly)


def _signature(spec: ToolSpec) -> str:
    return f"{spec.name}({', '.join(spec.parameters.get('properties', {}))})"


def _admission(execution: Execution, words: str = "", kind: type[Incomplete] = Incomplete) -> Incomplete:
    state = execution.scope.state
    failures = [state.say("step_failed", step=report.step.id, why=report.error) for report in execution.troubles]
    if skipped := [report.step.id for report in execution.progress if report.state == "pending"]:
        failures.append(state.say("step_skipped", steps=", ".join(skipped)))
    reason = " ".join(failures) or words
    if any(report.code == "refused" for report in execution.troubles):
        kind = Rejected
    account = give_account(state, reason, state.say("step_remedy"), under=execution.scope.path)
    return kind(reason, output=f"{words}\n\n{account}".strip())
