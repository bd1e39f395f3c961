"""Calls a user's approval rule or check, which may take the `Run` after its own parameters."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

from planrail._secrets import error_message
from planrail.errors import Incomplete, ToolError, UsageError
from planrail.tools.signatures import underlying


def require_rule(rule: Any, parameters: Sequence[str], what: str) -> None:
    """Refuse now what would fail in mid-run."""
    try:
        _arguments(rule, parameters, lambda: None)
    except TypeError:
        own = ", ".join(parameters)
        shown = getattr(rule, "__name__", repr(rule))
        raise UsageError(f"{what} cannot be called: {shown} must take ({own}) or ({own}, run).") from None


def require_check(check: Any, what: str) -> None:
    """`False` is also what `is_bad and "objection"` gives, so a check that means "no" by it would let all through."""
    if getattr(underlying(check), "__annotations__", {}).get("return") in (bool, "bool"):
        raise UsageError(
            f"{what} must return an objection or None, but {_name_of(check)} returns a bool, and False objects to "
            "nothing. Have it return the reason as text."
        )


@contextmanager
def blaming(rule: Any, what: str) -> Iterator[None]:
    """Say whose code has raised. A `ToolError` or an `Incomplete` is raised on purpose."""
    try:
        yield
    except (ToolError, Incomplete):
        raise
    except Exception as error:
        raise UsageError(f"Your {what}, {_name_of(rule)}, raised {error_message(error, rule)}") from error


def _name_of(rule: Any) -> str:
    """A lambda has no name, so it goes by where it is written."""
    function = underlying(rule)
    name: str = getattr(function, "__name__", type(function).__name__)
    if name != "<lambda>":
        return name
    return f"the lambda at {PurePath(function.__code__.co_filename).name}:{function.__code__.co_firstlineno}"


def call_rule(rule: Callable[..., Any], values: Sequence[Any], make_run: Callable[[], Any]) -> Any:
    args, kwargs = _arguments(rule, values, make_run)
    return rule(*args, **kwargs)


def _arguments(rule: Any, values: Sequence[Any], make_run: Callable[[], Any]) -> tuple[list[Any], dict[str, Any]]:
    """A further parameter gets the run if it is required or is named `run`, so `lambda args, limit=5:` keeps its 5."""
    try:
        signature = inspect.signature(rule)
    except ValueError:  # Some built-in functions do not say.
        return list(values), {}
    args = list(values)
    kwargs = {}
    given = signature.bind_partial(*values).arguments
    rest = [each for name, each in signature.parameters.items() if name not in given]
    if rest and rest[0].kind <= rest[0].POSITIONAL_OR_KEYWORD and rest[0].default is rest[0].empty:
        args.append(make_run())
    elif any(each.name == "run" for each in rest):
        kwargs["run"] = make_run()
    signature.bind(*args, **kwargs)
    return args, kwargs
