"""`Tool`, and the `tool` decorator that makes one."""

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Protocol, TypedDict, Unpack, cast, overload, runtime_checkable

from planrail._json import jsonable
from planrail.errors import UsageError
from planrail.messages import Effect, ToolSpec
from planrail.tools import calling, langchain, signatures
from planrail.tools.arguments import check_against_schema, coerce_arguments
from planrail.tools.effective import as_received, with_schema_defaults
from planrail.tools.normal_form import has_one_spelling, normal_form
from planrail.tools.rules import require_rule

ApprovalRule = bool | Callable[[dict[str, Any]], Any] | Callable[[dict[str, Any], Any], Any] | None

ESSENTIAL = "memory and skills"
"""The group of the tools for those, which are offered however many others there are."""


class ToolOptions(TypedDict, total=False):
    """The keyword arguments of `tool`."""

    effect: Effect | None
    name: str | None
    description: str | None
    idempotent: bool
    repeatable: bool
    polled: bool
    untrusted: bool
    timeout: float
    approve: ApprovalRule
    undo: Callable[..., Any] | None
    free: Sequence[str]
    strict: Sequence[str]
    group: str | None
    parameters: dict[str, Any] | None
    returns: dict[str, Any] | None


_OPTION_TYPES: dict[str, tuple[Any, str]] = {
    "approve": (bool | Callable, "True, False or a function of the arguments"),
    "undo": (Callable, "a function of the call that it reverses"),
    **dict.fromkeys(("name", "description", "group"), (str, "text")),
    **dict.fromkeys(("idempotent", "repeatable", "polled", "untrusted"), (bool, "True or False")),
    **dict.fromkeys(("free", "strict"), (Iterable, "a list of parameters' names")),
    **dict.fromkeys(("parameters", "returns"), (Mapping, "a JSON Schema, as a dict")),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Tool:
    """A function that a model may call. Make one with `tool`; it can still be called as the function was."""

    fn: Callable[..., Any] = field(repr=False)
    name: str
    effect: Effect | None = None
    description: str | None = field(default=None, repr=False)
    """Replaces the docstring. `spec.description` is what the model reads."""
    idempotent: bool = False
    repeatable: bool = False
    polled: bool = False
    untrusted: bool = False
    timeout: float = 60
    approve: ApprovalRule = None
    undo: Callable[..., Any] | None = field(default=None, repr=False)
    """Reverses one call, which it is given as a `CallView`."""
    free: tuple[str, ...] = ()
    strict: tuple[str, ...] = ()
    group: str | None = None
    parameters: dict[str, Any] | None = field(default=None, repr=False)
    """Replaces the type hints. `spec.parameters` is what the model reads."""
    returns: dict[str, Any] | None = field(default=None, repr=False)
    """Replaces the return hint."""
    group_instructions: str = field(default="", repr=False)
    """What the tool's server says about using its tools. The model reads it after the agent's own instructions."""
    nested: bool = field(default=False, repr=False)
    """It only works through effects of the run, as another agent does, so starting it again is always safe."""
    _scope: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if not self.name or self.name.startswith("<"):
            raise UsageError("This function has no name that a model could call. Give it one: tool(fn, name=...).")
        if self.effect not in (None, "read", "write"):
            raise UsageError(f"The effect {self.effect!r} of the tool '{self.name}' is unknown. Use 'read' or 'write'.")
        if not isinstance(self.timeout, int | float) or not self.timeout > 0:
            raise UsageError(f"The timeout of the tool '{self.name}' is {self.timeout!r}. Give seconds, above zero.")
        if self.polled and self.effect == "write":
            raise UsageError(f"The tool '{self.name}' is a write, and only a read can be polled. Drop polled=True.")
        if callable(self.approve):
            require_rule(self.approve, ("args",), f"The approve= rule of the tool '{self.name}'")
        if self.undo is not None:
            self._check_undo(self.undo)
        vars(self).update(__name__=self.name, __doc__=self.fn.__doc__, __wrapped__=self.fn)

    def _check_undo(self, undo: Callable[..., Any]) -> None:
        if self.effect == "read":
            raise UsageError(f"The tool '{self.name}' is a read, so it has nothing to undo. Drop undo=.")
        if not (_takes(undo, "call") or (_takes(undo, "self", "call") and _is_unbound_method(self.fn))):
            raise UsageError(
                f"The undo= of the tool '{self.name}' must take one argument, the call that it reverses, "
                "and may take `run` after it. "
                "Read the call's arguments from call.args, and its result from call.value."
            )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.fn(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "Tool":
        if not (inspect.isfunction(self.fn) or isinstance(self.fn, classmethod | staticmethod)):
            return self
        bound = self.fn.__get__(instance, owner)
        if bound is self.fn:
            return self
        if self.undo is None or _takes(self.undo, "call"):
            return replace(self, fn=bound)
        return replace(self, fn=bound, undo=partial(self.undo, instance))

    @cached_property
    def _signature(self) -> signatures.Signature:
        return signatures.Signature(self.name, self.fn, self._scope)

    @cached_property
    def spec(self) -> ToolSpec:
        """The tool as models and guards see it. It is built on first use, so hints may name later classes."""
        docstring = signatures.parse_docstring(signatures.docstring_of(self.fn))
        if self.parameters is None:
            parameters = self._signature.schema(docstring.parameters)
        else:
            parameters = {"type": "object", **self.parameters}
        known = parameters.get("properties", {})
        for marked in (*self.free, *self.strict):
            if marked not in known and not parameters.get("additionalProperties"):
                raise UsageError(
                    f"The tool '{self.name}' marks '{marked}' as free or strict, but has no such parameter. "
                    f"Its parameters are: {', '.join(known) or '(none)'}."
                )
        return ToolSpec(
            name=self.name,
            description=docstring.description if self.description is None else self.description,
            parameters=parameters,
            effect=self.effect,
            free=self.free,
            strict=self.strict,
            returns=self.returns or self._signature.returns(),
            untrusted=self.untrusted,
        )

    @property
    def takes_run(self) -> bool:
        """Whether the function asks for the current `Run`."""
        return self._signature.run_parameter is not None

    def validate(self, args: dict[str, Any]) -> dict[str, Any]:
        """The arguments as JSON of the declared types, or a `ToolError` that says which one is wrong."""
        typed = self.parameters is None
        coerced = coerce_arguments(self.name, self.spec.parameters, args, closed=typed)
        if typed:
            self._signature.convert(coerced)
        else:
            check_against_schema(self.name, self.spec.parameters, coerced)
        return coerced

    @cached_property
    def has_plain_parameters(self) -> bool:
        """Whether `normal_args` can change nothing."""
        properties = self.spec.parameters.get("properties") or {}
        return all(map(has_one_spelling, properties.values())) and not self.spec.parameters.get("additionalProperties")

    def normal_args(self, args: dict[str, Any]) -> dict[str, Any]:
        """The arguments in a form that is equal for calls which give the function equal values."""
        return args if self.has_plain_parameters else normal_form(args, self.spec.parameters, self.spec.parameters)

    def received(self, name: str, value: Any) -> Any:
        """What the function gets for one argument, or a `ToolError` if that is not valid."""
        if self.parameters is not None:
            return value
        coerced = coerce_arguments(self.name, {**self.spec.parameters, "required": []}, {name: value}, closed=True)
        return self._signature.convert(coerced).get(name)

    def effective_args(self, args: dict[str, Any]) -> dict[str, Any]:
        """Validated arguments as the function will get them, with its defaults. All but a `Decimal` stay JSON."""
        if self.parameters is None:
            effective = as_received(args, self._signature.convert(args) | self._signature.defaults(args))
        else:
            effective = with_schema_defaults(args, self.spec.parameters, self.spec.parameters)
        return cast(dict[str, Any], effective)

    async def invoke(self, args: dict[str, Any], *, key: str = "", run: object = None) -> Any:
        """Call the function with validated arguments. Return JSON values, or raise a `ToolError`."""
        values = self._signature.convert_with_scales(args) if self.parameters is None else jsonable(args)
        return await calling.call(
            self._signature.bind(values, run),
            name=self.name,
            key=key,
            timeout=None if self.nested else self.timeout,
            drives_run=self.takes_run,
            fn=self.fn,
            is_read=self.effect == "read",
        )


def undo_takes_run(undo: Callable[..., Any]) -> bool:
    """It goes by the name, since by their number `(call, run)` cannot be told from a method's `(self, call)`."""
    try:
        return "run" in list(inspect.signature(undo).parameters)[1:]
    except ValueError:  # Some built-in functions do not say.
        return False


def _takes(fn: Callable[..., Any], *parameters: str) -> bool:
    named = {"run": None} if undo_takes_run(fn) else {}
    try:
        inspect.signature(fn).bind(*parameters, **named)
    except TypeError:
        return False
    except ValueError:  # Some built-in functions do not say.
        pass
    return True


def _is_unbound_method(fn: Any) -> bool:
    owner = getattr(fn, "__qualname__", "").rpartition(".")[0]
    return bool(owner) and not owner.endswith("<locals>") and not inspect.ismethod(fn)


@runtime_checkable
class ToolSource(Protocol):
    """Tools that are listed only when a run starts, such as those of an MCP server."""

    async def list_tools(self) -> Sequence[Tool]: ...


@overload
def tool(fn: Callable[..., Any], **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(fn: None = None, **options: Unpack[ToolOptions]) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(fn: Callable[..., Any] | None = None, **options: Unpack[ToolOptions]) -> Any:
    """Make a tool of a function, a method, a partial, a callable object or a LangChain tool.

    Given a `Tool`, return a changed copy.

        @tool(effect="read")
        def get_unit_price(item: str) -> float:
            '''Get the price of one stem.'''

    Args:
        effect: `"read"` if it changes nothing, `"write"` if it does.
        name: Replaces the function's name.
        description: Replaces the docstring.
        idempotent: A write that is safe to retry under the same `idempotency_key()`.
        repeatable: The same call again is an ordinary call and no repeat, as running the tests is.
        polled: A read whose result changes by itself, so it is never reused.
        untrusted: Its results come from outsiders, as web pages and incoming mail do. A write whose recipient
            or identifier comes only from such a result needs a person's approval.
        timeout: Seconds for one call; 60 by default.
        approve: Whether to ask first, or a function of the arguments, and perhaps the `Run`, that says so.
            By default writes ask.
        undo: A function, sync or async, that reverses one call. It is given the call, with its `args`, `value`
            and `sources`. A further parameter named `run` gets the `Run`. `Agent.undo` and atomic runs use it.
        free: Parameters that are the model's to write.
        strict: Parameters that must match the user's words or a result exactly.
        group: A label for listing and searching.
        parameters: A JSON Schema that replaces the type hints; the function gets keyword arguments.
        returns: A JSON Schema of the result, which replaces the return hint.
    """
    for option, (kind, wanted) in _OPTION_TYPES.items():
        value = options.get(option)
        if value is not None and not isinstance(value, kind):
            raise UsageError(f"A tool's {option}= cannot be {value!r}. Give {wanted}.")
    if unknown := options.keys() - ToolOptions.__annotations__.keys():
        raise UsageError(f"tool() has no option '{min(unknown)}'. Use: {', '.join(ToolOptions.__annotations__)}.")

    def decorate(fn: Callable[..., Any]) -> Tool:
        return _make_tool(fn, options)

    return decorate if fn is None else _make_tool(fn, options)


def _make_tool(fn: Any, options: Mapping[str, Any]) -> Tool:
    changes = {option: value for option, value in options.items() if option != "name" or value is not None}
    for marks in {"free", "strict"} & changes.keys():
        changes[marks] = (changes[marks],) if isinstance(changes[marks], str) else tuple(changes[marks])
    if inspect.ismethod(fn) and isinstance(fn.__func__, Tool):
        fn = fn.__func__.__get__(fn.__self__)
    if isinstance(fn, Tool):
        return replace(fn, **changes) if changes else fn
    if langchain.is_langchain_tool(fn):
        invoke, described = langchain.adapt(fn)
        return Tool(**{"fn": invoke, **described, **changes})
    if not (callable(fn) or isinstance(fn, classmethod)):
        raise UsageError(f"{fn!r} is not a function, so it cannot be a tool. Options are named: @tool(effect='read').")
    if isinstance(inner := signatures.underlying(fn), Tool):  # A partial of a tool keeps its marks.
        fixed = getattr(fn, "keywords", {})
        marks_left = {marks: tuple(n for n in getattr(inner, marks) if n not in fixed) for marks in ("free", "strict")}
        return replace(inner, **{"fn": fn, **marks_left, **changes})
    scope = signatures.local_names(fn, sys._getframe(2))
    return Tool(**{"fn": fn, "name": signatures.name_of(fn), "_scope": scope, **changes})
