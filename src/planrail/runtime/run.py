"""`Run`: everything that a strategy can do."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import deepcopy
from inspect import Parameter, signature
from typing import Any, TypeVar, overload

from planrail._json import jsonable
from planrail.conversation import read_messages
from planrail.errors import ToolError, UsageError
from planrail.messages import Document, Image, Message, ModelRequest, ToolCall, ToolSpec
from planrail.results import QuestionKind
from planrail.runtime.model_calls import call_model
from planrail.runtime.outputs import OutputType
from planrail.runtime.questions import ask
from planrail.runtime.scope import Scope, branch, settled, together
from planrail.runtime.tool_calls import call_tool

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
        return self._scope.state.started.run_id

    @property
    def task(self) -> str:
        """The user's original words, also inside a nested strategy."""
        return self._scope.setup.task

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

    async def tool(self, name: str, args: Mapping[str, Any] | None = None) -> Any:
        """Call a tool and return its value, as JSON values. A call that fails or is refused raises `ToolError`."""
        call = ToolCall(getattr(name, "name", name), jsonable(dict(args or {})))
        finished = await call_tool(scope_of(self), call, "code")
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

        A string is sent after the agent's instructions and the session's history. Messages are sent as they are.
        """
        scope = scope_of(self)
        messages = conversation(scope, "", prompt) if isinstance(prompt, str) else read_messages(prompt, "prompt")
        if output is not str:
            return await OutputType(output).ask_model(scope, messages, purpose="step")
        reply = await call_model(scope, ModelRequest(messages=messages, purpose="step"), speak=True)
        return reply.message.content

    async def ask(self, text: str, *, kind: QuestionKind = "value", data: Mapping[str, Any] | None = None) -> Any:
        """Ask the user. With nobody to answer, the run ends `"waiting"` and a resume goes on from here."""
        if kind not in ("value", "approve", "plan", "outcome"):
            raise UsageError(f"A question cannot be of the kind {kind!r}. Use 'value' or 'approve'.")
        scope = scope_of(self)
        return jsonable((await ask(scope, scope.key("ask"), kind, text, dict(data or {}))).answer)

    async def record(self, name: str, fn: Callable[[], Any]) -> Any:
        """Compute a value once, such as a clock reading or a random choice. A resume gets the same JSON values."""
        return await scope_of(self).record(name, fn)

    async def parallel(self, branches: Mapping[str, Branch]) -> dict[str, Any]:
        """Run named branches at once and return their results by name. A branch may take a `Run`, or nothing.

        If one fails, the others still finish before its error is raised.
        """
        parent = scope_of(self)

        async def run_branch(scope: Scope, fn: Branch) -> Any:
            token = branch.set(scope)
            try:
                return await (settled(fn(Run(scope)) if _takes_run(fn) else fn()) if callable(fn) else fn)
            finally:
                branch.reset(token)

        results = await together(run_branch(parent.child(f"branch:{name}"), fn) for name, fn in branches.items())
        return dict(zip(branches, results, strict=True))


Strategy = Callable[[Run, str], Awaitable[Any]]


def scope_of(run: Run) -> Scope:
    """A branch that uses the outer `run` still gets keys of its own, or its replay would depend on timing."""
    own, current = run._scope, branch.get()
    inside = current is not None and current.state is own.state and f"{current.path}/".startswith(own.path)
    return current if current is not None and inside else own


def conversation(scope: Scope, role: str, prompt: str) -> list[Message]:
    """The start of a conversation: one system message, the session's history, and the request."""
    setup = scope.setup
    system = "\n\n".join(filter(None, [role, setup.instructions]))
    request = setup.request(prompt)
    return [*([Message("system", system)] if system else []), *setup.history, request]


def _takes_run(fn: Callable[..., Any]) -> bool:
    first = next(iter(signature(fn).parameters.values()), None)
    return first is not None and first.default is Parameter.empty and first.kind <= Parameter.VAR_POSITIONAL
