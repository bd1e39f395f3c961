"""`Agent`: a model, tools and a strategy, wired to the runtime."""

import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from os import PathLike
from typing import Any, TypedDict, Unpack

from planrail import strategies as builtin
from planrail._json import jsonable
from planrail.errors import PlanError, ToolError, UsageError
from planrail.events import RunStarted
from planrail.journal import Journal, open_journal
from planrail.messages import ChatModel, Document, Effect, Image, Planner, attachments
from planrail.models import Model, default_model
from planrail.planners import BuiltinPlanner, TaggedPlanner
from planrail.plans import Plan, fill_in
from planrail.results import Result
from planrail.runtime.blocking import blocking
from planrail.runtime.driver import Driver, Job, Outcome
from planrail.runtime.observers import OnEvent
from planrail.runtime.outputs import OutputType
from planrail.runtime.own_tools import OWN_TOOLS
from planrail.runtime.run import Run, Strategy, scope_of
from planrail.runtime.scope import Scope, Setup, settled
from planrail.runtime.session import earlier_ids
from planrail.runtime.settings import Guards, Limits
from planrail.runtime.state import Ask
from planrail.strategies.concluding import conclude
from planrail.strategies.plan_checks import plan_problems
from planrail.strategies.plan_loop import follow
from planrail.tools import Tool, ToolSource, tool
from planrail.tools.registry import Registry

MAX_TASK_CHARS = 1_000_000

_STRATEGY_VERSION = 1
"""Of the built-in strategies. It goes up when the keys of their effects change, and the old code then stays."""
_STRATEGIES: dict[str, Strategy] = {
    each.__name__: each for each in (builtin.auto, builtin.react, builtin.plan, builtin.decompose, builtin.solve)
}


PlanSource = Plan | Mapping[str, Any] | list[Any] | str


class MoreOptions(TypedDict, total=False):
    images: Sequence[Image | str | PathLike[str]]
    documents: Sequence[Document | str | PathLike[str]]
    strategy: str | None
    review_plan: bool
    launch: Mapping[str, Any] | None


