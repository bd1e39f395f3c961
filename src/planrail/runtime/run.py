"""`Run`: everything that a strategy can do."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from datetime import datetime
from inspect import Parameter, signature
from typing import TYPE_CHECKING, Any, TypeVar, overload

from planrail._json import jsonable
from planrail._prompts import RULES
from planrail._secrets import error_message
from planrail._text import clip
from planrail.errors import ToolError, UsageError, Waiting
from planrail.events import StrategyChosen, SubtaskChanged, Thought, TodosChanged, ValueRecorded
from planrail.histories import read_messages
from planrail.language.zones import in_zone
from planrail.messages import Document, Image, Message, ModelReply, ModelRequest, ToolCall, ToolSpec
from planrail.results import Finding, QuestionKind
from planrail.runtime.code_calls import call_from_code
from planrail.runtime.concurrency import Graph, maybe_await
from planrail.runtime.limits import Limits
from planrail.runtime.model_calls import call_model
from planrail.runtime.offers import Offer as Offer
from planrail.runtime.offers import fixed_offer
from planrail.runtime.outputs import OutputType
from planrail.runtime.plans.executor import PlanExecutor as PlanExecutor
from planrail.runtime.prompts import now_of, opening, request_messages, require_done
from planrail.runtime.questions import ask_user
from planrail.runtime.scope import Scope, Setup, branch
from planrail.runtime.shortlist import catalogue, tools_for
from planrail.runtime.tool_messages import run_calls
from planrail.runtime.turns import Hide, send, take_turn
from planrail.tools.objects import faithful_json

if TYPE_CHECKING:
    from planrail.runtime.choosing.choice import Done
    from planrail.runtime.programs.sandbox import Sandbox as Sandbox

T = TypeVar("T")
Branch = Callable[..., Awaitable[Any]] | Awaitable[Any]


class Run:
    """The effects of a strategy. Each is limited, guarded and journalled, and is served from the journal on a resume.

    ```python
    async def quote(run: Run, task: str) -> str:
        price = await run.tool("get_unit_price", {"item": "rose"})
        return await run.model(f"{task} One rose costs {price}.")
    ```
    """

    _injected_into_tools = True

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    @property
    def id(self) -> str:
        return self._scope.started.run_id

    @property
    def task(self) -> str:
        """The user's original words, also inside a nested strategy."""
        return self._scope.setup.task

    @property
    def user(self) -> str | None:
        """What the caller gave as `user=`, also inside a nested agent."""
        return self._scope.started.user

    @property
    def context(self) -> Any:
        """What the caller gave as `context=`, or `None`. It is a copy: a change would not survive a resume."""
        return deepcopy(self._scope.setup.context)

    @property
    def history(self) -> tuple[Message, ...]:
        """The earlier turns, of the session or of `history=`, with long results cut."""
        return self._scope.setup.history

    @property
    def images(self) -> tuple[Image, ...]:
        return self._scope.setup.images

    @property
    def documents(self) -> tuple[Document, ...]:
        return self._scope.setup.documents

    @property
    def tools(self) -> list[ToolSpec]:
        return [tool.spec for tool in self._scope.setup.tools]

    @property
    def limits(self) -> Limits:
        return self._scope.budget.limits

    @property
    def now(self) -> datetime:
        """The date and time that the model is given. A resume gets the same at each place, even on a later day."""
        scope = self._scope
        if scope.on_effect:  # A tool does not become a workflow by reading the clock.
            return now_of(scope)
        key = scope.key("record:now")
        if recorded := scope.log.stored(ValueRecorded, key):
            return in_zone(datetime.fromisoformat(recorded.value), scope.started.timezone)
        scope.log.defer(ValueRecorded(key=key, name="planrail:now", value=now_of(scope).isoformat()))
        return now_of(scope)

    @property
    def key(self) -> str:
        """Where this stands in the run. The keys of its effects start with it."""
        return scope_of(self).path

    @property
    def depth(self) -> int:
        """How many subtasks, nested steps and agents enclose this."""
        return self._scope.depth

    @property
    def strategies(self) -> list[str]:
        """The names that a plan's step may nest here."""
        return self._scope.strategies

    @property
    def takes_grammar(self) -> bool:
        """Whether the model that plans can decode under `ModelRequest.grammar`, as a local one does."""
        return self._scope.setup.planning_model.takes_grammar

    @property
    def wants_review(self) -> bool:
        """Whether the user has asked to review the plan that is made here, with `review_plan=True`."""
        return self._scope.started.review_plan and self._scope.depth == 0

    @property
    def inputs(self) -> dict[str, Any]:
        """What a nested task builds on, by label. Add to it, and every `prompt` here and in new children shows it."""
        return scope_of(self).inputs

    def child(self, name: str, *, nested: bool = False) -> "Run":
        """The same run, with keys and a conversation of its own. `nested` makes it a subtask, one level deeper."""
        scope = scope_of(self)
        return Run(scope.nested(name) if nested else scope.child(name))

    def prompt(
        self, task: str, role: str = RULES, *, results: Mapping[str, Any] | None = None, ending: str = ""
    ) -> list[Message]:
        """The messages that open a conversation on a task: the instructions and `role`, earlier turns, and the task.

        The task comes with its inputs and these `results`, which share the room fairly, the date, and `ending`.
        """
        return opening(scope_of(self), task, role, results, ending)

    @property
    def catalogue(self) -> str:
        """All the tools in brief, where there are too many to offer. Otherwise empty."""
        return catalogue(self._scope.setup, self._scope.budget.limits.offered_tools)

    def tools_for(self, task: str, *, routines: bool = True) -> list[ToolSpec]:
        """The tools to offer: all, or with more than `Limits.offered_tools` the likeliest and a way to find others."""
        return tools_for(self._scope.setup, self._scope.budget.limits.offered_tools, task, routines=routines)

    def offer(self, task: str) -> Offer:
        """Like `tools_for`, but its `tools` stay the same for a whole session, so that a cache can serve them."""
        return fixed_offer(scope_of(self), task)

    def send_back(self, said: Message, why: str) -> list[Message]:
        """The messages that answer a reply which was of no use. Too many of those in a row end the run."""
        scope_of(self).idling.note("none")
        return [said if said.content.strip() else Message("assistant", "…"), Message("user", why)]

    async def turn(
        self, messages: Sequence[Message], *, tools: Iterable[Any] = (), hide: Hide | None = None
    ) -> Message:
        """One turn of the model, which may call these tools and no others. Gives its message: calls, or an answer.

        A tool is given by its spec, its name or itself. Text that `hide` is true of is not streamed and is no answer.
        """
        scope = scope_of(self)
        return await take_turn(scope, _as_messages(messages), _specs(scope.setup, tools), hide)

    async def calls(self, calls: Iterable[ToolCall]) -> list[Message]:
        """Run a turn's calls under the guards, and give their tool messages in order. A failure is such a message."""
        listed = list(calls) if isinstance(calls, Iterable) else None
        if listed is None or not all(isinstance(each, ToolCall) for each in listed):
            raise UsageError("run.calls takes the calls of a model's message. Write run.calls(message.calls).")
        return await run_calls(scope_of(self), listed)

    async def request(self, request: ModelRequest, *, planning: bool = False, hide: Hide | None = None) -> ModelReply:
        """Send a request with settings of your own, and get the whole reply. `planning` picks the planning model.

        Text streams to the user if the `purpose` is `"act"` or `"answer"`, unless `hide` is true of it.
        """
        return await send(scope_of(self), request, planning=planning, hide=hide)

    def executor(self, task: str, *, common_knowledge: bool = False) -> PlanExecutor:
        """What runs a plan for this task. With `common_knowledge`, its formulas may hold numbers that nobody gave."""
        scope = scope_of(self)
        return PlanExecutor(scope if scope.path else scope.child("plan"), task, common_knowledge=common_knowledge)

    def sandbox(self, *, variables: Mapping[str, Any] | None = None, strict: bool = False) -> "Sandbox":
        """What runs a model's programs: `async with run.sandbox() as sandbox`, then `await sandbox.run(source)`.

        With `strict`, any value that nobody gave goes back to the model and then to the user, and is never just marked.
        """
        from planrail.runtime.programs.sandbox import Sandbox  # Most runs never need to load the interpreter.

        return Sandbox(scope_of(self), variables or {}, strict=strict)

    async def try_routines(self, task: str) -> "Done | None":
        """Have the agent's `model` pick a routine for the task, and run that. The result has the routine's `answer`.

        It gives `None` if no routine fits, and at once if the same capable model also plans.
        """
        from planrail.runtime.choosing.choice import try_routines  # It loads the sandbox.

        scope = scope_of(self)
        return await try_routines(scope, task) if scope.setup.routines else None

    def require_done(self, answer: Any) -> None:
        """Raise `Incomplete` if a subtask's answer says that it gave up, or if the last write made here failed."""
        require_done(scope_of(self), answer)

    async def emit(self, event: StrategyChosen | SubtaskChanged | TodosChanged | Thought) -> None:
        """Store an event that shows the user what the strategy is doing. A resume does not store it again."""
        if not isinstance(event, StrategyChosen | SubtaskChanged | TodosChanged | Thought):
            raise UsageError("A strategy can emit StrategyChosen, SubtaskChanged, TodosChanged and Thought only.")
        await scope_of(self).emit(replace(event))

    async def report(self, finding: Finding) -> None:
        """Add a finding to the run's result. The same message is added once."""
        scope = scope_of(self)
        await scope.log.report(scope.path, finding)

    async def tool(self, name: str, args: Mapping[str, Any] | None = None) -> Any:
        """Call a tool and return its value, as JSON values. A call that fails or is refused raises `ToolError`.

        A pydantic model or a dataclass that would not reach the tool as it is raises `UsageError`.
        """
        scope = scope_of(self)
        name = getattr(name, "name", name)
        given = dict(args or {})
        # A run of an earlier release must make the calls that it has stored.
        plain = jsonable(given) if scope.started.key_scheme < 3 else faithful_json(scope.setup.find_tool(name), given)
        finished = await call_from_code(scope, ToolCall(name, plain))
        if finished.error:
            raise ToolError(finished.message, code=finished.error)
        return jsonable(finished.value)  # A copy, so that changing it cannot change a later reuse.

    @overload
    async def model(self, prompt: str | Sequence[Message]) -> str: ...

    @overload
    async def model(self, prompt: str | Sequence[Message], *, output: type[T]) -> T: ...

    @overload
    async def model(self, prompt: str | Sequence[Message], *, output: Any) -> Any: ...

    async def model(self, prompt: str | Sequence[Message], *, output: Any = str) -> Any:
        """Ask the model, with no tools, for text or for a value of the type `output`.

        A string is sent after the agent's instructions, the date and the earlier turns. Messages are sent as they are.
        """
        scope = scope_of(self)
        # A program's prompt may be a text to translate, so the date does not join it.
        today = f"Today is {now_of(scope):%Y-%m-%d, %A}."
        messages = (
            request_messages(scope, today, prompt) if isinstance(prompt, str) else read_messages(prompt, "prompt")
        )
        if output is not str:
            return await OutputType(output).ask_model(scope, messages, purpose="step")
        reply = await call_model(scope, ModelRequest(messages=messages, purpose="step"), speak=True)
        return reply.message.content

    async def ask(self, text: str, *, kind: QuestionKind = "value", data: Mapping[str, Any] | None = None) -> Any:
        """Ask the user. With nobody to answer, the run ends `"waiting"` and a resume goes on from here."""
        if kind not in ("value", "approve", "plan", "outcome"):
            raise UsageError(f"A question cannot be of the kind {kind!r}. Use 'value' or 'approve'.")
        return jsonable((await ask_user(scope_of(self), text, kind, data or {})).answer)

    async def record(self, name: str, fn: Callable[[], Any]) -> Any:
        """Compute a value once, such as a clock reading or a random choice. A resume gets the same JSON values."""
        return await scope_of(self).record(name, fn)

    async def parallel(
        self, branches: Mapping[str, Branch], *, after: Mapping[str, Sequence[str]] | None = None
    ) -> dict[str, Any]:
        """Run named branches at once and return their results by name. A branch may take a `Run`, or nothing.

        `after` names, for a branch, earlier ones to wait for. If one fails, all that do not wait for it still finish
        before its error is raised. Their approvals then say that it has failed.
        """
        parent = scope_of(self)
        names = list(branches)
        if unknown := [name for name in after or {} if name not in branches]:
            raise UsageError(f"after= names {unknown[0]!r}, which is no branch. Use: {', '.join(map(str, names))}.")
        waits_for = {name: list((after or {}).get(name, ())) for name in names}
        for index, name in enumerate(names):
            if wrong := [other for other in waits_for[name] if other not in names[:index]]:
                raise UsageError(f"The branch {name!r} waits for {wrong[0]!r}. List that branch before it.")
        scopes = {name: parent.child(f"branch:{name}") for name in names}
        paths = [scope.path for scope in scopes.values()]
        results = dict.fromkeys(names)
        failed: list[str] = []

        async def run_branch(name: str) -> None:
            fn = branches[name]
            token = branch.set(scopes[name])
            try:
                results[name] = await maybe_await(_start(fn, scopes[name]))
            except Exception as error:
                if not failed:
                    failed.append(name)
                    why = clip(" ".join(error_message(error).split()), 300)
                    parent.asking.warn_within(paths, parent.say("branch_failed", name=name, why=why))
                raise
            finally:
                branch.reset(token)

        try:
            await Graph(waits_for, run_branch).run()
        except Waiting:
            if failed:  # The error is not raised until the questions are answered, and some may predate it.
                await parent.asking.restate_open()
            raise
        return results


