"""`Agent`: a model, tools and a strategy, wired to the runtime."""

import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from planrail._json import from_data, jsonable
from planrail._threads import blocking
from planrail.errors import PlanError, ToolError, ToolsUnavailable, UsageError
from planrail.events import Event, RunStarted
from planrail.histories import read_messages
from planrail.journal import Journal, open_journal
from planrail.language.dates import impossible_clock
from planrail.language.zones import ZonedTools, clock_reading, zone_setting
from planrail.messages import ChatModel, Document, Effect, Image, Message, Planner, attachments
from planrail.models import Model, default_model
from planrail.plans import Plan, fill_in
from planrail.results import Result
from planrail.routines.library import Library
from planrail.runtime.asking import Ask
from planrail.runtime.conclusion import Outcome
from planrail.runtime.context import load_context, store_context
from planrail.runtime.driver import Driver, Job
from planrail.runtime.equipment import Equipment
from planrail.runtime.limits import Guards, Limits
from planrail.runtime.listeners import Drafts, OnEvent, RunStream, cancelling
from planrail.runtime.memory import MEMORY_TOOLS, erase_deleted
from planrail.runtime.nesting import delegate
from planrail.runtime.outputs import OutputType
from planrail.runtime.own_tools import OWN_TOOLS
from planrail.runtime.plans.checks import plan_problems, require_no_spellings, resolve_spellings
from planrail.runtime.programs.pinning import as_pinned
from planrail.runtime.run import Run, Strategy, scope_of
from planrail.runtime.scope import Scope, Setup
from planrail.runtime.skills import skill_tools
from planrail.runtime.team import Team, route_to, transfers_of
from planrail.runtime.undo.jobs import run_that_undoes, undo_other_run
from planrail.runtime.undo.overlaps import ToolsByOwner
from planrail.skills.library import SkillPaths, Skills
from planrail.strategies.plan import follow
from planrail.tools import Tool, ToolSource, tool
from planrail.tools.langchain import is_langchain_tool, is_langchain_toolkit
from planrail.tools.registry import Registry
from planrail.wiring.options import as_model, as_planner, check_call, check_options, check_types
from planrail.wiring.strategy_labels import BUILT_IN, find_strategy, label_of

if TYPE_CHECKING:
    from planrail.learning.teacher import Routine

MAX_TASK_CHARS = 1_000_000


PlanSource = Plan | Mapping[str, Any] | list[Any] | str


Instructions = str | Callable[[Run], str | Awaitable[str]]


class MoreOptions(TypedDict, total=False):
    context: Any
    history: Iterable[Message | Mapping[str, Any]] | None
    images: Sequence[Image | str | PathLike[str]]
    documents: Sequence[Document | str | PathLike[str]]
    strategy: str | None
    review_plan: bool
    atomic: bool
    launch: Mapping[str, Any] | None