class Agent:
    """A model with tools, on a runtime that enforces limits and guards and keeps a journal.

    ```python
    agent = Agent("qwen:qwen-plus", tools=[get_unit_price])
    result = agent.run_sync("What do 50 roses cost?")
    ```

    `tools` takes functions, `Tool`s, other agents and MCP servers. `planning_model` plans in place of `model`.
    `strategies` names strategies of your own, which a run or a plan's step can then choose.
    """

    def __init__(
        self,
        model: str | ChatModel | None = None,
        *,
        tools: Iterable[Any] = (),
        instructions: str = "",
        strategy: str | Strategy = "auto",
        planner: str | Planner | None = None,
        limits: Limits | None = None,
        journal: str | PathLike[str] | Journal | None = None,
        name: str | None = None,
        description: str = "",
        guards: Guards | None = None,
        planning_model: str | ChatModel | None = None,
        strategies: Mapping[str, Strategy] | None = None,
    ) -> None:
        self.model = _as_model(model) or default_model()
        self.tools = list(_flatten([tools or ()]))
        self.instructions = instructions
        self.strategy = strategy
        self.planner = _as_planner(planner)
        self.limits = limits or Limits()
        self.journal = open_journal(journal)
        self.name = name
        self.description = description
        self.guards = guards or Guards()
        self.planning_model = _as_model(planning_model)
        self.strategies = dict(strategies or {})
        self._names_model = model is not None
        self._registry = Registry(each for each in self.tools if isinstance(each, Tool))
        self._label(strategy)

    def replace(self, **changes: Any) -> "Agent":
        """A copy with other values for these arguments of the constructor."""
        settings = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        settings["model"] = self.model if self._names_model else None
        return Agent(**settings | changes)

    async def list_tools(self) -> list[Tool]:
        """Every tool, with those of MCP servers."""
        return list(await self._load_tools())

    async def run(
        self,
        task: str,
        *,
        id: str | None = None,
        session: str | None = None,
        plan: PlanSource | None = None,
        output: Any = str,
        ask: Ask | None = None,
        on_event: OnEvent | None = None,
        **options: Unpack[MoreOptions],
    ) -> Result:
        """Run a task until it ends, or has a question that `ask` does not answer. `submit` explains the options."""
        run_id = await self.submit(task, id=id, session=session, plan=plan, output=output, **options)
        return await self.resume(run_id, ask=ask, on_event=on_event, output=output)

    async def submit(
        self,
        task: str,
        *,
        id: str | None = None,
        session: str | None = None,
        plan: PlanSource | None = None,
        output: Any = str,
        images: Sequence[Image | str | PathLike[str]] = (),
        documents: Sequence[Document | str | PathLike[str]] = (),
        strategy: str | None = None,
        review_plan: bool = False,
        launch: Mapping[str, Any] | None = None,
    ) -> str:
        """Store a run without starting it, and return the id that `resume` takes.

        `session` names a conversation to continue. `plan` runs in place of any planning. `output` is the answer's
        type. `review_plan` puts even a plan with no write to the user. `launch` is JSON to keep with the run.
        """
        own_plan = None if plan is None else await self._checked(Plan.parse(plan))
        if own_plan and not task:
            task = fill_in(own_plan.goal, own_plan.inputs) or "Run the plan."
        if not isinstance(task, str) or not task.strip():
            raise UsageError("The task is empty or is not text. Say in words what the agent should do.")
        if len(task) > MAX_TASK_CHARS:
            raise UsageError(f"The task is over {MAX_TASK_CHARS:,} characters. Have a tool read the long text instead.")
        typed = None if output is str else OutputType(output)
        started = RunStarted(
            run_id=secrets.token_hex(6) if id is None else id,
            task=jsonable(task),
            now=datetime.now().astimezone().isoformat(timespec="seconds"),
            agent=self.name,
            model=self.model.name,
            strategy=self._label("plan" if own_plan else strategy or self.strategy),
            instructions=self.instructions,
            session=session,
            earlier=await earlier_ids(self.journal, session),
            images=attachments(Image, images),
            documents=attachments(Document, documents),
            plan=own_plan.to_dict() if own_plan else None,
            output_schema=typed.schema if typed else None,
            output_type=typed.name if typed else "",
            review_plan=review_plan,
            launch=jsonable(dict(launch or {})),
        )
        await self.journal._create(started)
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
        driver = Driver(
            journal=self.journal, limits=self.limits, prepare=self._prepare, ask=ask, on_event=on_event, output=output
        )
        return await driver.drive(id, answers or {}, force=force)

    run_sync = blocking(run)
    resume_sync = blocking(resume)

    def as_tool(self) -> Tool:
        """This agent as a tool of another, within whose run, limits and journal it then works."""
        if not self.name:
            raise UsageError("An agent that serves as a tool needs a name. Give it one: Agent(..., name='researcher').")
        only_reads = all(isinstance(each, Tool) and each.effect == "read" for each in self.tools)
        description = self.description or f"Hand a task to the agent {self.name}, and get its answer."
        effect: Effect | None = "read" if only_reads else None
        return tool(self._delegate, name=self.name, description=description, effect=effect, free=("task",))

    async def _delegate(self, run: Run, task: str) -> Any:
        """
        Args:
            task: The whole task, with every fact that it needs.
        """
        caller = scope_of(run)
        if caller.depth >= caller.state.budget.limits.depth:
            raise ToolError("Agents are nested too deeply. Do this task without another agent.", code="too_deep")
        setup = await self._setup(caller.setup.task, self.model if self._names_model else caller.setup.model)
        caller.state.knowledge.evidence.add_instructions(self.instructions)
        scope = caller.nested("agent", setup=setup)
        work = settled(self._find_strategy(self._label(self.strategy))(Run(scope), task))
        outcome = await conclude(scope, work, None, by_model=isinstance(self.strategy, str))
        for finding in outcome.findings:  # Its answer is about to count as a tool's result.
            await scope.state.report(scope.path, finding)
        if outcome.shortfall:
            raise ToolError(str(outcome.output), code="incomplete")
        return outcome.output

    async def _load_tools(self) -> Registry:
        if len(self._registry) == len(self.tools):
            return self._registry
        groups = [[each] if isinstance(each, Tool) else await each.list_tools() for each in self.tools]
        return Registry(each for group in groups for each in group)

    async def _checked(self, plan: Plan) -> Plan:
        if problems := plan_problems(plan, await self._load_tools(), [*_STRATEGIES, *self.strategies]):
            raise PlanError(" ".join(map(str, problems[:10])), step=problems[0].step)
        return plan

    def _label(self, strategy: str | Strategy) -> str:
        """How the journal names a strategy: `react@1`, or a name of the user's."""
        name = strategy if isinstance(strategy, str) else getattr(strategy, "__name__", "workflow")
        if isinstance(strategy, str) and name in self.strategies:
            return name
        if name in _STRATEGIES and strategy in (name, _STRATEGIES[name]):
            return f"{name}@{_STRATEGY_VERSION}"
        if not callable(strategy):
            names = ", ".join([*_STRATEGIES, *self.strategies])
            raise UsageError(f"There is no strategy {strategy!r}. Use one of {names}, or an async function.")
        return name

    def _find_strategy(self, label: str) -> Strategy:
        name, _, version = label.partition("@")
        if version == str(_STRATEGY_VERSION) and name in _STRATEGIES:
            return _STRATEGIES[name]
        if version:
            raise UsageError(f"The run was made by the strategy {label}, which this Planrail lacks. Upgrade Planrail.")
        found = self.strategies.get(name, self.strategy)
        if isinstance(found, str):
            raise UsageError(f"The run was made by the strategy '{name}'. Resume it with an agent that has that one.")
        return found

    async def _setup(self, task: str, model: ChatModel) -> Setup:
        return Setup(
            name=self.name or "",
            model=model,
            planning_model=self.planning_model or model,
            planner=self.planner,
            tools=await self._load_tools(),
            own_tools=OWN_TOOLS,
            instructions=self.instructions,
            guards=self.guards,
            strategies={**_STRATEGIES, **self.strategies},
            task=task,
        )

    async def _prepare(self, started: RunStarted) -> tuple[Setup, Job]:
        strategy = self._find_strategy(started.strategy)

        async def work(scope: Scope) -> Any:
            if started.plan is not None:
                return await follow(scope.child("plan"), started.task, Plan.parse(started.plan), author="code")
            return await settled(strategy(Run(scope), started.task))

        async def job(scope: Scope, output: OutputType | None) -> Outcome:
            return await conclude(scope, work(scope), output, by_model="@" in started.strategy and not started.plan)

        setup = await self._setup(started.task, self.model)
        return replace(setup, images=started.images, documents=started.documents), job


