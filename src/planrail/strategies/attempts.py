"""One call that both chooses how to handle a task and takes the first step."""

from typing import Any

from planrail.events import StrategyChosen
from planrail.plans import Plan
from planrail.runtime.offers import Offer
from planrail.runtime.scope import Scope
from planrail.strategies.notation import Answer, Explore, Split
from planrail.strategies.plan_loop import follow
from planrail.strategies.planning import decide
from planrail.strategies.react_loop import converse, final_text, react_instead


async def attempt(scope: Scope, task: str) -> Any:
    """The task's result, or a `Split` if the model finds it too big and there is depth left for that."""
    decided = await decide(scope, task, "auto")

    async def choose(strategy: str, reason: str) -> None:
        await scope.emit(StrategyChosen(strategy=strategy, reason=reason or scope.state.say(f"chose_{strategy}")))

    match decided.decision:
        case Answer(text):
            await choose("answer", "")
            await final_text(scope, decided.reply)
            return text
        case Plan() as plan:
            await choose("plan", "")
            return await follow(scope.child("plan"), task, plan)
        case Split(reason) as split if scope.depth < scope.state.budget.limits.depth:
            await choose("decompose", reason)
            return split
        case Explore(reason, opening) if opening is not None:
            await choose("react", reason)
            return await converse(
                scope, decided.request.messages, Offer(scope, [*decided.request.tools]), decided.reply, planned=True
            )
        case other:
            await choose("react", other.reason)
            return await react_instead(scope, task)
