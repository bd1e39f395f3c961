"""The default: one loop, in which any turn may answer, call tools, run a program or split the task.

Its system prompt and its tools never change, so that an endpoint's cache serves all but the newest messages.
"""

import re
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from planrail._json import dumps
from planrail._prompts import GO_ON
from planrail.conversation import describe_call
from planrail.messages import Message
from planrail.plans import Plan
from planrail.results import ProgramResult
from planrail.runtime.run import Run
from planrail.runtime.versions import uses_the_loop
from planrail.sandbox.blocks import marked_program
from planrail.strategies.auto_prompt import first_request
from planrail.strategies.choose_once import choose_once
from planrail.strategies.plan import brief_planner, follow
from planrail.strategies.planning import (
    DirectAnswer,
    Explore,
    PlanningDecision,
    ProgramReply,
    Split,
    announce,
    decide,
    is_for_the_strategy,
    read_any,
    read_reply,
)
from planrail.strategies.program import CUT_OFF, ends_inside_code, output_of
from planrail.strategies.subtasks import Divide, Node

if TYPE_CHECKING:
    from planrail.runtime.run import Sandbox

_START_OF_SPLIT = re.compile(r'\{\s*"reason"\s*:\s*"[^"]*(?:$|"\s*,\s*"subtasks")')

_PROGRAM_NOT_RUN = "The program did not run, because the same reply made tool calls. Send it alone if you need it."
_NO_SPLIT = "The task cannot be split. Do it yourself."
_AFTER_SUBTASKS = "The subtasks have ended with those results, which the user has not seen. Answer from them."


async def auto(run: Run, task: str) -> Any:
    """Answer, call tools or run programs, turn by turn, and split a task that is too large."""
    run = run.child("auto")
    return await attempt(run, task, lambda split: Node(run.child("decompose"), task, attempt).solve(split))


async def attempt(run: Run, task: str, divide: Divide) -> Any:
    """Do a task, or a subtask. `divide` carries out the parts into which the model may split it."""
    if done := await run.try_routines(task):
        return done.answer
    if not await uses_the_loop(run):
        return await choose_once(run, task, divide)
    async with AsyncExitStack() as resources:
        return await _Loop(run, task, divide, resources).work()


class _Loop:
    """One conversation, which only grows."""

    def __init__(self, run: Run, task: str, divide: Divide, resources: AsyncExitStack) -> None:
        self._run = run
        self._task = task
        self._divide = divide
        self._resources = resources
        self._opening = first_request(run, task)
        self._messages = list(self._opening.messages)
        self._sandbox: Sandbox | None = None
        self._found: dict[str, str] = {}
        """What calls and programs gave, by label, for the subtasks or the plan that may follow."""
        self._has_begun = False
        self._is_planners_turn = True
        self._may_split = run.depth < run.limits.depth
        self._may_plan = True

    async def work(self) -> Any:
        while True:
            match await self._decide():
                case DirectAnswer(text):
                    await self._choose("answer")
                    return text
                case Explore(reason, Message(calls=[_, *_]) as said):
                    await self._choose("react", reason)
                    await self._call_tools(said)
                case ProgramReply(reply) if not ends_inside_code(reply):
                    await self._choose("program")
                    if (result := await self._run_program(reply.message)).answered:
                        return result.answer
                case Split(subtasks=[_, *_]) as split if self._may_split:
                    return await self._split(split)
                case Plan() as plan:
                    return await self._follow(plan)
                case unusable:
                    self._send_back(unusable)

    async def _decide(self) -> PlanningDecision:
        run = self._run
        request = replace(self._opening, messages=list(self._messages))
        reply = await run.request(request, planning=self._is_planners_turn, hide=self._is_hidden)
        if decision := read_reply(run, reply):
            return decision
        # It is a JSON plan. One that nobody asked for is followed too, unless work has begun which it might repeat.
        if self._may_plan and (run.wants_review or not self._has_begun):
            self._may_plan = False
            return await decide(run, self._task, run.executor(self._task), request, partial(read_any, run), reply)
        return Explore(begun=reply.message)

    def _is_hidden(self, text: str) -> bool:
        """Whether text is not for the user. A reply that streams is judged before its end."""
        is_open_split = bool(_START_OF_SPLIT.search(text)) and text.count("{") > text.count("}")
        return is_open_split or is_for_the_strategy(self._run, text)

    async def _choose(self, strategy: str, reason: str = "") -> None:
        """Tell the user how the work begins."""
        if not self._has_begun:
            self._has_begun = True
            await announce(self._run, strategy, reason)

    async def _call_tools(self, said: Message) -> None:
        results = await self._run.calls(said.calls)
        self._messages += [said, *results]
        if marked_program(said.content):
            self._messages.append(Message("user", _PROGRAM_NOT_RUN))
        for call, result in zip(said.calls, results, strict=True):
            self._note(describe_call(call.name, call.args), result.content)
        self._is_planners_turn = False

    async def _run_program(self, said: Message) -> ProgramResult:
        self._sandbox = self._sandbox or await self._resources.enter_async_context(self._run.sandbox())
        source = marked_program(said.content) or ""
        result = await self._sandbox.run(source)
        self._messages += [said, output_of(result)]
        self._note(f"The program {dumps(source)}", result.output)
        self._is_planners_turn = True
        return result

    def _note(self, label: str, result: str) -> None:
        self._found[f"Done before ({len(self._found) + 1}): {label}"] = result

    async def _split(self, split: Split) -> Any:
        async def go_on(results: dict[str, Any]) -> Any:
            told = self._run.prompt(self._task, results=results, ending=_AFTER_SUBTASKS)[-1].content
            self._messages += [split.said, Message("user", told if results else _NO_SPLIT)]
            return await self.work()

        self._has_begun = True
        self._may_split = False
        self._may_plan = False
        self._is_planners_turn = False
        await announce(self._run, "decompose", split.reason)
        return await self._divide(replace(split, found=self._found, go_on=go_on))

    async def _follow(self, plan: Plan) -> Any:
        await announce(self._run, "plan")
        run = self._run.child("plan")
        run.inputs.update(self._found)
        return await follow(run, self._task, run.executor(self._task), plan, brief_planner(run, self._task))

    def _send_back(self, unusable: ProgramReply | Split | Explore) -> None:
        match unusable:
            case ProgramReply(reply):
                said = reply.message
                why = CUT_OFF
            case Split(said=said):
                why = _NO_SPLIT
            case Explore(reason, begun):
                said = begun or Message("assistant")
                why = f"{reason} {GO_ON}".strip()
        self._messages += self._run.send_back(said, why)