def _as_model(model: str | ChatModel | None) -> ChatModel | None:
    if model is not None and not isinstance(model, str) and not hasattr(model, "complete"):
        raise UsageError(f"A {type(model).__name__} is not a model. Give a name such as 'qwen:qwen-plus', or a Model.")
    return Model(model) if isinstance(model, str) else model


def _as_planner(planner: str | Planner | None) -> Planner | None:
    if planner in ("tagged", "builtin"):
        return TaggedPlanner() if planner == "tagged" else BuiltinPlanner()
    if isinstance(planner, str) or not (
        planner is None or (hasattr(planner, "prepare") and hasattr(planner, "process"))
    ):
        raise UsageError(f"{planner!r} is no planner. Use 'tagged', 'builtin', or an object with prepare and process.")
    return planner


def _flatten(entries: Iterable[Any]) -> Iterator[Tool | ToolSource]:
    for entry in entries:
        if isinstance(entry, Agent):
            yield entry.as_tool()
        elif isinstance(entry, Tool | ToolSource):
            yield entry
        elif callable(entry):
            yield tool(entry)
        elif isinstance(entry, Iterable) and not isinstance(entry, str | bytes | Mapping):
            yield from _flatten(entry)
        else:
            raise UsageError(f"{entry!r} is not a tool. Give a function, a Tool, an Agent or an MCP server.")
