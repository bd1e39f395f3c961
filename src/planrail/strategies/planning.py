"""Gets a decision from the planning model: ask, read, check, and send a bad plan back a bounded number of times."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from planrail.errors import PlanError
from planrail.messages import ModelReply, ModelRequest
from planrail.plans import Plan
from planrail.runtime.model_calls import call_model
from planrail.runtime.offers import Offer, relevant_tools
from planrail.runtime.scope import Scope
from planrail.strategies.framing import background, mentions_dates, read_clock
from planrail.strategies.json_notation import JsonNotation, ProseOnly
from planrail.strategies.notation import Answer, Brief, Decision, Explore, Notation, Rejection, Split, StepReport
from planrail.strategies.plan_checks import plan_problems

Mode = Literal["auto", "plan", "solve"]


@dataclass(frozen=True)
class Decided:
    decision: Decision
    request: ModelRequest
    reply: ModelReply


async def decide(
    scope: Scope,
    task: str,
    mode: Mode,
    *,
    previous: Plan | None = None,
    progress: Sequence[StepReport] = (),
    reply: ModelReply | None = None,
) -> Decided:
    """A plan that passed its checks, or another decision. With no usable plan after the repairs, it is `Explore`.

    `reply` is a first reply that the model has already given.
    """
    if previous is None and mode != "solve":
        await read_clock(scope)
    notation, brief = JsonNotation(), replace(_brief(scope, task, mode), previous=previous, progress=progress)
    usable: Decided | None = None
    speak = ProseOnly if mode == "auto" else False
    for _ in range(scope.state.budget.limits.repairs + 1):
        request = notation.request(brief)
        reply = reply or await call_model(scope, request, model=scope.setup.planning_model, speak=speak)
        if reply.message.calls and mode == "auto":
            # A planner's sections are part of the reply's text, which then also holds their tags.
            reason = " ".join(text for _, text in reply.thoughts if text in reply.message.content)
            return Decided(Explore(reason or reply.message.content.strip(), reply.message), request, reply)
        if reply.message.calls:  # It wants to call tools, although none was offered.
            return usable or Decided(Explore(""), request, reply)
        # Recorded, because a resume knows more than this moment did and might judge otherwise.
        verdict = await scope.record("planrail:verdict", partial(_judge, scope, notation, brief, reply))
        if "problems" not in verdict:
            decided = Decided(_decision(verdict, reply), request, reply)
            if not isinstance(decided.decision, Plan):
                return usable or decided
            usable = decided
        rejection = Rejection(reply.message.content, verdict.get("problems") or verdict.get("doubts", []))
        if not rejection.problems or rejection in brief.rejections:
            break
        brief, reply = replace(brief, rejections=[*brief.rejections, rejection]), None
    reason = f"No usable plan: {' '.join(rejection.problems)}"
    return usable or Decided(Explore(reason), request, ModelReply(request.messages[-1]))


def nestable(scope: Scope) -> list[str]:
    return list(scope.setup.strategies) if scope.depth < scope.state.budget.limits.depth else []


def _brief(scope: Scope, task: str, mode: Mode) -> Brief:
    state, setup = scope.state, scope.setup
    may_call = mode == "auto"
    return Brief(
        task=task,
        mode=mode,
        tools=[] if mode == "solve" else Offer.for_task(scope, task).specs if may_call else relevant_tools(scope, task),
        now=state.knowledge.evidence.now or state.now,
        evidence=state.knowledge.evidence,
        instructions=setup.instructions,
        context=background(scope, task),
        history=setup.history,
        images=setup.images,
        documents=setup.documents,
        calls_left=state.budget.model_calls_left,
        strategies=nestable(scope),
        mentions_dates=mentions_dates(scope),
        traces_values=setup.guards.provenance == "ask",
    )


def _judge(scope: Scope, notation: Notation, brief: Brief, reply: ModelReply) -> dict[str, Any]:
    try:
        decision = notation.read(reply.message, brief)
    except PlanError as error:
        return {"problems": [str(error)]}
    match decision:
        case Plan():
            finished = [report.step.id for report in brief.progress if report.state == "done"]
            if problems := plan_problems(decision, scope.setup.tools, nestable(scope), finished):
                return {"problems": [str(problem) for problem in problems[:10]]}
            if decision.inputs:  # Or a model could pass its guesses off as the user's settings.
                return {"problems": ['Leave "inputs" out, and write each value where it is used.']}
            return {"plan": decision.to_dict(), "doubts": notation.doubts(decision, brief)}
        case Answer(text):
            return {} if text == reply.message.content.strip() else {"answer": text}
        case Explore(reason):
            return {"explore": reason}
        case Split(reason, subtasks):
            return {"split": reason, "subtasks": subtasks}


def _decision(verdict: dict[str, Any], reply: ModelReply) -> Decision:
    if "plan" in verdict:
        return Plan.parse(verdict["plan"])
    if "split" in verdict:
        return Split(verdict["split"], verdict["subtasks"])
    if "explore" in verdict:
        return Explore(verdict["explore"])
    return (
        Explore("", reply.message) if reply.unfinished else Answer(verdict.get("answer", reply.message.content.strip()))
    )
