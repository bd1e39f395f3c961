"""One agent at work in a run, which may be another agent's."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from planrail.errors import Incomplete, UsageError, Waiting
from planrail.messages import ChatModel
from planrail.routines.library import Library
from planrail.runtime.briefing import brief
from planrail.runtime.conclusion import Outcome, conclude
from planrail.runtime.concurrency import maybe_await
from planrail.runtime.equipment import Equipment
from planrail.runtime.outputs import OutputType
from planrail.runtime.programs.pinning import as_pinned, pin_named
from planrail.runtime.run import Run, Strategy
from planrail.runtime.scope import Scope, Setup
from planrail.runtime.speakers import Transferred, transfer_made
from planrail.skills.library import Skills


class Member(Protocol):
    """What the runtime needs of an `Agent`."""

    name: str | None
    description: str
    model: ChatModel
    _names_model: bool
    memory: bool
    _skills: Skills | None
    _equipment: Equipment

    @property
    def instructions(self) -> Any: ...

    @property
    def strategy(self) -> str | Strategy: ...

    @property
    def strategies(self) -> Mapping[str, Strategy]: ...

    @property
    def handoffs(self) -> Sequence["Member"]: ...

    def _label(self, strategy: str | Strategy) -> str: ...

    def _find_strategy(self, label: str) -> Strategy: ...

    async def _setup(self, task: str, model: ChatModel, routines: Library) -> Setup: ...


async def guest_setup(agent: Member, host: Scope) -> Setup:
    """The setup of an agent that works in another's run. With no model of its own it uses the other's.

    The other's `before_call` checks hold for its calls too, or handing work over would be a way round them.
    """
    model = agent.model if agent._names_model else host.setup.model
    routines = as_pinned(agent._equipment.library, host.log.events, agent.name or "")
    setup = await agent._setup(host.setup.task, model, routines)
    host.evidence.add_instructions(setup.instructions)
    inherited = host.setup.guards.before_call
    own = [check for check in setup.guards.before_call if check not in inherited]
    guards = replace(setup.guards, before_call=(*inherited, *own))
    return replace(setup, guards=guards, context=host.setup.context, user=host.setup.user, is_guest=True)


async def work_as(
    agent: Member, scope: Scope, task: str, strategy: Strategy, output: OutputType | None, *, by_model: bool
) -> Outcome:
    """Run a strategy to its checked answer. Raises `Transferred` if the agent hands over instead."""

    async def work() -> Any:
        if not scope.setup.is_nested:
            await scope.outcomes.settle_orphans(scope.setup.find_tool)
        await _compute_instructions(agent, scope)
        await brief(scope, agent._skills, has_memory=agent.memory)
        try:
            draft = await maybe_await(strategy(Run(scope), task))
        except Incomplete:
            if not transfer_made(scope.log, scope.setup.speaker):
                raise
        if transfer_made(scope.log, scope.setup.speaker):
            raise Transferred
        return draft

    pin = partial(pin_named, scope)
    scope.asking.before_pause.append(pin)
    try:
        return await conclude(scope, work(), output, by_model=by_model)
    except Waiting:
        await pin()
        raise
    finally:
        scope.asking.before_pause.remove(pin)


async def _compute_instructions(agent: Member, scope: Scope) -> None:
    if not callable(write := agent.instructions):
        return
    own = scope.child("instructions")

    async def compute() -> str:
        text = await maybe_await(await asyncio.to_thread(write, Run(own)))
        if not isinstance(text, str):
            raise UsageError(f"The instructions function returned a {type(text).__name__}. Have it return text.")
        return text

    scope.setup = replace(scope.setup, instructions=await own.record("planrail:instructions", compute))
    scope.evidence.add_instructions(scope.setup.instructions)
