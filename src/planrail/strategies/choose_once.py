"""Version 1 of `auto`, in which the first reply settles how the rest of the task is done.

A small model works this way, and chooses only between an answer and programs. So does a run that version 1 stored.
"""

from functools import partial
from typing import Any

from planrail._prompts import GO_ON
from planrail.messages import Message, ModelReply, ModelRequest
from planrail.plans import Plan
from planrail.runtime.run import Run
from planrail.sandbox.blocks import marked_program
from planrail.strategies.plan import brief_planner, follow
from planrail.strategies.planning import (
    DirectAnswer,
    Explore,
    ProgramReply,
    Split,
    announce,
    decide,
    is_for_the_strategy,
    read_any,
)
from planrail.strategies.program import ProgramPrompt, write_programs
from planrail.strategies.react import converse
from planrail.strategies.small_model import SmallModelPrompt
from planrail.strategies.subtasks import Divide


async def choose_once(run: Run, task: str, divide: Divide) -> Any:
    # Shown the routines that it has just found not to fit, a small model would take the nearest.
    small = SmallModelPrompt.prepare(run, task, run.tools_for(task, routines=False)) if run.takes_grammar else None
    # Any other model's first reply is in the journal, so its request only says which calls were on offer.
    request = small.request([]) if small else ModelRequest(messages=run.prompt(task), tools=run.tools_for(task))
    is_plan = partial(is_for_the_strategy, run)
    decision = await decide(run, task, run.executor(task), request, partial(read_any, run))
    if small and isinstance(decision, DirectAnswer):
        checked = await small.checked(run, [], ModelReply(Message("assistant", decision.text)))
        decision = ProgramReply(checked) if marked_program(checked.message.content) else decision
    match decision:
        case DirectAnswer(text):
            await announce(run, "answer")
            return text
        case Plan() as plan:
            await announce(run, "plan")
            run = run.child("plan")
            return await follow(run, task, run.executor(task), plan, brief_planner(run, task))
        case ProgramReply(reply):
            await announce(run, "program")
            prompt = small or ProgramPrompt(run, task, marked=True)
            return await write_programs(run.child("program"), prompt, reply)
        case Split(reason) as split if run.depth < run.limits.depth:
            await announce(run, "decompose", reason)
            return await divide(split)
        case Explore(reason, Message() as said):
            await announce(run, "react", reason)
            results = await run.calls(said.calls) if said.calls else [Message("user", GO_ON)]
            return await converse(run, task, said, *results, hide=is_plan)
        case other:
            await announce(run, "react", other.reason)
            return await converse(run.child("react"), task, hide=is_plan)
