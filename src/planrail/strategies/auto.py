"""The default: one call both chooses how to handle a task and takes the first step."""

from functools import partial
from typing import Any

from planrail._phrases import phrase
from planrail._prompts import GO_ON, RULES
from planrail._text import is_chinese
from planrail.events import StrategyChosen
from planrail.messages import Message, ModelReply, ModelRequest
from planrail.plans import Plan
from planrail.runtime.run import Run
from planrail.sandbox.blocks import marked_program
from planrail.sandbox.stubs import describe_returns
from planrail.strategies.plan import brief_planner, follow
from planrail.strategies.planning import (
    PLAN_FORMAT,
    Answer,
    Decision,
    Explore,
    Program,
    Split,
    decide,
    is_for_the_strategy,
    nestable,
    split_in,
)
from planrail.strategies.program import PYTHON, ProgramPrompt, write_programs
from planrail.strategies.react import converse
from planrail.strategies.small_model import SmallModelPrompt
from planrail.strategies.subtasks import Node

AUTO = f"""\
In your first reply, choose how to handle the request:
1. It needs no tool: answer it, in whatever form the user asks for.
2. You must read one result to choose the next call: say why in a sentence, and call tools until you can answer.
3. It has several large parts: reply only with \
{{"reason": "...", "subtasks": [{{"id": "a", "task": "...", "after": []}}]}}
4. Results must be searched, filtered, counted, summed or acted on one by one, and code can do that: reply only with \
a Python program, in a block that opens with ```python run. Such a block is executed, so code that the user wants to \
see goes in a plain ```python block.
{PYTHON}
5. The calls are known in advance, and their results need no searching (the best choice when it fits): reply only \
with a plan in JSON:
{PLAN_FORMAT}
{RULES}"""


async def auto(run: Run, task: str) -> Any:
    """One call answers, writes a plan or a program, starts calling tools or splits the task."""
    run = run.child("auto")
    outcome = await attempt(run, task)
    return await Node(run.child("decompose"), task, attempt).solve(outcome) if isinstance(outcome, Split) else outcome


async def attempt(run: Run, task: str) -> Any:
    """The task's result, or a `Split` if the model finds it too big and there is depth left for that."""

    async def choose(strategy: str, reason: str = "") -> None:
        reason = reason or phrase(f"chose_{strategy}", is_chinese(run.task))
        await run.emit(StrategyChosen(strategy=strategy, reason=reason))

    if done := await run.try_routines(task):
        return done.answer
    # Programs suit a small model best, so it chooses only between one and an answer. Shown the routines that it has
    # just found not to fit, it would take the nearest.
    small = SmallModelPrompt.prepare(run, task, run.tools_for(task, routines=False)) if run.takes_grammar else None
    request = small.request([]) if small else _first_request(run, task)
    is_plan = partial(is_for_the_strategy, run)
    decision = await decide(run, task, run.executor(task), request, partial(_read, run))
    if small and isinstance(decision, Answer):
        checked = await small.checked(run, [], ModelReply(Message("assistant", decision.text)))
        decision = Program(checked) if marked_program(checked.message.content) else decision
    match decision:
        case Answer(text):
            await choose("answer")
            return text
        case Plan() as plan:
            await choose("plan")
            run = run.child("plan")
            return await follow(run, task, run.executor(task), plan, brief_planner(run, task))
        case Program(reply):
            await choose("program")
            prompt = small or ProgramPrompt(run, task, marked=True)
            return await write_programs(run.child("program"), prompt, reply)
        case Split(reason) as split if run.depth < run.limits.depth:
            await choose("decompose", reason)
            return split
        case Explore(reason, Message() as said):
            await choose("react", reason)
            results = await run.calls(said.calls) if said.calls else [Message("user", GO_ON)]
            return await converse(run, task, said, *results, hide=is_plan)
        case other:
            await choose("react", other.reason)
            return await converse(run.child("react"), task, hide=is_plan)


def _first_request(run: Run, task: str) -> ModelRequest:
    tools = run.tools_for(task)
    returns = describe_returns(run.tools, tools)
    role = "\n\n".join(filter(None, [AUTO, nestable(run), returns and f"What the tools return:\n{returns}"]))
    return ModelRequest(messages=run.prompt(task, role), tools=tools)


def _read(run: Run, text: str) -> Decision:
    if marked_program(text):
        return Program()
    if is_for_the_strategy(run, text):
        return split_in(run, text) or Plan.parse(text)
    return Answer(text) if text else Explore()