Strategy = Callable[[Run, str], Awaitable[Any]]


def scope_of(run: Run) -> Scope:
    """The scope for this `Run`'s next effect.

    A parallel branch that uses the outer `run` still gets its own scope, or its replay would depend on timing.
    """
    own = run._scope
    current = branch.get()
    inside = current is not None and current.state is own.state and f"{current.path}/".startswith(own.path)
    return current if current is not None and inside else own


def _as_messages(messages: Sequence[Message]) -> list[Message]:
    """A copy of the messages, since a strategy keeps adding to its list. `Message`s are not parsed again."""
    is_read = isinstance(messages, list) and set(map(type, messages)) == {Message}
    return list(messages) if is_read else read_messages(messages, "messages")


def _specs(setup: Setup, tools: Iterable[Any]) -> list[ToolSpec]:
    specs = []
    for each in [tools] if isinstance(tools, str) else tools:
        if not isinstance(each, ToolSpec):
            name = each if isinstance(each, str) else getattr(each, "name", None) or getattr(each, "__name__", "")
            if (found := setup.find_tool(name)) is None:
                raise UsageError(f"The agent has no tool {name or each!r}. Add it to Agent(tools=...).")
            each = found.spec
        specs.append(each)
    return specs


def _takes_run(fn: Callable[..., Any]) -> bool:
    first = next(iter(signature(fn).parameters.values()), None)
    return first is not None and first.default is Parameter.empty and first.kind <= Parameter.VAR_POSITIONAL


def _start(work: Branch, scope: Scope) -> Any:
    if not callable(work):
        return work
    return work(Run(scope)) if _takes_run(work) else work()