class Agent:
    """A model with tools, on a runtime that enforces limits and guards and keeps a journal.

    ```python
    agent = Agent("qwen:qwen-plus", tools=[get_unit_price])
    result = agent.run_sync("What do 50 roses cost?")
    ```

    `tools` takes functions, `Tool`s, other agents and MCP servers. `planning_model` plans in place of `model`.
    `instructions` may be a function of the `Run`, which is called once a run and recorded.
    `strategies` names strategies of your own, which a run or a plan's step can then choose.
    `handoffs` are agents to which it can hand the conversation. They answer the user themselves, and can hand it back.
    `routines` is a `.py` file or a folder of reviewed functions over the tools, such as those that `learn` gives.
    `skills` is a folder of Agent Skills. With `memory`, the agent can save facts for the same user's later runs.
    `timezone`, such as "Asia/Shanghai", is the zone of the date that models, programs, guards and the toolbox go by.
    """

    def __init__(
        self,
        model: str | ChatModel | None = None,
        *,
        tools: Iterable[Any] = (),
        instructions: Instructions = "",
        strategy: str | Strategy = "auto",
        planner: str | Planner | None = None,
        limits: Limits | None = None,
        journal: str | PathLike[str] | Journal | None = None,
        name: str | None = None,
        description: str = "",
        guards: Guards | None = None,
        planning_model: str | ChatModel | None = None,
        strategies: Mapping[str, Strategy] | None = None,
        routines: str | PathLike[str] | None = None,
        handoffs: Iterable["Agent"] = (),
        skills: SkillPaths | None = None,
        memory: bool = False,
        timezone: str | None = None,
    ) -> None:
        check_types(instructions=instructions, limits=limits, guards=guards, journal=journal, strategies=strategies)
        check_types(name=name, description=description, routines=routines, skills=skills, memory=memory)
        check_types(timezone=timezone)
        if callable(instructions):
            check_call("instructions", instructions, "run")
        elif statement := impossible_clock(instructions or ""):
            raise UsageError(f"The instructions say {statement!r}, but there is no such day. Correct the date.")
        if not isinstance(strategy, str):
            check_call("strategy", strategy, "run", "task")
        for label, each in (strategies or {}).items():
            check_call(f"strategies[{label!r}]", each, "run", "task")
        self.model = as_model("model", model) or default_model()
        self.tools = list(_flatten([tools or ()]))
        self.instructions = instructions or ""
        self.strategy = strategy
        self.planner = as_planner(planner)
        self.limits = limits or Limits()
        self.journal = open_journal(journal)
        self.name = name
        self.description = description
        self.guards = guards or Guards()
        self.planning_model = as_model("planning_model", planning_model)
        self.strategies = dict(strategies or {})
        self._names_model = model is not None
        self.handoffs = _as_handoffs(handoffs)
        self._team = Team(self)
        self.skills = skills
        self._skills = None if skills is None or skills in ([], ()) else Skills(skills)
        self.memory = memory
        self.timezone = str(zone_setting(timezone)) if timezone and timezone.strip() else None
        sources = [*self.tools, *transfers_of(self)]
        sources += skill_tools(self._skills) if self._skills else ()
        sources += MEMORY_TOOLS if memory else ()
        self._equipment = Equipment(sources)
        self._label(strategy)
        self.routines = routines
        self._load_routines()

    def replace(self, **changes: Any) -> "Agent":
        """A copy with other values for these arguments of the constructor."""
        settings = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        settings["model"] = self.model if self._names_model else None
        return Agent(**settings | changes)

    async def list_tools(self) -> list[Tool]:
        """Every tool, with those of MCP servers, and then each routine."""
        return list(await self._equipment.all_tools())

    async def run(
        self,
        task: str,
        *,
        id: str | None = None,
        session: str | None = None,
        user: str | None = None,
        plan: PlanSource | None = None,
        output: Any = str,
        ask: Ask | None = None,
        on_event: OnEvent | None = None,
        **options: Unpack[MoreOptions],
    ) -> Result:
        """Run a task until it ends, or has a question that `ask` does not answer. `submit` explains the options."""
        check_types(ask=ask, on_event=on_event)
        check_options(options, Agent.submit, "ask", "on_event")
        run_id = await self.submit(task, id=id, session=session, user=user, plan=plan, output=output, **options)
        return await self.resume(run_id, ask=ask, on_event=on_event, output=output)

    @asynccontextmanager
    async def stream(
        self,
        task: str,
        *,
        id: str | None = None,
        session: str | None = None,
        user: str | None = None,
        plan: PlanSource | None = None,
        output: Any = str,
        ask: Ask | None = None,
        on_event: OnEvent | None = None,
        **options: Unpack[MoreOptions],
    ) -> AsyncIterator[RunStream]:
        """Like `run`, but gives the events as they happen. Leaving the block before the end cancels the run.

        ```python
        async with agent.stream("What do 50 roses cost?") as stream:
            async for event in stream:
                print(event.type)
        print(stream.result.output)
        ```
        """
        check_types(ask=ask, on_event=on_event)
        check_options(options, Agent.submit, "ask", "on_event")
        run_id = await self.submit(task, id=id, session=session, user=user, plan=plan, output=output, **options)
        stream = RunStream(run_id, lambda hear: self.resume(run_id, ask=ask, on_event=hear, output=output), on_event)
        async with cancelling(stream, self.journal):
            yield stream

    async def submit(
        self,
        task: str,
        *,
        id: str | None = None,
        session: str | None = None,
        user: str | None = None,
        plan: PlanSource | None = None,
        output: Any = str,
        context: Any = None,
        history: Iterable[Message | Mapping[str, Any]] | None = None,
        images: Sequence[Image | str | PathLike[str]] = (),
        documents: Sequence[Document | str | PathLike[str]] = (),
        strategy: str | None = None,
        review_plan: bool = False,
        atomic: bool = False,
        launch: Mapping[str, Any] | None = None,
    ) -> str:
        """Store a run without starting it, and return the id that `resume` takes.

        `session` names a conversation to continue. `plan` runs in place of any planning. `output` is the answer's
        type. `review_plan` puts even a plan with no write to the user. `launch` is JSON to keep with the run.
        `user` says whose run it is. A session belongs to the user who began it, and no other can continue it.
        `context` is for tools and instructions to read as `run.context`. `history` gives earlier turns from elsewhere.
        With `atomic`, the run's writes are undone if it ends partial, failed or cancelled.
        """
        check_types(atomic=atomic, user=user)
        check_types(id=id, session=session, strategy=strategy, review_plan=review_plan, launch=launch)
        stored_context, context_type = store_context(context)
        own_plan = None if plan is None else await self._checked(Plan.parse(plan))
        if own_plan and not task:
            task = fill_in(own_plan.goal, own_plan.inputs) or "Run the plan."
        if not isinstance(task, str) or not task.strip():
            raise UsageError("The task is empty or is not text. Say in words what the agent should do.")
        if len(task) > MAX_TASK_CHARS:
            raise UsageError(f"The task is over {MAX_TASK_CHARS:,} characters. Have a tool read the long text instead.")
        typed = None if output is str else OutputType(output)
        timezone = self._timezone_of_runs
        started = RunStarted(
            run_id=secrets.token_hex(6) if id is None else id,
            task=jsonable(task),
            now=clock_reading(timezone),
            timezone=timezone,
            agent=self.name,
            model=self.model.name,
            strategy=self._label("plan" if own_plan else strategy or self.strategy),
            instructions=self._fixed_instructions,
            session=session,
            user=user,
            history=from_data(
                tuple[Message, ...], jsonable(read_messages([] if history is None else history, "history"))
            ),
            context=jsonable(stored_context),
            context_type=context_type,
            images=attachments(Image, images),
            documents=attachments(Document, documents),
            plan=own_plan.to_dict() if own_plan else None,
            output_schema=typed.schema if typed else None,
            output_type=typed.name if typed else "",
            review_plan=review_plan,
            atomic=atomic,
            key_scheme=3,
            launch=jsonable(dict(launch or {})),
        )
        await self.journal.store.create(started)
        return started.run_id

    async def resume(
        self,
        id: str,
        *,
        answers: Mapping[str, Any] | None = None,
        ask: Ask | None = None,
        on_event: OnEvent | None = None,
        output: Any = None,
        force: bool = False,
    ) -> Result:
        """Go on with a run that waits, crashed, failed or was cancelled, in any process. Nothing done is done again.

        `output` gives the answer's type where this process cannot find it. `force` takes over from a live process.
        """
        check_types(id=id, answers=answers, ask=ask, on_event=on_event, force=force)
        driver = replace(self._driver(ask, on_event), output=output)
        result = await driver.drive(id, answers or {}, force=force)
        if driver.state:
            await erase_deleted(driver.state)
        if result.status == "waiting" and driver.is_atomic:
            self.journal.store.waiting_agents[id] = self
        else:
            self.journal.store.waiting_agents.pop(id, None)
        return result

    async def steer(self, run_id: str, text: str) -> None:
        """Add the user's words to a run, from any process. No further write starts before the model has seen them.

        Open approvals are withdrawn, and a run that waited for them goes on with `resume`. Raises `RunConflict` if
        the run has ended.
        """
        check_types(id=run_id)
        await self.journal.store.steer(run_id, text)

    async def undo(self, run_id: str, *, ask: Ask | None = None, on_event: OnEvent | None = None) -> Result:
        """Reverse a run's writes, latest first, after one approval. The result says what could not be reversed.

        The undo is a run of its own, so one that waits is answered with `resume`. Calling this again goes on with it,
        or tries again what it could not undo.
        """
        check_types(id=run_id, ask=ask, on_event=on_event)
        return await self.resume(await run_that_undoes(self.journal, run_id), ask=ask, on_event=on_event)

    async def learn(self, run_id: str) -> "Routine":
        """Have the planning model turn a completed run into a routine, which is checked against what the run did.

        No tool is called and nothing is saved. Read the routine's `source`, and then `save` it.
        """
        from planrail.learning.recording import load_recording
        from planrail.learning.teacher import teach

        check_types(id=run_id)
        recording = await load_recording(self.journal, run_id)
        routine = await teach(
            self.planning_model or self.model, recording, await self._equipment.plain_tools(), self._equipment.library
        )
        return replace(routine, _on_save=self._load_routines)

    run_sync = blocking(run)
    learn_sync = blocking(learn)
    resume_sync = blocking(resume)
    steer_sync = blocking(steer)
    undo_sync = blocking(undo)

    def as_tool(self) -> Tool:
        """This agent as a tool of another, within whose run, limits and journal it then works."""
        if not self.name:
            raise UsageError("An agent that serves as a tool needs a name. Give it one: Agent(..., name='researcher').")
        description = self.description or f"Hand a task to the agent {self.name}, and get its answer."
        effect: Effect | None = "read" if self._only_reads else None
        nested = tool(self._delegate, name=self.name, description=description, effect=effect, free=("task",))
        return replace(nested, nested=True)

    async def _delegate(self, run: Run, task: str) -> Any:
        """
        Args:
            task: The whole task, with every fact that it needs.
        """
        return await delegate(self, self._team, scope_of(run), task)

    async def _take_over(self, run: Run, task: str) -> None:
        """This agent as a branch of `route`."""
        route_to(self, scope_of(run))

    @property
    def _only_reads(self) -> bool:
        tools = [each for agent in self._team.members for each in agent._equipment.sources]
        return all(isinstance(each, Tool) and each.effect == "read" for each in tools)

    @property
    def _timezone_of_runs(self) -> str | None:
        """The agent's own, else the one that its toolbox was given, else that of the environment."""
        if self.timezone:
            return self.timezone
        owners = (getattr(each.fn, "__self__", None) for each in self.tools if isinstance(each, Tool))
        zones = (owner.zone for owner in owners if isinstance(owner, ZonedTools) and owner.zone)
        zone = next(zones, None) or zone_setting(None)
        return str(zone) if zone else None

    @property
    def _fixed_instructions(self) -> str:
        return self.instructions if isinstance(self.instructions, str) else ""

    def _load_routines(self) -> None:
        self._equipment.load_routines(self.routines)

    async def _tools_by_owner(self, owner: str = "") -> ToolsByOwner:
        found: dict[tuple[str, str], Tool] = {}
        for member in self._team.members:
            name = owner if member is self else member.name or ""
            for each in await member._equipment.plain_tools():
                found[name, each.name] = each
                if isinstance(agent := getattr(each.fn, "__self__", None), Agent):
                    found |= await agent._tools_by_owner(agent.name or "")
        return found

    def _driver(self, ask: Ask | None, on_event: OnEvent | None) -> Driver:
        return Driver(
            journal=self.journal,
            limits=self.limits,
            prepare=self._prepare,
            tools_by_owner=self._tools_by_owner,
            ask=ask,
            on_event=on_event and Drafts(on_event),
        )

    async def _checked(self, plan: Plan) -> Plan:
        try:
            tools = await self._equipment.all_tools()
        except ToolError as error:  # A server is down. The plan is checked again before it runs.
            require_no_spellings(plan, error.message)
            return plan
        plan = resolve_spellings(plan, tools)
        if problems := plan_problems(plan, tools, [*BUILT_IN, *self.strategies]):
            raise PlanError(" ".join(map(str, problems[:10])), step=problems[0].step)
        return plan

    def _label(self, strategy: str | Strategy) -> str:
        return label_of(strategy, self.strategies)

    def _find_strategy(self, label: str) -> Strategy:
        return find_strategy(label, self.strategies, self.strategy)

    async def _setup(self, task: str, model: ChatModel, routines: Library) -> Setup:
        tools = await self._equipment.plain_tools()
        for each in (model, self.planning_model):
            if isinstance(each, Model):  # Prompts are sized before the first call, and alike on a resume.
                await each.served_window()
        return self._setup_with(tools, task, model, routines)

    def _setup_with(self, tools: Registry, task: str, model: ChatModel, routines: Library) -> Setup:
        return Setup(
            routines=routines,
            plain_tools=tools,
            name=self.name or "",
            model=model,
            planning_model=self.planning_model or model,
            planner=self.planner,
            tools=self._equipment.join(tools, routines),
            own_tools=OWN_TOOLS,
            instructions=self._fixed_instructions,
            guards=self.guards,
            strategies={**BUILT_IN, **self.strategies},
            make_run=Run,
            task=task,
        )

    async def _prepare_undo(self, started: RunStarted) -> tuple[Setup, Job]:
        tools = await self._tools_by_owner()
        setup = await self._setup(started.task, self.model, Library())
        setup = replace(setup, context=load_context(started), user=started.user)
        return setup, lambda scope, _: undo_other_run(scope, tools)

    async def _prepare(self, events: Sequence[Event]) -> tuple[Setup, Job]:
        started = events[0]
        assert isinstance(started, RunStarted)
        try:
            return await (self._prepare_undo(started) if started.undoes else self._prepare_run(started, events))
        except ToolError as error:
            return self._prepare_failure(started, ToolsUnavailable(error.message))

    def _prepare_failure(self, started: RunStarted, error: ToolsUnavailable) -> tuple[Setup, Job]:
        """The run then ends as it does when its model is down: it keeps its answers, and can be resumed."""

        async def fail(scope: Scope, output: OutputType | None) -> Outcome:
            raise error

        setup = self._setup_with(Registry(), started.task, self.model, Library())
        return replace(setup, context=load_context(started), user=started.user), fail

    async def _prepare_run(self, started: RunStarted, events: Sequence[Event]) -> tuple[Setup, Job]:
        self._find_strategy(started.strategy)  # If it is missing, the run is left as it is.

        async def follow_given(run: Run, task: str) -> Any:
            assert started.plan is not None
            run = run.child("plan")
            return await follow(run, task, run.executor(task), Plan.parse(started.plan), None)

        async def job(scope: Scope, output: OutputType | None) -> Outcome:
            given = None if started.plan is None else follow_given
            return await self._team.answer(scope, started.task, started.strategy, output, given=given)

        setup = await self._setup(started.task, self.model, as_pinned(self._equipment.library, events))
        return replace(
            setup,
            context=load_context(started),
            user=started.user,
            others_untrusted=await self._team.others_untrusted(started),
            output_schema=started.output_schema,
            images=started.images,
            documents=started.documents,
        ), job


def _as_handoffs(handoffs: Any) -> tuple[Agent, ...]:
    listed = tuple(handoffs or ()) if isinstance(handoffs, Iterable | None) else (None,)
    if not all(isinstance(each, Agent) for each in listed):
        raise UsageError("handoffs= takes a list of Agents. A function or a remote agent goes in tools=.")
    return listed


def _flatten(entries: Iterable[Any]) -> Iterator[Tool | ToolSource]:
    for entry in entries:
        if isinstance(entry, Agent):
            yield entry.as_tool()
        elif isinstance(entry, Tool | ToolSource):
            yield entry
        elif callable(entry) or is_langchain_tool(entry):
            yield tool(entry)
        elif is_langchain_toolkit(entry):
            yield from _flatten(entry.get_tools())
        elif isinstance(entry, Iterable) and not isinstance(entry, str | bytes | Mapping):
            yield from _flatten(entry)
        else:
            raise UsageError(f"{entry!r} in tools= is not a tool. Give a function, a Tool, an Agent or an MCP server.")
